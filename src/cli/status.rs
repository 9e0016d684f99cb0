//! `status`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;

use super::output::{self, Left, Right, ago, say};
use crate::control;
use crate::health::status::{ExporterFacts, Status};
use crate::health::understanding::Understanding;
use crate::home::Home;
use crate::record::time;
use crate::store::Store;

#[derive(Args)]
#[command(
    after_help = "It starts no daemon and changes nothing.\n\nExample:\n  hooktel status --json"
)]
pub struct Show {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let daemon_state = control::daemon_state(home, Duration::from_secs(2));
        let status = Status::read(home, &Store::open(&home.store_file())?, daemon_state)?;
        if self.json { output::json(&status) } else { print(&status) }?;
        let broken = status.config_error.or(status.daemon_error).is_some()
            || status.daemon.is_some_and(|daemon_state| daemon_state.store_error.is_some());
        Ok(if broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn counts(counts: &BTreeMap<String, i64>) -> String {
    counts
        .iter()
        .map(|(name, count)| format!("{count} {}", name.replace(['_', '.'], " ")))
        .collect::<Vec<_>>()
        .join(", ")
}

fn print(status: &Status) -> Result<()> {
    let Status { payloads, records, store, gateway, .. } = status;
    match &status.daemon {
        Some(daemon_state) => {
            say!(
                "Daemon       {} running as process {}; {}",
                daemon_state.version,
                daemon_state.pid,
                daemon_state
                    .url
                    .as_ref()
                    .or(daemon_state.port_error.as_ref())
                    .map_or("", String::as_str)
            )?;
            daemon_state
                .store_error
                .iter()
                .try_for_each(|error| say!("             cannot store: {error}"))?;
            if let Some(problem) = daemon_state.spool_problem() {
                say!("             {problem}")?;
            }
        }
        None => say!(
            "Daemon       {}",
            status.daemon_error.as_deref().unwrap_or("not running; the next hook starts it")
        )?,
    }
    match &status.config_error {
        Some(error) => say!("Config       broken, so exports are stopped: {error}")?,
        None => say!("Config       {}", status.config_file.display())?,
    }
    say!(
        "Store        {} ({}, content: {})",
        store.file.display(),
        ByteSize(store.bytes),
        store.content.name()
    )?;
    store.set_aside.iter().try_for_each(|path| {
        say!("             a corrupt store was set aside: {}", path.display())
    })?;
    if !store.unreadable.is_empty() {
        say!("             unreadable, and skipped: {}", counts(&store.unreadable))?;
    }
    match &status.last_verdict {
        Some(last) if last.verdict != last.was => say!(
            "Verdict      stale ({} was {} {}); run `hooktel doctor`",
            last.scope,
            last.was,
            ago(last.at, time::now())
        )?,
        Some(last) => {
            say!("Verdict      {} ({}, {})", last.verdict, last.scope, ago(last.at, time::now()))?
        }
        None => say!("Verdict      none yet; run `hooktel doctor`")?,
    }
    let dropped = if payloads.dropped.is_empty() {
        String::new()
    } else {
        format!(" ({})", counts(&payloads.dropped))
    };
    say!("Spool        {} waiting, {} turned away", payloads.spooled, payloads.turned_away)?;
    let (received, stored, settling) = (payloads.received, payloads.stored, payloads.settling);
    say!(
        "Payloads     {received} received = {stored} stored + {settling} settling + {} dropped{dropped}",
        payloads.dropped.values().sum::<i64>()
    )?;
    if payloads.unparsed + status.late_evidence > 0 {
        say!(
            "             {} stored as Unparsed; {} outcomes learnt too late",
            payloads.unparsed,
            status.late_evidence
        )?;
    }
    say!("Records      {} = {} kept + {} expired", records.total, records.kept, records.expired)?;
    if !status.transcripts.is_empty() {
        say!("Transcripts  {}", counts(&status.transcripts))?;
    }
    print_understanding(&status.understanding)?;
    say!(
        "Gateway      {}",
        if gateway.counts.is_empty() {
            "has received nothing".to_owned()
        } else {
            counts(&gateway.counts)
        }
    )?;
    let policy = &gateway.policy;
    say!("             labels: {}", policy.labels.join(", "))?;
    say!(
        "             drops: {}; spans of {} but {}",
        policy.drop_events.join(", "),
        policy.noisy_services.join(", "),
        [&policy.keep_spans[..], &policy.keep_spans_with].concat().join(", ")
    )?;
    if status.exporters.is_empty() && status.config_error.is_none() {
        return say!("Exporters    none, so nothing leaves this machine");
    }
    status.exporters.iter().try_for_each(|(name, exporter)| print_exporter(name, exporter))
}

fn print_understanding(versions: &[Understanding]) -> Result<()> {
    let mut lines = Vec::new();
    let checked: i64 = versions.iter().map(|it| it.sessions_with_totals).sum();
    let disagreeing: i64 = versions.iter().map(|it| it.sessions_that_disagree).sum();
    if checked > 0 {
        let sessions = output::counted(checked, "session");
        lines.push(format!(
            "tokens match the agent's own totals in {} of {sessions}",
            checked - disagreeing
        ));
    }
    for version in versions {
        for (warning, _) in version.warnings() {
            lines.push(format!("{}: {warning}", version.subject()));
        }
    }
    for (number, line) in lines.iter().enumerate() {
        say!("{:13}{line}", if number == 0 { "Understood" } else { "" })?;
    }
    Ok(())
}

fn print_exporter(name: &str, exporter: &ExporterFacts) -> Result<()> {
    let target = exporter
        .endpoint
        .as_ref()
        .zip(exporter.content)
        .map(|(endpoint, content)| format!(": {endpoint} (content: {})", content.name()));
    say!("\nExporter {name}{}", target.unwrap_or_default())?;
    if exporter.streams.is_empty() {
        return say!("  starts with the daemon");
    }
    let mut rows = vec![
        [
            "",
            "pending",
            "delivered",
            "rejected",
            "unconfirmed",
            "filtered",
            "expired",
            "last reply",
        ]
        .map(str::to_owned)
        .to_vec(),
    ];
    let mut fixes = Vec::new();
    for (stream, it) in &exporter.streams {
        let numbers =
            [it.pending, it.delivered, it.rejected, it.unconfirmed, it.filtered, it.expired]
                .map(|count| count.to_string());
        let reply = it
            .last_reply
            .as_ref()
            .map(|reply| format!("{} ({})", reply.message, ago(reply.time, time::now())));
        rows.push(
            [stream.clone()].into_iter().chain(numbers).chain([output::or_dash(reply)]).collect(),
        );
        fixes.extend(
            it.last_reply
                .as_ref()
                .and_then(|reply| reply.fix.as_ref())
                .filter(|fix| !fixes.contains(fix)),
        );
    }
    output::table("  ", &[Left, Right, Right, Right, Right, Right, Right, Left], &rows)?;
    fixes.iter().try_for_each(|fix| say!("  To fix: {fix}"))?;
    exporter.refusals.iter().try_for_each(|it| {
        say!(
            "  Refused {}, {} {} to {}: {}",
            ago(it.time, time::now()),
            it.stream,
            it.first_id,
            it.last_id,
            it.message
        )
    })
}

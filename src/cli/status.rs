//! Runs the command `status`, which starts no daemon and changes nothing unless the store is damaged
//! or of an older format.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;

use super::output::{self, Left, Right, ago, say};
use crate::health::exporters::Exporter;
use crate::health::headline::Headline;
use crate::health::status::{
    CaptureFacts, GatewayFacts, LastVerdict, Payloads, Records, Status, StoreFacts, SystemFacts,
};
use crate::health::understanding::Understanding;
use crate::model::record::time;
use crate::store::Store;
use crate::store::control;
use crate::system::home::Home;

/// Prints a text beside its heading.
macro_rules! entry {
    ($heading:expr, $($format:tt)*) => {
        output::hanging(&format!("{:13}", $heading), &format!($($format)*))
    };
}

#[derive(Args)]
#[command(
    after_help = "It starts no daemon and changes nothing, unless it finds the store damaged or of an older format.\n\nExample:\n  hooktel status --json"
)]
pub struct Show {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        control::migrate(home)?;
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
    print_headline(&status.now)?;
    print_daemon(status)?;
    match &status.config_error {
        Some(error) => entry!("Config", "broken, so exports are stopped: {error}")?,
        None => entry!("Config", "{}", status.config_file.display())?,
    }
    status.system_config.iter().try_for_each(print_system_config)?;
    print_store(&status.store)?;
    print_verdict(status.last_verdict.as_ref())?;
    print_accounts(status)?;
    print_capture(&status.capture)?;
    print_understanding(&status.understanding)?;
    for (number, unread) in status.unread_histories.iter().enumerate() {
        entry!(if number == 0 { "History" } else { "" }, "{unread}")?;
    }
    print_gateway(&status.gateway)?;
    if status.exporters.is_empty() && status.config_error.is_none() {
        return entry!("Exporters", "none, so nothing leaves this machine");
    }
    for (name, exporter) in &status.exporters {
        print_exporter(name, exporter)?;
    }
    Ok(())
}

fn print_headline(now: &Headline) -> Result<()> {
    entry!("Now", "{}: {}", <&str>::from(now.state), now.message)?;
    if let Some(fix) = &now.fix {
        entry!("", "next: {fix}")?;
    }
    for other in now.problems.iter().filter(|problem| problem.message != now.message) {
        entry!("", "also {}", other.message)?;
    }
    Ok(())
}

fn print_daemon(status: &Status) -> Result<()> {
    let Some(daemon) = &status.daemon else {
        let why = status.daemon_error.as_deref().unwrap_or("not running; the next hook starts it");
        return entry!("Daemon", "{why}");
    };
    let address = daemon.url.as_deref().or(daemon.port_error.as_deref()).unwrap_or_default();
    entry!("Daemon", "{} running as process {}; {address}", daemon.version, daemon.pid)?;
    if let Some(error) = &daemon.store_error {
        entry!("", "cannot store: {error}")?;
    }
    if let Some(problem) = daemon.spool_problem() {
        entry!("", "{problem}")?;
    }
    Ok(())
}

fn print_system_config(system: &SystemFacts) -> Result<()> {
    let file = system.file.display();
    match system.locked.is_empty() {
        true => entry!("", "over the system-wide {file}")?,
        false => {
            entry!("", "over the system-wide {file}, which locks {}", system.locked.join(", "))?
        }
    }
    if !system.overruled.is_empty() {
        entry!("", "your own {} has no effect", system.overruled.join(" and "))?;
    }
    Ok(())
}

fn print_store(store: &StoreFacts) -> Result<()> {
    let size = ByteSize(store.bytes);
    entry!("Store", "{} ({size}, content: {})", store.file.display(), store.content.name())?;
    if let Some(moment) = &store.removed_up_to {
        entry!("", "records from up to {} were deleted for its limits", output::local(moment))?;
    }
    if let Some(salvage) = store.salvage.as_ref().filter(|_| !store.set_aside.is_empty()) {
        entry!("", "{salvage}")?;
    }
    for path in &store.set_aside {
        entry!("", "a damaged store was set aside, which you may delete: {}", path.display())?;
    }
    if !store.unreadable.is_empty() {
        entry!("", "unreadable, and skipped: {}", counts(&store.unreadable))?;
    }
    Ok(())
}

fn print_verdict(last: Option<&LastVerdict>) -> Result<()> {
    let Some(LastVerdict { verdict, was, scope, at }) = last else {
        return entry!("Verdict", "none yet; run `hooktel doctor`");
    };
    let when = ago(*at, time::now());
    match verdict == was {
        true => entry!("Verdict", "{verdict} ({scope}, {when})"),
        false => entry!("Verdict", "stale ({scope} was {was} {when}); run `hooktel doctor`"),
    }
}

fn print_accounts(status: &Status) -> Result<()> {
    let Status { payloads, records, late_evidence, transcripts, .. } = status;
    let Payloads { spooled, turned_away, received, stored, settling, unparsed, .. } = payloads;
    let dropped: i64 = payloads.dropped.values().sum();
    let reasons = match payloads.dropped.is_empty() {
        true => String::new(),
        false => format!(" ({})", counts(&payloads.dropped)),
    };
    entry!("Spool", "{spooled} waiting, {turned_away} turned away")?;
    entry!(
        "Payloads",
        "{received} received = {stored} stored + {settling} settling + {dropped} dropped{reasons}"
    )?;
    if unparsed + late_evidence > 0 {
        entry!("", "{unparsed} stored as Unparsed; {late_evidence} outcomes learnt too late")?;
    }
    let Records { total, kept, expired, forgotten, lost } = records;
    let by_limits = expired - forgotten.unwrap_or(0) - lost.unwrap_or(0);
    let others = [(forgotten, "forgotten"), (lost, "lost")];
    let others =
        others.iter().filter_map(|(count, fate)| Some(format!(" + {} {fate}", (**count)?)));
    entry!("Records", "{total} = {kept} kept + {by_limits} expired{}", String::from_iter(others))?;
    if !transcripts.is_empty() {
        entry!("Transcripts", "{}", counts(transcripts))?;
    }
    Ok(())
}

fn print_capture(capture: &CaptureFacts) -> Result<()> {
    let CaptureFacts { rules, native_left_out, native_unplaced, native_waiting, .. } = capture;
    if !rules.has_rules() && capture.sessions_left_out == 0 {
        return Ok(());
    }
    let sessions = output::counted(capture.sessions_left_out, "session");
    entry!("Left out", "{sessions}, with {native_left_out} native items")?;
    if native_unplaced + native_waiting > 0 {
        entry!(
            "",
            "native items of no known folder: {native_unplaced} dropped, {native_waiting} waiting for a hook"
        )?;
    }
    for (key, patterns) in [("exclude", &rules.exclude), ("only", &rules.only)] {
        let patterns = Vec::from_iter(patterns.iter().map(|pattern| pattern.as_str()));
        if !patterns.is_empty() {
            entry!("", "{key}: {}", patterns.join(", "))?;
        }
    }
    Ok(())
}

fn print_gateway(gateway: &GatewayFacts) -> Result<()> {
    match gateway.counts.is_empty() {
        true => entry!("Gateway", "has received nothing")?,
        false => entry!("Gateway", "{}", counts(&gateway.counts))?,
    }
    let policy = &gateway.policy;
    entry!("", "labels: {}", policy.labels.join(", "))?;
    entry!(
        "",
        "drops: {}; spans of {} but {}",
        policy.drop_events.join(", "),
        policy.noisy_services.join(", "),
        [&policy.keep_spans[..], &policy.keep_spans_with].concat().join(", ")
    )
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
        entry!(if number == 0 { "Understood" } else { "" }, "{line}")?;
    }
    Ok(())
}

fn print_exporter(name: &str, exporter: &Exporter) -> Result<()> {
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
    fixes.iter().try_for_each(|fix| output::hanging("  To fix: ", fix))?;
    exporter.refusals.iter().try_for_each(|it| {
        say!(
            "  Refused {}, {} {} to {}: {}",
            ago(it.time, time::now()),
            it.stream,
            it.first_id,
            it.last_id,
            it.message
        )
    })?;
    match exporter.kept_refusals - exporter.refusals.len() {
        0 => Ok(()),
        earlier => say!("  Earlier refusals: {earlier}. `hooktel open` lists them under Pipeline."),
    }
}

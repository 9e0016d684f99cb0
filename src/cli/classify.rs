//! Runs the command `classify`.

use std::io::{BufRead, Read, Write};

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::help;
use crate::agents::{self, AGENTS, Agent, Arrival};
use crate::enrich::json;
use crate::model::event::{Event, Evidence, SentEvent, skill_activated_by};
use crate::model::record::{EventId, Field, Record, time};
use crate::spool::{Header, JsonProgress, KEPT_END, MAX_PAYLOAD};
use crate::system::config::{Config, Installation};
use crate::system::home::Home;

#[derive(Args)]
#[command(
    after_help = r#"Each payload is read alone, so an outcome that only a later event or a transcript can tell is `unknown`.

Example:
  echo '{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"cd a && git log"}}' | hooktel classify"#
)]
pub struct Classify {
    #[arg(long, help = help::SENDING_AGENT, value_parser = super::agent_parser())]
    agent: Option<&'static Agent>,
    /// The project's name, instead of its repository's
    #[arg(long, value_name = "NAME")]
    source_app: Option<String>,
    /// The output is JSON with or without this
    #[arg(long)]
    json: bool,
}

impl Classify {
    pub fn run(self, home: Option<Home>) -> Result<()> {
        let config = home.as_ref().map(Config::load).transpose()?.unwrap_or_default();
        let key = home
            .as_ref()
            .and_then(Installation::load)
            .map(|installation| installation.fingerprint_key);
        let classifier = agents::classifier(&config, &key.unwrap_or_default());
        let mut header = Header {
            agent: self.agent.map_or("", |agent| agent.flag).to_owned(),
            source_app: self.source_app,
            ..Header::default()
        };
        let mut output = std::io::stdout().lock();
        for_each_payload(std::io::stdin().lock(), |payload, tail| {
            header.notify = is_notify_payload(payload);
            let arrival =
                Arrival { id: EventId::fresh(time::now()), header: &header, remote: false };
            let SentEvent { event, evidence, .. } =
                agents::decode(&classifier, payload, tail, &arrival).sent;
            if let Event::InHelperThread(_) = event {
                eprintln!(
                    "hooktel: a payload from the thread that writes a session's title makes no record"
                );
                return Ok(());
            }
            let derived = evidence.into_iter().filter_map(|item| match item {
                Evidence::Derived(note) => Some(note),
                _ => None,
            });
            let skill = event.call().and_then(skill_activated_by);
            for note in [event.into()].into_iter().chain(derived).chain(skill) {
                let mut record = Record::from(note);
                record.remove(Field::EditHashes);
                config.label(&mut record);
                writeln!(output, "{}", record.body())?;
            }
            Ok(())
        })
    }
}

fn is_notify_payload(payload: &[u8]) -> bool {
    let Ok(parsed) = json::parse::<Value>(payload, false) else { return false };
    let mut notifiers = AGENTS.iter().filter_map(|agent| agent.payloads.notify.as_ref());
    notifiers.any(|notify| (notify.is_own)(&parsed.value))
}

/// Splits input into payloads: one a line, or one over several lines if it is pretty-printed.
fn for_each_payload(
    mut input: impl BufRead,
    mut take: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    let (mut payload, mut line) = (Vec::new(), Vec::new());
    let mut progress = JsonProgress::default();
    loop {
        line.clear();
        let length = (&mut input).take(MAX_PAYLOAD as u64 + 2).read_until(b'\n', &mut line)?;
        // A line that starts an object at the margin starts a new payload, so a torn one costs only
        // itself.
        if !payload.is_empty()
            && (length == 0 || line.starts_with(b"{\"") || payload.len() > MAX_PAYLOAD)
        {
            take(&std::mem::take(&mut payload), None)?;
        }
        if length == 0 {
            return Ok(());
        }
        if length > MAX_PAYLOAD && !line.ends_with(b"\n") {
            let mut tail = line.split_off(length - KEPT_END);
            while !tail.ends_with(b"\n")
                && (&mut input).take(KEPT_END as u64).read_until(b'\n', &mut tail)? > 0
            {
                tail.drain(..tail.len().saturating_sub(KEPT_END));
            }
            take(&line[..KEPT_END], Some(&tail))?;
            continue;
        }
        let content = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line);
        if payload.is_empty() && content.trim_ascii().is_empty() {
            continue;
        }
        if payload.is_empty() {
            progress = JsonProgress::default();
        }
        progress.advance(content);
        payload.extend_from_slice(content);
        if progress.is_complete() || !payload.trim_ascii_start().starts_with(b"{") {
            take(&std::mem::take(&mut payload), None)?;
        }
    }
}

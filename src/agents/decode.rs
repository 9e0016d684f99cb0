//! Turns a payload's bytes into an event, by the steps that are the same for every agent.
//!
//! Every payload gives a record, if only an `Unparsed` one. Whatever an agent's reader returns has
//! its names and ids redacted here.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use regex::bytes::Regex;
use serde_json::Value;

use super::{AGENTS, Agent, Decoded, ReadPayload, WorkingFolder, routes, unsupported};
use crate::enrich::classify::Classifier;
use crate::enrich::json::{self, Lenient};
use crate::enrich::redact;
use crate::model::event::{Event, Evidence, closing_id};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Record, Source, event_type};
use crate::spool::Header;

/// How much of a payload that cannot be read goes into its summary.
const MAX_QUOTED: usize = 4096;

/// Types that hooktel itself makes. A payload that claims one would forge evidence.
const RESERVED: &[&str] = &[
    event_type::MODEL_REQUEST,
    event_type::TURN_SUMMARY,
    event_type::FINDING,
    event_type::VERDICT,
    event_type::MARK,
    event_type::SKILL_ACTIVATED,
    event_type::PLAN_LIMIT,
    event_type::CANARY,
    event_type::UNPARSED,
];

/// How a payload came.
pub struct Arrival<'a> {
    pub id: EventId,
    pub header: &'a Header,
    /// It came over HTTP, so the paths in it are not ours to open.
    pub remote: bool,
}

/// The agent that really sent a payload.
#[derive(Clone, Copy)]
struct Sender {
    /// The value of `agent_tool`.
    tool: &'static str,
    read: ReadPayload,
}

impl Sender {
    /// The `--agent` flag only says whose settings hold the hook, and some agents run the hooks in
    /// another's settings. The payload counts before the environment, because an agent that
    /// another one starts inherits its variables.
    fn of(payload: &Value, header: &Header, flagged: &'static Agent) -> Sender {
        let supported = |agent: &Agent| Sender { tool: agent.tool, read: agent.payloads.read_hook };
        let other = |tool| Sender { tool, read: unsupported::read };
        if let Some(notify) = flagged.payloads.notify.as_ref().filter(|_| header.notify) {
            Sender { tool: flagged.tool, read: notify.read }
        } else if let Some(tool) = unsupported::certain_sender(payload) {
            other(tool)
        } else if let Some(agent) = AGENTS.iter().find(|agent| (agent.payloads.is_own)(payload)) {
            supported(agent)
        } else if flagged.payloads.has_guests
            && let Some(tool) = unsupported::likely_sender(payload, &header.variables)
        {
            other(tool)
        } else {
            supported(flagged)
        }
    }
}

/// `tail` is the end of a payload of which `bytes` is only the start.
pub fn decode(
    classifier: &Classifier,
    bytes: &[u8],
    tail: Option<&[u8]>,
    arrival: &Arrival,
) -> Decoded {
    let attempt = catch_unwind(AssertUnwindSafe(|| decode_bytes(classifier, bytes, tail, arrival)));
    let cause = match attempt {
        Ok(Ok(decoded)) => return decoded,
        Ok(Err(cause)) => cause,
        Err(_) => "the decoder failed on it".to_owned(),
    };
    let mut record = unparsed(classifier, arrival, &cause);
    if let Some(flagged) = flagged_agent(arrival.header)
        && let Ok(Ok(parsed)) = catch_unwind(|| json::parse(bytes, tail.is_some()))
    {
        record.set(Field::AgentTool, Sender::of(&parsed.value, arrival.header, flagged).tool);
    }
    record.set(Field::InputBytes, bytes.len());
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTED)]);
    classifier.privacy.set_line(&mut record, Field::Summary, &start);
    Decoded::of(Event::of(record))
}

fn decode_bytes(
    classifier: &Classifier,
    bytes: &[u8],
    tail: Option<&[u8]>,
    arrival: &Arrival,
) -> Result<Decoded, String> {
    let mut parsed = json::parse::<Value>(bytes, tail.is_some())?;
    if let Some(tail) = tail {
        recover_ids(&mut parsed.value, tail);
    }
    let mut decoded = decode_value(classifier, &parsed.value, arrival)?;
    if parsed.cut {
        let record = &mut decoded.event.record;
        record.set(Field::Cut, true);
        record.retain(|field| !matches!(field, Field::InputBytes | Field::OutputBytes));
    }
    Ok(decoded)
}

pub fn unparsed(classifier: &Classifier, arrival: &Arrival, cause: &str) -> Record {
    let mut record = arrived(arrival);
    record.set(Field::EventType, event_type::UNPARSED);
    record.set_some(Field::AgentTool, flagged_agent(arrival.header).map(|agent| agent.tool));
    record.set(Field::Message, cause);
    classifier.privacy.set_line(&mut record, Field::Error, cause);
    classifier.privacy.clean_names(&mut record);
    classifier.privacy.clean_tags(&arrival.header.tags).add_to(&mut record);
    record
}

pub fn decode_value(
    classifier: &Classifier,
    payload: &Value,
    arrival: &Arrival,
) -> Result<Decoded, String> {
    let header = arrival.header;
    if !payload.is_object() {
        return Err("the payload is JSON, but not an object".to_owned());
    }
    let Some(flagged) = flagged_agent(header) else {
        return Err(format!("--agent must be {}", super::either(|agent| agent.flag)));
    };
    let is_from_hook = !arrival.remote && !header.notify;
    if is_from_hook && payload.text("hook_event_name") == Some(event_type::CANARY) {
        return Ok(Decoded::of(Event::of(canary(payload, flagged, arrival))));
    }
    let sender = Sender::of(payload, header, flagged);
    let mut record = arrived(arrival);
    record.set(Field::AgentTool, sender.tool);
    let mut decoded = (sender.read)(classifier, payload, header, record)?;

    let Event { record, evidence, delivery, .. } = &mut decoded.event;
    if let Some(folder) = &decoded.folder
        && !record.has(Field::Project)
    {
        record.set(Field::Project, project_of(classifier, folder, arrival));
    }
    if let Some(folder) = decoded.folder.as_ref().filter(|_| !arrival.remote) {
        record.set_some(Field::GitBranch, classifier.branches.at(&folder.path, record.time));
    }
    let sent_type = record.event_type().to_owned();
    classifier.privacy.clean_names(record);
    classifier.privacy.clean_tags(&header.tags).add_to(record);
    check_event_type(&sent_type, record.event_type())?;
    if record.closes_call() && record.has(Field::ToolUseId) {
        record.set(Field::EventId, closing_id(record));
    }
    // A notify payload is paired with its turn's hook by their event id.
    if !header.notify {
        delivery.get_or_insert_with(|| routes::usual_delivery(classifier, record, arrival));
    }
    evidence.extend(trace_of_turn(record, header));
    classifier.clean(evidence);
    if arrival.remote {
        decoded.history = None;
    }
    Ok(decoded)
}

fn project_of(classifier: &Classifier, folder: &WorkingFolder, arrival: &Arrival) -> String {
    if arrival.remote {
        classifier.projects.name_by_path(&folder.path)
    } else {
        classifier.projects.of(&folder.path, folder.launched_in.as_deref())
    }
}

fn trace_of_turn(record: &Record, header: &Header) -> Option<Evidence> {
    let turn_id = record.text(Field::TurnId).filter(|_| !record.has(Field::AgentId))?;
    let trace = trace_of(header.traceparent.as_deref()?)?;
    Some(Evidence::TurnTraced { turn_id: turn_id.to_owned(), trace })
}

/// Cleaning a name trims it and drops control characters, which could turn it into another event's.
fn check_event_type(sent: &str, cleaned: &str) -> Result<(), String> {
    if RESERVED.contains(&cleaned) {
        return Err(format!("{cleaned} is a type that only hooktel makes"));
    }
    if cleaned.is_empty() || sent.trim() != sent || redact::printable(sent) != sent {
        return Err("the event's name has control characters, or blanks around it".to_owned());
    }
    Ok(())
}

/// The agent that the hook's command names.
fn flagged_agent(header: &Header) -> Option<&'static Agent> {
    match header.agent.as_str() {
        _ if header.notify => AGENTS.iter().copied().find(|agent| agent.payloads.notify.is_some()),
        "" => AGENTS.first().copied(),
        name => super::named(name),
    }
}

/// A record with what is known before the payload is read.
fn arrived(arrival: &Arrival) -> Record {
    let source = match arrival {
        Arrival { header: Header { notify: true, .. }, .. } => Source::Notify,
        Arrival { remote: true, .. } => Source::Http,
        _ => Source::Hook,
    };
    let mut record = Record::untyped(source, arrival.id.head() as Nanos);
    record.set(Field::EventId, arrival.id);
    record.set_some(Field::Project, arrival.header.source_app.as_deref());
    record
}

/// A canary is hooktel's own payload. It brings its id, so that its sender can look for it.
fn canary(payload: &Value, agent: &Agent, arrival: &Arrival) -> Record {
    let mut record = arrived(arrival);
    record.set(Field::EventType, event_type::CANARY);
    record.set(Field::AgentTool, agent.tool);
    record.set_some(Field::EventId, payload.text("event_id").and_then(EventId::parse));
    record.remove(Field::Project);
    record
}

/// `TRACEID-SPANID` from a W3C `traceparent`.
pub fn trace_of(traceparent: &str) -> Option<String> {
    let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract(&headers);
    let span = context.span();
    let ids = span.span_context();
    ids.is_valid().then(|| format!("{}-{}", ids.trace_id(), ids.span_id()))
}

/// Finds the keys that agents write after a tool's input and output.
fn recover_ids(payload: &mut Value, tail: &[u8]) {
    static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
        let keys = AGENTS.iter().flat_map(|agent| agent.payloads.keys_after_output);
        let keys = Vec::from_iter(keys.copied()).join("|");
        let pattern = format!(r#"[^\\]"({keys})"\s*:\s*"?([A-Za-z0-9_:.-]+)"#);
        Regex::new(&pattern).expect("a fixed pattern")
    });
    let Some(payload) = payload.as_object_mut() else { return };
    let members: Vec<_> = MEMBER.captures_iter(tail).collect();
    for member in members.iter().rev() {
        let [key, value] =
            member.extract().1.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        payload.entry(key).or_insert(value.into());
    }
}

#[cfg(test)]
mod tests {
    use super::trace_of;

    #[test]
    fn only_a_valid_traceparent_names_a_trace() {
        let ids = "307551496b455a8e6d64647a00fdccd1-647c73dd2073837b";
        for valid in [format!("00-{ids}-01"), format!(" 00-{ids}-00\n"), format!("01-{ids}-01-new")]
        {
            assert_eq!(trace_of(&valid).as_deref(), Some(ids), "{valid}");
        }
        let zeros = format!("00-{:032}-{:016}-01", 0, 0);
        for invalid in [zeros, format!("ff-{ids}-01"), format!("00-{ids}"), String::new()] {
            assert_eq!(trace_of(&invalid), None, "{invalid}");
        }
    }
}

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
use serde::Deserialize;
use serde_json::Value;

use super::kit::status::{LimitReport, Origin};
use super::{AGENTS, Agent, Decoded, ReadPayload, WorkingFolder, routes, unsupported};
use crate::enrich::classify::Classifier;
use crate::enrich::json::{self, Lenient};
use crate::enrich::redact;
use crate::model::event::{Event, Evidence, Learned, Note, Place, SentEvent, known};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Source, event_type};
use crate::spool::Header;

/// How much of a payload that cannot be read goes into its summary.
const MAX_QUOTED: usize = 4096;

/// Types that hooktel itself makes. A payload that claims one would forge evidence.
const RESERVED: &[&str] = &[
    event_type::MODEL_REQUEST,
    event_type::TURN_SUMMARY,
    event_type::FINDING,
    event_type::CODE_FATE,
    event_type::VERDICT,
    event_type::MARK,
    event_type::MARK_DELETED,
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
    let mut note = unparsed(classifier, arrival, &cause);
    if let Some(flagged) = flagged_agent(arrival.header)
        && let Ok(Ok(parsed)) = catch_unwind(|| json::parse(bytes, tail.is_some()))
    {
        note.place.agent_tool =
            Some(Sender::of(&parsed.value, arrival.header, flagged).tool.into());
    }
    note.details.set(Field::InputBytes, bytes.len());
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTED)]);
    classifier.privacy.set_line(&mut note.details, Field::Summary, &start);
    Decoded::of(Event::Other(note))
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
        let details = &mut decoded.sent.event.note_mut().details;
        details.set(Field::Cut, true);
        details.remove(&[Field::InputBytes, Field::OutputBytes]);
    }
    Ok(decoded)
}

pub fn unparsed(classifier: &Classifier, arrival: &Arrival, cause: &str) -> Note {
    let mut note = arrived(arrival);
    note.place.agent_tool.update(flagged_agent(arrival.header).map(|agent| agent.tool));
    note.details.set(Field::Message, cause);
    classifier.privacy.set_line(&mut note.details, Field::Error, cause);
    classifier.privacy.clean_note(&mut note);
    note.place.add_tags(&classifier.privacy.clean_tags(&arrival.header.tags));
    note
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
    if header.is_limit {
        return limit_report(classifier, payload, flagged, arrival);
    }
    let is_from_hook = !arrival.remote && !header.notify;
    if is_from_hook && payload.text("hook_event_name") == Some(event_type::CANARY) {
        return Ok(Decoded::of(Event::Other(canary(payload, flagged, arrival))));
    }
    let sender = Sender::of(payload, header, flagged);
    let mut note = arrived(arrival);
    note.place.agent_tool = Some(sender.tool.into());
    let mut decoded = (sender.read)(classifier, payload, header, note)?;

    let SentEvent { event, evidence, delivery, .. } = &mut decoded.sent;
    if let Some(folder) = &decoded.folder {
        locate(classifier, &mut event.note_mut().place, folder, arrival);
    }
    let sent_type = event.note().event_type.clone();
    classifier.privacy.clean_event(event);
    event.note_mut().place.add_tags(&classifier.privacy.clean_tags(&header.tags));
    check_event_type(&sent_type, &event.note().event_type)?;
    if let Event::CallEnded(call, _) = event
        && call.id.is_some()
    {
        call.event_id = Some(call.closing_id());
    }
    // A notify payload is paired with its turn's hook by their event id.
    if !header.notify {
        delivery.get_or_insert_with(|| routes::usual_delivery(classifier, event, arrival));
    }
    evidence.extend(trace_of_turn(event.place(), header));
    evidence.iter_mut().for_each(|it| classifier.privacy.clean_evidence(it));
    if arrival.remote {
        decoded.history = None;
    }
    Ok(decoded)
}

/// Gives a place the project and the branch of its folder.
fn locate(classifier: &Classifier, place: &mut Place, folder: &WorkingFolder, arrival: &Arrival) {
    if place.project.is_none() {
        let project = if arrival.remote {
            classifier.projects.name_by_path(&folder.path)
        } else {
            classifier.projects.of(&folder.path, folder.launched_in.as_deref())
        };
        place.project.update(Some(&project));
    }
    if !arrival.remote {
        place.git_branch.update(classifier.branches.at(&folder.path, place.time).as_deref());
    }
}

fn trace_of_turn(place: &Place, header: &Header) -> Option<Evidence> {
    let turn = place.turn.clone().filter(|_| place.is_on_main_thread())?;
    let trace = trace_of(header.traceparent.as_deref()?)?;
    Some(Evidence::TurnTraced { turn, trace: trace.into() })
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

/// What is known before the payload is read.
fn arrived(arrival: &Arrival) -> Note {
    let source = match arrival {
        Arrival { header: Header { notify: true, .. }, .. } => Source::Notify,
        Arrival { remote: true, .. } => Source::Http,
        _ => Source::Hook,
    };
    let project = known(arrival.header.source_app.as_deref());
    let place = Place { time: arrival.id.head() as Nanos, project, ..Place::default() };
    Note { event_id: Some(arrival.id), ..Note::new(event_type::UNPARSED, source, place) }
}

/// A canary is hooktel's own payload. It brings its id, so that its sender can look for it.
fn canary(payload: &Value, agent: &Agent, arrival: &Arrival) -> Note {
    let mut note = arrived(arrival);
    note.set_type(event_type::CANARY);
    note.event_id = payload.text("event_id").and_then(EventId::parse).or(note.event_id);
    note.place.agent_tool = Some(agent.tool.into());
    note.place.project = None;
    note
}

/// A status line's report names its session and folder only so that the capture rules can judge it.
fn limit_report(
    classifier: &Classifier,
    payload: &Value,
    agent: &Agent,
    arrival: &Arrival,
) -> Result<Decoded, String> {
    let report = LimitReport::deserialize(payload).map_err(|_| "it is no report of a limit")?;
    let mut note = report.to_note(arrived(arrival));
    note.place.agent_tool = Some(agent.tool.into());
    classifier.privacy.clean_note(&mut note);
    let Origin { folder, launched_in, .. } = report.origin;
    let folder = folder.map(|path| WorkingFolder { launched_in, ..WorkingFolder::at(&path) });
    Ok(Decoded { folder, ..Decoded::of(Event::Other(note)) })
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

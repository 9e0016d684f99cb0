//! From a payload's bytes to an observation: the part that is the same for every agent.

use std::collections::HashMap;
use std::sync::LazyLock;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use regex::bytes::Regex;
use serde_json::Value;

use super::caller::Caller;
use super::json::{self, Lenient};
use super::observation::{Fact, Observation, closing_id, id_in_session};
use super::privacy::{Privacy, clean_id};
use super::project::{self, Projects};
use super::transcript::Head;
use super::{AGENTS, Agent, prompts, unsupported};
use crate::config::{Config, Vocabulary};
use crate::record::time::Nanos;
use crate::record::{EventId, Field, Record, Source, event};
use crate::redact;
use crate::spool::Header;

/// Payload keys that become a field as they are. The first that is present wins.
const COPIED: &[(Field, &[&str])] = &[
    (Field::SessionId, &["session_id"]),
    (Field::TurnId, &["prompt_id", "turn_id"]),
    (Field::ToolUseId, &["tool_use_id"]),
    (Field::ParentToolUseId, &["parent_tool_use_id"]),
    (Field::RequestId, &["request_id"]),
    (Field::AgentId, &["agent_id"]),
    (Field::TaskId, &["task_id"]),
    (Field::Model, &["model", "to_model"]),
    (Field::PermissionMode, &["permission_mode"]),
    (Field::McpServer, &["mcp_server_name"]),
];
/// Keys that say, in one word, why an event fired.
const TRIGGERS: &[&str] = &[
    "trigger",
    "reason",
    "notification_type",
    "expansion_type",
    "load_reason",
    "kind",
    "action",
    "source",
];
const SUMMARIES: &[&str] =
    &["prompt", "last_assistant_message", "message", "task_subject", "file_path", "new_cwd"];
const DETAILS: &[(&str, &str)] = &[
    ("prompt", "prompt"),
    ("tool_input", "input"),
    ("tool_response", "output"),
    ("error", "error"),
    ("last_assistant_message", "reply"),
    ("compact_summary", "reply"),
];
/// Types that hooktel itself makes. A payload that claims one would forge evidence.
const RESERVED: &[&str] = &[
    event::MODEL_REQUEST,
    event::TURN_SUMMARY,
    event::FINDING,
    event::VERDICT,
    event::MARK,
    event::SKILL_ACTIVATED,
    event::CANARY,
    event::UNPARSED,
];

const MAX_SHAPE_NAME: usize = 64;

/// How a payload came.
pub struct Arrival<'a> {
    pub id: EventId,
    pub header: &'a Header,
    /// It came over HTTP, so the paths in it are not ours to open.
    pub remote: bool,
}

pub struct Decoder {
    pub privacy: Privacy,
    pub(super) vocabulary: Vocabulary,
    pub(super) fingerprint_key: [u8; 32],
    pub(super) projects: Projects,
}

impl Decoder {
    pub fn new(config: &Config, fingerprint_key: &str) -> Self {
        Decoder {
            privacy: Privacy::new(config),
            vocabulary: config.shell.clone(),
            fingerprint_key: *blake3::hash(fingerprint_key.as_bytes()).as_bytes(),
            projects: Projects::default(),
        }
    }

    /// Always gives a record. `tail` is the end of a payload of which `bytes` is only the start.
    pub fn decode(&self, bytes: &[u8], tail: Option<&[u8]>, arrival: &Arrival) -> Observation {
        let mut caller = agent_of(arrival.header).map(Caller::Supported);
        let attempt = || {
            let mut parsed = json::parse::<Value>(bytes, tail.is_some())?;
            if let Some(tail) = tail {
                recover_ids(&mut parsed.value, tail);
            }
            if let Some(Caller::Supported(flagged)) = caller {
                caller = Some(Caller::of(&parsed.value, arrival.header, flagged));
            }
            let mut observation = self.decode_value(&parsed.value, arrival)?;
            observation.record.set_some(Field::Cut, parsed.cut.then_some(true));
            if parsed.cut {
                observation
                    .record
                    .retain(|field| !matches!(field, Field::InputBytes | Field::OutputBytes));
            }
            Ok(observation)
        };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt))
            .unwrap_or_else(|_| Err("the decoder failed on it".to_owned()))
            .unwrap_or_else(|cause: String| {
                let mut record = self.unparsed(arrival, &cause);
                record.set_some(Field::AgentTool, caller.map(Caller::tool));
                record.set(Field::InputBytes, bytes.len());
                self.privacy.set_line(
                    &mut record,
                    Field::Summary,
                    &String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]),
                );
                record.into()
            })
    }

    pub fn unparsed(&self, arrival: &Arrival, cause: &str) -> Record {
        let mut record = arrived(event::UNPARSED, arrival);
        record.set_some(Field::AgentTool, agent_of(arrival.header).map(|agent| agent.tool));
        record.set(Field::Message, cause);
        self.privacy.set_line(&mut record, Field::Error, cause);
        self.privacy.clean_names(&mut record);
        self.privacy.clean_tags(&arrival.header.tags).add_to(&mut record);
        record
    }

    pub fn decode_value(&self, payload: &Value, arrival: &Arrival) -> Result<Observation, String> {
        if !payload.is_object() {
            return Err("the payload is JSON, but not an object".to_owned());
        }
        let flagged = agent_of(arrival.header).ok_or("--agent must be claude-code or codex")?;
        let caller = Caller::of(payload, arrival.header, flagged);
        let event_name = payload.text("hook_event_name");
        let read_notify = flagged.read_notify.filter(|_| arrival.header.notify);
        let mut observation = match (caller, read_notify) {
            (_, Some(read_notify)) => {
                let kind = payload.text("type").ok_or("the notify payload has no type")?;
                let mut observation = begin(kind, caller, arrival).into();
                read_notify(self, payload, &mut observation);
                observation
            }
            _ if event_name == Some(event::CANARY) && !arrival.remote => {
                return Ok(canary(payload, flagged, arrival).into());
            }
            (Caller::Supported(agent), None) => {
                let name = event_name.ok_or("the payload has no hook_event_name")?;
                let mut observation = self.hook(agent, payload, begin(name, caller, arrival));
                observation
                    .facts
                    .extend(unknown_shape(agent, name, payload).map(Fact::NotUnderstood));
                observation
            }
            (Caller::Unsupported(_), None) => {
                let name =
                    unsupported::event_type(payload).ok_or("the payload has no hook_event_name")?;
                let mut record = begin(&name, caller, arrival);
                unsupported::read(self, payload, &mut record);
                record.into()
            }
        };
        let record = &mut observation.record;

        let folder = match caller {
            Caller::Supported(_) => payload.text("workspace_cwd").or(payload.text("cwd")),
            Caller::Unsupported(_) => unsupported::working_folder(payload),
        };
        if let Some(cwd) = folder
            && !record.has(Field::Project)
        {
            let launched_in = match (caller, payload.text("transcript_path")) {
                (Caller::Supported(agent), Some(path)) => (agent.launch_folder)(cwd, path.as_ref()),
                _ => None,
            };
            let name = if arrival.remote {
                project::name_by_path(cwd)
            } else {
                self.projects.of(cwd, launched_in)
            };
            record.set(Field::Project, name);
        }
        let sent_type = record.event_type().to_owned();
        self.privacy.clean_names(record);
        self.privacy.clean_tags(&arrival.header.tags).add_to(record);
        check_event_type(&sent_type, record.event_type())?;
        if record.closes_call() && record.has(Field::ToolUseId) {
            record.set(Field::EventId, closing_id(record));
        }
        if let (Some(turn_id), Some(trace)) =
            (record.text(Field::TurnId), arrival.header.traceparent.as_deref().and_then(trace_of))
            && !record.has(Field::AgentId)
        {
            observation.facts.push(Fact::TurnTraced { turn_id: turn_id.to_owned(), trace });
        }
        self.clean_facts(&mut observation.facts);
        observation.transcript.take_if(|_| arrival.remote);
        observation.mounts = arrival.header.mounts;
        Ok(observation)
    }

    fn hook(&self, agent: &Agent, payload: &Value, mut record: Record) -> Observation {
        let first = |keys: &[&str]| keys.iter().find_map(|key| payload.text(key));
        for (field, keys) in COPIED {
            record.set_some(*field, first(keys));
        }
        let is_word = |text: &&str| {
            text.len() <= 40 && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        record.set_some(Field::Trigger, first(TRIGGERS).filter(is_word));
        // A session started with `--agent` has a type on its main thread too; only `agent_id` means a subagent.
        if matches!(record.event_type(), event::SUBAGENT_START | event::SUBAGENT_STOP) {
            record.set_some(Field::SubagentType, payload.text("agent_type"));
        } else if record.has(Field::AgentId) {
            record.set_some(Field::InSubagentType, payload.text("agent_type"));
        }
        if record.event_type() == event::PROMPT {
            let prompt = payload.text("prompt").unwrap_or_default();
            let sender = if record.has(Field::AgentId) {
                "parent_agent"
            } else {
                prompts::sender_of(prompt)
            };
            record.set(Field::Trigger, sender);
            record.set(Field::InputBytes, prompt.len());
        }
        self.privacy.set_line(&mut record, Field::Summary, first(SUMMARIES).unwrap_or_default());
        for (key, title) in DETAILS {
            self.privacy.add_detail(&mut record, title, &payload[key]);
        }
        let transcript = first(&["agent_transcript_path", "transcript_path"])
            .filter(|path| path.len() < 4096)
            .map(Into::into);
        let mut observation = Observation { transcript, ..record.into() };
        (agent.read_hook)(self, payload, &mut observation);
        observation
    }

    /// What a hook would have sent, for a payload rebuilt from a transcript. `key` tells it from
    /// the session's other events of its type.
    pub(super) fn replay(
        &self,
        agent: &Agent,
        payload: &Value,
        key: &str,
        place: &Record,
    ) -> Observation {
        let event_type = payload.text("hook_event_name").unwrap_or_default();
        let mut record = super::observation::beside(place, event_type, Source::Transcript);
        record.set(Field::EventId, id_in_session(place, event_type, key));
        record.fill_from(place, &[Field::Model]);
        self.hook(agent, payload, record)
    }

    /// Takes note of what a transcript says about its folder, which may no longer be there.
    pub fn learn_folder(&mut self, head: &Head) {
        if let Some(folder) = head.folder.as_deref().filter(|_| head.is_in_repository) {
            self.projects.learn(folder, head.remote.as_deref());
        }
    }

    /// What a native log record says. `place` has its time, its agent and its thread.
    pub fn native(&self, agent: &Agent, attributes: &Value, place: &Record) -> Vec<Fact> {
        let mut facts = (agent.read_native)(self, attributes, place);
        self.clean_facts(&mut facts);
        facts
    }

    pub(super) fn clean_facts(&self, facts: &mut [Fact]) {
        for fact in facts {
            match fact {
                Fact::Version(version) => *version = self.privacy.redactor.line(version, 32),
                Fact::NotUnderstood(shape) => {
                    *shape = self.privacy.redactor.line(shape, MAX_SHAPE_NAME)
                }
                Fact::ResultWillFollow { tool_use_id: id }
                | Fact::CallRunsOn { tool_use_id: id }
                | Fact::SubagentAnswered { agent_id: id, .. }
                | Fact::TurnEnded { turn_id: id, .. }
                | Fact::TurnClosed { turn_id: id, .. } => clean_id(id),
                Fact::Spawned { agent_id, tool_use_id } => {
                    [agent_id, tool_use_id].into_iter().for_each(clean_id)
                }
                Fact::TurnTraced { turn_id, trace } => {
                    [turn_id, trace].into_iter().for_each(clean_id)
                }
                _ => fact
                    .record_mut()
                    .into_iter()
                    .for_each(|record| self.privacy.clean_names(record)),
            }
        }
    }
}

/// What is unfamiliar about a hook's payload, if anything.
fn unknown_shape(agent: &Agent, event_name: &str, payload: &Value) -> Option<String> {
    if !agent.wiring.events.contains(&event_name) && !agent.other_events.contains(&event_name) {
        return Some(format!("hook {event_name}"));
    }
    let needed: &[&str] = match event_name {
        event::PRE_TOOL | event::POST_TOOL | event::POST_TOOL_FAILURE => {
            &["session_id", "tool_name", "tool_use_id"]
        }
        event::SUBAGENT_START => &["session_id", "agent_id"],
        _ => &["session_id"],
    };
    let missing = needed.iter().find(|key| payload.text(key).is_none())?;
    Some(format!("hook {event_name} without {missing}"))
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

fn agent_of(header: &Header) -> Option<&'static Agent> {
    match header.agent.as_str() {
        _ if header.notify => AGENTS.iter().copied().find(|agent| agent.read_notify.is_some()),
        "" => AGENTS.first().copied(),
        name => super::named(name),
    }
}

fn begin(event_type: &str, caller: Caller, arrival: &Arrival) -> Record {
    let mut record = arrived(event_type, arrival);
    record.set(Field::AgentTool, caller.tool());
    record
}

/// A record with what is known before the payload is read.
fn arrived(event_type: &str, arrival: &Arrival) -> Record {
    let source = match arrival {
        Arrival { header: Header { notify: true, .. }, .. } => Source::Notify,
        Arrival { remote: true, .. } => Source::Http,
        _ => Source::Hook,
    };
    let mut record = Record::new(event_type, source, arrival.id.head() as Nanos);
    record.set(Field::EventId, arrival.id);
    record.set_some(Field::Project, arrival.header.source_app.as_deref());
    record
}

/// A canary brings its own id, so that its sender can look for it, and nothing else.
fn canary(payload: &Value, agent: &'static Agent, arrival: &Arrival) -> Record {
    let mut record = begin(event::CANARY, Caller::Supported(agent), arrival);
    record.set_some(Field::EventId, payload.text("event_id").and_then(EventId::parse));
    record.remove(Field::Project);
    record
}

/// `TRACEID-SPANID` from a W3C `traceparent`.
fn trace_of(traceparent: &str) -> Option<String> {
    let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract(&headers);
    let span = context.span();
    let ids = span.span_context();
    ids.is_valid().then(|| format!("{}-{}", ids.trace_id(), ids.span_id()))
}

/// Finds the keys that agents write after a tool's input and output.
fn recover_ids(payload: &mut Value, tail: &[u8]) {
    static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[^\\]"(tool_use_id|tool_name|hook_event_name|session_id|prompt_id|turn_id|duration_ms)"\s*:\s*"?([A-Za-z0-9_:.-]+)"#).expect("a fixed pattern")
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

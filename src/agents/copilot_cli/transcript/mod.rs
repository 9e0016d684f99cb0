//! Reads the rows of Copilot CLI's transcripts.
//!
//! A session's subagents write to its one file. A row of a family that is not listed here is
//! reported, because it may hold something that should have been counted.

mod calls;
mod requests;

use std::collections::VecDeque;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tools::{NOTIFICATION, WORDING};
use crate::classify::Classifier;
use crate::classify::prompts::PERSON;
use crate::event::{Evidence, compaction, rebuilt, skill_activated};
use crate::history::{Context, Head, RowReader};
use crate::json::{self, Lenient};
use crate::record::time::{self, Nanos};
use crate::record::{EventId, Field, Outcome, Record, event_type};

/// The words before the dot in a row's type. Most of their rows hold nothing to count.
const FAMILIES: &[&str] =
    &["assistant", "hook", "permission", "session", "skill", "subagent", "system", "tool", "user"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Row {
    r#type: Value,
    id: Value,
    timestamp: Value,
    agent_id: Value,
    data: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    open_calls: VecDeque<calls::OpenCall>,
    /// The version that began the session writes a row whenever it asks for permission.
    shows_waits: bool,
    requests: requests::Requests,
}

struct Reader<'a> {
    classifier: &'a Classifier,
    context: &'a mut Context,
    memory: &'a mut Memory,
    /// The row's own time and thread.
    place: Record,
    id: &'a str,
    data: &'a Value,
    evidence: Vec<Evidence>,
}

impl RowReader for Memory {
    type Row = Row;

    fn parse(line: &[u8]) -> Option<(Row, Option<Nanos>)> {
        let row = json::parse::<Row>(line, false).ok()?.value;
        let time = row.timestamp.as_str().and_then(time::from_rfc3339);
        Some((row, time))
    }

    fn read(
        &mut self,
        classifier: &Classifier,
        row: &Row,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence> {
        let row_type = row.r#type.as_str().unwrap_or_default();
        // The folder of a session has other files of JSON lines too.
        if row_type != "session.start" && !context.place.has(Field::SessionId) {
            return Vec::new();
        }
        let Some((id, at)) = row.id.as_str().zip(time) else {
            return vec![Evidence::NotUnderstood(format!("row {row_type} without id or time"))];
        };
        context.place.time = at;
        context.row_identity = Some(EventId::derived(&[id, &at.to_string()]).head());
        let mut place = context.place.clone();
        place.remove(Field::AgentId);
        // Old versions know a subagent only by the call that started it.
        place.set_some(Field::AgentId, row.agent_id.as_str().or(row.data.text("parentToolCallId")));
        if context.replaying {
            context.place = place.clone();
        }
        let (data, evidence) = (&row.data, Vec::new());
        let mut reader = Reader { classifier, context, memory: self, place, id, data, evidence };
        reader.read_row(row_type);
        reader.evidence
    }

    fn read_head(row: &Value, _path: &Path, head: &mut Head) -> bool {
        if row["type"] == "session.start" {
            let (data, context) = (&row["data"], &row["data"]["context"]);
            head.session_id = data.text("sessionId").map(str::to_owned);
            head.agent_version = version_in(data).map(str::to_owned);
            head.started = row.text("timestamp").and_then(time::from_rfc3339).unwrap_or_default();
            head.folder = context.any_text(&["gitRoot", "cwd"]).map(str::to_owned);
            head.is_in_repository = context.text("gitRoot").is_some();
            head.remote = context.text("repository").map(str::to_owned);
        }
        true
    }
}

fn version_in(start: &Value) -> Option<&str> {
    start.text("copilotVersion").filter(|version| *version != "unknown")
}

impl Reader<'_> {
    fn read_row(&mut self, row_type: &str) {
        match row_type {
            "session.start" => self.start_session(),
            "session.resume" => self.enter_folder(&self.data["context"]),
            "session.context_changed" => self.enter_folder(self.data),
            "user.message" => self.user_message(),
            "assistant.turn_start" => self.start_request(),
            "hook.start" if self.data["hookType"] == "errorOccurred" => self.note_failed_attempt(),
            "session.usage_record" => self.usage_record(),
            "assistant.message" => self.reply(),
            "session.compaction_complete" => {
                self.compaction();
                if self.data["success"] != false {
                    self.evidence.push(Evidence::Derived(compaction(&self.place, None)));
                }
            }
            "session.error" => self.failure(),
            "session.shutdown" => self.totals(),
            "session.task_complete" if self.context.replaying => self.end_turn(Outcome::Ok),
            "abort" => self.end_turn(Outcome::Interrupted),
            "tool.execution_start" => self.start_call(),
            "permission.requested" => self.start_wait(),
            "permission.completed" => self.end_wait(),
            "tool.execution_complete" => self.end_call(),
            "subagent.started" => self.link_subagent(),
            "skill.invoked" if self.data["trigger"] == "user-invoked" => self.typed_skill(),
            _ if row_type.split_once('.').is_some_and(|(it, _)| FAMILIES.contains(&it)) => {}
            other => self.evidence.push(Evidence::NotUnderstood(format!("row {other}"))),
        }
    }

    fn start_session(&mut self) {
        let version = version_in(self.data);
        let parsed = version.and_then(|text| semver::Version::parse(text).ok());
        let shows_waits = parsed.is_some_and(|version| version >= calls::SHOWS_WAITS_FROM);
        *self.memory = Memory { shows_waits, ..Memory::default() };
        if self.context.replaying {
            self.context.place.set_some(Field::SessionId, self.data.text("sessionId"));
        }
        self.context.place.remove(Field::TurnId);
        self.evidence.extend(version.map(|version| Evidence::Version(version.to_owned())));
        self.enter_folder(&self.data["context"]);
    }

    /// In live capture every hook names the folder.
    fn enter_folder(&mut self, context: &Value) {
        let Some(cwd) = context.text("cwd").filter(|_| self.context.replaying) else { return };
        let project = self.classifier.projects.of(cwd, context.text("gitRoot"));
        self.context.place.set(Field::Project, project);
        self.context.place.remove(Field::GitBranch);
        self.context.place.set_some(Field::GitBranch, context.text("branch"));
        self.context.note_folder(cwd);
    }

    /// It also speaks in the user's name to deliver a skill, and to go on by itself.
    fn user_message(&mut self) {
        let text = self.data.text("content").unwrap_or_default();
        let source = self.data.text("source").unwrap_or_default();
        let is_empty = text.is_empty() && self.data.items("attachments").is_empty();
        let is_its_own = is_empty || source.starts_with("skill-") || text.starts_with(NOTIFICATION);
        if is_its_own || self.place.has(Field::AgentId) {
            return;
        }
        let place = &mut self.context.place;
        let joins_turn = self.data["delivery"] == "steering" && place.has(Field::TurnId);
        if !joins_turn {
            place.set(Field::TurnId, self.data.text("interactionId").unwrap_or(self.id));
        }
        let mut prompt = rebuilt(place, event_type::PROMPT, self.id);
        self.classifier.describe_prompt(&WORDING, &mut prompt, text);
        self.evidence.push(self.context.turn_start(prompt));
    }

    fn end_turn(&mut self, outcome: Outcome) {
        if let Some(turn_id) = self.place.text(Field::TurnId)
            && !self.place.has(Field::AgentId)
        {
            let (turn_id, at) = (turn_id.to_owned(), self.place.time);
            self.evidence.push(Evidence::TurnEnded { turn_id, at, outcome });
        }
    }

    fn link_subagent(&mut self) {
        let Some(call) = self.data.text("toolCallId") else { return };
        let agent_id = self.place.text(Field::AgentId).unwrap_or(call).to_owned();
        self.evidence.push(Evidence::Spawned { agent_id, tool_use_id: call.to_owned() });
    }

    fn typed_skill(&mut self) {
        let Some(skill) = self.data.text("name") else { return };
        self.evidence.push(Evidence::Derived(skill_activated(&self.place, skill, PERSON, self.id)));
    }
}

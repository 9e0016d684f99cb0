//! Reads the rows of Copilot CLI's transcripts.
//!
//! A session's subagents write to its one file. A row of a family that is not listed here is
//! reported, because it may hold something that should have been counted.

mod calls;
mod counts;
mod early;
mod requests;
mod rows;
mod run;
mod session_store;
mod sums;

use std::collections::VecDeque;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use early::EarlySessions;
pub use session_store::SessionStore;

use super::tools::WORDING;
use super::{SESSIONS_FOLDER, TRANSCRIPT};
use crate::agents::kit::history::{Context, Head, RowReader};
use crate::enrich::classify::Classifier;
use crate::enrich::classify::prompts::{PARENT_AGENT, PERSON};
use crate::enrich::json;
use crate::model::event::{Evidence, Learned, Note, Place, compaction, known, skill_activated};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{EventId, Field, Outcome, event_type};
use crate::system::config::file;
use rows::{Data, Folder, Row};

/// The words before the dot in a row's type. Most of their rows hold nothing to count.
const FAMILIES: &[&str] = &[
    "assistant",
    "external_tool",
    "hook",
    "human_response",
    "instruction",
    "mcp",
    "model",
    "permission",
    "session",
    "skill",
    "subagent",
    "system",
    "tool",
    "tool_search",
    "user",
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    open_calls: VecDeque<calls::OpenCall>,
    /// The version that began the session writes a row whenever it asks for permission.
    shows_waits: bool,
    requests: requests::Requests,
    stored: session_store::Stored,
    /// The rows before this time are a fork's copies.
    started: Nanos,
}

struct Reader<'a> {
    classifier: &'a Classifier,
    context: &'a mut Context,
    memory: &'a mut Memory,
    /// The row's own time and thread.
    place: Place,
    id: &'a str,
    data: &'a Data<'a>,
    evidence: Vec<Evidence>,
}

impl RowReader for Memory {
    type Row<'a> = Row<'a>;

    fn parse(line: &[u8]) -> Option<(Row<'_>, Option<Nanos>)> {
        let row = json::borrowed_row::<Row>(line)?;
        let time = row.timestamp.get().and_then(time::written);
        Some((row, time))
    }

    fn read(
        &mut self,
        classifier: &Classifier,
        row: &Row,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence> {
        let row_type = row.r#type.str();
        if row_type == "session.journal_link" {
            self.stored.do_without();
            return Vec::new();
        }
        if context.place.session.is_none() {
            context.place.session.update(session_named_by(&context.path));
        }
        // The folder of a session has other files of JSON lines too.
        let is_of_no_use = row.checkpoint.is_set() || context.place.session.is_none();
        if row_type != "session.start" && is_of_no_use {
            return Vec::new();
        }
        let Some((id, at)) = row.id.stated().zip(time) else {
            return vec![Evidence::NotUnderstood(format!("row {row_type} without id or time"))];
        };
        context.place.time = at;
        context.row_identity = Some(EventId::derived(&[id, &at.to_string()]).head());
        // Old versions know a subagent only by the call that started it.
        let subagent = known(row.agent_id.stated().or(row.data.parent_tool_call_id.get()));
        let place = Place { subagent, ..context.place.clone() };
        if context.replaying {
            context.place = place.clone();
        }
        let (data, evidence) = (&row.data, Vec::new());
        let mut reader = Reader { classifier, context, memory: self, place, id, data, evidence };
        reader.read_row(row_type);
        reader.evidence
    }

    fn finish(&mut self, classifier: &Classifier, context: &mut Context) -> Vec<Evidence> {
        context.place.subagent = None;
        let (place, data, evidence) = (context.place.clone(), &Data::default(), Vec::new());
        let mut reader =
            Reader { classifier, context, memory: self, place, id: "", data, evidence };
        reader.take_stored_requests(Nanos::MAX);
        reader.end_run_without_sums();
        reader.evidence
    }

    fn read_head(row: &Value, _path: &Path, head: &mut Head) -> bool {
        let row = Row::deserialize(row).unwrap_or_default();
        if row.r#type == "session.start" {
            let (data, folder) = (&row.data, &row.data.context);
            head.session_id = data.session_id.get().map(str::to_owned);
            head.agent_version = data.version().map(str::to_owned);
            head.started = row.timestamp.get().and_then(time::written).unwrap_or_default();
            head.folder = folder.git_root.get().or(folder.cwd.get()).map(str::to_owned);
            head.is_in_repository = folder.git_root.get().is_some();
            head.remote = folder.repository.get().map(str::to_owned);
            head.branch = folder.branch.get().map(str::to_owned);
        }
        row.r#type != "session.journal_link"
    }

    fn resume_arguments(_path: &Path, session_id: &str) -> Option<Vec<String>> {
        Some(vec![format!("--resume={session_id}")])
    }

    fn complete_head(path: &Path, head: &mut Head) {
        head.session_id = head.session_id.take().or(session_named_by(path).map(str::to_owned));
    }
}

/// A transcript is in a folder of its session's name. In old versions it has that name itself.
fn session_named_by(path: &Path) -> Option<&str> {
    let folder = path.parent()?;
    match path.ends_with(TRANSCRIPT) {
        true => folder.file_name()?.to_str(),
        false => path.file_stem()?.to_str().filter(|_| folder.ends_with(SESSIONS_FOLDER)),
    }
}

/// `workspace.yaml` has a line for each key.
fn folder_beside(transcript: &Path) -> Option<String> {
    let text = file::read(&transcript.with_file_name("workspace.yaml")).ok()??;
    let folder = text.lines().find_map(|line| line.strip_prefix("cwd: "))?;
    Some(folder.trim().trim_matches(['"', '\'']).to_owned())
}

impl Reader<'_> {
    fn read_row(&mut self, row_type: &str) {
        if matches!(
            row_type,
            "user.message" | "assistant.turn_end" | "session.resume" | "session.shutdown"
        ) {
            self.find_folder();
            self.take_stored_requests(self.place.time);
        }
        match row_type {
            "session.start" => self.start_session(),
            "session.resume" => {
                self.end_run_without_sums();
                self.enter_folder(&self.data.context);
            }
            "session.context_changed" => self.enter_folder(&self.data.new_folder()),
            "user.message" => self.user_message(),
            "assistant.turn_start" => self.start_request(),
            "hook.start" if self.data.hook_type == "errorOccurred" => self.note_failed_attempt(),
            "session.usage_record" => self.usage_record(),
            "session.usage_checkpoint" => self.checkpoint(),
            "assistant.message" => self.reply(),
            "session.compaction_complete" => {
                self.compaction();
                if self.data.success.0 != Some(false) {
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
            "skill.invoked" | "skill.invoked_ref" if self.data.trigger == "user-invoked" => {
                self.typed_skill()
            }
            _ if row_type.split_once('.').is_some_and(|(it, _)| FAMILIES.contains(&it)) => {}
            other => self.evidence.push(Evidence::NotUnderstood(format!("row {other}"))),
        }
    }

    fn start_session(&mut self) {
        let version = self.data.version();
        let parsed = version.and_then(|text| semver::Version::parse(text).ok());
        let shows_waits = parsed.is_some_and(|version| version >= calls::SHOWS_WAITS_FROM);
        let (started, stored) = (self.place.time, std::mem::take(&mut self.memory.stored));
        *self.memory = Memory { shows_waits, started, stored, ..Memory::default() };
        if self.context.replaying {
            self.context.place.session.update(self.data.session_id.get());
        }
        self.context.place.turn = None;
        self.evidence.extend(version.map(|version| Evidence::Version(version.into())));
        self.enter_folder(&self.data.context);
    }

    /// In live capture every hook names the folder.
    fn enter_folder(&mut self, folder: &Folder) {
        let Some(cwd) = folder.cwd.get().filter(|_| self.context.replaying) else { return };
        self.context.enter_folder(self.classifier, cwd, folder.git_root.get());
        self.context.place.git_branch = known(folder.branch.get());
    }

    /// Old versions name no folder in their first row, and that row can be lost.
    fn find_folder(&mut self) {
        if self.context.replaying
            && self.context.place.project.is_none()
            && let Some(folder) = folder_beside(&self.context.path)
        {
            self.context.enter_folder(self.classifier, &folder, None);
        }
    }

    /// It also speaks in the user's name to deliver a skill, and to go on by itself.
    fn user_message(&mut self) {
        let text = self.data.content.str();
        let source = self.data.source.str();
        let is_empty = text.is_empty() && self.data.attachments.is_empty();
        let sender = match source.split('-').next().unwrap_or_default() {
            _ if is_empty || self.data.is_autopilot_continuation.is_set() => None,
            "agent" => Some(PARENT_AGENT),
            "schedule" => Some("schedule"),
            "skill" | "system" | "autopilot" | "instruction" | "jit" | "thinking" | "snippy" => {
                None
            }
            _ => Some(PERSON).filter(|_| WORDING.sender_of(text) == PERSON),
        };
        if sender.is_none() || self.place.subagent.is_some() {
            return;
        }
        let place = &mut self.context.place;
        let joins_turn = self.data.delivery == "steering" && place.turn.is_some();
        if !joins_turn {
            place.turn.update(Some(self.data.interaction_id.get().unwrap_or(self.id)));
        }
        let mut prompt = Note::of_step(place, event_type::PROMPT, self.id);
        self.classifier.describe_prompt(&WORDING, &mut prompt, text);
        prompt.details.set_some(Field::Trigger, sender);
        self.evidence.push(self.context.turn_start(prompt));
    }

    fn end_turn(&mut self, outcome: Outcome) {
        if self.place.turn.is_some() && self.place.is_on_main_thread() {
            self.evidence.push(Evidence::turn_ended(&self.place, outcome));
        }
    }

    fn link_subagent(&mut self) {
        let Some(call) = self.data.tool_call_id.get() else { return };
        self.evidence.push(Evidence::spawned(self.place.subagent.as_deref().unwrap_or(call), call));
    }

    fn typed_skill(&mut self) {
        let Some(skill) = self.data.name.get() else { return };
        self.evidence.push(Evidence::Derived(skill_activated(&self.place, skill, PERSON, self.id)));
    }
}

//! Reads the rows of a chat.
//!
//! A reply is written again whenever one of its calls changes, each time with its tokens. Rows that
//! remove or replace messages are not obeyed, because those messages' tokens were spent.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{paths, projects};
use crate::agents::gemini_cli::Tokens;
use crate::agents::gemini_cli::outcomes::Report;
use crate::agents::gemini_cli::tools::{Call, McpTool, SKILL, WORDING};
use crate::agents::kit::history::timing::{Asking, call_duration, request_duration};
use crate::agents::kit::history::{Context, Head, RowReader};
use crate::enrich::classify::Classifier;
use crate::enrich::classify::prompts::PERSON;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    Certainty, Ending, Evidence, RequestReport, beside, id_in_session, rebuilt,
};
use crate::model::record::time::{self, MILLI, Nanos};
use crate::model::record::{EventId, Field, Outcome, Record, Source, event_type};
use crate::system::queue::push_bounded;

/// How the texts start that Gemini CLI itself sends in the user's name.
const NOTES: &[&str] = &[
    "<session_context>",
    "<state_snapshot>",
    "System: ",
    "[System: ",
    "[System Note",
    "### [System Note",
    "Please continue.",
    "Background execution update:",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:",
    "This is the Gemini CLI. We are setting up the context",
];
/// Rows that are closer than this were written in one go.
const BURST: Nanos = 100 * MILLI;
const MAX_PROMPTS: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Row {
    /// These three are in the first row alone.
    session_id: Value,
    project_hash: Value,
    kind: Value,
    id: Value,
    r#type: Value,
    timestamp: Value,
    content: Value,
    /// A prompt as it was typed, where the model got more.
    display_content: Value,
    model: Value,
    tokens: Value,
    tool_calls: Vec<ToolCall>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ToolCall {
    id: Value,
    name: Value,
    args: Value,
    status: Value,
    /// The time of its latest status.
    timestamp: Value,
    display_name: Value,
    result: Value,
    result_display: Value,
    agent_id: Value,
}

impl ToolCall {
    fn has_ended(&self) -> bool {
        matches!(self.status.as_str(), Some("success" | "error" | "cancelled"))
    }

    fn time(&self) -> Option<Nanos> {
        time::written(self.timestamp.as_str()?)
    }

    fn report(&self) -> Report<'_> {
        let response = &self.result[0]["functionResponse"]["response"];
        let text = response.any_text(&["error", "output"]).or(self.result_display.as_str());
        Report {
            text: text.unwrap_or_default(),
            display: &self.result_display,
            is_error: self.status != "success",
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// When the request that is now in flight was sent.
    request_started: Option<Nanos>,
    /// A typed skill has begun the turn, whose prompt is yet to be written.
    awaits_prompt: bool,
    reply: Reply,
    /// Hashes of the latest prompts. When it shortens its context, it writes what it keeps again,
    /// under new ids.
    prompts: VecDeque<i32>,
    /// The messages before this time are copies from a session that it was told to import.
    imported_at: Option<Nanos>,
    /// The hash of its folder's path, while an import has yet to find that folder.
    #[serde(skip)]
    folder_hash: Option<String>,
}

/// What has been told of the latest reply. Its calls are known by their places in it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Reply {
    id: i64,
    is_counted: bool,
    started_calls: usize,
    ended_calls: Vec<usize>,
}

impl RowReader for Memory {
    type Row = Row;

    fn parse(line: &[u8]) -> Option<(Row, Option<Nanos>)> {
        let row = json::row::<Row>(line)?;
        let of_message = row.timestamp.as_str().and_then(time::written);
        let written_at = row.tool_calls.iter().filter_map(ToolCall::time).chain(of_message).max();
        Some((row, written_at))
    }

    fn read(
        &mut self,
        classifier: &Classifier,
        row: &Row,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence> {
        let mut reader = Reader { classifier, context, memory: self, evidence: Vec::new() };
        match (row.r#type.as_str(), row.id.as_str().zip(time)) {
            (Some(row_type), Some((id, at))) => reader.message(row, row_type, id, at),
            (Some(row_type), None) => reader.report(format!("row {row_type} without id or time")),
            (None, _) => reader.heading(row),
        }
        reader.evidence
    }

    fn read_head(row: &Value, path: &Path, head: &mut Head) -> bool {
        let Some(own_id) = row.text("sessionId") else { return false };
        let (session_id, agent_id) = thread_of(own_id, &row["kind"], path);
        head.session_id = Some(session_id.to_owned());
        head.agent_id = agent_id.map(str::to_owned);
        head.started = row.text("startTime").and_then(time::written).unwrap_or_default();
        true
    }

    fn complete_head(path: &Path, head: &mut Head) {
        head.folder = projects::working_folder(path);
    }

    fn holds_history(path: &Path) -> bool {
        paths::is_chat(path, ".jsonl")
    }

    fn subagents_beside(main: &Path, session_id: &str) -> Vec<(String, PathBuf)> {
        paths::subagents_beside(main, session_id)
    }
}

/// A chat's session and subagent. Old versions give a subagent's chat its session's id.
fn thread_of<'a>(own_id: &'a str, kind: &Value, path: &'a Path) -> (&'a str, Option<&'a str>) {
    if kind == "subagent" {
        (paths::session_above(path).unwrap_or(own_id), Some(paths::stem_of(path)))
    } else {
        (own_id, None)
    }
}

struct Reader<'a> {
    classifier: &'a Classifier,
    context: &'a mut Context,
    memory: &'a mut Memory,
    evidence: Vec<Evidence>,
}

impl Reader<'_> {
    fn report(&mut self, shape: String) {
        self.evidence.push(Evidence::NotUnderstood(shape));
    }

    fn is_on_main_thread(&self) -> bool {
        !self.context.place.has(Field::AgentId)
    }

    /// In live capture the hooks have said all this.
    fn heading(&mut self, row: &Row) {
        if let Some(own_id) = row.session_id.as_str().filter(|_| self.context.replaying) {
            self.enter_thread(own_id, &row.kind);
            let lacks_folder = !self.context.place.has(Field::Project);
            self.memory.folder_hash =
                row.project_hash.as_str().filter(|_| lacks_folder).map(str::to_owned);
        }
    }

    fn enter_thread(&mut self, own_id: &str, kind: &Value) {
        let Context { place, path, .. } = &mut *self.context;
        let (session_id, agent_id) = thread_of(own_id, kind, path);
        place.set(Field::SessionId, session_id);
        place.set_some(Field::AgentId, agent_id);
        if let Some(folder) = projects::working_folder(path) {
            self.context.enter_folder(self.classifier, &folder, None);
        }
    }

    /// A chat whose first row is lost is known by its file's name.
    fn enter_thread_by_name(&mut self) {
        let path = self.context.path.clone();
        let kind = paths::session_above(&path).map(|_| "subagent");
        self.enter_thread(paths::stem_of(&path), &kind.into());
    }

    fn look_for_folder(&mut self, row: &Row) {
        let Some(hash) = &self.memory.folder_hash else { return };
        if let Some(folder) =
            row.tool_calls.iter().find_map(|it| projects::folder_in(&it.args, hash))
        {
            self.context.enter_folder(self.classifier, folder, None);
            self.memory.folder_hash = None;
        }
    }

    fn message(&mut self, row: &Row, row_type: &str, id: &str, at: Nanos) {
        if !self.context.place.has(Field::SessionId) {
            self.enter_thread_by_name();
        }
        if row_type == "info" && id.starts_with("import-") {
            self.memory.imported_at = Some(at);
        }
        if Some(at) < self.memory.imported_at {
            return;
        }
        self.look_for_folder(row);
        let pause = at - std::mem::replace(&mut self.context.place.time, at);
        let ended_calls = row.tool_calls.iter().filter(|call| call.has_ended()).count();
        let state = format!("{at} {} {ended_calls} {}", row.tool_calls.len(), row.tokens);
        self.context.row_identity = Some(EventId::derived(&[id, &state]).head());
        let text = json::first_text(&row.content);
        match row_type {
            "user" if self.is_written_again(text, pause) => {}
            "user" => self.user_message(id, text, json::first_text(&row.display_content)),
            "gemini" => self.reply(row, id),
            "info" if matches!(text, "Request cancelled." | "User cancelled the request.") => {
                self.end_turn(Outcome::Interrupted)
            }
            "error" if text.starts_with("[API Error") => self.end_turn(Outcome::Error),
            "info" | "error" | "warning" => {}
            other => self.report(format!("row {other}")),
        }
    }

    fn is_written_again(&mut self, text: &str, pause: Nanos) -> bool {
        if text.is_empty() {
            return false;
        }
        let hash = EventId::derived(&[&self.classifier.input_hash(&text.into())]).head() as i32;
        let is_known = self.memory.prompts.contains(&hash);
        if !is_known {
            push_bounded(&mut self.memory.prompts, MAX_PROMPTS, hash);
        }
        is_known && (0..BURST).contains(&pause)
    }

    /// A message without text holds the results of calls.
    fn user_message(&mut self, id: &str, text: &str, as_typed: &str) {
        let at = self.context.place.time;
        let words = (WORDING.typed)(text);
        if words.is_empty() || NOTES.iter().any(|start| words.starts_with(start)) {
            self.memory.request_started = self.memory.request_started.map(|_| at);
            return;
        }
        self.memory.request_started = Some(at);
        if !self.is_on_main_thread() {
            return;
        }
        if !std::mem::take(&mut self.memory.awaits_prompt) {
            self.context.place.set(Field::TurnId, id);
        }
        let mut prompt = rebuilt(&self.context.place, event_type::PROMPT, id);
        self.classifier.describe_prompt(&WORDING, &mut prompt, text);
        if !as_typed.is_empty() {
            self.classifier.privacy.set_line(&mut prompt, Field::Summary, as_typed);
        }
        self.evidence.push(self.context.turn_start(prompt));
    }

    fn end_turn(&mut self, outcome: Outcome) {
        self.memory.request_started = None;
        let place = &self.context.place;
        if let Some(turn_id) = place.text(Field::TurnId).filter(|_| self.is_on_main_thread()) {
            let turn_id = turn_id.to_owned();
            self.evidence.push(Evidence::TurnEnded { turn_id, at: place.time, outcome });
        }
    }

    fn reply(&mut self, row: &Row, id: &str) {
        let id_hash = EventId::derived(&[id]).head();
        let is_new = self.memory.reply.id != id_hash;
        if is_new {
            self.memory.reply = Reply { id: id_hash, ..Reply::default() };
        }
        // For a skill that the user types, it makes the call itself, before the prompt.
        let is_typed_skill = is_new
            && self.memory.request_started.is_none()
            && !row.tokens.is_object()
            && matches!(&row.tool_calls[..], [call] if call.name == SKILL);
        if is_typed_skill {
            self.context.place.set(Field::TurnId, id);
            self.memory.awaits_prompt = true;
        }
        let replied_at = row.timestamp.as_str().and_then(time::written);
        let replied_at = replied_at.unwrap_or(self.context.place.time);
        if row.tokens.is_object() && !self.memory.reply.is_counted {
            self.count_request(row, id, replied_at);
        }
        for call in row.tool_calls.iter().skip(self.memory.reply.started_calls) {
            self.start_call(call, replied_at, is_typed_skill);
        }
        self.memory.reply.started_calls = row.tool_calls.len();
        for (place, call) in row.tool_calls.iter().enumerate() {
            if call.has_ended() && !self.memory.reply.ended_calls.contains(&place) {
                self.memory.reply.ended_calls.push(place);
                // The results of parallel calls share one time, which is that of the slowest.
                let started = Some(replied_at).filter(|_| row.tool_calls.len() == 1);
                self.end_call(call, started.filter(|_| row.tokens.is_object()));
            }
        }
        // No hook ends an imported turn. A call that follows its answer opens it again.
        let is_answer =
            row.tool_calls.is_empty() && row.content.as_str().is_some_and(|it| !it.is_empty());
        if is_answer && self.context.replaying {
            self.end_turn(Outcome::Ok);
        }
    }

    fn count_request(&mut self, row: &Row, id: &str, replied_at: Nanos) {
        self.memory.reply.is_counted = true;
        self.context.place.set_some(Field::Model, row.model.as_str());
        let mut record = beside(&self.context.place, event_type::MODEL_REQUEST, Source::Transcript);
        record.time = replied_at;
        record.set(Field::EventId, id_in_session(&record, "request", id));
        record.set_some(Field::Model, row.model.as_str());
        record.set(Field::Outcome, Outcome::Ok);
        let elapsed = self.memory.request_started.take().map(|started| replied_at - started);
        record.set_some(Field::DurationMs, elapsed.and_then(request_duration));
        let count = |key| row.tokens.count(key);
        let tokens = Tokens {
            prompt: count("input"),
            cached: count("cached"),
            of_tools: count("tool"),
            reply: count("output"),
            thoughts: count("thoughts"),
        };
        tokens.usage().write_to(&mut record);
        self.evidence.push(Evidence::Request(RequestReport::new(record, true)));
    }

    fn described<'a>(&self, call: &'a ToolCall) -> Option<(Call<'a>, Record)> {
        let (id, name) = call.id.as_str().zip(call.name.as_str())?;
        let mcp = call.display_name.as_str().and_then(McpTool::of_display_name);
        let described = Call { name, input: &call.args, mcp };
        let mut record = rebuilt(&self.context.place, event_type::PRE_TOOL, id);
        record.set(Field::ToolUseId, id);
        described.describe(self.classifier, &mut record);
        Some((described, record))
    }

    fn start_call(&mut self, call: &ToolCall, at: Nanos, is_typed: bool) {
        let Some((_, mut record)) = self.described(call) else {
            return self.report("call without id or name".to_owned());
        };
        record.time = at;
        record.set_some(Field::Trigger, is_typed.then_some(PERSON));
        let input = self.classifier.input_hash(&call.args);
        self.evidence.push(self.context.call_start(record, input));
    }

    fn end_call(&mut self, call: &ToolCall, started: Option<Nanos>) {
        let Some((described, mut record)) = self.described(call) else { return };
        record.time = call.time().unwrap_or(record.time);
        call.report().close(self.classifier, &described, &mut record);
        if call.status == "cancelled" && record.outcome() == Some(Outcome::Error) {
            record.close_with(Outcome::Interrupted);
            record.retain(|field| !matches!(field, Field::ErrorType | Field::ErrorFingerprint));
        } else if call.status != "cancelled" && !self.memory.awaits_prompt {
            self.memory.request_started = Some(record.time);
        }
        if let Some(started) = started.filter(|_| self.context.replaying) {
            let duration = call_duration(record.time - started, Asking::Possible);
            record.set_some(Field::DurationMs, duration);
        }
        if let Some(agent_id) = call.agent_id.as_str() {
            let tool_use_id = record.str(Field::ToolUseId).to_owned();
            self.evidence.push(Evidence::Spawned { agent_id: agent_id.to_owned(), tool_use_id });
        }
        // A call with the status `error` may have been refused before any hook.
        let post_follows = call.status == "success";
        let ending = Ending { record, certainty: Certainty::Stated, post_follows };
        self.evidence.push(Evidence::CallEnded(ending));
    }
}

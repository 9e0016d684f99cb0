//! Reads the rows of a chat.
//!
//! A reply is written again whenever one of its calls changes, each time with its tokens. Rows that
//! remove or replace messages are not obeyed, because those messages' tokens were spent.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rows::{Row, ToolCall};
use super::{paths, projects};
use crate::agents::gemini_cli::Tokens;
use crate::agents::gemini_cli::tools::{Call, McpTool, SKILL, WORDING};
use crate::agents::kit::history::timing::{Asking, call_duration, request_duration};
use crate::agents::kit::history::{Context, Head, RowReader};
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::Classifier;
use crate::enrich::classify::prompts::PERSON;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    CallAccount, Certainty, Ending, Evidence, Learned, Note, Place, Request,
};
use crate::model::record::time::{self, MILLI, Nanos};
use crate::model::record::{EventId, Field, Outcome, Source, event_type};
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
    type Row<'a> = Row<'a>;

    fn parse(line: &[u8]) -> Option<(Row<'_>, Option<Nanos>)> {
        let row = json::borrowed_row::<Row>(line)?;
        let written_at =
            row.tool_calls.iter().filter_map(|call| call.time()).chain(row.time()).max();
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
        match (row.r#type.stated(), row.id.stated().zip(time)) {
            (Some(row_type), Some((id, at))) => reader.message(row, row_type, id, at),
            (Some(row_type), None) => reader.report(format!("row {row_type} without id or time")),
            (None, _) => reader.heading(row),
        }
        reader.evidence
    }

    fn read_head(row: &Value, path: &Path, head: &mut Head) -> bool {
        let Some(own_id) = row.text("sessionId") else { return false };
        let (session_id, agent_id) = thread_of(own_id, row.text("kind"), path);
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

    fn resume_arguments(_path: &Path, session_id: &str) -> Option<Vec<String>> {
        Some(vec!["--resume".to_owned(), session_id.to_owned()])
    }

    fn subagents_beside(main: &Path, session_id: &str) -> Vec<(String, PathBuf)> {
        paths::subagents_beside(main, session_id)
    }
}

/// A chat's session and subagent. Old versions give a subagent's chat its session's id.
fn thread_of<'a>(
    own_id: &'a str,
    kind: Option<&str>,
    path: &'a Path,
) -> (&'a str, Option<&'a str>) {
    if kind == Some("subagent") {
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
        self.context.place.is_on_main_thread()
    }

    /// In live capture the hooks have said all this.
    fn heading(&mut self, row: &Row) {
        if let Some(own_id) = row.session_id.get().filter(|_| self.context.replaying) {
            self.enter_thread(own_id, row.kind.get());
            let lacks_folder = self.context.place.project.is_none();
            self.memory.folder_hash =
                row.project_hash.get().filter(|_| lacks_folder).map(str::to_owned);
        }
    }

    fn enter_thread(&mut self, own_id: &str, kind: Option<&str>) {
        let Context { place, path, .. } = &mut *self.context;
        let (session_id, agent_id) = thread_of(own_id, kind, path);
        place.session.update(Some(session_id));
        place.subagent.update(agent_id);
        if let Some(folder) = projects::working_folder(path) {
            self.context.enter_folder(self.classifier, &folder, None);
        }
    }

    /// A chat whose first row is lost is known by its file's name.
    fn enter_thread_by_name(&mut self) {
        let path = self.context.path.clone();
        let kind = paths::session_above(&path).map(|_| "subagent");
        self.enter_thread(paths::stem_of(&path), kind);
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
        if self.context.place.session.is_none() {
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
        let usage = row.tokens().map(|tokens| tokens.usage());
        let state = format!("{at} {} {ended_calls} {usage:?}", row.tool_calls.len());
        self.context.row_identity = Some(EventId::derived(&[id, &state]).head());
        let text = row.content.text();
        match row_type {
            "user" if self.is_written_again(text, pause) => {}
            "user" => self.user_message(id, text, row.display_content.text()),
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
            self.context.place.turn.update(Some(id));
        }
        let mut prompt = Note::of_step(&self.context.place, event_type::PROMPT, id);
        self.classifier.describe_prompt(&WORDING, &mut prompt, text);
        if !as_typed.is_empty() {
            self.classifier.describe_typed(&mut prompt, as_typed);
        }
        self.evidence.push(self.context.turn_start(prompt));
    }

    fn end_turn(&mut self, outcome: Outcome) {
        self.memory.request_started = None;
        let place = &self.context.place;
        if place.turn.is_some() && self.is_on_main_thread() {
            self.evidence.push(Evidence::turn_ended(place, outcome));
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
            && row.tokens().is_none()
            && matches!(&row.tool_calls[..], [call] if call.name == SKILL);
        if is_typed_skill {
            self.context.place.turn.update(Some(id));
            self.memory.awaits_prompt = true;
        }
        let replied_at = row.time().unwrap_or(self.context.place.time);
        if let Some(tokens) = row.tokens().filter(|_| !self.memory.reply.is_counted) {
            self.count_request(row, tokens, id, replied_at);
        }
        if self.context.replaying {
            let place = Place { time: replied_at, ..self.context.place.clone() };
            self.evidence.extend(self.classifier.reply(&place, row.content.text()));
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
                self.end_call(call, started.filter(|_| row.tokens().is_some()));
            }
        }
        // No hook ends an imported turn. A call that follows its answer opens it again.
        let is_answer =
            row.tool_calls.is_empty() && !row.content.is_list && !row.content.text().is_empty();
        if is_answer && self.context.replaying {
            self.end_turn(Outcome::Ok);
        }
    }

    fn count_request(&mut self, row: &Row, tokens: Tokens, id: &str, replied_at: Nanos) {
        self.memory.reply.is_counted = true;
        self.context.place.model.update(row.model.get());
        let mut request = Request::beside(&self.context.place, Source::Transcript);
        request.place.time = replied_at;
        request.place.model.update(row.model.get());
        request.event_id = Some(request.place.id_in_session("request", id));
        request.outcome = Some(Outcome::Ok);
        let elapsed = self.memory.request_started.take().map(|started| replied_at - started);
        request.duration_ms = elapsed.and_then(request_duration);
        tokens.usage().write_to(&mut request);
        self.evidence.push(request.into());
    }

    fn described<'a>(&self, call: &'a ToolCall) -> Option<(Call<'a>, CallAccount)> {
        let (id, name) = call.id.stated().zip(call.name.stated())?;
        let mcp = call.display_name.get().and_then(McpTool::of_display_name);
        let described = Call { name, input: &call.args, mcp };
        let mut account = CallAccount::start(&self.context.place, id);
        described.describe(self.classifier, &mut account);
        Some((described, account))
    }

    fn start_call(&mut self, call: &ToolCall, at: Nanos, is_typed: bool) {
        let Some((_, mut account)) = self.described(call) else {
            return self.report("call without id or name".to_owned());
        };
        account.place.time = at;
        account.details.set_some(Field::Trigger, is_typed.then_some(PERSON));
        let input = self.classifier.input_hash(&call.args);
        self.evidence.push(self.context.call_start(account, input));
    }

    fn end_call(&mut self, call: &ToolCall, started: Option<Nanos>) {
        let Some((described, mut account)) = self.described(call) else { return };
        let ended = call.time().unwrap_or(account.place.time);
        account.place.time = ended;
        call.report().close(self.classifier, &described, &mut account);
        if call.status == "cancelled" && account.outcome == Some(Outcome::Error) {
            account.close_with(Outcome::Interrupted);
            account.details.remove(&[Field::ErrorType, Field::ErrorFingerprint]);
        } else if call.status != "cancelled" && !self.memory.awaits_prompt {
            self.memory.request_started = Some(ended);
        }
        if let Some(started) = started.filter(|_| self.context.replaying) {
            account.duration_ms = call_duration(ended - started, Asking::Possible);
        }
        if let Some(subagent) = call.agent_id.get() {
            self.evidence.push(Evidence::spawned(subagent, call.id.str()));
        }
        // A call with the status `error` may have been refused before any hook.
        let post_follows = call.status == "success";
        let ending = Ending { call: account, certainty: Certainty::Stated, post_follows };
        self.evidence.push(Evidence::CallEnded(ending));
    }
}

//! Rows of Claude Code's transcripts, from version 1.0 on.
//!
//! The format is internal to Claude Code, so every read is tolerant. A row of a kind that is not
//! listed here is reported, because it may hold something that should have been counted.

mod calls;
mod prompts;
mod replies;

use std::collections::VecDeque;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::Decoder;
use crate::agents::json::{self, Lenient};
use crate::agents::observation::Fact;
use crate::agents::transcript::{Cursor, Head, Row};
use crate::config::file;
use crate::record::time::{self, Nanos};
use crate::record::{EventId, Field, Record};

/// Types of row that hold nothing to count.
const PASSIVE_TYPES: &str = "agent-color agent-name agent-setting ai-title api-request-blob \
    api-request-route api-request-shape atis-latch attribution-snapshot bridge-session call-started \
    content-replacement custom-title file-history-delta file-history-snapshot last-prompt mode \
    pr-link queue-operation relocated result speculation-accept started summary tag task-summary \
    tools-used";
/// Likewise, the subtypes of `system` rows.
const PASSIVE_NOTICES: &str = "agents_killed api_metrics away_summary bridge_status \
    compact_boundary informational local_command memory_saved microcompact_boundary \
    permission_retry scheduled_task_fire";
/// The thread of subagents that version 1 wrote into the session's own file, with no id.
const UNNAMED_SUBAGENT: &str = "sidechain";

/// The keys that matter. The rest, whole system prompts among them, are passed over without being
/// built.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    r#type: Value,
    subtype: Value,
    timestamp: Value,
    message: Value,
    uuid: Value,
    session_id: Value,
    agent_id: Value,
    is_sidechain: Value,
    prompt_id: Value,
    turn_prompt_id: Value,
    request_id: Value,
    request_session_id: Value,
    cwd: Value,
    git_branch: Value,
    version: Value,
    origin: Value,
    is_meta: Value,
    is_compact_summary: Value,
    is_api_error_message: Value,
    api_error_status: Value,
    error: Value,
    permission_mode: Value,
    permission_decision: Value,
    tool_denial_kind: Value,
    tool_call_ended: Value,
    tool_use_result: Value,
    hook_errors: Value,
    model_usage: Value,
    worktree_session: Value,
    data: Value,
    #[serde(rename = "parentToolUseID")]
    parent_tool_use_id: Value,
    attachment: Attachment,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attachment {
    r#type: Value,
    prompt: Value,
    command_mode: Value,
    origin: Value,
    is_meta: Value,
}

/// What earlier rows said that later ones rely on. Only an import keeps the parts that are skipped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// A Stop hook has sent the agent back, and it has not replied yet.
    sent_back: bool,
    /// The file repeats another session's requests, which the agent's totals include.
    has_copies: bool,
    /// The agent's latest total, and the sum of those before it began to count anew.
    latest_total: i64,
    earlier_totals: i64,
    /// When the latest reply was asked for, and the time of its latest row.
    reply_started: Option<Nanos>,
    replied_at: Option<Nanos>,
    open_calls: VecDeque<calls::OpenCall>,
    #[serde(skip)]
    bypasses_permissions: bool,
    #[serde(skip)]
    launch: Option<Launch>,
}

/// Where a session began.
#[derive(Clone, Debug, PartialEq)]
struct Launch {
    folder: String,
    is_in_repository: bool,
    /// The worktree that the session has entered from there.
    worktree: Option<String>,
}

/// Reads one row.
struct Reader<'a> {
    decoder: &'a Decoder,
    cursor: &'a mut Cursor,
    /// The place of a subagent's row that stands in its session's own file.
    relayed: Option<Record>,
    at: Nanos,
    facts: Vec<Fact>,
}

pub fn read(decoder: &Decoder, bytes: &[u8], cursor: &mut Cursor, until: Nanos) -> Row {
    let Ok(json::Parsed { value: line, .. }) = json::parse::<Line>(bytes, false) else {
        return Row::Unreadable;
    };
    let at = line.timestamp.as_str().and_then(time::from_rfc3339);
    if at > Some(until) {
        return Row::Later;
    }
    let mut reader = Reader {
        decoder,
        relayed: None,
        at: at.unwrap_or(cursor.place.time),
        cursor,
        facts: Vec::new(),
    };
    let row_type = line.r#type.as_str().unwrap_or_default();
    if at.is_some() {
        reader.locate(&line);
    } else if matches!(row_type, "user" | "assistant") {
        return Row::Read(vec![Fact::NotUnderstood(format!("row {row_type} without timestamp"))]);
    }
    reader.read_line(&line);
    Row::Read(reader.facts)
}

pub fn read_head(row: &Value, path: &Path, head: &mut Head) -> bool {
    let Some(at) = row.text("timestamp").and_then(time::from_rfc3339) else { return false };
    if head.session_id.is_none() {
        head.session_id = row.text("sessionId").map(str::to_owned);
    }
    let Some(uuid) = row.text("uuid") else { return false };
    head.started = at;
    head.is_fork = row["forkedFrom"].is_object();
    head.agent_version = row.text("version").map(str::to_owned);
    head.agent_id = row.text("agentId").map(str::to_owned);
    head.folder = row.text("cwd").map(str::to_owned);
    head.is_in_repository = is_branch(&row["gitBranch"]);
    // A file can open with rows of the session before it, and is named after its own.
    let own_session = path.file_stem().and_then(|name| name.to_str());
    head.shared_ids.extend(own_session.filter(|_| head.agent_id.is_none()).map(str::to_owned));
    head.shared_ids.extend(row.text("sessionId").map(str::to_owned));
    head.shared_ids.push(format!("{uuid} {at}"));
    true
}

/// Outside a repository the branch is empty, or `HEAD`.
fn is_branch(branch: &Value) -> bool {
    branch.as_str().is_some_and(|name| !matches!(name, "" | "HEAD"))
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

impl Reader<'_> {
    fn place(&self) -> &Record {
        self.relayed.as_ref().unwrap_or(&self.cursor.place)
    }

    fn is_on_main_thread(&self) -> bool {
        !self.place().has(Field::AgentId)
    }

    fn turn_id(&self) -> String {
        self.place().str(Field::TurnId).to_owned()
    }

    fn report(&mut self, shape: String) {
        self.facts.push(Fact::NotUnderstood(shape));
    }

    /// Moves the cursor to the row's session, thread, project and version.
    fn locate(&mut self, line: &Line) {
        let place = &mut self.cursor.place;
        place.time = self.at;
        place.fill(Field::SessionId, line.session_id.as_str());
        if self.cursor.replaying {
            self.locate_for_import(line);
        }
        let place = &mut self.cursor.place;
        if let Some(version) = line.version.as_str()
            && place.text(Field::AgentVersion) != Some(version)
        {
            let is_first = !place.has(Field::AgentVersion);
            place.set(Field::AgentVersion, version);
            self.facts.push(Fact::Version(version.to_owned()));
            if is_first {
                self.facts.extend(dispatching_call(self.cursor));
            }
        }
        if line.is_sidechain == true && self.is_on_main_thread() {
            self.relay(line.agent_id.as_str().unwrap_or(UNNAMED_SUBAGENT));
        }
    }

    fn locate_for_import(&mut self, line: &Line) {
        let Cursor { place, claude_code: memory, row_identity, folders, .. } = &mut *self.cursor;
        if let Some(uuid) = line.uuid.as_str() {
            *row_identity = Some(EventId::derived(&[uuid, &self.at.to_string()]).head());
            if let Some(session_id) = line.session_id.as_str()
                && place.text(Field::SessionId) != Some(session_id)
            {
                place.set(Field::SessionId, session_id);
                place.remove(Field::TurnId);
            }
        }
        let Some(cwd) = line.cwd.as_str() else { return };
        folders.insert(cwd.to_owned());
        let is_in_repository = is_branch(&line.git_branch);
        let launch = memory.launch.get_or_insert_with(|| Launch {
            folder: cwd.to_owned(),
            is_in_repository,
            worktree: None,
        });
        let is_in_worktree = launch.worktree.as_ref().is_some_and(|path| cwd.starts_with(path));
        let folder = if is_in_worktree { &launch.folder } else { cwd };
        // A session can begin in a plain folder that holds several repositories.
        let is_same_project = launch.is_in_repository || !is_in_repository;
        let launched_in = is_same_project.then_some(launch.folder.as_str());
        place.set(Field::Project, self.decoder.projects.of(folder, launched_in));
    }

    fn relay(&mut self, agent_id: &str) {
        let mut place = self.cursor.place.clone();
        place.set(Field::AgentId, agent_id);
        place.remove(Field::Model);
        self.relayed = Some(place);
    }

    fn read_line(&mut self, line: &Line) {
        if let Some(mode) = line.permission_mode.as_str() {
            self.cursor.claude_code.bypasses_permissions = mode == "bypassPermissions";
        }
        match line.r#type.as_str().unwrap_or_default() {
            "user" => self.user_row(line),
            "assistant" => self.reply_row(line),
            "system" => self.system_row(line),
            "progress" => self.progress_row(line),
            "attachment" => self.attachment_row(line),
            "api-request" => self.request_row(),
            "cost-state" => self.totals_row(line),
            "worktree-state" => self.worktree_row(line),
            "permission-mode" => {}
            other if is_listed(PASSIVE_TYPES, other) => {}
            // Plugins keep files of their own among the transcripts.
            "" if !self.place().has(Field::SessionId) => {}
            "" => self.report("row without type".to_owned()),
            other => self.report(format!("row {other}")),
        }
    }

    fn system_row(&mut self, line: &Line) {
        match line.subtype.as_str().unwrap_or_default() {
            "api_error" => self.retry_row(),
            "turn_duration" => self.close_turn(),
            "stop_hook_summary" => {
                let has_errors = line.hook_errors.as_array().is_some_and(|list| !list.is_empty());
                if !has_errors && !self.cursor.claude_code.sent_back {
                    self.close_turn();
                }
            }
            other if other.is_empty() || is_listed(PASSIVE_NOTICES, other) => {}
            other => self.report(format!("row system/{other}")),
        }
    }

    fn close_turn(&mut self) {
        if self.is_on_main_thread() {
            self.facts.push(Fact::TurnClosed { turn_id: self.turn_id(), at: self.at });
        }
    }

    /// Some versions repeat a subagent's rows here, and they may be all that is left of it.
    fn progress_row(&mut self, line: &Line) {
        let call = line.parent_tool_use_id.as_str().unwrap_or_default();
        if let Some(seconds) = line.data.int("elapsedTimeSeconds") {
            self.note_running(call, seconds);
        }
        let Some(agent_id) = line.data.text("agentId") else { return };
        let Ok(inner) = Line::deserialize(&line.data["message"]) else { return };
        self.facts
            .push(Fact::Spawned { agent_id: agent_id.to_owned(), tool_use_id: call.to_owned() });
        self.relay(agent_id);
        match inner.r#type.as_str() {
            Some("user") => self.user_row(&inner),
            Some("assistant") => self.reply_row(&inner),
            _ => {}
        }
    }

    fn worktree_row(&mut self, line: &Line) {
        let session = &line.worktree_session;
        if let Some(folder) = session.text("originalCwd") {
            self.cursor.claude_code.launch = Some(Launch {
                folder: folder.to_owned(),
                is_in_repository: true,
                worktree: session.text("worktreePath").map(str::to_owned),
            });
        }
    }
}

/// The file beside a subagent's transcript names the call that started it.
fn dispatching_call(cursor: &mut Cursor) -> Option<Fact> {
    let agent_id = cursor.place.text(Field::AgentId)?.to_owned();
    let text = file::read(&cursor.path.with_extension("meta.json")).ok()??;
    let meta = json::parse::<Value>(text.as_bytes(), false).ok()?.value;
    cursor.place.set_some(Field::InSubagentType, meta.text("agentType"));
    Some(Fact::Spawned { agent_id, tool_use_id: meta.text("toolUseId")?.to_owned() })
}

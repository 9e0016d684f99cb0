//! Reads the rows of Claude Code's transcripts, from version 0.2 on.
//!
//! The format is internal to Claude Code, so every read is tolerant. A row of a kind that is not
//! listed here is reported, because it may hold something that should have been counted.

mod calls;
mod keys;
mod prompts;
mod repeats;
mod replies;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::paths;
use crate::agents::kit::history::{Context, Head, RowReader, small_json_file};
use crate::enrich::classify::prompts::{AGENT, PERSON};
use crate::enrich::classify::{Classifier, is_trigger};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Evidence, compaction};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{EventId, Field, Record};
use crate::system::checkouts::DETACHED;

/// Types of row that hold nothing to count.
const PASSIVE_TYPES: &str = "agent-color agent-name agent-setting api-request-blob \
    api-request-resumed api-request-route api-request-shape artifact-autoreact-ledger \
    artifact-comment-monitor atis-latch attribution-snapshot bridge-session call-started \
    content-replacement continued-in data-flow-incomplete data-flow-records derived-from dev-mods \
    ended-by-model file-history-delta file-history-snapshot fork-context-ref fork-request \
    frame-link history-suppression host-row hybrid-organization isolation-latch last-prompt \
    marble-origami-commit marble-origami-reset marble-origami-snapshot memory-mode mode \
    observer-ref pr-link queue-operation relocated repl-mode result resume-head-vouch \
    session-model session-owner speculation-accept started summary tag task-summary tools-used";
/// Likewise, the subtypes of `system` rows.
const PASSIVE_NOTICES: &str = "agents_killed api_metrics away_summary bridge_status \
    file_snapshot informational local_command memory_recall memory_saved microcompact_boundary \
    model_consent_fallback model_fallback model_refusal_fallback model_refusal_no_fallback \
    permission_retry post_turn_summary scheduled_task_fire thinking";
/// The thread of subagents that version 1 wrote into the session's own file, with no id.
const UNNAMED_SUBAGENT: &str = "sidechain";
/// The project of a task of the desktop app's that was given no folder.
const TASKS_PROJECT: &str = "cowork";

/// The keys that matter. The rest, whole system prompts among them, are passed over without being
/// built.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Line {
    r#type: Value,
    subtype: Value,
    timestamp: Value,
    message: Value,
    uuid: Value,
    parent_uuid: Value,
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
    prompt_source: Value,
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
    compact_metadata: Value,
    ai_title: Value,
    custom_title: Value,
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
    /// When the request now in flight was sent, and how often it has been retried.
    request_started: Option<Nanos>,
    retries: i64,
    /// The request whose reply was read last. It is empty while another is being retried.
    request_id: String,
    /// Version 0.1.1 read the file's start, and kept none of this.
    began_midway: bool,
    latest_reply: Option<keys::LatestReply>,
    open_calls: VecDeque<calls::OpenCall>,
    #[serde(skip)]
    bypasses_permissions: bool,
    #[serde(skip)]
    launch: Option<Launch>,
    #[serde(skip)]
    repeats: repeats::Repeats,
    /// The folders that a person gave a task of the desktop app's. Its rows name only its sandbox.
    #[serde(skip)]
    task_folders: Option<Vec<String>>,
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
    classifier: &'a Classifier,
    context: &'a mut Context,
    memory: &'a mut Memory,
    /// The place of a subagent's row that stands in its session's own file.
    relayed: Option<Record>,
    at: Nanos,
    evidence: Vec<Evidence>,
}

impl RowReader for Memory {
    type Row = Line;

    fn parse(bytes: &[u8]) -> Option<(Line, Option<Nanos>)> {
        let line = json::row::<Line>(bytes)?;
        let time = line.timestamp.as_str().and_then(time::written);
        Some((line, time))
    }

    fn read(
        &mut self,
        classifier: &Classifier,
        line: &Line,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence> {
        let at = time.unwrap_or(context.place.time);
        let mut reader =
            Reader { classifier, context, memory: self, relayed: None, at, evidence: Vec::new() };
        let row_type = line.r#type.as_str().unwrap_or_default();
        if time.is_some() {
            reader.locate(line);
        } else if matches!(row_type, "user" | "assistant") {
            return vec![Evidence::NotUnderstood(format!("row {row_type} without timestamp"))];
        }
        reader.read_line(line);
        reader.evidence
    }

    fn read_head(row: &Value, path: &Path, head: &mut Head) -> bool {
        let Some(at) = row.text("timestamp").and_then(time::written) else { return false };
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
        head.branch = row.text("gitBranch").map(str::to_owned);
        // A file can open with rows of the session before it, and is named after its own.
        let own_session = path.file_stem().and_then(|name| name.to_str());
        head.shared_ids.extend(own_session.filter(|_| head.agent_id.is_none()).map(str::to_owned));
        head.shared_ids.extend(row.text("sessionId").map(str::to_owned));
        head.shared_ids.push(format!("{uuid} {at}"));
        true
    }

    fn holds_history(path: &Path) -> bool {
        paths::is_transcript(path)
    }

    fn find_elsewhere(expected: &Path) -> Option<PathBuf> {
        paths::find_subagents_transcript(expected)
    }

    fn from_unversioned(cursor: &Value) -> serde_json::Result<Memory> {
        let own = Option::<Memory>::deserialize(&cursor["claude_code"])?;
        // These three stood in the cursor itself.
        let Memory { request_started, retries, request_id, .. } = Memory::deserialize(cursor)?;
        let began_midway = !cursor.is_true("has_read_all");
        Ok(Memory { request_started, retries, request_id, began_midway, ..own.unwrap_or_default() })
    }
}

/// Outside a repository the branch is empty, or `HEAD`.
fn is_branch(branch: &Value) -> bool {
    branch.as_str().is_some_and(|name| !matches!(name, "" | "HEAD"))
}

fn follow_branch(place: &mut Record, branch: &Value) {
    match branch.as_str() {
        Some("") => place.remove(Field::GitBranch),
        // Only a session that was on a branch is known to be in a repository.
        Some(DETACHED) if !place.has(Field::GitBranch) => {}
        other => place.set_some(Field::GitBranch, other),
    }
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

impl Reader<'_> {
    fn place(&self) -> &Record {
        self.relayed.as_ref().unwrap_or(&self.context.place)
    }

    fn is_on_main_thread(&self) -> bool {
        !self.place().has(Field::AgentId)
    }

    fn turn_id(&self) -> String {
        self.place().str(Field::TurnId).to_owned()
    }

    fn report(&mut self, shape: String) {
        self.evidence.push(Evidence::NotUnderstood(shape));
    }

    /// Moves to the row's session, thread, project and version.
    fn locate(&mut self, line: &Line) {
        let place = &mut self.context.place;
        place.time = self.at;
        place.fill(Field::SessionId, line.session_id.as_str());
        follow_branch(place, &line.git_branch);
        if self.context.replaying {
            self.locate_for_import(line);
        }
        let place = &mut self.context.place;
        if let Some(version) = line.version.as_str()
            && place.text(Field::AgentVersion) != Some(version)
        {
            let is_first = !place.has(Field::AgentVersion);
            place.set(Field::AgentVersion, version);
            self.evidence.push(Evidence::Version(version.to_owned()));
            if is_first {
                self.evidence.extend(dispatching_call(self.context));
            }
        }
        if line.is_sidechain == true && self.is_on_main_thread() {
            self.relay(line.agent_id.as_str().unwrap_or(UNNAMED_SUBAGENT));
        }
    }

    fn locate_for_import(&mut self, line: &Line) {
        let Context { place, row_identity, .. } = &mut *self.context;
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
        if self.memory.launch.is_none() && self.memory.task_folders.is_none() {
            self.memory.task_folders = paths::folders_of_task(&self.context.path);
        }
        if let Some(folders) = &self.memory.task_folders {
            let project = folders.first().map(|first| self.classifier.projects.of(first, None));
            self.context.place.set(Field::Project, project.as_deref().unwrap_or(TASKS_PROJECT));
            return folders.iter().for_each(|folder| self.context.note_folder(folder));
        }
        let is_in_repository = is_branch(&line.git_branch);
        let launch = self.memory.launch.get_or_insert_with(|| Launch {
            folder: cwd.to_owned(),
            is_in_repository,
            worktree: None,
        });
        let is_in_worktree = launch.worktree.as_ref().is_some_and(|path| cwd.starts_with(path));
        let folder = if is_in_worktree { &launch.folder } else { cwd };
        // A session can begin in a plain folder that holds several repositories.
        let is_same_project = launch.is_in_repository || !is_in_repository;
        let launched_in = is_same_project.then_some(launch.folder.as_str());
        self.context.place.set(Field::Project, self.classifier.projects.of(folder, launched_in));
        self.context.note_folder(cwd);
    }

    fn relay(&mut self, agent_id: &str) {
        let mut place = self.context.place.clone();
        place.set(Field::AgentId, agent_id);
        place.remove(Field::Model);
        self.relayed = Some(place);
    }

    fn read_line(&mut self, line: &Line) {
        if let Some(mode) = line.permission_mode.as_str() {
            self.memory.bypasses_permissions = mode == "bypassPermissions";
        }
        match line.r#type.as_str().unwrap_or_default() {
            "user" | "assistant" if self.is_written_again(line) => {}
            "user" => self.user_row(line),
            "assistant" => self.reply_row(line),
            "system" => self.system_row(line),
            "progress" => self.progress_row(line),
            "attachment" => self.attachment_row(line),
            "api-request" => self.request_row(),
            "cost-state" => self.totals_row(line),
            "worktree-state" => self.worktree_row(line),
            "ai-title" => self.title_row(&line.ai_title, AGENT),
            "custom-title" => self.title_row(&line.custom_title, PERSON),
            "permission-mode" => {}
            other if is_listed(PASSIVE_TYPES, other) => {}
            // Plugins keep files of their own among the transcripts.
            "" if !self.place().has(Field::SessionId) => {}
            "" => self.report("row without type".to_owned()),
            other => self.report(format!("row {other}")),
        }
    }

    fn is_written_again(&mut self, line: &Line) -> bool {
        self.context.replaying
            && self.is_on_main_thread()
            && self.memory.repeats.is_repeat(line, self.at)
    }

    fn system_row(&mut self, line: &Line) {
        match line.subtype.as_str().unwrap_or_default() {
            "api_error" => self.retry_row(),
            "compact_boundary" => self.compaction_row(line),
            "turn_duration" => self.close_turn(),
            "stop_hook_summary" => {
                let has_errors = line.hook_errors.as_array().is_some_and(|list| !list.is_empty());
                if !has_errors && !self.memory.sent_back {
                    self.close_turn();
                }
            }
            other if other.is_empty() || is_listed(PASSIVE_NOTICES, other) => {}
            other => self.report(format!("row system/{other}")),
        }
    }

    fn compaction_row(&mut self, line: &Line) {
        let trigger = line.compact_metadata.text("trigger").filter(|it| is_trigger(it));
        let mut record = compaction(self.place(), trigger);
        // A fork copies the row, so its id is not tied to a session.
        let row = line
            .uuid
            .as_str()
            .map(|uuid| EventId::derived(&["compaction", uuid, &self.at.to_string()]));
        record.set_some(Field::EventId, row);
        self.evidence.push(Evidence::Derived(record));
    }

    fn title_row(&mut self, title: &Value, author: &str) {
        let title = title.as_str().unwrap_or_default();
        self.evidence.extend(self.classifier.title(self.place(), title, author));
    }

    fn close_turn(&mut self) {
        if self.is_on_main_thread() {
            self.evidence.push(Evidence::TurnClosed { turn_id: self.turn_id(), at: self.at });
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
        self.evidence.push(Evidence::Spawned {
            agent_id: agent_id.to_owned(),
            tool_use_id: call.to_owned(),
        });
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
            self.memory.launch = Some(Launch {
                folder: folder.to_owned(),
                is_in_repository: true,
                worktree: session.text("worktreePath").map(str::to_owned),
            });
        }
    }
}

/// The file beside a subagent's transcript names the call that started it.
fn dispatching_call(context: &mut Context) -> Option<Evidence> {
    let agent_id = context.place.text(Field::AgentId)?.to_owned();
    let meta = small_json_file(&context.path.with_extension("meta.json")).ok()?;
    context.place.set_some(Field::InSubagentType, meta.text("agentType"));
    Some(Evidence::Spawned { agent_id, tool_use_id: meta.text("toolUseId")?.to_owned() })
}

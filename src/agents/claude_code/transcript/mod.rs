//! Reads the rows of Claude Code's transcripts, from version 0.2 on.
//!
//! The format is internal to Claude Code, so every read is tolerant. A row of a kind that is not
//! listed here is reported, because it may hold something that should have been counted.

mod calls;
mod keys;
mod prompts;
mod repeats;
mod replies;
mod rows;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::paths;
use crate::agents::kit::history::{Context, Head, RowReader, small_json_file};
use crate::enrich::classify::prompts::{AGENT, PERSON};
use crate::enrich::classify::{Classifier, is_trigger};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Evidence, Learned, Place, compaction};
use crate::model::record::EventId;
use crate::model::record::time::{self, Nanos};
use crate::system::checkouts::DETACHED;
use rows::Line;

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

/// What earlier rows said that later ones rely on. Only an import keeps the parts that are skipped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// A Stop hook has sent the agent back, and it has not replied yet.
    sent_back: bool,
    /// The agent's totals include requests that were not read here, such as another session's.
    has_uncounted_requests: bool,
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
    relayed: Option<Place>,
    at: Nanos,
    evidence: Vec<Evidence>,
}

impl RowReader for Memory {
    type Row<'a> = Line<'a>;

    fn parse(bytes: &[u8]) -> Option<(Line<'_>, Option<Nanos>)> {
        let line = json::borrowed_row::<Line>(bytes)?;
        let time = line.timestamp.get().and_then(time::written);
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
        let row_type = line.r#type.str();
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
        head.is_in_repository = is_branch(row.text("gitBranch"));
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

    fn resume_arguments(path: &Path, session_id: &str) -> Option<Vec<String>> {
        // The desktop app keeps its tasks where the program does not look.
        let can_be_found =
            paths::is_own_transcript(path, session_id) && paths::folders_of_task(path).is_none();
        can_be_found.then(|| vec!["--resume".to_owned(), session_id.to_owned()])
    }

    fn find_elsewhere(expected: &Path) -> Option<PathBuf> {
        paths::find_subagents_transcript(expected)
    }
}

/// Outside a repository the branch is empty, or `HEAD`.
fn is_branch(name: Option<&str>) -> bool {
    name.is_some_and(|name| !matches!(name, "" | DETACHED))
}

fn follow_branch(place: &mut Place, name: Option<&str>) {
    match name {
        Some("") => place.git_branch = None,
        // Only a session that was on a branch is known to be in a repository.
        Some(DETACHED) if place.git_branch.is_none() => {}
        other => place.git_branch.update(other),
    }
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

impl Reader<'_> {
    fn place(&self) -> &Place {
        self.relayed.as_ref().unwrap_or(&self.context.place)
    }

    fn is_on_main_thread(&self) -> bool {
        self.place().is_on_main_thread()
    }

    fn report(&mut self, shape: String) {
        self.evidence.push(Evidence::NotUnderstood(shape));
    }

    /// Moves to the row's session, thread, project and version.
    fn locate(&mut self, line: &Line) {
        let place = &mut self.context.place;
        place.time = self.at;
        if place.session.is_none() {
            place.session.update(line.session_id.get());
        }
        follow_branch(place, line.git_branch.stated());
        if self.context.replaying {
            self.locate_for_import(line);
        }
        let known_version = &mut self.context.place.agent_version;
        if let Some(version) = line.version.get()
            && known_version.as_deref() != Some(version)
        {
            let is_first = known_version.replace(version.into()).is_none();
            self.evidence.push(Evidence::Version(version.into()));
            if is_first {
                self.evidence.extend(dispatching_call(self.context));
            }
        }
        if line.is_sidechain.is_set() && self.is_on_main_thread() {
            self.relay(line.agent_id.get().unwrap_or(UNNAMED_SUBAGENT));
        }
    }

    fn locate_for_import(&mut self, line: &Line) {
        let Context { place, row_identity, .. } = &mut *self.context;
        if let Some(uuid) = line.uuid.stated() {
            *row_identity = Some(EventId::derived(&[uuid, &self.at.to_string()]).head());
            if let Some(session) = line.session_id.get()
                && place.session.as_deref() != Some(session)
            {
                place.session = Some(session.into());
                place.turn = None;
            }
        }
        let Some(cwd) = line.cwd.stated() else { return };
        if self.memory.launch.is_none() && self.memory.task_folders.is_none() {
            self.memory.task_folders = paths::folders_of_task(&self.context.path);
        }
        if let Some(folders) = &self.memory.task_folders {
            let project = folders.first().map(|first| self.classifier.projects.of(first, None));
            self.context.place.project.update(project.as_deref().or(Some(TASKS_PROJECT)));
            return folders.iter().for_each(|folder| self.context.note_folder(folder));
        }
        let is_in_repository = is_branch(line.git_branch.get());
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
        let project = self.classifier.projects.of(folder, launched_in);
        self.context.place.project.update(Some(&project));
        self.context.note_folder(cwd);
    }

    fn relay(&mut self, subagent: &str) {
        let subagent = Some(subagent.into());
        self.relayed = Some(Place { subagent, model: None, ..self.context.place.clone() });
    }

    fn read_line(&mut self, line: &Line) {
        if let Some(mode) = line.permission_mode.stated() {
            self.memory.bypasses_permissions = mode == "bypassPermissions";
        }
        match line.r#type.str() {
            "user" | "assistant" if self.is_written_again(line) => {}
            "user" => self.user_row(line),
            "assistant" => self.reply_row(line),
            "system" => self.system_row(line),
            "progress" => self.progress_row(line),
            "attachment" => self.attachment_row(line),
            "api-request" => self.request_row(),
            "cost-state" => self.totals_row(line),
            "worktree-state" => self.worktree_row(line),
            "ai-title" => self.title_row(line.ai_title.str(), AGENT),
            "custom-title" => self.title_row(line.custom_title.str(), PERSON),
            "permission-mode" => {}
            other if is_listed(PASSIVE_TYPES, other) => {}
            // Plugins keep files of their own among the transcripts.
            "" if self.place().session.is_none() => {}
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
        match line.subtype.str() {
            "api_error" => self.retry_row(),
            "compact_boundary" => self.compaction_row(line),
            "turn_duration" => self.close_turn(),
            "stop_hook_summary" => {
                if line.hook_errors.is_empty() && !self.memory.sent_back {
                    self.close_turn();
                }
            }
            other if other.is_empty() || is_listed(PASSIVE_NOTICES, other) => {}
            other => self.report(format!("row system/{other}")),
        }
    }

    fn compaction_row(&mut self, line: &Line) {
        let trigger = line.compact_metadata.trigger.get().filter(|it| is_trigger(it));
        let mut note = compaction(self.place(), trigger);
        // A fork copies the row, so its id is not tied to a session.
        if let Some(uuid) = line.uuid.stated() {
            note.event_id = Some(EventId::derived(&["compaction", uuid, &self.at.to_string()]));
        }
        self.evidence.push(Evidence::Derived(note));
    }

    fn title_row(&mut self, title: &str, author: &str) {
        self.evidence.extend(self.classifier.title(self.place(), title, author));
    }

    fn close_turn(&mut self) {
        if self.is_on_main_thread() {
            self.evidence
                .push(Evidence::TurnClosed { turn: self.place().turn.clone(), at: self.at });
        }
    }

    /// Some versions repeat a subagent's rows here, and they may be all that is left of it.
    fn progress_row(&mut self, line: &Line) {
        let call = line.parent_tool_use_id.str();
        if let Some(seconds) = line.data.elapsed_time_seconds.int() {
            self.note_running(call, seconds);
        }
        let Some((subagent, bytes)) = line.data.agent_id.get().zip(line.data.relayed_row()) else {
            return;
        };
        let Some(inner) = json::borrowed_row::<Line>(bytes) else { return };
        self.evidence.push(Evidence::spawned(subagent, call));
        self.relay(subagent);
        match inner.r#type.str() {
            "user" => self.user_row(&inner),
            "assistant" => self.reply_row(&inner),
            _ => {}
        }
    }

    fn worktree_row(&mut self, line: &Line) {
        let session = &line.worktree_session;
        if let Some(folder) = session.original_cwd.get() {
            self.memory.launch = Some(Launch {
                folder: folder.to_owned(),
                is_in_repository: true,
                worktree: session.worktree_path.get().map(str::to_owned),
            });
        }
    }
}

/// The file beside a subagent's transcript names the call that started it.
fn dispatching_call(context: &mut Context) -> Option<Evidence> {
    let subagent = context.place.subagent.clone()?;
    let meta = small_json_file(&context.path.with_extension("meta.json")).ok()?;
    context.place.subagent_type.update(meta.text("agentType"));
    Some(Evidence::Spawned { subagent, call: meta.text("toolUseId")?.into() })
}

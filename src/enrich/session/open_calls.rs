//! Holds a session's open calls, and finds the one that a hook or an ending belongs to.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::call::{Call, GRACE, RESULT, ending};
use super::deadline::Deadline;
use super::forgetting::IsForgotten;
use super::reuse::{ClosedCalls, IdUse, input_of};
use crate::model::event::{Certainty, Ending};
use crate::model::record::time::{MILLI, MINUTE, Nanos};
use crate::model::record::{Field, Outcome, Record, ToolType};
use crate::system::queue::{remember, take_first};

/// Past this many open calls in one session, the oldest is abandoned.
const MAX_OPEN: usize = 512;
/// How long a Post hook waits for a result that the transcript is known to owe. The results of
/// parallel calls can be written in order, so that a quick one waits for a slow one.
const RESULT_WAIT: Nanos = 10 * MINUTE;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    pub open: Vec<Call>,
    /// Endings that came before their call.
    pub early: VecDeque<Ending>,
    /// Commands' endings that name no call. A transcript can be read ahead of the hooks, so each
    /// waits until they have caught up with it.
    pub of_unnamed_commands: VecDeque<Ending>,
    /// Calls that were closed without knowing how they went.
    pub guessed: VecDeque<i64>,
    pub closed: ClosedCalls,
    /// The ids of calls whose results the transcript has yet to give.
    pub owed_results: VecDeque<String>,
    /// Calls that were refused before any hook could run. Some versions report them in a later
    /// hook.
    pub unstarted: VecDeque<Record>,
    /// MCP tools with their servers, where the calls do not name them.
    servers: VecDeque<(String, String)>,
}

impl Calls {
    /// The latest open call with this id.
    pub fn find(&mut self, tool_use_id: &str) -> Option<&mut Call> {
        self.open.iter_mut().rfind(|call| call.id() == tool_use_id)
    }

    pub fn with_id_of<'a>(
        &'a self,
        record: &'a Record,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a Call)> {
        self.open.iter().enumerate().filter(|(_, call)| call.id() == record.str(Field::ToolUseId))
    }

    /// The open call that a Post belongs to: the oldest of those that fit it best.
    pub fn awaiting_post(&self, post: &Record) -> Option<usize> {
        let fit = |call: &Call| {
            (call.post.is_none(), call.expects_post(), input_of(&call.record) == input_of(post))
        };
        self.with_id_of(post).rev().max_by_key(|(_, call)| fit(call)).map(|(at, _)| at)
    }

    /// The open call that an ending belongs to. A transcript may tell of the id's earlier use only
    /// now.
    pub fn awaiting_ending(&self, told: &Record) -> Option<usize> {
        let possible = || {
            self.with_id_of(told)
                .filter(|(_, call)| call.id_use == IdUse::First || call.record.time <= told.time)
        };
        let untold = possible().find(|(_, call)| call.ending.is_none());
        untold.or_else(|| possible().next_back()).map(|(at, _)| at)
    }

    /// The call that a permission request is about, if that names none. It repeats the call's input
    /// or its tool, or else is about the latest call.
    pub fn best_fit_for_request(
        &mut self,
        request: &Record,
        names_its_thread: bool,
    ) -> Option<&mut Call> {
        let shares = |call: &Call, field| call.record.get(field) == request.get(field);
        let is_possible = |call: &&mut Call| {
            let is_in_thread = !names_its_thread || shares(call, Field::AgentId);
            let is_same_tool = match request.has(Field::ToolName) {
                true => shares(call, Field::ToolName),
                false => call.ending.is_none(),
            };
            call.asked.is_none() && call.post.is_none() && is_in_thread && is_same_tool
        };
        let possible = self.open.iter_mut().filter(is_possible);
        possible.max_by_key(|call| shares(call, Field::Fingerprint))
    }

    pub fn note_server(&mut self, tool_name: String, mcp_server: String) {
        self.servers.retain(|(known, _)| *known != tool_name);
        remember(&mut self.servers, (tool_name, mcp_server));
    }

    pub fn name_server(&self, closing: &mut Record) {
        let known = self.servers.iter().find(|(tool, _)| tool == closing.str(Field::ToolName));
        closing.fill(Field::McpServer, known.map(|(_, server)| server.as_str()));
    }

    /// Opens a call, with whatever has already been told of its end. Gives its place.
    pub fn add(&mut self, record: &Record, id_use: IdUse) -> usize {
        let mut call = Call { record: record.clone(), id_use, ..Call::default() };
        let id = record.str(Field::ToolUseId);
        let is_its_own = |ending: &Ending| ending.record.str(Field::ToolUseId) == id;
        while let Some(ending) = take_first(&mut self.early, is_its_own) {
            call.weigh(ending);
        }
        if id_use != IdUse::First
            && let Some(ending) = self.closed.take_ending(record)
        {
            call.weigh(ending);
        }
        if let Some(oldest) = self.open.len().checked_sub(MAX_OPEN) {
            self.open[oldest].close_now();
        }
        self.open.push(call);
        self.open.len() - 1
    }

    /// An ending that waits for its call need not name its project, so all of those go.
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.open.retain(|call| {
            !is_forgotten(&call.record) && !call.post.as_ref().is_some_and(is_forgotten)
        });
        self.early.clear();
        self.of_unnamed_commands.clear();
        self.unstarted.clear();
        self.closed.forget_endings();
        let open = &self.open;
        let is_in_use =
            |tool: &str| open.iter().any(|call| call.record.str(Field::ToolName) == tool);
        self.servers.retain(|(tool, _)| is_in_use(tool));
    }

    pub fn due(&self) -> Option<Deadline> {
        self.open.iter().map(Call::due).min()
    }

    /// The last deadline of the calls that are about to close by themselves, with or without more
    /// evidence.
    pub fn closing_by(&self, now: Nanos) -> Option<Nanos> {
        self.open.iter().filter_map(|call| call.closes_soon(now)).max()
    }

    pub fn any_closing_in_turn(&self, turn_id: &str, now: Nanos) -> bool {
        self.open
            .iter()
            .any(|call| call.closes_soon(now).is_some() && call.record.root_turn() == Some(turn_id))
    }

    /// Makes the calls that have a deadline due at once, but for those that `is_spared` picks.
    fn make_due_all_but(&mut self, is_spared: impl Fn(&Call) -> bool) {
        for call in &mut self.open {
            if call.deadline.is_some() && !is_spared(call) {
                call.close_now();
            }
        }
    }

    pub fn stop_waiting(&mut self) {
        self.make_due_all_but(|_| false);
    }

    /// Makes the calls whose deadline has passed due at once. Those that have none stay open
    /// however long.
    pub fn make_overdue_due(&mut self, now: Nanos) {
        self.make_due_all_but(|call| !call.due().has_passed(now));
    }

    pub fn expect_result(&mut self, tool_use_id: String) {
        remember(&mut self.owed_results, tool_use_id);
    }

    pub fn note_running_on(&mut self, tool_use_id: &str) {
        if let Some(call) = self.find(tool_use_id) {
            call.outlived = true;
        }
    }

    /// Whether a call that is due should get another moment, since the transcript owes its result.
    pub fn is_owed_result(&self, at: usize, now: Nanos) -> bool {
        let call = &self.open[at];
        let is_owed = call.ending.is_none() && self.owed_results.iter().any(|id| id == call.id());
        let is_recent = call.post.as_ref().is_some_and(|post| now < post.time + RESULT_WAIT);
        is_owed && is_recent && matches!(call.deadline, Some(Deadline::At(_)))
    }

    /// A patch sent through the shell ends as a call of its own, and the shell call gets no Post.
    pub fn end_parent_of(&mut self, closing: &Record) {
        let parent = self.find(closing.str(Field::ParentToolUseId));
        let Some(parent) = parent.filter(|parent| parent.post.is_none()) else { return };
        let outcome = closing.outcome().unwrap_or(Outcome::Unknown);
        let mut inherited = ending(outcome, Certainty::Inferred, closing.time);
        inherited.record.fill_from(closing, RESULT);
        parent.weigh(inherited);
        parent.outlived = true;
        parent.close_by(closing.time + GRACE);
    }

    pub fn keep_unnamed_command(&mut self, ending: Ending) {
        remember(&mut self.of_unnamed_commands, ending);
    }

    /// The command whose Post came last before a result that names no call. A refused one has none.
    pub fn latest_command_without_result(&self, told: &Record) -> Option<usize> {
        if told.outcome() == Some(Outcome::Denied) {
            let began_before = |call: &Call| call.record.time <= told.time && !call.outlived;
            return self.open.iter().rposition(|call| could_be(call, told) && began_before(call));
        }
        self.open.iter().rposition(|call| {
            call.ending.is_none()
                && call.is_in(told.text(Field::AgentId))
                && call.record.tool_type() == Some(ToolType::Bash)
                && call.post.as_ref().is_some_and(|post| post.time <= told.time + MILLI)
        })
    }

    /// Makes only those due at once whose deadline is far off, as it is if their hook's clock was
    /// ahead.
    pub fn make_distant_due(&mut self, now: Nanos) {
        self.make_due_all_but(|call| call.closes_soon(now).is_some());
    }

    pub fn held(&self) -> usize {
        self.open.iter().filter(|call| call.post.is_some()).count()
    }

    /// A server that asks a question is running a call, so that call has had its permission.
    pub fn note_server_at_work(&mut self, question: &Record) {
        let is_its_call = |call: &&mut Call| {
            call.waits_for_permission()
                && call.record.get(Field::McpServer) == question.get(Field::McpServer)
        };
        if let Some(call) = self.open.iter_mut().find(is_its_call) {
            call.is_known_to_run = true;
        }
    }

    /// The one open call that can have started a subagent, if there is just one.
    pub fn sole_dispatcher(&self) -> Option<&str> {
        let mut able = self.open.iter().filter(|call| {
            matches!(call.record.tool_type(), Some(ToolType::Agent | ToolType::Skill))
        });
        able.next().filter(|_| able.next().is_none()).map(Call::id)
    }

    /// The type of subagent that the open calls ask for, if they agree.
    pub fn dispatched_type(&self) -> Option<&str> {
        let mut types = self.open.iter().filter_map(|call| call.record.text(Field::SubagentType));
        types.next().filter(|first| types.all(|other| other == *first))
    }

    /// Whether an ending with this record's id still waits for its call.
    pub fn is_early(&self, record: &Record) -> bool {
        let id = record.get(Field::ToolUseId);
        self.early.iter().any(|ending| ending.record.get(Field::ToolUseId) == id)
    }

    pub fn is_open(&self, tool_use_id: &str) -> bool {
        self.open.iter().any(|call| call.id() == tool_use_id)
    }
}

/// Whether an ending that names no call can be this one's.
pub fn could_be(call: &Call, told: &Record) -> bool {
    call.is_undecided()
        && call.is_in(told.text(Field::AgentId))
        && call.record.get(Field::ToolName) == told.get(Field::ToolName)
}

//! Holds a session's open calls, and finds the one that a hook or an ending belongs to.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::call::{Call, GRACE, Permission, RESULT, ending};
use super::deadline::Deadline;
use super::forgetting::IsForgotten;
use super::reuse::{ClosedCalls, IdUse};
use crate::model::event::{
    CallAccount, CallId, Certainty, Ending, Lacks, Name, SubagentId, Tool, TurnId,
};
use crate::model::record::time::{MILLI, MINUTE, Nanos};
use crate::model::record::{Outcome, ToolType};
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
    pub owed_results: VecDeque<CallId>,
    /// Calls that were refused before any hook could run. Some versions report them in a later
    /// hook.
    pub unstarted: VecDeque<CallAccount>,
    /// MCP tools with their servers, where the calls do not name them.
    servers: VecDeque<(Name, Name)>,
}

impl Calls {
    /// The latest open call with this id.
    pub fn find(&mut self, id: &CallId) -> Option<&mut Call> {
        self.open.iter_mut().rfind(|call| call.first.id.as_ref() == Some(id))
    }

    pub fn is_open(&self, id: &CallId) -> bool {
        self.open.iter().any(|call| call.first.id.as_ref() == Some(id))
    }

    fn with_id_of(&self, other: &CallAccount) -> impl DoubleEndedIterator<Item = (usize, &Call)> {
        self.open.iter().enumerate().filter(|(_, call)| call.first.id == other.id)
    }

    /// The latest open call with a start's id and input, or else with its id.
    pub fn likeliest_for_start(&self, pre: &CallAccount) -> Option<usize> {
        self.with_id_of(pre).max_by_key(|(_, call)| call.has_input_of(pre)).map(|(at, _)| at)
    }

    /// The open call that a Post belongs to: the oldest of those that fit it best.
    pub fn awaiting_post(&self, post: &CallAccount) -> Option<usize> {
        let fit =
            |call: &Call| (call.post().is_none(), call.expects_post(), call.has_input_of(post));
        self.with_id_of(post).rev().max_by_key(|(_, call)| fit(call)).map(|(at, _)| at)
    }

    /// The open call that an ending belongs to. A transcript may tell of the id's earlier use only
    /// now.
    pub fn awaiting_ending(&self, told: &CallAccount) -> Option<usize> {
        let is_possible =
            |call: &Call| call.id_use == IdUse::First || call.first_seen() <= told.place.time;
        let possible = || self.with_id_of(told).filter(|(_, call)| is_possible(call));
        let untold = possible().find(|(_, call)| call.ending().is_none());
        untold.or_else(|| possible().next_back()).map(|(at, _)| at)
    }

    /// The call that a permission request is about, if that names none. It repeats the call's input
    /// or its tool, or else is about the latest call.
    pub fn best_fit_for_request(
        &mut self,
        request: &CallAccount,
        lacks: Lacks,
    ) -> Option<&mut Call> {
        let is_possible = |call: &&mut Call| {
            let is_in_thread = lacks.subagent_hooks || call.is_in(request.place.subagent.as_ref());
            let is_same_tool = match request.tool.name {
                Some(_) => call.first.tool.name == request.tool.name,
                None => call.ending().is_none(),
            };
            let may_ask = call.permission.asked().is_none() && call.post().is_none();
            may_ask && is_in_thread && is_same_tool
        };
        self.open.iter_mut().filter(is_possible).max_by_key(|call| call.has_input_of(request))
    }

    pub fn note_server(&mut self, tool_name: Name, server: Name) {
        self.servers.retain(|(known, _)| *known != tool_name);
        remember(&mut self.servers, (tool_name, server));
    }

    pub fn name_server(&self, tool: &mut Tool) {
        if let Some((_, server)) = self.servers.iter().find(|it| tool.name.as_ref() == Some(&it.0))
        {
            tool.server.get_or_insert_with(|| server.clone());
        }
    }

    /// Opens a call, with whatever has already been told of its end. Gives its place.
    pub fn add(&mut self, first: CallAccount, id_use: IdUse) -> usize {
        let mut call = Call::new(first, id_use);
        while let Some(ending) = take_first(&mut self.early, |it| it.call.id == call.first.id) {
            call.take_ending(ending);
        }
        if id_use != IdUse::First
            && let Some(ending) = self.closed.take_ending(&call.first)
        {
            call.take_ending(ending);
        }
        if let Some(oldest) = self.open.len().checked_sub(MAX_OPEN) {
            self.open[oldest].close_now();
        }
        self.open.push(call);
        self.open.len() - 1
    }

    /// Gives a thread's calls the early endings that name only their tool.
    pub fn match_unnamed_endings(&mut self, thread: Option<&SubagentId>, now: Nanos) {
        for call in self.open.iter_mut().filter(|call| call.is_in(thread)) {
            let fits = |ending: &Ending| ending.call.id.is_none() && call.could_be(&ending.call);
            if let Some(ending) = take_first(&mut self.early, fits) {
                call.take_ending(ending);
                call.close_by(now + GRACE);
            }
        }
    }

    /// An ending that waits for its call need not name its project, so all of those go.
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.open.retain(|call| {
            !is_forgotten(&call.first.place)
                && !call.post().is_some_and(|post| is_forgotten(&post.place))
        });
        self.early.clear();
        self.of_unnamed_commands.clear();
        self.unstarted.clear();
        self.closed.forget_endings();
        let open = &self.open;
        self.servers
            .retain(|(tool, _)| open.iter().any(|it| it.first.tool.name.as_ref() == Some(tool)));
    }

    pub fn due(&self) -> Option<Deadline> {
        self.open.iter().map(Call::due).min()
    }

    /// The last deadline of the calls that are about to close by themselves, with or without more
    /// evidence.
    pub fn closing_by(&self, now: Nanos) -> Option<Nanos> {
        self.open.iter().filter_map(|call| call.closes_soon(now)).max()
    }

    pub fn any_closing_in_turn(&self, turn: &TurnId, now: Nanos) -> bool {
        self.open.iter().any(|call| {
            call.closes_soon(now).is_some() && call.first.place.users_turn() == Some(turn)
        })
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

    pub fn expect_result(&mut self, id: CallId) {
        remember(&mut self.owed_results, id);
    }

    pub fn stop_expecting_result(&mut self, id: &Option<CallId>) {
        self.owed_results.retain(|owed| Some(owed) != id.as_ref());
    }

    pub fn note_running_on(&mut self, id: &CallId) {
        if let Some(call) = self.find(id) {
            call.outlived = true;
        }
    }

    /// Whether a call that is due should get another moment, since the transcript owes its result.
    pub fn is_owed_result(&self, at: usize, now: Nanos) -> bool {
        let call = &self.open[at];
        let is_expected = call.first.id.as_ref().is_some_and(|id| self.owed_results.contains(id));
        let is_recent = call.post().is_some_and(|post| now < post.place.time + RESULT_WAIT);
        let has_deadline = matches!(call.deadline, Some(Deadline::At(_)));
        is_expected && call.ending().is_none() && is_recent && has_deadline
    }

    /// A patch sent through the shell ends as a call of its own, and the shell call gets no Post.
    pub fn end_parent_of(&mut self, closing: &CallAccount) {
        let parent = closing.parent.as_ref().and_then(|id| self.find(id));
        let Some(parent) = parent.filter(|parent| parent.post().is_none()) else { return };
        let outcome = closing.outcome.unwrap_or(Outcome::Unknown);
        let mut inherited = ending(outcome, Certainty::Inferred, closing.place.time);
        inherited.call.details.fill_from(&closing.details, RESULT);
        parent.take_ending(inherited);
        parent.outlived = true;
        parent.close_by(closing.place.time + GRACE);
    }

    pub fn keep_unnamed_command(&mut self, ending: Ending) {
        remember(&mut self.of_unnamed_commands, ending);
    }

    /// The command whose Post came last before a result that names no call. A refused one has none.
    pub fn latest_command_without_result(&self, told: &CallAccount) -> Option<usize> {
        let ended = told.place.time;
        if told.outcome == Some(Outcome::Denied) {
            let began_before = |call: &Call| call.first_seen() <= ended && !call.outlived;
            return self.open.iter().rposition(|call| call.could_be(told) && began_before(call));
        }
        self.open.iter().rposition(|call| {
            call.ending().is_none()
                && call.is_in(told.place.subagent.as_ref())
                && call.first.tool.family == Some(ToolType::Bash)
                && call.post().is_some_and(|post| post.place.time <= ended + MILLI)
        })
    }

    /// Makes only those due at once whose deadline is far off, as it is if their hook's clock was
    /// ahead.
    pub fn make_distant_due(&mut self, now: Nanos) {
        self.make_due_all_but(|call| call.closes_soon(now).is_some());
    }

    pub fn held(&self) -> usize {
        self.open.iter().filter_map(Call::post).count()
    }

    /// A server that asks a question is running a call, so that call has had its permission.
    pub fn note_server_at_work(&mut self, question: &CallAccount) {
        let is_its_call = |call: &&mut Call| {
            call.permission.lacks_answer() && call.first.tool.server == question.tool.server
        };
        if let Some(call) = self.open.iter_mut().find(is_its_call)
            && let Permission::Waiting { asked } = call.permission
        {
            call.permission = Permission::Allowed { asked };
        }
    }

    /// The one open call that can have started a subagent, if there is just one.
    pub fn sole_dispatcher(&self) -> Option<&CallId> {
        let mut able = self.open.iter().filter(|call| {
            matches!(call.first.tool.family, Some(ToolType::Agent | ToolType::Skill))
        });
        able.next().filter(|_| able.next().is_none())?.first.id.as_ref()
    }

    /// The type of subagent that the open calls ask for, if they agree.
    pub fn dispatched_type(&self) -> Option<&Name> {
        let mut types = self.open.iter().filter_map(|call| call.first.tool.subagent_type.as_ref());
        types.next().filter(|first| types.all(|other| other == *first))
    }

    /// Whether an ending with this call's id still waits for it.
    pub fn is_early(&self, call: &CallAccount) -> bool {
        self.early.iter().any(|ending| ending.call.id == call.id)
    }
}

//! Works out which required events a run still owes.
//!
//! Only what the agent really sent counts as having come, and an event is owed only where the agent
//! would send it.

use std::collections::HashSet;

use super::manifest::{Needs, Waits};
use super::verdict::{Awaited, Run, Wait};
use crate::agents::Agent;
use crate::model::record::time::{self, Nanos};
use crate::model::record::{ErrorType, Field, Outcome, Record, Source, ToolType, event_type};

/// The events that every agent owes by the same rules.
const JUDGED: [&str; 8] = [
    event_type::SESSION_START,
    event_type::PROMPT,
    event_type::PRE_TOOL,
    event_type::POST_TOOL,
    event_type::POST_TOOL_FAILURE,
    event_type::SUBAGENT_START,
    event_type::SUBAGENT_STOP,
    event_type::STOP,
];

/// The required events of which nothing says when they are due.
pub fn unjudged(agent: &Agent, needs: &Needs) -> Vec<String> {
    let is_judged = |event: &str| {
        // What stands in for a withheld event is the only sign that it was due, so none is missed.
        let withheld = agent.recipe.events.why_withheld(event);
        JUDGED.contains(&event)
            || withheld.is_some_and(|it| it.evidence.is_some())
            || agent.owed_events.iter().any(|owed| owed.event_type == event)
    };
    needs.events.keys().filter(|event| !is_judged(event)).cloned().collect()
}

/// `records` are one session's, in order of time.
pub fn assess(agent: &Agent, records: &[&Record], needs: &Needs, waits: &Waits) -> Run {
    let session = Observed::of(agent, records);
    let waits = session.open_waits(waits);
    let mut owed = session.owed_for_start();
    owed.extend(session.owed_for_calls());
    owed.extend(session.owed_for_results());
    // While someone is being asked, nothing can follow, and the wait's own limit applies.
    if waits.is_empty() {
        owed.extend(session.owed_for_work_in_progress());
    }
    let mut awaited = Vec::new();
    for (event, allowed) in &needs.events {
        let Some(debt) = owed.iter().find(|it| it.event == event && it.count > 0) else { continue };
        let deadline = match debt.due {
            Due::Since(since) if !session.has_stopped => {
                since.saturating_add(time::span(**allowed))
            }
            Due::Since(_) | Due::Missed => session.latest,
        };
        let after = match debt.count {
            1 => debt.after.to_owned(),
            count => format!("{} ({count} times)", debt.after),
        };
        awaited.push(Awaited { event: event.clone(), after, deadline });
    }
    let field = |field| records.first()?.text(field).map(str::to_owned);
    Run {
        session_id: field(Field::SessionId),
        agent_tool: field(Field::AgentTool),
        stopped: session.has_stopped,
        awaited,
        waits,
    }
}

/// Events of one type that have not come.
struct Owed {
    event: &'static str,
    count: usize,
    /// What made them due, as a message says it.
    after: &'static str,
    due: Due,
}

#[derive(Clone, Copy)]
enum Due {
    /// They can still come while the session runs.
    Since(Nanos),
    Missed,
}

/// What a session's records show.
struct Observed<'a> {
    agent: &'a Agent,
    records: &'a [&'a Record],
    closed_calls: HashSet<&'a str>,
    /// The time of the first record, and of the latest event that the agent sent.
    first: Nanos,
    latest: Nanos,
    has_worked: bool,
    has_last_turn_ended: bool,
    is_delegating: bool,
    has_stopped: bool,
}

fn ids<'a>(records: impl Iterator<Item = &'a Record>, field: Field) -> HashSet<&'a str> {
    records.filter_map(|record| record.text(field)).collect()
}

/// An agent may send nothing for a turn that fails, so a summary can tell that too.
fn ends_turn(record: &Record) -> bool {
    match record.event_type() {
        event_type::STOP | event_type::STOP_FAILURE | event_type::INTERRUPT => record.was_sent(),
        event_type::TURN_SUMMARY => {
            matches!(record.outcome(), Some(Outcome::Error | Outcome::Interrupted))
        }
        _ => false,
    }
}

impl<'a> Observed<'a> {
    fn of(agent: &'a Agent, records: &'a [&'a Record]) -> Observed<'a> {
        let all = || records.iter().copied();
        let sent = || all().filter(|record| record.was_sent());
        let first = records.first().map(|record| record.time).unwrap_or_default();

        let main_thread: Vec<&Record> =
            all().filter(|record| !record.has(Field::AgentId)).collect();
        let last_work = main_thread.iter().rposition(|record| {
            record.was_sent()
                && matches!(record.event_type(), event_type::PROMPT | event_type::PRE_TOOL)
        });
        let since_work = &main_thread[last_work.unwrap_or_default()..];
        let has_had = |wanted| since_work.iter().any(|record| record.event_type() == wanted);
        let has_last_turn_ended = since_work.iter().any(|record| ends_turn(record));
        let is_turn_over = has_last_turn_ended || has_had(event_type::TURN_SUMMARY);

        let mut starts = sent().filter(|record| record.event_type() == event_type::SUBAGENT_START);
        let stops = all().filter(|record| record.event_type() == event_type::SUBAGENT_STOP);
        let stopped = ids(stops, Field::AgentId);
        let is_delegating = starts.any(|start| !stopped.contains(start.str(Field::AgentId)));
        Observed {
            agent,
            records,
            closed_calls: ids(all().filter(|record| record.closes_call()), Field::ToolUseId),
            first,
            latest: sent().map(|record| record.time).max().unwrap_or(first),
            has_worked: last_work.is_some(),
            has_last_turn_ended,
            is_delegating,
            has_stopped: has_had(event_type::SESSION_END) || is_turn_over && !is_delegating,
        }
    }

    fn sent(&self, event: &str) -> impl Iterator<Item = &'a Record> {
        self.records
            .iter()
            .copied()
            .filter(move |record| record.was_sent() && record.event_type() == event)
    }

    fn closings(&self) -> impl Iterator<Item = &'a Record> {
        self.records.iter().copied().filter(|record| record.closes_call())
    }

    fn open_waits(&self, waits: &Waits) -> Vec<Wait> {
        let wait = |request: &Record| Wait {
            tool_name: request.text(Field::ToolName).unwrap_or("a tool").to_owned(),
            owner: waits.owner.clone(),
            deadline: request.time.saturating_add(time::span(waits.limit)),
        };
        let requests = self.sent(event_type::PERMISSION_REQUEST);
        requests.filter(|request| !self.is_answered(request)).map(wait).collect()
    }

    fn is_answered(&self, request: &Record) -> bool {
        let mut later_in_thread = self.records.iter().filter(|later| {
            later.time > request.time && later.get(Field::AgentId) == request.get(Field::AgentId)
        });
        let has_moved_on = later_in_thread.any(|later| match request.text(Field::ToolUseId) {
            Some(_) => matches!(later.event_type(), event_type::REQUEST_START | event_type::PROMPT),
            None => later.closes_call(),
        });
        let was_resumed = self
            .sent(event_type::SESSION_START)
            .any(|start| start.time > request.time && start.str(Field::Trigger) == "resume");
        self.has_stopped
            || was_resumed
            || has_moved_on
            || self.closed_calls.contains(request.str(Field::ToolUseId))
    }

    fn owed_for_start(&self) -> Vec<Owed> {
        let lacks = |event| self.sent(event).next().is_none();
        // Hooks that post over HTTP never get a session's start.
        let is_over_http = self.records.iter().any(|record| record.source() == Some(Source::Http));
        vec![
            Owed {
                event: event_type::SESSION_START,
                count: usize::from(lacks(event_type::SESSION_START) && !is_over_http),
                after: "the session's first event",
                due: Due::Since(self.first),
            },
            Owed {
                event: event_type::PROMPT,
                count: usize::from(lacks(event_type::PROMPT) && self.closings().next().is_some()),
                after: "the session began",
                due: Due::Missed,
            },
        ]
    }

    /// The hooks that calls which are closed should have had.
    fn owed_for_calls(&self) -> Vec<Owed> {
        let announced = ids(self.sent(event_type::PRE_TOOL), Field::ToolUseId);
        let is_unannounced = |call: &&Record| {
            let has_run =
                call.was_sent() || matches!(call.outcome(), Some(Outcome::Ok | Outcome::Unknown));
            let is_hosted = self.agent.tools.hosted.contains(&call.str(Field::ToolName));
            // A call whose input cannot be read may have an end and no start.
            let is_invalid = call.str(Field::ErrorType) == <&str>::from(ErrorType::InvalidInput);
            has_run
                && !is_invalid
                && !is_hosted
                && call.text(Field::ToolUseId).is_some_and(|id| !announced.contains(id))
        };
        // An agent with no hook for failures sends its ordinary one.
        let has_failure_hook =
            self.agent.recipe.events.all.contains(&event_type::POST_TOOL_FAILURE);
        let without_post = self.closings().filter(|call| call.has(Field::PostMissing));
        let (failed, others): (Vec<_>, Vec<_>) = without_post
            .partition(|call| has_failure_hook && call.outcome() == Some(Outcome::Error));
        let missed = |event, count, after| Owed { event, count, after, due: Due::Missed };
        let unannounced = self.closings().filter(is_unannounced).count();
        vec![
            missed(event_type::PRE_TOOL, unannounced, "the model asked for a tool"),
            missed(event_type::POST_TOOL, others.len(), "a tool call"),
            missed(event_type::POST_TOOL_FAILURE, failed.len(), "a failed tool call"),
        ]
    }

    /// The events that follow from what successful calls and subagents did.
    fn owed_for_results(&self) -> Vec<Owed> {
        let once_for_each = |event, after, is_owed_for: fn(&Record) -> bool| {
            let successes = self.closings().filter(|call| call.outcome() == Some(Outcome::Ok));
            let calls = successes.filter(|call| is_owed_for(call)).count();
            let count = calls.saturating_sub(self.sent(event).count());
            Owed { event, count, after, due: Due::Since(self.latest) }
        };
        let dispatches = |call: &Record| call.tool_type() == Some(ToolType::Agent);
        let lost_subagents = self.records.iter().filter(|record| {
            record.event_type() == event_type::SUBAGENT_STOP
                && record.outcome() == Some(Outcome::Abandoned)
        });
        let mut owed = vec![
            once_for_each(event_type::SUBAGENT_START, "a subagent was dispatched", dispatches),
            Owed {
                event: event_type::SUBAGENT_STOP,
                count: lost_subagents.count(),
                after: "a subagent started",
                due: Due::Missed,
            },
        ];
        for own in self.agent.owed_events {
            owed.push(once_for_each(own.event_type, own.after, own.is_owed_for));
        }
        owed
    }

    fn owed_for_work_in_progress(&self) -> Vec<Owed> {
        // An agent that asks the model again may have moved on from a command that is still
        // running.
        let last_request = self.sent(event_type::REQUEST_START).map(|request| request.time).max();
        let open_calls = self.sent(event_type::PRE_TOOL).filter(|start| {
            let is_open =
                start.text(Field::ToolUseId).is_some_and(|id| !self.closed_calls.contains(id));
            is_open && last_request.is_none_or(|asked| start.time > asked)
        });
        let owes_stop = !self.has_last_turn_ended && (self.has_worked || !self.has_stopped);
        let pending =
            |event, count, after| Owed { event, count, after, due: Due::Since(self.latest) };
        vec![
            pending(event_type::POST_TOOL, open_calls.count(), "a tool call"),
            pending(
                event_type::SUBAGENT_STOP,
                usize::from(self.is_delegating),
                "a subagent started",
            ),
            pending(event_type::STOP, usize::from(owes_stop), "the last turn"),
        ]
    }
}

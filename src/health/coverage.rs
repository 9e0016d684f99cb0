//! Which required events a run owes. Only what the agent really sent counts, and only where it would send it.

use std::collections::{HashMap, HashSet};

use super::manifest::{Needs, Waits};
use super::verdict::{Awaited, Run, Wait};
use crate::record::time::{self, Nanos};
use crate::record::{Field, Outcome, Record, Source, ToolType, event};

/// The events for which [`assess`] has a rule.
const JUDGED: [&str; 10] = [
    event::SESSION_START,
    event::PROMPT,
    event::PRE_TOOL,
    event::POST_TOOL,
    event::POST_TOOL_FAILURE,
    event::SUBAGENT_START,
    event::SUBAGENT_STOP,
    "TaskCreated",
    "TaskCompleted",
    event::STOP,
];

/// The required events of which nothing says when they are due.
pub fn unjudged(needs: &Needs) -> Vec<String> {
    needs.events.keys().filter(|event| !JUDGED.contains(&event.as_str())).cloned().collect()
}

/// Whether a call's agent has a hook for failures. One that has none sends its ordinary Post.
fn reports_failures(call: &Record) -> bool {
    crate::agents::named(call.str(Field::AgentTool))
        .is_some_and(|agent| agent.wiring.events.contains(&event::POST_TOOL_FAILURE))
}

/// Whether the provider ran a call, so that no hook is owed for it.
fn is_hosted(call: &Record) -> bool {
    crate::agents::named(call.str(Field::AgentTool))
        .is_some_and(|agent| agent.hosted_tools.contains(&call.str(Field::ToolName)))
}

/// `records` are one session's, in order of time.
pub fn assess(records: &[&Record], needs: &Needs, waits: &Waits) -> Run {
    let sent = |event_type: &'static str| {
        records
            .iter()
            .copied()
            .filter(move |record| record.was_sent() && record.event_type() == event_type)
    };
    let ids = |found: &mut dyn Iterator<Item = &'_ Record>, field| {
        found.filter_map(|record| record.text(field).map(str::to_owned)).collect::<HashSet<_>>()
    };
    let closings: Vec<&Record> =
        records.iter().copied().filter(|record| record.closes_call()).collect();
    let closed = ids(&mut closings.iter().copied(), Field::ToolUseId);
    let first = records.first().map_or(0, |record| record.time);
    let latest = records
        .iter()
        .filter(|record| record.was_sent())
        .map(|record| record.time)
        .max()
        .unwrap_or(first);

    // A turn is over once it stops, fails or is interrupted, or the next one begins. Codex sends nothing for a failed one.
    let main: Vec<&Record> =
        records.iter().copied().filter(|record| !record.has(Field::AgentId)).collect();
    let began = main.iter().rposition(|record| {
        record.was_sent() && matches!(record.event_type(), event::PROMPT | event::PRE_TOOL)
    });
    let since_work = &main[began.unwrap_or(0)..];
    let ended = since_work.iter().any(|record| match record.event_type() {
        event::STOP | event::STOP_FAILURE | event::INTERRUPT => record.was_sent(),
        event::TURN_SUMMARY => {
            matches!(record.outcome(), Some(Outcome::Error | Outcome::Interrupted))
        }
        _ => false,
    });
    let exited = since_work.iter().any(|record| record.event_type() == event::SESSION_END);
    let finished = since_work.iter().any(|record| record.event_type() == event::TURN_SUMMARY);
    let stopped_agents = ids(
        &mut records.iter().copied().filter(|record| record.event_type() == event::SUBAGENT_STOP),
        Field::AgentId,
    );
    let delegating = sent(event::SUBAGENT_START)
        .any(|start| !stopped_agents.contains(start.str(Field::AgentId)));
    let stopped = exited || (ended || finished) && !delegating;

    let unanswered = |request: &&Record| {
        let in_same_thread = |later: &&&Record| {
            later.time > request.time && later.get(Field::AgentId) == request.get(Field::AgentId)
        };
        let moved_on = records.iter().filter(in_same_thread).any(|later| {
            match request.text(Field::ToolUseId) {
                Some(_) => matches!(later.event_type(), "PreModelRequest" | event::PROMPT),
                None => later.closes_call(),
            }
        });
        !stopped && !moved_on && !closed.contains(request.str(Field::ToolUseId))
    };
    let wait = |request: &Record| Wait {
        tool_name: request.text(Field::ToolName).unwrap_or("a tool").to_owned(),
        owner: waits.owner.clone(),
        deadline: request.time.saturating_add(time::span(waits.limit)),
    };
    let waits: Vec<Wait> = sent(event::PERMISSION_REQUEST).filter(unanswered).map(wait).collect();

    // For each event: how many are owed, after what, and from when its deadline runs; `None` if it can no longer come.
    let mut owed: HashMap<&str, (usize, &str, Option<Nanos>)> = HashMap::new();
    let mut owe = |event, count: usize, after, from: Option<Nanos>| {
        if count > 0 {
            owed.entry(event).or_insert((count, after, from));
        }
    };
    let pending = |since: Nanos| (!stopped).then_some(since);
    // Claude Code's `http` hooks never get SessionStart.
    let over_http = records.iter().any(|record| record.str(Field::Source) == Source::Http.word());
    owe(
        event::SESSION_START,
        usize::from(sent(event::SESSION_START).count() == 0 && !over_http),
        "the session's first event",
        pending(first),
    );
    owe(
        event::PROMPT,
        usize::from(sent(event::PROMPT).count() == 0 && !closings.is_empty()),
        "the session began",
        None,
    );
    let announced = ids(&mut sent(event::PRE_TOOL), Field::ToolUseId);
    let ran = |call: &&&Record| {
        call.has(Field::ToolUseId)
            && !is_hosted(call)
            && (call.was_sent() || matches!(call.outcome(), Some(Outcome::Ok | Outcome::Unknown)))
    };
    owe(
        event::PRE_TOOL,
        closings
            .iter()
            .filter(ran)
            .filter(|call| !announced.contains(call.str(Field::ToolUseId)))
            .count(),
        "the model asked for a tool",
        None,
    );
    let (failed, passed): (Vec<&&Record>, Vec<_>) = closings
        .iter()
        .filter(|call| call.has(Field::PostMissing))
        .partition(|call| call.outcome() == Some(Outcome::Error) && reports_failures(call));
    owe(event::POST_TOOL, passed.len(), "a tool call", None);
    owe(event::POST_TOOL_FAILURE, failed.len(), "a failed tool call", None);
    // An agent that reports its model requests may have moved on from a command that is still running.
    let last_request =
        sent("PreModelRequest").map(|request| request.time).max().unwrap_or(Nanos::MIN);
    let open = sent(event::PRE_TOOL)
        .filter(|pre| {
            pre.has(Field::ToolUseId)
                && !closed.contains(pre.str(Field::ToolUseId))
                && pre.time > last_request
        })
        .count();
    let succeeded = |wanted: fn(&Record) -> bool| {
        closings.iter().filter(|call| call.outcome() == Some(Outcome::Ok) && wanted(call)).count()
    };
    let dispatched = succeeded(|call| call.tool_type() == Some(ToolType::Agent));
    owe(
        event::SUBAGENT_START,
        dispatched.saturating_sub(sent(event::SUBAGENT_START).count()),
        "a subagent was dispatched",
        pending(latest),
    );
    let created = succeeded(|call| call.str(Field::ToolName) == "TaskCreate");
    owe(
        "TaskCreated",
        created.saturating_sub(sent("TaskCreated").count()),
        "a task was created",
        pending(latest),
    );
    let completed = succeeded(|call| call.str(Field::Trigger) == "task_completed");
    owe(
        "TaskCompleted",
        completed.saturating_sub(sent("TaskCompleted").count()),
        "a task was completed",
        pending(latest),
    );
    let lost = records
        .iter()
        .filter(|record| {
            record.event_type() == event::SUBAGENT_STOP
                && record.outcome() == Some(Outcome::Abandoned)
        })
        .count();
    owe(event::SUBAGENT_STOP, lost, "a subagent started", None);
    // While someone is being asked, nothing can follow, and the wait's own limit applies.
    if waits.is_empty() {
        owe(event::POST_TOOL, open, "a tool call", pending(latest));
        owe(event::SUBAGENT_STOP, usize::from(delegating), "a subagent started", pending(latest));
        owe(
            event::STOP,
            usize::from(!ended && (began.is_some() || !stopped)),
            "the last turn",
            pending(latest),
        );
    }
    let awaited = needs.events.iter().filter_map(|(event, allowed)| {
        let (count, after, from) = owed.get(event.as_str())?;
        let deadline = from.map_or(latest, |from| from.saturating_add(time::span(**allowed)));
        Some(Awaited {
            event: event.clone(),
            after: if *count > 1 { format!("{after} ({count} times)") } else { after.to_string() },
            deadline,
        })
    });
    let field = |field| records.first()?.text(field).map(str::to_owned);
    Run {
        session_id: field(Field::SessionId),
        agent_tool: field(Field::AgentTool),
        stopped,
        awaited: awaited.collect(),
        waits,
    }
}

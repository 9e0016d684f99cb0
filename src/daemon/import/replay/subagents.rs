//! Ties an imported subagent's records to its type and to the turn that started it.
//!
//! Recent versions write both in the subagent's file. For older ones they follow from the call that
//! started it, or else from the turn that was running.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use crate::model::record::time::Nanos;
use crate::model::record::{Field, Record, event_type};

#[derive(Clone, Default)]
struct Origin {
    turn_id: Option<String>,
    subagent_type: Option<String>,
}

/// The time from a turn's start to its end.
pub fn period_of(summary: &Record) -> RangeInclusive<Nanos> {
    summary.time - summary.span_of(Field::TurnWallMs)..=summary.time
}

/// `records` are one session's, in order of time. `dispatches` has the call that started each
/// subagent.
pub fn attribute(records: &mut [Record], dispatches: &HashMap<String, String>) {
    let (in_subagents, on_main_thread): (Vec<&Record>, Vec<&Record>) =
        records.iter().partition(|record| record.has(Field::AgentId));
    let main_turns: HashSet<String> =
        on_main_thread.iter().map(|record| record.str(Field::TurnId).to_owned()).collect();
    let summaries: Vec<&Record> = on_main_thread
        .into_iter()
        .filter(|it| it.event_type() == event_type::TURN_SUMMARY)
        .collect();
    let calls: HashMap<&str, &Record> = records
        .iter()
        .filter(|it| it.closes_call())
        .map(|it| (it.str(Field::ToolUseId), it))
        .collect();

    // A subagent's first record comes after the first of the subagent that started it.
    let mut origins: HashMap<String, Origin> = HashMap::new();
    for record in in_subagents {
        let agent_id = record.str(Field::AgentId);
        if origins.contains_key(agent_id) {
            continue;
        }
        let Some(dispatch) = dispatches.get(agent_id).and_then(|id| calls.get(id.as_str())) else {
            continue;
        };
        let turn_id = match dispatch.text(Field::AgentId).and_then(|parent| origins.get(parent)) {
            Some(parent) => parent.turn_id.clone(),
            None => dispatch.root_turn().map(str::to_owned),
        };
        let subagent_type = dispatch.text(Field::SubagentType).map(str::to_owned);
        origins.insert(agent_id.to_owned(), Origin { turn_id, subagent_type });
    }
    let periods: Vec<_> =
        summaries.iter().map(|it| (period_of(it), it.str(Field::TurnId).to_owned())).collect();

    for record in records.iter_mut().filter(|record| record.has(Field::AgentId)) {
        let origin = origins.get(record.str(Field::AgentId)).cloned().unwrap_or_default();
        record.fill(Field::InSubagentType, origin.subagent_type);
        if record.root_turn().is_some_and(|turn_id| main_turns.contains(turn_id)) {
            continue;
        }
        let running = periods.iter().find(|(period, _)| period.contains(&record.time));
        let turn_id = origin.turn_id.or(running.map(|(_, turn_id)| turn_id.clone()));
        let field = if record.has(Field::TurnId) { Field::RootTurnId } else { Field::TurnId };
        record.set_some(field, turn_id);
    }
}

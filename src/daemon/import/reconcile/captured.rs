//! Chooses what an import may add to a session that was captured live.
//!
//! Hooks know more than a transcript, so a turn that they saw gets only the requests that it lacks.
//! A turn that they did not see, as before a session was resumed, is added whole.

use std::collections::{HashMap, HashSet};

use crate::daemon::import::replay::period_of;
use crate::model::event::Tokens;
use crate::model::record::time::{self, MINUTE, Nanos, SECOND};
use crate::model::record::{EventId, Field, Record, event_type};

/// How far a hook's time can be from that of its row.
pub const SLACK: Nanos = 2 * SECOND;
/// The daemon has yet to store recent work, and knows more of it.
const LEFT_TO_DAEMON: Nanos = 15 * MINUTE;

/// The ids of those `read` records that capture missed. `captured` are the session's live records.
pub fn missed(read: &[Record], captured: &[&Record], is_settling: bool) -> HashSet<EventId> {
    let seen_turns = turns_seen_by_hooks(read, captured);
    let hook_times: Vec<Nanos> =
        captured.iter().filter(|it| it.was_sent()).map(|it| it.time).collect();
    let hooked_period = hook_times.iter().min().zip(hook_times.iter().max());
    let read_ids: HashSet<_> = read.iter().map(Record::event_id).collect();
    let captured_ids: HashSet<_> = captured.iter().map(|record| record.event_id()).collect();
    // A source that has no ids gives a request another one. Its prompt's size still tells it.
    let mut unmatched = HashMap::new();
    for request in captured.iter().filter(|it| it.has_tokens()) {
        if !read_ids.contains(&request.event_id()) {
            *unmatched.entry(Tokens::of_record(request).prompt_size()).or_insert(0) += 1;
        }
    }

    let recent_since = time::now() - LEFT_TO_DAEMON;
    let is_left_to_daemon = |record: &Record| is_settling && record.time > recent_since;
    let mut missed = HashSet::new();
    for record in read {
        if is_left_to_daemon(record) || captured_ids.contains(&record.event_id()) {
            continue;
        }
        let is_missed = if record.has_tokens() {
            let twins = unmatched.entry(Tokens::of_record(record).prompt_size()).or_insert(0);
            *twins -= 1;
            *twins < 0
        } else if let Some(turn_id) = record.root_turn() {
            !seen_turns.contains(turn_id)
        } else {
            hooked_period.is_none_or(|(first, last)| {
                record.time < first - SLACK || record.time > last + SLACK
            })
        };
        missed.extend(record.event_id().filter(|_| is_missed));
    }
    missed
}

/// Old versions' hooks have no turn ids, so a turn is also known by its calls and by its time.
fn turns_seen_by_hooks<'a>(read: &'a [Record], captured: &[&'a Record]) -> HashSet<&'a str> {
    let sent = || captured.iter().filter(|record| record.was_sent());
    let is_work = |record: &&&Record| {
        !matches!(record.event_type(), event_type::SESSION_START | event_type::SESSION_END)
    };
    let calls: HashSet<&str> = captured.iter().filter_map(|it| it.text(Field::ToolUseId)).collect();
    // A hook that names one of the history's turns says nothing of the turn that follows at once.
    let read_turns: HashSet<&str> = read.iter().filter_map(Record::root_turn).collect();
    let lacks_turn =
        |record: &&&Record| record.root_turn().is_none_or(|id| !read_turns.contains(id));
    let mut times: Vec<Nanos> =
        sent().filter(is_work).filter(lacks_turn).map(|record| record.time).collect();
    times.sort_unstable();

    let mut seen: HashSet<&str> = sent().filter_map(|record| record.root_turn()).collect();
    for record in read {
        let is_seen = if record.event_type() == event_type::TURN_SUMMARY {
            let period = period_of(record);
            let next = times.partition_point(|time| *time < period.start() - SLACK);
            times.get(next).is_some_and(|time| *time <= *period.end())
        } else {
            record.text(Field::ToolUseId).is_some_and(|id| calls.contains(id))
        };
        seen.extend(record.root_turn().filter(|_| is_seen));
    }
    // A turn that is still running has no summary to tell its time.
    let summarised: HashSet<&str> = read
        .iter()
        .filter(|it| it.event_type() == event_type::TURN_SUMMARY)
        .filter_map(Record::root_turn)
        .collect();
    seen.extend(read_turns.difference(&summarised));
    seen
}

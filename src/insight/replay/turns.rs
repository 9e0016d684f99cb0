//! Divides a session's work into turns, and sketches each in a few bars however long it is.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::text_of;
use super::work::{Fill, Work};
use crate::insight::figures::{Figures, Role, Tally};
use crate::model::record::time::MILLI;
use crate::model::record::{Field, Record, event_type};
use crate::store::Measures;

/// A sketch divides its turn into this many equal slots.
const SLOTS: usize = 240;

#[derive(Default, Serialize)]
pub struct Turn<'a> {
    /// It is empty for work that belongs to no turn.
    pub turn_id: &'a str,
    /// The first turn is number 1.
    pub number: usize,
    /// Captured text.
    pub prompt: Option<String>,
    pub start_ms: i64,
    /// The end of its last work. A command or a subagent can outlast its turn.
    pub end_ms: i64,
    /// How long the turn took, or has taken so far.
    pub wall_ms: i64,
    /// Absent until the turn has been summed up.
    pub outcome: Option<String>,
    pub figures: Figures,
    #[serde(skip)]
    pub work: Vec<&'a Work>,
    #[serde(skip)]
    tally: Tally,
    #[serde(skip)]
    prompted_ms: Option<i64>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Order {
    #[default]
    Latest,
    First,
    Time,
    Cost,
    Failures,
}

/// A stretch of a lane, in shares of the turn's length.
#[derive(Serialize)]
pub struct Bar {
    pub fill: Fill,
    pub start: f64,
    pub length: f64,
}

#[derive(Serialize)]
pub struct Lane {
    pub name: &'static str,
    pub bars: Vec<Bar>,
}

fn lane_of(work: &Work) -> &'static str {
    match work {
        Work { in_subagent: Some(_), .. } => "Subagents",
        Work { is_request: true, .. } => "Model",
        _ => "Tools",
    }
}

impl Turn<'_> {
    fn add(&mut self, record: &Record) {
        self.tally.add(Role::of(record), &Measures::of(record));
        match record.event_type() {
            event_type::PROMPT if self.prompted_ms.is_none() && !record.has(Field::AgentId) => {
                self.prompt = text_of(record, Field::Summary);
                self.prompted_ms = Some(record.time / MILLI);
            }
            event_type::TURN_SUMMARY => {
                self.outcome = text_of(record, Field::Outcome);
                self.end_ms = record.time / MILLI;
                self.wall_ms += record.int(Field::TurnWallMs).unwrap_or(0);
            }
            _ => {}
        }
    }

    fn finish(&mut self) {
        let placed = || self.work.iter().filter(|work| !work.is_abandoned());
        // A duration is rounded, and by another clock, so it can reach back past the prompt.
        let first_work = placed().next().or(self.work.first()).map(|work| work.start_ms);
        let start_ms = self.prompted_ms.or(first_work).unwrap_or(self.end_ms);
        self.end_ms = placed().map(|work| work.end_ms).fold(self.end_ms.max(start_ms), i64::max);
        self.start_ms = start_ms;
        if self.outcome.is_none() {
            self.wall_ms = self.end_ms - start_ms;
        }
        self.figures = std::mem::take(&mut self.tally).finish();
    }

    pub fn sketch(&self) -> Vec<Lane> {
        let lane = |name| Lane { name, bars: self.bars_in(name) };
        let lanes = ["Model", "Tools", "Subagents"].map(lane);
        lanes.into_iter().filter(|lane| !lane.bars.is_empty()).collect()
    }

    fn bars_in(&self, lane: &str) -> Vec<Bar> {
        let length = (self.end_ms - self.start_ms).max(1) as f64;
        let slot_of = |time_ms: i64| {
            let share = (time_ms - self.start_ms) as f64 / length;
            ((share * SLOTS as f64) as usize).min(SLOTS - 1)
        };
        let mut slots: [Option<Fill>; SLOTS] = [None; SLOTS];
        for work in self.work.iter().filter(|work| lane_of(work) == lane) {
            let first = slot_of(work.start_ms);
            let first_running = slot_of(work.start_ms + work.wait_ms.unwrap_or(0));
            let covered = slots.iter_mut().enumerate().take(slot_of(work.end_ms) + 1).skip(first);
            for (number, slot) in covered {
                let fill = if number < first_running { Fill::Wait } else { work.fill };
                *slot = (*slot).max(Some(fill));
            }
        }
        let mut bars = Vec::new();
        let mut start = 0.0;
        for alike in slots.chunk_by(|left, right| left == right) {
            let length = alike.len() as f64 / SLOTS as f64;
            bars.extend(alike[0].map(|fill| Bar { fill, start, length }));
            start += length;
        }
        bars
    }
}

/// `records` are a session's, in order of time, and `work` is what they show.
pub fn of<'a>(records: &'a [Record], work: &'a [Work], order: Order) -> Vec<Turn<'a>> {
    let mut by_id: HashMap<&str, Turn> = HashMap::default();
    for record in records {
        let is_counted = matches!(Role::of(record), Role::Call { .. } | Role::Request { .. });
        if is_counted
            || [event_type::PROMPT, event_type::TURN_SUMMARY].contains(&record.event_type())
        {
            by_id.entry(record.root_turn().unwrap_or_default()).or_default().add(record);
        }
    }
    for one in work {
        by_id.entry(&one.turn_id).or_default().work.push(one);
    }
    let mut turns: Vec<Turn> =
        by_id.into_iter().map(|(turn_id, turn)| Turn { turn_id, ..turn }).collect();
    turns.iter_mut().for_each(Turn::finish);
    turns.sort_by_key(|turn| (turn.start_ms, turn.turn_id));
    for (turn, number) in turns.iter_mut().zip(1..) {
        turn.number = number;
    }
    let cost = |turn: &Turn| turn.figures.cost_usd.unwrap_or(-1.0);
    match order {
        Order::First => {}
        Order::Latest => turns.reverse(),
        Order::Time => turns.sort_by_key(|turn| Reverse(turn.wall_ms)),
        Order::Cost => turns.sort_by(|left, right| cost(right).total_cmp(&cost(left))),
        Order::Failures => turns.sort_by_key(|turn| Reverse(turn.figures.failures)),
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::insight::replay::work;
    use crate::model::record::time::{HOUR, SECOND};
    use crate::model::record::{Outcome, Source, ToolType};
    use crate::store::SessionRow;

    #[test]
    fn a_call_that_was_abandoned_hours_later_does_not_stretch_its_turn() {
        let in_turn = |event_type, time| {
            let mut record = Record::new(event_type, Source::Transcript, time);
            record.set(Field::TurnId, "turn");
            record
        };
        let mut call = in_turn(event_type::PRE_TOOL, 6 * HOUR);
        call.set(Field::ToolType, ToolType::Bash);
        call.close_with(Outcome::Abandoned);
        let records = [
            in_turn(event_type::PROMPT, SECOND),
            in_turn(event_type::TURN_SUMMARY, 3 * SECOND),
            call,
        ];
        let session = SessionRow {
            key: 1,
            session_id: "session".to_owned(),
            agent_tool: "agent".to_owned(),
            project: None,
            first_time: SECOND,
            last_time: 6 * HOUR,
            state: "stopped".to_owned(),
            wait: None,
        };
        let work = work::of(&session, &records, 7 * HOUR);
        let [turn] = &of(&records, &work, Order::First)[..] else { panic!("not one turn") };
        assert_eq!((turn.start_ms, turn.end_ms, turn.work.len()), (1000, 3000, 1));
    }
}

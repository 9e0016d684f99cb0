//! Makes up work for tests. As in real work, sessions differ widely in length, cost and luck.

use crate::insight::history::History;
use crate::model::record::{
    Check, CheckOutcome, Correction, Field, Outcome, Record, Source, ToolType, TurnCheck,
    event_type,
};
use crate::store::Entry;

#[derive(Clone, Copy)]
pub struct Habits {
    pub project: &'static str,
    pub model: &'static str,
    pub skill: Option<&'static str>,
    pub failure_rate: f64,
    pub shell_share: f64,
    /// The cost of a typical turn.
    pub usd: f64,
    pub checked_share: f64,
    pub correction_rate: f64,
    /// The outcome of a call whose test is red.
    pub red_test: Outcome,
}

impl Habits {
    pub const USUAL: Habits = Habits {
        project: "shop",
        model: "large",
        skill: None,
        failure_rate: 0.1,
        shell_share: 0.2,
        usd: 1.0,
        checked_share: 0.5,
        correction_rate: 0.15,
        red_test: Outcome::Error,
    };
}

pub struct Work {
    pub history: History,
    random: fastrand::Rng,
    session: i64,
}

impl Work {
    pub fn new(seed: u64) -> Work {
        let mut random = fastrand::Rng::with_seed(seed);
        Work { history: History::default(), session: random.u32(..).into(), random }
    }

    pub fn sessions(mut self, count: usize, habits: Habits) -> Work {
        for _ in 0..count {
            self.session += 1;
            let own = Habits {
                failure_rate: habits.failure_rate * self.factor(0.6),
                usd: habits.usd * self.factor(0.7),
                checked_share: habits.checked_share.powf(self.factor(0.7)),
                correction_rate: habits.correction_rate * self.factor(0.6),
                ..habits
            };
            let turns = (4.0 * self.factor(0.7)).ceil() as usize;
            (0..turns).for_each(|number| self.turn(number, own));
        }
        self
    }

    /// It is log-normal, with a median of 1.
    fn factor(&mut self, spread: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt();
        (spread * radius * (std::f64::consts::TAU * self.random.f64()).cos()).exp()
    }

    fn happens(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    pub fn add(&mut self, record: &Record) {
        let id = self.history.steps.len() as i64;
        self.history.add(&Entry::whole(id, Some(self.session), record));
    }

    fn turn(&mut self, number: usize, habits: Habits) {
        let record_of = |event_type| {
            let mut record = Record::new(event_type, Source::Hook, 0);
            record.set(Field::Project, habits.project);
            record.set(Field::Model, habits.model);
            record.set(Field::TurnId, number.to_string());
            record
        };
        self.add(&record_of(event_type::PROMPT));
        let mut call = record_of("");
        for _ in 0..self.random.usize(1..10) {
            let is_shell = self.happens(habits.shell_share);
            call.set(Field::ToolType, if is_shell { ToolType::Bash } else { ToolType::Builtin });
            let fails = self.happens(habits.failure_rate);
            call.close_with(if fails { Outcome::Error } else { Outcome::Ok });
            self.add(&call);
        }
        let mut test = call.clone();
        test.set(Field::ToolType, ToolType::Bash);
        test.set(Field::Check, Check::Test);
        test.set(Field::CheckOutcome, CheckOutcome::Failed);
        test.close_with(habits.red_test);
        self.add(&test);
        if self.happens(habits.correction_rate) {
            call.set(Field::Correction, Correction::Refusal);
            call.close_with(Outcome::Denied);
            self.add(&call);
        }
        let mut summary = record_of(event_type::TURN_SUMMARY);
        summary.set(Field::TurnWallMs, (60_000.0 * self.factor(1.0)) as i64);
        summary.set(Field::TurnCostUsd, habits.usd * self.factor(1.1));
        let is_checked = self.happens(habits.checked_share);
        summary.set(Field::TurnCheck, if is_checked { TurnCheck::Passed } else { TurnCheck::None });
        summary.set_some(Field::TurnSkills, habits.skill);
        self.add(&summary);
    }
}

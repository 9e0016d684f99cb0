//! Sums up each turn, so that a comparison goes over turns and not over steps.

use std::num::NonZeroI64;

use anyhow::Result;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::insight::history::{History, InSession, Step};
use crate::model::record::{CheckOutcome, Fate, Field, ToolType, TurnCheck};
use crate::store::Store;

pub const FAMILIES: [ToolType; 5] =
    [ToolType::Builtin, ToolType::Mcp, ToolType::Skill, ToolType::Agent, ToolType::Bash];

#[derive(Clone, Copy, Default)]
pub struct Calls {
    pub all: usize,
    /// Those that count towards a failure rate.
    pub decided: usize,
    pub failed: usize,
}

impl std::iter::Sum for Calls {
    fn sum<I: Iterator<Item = Calls>>(parts: I) -> Calls {
        parts.fold(Calls::default(), |sum, part| Calls {
            all: sum.all + part.all,
            decided: sum.decided + part.decided,
            failed: sum.failed + part.failed,
        })
    }
}

/// The calls that ran a test, a linter, a type checker or a build, by their `check_outcome`.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Checks {
    pub passed: usize,
    pub failed: usize,
    pub unknown: usize,
}

impl std::iter::Sum for Checks {
    fn sum<I: Iterator<Item = Checks>>(parts: I) -> Checks {
        parts.fold(Checks::default(), |sum, part| Checks {
            passed: sum.passed + part.passed,
            failed: sum.failed + part.failed,
            unknown: sum.unknown + part.unknown,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Turn<'a> {
    /// Its summary, or its first step if it has none. That says where and with what it ran.
    pub step: &'a Step,
    /// No earlier turn of its session was read.
    pub is_first: bool,
    pub usd: Option<f64>,
    pub ms: Option<f64>,
    /// It is known only for a turn that edited code.
    pub ended_checked: Option<bool>,
    /// It is not known while the code may yet land, or recent work would always look worse.
    pub has_landed: Option<bool>,
    /// It is known only if the turn's prompt was read, since some corrections are prompts.
    pub corrections: Option<usize>,
    pub checks: Checks,
    calls_by_family: [Calls; FAMILIES.len()],
}

impl<'a> Turn<'a> {
    fn starting_with(step: &'a Step) -> Turn<'a> {
        Turn {
            step,
            is_first: false,
            usd: None,
            ms: None,
            ended_checked: None,
            has_landed: None,
            corrections: None,
            checks: Checks::default(),
            calls_by_family: Default::default(),
        }
    }

    pub fn session(&self) -> Option<NonZeroI64> {
        self.step.session
    }

    pub fn calls(&self) -> Calls {
        self.calls_by_family.into_iter().sum()
    }

    pub fn calls_of(&self, family: ToolType) -> Calls {
        self.calls_by_family[family as usize]
    }

    pub fn calls_of_mut(&mut self, family: ToolType) -> &mut Calls {
        &mut self.calls_by_family[family as usize]
    }

    pub fn skills(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.step.text(Field::TurnSkills).into_iter().flat_map(|list| list.split(','))
    }

    fn add_call(&mut self, call: &Step, family: ToolType) {
        let calls = self.calls_of_mut(family);
        calls.all += 1;
        if call.is_decided_call() {
            calls.decided += 1;
            calls.failed += usize::from(call.failed());
        }
        match call.text(Field::CheckOutcome).and_then(|word| word.parse().ok()) {
            Some(CheckOutcome::Passed) => self.checks.passed += 1,
            Some(CheckOutcome::Failed) => self.checks.failed += 1,
            Some(CheckOutcome::Unknown) => self.checks.unknown += 1,
            None => {}
        }
    }

    fn add_summary(&mut self, summary: &'a Step) {
        self.step = summary;
        self.usd = summary.usd;
        self.ms = (summary.ms > 0).then_some(summary.ms as f64);
        // A result that was cut off is no pass, or hiding a red test would be an improvement.
        let check = summary.text(Field::TurnCheck);
        self.ended_checked = check.map(|word| word.parse() == Ok(TurnCheck::Passed));
    }

    fn add_correction(&mut self) {
        self.corrections = self.corrections.map(|count| count + 1);
    }
}

/// The turns of a history, with those of a session next to each other and in order of time.
pub fn turns_of(history: &History) -> Vec<Turn<'_>> {
    let mut turns: Vec<Turn> = Vec::new();
    let mut places: HashMap<InSession, usize> = HashMap::default();
    let mut last_prompted: HashMap<Option<NonZeroI64>, usize> = HashMap::default();
    for step in &history.steps {
        if !(step.is_call() || step.is_turn() || step.is_prompt()) {
            continue;
        }
        let place = *places.entry(step.turn()).or_insert_with(|| {
            turns.push(Turn::starting_with(step));
            turns.len() - 1
        });
        let mut corrected = Some(place);
        if let Some(family) = step.names.tool_type.filter(|_| step.is_call()) {
            turns[place].add_call(step, family);
        } else if step.is_turn() {
            turns[place].add_summary(step);
        } else {
            turns[place].corrections.get_or_insert(0);
            // What a person says after an interrupt is about the turn that they interrupted.
            corrected = last_prompted.insert(step.session, place);
        }
        if let Some(corrected) = corrected.filter(|_| step.text(Field::Correction).is_some()) {
            turns[corrected].add_correction();
        }
    }
    turns.sort_by_key(Turn::session);
    for session in turns.chunk_by_mut(|one, next| one.session() == next.session()) {
        session[0].is_first = true;
    }
    turns
}

/// As [`turns_of`], each with what became of its code.
pub fn turns_with_fates<'a>(store: &Store, history: &'a History) -> Result<Vec<Turn<'a>>> {
    let (fates, mut turns) = (history.fates(store)?, turns_of(history));
    for turn in &mut turns {
        turn.has_landed = match turn.step.code_in(&fates).map(|code| code.fate) {
            Some(Fate::Landed) => Some(true),
            Some(Fate::Discarded | Fate::Reverted) => Some(false),
            _ => None,
        };
    }
    Ok(turns)
}

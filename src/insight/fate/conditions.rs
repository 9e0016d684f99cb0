//! Takes over a question's conditions on what became of the code, which no record of work tells.

use super::verdict::Code;
use crate::model::record::{Condition, Fate, Field, Filter, Record, Test, Value};

fn hold_for(conditions: &[Condition], field: Field, value: impl Into<Value>) -> bool {
    let mut work = Record::default();
    work.set(field, value);
    conditions.iter().all(|condition| condition.holds(&work))
}

pub struct FateConditions(Vec<Condition>);

impl FateConditions {
    pub fn take_from(filter: &mut Filter) -> FateConditions {
        FateConditions(filter.conditions.extract_if(.., |it| it.field == Field::Fate).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn admit(&self, fate: Fate) -> bool {
        self.is_empty() || hold_for(&self.0, Field::Fate, fate)
    }
}

/// The commits that are asked for by their hashes.
pub struct CommitConditions(Vec<Condition>);

impl CommitConditions {
    pub fn take_from(filter: &mut Filter) -> CommitConditions {
        let names_commit = |it: &mut Condition| {
            it.field == Field::Commit && matches!(&it.test, Test::Equals(hash) if !hash.is_empty())
        };
        CommitConditions(filter.conditions.extract_if(.., names_commit).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn were_made_by(&self, call: &Record) -> bool {
        self.0.iter().all(|condition| condition.holds(call))
    }

    pub fn have_lines_of(&self, code: &Code) -> bool {
        let hashes = Vec::from_iter(code.commits.iter().map(|it| it.commit.as_str()));
        hold_for(&self.0, Field::Commit, hashes.join(","))
    }
}

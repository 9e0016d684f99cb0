//! Chooses sessions by their state. No record has one, so it is no field.

use std::str::FromStr;

use strum::VariantNames;

use crate::model::record::Condition;

const OPERATOR_SIGNS: [char; 5] = ['!', '=', '~', '<', '>'];

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Waiting,
    Running,
    Idle,
    Stopped,
    Verified,
}

impl State {
    pub fn is(self, name: &str) -> bool {
        <&str>::from(self) == name
    }
}

/// Such as `state=waiting,idle` or `state!=stopped`.
#[derive(Clone, Debug)]
pub struct StateCondition {
    named: Vec<State>,
    is_negated: bool,
}

impl StateCondition {
    pub const NAME: &str = "state";

    pub fn only(state: State) -> StateCondition {
        StateCondition { named: vec![state], is_negated: false }
    }

    pub fn holds(&self, state: &str) -> bool {
        self.named.iter().any(|named| named.is(state)) != self.is_negated
    }

    /// Takes those on the state out of some conditions that have yet to be read.
    pub fn take_from(conditions: &mut Vec<String>) -> anyhow::Result<Vec<StateCondition>> {
        let taken = conditions.extract_if(.., |text| Self::is_meant_by(text));
        taken.map(|text| Self::parse(&text).map_err(anyhow::Error::msg)).collect()
    }

    fn is_meant_by(text: &str) -> bool {
        text.split(OPERATOR_SIGNS).next().map(str::trim) == Some(Self::NAME)
    }

    fn parse(text: &str) -> Result<StateCondition, String> {
        let test = text.trim_start().trim_start_matches(Self::NAME).trim_start();
        let Some(names) = test.strip_prefix("!=").or(test.strip_prefix('=')) else {
            return Err("state takes only = and !=, as in state=waiting".to_owned());
        };
        let named: Result<_, _> = names.split(',').map(|name| name.trim().parse()).collect();
        let named = named.map_err(|_| format!("state is one of {}", State::VARIANTS.join(", ")))?;
        Ok(StateCondition { named, is_negated: test.starts_with('!') })
    }
}

/// A condition in a question about sessions.
#[derive(Clone, Debug)]
pub enum Where {
    State(StateCondition),
    Record(Condition),
}

impl Where {
    pub fn split(all: Vec<Where>) -> (Vec<Condition>, Vec<StateCondition>) {
        let (mut on_records, mut on_state) = (Vec::new(), Vec::new());
        for condition in all {
            match condition {
                Where::State(condition) => on_state.push(condition),
                Where::Record(condition) => on_records.push(condition),
            }
        }
        (on_records, on_state)
    }
}

impl FromStr for Where {
    type Err = String;

    fn from_str(text: &str) -> Result<Where, String> {
        if StateCondition::is_meant_by(text) {
            StateCondition::parse(text).map(Where::State)
        } else {
            text.parse().map(Where::Record)
        }
    }
}

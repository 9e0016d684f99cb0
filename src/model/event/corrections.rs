//! Finds the prompt with which a person follows up an interrupt.

use serde::{Deserialize, Serialize};

use super::Note;
use crate::model::record::{Correction, Field};

/// The `trigger` of a prompt that a person wrote.
pub const PERSON: &str = "user";

#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Interruption {
    #[default]
    None,
    /// The person has stopped the agent, and has not spoken since.
    Unexplained,
}

impl Interruption {
    /// Takes the session's next prompt, and marks it if it is a correction.
    pub fn follow(&mut self, prompt: &mut Note) {
        if prompt.details.str(Field::Trigger) != PERSON {
            return;
        }
        let follows_interrupt = matches!(std::mem::take(self), Interruption::Unexplained);
        if follows_interrupt && !prompt.details.has(Field::SlashCommand) {
            prompt.details.set(Field::Correction, Correction::Interrupt);
        }
    }
}

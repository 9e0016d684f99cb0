//! Keeps what a person says to correct an agent.

use super::Classifier;
use crate::model::event::CallAccount;
use crate::model::record::{Correction, Field};

impl Classifier {
    /// Marks a call as denied. `typed` is the part of the agent's notice that the person wrote.
    pub fn refuse_call(&self, call: &mut CallAccount, notice: &str, typed: Option<&str>) {
        let reason = typed.map(str::trim).filter(|reason| !reason.is_empty());
        self.deny_call(call, reason.unwrap_or(notice));
        call.details.set_some(Field::Correction, reason.map(|_| Correction::Refusal));
    }
}

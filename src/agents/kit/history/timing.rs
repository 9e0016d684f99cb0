//! Reads a history's times, and says which spans between its rows can be taken for work.
//!
//! A transcript does not show a permission prompt, or a laptop that slept. A span that could hold
//! either is no duration at all, since one such call would outweigh thousands of real ones.

use serde_json::Value;

use crate::model::record::time::{self, HOUR, MILLI, MINUTE, Nanos, SECOND};

/// Within this time a person can hardly have read and answered a prompt.
const TOO_QUICK_FOR_A_PERSON: Nanos = 2 * SECOND;
/// The agents end or put aside a command after ten minutes.
const LONGEST_CALL: Nanos = 11 * MINUTE;
const LONGEST_REQUEST: Nanos = HOUR;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asking {
    /// The user may have been asked something meanwhile.
    Possible,
    RuledOut,
}

/// Reads a time that is given in milliseconds.
pub fn time_of_millis(millis: &Value) -> Option<Nanos> {
    time::plausible((millis.as_f64()? as i64).checked_mul(MILLI)?)
}

/// A call's duration in milliseconds, given the time from its row to its result's.
pub fn call_duration(elapsed: Nanos, asking: Asking) -> Option<i64> {
    let longest = match asking {
        Asking::Possible => TOO_QUICK_FOR_A_PERSON,
        Asking::RuledOut => LONGEST_CALL,
    };
    (0..=longest).contains(&elapsed).then_some(elapsed / MILLI)
}

/// A request's duration in milliseconds, given the time from its input to the end of its reply.
pub fn request_duration(elapsed: Nanos) -> Option<i64> {
    (0..=LONGEST_REQUEST).contains(&elapsed).then_some(elapsed / MILLI)
}

//! Finds the messages that some versions write again, with new uuids and times, when an editor
//! resumes a session. They come in one burst, and only an import would count them twice.

use std::collections::HashSet;

use super::Line;
use crate::json;
use crate::record::EventId;
use crate::record::time::{MILLI, Nanos};

/// Rows that are further apart were not written in one burst.
const MAX_GAP: Nanos = 20 * MILLI;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repeats {
    shapes: HashSet<i64>,
    /// The shape and the time of the file's first message.
    first: Option<(i64, Nanos)>,
    /// The time of the latest row of a burst that is going on.
    burst: Option<Nanos>,
}

impl Repeats {
    /// A person can also say their first words again, so the row that begins a burst is kept.
    pub fn is_repeat(&mut self, line: &Line, at: Nanos) -> bool {
        let content = &line.message["content"];
        let ids = [&line.message["id"], &content[0]["id"], &content[0]["tool_use_id"]];
        let [message, call, result] = ids.map(|id| id.as_str().unwrap_or_default());
        let shape =
            EventId::derived(&[message, call, result, &json::text_size(content).to_string()])
                .head();
        let is_known = !self.shapes.insert(shape);
        let is_repeat =
            is_known && self.burst.is_some_and(|latest| (0..MAX_GAP).contains(&(at - latest)));
        let (first_shape, began) = *self.first.get_or_insert((shape, at));
        let may_begin_burst = shape == first_shape && at - began > MAX_GAP;
        self.burst = (is_repeat || may_begin_burst).then_some(at);
        is_repeat
    }
}

//! Finds the messages that some versions write again, with new uuids and times, when an editor
//! resumes a session. They come in one burst, and only an import would count them twice.

use std::collections::HashMap;

use super::Line;
use crate::model::record::EventId;
use crate::model::record::time::{MILLI, Nanos};

/// Rows that are further apart were not written in one burst.
const MAX_GAP: Nanos = 20 * MILLI;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repeats {
    /// When a message of each shape was first written.
    first_written: HashMap<i64, Nanos>,
    /// The time of the latest row of a burst that is going on.
    burst: Option<Nanos>,
}

impl Repeats {
    /// A burst begins with a row that has no parent. That can also be a new prompt, so it is kept.
    pub fn is_repeat(&mut self, line: &Line, at: Nanos) -> bool {
        let block = line.message.first_block();
        let [call, result] = block.map_or(["", ""], |it| [it.id.str(), it.tool_use_id.str()]);
        let size = line.message.text_size().to_string();
        let shape = EventId::derived(&[line.message.id.str(), call, result, &size]).head();
        let first_written = *self.first_written.entry(shape).or_insert(at);
        let is_in_burst = self.burst.is_some_and(|latest| (0..MAX_GAP).contains(&(at - latest)));
        self.burst =
            (is_in_burst || line.r#type == "user" && line.parent_uuid.is_none()).then_some(at);
        is_in_burst && at - first_written > MAX_GAP
    }
}

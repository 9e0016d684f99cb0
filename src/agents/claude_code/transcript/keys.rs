//! Says which rows belong to one request.
//!
//! Anthropic gives each request and each reply an id of its own. A relay may give no id for the
//! request, and the same one or none to every reply.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Line, Reader};
use crate::model::event::{Learned, Usage};
use crate::model::record::EventId;
use crate::model::record::time::Nanos;

/// How the ids of replies start at Anthropic, on Bedrock and on Vertex.
const UNIQUE_IDS: [&str; 3] = ["msg_01", "msg_bdrk_", "msg_vrtx_"];
/// A shorter id is taken to be used again and again.
pub const SHORTEST_UNIQUE_ID: usize = 16;

/// What the model has been sent since the latest row of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Input {
    Nothing,
    /// A call's result can also come between two rows of one reply.
    Other,
    Prompt,
}

/// The latest reply of a file's own thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatestReply {
    /// Hashes of the id that it is known by, and of its message's.
    id: i64,
    message_id: i64,
    prompt_size: [i64; 3],
    output: i64,
    is_complete: bool,
    written: Nanos,
    input_since: Input,
    /// What tells it from other replies with its id, if that is needed.
    mark: Option<i64>,
}

fn hash_of(text: &str) -> i64 {
    EventId::derived(&[text]).head()
}

impl LatestReply {
    /// Whether a later row with this reply's id is of another request.
    fn is_over_at(&self, row: &LatestReply, has_short_id: bool) -> bool {
        let has_other_prompt = self.prompt_size != row.prompt_size && self.prompt_size != [0; 3];
        // Some relays count no prompt.
        let has_other_output =
            has_short_id && self.is_complete && row.is_complete && self.output != row.output;
        let was_asked_anew = match self.input_since {
            Input::Nothing => false,
            Input::Other => has_other_prompt || has_other_output,
            Input::Prompt => true,
        };
        let may_be_over = has_short_id || self.is_complete;
        self.message_id != row.message_id
            || was_asked_anew && may_be_over && row.written > self.written
    }
}

impl Reader<'_> {
    pub(super) fn note_input(&mut self, input: Input) {
        if let Some(reply) = &mut self.memory.latest_reply {
            reply.input_since = reply.input_since.max(input);
        }
    }

    /// What all the rows of one request have in common, also with their copies in a fork.
    pub(super) fn request_key(&mut self, line: &Line, usage: Usage) -> String {
        let request_id = line.request_id.get().filter(|id| !id.trim().is_empty());
        let message_id = line.message.id.str();
        let id = request_id.unwrap_or(message_id);
        let has_short_id = request_id.is_none() && id.len() < SHORTEST_UNIQUE_ID;
        let is_unique = request_id.is_some()
            || !has_short_id && UNIQUE_IDS.iter().any(|start| id.starts_with(start));
        let prompt_size = [usage.input, usage.cache_read, usage.cache_write];
        // Some of a subagent's rows are repeated in its parent's file, and must have the same key.
        let subagent = self.place().subagent.as_deref().filter(|_| !is_unique);
        let needs_mark = !is_unique && subagent.is_none();
        let key = match subagent {
            Some(agent_id) if has_short_id => {
                return format!("{id} {agent_id} {prompt_size:?}");
            }
            Some(agent_id) => format!("{id} {agent_id}"),
            None => id.to_owned(),
        };
        if self.relayed.is_some() {
            return key;
        }

        let mut row = LatestReply {
            id: hash_of(id),
            message_id: hash_of(message_id),
            prompt_size,
            output: usage.output,
            is_complete: line.message.stop_reason.get().is_some(),
            written: self.at,
            input_since: Input::Nothing,
            mark: None,
        };
        // A resume can write replies again with new times and uuids, so the mark is made of what the
        // first row says. A short id tells so little that it needs the session's as well.
        let session = if has_short_id { self.place().session.or_empty() } else { "" };
        let first_call = json!(line.message.first_block().and_then(|block| block.id.stated()));
        let shape = format!("{} {first_call} {session}", line.message.text_size());
        let own_mark = hash_of(&format!("{message_id} {prompt_size:?} {} {shape}", usage.output));
        row.mark = match self.memory.latest_reply.take().filter(|latest| latest.id == row.id) {
            Some(latest) if !latest.is_over_at(&row, has_short_id) => latest.mark,
            // Only their times tell two replies apart that are all alike.
            Some(latest) if latest.prompt_size == prompt_size => Some(own_mark ^ self.at),
            Some(_) => Some(own_mark),
            None => needs_mark.then_some(own_mark),
        };
        let mark = self.memory.latest_reply.insert(row).mark;
        mark.map_or_else(|| key.clone(), |mark| format!("{key} {mark}"))
    }
}

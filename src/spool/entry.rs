//! Defines one payload as the spool holds it: a line of JSON, which is its header, and then its own
//! bytes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::record::{EventId, Tags};
use crate::system::platform::Container;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// The value of `--agent`.
    pub agent: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub notify: bool,
    /// The payload is a status line's report of a plan's limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_limit: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_app: Option<String>,
    /// The value of `--scope`, which tells the hooks in two of an agent's settings files apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// Those of the variables that give a caller away which were set in the hook's environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// The variables that tell where an agent keeps its files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    /// Where the hook ran, which tells a transcript that is gone from one in a container.
    #[serde(default, rename = "mounts", skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
}

impl Header {
    pub(super) fn line(&self) -> serde_json::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(line)
    }
}

pub struct Entry {
    pub id: EventId,
    /// `None` for an entry that is torn.
    pub header: Option<Header>,
    pub payload: Vec<u8>,
    /// The end of a payload over the limit, whose start alone is in `payload`.
    pub tail: Option<Vec<u8>>,
}

impl Entry {
    pub(super) fn of(id: EventId, mut body: Vec<u8>) -> Entry {
        let line_end = memchr::memchr(b'\n', &body).map_or(0, |at| at + 1);
        let header = serde_json::from_slice(&body[..line_end]).ok();
        body.drain(..line_end);
        Entry { id, header, payload: body, tail: None }
    }

    pub(super) fn torn(id: EventId) -> Entry {
        Entry::of(id, Vec::new())
    }
}

//! Says what a call did to files, without any of their text.
//!
//! The store keeps lists of these, so a change of their shape is a change of its format.

use serde::{Deserialize, Serialize};

/// A keyed hash of a line's words. Its upper half covers only the first few of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Line(#[serde(with = "postcard::fixint::le")] pub u64);

/// A path is as the call gave it, and so may be relative. Each list of lines is sorted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    Changed {
        path: String,
        added: Vec<Line>,
        removed: Vec<Line>,
    },
    /// The file now has these lines, of which it may have had some before.
    Written {
        path: String,
        lines: Vec<Line>,
    },
    /// A file, or a folder with all in it.
    Deleted {
        path: String,
    },
    /// A command wrote to files, in a way that its text does not tell.
    ByShell,
}

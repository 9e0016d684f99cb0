//! Holds the whole text of something that was said or done, on its way to someone who has asked
//! for it.

use strum::{EnumString, IntoStaticStr, VariantNames};

/// The kinds that say most about a session come first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum TextKind {
    Title,
    Prompt,
    Reply,
    Command,
    Path,
    Error,
    /// All that a tool was given, such as the lines of an edit.
    Input,
    Output,
}

/// It is not redacted yet, and no record can hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct Quote {
    pub kind: TextKind,
    pub text: String,
}

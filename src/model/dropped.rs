//! Names the reasons for which a payload makes no record.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Dropped {
    Duplicate,
    /// Its call was closed without it.
    Late,
    TitleThread,
    /// The capture rules leave its session out.
    Excluded,
    /// It is of something that the user has had forgotten.
    Forgotten,
    /// It waited in a session whose saved state could not be read.
    UnreadableState,
    /// It waited in a session that hooktel failed on.
    InternalFault,
}

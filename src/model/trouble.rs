//! Names what can keep a history, or a part of it, from being read.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "snake_case")]
pub enum Trouble {
    Missing,
    /// It is not there for the daemon, but may be for the hook, which ran in another container.
    #[strum(serialize = "out_of_reach")]
    InAnotherContainer,
    #[strum(serialize = "out_of_reach")]
    Forbidden,
    Locked,
    UnknownFormat,
    TooLarge,
    NotReadable,
    Rewritten,
    OversizeRow,
    UnreadableRow,
}

impl Trouble {
    pub fn is_out_of_reach(self) -> bool {
        matches!(self, Trouble::InAnotherContainer | Trouble::Forbidden)
    }

    /// Whether the file's other rows have been read.
    pub fn is_of_a_row(self) -> bool {
        matches!(self, Trouble::OversizeRow | Trouble::UnreadableRow)
    }

    /// What it says of a file, as the end of a sentence.
    pub fn cause(self) -> &'static str {
        match self {
            Trouble::Missing | Trouble::InAnotherContainer => "it is not there",
            Trouble::Forbidden => "permission was denied",
            Trouble::Locked => "the database is locked",
            Trouble::UnknownFormat => "hooktel does not know its format",
            Trouble::TooLarge => "it is larger than 512 MiB",
            Trouble::NotReadable => "it is damaged",
            Trouble::Rewritten => "it was written anew",
            Trouble::OversizeRow => "a row is longer than 16 MiB",
            Trouble::UnreadableRow => "a row is damaged",
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Trouble::Locked => "close the program that holds it, and run `hooktel import`",
            Trouble::Forbidden => "make it readable, and run `hooktel import`",
            Trouble::UnknownFormat => "upgrade hooktel, and run `hooktel import`",
            _ => "restore it or move it away, and run `hooktel import`",
        }
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Trouble {
        match error.kind() {
            ErrorKind::NotFound => Trouble::Missing,
            ErrorKind::PermissionDenied => Trouble::Forbidden,
            _ => Trouble::NotReadable,
        }
    }
}

//! Gives the daemon the capture rules, which also decide what a question may read.

pub use crate::insight::capture::{Folder, Folders, Rules};

//! Reads a repository. It takes no lock, writes nothing there, and starts no program.

mod branches;
mod checkout;
mod commits;
mod hits;
mod memory;
mod trees;

use std::path::Path;

use anyhow::Result;
use gix::Repository;

pub use branches::Branches;
pub use checkout::{Checkout, head_before};
pub use commits::Graph;
pub use hits::{FileHits, Search};
pub use memory::{Lines, Memory};
pub use trees::{changed_files, file_in, text_of};

/// Only the repository's own config is read, and nothing of the environment.
pub fn open(path: &Path) -> Result<Repository> {
    let options = gix::open::Options::isolated().config_overrides(["core.deltaBaseCacheLimit=24m"]);
    Ok(gix::open_opts(path, options)?)
}

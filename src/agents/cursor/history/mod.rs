//! Reads Cursor's histories, which only `import` has a use for.
//!
//! The editor and the CLI each keep their conversations in databases, and write a transcript of
//! each that lacks the results. One id names a conversation in all of them.

mod cli_store;
mod conversation;
mod editor;
mod transcript;
mod workspace;

use std::path::PathBuf;

use crate::agents::kit::history::{Format, places};
use crate::agents::kit::install::Places;
use crate::system::config::environment::variable;
use transcript::Transcripts;

pub const FORMATS: &[&dyn Format] =
    &[&editor::Editor, &cli_store::CliStore, &Transcripts::Rows, &Transcripts::Prose];

pub fn folders(places: &Places) -> Vec<PathBuf> {
    let mut homes = vec![places.user.clone()];
    homes.extend(
        ["CURSOR_DATA_DIR", "CURSOR_CONFIG_DIR"]
            .map(variable)
            .into_iter()
            .flatten()
            .map(PathBuf::from),
    );
    homes.extend(places::in_base_folders("XDG_CONFIG_HOME", &[".config"], "cursor"));
    let names = ["projects", "chats", "acp-sessions"];
    let of_cli = homes.iter().flat_map(|home| names.map(|name| home.join(name)));
    of_cli.chain(places::of_applications("Cursor*/User/globalStorage/state.vscdb")).collect()
}

//! Says where Gemini CLI keeps its chats.
//!
//! A session's is `tmp/PROJECT/chats/session-*.jsonl`, and a subagent's is
//! `chats/SESSION/SUBAGENT.jsonl` beside it.

use std::path::{Path, PathBuf};

use crate::agents::kit::history::places;
use crate::agents::kit::install::Places;

const ID_LENGTH: usize = 36;

/// In the sandbox of macOS it has a second folder.
pub fn history_folders(places: &Places) -> Vec<PathBuf> {
    let mut folders = vec![places.user.join("tmp")];
    folders.extend(
        places.user.parent().iter().flat_map(|it| places::matching(it, ".cache/.gemini/tmp")),
    );
    folders
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn stem_of(path: &Path) -> &str {
    path.file_stem().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_id(text: &str) -> bool {
    text.len() == ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

pub fn is_chat(path: &Path, ending: &str) -> bool {
    let name = name_of(path);
    let is_below_chats = path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("chats"));
    let is_subagents = session_above(path).is_some() && (is_below_chats || is_id(stem_of(path)));
    name.ends_with(ending) && (name.starts_with("session-") || is_subagents)
}

/// The session in whose folder a subagent's chat is.
pub fn session_above(path: &Path) -> Option<&str> {
    Some(name_of(path.parent()?)).filter(|name| is_id(name))
}

pub fn subagents_beside(main: &Path, session_id: &str) -> Vec<(String, PathBuf)> {
    // Any other id could lead out of the folder.
    if !is_id(session_id) {
        return Vec::new();
    }
    let entries = std::fs::read_dir(main.with_file_name(session_id)).into_iter().flatten();
    let paths = entries.flatten().map(|entry| entry.path());
    let chats = paths.filter(|path| name_of(path).ends_with(".jsonl"));
    chats.map(|path| (stem_of(&path).to_owned(), path)).collect()
}

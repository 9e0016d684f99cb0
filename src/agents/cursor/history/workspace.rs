//! Finds the folder that a conversation worked in.

use std::path::{Path, PathBuf};

use crate::agents::kit::history::{Lines, places, small_json_file};
use crate::enrich::json::Lenient;

pub const TRANSCRIPTS: &str = "agent-transcripts";
const MAX_LOG_LINES: usize = 200;

/// The folder of a transcript's project.
pub fn of_transcript(transcript: &Path) -> Option<String> {
    let project = transcript.ancestors().find(|folder| folder.ends_with(TRANSCRIPTS))?.parent()?;
    let trust = small_json_file(&project.join(".workspace-trusted")).unwrap_or_default();
    let stated = trust.path("workspacePath").map(str::to_owned);
    let on_disk =
        || Some(below(Path::new("/"), project.file_name()?.to_str()?)?.to_str()?.to_owned());
    stated.or_else(|| in_log(&project.join("worker.log"))).or_else(on_disk)
}

/// The folder of a conversation's transcript, for a database that names none.
pub fn of_conversation(id: &str) -> Option<String> {
    let projects = places::in_home(&[&format!(".cursor/projects/*/{TRANSCRIPTS}")]);
    let is_there = |folder: &&PathBuf| {
        ["", ".jsonl", ".txt"].iter().any(|ending| folder.join(format!("{id}{ending}")).exists())
    };
    of_transcript(projects.iter().find(is_there)?)
}

/// Reads the editor's form of a folder, which may be on another machine.
pub fn in_uri(uri: &str) -> Option<String> {
    let url = url::Url::parse(uri).ok()?;
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    let has_drive = path.get(2..3) == Some(":");
    Some(path[usize::from(has_drive && path.starts_with('/'))..].to_owned())
}

fn in_log(log: &Path) -> Option<String> {
    let mut lines = Lines::open(log).ok()?;
    for _ in 0..MAX_LOG_LINES {
        let line = String::from_utf8_lossy(lines.next_line().ok()??.bytes.ok()?);
        if let Some((_, folder)) = line.split_once(" for workspacePath=") {
            return Some(folder.trim_end().to_owned());
        }
    }
    None
}

/// A project's folder is named after its path, with a dash for each run of other characters than
/// letters and digits. Only the disk can say what those were.
fn below(folder: &Path, dashed: &str) -> Option<PathBuf> {
    folder.read_dir().ok()?.flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        match dashed.strip_prefix(&Vec::from_iter(words).join("-"))? {
            "" => Some(entry.path()).filter(|path| path.is_dir()),
            rest => below(&entry.path(), rest.strip_prefix('-')?),
        }
    })
}

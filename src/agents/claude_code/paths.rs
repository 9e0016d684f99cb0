//! Says where Claude Code keeps its transcripts.

use std::path::{Path, PathBuf};

/// The path ends in `projects/PROJECT/SESSION.jsonl`.
pub fn is_own_transcript(path: &Path, session_id: &str) -> bool {
    let in_projects = path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("projects"));
    in_projects && path.file_stem().is_some_and(|name| name == session_id)
}

/// A subagent's transcript is expected at `SESSION/subagents/agent-ID.jsonl`. A workflow's agents
/// have theirs further down, and old versions keep it beside the session's.
pub fn find_subagents_transcript(expected: &Path) -> Option<PathBuf> {
    let name = expected.file_name()?;
    let subagents = expected.parent().filter(|folder| folder.ends_with("subagents"))?;
    let beside_session = subagents.parent()?.with_file_name(name);
    if beside_session.exists() {
        return Some(beside_session);
    }
    let entries = walkdir::WalkDir::new(subagents).max_depth(2).into_iter().flatten();
    entries
        .filter(|entry| entry.file_type().is_dir())
        .map(|folder| folder.path().join(name))
        .find(|path| path.exists())
}

/// A transcript's folder is named after the one in which its session began, with a dash for all
/// that is no letter or digit.
pub fn launch_folder<'a>(cwd: &'a str, transcript: &Path) -> Option<&'a str> {
    let name = transcript.parent()?.file_name()?.to_str()?;
    let start = cwd.get(..name.len())?;
    let dashed = start.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    (dashed == name).then_some(start)
}

/// Gives `None` for an id that could lead out of the session's folder.
pub fn subagents_transcript(main_transcript: &Path, agent_id: &str) -> Option<PathBuf> {
    let is_plain =
        agent_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let name = format!("subagents/agent-{agent_id}.jsonl");
    is_plain.then(|| main_transcript.with_extension("").join(name))
}

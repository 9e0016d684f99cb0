//! Says where Claude Code keeps its transcripts.

use std::path::{Path, PathBuf};

use crate::agents::kit::history::{has_json_lines, places, small_json_file};
use crate::agents::kit::install::Places;
use crate::enrich::json::Lenient;

pub const OLD_DATABASE: &str = "__store.db";
/// The desktop app has a folder in here for each task, with Claude Code's own folder inside it.
const TASKS: &str = "local-agent-mode-sessions";
/// These repeat a part of a transcript.
const EXCERPTS: [&str; 2] = ["audit.jsonl", "resume-head.jsonl"];

pub fn history_folders(places: &Places) -> Vec<PathBuf> {
    let mut homes = places::listed_in(&places.user);
    homes.extend(places::in_base_folders("XDG_CONFIG_HOME", &[".config"], "claude"));
    homes.extend(places::in_home(&["Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig"]));
    for app in ["Claude*", "Packages/Claude_*/LocalCache/Roaming/Claude*"] {
        for task in ["*", "agent/*"] {
            homes.extend(places::of_applications(&format!("{app}/{TASKS}/*/*/{task}/.claude")));
        }
    }
    homes.iter().flat_map(|home| [home.join("projects"), home.join(OLD_DATABASE)]).collect()
}

/// A transcript that Claude Code has set aside can have rows that its successor lacks.
pub fn is_transcript(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    has_json_lines(path) && !EXCERPTS.contains(&name) || name.contains(".jsonl.superseded-")
}

/// If a transcript is of a task of the desktop app's, the folders that the task was given.
pub fn folders_of_task(transcript: &Path) -> Option<Vec<String>> {
    let task = transcript.ancestors().find(|folder| folder.ends_with(".claude"))?.parent()?;
    task.ancestors().find(|folder| folder.ends_with(TASKS))?;
    // Its folder can have only the start of its id.
    let id = task.file_name()?.to_str()?.trim_start_matches("local_");
    let beside = places::matching(task.parent()?, &format!("local_{id}*"));
    let description = beside.iter().find_map(|path| small_json_file(path).ok()).unwrap_or_default();
    let folders = description.items("userSelectedFolders").iter();
    Some(folders.filter_map(|folder| Some(folder.as_str()?.to_owned())).collect())
}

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

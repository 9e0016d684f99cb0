//! Finds the commits and the pull request that a call's output tells of.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::enrich::json::Lenient;
use crate::model::event::{COMMITS, Details, OPENS_PULL_REQUEST};
use crate::model::record::Field;
use crate::system::checkouts::DETACHED;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern")
}

/// Says whether a call that is already described asks for a commit or a pull request.
pub(super) fn describe_intent(call: &mut Details, command: &str, input: &Value) {
    static COMMIT: LazyLock<Regex> = LazyLock::new(|| compile(r"\bgit +(?:-[Cc] +\S+ +)*commit\b"));
    static CREATION: LazyLock<Regex> =
        LazyLock::new(|| compile(r"\b(?:gh +pr|glab +mr) +create\b"));
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| compile(r#" --(?:head|source-branch)[ =]["']?([\w./:-]+)(?:["'\s]|$)"#));
    let runs = |program| call.str(Field::BashClis).split(',').any(|it| it == program);
    let tool = call.str(Field::McpTool);
    let is_by_tool =
        tool.ends_with("create_pull_request") || tool.ends_with("create_merge_request");
    if is_by_tool || (runs("gh") || runs("glab")) && CREATION.is_match(command) {
        let named = HEAD.captures(command).and_then(|found| found.get(1)).map(|it| it.as_str());
        let head = named.or(input.any_text(&["head", "source_branch"]));
        // A fork's branch has its owner in front.
        call.set_some(Field::PullRequestBranch, head.and_then(|head| head.rsplit(':').next()));
        call.set(Field::Trigger, OPENS_PULL_REQUEST);
    } else if runs("git") && COMMIT.is_match(command) {
        call.set(Field::Trigger, COMMITS);
    }
}

/// Any output can look like this, so the session keeps these fields only for the right calls.
pub fn note_git_output(call: &mut Details, output: &str) {
    static COMMIT: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?m)^\[(?:detached HEAD|(\S+))(?: \(root-commit\))? ([0-9a-f]{7,40})\] ")
    });
    const MAX_COMMITS: usize = 50;
    // A hook's log has a level and a process id in the same brackets.
    let is_log_line = |found: &regex::Captures| {
        found.get(1).is_some_and(|it| {
            matches!(it.as_str(), "DEBUG" | "INFO" | "WARN" | "WARNING" | "ERROR")
        })
    };
    let commits: Vec<_> = COMMIT
        .captures_iter(output)
        .filter(|found| !is_log_line(found))
        .take(MAX_COMMITS + 1)
        .collect();
    let branch = commits.last().map(|found| found.get(1).map_or(DETACHED, |it| it.as_str()));
    call.set_some(Field::CommitBranch, branch);
    let hashes: Vec<&str> = commits.iter().map(|found| &found[2]).collect();
    call.set_some(Field::Cut, (hashes.len() > MAX_COMMITS).then_some(true));
    call.set(Field::Commit, hashes[..hashes.len().min(MAX_COMMITS)].join(","));
    call.set_some(Field::PullRequest, new_pull_request(output));
}

/// A client prints the address on a line of its own, and an MCP server gives it inside JSON.
fn new_pull_request(output: &str) -> Option<i64> {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"(?m)(^ *)?https?://[^\s"]+/(?:pull|merge_requests)/([0-9]+)"#));
    let mentions_one = output.contains("/pull/") || output.contains("/merge_requests/");
    if !mentions_one || output.contains("already exists") {
        return None;
    }
    let addresses: Vec<_> = ADDRESS.captures_iter(output).collect();
    let on_own_line = addresses.iter().rfind(|address| address.get(1).is_some());
    on_own_line.or(addresses.first())?[2].parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_made_is_found() {
        for (output, commit, pull_request) in [
            (
                "[main (root-commit) 321bfa2] Start\n[fix/tax 0a1b2c3d] Tax\n",
                "321bfa2,0a1b2c3d",
                None,
            ),
            ("[detached HEAD 321bfa2] Try", "321bfa2", None),
            ("[INFO 1234567] Linting", "", None),
            ("321bfa2 Start\n* main 321bfa2 [origin/main] Start", "", None),
            (
                "remote: https://example.com/a/b/pull/new/tax\nhttps://example.com/a/b/pull/12\n",
                "",
                Some(12_i64),
            ),
            (r#"{"url":"https://example.com/a/b/pull/7"}"#, "", Some(7)),
            ("a pull request already exists:\nhttps://example.com/a/b/pull/3", "", None),
        ] {
            let mut call = Details::default();
            note_git_output(&mut call, output);
            let mut expected = Details::default();
            expected.set(Field::Commit, commit);
            expected.set_some(Field::PullRequest, pull_request);
            assert_eq!(call.only(&[Field::Commit, Field::PullRequest]), expected);
        }
    }
}

//! Sums up what a session changed: files, lines, commits and pull requests.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{own_records, text_of};
use crate::agents;
use crate::insight::report::{self, Grouping, Row, Sort};
use crate::model::event::COMMITS;
use crate::model::record::{Field, Outcome, Record, time};
use crate::store::{SessionRow, Store};

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Changes {
    /// Over all the files.
    #[serde(flatten)]
    pub total: Edits,
    /// The files that were edited, the most changed first. The metadata level keeps no paths.
    pub files: Vec<File>,
    pub commits: Vec<Commit>,
    /// Successful commands that asked for a commit and printed no hash.
    pub commits_without_hash: usize,
    /// The numbers of the pull requests that it opened.
    pub pull_requests: Vec<i64>,
    /// The session's work on each branch.
    pub by_branch: Vec<Row>,
    /// The session's work for each pull request, whichever session opened that.
    pub by_pull_request: Vec<Row>,
}

/// Each edit counts, so a line that was changed twice counts twice.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Edits {
    pub edits: usize,
    pub lines_added: i64,
    pub lines_removed: i64,
    /// Edits whose lines are missing from these sums, in whole or in part.
    pub uncounted_edits: usize,
}

impl Edits {
    fn add(&mut self, added: Option<i64>, removed: Option<i64>) {
        self.edits += 1;
        self.lines_added += added.unwrap_or(0);
        self.lines_removed += removed.unwrap_or(0);
        self.uncounted_edits += usize::from(added.is_none() || removed.is_none());
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct File {
    /// Captured text.
    pub path: String,
    #[serde(flatten)]
    pub edits: Edits,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Commit {
    pub commit: String,
    pub time: String,
    pub git_branch: Option<String>,
}

/// `records` are the session's, in order of time.
pub fn of(store: &Store, session: &SessionRow, records: &[Record]) -> Result<Changes> {
    let editing_tools = agents::named(&session.agent_tool).map_or(&[][..], |it| it.tools.editing);
    let mut changes = Changes::default();
    let mut files: BTreeMap<&str, Edits> = BTreeMap::new();
    for call in records.iter().filter(|record| record.closes_call()) {
        for hash in call.str(Field::Commit).split_terminator(',') {
            let (time, git_branch) = (time::to_rfc3339(call.time), text_of(call, Field::GitBranch));
            changes.commits.push(Commit { commit: hash.to_owned(), time, git_branch });
        }
        let has_committed =
            call.str(Field::Trigger) == COMMITS && call.outcome() == Some(Outcome::Ok);
        changes.commits_without_hash += usize::from(has_committed && !call.has(Field::Commit));
        changes.pull_requests.extend(call.int(Field::PullRequest));
        let is_edit =
            call.has(Field::LinesAdded) || editing_tools.contains(&call.str(Field::ToolName));
        if is_edit && call.outcome() == Some(Outcome::Ok) {
            changes.total.add(call.int(Field::LinesAdded), call.int(Field::LinesRemoved));
            add_to_files(call, &mut files);
        }
    }
    let file = |(path, edits): (&str, Edits)| File { path: path.to_owned(), edits };
    changes.files = files.into_iter().map(file).collect();
    changes.files.sort_by_key(|file| -(file.edits.lines_added + file.edits.lines_removed));

    let work_by = |grouping: Grouping| -> Result<Vec<Row>> {
        let mut rows =
            report::report(store, &own_records(session), &[grouping], Some(Sort::Cost))?.rows;
        rows.retain(|row| row.group[grouping.name()].is_some());
        Ok(rows)
    };
    changes.by_branch = work_by(Grouping::Field(Field::GitBranch))?;
    changes.by_pull_request = work_by(Grouping::PullRequest)?;
    Ok(changes)
}

/// A patch lists its files, and any other edit has its one path as its summary.
fn add_to_files<'a>(edit: &'a Record, files: &mut BTreeMap<&'a str, Edits>) {
    for line in edit.str(Field::Files).lines() {
        if let [added, removed, path] = line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            files.entry(path).or_default().add(added.parse().ok(), removed.parse().ok());
        }
    }
    if let Some(path) = edit.text(Field::Summary).filter(|_| !edit.has(Field::Files)) {
        let file = files.entry(path).or_default();
        file.add(edit.int(Field::LinesAdded), edit.int(Field::LinesRemoved));
    }
}

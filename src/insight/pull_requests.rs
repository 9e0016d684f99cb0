//! Says which pull request a call or a request went into.

use anyhow::Result;
use foldhash::HashMap;

use crate::model::record::time::Nanos;
use crate::model::record::{Condition, Field, Filter, Record};
use crate::store::{Entry, Store};
use crate::system::checkouts::DETACHED;

/// The branches on which work for many pull requests begins.
const SHARED_BRANCHES: &[&str] =
    &["", DETACHED, "main", "master", "trunk", "develop", "dev", "next"];

#[derive(Clone, Copy)]
struct Opened {
    number: i64,
    at: Nanos,
}

/// Lists of pull requests, each in order of time.
#[derive(Default)]
struct OfProject {
    by_branch: HashMap<String, Vec<Opened>>,
    by_session: HashMap<i64, Vec<Opened>>,
}

#[derive(Default)]
pub struct Attribution {
    projects: HashMap<String, OfProject>,
    /// The question's conditions on `pull_request`.
    conditions: Vec<Condition>,
}

impl Attribution {
    /// Takes over the conditions on `pull_request`, which in the filter would match only the call
    /// that opened one. It knows no pull request unless the question is about them.
    pub fn for_question(
        store: &Store,
        filter: &mut Filter,
        is_grouped_by: bool,
    ) -> Result<Attribution> {
        let conditions = filter.conditions.extract_if(.., |it| it.field == Field::PullRequest);
        let mut known = Attribution { conditions: conditions.collect(), ..Attribution::default() };
        if !is_grouped_by && known.conditions.is_empty() {
            return Ok(known);
        }
        for (session, call) in store.one_record_of_each_shape_with(Field::PullRequest)? {
            let Some(number) = call.int(Field::PullRequest) else { continue };
            let opened = Opened { number, at: call.time };
            let project = known.projects.entry(call.str(Field::Project).to_owned()).or_default();
            let named = call.text(Field::PullRequestBranch);
            let branch = named.unwrap_or(call.str(Field::GitBranch)).to_owned();
            project.by_branch.entry(branch).or_default().push(opened);
            if let Some(session) = session {
                project.by_session.entry(session).or_default().push(opened);
            }
        }
        Ok(known)
    }

    pub fn admits(&self, number: Option<i64>) -> bool {
        self.conditions.iter().all(|condition| {
            let mut work = Record::default();
            work.set_some(Field::PullRequest, number);
            condition.holds(&work)
        })
    }

    /// Work on a branch counts for the next pull request from that branch, or else for its last.
    /// Work on a shared branch counts for the next one that the same session opens.
    pub fn number_for(&self, entry: &Entry) -> Option<i64> {
        if self.projects.is_empty() {
            return None;
        }
        if let Some(own) = entry.fields.int(Field::PullRequest) {
            return Some(own);
        }
        let project = self.projects.get(entry.fields.str(Field::Project))?;
        let branch = entry.fields.str(Field::GitBranch);
        let is_later = |opened: &&Opened| opened.at >= entry.time;
        let opened = if SHARED_BRANCHES.contains(&branch) {
            project.by_session.get(&entry.session?)?.iter().find(is_later)
        } else {
            let of_branch = project.by_branch.get(branch)?;
            of_branch.iter().find(is_later).or(of_branch.last())
        };
        opened.map(|opened| opened.number)
    }
}

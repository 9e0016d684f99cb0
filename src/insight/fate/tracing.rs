//! Looks for sessions' lines in one repository: in its commits, and then in its checkouts.

use std::path::Path;

use anyhow::Result;

use super::crediting::Credits;
use super::doubting::{self, Limits};
use super::file::{Doubt, File, State, TurnKey};
use super::git::{self, Branches, Graph, Memory};
use super::places::Site;
use super::sightings::{Change, Sightings};
use super::uncommitted;
use super::writing::OwnCommit;
use crate::enrich::lines::Hasher;

#[derive(Default)]
pub struct Job {
    pub files: Vec<(Site, File)>,
    pub commits: Vec<(Site, OwnCommit)>,
    /// It gets the turns, each with its session, that have made a commit of the default branch.
    pub landing_turns: Vec<(i64, TurnKey)>,
}

fn in_commits<'a>(graph: &Graph, memory: &'a Memory) -> Sightings<'a> {
    let mut changes = Vec::new();
    for reached in &graph.commits {
        let Some(commit) = memory.commit(reached.id.as_bytes()) else { continue };
        let change =
            |hits| Change { commit: Some(*reached), says_revert: commit.says_revert, hits };
        changes.extend(commit.hits.iter().flatten().map(change));
    }
    Sightings::in_order(changes)
}

impl Job {
    /// A repository that cannot be read fails no question. Its lines are then not known.
    pub fn carry_out(&mut self, repository: &Path, memory: Memory, hasher: Hasher) {
        if self.trace(repository, memory, hasher).is_err() {
            let unseen = State::Unseen(Doubt::UnreadableRepository);
            self.files.iter_mut().for_each(|(_, file)| file.set_missing(unseen));
        }
    }

    fn trace(&mut self, path: &Path, mut memory: Memory, hasher: Hasher) -> Result<()> {
        let written = self.files.iter().flat_map(|(_, file)| &file.lines).map(|it| it.time);
        let committed = self.commits.iter().map(|(_, commit)| *commit.during.start());
        let Some(since) = written.chain(committed).min() else { return Ok(()) };
        let repository = git::open(path)?;
        let branches = Branches::of(&repository)?;
        let mut graph = Graph::since(&repository, &mut memory, &branches, since);

        let credits =
            Credits { repository: &repository, branches: &branches, graph: &graph, hasher };
        for (site, file) in
            self.files.iter_mut().filter(|(site, _)| site.relative.file_name().is_some())
        {
            credits.set_old_lines_aside(&mut memory, site, file);
        }
        let from_other_clones =
            credits.add_shell_edits(&mut memory, &self.commits, &mut self.files);
        let landed = self.commits.iter().filter(|(_, own)| credits.by_time(own).is_some());
        self.landing_turns = landed.map(|(_, own)| (own.session, own.turn)).collect();

        memory.want(self.files.iter().map(|(_, file)| file));
        graph.search(&repository, &mut memory, hasher)?;
        let sightings = in_commits(&graph, &memory);
        self.files.iter_mut().for_each(|(_, file)| sightings.apply_to(file));

        let credits =
            Credits { repository: &repository, branches: &branches, graph: &graph, hasher };
        self.files
            .iter_mut()
            .for_each(|(site, file)| credits.confirm_reverts(&mut memory, site, file));
        memory.save(|id| graph.visited.contains(gix::oid::from_bytes_unchecked(id)));

        let are_checkouts_read = uncommitted::look_for(&mut self.files, &repository, hasher)?;
        let is_shallow = repository.is_shallow()?;
        let limits = Limits {
            branches: &branches,
            graph: &graph,
            is_shallow,
            are_checkouts_read,
            from_other_clones,
        };
        doubting::apply(&mut self.files, &limits, hasher);
        Ok(())
    }
}

//! Sorts threads into families.
//!
//! A family is a session's files with its subagents' and with those that repeat its rows. Within a
//! family an original comes before its copies, and a thread before the subagents that it started.

use std::collections::HashMap;

use super::files::{File, Outline};
use super::ledger::{Digest, Key, Ledger};
use super::listing::{Listed, Source};
use crate::agents::kit::history::{Head, Trouble};
use crate::model::record::time::{DAY, Nanos};

/// One thread of one file.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub file: &'a File<'a>,
    place: usize,
}

/// A member that is about to be read.
pub struct Transcript<'a> {
    pub file: &'a Listed<'a>,
    pub head: &'a Head,
    /// Its file is recent, so what is open in it may still end.
    pub may_be_running: bool,
}

impl<'a> Member<'a> {
    pub fn all_of(files: &'a [File]) -> Vec<Member<'a>> {
        let members = |file: &'a File| {
            (0..file.entry.outlines.len()).map(move |place| Member { file, place })
        };
        files.iter().flat_map(members).collect()
    }

    pub fn outline(self) -> &'a Outline {
        &self.file.entry.outlines[self.place]
    }

    pub fn head(self, key: &Key) -> Result<&'a Head, Trouble> {
        self.file.head(self.place, key)
    }

    pub fn transcript(self, key: &Key, now: Nanos) -> Result<Transcript<'a>, Trouble> {
        let may_be_running = self.may_be_running(now);
        Ok(Transcript { file: self.file.listed, head: self.head(key)?, may_be_running })
    }

    fn may_be_running(self, now: Nanos) -> bool {
        now - self.outline().modified <= DAY
    }
}

/// It has at least one member.
pub struct Family<'a> {
    pub members: Vec<Member<'a>>,
}

impl<'a> Family<'a> {
    /// The families of some threads, the oldest first.
    pub fn all_of(mut members: Vec<Member<'a>>) -> Vec<Family<'a>> {
        keep_best_sources(&mut members);
        let mut families: Vec<Vec<Member>> = vec![Vec::new(); members.len()];
        for (member, leader) in members.iter().zip(leaders_of(&members)) {
            families[leader].push(*member);
        }
        families.retain(|members| !members.is_empty());
        for members in &mut families {
            // A copy starts when its original does. Unless one says that it is a fork, or only one
            // has a folder, the longer file is taken for the copy. Of snapshots, the latest is the
            // original.
            members.sort_by_key(|member| {
                let it = member.outline();
                let order = if it.is_snapshot { -it.started } else { it.started };
                (it.is_subagents, order, it.is_fork, !it.has_folder, it.bytes)
            });
        }
        families.sort_by_key(|members| members[0].outline().started);
        families.into_iter().map(|members| Family { members }).collect()
    }

    pub fn source(&self) -> &'a Source {
        self.members[0].file.listed.source
    }

    pub fn bytes(&self) -> u64 {
        self.members.iter().map(|member| member.outline().bytes).sum()
    }

    pub fn was_written_since(&self, since: Option<Nanos>) -> bool {
        self.members.iter().any(|member| Some(member.outline().modified) >= since)
    }

    /// When the next of its members becomes too old to be running.
    pub fn next_change(&self, now: Nanos) -> Option<Nanos> {
        let recent = self.members.iter().filter(|member| member.may_be_running(now));
        recent.map(|member| member.outline().modified.saturating_add(DAY)).min()
    }

    /// Whether each member is a file of its own, or a part that says that it was last written long
    /// ago. A part that gives only its start says nothing of that.
    pub fn are_parts_at_rest(&self, now: Nanos) -> bool {
        let is_at_rest =
            |it: &Member| !it.may_be_running(now) && it.outline().modified > it.outline().started;
        self.members.iter().filter(|it| it.outline().is_part()).all(is_at_rest)
    }

    /// It changes with the files that its members are parts of.
    pub fn digest_of_shared_files(&self, key: &Key) -> Digest {
        let parts = self.members.iter().filter(|it| it.outline().is_part());
        key.digest(Vec::from_iter(parts.map(|it| it.file.entry.own)))
    }

    /// It changes when a member comes, goes, becomes too old to be running, or changes in its head
    /// or in a file of its own.
    pub fn digest(&self, key: &Key, now: Nanos) -> Digest {
        let state = |it: &Member<'a>| {
            let own_file = (!it.outline().is_part()).then_some(it.file.entry.own.1);
            (it.file.entry.own.0, own_file, it.outline().head, it.may_be_running(now))
        };
        let members = Vec::from_iter(self.members.iter().map(state));
        key.digest((Ledger::scope_of(self.source()), members))
    }
}

/// An agent can keep one thread in several formats.
fn keep_best_sources(members: &mut Vec<Member>) {
    let rank_of = |member: &Member| member.file.listed.format.rank();
    let mut best = HashMap::new();
    for member in members.iter() {
        let known = best.entry(member.outline().own_id).or_insert(rank_of(member));
        *known = rank_of(member).min(*known);
    }
    best.remove(&None);
    members.retain(|it| best.get(&it.outline().own_id).is_none_or(|rank| rank_of(it) == *rank));
}

/// For each member, the place of one that stands for its family.
fn leaders_of(members: &[Member]) -> Vec<usize> {
    fn leader(links: &mut [usize], mut place: usize) -> usize {
        while links[place] != place {
            links[place] = links[links[place]];
            place = links[place];
        }
        place
    }

    let mut links: Vec<usize> = (0..members.len()).collect();
    let mut first_with_id = HashMap::new();
    for (place, member) in members.iter().enumerate() {
        for id in &member.outline().ids {
            let relative = *first_with_id.entry(id).or_insert(place);
            let own_leader = leader(&mut links, place);
            links[own_leader] = leader(&mut links, relative);
        }
    }
    (0..members.len()).map(|place| leader(&mut links, place)).collect()
}

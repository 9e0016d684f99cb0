//! Learns from all heads which folders were in repositories, and tells whether that has changed.
//!
//! A new session can thus give a better project to an old one whose folder is gone.

use std::collections::{BTreeSet, HashMap};

use super::families::Member;
use super::ledger::{Digest, Fact, Key};
use crate::enrich::classify::project::Projects;

pub struct Repositories<'a> {
    key: &'a Key,
    /// The projects of each folder that was learnt of.
    projects: HashMap<Digest, BTreeSet<String>>,
}

impl<'a> Repositories<'a> {
    /// Of the heads that say the same, only one is opened.
    pub fn learn(projects: &mut Projects, members: &[Member], key: &'a Key) -> Repositories<'a> {
        let mut heads = HashMap::new();
        for member in members {
            let Some(said) = member.outline().repository else { continue };
            let head = heads.get(&said).copied().or_else(|| member.head(key).ok());
            let Some((head, Some(folder))) = head.map(|head| (head, &head.folder)) else {
                continue;
            };
            heads.insert(said, head);
            projects.learn(folder, head.remote.as_deref(), head.branch.as_deref());
        }
        let mut learnt = Repositories { key, projects: HashMap::new() };
        for folder in heads.values().filter_map(|head| head.folder.as_deref()) {
            if let Some(digest) = learnt.down_to(folder).pop() {
                learnt.projects.entry(digest).or_default().insert(projects.of(folder, None));
            }
        }
        learnt
    }

    /// Each folder on the way to one, in whichever way their paths are spelt.
    fn down_to(&self, folder: &str) -> Vec<Digest> {
        let folder = folder.to_lowercase();
        let names = folder.split(['/', '\\']).filter(|name| !matches!(*name, "" | "?"));
        let below = |above: &mut Option<Digest>, name| {
            *above = Some(self.key.digest((*above, name)));
            *above
        };
        names.scan(None, below).collect()
    }

    fn fact_of(&self, folder: Digest) -> Fact {
        Fact(folder, self.key.digest(self.projects.get(&folder)))
    }

    /// The facts that the projects of some folders rest on.
    pub fn facts_for<'f>(&self, folders: impl Iterator<Item = &'f String>) -> Vec<Fact> {
        let all: BTreeSet<Digest> = folders.flat_map(|folder| self.down_to(folder)).collect();
        all.into_iter().map(|folder| self.fact_of(folder)).collect()
    }

    pub fn upholds(&self, facts: &[Fact]) -> bool {
        facts.iter().all(|fact| self.fact_of(fact.0) == *fact)
    }
}

//! Remembers a repository's set-up, and tells a change from a mere difference between its worktrees.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::system::queue::{push_bounded, take_first};

const REMEMBERED_CHECKOUTS: usize = 16;

/// Each item's description, such as `skill tidy`, with the hash of its content.
pub type Items = BTreeMap<String, String>;
/// The items of each group of sources, by the group's key.
pub type Groups = BTreeMap<String, Items>;

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    /// It lets `forget` find a project's memory.
    #[serde(default)]
    pub project: String,
    /// The set-up as it was first seen, with every change that was marked since.
    marked: Groups,
    /// What each checkout had at its last session, by a hash of its path.
    checkouts: VecDeque<(String, Groups)>,
}

impl Memory {
    /// What a checkout had last. Hand it back with [`Memory::keep`].
    pub fn take(&mut self, checkout: &str) -> Groups {
        let known = take_first(&mut self.checkouts, |(other, _)| other == checkout);
        known.map(|(_, groups)| groups).unwrap_or_default()
    }

    pub fn keep(&mut self, checkout: String, groups: Groups) {
        push_bounded(&mut self.checkouts, REMEMBERED_CHECKOUTS, (checkout, groups));
    }

    /// Says what has changed in one group. `earlier` is what the same checkout had, if it is known.
    pub fn changes(&mut self, key: &str, earlier: Option<&Items>, items: &Items) -> Vec<String> {
        let Some(marked) = self.marked.get_mut(key) else {
            self.marked.insert(key.to_owned(), items.clone());
            return Vec::new();
        };
        let is_new = |name: &String| match earlier {
            Some(earlier) => earlier.get(name) != items.get(name),
            // A new worktree lacks the files that Git ignores, and may have those of another branch.
            None => {
                let mut others = self.checkouts.iter().filter_map(|(_, groups)| groups.get(key));
                items.contains_key(name) && others.all(|other| other.get(name) != items.get(name))
            }
        };
        let names: BTreeSet<&String> =
            items.keys().chain(earlier.into_iter().flat_map(Items::keys)).collect();
        let mut changes = Vec::new();
        for name in names.into_iter().filter(|name| is_new(name)) {
            let before = match items.get(name) {
                Some(hash) => marked.insert(name.clone(), hash.clone()),
                None => marked.remove(name),
            };
            match (before.as_ref(), items.get(name)) {
                // The change has come here from another checkout, where it was marked.
                (before, now) if before == now => {}
                (None, _) => changes.push(format!("{name} added")),
                (_, None) => changes.push(format!("{name} removed")),
                _ => changes.push(format!("{name} changed")),
            }
        }
        changes
    }
}

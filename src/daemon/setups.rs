//! Notices, as a session starts, that its project's instructions, skills or MCP servers have
//! changed, and marks that moment. Only names and keyed hashes are kept.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::agents::{AGENTS, Agent, UserFolders};
use crate::classify::Classifier;
use crate::classify::branch::checkout_around;
use crate::inventory::{Reach, Source};
use crate::queue::remember;
use crate::record::time::{self, MINUTE, Nanos};
use crate::record::{EventId, Field, Record, Source as RecordSource, event_type};
use crate::store::Writer;

/// The files show the set-up of now, which says nothing of a start that has long waited in the spool.
const MAX_DELAY: Nanos = 10 * MINUTE;
const NAMED_CHANGES: usize = 20;

/// Each item's description, such as `skill tidy`, with the hash of its content.
type Items = BTreeMap<String, String>;

/// What is remembered of one project.
#[derive(Default, Serialize, Deserialize)]
struct Known {
    groups: BTreeMap<String, Items>,
    /// The last `setup` of each agent in each working folder. Worktrees on different branches
    /// differ all the time, and going from one to another changes nothing.
    folders: VecDeque<(String, String)>,
}

/// Sources that are compared as one. A project's file is a group of its own, so that a change to it
/// is marked once however many agents read it.
#[derive(Default)]
struct Group {
    sources: Vec<Source>,
    is_shared: bool,
}

pub struct Inspector<'a> {
    pub agent: &'static Agent,
    pub classifier: &'a Classifier,
    pub folders: UserFolders,
}

pub fn is_worth_inspecting(start: &Record) -> bool {
    start.event_type() == event_type::SESSION_START
        && start.has(Field::Project)
        && start.str(Field::Trigger) != "compact"
        && time::now() - start.time < MAX_DELAY
}

impl Inspector<'_> {
    /// Gives a session's start its `setup`, and returns a mark if that has changed.
    pub fn inspect(
        &self,
        writer: &Writer,
        start: &mut Record,
        cwd: &Path,
    ) -> Result<Option<Record>> {
        let note = format!("setup {}", self.hash(&json!(start.str(Field::Project))));
        let saved = writer.note(&note)?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut known: Known = saved.unwrap_or_default();

        let (mut changes, mut is_shared, mut in_force) = (Vec::new(), false, Vec::new());
        for (key, group) in self.groups(cwd) {
            // A file that is half written, or unreadable, is taken to be as it was.
            if let Ok(items) = self.items_of(&group)
                && let Some(earlier) = known.groups.insert(key.clone(), items.clone())
                && earlier != items
            {
                changes.extend(differences(&earlier, &items));
                is_shared |= group.is_shared;
            }
            in_force.extend(known.groups.get(&key).into_iter().flatten().map(|item| json!(item)));
        }
        in_force.sort_by_key(ToString::to_string);
        let setup = self.hash(&json!(in_force));
        start.set(Field::Setup, setup.as_str());

        let folder = (self.hash(&json!([self.agent.tool, cwd.to_string_lossy()])), setup);
        let is_as_before = known.folders.contains(&folder);
        known.folders.retain(|(other, _)| *other != folder.0);
        remember(&mut known.folders, folder);
        writer.set_note(&note, &serde_json::to_vec(&known)?)?;
        Ok((!changes.is_empty() && !is_as_before).then(|| self.mark(start, changes, is_shared)))
    }

    fn hash(&self, value: &serde_json::Value) -> String {
        self.classifier.fingerprint("setup", value)
    }

    /// An agent reads the files of each folder from the checkout's root down to where it works.
    fn groups(&self, cwd: &Path) -> BTreeMap<String, Group> {
        let root = checkout_around(cwd).unwrap_or(cwd);
        let mut groups: BTreeMap<String, Group> = BTreeMap::new();
        for folder in cwd.ancestors().take_while(|folder| folder.starts_with(root)) {
            let others = AGENTS.iter().filter(|other| other.tool != self.agent.tool);
            let of_others: Vec<Source> =
                others.flat_map(|other| self.folders.sources(other, Some(folder))).collect();
            for source in self.folders.sources(self.agent, Some(folder)) {
                let in_checkout = source.path.strip_prefix(root).ok();
                let key = match (source.reach, in_checkout) {
                    (Reach::User, _) if folder != root => continue,
                    (Reach::User, _) => json!(["user", self.agent.tool]),
                    (Reach::Project, Some(path)) => json!(["file", path.to_string_lossy()]),
                    (Reach::Project, None) => json!([self.agent.tool, folder.to_string_lossy()]),
                };
                let group = groups.entry(self.hash(&key)).or_default();
                group.is_shared |= source.reach == Reach::Project && of_others.contains(&source);
                group.sources.push(source);
            }
        }
        groups
    }

    fn items_of(&self, group: &Group) -> Result<Items> {
        let mut items = Items::new();
        for source in &group.sources {
            for item in source.items()? {
                let mut description = item.kind.describe(&item.name);
                if source.reach == Reach::User {
                    description.insert_str(0, "the user's ");
                }
                self.classifier.privacy.clean_name(&mut description);
                items.insert(description, self.hash(&json!(item.hash.to_string())));
            }
        }
        Ok(items)
    }

    fn mark(&self, start: &Record, mut changes: Vec<String>, is_shared: bool) -> Record {
        changes.sort();
        let listed = |count: usize| match changes.len().saturating_sub(count) {
            0 => changes.join(", "),
            rest => format!("{} and {rest} more", changes[..count].join(", ")),
        };
        let mut mark = Record::new(event_type::MARK, RecordSource::Derived, start.time);
        mark.set(Field::EventId, EventId::derived(&["mark", start.str(Field::EventId)]));
        mark.fill_from(start, &[Field::Project, Field::Setup]);
        mark.set_some(Field::AgentTool, (!is_shared).then_some(self.agent.tool));
        mark.set(Field::Label, listed(1));
        mark.set(
            Field::Message,
            format!("Since the project's last session: {}.", listed(NAMED_CHANGES)),
        );
        mark
    }
}

fn differences(before: &Items, after: &Items) -> Vec<String> {
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    let mut changes: Vec<String> = removed.map(|name| format!("{name} removed")).collect();
    for (name, hash) in after {
        match before.get(name) {
            None => changes.push(format!("{name} added")),
            Some(earlier) if earlier != hash => changes.push(format!("{name} changed")),
            Some(_) => {}
        }
    }
    changes
}

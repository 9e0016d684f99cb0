//! Notices, as a session starts, that its project's instructions, skills or MCP servers have
//! changed, and marks that moment. Only names and keyed hashes are kept.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::setup_memory::{Items, Memory};
use crate::agents::kit::inventory::{Reach, Source};
use crate::agents::{AGENTS, Agent, SHARED_SKILLS, UserFolders};
use crate::enrich::classify::Classifier;
use crate::model::event::{Learned, Note};
use crate::model::record::time::{self, MINUTE, Nanos};
use crate::model::record::{EventId, Field, Record, Source as RecordSource, event_type};
use crate::store::Writer;
use crate::system::checkouts::{checkout_around, common_git_folder};

/// The files show the set-up of now, which says nothing of a start that has long waited in the spool.
const MAX_DELAY: Nanos = 10 * MINUTE;
const NAMED_CHANGES: usize = 20;
const NOTE_PREFIX: &str = "setup ";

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

pub fn is_worth_inspecting(start: &Note) -> bool {
    start.place.project.is_some()
        && start.details.str(Field::Trigger) != "compact"
        && time::now() - start.place.time < MAX_DELAY
}

/// A set-up names the project's skills and servers.
pub fn forget_projects_without_records(writer: &Writer) -> Result<()> {
    let projects = writer.values_of(Field::Project)?;
    writer.retain_notes(NOTE_PREFIX, |bytes| {
        serde_json::from_slice(bytes).is_ok_and(|it: Memory| projects.contains(&it.project))
    })
}

impl Inspector<'_> {
    /// Gives a session's start its `setup`, and returns a mark if that has changed.
    pub fn inspect(&self, writer: &Writer, start: &mut Note, cwd: &Path) -> Result<Option<Record>> {
        let root = checkout_around(cwd).unwrap_or(cwd);
        // Two repositories can have the same name.
        let repository = common_git_folder(root).unwrap_or(root.to_owned());
        let identity = json!([start.place.project.or_empty(), repository.to_string_lossy()]);
        let note = format!("{NOTE_PREFIX}{}", self.hash(&identity));
        let saved = writer.note(&note)?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut memory: Memory = saved.unwrap_or_default();
        memory.project = start.place.project.or_empty().to_owned();
        let checkout = self.hash(&json!(root.to_string_lossy()));
        let mut own = memory.take(&checkout);

        let (mut changes, mut is_shared, mut in_force) = (Vec::new(), false, Vec::new());
        for (key, group) in self.groups(root, cwd) {
            // A file that is half written, or unreadable, is taken to be as it was.
            if let Ok(items) = self.items_of(&group) {
                let of_group = memory.changes(&key, own.get(&key), &items);
                is_shared |= group.is_shared && !of_group.is_empty();
                changes.extend(of_group);
                own.insert(key.clone(), items);
            }
            in_force.extend(own.get(&key).cloned().unwrap_or_default());
        }
        in_force.sort();
        start.details.set(Field::Setup, self.hash(&json!(in_force)));
        memory.keep(checkout, own);
        writer.set_note(&note, &serde_json::to_vec(&memory)?)?;
        Ok((!changes.is_empty()).then(|| self.mark(start, changes, is_shared)))
    }

    fn hash(&self, value: &serde_json::Value) -> String {
        self.classifier.fingerprint("setup", value)
    }

    /// An agent reads the files of each folder from the checkout's root down to where it works.
    fn groups(&self, root: &Path, cwd: &Path) -> BTreeMap<String, Group> {
        let mut groups: BTreeMap<String, Group> = BTreeMap::new();
        for folder in cwd.ancestors().take_while(|folder| folder.starts_with(root)) {
            let others = AGENTS.iter().filter(|other| other.tool != self.agent.tool);
            let of_others = others.flat_map(|other| (other.sources.of_project)(folder));
            let of_others: Vec<_> = of_others.map(|source| source.path).collect();
            for source in without_aliases(self.folders.sources(self.agent, Some(folder))) {
                let in_checkout = source.path.strip_prefix(root).ok();
                let key = match (source.reach, in_checkout) {
                    (Reach::User, _) if folder != root => continue,
                    (Reach::User, _) => json!(["user", self.agent.tool]),
                    (Reach::Project, Some(path)) => json!(["file", path.to_string_lossy()]),
                    (Reach::Project, None) => json!([self.agent.tool, folder.to_string_lossy()]),
                };
                let group = groups.entry(self.hash(&key)).or_default();
                group.is_shared |=
                    of_others.contains(&source.path) || source.path == folder.join(SHARED_SKILLS);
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
                // Files in different subfolders can have one name.
                let hash = items.entry(description).or_default();
                *hash = self.hash(&json!([hash, item.hash.to_string()]));
            }
        }
        Ok(items)
    }

    fn mark(&self, start: &Note, mut changes: Vec<String>, is_shared: bool) -> Record {
        changes.sort();
        let listed = |count: usize| match changes.len().saturating_sub(count) {
            0 => changes.join(", "),
            rest => format!("{} and {rest} more", changes[..count].join(", ")),
        };
        let mut mark = Record::new(event_type::MARK, RecordSource::Derived, start.place.time);
        mark.set(Field::EventId, EventId::derived(&["mark", &start.event_key()]));
        mark.set_some(Field::Project, start.place.project.as_deref());
        mark.set(Field::Setup, start.details.str(Field::Setup));
        mark.set_some(Field::AgentTool, (!is_shared).then_some(self.agent.tool));
        mark.set(Field::Label, listed(1));
        mark.set(
            Field::Message,
            format!("Since the project's last session: {}.", listed(NAMED_CHANGES)),
        );
        mark
    }
}

/// One file of instructions is often a link to another, and an edit to both is one change.
fn without_aliases(mut sources: Vec<Source>) -> Vec<Source> {
    let real_files = sources.iter().filter(|source| !source.path.is_symlink());
    let real_paths: Vec<_> =
        real_files.filter_map(|source| source.path.canonicalize().ok()).collect();
    let is_alias = |path: &Path| {
        path.is_symlink() && path.canonicalize().is_ok_and(|target| real_paths.contains(&target))
    };
    sources.retain(|source| !is_alias(&source.path));
    sources
}

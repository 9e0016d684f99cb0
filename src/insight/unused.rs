//! Lists the MCP servers, skills and subagents that are set up and that no stored session has used.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::figures::Combinations;
use crate::agents::kit::inventory::{self, Item, Reach};
use crate::agents::{self, AGENTS, UserFolders};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Field, Filter, Record};
use crate::store::{Kind, Store};

const USES: &[Field] = &[
    Field::AgentTool,
    Field::Project,
    Field::McpServer,
    Field::Skill,
    Field::SubagentType,
    Field::InSubagentType,
];

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Unused {
    /// The project whose own settings were read, beside the user's.
    pub project: Option<String>,
    pub unused: Vec<Unneeded>,
    /// How many others are set up and were used.
    pub used: usize,
    /// How many are set up only where no session has run, so that nothing can be said of them.
    pub not_judged: usize,
    /// The time of the first work that was looked at.
    pub since: Option<String>,
    /// Settings that could not be read, whose items are missing.
    pub unreadable: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Unneeded {
    pub kind: inventory::Kind,
    pub name: String,
    /// The agents that have it, and have had sessions.
    pub agent_tools: Vec<&'static str>,
    pub scope: Reach,
    /// The file that defines it.
    pub path: String,
    /// How many sessions could have used it.
    pub sessions: usize,
}

/// What the stored work has used.
#[derive(Default)]
struct Uses {
    /// Each combination of agent, project and names that some record has.
    combinations: Vec<Record>,
    /// Each session's key with the number of a combination that it has.
    sessions: HashSet<(usize, i64)>,
    first: Option<Nanos>,
}

impl Uses {
    fn read(store: &Store, filter: &Filter) -> Result<Uses> {
        let mut uses = Uses::default();
        let mut combinations = Combinations::new(USES);
        store.scan(filter, &[Kind::Call, Kind::Request, Kind::Milestone], &[], |entry| {
            let (combination, _) = combinations.place(entry);
            uses.sessions.extend(entry.session.map(|session| (combination, session)));
            uses.first.get_or_insert(entry.time);
        })?;
        Ok(Uses { combinations: combinations.values, ..uses })
    }

    /// `project` is `None` for all projects.
    fn within(&self, agent_tool: &str, project: Option<&str>) -> Evidence {
        let is_within = |work: &Record| {
            work.str(Field::AgentTool) == agent_tool
                && project.is_none_or(|project| work.str(Field::Project) == project)
        };
        let mut names = HashSet::default();
        for work in self.combinations.iter().filter(|work| is_within(work)) {
            for (kind, field) in [
                (inventory::Kind::McpServer, Field::McpServer),
                (inventory::Kind::Skill, Field::Skill),
                (inventory::Kind::Subagent, Field::SubagentType),
                (inventory::Kind::Subagent, Field::InSubagentType),
            ] {
                names.extend(work.text(field).map(|name| (kind, spelling(name))));
            }
        }
        let own = self.sessions.iter().filter(|(place, _)| is_within(&self.combinations[*place]));
        let sessions: HashSet<i64> = own.map(|(_, session)| *session).collect();
        Evidence { names, sessions: sessions.len() }
    }
}

/// What one agent has used, in one project or in all.
struct Evidence {
    names: HashSet<(inventory::Kind, String)>,
    sessions: usize,
}

impl Evidence {
    fn has_used(&self, item: &Item) -> bool {
        // An agent can leave out a plugin's name where that is not ambiguous.
        let last_part = item.name.rsplit(':').next();
        let names = [Some(item.name.as_str()), item.other_name.as_deref(), last_part];
        names.into_iter().flatten().any(|name| self.names.contains(&(item.kind, spelling(name))))
    }
}

/// Inside a tool's name, agents replace all but a server's letters and digits.
fn spelling(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "_")
}

/// `checkout` is the root of the project whose own settings count beside the user's.
pub fn unused(
    store: &Store,
    filter: &Filter,
    checkout: Option<&Path>,
    folders: &UserFolders,
) -> Result<Unused> {
    let uses = Uses::read(store, filter)?;
    let project = checkout.map(|root| agents::projects().of(&root.to_string_lossy(), None));
    let mut answer = Unused { since: uses.first.map(time::to_rfc3339), ..Unused::default() };
    // Several agents can share one file, which is in use if any of them has used it.
    let mut items: BTreeMap<_, (Unneeded, bool)> = BTreeMap::new();
    for agent in AGENTS {
        let [anywhere, in_project] =
            [None, project.as_deref()].map(|it| uses.within(agent.tool, it));
        let sources =
            [folders.sources(agent, checkout), folders.borrowed_sources(agent, checkout)].concat();
        for source in sources.iter().filter(|it| it.layout != inventory::Layout::Instructions) {
            let evidence = if source.reach == Reach::User { &anywhere } else { &in_project };
            let found = source.items().unwrap_or_else(|error| {
                answer.unreadable.push(format!("{error:#}"));
                Vec::new()
            });
            for item in found {
                // One agent's folder is often a link to another's.
                let file = item.path.canonicalize().unwrap_or(item.path.clone());
                let key = (item.kind, item.name.clone(), file);
                let (unneeded, is_used) =
                    items.entry(key).or_insert_with(|| (Unneeded::of(&item, source.reach), false));
                *is_used |= evidence.has_used(&item);
                if evidence.sessions > 0 && !unneeded.agent_tools.contains(&agent.tool) {
                    unneeded.agent_tools.push(agent.tool);
                    unneeded.sessions += evidence.sessions;
                }
            }
        }
    }
    for (unneeded, is_used) in items.into_values() {
        match unneeded.sessions {
            _ if is_used => answer.used += 1,
            0 => answer.not_judged += 1,
            _ => answer.unused.push(unneeded),
        }
    }
    answer.unreadable.sort();
    answer.unreadable.dedup();
    Ok(Unused { project, ..answer })
}

impl Unneeded {
    fn of(item: &Item, scope: Reach) -> Unneeded {
        Unneeded {
            kind: item.kind,
            name: item.name.clone(),
            agent_tools: Vec::new(),
            scope,
            path: item.path.to_string_lossy().into_owned(),
            sessions: 0,
        }
    }
}

//! Lists what an agent is set up with: instructions, skills, subagents and MCP servers.
//!
//! An agent's description says where they are. Only names and hashes leave this module.

mod files;
mod servers;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Instructions,
    McpServer,
    Skill,
    Subagent,
}

impl Kind {
    /// What one of this kind is called in a sentence.
    pub fn describe(self, name: &str) -> String {
        match self {
            Kind::Instructions => name.to_owned(),
            Kind::McpServer => format!("MCP server {name}"),
            Kind::Skill => format!("skill {name}"),
            Kind::Subagent => format!("subagent {name}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// It is in force in every project of this user.
    User,
    Project,
}

/// How a file or a folder holds its items.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// One file of instructions, or a folder of them.
    Instructions,
    /// A folder with a folder for each skill, which holds its `SKILL.md`.
    Skills,
    /// A folder with a file for each skill that is typed after a slash.
    Commands,
    /// A folder with a file for each subagent.
    Subagents,
    /// A JSON or TOML file, in which these keys lead to a table of servers by name.
    Servers(Vec<String>),
}

impl Layout {
    pub fn servers(keys: &[&str]) -> Layout {
        Layout::Servers(keys.iter().map(|key| (*key).to_owned()).collect())
    }
}

/// A place in which an agent looks. It need not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    pub layout: Layout,
    pub reach: Reach,
    /// What the agent puts before the names of its items, such as a plugin's name.
    pub prefix: String,
    /// The names of the items that another setting has switched off.
    pub switched_off: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub kind: Kind,
    pub name: String,
    /// Another name under which an agent may report its use.
    pub other_name: Option<String>,
    /// The file that defines it.
    pub path: PathBuf,
    /// It changes when the item does.
    pub hash: blake3::Hash,
}

/// The sources below one folder, each given by its path from there.
pub fn sources_in(folder: &Path, reach: Reach, entries: &[(&str, Layout)]) -> Vec<Source> {
    let source = |(path, layout): &(&str, Layout)| Source {
        path: folder.join(path),
        layout: layout.clone(),
        reach,
        prefix: String::new(),
        switched_off: Vec::new(),
    };
    entries.iter().map(source).collect()
}

impl Source {
    /// A source that does not exist has no items. One that cannot be read is an error, because it
    /// may have some.
    pub fn items(&self) -> anyhow::Result<Vec<Item>> {
        let mut items = match &self.layout {
            Layout::Instructions => files::instructions(&self.path),
            Layout::Skills => files::skills(&self.path),
            Layout::Commands => files::definitions(&self.path, Kind::Skill),
            Layout::Subagents => files::definitions(&self.path, Kind::Subagent),
            Layout::Servers(keys) => servers::in_file(&self.path, keys),
        }?;
        items.retain(|item| !self.switched_off.contains(&item.name));
        for item in &mut items {
            item.name.insert_str(0, &self.prefix);
        }
        Ok(items)
    }
}

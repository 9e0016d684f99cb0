//! Wires hooktel into the agents' settings files, takes it out again, and reads what is there.

mod dialect;
mod guard;
pub mod hooks;
mod plan;
pub mod versions;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use plan::{Added, Change, InstallRecord, Plan};

use super::Agent;
use crate::platform;

pub struct Wiring {
    /// The variable that moves the agent's settings folder, and the folder's usual name.
    pub folder_variable: &'static str,
    pub folder_name: &'static str,
    /// The events that are safe to observe.
    pub events: &'static [&'static str],
    /// The events of the old versions that refuse a settings file which names any other.
    pub strict_versions: Option<versions::StrictVersions>,
    pub(super) hook_timeout_seconds: u32,
    pub(super) reads_byte_order_mark: bool,
    /// Other agents run these hooks too, and may block a call if one fails. So a command that was
    /// installed without the guard gets it.
    pub needs_guard: bool,
    pub hooks_file: fn(&Places, Scope) -> PathBuf,
    /// Everything but the hooks, which all agents take in one format.
    pub(super) wire: fn(&Places, &Options, &mut Plan) -> Result<()>,
    pub(super) unwire: fn(&Places, &mut Plan) -> Result<()>,
    pub inspect: fn(&Places) -> Inspection,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scope {
    /// Every project of this user
    User,
    /// This project, in a file that is checked in
    Project,
    /// This project, in a file that you keep out of Git. Codex has no such file, and takes the project's
    Local,
}

impl Scope {
    pub const ALL: [Scope; 3] = [Scope::User, Scope::Project, Scope::Local];
}

/// Where one agent's settings are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Places {
    pub user: PathBuf,
    /// The user's folder was moved by the agent's variable.
    pub moved: bool,
    pub project: PathBuf,
}

impl Places {
    pub fn of(agent: &Agent) -> Result<Places> {
        let chosen =
            std::env::var_os(agent.wiring.folder_variable).filter(|folder| !folder.is_empty());
        let usual = || Some(platform::user_home()?.join(agent.wiring.folder_name));
        let user = chosen
            .clone()
            .map(PathBuf::from)
            .or_else(usual)
            .context("cannot tell where your home folder is; set HOME")?;
        Ok(Places {
            user: std::path::absolute(user)?,
            moved: chosen.is_some(),
            project: project_root()?,
        })
    }
}

/// The repository around the working directory, else the directory itself.
pub fn project_root() -> Result<PathBuf> {
    let here = std::env::current_dir()
        .context("cannot tell the working directory; it may have been deleted")?;
    Ok(here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned())
}

/// What `init` was asked for.
pub struct Options {
    pub program: String,
    /// `--home DIR`, if one was given.
    pub home_arguments: Vec<String>,
    pub scope: Scope,
    pub native: Option<NativeTarget>,
    pub mcp: bool,
    /// The version of the agent that will read the settings, if it is known.
    pub agent_version: Option<String>,
}

pub struct NativeTarget {
    pub url: String,
    pub token: Option<String>,
}

impl Options {
    pub fn arguments(&self, command: &[&str]) -> Vec<String> {
        command
            .iter()
            .map(|word| word.to_string())
            .chain(self.home_arguments.iter().cloned())
            .collect()
    }
}

#[derive(Debug, Default)]
pub struct Inspection {
    pub hooks: Vec<hooks::Installed>,
    /// Settings that keep every hook from running, each with its fix.
    pub obstacles: Vec<(String, String)>,
    /// Where the agent sends its own logs, and the headers that go with them.
    pub native: Option<(String, String)>,
}

/// Whether a program's path is that of some hooktel, this one or another.
pub fn is_hooktel(program: &str) -> bool {
    let path = Path::new(program);
    // `hooktel-0.1.0` is a release, and `hooktel-toast.sh` is someone's script.
    let script = path
        .extension()
        .is_some_and(|end| end.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic));
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("hooktel")) && !script
        || std::env::current_exe().is_ok_and(|own| own == path)
}

/// If `words` run `hooktel COMMAND`, the arguments among them that `init` does not write.
pub fn extra_arguments(words: &[String], command: &str) -> Option<Vec<String>> {
    let mut rest = words.iter();
    rest.next().filter(|program| is_hooktel(program))?;
    let (mut extra, mut named) = (Vec::new(), false);
    while let Some(word) = rest.next() {
        match word.as_str() {
            "--home" | "--agent" => _ = rest.next(),
            "--source-app" => extra.extend([word].into_iter().chain(rest.next()).cloned()),
            _ if word.starts_with("--home=") || word.starts_with("--agent=") => {}
            _ if named || word.starts_with('-') => extra.push(word.clone()),
            _ if word == command => named = true,
            _ => return None,
        }
    }
    named.then_some(extra)
}

pub fn install(agent: &Agent, places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    let words =
        [vec![options.program.clone()], options.arguments(&["hook", "--agent", agent.flag])]
            .concat();
    let command = platform::quote(&words)?;
    let file = (agent.wiring.hooks_file)(places, options.scope);
    let version = options.agent_version.as_deref();
    let events = agent.wiring.events_of(version);
    let mut wrapped = Vec::new();
    plan.edit_json(&file, |settings, _| {
        wrapped = hooks::wrapped(settings);
        hooks::remove_from(settings, |event| agent.wiring.is_refused(event, version));
        hooks::register(settings, &agent.wiring, &events, &command)
    })?;
    versions::add_notes(agent, options, plan);
    plan.note_if_ignored(&file, agent);
    if !wrapped.is_empty() {
        plan.note(format!(
            "A command of yours in {} also runs `hooktel hook`, so {} would be captured twice. Take it out of yours.",
            file.display(),
            wrapped.join(", ")
        ));
    }
    if agent.wiring.needs_guard {
        guard_other_copies(agent, places, &command, plan)?;
    }
    let installed = (agent.wiring.inspect)(places).hooks;
    let elsewhere =
        installed.into_iter().find(|hook| hook.file != file && hook.unguarded() != command);
    if let Some(other) = elsewhere {
        plan.note(format!(
            "{} also runs a hooktel hook, so events would be captured twice. Remove one.",
            other.file.display()
        ));
    }
    plan.remember(agent, places);
    (agent.wiring.wire)(places, options, plan)
}

/// An agent runs a command once however many of its files name it, but only if the text is the
/// same in each. So the guard goes on every copy at once, in every project that `init` has wired.
fn guard_other_copies(agent: &Agent, here: &Places, command: &str, plan: &mut Plan) -> Result<()> {
    let mut wired = plan.places_of(agent);
    wired.push(here.clone());
    let mut files = BTreeSet::new();
    for places in &wired {
        let own_files = Scope::ALL.map(|scope| (agent.wiring.hooks_file)(places, scope));
        for hook in (agent.wiring.inspect)(places).hooks {
            if !hook.is_guarded() && hook.unguarded() == command && own_files.contains(&hook.file) {
                files.insert(hook.file);
            }
        }
    }
    for file in files {
        plan.edit_json(&file, |settings, _| {
            hooks::add_guards(settings, command);
            Ok(())
        })?;
    }
    Ok(())
}

pub fn uninstall(agent: &Agent, places: &Places, plan: &mut Plan) -> Result<()> {
    for scope in Scope::ALL {
        plan.undo_json(&(agent.wiring.hooks_file)(places, scope), |settings, _| {
            hooks::remove(settings)
        })?;
    }
    plan.forget(agent, places);
    (agent.wiring.unwire)(places, plan)
}

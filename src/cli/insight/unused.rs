//! Runs the command `unused`.

use anyhow::Result;
use clap::Args;

use crate::agents::UserFolders;
use crate::agents::kit::install::{InstallRecord, project_root};
use crate::cli::Selection;
use crate::cli::output::{self, Left, Right, local, prose, say};
use crate::insight::{self, unused};
use crate::store::control;
use crate::system::home::Home;

#[derive(Args)]
#[command(after_help = "\
It reads your own settings and those of the project that you are in, and looks at all stored sessions
unless --since is given.

Examples:
  hooktel unused
  hooktel unused --since 14d --json")]
pub struct Unused {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Unused {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let filter = insight::resolve(&store, self.selection.into())?;
        let folders = UserFolders::of_shell(&InstallRecord::load(home));
        let answer = unused::unused(&store, &filter, Some(&project_root()?), &folders)?;
        if self.json {
            return output::json(&answer);
        }
        match &answer.since {
            Some(since) => print_unused(&answer, since)?,
            None if store.first_id()?.is_none() => output::line(insight::EMPTY_STORE)?,
            None => say!("No session matches, so nothing can be called unused.")?,
        }
        answer.unreadable.iter().try_for_each(|cause| prose!("Left out: {cause}"))
    }
}

fn print_unused(answer: &unused::Unused, since: &str) -> Result<()> {
    if !answer.unused.is_empty() {
        let mut rows =
            vec![["never used", "agent", "sessions", "set up in"].map(str::to_owned).to_vec()];
        rows.extend(answer.unused.iter().map(|item| {
            let name = item.kind.describe(&item.name);
            vec![name, item.agent_tools.join(", "), item.sessions.to_string(), item.path.clone()]
        }));
        output::table("", &[Left, Left, Right, Left], &rows)?;
        say!("")?;
    }
    if answer.unused.len() + answer.used + answer.not_judged == 0 {
        return prose!("No MCP server, skill or subagent is set up for you or for this project.");
    }
    prose!(
        "Of the MCP servers, skills and subagents set up for you and for the project {}, {} of {} went unused since {}.",
        answer.project.as_deref().unwrap_or_default(),
        answer.unused.len(),
        answer.unused.len() + answer.used,
        local(since)
    )?;
    if answer.not_judged > 0 {
        prose!(
            "Not counted: {} of an agent or a project that has had no session.",
            answer.not_judged
        )?;
    }
    Ok(())
}

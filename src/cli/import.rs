//! Runs the command `import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::help;
use super::output::{self, counted, say};
use crate::agents::{AGENTS, Agent};
use crate::daemon::import;
use crate::model::record::moment::parse_moment;
use crate::model::record::time::Nanos;
use crate::store::control;
use crate::system::home::Home;

#[derive(Args)]
#[command(after_help = help::IMPORT)]
pub struct Import {
    /// Only this agent's transcripts
    #[arg(long, value_parser = super::agent_parser())]
    agent: Option<&'static Agent>,
    /// Only sessions with a file written to since this time
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    since: Option<Nanos>,
    /// Files or folders to read instead of the agent's own; needs --agent
    #[arg(requires = "agent")]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Import {
    pub fn run(self, home: &Home) -> Result<()> {
        for path in &self.paths {
            ensure!(path.exists(), "there is no {}", path.display());
        }
        control::migrate(home)?;
        let (mut found, mut own_places) = (import::Found::default(), Vec::new());
        for agent in self.agent.map_or_else(|| AGENTS.to_vec(), |agent| vec![agent]) {
            if self.paths.is_empty() {
                let places = agent.history_folders(&agent.recipe.places()?);
                places.iter().for_each(|place| found.look_in(agent, place));
                own_places.push((agent, places));
            }
            self.paths.iter().for_each(|path| found.look_in(agent, path));
        }
        let import::Found { transcripts, unread, .. } = found;
        let heads: Vec<_> = transcripts.iter().map(|it| it.head.clone()).collect();
        let families = import::families(transcripts, self.since);
        let style = ProgressStyle::with_template(
            "{bar:40} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left",
        )?;
        let bar =
            ProgressBar::new(families.iter().flatten().map(|it| it.bytes).sum()).with_style(style);
        let summary = import::import(home, &families, &heads, &|bytes| bar.set_position(bytes));
        bar.finish_and_clear();
        let mut summary = summary?;
        unread.into_iter().for_each(|unread| summary.note(unread));
        import::keep_unread(home, &own_places, &summary.troubles)?;
        if self.json { output::json(&summary) } else { print(&summary) }
    }
}

fn print(summary: &import::Summary) -> Result<()> {
    for import::Unread { path, trouble, .. } in &summary.troubles {
        let how_much = if trouble.is_of_a_row() { "some of " } else { "" };
        eprintln!("hooktel: {how_much}{path:?} could not be read: {}", trouble.cause());
    }
    say!(
        "Read {} ({}) and added {}.",
        counted(summary.files, "file"),
        ByteSize(summary.bytes),
        counted(summary.records_added, "record")
    )?;
    let repairs = summary.records_corrected + summary.records_removed;
    if repairs > 0 {
        say!(
            "Of what was imported before, it corrected {} and removed {}.",
            counted(summary.records_corrected, "record"),
            summary.records_removed
        )?;
    }
    if summary.files_already_captured > 0 {
        say!(
            "From {} of sessions that hooks captured, it took only what they missed.",
            counted(summary.files_already_captured, "file")
        )?;
    }
    if summary.sessions_left_out > 0 {
        let sessions = counted(summary.sessions_left_out, "session");
        say!("It left out {sessions}, as [capture] in the config asks.")?;
    }
    if summary.sessions_forgotten > 0 {
        let sessions = counted(summary.sessions_forgotten, "session");
        say!("It skipped {sessions} that `hooktel forget` had deleted.")?;
    }
    if summary.store_is_full {
        say!("The oldest records did not fit in store.max_size. Raise that, and import again.")?;
    }
    if summary.rows_not_understood > 0 || summary.sessions_that_disagree > 0 {
        say!(
            "It did not understand {}, and differs from the agent's own totals in {}. `hooktel status` has the details.",
            counted(summary.rows_not_understood, "row"),
            counted(summary.sessions_that_disagree, "session")
        )?;
    }
    if summary.files == 0 && !summary.troubles.is_empty() {
        Ok(())
    } else if summary.files == 0 {
        let variables = AGENTS.iter().filter_map(|agent| agent.recipe.folder.variable());
        let variables = Vec::from_iter(variables).join(", ");
        say!("If an agent keeps them elsewhere, name the folder, or set one of {variables}.")
    } else if summary.records_added + repairs == 0 {
        say!("Nothing was new: these were read before, or are not this agent's transcripts.")
    } else {
        say!("Next: `hooktel report` or `hooktel findings`.")
    }
}

//! Runs the command `import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::help;
use super::output::{self, counted, say};
use crate::agents::kit::install::project_root;
use crate::agents::{AGENTS, Agent, HistoryPlaces};
use crate::daemon::import::{self, ChosenBy, Mode, Progress, Source, Summary, Unread, Wanted};
use crate::model::record::moment::parse_moment;
use crate::model::record::time::Nanos;
use crate::store::control;
use crate::system::config::Config;
use crate::system::home::Home;

const WORTH_A_BAR: ByteSize = ByteSize::mib(16);

#[derive(Args)]
#[command(after_help = help::IMPORT)]
pub struct Import {
    /// Only this agent's transcripts
    #[arg(long, value_parser = super::agent_parser())]
    agent: Option<&'static Agent>,
    /// Only sessions with a file written to since this time
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    since: Option<Nanos>,
    /// Also read the files that have not changed since the last import
    #[arg(long)]
    reread: bool,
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
        let agents = self.agent.map_or_else(|| AGENTS.to_vec(), |agent| vec![agent]);
        let (known, project) = (HistoryPlaces::of_shell(home), project_root().ok());
        if Config::load(home)?.import.auto {
            known.save(home)?;
        }
        let source_of = |agent| match self.paths.is_empty() {
            true => Source {
                agent,
                places: known.of(agent, project.as_deref()),
                chosen_by: ChosenBy::Agent,
            },
            false => Source { agent, places: self.paths.clone(), chosen_by: ChosenBy::User },
        };
        let sources = agents.into_iter().map(source_of).collect();
        let wanted =
            Wanted { sources, since: self.since, reads_all: self.reread, mode: Mode::Asked };
        let summary = with_progress(|progress| import::import(home, &wanted, progress))?;
        if self.json {
            return output::json(&summary);
        }
        print(&summary)?;
        self.print_advice(&summary)
    }

    fn print_advice(&self, summary: &Summary) -> Result<()> {
        let changes = summary.records_added + summary.records_corrected + summary.records_removed;
        let has_found_none = summary.files + summary.files_unchanged == 0;
        if changes > 0 {
            say!("Next: `hooktel` or `hooktel findings`.")
        } else if has_found_none && !summary.troubles.is_empty() {
            Ok(())
        } else if has_found_none && self.since.is_some() {
            say!("No history was found that has been written to since then.")
        } else if has_found_none {
            let variables = AGENTS.iter().filter_map(|agent| agent.recipe.folder.variable());
            let variables = Vec::from_iter(variables).join(", ");
            say!("If an agent keeps them elsewhere, name the folder, or set one of {variables}.")
        } else if self.paths.is_empty() || summary.files == 0 {
            say!("Nothing was new.")
        } else {
            say!("Nothing was new: these were read before, or are not this agent's transcripts.")
        }
    }
}

pub type ShowProgress<'a> = &'a dyn Fn(Progress);

/// Shows a bar on a terminal, if there is enough to read.
pub fn with_progress<T>(read: impl FnOnce(ShowProgress) -> Result<T>) -> Result<T> {
    let template = "Reading history {bar:30} {bytes}/{total_bytes}  {eta} left";
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?);
    let result = read(&|Progress { done, total }| {
        if total >= WORTH_A_BAR.as_u64() {
            bar.set_length(total);
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}

fn print(summary: &Summary) -> Result<()> {
    for Unread { path, trouble, .. } in &summary.troubles {
        let how_much = if trouble.is_of_a_row() { "some of " } else { "" };
        eprintln!("hooktel: {how_much}{path:?} could not be read: {}", trouble.cause());
    }
    say!(
        "Read {} ({}) and added {}.",
        counted(summary.files, "file"),
        ByteSize(summary.bytes),
        counted(summary.records_added, "record")
    )?;
    if summary.files_unchanged > 0 {
        say!("It skipped {} that had not changed.", counted(summary.files_unchanged, "file"))?;
    }
    let tally = summary.tally;
    let repairs = summary.records_corrected + summary.records_removed;
    if repairs > 0 {
        say!(
            "Of what was imported before, it corrected {} and removed {}.",
            counted(summary.records_corrected, "record"),
            summary.records_removed
        )?;
    }
    if tally.files_already_captured > 0 {
        say!(
            "From {} of sessions that hooks captured, it took only what they missed.",
            counted(tally.files_already_captured, "file")
        )?;
    }
    if tally.sessions_left_out > 0 {
        let sessions = counted(tally.sessions_left_out, "session");
        say!("It left out {sessions}, as [capture] in the config asks.")?;
    }
    if tally.sessions_forgotten > 0 {
        let sessions = counted(tally.sessions_forgotten, "session");
        say!("It skipped {sessions} that `hooktel forget` had deleted.")?;
    }
    if summary.store_is_full {
        say!("The oldest records did not fit in store.max_size. Raise that, and import again.")?;
    }
    if tally.rows_not_understood > 0 {
        let rows = counted(tally.rows_not_understood, "row");
        say!("It did not understand {rows}. `hooktel status` has the details.")?;
    }
    if tally.sessions_that_disagree > 0 {
        let sessions = counted(tally.sessions_that_disagree, "session");
        say!(
            "It differs from the agent's own totals in {sessions}. `hooktel status` has the details."
        )?;
    }
    Ok(())
}

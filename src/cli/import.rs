//! `import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, counted, say};
use crate::agents::settings::Places;
use crate::agents::{AGENTS, Agent};
use crate::home::Home;
use crate::import;
use crate::record::time::{Nanos, parse_moment};

#[derive(Args)]
#[command(after_help = "\
Imported history stays on this machine. Sessions that hooks captured are left alone.

Examples:
  hooktel import
  hooktel import --agent codex --since 7d
  hooktel import --agent claude-code ./saved-transcripts")]
pub struct Import {
    /// Only this agent's transcripts
    #[arg(long, value_parser = super::agent_parser())]
    agent: Option<&'static Agent>,
    /// Only files written to since this time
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
        let mut transcripts = Vec::new();
        for agent in self.agent.map_or_else(|| AGENTS.to_vec(), |agent| vec![agent]) {
            let own = || {
                Places::of(agent).map(|places| {
                    agent.transcript_folders.iter().map(|folder| places.user.join(folder)).collect()
                })
            };
            let folders: Vec<PathBuf> =
                if self.paths.is_empty() { own()? } else { self.paths.clone() };
            transcripts.extend(
                folders.iter().flat_map(|folder| import::discover(agent, folder, self.since)),
            );
        }
        let style = ProgressStyle::with_template(
            "{bar:40} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left",
        )?;
        let bar = ProgressBar::new(transcripts.iter().map(|it| it.bytes).sum()).with_style(style);
        let summary = import::import(home, &transcripts, &|bytes| bar.set_position(bytes));
        bar.finish_and_clear();
        let summary = summary?;
        if self.json {
            return output::json(&summary);
        }
        summary
            .files_with_trouble
            .iter()
            .for_each(|path| eprintln!("hooktel: some of {path:?} could not be read"));
        say!(
            "Read {} ({}) and added {}.",
            counted(summary.files, "file"),
            ByteSize(summary.bytes),
            counted(summary.records_added, "record")
        )?;
        if summary.files_already_captured > 0 {
            say!(
                "{} belong to sessions that hooks captured, and were left alone.",
                summary.files_already_captured
            )?;
        }
        say!(
            "{}",
            if summary.files == 0 {
                "If the agents keep theirs elsewhere, set CLAUDE_CONFIG_DIR or CODEX_HOME."
            } else if summary.records_added == 0 {
                "Nothing was new: these were read before, or are not this agent's transcripts."
            } else {
                "Next: `hooktel report` or `hooktel findings`."
            }
        )
    }
}

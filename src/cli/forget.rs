//! Runs the command `forget`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use serde::Serialize;

use super::output::{self, counted, say};
use crate::agents;
use crate::agents::kit::install::{self, InstallRecord};
use crate::enrich::redact::printable;
use crate::model::record::Field;
use crate::model::record::moment::parse_moment;
use crate::model::record::time::{self, Nanos};
use crate::store::control::{self, Request};
use crate::store::{Extent, Store, Subject, set_aside};
use crate::system::config::{Config, Signal};
use crate::system::home::Home;

/// The daemon rewrites the whole store before it answers.
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Args)]
#[command(
    group(ArgGroup::new("subject").required(true).args(["session", "project", "before"])),
    after_help = "\
It cannot delete from a backend, and it leaves the agents' own transcripts alone. `import` does not bring back what
was forgotten.

Examples:
  hooktel forget --session last
  hooktel forget --project acme
  hooktel forget --before 2026-10-01 --yes"
)]
pub struct Forget {
    /// One session: its id, a start of its id, or `last`
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// The sessions of a project, by the name that `hooktel sessions` shows
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// All that happened before this time: an age (30d), a day (monday), a date, or an RFC 3339 time
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    before: Option<Nanos>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    extent: Extent,
    /// Damaged stores that were set aside, which cannot be edited.
    not_searched: Vec<PathBuf>,
    /// The project's files that `init` has edited, and that `uninstall` can no longer find.
    still_wired: Vec<PathBuf>,
}

impl Forget {
    pub fn run(self, home: &Home) -> Result<()> {
        let daemon_state = control::ask(home, &Request::Sync, control::PATIENCE)?.daemon_state;
        if let Some(problem) = daemon_state.spool_problem() {
            bail!("nothing was deleted, because it would not be all: {problem}. Mend that first");
        }
        let store = control::open_store(home)?;
        let subject = self.subject(&store, &InstallRecord::load(home))?;
        let config = store.config.clone();
        if !self.yes {
            let extent = store.snapshot(|| store.extent_of(&store.select_to_forget(&subject)?))?;
            confirm(&subject, &extent, &config)?;
        }
        drop(store);

        let response = control::ask(home, &Request::Forget(subject.clone()), PATIENCE)?;
        let still_wired = match &subject {
            Subject::Project(name) => install::forget_project(home, name, &is_project(name))?,
            Subject::Session(_) | Subject::Before(_) => Vec::new(),
        };
        let not_searched = set_aside::list(&home.store_file());
        let outcome = Outcome { extent: response.forgotten, not_searched, still_wired };
        if self.json { output::json(&outcome) } else { print(&outcome, &config) }?;
        match response.daemon_state.rewrite_error {
            Some(error) => bail!(
                "the records are deleted, but their bytes may still be in the store's files: {error}. \
                 Mend that, and run this command again"
            ),
            None => Ok(()),
        }
    }

    /// A name that the store lacks is taken for a slip, unless an earlier `forget` is unfinished.
    fn subject(&self, store: &Store, installed: &InstallRecord) -> Result<Subject> {
        let is_unfinished = store.owes_rewrite()?;
        match (&self.session, &self.project, self.before) {
            (Some(wanted), ..) => match store.session(wanted)? {
                Some(session) => Ok(Subject::Session(session.session_id)),
                None if is_unfinished => Ok(Subject::Session(wanted.clone())),
                None => bail!("the store has no session {wanted:?}; `hooktel sessions` lists them"),
            },
            (_, Some(name), _) => {
                let is_installed =
                    installed.agents.iter().any(|(_, it)| is_project(name)(&it.project));
                ensure!(
                    is_unfinished
                        || is_installed
                        || store.values_of(Field::Project)?.contains(name),
                    "the store has no project {name:?}; `hooktel report --by project` lists them"
                );
                Ok(Subject::Project(name.clone()))
            }
            (.., Some(time)) => Ok(Subject::Before(time.min(time::now()))),
            (None, None, None) => bail!("give --session, --project or --before"),
        }
    }
}

fn is_project(name: &str) -> impl Fn(&Path) -> bool {
    move |root| agents::projects().of(&root.to_string_lossy(), None) == name
}

/// The question goes to standard error, so that `--json` prints nothing else.
fn confirm(subject: &Subject, extent: &Extent, config: &Config) -> Result<()> {
    let what = match subject {
        Subject::Session(id) => format!("session {id}"),
        Subject::Project(name) => format!("the project {name}"),
        Subject::Before(time) => format!("all before {}", time::to_local(*time)),
    };
    let mut lines = vec![format!("This deletes {what} from this machine: {}.", amount(extent))];
    lines.extend(what_backends_have(extent, config));
    eprint!("{}\nIt cannot be undone. Delete? [y/N] ", printable(&lines.join("\n")));
    std::io::stderr().flush()?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !answer.ends_with('\n') {
        eprintln!();
    }
    let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(agrees, "nothing was deleted; answer y, or give --yes");
    Ok(())
}

fn amount(extent: &Extent) -> String {
    let (records, sessions) =
        (counted(extent.records, "record"), counted(extent.sessions, "session"));
    match (extent.sessions, extent.sessions_in_part) {
        (0, 0) => records,
        (_, 0) => format!("{records} of {sessions}"),
        (0, in_part) => format!("{records} from a part of {}", counted(in_part, "session")),
        (_, in_part) => format!("{records} of {sessions} and of a part of {in_part} more"),
    }
}

/// The store knows an exporter by its name alone, and its address may have changed since.
fn what_backends_have(extent: &Extent, config: &Config) -> Vec<String> {
    let title = |name: &str| match config.export.get(name) {
        Some(exporter) => format!("The backend of the exporter {name} (now {})", exporter.endpoint),
        None => format!("The backend of the exporter {name}"),
    };
    let mut lines = Vec::new();
    for (name, sent) in &extent.already_sent {
        lines.push(match sent {
            0 => format!("{} has confirmed none of these records.", title(name)),
            _ => format!(
                "{} was already sent {sent} of these records, with any spans, metrics and native \
                 telemetry of theirs. hooktel cannot delete them there.",
                title(name)
            ),
        });
    }
    for (name, exporter) in &config.export {
        if exporter.signals.contains(&Signal::Metrics) && !extent.already_sent.contains_key(name) {
            lines.push(format!(
                "{} takes only metrics, whose labels may have names from these records.",
                title(name)
            ));
        }
    }
    if lines.is_empty() {
        lines.push("No backend was sent any of these records.".to_owned());
    }
    lines
}

fn print(outcome: &Outcome, config: &Config) -> Result<()> {
    say!("Deleted {}.", amount(&outcome.extent))?;
    what_backends_have(&outcome.extent, config).iter().try_for_each(|line| output::line(line))?;
    for path in &outcome.not_searched {
        say!("The damaged store {} may hold them too; delete it yourself.", path.display())?;
    }
    for path in &outcome.still_wired {
        say!(
            "{} keeps its hooks; only `hooktel uninstall` in that project finds them now.",
            path.display()
        )?;
    }
    say!("The agents' own transcripts were not touched, and `import` will skip what was deleted.")
}

//! Runs the commands `doctor` and `audit`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgGroup, Args};

use super::WAITING;
use super::output::{self, ago, say};
use crate::health::outcome::Expectation;
use crate::health::verdict::{Evidence, Judgement, State, Verdict};
use crate::health::{self, Setup, audit, doctor};
use crate::model::record::moment::parse_moment;
use crate::model::record::time::Nanos;
use crate::store::control;
use crate::system::config::file;
use crate::system::home::Home;

#[derive(Args)]
struct Common {
    /// Give up on the pipeline after this long
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Hold the set-up to this manifest, not the project's or the user's
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Print JSON, which `audit --evidence` can replay
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  hooktel doctor\n  hooktel doctor --json --timeout 30s")]
pub struct Doctor {
    #[command(flatten)]
    common: Common,
}

impl Doctor {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        control::migrate(home)?;
        doctor::look_for_damage(home)?;
        let deadline = Instant::now() + self.common.timeout;
        let evidence =
            doctor::examine(&Setup::here(home, self.common.manifest)?, self.common.timeout)?;
        conclude(home, evidence, deadline, self.common.json)
    }
}

#[derive(Args)]
#[command(
    group(ArgGroup::new("basis").required(true).multiple(true).args(["expect_file", "expect_contains", "expect_command", "evidence"])),
    after_help = "\
Examples:
  hooktel audit --expect-file report.md
  hooktel audit --expect-contains CHANGELOG.md=1.2.0 --expect-command 'cargo test'
  hooktel audit --evidence saved.json --at now"
)]
pub struct Audit {
    /// The session's id, the start of it, or `last`
    #[arg(long, default_value = "last", value_name = "ID", value_parser = not_blank)]
    session: String,
    /// This file must exist; repeatable
    #[arg(long, value_name = "PATH", value_parser = PathBufValueParser::new().try_map(path_not_blank))]
    expect_file: Vec<PathBuf>,
    /// This file must contain this text; repeatable
    #[arg(long, value_name = "PATH=TEXT", value_parser = path_and_text)]
    expect_contains: Vec<Expectation>,
    /// This shell command must exit 0; repeatable
    #[arg(long, value_name = "CMD", value_parser = not_blank)]
    expect_command: Vec<String>,
    /// How long each such command may run
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    command_timeout: Duration,
    /// Judge saved evidence instead of a run; - reads standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["session", "expect_file", "expect_contains", "expect_command"])]
    evidence: Option<PathBuf>,
    /// Judge the saved evidence by this time instead of its own
    #[arg(long, requires = "evidence", value_parser = parse_moment, value_name = "TIME")]
    at: Option<Nanos>,
    #[command(flatten)]
    common: Common,
}

/// An unset shell variable must not become a check that always passes.
fn not_blank(argument: &str) -> Result<String, &'static str> {
    if argument.trim().is_empty() { Err("it is blank") } else { Ok(argument.to_owned()) }
}

fn path_not_blank(path: PathBuf) -> Result<PathBuf, &'static str> {
    not_blank(&path.to_string_lossy())?;
    Ok(path)
}

fn path_and_text(argument: &str) -> Result<Expectation, &'static str> {
    let parts =
        argument.split_once('=').filter(|(path, text)| !path.is_empty() && !text.is_empty());
    parts
        .map(|(path, text)| Expectation::Contains(path.into(), text.to_owned()))
        .ok_or("expected PATH=TEXT")
}

impl Audit {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        if let Some(path) = &self.evidence {
            let text = if path.as_os_str() == "-" {
                std::io::read_to_string(std::io::stdin())?
            } else {
                file::read(path)?.with_context(|| format!("there is no {}", path.display()))?
            };
            let evidence: Evidence =
                serde_json::from_str(file::without_bom(&text)).with_context(|| {
                    format!("{} is not evidence as --json prints it", path.display())
                })?;
            let now = self.at.unwrap_or(evidence.checked_at);
            return show(&Judgement::of(evidence, now), now, self.common.json);
        }
        let files = self.expect_file.into_iter().map(Expectation::File);
        let expectations: Vec<_> = files
            .chain(self.expect_contains)
            .chain(self.expect_command.into_iter().map(Expectation::Command))
            .collect();
        control::migrate(home)?;
        let setup = Setup::here(home, self.common.manifest)?;
        let deadline = Instant::now() + self.common.timeout;
        conclude(
            home,
            audit::examine(
                &setup,
                &self.session,
                &expectations,
                self.common.timeout,
                self.command_timeout,
            )?,
            deadline,
            self.common.json,
        )
    }
}

fn conclude(home: &Home, evidence: Evidence, deadline: Instant, json: bool) -> Result<ExitCode> {
    if let Err(error) = health::keep_by(home, &evidence, deadline) {
        eprintln!("hooktel: this verdict was not stored: {error:#}");
    }
    let now = evidence.checked_at;
    show(&Judgement::of(evidence, now), now, json)
}

fn show(judgement: &Judgement, now: Nanos, json: bool) -> Result<ExitCode> {
    if json {
        output::json(judgement)?;
    } else {
        if let Some(next_steps) = judgement.evidence.next_steps() {
            say!("{next_steps}\n")?;
        }
        let receipts = &judgement.evidence.receipts;
        let width = receipts.iter().map(|receipt| receipt.name.len()).max().unwrap_or(0);
        for receipt in receipts {
            let state = match receipt.state {
                State::Ok => "ok",
                State::Failed => "FAILED",
                State::Unproven => "unproven",
            };
            say!(
                "{state:8}  {:width$}  {} ({})",
                receipt.name,
                receipt.evidence,
                ago(receipt.at, now)
            )?;
            let notes = [("does not prove ", &receipt.does_not_prove), ("fix: ", &receipt.fix)];
            notes
                .iter()
                .filter_map(|(label, note)| Some((label, note.as_ref()?)))
                .try_for_each(|(label, note)| say!("{:8}  {:width$}  {label}{note}", "", ""))?;
        }
        say!(
            "\n{} ({}): {}",
            judgement.verdict.name(),
            judgement.evidence.scope.name(),
            judgement.reason
        )?;
    }
    Ok(match judgement.verdict {
        Verdict::Healthy => ExitCode::SUCCESS,
        Verdict::Waiting => ExitCode::from(WAITING),
        _ => ExitCode::FAILURE,
    })
}

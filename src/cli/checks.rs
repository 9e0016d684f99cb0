//! Runs the commands `doctor` and `audit`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgGroup, Args};

use super::WAITING;
use super::output::{self, ago, prose, say};
use crate::health::outcome::Expectation;
use crate::health::verdict::{Evidence, Judgement, Receipt, State, Verdict};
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

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Json,
    Whole,
    BriefIfHealthy,
}

impl Common {
    fn form(&self, of_text: Form) -> Form {
        if self.json { Form::Json } else { of_text }
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  hooktel doctor\n  hooktel doctor --verbose\n  hooktel doctor --json --timeout 30s"
)]
pub struct Doctor {
    /// Show every receipt, also when all is well
    #[arg(long, short, conflicts_with = "json")]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

impl Doctor {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        control::migrate(home)?;
        doctor::look_for_damage(home)?;
        let deadline = Instant::now() + self.common.timeout;
        let form = self.common.form(if self.verbose { Form::Whole } else { Form::BriefIfHealthy });
        let evidence =
            doctor::examine(&Setup::here(home, self.common.manifest)?, self.common.timeout)?;
        conclude(home, evidence, deadline, form)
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
        let form = self.common.form(Form::Whole);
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
            return show(&Judgement::of(evidence, now), now, form);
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
            form,
        )
    }
}

fn conclude(home: &Home, evidence: Evidence, deadline: Instant, form: Form) -> Result<ExitCode> {
    if let Err(error) = health::keep_by(home, &evidence, deadline) {
        eprintln!("hooktel: this verdict was not stored: {error:#}");
    }
    let now = evidence.checked_at;
    show(&Judgement::of(evidence, now), now, form)
}

fn show(judgement: &Judgement, now: Nanos, form: Form) -> Result<ExitCode> {
    match (form, judgement.verdict) {
        (Form::Json, _) => output::json(judgement)?,
        (Form::BriefIfHealthy, Verdict::Healthy) => print_brief(judgement, now)?,
        _ => print_whole(judgement, now)?,
    }
    Ok(match judgement.verdict {
        Verdict::Healthy => ExitCode::SUCCESS,
        Verdict::Waiting => ExitCode::from(WAITING),
        _ => ExitCode::FAILURE,
    })
}

/// Shows only the receipts that leave something open, or that have advice.
fn print_brief(judgement: &Judgement, now: Nanos) -> Result<()> {
    let is_plain = |receipt: &&Receipt| receipt.state == State::Ok && receipt.fix.is_none();
    let (plain, notable): (Vec<_>, Vec<_>) = judgement.evidence.receipts.iter().partition(is_plain);
    print_receipts(&notable, now)?;
    print_verdict(judgement)?;
    let names = Vec::from_iter(plain.iter().map(|receipt| receipt.name.replace(": ", " ")));
    prose!("Passed: {}.", names.join(", "))?;
    prose!("`hooktel doctor --verbose` shows what each check saw.")
}

fn print_whole(judgement: &Judgement, now: Nanos) -> Result<()> {
    if let Some(next_steps) = judgement.evidence.next_steps() {
        prose!("{next_steps}\n")?;
    }
    print_receipts(&Vec::from_iter(&judgement.evidence.receipts), now)?;
    print_verdict(judgement)
}

fn print_receipts(receipts: &[&Receipt], now: Nanos) -> Result<()> {
    let Some(width) = receipts.iter().map(|receipt| receipt.name.len()).max() else {
        return Ok(());
    };
    let indent = format!("{:8}  {:width$}  ", "", "");
    for receipt in receipts {
        let state = match receipt.state {
            State::Ok => "ok",
            State::Failed => "FAILED",
            State::Unproven => "unproven",
        };
        let evidence = format!("{} ({})", receipt.evidence, ago(receipt.at, now));
        output::hanging(&format!("{state:8}  {:width$}  ", receipt.name), &evidence)?;
        if let Some(limit) = &receipt.does_not_prove {
            output::hanging(&indent, &format!("does not prove {limit}"))?;
        }
        if let Some(fix) = &receipt.fix {
            output::hanging(&indent, &format!("fix: {fix}"))?;
        }
    }
    say!("")
}

fn print_verdict(Judgement { verdict, reason, evidence }: &Judgement) -> Result<()> {
    prose!("{} ({}): {reason}", verdict.name(), evidence.scope.name())
}

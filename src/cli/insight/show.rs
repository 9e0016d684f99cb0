//! Runs the command `show`, and its shorter form `report --session`.

use anyhow::Result;
use clap::Args;

use super::anatomy::print_anatomy;
use super::code::{in_words, print_code};
use super::context::print_context;
use super::explanation::print_explanation;
use super::figures::{cost, print_gaps, tokens};
use super::sessions::describe_wait;
use crate::cli::output::{self, Left, Right, counted, money, prose, say, shortened};
use crate::insight::figures::Figures;
use crate::insight::replay::changes::{Changes, Edits};
use crate::insight::replay::retelling::{Retelling, Whereabouts, retell};
use crate::insight::replay::steps::{Step, StepKind};
use crate::insight::replay::{Replay, explanation};
use crate::insight::sessions::{Session, TurnChecks};
use crate::insight::transcripts::Transcripts;
use crate::model::event::PERSON;
use crate::model::record::TurnCheck;
use crate::model::record::time::{self, spoken};
use crate::store::control;
use crate::system::home::Home;

const NAME_WIDTH: usize = 16;
const CALL_WIDTH: usize = 100;

#[derive(Args)]
#[command(after_help = "Examples:\n  hooktel show last\n  hooktel show 5f2c9a1e --brief")]
pub struct Show {
    /// The session's id, the start of it, or `last`
    #[arg(default_value = "last")]
    session: String,
    /// Leave out the calls that succeeded, but for failed checks and risks
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let transcripts = Transcripts::open(home, &store.config);
        let retelling = store.snapshot(|| retell(&store, &transcripts, &self.session))?;
        if self.json {
            return output::json(&retelling);
        }
        let Retelling { mut replay, whereabouts } = retelling;
        if self.brief {
            replay.steps.retain(|step| !step.is_uneventful());
        }
        print_heading(&replay.session)?;
        whereabouts.text_note.as_deref().map_or(Ok(()), |note| prose!("{note}"))?;
        print_steps(&replay.steps)?;
        print_totals(&replay)?;
        print_risks(&replay.steps)?;
        print_anatomy(&replay.anatomy)?;
        print_context(&replay.context)?;
        print_changes(&replay.changes)?;
        print_code(&replay.code)?;
        print_gaps(&replay.session.figures)?;
        print_whereabouts(&whereabouts)
    }
}

/// Shows what went wrong in a session, and leaves its steps out.
pub fn explain(home: &Home, wanted: &str, json: bool) -> Result<()> {
    let store = control::open_store(home)?;
    let explanation = store.snapshot(|| explanation::explain(&store, wanted))?;
    if json { output::json(&explanation) } else { print_explanation(&explanation) }
}

fn print_heading(session: &Session) -> Result<()> {
    let names = [Some(&session.agent_tool), session.project.as_ref(), session.git_branch.as_ref()];
    let names: Vec<&str> = names.into_iter().flatten().map(String::as_str).collect();
    say!("Session {} ({}, {})", session.session_id, names.join(", "), session.state)?;
    session.title.as_deref().map_or(Ok(()), output::line)
}

fn print_whereabouts(Whereabouts { folder, resume, .. }: &Whereabouts) -> Result<()> {
    if folder.is_some() || resume.is_some() {
        say!("")?;
    }
    folder.iter().try_for_each(|folder| say!("Folder: {folder}"))?;
    resume.iter().try_for_each(|line| say!("Resume: {line}"))
}

fn said(step: &Step) -> String {
    // What a program sends in the user's name can be pages of markup.
    let is_whole_wanted = step.kind == StepKind::Reply || step.name.as_deref() == Some(PERSON);
    let text = step.text.as_deref().filter(|_| is_whole_wanted).or(step.summary.as_deref());
    let lines = text.unwrap_or_default().lines().flat_map(|line| line.split('\r'));
    Vec::from_iter(lines).join("\n")
}

fn print_steps(steps: &[Step]) -> Result<()> {
    let mut latest_day = String::new();
    for step in steps {
        let local = time::to_local(step.began);
        let (day, clock) = local.split_once(' ').unwrap_or_default();
        if day != latest_day {
            latest_day = day.to_owned();
            say!("\n{day}")?;
        } else if step.kind == StepKind::Prompt && step.in_subagent.is_none() {
            say!("")?;
        }
        let inside =
            step.in_subagent.as_ref().map(|name| format!("  [{name}] ")).unwrap_or_default();
        let text = format!("{}{}", describe(step).trim_end(), badges(step));
        // No later line may pass for a step of its own.
        let is_speech = matches!(step.kind, StepKind::Prompt | StepKind::Reply);
        let indent = if is_speech { format!("{:10}│ ", "") } else { " ".repeat(14) };
        let mut lead = format!("{clock}  {inside}");
        for line in text.split('\n') {
            output::line(&output::wrapped(line, &lead, &indent))?;
            lead.clone_from(&indent);
        }
        if let Some(cause) = step.error.as_ref().or(step.error_type.as_ref()) {
            output::hanging(&format!("{:14}→ ", ""), cause)?;
        }
    }
    Ok(())
}

fn badges(step: &Step) -> String {
    let check = step.check.as_ref().zip(step.check_outcome.as_ref());
    let badges = [
        check.map(|(kinds, outcome)| format!("{kinds} {outcome}")),
        step.risk.as_ref().map(|risks| format!("risk: {risks}")),
        step.correction.as_ref().map(|_| "correction".to_owned()),
    ];
    badges.into_iter().flatten().map(|badge| format!("  [{badge}]")).collect()
}

fn remark_on(turn_check: TurnCheck) -> &'static str {
    match turn_check {
        TurnCheck::Passed => " Its checks passed after its last edit.",
        TurnCheck::Failed => " A check was failing after its last edit.",
        TurnCheck::None => " No check followed its last edit.",
        TurnCheck::Unknown => " How its last checks went is not known.",
    }
}

fn describe(step: &Step) -> String {
    let name = step.name.as_deref().unwrap_or_default();
    let summary = step.summary.as_deref().unwrap_or_default();
    let outcome = step.outcome.as_deref();
    let duration = step.duration_ms.map(spoken);
    match step.kind {
        StepKind::Resumed => "The session was resumed.".to_owned(),
        StepKind::Prompt => format!("{name}: {}", said(step)),
        StepKind::Reply => format!("agent: {}", said(step)),
        StepKind::Skill => format!("  The skill {name} was typed."),
        StepKind::Question => format!("  The server {name} asked: {summary}"),
        StepKind::SubagentStarted => format!("  The subagent {name} started."),
        StepKind::SubagentEnded => {
            format!("  The subagent {name} ended ({}).", outcome.unwrap_or("ok"))
        }
        StepKind::FailedRequest => {
            format!("  A request to {} failed.", step.name.as_deref().unwrap_or("the model"))
        }
        StepKind::Compaction => "  The context was compacted.".to_owned(),
        StepKind::Call => {
            let waited =
                step.wait_ms.map(|millis| format!(" (waited {} for permission)", spoken(millis)));
            format!(
                "  {:7} {:>7}  {name:NAME_WIDTH$} {}{}",
                outcome.unwrap_or("open"),
                duration.unwrap_or_default(),
                shortened(summary, CALL_WIDTH),
                waited.unwrap_or_default()
            )
        }
        StepKind::TurnEnded => {
            let facts = [outcome.map(str::to_owned), duration, step.cost_usd.map(money)];
            let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
            let turn_check = step.turn_check.as_ref().and_then(|word| word.parse().ok());
            let fate = step.fate.and_then(in_words).map(|words| format!(" Its code {words}."));
            let remarks = turn_check.map_or("", remark_on).to_owned() + &fate.unwrap_or_default();
            format!("The turn ended: {facts}.{remarks}")
        }
    }
}

fn work(figures: &Figures) -> String {
    format!(
        "{} ({} failed), {}, {} tokens, cost {}",
        counted(figures.calls, "call"),
        figures.failures,
        counted(figures.requests, "model request"),
        tokens(figures),
        cost(figures)
    )
}

fn print_totals(replay: &Replay) -> Result<()> {
    let session = &replay.session;
    if let Some(wait) = &session.waits_for {
        prose!("\nIt {}", describe_wait(wait))?;
    }
    prose!("\nIn all: {}, {}", counted(session.prompts, "prompt"), work(&session.figures))?;
    for subagents in &replay.subagents {
        let name = subagents.subagent_type.as_deref().unwrap_or("other");
        output::hanging(
            "  ",
            &format!("of that, in {name} subagents: {}", work(&subagents.figures)),
        )?;
    }
    let TurnChecks { passed, failed, none, unknown } = session.turn_checks;
    let ends =
        [(passed, "checked"), (failed, "failing"), (none, "unchecked"), (unknown, "unknown")];
    let ends =
        ends.iter().filter(|(turns, _)| *turns > 0).map(|(turns, end)| format!("{turns} {end}"));
    match Vec::from_iter(ends).join(", ").as_str() {
        "" => Ok(()),
        ends => say!("Turns that edited code: {ends}"),
    }
}

fn print_risks(steps: &[Step]) -> Result<()> {
    let row = |step: &Step| {
        let summary = shortened(step.summary.as_deref().unwrap_or_default(), CALL_WIDTH);
        let outcome = step.outcome.clone().unwrap_or_default();
        Some(vec![output::local(&step.time), step.risk.clone()?, outcome, summary])
    };
    let rows: Vec<_> = steps.iter().filter_map(row).collect();
    if !rows.is_empty() {
        say!("\nRisks:")?;
    }
    output::table("  ", &[Left, Left, Left, Left], &rows)
}

fn lines(edits: &Edits) -> String {
    let counts = format!("+{} -{}", edits.lines_added, edits.lines_removed);
    match edits.uncounted_edits {
        0 => counts,
        all if all == edits.edits && edits.lines_added == 0 => "lines unknown".to_owned(),
        some => format!("{counts} and {} of unknown size", counted(some, "edit")),
    }
}

fn print_changes(changes: &Changes) -> Result<()> {
    if changes.total.edits > 0 {
        say!("\nChanged in {}: {}", counted(changes.total.edits, "edit"), lines(&changes.total))?;
        let rows = changes.files.iter().map(|file| vec![lines(&file.edits), file.path.clone()]);
        output::table("  ", &[Right, Left], &Vec::from_iter(rows))?;
    }
    let mut commits: Vec<String> = changes.commits.iter().map(|it| it.commit.clone()).collect();
    if changes.commits_without_hash > 0 {
        commits.push(format!("{} whose hash was not printed", changes.commits_without_hash));
    }
    if !commits.is_empty() {
        say!("\nCommits: {}", commits.join(", "))?;
    }
    if !changes.pull_requests.is_empty() {
        let numbers = changes.pull_requests.iter().map(|number| format!("#{number}"));
        say!("Pull requests opened: {}", Vec::from_iter(numbers).join(", "))?;
    }
    let mut rows = Vec::new();
    for (prefix, field, parts) in [
        ("branch ", "git_branch", &changes.by_branch),
        ("pull request #", "pull_request", &changes.by_pull_request),
    ] {
        for part in parts {
            let name = part.group[field].as_deref().unwrap_or_default();
            rows.push(vec![format!("{prefix}{name}"), cost(&part.figures)]);
        }
    }
    if !rows.is_empty() {
        say!("\nThis session's cost for each branch and pull request:")?;
    }
    output::table("  ", &[Left, Right], &rows)
}

//! Finds what a run of failures had in common, and which way of calling did not fail.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::agents;
use crate::insight::history::{Step, group};
use crate::model::record::{Field, Record};

/// Past this many calls, forms are told apart by their runner alone, for which no body is read.
const MAX_COMMANDS_READ: usize = 400;
const LEAST_CALLS: usize = 3;
const FAILING_SHARE: f64 = 0.8;
const WORKING_SHARE: f64 = 0.9;

#[derive(Debug, Serialize, JsonSchema)]
pub struct CommonestError {
    /// Captured text. At the metadata level it is only the error's type and exit code.
    pub error: String,
    pub count: usize,
}

/// Two ways of starting one command, of which one fails and the other works.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Forms {
    pub failing: Form,
    pub working: Form,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Form {
    /// Captured text: the start of the command.
    pub command: String,
    pub calls: usize,
    pub failures: usize,
}

/// A line of instructions, and the calls that following it would have spared.
pub struct Cure<'a> {
    pub line: String,
    pub spares: Vec<&'a Step>,
}

/// Reads a step's record.
pub type Read<'a> = &'a dyn Fn(&Step) -> Result<Record>;

/// The agent's known remedy for the most of some failures of its own tools.
pub fn remedy<'a>(read: Read, failed: &[&'a Step]) -> Result<Option<(CommonestError, Cure<'a>)>> {
    let mut by_remedy: BTreeMap<[&str; 2], Vec<&Step>> = BTreeMap::new();
    for call in failed.iter().filter(|call| call.names.job.is_some()) {
        let Some(agent) = agents::named(call.name(Field::AgentTool)) else { continue };
        let record = read(call)?;
        let known =
            agent.levers.remedies.iter().find(|it| record.str(Field::Error).contains(it.error_has));
        if let Some(remedy) = known {
            by_remedy.entry([remedy.error_has, remedy.line]).or_default().push(call);
        }
    }
    let best = by_remedy.into_iter().max_by_key(|(_, calls)| calls.len());
    Ok(best.filter(|(_, calls)| calls.len() >= LEAST_CALLS).map(|([error, line], spares)| {
        let error = CommonestError { error: error.to_owned(), count: spares.len() };
        (error, Cure { line: line.to_owned(), spares })
    }))
}

pub fn commonest_error(read: Read, cited: &[&Step]) -> Result<Option<CommonestError>> {
    let failed = cited.iter().copied().filter(|step| step.failed());
    let by_cause = group(failed, |call| {
        let exit_code = call.names.fields.int(Field::ExitCode);
        Some((call.error_fingerprint, call.name(Field::ErrorType), exit_code))
    });
    let latest_of = |calls: &[&Step]| calls.last().map(|call| call.id);
    let commonest = by_cause.iter().max_by_key(|(_, calls)| (calls.len(), latest_of(calls)));
    let Some(((_, error_type, exit_code), calls)) = commonest else { return Ok(None) };
    let latest = calls.last().map(|call| read(call)).transpose()?;
    let error = match (latest.as_ref().and_then(|it| it.text(Field::Error)), exit_code) {
        (Some(text), _) => text.to_owned(),
        (None, Some(code)) => format!("exit code {code}"),
        (None, None) => (*error_type).to_owned(),
    };
    Ok(Some(CommonestError { error, count: calls.len() }).filter(|it| !it.error.is_empty()))
}

/// `calls` all have the same project, program and subcommand.
pub fn working_form<'a>(read: Read, calls: &[&'a Step]) -> Result<Option<(Forms, Cure<'a>)>> {
    let mut by_form: BTreeMap<String, Vec<&Step>> = BTreeMap::new();
    for call in calls.iter().filter(|call| call.text(Field::BashCli).is_some()) {
        let record = (calls.len() <= MAX_COMMANDS_READ).then(|| read(call)).transpose()?;
        let command = form_of(call, record.as_ref().and_then(|it| it.text(Field::Summary)));
        by_form.entry(command).or_default().push(call);
    }
    let describe = |(command, calls): (&String, &Vec<&Step>)| Form {
        command: command.clone(),
        calls: calls.len(),
        failures: calls.iter().filter(|call| call.failed()).count(),
    };
    let share_failed = |form: &Form| form.failures as f64 / form.calls as f64;
    let tried = || by_form.iter().map(describe).filter(|form| form.calls >= LEAST_CALLS);
    let failing =
        tried().filter(|it| share_failed(it) >= FAILING_SHARE).max_by_key(|it| it.failures);
    let Some(failing) = failing else { return Ok(None) };
    let spares = by_form[&failing.command].clone();
    let errors = group(spares.iter().copied(), |call| call.error_fingerprint);
    let usual_error = errors.iter().max_by_key(|(_, calls)| calls.len()).map(|(error, _)| *error);
    // A form that works can still have red tests, so only the same error counts against it.
    let fails_alike = |call: &&&Step| {
        call.failed() && (!call.is_check() || call.error_fingerprint == usual_error)
    };
    let works = |form: &Form| {
        let alike = by_form[&form.command].iter().filter(fails_alike).count();
        1.0 - alike as f64 / form.calls as f64 >= WORKING_SHARE && share_failed(form) < 0.5
    };
    let working = tried().filter(works).max_by_key(|it| it.calls);
    Ok(working.map(|working| {
        let line = format!(
            "Run `{}`. Do not run it as `{}`, which fails here.",
            working.command, failing.command
        );
        (Forms { failing, working }, Cure { line, spares })
    }))
}

/// A command up to its program and subcommand, such as `uv run pytest` or `CI=1 npm test`.
fn form_of(call: &Step, command: Option<&str>) -> String {
    let program = call.name(Field::BashCli);
    let names_program = |word: &&str| {
        let name = word.rsplit('/').next().unwrap_or_default();
        name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') == program
    };
    let words: Vec<&str> = command.unwrap_or_default().split(' ').collect();
    let mut form = match words.iter().position(names_program) {
        Some(place) => words[..=place].to_vec(),
        None => call.text(Field::BashRunner).into_iter().chain([program]).collect(),
    };
    form.extend(call.text(Field::BashSubcommand));
    form.join(" ")
}

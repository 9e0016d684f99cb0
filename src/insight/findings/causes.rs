//! Finds what a run of failures had in common, and which way of calling did not fail.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::insight::history::Step;
use crate::insight::history::group;
use crate::model::record::Field;
use crate::store::Store;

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

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Form {
    /// Captured text: the start of the command.
    pub command: String,
    pub calls: usize,
    pub failures: usize,
}

pub fn commonest_error(store: &Store, cited: &[&Step]) -> Result<Option<CommonestError>> {
    let failed = cited.iter().copied().filter(|step| step.failed());
    let by_cause = group(failed, |call| {
        let exit_code = call.names.fields.int(Field::ExitCode);
        Some((call.error_fingerprint, call.name(Field::ErrorType), exit_code))
    });
    let latest_of = |calls: &[&Step]| calls.last().map(|call| call.id);
    let commonest = by_cause.iter().max_by_key(|(_, calls)| (calls.len(), latest_of(calls)));
    let Some(((_, error_type, exit_code), calls)) = commonest else { return Ok(None) };
    let latest = latest_of(calls).map(|id| store.by_id(id)).transpose()?.flatten();
    let error = match (latest.as_ref().and_then(|it| it.record.text(Field::Error)), exit_code) {
        (Some(text), _) => text.to_owned(),
        (None, Some(code)) => format!("exit code {code}"),
        (None, None) => (*error_type).to_owned(),
    };
    Ok(Some(CommonestError { error, count: calls.len() }).filter(|it| !it.error.is_empty()))
}

/// `calls` all have the same project, program and subcommand.
pub fn working_form(store: &Store, calls: &[&Step]) -> Result<Option<Forms>> {
    let mut forms: BTreeMap<String, Form> = BTreeMap::new();
    for call in calls.iter().filter(|call| call.text(Field::BashCli).is_some()) {
        let body = if calls.len() <= MAX_COMMANDS_READ { store.by_id(call.id)? } else { None };
        let command = form_of(call, body.as_ref().and_then(|it| it.record.text(Field::Summary)));
        let form = forms.entry(command.clone()).or_insert(Form { command, ..Form::default() });
        form.calls += 1;
        form.failures += usize::from(call.failed());
    }
    let share_failed = |form: &Form| form.failures as f64 / form.calls as f64;
    let tried = || forms.values().filter(|form| form.calls >= LEAST_CALLS);
    let failing =
        tried().filter(|it| share_failed(it) >= FAILING_SHARE).max_by_key(|it| it.failures);
    let working =
        tried().filter(|it| 1.0 - share_failed(it) >= WORKING_SHARE).max_by_key(|it| it.calls);
    Ok(failing.cloned().zip(working.cloned()).map(|(failing, working)| Forms { failing, working }))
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

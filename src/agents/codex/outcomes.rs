//! Works out how a call ended, from its exit code or from the text that the model got.

use serde_json::Value;

use super::tools::WORDING;
use crate::enrich::classify::{Classifier, Exit, ExitOne, Printed, mentions, number_after};
use crate::enrich::json::{self, Lenient};
use crate::model::event::CallAccount;
use crate::model::record::{Field, Outcome};

const REFUSALS: &[&str] = &[
    "rejected(",
    "rejected by user",
    "rejected: ",
    "blocked by pretooluse hook",
    "blocked by policy",
    "user cancelled mcp tool call",
    "user rejected",
    "reject command",
    "rejected due to unacceptable risk",
];
const FAILURES: &[&str] = &[
    "failed",
    "error",
    "invalid",
    "is unavailable",
    "limit reached",
    "not found",
    "unable to",
    "unknown ",
    "unsupported",
];

/// `arguments` are those of any of Codex's shell tools.
pub fn command_in(arguments: &Value) -> &Value {
    arguments.get("cmd").unwrap_or(&arguments["command"])
}

/// What Codex tells the model of a command or a patch. Each version has one of three forms.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub exit_code: Option<i64>,
    /// The id under which it goes on running.
    pub process: Option<i64>,
    pub wall_ms: Option<i64>,
    /// Codex's own words, without the output, which may say anything.
    pub header: String,
    pub output: String,
    /// Only the exit code is known.
    pub lacks_output: bool,
}

fn millis(seconds: f64) -> Option<i64> {
    (0.0..1e9).contains(&seconds).then(|| (seconds * 1000.0).round() as i64)
}

/// Some versions first repeat the command, which can be long and say anything.
fn after_command(text: &str) -> &str {
    let end = match text {
        _ if text.starts_with("Command: ") => text.find("\nChunk ID: "),
        _ if text.starts_with('`') => text.rfind("` rejected"),
        _ => None,
    };
    end.map_or(text, |end| text[end + 1..].trim_start())
}

impl Report {
    pub fn read(text: &str) -> Report {
        if text.starts_with('{')
            && let Ok(json::Parsed { value, .. }) = json::parse::<Value>(text.as_bytes(), false)
        {
            return Report::of_object(&value);
        }
        let (header, output) =
            after_command(text).split_once("\nOutput:").unwrap_or((after_command(text), ""));
        let wall_time =
            header.split_once("Wall time").map(|(_, rest)| rest.trim_start_matches(':'));
        Report {
            exit_code: number_after(header, "Process exited with code ")
                .or_else(|| number_after(header, "Exit code: ")),
            process: number_after(header, "Process running with session ID "),
            wall_ms: wall_time
                .and_then(|rest| millis(rest.split_whitespace().next()?.parse().ok()?)),
            header: header.to_owned(),
            output: output.to_owned(),
            lacks_output: false,
        }
    }

    pub fn of_object(result: &Value) -> Report {
        let Some(output) = result["output"].as_str() else { return Report::default() };
        let details = result.get("metadata").unwrap_or(result);
        let seconds =
            details["wall_time_seconds"].as_f64().or(details["duration_seconds"].as_f64());
        let exit_code = details.int("exit_code");
        Report {
            exit_code,
            process: details.int("session_id").filter(|_| exit_code.is_none()),
            wall_ms: seconds.and_then(millis),
            header: String::new(),
            output: output.to_owned(),
            lacks_output: false,
        }
    }

    pub fn of_exit_code(code: i64) -> Report {
        Report { exit_code: Some(code), lacks_output: true, ..Report::default() }
    }

    pub fn printed(&self) -> Printed<'_> {
        if self.lacks_output { Printed::Part("") } else { Printed::All(&self.output) }
    }

    pub fn is_refusal(&self) -> bool {
        self.exit_code.is_none() && mentions(&self.header, REFUSALS)
    }

    /// Closes a call by an error that Codex has raised.
    pub fn close_by_error(classifier: &Classifier, call: &mut CallAccount, error: &str) {
        if !Report::read(error).close(classifier, call, ExitOne::Failure) {
            classifier.fail_call(&WORDING, call, error, None);
        }
    }

    /// Closes a call, unless the report does not say how it ended. Says whether it did.
    pub fn close(
        &self,
        classifier: &Classifier,
        call: &mut CallAccount,
        exit_one: ExitOne,
    ) -> bool {
        let notice = self.header.lines().next().unwrap_or_default();
        match self.exit_code {
            Some(code) => {
                close_by_exit_code(classifier, call, code, &self.output, exit_one);
                if self.lacks_output {
                    call.details.remove(&[Field::OutputBytes]);
                }
            }
            None if self.is_refusal() => classifier.deny_call(call, &self.header),
            None if mentions(&self.header, &["aborted by user"]) || notice == "aborted" => {
                call.close_with(Outcome::Interrupted)
            }
            None if mentions(notice, FAILURES) => {
                classifier.fail_call(&WORDING, call, &self.header, None)
            }
            None => return false,
        }
        true
    }
}

pub fn close_by_exit_code(
    classifier: &Classifier,
    call: &mut CallAccount,
    code: i64,
    output: &str,
    exit_one: ExitOne,
) {
    call.details.set(Field::OutputBytes, output.len());
    if code == -1 {
        // Codex ended the process itself, as it does with one that outlives the session.
        call.close_with(Outcome::Abandoned);
    } else {
        classifier.close_command(&WORDING, call, Exit { code, output }, exit_one);
    }
}

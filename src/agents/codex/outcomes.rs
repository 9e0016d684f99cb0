//! Works out how a call ended, from its exit code or from the text that the model got.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tools::WORDING;
use crate::classify::{Classifier, failure};
use crate::classify::{command_line, mentions, number_after};
use crate::json::{self, Lenient};
use crate::record::{Field, Outcome, Record};
use crate::shell::{self, Program};

/// Programs that answer "no" with exit code 1. That is a success, as it is for other agents.
const ANSWERING_PROGRAMS: &[&str] = &["grep", "egrep", "fgrep", "rg", "diff", "test", "[", "[["];
const ANSWERING_GIT_COMMANDS: &[&str] = &["grep", "diff"];
/// Programs that say so if they fail, in words that are known.
const PLAIN_PROGRAMS: &[&str] = &[
    "cat", "cd", "echo", "find", "git", "head", "ls", "nl", "printf", "pwd", "sed", "sort", "tail",
    "wc",
];

const REFUSALS: &[&str] = &[
    "rejected(",
    "rejected by user",
    "rejected: ",
    "blocked by pretooluse hook",
    "blocked by policy",
    "user cancelled mcp tool call",
    "user rejected",
    "reject command",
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

/// What exit code 1 means for a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ExitOne {
    #[default]
    Failure,
    /// Its only program answers "no" with it.
    Answer,
    /// Its last program does, but an earlier one may have failed.
    AnswerOrFailure,
}

fn answers(program: &Program) -> bool {
    match (program.family.as_str(), program.subcommand.as_deref()) {
        ("git", Some(subcommand)) => ANSWERING_GIT_COMMANDS.contains(&subcommand),
        (name, _) => ANSWERING_PROGRAMS.contains(&name),
    }
}

impl ExitOne {
    pub fn of(classifier: &Classifier, command: &Value) -> ExitOne {
        let command = command_line(command);
        // Most commands can be passed over without being parsed.
        if !ANSWERING_PROGRAMS.iter().any(|program| command.contains(program)) {
            return ExitOne::Failure;
        }
        let programs = shell::programs_in(&command, &classifier.vocabulary);
        let Some((last, earlier)) = programs.split_last() else { return ExitOne::Failure };
        let is_plain = |it: &Program| answers(it) || PLAIN_PROGRAMS.contains(&it.family.as_str());
        // After `&&` the last program may not have run at all.
        let may_have_stopped = command.contains("&&") && !earlier.iter().all(is_plain);
        if !answers(last) || may_have_stopped {
            ExitOne::Failure
        } else if earlier.is_empty() {
            ExitOne::Answer
        } else {
            ExitOne::AnswerOrFailure
        }
    }

    /// `arguments` are those of any of Codex's shell tools.
    pub fn of_arguments(classifier: &Classifier, arguments: &Value) -> ExitOne {
        ExitOne::of(classifier, arguments.get("cmd").unwrap_or(&arguments["command"]))
    }
}

/// What Codex tells the model of a command or a patch. Each version has one of three forms.
#[derive(Debug, Default)]
pub struct Report {
    pub exit_code: Option<i64>,
    /// The id under which it goes on running.
    pub process: Option<i64>,
    pub wall_ms: Option<i64>,
    /// Codex's own words, without the output, which may say anything.
    pub header: String,
    pub output: String,
}

fn millis(seconds: f64) -> Option<i64> {
    (0.0..1e9).contains(&seconds).then(|| (seconds * 1000.0).round() as i64)
}

impl Report {
    pub fn read(text: &str) -> Report {
        if text.starts_with('{')
            && let Ok(json::Parsed { value, .. }) = json::parse::<Value>(text.as_bytes(), false)
        {
            return Report::of_object(&value);
        }
        let (header, output) = text.split_once("\nOutput:").unwrap_or((text, ""));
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
        }
    }

    pub fn is_refusal(&self) -> bool {
        self.exit_code.is_none() && mentions(&self.header, REFUSALS)
    }

    /// Closes a call, unless the report does not say how it ended. Says whether it did.
    pub fn close(&self, classifier: &Classifier, record: &mut Record, exit_one: ExitOne) -> bool {
        let notice = self.header.lines().next().unwrap_or_default();
        match self.exit_code {
            Some(code) => close_by_exit_code(classifier, record, code, &self.output, exit_one),
            None if self.is_refusal() => {
                record.close_with(Outcome::Denied);
                classifier.privacy.set_line(record, Field::Error, &self.header);
            }
            None if mentions(&self.header, &["aborted by user"]) || notice == "aborted" => {
                record.close_with(Outcome::Interrupted)
            }
            None if mentions(notice, FAILURES) => {
                classifier.fail_call(&WORDING, record, &self.header, None)
            }
            None => return false,
        }
        true
    }
}

pub fn close_by_exit_code(
    classifier: &Classifier,
    record: &mut Record,
    code: i64,
    output: &str,
    exit_one: ExitOne,
) {
    let is_answer = || match exit_one {
        ExitOne::Failure => false,
        ExitOne::Answer => true,
        ExitOne::AnswerOrFailure => !failure::ends_in_failure(output),
    };
    if code == 0 || code == 1 && is_answer() {
        record.close_with(Outcome::Ok);
        record.set(Field::ExitCode, code);
    } else if code == -1 {
        // Codex ended the process itself, as it does with one that outlives the session.
        record.close_with(Outcome::Abandoned);
    } else {
        classifier.fail_call(&WORDING, record, output, Some(code));
    }
}

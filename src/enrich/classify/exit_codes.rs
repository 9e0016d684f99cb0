//! Closes a shell command by its exit code.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Classifier, Wording, command_line, failure, note_git_output};
use crate::enrich::shell::{self, Program};
use crate::model::event::{CallAccount, TextKind};
use crate::model::record::{Field, Outcome};

/// Programs that answer "no" with exit code 1. That is a success.
const ANSWERING_PROGRAMS: &[&str] = &["grep", "egrep", "fgrep", "rg", "diff", "test", "[", "[["];
const ANSWERING_GIT_COMMANDS: &[&str] = &["grep", "diff"];
/// Programs that say so if they fail, in words that are known.
const PLAIN_PROGRAMS: &[&str] = &[
    "cat", "cd", "echo", "find", "git", "head", "ls", "nl", "printf", "pwd", "sed", "sort", "tail",
    "wc",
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
}

/// How a command exited.
#[derive(Clone, Copy)]
pub struct Exit<'a> {
    pub code: i64,
    pub output: &'a str,
}

impl Classifier {
    pub fn close_command(
        &self,
        wording: &Wording,
        call: &mut CallAccount,
        Exit { code, output }: Exit,
        exit_one: ExitOne,
    ) {
        let is_answer = || match exit_one {
            ExitOne::Failure => false,
            ExitOne::Answer => true,
            ExitOne::AnswerOrFailure => !failure::ends_in_failure(output),
        };
        if code == 0 || code == 1 && is_answer() {
            call.close_with(Outcome::Ok);
            call.details.set(Field::ExitCode, code);
            note_git_output(&mut call.details, output);
            self.quote(call, TextKind::Output, output);
        } else {
            self.fail_call(wording, call, output, Some(code));
        }
    }
}

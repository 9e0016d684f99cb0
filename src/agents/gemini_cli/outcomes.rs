//! Works out how a call ended.
//!
//! Gemini CLI calls a failed command or subagent a success, in every source. The truth is only in
//! the text that the model got.

use serde_json::Value;

use super::tools::{Call, SHELL, WORDING};
use crate::enrich::classify::edits::Lines;
use crate::enrich::classify::{Classifier, Exit, ExitOne, Printed, mentions, note_git_output};
use crate::enrich::json::Lenient;
use crate::model::event::CallAccount;
use crate::model::record::{ErrorType, Field, Outcome, ToolType};

/// The tools that need an approval. A run in which nobody can give one is not offered them.
const GUARDED_TOOLS: &[&str] = &[SHELL, "write_file", "replace", "web_fetch", "activate_skill"];
const DENIALS: &[&str] = &[
    "denied by policy",
    "user denied execution",
    "user did not allow",
    "tool execution blocked",
    "requires user confirmation",
];
/// How the lines start that follow a command's output, in the order in which they do.
const EXIT_CODE: &str = "Exit Code: ";
const SIGNAL: &str = "Signal: ";
const BACKGROUND_PROCESSES: &str = "Background PIDs: ";
const PROCESS_GROUP: &str = "Process Group PGID: ";
/// A shell gives this code plus the signal's number for a command that was killed.
const KILLED: i64 = 128;

/// What a hook or a chat says of a call's end.
pub struct Report<'a> {
    /// What the model got.
    pub text: &'a str,
    /// What the user was shown.
    pub display: &'a Value,
    pub is_error: bool,
}

impl Report<'_> {
    /// `account` already describes the call.
    pub fn close(&self, classifier: &Classifier, call: &Call, account: &mut CallAccount) {
        let text = without_wrapper(self.text);
        account.details.set(Field::OutputBytes, text.len());
        classifier.keep_output(account, text);
        match account.tool.family {
            _ if self.is_error => close_refused_or_failed(classifier, call, text, account),
            Some(ToolType::Bash) => self.close_command(classifier, call, text, account),
            Some(ToolType::Agent) => close_delegation(classifier, text, account),
            _ if call.name == "exit_plan_mode" && text.starts_with("Plan rejected.") => {
                classifier.refuse_call(account, text, feedback_on_plan(text))
            }
            _ => {
                account.close_with(Outcome::Ok);
                note_git_output(&mut account.details, text);
                if let Some(lines) = self.changed_lines() {
                    lines.write_to(&mut account.details);
                }
            }
        }
    }

    fn changed_lines(&self) -> Option<Lines> {
        let count = |key| usize::try_from(self.display["diffStat"].int(key)?).ok();
        Some(Lines { added: count("model_added_lines")?, removed: count("model_removed_lines")? })
    }

    fn close_command(
        &self,
        classifier: &Classifier,
        call: &Call,
        text: &str,
        account: &mut CallAccount,
    ) {
        let checks = classifier.checks_in(&WORDING, call.name, call.input);
        if text.starts_with("Command was automatically cancelled") {
            classifier.fail_call(&WORDING, account, text, None);
            account.details.set(Field::ErrorType, ErrorType::Timeout);
        } else if text.starts_with("Command was cancelled by user") {
            account.close_with(Outcome::Interrupted);
        } else if text.starts_with("Command moved to background")
            || text.starts_with("Command is running in background")
        {
            account.close_with(Outcome::Ok);
            account.details.set(Field::Background, true);
        } else if let Some(exit) = exit_of(text, &shown_text(self.display)) {
            let exit_one = match exit.code {
                1 => ExitOne::of(classifier, &call.input["command"]),
                _ => ExitOne::Failure,
            };
            classifier.close_command(&WORDING, account, exit, exit_one);
            classifier.judge_checks(account, &checks, Printed::All(exit.output));
        } else {
            // An option has a model summarise the output, which can lose its last lines.
            account.close_with(Outcome::Unknown);
            classifier.judge_checks(account, &checks, Printed::Part(text));
        }
    }
}

fn without_wrapper(text: &str) -> &str {
    let inner = text.strip_prefix("<untrusted_context>\n");
    inner.map_or(text, |inner| inner.strip_suffix("\n</untrusted_context>").unwrap_or(inner))
}

fn feedback_on_plan(text: &str) -> Option<&str> {
    text.strip_prefix("Plan rejected. User feedback:")?.split("\n\nThe plan is stored at").next()
}

fn close_refused_or_failed(
    classifier: &Classifier,
    call: &Call,
    text: &str,
    account: &mut CallAccount,
) {
    let first_line = text.lines().next().unwrap_or_default();
    let is_withheld = GUARDED_TOOLS.contains(&call.name)
        && first_line.starts_with(&format!("Tool \"{}\" not found", call.name));
    // A server's own error may say anything.
    let is_agents_own = !first_line.starts_with("MCP tool ");
    if is_withheld || is_agents_own && mentions(first_line, DENIALS) {
        classifier.deny_call(account, text);
    } else if first_line.starts_with("[Operation Cancelled]") {
        account.close_with(Outcome::Interrupted);
    } else {
        classifier.fail_call(&WORDING, account, text, None);
    }
}

fn close_delegation(classifier: &Classifier, text: &str, account: &mut CallAccount) {
    let mut lines = text.lines();
    let heading = lines.next().filter(|line| line.starts_with("Subagent '")).unwrap_or_default();
    let reason = lines.next().and_then(|line| line.strip_prefix("Termination Reason: "));
    match reason {
        _ if heading.contains("' failed.") => {
            classifier.fail_call(&WORDING, account, text, None);
            if heading.contains(r#"Error: {"error""#) {
                account.details.set(Field::ErrorType, ErrorType::ApiError);
            }
        }
        None | Some("GOAL") => account.close_with(Outcome::Ok),
        Some("ABORTED") => account.close_with(Outcome::Interrupted),
        Some(_) => classifier.fail_call(&WORDING, account, text, None),
    }
}

/// The output as the user saw it. In the terminal that is a grid of cells.
fn shown_text(display: &Value) -> String {
    let Some(rows) = display.as_array() else {
        return display.as_str().unwrap_or_default().to_owned();
    };
    let row_text = |row: &Value| {
        let cells = row.as_array().into_iter().flatten();
        cells.filter_map(|cell| cell.text("text")).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(row_text).collect::<Vec<_>>().join("\n")
}

/// Reads the lines that follow the output. An exit code of 0 has no line.
fn exit_of<'a>(text: &'a str, shown: &str) -> Option<Exit<'a>> {
    let mut rest = text;
    let mut take = |label: &str| {
        let (before, last) = rest.rsplit_once('\n')?;
        let value = last.strip_prefix(label).filter(|_| !is_printed(last, rest, shown))?;
        rest = before;
        Some(value.parse::<i64>().ok())
    };
    let process_group = take(PROCESS_GROUP);
    take(BACKGROUND_PROCESSES);
    let signal = take(SIGNAL).flatten().filter(|number| (1..KILLED).contains(number));
    let stated = take(EXIT_CODE).flatten();
    let code = stated.filter(|code| *code != 0).or(signal.map(|number| KILLED + number));
    let code = code.or(stated).or(process_group.map(|_| 0))?;
    let output = rest.strip_prefix("Output: ").unwrap_or(rest);
    Some(Exit { code, output: if output == "(empty)" { "" } else { output } })
}

/// Whether the last line of a text is the command's own, and only looks like Gemini CLI's.
fn is_printed(line: &str, text: &str, shown: &str) -> bool {
    let repeats = |text: &str| text.lines().rev().take_while(|it| it.ends_with(line)).count();
    repeats(shown.trim_end()) >= repeats(text)
}

#[cfg(test)]
mod tests {
    use super::exit_of;

    #[test]
    fn an_exit_code_is_told_from_output_that_imitates_one() {
        let old_form = "Output: a\nExit Code: 0\nSignal: (none)\nBackground PIDs: (none)";
        for (text, shown, code) in [
            ("Output: a", "a", 0),
            ("Output: a\nExit Code: 2", "a", 2),
            ("Output: a\nExit Code: 2\nBackground PIDs: 4, 5", "a", 2),
            ("Output: a\nExit Code: 9", "a\nExit Code: 9\n\n", 0),
            ("Output: a\nExit Code: 9\nExit Code: 1", "a\nExit Code: 9", 1),
            ("Output: Exit Code: 1\nExit Code: 1", "Exit Code: 1", 1),
            ("Output: (empty)\nSignal: 15", "Command terminated by signal: 15", 143),
            (old_form, "a", 0),
        ] {
            let text = format!("{text}\nProcess Group PGID: 7");
            assert_eq!(exit_of(&text, shown).map(|exit| exit.code), Some(code), "{text}");
        }
        assert!(exit_of("The command listed three files.", "").is_none());
    }
}

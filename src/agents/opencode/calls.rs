//! Reads a tool part, which is one call with its latest state.
//!
//! OpenCode calls a command completed whatever its exit code. So it does a call that it could not
//! parse, which it hands to a tool named `invalid`.

use serde_json::Value;

use super::servers::split_mcp_name;
use crate::agents::kit::history::timing::time_of_millis;
use crate::agents::{AllowRules, Allowance};
use crate::enrich::classify::edits::{Lines, Replacement};
use crate::enrich::classify::prompts::SYSTEM;
use crate::enrich::classify::{Classifier, Exit, ExitOne, Printed, Wording, note_git_output};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::model::event::{CallAccount, Learned};
use crate::model::record::time::Nanos;
use crate::model::record::{ErrorType, Field, Outcome, ToolType};

/// A popular plugin ends the messages that it sends in the user's name with this.
const PLUGINS_MARK: &str = "<!-- OMO_INTERNAL_INITIATOR";

pub const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Unknown,
    subject_keys: &[
        "command",
        "filePath",
        "file_path",
        "pattern",
        "path",
        "url",
        "query",
        "name",
        "description",
    ],
    editing_tools: &["edit", "write", "apply_patch", "patch", "multiedit"],
    replacement: Some(Replacement {
        old: "oldString",
        new: "newString",
        everywhere: &["replaceAll"],
    }),
    invalid_inputs: &["invalid arguments"],
    exit_code_line: None,
    error_tags: None,
    senders: &[
        ("<task ", "task_notification"),
        ("<subagent ", "task_notification"),
        ("<system-reminder>", SYSTEM),
        ("[SYSTEM DIRECTIVE:", SYSTEM),
        (PLUGINS_MARK, SYSTEM),
    ],
    typed: |prompt| prompt.rfind(PLUGINS_MARK).map_or(prompt, |start| &prompt[start..]),
};

pub const ALLOW_RULES: AllowRules = AllowRules {
    place: r#"under `permission.bash` in opencode.json, after `"*": "ask"`"#,
    write: |allowance| match allowance {
        Allowance::ExactCommand(command) => Some(format!(r#""{command}": "allow""#)),
        // A `*` also matches a redirection, which can write to any file.
        _ => None,
    },
};

const INVALID: &str = "invalid";
/// The built-in tools that have an underscore, as every MCP tool does.
const JOINED_NAMES: &[&str] = &["apply_patch", "plan_enter", "plan_exit", "task_status"];
const REJECTION: &str = "The user rejected permission";
/// In a rejection, this stands before the reason that the person typed.
const FEEDBACK: &str = "with the following feedback:";
const DENIALS: &[&str] = &[
    REJECTION,
    "The user has specified a rule",
    "The user has specifically restricted",
    "The user dismissed",
    "The user declined",
];
/// These tools have had several names.
const SHELLS: [&str; 2] = ["bash", "shell"];
const DELEGATIONS: [&str; 3] = ["task", "subagent", "agent"];
const NOTE_TAG: &str = "<shell_metadata>";
const OLD_NOTE_TAG: &str = "<bash_metadata>";

pub struct ToolPart<'a> {
    pub id: &'a str,
    tool: &'a str,
    status: &'a str,
    input: &'a Value,
    output: &'a str,
    error: &'a str,
    /// Only version 2 says what kind of error it is.
    error_kind: &'a str,
    metadata: &'a Value,
    pub started: Option<Nanos>,
    pub ended: Option<Nanos>,
}

impl<'a> ToolPart<'a> {
    pub fn read(part: &'a Value) -> Option<ToolPart<'a>> {
        let state = &part["state"];
        let error = state.text("error").unwrap_or_default();
        Some(ToolPart {
            id: part.text("callID")?,
            tool: part.text("tool")?,
            status: state.text("status").unwrap_or_default(),
            input: &state["input"],
            output: state.text("output").unwrap_or_default(),
            error: error.strip_prefix("Error: ").unwrap_or(error),
            error_kind: state.text("errorKind").unwrap_or_default(),
            metadata: &state["metadata"],
            started: time_of_millis(&state["time"]["start"]),
            ended: time_of_millis(&state["time"]["end"]),
        })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, "completed" | "error")
    }

    /// A refusal ends the turn, unless the user has said what to do instead.
    pub fn ends_turn(&self) -> bool {
        self.error.starts_with(REJECTION) && !self.error.contains("feedback")
    }

    /// The session of the subagent that it has started.
    pub fn subagent(&self) -> Option<&'a str> {
        self.metadata
            .any_text(&["sessionId", "sessionID"])
            .filter(|_| DELEGATIONS.contains(&self.tool))
    }

    /// `servers` are the names of the configured MCP servers.
    pub fn describe(&self, classifier: &Classifier, servers: &[String], account: &mut CallAccount) {
        account.id.update(Some(self.id));
        let (name, input) = match self.input.text("tool").filter(|_| self.tool == INVALID) {
            Some(meant) => (meant, &Value::Null),
            None => (self.tool, self.input),
        };
        let family = match (name, name.split_once('.').or(split_mcp_name(name, servers))) {
            _ if SHELLS.contains(&name) => ToolType::Bash,
            ("skill", _) => {
                account.details.set_some(Field::Skill, input.any_text(&["name", "id"]));
                ToolType::Skill
            }
            _ if DELEGATIONS.contains(&name) => {
                account.tool.subagent_type.update(input.any_text(&["subagent_type", "agent"]));
                ToolType::Agent
            }
            _ if JOINED_NAMES.contains(&name) => ToolType::Builtin,
            (_, Some((server, tool))) => {
                account.tool.server.update(Some(server));
                account.details.set(Field::McpTool, tool);
                ToolType::Mcp
            }
            // Its server is no longer configured, so nothing says where that name ends.
            _ if name.contains('_') && self.tool != INVALID => ToolType::Mcp,
            _ => ToolType::Builtin,
        };
        classifier.describe_call(&WORDING, account, name, family, input);
        classifier.privacy.add_detail(&mut account.details, "input", input);
    }

    pub fn close(&self, classifier: &Classifier, account: &mut CallAccount) {
        if self.status == "error" {
            return self.close_failed(classifier, account);
        }
        account.details.set(Field::OutputBytes, self.output.len());
        classifier.keep_output(account, self.output);
        if self.metadata.is_true("background") || self.metadata["status"] == "running" {
            account.close_with(Outcome::Ok);
            account.details.set(Field::Background, true);
        } else if self.tool == INVALID {
            let cause = self.input.text("error").unwrap_or(self.output);
            classifier.fail_call(&WORDING, account, cause, None);
            account.details.set(Field::ErrorType, ErrorType::InvalidInput);
        } else if SHELLS.contains(&self.tool) {
            self.close_command(classifier, account);
            let checks = classifier.checks_in(&WORDING, self.tool, self.input);
            classifier.judge_checks(account, &checks, Printed::All(self.output));
        } else {
            account.close_with(Outcome::Ok);
            note_git_output(&mut account.details, self.output);
            let is_new =
                self.metadata["exists"] == false || self.output.starts_with("Created file");
            if self.tool == "write" && is_new {
                Lines::of_new_file(self.input.text("content").unwrap_or_default())
                    .write_to(&mut account.details);
            }
        }
    }

    fn close_failed(&self, classifier: &Classifier, account: &mut CallAccount) {
        if self.error_kind == "permission.rejected"
            || DENIALS.iter().any(|start| self.error.starts_with(start))
        {
            let feedback =
                self.error.strip_prefix(REJECTION).and_then(|it| it.split_once(FEEDBACK));
            classifier.refuse_call(account, self.error, feedback.map(|(_, typed)| typed));
        } else if self.metadata.is_true("interrupted")
            || matches!(self.error_kind, "aborted" | "tool.interrupted")
            || matches!(self.error, "Tool execution aborted" | "Cancelled" | "Command cancelled")
        {
            account.close_with(Outcome::Interrupted);
        } else {
            classifier.fail_call(&WORDING, account, self.error, None);
        }
    }

    /// A command that OpenCode has ended has no exit code, and a note after its output.
    fn close_command(&self, classifier: &Classifier, account: &mut CallAccount) {
        if let Some(code) = self.metadata.int("exit") {
            let exit_one = match code {
                1 => ExitOne::of(classifier, &self.input["command"]),
                _ => ExitOne::Failure,
            };
            let output = if self.output == "(no output)" { "" } else { self.output };
            return classifier.close_command(&WORDING, account, Exit { code, output }, exit_one);
        }
        let noted = [NOTE_TAG, OLD_NOTE_TAG].iter().find_map(|tag| self.output.rsplit_once(tag));
        let stated = self.metadata.is_true("timeout").then_some("Timed out before completion");
        match stated.or(noted.and_then(|(_, note)| note.trim_start().lines().next())) {
            Some(note) if stated.is_some() || note.contains("exceeding timeout") => {
                classifier.fail_call(&WORDING, account, note, None);
                account.details.set(Field::ErrorType, ErrorType::Timeout);
            }
            Some(note) if note.contains("aborted") => account.close_with(Outcome::Interrupted),
            // A signal has killed it.
            _ if self.metadata.get("exit").or(self.metadata.get("signal")).is_some() => {
                classifier.fail_call(&WORDING, account, self.output, Some(1));
                account.details.remove(&[Field::ExitCode]);
            }
            _ => account.close_with(Outcome::Unknown),
        }
    }
}

//! Knows Copilot CLI's tools, and the words in which it says how a call ended.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::{AllowRules, Allowance};
use crate::enrich::classify::edits::{Lines, Replacement};
use crate::enrich::classify::prompts::{SYSTEM, after_elements};
use crate::enrich::classify::{Classifier, Exit, ExitOne, Printed, Wording, note_git_output};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::enrich::shell::checks::Checks;
use crate::model::event::{CallAccount, Learned};
use crate::model::record::{Field, Outcome, ToolType};

/// How the prompt starts with which it tells the model that background work has ended.
pub const NOTIFICATION: &str = "<system_notification>";
/// Tools whose whole work is to wait for the user.
pub const QUESTIONS: &[&str] = &["ask_user", "exit_plan_mode"];
const SHELLS: &[&str] = &["bash", "powershell"];

pub const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Posix,
    subject_keys: &["path", "command", "pattern", "url", "query", "skill", "description", "intent"],
    editing_tools: &["create", "edit", "apply_patch", "str_replace_editor"],
    replacement: Some(Replacement { old: "old_str", new: "new_str", everywhere: &[] }),
    invalid_inputs: &[": required", "json input", "invalid inputs", "' does not exist."],
    exit_code_line: None,
    error_tags: None,
    senders: &[
        (NOTIFICATION, "task_notification"),
        ("<system_reminder>", SYSTEM),
        ("<skill-context ", SYSTEM),
        ("You have not yet marked the task as complete using the task_complete tool.", SYSTEM),
    ],
    typed: |prompt| {
        let words = after_elements(prompt, &["current_datetime"]);
        words.split("\n\n<current_datetime>").next().unwrap_or(words)
    },
};

pub const ALLOW_RULES: AllowRules = AllowRules {
    place: "after --allow-tool when you start it",
    write: |allowance| match allowance {
        // It tells commands apart by their program, or by one subcommand of `git` or `gh`.
        Allowance::CommandStart(start)
            if start.split(' ').count() == 1 || start.starts_with("git ") =>
        {
            Some(format!("shell({start})"))
        }
        Allowance::McpTool { server, tool, .. } => Some(format!("{server}({tool})")),
        _ => None,
    },
};

/// The names that a hook in Claude Code's style gets, each with the tool's own.
const BORROWED_NAMES: &[(&str, &str)] = &[
    ("Bash", "bash"),
    ("Read", "view"),
    ("Write", "create"),
    ("Edit", "edit"),
    ("Agent", "task"),
    ("Grep", "grep"),
    ("Glob", "glob"),
    ("WebFetch", "web_fetch"),
];

pub fn own_name(name: &str) -> &str {
    BORROWED_NAMES.iter().find(|(borrowed, _)| *borrowed == name).map_or(name, |(_, own)| own)
}

pub struct Call<'a> {
    pub name: &'a str,
    pub input: &'a Value,
    /// An MCP tool's server and its own name, which only the transcript gives.
    pub mcp: Option<(&'a str, &'a str)>,
}

impl Call<'_> {
    pub fn describe(&self, classifier: &Classifier, account: &mut CallAccount) {
        let Call { name, input, mcp } = *self;
        let family = match (name, mcp) {
            (_, Some((server, tool))) => {
                account.tool.server.update(Some(server));
                account.details.set(Field::McpTool, tool);
                ToolType::Mcp
            }
            _ if SHELLS.contains(&name) => ToolType::Bash,
            ("skill", _) => {
                account.details.set_some(Field::Skill, input.text("skill"));
                ToolType::Skill
            }
            ("task", _) => {
                account.tool.subagent_type.update(input.text("agent_type"));
                ToolType::Agent
            }
            // No built-in tool has a dash, which joins an MCP tool's name to its server's.
            _ if name.contains('-') => ToolType::Mcp,
            _ => ToolType::Builtin,
        };
        classifier.describe_call(&WORDING, account, name, family, input);
        classifier.privacy.add_detail(&mut account.details, "input", input);
        // One tool of early versions both edits and views.
        if input.text("command") == Some("view") {
            account.details.remove(&[Field::Edited]);
        }
        // The tool that takes this text refuses to overwrite a file.
        if let Some(content) = input["file_text"].as_str().filter(|_| family == ToolType::Builtin) {
            Lines::of_new_file(content).write_to(&mut account.details);
        }
    }

    pub fn checks(&self, classifier: &Classifier) -> Checks {
        match SHELLS.contains(&self.name) {
            true => classifier.checks_in(&WORDING, self.name, self.input),
            false => Checks::default(),
        }
    }

    pub fn work(&self, classifier: &Classifier) -> Work {
        match self.name {
            name if SHELLS.contains(&name) => {
                Work::Command(ExitOne::of(classifier, &self.input["command"]))
            }
            "task" if self.input.text("mode") == Some("background") => Work::Launch,
            "exit_plan_mode" => Work::Plan,
            _ => Work::Other,
        }
    }
}

/// What must be known of a call to read its result.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Work {
    Command(ExitOne),
    /// It starts a subagent, and does not wait for it.
    Launch,
    /// It asks the person to approve a plan.
    Plan,
    Other,
}

impl Work {
    /// Closes a call that Copilot CLI calls a success, as it does a command that failed.
    pub fn close(
        self,
        classifier: &Classifier,
        account: &mut CallAccount,
        text: &str,
        stated_code: Option<i64>,
    ) {
        account.details.set(Field::OutputBytes, text.len());
        classifier.keep_output(account, text);
        let (output, note) = split_note(text);
        let code = stated_code.or_else(|| exit_code_in(note));
        match (self, code) {
            (Work::Command(exit_one), Some(code)) => {
                classifier.close_command(&WORDING, account, Exit { code, output }, exit_one)
            }
            (Work::Command(_), None) if !says_running(note) => account.close_with(Outcome::Unknown),
            (Work::Command(_) | Work::Launch, _) => {
                account.close_with(Outcome::Ok);
                account.details.set(Field::Background, true);
            }
            (Work::Plan, _) if text.starts_with("Plan not approved") => {
                classifier.refuse_call(account, text, feedback_on_plan(text))
            }
            (Work::Plan | Work::Other, _) => {
                account.close_with(Outcome::Ok);
                note_git_output(&mut account.details, text);
            }
        }
    }
}

/// What a command has printed, given the text that the model got.
pub fn printed(text: &str) -> Printed<'_> {
    Printed::All(split_note(text).0)
}

/// A command's output, and the note in angle brackets on the line after it.
fn split_note(text: &str) -> (&str, &str) {
    let (output, last_line) = text.trim_end().rsplit_once('\n').unwrap_or(("", text.trim_end()));
    match last_line.strip_prefix('<').and_then(|line| line.strip_suffix('>')) {
        Some(note) => (output, note),
        None => (text, ""),
    }
}

fn exit_code_in(note: &str) -> Option<i64> {
    note.rsplit_once(" with exit code ")?.1.parse::<i32>().ok().map(i64::from)
}

fn says_running(note: &str) -> bool {
    let phrases = ["command started in", "is still running", "waiting for command"];
    phrases.iter().any(|phrase| note.contains(phrase))
}

/// Closes a call that a person, a rule or a hook has refused.
pub fn deny(classifier: &Classifier, account: &mut CallAccount, notice: &str) {
    let typed = notice.strip_prefix("The user rejected this tool call. User feedback:");
    classifier.refuse_call(account, notice, typed);
}

fn feedback_on_plan(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("Plan not approved. User feedback:")?;
    rest.split("\n\nPlease update the plan based on this feedback").next()
}

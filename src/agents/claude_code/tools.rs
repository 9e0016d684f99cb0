//! Knows Claude Code's tools, and the words in which it says how a call ended.

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::shapes::{Flag, List, Number, Object, Text};
use crate::agents::{AllowRules, Allowance};
use crate::enrich::classify::edits::{Change, FileChange, Replacement};
use crate::enrich::classify::prompts::{SYSTEM, after_elements};
use crate::enrich::classify::{
    Classifier, Printed, Wording, note_git_output, number_after, opening, split_mcp_name,
};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::enrich::shell::checks::Checks;
use crate::model::event::{CallAccount, Details, Learned};
use crate::model::record::{Field, Outcome, ToolType};

pub const EDITING_TOOLS: &[&str] = &["Edit", "MultiEdit", "Write", "NotebookEdit"];
const SHELLS: &[&str] = &["Bash", "PowerShell"];
pub const QUESTIONS: &[&str] =
    &["AskUserQuestion", "ExitPlanMode", "exit_plan_mode", "EnterPlanMode"];
/// The `trigger` of a call that marks a task as done.
pub const COMPLETES_TASK: &str = "task_completed";

/// How the result of a call starts whose output was too long to be given whole.
const PREVIEW: &str = "<persisted-output>";

pub const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Posix,
    subject_keys: &[
        "command",
        "file_path",
        "notebook_path",
        "pattern",
        "path",
        "url",
        "uri",
        "query",
        "skill",
        "description",
        "subject",
        "message",
        "prompt",
    ],
    editing_tools: EDITING_TOOLS,
    replacement: Some(Replacement {
        old: "old_string",
        new: "new_string",
        everywhere: &["replace_all"],
    }),
    invalid_inputs: &["<tool_use_error>", "inputvalidationerror"],
    exit_code_line: Some("Exit code "),
    error_tags: Some(["<tool_use_error>", "</tool_use_error>"]),
    senders: &[
        ("<task-notification", "task_notification"),
        ("<bash-notification", "task_notification"),
        ("<agent-notification", "task_notification"),
        ("<teammate-message", "teammate"),
        ("<cross-session-message", "teammate"),
        ("<agent-message", "teammate"),
        ("Another Claude session sent a message", "teammate"),
        ("The coordinator sent a message", "teammate"),
        ("[Cross-session idle notice]", "teammate"),
        ("<channel ", "channel"),
        ("<ci-monitor-event", "channel"),
        ("<side-sessions-event", "channel"),
        ("<mcp-resource-update", "channel"),
        ("<mcp-polling-update", "channel"),
        ("[SYSTEM NOTIFICATION", SYSTEM),
        ("<fork-boilerplate>", SYSTEM),
        ("Goal check-in:", SYSTEM),
        ("A session-scoped Stop hook is now active", SYSTEM),
        ("<scheduled-task", "schedule"),
        ("<heartbeat", "schedule"),
        ("<tick>", "schedule"),
    ],
    typed: |prompt| after_elements(prompt, LEADING_NOTES),
};

/// The tags of what Claude Code, an editor or a desktop app puts before a prompt.
const LEADING_NOTES: &[&str] = &[
    "system-reminder",
    "ide_opened_file",
    "ide_selection",
    "terminal",
    "browser",
    "browser_instruction",
    "uploaded_files",
    "system_instruction",
    "system-instruction",
];

pub const ALLOW_RULES: AllowRules = AllowRules {
    place: "under `permissions.allow` in .claude/settings.local.json",
    write: |allowance| match allowance {
        Allowance::ExactCommand(command) => Some(format!("Bash({command})")),
        Allowance::CommandStart(start) => Some(format!("Bash({start} *)")),
        Allowance::McpTool { tool_name, .. } => Some(tool_name.clone()),
        Allowance::Host(host) => Some(format!("WebFetch(domain:{host})")),
    },
};

/// How Claude Code's refusals start, and what they go on to say.
const DENIALS: &[(&str, &str)] = &[
    ("permission to ", ""),
    ("permission for this ", "denied"),
    ("claude requested permissions", ""),
    ("the user doesn't want to ", ""),
    ("user rejected ", ""),
    ("", "was blocked. for security"),
    ("hook pretooluse:", "denied"),
    ("this ", "requires approval"),
    ("file is ", "denied by your permission settings"),
    ("pretooluse:", "hook error:"),
    ("blocked by ", ""),
    ("denied by ", ""),
];

/// How the notices start that a person has refused a call. The second is a subagent's.
const REFUSALS: &[&str] = &["The user doesn't want to ", "Permission for this tool use was denied"];
/// What stands before the person's reason in such a notice.
const BEFORE_REASON: &[&str] = &["he user said:", "reason for the rejection:"];
/// What Claude Code can add after it.
const AFTER_REASON: &[&str] = &["\n\nNote: The user's next message", "<system-reminder>"];
/// How the reasons start that Claude Code writes itself when a person picks from a menu.
const STOCK_REASONS: &[&str] = &[
    "The user wants to clarify these questions",
    "The user has indicated they have provided enough answers",
    "User chose to stay in plan mode",
];

/// How the notice starts that the user has stopped the agent.
pub const INTERRUPTION: &str = "[Request interrupted";

pub const TOOL_INTERRUPTION: &str = "[Request interrupted by user for tool use]";

/// How the result starts of a call that was stopped, by the user or because another call failed.
const CANCELLATIONS: &[&str] = &[
    "[request interrupted",
    "[tool call interrupted",
    "[tool result missing",
    "interrupted by user",
    "sibling tool call errored",
    "streaming fallback",
    "tool execution was interrupted",
];

/// A server's configured name, as far as its spelling in a tool's name gives it away.
fn server_name(spelling: &str) -> String {
    if let Some((plugin, server)) =
        spelling.strip_prefix("plugin_").and_then(|rest| rest.split_once('_'))
    {
        format!("plugin:{plugin}:{server}")
    } else if let Some(connector) = spelling.strip_prefix("claude_ai_") {
        format!("claude.ai {}", connector.replace('_', " "))
    } else {
        spelling.to_owned()
    }
}

/// A tool and its input, as the model asks for them.
#[derive(Clone, Copy, Default)]
pub struct Invocation<'a> {
    pub name: Option<&'a str>,
    /// The server's name as it is configured. Only a hook has it.
    pub mcp_server: Option<&'a str>,
    pub input: &'a Value,
}

impl Invocation<'_> {
    pub fn checks(&self, classifier: &Classifier) -> Checks {
        let shell = self.name.filter(|name| SHELLS.contains(name));
        shell.map(|name| classifier.checks_in(&WORDING, name, self.input)).unwrap_or_default()
    }
}

pub fn describe_tool(classifier: &Classifier, tool: Invocation, call: &mut CallAccount) {
    let Invocation { name: Some(name), input, mcp_server: configured } = tool else { return };
    let family = match (name, split_mcp_name(name, configured)) {
        (_, Some((server, tool))) => {
            call.tool.server.update(configured.or(Some(&server_name(server))));
            call.details.set(Field::McpTool, tool);
            ToolType::Mcp
        }
        ("ReadMcpResourceTool" | "ReadMcpResourceDirTool" | "ListMcpResourcesTool", _)
            if input.text("server").is_some() =>
        {
            call.tool.server.update(input.text("server"));
            ToolType::Mcp
        }
        _ if SHELLS.contains(&name) => ToolType::Bash,
        ("Skill", _) => {
            let skill = input.any_text(&["skill", "command"]);
            call.details.set_some(Field::Skill, skill.map(|skill| skill.trim_start_matches('/')));
            ToolType::Skill
        }
        ("Agent" | "Task", _) => {
            call.tool.subagent_type.update(input.text("subagent_type").or(Some("general-purpose")));
            ToolType::Agent
        }
        // Only a subagent's task has an id that starts so. The wait's time is that of its own work.
        ("TaskOutput", _) if input.text("task_id").is_some_and(|id| id.starts_with('a')) => {
            call.details.set(Field::Background, true);
            ToolType::Builtin
        }
        ("TaskUpdate", _) if input.text("status") == Some("completed") => {
            call.details.set(Field::Trigger, COMPLETES_TASK);
            ToolType::Builtin
        }
        _ => ToolType::Builtin,
    };
    classifier.describe_call(&WORDING, call, name, family, input);
}

/// What a tool says of its work, beside the text for the model. Hooks and transcripts give the same.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolResult<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    content: Text<'a>,
    file_path: Text<'a>,
    structured_patch: List<Object<Hunk<'a>>>,
    stdout: Text<'a>,
    stderr: Text<'a>,
    /// The file that holds an output which was too long to be given whole.
    persisted_output_path: Text<'a>,
    pub interrupted: Flag,
    pub status: Text<'a>,
    pub agent_id: Text<'a>,
    pub background_task_id: Text<'a>,
    pub duration_ms: Number,
    pub total_duration_ms: Number,
    pub duration_seconds: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hunk<'a> {
    #[serde(borrow)]
    lines: List<Text<'a>>,
}

impl ToolResult<'_> {
    /// Counts and hashes the lines that a call which did not fail has changed.
    pub fn describe_edit(&self, classifier: &Classifier, details: &mut Details) {
        let change = if self.r#type == "create" {
            Change::Content(self.content.str())
        } else if self.structured_patch.is_empty() {
            return;
        } else {
            let lines = self.structured_patch.iter().flat_map(|hunk| hunk.lines.iter());
            Change::Hunks(lines.map(Text::str).collect())
        };
        change.lines().into_iter().for_each(|lines| lines.write_to(details));
        if let Some(path) = self.file_path.get() {
            classifier.hash_changes(details, &[FileChange { path, change }]);
        }
    }

    /// `text` is what the model got.
    pub fn judge_checks(
        &self,
        classifier: &Classifier,
        call: &mut CallAccount,
        checks: &Checks,
        text: &str,
    ) {
        if checks.is_empty() {
            return;
        }
        let streams = self.stdout.stated().map(|stdout| format!("{stdout}\n{}", self.stderr.str()));
        let output = streams.as_deref().unwrap_or(text).trim_end();
        let is_cut = self.persisted_output_path.get().is_some() || text.starts_with(PREVIEW);
        let printed = if is_cut { Printed::Part(output) } else { Printed::All(output) };
        classifier.judge_checks(call, checks, printed);
    }

    /// `text` is what the model got, which of a long output is only the start.
    pub fn fullest<'a>(&'a self, text: &'a str) -> &'a str {
        let kept = self.stdout.get().or(self.content.get());
        kept.filter(|_| text.starts_with(PREVIEW)).unwrap_or(text)
    }

    /// `text` is what the model got.
    pub fn describe_git_output(&self, details: &mut Details, text: &str) {
        note_git_output(details, self.stdout.get().unwrap_or(text));
    }
}

pub fn fail(classifier: &Classifier, call: &mut CallAccount, text: &str) {
    let exit_code =
        text.starts_with("Exit code ").then(|| number_after(text, "Exit code ")).flatten();
    classifier.fail_call(&WORDING, call, text, exit_code);
}

/// The reason that a person typed when they refused a call.
pub fn typed_reason(notice: &str) -> Option<&str> {
    if !REFUSALS.iter().any(|start| notice.starts_with(start)) {
        return None;
    }
    let first_line = notice.lines().next()?;
    let ends = BEFORE_REASON.iter().filter_map(|mark| Some(first_line.find(mark)? + mark.len()));
    let rest = notice[ends.min()?..].trim_start();
    let end = AFTER_REASON.iter().filter_map(|mark| rest.find(mark)).min().unwrap_or(rest.len());
    let is_stock = STOCK_REASONS.iter().any(|start| rest.starts_with(start));
    (!is_stock).then_some(&rest[..end])
}

/// Reads an outcome from the text that the model got, for a call that is known or likely not to
/// have succeeded.
pub fn close_by_wording(classifier: &Classifier, call: &mut CallAccount, text: &str) -> bool {
    // Only the start is the agent's own. What follows may quote the call's input or output.
    let line = opening(text)
        .trim_start_matches("<tool_use_error>")
        .lines()
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let invalid = text.starts_with("<tool_use_error>");
    // This one starts with the command's name.
    let asks =
        !invalid && (line.contains("' needs approval") || line.contains("' requires approval"));
    if text.starts_with("Exit code ") {
        let notice = text.lines().nth(1).unwrap_or_default();
        if notice.starts_with(INTERRUPTION) || text.trim_end().ends_with(TOOL_INTERRUPTION) {
            call.close_with(Outcome::Interrupted);
        } else {
            fail(classifier, call, text);
        }
    } else if asks
        || DENIALS.iter().any(|(start, phrase)| line.starts_with(start) && line.contains(phrase))
    {
        classifier.refuse_call(call, text, typed_reason(text));
    } else if CANCELLATIONS.iter().any(|start| line.starts_with(start))
        || invalid && line.starts_with("cancelled")
    {
        call.close_with(Outcome::Interrupted);
    } else if invalid {
        fail(classifier, call, text);
    } else {
        return false;
    }
    true
}

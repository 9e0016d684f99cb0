//! Knows Gemini CLI's tools.

use serde_json::Value;

use crate::agents::{AllowRules, Allowance};
use crate::enrich::classify::edits::Replacement;
use crate::enrich::classify::prompts::after_elements;
use crate::enrich::classify::{Classifier, Wording};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::model::event::{CallAccount, Learned};
use crate::model::record::{Field, ToolType};

pub const SHELL: &str = "run_shell_command";
pub const SKILL: &str = "activate_skill";
/// Versions without `invoke_agent` give each built-in subagent a tool of its name.
const SUBAGENT_TOOLS: &[&str] = &["codebase_investigator", "cli_help", "generalist"];

pub const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Unknown,
    subject_keys: &["command", "file_path", "pattern", "dir_path", "query", "name", "prompt"],
    editing_tools: &["replace", "write_file"],
    replacement: Some(Replacement {
        old: "old_string",
        new: "new_string",
        everywhere: &["allow_multiple"],
    }),
    invalid_inputs: &["params must ", "params/", "did you mean", "not found in registry"],
    exit_code_line: None,
    error_tags: None,
    senders: &[],
    typed: |prompt| {
        let words = after_elements(prompt, &["hook_context"]);
        words.split("--- Content from referenced ").next().unwrap_or(words).trim_end()
    },
};

/// An entry under `tools.allowed` in its settings would deny every other shell command.
pub const ALLOW_RULES: AllowRules = AllowRules {
    place: "in ~/.gemini/policies/allowed.toml",
    write: |allowance| {
        let condition = match allowance {
            Allowance::CommandStart(start) => format!("commandPrefix = \"{start}\""),
            // The pattern is matched within the call's JSON, where a quote ends the command.
            Allowance::ExactCommand(command) => {
                format!("commandRegex = '{}\"'", command.replace('.', r"\."))
            }
            Allowance::McpTool { .. } | Allowance::Host(_) => return None,
        };
        Some(format!(
            "[[rule]]\ntoolName = \"{SHELL}\"\n{condition}\ndecision = \"allow\"\npriority = 100"
        ))
    },
};

/// An MCP tool's own name joins these two in a way that cannot be undone.
#[derive(Clone, Copy)]
pub struct McpTool<'a> {
    pub server: &'a str,
    pub tool: &'a str,
}

impl<'a> McpTool<'a> {
    /// Reads `TOOL (SERVER MCP Server)`.
    pub fn of_display_name(shown: &'a str) -> Option<McpTool<'a>> {
        let (tool, server) = shown.strip_suffix(" MCP Server)")?.split_once(" (")?;
        Some(McpTool { server, tool })
    }
}

pub struct Call<'a> {
    pub name: &'a str,
    pub input: &'a Value,
    pub mcp: Option<McpTool<'a>>,
}

impl Call<'_> {
    pub fn describe(&self, classifier: &Classifier, account: &mut CallAccount) {
        let Call { name, input, mcp } = *self;
        let family = match (name, mcp) {
            (_, Some(McpTool { server, tool })) => {
                account.tool.server.update(Some(server));
                account.details.set(Field::McpTool, tool);
                ToolType::Mcp
            }
            (SHELL, _) => ToolType::Bash,
            (SKILL, _) => {
                account.details.set_some(Field::Skill, input.text("name"));
                ToolType::Skill
            }
            ("invoke_agent" | "delegate_to_agent", _) => {
                account.tool.subagent_type.update(input.text("agent_name"));
                ToolType::Agent
            }
            _ if SUBAGENT_TOOLS.contains(&name) => {
                account.tool.subagent_type.update(Some(name));
                ToolType::Agent
            }
            _ if name.starts_with("mcp_") => ToolType::Mcp,
            _ => ToolType::Builtin,
        };
        classifier.describe_call(&WORDING, account, name, family, input);
        classifier.privacy.add_detail(&mut account.details, "input", input);
    }
}

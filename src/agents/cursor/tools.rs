//! Knows Cursor's tools.

use serde_json::Value;

use crate::enrich::classify::edits::Replacement;
use crate::enrich::classify::prompts::{SYSTEM, after_elements, inside};
use crate::enrich::classify::{Classifier, Wording};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::model::event::{CallAccount, Learned};
use crate::model::record::{Field, ToolType};

/// What a hook puts before an MCP tool's own name.
pub const MCP_PREFIX: &str = "MCP:";

pub const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Unknown,
    subject_keys: &[
        "command",
        "file_path",
        "target_file",
        "targetFile",
        "relativeWorkspacePath",
        "pattern",
        "glob_pattern",
        "path",
        "url",
        "query",
        "search_term",
        "description",
    ],
    editing_tools: &[
        "Write",
        "StrReplace",
        "Delete",
        "ApplyPatch",
        "EditNotebook",
        "search_replace",
        "write",
        "edit_file",
        "edit_file_v2",
        "apply_patch",
        "delete_file",
    ],
    replacement: Some(Replacement {
        old: "old_string",
        new: "new_string",
        everywhere: &["replace_all"],
    }),
    invalid_inputs: &["invalid arguments"],
    exit_code_line: None,
    error_tags: None,
    senders: &[
        ("<system_notification>", "task_notification"),
        ("Briefly inform the user about the task result", "task_notification"),
        ("Perform any necessary follow-up actions", "task_notification"),
        ("The above subagent result is already visible to the user", "task_notification"),
        ("You are the forked subagent", SYSTEM),
        ("If the available MCP tools do not fully support", SYSTEM),
    ],
    typed: |message| {
        let text = after_elements(message, &["timestamp"]);
        inside(text, "user_query")
            .filter(|_| !text.starts_with("<system_notification>"))
            .unwrap_or(text)
    },
};

pub fn describe_tool(
    classifier: &Classifier,
    name: &str,
    input: &Value,
    account: &mut CallAccount,
) {
    let name = name.trim_start_matches("functions.");
    let family = match (name, name.strip_prefix(MCP_PREFIX)) {
        (_, Some(tool)) => {
            account.details.set(Field::McpTool, tool);
            ToolType::Mcp
        }
        // A transcript has this one name for them all.
        ("CallMcpTool", _) => {
            account.tool.server.update(input.text("server"));
            account.details.set_some(Field::McpTool, input.text("toolName"));
            ToolType::Mcp
        }
        ("CallDynamicTool", _) if input["namespace"] != "cursor" => {
            account.tool.server.update(input.text("namespace"));
            account.details.set_some(Field::McpTool, input.text("toolName"));
            ToolType::Mcp
        }
        // The editor joins a server's name to its tool's, and nothing says where that ends.
        _ if name.starts_with("mcp_") || name.starts_with("mcp-") => ToolType::Mcp,
        ("Shell" | "Bash" | "run_terminal_cmd" | "run_terminal_command_v2", _) => ToolType::Bash,
        ("Task" | "Subagent" | "task_v2", _) => {
            account.tool.subagent_type.update(input.any_text(&["subagent_type", "subagentType"]));
            ToolType::Agent
        }
        ("Read" | "ReadFile", _) => {
            account
                .details
                .set_some(Field::Skill, input.any_text(&["file_path", "path"]).and_then(skill_at));
            ToolType::Builtin
        }
        _ => ToolType::Builtin,
    };
    classifier.describe_call(&WORDING, account, name, family, input);
    classifier.privacy.add_detail(&mut account.details, "input", input);
}

/// The model uses a skill by reading its file, which is in a folder of the skill's name.
fn skill_at(path: &str) -> Option<&str> {
    let mut upwards = path.rsplit(['/', '\\']);
    upwards.next().filter(|file| *file == "SKILL.md")?;
    upwards.next().filter(|_| upwards.any(|folder| folder.starts_with("skills")))
}

//! Knows Codex's tools by the names that its hooks give them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::prompts;
use crate::enrich::classify::{Classifier, Wording, split_mcp_name};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::enrich::shell::checks::Checks;
use crate::model::event::{CallAccount, Learned};
use crate::model::record::{Field, ToolType};

/// What the hooks call every one of the shell tools.
pub const SHELL: &str = "Bash";
pub const QUESTIONS: &[&str] = &["request_user_input", "request_permissions"];

pub const WORDING: Wording = Wording {
    command_key: "command",
    language: Language::Unknown,
    subject_keys: &[
        "command",
        "file_path",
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
    editing_tools: &["apply_patch"],
    replacement: None,
    invalid_inputs: &["unsupported call"],
    exit_code_line: None,
    error_tags: None,
    senders: prompts::SENDERS,
    typed: prompts::typed,
};

/// The hooks join a tool's namespace to its name with nothing between. These namespaces only say
/// which version of the tools for subagents is in use.
const VERSIONS: &[&str] = &["multi_agent_v1", "multi_agent_v2", "collaboration"];
const NAMESPACES: &[&str] = &["codex_app", "codex_settings", "image_gen", "memories"];
/// Their namespaces are words with which any tool's name may start.
const WHOLE_NAMES: &[&str] =
    &["web.run", "clock.sleep", "clock.curr_time", "skills.list", "skills.read"];

/// A built-in tool's name, with a dot after its namespace, however a hook or a script spells it.
pub fn plain_name(name: &str) -> String {
    let after = |namespace: &str| {
        Some(name.strip_prefix(namespace)?.trim_start_matches(['_', '.']))
            .filter(|it| !it.is_empty())
    };
    if let Some(own) = VERSIONS.iter().find_map(|namespace| after(namespace)) {
        return own.to_owned();
    }
    let is_meant =
        |whole: &&&str| whole.split_once('.').is_some_and(|(it, own)| after(it) == Some(own));
    let whole = WHOLE_NAMES.iter().find(is_meant).map(|whole| whole.to_string());
    let by_namespace = || NAMESPACES.iter().find_map(|it| Some(format!("{it}.{}", after(it)?)));
    whole.or_else(by_namespace).unwrap_or_else(|| name.replacen("__", ".", 1))
}

/// Programs with which the model reads a skill's file.
const READERS: &[&str] = &["cat", "sed", "head", "tail", "nl", "less", "bat"];
static SKILL_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(>\s*|\s-i.*)?[^\s>]*skills/(?:[^\s/]+/)*?([A-Za-z0-9_.:-]+)/SKILL\.md"#)
        .expect("a fixed pattern")
});

pub fn describe_tool(classifier: &Classifier, name: &str, input: &Value, call: &mut CallAccount) {
    let name = &if name.starts_with("mcp__") { name.to_owned() } else { plain_name(name) };
    let family = match split_mcp_name(name, None) {
        Some((server, tool)) => {
            call.tool.server.update(Some(server));
            call.details.set(Field::McpTool, tool);
            ToolType::Mcp
        }
        None if name == SHELL => ToolType::Bash,
        None if name.ends_with("spawn_agent") => {
            call.tool.subagent_type.update(input.text("agent_type").or(Some("default")));
            call.details.set(Field::Background, true);
            ToolType::Agent
        }
        // Its time is that of the subagent's own calls and requests.
        None if name.ends_with("wait_agent") => {
            call.details.set(Field::Background, true);
            ToolType::Builtin
        }
        None => ToolType::Builtin,
    };
    classifier.describe_call(&WORDING, call, name, family, input);
    let command = input.text("command").unwrap_or_default();
    if name == "apply_patch" {
        let file =
            command.lines().find(|line| line.starts_with("*** ") && line.contains(" File: "));
        classifier.privacy.set_line(
            &mut call.details,
            Field::Summary,
            file.unwrap_or_default().trim_start_matches("*** "),
        );
    } else if READERS.contains(&call.details.str(Field::BashCli)) && command.contains("SKILL.md") {
        let read = SKILL_FILE
            .captures(command.lines().next().unwrap_or_default())
            .filter(|found| found.get(1).is_none());
        call.details.set_some(Field::Skill, read.map(|found| found[2].to_owned()));
    }
}

pub fn checks_in(classifier: &Classifier, name: &str, input: &Value) -> Checks {
    if name == SHELL { classifier.checks_in(&WORDING, name, input) } else { Checks::default() }
}

/// Only a command gets a Post hook if it fails.
pub fn fails_silently(call: &CallAccount) -> bool {
    call.tool.family != Some(ToolType::Bash)
}

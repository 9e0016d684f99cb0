//! Gives the rows of a transcript their types. The keys that are not named here are passed over.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::agents::kit::shapes::{Flag, List, Members, Number, Object, Text, Words, even_if_null};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Row<'a> {
    #[serde(borrow)]
    pub r#type: Text<'a>,
    pub id: Text<'a>,
    pub timestamp: Text<'a>,
    pub agent_id: Text<'a>,
    /// It repeats a row of the file that this one has taken over from.
    pub checkpoint: Flag,
    pub data: Object<Data<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Data<'a> {
    #[serde(borrow)]
    pub parent_tool_call_id: Text<'a>,
    pub model: Text<'a>,
    pub success: Flag,
    /// Of a run's start. A change of folder has the keys of `context` at the top.
    pub session_id: Text<'a>,
    copilot_version: Text<'a>,
    pub context: Object<Folder<'a>>,
    cwd: Text<'a>,
    git_root: Text<'a>,
    branch: Text<'a>,
    /// Of a message in the user's name. A reply has the first too.
    pub content: Text<'a>,
    pub source: Text<'a>,
    pub attachments: List<IgnoredAny>,
    pub is_autopilot_continuation: Flag,
    pub delivery: Text<'a>,
    pub interaction_id: Text<'a>,
    /// Of a skill.
    pub name: Text<'a>,
    pub trigger: Text<'a>,
    /// Of a call.
    pub tool_call_id: Text<'a>,
    pub tool_name: Text<'a>,
    pub mcp_config_server_name: Text<'a>,
    pub mcp_server_name: Text<'a>,
    pub mcp_tool_name: Text<'a>,
    pub arguments: Value,
    pub permission_request: Object<PermissionRequest<'a>>,
    pub result: Words<'a>,
    pub shell_execution: Object<ShellExecution>,
    pub error: Value,
    /// Of a reply.
    pub output_tokens: Number,
    pub chunk_index: Number,
    pub chunk_count: Number,
    pub tool_requests: List<IgnoredAny>,
    /// Of usage. The counts have the keys of the database's rows too, so they stay untyped.
    pub usage: Value,
    pub compaction_tokens_used: Value,
    pub total_nano_aiu: Number,
    pub model_metrics: Members<'a, Object<ModelMetrics>>,
    #[serde(deserialize_with = "even_if_null")]
    pub accounting_snapshot: Option<IgnoredAny>,
    /// Of a failure.
    pub hook_type: Text<'a>,
    pub input: Object<HookInput<'a>>,
    pub status_code: Number,
    pub error_type: Text<'a>,
    pub message: Text<'a>,
}

impl Data<'_> {
    pub fn version(&self) -> Option<&str> {
        self.copilot_version.get().filter(|version| *version != "unknown")
    }

    pub fn new_folder(&self) -> Folder<'_> {
        let [cwd, git_root, branch] = [&self.cwd, &self.git_root, &self.branch].map(Text::clone);
        Folder { cwd, git_root, branch, repository: Text::default() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Folder<'a> {
    #[serde(borrow)]
    pub cwd: Text<'a>,
    pub git_root: Text<'a>,
    pub branch: Text<'a>,
    pub repository: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PermissionRequest<'a> {
    #[serde(borrow)]
    pub tool_call_id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShellExecution {
    pub exit_code: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelMetrics {
    pub total_nano_aiu: Number,
    pub usage: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HookInput<'a> {
    #[serde(borrow)]
    pub error_context: Text<'a>,
}

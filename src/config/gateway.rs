//! The `[gateway]` table: what happens to the agents' native telemetry on its way through.

use serde::{Deserialize, Serialize};

/// In every list, a name that ends in `*` stands for all that start so.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Resource attributes that may stay Loki labels. Its other default labels become structured metadata.
    pub labels: Vec<String>,
    /// Log records to drop, by `event.name`.
    pub drop_events: Vec<String>,
    /// Attributes to drop wherever they are.
    pub drop_attributes: Vec<String>,
    /// Attributes that are content from the `summary` level up.
    pub summary_attributes: Vec<String>,
    /// Attributes that are content at the `full` level.
    pub full_attributes: Vec<String>,
    /// Services whose spans are dropped, but for those that the next two lists name.
    pub noisy_services: Vec<String>,
    pub keep_spans: Vec<String>,
    pub keep_spans_with: Vec<String>,
    /// The only labels that a metric keeps.
    pub metric_labels: Vec<String>,
}

/// Whether a list of the policy has `name`.
pub fn listed(list: &[String], name: &str) -> bool {
    list.iter().any(|entry| {
        entry.strip_suffix('*').map_or(entry == name, |prefix| name.starts_with(prefix))
    })
}

impl Default for Policy {
    fn default() -> Self {
        let list = |names: &str| names.split_whitespace().map(str::to_owned).collect();
        Policy {
            labels: list(
                "service.name service.namespace service.instance.id deployment.environment.name",
            ),
            drop_events: list(
                "hook_registered hook_execution_start hook_execution_complete managed_settings_resolved \
                 codex.startup_phase codex.guardian_probe_comparison",
            ),
            drop_attributes: list(
                "user.email user.account_uuid user.account_id host.name auth.* code.* thread.name target busy_ns idle_ns \
                 gen_ai.tool.definitions",
            ),
            summary_attributes: list(
                "prompt user_prompt full_command file_path cwd error error.message exception.message",
            ),
            full_attributes: list(
                "prompt_text response tool_input tool_parameters bash_command bash_argv0 arguments output content diff body \
                 new_context system_prompt* git.* vcs.* workspace.* gen_ai.tool.call.arguments gen_ai.tool.call.result \
                 gen_ai.input.* gen_ai.output.* gen_ai.system_instructions exception.stacktrace",
            ),
            noisy_services: list("codex*"),
            keep_spans: list("session_task.turn mcp.tools.call"),
            keep_spans_with: list("tool_source gen_ai.usage.input_tokens"),
            metric_labels: list(
                "type token_type model query_source effort speed start_type decision source language tool tool_name server \
                 status success error_type role skill skill.name agent.name mcp_server.name invoke_type hook_name \
                 user team",
            ),
        }
    }
}

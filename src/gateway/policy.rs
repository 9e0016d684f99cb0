//! Gives the gateway's lists as they are in force: the config's, or else the defaults.
//!
//! A default is what holds for any sender, together with what each agent's description adds.

use serde::Serialize;

use crate::agents::{AGENTS, Native, NativePolicy};
use crate::config::GatewayLists;

const SUMMARY_ATTRIBUTES: &str = "prompt file_path cwd error error.message exception.message";
const FULL_ATTRIBUTES: &str = "response arguments output content diff body system_prompt* git.* \
    vcs.* workspace.* gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.input.* \
    gen_ai.output.* gen_ai.system_instructions exception.stacktrace process.command_args \
    process.command_line";
const METRIC_LABELS: &str = "type model decision source language tool tool_name server status \
    success error_type role skill skill.name agent.name mcp_server.name user team";

#[derive(Clone, Debug, Serialize)]
pub struct Policy {
    /// Resource attributes that may stay Loki labels. Its other default labels become structured
    /// metadata.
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

impl Policy {
    pub fn of(lists: &GatewayLists) -> Policy {
        let noisy = natives().filter(|native| native.policy.is_noisy);
        let noisy_services = noisy.map(|native| format!("{}*", native.service)).collect();
        Policy {
            labels: lists.labels.clone(),
            drop_attributes: lists.drop_attributes.clone(),
            noisy_services: lists.noisy_services.clone().unwrap_or(noisy_services),
            drop_events: in_force(&lists.drop_events, "", |it| it.drop_events),
            summary_attributes: in_force(&lists.summary_attributes, SUMMARY_ATTRIBUTES, |it| {
                it.summary_attributes
            }),
            full_attributes: in_force(&lists.full_attributes, FULL_ATTRIBUTES, |it| {
                it.full_attributes
            }),
            keep_spans: in_force(&lists.keep_spans, "", |it| it.keep_spans),
            keep_spans_with: in_force(&lists.keep_spans_with, "", |it| it.keep_spans_with),
            metric_labels: in_force(&lists.metric_labels, METRIC_LABELS, |it| it.metric_labels),
        }
    }
}

fn natives() -> impl Iterator<Item = &'static Native> {
    AGENTS.iter().filter_map(|agent| agent.native.as_ref())
}

fn in_force(
    configured: &Option<Vec<String>>,
    common: &'static str,
    of_agent: fn(&NativePolicy) -> &'static [&'static str],
) -> Vec<String> {
    if let Some(list) = configured {
        return list.clone();
    }
    let agents_own = natives().flat_map(|native| of_agent(&native.policy)).copied();
    common.split_whitespace().chain(agents_own).map(str::to_owned).collect()
}

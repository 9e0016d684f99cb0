//! Gives the gateway's lists as they are in force: the config's, or else the defaults.
//!
//! A default is what holds for any sender, together with what each agent's description adds.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::agents::{AGENTS, Native, NativePolicy};
use crate::system::config::GatewayLists;

const SUMMARY_ATTRIBUTES: &str = "prompt file_path cwd error error.message exception.message";
const FULL_ATTRIBUTES: &str = "response arguments output content diff body system_prompt* git.* \
    vcs.* workspace.* gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.input.* \
    gen_ai.output.* gen_ai.system_instructions exception.stacktrace process.command_args \
    process.command_line";
const METRIC_LABELS: &str = "type model decision source language tool tool_name server status \
    success error_type role skill skill.name agent.name mcp_server.name user team";
/// Their values may have spaces or slashes, and are names all the same.
const NAMES: &str = "model canonical_model gen_ai.request.model gen_ai.response.model language \
    endpoint agent_name rpc.method terminal.type mcp_server mcp_servers mcp_server.name \
    mcp.server.name server os.version user team";
/// They hold an id, a number or one word.
const METADATA: &str = "\
    agent_id app.version attempt duration_ms error.type event.name event.timestamp \
    exception.type gen_ai.conversation.compacted gen_ai.conversation.id gen_ai.operation.name \
    gen_ai.provider.name gen_ai.request.max_tokens gen_ai.request.reasoning.level \
    gen_ai.request.stream gen_ai.response.finish_reasons gen_ai.response.id \
    gen_ai.response.time_to_first_chunk gen_ai.system gen_ai.tool.call.id gen_ai.tool.type \
    gen_ai.usage.* host.arch http.response.status_code input_token_count os.type \
    output_token_count process.exit.code prompt_length service.version session.id status_code \
    telemetry.sdk.* tool.call_id tool.name tool_source tool_token_count ttft_ms";

#[derive(Clone, Debug, Serialize)]
pub struct Policy {
    /// Resource attributes that may stay Loki labels. Its other default labels become structured
    /// metadata.
    pub labels: Vec<String>,
    /// Log records to drop, by `event.name`.
    pub drop_events: Vec<String>,
    /// Attributes to drop wherever they are.
    pub drop_attributes: Vec<String>,
    /// The only attributes that are sent at the `metadata` level, whoever the sender is.
    pub metadata_attributes: Vec<String>,
    /// Those of them whose value need not be one word.
    #[serde(skip)]
    pub names: Vec<String>,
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
        let metric_labels = in_force(&lists.metric_labels, METRIC_LABELS, |it| it.metric_labels);
        let names = [
            in_force(&None, NAMES, |it| it.names),
            lists.labels.clone(),
            lists.allow_attributes.clone(),
        ]
        .concat();
        let plain = natives().map(|native| native.policy.metadata).chain([METADATA]);
        let plain = plain.flat_map(str::split_whitespace).map(str::to_owned);
        let metadata = BTreeSet::from_iter(plain.chain(names.clone()).chain(metric_labels.clone()));
        Policy {
            metadata_attributes: Vec::from_iter(metadata),
            names,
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
            metric_labels,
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

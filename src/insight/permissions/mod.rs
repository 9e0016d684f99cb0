//! Counts permission prompts and the time that they took, and says which could be done away with.

mod safety;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Serialize;

use crate::agents::{self, Allowance};
use crate::model::derived_ids::closing_id;
use crate::model::record::{Field, Filter, Outcome, Record, ToolType, event_type};
use crate::store::{Kind, Store};
use safety::Refusal;

const LEAST_GRANTS: usize = 3;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Permissions {
    /// The longest wait comes first, and then the most prompts.
    pub rows: Vec<Row>,
    pub total: Prompts,
    /// Imported calls in the same period. Most histories do not say which calls asked.
    pub imported_calls: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Row {
    /// A program with its subcommand, an MCP server with its tool, or another tool.
    pub command: String,
    pub agent_tool: String,
    #[serde(flatten)]
    pub prompts: Prompts,
    /// The narrowest rules that would have spared these prompts. hooktel never applies one.
    pub allow_rules: Vec<String>,
    /// Where the agent takes such rules.
    pub rules_go: Option<&'static str>,
    pub why_no_rule: Option<&'static str>,
}

impl Row {
    /// Whether one of its rules would have let a call of its command run without a prompt.
    pub(super) fn spares(&self, call: &Record) -> bool {
        let format =
            agents::named(&self.agent_tool).and_then(|it| it.tools.allow_rules.as_ref().ok());
        let allowances = safety::allowances(call).unwrap_or_default();
        let mut rules = allowances.iter().filter_map(|allowance| (format?.write)(allowance));
        rules.any(|rule| self.allow_rules.contains(&rule))
    }
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Prompts {
    pub prompts: usize,
    pub granted: usize,
    pub denied: usize,
    /// The rest: still waiting, interrupted, or left when the session ended.
    pub unanswered: usize,
    /// The sum of the waits that are known; absent if none is.
    pub wait_ms: Option<i64>,
    pub longest_wait_ms: Option<i64>,
    /// Prompts that are missing from `wait_ms`.
    pub untimed_prompts: usize,
}

impl Prompts {
    fn of<'a>(calls: impl Iterator<Item = &'a Record>) -> Prompts {
        let mut sum = Prompts::default();
        for call in calls {
            sum.prompts += 1;
            match call.outcome() {
                _ if was_granted(call) => sum.granted += 1,
                Some(Outcome::Denied) => sum.denied += 1,
                _ => sum.unanswered += 1,
            }
            let wait = call.int(Field::WaitMs);
            sum.untimed_prompts += usize::from(wait.is_none());
            sum.wait_ms = wait.map(|wait| wait + sum.wait_ms.unwrap_or(0)).or(sum.wait_ms);
            sum.longest_wait_ms = sum.longest_wait_ms.max(wait);
        }
        sum
    }
}

/// A call that failed has run too.
fn was_granted(call: &Record) -> bool {
    matches!(call.outcome(), Some(Outcome::Ok | Outcome::Error | Outcome::Unknown))
}

pub(super) fn command_of(call: &Record) -> String {
    let fields: &[Field] = match call.tool_type() {
        Some(ToolType::Bash) => &[Field::BashRunner, Field::BashCli, Field::BashSubcommand],
        Some(ToolType::Mcp) if call.has(Field::McpTool) => &[Field::McpServer, Field::McpTool],
        _ => &[Field::ToolName],
    };
    let words: Vec<&str> = fields.iter().filter_map(|field| call.text(*field)).collect();
    if words.is_empty() { "unknown".to_owned() } else { words.join(" ") }
}

/// What a period's records say about permissions.
#[derive(Default)]
struct Asked {
    /// For each prompt, its call's closing record, or the request itself if the call has none.
    calls: Vec<Record>,
    /// Each agent and command that was refused, with or without a prompt.
    refused: HashSet<(String, String)>,
    imported_calls: usize,
}

impl Asked {
    fn read(store: &Store, filter: &Filter) -> Result<Asked> {
        let mut asked = Asked::default();
        let mut request_ids = Vec::new();
        // A request does not say all that a condition can be about, such as its call's outcome.
        let (of_place, of_call): (Vec<_>, Vec<_>) =
            filter.conditions.iter().cloned().partition(|it| {
                matches!(
                    it.field,
                    Field::Project | Field::AgentTool | Field::SessionId | Field::EventType
                )
            });
        let period = Filter { conditions: of_place, ..filter.clone() };
        store.scan(&period, &[Kind::Other, Kind::Call], &[], |entry| {
            let fields = entry.fields;
            if fields.event_type() == event_type::PERMISSION_REQUEST {
                request_ids.push(entry.id);
            } else if let Some(outcome) = fields.outcome() {
                asked.imported_calls += usize::from(fields.has(Field::Imported));
                if outcome == Outcome::Denied {
                    asked
                        .refused
                        .insert((fields.str(Field::AgentTool).to_owned(), command_of(fields)));
                }
            }
        })?;
        let mut seen = HashSet::default();
        for id in request_ids {
            let Some(request) = store.by_id(id)?.map(|stored| stored.record) else { continue };
            let closing = store.by_event_id(closing_id(&request))?.map(|stored| stored.record);
            // One call can ask twice, and its wait must count once.
            let call = closing.filter(|it| seen.insert(it.event_id())).unwrap_or(request);
            let agent = agents::named(call.str(Field::AgentTool));
            let is_question =
                agent.is_some_and(|it| it.tools.questions.contains(&call.str(Field::ToolName)));
            if !is_question && of_call.iter().all(|condition| condition.holds(&call)) {
                asked.calls.push(call);
            }
        }
        Ok(asked)
    }
}

pub fn permissions(store: &Store, filter: &Filter) -> Result<Permissions> {
    let Asked { calls, refused, imported_calls } = Asked::read(store, filter)?;
    let mut by_command: BTreeMap<(String, String), Vec<&Record>> = BTreeMap::new();
    for call in &calls {
        let key = (call.str(Field::AgentTool).to_owned(), command_of(call));
        by_command.entry(key).or_default().push(call);
    }
    let mut rows = Vec::new();
    for (key, calls) in by_command {
        let prompts = Prompts::of(calls.iter().copied());
        let format = match agents::named(&key.0) {
            Some(agent) => agent.tools.allow_rules.as_ref().map_err(|reason| *reason),
            None => Err("hooktel knows no rules for this agent"),
        };
        let rules = match format {
            _ if prompts.denied > 0 || refused.contains(&key) => Err("it has been refused"),
            _ if prompts.granted < LEAST_GRANTS => Err("it was granted fewer than 3 times"),
            Ok(format) => rules_for(&calls, format.write),
            Err(reason) => Err(reason),
        };
        let (agent_tool, command) = key;
        rows.push(Row {
            command,
            agent_tool,
            prompts,
            rules_go: format.ok().filter(|_| rules.is_ok()).map(|format| format.place),
            why_no_rule: rules.as_ref().err().copied(),
            allow_rules: rules.unwrap_or_default(),
        });
    }
    rows.sort_by_key(|row| Reverse((row.prompts.wait_ms, row.prompts.prompts)));
    Ok(Permissions { rows, total: Prompts::of(calls.iter()), imported_calls })
}

/// One rule that covers all of some calls is better than several, and a narrow one than a wide one.
fn rules_for(
    calls: &[&Record],
    write: fn(&Allowance) -> Option<String>,
) -> Result<Vec<String>, Refusal> {
    let mut refusal = "its commands differ too much for a narrow rule";
    let mut choices: Vec<Vec<String>> = Vec::new();
    for call in calls.iter().filter(|call| was_granted(call)) {
        let rules =
            safety::allowances(call).map(|all| Vec::from_iter(all.iter().filter_map(write)));
        match rules {
            Ok(rules) if rules.is_empty() => {
                refusal = "this agent has no rule that is narrow enough"
            }
            Ok(rules) => choices.push(rules),
            Err(reason) => refusal = reason,
        }
    }
    let mut grants: BTreeMap<&String, usize> = BTreeMap::new();
    for rule in choices.iter().flatten() {
        *grants.entry(rule).or_default() += 1;
    }
    // A wider rule is taken only where it covers more calls than the exact one.
    let best = |rules: &'_ Vec<String>| {
        let widest = rules.last().map(|rule| grants[rule]);
        rules.iter().find(|rule| Some(grants[*rule]) == widest).cloned()
    };
    let mut rules: BTreeSet<String> = choices.iter().filter_map(best).collect();
    rules.retain(|rule| grants[rule] >= LEAST_GRANTS);
    if rules.is_empty() { Err(refusal) } else { Ok(Vec::from_iter(rules)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// tests/agents/test_rules.py tries each rule of that file in the real agent.
    #[test]
    fn every_form_of_rule_is_one_that_was_tried() {
        let mcp_tool = Allowance::McpTool {
            tool_name: "mcp__demo_issue-tracker__get-issue".to_owned(),
            server: "demo_issue-tracker".to_owned(),
            tool: "get-issue".to_owned(),
        };
        let allowances = [
            ("exact", Allowance::ExactCommand("pytest tests/test_a.py".to_owned())),
            ("start", Allowance::CommandStart("git report".to_owned())),
            ("mcp", mcp_tool),
            ("host", Allowance::Host("docs.example.com".to_owned())),
        ];
        let mut written = serde_json::json!({});
        for agent in agents::AGENTS {
            let Ok(format) = &agent.tools.allow_rules else { continue };
            for (kind, allowance) in &allowances {
                if let Some(rule) = (format.write)(allowance) {
                    written[agent.tool][kind] = rule.into();
                }
            }
        }
        let tried = include_str!("../../../tests/data/allow-rules.json");
        assert_eq!(written, serde_json::from_str::<serde_json::Value>(tried).unwrap());
    }
}

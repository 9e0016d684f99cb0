//! Makes the findings about how often something happens. Each needs a sample large enough that
//! chance does not explain it.

use std::collections::{BTreeSet, HashSet};

use super::{Finding, failures, group};
use crate::agents;
use crate::insight::history::{History, Step};
use crate::insight::percent;
use crate::insight::statistics::Rate;
use crate::record::{Field, Outcome, ToolType, event_type};

const MIN_CALLS: usize = 20;
const MIN_USES: usize = 10;
/// A failure rate is high when even the low end of its interval is above this.
const HIGH: f64 = 0.15;
const DOMINANT: f64 = 0.85;

/// Shell programs, and a word in the name of an MCP server that does their job.
const SERVERS: &[(&str, &str)] = &[
    ("gh", "github"),
    ("glab", "gitlab"),
    ("psql", "postgres"),
    ("kubectl", "kube"),
    ("aws", "aws"),
    ("docker", "docker"),
];

fn is_high(rate: Option<Rate>) -> bool {
    rate.is_some_and(|rate| rate.estimate().low > HIGH)
}

fn decided(history: &History) -> impl Iterator<Item = &Step> + Clone {
    history.steps.iter().filter(|step| step.is_decided_call())
}

pub fn concentrated_failures(history: &History) -> Vec<Finding> {
    let (mut all, mut all_failed) =
        (decided(history).count(), decided(history).filter(|call| call.failed()).count());
    let (mut found, mut explained) = (Vec::new(), HashSet::new());
    let kinds = [
        (
            Field::BashCli,
            "shell program",
            "put the invocation that works in the project's instructions or in a skill",
        ),
        (
            Field::McpServer,
            "MCP server",
            "check the server's credentials and its tools' descriptions, or take it out",
        ),
        (Field::ToolType, "tool family", "tell the agent the precondition that it keeps missing"),
    ];
    for (field, noun, advice) in kinds {
        // A family is named only for failures that no program or server in it accounts for.
        let unexplained: Vec<&Step> =
            decided(history).filter(|call| !explained.contains(&call.event_id)).collect();
        let mut groups: Vec<_> = group(unexplained.into_iter(), |call| call.names.text(field))
            .into_iter()
            .map(|(name, calls)| (name, failures(&calls), calls))
            .collect();
        // The worst comes first and then leaves the baseline, so that it hides no other.
        groups.sort_by_key(|(_, (failed, _), _)| std::cmp::Reverse(failed.len()));
        for (name, (failed, rate), calls) in groups {
            let others = Rate::of(all_failed - failed.len(), all - calls.len());
            if calls.len() >= MIN_CALLS
                && is_high(rate)
                && rate.zip(others).is_none_or(|(rate, others)| rate.exceeds(others))
            {
                let elsewhere = others.map_or(String::new(), |others| {
                    format!(", against {} elsewhere", percent(others.value))
                });
                let message = format!(
                    "The {noun} {name} failed {} of {} calls{elsewhere}.",
                    failed.len(),
                    calls.len()
                );
                let suggestion = format!(
                    "Read its errors with `hooktel events --where {}={name} --where outcome=error`, then {advice}.",
                    field.name()
                );
                found.push(Finding::new(
                    "concentrated_failures",
                    name,
                    &failed,
                    calls.len(),
                    message,
                    suggestion,
                ));
                explained.extend(calls.iter().map(|call| call.event_id));
                (all, all_failed) = (all - calls.len(), all_failed - failed.len());
            }
        }
    }
    found
}

pub fn shell_instead_of_tool(history: &History) -> Vec<Finding> {
    let used = |field| {
        history
            .calls()
            .filter_map(|call| Some((call.name(Field::AgentTool), call.names.text(field)?)))
            .collect::<BTreeSet<_>>()
    };
    let (tools, servers) = (used(Field::ToolName), used(Field::McpServer));
    let by_program = group(decided(history).filter(|call| !call.is_compound()), |call| {
        Some((call.name(Field::AgentTool), call.names.text(Field::BashCli)?))
    });
    let finding = |((agent, program), calls): ((&str, &str), Vec<&Step>)| {
        let has = |stand_in: &&agents::StandIn| {
            stand_in.programs.contains(&program)
                && (stand_in.always || tools.contains(&(agent, stand_in.tool)))
        };
        let built_in = agents::named(agent)?
            .tools
            .stand_ins
            .iter()
            .find(has)
            .map(|stand_in| format!("the {} tool", stand_in.tool));
        let word = SERVERS.iter().find(|(known, _)| *known == program).map(|(_, word)| *word);
        let server = || {
            servers.iter().find(|(owner, server)| {
                *owner == agent && word.is_some_and(|word| server.to_lowercase().contains(word))
            })
        };
        let better =
            built_in.or_else(|| server().map(|(_, server)| format!("the MCP server {server}")))?;
        let (failed, rate) = failures(&calls);
        (calls.len() >= MIN_USES && is_high(rate)).then(|| {
            let message = format!(
                "{agent} failed {} of {} calls to {program} in the shell, although it has {better}.",
                failed.len(),
                calls.len()
            );
            let suggestion = format!("Add a line to the agent's instructions: use {better} instead of {program}.");
            Finding {
                identity: format!("{agent} {program}"),
                ..Finding::new("shell_instead_of_tool", program, &failed, calls.len(), message, suggestion)
            }
        })
    };
    by_program.into_iter().filter_map(finding).collect()
}

pub fn dominant_server(history: &History) -> Vec<Finding> {
    let servers = group(history.calls(), |call| call.names.text(Field::McpServer));
    // A lone server always has all MCP calls, so it is held against every tool.
    let (field, rivals): (&str, Vec<&Step>) = if servers.len() > 1 {
        ("MCP", servers.values().flatten().copied().collect())
    } else {
        ("tool", history.calls().collect())
    };
    let time = |calls: &[&Step]| calls.iter().map(|call| call.ms).sum::<i64>() as f64;
    let finding = |(server, calls): (&&str, &Vec<&Step>)| {
        let (of_calls, of_time) =
            (calls.len() as f64 / rivals.len() as f64, time(calls) / time(&rivals).max(1.0));
        (calls.len() >= MIN_CALLS && of_calls.max(of_time) >= DOMINANT).then(|| {
            let message = format!("The MCP server {server} carries {} of all {field} calls and {} of their time.", percent(of_calls), percent(of_time));
            let suggestion = format!("See which of its tools with `hooktel report --by mcp_tool --where mcp_server={server}`; batch or cache those, and drop servers that go unused.");
            Finding::new("dominant_mcp_server", server, calls, rivals.len(), message, suggestion)
        })
    };
    servers.iter().filter_map(finding).collect()
}

pub fn failing_subagents(history: &History) -> Vec<Finding> {
    let of_type = group(history.steps.iter(), |step| step.names.text(Field::SubagentType));
    let finding = |(name, steps): (&str, Vec<&Step>)| {
        let dispatches = steps
            .iter()
            .filter(|step| {
                step.is_decided_call() && step.names.tool_type() == Some(ToolType::Agent)
            })
            .count();
        // A background subagent's dispatch succeeds at once; its failure is that it never stops.
        let lost = |step: &Step| {
            step.is(event_type::SUBAGENT_STOP) && step.outcome == Some(Outcome::Abandoned)
        };
        let failed: Vec<&Step> = steps
            .into_iter()
            .filter(|step| step.is_call() && step.failed() || lost(step))
            .take(dispatches)
            .collect();
        (dispatches >= MIN_USES && is_high(Rate::of(failed.len(), dispatches))).then(|| {
            let message = format!("The subagent {name} was dispatched {dispatches} times and failed {}.", failed.len());
            let suggestion = format!("See what fails inside with `hooktel report --by tool_name --where in_subagent_type={name}`; narrow its description, or give it the tools it lacks.");
            Finding::new("failing_subagent", name, &failed, dispatches, message, suggestion)
        })
    };
    of_type.into_iter().filter_map(finding).collect()
}

pub fn idle_skills(history: &History) -> Vec<Finding> {
    let activations = group(history.steps.iter(), |step| {
        step.names.text(Field::Skill).filter(|_| step.is(event_type::SKILL_ACTIVATED))
    });
    let work: Vec<&Step> = decided(history).filter(|call| !call.names.has(Field::Skill)).collect();
    let finding = |(skill, uses): (&str, Vec<&Step>)| {
        let turns: HashSet<usize> = uses.iter().map(|step| step.turn).collect();
        let (with, without): (Vec<&Step>, Vec<&Step>) =
            work.iter().partition(|call| turns.contains(&call.turn));
        let other_turns = without.iter().map(|call| call.turn).collect::<HashSet<_>>().len();
        let ((failed, rate), (_, usual)) = (failures(&with), failures(&without));
        let (rate, usual) = (rate?.value, usual?.value);
        let enough =
            turns.len().min(other_turns) >= MIN_USES && with.len().min(without.len()) >= MIN_CALLS;
        // Where hardly anything fails, there is nothing for a skill to improve.
        (enough && failed.len() >= 5 && rate >= usual).then(|| {
            let message = format!(
                "In the {} turns that use the skill {skill}, {} of calls fail, against {} in other turns. This is a correlation: it may be used for harder work.",
                turns.len(),
                percent(rate),
                percent(usual)
            );
            let suggestion = "Rewrite or disable it, run `hooktel mark` and compare.".to_owned();
            Finding::new("skill_without_gain", skill, &failed, with.len(), message, suggestion)
        })
    };
    activations.into_iter().filter_map(finding).collect()
}

//! Makes the findings about how often something happens. Each needs a sample large enough that
//! chance does not explain it.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::condition;
use super::pattern::{Identity, Pattern, failures};
use crate::agents;
use crate::enrich::shell;
use crate::insight::history::{History, InSession, Step, group_by_names};
use crate::insight::percent;
use crate::insight::statistics::{Cluster, Rate};
use crate::model::record::{Field, Outcome, ToolType, event_type};

const MIN_CALLS: usize = 20;
const MIN_USES: usize = 10;
/// A failure rate is high when even the low end of its interval is above this.
const HIGH: f64 = 0.15;
const DOMINANT: f64 = 0.85;
/// Nobody would rewrite a skill over a smaller difference in the failure rate.
const LEAST_HARM: f64 = 0.1;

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

/// What failures can gather in: a field, what its values are called, and what to do about one.
const PLACES: [(Field, &str, &str); 3] = [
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

pub fn concentrated_failures(history: &History) -> Vec<Pattern<'_>> {
    // A family is named only for failures that no program or server in it accounts for.
    let mut unexplained: Vec<&Step> = history.decided_calls().collect();
    let (mut all, mut all_failed) = (unexplained.len(), failures(&unexplained).0.len());
    let mut found = Vec::new();
    for (field, noun, advice) in PLACES {
        let mut groups: Vec<_> =
            group_by_names(unexplained.iter().copied(), |call| call.text(field))
                .into_iter()
                // The programs that could not be named have nothing in common.
                .filter(|(name, _)| *name != shell::UNKNOWN)
                .map(|(name, calls)| (name, failures(&calls), calls))
                .collect();
        // The worst comes first and then leaves the baseline, so that it hides no other.
        groups.sort_by_key(|(_, (failed, _), _)| std::cmp::Reverse(failed.len()));
        for (name, (failed, rate), calls) in groups {
            let others = Rate::of(all_failed - failed.len(), all - calls.len());
            let is_enough = calls.len() >= MIN_CALLS || failed.len() >= MIN_USES;
            let stands_out = rate.zip(others).is_none_or(|(rate, others)| rate.exceeds(others));
            if !(is_enough && is_high(rate) && stands_out) {
                continue;
            }
            let elsewhere = others.map(|it| format!(", against {} elsewhere", percent(it.value)));
            let message = format!(
                "The {noun} {name} failed {} of {} calls{}.",
                failed.len(),
                calls.len(),
                elsewhere.unwrap_or_default()
            );
            let suggestion = format!(
                "Read its errors with `hooktel events --where {} --where outcome=error`, then {advice}.",
                condition(field, name)
            );
            (all, all_failed) = (all - calls.len(), all_failed - failed.len());
            unexplained.retain(|call| call.text(field) != Some(name));
            let pattern = Pattern::new(
                "concentrated_failures",
                name,
                &failed,
                calls.len(),
                message,
                suggestion,
            );
            found.push(Pattern { peers: calls, ..pattern });
        }
    }
    found
}

pub fn shell_instead_of_tool<'a>(history: &'a History) -> Vec<Pattern<'a>> {
    let used = |field| {
        let names = history.names_of_calls();
        BTreeSet::from_iter(
            names.filter_map(|it| Some((it.name(Field::AgentTool), it.text(field)?))),
        )
    };
    let (tools, servers) = (used(Field::ToolName), used(Field::McpServer));
    let by_program =
        group_by_names(history.decided_calls().filter(|call| !call.is_compound), |call| {
            Some((call.name(Field::AgentTool), call.text(Field::BashCli)?))
        });
    let finding = |((agent, program), calls): ((&str, &str), Vec<&'a Step>)| {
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
            Pattern {
                identity: Identity::Lasting(format!("{agent} {program}")),
                peers: calls.clone(),
                ..Pattern::new("shell_instead_of_tool", program, &failed, calls.len(), message, suggestion)
            }
        })
    };
    by_program.into_iter().filter_map(finding).collect()
}

pub fn dominant_server<'a>(history: &'a History) -> Vec<Pattern<'a>> {
    let servers = group_by_names(history.calls(), |call| call.text(Field::McpServer));
    // A lone server always has all MCP calls, so it is held against every tool.
    let (field, rivals): (&str, Vec<&Step>) = if servers.len() > 1 {
        ("MCP", servers.values().flatten().copied().collect())
    } else {
        ("tool", history.calls().collect())
    };
    let time = |calls: &[&Step]| calls.iter().map(|call| call.ms).sum::<i64>() as f64;
    let finding = |(server, calls): (&&str, &Vec<&'a Step>)| {
        let (of_calls, of_time) =
            (calls.len() as f64 / rivals.len() as f64, time(calls) / time(&rivals).max(1.0));
        (calls.len() >= MIN_CALLS && of_calls.max(of_time) >= DOMINANT).then(|| {
            let message = format!("The MCP server {server} carries {} of all {field} calls and {} of their time.", percent(of_calls), percent(of_time));
            let suggestion = format!("See which of its tools with `hooktel report --by mcp_tool --where {}`; batch or cache those, and drop the servers that `hooktel unused` lists.", condition(Field::McpServer, server));
            Pattern::new("dominant_mcp_server", server, calls, rivals.len(), message, suggestion)
        })
    };
    servers.iter().filter_map(finding).collect()
}

pub fn failing_subagents<'a>(history: &'a History) -> Vec<Pattern<'a>> {
    let of_type = history.grouped(|step| step.text(Field::SubagentType));
    let finding = |(name, steps): (&str, Vec<&'a Step>)| {
        let is_dispatch =
            |step: &&Step| step.is_decided_call() && step.names.tool_type == Some(ToolType::Agent);
        let dispatches: Vec<&Step> = steps.iter().copied().filter(is_dispatch).collect();
        // A background subagent's dispatch succeeds at once; its failure is that it never stops.
        let is_lost = |step: &Step| {
            step.is(event_type::SUBAGENT_STOP) && step.outcome() == Some(Outcome::Abandoned)
        };
        let has_failed = |step: &&Step| step.is_call() && step.failed() || is_lost(step);
        let count = dispatches.len();
        let failed: Vec<&Step> = steps.into_iter().filter(has_failed).take(count).collect();
        if count < MIN_USES || !is_high(Rate::of(failed.len(), count)) {
            return None;
        }
        let message = format!(
            "The subagent {name} was dispatched {count} times and failed {}.",
            failed.len()
        );
        let suggestion = format!(
            "See what fails inside with `hooktel report --by tool_name --where {}`; narrow its description, or give it the tools it lacks.",
            condition(Field::InSubagentType, name)
        );
        let pattern = Pattern::new("failing_subagent", name, &failed, count, message, suggestion);
        let dispatches_tell_all = failed.iter().all(|step| step.is_call());
        Some(if dispatches_tell_all { Pattern { peers: dispatches, ..pattern } } else { pattern })
    };
    of_type.into_iter().filter_map(finding).collect()
}

pub fn idle_skills(history: &History) -> Vec<Pattern<'_>> {
    let activations = history.grouped(|step| {
        step.text(Field::Skill)
            .filter(|_| step.name(Field::EventType) == event_type::SKILL_ACTIVATED)
    });
    if activations.is_empty() {
        return Vec::new();
    }
    let is_work = |call: &&Step| call.text(Field::Skill).is_none();
    let mut work: HashMap<InSession, Cluster> = HashMap::default();
    for call in history.decided_calls().filter(is_work) {
        let turn = work.entry(call.turn()).or_insert(Cluster { weight: 1.0, ..Cluster::default() });
        turn.hits += usize::from(call.failed());
        turn.trials += 1;
    }
    let finding = |(skill, uses): (&str, Vec<&Step>)| {
        let turns: HashSet<InSession> = uses.iter().map(|step| step.turn()).collect();
        let side = |has_skill: bool| {
            let of_side = work.iter().filter(|(turn, _)| turns.contains(*turn) == has_skill);
            let clusters: Vec<Cluster> = of_side.map(|(_, cluster)| *cluster).collect();
            let calls: usize = clusters.iter().map(|cluster| cluster.trials).sum();
            let is_enough = clusters.len() >= MIN_USES && calls >= MIN_CALLS;
            Some((Rate::of_clusters(&clusters).filter(|_| is_enough)?, calls))
        };
        let ((rate, calls), (usual, _)) = (side(true)?, side(false)?);
        if !rate.exceeds(usual) || rate.value - usual.value < LEAST_HARM {
            return None;
        }
        let message = format!(
            "In the {} turns that use the skill {skill}, {} of calls fail, against {} in other turns. This is a correlation: it may be used for harder work.",
            turns.len(),
            percent(rate.value),
            percent(usual.value)
        );
        let suggestion =
            "Read what fails in those turns, and add what is missing to the skill.".to_owned();
        let in_its_turns =
            history.decided_calls().filter(is_work).filter(|it| turns.contains(&it.turn()));
        let peers: Vec<&Step> = in_its_turns.collect();
        let failed = failures(&peers).0;
        let pattern =
            Pattern::new("skill_without_gain", skill, &failed, calls, message, suggestion);
        Some(Pattern { peers, ..pattern })
    };
    activations.into_iter().filter_map(finding).collect()
}

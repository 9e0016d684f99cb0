//! Makes the findings about how often something happens. Each needs a sample large enough that
//! chance does not explain it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::causes::{self, Cure};
use super::pattern::{Identity, Pattern, failures};
use super::phrases::condition;
use super::work::Work;
use crate::agents;
use crate::enrich::shell;
use crate::insight::history::{History, Step, group, group_by_names};
use crate::insight::percent;
use crate::insight::statistics::Rate;
use crate::model::record::{Field, Outcome, ToolType, event_type};

const MIN_CALLS: usize = 20;
const LEAST_REPEATS: usize = 3;
const MIN_USES: usize = 10;
/// A failure rate is high when even the low end of its interval is above this.
const HIGH: f64 = 0.15;
const DOMINANT: f64 = 1.0 / 3.0;

/// Shell programs, and a word in the name of an MCP server that does their job.
const SERVERS: &[(&str, &str)] = &[
    ("gh", "github"),
    ("glab", "gitlab"),
    ("psql", "postgres"),
    ("kubectl", "kube"),
    ("aws", "aws"),
    ("docker", "docker"),
];

/// These fail to say that something is not there, which is what they were asked.
const LOOKUPS: &[&str] = &["which", "where", "Get-Command", "command", "type", "pgrep", "lsof"];

fn is_high(rate: Option<Rate>) -> bool {
    rate.is_some_and(|rate| rate.estimate().low > HIGH)
}

/// What failures can gather in: a field, and what its values are called.
const PLACES: [(Field, &str); 3] = [
    (Field::BashCli, "shell program"),
    (Field::McpServer, "MCP server"),
    (Field::ToolName, "tool"),
];

/// A command can run several programs, and fail for its arguments. Only a repeated error shows that
/// its program is to blame.
fn have_nothing_in_common(failed: &[&Step]) -> bool {
    let errors = group(failed.iter().copied(), |call| call.error_fingerprint);
    let compound = failed.iter().filter(|call| call.is_compound).count();
    let are_commands = failed.iter().all(|call| call.text(Field::BashCli).is_some());
    are_commands
        && 2 * compound.max(errors.len()) > failed.len()
        && errors.values().all(|calls| calls.len() < LEAST_REPEATS)
}

fn without_advice(field: Field, name: &str) -> String {
    format!(
        "hooktel knows no one change for these. `hooktel events --where {} --where outcome=error` lists them.",
        condition(field, name)
    )
}

pub fn concentrated_failures(history: &History) -> Vec<Pattern<'_>> {
    // A tool is named only for failures that no program or server behind it accounts for.
    let mut unexplained: Vec<&Step> = history.decided_calls().collect();
    unexplained.retain(|call| !LOOKUPS.contains(&call.name(Field::BashCli)));
    let (mut all, mut all_failed) = (unexplained.len(), failures(&unexplained).0.len());
    let mut found = Vec::new();
    for (field, noun) in PLACES {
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
            if !(is_enough && is_high(rate) && stands_out) || have_nothing_in_common(&failed) {
                continue;
            }
            let elsewhere = others.map(|it| format!(", against {} elsewhere", percent(it.value)));
            let message = format!(
                "The {noun} {name} failed {} of {} calls{}.",
                failed.len(),
                calls.len(),
                elsewhere.unwrap_or_default()
            );
            let suggestion = without_advice(field, name);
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

/// A red check is ordinary work, unless it is red only when it is started in one way.
pub fn misstarted_checks<'a>(work: &Work<'a>) -> Result<Vec<Pattern<'a>>> {
    let is_judged =
        |call: &&Step| call.is_check() && !call.is_compound && (call.failed() || call.passed());
    let mut found = Vec::new();
    let by_program =
        group_by_names(work.history.calls().filter(is_judged), |it| it.text(Field::BashCli));
    for (program, runs) in by_program {
        let (failed, rate) = failures(&runs);
        if failed.len() < MIN_USES || !is_high(rate) {
            continue;
        }
        let message =
            format!("The shell program {program} failed {} of {} calls.", failed.len(), runs.len());
        let suggestion = without_advice(Field::BashCli, program);
        let mut pattern = Pattern::new(
            "concentrated_failures",
            program,
            &failed,
            runs.len(),
            message,
            suggestion,
        );
        pattern.identity = Identity::Lasting(format!("check {program}"));
        pattern.peers = runs;
        let read = &|step: &Step| work.record_of(step);
        let cure = causes::working_form(read, &pattern.calls_of_failing_job())?;
        // Tests that fail in their own ways were not started wrongly.
        let error = cure
            .as_ref()
            .map(|(_, cure)| causes::commonest_error(read, &cure.spares))
            .transpose()?;
        if cure
            .zip(error.flatten())
            .is_some_and(|((forms, _), error)| 2 * error.count > forms.failing.failures)
        {
            found.push(pattern);
        }
    }
    Ok(found)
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
            let suggestion = without_advice(Field::BashCli, program);
            let line = format!("Use {better} instead of `{program}` in the shell.");
            Pattern {
                identity: Identity::Lasting(format!("{agent} {program}")),
                peers: calls.clone(),
                cure: Some(Cure { line, spares: failed.clone() }),
                ..Pattern::new("shell_instead_of_tool", program, &failed, calls.len(), message, suggestion)
            }
        })
    };
    by_program.into_iter().filter_map(finding).collect()
}

pub fn dominant_server<'a>(history: &'a History) -> Vec<Pattern<'a>> {
    let servers = group_by_names(history.calls(), |call| call.text(Field::McpServer));
    let all_calls = history.calls().count();
    // A subagent's time is already in that of its own calls.
    let own_work = history.calls().filter(|call| call.names.tool_type != Some(ToolType::Agent));
    let all_ms = own_work.map(|call| call.ms).sum::<i64>().max(1);
    let finding = |(server, calls): (&str, Vec<&'a Step>)| {
        let of_calls = calls.len() as f64 / all_calls as f64;
        let of_time = calls.iter().map(|call| call.ms).sum::<i64>() as f64 / all_ms as f64;
        if calls.len() < MIN_CALLS || of_calls.max(of_time) < DOMINANT {
            return None;
        }
        let message = format!(
            "The MCP server {server} carries {} of all tool calls and {} of their time.",
            percent(of_calls),
            percent(of_time)
        );
        let suggestion = format!(
            "That may be as it should be. `hooktel report --by mcp_tool --where {}` shows its tools.",
            condition(Field::McpServer, server)
        );
        Some(Pattern::new("dominant_mcp_server", server, &calls, all_calls, message, suggestion))
    };
    servers.into_iter().filter_map(finding).collect()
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
            "hooktel knows no one change for these. `hooktel report --by tool_name --where {}` shows what fails inside.",
            condition(Field::InSubagentType, name)
        );
        let pattern = Pattern::new("failing_subagent", name, &failed, count, message, suggestion);
        let dispatches_tell_all = failed.iter().all(|step| step.is_call());
        Some(if dispatches_tell_all { Pattern { peers: dispatches, ..pattern } } else { pattern })
    };
    of_type.into_iter().filter_map(finding).collect()
}

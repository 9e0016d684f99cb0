//! Makes the findings about one stretch of one session.

use foldhash::{HashSet, HashSetExt};

use super::causes::Cure;
use super::pattern::{Identity, Pattern, Subject};
use crate::enrich::shell;
use crate::insight::history::{History, Job, Step, group};
use crate::model::record::time::{MINUTE, Nanos};
use crate::model::record::{Field, Outcome, ToolType};

const MIN_REPEATS: usize = 5;
/// Nobody would act on repeats that succeed and are known to cost less.
const MIN_HARMLESS_COST: f64 = 0.25;
const MIN_PAUSE_MS: i64 = 2000;
const MIN_FRUITLESS_REQUESTS: usize = 8;
const MIN_FRUITLESS_TOKENS: i64 = 100_000;
const STORM_WINDOW: Nanos = 10 * MINUTE;
const STORM_REQUESTS: usize = 3;
const STORM_ATTEMPTS: i64 = 6;

const AGAINST_REPEATS: &str =
    "If a call fails twice in the same way, do not repeat it: find the cause, or ask.";
const AGAINST_POLLING: &str = "To wait for something, run one command that returns when it is done, such as a loop with `sleep`.";

/// An episode whose subject is the session itself.
fn of_session(pattern: Pattern) -> Pattern {
    Pattern { subject: Subject::Session, identity: Identity::Episode, ..pattern }
}

/// Whether a call may have changed what a repeat of an earlier call will find.
fn changes_things(call: &Step) -> bool {
    let may_have_passed = call.passed() || call.outcome() == Some(Outcome::Unknown);
    call.is_compound
        || may_have_passed
            && (call.names.tool_type != Some(ToolType::Builtin) || call.does(Job::Edit))
}

/// Asking again is how an agent waits. A `sleep` in front of a command shows only in its duration.
fn is_polling(call: &Step) -> bool {
    let name = call.name(Field::ToolName);
    call.passed()
        && (call.name(Field::BashCli) == "sleep"
            || call.text(Field::BashCli).is_some() && call.ms >= MIN_PAUSE_MS
            || ["wait", "Wait", "Output", "Monitor"].iter().any(|word| name.contains(word)))
}

/// The loops, and then the spend without progress, each in the order of the sessions.
pub fn within_turns(history: &History) -> Vec<Pattern<'_>> {
    let (mut repeated, mut spent) = (Vec::new(), Vec::new());
    for steps in history.by_thread_and_turn() {
        repeated.extend(loops(&steps, history));
        spent.extend(spend_without_progress(&steps));
    }
    for found in [&mut repeated, &mut spent] {
        found.sort_by_key(|pattern| (pattern.cited[0].thread(), pattern.cited[0].turn()));
    }
    repeated.extend(spent);
    repeated
}

/// The same call, or the same failure, again and again with nothing new tried between. An edit is
/// something new.
fn loops<'a>(steps: &[&'a Step], history: &'a History) -> Vec<Pattern<'a>> {
    let calls: Vec<&Step> = steps.iter().copied().filter(|step| step.is_call()).collect();
    if calls.len() < MIN_REPEATS {
        return Vec::new();
    }
    let mut tried = HashSet::with_capacity(calls.len());
    let mut found = Vec::new();
    let mut start = 0;
    for (place, call) in calls.iter().enumerate() {
        // A call that could not be read equals no other.
        if changes_things(call) && call.fingerprint.is_none_or(|it| tried.insert(it)) {
            found.extend(loop_in(&calls[start..place], history));
            start = place;
        }
    }
    found.extend(loop_in(&calls[start..], history));
    found.retain(|pattern| !were_sent_together(&pattern.cited, steps));
    found
}

/// Calls that stand in one message repeat nothing, since the model had seen none of their results.
fn were_sent_together(calls: &[&Step], turn: &[&Step]) -> bool {
    let period = calls[0].time..calls[calls.len() - 1].time;
    let requests = || turn.iter().filter(|step| step.is_request());
    let between = requests().filter(|request| period.contains(&request.time)).count();
    requests().next().is_some() && between + 1 < MIN_REPEATS
}

fn loop_in<'a>(stretch: &[&'a Step], history: &'a History) -> Option<Pattern<'a>> {
    if stretch.len() < MIN_REPEATS {
        return None;
    }
    let tool_of = |call: &'a Step| (call.name(Field::ToolName), call.name(Field::BashCli));
    let steps = || stretch.iter().copied().filter(|call| !is_polling(call));
    let same_call = group(steps(), |call| call.fingerprint).into_values();
    let named = steps().filter(|call| call.name(Field::BashCli) != shell::UNKNOWN);
    let same_failure = group(named, |call| Some((tool_of(call), call.error_fingerprint?)));
    let repeats = same_call
        .map(|calls| (calls, "made the same call to"))
        .chain(same_failure.into_values().map(|calls| (calls, "got the same failure from")));
    let (calls, how) = repeats
        .filter(|(calls, _)| calls.len() >= MIN_REPEATS)
        .max_by_key(|(calls, _)| calls.len())?;
    let first = calls[0];
    let tool = first.text(Field::BashCli).unwrap_or(first.name(Field::ToolName));
    let message = format!(
        "The agent {how} {tool} {} times in one turn, with no change between.",
        calls.len()
    );
    let suggestion =
        "hooktel cannot tell why. `hooktel show` with the session's id has the calls.".to_owned();
    let mut pattern = Pattern::new("loop", tool, &calls, steps().count(), message, suggestion);
    let is_harmless = calls.iter().all(|call| call.passed());
    if is_harmless && first.usd.is_some() && pattern.cost.weight() < MIN_HARMLESS_COST {
        return None;
    }
    let line = match first.names.tool_type {
        _ if first.failed() => Some(AGAINST_REPEATS),
        // An agent that does little else meanwhile is waiting for something.
        Some(ToolType::Bash) if !first.is_check() && 3 * calls.len() >= pattern.out_of => {
            Some(AGAINST_POLLING)
        }
        _ => None,
    };
    pattern.cure = line.map(|line| Cure { line: line.to_owned(), spares: calls[2..].to_vec() });
    pattern.identity = Identity::Episode;
    if first.failed() {
        let later = history.during(first.time..=Nanos::MAX).iter();
        let is_peer = |call: &&'a Step| call.is_decided_call() && tool_of(call) == tool_of(first);
        pattern.peers = later.filter(is_peer).collect();
    }
    Some(pattern)
}

fn spend_without_progress<'a>(steps: &[&'a Step]) -> Vec<Pattern<'a>> {
    let mut found = Vec::new();
    // A call of unknown outcome may well have been progress, and a red check is ordinary work.
    let is_progress = |step: &&Step| {
        step.is_check()
            || step.is_call() && matches!(step.outcome(), Some(Outcome::Ok | Outcome::Unknown))
    };
    for stretch in steps.split(is_progress).filter(|it| it.len() >= MIN_FRUITLESS_REQUESTS) {
        let requests: Vec<&Step> =
            stretch.iter().copied().filter(|step| step.is_request() && step.tokens > 0).collect();
        let tokens: i64 = requests.iter().map(|request| request.tokens).sum();
        // A request that leads to no call is a poll of a slow command, or its call went unseen.
        let is_fruitless = |step: &&&Step| {
            step.is_call() && matches!(step.outcome(), Some(Outcome::Error | Outcome::Denied))
        };
        let kept_failing = 2 * stretch.iter().filter(is_fruitless).count() > requests.len();
        if kept_failing
            && requests.len() >= MIN_FRUITLESS_REQUESTS
            && tokens >= MIN_FRUITLESS_TOKENS
        {
            let message = format!(
                "{} model requests in a row used {tokens} tokens without one tool call that succeeded.",
                requests.len()
            );
            let suggestion =
                    "hooktel cannot tell what blocked the agent. `hooktel show --brief` with the session's id has the errors."
                        .to_owned();
            let count = requests.len();
            let pattern =
                Pattern::new("spend_without_progress", "", &requests, count, message, suggestion);
            found.push(of_session(pattern));
        }
    }
    found
}

pub fn retry_storms(history: &History) -> Vec<Pattern<'_>> {
    let wasted = |request: &Step| request.retries() + i64::from(request.failed());
    let troubled = history.steps.iter().filter(|step| step.is_request() && wasted(step) > 0);
    let mut found = Vec::new();
    for (session, troubled) in group(troubled, |request| Some(request.session)) {
        let spells = troubled.chunk_by(|earlier, later| later.time - earlier.time <= STORM_WINDOW);
        for spell in spells.filter(|spell| spell.len() >= STORM_REQUESTS) {
            let attempts: i64 = spell.iter().map(|request| wasted(request)).sum();
            let steps = history.during(spell[0].time..=spell[spell.len() - 1].time).iter();
            let during = steps.filter(|step| step.is_request() && step.session == session).count();
            if attempts >= STORM_ATTEMPTS && attempts * 2 >= during as i64 {
                let message = format!(
                    "{} of {during} model requests were retried or failed, with {attempts} failed attempts in all.",
                    spell.len()
                );
                let suggestion =
                    "The provider or the network failed, which no setting mends.".to_owned();
                let mut pattern =
                    Pattern::new("retry_storm", "", spell, during, message, suggestion);
                // A failed attempt is not billed.
                pattern.cost.usd = 0.0;
                found.push(of_session(pattern));
            }
        }
    }
    found
}

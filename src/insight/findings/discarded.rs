//! Makes the finding about turns whose code was discarded or reverted.

use std::collections::BTreeMap;

use anyhow::Result;

use super::citing::{Case, items_of, sessions_in, stake_of};
use super::finding::Finding;
use super::work::{Claims, Scope, Work};
use crate::insight::conversation::Request;
use crate::insight::fate::Fates;
use crate::insight::history::{InSession, Step};
use crate::insight::words::{counted, money, start_of};
use crate::model::record::time::Nanos;
use crate::model::record::{Fate, Field};

const PROMPT_WIDTH: usize = 60;
const SUGGESTION: &str = "Read with `hooktel show` where these went wrong. For work like it, ask for a plan and correct that before any code is written.";

/// A turn whose code did not stay.
struct Lost<'a> {
    fate: Fate,
    lines: usize,
    requests: Vec<&'a Request<'a>>,
}

fn lost_turns<'a>(work: &'a Work, fates: &Fates, until: Nanos) -> BTreeMap<InSession, Lost<'a>> {
    let mut turns = BTreeMap::new();
    let requests = work.conversations.values().flat_map(|conversation| &conversation.requests);
    for request in requests.filter(|request| request.step.time < until) {
        let code = request.step.code_in(fates);
        if let Some(code) = code.filter(|it| matches!(it.fate, Fate::Discarded | Fate::Reverted)) {
            let lost = Lost { fate: code.fate, lines: code.lines.total(), requests: Vec::new() };
            turns.entry(request.step.turn()).or_insert(lost).requests.push(request);
        }
    }
    turns
}

/// A session is named with the first prompt whose work was lost.
fn by_session<'a>(work: &Work, cases: &[Case<'a>]) -> Result<BTreeMap<String, Vec<Case<'a>>>> {
    let mut named = BTreeMap::new();
    for cases in cases.chunk_by(|one, next| one.step.session == next.step.session) {
        let first = cases.iter().map(|case| case.step).min_by_key(|step| step.time);
        let is_its_prompt =
            |step: &&Step| step.is_prompt() && Some(step.turn()) == first.map(Step::turn);
        let prompt = work.history.steps.iter().find(is_its_prompt);
        let record = work.record_of(prompt.unwrap_or(cases[0].step))?;
        let id = work.store.short_id(record.str(Field::SessionId))?;
        named.insert(
            format!("{id} {}", start_of(record.str(Field::Summary), PROMPT_WIDTH))
                .trim_end()
                .to_owned(),
            cases.to_vec(),
        );
    }
    Ok(named)
}

fn message(turns: &[Lost], cases: &[Case]) -> String {
    let reverted = turns.iter().filter(|turn| turn.fate == Fate::Reverted).count();
    let end = match reverted {
        0 => "was discarded".to_owned(),
        all if all == turns.len() => "landed and was reverted".to_owned(),
        some => format!("did not stay ({} discarded, {some} reverted)", turns.len() - some),
    };
    format!(
        "The code of {} in {} {end}: {}.",
        counted(turns.len(), "turn"),
        counted(sessions_in(cases), "session"),
        counted(turns.iter().map(|turn| turn.lines).sum::<usize>(), "line"),
    )
}

/// It leaves out the work from `until` on.
pub fn discarded_work(
    work: &Work,
    fates: &Fates,
    claims: &mut Claims,
    until: Nanos,
) -> Result<Vec<Finding>> {
    let mut by_project: BTreeMap<Scope, Vec<Lost>> = BTreeMap::new();
    for turn in lost_turns(work, fates, until).into_values() {
        by_project.entry(Scope::project_of(turn.requests[0].step)).or_default().push(turn);
    }
    let mut found = Vec::new();
    for (scope, turns) in by_project {
        let mut case_of =
            |turn: &Lost<'_>| turn.requests.iter().map(|it| claims.spare_with_reply(it, 1.0)).sum();
        let cases = Vec::from_iter(
            turns.iter().map(|it| Case { step: it.requests[0].step, stake: case_of(it) }),
        );
        let is_editing_turn = |step: &&Step| {
            step.is_turn() && step.code_in(fates).is_some() && Scope::project_of(step) == scope
        };
        let out_of = work.history.steps.iter().filter(is_editing_turn).count().max(turns.len());
        let requests: usize = turns.iter().map(|turn| turn.requests.len()).sum();
        let mut finding = scope.finding("discarded_work", message(&turns, &cases), SUGGESTION);
        finding.items = items_of(&by_session(work, &cases)?);
        finding.arithmetic = Some(format!(
            "the {} of those turns, which cost {} without their cache misses",
            counted(requests, "model request"),
            money(stake_of(&cases).usd)
        ));
        found.push(finding.citing(work, cases, out_of)?);
    }
    Ok(found)
}

//! Makes the finding about a skill that names a model of its own, and so loses the cache.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;

use super::citing::{Case, how_often, stake_of};
use super::finding::Finding;
use super::work::{Claims, Scope, Work};
use crate::insight::conversation::Request;
use crate::insight::history::InSession;
use crate::insight::words::cents;
use crate::model::billed::Billed;
use crate::model::record::{CacheMissCause, Field, event_type};

const LEAST_TIMES: usize = 3;

/// The requests that a skill made with another model than the conversation's.
pub struct Detour<'a, 'b> {
    skill: &'a str,
    before: &'b Request<'a>,
    requests: &'b [Request<'a>],
    after: Option<&'b Request<'a>>,
}

fn model_of<'a>(request: &Request<'a>) -> &'a str {
    request.step.name(Field::Model)
}

impl<'a, 'b> Detour<'a, 'b> {
    pub fn all_in(work: &'b Work<'a>) -> Vec<Self> {
        let activations = work.history.grouped(|names| {
            names
                .text(Field::Skill)
                .filter(|_| names.name(Field::EventType) == event_type::SKILL_ACTIVATED)
        });
        let in_turns =
            activations.iter().flat_map(|(skill, uses)| uses.iter().map(|it| (it.turn(), *skill)));
        let skills: HashMap<InSession, &str> = in_turns.collect();
        let mut detours = Vec::new();
        for conversation in work.conversations.values().filter(|_| !skills.is_empty()) {
            let runs = Vec::from_iter(
                conversation.requests.chunk_by(|it, next| model_of(it) == model_of(next)),
            );
            for (place, [earlier, requests]) in runs.array_windows().enumerate() {
                let (before, turn) = (&earlier[earlier.len() - 1], requests[0].step.turn());
                let after = runs.get(place + 2).map(|later| &later[0]);
                let is_brief = requests.iter().all(|request| request.step.turn() == turn);
                let comes_back = after.is_none_or(|after| model_of(after) == model_of(before));
                if let Some(skill) = skills.get(&turn).filter(|_| is_brief && comes_back) {
                    detours.push(Detour { skill, before, requests, after });
                }
            }
        }
        detours
    }

    /// The requests that missed the cache because of it.
    pub fn misses(&self) -> impl Iterator<Item = &'b Request<'a>> {
        let at_both_ends = [&self.requests[0]].into_iter().chain(self.after);
        at_both_ends
            .filter(|it| it.miss.is_some_and(|miss| miss.cause == CacheMissCause::ModelChange))
    }

    /// How much more its requests would have cost with the conversation's model, had both been cached.
    fn surcharge(&self) -> Option<f64> {
        let rates = self.before.rates?;
        let surcharge = |request: &Request| {
            let missed = request.miss.map_or(0, |miss| miss.tokens);
            let new = request.billed.uncached() - missed;
            let written = new.min(request.billed.cache_write);
            let cached = Billed {
                input: new - written,
                cache_read: request.billed.cache_read + missed,
                cache_write: written,
                cache_write_1h: written.min(request.billed.cache_write_1h),
                ..request.billed
            };
            Some(rates.bill(&cached).total() - (request.step.usd? - request.miss_usd()))
        };
        self.requests.iter().map(surcharge).sum()
    }
}

pub fn skill_models(work: &Work, detours: &[Detour], claims: &mut Claims) -> Result<Vec<Finding>> {
    let mut by_skill: BTreeMap<(Scope, &str), Vec<&Detour>> = BTreeMap::new();
    for detour in detours {
        by_skill
            .entry((Scope::agent_of(detour.before.step), detour.skill))
            .or_default()
            .push(detour);
    }
    let mut found = Vec::new();
    for ((scope, skill), detours) in by_skill {
        let extra = |detour: &Detour| detour.misses().map(Request::miss_usd).sum::<f64>();
        let mut cases = Vec::new();
        for detour in &detours {
            // Moving to a cheaper model would be another change than this one.
            let surcharge = detour.surcharge().map(|usd| usd.max(0.0));
            cases.extend(
                surcharge.map(|usd| Case::saving(detour.requests[0].step, extra(detour) - usd)),
            );
        }
        if cases.len() < LEAST_TIMES || stake_of(&cases).usd <= 0.0 {
            continue;
        }
        detours
            .iter()
            .flat_map(|detour| detour.misses())
            .for_each(|request| claims.take_miss(request));
        let message = format!(
            "The skill {skill} ran on {}, which had not cached the conversation, {}.",
            model_of(&detours[0].requests[0]),
            how_often(&cases)
        );
        let suggestion = "Take the `model:` line out of the skill's or the command's file.";
        let mut finding = scope.finding("skill_switches_model", message, suggestion);
        finding.identity += skill;
        finding.subject = skill.to_owned();
        let all_extra: f64 = detours.iter().map(|detour| extra(detour)).sum();
        finding.arithmetic = Some(format!(
            "{} for those misses, less {} for running the skill on the conversation's model",
            cents(all_extra),
            cents(all_extra - stake_of(&cases).usd)
        ));
        found.push(finding.citing(work, cases, detours.len())?);
    }
    Ok(found)
}

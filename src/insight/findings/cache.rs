//! Makes the findings about context that was paid for again because the cache was missed.

use anyhow::Result;
use foldhash::HashSet;

use super::citing::{Case, deduct, how_often, stake_of};
use super::finding::{Finding, Paste};
use super::long_context::Compaction;
use super::skill_models::{Detour, skill_models};
use super::work::{Claims, Scope, Work};
use crate::enrich::cache::LONG_LIFE;
use crate::insight::conversation::{Conversation, Request};
use crate::insight::sessions::Stake;
use crate::insight::words::{cents, count};
use crate::model::record::CacheMissCause;
use crate::model::record::time::DAY;

/// Under this, a summary costs about as much as the miss that it makes smaller.
const WORTH_COMPACTING: i64 = 100_000;

struct Missed<'a, 'b> {
    previous: &'b Request<'a>,
    request: &'b Request<'a>,
    cause: CacheMissCause,
    tokens: i64,
    fixed_start: i64,
    /// A skill changed the model, and not the person.
    is_skills: bool,
}

impl<'a> Missed<'a, '_> {
    fn would_be_kept_by_long_cache(&self) -> bool {
        self.cause == CacheMissCause::Pause
            && self.request.step.is_on_main_thread()
            && self.request.began - self.previous.began < LONG_LIFE
    }

    /// What compacting just before would have saved: the summary is written while the cache is warm,
    /// and only what is left is missed. A person can do that only between two turns.
    fn if_compacted(&self) -> Option<Case<'a>> {
        let size = self.previous.size();
        let compaction = Compaction::of(self.previous, size, self.fixed_start);
        let spared = (size - compaction.tokens_left).clamp(0, self.tokens);
        let saving =
            self.request.miss_usd() * spared as f64 / self.tokens as f64 - compaction.summary_usd;
        let was_persons_turn =
            self.request.follows_prompt() && self.request.step.is_on_main_thread();
        (was_persons_turn && !self.is_skills && size >= WORTH_COMPACTING)
            .then_some(Case::saving(self.request.step, saving))
    }

    fn case(&self) -> Case<'a> {
        Case::saving(self.request.step, self.request.miss_usd())
    }
}

/// One agent's misses that no finding has told of yet.
struct Misses<'a, 'b> {
    work: &'b Work<'a>,
    scope: Scope<'a>,
    requests: Vec<&'b Request<'a>>,
    untold: Vec<Missed<'a, 'b>>,
}

pub fn cache_misses(work: &Work, claims: &mut Claims) -> Result<Vec<Finding>> {
    let detours = Detour::all_in(work);
    let mut found = skill_models(work, &detours, claims)?;
    let of_skills =
        HashSet::from_iter(detours.iter().flat_map(Detour::misses).map(|it| it.step.id));
    for (scope, conversations) in work.conversations_by(Scope::agent_of) {
        let mut misses = Misses {
            work,
            scope,
            requests: conversations.iter().flat_map(|it| &it.requests).collect(),
            untold: conversations.iter().flat_map(|it| misses_in(it, &of_skills)).collect(),
        };
        misses.untold.retain(|missed| !claims.has_miss_of(missed.request));
        found.extend(misses.take_short_pauses()?);
        found.extend(misses.take_those_to_compact_for(CacheMissCause::Pause)?);
        found.extend(misses.take_those_to_compact_for(CacheMissCause::ModelChange)?);
        found.extend(misses.the_rest()?);
    }
    Ok(found)
}

fn misses_in<'a, 'b>(
    conversation: &'b Conversation<'a>,
    of_skills: &HashSet<i64>,
) -> impl Iterator<Item = Missed<'a, 'b>> {
    let fixed_start = conversation.fixed_start();
    conversation.requests.array_windows().filter_map(move |[previous, request]| {
        let miss = request.miss?;
        let is_skills = of_skills.contains(&request.step.id);
        Some(Missed {
            previous,
            request,
            cause: miss.cause,
            tokens: miss.tokens,
            fixed_start,
            is_skills,
        })
    })
}

/// What keeping a request's writes for an hour would have added to their cost.
fn surcharge_of(request: &Request) -> Option<f64> {
    let (rates, billed) = (request.rates?, request.billed);
    let short_lived = billed.cache_write - billed.cache_write_1h;
    Some(short_lived as f64 * (rates.cache_write_1h? - rates.cache_write?))
}

impl<'a, 'b> Misses<'a, 'b> {
    fn take(&mut self, chosen: impl Fn(&Missed) -> bool) -> Vec<Missed<'a, 'b>> {
        self.untold.extract_if(.., |missed| chosen(missed)).collect()
    }

    /// The surcharge of a one-hour cache on all that would still have been written.
    fn surcharge(&self) -> f64 {
        let on_main_thread = self.requests.iter().filter(|it| it.step.is_on_main_thread());
        let on_all: f64 = on_main_thread.filter_map(|request| surcharge_of(request)).sum();
        let kept = self.untold.iter().filter(|missed| missed.would_be_kept_by_long_cache());
        let not_written = kept.filter_map(|Missed { request, tokens, .. }| {
            Some(surcharge_of(request)? * *tokens as f64 / request.billed.uncached() as f64)
        });
        on_all - not_written.sum::<f64>()
    }

    fn is_long_cache_in_use(&self) -> bool {
        let writers = self
            .requests
            .iter()
            .filter(|it| it.billed.cache_write > 0 && it.step.is_on_main_thread());
        let Some(latest) = writers.clone().map(|request| request.began).max() else { return false };
        writers.filter(|it| it.began > latest - DAY).all(|it| it.billed.cache_write_1h > 0)
    }

    fn take_short_pauses(&mut self) -> Result<Option<Finding>> {
        let Some(setting) = self.scope.levers().long_cache else { return Ok(None) };
        let kept = self.untold.iter().filter(|missed| missed.would_be_kept_by_long_cache());
        let mut cases: Vec<Case> = kept.map(Missed::case).collect();
        let (extra, surcharge) = (stake_of(&cases), self.surcharge());
        if extra.usd <= surcharge || surcharge <= 0.0 {
            return Ok(None);
        }
        let misses = self.take(|missed| missed.would_be_kept_by_long_cache());
        deduct(&mut cases, surcharge);
        let message = format!(
            "The cache expired in a pause of less than an hour {}, and {} tokens were paid for again.",
            how_often(&cases),
            count(misses.iter().map(|missed| missed.tokens).sum())
        );
        let mut finding = self.scope.finding(
            "cache_expired",
            message,
            "Keep the cache for an hour instead of five minutes.",
        );
        finding.paste = Some(Paste::of(setting));
        finding.arithmetic = Some(format!(
            "{} for those misses, less {} for the higher price of all other writes",
            cents(extra.usd),
            cents(surcharge)
        ));
        if self.is_long_cache_in_use() {
            finding.fixed = true;
            finding.message += " It looks fixed: the last day's requests were cached for an hour.";
        }
        finding.costing(extra).citing(self.work, cases, self.requests.len()).map(Some)
    }

    fn take_those_to_compact_for(&mut self, cause: CacheMissCause) -> Result<Option<Finding>> {
        let of_cause = self.untold.iter().filter(|missed| missed.cause == cause);
        let cases: Vec<Case> = of_cause.filter_map(Missed::if_compacted).collect();
        if stake_of(&cases).usd <= 0.0 {
            return Ok(None);
        }
        let misses = self.take(|missed| missed.cause == cause && missed.if_compacted().is_some());
        let (kind, what, when) = match cause {
            CacheMissCause::Pause => (
                "cold_return",
                "You came back to a large context after its cache had expired",
                "before a long break",
            ),
            _ => (
                "model_switch",
                "The model was changed in a large context, which the new one had not cached,",
                "before you change the model",
            ),
        };
        let extra =
            Stake { usd: misses.iter().map(|missed| missed.request.miss_usd()).sum(), ms: 0 };
        let tokens = misses.iter().map(|missed| missed.tokens).sum();
        let message = format!(
            "{what} {}, and {} tokens were paid for again.",
            how_often(&cases),
            count(tokens)
        );
        let suggestion = format!(
            "Type `{}` {when} if the context is over {}k tokens, or start a new session for the next task.",
            self.scope.levers().compact,
            WORTH_COMPACTING / 1000
        );
        let mut finding = self.scope.finding(kind, message, &suggestion);
        finding.arithmetic = Some(format!(
            "{} for those misses, less {} for writing the summaries and missing what they leave",
            cents(extra.usd),
            cents(extra.usd - stake_of(&cases).usd)
        ));
        finding.costing(extra).citing(self.work, cases, self.requests.len()).map(Some)
    }

    fn the_rest(self) -> Result<Option<Finding>> {
        let cases: Vec<Case> =
            self.untold.iter().map(|it| Case::without_stake(it.request.step)).collect();
        if cases.is_empty() {
            return Ok(None);
        }
        let causes = [
            (CacheMissCause::Pause, "after a pause"),
            (CacheMissCause::ModelChange, "after a change of model"),
            (CacheMissCause::Other, "with neither a pause nor a change of model"),
        ];
        let mut parts = Vec::new();
        for (cause, words) in causes {
            let of_cause = self.untold.iter().filter(|missed| missed.cause == cause);
            let cases: Vec<Case> = of_cause.map(Missed::case).collect();
            let cost = Some(stake_of(&cases).usd).filter(|usd| *usd > 0.0);
            let cost = cost.map(|usd| format!(" ({})", cents(usd))).unwrap_or_default();
            parts.extend((!cases.is_empty()).then(|| format!("{} {words}{cost}", cases.len())));
        }
        let at_prompts = self
            .untold
            .iter()
            .filter(|it| it.cause == CacheMissCause::Other && it.request.follows_prompt());
        match at_prompts.count() {
            0 => {}
            some => parts.push(format!("of which {some} at a new prompt")),
        }
        let message = format!(
            "Apart from the misses in other findings, the cache was missed {}: {}.",
            how_often(&cases),
            parts.join(", ")
        );
        let suggestion = "No change that hooktel knows would have saved more than it cost.";
        let extra = self.untold.iter().map(|missed| missed.case().stake).sum();
        let finding = self.scope.finding("cache_misses", message, suggestion).costing(extra);
        finding.citing(self.work, cases, self.requests.len()).map(Some)
    }
}

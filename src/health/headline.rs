//! Says how the pipeline stands now, in one line.
//!
//! What the daemon and the backends have done lately outweighs the last check. A check that passed
//! cannot hide a backend that fails now, and one that failed stops counting once its cause is gone.

use anyhow::Result;
use serde::Serialize;

use super::checks::ACCEPTED_BY;
use super::exporters::Exporters;
use super::keeping::KeptCheck;
use super::problems::{self, Problem, Surroundings};
use super::verdict::{self, Judgement, Receipt, Verdict};
use crate::model::record::time::{self, MILLI};
use crate::store::Store;
use crate::system::home::Home;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// Capture or export is held up now, or a fresh check has failed.
    Failing,
    /// Export works now, but some data has lately been lost or is in danger.
    Degraded,
    /// Nothing is known to be wrong, and no fresh check says that all is well.
    Unchecked,
    Healthy,
}

#[derive(Debug, Serialize)]
pub struct Headline {
    pub state: State,
    pub message: String,
    pub fix: Option<String>,
    /// All that stops, slows or has lately lost data, the worst first.
    pub problems: Vec<Problem>,
    /// Whether the last check of the pipeline still describes it.
    pub last_check_holds: bool,
    /// That check, judged by the present time.
    #[serde(skip)]
    pub last_check: Option<Judgement>,
}

fn failed_receipts(check: &Judgement) -> impl Iterator<Item = &Receipt> {
    check.evidence.receipts.iter().filter(|receipt| receipt.state == verdict::State::Failed)
}

/// Whether later events show that a failed receipt's cause is gone, given that nothing fails now.
fn is_mended(receipt: &Receipt, exporters: &Exporters) -> bool {
    let Some(name) = receipt.name.strip_prefix(ACCEPTED_BY) else { return false };
    let exporter = exporters.get(name.trim_start()).filter(|exporter| !exporter.streams.is_empty());
    exporter.is_none_or(|exporter| exporter.has_delivered_since(receipt.at))
}

impl Headline {
    pub fn read(
        store: &Store,
        exporters: &Exporters,
        surroundings: &Surroundings,
    ) -> Result<Headline> {
        let now = time::now();
        let mut failures = surroundings.problems();
        let mut losses = Vec::new();
        for exporter in exporters.values() {
            let own_failures = exporter.problems(surroundings.daemon);
            if own_failures.is_empty() {
                losses.extend(exporter.recent_loss(now));
            }
            failures.extend(own_failures);
        }
        losses.extend(problems::backlogs_in_danger(store, surroundings.max_size)?);
        losses.extend(problems::loss_to_damage(store)?);
        losses.extend(surroundings.failed_notifier());
        let by_check = Headline::of_check(KeptCheck::read(store)?, surroundings.home, exporters);
        let (state, worst) = match (failures.first(), losses.first()) {
            (Some(failure), _) => (State::Failing, failure.clone()),
            (None, Some(loss)) if by_check.state != State::Failing => {
                (State::Degraded, loss.clone())
            }
            _ => return Ok(Headline { problems: losses, ..by_check }),
        };
        Ok(Headline {
            state,
            message: worst.message,
            fix: Some(worst.fix),
            problems: [failures, losses].concat(),
            last_check_holds: by_check.state == State::Failing,
            last_check: by_check.last_check,
        })
    }

    /// The headline if nothing but the last check speaks against the pipeline.
    fn of_check(kept: Option<KeptCheck>, home: &Home, exporters: &Exporters) -> Headline {
        let judge_now = |kept: &KeptCheck| Judgement::of(kept.evidence.clone(), time::now());
        let headline = |state, message: String, fix: Option<&str>| Headline {
            state,
            message,
            fix: fix.map(str::to_owned),
            problems: Vec::new(),
            last_check_holds: state != State::Unchecked,
            last_check: kept.as_ref().map(judge_now),
        };
        let unchecked = |message| headline(State::Unchecked, message, Some("run `hooktel doctor`"));
        let Some(kept) = &kept else {
            return unchecked("nothing is known to be wrong, and no check has run yet".to_owned());
        };
        let has_new_settings = kept.has_other_settings_than(home);
        let checked_at = kept.evidence.checked_at;
        let check = Judgement::of(kept.evidence.clone(), checked_at);
        let age = (time::now() - checked_at).max(0);
        let when = format!("{} ago", time::spoken(age / MILLI));
        if has_new_settings {
            return unchecked(format!(
                "the config or the hooks have changed since the check {when}"
            ));
        }
        if check.verdict == Verdict::Stale || age > time::span(check.evidence.ttl) {
            let verdict = check.verdict.name();
            return unchecked(format!("the last check has expired; it was {verdict} {when}"));
        }
        if check.verdict == Verdict::Healthy {
            return headline(State::Healthy, check.reason.clone(), None);
        }
        match failed_receipts(&check).find(|receipt| !is_mended(receipt, exporters)) {
            Some(receipt) => {
                let message = format!("{}: {}", receipt.name, receipt.evidence);
                headline(State::Failing, message, receipt.fix.as_deref())
            }
            None => unchecked(format!("export has recovered since the check that failed {when}")),
        }
    }
}

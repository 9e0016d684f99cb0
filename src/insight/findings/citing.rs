//! Ties a finding to the steps and the sessions that it rests on.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::finding::{Evidence, Finding, Item};
use super::work::Work;
use crate::insight::dollars;
use crate::insight::history::Step;
use crate::insight::sessions::Stake;
use crate::insight::words::counted;
use crate::model::record::Field;

const CITED: usize = 5;

/// A step that a finding cites, with what its change would have saved there.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub step: &'a Step,
    pub stake: Stake,
}

impl<'a> Case<'a> {
    pub fn saving(step: &'a Step, usd: f64) -> Self {
        Case { step, stake: Stake { usd, ms: 0 } }
    }

    pub fn without_stake(step: &'a Step) -> Self {
        Case::saving(step, 0.0)
    }
}

pub fn stake_of(cases: &[Case]) -> Stake {
    cases.iter().map(|case| case.stake).sum()
}

pub fn sessions_in(cases: &[Case]) -> usize {
    HashSet::from_iter(cases.iter().map(|case| case.step.session)).len()
}

/// Such as "12 times in 3 sessions".
pub fn how_often(cases: &[Case]) -> String {
    format!("{} in {}", counted(cases.len(), "time"), counted(sessions_in(cases), "session"))
}

/// Takes what a change costs out of what it saves, in proportion.
pub fn deduct(cases: &mut [Case], usd: f64) {
    let share_left = 1.0 - usd / stake_of(cases).usd;
    cases.iter_mut().for_each(|case| case.stake.usd *= share_left);
}

fn if_any(usd: f64) -> Option<f64> {
    Some(dollars(usd)).filter(|usd| *usd > 0.0)
}

impl Item {
    pub(super) fn of(name: &str, cases: &[Case]) -> Item {
        let stake = stake_of(cases);
        Item {
            name: name.to_owned(),
            count: cases.len(),
            sessions: sessions_in(cases),
            stake_usd: if_any(stake.usd),
            stake_ms: stake.ms,
            alike: Vec::new(),
        }
    }
}

/// Makes an item of each group, with the most at stake first.
pub fn items_of<'a>(
    groups: impl IntoIterator<Item = (&'a String, &'a Vec<Case<'a>>)>,
) -> Vec<Item> {
    let mut groups: Vec<_> =
        groups.into_iter().map(|(name, it)| (stake_of(it).weight(), name, it)).collect();
    groups.sort_by(|left, right| right.0.total_cmp(&left.0));
    groups.into_iter().map(|(_, name, cases)| Item::of(name, cases)).collect()
}

impl Finding {
    /// Sets its evidence and its stake.
    pub(super) fn citing(
        mut self,
        work: &Work,
        mut cases: Vec<Case>,
        out_of: usize,
    ) -> Result<Finding> {
        cases.sort_by_key(|case| (case.step.time, case.step.id));
        let stake = stake_of(&cases);
        (self.stake_usd, self.stake_ms) = (if_any(stake.usd), stake.ms);
        self.arithmetic = self.arithmetic.filter(|_| stake.weight() > 0.0);

        let text_of =
            |case: &Case, field| anyhow::Ok(work.record_of(case.step)?.str(field).to_owned());
        let latest = cases[cases.len().saturating_sub(CITED)..].iter();
        let event_ids = latest.map(|case| text_of(case, Field::EventId)).collect::<Result<_>>()?;
        self.evidence = Evidence::of(cases.len(), out_of, event_ids);
        self.cited = cases.iter().map(|case| case.step.id).collect();

        let mut by_session: HashMap<i64, Vec<Case>> = HashMap::default();
        for case in cases {
            let Some(session) = case.step.session else { continue };
            by_session.entry(session.get()).or_default().push(case);
        }
        let mut sessions: Vec<_> =
            by_session.into_iter().map(|(key, it)| (key, stake_of(&it), it)).collect();
        sessions.sort_by(|(left_key, left, lefts), (right_key, right, rights)| {
            let by_stake = right.weight().total_cmp(&left.weight());
            by_stake.then((rights.len(), right_key).cmp(&(lefts.len(), left_key)))
        });
        self.evidence.sessions = sessions.len();
        for (_, _, cases) in sessions.iter().take(CITED) {
            self.evidence.session_ids.push(text_of(&cases[0], Field::SessionId)?);
        }
        self.shares = sessions.into_iter().map(|(key, stake, _)| (key, stake)).collect();
        Ok(self)
    }

    pub(super) fn costing(self, cost: Stake) -> Finding {
        Finding { cost_usd: if_any(cost.usd), cost_ms: cost.ms, ..self }
    }

    /// Adds a smaller finding of the same kind to this one's stake and evidence.
    pub(super) fn absorb(&mut self, other: Finding) {
        let stake: Stake = [self.stake(), other.stake()].into_iter().sum();
        let cost: Stake = [self.cost(), other.cost()].into_iter().sum();
        (self.stake_usd, self.stake_ms) = (if_any(stake.usd), stake.ms);
        (self.cost_usd, self.cost_ms) = (if_any(cost.usd), cost.ms);
        self.fixed &= other.fixed;
        self.session_id =
            self.session_id.take().filter(|own| Some(own) == other.session_id.as_ref());
        self.cited.extend(other.cited);
        self.cited.sort_unstable();
        self.shares.extend(other.shares);

        let Evidence { count, out_of, event_ids, mut session_ids, .. } =
            std::mem::take(&mut self.evidence);
        for id in other.evidence.session_ids {
            if session_ids.len() < CITED && !session_ids.contains(&id) {
                session_ids.push(id);
            }
        }
        self.evidence = Evidence {
            sessions: HashSet::from_iter(self.shares.iter().map(|(session, _)| session)).len(),
            session_ids,
            ..Evidence::of(count + other.evidence.count, out_of + other.evidence.out_of, event_ids)
        };
    }
}

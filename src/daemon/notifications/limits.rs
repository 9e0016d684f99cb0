//! Makes the notices that a budget or a plan's limit is near, or passed.
//!
//! Imported work counts towards them, but only work that is captured now sets one off.

use anyhow::Result;

use super::ledger::Occasion;
use super::notice::{About, Level, NEWS_AGE, Notice, SessionFacts, Spend};
use crate::insight::budget::NEAR_PERCENT;
use crate::insight::budget::{self, PlanWindow};
use crate::insight::percent;
use crate::insight::words::money;
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Field, Filter};
use crate::store::{Kind, Store};
use crate::system::config::{Budget, Config};

const NEAR_SHARE: f64 = NEAR_PERCENT as f64 / 100.0;

/// All that hold now, whether they were given before or not.
pub fn notices(store: &Store, config: &Config, now: Nanos) -> Result<Vec<Notice>> {
    let lately = Filter { since: Some(now - NEWS_AGE), ..Filter::default() };
    let live = lately.with(Field::Imported, "");
    let mut notices = of_budgets(store, config, &live, now)?;
    if has_any(store, Kind::PlanLimit, &live)? {
        for window in budget::plan_windows(store)? {
            let its_report = live.clone().with(Field::EventId, &window.event_id);
            if has_any(store, Kind::PlanLimit, &its_report)? {
                notices.extend(of_plan(window));
            }
        }
    }
    Ok(notices)
}

fn of_budgets(store: &Store, config: &Config, live: &Filter, now: Nanos) -> Result<Vec<Notice>> {
    let Budget { daily_usd, session_usd } = config.budget;
    if daily_usd.or(session_usd).is_none() || !has_any(store, Kind::Request, live)? {
        return Ok(Vec::new());
    }
    let near = Budget { daily_usd, session_usd: session_usd.map(|limit| limit * NEAR_SHARE) };
    let standing = budget::standing(store, near)?;
    let mut notices = Vec::new();
    if let Some(spend) = spend(standing.today.cost_usd, daily_usd) {
        notices.push(of_day(spend, budget::local_day(now)?.range.end));
    }
    for session in standing.sessions_over_budget {
        let its_own = live.clone().with(Field::SessionId, &session.session_id);
        if let Some(spend) = spend(session.figures.cost_usd, session_usd)
            && has_any(store, Kind::Request, &its_own)?
        {
            notices.push(of_session(spend, SessionFacts::of(session, config.store.content)));
        }
    }
    Ok(notices)
}

fn has_any(store: &Store, kind: Kind, filter: &Filter) -> Result<bool> {
    Ok(!store.last(filter, &[kind], 1)?.is_empty())
}

/// Gives `None` unless the budget is at least near.
fn spend(cost_usd: Option<f64>, budget_usd: Option<f64>) -> Option<Spend> {
    let (cost_usd, budget_usd) = cost_usd.zip(budget_usd)?;
    let level = if cost_usd > budget_usd { Level::Passed } else { Level::Near };
    (cost_usd >= budget_usd * NEAR_SHARE).then_some(Spend { level, cost_usd, budget_usd })
}

impl Spend {
    fn verdict(self) -> &'static str {
        match self.level {
            Level::Near => "near",
            Level::Passed => "over",
        }
    }

    fn in_words(self) -> String {
        let share = percent(self.cost_usd / self.budget_usd);
        format!("{}, which is {share} of {}", money(self.cost_usd), money(self.budget_usd))
    }

    /// A budget that the user has changed is another budget.
    fn occasion(self, spender: &[&str], ends: Nanos) -> Occasion {
        let budget = self.budget_usd.to_string();
        Occasion::new(&[spender, &[self.level.into(), &budget]].concat(), ends)
    }
}

fn of_day(spend: Spend, day_ends: Nanos) -> Notice {
    Notice {
        about: About::DailyBudget(spend),
        title: format!("Today's spend is {} the budget", spend.verdict()),
        message: format!("All agents have spent {}.", spend.in_words()),
        session: None,
        occasion: spend.occasion(&["day"], day_ends),
    }
}

fn of_session(spend: Spend, session: SessionFacts) -> Notice {
    Notice {
        about: About::SessionBudget(spend),
        title: format!("{} is {} the budget for a session", session.worker(), spend.verdict()),
        message: format!("The session {} has cost {}.", session.short_id, spend.in_words()),
        // A session can be resumed at any time.
        occasion: spend.occasion(&[&session.agent_tool, &session.session_id], Nanos::MAX),
        session: Some(session),
    }
}

fn of_plan(window: PlanWindow) -> Option<Notice> {
    let (level, verdict) = match window.used_percent {
        100.. => (Level::Passed, "has reached"),
        NEAR_PERCENT.. => (Level::Near, "is near"),
        _ => return None,
    };
    let (name, resets) = (window.name(), time::from_rfc3339(&window.resets_at)?);
    let PlanWindow { agent_tool, used_percent, window_ms, resets_at, .. } = window;
    let restart = time::to_local(resets);
    Some(Notice {
        title: format!("{agent_tool} {verdict} a limit of its plan"),
        message: format!("{used_percent}% of {name} is used. It starts anew at {restart}."),
        about: About::PlanLimit { level, agent_tool, used_percent, window_ms, resets_at },
        session: None,
        occasion: Occasion::new(&[&name, level.into()], resets),
    })
}

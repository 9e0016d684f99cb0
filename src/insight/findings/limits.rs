//! Makes the findings about budgets and a plan's limits.

use anyhow::Result;

use super::{Evidence, Finding};
use crate::insight::budget::{self, Day, NEAR_PERCENT, PlanWindow};
use crate::insight::dollars;
use crate::insight::sessions::Session;
use crate::insight::words::money;
use crate::model::record::time::{self, HOUR};
use crate::model::record::{Field, Filter};
use crate::store::Store;
use crate::system::config::Budget;

const OVER_BUDGET: &str = "over_budget";

pub fn days_over_budget(store: &Store, filter: &Filter, budget: Budget) -> Result<Vec<Finding>> {
    let Some(limit) = budget.daily_usd else { return Ok(Vec::new()) };
    let today = budget::local_day(time::now())?.label;
    let finding = |Day { day, requests, cost_usd, .. }: Day| {
        let cost = cost_usd.filter(|cost| *cost > limit)?;
        let message = format!(
            "On {day} all agents spent {}, and the daily budget is {}.",
            money(cost),
            money(limit)
        );
        let suggestion =
            format!("See where it went with `hooktel sessions --since {day} --sort cost`.");
        Some(Finding {
            evidence: Evidence::of(requests as usize, requests as usize, Vec::new()),
            cost_usd: Some(dollars(cost - limit)),
            is_unpriced: true,
            is_urgent: day == today,
            ..Finding::new(OVER_BUDGET, &day, message, suggestion)
        })
    };
    Ok(budget::days(store, filter)?.into_iter().filter_map(finding).collect())
}

pub fn sessions_over_budget(
    store: &Store,
    filter: &Filter,
    budget: Budget,
) -> Result<Vec<Finding>> {
    let finding = |session: Session| {
        let (cost, limit) = session.figures.cost_usd.zip(budget.session_usd)?;
        let message = format!(
            "The session {} has cost {}, and the budget for one is {}.",
            session.short_id,
            money(cost),
            money(limit)
        );
        let suggestion = format!("`hooktel show {}` says why.", session.short_id);
        let requests = session.figures.requests as usize;
        let mut finding = Finding {
            evidence: Evidence::of(requests, requests, Vec::new()),
            cost_usd: Some(dollars(cost - limit)),
            is_unpriced: true,
            is_urgent: matches!(session.state.as_str(), "running" | "waiting"),
            ..Finding::new(OVER_BUDGET, &session.session_id, message, suggestion)
        };
        finding.place.set(Field::AgentTool, session.agent_tool);
        finding.session_id = Some(session.session_id);
        Some(finding)
    };
    Ok(budget::sessions_over(store, filter, budget)?.into_iter().filter_map(finding).collect())
}

/// These are about the present, so a period that ended before the last report has none.
pub fn near_plan_limits(store: &Store, filter: &Filter) -> Result<Vec<Finding>> {
    let is_asked_about = |window: &PlanWindow| {
        let reported_at = time::from_rfc3339(&window.reported_at).unwrap_or_default();
        reported_at < filter.range().end
            && filter.pinned(Field::AgentTool).is_none_or(|agent| agent == window.agent_tool)
    };
    let finding = |window: PlanWindow| {
        let resets_at = time::from_rfc3339(&window.resets_at)?;
        let name = window.name();
        let message = format!(
            "{}% of {name} is used. It starts anew at {}.",
            window.used_percent,
            time::to_local(resets_at)
        );
        let suggestion = "Until then, use a smaller model or another agent.".to_owned();
        let is_reached = window.used_percent >= 100;
        let mut finding = Finding {
            evidence: Evidence::of(1, 1, vec![window.event_id]),
            is_urgent: true,
            identity: format!("{name} {} {is_reached}", resets_at / HOUR),
            ..Finding::new("near_plan_limit", &window.agent_tool, message, suggestion)
        };
        finding.place.set(Field::AgentTool, window.agent_tool);
        Some(finding)
    };
    let windows = budget::plan_windows(store)?.into_iter().filter(is_asked_about);
    Ok(windows.filter(|window| window.used_percent >= NEAR_PERCENT).filter_map(finding).collect())
}

//! Runs the command `budget`.

use anyhow::Result;
use clap::Args;
use jiff::tz::TimeZone;

use crate::cli::output::{self, Left, Right, counted, local, money, prose, say};
use crate::insight::budget::{self, Pace, PlanWindow, Standing};
use crate::insight::percent;
use crate::model::record::time;
use crate::store::control;
use crate::system::config::Config;
use crate::system::home::Home;

const TITLE_WIDTH: usize = 50;

#[derive(Args)]
#[command(after_help = "Set `daily_usd` and `session_usd` under [budget] in the config.")]
pub struct Budget {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Budget {
    pub fn run(self, home: &Home) -> Result<()> {
        let limits = Config::load(home)?.budget;
        let store = control::open_store(home)?;
        let standing = store.snapshot(|| budget::standing(&store, limits))?;
        if self.json {
            return output::json(&standing);
        }
        print_day(&standing)?;
        print_sessions(&standing)?;
        standing.plan_windows.iter().try_for_each(print_window)?;
        if standing.plan_windows.is_empty() {
            prose!(
                "No agent has reported on a plan's current limits. Some need `hooktel init --statusline` for that."
            )?;
        }
        Ok(())
    }
}

fn print_day(standing: &Standing) -> Result<()> {
    let today = &standing.today;
    let spent = today.cost_usd.unwrap_or(0.0);
    let against = match standing.daily_usd {
        Some(limit) if spent > limit => {
            format!(", which is {} over the budget of {}.", money(spent - limit), money(limit))
        }
        Some(limit) => {
            format!(", which is {} of the budget of {}.", percent(spent / limit), money(limit))
        }
        None => ". The config has no `daily_usd` under [budget].".to_owned(),
    };
    let amount = match today.cost_usd {
        Some(cost) => money(cost),
        None if today.unpriced_requests > 0 => "unknown".to_owned(),
        None => "nothing".to_owned(),
    };
    say!("Today's spend is {amount}{against}")?;
    if today.partly_priced_requests > 0 {
        let requests = counted(today.partly_priced_requests, "model request");
        say!("It lacks a part of {requests} that has no known rate.")?;
    }
    if today.unpriced_requests > 0 {
        say!("It lacks {} of unknown price.", counted(today.unpriced_requests, "model request"))?;
    }
    Ok(())
}

fn print_sessions(standing: &Standing) -> Result<()> {
    let Some(limit) = standing.session_usd.map(money) else { return Ok(()) };
    if standing.sessions_over_budget.is_empty() {
        return say!("None of today's sessions has cost more than {limit}.");
    }
    say!("These sessions have cost more than {limit}:")?;
    for session in &standing.sessions_over_budget {
        let title = session.title.as_deref().unwrap_or_default();
        let cost = super::figures::cost(&session.figures);
        output::line(format!("  {}  {cost}  {title}", session.short_id).trim_end())?;
    }
    Ok(())
}

fn print_window(window: &PlanWindow) -> Result<()> {
    prose!(
        "\n{}% of {} was used by {}. It starts anew at {}.",
        window.used_percent,
        window.name(),
        local(&window.reported_at),
        local(&window.resets_at)
    )?;
    window.estimated_pace.iter().try_for_each(print_pace)?;
    if window.top_sessions.is_empty() {
        return Ok(());
    }
    say!("  Estimated shares of what this machine used:")?;
    let rows = window.top_sessions.iter().map(|session| {
        vec![
            percent(session.estimated_share),
            session.short_id.clone(),
            output::or_dash(session.project.clone()),
            output::shortened(session.title.as_deref().unwrap_or_default(), TITLE_WIDTH),
        ]
    });
    output::table("    ", &[Right, Left, Left, Left], &Vec::from_iter(rows))?;
    match window.other_sessions {
        0 => Ok(()),
        others => say!("    and {}", counted(others, "other session")),
    }
}

fn print_pace(pace: &Pace) -> Result<()> {
    let outcome = match &pace.reaches_limit_at {
        Some(moment) => format!("the limit is reached at about {}", to_the_minute(moment)),
        None => "it lasts until then".to_owned(),
    };
    prose!("  Estimate: at the pace of the last {}, {outcome}.", time::spoken(pace.over_ms))
}

fn to_the_minute(moment: &str) -> String {
    let moment = moment.parse::<jiff::Timestamp>().unwrap_or_default();
    moment.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

//! Runs the command `budget`.

use anyhow::Result;
use clap::Args;

use crate::cli::output::{self, counted, local, money, say};
use crate::insight::budget::{self, Standing};
use crate::insight::percent;
use crate::store::control;
use crate::system::config::Config;
use crate::system::home::Home;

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
        for window in &standing.plan_windows {
            say!(
                "{}% of {} was used by {}. It starts anew at {}.",
                window.used_percent,
                window.name(),
                local(&window.reported_at),
                local(&window.resets_at)
            )?;
        }
        if standing.plan_windows.is_empty() {
            say!("No agent has reported on a plan's current limits.")?;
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

//! Runs the command `summary`, which is also what `hooktel` alone does.

use anyhow::Result;
use clap::Args;

use super::insight::{amount, describe_wait};
use super::output::{self, cents, counted, hanging, prose, say, shortened};
use crate::health::glance::Glance;
use crate::insight::percent;
use crate::insight::sessions::Session;
use crate::insight::summary::{self, Change, Recent, Spend};
use crate::store::control;
use crate::system::home::Home;

const LISTED_WAITS: usize = 3;
const LISTED_TROUBLES: usize = 2;
/// A message can quote a long error or command.
const LONGEST_TEXT: usize = 160;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Args)]
#[command(
    after_help = "It needs no `init`, and changes no agent's settings.\n\nExamples:\n  hooktel\n  hooktel --json"
)]
pub struct Summary {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Summary {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let glance = Glance::take(home, &store)?;
        let summary = store.snapshot(|| summary::summary(&store, store.config.budget, glance))?;
        if self.json {
            return output::json(&summary);
        }
        print_waiting(&summary)?;
        match &summary.recent {
            Some(recent) => {
                print_spend(&summary, recent)?;
                print_changes(recent)?;
            }
            None if store.config.import.auto => {
                prose!("No agent's work was found on this machine.\n")?
            }
            None => prose!("No work is stored, and import.auto is off.\n")?,
        }
        print_troubles(&summary)?;
        print_next_steps(&summary)
    }
}

/// Without hooks, it is not known who waits.
fn print_waiting(summary: &summary::Summary) -> Result<()> {
    if summary.waiting.is_empty() && summary.idle.is_empty() {
        return if summary.is_capturing { say!("No agent waits for you.\n") } else { Ok(()) };
    }
    say!("Waiting for you")?;
    for session in summary.waiting.iter().chain(&summary.idle).take(LISTED_WAITS) {
        hanging("  ", &shortened(&wait_of(session), LONGEST_TEXT))?;
    }
    let count = summary.waiting.len() + summary.idle.len();
    print_rest(count, LISTED_WAITS, "sessions --where state=waiting,idle")?;
    say!("")
}

fn wait_of(session: &Session) -> String {
    let place = session.project.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    let wait = session.waits_for.as_ref().map_or("has ended its turn".to_owned(), describe_wait);
    format!("{}{place} {wait}", session.short_id)
}

fn print_rest(length: usize, shown: usize, command: &str) -> Result<()> {
    match length.saturating_sub(shown) {
        0 => Ok(()),
        rest => say!("  and {rest} more, which `hooktel {command}` lists"),
    }
}

fn cost(spend: &Spend) -> String {
    match spend.cost_usd {
        Some(cost) if spend.unpriced_requests > 0 => cents(cost) + "+",
        Some(cost) => cents(cost),
        None if spend.requests > 0 => "unknown".to_owned(),
        None => cents(0.0),
    }
}

fn print_spend(summary: &summary::Summary, recent: &Recent) -> Result<()> {
    let [today, week, month] = [&summary.today, &summary.this_week, &summary.this_month].map(cost);
    say!("Spent, at the API's list prices")?;
    hanging("  ", &format!("today {today}   this week {week}   this month {month}"))?;
    let period = match recent.ends_today {
        true => "the last 30 days".to_owned(),
        false => format!("the 30 days to {}", recent.last_day),
    };
    hanging("  ", &format!("{}  {} in {period}", chart(&recent.daily_usd), cost(&recent.spend)))?;
    if recent.spend.unpriced_requests > 0 {
        let requests = counted(recent.spend.unpriced_requests, "request");
        hanging(
            "  ",
            &format!("A price is missing for {requests}; see `hooktel report --by model`."),
        )?;
    }
    say!("")
}

/// Has a bar for each day, and a dot for one that cost nothing.
fn chart(costs: &[f64]) -> String {
    let highest = costs.iter().copied().fold(0.0, f64::max);
    let bar = |cost: f64| BARS[((cost / highest * 8.0).ceil() as usize).clamp(1, 8) - 1];
    costs.iter().map(|cost| if *cost > 0.0 { bar(*cost) } else { '·' }).collect()
}

fn print_changes(recent: &Recent) -> Result<()> {
    if recent.changes.is_empty() {
        return say!("Nothing in those days stands out as waste.\n");
    }
    let spent = recent.spend.cost_usd.filter(|_| recent.stake.usd > 0.0);
    let share = spent.map(|spent| format!(" ({})", percent(recent.stake.usd / spent)));
    let count = counted(recent.changes.len() + recent.more_changes, "finding");
    match amount(recent.stake) {
        Some(saving) => prose!(
            "Most worth changing, of {count} that would have saved {saving}{}",
            share.unwrap_or_default()
        )?,
        None => prose!("Most worth changing, of {count}")?,
    }
    let stakes = Vec::from_iter(recent.changes.iter().map(stake_of));
    let width = stakes.iter().map(String::len).max().unwrap_or(0);
    for (change, stake) in recent.changes.iter().zip(stakes) {
        hanging(&format!("  {stake:>width$}  "), &shortened(&gist_of(change), LONGEST_TEXT))?;
        hanging(&format!("  {:width$}  → ", ""), &shortened(&change.suggestion, LONGEST_TEXT))?;
    }
    say!("")
}

/// One that has a saving to show needs only its first sentence.
fn gist_of(Change { subject, message, largest_item, stake, .. }: &Change) -> String {
    let first_sentence = message.split_inclusive(". ").next().filter(|_| stake.weight() > 0.0);
    let example = largest_item.as_ref().map(|name| format!(" Above all: {name}"));
    let gist = first_sentence.unwrap_or(message).trim_end();
    format!("{subject}: {gist}{}", example.unwrap_or_default())
}

/// Money if it has any at stake, else time.
fn stake_of(change: &Change) -> String {
    let Change { stake, .. } = change;
    let money = (stake.usd > 0.0).then(|| cents(stake.usd));
    money.or_else(|| amount(*stake)).unwrap_or_else(|| "*".to_owned())
}

fn print_troubles(summary: &summary::Summary) -> Result<()> {
    if summary.troubles.is_empty() {
        return Ok(());
    }
    say!("Trouble")?;
    for trouble in summary.troubles.iter().take(LISTED_TROUBLES) {
        hanging("  ", &shortened(&trouble.message, LONGEST_TEXT))?;
        hanging("  → ", &trouble.fix)?;
    }
    print_rest(summary.troubles.len(), LISTED_TROUBLES, "doctor")?;
    say!("")
}

fn print_next_steps(summary: &summary::Summary) -> Result<()> {
    let mut steps = Vec::new();
    let mut add = |command: &str, purpose: &str| {
        steps.push((format!("hooktel {command}"), purpose.to_owned()))
    };
    if !summary.troubles.is_empty() {
        add("doctor", "check capture and export");
    }
    match &summary.recent {
        Some(recent) if !recent.changes.is_empty() => add(
            &format!("findings --since {}", recent.first_day),
            "the evidence, and lines to paste",
        ),
        Some(_) => add("sessions", "what each session did and cost"),
        None if summary.is_capturing => add("doctor", "after you have started a new agent session"),
        None => add("demo", "look at sample sessions"),
    }
    if !summary.is_capturing {
        add("init", "capture live, and see who waits");
    }
    steps.dedup_by(|later, earlier| later.0 == earlier.0);
    say!("Next")?;
    let width = steps.iter().map(|(command, _)| command.len()).max().unwrap_or(0);
    steps
        .iter()
        .try_for_each(|(command, purpose)| hanging(&format!("  {command:width$}   "), purpose))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_chart_tells_a_cheap_day_from_one_without_work() {
        assert_eq!(super::chart(&[0.0, 0.01, 4.0, 8.0]), "·▁▄█");
    }
}

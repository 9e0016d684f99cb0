//! Runs the command `findings`.

use anyhow::Result;
use clap::Args;

use super::figures::period;
use crate::cli::Selection;
use crate::cli::output::{self, Left, Right, cents, counted, hanging, prose, say};
use crate::insight::findings::{self, Evidence, Finding, Item, Listed};
use crate::insight::sessions::Stake;
use crate::insight::{self, percent};
use crate::model::record::Filter;
use crate::model::record::time::{self, DAY, spoken};
use crate::store::control;
use crate::store::{Kind, Store};
use crate::system::home::Home;

const LISTED_ITEMS: usize = 8;
const INDENT: &str = "   ";

#[derive(Args)]
#[command(
    after_help = "It looks at the last 7 days unless --since is given.\n\nExamples:\n  hooktel findings\n  hooktel findings --since 30d --where project=shop --json"
)]
pub struct Findings {
    #[command(flatten)]
    selection: Selection,
    /// Also list those that are worth less than a dollar or ten minutes
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Findings {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let mut filter = Filter::from(self.selection);
        filter.since.get_or_insert(filter.until.unwrap_or_else(time::now) - 7 * DAY);
        let filter = insight::resolve(&store, filter)?;
        let budget = store.config.budget;
        let listed = Listed::all_if(self.all);
        let found = store.snapshot(|| findings::find(&store, &filter, budget, listed))?;
        let left_out = format!(
            "`--all` lists {} worth less than a dollar or ten minutes.",
            counted(found.left_out, "more finding")
        );
        if self.json {
            if found.left_out > 0 {
                eprintln!("{left_out}");
            }
            return output::json(&found.listed);
        }
        if found.listed.is_empty() && found.left_out == 0 {
            return prose!("{}", why_none(&store, &filter)?);
        }
        prose!("{}", period(&store, &filter)?)?;
        print_headline(&found)?;
        for (finding, number) in found.listed.iter().zip(1..) {
            say!("")?;
            print_finding(&store, number, finding)?;
        }
        match found.left_out {
            0 => Ok(()),
            _ if !found.listed.is_empty() => prose!("\n{left_out}"),
            _ => prose!("Nothing in this period is worth acting on. {left_out}"),
        }
    }
}

fn why_none(store: &Store, filter: &Filter) -> Result<&'static str> {
    Ok(if store.first_id()?.is_none() {
        insight::EMPTY_STORE
    } else if store.last(filter, &[Kind::Call, Kind::Request], 1)?.is_empty() {
        "No calls or model requests match, so there is nothing to judge. It looks at the last 7 days unless --since is given."
    } else {
        "No findings: nothing in this period stands out from chance."
    })
}

/// Gives `None` for nothing at all.
pub fn amount(stake: Stake) -> Option<String> {
    let parts =
        [(stake.usd > 0.0).then(|| cents(stake.usd)), (stake.ms > 0).then(|| spoken(stake.ms))];
    parts.into_iter().flatten().reduce(|cost, time| format!("{cost} and {time}"))
}

fn print_headline(found: &findings::Findings) -> Result<()> {
    let stake = found.stake();
    let Some(saving) = amount(stake) else { return Ok(()) };
    let share = found.spent_usd.filter(|_| stake.usd > 0.0).map(|spent| {
        format!(
            " That is {} of the {} that this work cost.",
            percent(stake.usd / spent),
            cents(spent)
        )
    });
    prose!("These changes would have saved about {saving}.{}", share.unwrap_or_default())
}

fn print_finding(store: &Store, number: usize, finding: &Finding) -> Result<()> {
    let remark = match (amount(finding.stake()), amount(finding.cost())) {
        _ if finding.fixed => " (looks fixed)".to_owned(),
        (Some(stake), _) => format!(" ({stake} at stake)"),
        (None, Some(cost)) => format!(" (it cost {cost})"),
        (None, None) => String::new(),
    };
    hanging(&format!("{number}. "), &format!("{}: {}{remark}", finding.finding, finding.subject))?;
    hanging(INDENT, &finding.message)?;
    print_items(&finding.items)?;
    hanging(INDENT, &finding.suggestion)?;
    if let Some(paste) = &finding.paste {
        hanging(INDENT, &format!("For {}:", paste.place))?;
        // A break does no harm to an item of instructions, but could spoil a setting.
        paste.text.lines().try_for_each(|line| match line.strip_prefix("- ") {
            Some(instruction) => hanging("     - ", instruction),
            None => say!("     {line}"),
        })?;
    }
    if let Some(arithmetic) = &finding.arithmetic {
        hanging("   Stake: ", &format!("{arithmetic}."))?;
    }
    print_evidence(store, finding)
}

fn print_items(items: &[Item]) -> Result<()> {
    let mut rows = Vec::new();
    for item in items.iter().take(LISTED_ITEMS) {
        let stake = amount(Stake { usd: item.stake_usd.unwrap_or(0.0), ms: item.stake_ms });
        let row = |times: String, name: &str, stake| vec![times, name.to_owned(), stake];
        rows.push(row(format!("{}×", item.count), &item.name, stake.unwrap_or_default()));
        rows.extend(item.alike.iter().map(|wording| row(String::new(), wording, String::new())));
    }
    output::table("     ", &[Right, Left, Right], &rows)?;
    output::rest("     ", items.len(), LISTED_ITEMS)
}

fn print_evidence(store: &Store, finding: &Finding) -> Result<()> {
    let Evidence { count, event_ids, sessions, session_ids, .. } = &finding.evidence;
    let named = if session_ids.is_empty() { finding.session_id.as_slice() } else { session_ids };
    let short_ids: Vec<String> =
        named.iter().map(|id| store.short_id(id)).collect::<Result<_>>()?;
    match (short_ids.as_slice(), sessions.saturating_sub(short_ids.len())) {
        ([], _) => {}
        ([only], 0) => say!("   Session: {only}")?,
        (all, 0) => hanging("   Sessions: ", &all.join(", "))?,
        (some, more) => hanging("   Sessions: ", &format!("{} and {more} more", some.join(", ")))?,
    }
    match event_ids.last() {
        Some(latest) => {
            let events = counted(count, "event");
            hanging("   Evidence: ", &format!("{events}, the latest with event_id={latest}"))
        }
        None => Ok(()),
    }
}

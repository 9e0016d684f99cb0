//! Runs the command `findings`.

use anyhow::Result;
use clap::Args;

use crate::cli::Selection;
use crate::cli::output::{self, counted, money, say};
use crate::insight;
use crate::insight::findings::{self, Evidence, Finding};
use crate::model::record::Filter;
use crate::model::record::time::{self, DAY, spoken};
use crate::store::control;
use crate::store::{Kind, Store};
use crate::system::home::Home;

#[derive(Args)]
#[command(
    after_help = "It looks at the last 7 days unless --since is given.\n\nExamples:\n  hooktel findings\n  hooktel findings --since 30d --where project=shop --json"
)]
pub struct Findings {
    #[command(flatten)]
    selection: Selection,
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
        let found = store.snapshot(|| findings::find(&store, &filter, budget))?;
        if self.json {
            return output::json(&found);
        }
        if found.is_empty() {
            return say!("{}", why_none(&store, &filter)?);
        }
        for (number, finding) in found.iter().enumerate() {
            if number > 0 {
                say!("")?;
            }
            print_finding(&store, number + 1, finding)?;
        }
        Ok(())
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

fn print_finding(store: &Store, number: usize, finding: &Finding) -> Result<()> {
    let time = (finding.stake_ms > 0).then(|| spoken(finding.stake_ms));
    let stakes: Vec<String> = time.into_iter().chain(finding.stake_usd.map(money)).collect();
    let remark = match stakes.as_slice() {
        _ if finding.fixed => " (looks fixed)".to_owned(),
        [] => String::new(),
        _ => format!(" ({} at stake)", stakes.join(" and ")),
    };
    say!("{number}. {}{remark}", finding.finding)?;
    say!("   {}\n   {}", finding.message, finding.suggestion)?;
    if let Some(session_id) = &finding.session_id {
        say!("   Session: {}", store.short_id(session_id)?)?;
    }
    let Evidence { count, event_ids, .. } = &finding.evidence;
    match event_ids.last() {
        Some(latest) => {
            say!("   Evidence: {}, the latest with event_id={latest}", counted(count, "event"))
        }
        None => Ok(()),
    }
}

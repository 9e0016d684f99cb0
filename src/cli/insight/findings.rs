//! Runs the command `findings`.

use anyhow::Result;
use clap::Args;

use crate::cli::Selection;
use crate::cli::output::{self, money, say};
use crate::control;
use crate::home::Home;
use crate::insight::{self, findings};
use crate::record::time::{self, DAY, spoken};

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
        let mut filter = insight::resolve(&store, self.selection.into())?;
        filter.since.get_or_insert(filter.until.unwrap_or_else(time::now) - 7 * DAY);
        let found = findings::find(&store, &filter)?;
        if self.json {
            return output::json(&found);
        }
        if found.is_empty() {
            return say!("No findings: nothing in this period stands out from chance.");
        }
        for (number, it) in found.iter().enumerate() {
            let time = (it.stake_ms > 0).then(|| spoken(it.stake_ms));
            let stakes: Vec<String> = time.into_iter().chain(it.stake_usd.map(money)).collect();
            let stake = if stakes.is_empty() {
                String::new()
            } else {
                format!(" ({} at stake)", stakes.join(" and "))
            };
            say!("{}{}. {}{stake}", if number > 0 { "\n" } else { "" }, number + 1, it.finding)?;
            say!("   {}\n   {}", it.message, it.suggestion)?;
            let session =
                it.session_id.as_ref().map(|id| format!("session {id}; ")).unwrap_or_default();
            say!(
                "   Evidence: {session}events {}",
                it.evidence.event_ids.iter().take(2).cloned().collect::<Vec<_>>().join(", ")
            )?;
        }
        Ok(())
    }
}

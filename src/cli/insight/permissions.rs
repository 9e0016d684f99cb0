//! Runs the command `permissions`.

use anyhow::Result;
use clap::Args;

use super::figures::{period, time_of};
use crate::cli::Selection;
use crate::cli::output::{self, Left, Right, counted, or_dash, prose, say};
use crate::insight;
use crate::insight::permissions::{self, Prompts, Row};
use crate::model::record::time::spoken;
use crate::store::control;
use crate::system::home::Home;

#[derive(Args)]
#[command(after_help = "\
It suggests a rule only for what was always granted and is known to be safe, and it never applies one.

Examples:
  hooktel permissions
  hooktel permissions --since monday --where project=shop")]
pub struct Permissions {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Permissions {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let filter = insight::resolve(&store, self.selection.into())?;
        let answer = store.snapshot(|| permissions::permissions(&store, &filter))?;
        if self.json {
            return output::json(&answer);
        }
        if store.first_id()?.is_none() {
            return output::line(insight::EMPTY_STORE);
        }
        if answer.rows.is_empty() {
            say!("No permission prompt matches.")?;
        } else {
            prose!("{}\n", period(&store, &filter)?)?;
            print_table(&answer.rows, &answer.total)?;
            print_rules(&answer.rows)?;
        }
        if answer.imported_calls > 0 {
            prose!(
                "\nMost histories do not record prompts, so some may be missing for the {}.",
                counted(answer.imported_calls, "imported call")
            )?;
        }
        Ok(())
    }
}

fn cells(sum: &Prompts) -> [String; 5] {
    let timed = (sum.prompts - sum.untimed_prompts) as u64;
    [
        sum.prompts.to_string(),
        sum.granted.to_string(),
        sum.denied.to_string(),
        time_of(sum.wait_ms.unwrap_or(0), timed, sum.untimed_prompts as u64),
        or_dash(sum.longest_wait_ms.map(spoken)),
    ]
}

fn print_table(rows: &[Row], total: &Prompts) -> Result<()> {
    let headings =
        ["command", "agent", "prompts", "granted", "denied", "waited", "longest", "rule"];
    let mut lines = vec![headings.map(str::to_owned).to_vec()];
    for row in rows {
        let rule =
            row.why_no_rule.map_or("see below".to_owned(), |reason| format!("none: {reason}"));
        let names = [row.command.clone(), row.agent_tool.clone()];
        lines.push(names.into_iter().chain(cells(&row.prompts)).chain([rule]).collect());
    }
    lines.push(["total".to_owned(), String::new()].into_iter().chain(cells(total)).collect());
    output::table("", &[Left, Left, Right, Right, Right, Right, Right, Left], &lines)?;
    if total.untimed_prompts > 0 {
        say!("\nThe time lacks {} of unknown length.", counted(total.untimed_prompts, "wait"))?;
    }
    Ok(())
}

fn print_rules(rows: &[Row]) -> Result<()> {
    let mut with_rules: Vec<&Row> = rows.iter().filter(|row| !row.allow_rules.is_empty()).collect();
    with_rules.sort_by_key(|row| &row.agent_tool);
    for of_agent in with_rules.chunk_by(|left, right| left.agent_tool == right.agent_tool) {
        let Row { agent_tool, rules_go, .. } = of_agent[0];
        prose!(
            "\nTo stop {agent_tool} from asking, you can put these {}:",
            rules_go.unwrap_or_default()
        )?;
        for line in of_agent.iter().flat_map(|row| &row.allow_rules).flat_map(|it| it.lines()) {
            say!("  {line}")?;
        }
    }
    if !with_rules.is_empty() {
        prose!("\nA build or a test runs the project's own code, which the agent can edit.")?;
    }
    Ok(())
}

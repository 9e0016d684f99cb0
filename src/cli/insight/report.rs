//! Runs the command `report`.

mod tables;

use std::ops::ControlFlow;

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::figures::period;
use super::show;
use crate::cli::Selection;
use crate::cli::output::{self, prose};
use crate::insight;
use crate::insight::figures::Figures;
use crate::insight::report::{self, Grouping, Sort};
use crate::model::record::{Field, Filter, event_type};
use crate::store::control;
use crate::store::{Order, Store};
use crate::system::home::Home;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hooktel report --since today --by project --by model --sort cost
  hooktel report --since this-month --by day
  hooktel report --by token_kind --by model
  hooktel report --by fate --by model
  hooktel report --by bash_cli --by bash_subcommand --where project=shop
  hooktel report --by pull_request --csv > spend.csv
  hooktel report --session last")]
pub struct Report {
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    selection: Selection,
    /// Explain one run: its id, the start of it, or `last`
    #[arg(long, value_name = "ID", conflicts_with_all = ["by", "sort", "since", "until", "conditions", "csv"])]
    session: Option<String>,
}

#[derive(Args)]
struct Form {
    /// Group by hour, day, week, month, token_kind or a field; repeatable [default: cost by model,
    /// and calls by tool_type]
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    by: Vec<Grouping>,
    /// Put the rows with the most of this first [default: oldest first, else most cost or calls]
    #[arg(long)]
    sort: Option<Sort>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Report {
    pub fn run(self, home: &Home) -> Result<()> {
        if let Some(session) = &self.session {
            return show::explain(home, session, self.form.json);
        }
        let store = control::open_store(home)?;
        let filter = insight::resolve(&store, self.selection.into())?;
        store.snapshot(|| self.form.answer(&store, &filter))
    }
}

impl Form {
    fn answer(&self, store: &Store, filter: &Filter) -> Result<()> {
        let report = report::report(store, filter, &self.by, self.sort)?;
        if self.json {
            return output::json(&report);
        }
        if self.csv {
            return print_csv(&report);
        }
        if report.rows.is_empty() {
            return prose!("{}", why_empty(store, filter)?);
        }
        let spend = self.spend_beside(&report, store, filter)?;
        prose!("{}\n", period(store, filter)?)?;
        tables::print(report, spend, self.sort)
    }

    /// A report by tool cannot divide the cost, so another one does: by the groupings that model
    /// requests have, or by model if none was asked for.
    fn spend_beside(
        &self,
        report: &report::Report,
        store: &Store,
        filter: &Filter,
    ) -> Result<Option<report::Report>> {
        let mut by = self.by.clone();
        by.retain(|grouping| !report.divides_only_calls(grouping.name()));
        if self.by.is_empty() {
            by.push(Grouping::Field(Field::Model));
        }
        if by.is_empty() || by == self.by || report.total.requests == 0 {
            return Ok(None);
        }
        report::report(store, filter, &by, self.sort).map(Some)
    }
}

fn why_empty(store: &Store, filter: &Filter) -> Result<String> {
    if store.first_id()?.is_none() {
        return Ok(insight::EMPTY_STORE.to_owned());
    }
    let mut other_type = None;
    store.select(filter, &[], Order::NewestFirst, |found| {
        other_type = Some(found.record.event_type().to_owned());
        ControlFlow::Break(())
    })?;
    let only_these = "A report counts only finished calls and model requests";
    // Only a condition can have asked for other records. A period has them by chance.
    Ok(match other_type.as_deref().filter(|_| !filter.conditions.is_empty()) {
        None => format!("{}: no calls or model requests match.", period(store, filter)?),
        Some(event_type::PERMISSION_REQUEST) => format!(
            "{only_these}. `hooktel permissions` counts permission prompts, and `hooktel events` lists them."
        ),
        Some(other) => {
            format!("{only_these}, and not {other} records. `hooktel events` lists what matches.")
        }
    })
}

fn print_csv(report: &report::Report) -> Result<()> {
    let figures = |it: &Figures| serde_json::json!(it).as_object().cloned().unwrap_or_default();
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(report.by.iter().chain(figures(&report.total).keys()))?;
    for row in &report.rows {
        // A spreadsheet would run a cell that starts like a formula.
        let as_text = |name: String| {
            if name.starts_with(['=', '+', '-', '@', '\t', '\r']) {
                format!("'{name}")
            } else {
                name
            }
        };
        let names =
            report.by.iter().map(|field| as_text(row.group[field].clone().unwrap_or_default()));
        csv.write_record(
            names.chain(figures(&row.figures).values().map(|value| {
                if *value == Value::Null { String::new() } else { value.to_string() }
            })),
        )?;
    }
    output::line(String::from_utf8(csv.into_inner()?)?.trim_end_matches('\n'))
}

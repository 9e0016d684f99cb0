//! Runs the command `report`.

use std::ops::ControlFlow;

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::figures::{cost, print_gaps, time_of, timed_requests, tokens};
use super::show;
use crate::cli::Selection;
use crate::cli::output::{self, Left, Right, bar, or_dash, say};
use crate::insight::figures::Figures;
use crate::insight::report::{self, Grouping, Row, Sort};
use crate::insight::{self, percent};
use crate::model::record::{Filter, event_type};
use crate::store::control;
use crate::store::{Order, Store};
use crate::system::home::Home;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hooktel report --since today --by project --by model --sort cost
  hooktel report --since 30d --by day
  hooktel report --by token_kind --by model
  hooktel report --by bash_cli --by bash_subcommand --where project=shop
  hooktel report --by pull_request --csv > spend.csv
  hooktel report --session last")]
pub struct Report {
    /// Group by hour, day, week, month, token_kind or a field; repeatable [default: tool_type]
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    by: Vec<Grouping>,
    /// Put the rows with the most of this first [default: oldest first, then most calls]
    #[arg(long)]
    sort: Option<Sort>,
    #[command(flatten)]
    selection: Selection,
    /// Explain one run: its id, the start of it, or `last`
    #[arg(long, value_name = "ID", conflicts_with_all = ["by", "sort", "since", "until", "conditions", "csv"])]
    session: Option<String>,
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
            return show::explain(home, session, self.json);
        }
        let store = control::open_store(home)?;
        let filter = insight::resolve(&store, self.selection.into())?;
        let report = store.snapshot(|| report::report(&store, &filter, &self.by, self.sort))?;
        if self.json {
            output::json(&report)
        } else if self.csv {
            print_csv(&report)
        } else if report.rows.is_empty() {
            say!("{}", why_empty(&store, &filter)?)
        } else if self.by.contains(&Grouping::TokenKind) {
            print_token_kinds(&report)
        } else {
            let is_about_spend = self.by.iter().any(|by| !matches!(by, Grouping::Field(_)));
            let usual = if is_about_spend && report.total.cost_usd.is_some() {
                Sort::Cost
            } else {
                Sort::Time
            };
            print_table(&report, self.sort.unwrap_or(usual))
        }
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
        None => "No calls or model requests match.".to_owned(),
        Some(event_type::PERMISSION_REQUEST) => format!(
            "{only_these}. `hooktel permissions` counts permission prompts, and `hooktel events` lists them."
        ),
        Some(other) => {
            format!("{only_these}, and not {other} records. `hooktel events` lists what matches.")
        }
    })
}

fn cells(figures: &Figures) -> Vec<String> {
    let tool_time = |millis| time_of(millis, figures.timed_calls, figures.untimed_calls);
    let mut cells = Vec::from_iter(figures.skill_activations.map(|count| count.to_string()));
    cells.extend([
        figures.calls.to_string(),
        figures.failures.to_string(),
        or_dash(figures.failure_rate.map(percent)),
        tool_time(figures.p50_ms.unwrap_or(0)),
        tool_time(figures.p95_ms.unwrap_or(0)),
        tool_time(figures.total_ms),
        time_of(figures.model_ms, timed_requests(figures), figures.untimed_requests),
        tokens(figures),
        cost(figures),
    ]);
    cells
}

/// The bars show the figure that is `charted`.
fn print_table(report: &report::Report, charted: Sort) -> Result<()> {
    let report::Report { by, rows, total } = report;
    let mut headings = Vec::from_iter(total.skill_activations.map(|_| "used"));
    headings.extend(["calls", "failed", "rate", "p50", "p95", "tool time", "model time"]);
    headings.extend(["tokens", "cost"]);
    let columns = [vec![Left; by.len()], vec![Right; headings.len()], vec![Left]].concat();
    headings.push(charted.into());
    let mut lines =
        vec![by.iter().cloned().chain(headings.into_iter().map(str::to_owned)).collect()];

    let largest =
        rows.iter().map(|row| charted.value_in(&row.figures)).fold(f64::EPSILON, f64::max);
    for Row { group, figures } in rows {
        let mut line: Vec<String> = by.iter().map(|name| or_dash(group[name].clone())).collect();
        line.extend(cells(figures));
        line.push(bar(charted.value_in(figures) / largest, 16));
        lines.push(line);
    }
    let mut last_line = vec![String::new(); by.len()];
    last_line[0] = "total".to_owned();
    last_line.extend(cells(total));
    lines.push(last_line);
    output::table("", &columns, &lines)?;
    print_gaps(total)
}

fn print_token_kinds(report: &report::Report) -> Result<()> {
    let report::Report { by, rows, total } = report;
    let headings = ["tokens", "cost", "share"].map(str::to_owned);
    let mut lines = vec![[by.as_slice(), &headings].concat()];
    for Row { group, figures } in rows {
        let mut line: Vec<String> = by.iter().map(|name| or_dash(group[name].clone())).collect();
        let share =
            figures.cost_usd.zip(total.cost_usd).map(|(part, all)| part / all.max(f64::EPSILON));
        line.extend([tokens(figures), cost(figures), or_dash(share.map(percent))]);
        line.push(bar(share.unwrap_or(0.0), 16));
        lines.push(line);
    }
    let mut last_line = vec![String::new(); by.len()];
    last_line[0] = "total".to_owned();
    last_line.extend([tokens(total), cost(total)]);
    lines.push(last_line);
    output::table("", &[vec![Left; by.len()], vec![Right; 3], vec![Left]].concat(), &lines)?;
    print_gaps(&Figures { untimed_requests: 0, ..total.clone() })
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

//! Runs the commands `mark` and `compare`.

use std::ops::Range;

use anyhow::Result;
use clap::Args;

use crate::cli::output::{self, Left, counted, local, money, or_dash, say};
use crate::insight::compare::{self, Comparison, Period};
use crate::insight::{self, Estimate, marks, percent};
use crate::model::record::moment::{parse_moment, parse_period};
use crate::model::record::time::{self, Nanos, spoken};
use crate::model::record::{Condition, Field, Filter};
use crate::store::control::{self, PATIENCE, Request};
use crate::system::config::Config;
use crate::system::home::Home;
use crate::system::platform;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  hooktel mark use-github-mcp\n  hooktel mark shorter-test-notes --project shop"
)]
pub struct Mark {
    /// A name for the change
    label: String,
    /// The one project that the change is about [default: all]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// When the change was made [default: now]
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    at: Option<Nanos>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Mark {
    pub fn run(self, home: &Home) -> Result<()> {
        let at = self.at.unwrap_or_else(time::now);
        let config = Config::load(home)?;
        let record = marks::new_record(&self.label, self.project.as_deref(), at, &config)?;
        if let Some(project) = record.text(Field::Project)
            && !control::open_store(home)?.values_of(Field::Project)?.contains(project)
        {
            eprintln!(
                "hooktel: no record has this project yet; `hooktel report --by project` lists those that do"
            );
        }
        control::ask(
            home,
            &Request::Append { records: vec![record.clone()], note: None },
            PATIENCE,
        )?;
        if self.json {
            output::json(&record.fields)
        } else {
            say!(
                "Marked. After some more work, run `hooktel compare --mark {}`.",
                platform::quote(&[record.str(Field::Label)])?
            )
        }
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  hooktel compare --mark use-github-mcp\n  hooktel compare --before 14d..7d --after 7d..now --where project=shop"
)]
pub struct Compare {
    /// Compare the periods on each side of the mark with this label or event id [default: the latest]
    #[arg(long, value_name = "LABEL", conflicts_with = "before")]
    mark: Option<String>,
    /// The earlier period
    #[arg(long, value_name = "START..END", value_parser = parse_period, requires = "after")]
    before: Option<Range<Nanos>>,
    /// The later period
    #[arg(long, value_name = "START..END", value_parser = parse_period, requires = "before")]
    after: Option<Range<Nanos>>,
    /// Only records that meet this: FIELD=VALUE, FIELD~TEXT (contains), != or !~, or for numbers >, <, >= or <=. In a
    /// shell, quote those with > or <: 'cost_usd>1'. Repeatable
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let filter =
            insight::resolve(&store, Filter { conditions: self.conditions, ..Filter::default() })?;
        let comparison = match self.before.zip(self.after) {
            Some(periods) => compare::compare(&store, &filter, &periods.into())?,
            None => {
                let marks = marks::all(&store)?;
                let mark = marks::choose(&marks, self.mark.as_deref(), &filter)?;
                compare::around(&store, &filter, mark, &marks)?
            }
        };
        if self.json { output::json(&comparison) } else { print_comparison(&comparison) }
    }
}

fn print_mark(mark: &marks::Mark) -> Result<()> {
    let project =
        mark.project.as_ref().map_or("all projects".to_owned(), |it| format!("the project {it}"));
    let agent = mark.agent_tool.as_ref().map(|it| format!(" with {it}")).unwrap_or_default();
    say!(
        "The mark \"{}\" was set at {}, for {project}{agent}.",
        mark.label,
        time::to_local(mark.at)
    )?;
    mark.message.as_deref().map_or(Ok(()), output::line)?;
    say!("")
}

fn print_comparison(comparison: &Comparison) -> Result<()> {
    comparison.mark.as_ref().map_or(Ok(()), print_mark)?;
    let interval = |estimate: Option<Estimate>, show: fn(f64) -> String| {
        estimate.map_or("not enough data".to_owned(), |it| {
            format!("{} ({} to {})", show(it.value), show(it.low), show(it.high))
        })
    };
    let periods = [&comparison.before, &comparison.after];
    let row = |name: &str, cell: &dyn Fn(&Period) -> String| {
        [name.to_owned()].into_iter().chain(periods.map(cell)).collect::<Vec<_>>()
    };
    let mut rows = vec![
        vec![String::new(), "before".to_owned(), "after".to_owned()],
        row("from", &|it| local(&it.since)),
        row("to", &|it| local(&it.until)),
        row("calls", &|it| format!("{} in {}", it.calls, counted(it.turns, "turn"))),
        row("compared", &|it| format!("{} in the same projects and agents", it.compared_calls)),
        row("failure rate", &|it| interval(it.failure_rate, percent)),
    ];
    for name in
        periods.iter().flat_map(|it| it.tool_mix.keys()).collect::<std::collections::BTreeSet<_>>()
    {
        let cell = |it: &Period| {
            or_dash(it.tool_mix.get(name).map(|family| {
                format!(
                    "{} of calls{}",
                    percent(family.share),
                    family.failure_rate.map_or(String::new(), |rate| format!(
                        ", failing {}",
                        interval(Some(rate), percent)
                    ))
                )
            }))
        };
        rows.push(row(&format!("  {name}"), &cell));
    }
    rows.push(row("time per turn", &|it| interval(it.ms_per_turn, |millis| spoken(millis as i64))));
    rows.push(row("cost per turn", &|it| interval(it.usd_per_turn, money)));
    output::table("", &[Left, Left, Left], &rows)?;
    say!("\n{} Ranges are 95% confidence intervals.", comparison.message)?;
    comparison.changes.iter().try_for_each(|change| say!("  - {change}"))
}

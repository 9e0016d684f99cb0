//! Runs the commands `mark` and `compare`.

use std::ops::Range;

use anyhow::{Result, ensure};
use clap::Args;

use crate::classify::privacy::Privacy;
use crate::cli::output::{self, Left, counted, money, or_dash, say};
use crate::config::Config;
use crate::control::{self, PATIENCE, Request};
use crate::home::Home;
use crate::insight::compare::{self, Comparison, Period};
use crate::insight::{self, Estimate, percent};
use crate::platform;
use crate::record::time::{self, Nanos, parse_moment, parse_period, spoken};
use crate::record::{Condition, EventId, Field, Filter, Record, Source, event_type};

#[derive(Args)]
#[command(after_help = "Example:\n  hooktel mark use-github-mcp")]
pub struct Mark {
    /// A name for the change
    label: String,
    /// When the change was made [default: now]
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    at: Option<Nanos>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Mark {
    pub fn run(self, home: &Home) -> Result<()> {
        let mut record =
            Record::new(event_type::MARK, Source::Derived, self.at.unwrap_or_else(time::now));
        record.set(Field::EventId, EventId::fresh(time::now()));
        record.set(Field::Label, self.label.trim());
        Privacy::new(&Config::load(home)?).clean_names(&mut record);
        ensure!(record.has(Field::Label), "a mark needs a label");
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
    /// Compare the periods on each side of this mark [default: the latest]
    #[arg(long, value_name = "LABEL", conflicts_with = "before")]
    mark: Option<String>,
    /// The earlier period
    #[arg(long, value_name = "START..END", value_parser = parse_period, requires = "after")]
    before: Option<Range<Nanos>>,
    /// The later period
    #[arg(long, value_name = "START..END", value_parser = parse_period, requires = "before")]
    after: Option<Range<Nanos>>,
    /// Only records with this value; repeatable
    #[arg(long = "where", value_name = "FIELD=VALUE")]
    conditions: Vec<Condition>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let periods = self.before.zip(self.after).map_or_else(
            || compare::around_mark(&store, self.mark.as_deref()),
            |periods| Ok(periods.into()),
        )?;
        let filter =
            insight::resolve(&store, Filter { conditions: self.conditions, ..Filter::default() })?;
        let comparison = compare::compare(&store, &filter, &periods)?;
        if self.json { output::json(&comparison) } else { print_comparison(&comparison) }
    }
}

fn print_comparison(comparison: &Comparison) -> Result<()> {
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
        row("calls", &|it| format!("{} in {}", it.calls, counted(it.turns, "turn"))),
        row("failure rate", &|it| interval(it.failure_rate, percent)),
    ];
    for name in
        periods.iter().flat_map(|it| it.tool_mix.keys()).collect::<std::collections::BTreeSet<_>>()
    {
        let cell = |it: &Period| {
            or_dash(it.tool_mix.get(name).map(|family| {
                format!(
                    "{} of calls, failing {}",
                    percent(family.share),
                    interval(family.failure_rate, percent)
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

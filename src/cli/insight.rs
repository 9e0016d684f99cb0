//! Runs the commands `report`, `findings`, `mark` and `compare`.

use std::ops::Range;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::Value;

use super::Selection;
use super::output::{self, Left, Right, bar, count, counted, money, or_dash, say};
use crate::classify::privacy::Privacy;
use crate::config::Config;
use crate::control::{self, PATIENCE, Request};
use crate::home::Home;
use crate::insight;
use crate::insight::compare::{self, Comparison, Period};
use crate::insight::report::{self, Figures, Row};
use crate::insight::run::{self, Explanation, Trouble, Turn};
use crate::insight::{Estimate, findings, percent};
use crate::platform;
use crate::record::time::{self, DAY, Nanos, parse_moment, parse_period, spoken};
use crate::record::{Condition, EventId, Field, Filter, Record, Source, event_type};

#[derive(Args)]
#[command(after_help = "\
Examples:
  hooktel report --since 1h
  hooktel report --by bash_cli --by bash_subcommand --where project=shop
  hooktel report --by model --csv > spend.csv
  hooktel report --session last")]
pub struct Report {
    /// Group by this field; repeatable [default: tool_type]
    #[arg(long, value_name = "FIELD")]
    by: Vec<Field>,
    #[command(flatten)]
    selection: Selection,
    /// Explain one run: its id, the start of it, or `last`
    #[arg(long, value_name = "ID", conflicts_with_all = ["by", "since", "until", "conditions", "csv"])]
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
        let store = control::open_store(home)?;
        if let Some(session) = &self.session {
            let run = store.snapshot(|| run::explain(&store, session))?;
            return if self.json { output::json(&run) } else { print_run(&run) };
        }
        let report =
            report::report(&store, &insight::resolve(&store, self.selection.into())?, &self.by)?;
        match () {
            () if self.json => output::json(&report),
            () if self.csv => print_csv(&report),
            () if report.rows.is_empty() => {
                say!("No calls or model requests match. `hooktel import` adds past sessions.")
            }
            () => print_rows(&report.by, &report.rows, Some(&report.total)),
        }
    }
}

fn cost(figures: &Figures) -> String {
    or_dash(
        figures
            .cost_usd
            .map(|cost| money(cost) + if figures.unpriced_requests > 0 { "+" } else { "" }),
    )
}

/// A sum or a percentile of times, given how many of its parts are known and how many are not.
fn time_of(millis: i64, timed: u64, untimed: u64) -> String {
    match (timed, untimed) {
        (0, _) => or_dash(None),
        (_, 0) => spoken(millis),
        _ => spoken(millis) + "+",
    }
}

fn timed_requests(figures: &Figures) -> u64 {
    figures.requests - figures.untimed_requests
}

/// Says what a total's cost and times lack.
fn print_gaps(total: &Figures) -> Result<()> {
    if total.unpriced_requests > 0 {
        say!(
            "\nThe cost lacks {} of unknown price. `hooktel report --by model --by service_tier` shows which; add them under [prices] in the config.",
            counted(total.unpriced_requests, "model request")
        )?;
    }
    if total.untimed_calls > 0 {
        say!(
            "\nTool time and percentiles lack {} whose time is unknown or cannot be told from waiting.",
            counted(total.untimed_calls, "call")
        )?;
    }
    if total.untimed_requests > 0 {
        say!(
            "\nModel time lacks {} of unknown length.",
            counted(total.untimed_requests, "request")
        )?;
    }
    Ok(())
}

fn tokens(it: &Figures) -> String {
    or_dash((it.requests > 0).then(|| {
        count(it.input_tokens + it.output_tokens + it.cache_read_tokens + it.cache_write_tokens)
    }))
}

fn print_rows(by: &[String], rows: &[Row], total: Option<&Figures>) -> Result<()> {
    let time = |it: &Figures| it.total_ms + it.model_ms;
    let longest = rows.iter().map(|row| time(&row.figures)).max().unwrap_or(0).max(1);
    let cells = |it: &Figures| {
        let [p50, p95] = [it.p50_ms, it.p95_ms]
            .map(|millis| time_of(millis.unwrap_or(0), it.timed_calls, it.untimed_calls));
        let tools = time_of(it.total_ms, it.timed_calls, it.untimed_calls);
        let model = time_of(it.model_ms, timed_requests(it), it.untimed_requests);
        [
            it.calls.to_string(),
            it.failures.to_string(),
            or_dash(it.failure_rate.map(percent)),
            p50,
            p95,
            tools,
            model,
            tokens(it),
            cost(it),
        ]
    };
    let headings = [
        "calls",
        "failed",
        "rate",
        "p50",
        "p95",
        "tool time",
        "model time",
        "tokens",
        "cost",
        "time",
    ]
    .map(str::to_owned);
    let mut lines = vec![[by, &headings].concat()];
    for Row { group, figures } in rows {
        let names = by.iter().map(|field| or_dash(group[field].clone()));
        lines.push(
            names
                .chain(cells(figures))
                .chain([bar(time(figures) as f64 / longest as f64, 16)])
                .collect(),
        );
    }
    let label = (0..by.len()).map(|at| if at == 0 { "total" } else { "" }.to_owned());
    lines.extend(total.map(|total| label.chain(cells(total)).collect()));
    let columns = [vec![Left; by.len()], vec![Right; 9], vec![Left]].concat();
    output::table("", &columns, &lines)?;
    total.map_or(Ok(()), print_gaps)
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

fn print_time_split(run: &Explanation) -> Result<()> {
    let (total, time) = (&run.total, &run.time);
    say!("\nWhere the finished turns' {} went:", spoken(time.wall_ms))?;
    let parts = [
        ("model", time.model_ms, timed_requests(total) > 0),
        ("tools", time.tool_ms, total.timed_calls > 0 || total.untimed_calls == 0),
        ("waiting for you", time.wait_ms, !run.imported),
        ("other", time.other_ms, true),
    ];
    let rows = parts.map(|(name, millis, is_known)| {
        let share = millis as f64 / time.wall_ms as f64;
        if is_known || millis > 0 {
            vec![name.to_owned(), spoken(millis), percent(share), bar(share, 24)]
        } else {
            vec![name.to_owned(), or_dash(None)]
        }
    });
    output::table("  ", &[Left, Right, Right, Left], &rows)
}

/// Nothing takes no time at all, so a sum of zero has no known part.
fn known_time(millis: i64) -> String {
    or_dash((millis > 0).then(|| spoken(millis)))
}

fn print_run(run: &Explanation) -> Result<()> {
    let (total, time) = (&run.total, &run.time);
    say!(
        "Session {} ({}, {}, {})",
        run.session_id,
        run.agent_tool,
        run.project.as_deref().unwrap_or("no project"),
        run.state
    )?;
    say!(
        "{}, {} ({} failed), {} (retries: {}), {} tokens, cost {}",
        counted(run.turns, "finished turn"),
        counted(total.calls, "call"),
        total.failures,
        counted(total.requests, "model request"),
        run.retries,
        tokens(total),
        cost(total)
    )?;
    if time.wall_ms > 0 {
        print_time_split(run)?;
    }
    print_gaps(total)?;
    print_trouble(&run.trouble)?;
    print_slowest(run)
}

fn print_trouble(trouble: &Trouble) -> Result<()> {
    let Some(mostly) = trouble.mostly else {
        return say!("\nNo trouble: nothing failed, was retried or was refused.");
    };
    say!("\nTrouble lay mostly with the {mostly}:")?;
    let losses = [
        ("model", &trouble.model, "requests failed or were retried"),
        ("tools", &trouble.tools, "calls failed"),
        ("orchestration", &trouble.orchestration, "calls were denied, interrupted or abandoned"),
    ];
    let rows = losses.map(|(name, loss, what)| {
        vec![name.to_owned(), known_time(loss.ms), format!("{} {what}", loss.count)]
    });
    output::table("  ", &[Left, Right, Left], &rows)
}

fn print_slowest(run: &Explanation) -> Result<()> {
    let turn = |it: &Turn| {
        let counts = format!(
            "{}, {} failed, retries: {}",
            counted(it.calls, "call"),
            it.failures,
            it.retries
        );
        vec![
            known_time(it.time.wall_ms),
            it.turn_id.clone(),
            counts,
            it.summary.clone().unwrap_or_default(),
        ]
    };
    let calls = run.slowest_calls.iter().map(|it| {
        vec![
            spoken(it.duration_ms),
            it.bash_cli.clone().unwrap_or(it.tool_name.clone()),
            it.outcome.clone(),
            it.summary.clone().unwrap_or_default(),
        ]
    });
    let lists: [(&str, Vec<_>); 3] = [
        ("Slowest turns", run.slowest_turns.iter().map(turn).collect()),
        ("Turns with retries", run.retried_turns.iter().map(turn).collect()),
        ("Slowest calls", calls.collect()),
    ];
    for (title, rows) in lists.iter().filter(|(_, rows)| !rows.is_empty()) {
        say!("\n{title}:")?;
        output::table("  ", &[Right, Left, Left, Left], rows)?;
    }
    Ok(())
}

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

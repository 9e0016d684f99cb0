//! Runs the commands `mark` and `compare`.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, anyhow};
use clap::{ArgGroup, Args};

use crate::cli::Selection;
use crate::cli::output::{self, Left, counted, local, or_dash, prose, say};
use crate::insight::compare::{self, Comparison, Measure, Question, Side};
use crate::insight::{self, Estimate, marks, percent};
use crate::model::record::moment::{parse_moment, parse_period};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Field, Filter, Record};
use crate::store::control::{self, PATIENCE, Request};
use crate::system::config::Config;
use crate::system::home::Home;
use crate::system::platform;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  hooktel mark use-github-mcp\n  hooktel mark shorter-test-notes --project shop\n  hooktel mark --delete use-github-mcp"
)]
pub struct Mark {
    /// A name for the change
    #[arg(required_unless_present = "delete")]
    label: Option<String>,
    /// Take back the mark with this label or event id, also one that hooktel set by itself
    #[arg(long, value_name = "MARK", conflicts_with_all = ["label", "at"])]
    delete: Option<String>,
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
        match &self.delete {
            Some(wanted) => self.take_back(home, wanted),
            None => self.set(home, self.label.as_deref().unwrap_or_default()),
        }
    }

    fn take_back(&self, home: &Home, wanted: &str) -> Result<()> {
        let all = marks::all(&*control::open_store(home)?)?;
        let mark = marks::only(&all, wanted, self.project.as_deref())?;
        append(home, mark.deletion())?;
        if self.json {
            return output::json(mark);
        }
        prose!("{} It is now deleted, and counts in no comparison.", describe(mark))
    }

    fn set(&self, home: &Home, label: &str) -> Result<()> {
        let at = self.at.unwrap_or_else(time::now);
        let config = Config::load(home)?;
        let record = marks::new_record(label, self.project.as_deref(), at, &config)?;
        if let Some(project) = record.text(Field::Project)
            && !control::open_store(home)?.values_of(Field::Project)?.contains(project)
        {
            eprintln!(
                "hooktel: no record has this project yet; `hooktel report --by project` lists those that do"
            );
        }
        append(home, record.clone())?;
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

fn append(home: &Home, record: Record) -> Result<()> {
    control::ask(home, &Request::Append { records: vec![record], note: None }, PATIENCE).map(drop)
}

#[derive(Args)]
#[command(
    group(ArgGroup::new("sides").args(["mark", "before", "skill", "by"])),
    after_help = "--skill and --by look at the last 30 days unless --since is given.\n\nExamples:\n  hooktel compare --mark use-github-mcp\n  hooktel compare --before 14d..7d --after 7d..now --where project=shop\n  hooktel compare --skill release-notes\n  hooktel compare --by agent_version 2.1.72 2.1.80 --since 90d"
)]
pub struct Compare {
    /// Compare the periods on each side of the mark with this label or event id [default: the latest]
    #[arg(long, value_name = "LABEL")]
    mark: Option<String>,
    /// The earlier period
    #[arg(long, value_name = "START..END", value_parser = parse_period, requires = "after")]
    before: Option<Range<Nanos>>,
    /// The later period
    #[arg(long, value_name = "START..END", value_parser = parse_period, requires = "before", conflicts_with_all = ["mark", "skill", "by"])]
    after: Option<Range<Nanos>>,
    /// Compare the turns that used this skill with like turns that did not
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Compare two values of a field, such as model; the field alone lists its values
    #[arg(long, num_args = 1..=3, value_names = ["FIELD", "FIRST", "SECOND"], action = clap::ArgAction::Set)]
    by: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Compare {
    fn question(&self) -> Result<Question> {
        if let Some(periods) = self.before.clone().zip(self.after.clone()) {
            return Ok(Question::Periods(periods.into()));
        }
        if let Some((name, values)) = self.by.split_first() {
            let field = name.parse::<Field>().map_err(|error| anyhow!(error))?;
            return Ok(Question::Values(field, values.to_vec()));
        }
        Ok(self.skill.clone().map_or_else(|| Question::Mark(self.mark.clone()), Question::Skill))
    }

    pub fn run(self, home: &Home) -> Result<()> {
        let question = self.question()?;
        let store = control::open_store(home)?;
        let filter = insight::resolve(&store, Filter::from(self.selection))?;
        let comparison = compare::answer(&store, &filter, question)?;
        if self.json { output::json(&comparison) } else { print_comparison(&comparison) }
    }
}

fn describe(mark: &marks::Mark) -> String {
    let project =
        mark.project.as_ref().map_or("all projects".to_owned(), |it| format!("the project {it}"));
    let agent = mark.agent_tool.as_ref().map(|it| format!(" with {it}")).unwrap_or_default();
    format!(
        "The mark \"{}\" was set at {}, for {project}{agent}.",
        mark.label,
        time::to_local(mark.at)
    )
}

fn print_mark(mark: &marks::Mark) -> Result<()> {
    prose!("{}", describe(mark))?;
    mark.message.iter().try_for_each(|message| prose!("{message}"))?;
    say!("")
}

fn interval(estimate: Option<Estimate>, measure: Measure) -> String {
    estimate.map_or("not enough data".to_owned(), |it| {
        let [value, low, high] = [it.value, it.low, it.high].map(|number| measure.show(number));
        format!("{value} ({low} to {high})")
    })
}

fn family_cell(side: &Side, name: &str) -> String {
    or_dash(side.tool_mix.get(name).map(|family| {
        let share = percent(family.share);
        match family.failure_rate {
            None => format!("{share} of calls"),
            rate => format!("{share} of calls, failing {}", interval(rate, Measure::FailureRate)),
        }
    }))
}

fn rows_of(sides: [&Side; 2]) -> Vec<Vec<String>> {
    let row = |name: &str, cell: &dyn Fn(&Side) -> String| {
        Vec::from_iter([name.to_owned()].into_iter().chain(sides.map(cell)))
    };
    let estimated = |name: &str, measure, estimate_of: fn(&Side) -> Option<Estimate>| {
        row(name, &|side| interval(estimate_of(side), measure))
    };
    let mut rows = vec![
        row("", &|it| it.name.clone()),
        row("from", &|it| local(&it.since)),
        row("to", &|it| local(&it.until)),
        row("turns", &|it| format!("{} in {}", it.turns, counted(it.sessions, "session"))),
        row("calls", &|it| format!("{}, of which {} are compared", it.calls, it.compared_calls)),
        estimated("failure rate", Measure::FailureRate, |it| it.failure_rate),
    ];
    for name in BTreeSet::from_iter(sides.iter().flat_map(|it| it.tool_mix.keys())) {
        rows.push(row(&format!("  {name}"), &|side| family_cell(side, name)));
    }
    rows.extend([
        estimated("time per turn", Measure::TimePerTurn, |it| it.ms_per_turn),
        estimated("  a typical turn", Measure::TimePerTurn, |it| it.typical_ms_per_turn),
        estimated("cost per turn", Measure::CostPerTurn, |it| it.usd_per_turn),
        estimated("  a typical turn", Measure::CostPerTurn, |it| it.typical_usd_per_turn),
        estimated("corrections per turn", Measure::CorrectionsPerTurn, |it| {
            it.corrections_per_turn
        }),
        row("code-editing turns", &|it| it.editing_turns.to_string()),
        estimated("  ended checked", Measure::CheckedTurns, |it| it.checked_share),
        row("turns landed or discarded", &|it| it.decided_turns.to_string()),
        estimated("  landed", Measure::LandedTurns, |it| it.landed_share),
        row("checks (not judged)", &|Side { checks, .. }| {
            format!(
                "{} passed, {} failed, {} unknown",
                checks.passed, checks.failed, checks.unknown
            )
        }),
    ]);
    rows
}

fn print_comparison(comparison: &Comparison) -> Result<()> {
    comparison.mark.as_ref().map_or(Ok(()), print_mark)?;
    output::table("", &[Left, Left, Left], &rows_of([&comparison.before, &comparison.after]))?;
    prose!(
        "\nTurns are matched by {}. Ranges are 95% confidence intervals.",
        comparison.likeness()
    )?;
    prose!("\n{}", comparison.message)?;
    comparison.changes.iter().try_for_each(|change| output::hanging("  - ", change))?;
    if !comparison.open_questions.is_empty() {
        say!("\nStill open:")?;
    }
    comparison
        .open_questions
        .iter()
        .try_for_each(|question| output::hanging("  - ", &question.message))
}

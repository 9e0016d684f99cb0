//! Tells whether a change, a skill or a model makes a difference: to failures, to the cost of a
//! turn, to how often edits are checked and land, and to how often the person corrects the agent.

mod average;
mod comparison;
mod contrast;
mod measure;
mod need;
mod sample;
mod side;
pub(super) mod skill;
mod turn;
mod verdict;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail, ensure};

pub use comparison::Comparison;
pub use measure::{MIN_CALLS, MIN_TURNS, Measure, Shift};
pub use side::Side;
pub(super) use turn::{Turn, turns_of};
pub use verdict::Conclusion;

use super::history::History;
use super::marks::{self, Mark};
use crate::agents;
use crate::model::record::time::{self, DAY, Nanos};
use crate::model::record::{Condition, Field, Filter};
use crate::store::Store;
use contrast::Contrast;
use turn::turns_with_fates;

/// How far back a skill or two values are compared, unless the filter says.
const USUAL_PERIOD: Nanos = 30 * DAY;
const MOST_VALUES_LISTED: usize = 20;

pub enum Question {
    /// The periods around the mark with this label or event id, or else around the latest.
    Mark(Option<String>),
    Periods([Range<Nanos>; 2]),
    Skill(String),
    /// Two values of a field. Any other number of them is an error that lists those that exist.
    Values(Field, Vec<String>),
}

pub fn answer(store: &Store, filter: &Filter, question: Question) -> Result<Comparison> {
    let has_own_periods = matches!(question, Question::Mark(_) | Question::Periods(_));
    ensure!(
        !has_own_periods || filter.since.or(filter.until).is_none(),
        "`since` and `until` go only with `skill` or `by`; for periods, give `before` and `after`"
    );
    match question {
        Question::Mark(wanted) => {
            let marks = marks::all(store)?;
            around(store, filter, marks::choose(&marks, wanted.as_deref(), filter)?, &marks)
        }
        Question::Periods(periods) => of_periods(store, filter, &periods),
        Question::Skill(skill) => of_skill(store, filter, &skill),
        Question::Values(field, values) => of_values(store, filter, field, values),
    }
}

/// Compares the periods on each side of one of `marks`.
pub fn around(store: &Store, filter: &Filter, mark: &Mark, marks: &[Mark]) -> Result<Comparison> {
    let comparison = of_periods(store, &mark.narrow(filter.clone()), &mark.periods(marks))?;
    Ok(Comparison { mark: Some(mark.clone()), ..comparison })
}

fn read(store: &Store, filter: &Filter, period: &Range<Nanos>) -> Result<History> {
    let filter = Filter { since: Some(period.start), until: Some(period.end), ..filter.clone() };
    History::read_without_requests(store, &filter)
}

fn of_periods(store: &Store, filter: &Filter, periods: &[Range<Nanos>; 2]) -> Result<Comparison> {
    ensure!(
        periods[0].end <= periods[1].start,
        "the period before must end by the start of the period after"
    );
    store.ask_from(periods[0].start);
    let (before, after) = (read(store, filter, &periods[0])?, read(store, filter, &periods[1])?);
    let [before, after] = [&before, &after].map(|history| turns_with_fates(store, history));
    Ok(Comparison::of([&before?, &after?], &Contrast::Periods, periods))
}

/// The one period that both sides are taken from.
fn shared_period(store: &Store, filter: &Filter) -> Range<Nanos> {
    let end = filter.until.unwrap_or_else(time::now);
    let start = filter.since.unwrap_or(end - USUAL_PERIOD);
    store.ask_from(start);
    start..end
}

/// Names the values that a period has, the commonest first.
fn choices<'a>(values: impl Iterator<Item = &'a str>, period: &Range<Nanos>) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    let mut names = Vec::from_iter(counts.keys().copied());
    names.sort_by_key(|name| std::cmp::Reverse(counts[name]));
    let unlisted = names.split_off(names.len().min(MOST_VALUES_LISTED)).len();
    let found = match unlisted {
        _ if names.is_empty() => "none; an earlier --since looks further back".to_owned(),
        0 => names.join(", "),
        _ => format!("{} and {unlisted} more", names.join(", ")),
    };
    format!("the work since {} has {found}", time::to_local(period.start))
}

fn of_skill(store: &Store, filter: &Filter, skill: &str) -> Result<Comparison> {
    let period = shared_period(store, filter);
    let history = read(store, filter, &period)?;
    let turns = turns_with_fates(store, &history)?;
    let used = || turns.iter().flat_map(Turn::skills);
    if !used().any(|name| name == skill) {
        bail!("no turn used the skill {skill:?}; {}", choices(used(), &period));
    }
    Ok(skill::comparison(&turns, skill, period))
}

fn of_values(
    store: &Store,
    filter: &Filter,
    field: Field,
    mut values: Vec<String>,
) -> Result<Comparison> {
    let name = field.name();
    ensure!(
        field.is_dimension() && field != Field::Fate,
        "{name} cannot divide the work; take a field such as model, agent_version or git_branch"
    );
    for value in values.iter_mut().filter(|_| field == Field::AgentTool) {
        if let Some(agent) = agents::named(value) {
            *value = agent.tool.to_owned();
        }
    }
    let period = shared_period(store, filter);
    let history = read(store, filter, &period)?;
    let existing = || {
        let texts = history.steps.iter().filter_map(|step| step.text(field));
        texts.flat_map(|text| text.split(move |it| it == ',' && field.is_list()))
    };
    let values = match <[String; 2]>::try_from(values) {
        Ok([first, second]) if first != second => [first, second],
        _ => bail!("name two different values of {name}; {}", choices(existing(), &period)),
    };
    if let Some(absent) = values.iter().find(|value| !existing().any(|it| it == *value)) {
        bail!("nothing has {name}={absent}; {}", choices(existing(), &period));
    }
    let (contrast, periods) = (Contrast::Values(field, values.clone()), [period.clone(), period]);
    let turns = turns_with_fates(store, &history)?;
    let [first, second] = values.each_ref().map(|value| {
        let condition = Condition::equals(field, value);
        Vec::from_iter(turns.iter().copied().filter(|it| condition.holds(&it.step.names.fields)))
    });
    // A turn goes to its side whole, with the calls of its subagents.
    if [&first, &second].iter().all(|side| side.iter().any(|turn| turn.step.is_turn())) {
        return Ok(Comparison::of([&first, &second], &contrast, &periods));
    }
    // What no turn has, such as a program or a subagent's model, divides the calls themselves.
    let [first, second] =
        values.map(|value| read(store, &filter.clone().with(field, &value), &periods[0]));
    Ok(Comparison::of([&turns_of(&first?), &turns_of(&second?)], &contrast, &periods))
}

#[cfg(test)]
pub(super) mod made_up;
#[cfg(test)]
mod real_history;
#[cfg(test)]
mod tests;

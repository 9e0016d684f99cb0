//! Groups calls, failures, time, tokens and cost by any fields, and by hour, day, week or month.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::fate::{CommitConditions, FateConditions, Fates};
use super::figures::{Combinations, Figures, Role, Tally};
use super::pull_requests::Attribution;
use super::token_kinds::{Splitter, TokenKind};
use crate::model::record::calendar::{Interval, Unit};
use crate::model::record::time::Nanos;
use crate::model::record::{Fate, Field, Filter, nearest_names};
use crate::store::{Entry, Kind, Store};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grouping {
    Time(Unit),
    /// A call or a request counts for the pull request that its work went into.
    PullRequest,
    /// A request counts in the row of each kind of token that it used, and calls in none.
    TokenKind,
    /// A call or a request counts for what became of its turn's lines.
    Fate,
    Field(Field),
}

const TOKEN_KIND: &str = "token_kind";

impl Grouping {
    pub fn name(self) -> &'static str {
        match self {
            Grouping::Time(unit) => unit.into(),
            Grouping::PullRequest => Field::PullRequest.name(),
            Grouping::TokenKind => TOKEN_KIND,
            Grouping::Fate => Field::Fate.name(),
            Grouping::Field(field) => field.name(),
        }
    }
}

impl std::str::FromStr for Grouping {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match (name.parse(), Field::named(name)) {
            (Ok(unit), _) => Ok(Grouping::Time(unit)),
            (_, Some(Field::PullRequest)) => Ok(Grouping::PullRequest),
            (_, Some(Field::Fate)) => Ok(Grouping::Fate),
            (_, Some(Field::TurnCheck | Field::TurnSkills)) => Err(format!(
                "{name} is a field of turns, and a report counts calls and requests; try `sessions`, `compare` or `events --where {name}!=`"
            )),
            (_, Some(field)) => Ok(Grouping::Field(field)),
            _ if name == TOKEN_KIND => Ok(Grouping::TokenKind),
            (_, None) => {
                let fields = Field::ALL.iter().map(|field| field.name()).chain([TOKEN_KIND]);
                let advice = nearest_names(name, Unit::VARIANTS.iter().copied().chain(fields));
                Err(format!("no field is called {name:?}; {advice}"))
            }
        }
    }
}

/// The figure whose largest values come first.
#[derive(
    Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, clap::ValueEnum, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    Cost,
    Time,
    Calls,
    Failures,
    Tokens,
}

impl Sort {
    pub fn value_in(self, figures: &Figures) -> f64 {
        match self {
            Sort::Cost => figures.cost_usd.unwrap_or(-1.0),
            Sort::Time => figures.work_ms() as f64,
            Sort::Calls => figures.calls as f64,
            Sort::Failures => figures.failures as f64,
            Sort::Tokens => figures.tokens() as f64,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Row {
    /// The value of each field that the report is grouped by; null where it does not apply.
    #[serde(flatten)]
    pub group: BTreeMap<String, Option<String>>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Report {
    pub by: Vec<String>,
    /// Unless a sort was asked for, the oldest time group comes first, and then the most calls.
    pub rows: Vec<Row>,
    pub total: Figures,
}

impl Report {
    /// Whether calls have this grouping's field and no model request has it, so that it tells
    /// nothing about cost.
    pub fn divides_only_calls(&self, name: &str) -> bool {
        let named = || self.rows.iter().filter(|row| row.group[name].is_some());
        named().any(|row| row.figures.calls > 0) && named().all(|row| row.figures.requests == 0)
    }
}

/// The local intervals that a report's entries fall in.
struct Timetable {
    unit: Unit,
    zone: TimeZone,
    intervals: Vec<Interval>,
}

impl Timetable {
    fn of(unit: Unit, zone: &TimeZone) -> Timetable {
        Timetable { unit, zone: zone.clone(), intervals: Vec::new() }
    }

    /// Entries come in order of time, so only the latest interval can hold the next one.
    fn place(&mut self, moment: Nanos) -> Option<usize> {
        if !self.intervals.last().is_some_and(|latest| latest.range.contains(&moment)) {
            let interval = self.unit.around(moment, &self.zone)?;
            match self.intervals.last_mut().filter(|latest| latest.label == interval.label) {
                // An hour comes twice when the clock goes back.
                Some(repeated) => *repeated = interval,
                None => self.intervals.push(interval),
            }
        }
        Some(self.intervals.len() - 1)
    }
}

/// What tells one row from another.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct RowKey {
    combination: usize,
    /// For each unit of time that is grouped by, the number of an interval.
    intervals: [Option<usize>; Unit::VARIANTS.len()],
    pull_request: Option<i64>,
    token_kind: Option<TokenKind>,
    fate: Option<Fate>,
}

fn completed(asked: &[Grouping]) -> Vec<Grouping> {
    let mut by = Vec::new();
    for grouping in asked {
        // Each project numbers its own pull requests.
        let project = Grouping::Field(Field::Project);
        if *grouping == Grouping::PullRequest && !asked.contains(&project) && !by.contains(&project)
        {
            by.push(project);
        }
        if !by.contains(grouping) {
            by.push(*grouping);
        }
    }
    if by.is_empty() {
        by.push(Grouping::Field(Field::ToolType));
    }
    by
}

pub fn report(
    store: &Store,
    filter: &Filter,
    by: &[Grouping],
    sort: Option<Sort>,
) -> Result<Report> {
    report_in(&TimeZone::system(), store, filter, by, sort)
}

/// A report whose days are those of another time zone, such as a browser's.
pub fn report_in(
    zone: &TimeZone,
    store: &Store,
    filter: &Filter,
    by: &[Grouping],
    sort: Option<Sort>,
) -> Result<Report> {
    let by = completed(by);
    let field_of = |grouping: &Grouping| match grouping {
        Grouping::Field(field) => Some(*field),
        _ => None,
    };
    let fields: Vec<Field> = by.iter().filter_map(field_of).collect();
    let mut filter = filter.clone();
    let attribution =
        Attribution::for_question(store, &mut filter, by.contains(&Grouping::PullRequest))?;
    let wanted_fates = FateConditions::take_from(&mut filter);
    let commits = CommitConditions::take_from(&mut filter);
    let is_about_fates =
        by.contains(&Grouping::Fate) || !wanted_fates.is_empty() || !commits.is_empty();
    let fates = is_about_fates.then(|| Fates::during(store, &filter)).transpose()?;
    let is_about_skills = fields.contains(&Field::Skill) || filter.pinned(Field::Skill).is_some();
    let is_about_tokens = by.contains(&Grouping::TokenKind);
    let mut kinds = vec![Kind::Request];
    kinds.extend((!is_about_tokens).then_some(Kind::Call));
    kinds.extend(is_about_skills.then_some(Kind::Milestone));

    let mut table = Table::new(&by, &fields, zone);
    let mut splitter = Splitter::new(store.prices.as_deref());
    let add = |entry: &Entry| {
        let (combination, role) = table.combinations.place(entry);
        let pull_request = attribution.number_for(entry);
        let fate = fates.as_ref().map(|fates| fates.of_turn(entry.session, entry.links.turn));
        let code = fates.as_ref().and_then(|it| it.code_of_turn(entry.session, entry.links.turn));
        let is_behind_commits =
            commits.were_made_by(entry.fields) || code.is_some_and(|it| commits.have_lines_of(it));
        let is_wanted = is_behind_commits
            && attribution.admits(pull_request)
            && fate.is_none_or(|it| wanted_fates.admit(it));
        if matches!(role, Role::Other) || !is_wanted {
            return;
        }
        let pull_request = pull_request.filter(|_| by.contains(&Grouping::PullRequest));
        let fate = fate.filter(|_| by.contains(&Grouping::Fate));
        let key = RowKey { combination, pull_request, fate, ..table.key_at(entry.time) };
        if is_about_tokens {
            table.total.add(role, &entry.measures);
            for (token_kind, part) in splitter.split(entry) {
                table.tallies.entry(RowKey { token_kind, ..key }).or_default().add(role, &part);
            }
        } else {
            table.tallies.entry(key).or_default().add(role, &entry.measures);
        }
    };
    let needed = [&fields[..], if commits.is_empty() { &[] } else { &[Field::Commit] }].concat();
    match is_about_fates {
        true => store.scan_work(&filter, &kinds, &needed, add)?,
        false => store.scan(&filter, &kinds, &needed, add)?,
    }

    let mut report = table.finish(is_about_skills);
    order(&mut report.rows, &by, sort);
    Ok(report)
}

/// A report that is still being added up.
struct Table<'a> {
    by: &'a [Grouping],
    combinations: Combinations<'a>,
    timetables: Vec<Timetable>,
    tallies: HashMap<RowKey, Tally>,
    /// It is kept up only where the rows overlap. Otherwise it is their sum.
    total: Tally,
}

impl<'a> Table<'a> {
    fn new(by: &'a [Grouping], fields: &'a [Field], zone: &TimeZone) -> Self {
        let timetable_of = |grouping: &Grouping| match grouping {
            Grouping::Time(unit) => Some(Timetable::of(*unit, zone)),
            _ => None,
        };
        Table {
            by,
            combinations: Combinations::new(fields),
            timetables: by.iter().filter_map(timetable_of).collect(),
            tallies: HashMap::default(),
            total: Tally::default(),
        }
    }

    fn key_at(&mut self, moment: Nanos) -> RowKey {
        let mut key = RowKey::default();
        for (interval, timetable) in key.intervals.iter_mut().zip(&mut self.timetables) {
            *interval = timetable.place(moment);
        }
        key
    }

    fn value_of(&self, key: &RowKey, grouping: Grouping) -> Option<String> {
        match grouping {
            Grouping::Field(field) => {
                self.combinations.values[key.combination].get(field).map(|it| it.to_string())
            }
            Grouping::PullRequest => key.pull_request.map(|number| number.to_string()),
            Grouping::TokenKind => key.token_kind.map(|kind| <&str>::from(kind).to_owned()),
            Grouping::Fate => key.fate.map(|fate| <&str>::from(fate).to_owned()),
            Grouping::Time(unit) => {
                let place = self.timetables.iter().position(|timetable| timetable.unit == unit)?;
                Some(self.timetables[place].intervals[key.intervals[place]?].label.clone())
            }
        }
    }

    fn finish(mut self, is_about_skills: bool) -> Report {
        let finish = |tally: Tally| Figures {
            skill_activations: is_about_skills.then_some(tally.skill_activations),
            ..tally.finish()
        };
        let mut rows = Vec::new();
        for (key, tally) in std::mem::take(&mut self.tallies) {
            if !self.by.contains(&Grouping::TokenKind) {
                self.total.merge(&tally);
            }
            let cell = |it: &Grouping| (it.name().to_owned(), self.value_of(&key, *it));
            rows.push(Row { group: self.by.iter().map(cell).collect(), figures: finish(tally) });
        }
        let by = self.by.iter().map(|grouping| grouping.name().to_owned()).collect();
        Report { by, rows, total: finish(self.total) }
    }
}

/// Each sort keeps the order of the one before it among rows that are equal.
fn order(rows: &mut [Row], by: &[Grouping], sort: Option<Sort>) {
    let size = |row: &Row| (row.figures.skill_activations, row.figures.calls, row.figures.requests);
    rows.sort_by(|left, right| (size(right), &left.group).cmp(&(size(left), &right.group)));
    if by.contains(&Grouping::TokenKind) {
        sort_by(rows, Sort::Cost);
    }
    for grouping in by.iter().rev().filter(|grouping| matches!(grouping, Grouping::Time(_))) {
        rows.sort_by(|left, right| left.group[grouping.name()].cmp(&right.group[grouping.name()]));
    }
    if let Some(sort) = sort {
        sort_by(rows, sort);
    }
}

pub fn sort_by(rows: &mut [Row], sort: Sort) {
    let value = |row: &Row| sort.value_in(&row.figures);
    rows.sort_by(|left, right| value(right).total_cmp(&value(left)));
}

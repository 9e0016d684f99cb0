//! Lists sessions: which one needs its user, what each cost, and what it was about.

mod matching;
mod states;
mod wait;

use std::ops::Range;

use anyhow::{Context, Result};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use states::{State, StateCondition, Where};
pub use wait::{Wait, WaitKind};

use super::fate::{Code, Fates};
use super::figures::{Figures, Role, Tally};
use super::passes::Pass;
use crate::enrich::classify::prompts::PERSON;
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Fate, Field, Filter, Record, TurnCheck, event_type};
use crate::model::summary::is_continuation;
use crate::store::{Entry, Kind, SessionRow, Store};
use matching::keep_matching;

/// The figure whose largest values come first, after the sessions that wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// The latest event
    #[default]
    Last,
    Cost,
    /// The time of its calls and model requests
    Time,
    Failures,
    /// What the changes that `findings` suggests would have saved in it
    Waste,
}

/// What a change would have saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Stake {
    pub usd: f64,
    pub ms: i64,
}

impl Stake {
    /// To rank time against money, ten minutes count as a dollar.
    pub fn weight(self) -> f64 {
        self.usd + self.ms as f64 / 600_000.0
    }
}

impl std::iter::Sum for Stake {
    fn sum<I: Iterator<Item = Stake>>(stakes: I) -> Stake {
        stakes.fold(Stake::default(), |sum, it| Stake { usd: sum.usd + it.usd, ms: sum.ms + it.ms })
    }
}

/// Works out the waste in the work that a filter chooses, by the keys of the sessions.
pub type FindWaste = fn(&Store, &Filter) -> Result<HashMap<i64, Stake>>;

/// How many of the turns that edited code ended with each `turn_check`.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct TurnChecks {
    pub passed: usize,
    pub failed: usize,
    pub none: usize,
    pub unknown: usize,
}

impl TurnChecks {
    pub fn turns(&self) -> usize {
        self.passed + self.failed + self.none + self.unknown
    }

    fn of(turns: &[TurnCheck]) -> TurnChecks {
        let count = |wanted| turns.iter().filter(|it| **it == wanted).count();
        TurnChecks {
            passed: count(TurnCheck::Passed),
            failed: count(TurnCheck::Failed),
            none: count(TurnCheck::None),
            unknown: count(TurnCheck::Unknown),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Session {
    pub session_id: String,
    /// A start of the id that no other session has. It works wherever an id does.
    pub short_id: String,
    pub agent_tool: String,
    pub project: Option<String>,
    /// The branch that it was on last.
    pub git_branch: Option<String>,
    /// Captured text: the title that the user or the agent gave it, or else its first prompt.
    pub title: Option<String>,
    /// `waiting` (for a permission or an answer), `running`, `idle` (for the next prompt), `stopped`
    /// or `verified`.
    pub state: String,
    pub waits_for: Option<Wait>,
    /// When an idle session ended its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_since: Option<String>,
    pub first_time: String,
    pub last_time: String,
    /// The prompts that a person sent.
    pub prompts: usize,
    pub turn_checks: TurnChecks,
    /// The `turn_check` of its last turn that edited code.
    pub turn_check: Option<&'static str>,
    /// What became of its lines: `landed` on the default branch, `reverted` there, `committed`
    /// elsewhere, `uncommitted`, `discarded`, `no_code` or `unknown`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fate: Option<Fate>,
    /// The share of its lines that landed.
    pub landed_share: Option<f64>,
    /// Only a list that is sorted by waste has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waste: Option<Stake>,
    /// They cover the whole session, whatever the period that was asked for.
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(skip)]
    row: SessionRow,
}

impl Session {
    pub fn set_fate(&mut self, code: &Code) {
        (self.fate, self.landed_share) = (Some(code.fate), code.landed_share);
    }
}

/// Which sessions to list. A filter alone chooses those of any state.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub filter: &'a Filter,
    pub states: &'a [StateCondition],
}

impl<'a> From<&'a Filter> for Choice<'a> {
    fn from(filter: &'a Filter) -> Self {
        Choice { filter, states: &[] }
    }
}

impl Choice<'_> {
    pub fn admits_state(&self, state: &str) -> bool {
        self.states.iter().all(|condition| condition.holds(state))
    }
}

pub struct Matches {
    pub sessions: Vec<Session>,
    /// How many match, on all pages.
    pub total: usize,
}

impl Matches {
    /// This reads the sessions' repositories, so a list that shows no fates goes without.
    pub fn with_fates(mut self, store: &Store) -> Result<Matches> {
        let fates =
            Fates::of(store, &Vec::from_iter(self.sessions.iter().map(|it| it.row.clone())))?;
        self.sessions.iter_mut().for_each(|it| it.set_fate(&fates.of_session(it.row.key)));
        Ok(self)
    }
}

/// What a session's narrow rows say of it. Records are named by their ids in the store.
#[derive(Default)]
struct Contents {
    tally: Tally,
    git_branch: Option<String>,
    prompts: Vec<i64>,
    users_title: Option<i64>,
    agents_title: Option<i64>,
    turn_checks: Vec<TurnCheck>,
    has_last_turn_edited: bool,
}

impl Contents {
    fn add(&mut self, entry: &Entry) {
        let fields = entry.fields;
        let role = Role::of(fields);
        self.tally.add(role, &entry.measures);
        let branch = fields.text(Field::GitBranch).filter(|_| !fields.has(Field::InSubagentType));
        if branch.is_some() && branch != self.git_branch.as_deref() {
            self.git_branch = branch.map(str::to_owned);
        }
        if matches!(role, Role::Other) {
            match (fields.event_type(), fields.str(Field::Trigger)) {
                (event_type::PROMPT, PERSON) => self.prompts.push(entry.id),
                (event_type::SESSION_TITLED, PERSON) => self.users_title = Some(entry.id),
                (event_type::SESSION_TITLED, _) => self.agents_title = Some(entry.id),
                (event_type::TURN_SUMMARY, _) => self.add_turn(fields),
                _ => {}
            }
        }
    }

    /// What a turn did after a Stop hook had sent it back replaces what its first summary said.
    fn add_turn(&mut self, summary: &Record) {
        self.has_last_turn_edited &= is_continuation(summary);
        if let Ok(check) = summary.str(Field::TurnCheck).parse() {
            self.turn_checks.pop_if(|_| self.has_last_turn_edited);
            self.turn_checks.push(check);
            self.has_last_turn_edited = true;
        }
    }

    /// The records that say what the session was about, the best first.
    fn telling_records(&self) -> impl Iterator<Item = i64> {
        self.users_title.into_iter().chain(self.agents_title).chain(self.prompts.iter().copied())
    }
}

/// A session that may be listed.
struct Candidate {
    row: SessionRow,
    contents: Contents,
    figures: Figures,
    waste: Option<Stake>,
}

/// The sessions that were active in the filter's period, have a record that meets its conditions,
/// and have all the words of its search. One that waits is listed whatever the period.
pub fn list<'a>(
    store: &Store,
    choice: impl Into<Choice<'a>>,
    sort: Sort,
    page: Range<usize>,
    find_waste: FindWaste,
) -> Result<Matches> {
    let choice @ Choice { filter, .. } = choice.into();
    let mut rows = store.sessions_active_or_waiting(filter.range())?;
    rows.retain(|row| choice.admits_state(&row.state));
    keep_matching(store, filter, &mut rows)?;
    // The longest wait comes first.
    let urgency = |row: &SessionRow| wait_in(State::Waiting, row).map_or(Nanos::MAX, |it| it.time);
    rows.sort_by_key(|row| (urgency(row), std::cmp::Reverse(row.last_time), row.key));

    let mut total = rows.len();
    let is_order_final = sort == Sort::Last && filter.search.is_none();
    if is_order_final {
        rows = on_page(rows, &page);
    }
    let mut candidates = examine(store, rows)?;
    if !is_order_final {
        if let Some(search) = &filter.search {
            candidates = with_words(store, candidates, search)?;
        }
        if sort == Sort::Waste {
            add_waste(store, &mut candidates, find_waste)?;
        }
        let size = |it: &Candidate| match sort {
            Sort::Last => 0.0,
            Sort::Cost => it.figures.cost_usd.unwrap_or(-1.0),
            Sort::Time => it.figures.work_ms() as f64,
            Sort::Failures => it.figures.failures as f64,
            Sort::Waste => it.waste.unwrap_or_default().weight(),
        };
        candidates.sort_by(|left, right| {
            urgency(&left.row).cmp(&urgency(&right.row)).then(size(right).total_cmp(&size(left)))
        });
        total = candidates.len();
        candidates = on_page(candidates, &page);
    }
    let sessions = candidates.into_iter().map(|it| describe(store, it)).collect::<Result<_>>()?;
    Ok(Matches { sessions, total })
}

/// Like the other figures, the waste covers each session as a whole.
fn add_waste(store: &Store, candidates: &mut [Candidate], find_waste: FindWaste) -> Result<()> {
    let rows = || candidates.iter().map(|candidate| &candidate.row);
    let Some(since) = rows().map(|row| row.first_time).min() else { return Ok(()) };
    let until = rows().map(|row| row.last_time.saturating_add(1)).max();
    let by_session = find_waste(store, &Filter { since: Some(since), until, ..Filter::default() })?;
    for candidate in candidates {
        candidate.waste = Some(by_session.get(&candidate.row.key).copied().unwrap_or_default());
    }
    Ok(())
}

/// The sessions that [`list`] would give and that have cost more than an amount, the highest first.
pub fn dearer_than(store: &Store, filter: &Filter, dollars: f64) -> Result<Vec<Session>> {
    let mut rows = store.sessions_active_or_waiting(filter.range())?;
    keep_matching(store, filter, &mut rows)?;
    let mut candidates = examine(store, rows)?;
    let cost = |candidate: &Candidate| candidate.figures.cost_usd.unwrap_or(0.0);
    candidates.retain(|candidate| cost(candidate) > dollars);
    candidates.sort_by(|left, right| cost(right).total_cmp(&cost(left)));
    candidates.into_iter().map(|candidate| describe(store, candidate)).collect()
}

/// `wanted` is a session's id, the start of one, or `last`.
pub fn find(store: &Store, wanted: &str) -> Result<SessionRow> {
    let found = store.session(wanted)?;
    let session = found
        .with_context(|| format!("no session matches {wanted:?}; `hooktel sessions` lists them"))?;
    store.ask_from(session.first_time);
    Ok(session)
}

pub fn summary_of(store: &Store, row: SessionRow) -> Result<Session> {
    let candidate = examine(store, vec![row])?.pop().context("a session was not examined")?;
    describe(store, candidate)
}

fn on_page<T>(all: Vec<T>, page: &Range<usize>) -> Vec<T> {
    all.into_iter().take(page.end).skip(page.start).collect()
}

fn examine(store: &Store, rows: Vec<SessionRow>) -> Result<Vec<Candidate>> {
    let mut contents: HashMap<i64, Contents> =
        rows.iter().map(|row| (row.key, Contents::default())).collect();
    let kinds = [Kind::Call, Kind::Request, Kind::Turn, Kind::Milestone, Kind::Title];
    for pass in Pass::all_over(&rows) {
        store.scan(&pass.filter, &kinds, &[], |entry| {
            if let Some(of_session) = pass.session_of(entry).and_then(|key| contents.get_mut(&key))
            {
                of_session.add(entry);
            }
        })?;
    }
    let candidate = |row: SessionRow| {
        let mut contents = contents.remove(&row.key).unwrap_or_default();
        let figures = std::mem::take(&mut contents.tally).finish();
        Candidate { row, contents, figures, waste: None }
    };
    Ok(rows.into_iter().map(candidate).collect())
}

/// The words may stand in any order, in a session's names, titles and prompts.
fn with_words(store: &Store, candidates: Vec<Candidate>, search: &str) -> Result<Vec<Candidate>> {
    let search = search.to_lowercase();
    let mut found = Vec::new();
    for candidate in candidates {
        let Candidate { row, contents, .. } = &candidate;
        let mut missing: Vec<&str> = search.split_whitespace().collect();
        // Short words would match inside any id by chance.
        missing.retain(|word| word.len() < 8 || !row.session_id.to_lowercase().starts_with(word));
        let names = [Some(&row.agent_tool), row.project.as_ref(), contents.git_branch.as_ref()];
        for name in names.into_iter().flatten().map(|name| name.to_lowercase()) {
            missing.retain(|word| !name.contains(word));
        }
        for record_id in contents.telling_records() {
            if missing.is_empty() {
                break;
            }
            let text = store.summary_of(record_id)?.unwrap_or_default().to_lowercase();
            missing.retain(|word| !text.contains(word));
        }
        if missing.is_empty() {
            found.push(candidate);
        }
    }
    Ok(found)
}

fn wait_in(state: State, row: &SessionRow) -> Option<&Record> {
    row.wait.as_ref().filter(|_| state.is(&row.state))
}

fn describe(store: &Store, candidate: Candidate) -> Result<Session> {
    let Candidate { row, contents, figures, waste } = candidate;
    let title = contents.telling_records().find_map(|id| store.summary_of(id).transpose());
    Ok(Session {
        short_id: store.short_id(&row.session_id)?,
        waits_for: wait_in(State::Waiting, &row).map(Wait::of),
        idle_since: wait_in(State::Idle, &row).map(|wait| time::to_rfc3339(wait.time)),
        session_id: row.session_id.clone(),
        agent_tool: row.agent_tool.clone(),
        project: row.project.clone(),
        title: title.transpose()?,
        git_branch: contents.git_branch,
        state: row.state.clone(),
        first_time: time::to_rfc3339(row.first_time),
        last_time: time::to_rfc3339(row.last_time),
        prompts: contents.prompts.len(),
        turn_checks: TurnChecks::of(&contents.turn_checks),
        turn_check: contents.turn_checks.last().map(Into::into),
        fate: None,
        landed_share: None,
        waste,
        figures,
        row,
    })
}

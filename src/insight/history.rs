//! Holds a period's calls, requests and turns in a compact form and in order of time, for findings
//! and comparisons.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::num::{NonZeroI64, NonZeroU32};
use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::fate::{Code, FateConditions, Fates};
use super::figures::Role;
use crate::agents::{self, Agent};
use crate::model::billed::Billed;
use crate::model::record::time::Nanos;
use crate::model::record::{
    Check, CheckOutcome, Field, Filter, Outcome, Record, ToolType, event_type,
};
use crate::model::summary::is_continuation;
use crate::store::{Entry, FieldsKey, Kind, Store};

const USUAL_STEPS_IN_TURN: usize = 32;

/// What one of an agent's own tools is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Edit,
    Read,
    Plan,
    Ask,
}

impl Job {
    fn of(agent: &Agent, tool_name: &str) -> Option<Job> {
        let tools = &agent.tools;
        let jobs = [
            (Job::Edit, tools.editing),
            (Job::Read, tools.reading),
            (Job::Plan, tools.planning),
            (Job::Ask, tools.questions),
        ];
        jobs.into_iter().find(|(_, names)| names.contains(&tool_name)).map(|(job, _)| job)
    }
}

/// What a step has in common with all steps of the same dimensions.
pub struct Names {
    /// Its place among those of its history, by which what follows from it can be remembered.
    pub number: usize,
    pub fields: Record,
    /// Each field's text at that field's place, which is quicker to reach than in `fields`.
    texts: Vec<Option<String>>,
    pub tool_type: Option<ToolType>,
    pub job: Option<Job>,
    role: Role,
    outcome: Option<Outcome>,
    check_outcome: Option<CheckOutcome>,
    retries: i64,
    is_turn: bool,
    is_prompt: bool,
    checks: Vec<Check>,
}

impl Names {
    fn of(record: &Record, number: usize) -> Rc<Names> {
        let mut fields = record.clone();
        fields.retain(Field::is_dimension);
        let agent = agents::named(record.str(Field::AgentTool));
        Rc::new(Names {
            job: agent.and_then(|agent| Job::of(agent, record.str(Field::ToolName))),
            check_outcome: record.str(Field::CheckOutcome).parse().ok(),
            number,
            texts: Field::ALL.iter().map(|field| fields.text(*field).map(str::to_owned)).collect(),
            tool_type: record.tool_type(),
            role: Role::of(record),
            outcome: record.outcome(),
            retries: record.int(Field::Attempts).map_or(0, |attempts| (attempts - 1).max(0)),
            is_turn: record.event_type() == event_type::TURN_SUMMARY,
            is_prompt: record.event_type() == event_type::PROMPT,
            checks: record.str(Field::Check).split(',').filter_map(|it| it.parse().ok()).collect(),
            fields,
        })
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        self.texts[field as usize].as_deref()
    }

    /// A dimension's value, or "" where it is absent.
    pub fn name(&self, field: Field) -> &str {
        self.text(field).unwrap_or_default()
    }
}

/// Groups steps by a key that follows from their names, and so is worked out only once for each.
/// A step with no key is left out.
pub fn group_by_names<'a, K: Ord>(
    steps: impl Iterator<Item = &'a Step>,
    key_of: impl Fn(&'a Names) -> Option<K>,
) -> BTreeMap<K, Vec<&'a Step>> {
    let mut places: BTreeMap<K, usize> = BTreeMap::new();
    let mut place_of_names: Vec<Option<Option<usize>>> = Vec::new();
    let mut groups: Vec<Vec<&Step>> = Vec::new();
    for step in steps {
        let number = step.names.number;
        if number >= place_of_names.len() {
            place_of_names.resize(number + 1, None);
        }
        let place = place_of_names[number].get_or_insert_with(|| {
            Some(*places.entry(key_of(&step.names)?).or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            }))
        });
        if let Some(place) = place {
            groups[*place].push(step);
        }
    }
    places.into_iter().map(|(key, place)| (key, std::mem::take(&mut groups[place]))).collect()
}

/// A thread or a turn, with the key of its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InSession(Option<NonZeroI64>, Option<NonZeroU32>);

/// A week has over 100,000 of these, and the time to go over them grows with their size.
pub struct Step {
    pub names: Rc<Names>,
    /// Its record's id in the store.
    pub id: i64,
    pub time: Nanos,
    /// The key of its session.
    pub session: Option<NonZeroI64>,
    thread: Option<NonZeroU32>,
    turn: Option<NonZeroU32>,
    /// A call's or request's duration, or a turn's wall time.
    pub ms: i64,
    pub wait_ms: Option<i64>,
    /// A request's or turn's cost. For a call, its share of the request that read its result.
    pub usd: Option<f64>,
    pub tokens: i64,
    pub fingerprint: Option<NonZeroU32>,
    pub error_fingerprint: Option<NonZeroU32>,
    /// It ran several programs, so its failure may be any one's, and the others may have done their
    /// work.
    pub is_compound: bool,
}

impl Step {
    pub fn is_call(&self) -> bool {
        matches!(self.names.role, Role::Call { .. })
    }

    pub fn is_request(&self) -> bool {
        matches!(self.names.role, Role::Request { .. })
    }

    pub fn is_turn(&self) -> bool {
        self.names.is_turn
    }

    pub fn is_prompt(&self) -> bool {
        self.names.is_prompt
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.names.outcome
    }

    pub fn retries(&self) -> i64 {
        self.names.retries
    }

    /// A check goes by all its evidence, so that a pipe which hides its exit code changes nothing.
    pub fn failed(&self) -> bool {
        match self.names.check_outcome {
            Some(outcome) => outcome == CheckOutcome::Failed,
            None => self.outcome() == Some(Outcome::Error),
        }
    }

    pub fn passed(&self) -> bool {
        match self.names.check_outcome {
            Some(outcome) => outcome == CheckOutcome::Passed,
            None => self.outcome() == Some(Outcome::Ok),
        }
    }

    pub fn does(&self, job: Job) -> bool {
        self.names.job == Some(job)
    }

    /// It ran a test, a linter, a type checker or a build.
    pub fn is_check(&self) -> bool {
        !self.names.checks.is_empty()
    }

    pub fn runs(&self, check: Check) -> bool {
        self.names.checks.contains(&check)
    }

    /// It is a call that counts towards a failure rate. A red check is ordinary work, and does not.
    pub fn is_decided_call(&self) -> bool {
        self.is_call() && !self.is_check() && (self.failed() || self.passed())
    }

    pub fn is(&self, event_type: &str) -> bool {
        self.name(Field::EventType) == event_type
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        self.names.text(field)
    }

    pub fn name(&self, field: Field) -> &str {
        self.names.name(field)
    }

    pub fn thread(&self) -> InSession {
        InSession(self.session, self.thread)
    }

    pub fn is_on_main_thread(&self) -> bool {
        self.thread.is_none()
    }

    pub fn turn(&self) -> InSession {
        InSession(self.session, self.turn)
    }

    /// What became of the lines of its turn, if that edited any.
    pub fn code_in<'a>(&self, fates: &'a Fates) -> Option<&'a Code> {
        fates.code_of_turn(self.session.map(NonZeroI64::get), self.turn)
    }
}

#[derive(Default)]
pub struct History {
    pub steps: Vec<Step>,
    /// Most rules look only at the calls.
    places_of_calls: Vec<usize>,
    /// The places of the requests that have tokens, each with its counts.
    billed: Vec<(usize, Billed)>,
    names_by_key: HashMap<FieldsKey, Rc<Names>>,
    names_by_text: HashMap<String, Rc<Names>>,
    /// For each thread, the calls whose results the model has not read yet.
    unread: HashMap<InSession, Vec<usize>>,
}

impl History {
    pub fn read(store: &Store, filter: &Filter) -> Result<History> {
        History::of_kinds(store, filter, &[Kind::Call, Kind::Request, Kind::Turn, Kind::Milestone])
    }

    /// A step's id is then its record's place among `records`.
    pub fn of_records(records: &[Record]) -> History {
        let mut history = History::default();
        for (record, id) in records.iter().zip(0..) {
            if matches!(Kind::of(record), Kind::Call | Kind::Request | Kind::Milestone) {
                history.add(&Entry::whole(id, None, record));
            }
        }
        history
    }

    /// Without the requests, a call has no cost.
    pub fn read_without_requests(store: &Store, filter: &Filter) -> Result<History> {
        History::of_kinds(store, filter, &[Kind::Call, Kind::Turn, Kind::Milestone])
    }

    fn of_kinds(store: &Store, filter: &Filter, kinds: &[Kind]) -> Result<History> {
        let (mut history, mut filter) = (History::default(), filter.clone());
        let wanted = FateConditions::take_from(&mut filter);
        let fates =
            if wanted.is_empty() { Fates::default() } else { Fates::during(store, &filter)? };
        store.scan_work(&filter, kinds, &[], |entry| {
            if wanted.is_empty() || wanted.admit(fates.of_turn(entry.session, entry.links.turn)) {
                history.add(entry);
            }
        })?;
        Ok(history)
    }

    pub fn add(&mut self, entry: &Entry) {
        let Entry { measures, links, .. } = entry;
        let names = self.names_of(entry);
        let is_untimed = matches!(names.role, Role::Call { timed: false, .. });
        let step = Step {
            names,
            id: entry.id,
            time: entry.time,
            session: entry.session.and_then(NonZeroI64::new),
            thread: links.thread,
            turn: links.turn,
            ms: measures.duration_ms.filter(|_| !is_untimed).unwrap_or(0),
            wait_ms: measures.wait_ms,
            usd: measures.cost_usd,
            tokens: measures.tokens.unwrap_or_default().tokens(),
            fingerprint: links.fingerprint,
            error_fingerprint: links.error_fingerprint,
            is_compound: links.is_compound,
        };
        if step.is_turn() && is_continuation(entry.fields) {
            return self.extend_turn(&step, entry.fields.has(Field::TurnRequests));
        }
        if step.is_call() {
            self.places_of_calls.push(self.steps.len());
            self.unread.entry(step.thread()).or_default().push(self.steps.len());
        } else if step.is_request()
            && let Some(read) = self.unread.get_mut(&step.thread())
        {
            let share = step.usd.map(|cost| cost / read.len() as f64);
            for place in read.drain(..) {
                self.steps[place].usd = share;
            }
        }
        self.billed.extend(measures.tokens.map(|billed| (self.steps.len(), billed)));
        self.steps.push(step);
    }

    fn names_of(&mut self, entry: &Entry) -> Rc<Names> {
        if let Some(known) = entry.key.and_then(|key| self.names_by_key.get(&key)) {
            return known.clone();
        }
        let names = self.names_for(entry.fields);
        self.names_by_key.extend(entry.key.map(|key| (key, names.clone())));
        names
    }

    fn names_for(&mut self, fields: &Record) -> Rc<Names> {
        let (text, number) = (fields.body_of(Field::is_dimension), self.names_by_text.len());
        self.names_by_text.entry(text).or_insert_with(|| Names::of(fields, number)).clone()
    }

    fn names(&self) -> impl Iterator<Item = &Names> {
        self.names_by_text.values().map(Rc::as_ref)
    }

    /// The distinct names of its calls.
    pub fn names_of_calls(&self) -> impl Iterator<Item = &Names> {
        self.names().filter(|names| matches!(names.role, Role::Call { .. }))
    }

    /// As [`group_by_names`] over all steps, which it spares itself if no names have a key.
    pub fn grouped<'a, K: Ord>(
        &'a self,
        key_of: impl Fn(&'a Names) -> Option<K>,
    ) -> BTreeMap<K, Vec<&'a Step>> {
        if self.names().all(|names| key_of(names).is_none()) {
            return BTreeMap::new();
        }
        group_by_names(self.steps.iter(), key_of)
    }

    /// The steps that each thread took in each turn. The turns come in the order of their starts,
    /// which is also that of their steps in memory.
    pub fn by_thread_and_turn(&self) -> Vec<Vec<&Step>> {
        let mut places = HashMap::default();
        let mut turns: Vec<Vec<&Step>> = Vec::new();
        for step in &self.steps {
            let place = *places.entry((step.thread(), step.turn)).or_insert(turns.len());
            if place == turns.len() {
                turns.push(Vec::with_capacity(USUAL_STEPS_IN_TURN));
            }
            turns[place].push(step);
        }
        turns
    }

    /// The fates of its sessions, each judged as a whole.
    pub fn fates(&self, store: &Store) -> Result<Fates> {
        let Some((first, last)) = self.steps.first().zip(self.steps.last()) else {
            return Ok(Fates::default());
        };
        let keys =
            HashSet::from_iter(self.calls().filter_map(|call| call.session.map(NonZeroI64::get)));
        let mut sessions =
            store.sessions_active_or_waiting(first.time..last.time.saturating_add(1))?;
        sessions.retain(|session| keys.contains(&session.key));
        Fates::of(store, &sessions)
    }

    pub fn during(&self, period: RangeInclusive<Nanos>) -> &[Step] {
        let start = self.steps.partition_point(|step| step.time < *period.start());
        let later = &self.steps[start..];
        &later[..later.partition_point(|step| step.time <= *period.end())]
    }

    /// A turn that a Stop hook continued is still one turn. Its cost is unknown if either part's is.
    fn extend_turn(&mut self, continuation: &Step, has_requests: bool) {
        let is_its_summary = |step: &Step| step.turn() == continuation.turn() && step.is_turn();
        let Some(place) = self.steps.iter().rposition(is_its_summary) else { return };
        // A continuation tells these of its whole turn.
        let mut fields = self.steps[place].names.fields.clone();
        for field in [Field::TurnCheck, Field::TurnSkills] {
            fields.set_some(field, continuation.text(field));
        }
        let names = self.names_for(&fields);
        let summary = &mut self.steps[place];
        summary.names = names;
        summary.ms += continuation.ms;
        if has_requests || continuation.usd.is_some() {
            summary.usd = summary.usd.zip(continuation.usd).map(|(first, rest)| first + rest);
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Step> + Clone {
        self.places_of_calls.iter().map(|place| &self.steps[*place])
    }

    pub fn billed_requests(&self) -> impl Iterator<Item = (&Step, Billed)> {
        self.billed.iter().map(|(place, billed)| (&self.steps[*place], *billed))
    }

    pub fn decided_calls(&self) -> impl Iterator<Item = &Step> + Clone {
        self.calls().filter(|call| call.is_decided_call())
    }
}

/// Groups steps by a key, in the order of the keys. A step with no key is left out.
pub fn group<'a, K: Ord + Hash>(
    steps: impl Iterator<Item = &'a Step>,
    key_of: impl Fn(&'a Step) -> Option<K>,
) -> BTreeMap<K, Vec<&'a Step>> {
    let mut groups: HashMap<K, Vec<&Step>> = HashMap::default();
    for step in steps {
        if let Some(key) = key_of(step) {
            groups.entry(key).or_default().push(step);
        }
    }
    groups.into_iter().collect()
}

//! Holds what a rule has noticed among a period's steps, and makes a finding of it.

use anyhow::Result;

use super::causes::{self, Cure};
use super::citing::{Case, stake_of};
use super::finding::Finding;
use super::work::{Claims, Scope, Work};
use crate::insight::history::{Step, group_by_names};
use crate::insight::sessions::Stake;
use crate::insight::statistics::Rate;
use crate::insight::words::{cents, counted};
use crate::model::record::Field;
use crate::model::record::time::spoken;

const LEAST_PASSES_SINCE: usize = 5;
/// A run of passes shows a fix if the old failure rate would give it less often than this.
const CHANCE: f64 = 0.01;

pub enum Subject {
    /// A program, server, tool, subagent or skill.
    Named(String),
    /// The session that the cited steps are in.
    Session,
}

pub enum Identity {
    /// It is the same finding whenever this text is the same.
    Lasting(String),
    /// It is one stretch of one session, which is the same however long it has grown.
    Episode,
}

pub struct Pattern<'a> {
    pub finding: &'static str,
    pub subject: Subject,
    pub identity: Identity,
    pub message: String,
    /// What to say if no cure is found.
    pub suggestion: String,
    /// The rule's own cure. One that follows from the errors is better.
    pub cure: Option<Cure<'a>>,
    pub cited: Vec<&'a Step>,
    pub out_of: usize,
    /// If the cited steps are failed calls, all the calls of their sort that passed or failed.
    pub peers: Vec<&'a Step>,
    pub cost: Stake,
}

impl<'a> Pattern<'a> {
    pub fn new(
        finding: &'static str,
        subject: &str,
        cited: &[&'a Step],
        out_of: usize,
        message: String,
        suggestion: String,
    ) -> Pattern<'a> {
        let cost = cited.iter().map(|step| Stake { usd: step.usd.unwrap_or(0.0), ms: step.ms });
        Pattern {
            finding,
            subject: Subject::Named(subject.to_owned()),
            identity: Identity::Lasting(subject.to_owned()),
            message,
            suggestion,
            cited: cited.to_vec(),
            out_of,
            peers: Vec::new(),
            cure: None,
            cost: cost.sum(),
        }
    }

    /// The peers that did the same job in the same project as most of the failures. Passes elsewhere
    /// say nothing about those.
    pub fn calls_of_failing_job(&self) -> Vec<&'a Step> {
        let job = [Field::Project, Field::ToolName, Field::BashCli, Field::BashSubcommand];
        let jobs =
            group_by_names(self.peers.iter().copied(), |names| Some(job.map(|it| names.name(it))));
        jobs.into_values().max_by_key(|calls| failures(calls).0.len()).unwrap_or_default()
    }

    /// How many calls have passed since the last failure, if that is too many for chance.
    pub fn passes_since_fix(&self) -> Option<usize> {
        let last_failure = self.peers.iter().rfind(|call| call.failed())?;
        let calls = self.calls_of_failing_job();
        let is_earlier =
            |call: &&Step| (call.time, call.id) <= (last_failure.time, last_failure.id);
        let (earlier, passes) = calls.split_at(calls.partition_point(is_earlier));
        let old_rate = failures(earlier).1?.value;
        let chance = (1.0 - old_rate).powf(passes.len() as f64);
        (passes.len() >= LEAST_PASSES_SINCE && chance < CHANCE).then_some(passes.len())
    }

    /// Reads the few records whose text and ids the finding needs.
    pub fn into_finding(mut self, work: &Work, claims: &mut Claims) -> Result<Finding> {
        let first = work.record_of(self.cited[0])?;
        let subject = match &self.subject {
            Subject::Named(name) => name,
            Subject::Session => first.str(Field::SessionId),
        };
        let mut finding =
            Finding::new(self.finding, subject, self.message.clone(), self.suggestion.clone());
        match &self.identity {
            Identity::Lasting(identity) => finding.identity = identity.clone(),
            Identity::Episode => {
                finding.identity = first.str(Field::EventId).to_owned();
                finding.session_id = first.text(Field::SessionId).map(str::to_owned);
                finding.place.fill_from(&first, &[Field::AgentTool]);
            }
        }
        let mut cure = self.cure.take();
        if !self.peers.is_empty() {
            let read = &|step: &Step| work.record_of(step);
            let (forms, by_form) =
                causes::working_form(read, &self.calls_of_failing_job())?.unzip();
            let (known_error, by_error) = causes::remedy(read, &self.cited)?.unzip();
            let errors = [causes::commonest_error(read, &self.cited)?, known_error];
            finding
                .explain(errors.into_iter().flatten().rev().max_by_key(|error| error.count), forms);
            cure = by_form.or(by_error).or(cure);
        }
        if let Some(passes) = self.passes_since_fix() {
            finding.fixed = true;
            finding.message += &format!(" It looks fixed: the last {passes} calls passed.");
        }
        let mut cases: Vec<Case> =
            self.cited.iter().map(|step| Case::without_stake(step)).collect();
        if let Some(cure) = cure {
            apply(&cure, &mut finding, &mut cases, work, claims);
        }
        finding.costing(self.cost).citing(work, cases, self.out_of)
    }
}

/// A call that is not made also spares its share of the request that read its result.
fn apply(cure: &Cure, finding: &mut Finding, cases: &mut [Case], work: &Work, claims: &mut Claims) {
    let spared = foldhash::HashSet::from_iter(cure.spares.iter().map(|call| call.id));
    let cured = || cases.iter().filter(|case| spared.contains(&case.step.id));
    let Some(latest) = cured().next_back().map(|case| case.step) else { return };
    let is_in_one_project =
        cured().all(|case| Scope::project_of(case.step) == Scope::project_of(latest));
    let scope = if is_in_one_project { Scope::project_of(latest) } else { Scope::agent_of(latest) };
    let calls = counted(cured().count(), "call");
    for case in cases.iter_mut().filter(|case| spared.contains(&case.step.id)) {
        if let Some(reader) = work.requests_after(case.step).first() {
            case.stake = claims.spare_with_reply(reader, 1.0 / reader.news.len().max(1) as f64);
        }
        case.stake.ms += case.step.ms;
    }
    let stake = stake_of(cases);
    finding.suggestion = "Tell the agent what works.".to_owned();
    finding.paste = Some(scope.instruction(&cure.line));
    let cost = if stake.usd > 0.0 { format!("{} and ", cents(stake.usd)) } else { String::new() };
    finding.arithmetic = Some(format!(
        "{cost}{} for the {calls} that this would have spared, with their shares of the requests that read the results",
        spoken(stake.ms)
    ));
}

/// The failed ones among decided calls, and their rate.
pub fn failures<'a>(calls: &[&'a Step]) -> (Vec<&'a Step>, Option<Rate>) {
    let failed: Vec<&Step> = calls.iter().copied().filter(|call| call.failed()).collect();
    let rate = Rate::of(failed.len(), calls.len());
    (failed, rate)
}

//! Decides the verdict, as one pure function of evidence and a clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::record::time::{self, MILLI, Nanos, rfc3339};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    DeliveryFailedHidden,
    PersistenceUnverified,
    DashboardStale,
    ManifestDrift,
    Stale,
    Waiting,
    CoverageGap,
    FalseComplete,
    Healthy,
}

impl Verdict {
    pub fn name(self) -> String {
        <&str>::from(self).to_owned()
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Verdict::DeliveryFailedHidden => {
                "The hook exited 0, but the event reached no daemon or a backend did not accept it."
            }
            Verdict::PersistenceUnverified => {
                "The event was accepted, but its id could not be read back."
            }
            Verdict::DashboardStale => "The event is stored, but the live stream does not show it.",
            Verdict::ManifestDrift => {
                "A required event is not configured, or a pinned version changed."
            }
            Verdict::Stale => "The only evidence is older than its time to live.",
            Verdict::Waiting => {
                "Nothing is overdue: a permission request has time left, or the run is still going."
            }
            Verdict::CoverageGap => {
                "A required event missed its deadline, or a wait has expired or has no owner."
            }
            Verdict::FalseComplete => {
                "The agent stopped, but the expected deliverable fails its check."
            }
            Verdict::Healthy => "Every receipt is there and fresh.",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Pipeline,
    Run,
}

impl Scope {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Boundary {
    Configuration,
    Transport,
    Persistence,
    Presentation,
    Coverage,
    Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    Failed,
    /// Not checked: by the user's choice, or because an earlier boundary failed.
    Unproven,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub boundary: Boundary,
    pub name: String,
    pub state: State,
    pub evidence: String,
    #[serde(with = "rfc3339")]
    pub at: Nanos,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub does_not_prove: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// It has failed only for a step of the set-up that `init` cannot take for the user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
}

/// What is wrong at a boundary, and its fix.
pub struct Fault {
    pub evidence: String,
    pub fix: String,
}

impl Fault {
    pub fn new(evidence: impl Into<String>, fix: impl Into<String>) -> Fault {
        Fault { evidence: evidence.into(), fix: fix.into() }
    }
}

/// A boundary about to be checked: its kind, its name, and what passing it does not prove.
pub struct Check<'a>(pub Boundary, pub &'a str, pub &'a str);

impl Check<'_> {
    fn receipt(&self, state: State, evidence: String, fix: Option<String>) -> Receipt {
        let does_not_prove = (state == State::Ok).then(|| self.2.to_owned());
        Receipt {
            boundary: self.0,
            name: self.1.to_owned(),
            state,
            evidence,
            at: time::now(),
            does_not_prove,
            fix,
            next_step: None,
        }
    }

    pub fn passed(&self, evidence: impl Into<String>) -> Receipt {
        self.receipt(State::Ok, evidence.into(), None)
    }

    pub fn failed(&self, evidence: impl Into<String>, fix: impl Into<String>) -> Receipt {
        self.receipt(State::Failed, evidence.into(), Some(fix.into()))
    }

    pub fn unproven(&self, evidence: impl Into<String>, fix: Option<String>) -> Receipt {
        self.receipt(State::Unproven, evidence.into(), fix)
    }
}

/// A required event that is due and has not come.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Awaited {
    pub event: String,
    pub after: String,
    #[serde(with = "rfc3339")]
    pub deadline: Nanos,
}

/// A permission request that nobody has answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub tool_name: String,
    pub owner: Option<String>,
    #[serde(with = "rfc3339")]
    pub deadline: Nanos,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    pub session_id: Option<String>,
    pub agent_tool: Option<String>,
    pub stopped: bool,
    pub awaited: Vec<Awaited>,
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub scope: Scope,
    #[serde(with = "rfc3339")]
    pub checked_at: Nanos,
    #[serde(with = "humantime_serde")]
    pub ttl: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook_exit_code: Option<i32>,
    pub receipts: Vec<Receipt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

impl Evidence {
    /// Says what is left to do, if nothing else has failed.
    pub fn next_steps(&self) -> Option<String> {
        let failed = self.receipts.iter().filter(|receipt| receipt.state == State::Failed);
        let steps: Vec<&str> = failed.map(|it| it.next_step.as_deref()).collect::<Option<_>>()?;
        (!steps.is_empty())
            .then(|| format!("Next step: {}. Nothing else is wrong.", steps.join("; ")))
    }
}

/// A verdict with its evidence. As JSON it can be read back as [`Evidence`].
#[derive(Debug, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    #[serde(flatten)]
    pub evidence: Evidence,
}

impl Judgement {
    pub fn of(evidence: Evidence, now: Nanos) -> Judgement {
        let (verdict, reason) = decide(&evidence, now);
        Judgement { verdict, reason, evidence }
    }
}

/// Gives the reason if its verdict applies.
type Rule = fn(&Case) -> Option<String>;

/// The first rule that applies wins.
const PIPELINE_RULES: [(Verdict, Rule); 5] = [
    (Verdict::DeliveryFailedHidden, |case| case.failure(Boundary::Transport)),
    (Verdict::PersistenceUnverified, |case| case.failure(Boundary::Persistence)),
    (Verdict::DashboardStale, |case| case.failure(Boundary::Presentation)),
    (Verdict::ManifestDrift, |case| {
        let failure = case.failure(Boundary::Configuration)?;
        Some(case.evidence.next_steps().unwrap_or(failure))
    }),
    (Verdict::Stale, |case| case.expired_receipt()),
];

/// These come after the pipeline's, and for a run alone, because a lunch break is no outage.
const RUN_RULES: [(Verdict, Rule); 3] = [
    (Verdict::CoverageGap, |case| case.gap()),
    (Verdict::Waiting, |case| case.reason_to_wait()),
    (Verdict::FalseComplete, |case| case.missing_deliverable()),
];

fn decide(evidence: &Evidence, now: Nanos) -> (Verdict, String) {
    let unknown_run = Run::default();
    let case = Case { evidence, run: evidence.run.as_ref().unwrap_or(&unknown_run), now };
    let run_rules = if evidence.scope == Scope::Run { &RUN_RULES[..] } else { &[] };
    for (verdict, rule) in PIPELINE_RULES.iter().chain(run_rules) {
        if let Some(reason) = rule(&case) {
            return (*verdict, reason);
        }
    }
    let reason = match evidence.receipts.iter().filter(|it| it.state == State::Unproven).count() {
        0 => "every receipt is there and fresh".to_owned(),
        unproven => format!("every check passed, with {unproven} left unproven"),
    };
    (Verdict::Healthy, reason)
}

/// What the rules look at.
struct Case<'a> {
    evidence: &'a Evidence,
    run: &'a Run,
    now: Nanos,
}

impl Case<'_> {
    fn receipts_at(&self, boundary: Boundary) -> impl Iterator<Item = &Receipt> {
        self.evidence.receipts.iter().filter(move |receipt| receipt.boundary == boundary)
    }

    /// How far a time is from now, in either direction.
    fn distance(&self, time: Nanos) -> String {
        time::spoken((self.now - time).abs() / MILLI)
    }

    fn failed_receipt(&self, boundary: Boundary) -> Option<String> {
        let failed = self.receipts_at(boundary).find(|receipt| receipt.state == State::Failed)?;
        Some(format!("{}: {}", failed.name, failed.evidence))
    }

    /// A boundary with no receipt at all counts as failed.
    fn failure(&self, boundary: Boundary) -> Option<String> {
        if self.receipts_at(boundary).next().is_none() {
            return Some(format!("there is no receipt for {boundary:?}").to_lowercase());
        }
        self.failed_receipt(boundary)
    }

    fn expired_receipt(&self) -> Option<String> {
        let ttl = time::span(self.evidence.ttl);
        let mut passed = self.evidence.receipts.iter().filter(|it| it.state == State::Ok);
        let expired = passed.find(|receipt| self.now - receipt.at > ttl)?;
        Some(format!("{}: the evidence is {} old", expired.name, self.distance(expired.at)))
    }

    fn gap(&self) -> Option<String> {
        let Run { awaited, waits, .. } = self.run;
        if awaited.is_empty() && waits.is_empty() {
            // With no deadline to judge by the clock, the receipt's own word stands.
            return self.failed_receipt(Boundary::Coverage);
        }
        if let Some(late) = awaited.iter().find(|awaited| awaited.deadline <= self.now) {
            return Some(format!("no {} came after {}", late.event, late.after));
        }
        let stuck = waits.iter().find(|wait| wait.owner.is_none() || wait.deadline <= self.now)?;
        let tool = &stuck.tool_name;
        Some(match &stuck.owner {
            None => format!("the permission request for {tool} has no owner"),
            Some(owner) => {
                format!("{owner} was due to decide on {tool} {} ago", self.distance(stuck.deadline))
            }
        })
    }

    fn reason_to_wait(&self) -> Option<String> {
        if let Some(wait) = self.run.waits.first() {
            let owner = wait.owner.as_deref().unwrap_or_default();
            let left = self.distance(wait.deadline);
            return Some(format!("{owner} has {left} left to decide on {}", wait.tool_name));
        }
        if !self.run.stopped {
            return Some("the run is still going".to_owned());
        }
        let next = self.run.awaited.first()?;
        Some(format!("{} is due within {}", next.event, self.distance(next.deadline)))
    }

    fn missing_deliverable(&self) -> Option<String> {
        if let Some(failure) = self.failure(Boundary::Outcome) {
            return Some(failure);
        }
        let is_checked = self.receipts_at(Boundary::Outcome).any(|it| it.state == State::Ok);
        (!is_checked).then(|| "no deliverable was checked".to_owned())
    }
}

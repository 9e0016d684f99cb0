//! The verdict: one pure function of evidence and a clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::record::time::{self, MILLI, Nanos, rfc3339};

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

/// The first rule that applies wins. A boundary with no receipt at all counts as failed.
fn decide(evidence: &Evidence, now: Nanos) -> (Verdict, String) {
    let at =
        |boundary| evidence.receipts.iter().filter(move |receipt| receipt.boundary == boundary);
    let failure = |boundary| match at(boundary).find(|receipt| receipt.state == State::Failed) {
        Some(receipt) => Some(format!("{}: {}", receipt.name, receipt.evidence)),
        None => at(boundary)
            .next()
            .is_none()
            .then(|| format!("there is no receipt for {boundary:?}").to_lowercase()),
    };
    let ago = |time: Nanos| time::spoken((now - time).abs() / MILLI);
    let expired = evidence
        .receipts
        .iter()
        .find(|receipt| receipt.state == State::Ok && now - receipt.at > time::span(evidence.ttl));
    let pipeline = [
        (Verdict::DeliveryFailedHidden, failure(Boundary::Transport)),
        (Verdict::PersistenceUnverified, failure(Boundary::Persistence)),
        (Verdict::DashboardStale, failure(Boundary::Presentation)),
        (Verdict::ManifestDrift, failure(Boundary::Configuration)),
        (
            Verdict::Stale,
            expired.map(|receipt| {
                format!("{}: the evidence is {} old", receipt.name, ago(receipt.at))
            }),
        ),
    ];
    // Waits are a run's business: a lunch break is no outage.
    let unknown_run = Run::default();
    let run = (evidence.scope == Scope::Run)
        .then(|| evidence.run.as_ref().unwrap_or(&unknown_run))
        .map(|run| {
            let late = run
                .awaited
                .iter()
                .find(|awaited| awaited.deadline <= now)
                .map(|it| format!("no {} came after {}", it.event, it.after));
            let stuck = run.waits.iter().find_map(|wait| match &wait.owner {
                None => Some(format!("the permission request for {} has no owner", wait.tool_name)),
                Some(owner) => (wait.deadline <= now).then(|| {
                    format!(
                        "{owner} was due to decide on {} {} ago",
                        wait.tool_name,
                        ago(wait.deadline)
                    )
                }),
            });
            // With no deadline to judge by the clock, the receipt's own word stands.
            let reported = at(Boundary::Coverage)
                .find(|receipt| {
                    receipt.state == State::Failed && run.awaited.is_empty() && run.waits.is_empty()
                })
                .map(|receipt| format!("{}: {}", receipt.name, receipt.evidence));
            let gap = late.or(stuck).or(reported);
            let owned = run.waits.first().map(|wait| {
                format!(
                    "{} has {} left to decide on {}",
                    wait.owner.as_deref().unwrap_or_default(),
                    ago(wait.deadline),
                    wait.tool_name
                )
            });
            let going = (!run.stopped).then(|| "the run is still going".to_owned());
            let expected = run
                .awaited
                .first()
                .map(|it| format!("{} is due within {}", it.event, ago(it.deadline)));
            let unchecked = at(Boundary::Outcome)
                .all(|receipt| receipt.state != State::Ok)
                .then(|| "no deliverable was checked".to_owned());
            [
                (Verdict::Waiting, owned.or(going).or(expected).filter(|_| gap.is_none())),
                (Verdict::CoverageGap, gap),
                (Verdict::FalseComplete, failure(Boundary::Outcome).or(unchecked)),
            ]
        });
    let first = pipeline
        .into_iter()
        .chain(run.into_iter().flatten())
        .find_map(|(verdict, reason)| Some((verdict, reason?)));
    first.unwrap_or_else(|| {
        match evidence.receipts.iter().filter(|receipt| receipt.state == State::Unproven).count() {
            0 => (Verdict::Healthy, "every receipt is there and fresh".to_owned()),
            unproven => {
                (Verdict::Healthy, format!("every check passed, with {unproven} left unproven"))
            }
        }
    })
}

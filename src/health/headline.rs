//! Says how the pipeline stands now, in one line.
//!
//! What the daemon and the backends have done lately outweighs the last check. A check that passed
//! cannot hide a backend that fails now, and one that failed stops counting once its cause is gone.

use anyhow::Result;
use serde::Serialize;

use super::checks::ACCEPTED_BY;
use super::keeping::KeptCheck;
use super::verdict::{self, Judgement, Receipt, Verdict};
use crate::control::DaemonState;
use crate::home::Home;
use crate::record::time::{self, HOUR, MILLI, Nanos};
use crate::store::{Account, Reply, Store, Stream};

/// How long a refusal stays in the headline after the backend has accepted data again.
const RECENT: Nanos = HOUR;
const REFUSAL_FIX: &str = "the backend's own words say what it refuses. What it refused is not \
    sent again, and stays in the store";
const SILENCE_FIX: &str =
    "check that the backend runs and that the endpoint and proxy are right; the backlog is kept";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// Capture or export is held up now, or a fresh check has failed.
    Failing,
    /// Export works now, but a backend has lately lost some data.
    Degraded,
    /// Nothing is known to be wrong, and no fresh check says that all is well.
    Unchecked,
    Healthy,
}

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub message: String,
    pub fix: String,
}

impl Problem {
    fn new(message: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { message: message.into(), fix: fix.into() }
    }
}

#[derive(Debug, Serialize)]
pub struct Headline {
    pub state: State,
    pub message: String,
    pub fix: Option<String>,
    /// All that stops, slows or has lately lost data, the worst first.
    pub problems: Vec<Problem>,
    /// Whether the last check of the pipeline still describes it.
    pub last_check_holds: bool,
}

/// What is known of the pipeline outside the store.
pub struct Surroundings<'a> {
    pub home: &'a Home,
    pub daemon: Option<&'a DaemonState>,
    pub daemon_error: Option<&'a str>,
    pub config_error: Option<&'a str>,
}

impl Surroundings<'_> {
    fn problems(&self) -> Vec<Problem> {
        let of_daemon = |cause: fn(&DaemonState) -> Option<String>| self.daemon.and_then(cause);
        let causes = [
            (
                of_daemon(|daemon| daemon.store_error.clone()),
                "free some disk space, or mend the store's permissions",
            ),
            (
                of_daemon(|daemon| daemon.port_error.clone()),
                "free the port, or run `hooktel init`, which picks another",
            ),
            (of_daemon(DaemonState::spool_problem), "run `hooktel doctor`, which names the owner"),
            (self.daemon_error.map(str::to_owned), "run `hooktel stop`"),
            (
                self.config_error.map(|error| format!("exports are stopped: {error}")),
                "mend the config",
            ),
        ];
        causes.into_iter().filter_map(|(cause, fix)| Some(Problem::new(cause?, fix))).collect()
    }
}

struct Exporter {
    name: String,
    accounts: Vec<(Stream, Account)>,
}

impl Exporter {
    fn read_all(store: &Store) -> Result<Vec<Exporter>> {
        let mut exporters: Vec<Exporter> = Vec::new();
        for (name, stream) in store.streams()? {
            let account = store.account(&name, stream)?.unwrap_or_default();
            match exporters.iter_mut().find(|exporter| exporter.name == name) {
                Some(known) => known.accounts.push((stream, account)),
                None => exporters.push(Exporter { name, accounts: vec![(stream, account)] }),
            }
        }
        Ok(exporters)
    }

    fn has_delivered_since(&self, moment: Nanos) -> bool {
        let mut replies = self.accounts.iter().filter_map(|(_, it)| it.last_reply.as_ref());
        replies.any(|reply| reply.ok && reply.time > moment)
    }

    /// One problem for each cause, however many streams it holds up.
    fn problems(&self, daemon: Option<&DaemonState>) -> Vec<Problem> {
        let mut causes: Vec<(Problem, Vec<String>)> = Vec::new();
        for (stream, account) in &self.accounts {
            let Some(cause) = self.cause_of(*stream, account, daemon) else { continue };
            match causes.iter_mut().find(|(known, _)| known.message == cause.message) {
                Some((_, streams)) => streams.push(stream.name()),
                None => causes.push((cause, vec![stream.name()])),
            }
        }
        let named = |(cause, streams): (Problem, Vec<String>)| Problem {
            message: format!("{} {}: {}", self.name, streams.join(", "), cause.message),
            ..cause
        };
        causes.into_iter().map(named).collect()
    }

    fn cause_of(
        &self,
        stream: Stream,
        account: &Account,
        daemon: Option<&DaemonState>,
    ) -> Option<Problem> {
        // A refusal is final, so nothing waits behind it, and only later data can show a recovery.
        let still_holds =
            |reply: &&Reply| account.pending > 0 || !self.has_delivered_since(reply.time);
        let failure = account.last_reply.as_ref().filter(|reply| !reply.ok);
        if let Some(reply) = failure.filter(still_holds) {
            return Some(Problem::new(&reply.message, reply.fix.as_deref().unwrap_or(REFUSAL_FIX)));
        }
        match daemon {
            Some(daemon) if daemon.unanswered.contains(&(self.name.clone(), stream.name())) => {
                Some(Problem::new("the backend has not answered yet", SILENCE_FIX))
            }
            None if account.pending > 0 => {
                Some(Problem::new("data waits, and no daemon sends it", "run `hooktel flush`"))
            }
            _ => None,
        }
    }

    fn recent_loss(&self, store: &Store, now: Nanos) -> Result<Option<Problem>> {
        let mut refusals = store.refusals(&self.name)?;
        refusals.retain(|refusal| now - refusal.time < RECENT);
        let Some(latest) = refusals.first() else { return Ok(None) };
        let how_often = match refusals.len() {
            1 => "once".to_owned(),
            times => format!("{times} times"),
        };
        let mut message = format!(
            "{} lost data {how_often} in the last hour, last of all {}: {}",
            self.name, latest.stream, latest.message
        );
        // A check sends only logs, so it cannot show that the other signals pass again.
        let is_unproven = |account: &Account| account.last_reply.as_ref().is_some_and(|it| !it.ok);
        for (stream, _) in self.accounts.iter().filter(|(_, account)| is_unproven(account)) {
            message += &format!("; it has accepted no {} since", stream.name());
        }
        Ok(Some(Problem::new(message, REFUSAL_FIX)))
    }
}

fn failed_receipts(check: &Judgement) -> impl Iterator<Item = &Receipt> {
    check.evidence.receipts.iter().filter(|receipt| receipt.state == verdict::State::Failed)
}

/// Whether later events show that a failed receipt's cause is gone, given that nothing fails now.
fn is_mended(receipt: &Receipt, exporters: &[Exporter]) -> bool {
    let Some(name) = receipt.name.strip_prefix(ACCEPTED_BY) else { return false };
    let exporter = exporters.iter().find(|exporter| exporter.name == name.trim_start());
    exporter.is_none_or(|exporter| exporter.has_delivered_since(receipt.at))
}

impl Headline {
    pub fn read(store: &Store, surroundings: &Surroundings) -> Result<Headline> {
        let now = time::now();
        let exporters = Exporter::read_all(store)?;
        let mut failures = surroundings.problems();
        let mut losses = Vec::new();
        for exporter in &exporters {
            let own_failures = exporter.problems(surroundings.daemon);
            if own_failures.is_empty() {
                losses.extend(exporter.recent_loss(store, now)?);
            }
            failures.extend(own_failures);
        }
        let by_check = Headline::of_check(KeptCheck::read(store)?, surroundings.home, &exporters);
        let (state, worst) = match (failures.first(), losses.first()) {
            (Some(failure), _) => (State::Failing, failure.clone()),
            (None, Some(loss)) if by_check.state != State::Failing => {
                (State::Degraded, loss.clone())
            }
            _ => return Ok(Headline { problems: losses, ..by_check }),
        };
        Ok(Headline {
            state,
            message: worst.message,
            fix: Some(worst.fix),
            problems: [failures, losses].concat(),
            last_check_holds: by_check.state == State::Failing,
        })
    }

    /// The headline if nothing but the last check speaks against the pipeline.
    fn of_check(kept: Option<KeptCheck>, home: &Home, exporters: &[Exporter]) -> Headline {
        let headline = |state, message: String, fix: Option<&str>| Headline {
            state,
            message,
            fix: fix.map(str::to_owned),
            problems: Vec::new(),
            last_check_holds: state != State::Unchecked,
        };
        let unchecked = |message| headline(State::Unchecked, message, Some("run `hooktel doctor`"));
        let Some(kept) = kept else {
            return unchecked("nothing is known to be wrong, and no check has run yet".to_owned());
        };
        let has_new_settings = kept.has_other_settings_than(home);
        let checked_at = kept.evidence.checked_at;
        let check = Judgement::of(kept.evidence, checked_at);
        let age = (time::now() - checked_at).max(0);
        let when = format!("{} ago", time::spoken(age / MILLI));
        if has_new_settings {
            return unchecked(format!(
                "the config or the hooks have changed since the check {when}"
            ));
        }
        if check.verdict == Verdict::Stale || age > time::span(check.evidence.ttl) {
            let verdict = check.verdict.name();
            return unchecked(format!("the last check has expired; it was {verdict} {when}"));
        }
        if check.verdict == Verdict::Healthy {
            return headline(State::Healthy, check.reason.clone(), None);
        }
        match failed_receipts(&check).find(|receipt| !is_mended(receipt, exporters)) {
            Some(receipt) => {
                let message = format!("{}: {}", receipt.name, receipt.evidence);
                headline(State::Failing, message, receipt.fix.as_deref())
            }
            None => unchecked(format!("export has recovered since the check that failed {when}")),
        }
    }
}

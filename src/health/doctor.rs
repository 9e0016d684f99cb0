//! Gathers the pipeline's evidence. A canary goes through the hook as it is installed, and is
//! followed to the end.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::agent_version::installed_version;
use super::canary::Hook;
use super::checks::{GRACE, ON_STREAM, READ_BACK, STORED};
use super::configuration::{self, Configured};
use super::keeping::keep;
use super::setup::Setup;
use super::verdict::{Evidence, Fault, Receipt, Scope, State};
use super::{delivery, sharing, understanding};
use crate::model::record::{EventId, time};
use crate::spool::Spool;
use crate::store::control::{self, DaemonState, POLL};
use crate::store::{self, Counter, Store, Stored};
use crate::system::home::Home;

/// Checks the agents that `init` has wired, and stores the verdict. It needs no environment.
pub fn check_as_installed(home: &Home, timeout: Duration) -> Result<()> {
    keep(home, &examine(&Setup::as_installed(home)?, timeout)?)
}

/// Fails as corrupt if a page of the store is damaged. Whatever else is wrong with the store, the
/// receipts tell.
pub fn look_for_damage(home: &Home) -> Result<()> {
    /// Reading a larger store takes seconds, so its damage is found only when it is met.
    const LARGEST: u64 = 256 << 20;
    let file = home.store_file();
    let is_small = file.metadata().is_ok_and(|it| (1..=LARGEST).contains(&it.len()));
    match is_small.then(|| Store::open(&file)?.verify()) {
        Some(Err(error)) if store::is_corrupt(&error) => Err(error),
        _ => Ok(()),
    }
}

pub fn examine(setup: &Setup, timeout: Duration) -> Result<Evidence> {
    let deadline = Instant::now() + timeout;
    let configured = setup.agents_in_use();
    let known = Store::open(&setup.home.store_file());
    let receipt_of = |configured: &Configured| {
        let captured = || known.as_ref().ok()?.latest_version(configured.agent.tool).ok()?;
        let is_pinned = configured.needs.version.is_some();
        let version = if is_pinned {
            installed_version(configured.agent, deadline).or_else(captured)
        } else if configured.agent.recipe.events.strict_versions.is_some() {
            // An agent that is slow to answer must leave time for the canary.
            installed_version(configured.agent, Instant::now() + timeout / 3)
        } else {
            None
        };
        configured.receipt(version.as_deref(), false)
    };
    let mut receipts: Vec<Receipt> = configured.iter().map(receipt_of).collect();
    if setup.places.is_empty() && has_had_payloads(&setup.home) {
        // With nowhere to look, a hook that is not found may still be there.
        receipts = vec![configuration::wired_otherwise()];
    } else if configured.is_empty() {
        receipts.push(configuration::nothing_wired());
    }
    receipts.extend(sharing::foreign_file(setup));
    let (mut canaries, mut hook_exit_code) = (Vec::new(), None);
    for hook in Hook::all(&setup.home, &configured)? {
        let id = EventId::fresh(time::now());
        let (receipt, exit_code) = hook.hand_over(id, deadline);
        if receipt.state == State::Ok {
            canaries.push(id);
        }
        hook_exit_code = hook_exit_code.filter(|code| *code != 0).or(exit_code);
        receipts.push(receipt);
    }
    match await_stored(&setup.home, &canaries, deadline) {
        Ok((store, stored)) => {
            let ids = stored.iter().map(|row| row.id.to_string()).collect::<Vec<_>>().join(" and ");
            receipts.push(STORED.passed(format!("the daemon committed the canary as id {ids}")));
            let last = &stored[stored.len() - 1];
            receipts.push(read_back(&setup.home, last));
            receipts.extend(sharing::transcripts_out_of_reach(setup));
            receipts.extend(delivery::follow(setup, &store, std::slice::from_ref(last), deadline)?);
        }
        Err(Fault { evidence, fix }) => {
            receipts.push(STORED.failed(evidence, fix));
            receipts.extend(
                [READ_BACK, ON_STREAM]
                    .map(|check| check.unproven("not tried, since nothing was stored", None)),
            );
        }
    }
    receipts.extend(known.iter().flat_map(understanding::receipts).flatten());
    Ok(Evidence {
        scope: Scope::Pipeline,
        checked_at: time::now(),
        ttl: setup.manifest.ttl,
        hook_exit_code,
        receipts,
        run: None,
    })
}

/// The spool is looked at first, because a payload leaves it only after its commit.
fn has_had_payloads(home: &Home) -> bool {
    let received = || Store::open(&home.store_file())?.counter(Counter::PayloadsReceived);
    Spool::of(home).has_payloads().unwrap_or(false) || received().is_ok_and(|count| count > 0)
}

fn read_back(home: &Home, canary: &Stored) -> Receipt {
    let id = canary.id;
    let found = Store::open(&home.store_file()).and_then(|new_reader| new_reader.by_id(id));
    match found {
        Ok(Some(again)) if again.record == canary.record => {
            READ_BACK.passed(format!("id {id} gives the same record to a new reader"))
        }
        _ => READ_BACK.failed(
            format!("id {id} cannot be read back"),
            "check store.max_age, store.max_size and the disk",
        ),
    }
}

/// Waits for the canaries.
fn await_stored(
    home: &Home,
    canaries: &[EventId],
    deadline: Instant,
) -> Result<(Store, Vec<Stored>), Fault> {
    let Some(first) = canaries.first() else {
        return Err(Fault::new("no hook took the canary", "run `hooktel init`"));
    };
    let spool = Spool::of(home);
    let mut asked_daemon = Instant::now();
    loop {
        // The spool is looked at first, because a payload leaves it only after its commit.
        let is_spooled = spool.has_payload_since(first.head());
        let found = find_stored(home, canaries);
        let is_overdue = Instant::now() >= deadline;
        match found {
            Ok(Some(found)) => return Ok(found),
            Err(error) if is_overdue || error.is::<crate::store::TooNew>() => {
                let fix = format!("see {}", home.log_file().display());
                return Err(Fault::new(format!("{error:#}"), fix));
            }
            _ if !is_spooled => {
                let fix = format!(
                    "check that {} is writable and its disk and spool are not full, and that the hook's --home is this one",
                    home.state_dir.display()
                );
                let evidence = "the canary is neither in this home's spool nor in its store";
                return Err(Fault::new(evidence, fix));
            }
            _ => {}
        }
        if is_overdue || asked_daemon.elapsed() > Duration::from_secs(1) {
            asked_daemon = Instant::now();
            if let Some(fault) = why_still_spooled(home, deadline, is_overdue) {
                return Err(fault);
            }
        }
        std::thread::sleep(POLL);
    }
}

fn find_stored(home: &Home, canaries: &[EventId]) -> Result<Option<(Store, Vec<Stored>)>> {
    let store = Store::open(&home.store_file())?;
    let stored: Option<Vec<Stored>> =
        canaries.iter().map(|id| store.by_event_id(*id)).collect::<Result<_>>()?;
    Ok(stored.map(|stored| (store, stored)))
}

/// Gives nothing while the canary may yet be stored in time.
fn why_still_spooled(home: &Home, deadline: Instant, is_overdue: bool) -> Option<Fault> {
    let time_left = deadline.saturating_duration_since(Instant::now());
    let patience = time_left.clamp(GRACE, Duration::from_millis(200));
    match control::daemon_state(home, patience).ok().flatten() {
        Some(DaemonState { store_error: Some(error), .. }) => Some(Fault::new(
            format!("the canary waits in the spool: {error}"),
            "free some disk space, or mend the store's permissions",
        )),
        Some(DaemonState { lacks_capture_rules: true, config_error: Some(error), .. }) => {
            let evidence =
                format!("the canary waits in the spool until [capture] can be read: {error}");
            Some(Fault::new(evidence, "mend the config's line"))
        }
        _ if !is_overdue => None,
        Some(_) => Some(Fault::new(
            "the canary waits behind a backlog in the spool",
            "run `hooktel flush`, or raise --timeout",
        )),
        None => Some(Fault::new(
            "the canary waits in the spool, and no daemon answers",
            "run `hooktel stop`, then `hooktel serve` to see why",
        )),
    }
}

//! The pipeline's evidence: a canary goes through the hook as it is installed, and is followed to the end.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::agent_version::installed_version;
use super::checks::{GRACE, ON_STREAM, READ_BACK, STORED};
use super::configuration::{self, Configured, program_exists};
use super::setup::Setup;
use super::verdict::{Boundary, Check, Evidence, Receipt, Scope};
use super::{delivery, process, sharing, understanding};
use crate::control::{self, POLL};
use crate::home::Home;
use crate::install::Installed;
use crate::record::{EventId, event_type, time};
use crate::spool::Spool;
use crate::store::{Store, Stored};
use crate::{platform, redact};

const OWN_BINARY: &str = "this binary";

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
    receipts.extend(configured.is_empty().then(configuration::nothing_wired));
    receipts.extend(sharing::foreign_file(setup));
    let (mut canaries, mut hook_exit_code) = (Vec::new(), None);
    for (name, command) in hook_commands(&configured)? {
        let id = EventId::fresh(time::now());
        let (receipt, exit_code) = hand_over(&setup.home, &name, &command, id, deadline);
        canaries.extend((exit_code == Some(0)).then_some(id));
        hook_exit_code = hook_exit_code.filter(|code| *code != 0).or(exit_code);
        receipts.push(receipt);
    }
    match await_stored(&setup.home, &canaries, deadline) {
        Ok((store, stored)) => {
            let ids = stored.iter().map(|row| row.id.to_string()).collect::<Vec<_>>().join(" and ");
            receipts.push(STORED.passed(format!("the daemon committed the canary as id {ids}")));
            let last = &stored[stored.len() - 1];
            receipts.push(
                match Store::open(&setup.home.store_file()).and_then(|fresh| fresh.by_id(last.id)) {
                    Ok(Some(again)) if again.record == last.record => READ_BACK
                        .passed(format!("id {} gives the same record to a new reader", last.id)),
                    _ => READ_BACK.failed(
                        format!("id {} cannot be read back", last.id),
                        "check store.max_age, store.max_size and the disk",
                    ),
                },
            );
            receipts.extend(sharing::transcripts_out_of_reach(setup));
            receipts.extend(delivery::follow(setup, &store, std::slice::from_ref(last), deadline)?);
            receipts.extend(understanding::recent_receipts(&store)?);
        }
        Err((evidence, fix)) => {
            receipts.push(STORED.failed(evidence, fix));
            receipts.extend(
                [READ_BACK, ON_STREAM]
                    .map(|check| check.unproven("not tried, since nothing was stored", None)),
            );
        }
    }
    Ok(Evidence {
        scope: Scope::Pipeline,
        checked_at: time::now(),
        ttl: setup.manifest.ttl,
        hook_exit_code,
        receipts,
        run: None,
    })
}

/// Each agent's hook command, or our own binary's if none can be run.
fn hook_commands(configured: &[Configured]) -> Result<Vec<(String, String)>> {
    let own = std::env::current_exe()?;
    // A repository's settings can name any program. Run only this very binary from there, and with no shell syntax.
    let runnable = |hook: &Installed| {
        let words = hook.words();
        let is_own = platform::find_program(words.first()?)
            .and_then(|path| path.canonicalize().ok())
            .is_some_and(|path| path == own);
        match hook.from_project {
            true => (is_own && words.get(1)? == "hook").then(|| platform::quote(&words).ok())?,
            false => program_exists(hook).then(|| hook.command.clone()),
        }
    };
    let mut commands: Vec<_> = configured
        .iter()
        .filter_map(|it| {
            Some((
                it.agent.flag.to_owned(),
                it.common_hooks().chain(&it.inspection.hooks).find_map(runnable)?,
            ))
        })
        .collect();
    if commands.is_empty() {
        commands
            .push((OWN_BINARY.to_owned(), platform::quote(&[&*own.to_string_lossy(), "hook"])?));
    }
    Ok(commands)
}

fn hand_over(
    home: &Home,
    name: &str,
    command: &str,
    id: EventId,
    deadline: Instant,
) -> (Receipt, Option<i32>) {
    let title = format!("handed over: {name}");
    let check =
        Check(Boundary::Transport, &title, "that anything received it: a hook always exits 0");
    let mut shell = platform::shell(command);
    // The daemon has no environment, so a hook that names no home is told ours.
    match (&home.given, home.config_dir.parent().zip(home.state_dir.parent())) {
        (Some(folder), _) if name == OWN_BINARY || std::env::var_os("HOME").is_none() => {
            _ = shell.env("HOOKTEL_HOME", folder)
        }
        (None, Some((config, state))) => {
            _ = shell.env("XDG_CONFIG_HOME", config).env("XDG_STATE_HOME", state)
        }
        _ => {}
    }
    let payload =
        json!({"hook_event_name": event_type::CANARY, "event_id": id.to_string()}).to_string();
    let shown = redact::Redactor::default().line(command, 300);
    match process::run(&mut shell, payload.as_bytes(), deadline) {
        Ok((status, _)) if status.success() => {
            (check.passed(format!("`{shown}` exited 0")), Some(0))
        }
        Ok((status, output)) => (
            check.failed(
                format!("`{shown}`: {status}: {}", redact::Redactor::default().line(&output, 200)),
                "run `hooktel init`",
            ),
            status.code(),
        ),
        Err(error) => (check.failed(format!("`{shown}` {error}"), "run `hooktel init`"), None),
    }
}

/// Waits for the canaries. On failure, gives what was seen and the fix.
fn await_stored(
    home: &Home,
    canaries: &[EventId],
    deadline: Instant,
) -> Result<(Store, Vec<Stored>), (String, String)> {
    if canaries.is_empty() {
        return Err(("no hook took the canary".to_owned(), "run `hooktel init`".to_owned()));
    }
    let (spool, mut checked) = (Spool::of(home), Instant::now());
    loop {
        // In this order: a file leaves the spool only after its commit.
        let spooled = spool.has_payload_since(canaries[0].head());
        let found = Store::open(&home.store_file()).and_then(|store| {
            let stored: Option<Vec<Stored>> =
                canaries.iter().map(|id| store.by_event_id(*id)).collect::<Result<_>>()?;
            Ok(stored.map(|stored| (store, stored)))
        });
        let overdue = Instant::now() >= deadline;
        match found {
            Ok(Some(found)) => return Ok(found),
            Err(error) if overdue || error.is::<crate::store::TooNew>() => {
                return Err((format!("{error:#}"), format!("see {}", home.log_file().display())));
            }
            _ if !spooled => {
                let fix = format!(
                    "check that {} is writable and its disk and spool are not full, and that the hook's --home is this one",
                    home.state_dir.display()
                );
                return Err((
                    "the canary is neither in this home's spool nor in its store".to_owned(),
                    fix,
                ));
            }
            _ => {}
        }
        if overdue || checked.elapsed() > Duration::from_secs(1) {
            checked = Instant::now();
            let patience = deadline
                .saturating_duration_since(checked)
                .clamp(GRACE, Duration::from_millis(200));
            match control::daemon_state(home, patience)
                .ok()
                .flatten()
                .map(|daemon_state| daemon_state.store_error)
            {
                Some(Some(error)) => {
                    return Err((
                        format!("the canary waits in the spool: {error}"),
                        "free some disk space, or mend the store's permissions".to_owned(),
                    ));
                }
                None if overdue => {
                    return Err((
                        "the canary waits in the spool, and no daemon answers".to_owned(),
                        "run `hooktel stop`, then `hooktel serve` to see why".to_owned(),
                    ));
                }
                _ if overdue => {
                    return Err((
                        "the canary waits behind a backlog in the spool".to_owned(),
                        "run `hooktel flush`, or raise --timeout".to_owned(),
                    ));
                }
                _ => {}
            }
        }
        std::thread::sleep(POLL);
    }
}

//! Runs the tasks that the daemon does by itself. Each task sleeps until there is news, so an idle
//! daemon does nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::messages::Message;
use super::shared::{Daemon, Ending};
use crate::agents::kit::install::InstallRecord;
use crate::health::doctor;
use crate::insight::{fate, findings};
use crate::model::record::time;
use crate::server::Server;
use crate::spool::Spool;
use crate::spool::standby::Deputy;
use crate::store::{Counter, CounterGroup};
use crate::system::platform;

const FINDINGS_INTERVAL: Duration = Duration::from_secs(30);
/// Long enough for the search for findings to be over.
const QUIET: Duration = Duration::from_secs(45);

const FATES_INTERVAL: Duration = Duration::from_secs(15 * 60);

const POLL: Duration = Duration::from_secs(1);
const CANARY_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn raise_findings(daemon: &Daemon) {
    let mut news = daemon.store.news();
    while news.changed().await.is_ok() {
        tokio::time::sleep(FINDINGS_INTERVAL).await;
        news.mark_unchanged();
        if let Err(error) = examine(daemon).await {
            tracing::warn!("cannot look for findings: {error:#}");
        }
    }
}

/// Stores the findings that are new. Each has a derived id, so the store refuses one that was
/// raised before.
pub async fn examine(daemon: &Daemon) -> Result<()> {
    let mut examined = daemon.examined.lock().await;
    let since = *examined;
    let budget = daemon.config.borrow().budget;
    let (last_id, records) = daemon
        .store
        .read(move |store| Ok((store.last_id()?, findings::to_raise(store, since, budget)?)))
        .await?;
    if !records.is_empty() {
        daemon.append(records, None).await?;
    }
    *examined = last_id;
    Ok(())
}

/// A commit is no event, so repositories are looked at from time to time.
pub async fn watch_fates(daemon: &Daemon) {
    tokio::time::sleep(QUIET).await;
    loop {
        settle_fates(daemon).await;
        tokio::time::sleep(FATES_INTERVAL).await;
    }
}

/// No trouble with a repository may fail a flush.
pub async fn settle_fates(daemon: &Daemon) {
    let settle = async {
        let records = daemon.store.read(|store| fate::settled::due(store, time::now())).await?;
        if !records.is_empty() {
            daemon.append(records, None).await?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = settle.await {
        tracing::warn!("cannot tell what became of the code: {error:#}");
    }
    platform::give_back_free_memory();
}

/// Without this, the daemon would stay as large as its largest backlog made it.
pub async fn give_back_memory(daemon: &Daemon) {
    let mut news = daemon.store.news();
    while news.changed().await.is_ok() {
        while let Ok(Ok(())) = tokio::time::timeout(QUIET, news.changed()).await {}
        platform::give_back_free_memory();
    }
}

pub async fn repeat_canary(daemon: &Arc<Daemon>) {
    let received = || daemon.store.read(|store| store.counter(Counter::PayloadsReceived));
    let (mut news, mut config) = (daemon.store.news(), daemon.config.subscribe());
    let mut checked = None;
    loop {
        let interval = config.borrow_and_update().health.canary_interval;
        let due = async {
            // Canaries and verdicts are news too, but only an agent's events call for another.
            while news.changed().await.is_ok()
                && (interval.is_zero() || received().await.ok() == checked)
            {}
            tokio::time::sleep(interval).await;
        };
        tokio::select! {
            _ = config.changed() => continue,
            () = due => {}
        }
        checked = received().await.ok();
        let home = daemon.home.clone();
        let check = move || doctor::check_as_installed(&home, CANARY_TIMEOUT);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(check).await {
            tracing::warn!("cannot send the canary: {error:#}");
        }
    }
}

/// Ends the daemon after a long quiet, unless anything is pending or anyone may still come to its
/// port.
pub async fn leave_when_idle(daemon: &Daemon, server: &Server) {
    let mut news = daemon.store.news();
    let mut config = daemon.config.subscribe();
    loop {
        let idle_timeout = config.borrow_and_update().idle_timeout;
        tokio::select! {
            _ = news.changed() => continue,
            _ = config.changed() => continue,
            () = tokio::time::sleep(idle_timeout), if !idle_timeout.is_zero() => {}
        }
        let needed = daemon.store.read(|store| {
            let pending = store
                .streams()?
                .iter()
                .map(|(name, stream)| Ok(store.account(name, *stream)?.map_or(0, |it| it.pending)))
                .sum::<Result<i64>>()?;
            Ok(pending > 0
                || store.counter(Counter::HttpPayloads)? > 0
                || !store.counters(CounterGroup::Native)?.is_empty())
        });
        let failing = daemon.state.borrow().store_error.is_some();
        let awaited =
            server.has_listeners() || InstallRecord::load(&daemon.home).has_native_senders();
        if !(failing || awaited || needed.await.unwrap_or(true)) {
            return daemon.end(Ending::Idle);
        }
    }
}

/// The deputy starts only once the spool is stored, so that a payload which kills every daemon
/// cannot have them restarted for ever.
pub async fn keep_deputy(daemon: &Daemon) {
    let program = std::env::current_exe();
    while daemon.ask_writer(Message::Sync).await.is_err() {
        tokio::time::sleep(POLL).await;
    }
    let deputy = program.and_then(|program| Deputy::start(&daemon.home, &program));
    if let Err(error) = &deputy {
        tracing::warn!("cannot start the process that stands by: {error}");
    }
    std::future::pending().await
}

/// Another host's hooks cannot wake this daemon, and its commands cannot reach it. Returns when a
/// command there needs a daemon of its own.
pub async fn serve_other_hosts(daemon: &Daemon) {
    let request = daemon.home.handover_file();
    let _ = std::fs::remove_file(&request);
    loop {
        tokio::time::sleep(POLL).await;
        if std::fs::remove_file(&request).is_ok() {
            return;
        }
        if Spool::of(&daemon.home).has_payloads().unwrap_or(false) {
            daemon.writer.wake();
        }
    }
}

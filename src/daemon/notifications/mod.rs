//! Tells the user when an agent has waited, or a budget or a plan's limit is near.
//!
//! It only reads the store, like any other question, so no notifier can hold up capture. It sleeps
//! until there is news or a wait has lasted long enough. Notices go out one at a time, and each is
//! worked out just before, so that a slow notifier never tells of a wait that has ended meanwhile.

mod delivery;
mod ledger;
mod limits;
mod notice;
mod waits;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;

use super::messages::Message;
use super::shared::Daemon;
use crate::model::record::time::{self, Nanos};
use crate::store::{SessionName, Store};
use crate::system::config::Config;
use ledger::Ledger;
use notice::Notice;

/// After a look, news waits this many times as long as the look took, within these bounds. So a
/// busy agent costs the machine little, however large the store is.
const REST_FACTOR: u32 = 50;
const SHORTEST_REST: Duration = Duration::from_millis(200);
const LONGEST_REST: Duration = Duration::from_secs(5);

pub struct Notifier<'a> {
    daemon: &'a Daemon,
    /// A notice is on its way, a wait has yet to last long enough, or news has yet to be looked at.
    is_owing: watch::Sender<bool>,
}

/// What to do next.
enum Next {
    Tell(Box<Notice>),
    LookAt(Nanos),
    AwaitNews,
}

impl<'a> Notifier<'a> {
    pub fn new(daemon: &'a Daemon) -> Self {
        Notifier { daemon, is_owing: watch::Sender::new(true) }
    }

    /// Runs a task, but breaks it off for as long as a notice is owed, and then starts it anew.
    pub async fn while_nothing_is_owed(&self, task: impl AsyncFn()) {
        let mut is_owing = self.is_owing.subscribe();
        loop {
            let _ = is_owing.wait_for(|is_owing| !is_owing).await;
            tokio::select! {
                () = task() => return,
                _ = is_owing.wait_for(|is_owing| *is_owing) => {}
            }
        }
    }

    pub async fn run(&self) {
        let mut configs = self.daemon.config.subscribe();
        let mut checked = None;
        loop {
            let config = configs.borrow_and_update().clone();
            // The sample's agents wait for nobody.
            if !config.notifications.are_on() || config.sample {
                checked = None;
                self.report(Ok(()));
                self.is_owing.send_replace(false);
                let _ = configs.changed().await;
                continue;
            }
            if checked.as_ref() != Some(&config.notifications) {
                checked = Some(config.notifications.clone());
                self.report(delivery::check(&self.daemon.home, &config));
            }
            let (mut news, started) = (self.daemon.store.news(), Instant::now());
            let next = self.look(&config).await.unwrap_or_else(|error| {
                tracing::warn!("cannot look for what to notify of: {error:#}");
                Next::AwaitNews
            });
            self.is_owing.send_replace(!matches!(next, Next::AwaitNews));
            let due = match next {
                Next::Tell(notice) => {
                    self.report(delivery::send(&self.daemon.home, &config, &notice).await);
                    continue;
                }
                Next::LookAt(due) => Some(time::duration(due - time::now())),
                Next::AwaitNews => None,
            };
            let rest = (started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
            let rested = tokio::time::sleep(rest);
            let more_to_look_at = async {
                let _ = news.changed().await;
                self.is_owing.send_replace(true);
                rested.await;
            };
            tokio::select! {
                _ = configs.changed() => {}
                () = more_to_look_at => {}
                () = tokio::time::sleep(due.unwrap_or_default()), if due.is_some() => {}
            }
        }
    }

    /// A notice is entered in the ledger before it is given, so that it never comes twice.
    async fn look(&self, config: &Arc<Config>) -> Result<Next> {
        let mut refreshed: Option<SessionName> = None;
        loop {
            let config = config.clone();
            let read = move |store: &Store| {
                let ledger = Ledger::read(store)?;
                Ok((next(store, &config, &ledger)?, ledger))
            };
            let (next, mut ledger) = self.daemon.store.read(read).await?;
            let Next::Tell(notice) = &next else { return Ok(next) };
            // The wait's end may still be in the spool, or only in a transcript.
            if let Some(name) = notice.waiting_session().filter(|it| refreshed.as_ref() != Some(it))
            {
                refreshed = Some(name.clone());
                self.daemon.ask_writer(|reply| Message::Refresh(name, reply)).await?;
                continue;
            }
            ledger.enter(notice.occasion);
            self.daemon.append(Vec::new(), Some(ledger.as_note()?)).await?;
            return Ok(next);
        }
    }

    /// Puts a failure into the log and the status, where it stays until the next notice is given.
    fn report(&self, outcome: Result<()>) {
        let error = outcome.err().map(|error| format!("notifications fail: {error:#}"));
        if let Some(error) = &error {
            tracing::warn!("{error}");
        }
        self.daemon.state.send_modify(|state| state.notifier_error = error);
    }
}

fn next(store: &Store, config: &Config, ledger: &Ledger) -> Result<Next> {
    let now = time::now();
    let wait = waits::first_untold(store, config.notifications.after, ledger, now)?;
    let next_due = match wait {
        Some(wait) if wait.due <= now => {
            return Ok(Next::Tell(wait.into_notice(store, config.store.content)?.into()));
        }
        later => later.map(|wait| wait.due),
    };
    let mut limits = limits::notices(store, config, now)?.into_iter();
    Ok(match limits.find(|notice| !ledger.has(notice.occasion)) {
        Some(notice) => Next::Tell(notice.into()),
        None => next_due.map_or(Next::AwaitNews, Next::LookAt),
    })
}

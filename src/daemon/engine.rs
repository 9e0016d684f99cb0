//! The one thread that writes the store. It sleeps until a message or a deadline, then does one transaction.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;

use super::intake::SpoolIntake;
use super::own_files::OwnFiles;
use super::pipeline::Pipeline;
use super::settings::Settings;
use super::{Daemon, Ending, log};
use crate::config::Prices;
use crate::gateway::Delivery;
use crate::record::time::{self, HOUR, Nanos, SECOND};
use crate::store::{self, Reserve, Stored, TooNew, WorkingSpace, WriteJob, Writer};
use crate::{export, platform, server};

/// Hooks come in bursts, and one commit for several costs the machine less.
const GATHER: Duration = Duration::from_millis(8);
const RETRY: Duration = Duration::from_secs(1);
/// Holds the last record's id from before the config broke.
const BROKEN_SINCE: &str = "config broken since";

/// Work inside a transaction. What it returns is called once that is committed.
type Job = Box<dyn FnOnce(&mut Pipeline) -> Result<Box<dyn FnOnce()>> + Send>;

pub enum Message {
    Wake,
    Now(Job),
    /// Waits until all that is in the spool is stored.
    AfterSpool(Job),
}

#[derive(Clone)]
pub struct Mailbox(pub mpsc::Sender<Message>);

fn job<T: Send + 'static>(
    work: impl FnOnce(&mut Pipeline) -> Result<T> + Send + 'static,
    done: oneshot::Sender<T>,
) -> Job {
    Box::new(move |pipeline| {
        work(pipeline).map(|answer| Box::new(move || drop(done.send(answer))) as Box<dyn FnOnce()>)
    })
}

impl Mailbox {
    pub fn wake(&self) {
        let _ = self.0.send(Message::Wake);
    }

    /// The answer comes after the commit. If the store fails, none comes.
    pub fn run<T: Send + 'static>(
        &self,
        when: fn(Job) -> Message,
        work: impl FnOnce(&mut Pipeline) -> Result<T> + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (done, answer) = oneshot::channel();
        let _ = self.0.send(when(job(work, done)));
        answer
    }

    pub fn write(&self, (change, done): WriteJob) {
        let _ = self.0.send(Message::Now(job(|pipeline| change(&mut pipeline.writer), done)));
    }
}

impl server::Intake for Mailbox {
    fn event(&self, posted: server::Posted) -> oneshot::Receiver<Result<Option<Stored>, String>> {
        self.run(Message::Now, |pipeline| pipeline.take_posted(posted))
    }

    fn native(&self, delivery: Delivery) -> oneshot::Receiver<()> {
        self.run(Message::Now, |pipeline| pipeline.take_native(delivery))
    }
}

pub struct Engine {
    daemon: Arc<Daemon>,
    settings: Settings,
    /// `None` after a failure: whatever it remembered was not committed.
    pipeline: Option<Pipeline>,
    /// The cursors and the rest of the daemon have yet to follow the settings.
    unannounced: bool,
    intake: SpoolIntake,
    /// Jobs that wait for the next listing of the spool, and those that wait for the current one to be stored.
    unlisted: Vec<Job>,
    listed: Vec<Job>,
    own_files: OwnFiles,
    reserve: Reserve,
    /// It has the resource limits of the hook that started it. The next hook may start one without them.
    confined: bool,
    /// The wall clock and the uptime at the start.
    started: (Nanos, Duration),
    retention_due: Instant,
}

impl Engine {
    pub fn start(daemon: Arc<Daemon>, own_files: OwnFiles, detached: bool) -> Result<Engine> {
        let mut engine = Engine {
            settings: Settings::new(&daemon.home, !detached),
            intake: SpoolIntake::new(&daemon.home),
            reserve: Reserve::beside(&daemon.home.store_file()),
            daemon,
            pipeline: None,
            unannounced: true,
            unlisted: Vec::new(),
            listed: Vec::new(),
            own_files,
            confined: detached && platform::is_confined(),
            started: (time::now(), platform::uptime()),
            retention_due: Instant::now(),
        };
        match engine.prepare() {
            Err(error) if error.is::<TooNew>() => return Err(error),
            Err(error) => {
                engine.daemon.config.send_replace(engine.settings.config.clone());
                engine.fail(&error);
            }
            Ok(pipeline) => engine.pipeline = Some(pipeline),
        }
        Ok(engine)
    }

    pub fn run(mut self, inbox: mpsc::Receiver<Message>) {
        let mut wait = Duration::ZERO;
        while self.daemon.ending.borrow().is_none() {
            let first = inbox.recv_timeout(wait).ok();
            if matches!(first, Some(Message::Wake)) && !wait.is_zero() {
                std::thread::sleep(GATHER);
            }
            if let Some(ending) = self.own_files.reason_to_end() {
                self.daemon.end(ending);
                break;
            }
            let mut jobs = Vec::new();
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Wake => {}
                    Message::Now(job) => jobs.push(job),
                    Message::AfterSpool(job) => self.unlisted.push(job),
                }
            }
            let step = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.step(jobs)));
            wait = step
                .unwrap_or_else(|_| Err(anyhow::anyhow!("an internal fault")))
                .unwrap_or_else(|error| self.fail(&error));
        }
        // So that the one file is the whole store, for whoever copies it.
        let _ = self.pipeline.map(|pipeline| pipeline.writer.checkpoint());
    }

    /// Opens the store if need be, and brings everything in line with the config.
    fn prepare(&mut self) -> Result<Pipeline> {
        let Daemon { home, installation, .. } = &*self.daemon;
        if self.settings.refresh() {
            (self.unannounced, self.retention_due) = (true, Instant::now());
            let error = self.settings.error.clone();
            error.iter().for_each(|error| {
                log::write(
                    &home.log_file(),
                    &format!("exports are stopped until the config is mended: {error}"),
                )
            });
            let exporter = self.settings.environment_exporter.clone();
            self.daemon.state.send_modify(|state| {
                (state.config_error, state.environment_exporter) = (error, exporter)
            });
        }
        let config = &self.settings.config;
        let mut pipeline = match self.pipeline.take() {
            Some(pipeline) if !self.unannounced => return Ok(pipeline),
            Some(pipeline) => Pipeline::new(pipeline.writer, config, installation)?,
            None => {
                let writer = Writer::open(&home.store_file())?;
                self.own_files.note_store();
                self.intake.recover(&writer)?;
                Pipeline::new(writer, config, installation)?
            }
        };
        if self.unannounced {
            let writer = &mut pipeline.writer;
            writer.begin()?;
            // An exporter that arrives with a typo starts when it was added, not when the typo is mended.
            let since = writer
                .note(BROKEN_SINCE)?
                .and_then(|id| Some(i64::from_be_bytes(id.try_into().ok()?)))
                .unwrap_or(writer.newest_id());
            if self.settings.error.is_none() {
                writer.set_streams(&export::streams(config), since)?;
                writer.set_note(BROKEN_SINCE, &[])?;
            } else {
                writer.set_note(BROKEN_SINCE, &since.to_be_bytes())?;
            }
            pipeline.seal_saved_paths()?;
            pipeline.commit()?;
            self.daemon.store.set_prices(Prices::with_overrides(&config.prices));
            self.daemon.config.send_replace(config.clone());
            self.unannounced = false;
        }
        Ok(pipeline)
    }

    /// One transaction. Gives how long to sleep if no message comes.
    fn step(&mut self, mut jobs: Vec<Job>) -> Result<Duration> {
        let mut pipeline = self.prepare()?;
        if self.intake.is_drained() {
            self.intake.list()?;
            self.listed.append(&mut self.unlisted);
        }
        let max_size = self.settings.config.store.max_size.as_u64();
        let space = WorkingSpace::measure(&self.daemon.home.store_file(), max_size);
        pipeline.writer.fit_log_to(space)?;
        pipeline.writer.begin()?;
        self.intake.take_some(&mut pipeline, space)?;
        if self.intake.is_drained() {
            // Not by the present time: a hook that came before a deadline may not have been listed yet.
            pipeline.settle_due(self.intake.listed_at)?;
            jobs.append(&mut self.listed);
        }
        let answers = jobs.into_iter().map(|job| job(&mut pipeline)).collect::<Result<Vec<_>>>()?;
        if pipeline.commit()? {
            self.daemon.store.announce();
            let is_oversize = pipeline.writer.size()? > max_size;
            let delay = if is_oversize { Duration::ZERO } else { Duration::from_secs(1) };
            self.retention_due = self.retention_due.min(Instant::now() + delay);
        }
        self.intake.release()?;
        self.daemon.state.send_modify(|state| {
            state.store_error = None;
            state.transcript_out_of_reach =
                pipeline.transcript_out_of_reach.or(state.transcript_out_of_reach);
            if self.intake.is_drained() {
                state.forbidden_payloads = self.intake.forbidden;
            }
        });
        answers.into_iter().for_each(|answer| answer());
        self.retain(&mut pipeline.writer)?;
        let settling =
            pipeline.writer.next_due()?.map_or(HOUR, |due| due.saturating_sub(time::now()));
        self.pipeline = Some(pipeline);
        let busy = !self.intake.is_drained() || !self.unlisted.is_empty();
        if !busy {
            self.reserve.keep(max_size);
        }
        Ok(if busy {
            Duration::ZERO
        } else {
            time::duration(settling)
                .min(self.retention_due.saturating_duration_since(Instant::now()))
        })
    }

    fn retain(&mut self, writer: &mut Writer) -> Result<()> {
        if Instant::now() < self.retention_due {
            return Ok(());
        }
        let limits = &self.settings.config.store;
        let max_age = time::span(limits.max_age);
        // A clock that is set far ahead must not make everything look old.
        let now = time::now().min(self.started.0 + time::span(platform::uptime() - self.started.1));
        // The limits in a broken config are unknown, and what is removed does not come back.
        if self.settings.error.is_some()
            || !writer.retain(now.saturating_sub(max_age), limits.max_size.as_u64())?
        {
            let pause =
                if writer.owes_checkpoint { SECOND } else { (max_age / 10).clamp(SECOND, HOUR) };
            self.retention_due = Instant::now() + time::duration(pause);
        }
        Ok(())
    }

    /// Reports a failed transaction. The spool still has its files, and those who waited for it get no answer.
    fn fail(&mut self, error: &anyhow::Error) -> Duration {
        let (home, message) = (&self.daemon.home, format!("{error:#}"));
        self.pipeline = None;
        self.intake.forget_listing();
        // What waited for the old listing now waits for the next one.
        self.unlisted.append(&mut self.listed);
        if store::is_corrupt(error)
            && let Ok(aside) = store::set_aside::move_away(&home.store_file())
        {
            log::write(
                &home.log_file(),
                &format!(
                    "the store is corrupt ({message}); it was moved to {} and a new one begun",
                    aside.display()
                ),
            );
            self.own_files.note_store();
            self.daemon.store.forget_readers();
            self.unannounced = true;
            return Duration::ZERO;
        }
        if self.reserve.release_if_needed() {
            return Duration::ZERO;
        }
        if self.daemon.state.borrow().store_error.as_ref() != Some(&message) {
            log::write(
                &home.log_file(),
                &format!("cannot store events, which wait in the spool: {message}"),
            );
            self.daemon.state.send_modify(|state| state.store_error = Some(message));
        }
        if self.confined {
            self.daemon.end(Ending::Stopped);
        }
        self.unlisted.clear();
        RETRY
    }
}

//! Runs the one thread that writes the store. It sleeps until a message or a deadline, and then
//! does one transaction.
//!
//! Spool files are deleted, and messages answered, only after their transaction is committed. A
//! failed transaction leaves the spool as it was, and is tried again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::intake::SpoolIntake;
use super::messages::{Answer, Message};
use super::own_files::OwnFiles;
use super::pipeline::Pipeline;
use super::retention::Retention;
use super::settings::Settings;
use super::shared::{Daemon, Ending};
use crate::enrich::session::Deadline;
use crate::model::record::time::{self, HOUR};
use crate::otlp::export;
use crate::store::{self, Change, Reserve, TooNew, WorkingSpace, Writer};
use crate::system::config::Prices;
use crate::system::platform;

/// Hooks come in bursts, and one commit for several costs the machine less.
const GATHER: Duration = Duration::from_millis(8);
/// After this long without a message, the writer does what can wait.
const QUIET: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// Holds the last record's id from before the config broke.
const BROKEN_SINCE: &str = "config broken since";

pub struct WriterLoop {
    daemon: Arc<Daemon>,
    settings: Settings,
    /// `None` after a failure: whatever it remembered was not committed.
    pipeline: Option<Pipeline>,
    /// The cursors and the rest of the daemon have yet to follow the settings.
    has_new_settings: bool,
    intake: SpoolIntake,
    /// Messages that wait for the next listing of the spool.
    unlisted: Vec<Message>,
    /// Those that wait for the present listing to be stored.
    listed: Vec<Message>,
    own_files: OwnFiles,
    reserve: Reserve,
    /// It has the resource limits of the hook that started it. The next hook may start one without
    /// them.
    is_confined: bool,
    retention: Retention,
    spare_saved: Instant,
    /// The store may hold bytes of what was forgotten, by this daemon or by an earlier one.
    may_owe_rewrite: bool,
}

impl WriterLoop {
    pub fn start(daemon: Arc<Daemon>, own_files: OwnFiles, detached: bool) -> Result<WriterLoop> {
        let mut new = WriterLoop {
            settings: Settings::new(&daemon.home, !detached),
            intake: SpoolIntake::new(&daemon.home),
            reserve: Reserve::beside(&daemon.home.store_file()),
            daemon,
            pipeline: None,
            has_new_settings: true,
            unlisted: Vec::new(),
            listed: Vec::new(),
            own_files,
            is_confined: detached && platform::is_confined(),
            retention: Retention::new(),
            spare_saved: Instant::now(),
            may_owe_rewrite: true,
        };
        match new.prepare() {
            Err(error) if error.is::<TooNew>() => return Err(error),
            Err(error) => {
                new.daemon.config.send_replace(new.settings.config.clone());
                // A repair can take long, and is left to the first step, when commands are answered.
                if !store::is_corrupt(&error) {
                    new.fail(&error);
                }
            }
            Ok(pipeline) => new.pipeline = Some(pipeline),
        }
        Ok(new)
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
            let mut messages = Vec::new();
            for message in first.into_iter().chain(inbox.try_iter()) {
                if message.follows_spool() {
                    self.unlisted.push(message)
                } else {
                    messages.push(message)
                }
            }
            wait = match catch_unwind(AssertUnwindSafe(|| self.step(messages))) {
                Ok(Ok(wait)) => wait,
                Ok(Err(error)) => self.fail(&error),
                Err(_) => self.fail(&anyhow!("an internal fault")),
            };
        }
        // This makes the one file the whole store, for whoever copies it.
        if let Some(pipeline) = &self.pipeline {
            let _ = pipeline.writer.checkpoint();
            if self.own_files.reason_to_end().is_none() {
                self.save_spare(&pipeline.writer);
            }
        }
    }

    /// Opens the store if need be, and brings everything in line with the config.
    fn prepare(&mut self) -> Result<Pipeline> {
        if self.settings.refresh() {
            self.note_new_settings();
        }
        let writer = match self.pipeline.take() {
            Some(pipeline) if !self.has_new_settings => return Ok(pipeline),
            Some(pipeline) => pipeline.writer,
            None => {
                let writer = Writer::open(&self.daemon.home.store_file())?;
                self.own_files.note_store();
                self.intake.recover(&writer)?;
                self.retention.attach(&writer)?;
                writer
            }
        };
        let mut pipeline = Pipeline::new(
            &self.daemon.home,
            writer,
            &self.settings.config,
            &self.daemon.installation,
        )?;
        if self.has_new_settings {
            self.apply_settings(&mut pipeline)?;
            self.has_new_settings = false;
        }
        Ok(pipeline)
    }

    fn note_new_settings(&mut self) {
        self.has_new_settings = true;
        self.retention.run_within(Duration::ZERO);
        if let Some(error) = &self.settings.error {
            tracing::warn!("exports are stopped until the config is mended: {error}");
        }
        self.daemon.state.send_modify(|state| {
            state.config_error = self.settings.error.clone();
            state.lacks_capture_rules = self.settings.lacks_capture_rules;
            state.environment_exporter = self.settings.environment_exporter.clone();
        });
    }

    fn apply_settings(&self, pipeline: &mut Pipeline) -> Result<()> {
        let config = &self.settings.config;
        let writer = &mut pipeline.writer;
        writer.begin()?;
        // An exporter that arrives with a typo starts when it was added, not when the typo is
        // mended.
        let noted = writer.note(BROKEN_SINCE)?.and_then(|bytes| bytes.try_into().ok());
        let since = noted.map_or(writer.newest_id(), i64::from_be_bytes);
        if self.settings.error.is_none() {
            writer.set_streams(&export::streams(config), since)?;
            export::sampling::begin(writer, &self.daemon.home, config)?;
            writer.set_note(BROKEN_SINCE, &[])?;
        } else {
            writer.set_note(BROKEN_SINCE, &since.to_be_bytes())?;
        }
        pipeline.seal_saved_paths()?;
        pipeline.commit()?;
        self.save_spare(&pipeline.writer);
        self.daemon.store.set_prices(Prices::with_overrides(&config.prices));
        self.daemon.config.send_replace(config.clone());
        Ok(())
    }

    /// The store works without the copy, so a full disk must not stop it here.
    fn save_spare(&self, writer: &Writer) {
        if let Err(error) = writer.save_spare(&self.daemon.home.store_file()) {
            tracing::warn!("cannot save the store's spare rows: {error:#}");
        }
    }

    fn max_size(&self) -> u64 {
        self.settings.config.store.max_size.as_u64()
    }

    /// Does one transaction and what follows it. Gives how long to sleep if no message comes.
    fn step(&mut self, mut messages: Vec<Message>) -> Result<Duration> {
        let mut pipeline = self.prepare()?;
        if self.settings.lacks_capture_rules {
            // Payloads stay in the spool, and senders that get no answer are told to try again.
            self.intake.set_listing_aside();
            self.listed.append(&mut self.unlisted);
            messages.retain(|it| !matches!(it, Message::Posted(..) | Message::Native(..)));
        } else if self.intake.is_drained() {
            self.intake.list()?;
            self.listed.append(&mut self.unlisted);
        }
        let mut answers = self.transact(&mut pipeline, messages)?;
        self.intake.release()?;
        self.tend_files(&mut pipeline.writer, &mut answers)?;
        self.daemon.state.send_modify(|state| {
            state.store_error = None;
            state.transcript_out_of_reach =
                pipeline.transcript_out_of_reach.or(state.transcript_out_of_reach);
            if self.intake.is_drained() {
                state.forbidden_payloads = self.intake.forbidden();
            }
        });
        answers.into_iter().for_each(Answer::send);
        let store_file = self.daemon.home.store_file();
        self.retention.run_if_due(&mut pipeline.writer, &self.settings, &store_file)?;
        let deadline = pipeline.next_deadline().filter(|_| !self.settings.lacks_capture_rules);
        let until_settling = match deadline {
            Some(Deadline::Now) => Duration::ZERO,
            Some(Deadline::At(due)) => time::duration(due.saturating_sub(time::now())),
            None => time::duration(HOUR),
        };
        let until_work = if pipeline.writer.has_ids_to_index() {
            until_settling.min(QUIET)
        } else {
            until_settling
        };
        self.pipeline = Some(pipeline);
        if !self.intake.is_drained() || !self.unlisted.is_empty() {
            return Ok(Duration::ZERO);
        }
        if !self.intake.has_caught_up() {
            return Ok(QUIET);
        }
        self.reserve.keep(self.max_size());
        Ok(until_work.min(self.retention.time_left()))
    }

    fn transact(
        &mut self,
        pipeline: &mut Pipeline,
        mut messages: Vec<Message>,
    ) -> Result<Vec<Answer>> {
        let space = WorkingSpace::measure(&self.daemon.home.store_file(), self.max_size());
        pipeline.writer.fit_log_to(space)?;
        let is_quiet = messages.is_empty() && self.listed.is_empty() && self.intake.is_drained();
        if messages.iter().any(|it| matches!(it, Message::Change(Change::Acknowledge { .. }, _))) {
            // What has been sent may now go.
            self.retention.run_within(Duration::from_secs(1));
        }
        let mut answers = Vec::new();
        if self.intake.is_drained() {
            messages = note_caught_up_exporters(&mut pipeline.writer, messages, &mut answers)?;
        }
        pipeline.writer.begin()?;
        pipeline.writer.index_ids(is_quiet, space)?;
        self.intake.take_some(pipeline, space)?;
        if self.intake.has_caught_up() {
            // A hook that came before a deadline may not have been listed yet, so the listing's
            // time counts.
            pipeline.settle_due(self.intake.listed_at)?;
            messages.append(&mut self.listed);
        }
        for message in messages {
            answers.push(pipeline.carry_out(message)?);
        }
        if pipeline.commit()? {
            self.daemon.store.announce();
            let is_oversize = pipeline.writer.size()? > self.max_size();
            let delay = if is_oversize { Duration::ZERO } else { Duration::from_secs(1) };
            self.retention.run_within(delay);
        }
        Ok(answers)
    }

    /// Does what the answers still need once their transaction is committed.
    fn tend_files(&mut self, writer: &mut Writer, answers: &mut [Answer]) -> Result<()> {
        if answers.iter().any(|answer| matches!(answer, Answer::Forgotten(..))) {
            // This restarts the exporters, which may have read a batch already.
            self.daemon.config.send_modify(|_| {});
            self.intake.empty_trash_now();
            self.may_owe_rewrite = true;
        }
        self.rewrite_store(writer);
        let mut wants_spare = self.spare_saved.elapsed() > time::duration(HOUR);
        for answer in answers {
            wants_spare |= matches!(answer, Answer::Forgotten(..));
            if let Answer::Checkpointed(_, is_done) = answer {
                *is_done = writer.checkpoint()?;
                wants_spare = true;
            }
        }
        if wants_spare {
            self.save_spare(writer);
            self.spare_saved = Instant::now();
        }
        Ok(())
    }

    /// A failure must not stop capture. The next `forget`, or the next daemon, tries again.
    fn rewrite_store(&mut self, writer: &mut Writer) {
        if std::mem::take(&mut self.may_owe_rewrite) {
            let error = writer.rewrite_if_owed().err().map(|error| format!("{error:#}"));
            self.daemon.state.send_modify(|state| state.rewrite_error = error);
        }
    }

    /// Reports a failed transaction, and gives how long to wait. Those who waited for it get no
    /// answer.
    fn fail(&mut self, error: &anyhow::Error) -> Duration {
        let mut message = format!("{error:#}");
        self.pipeline = None;
        self.intake.forget_listing();
        // What waited for the old listing now waits for the next one.
        self.unlisted.append(&mut self.listed);
        if store::is_corrupt(error) {
            match store::salvage::replace(&self.daemon.home.store_file()) {
                Ok(aside) => {
                    let aside = aside.display();
                    tracing::error!("the store was damaged ({message}); the old file is {aside}");
                    self.own_files.note_store();
                    self.daemon.store.forget_readers();
                    self.has_new_settings = true;
                    return Duration::ZERO;
                }
                Err(cause) => message = format!("the store is damaged ({message}): {cause:#}"),
            }
        }
        if self.reserve.release_if_needed() {
            return Duration::ZERO;
        }
        if self.daemon.state.borrow().store_error.as_ref() != Some(&message) {
            tracing::error!("cannot store events, which wait in the spool: {message}");
            self.daemon.state.send_modify(|state| state.store_error = Some(message));
        }
        if self.is_confined {
            self.daemon.end(Ending::Stopped);
        }
        self.unlisted.clear();
        RETRY
    }
}

/// Commits the acknowledgements that need no sync, and gives the other messages.
fn note_caught_up_exporters(
    writer: &mut Writer,
    messages: Vec<Message>,
    answers: &mut Vec<Answer>,
) -> Result<Vec<Message>> {
    let mut others = Vec::new();
    for message in messages {
        match message {
            Message::Change(change, reply) if writer.only_catches_up(&change)? => {
                writer.apply_unsynced(change)?;
                answers.push(Answer::Done(reply));
            }
            other => others.push(other),
        }
    }
    Ok(others)
}

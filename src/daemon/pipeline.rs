//! Does the work inside a transaction: events go through their sessions, and what settles is
//! stored.
//!
//! Every payload is counted as received, and again as stored or dropped, unless it still waits in
//! a session. After a failed transaction the pipeline must be dropped, since it remembers what was
//! not committed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::live_session::LiveSession;
use super::messages::{Answer, Message, PostedOutcome};
use super::sessions::{Sessions, new_session};
use super::setups::{self, Inspector};
use crate::agents::kit::install::InstallRecord;
use crate::agents::{self, Agent, Arrival, Decoded, UserFolders};
use crate::enrich::classify::Classifier;
use crate::enrich::session::{Deadline, Output};
use crate::insight::capture::{Folders, Rules};
use crate::model::derived_ids::closing_id;
use crate::model::dropped::Dropped;
use crate::model::event::{Event, Learned, MissingIds, Note};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Content, EventId, Field, Record, Tags, event_type};
use crate::model::summary;
use crate::otlp::export::metrics::Totals;
use crate::otlp::gateway::Cumulative;
use crate::server::Posted;
use crate::store::{Appended, Counter, Forgotten, Kind, SessionName, Writer};
use crate::system::config::{Config, Installation, Prices};
use crate::system::home::Home;
use crate::system::platform::Container;
use crate::system::seal::Seal;

/// Where a payload came from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// A hook, which may have run in another container.
    Spool(Option<Container>),
    /// A sender that waits for the payload's record.
    Http,
}

impl Origin {
    fn shares_our_folders(self) -> bool {
        matches!(self, Origin::Spool(its) if its.is_none() || its == Container::current())
    }
}

pub struct Pipeline {
    home: Home,
    pub writer: Writer,
    pub classifier: Arc<Classifier>,
    pub config: Arc<Config>,
    pub sessions: Sessions,
    pub rules: Rules,
    pub folders: Folders,
    pub seal: Seal,
    /// When the oldest native telemetry came that waits for its session's folder.
    pub unplaced_since: Option<Nanos>,
    /// The tags of the config, redacted.
    tags: Tags,
    prices: Prices,
    pub totals: Totals,
    pub forgotten: Forgotten,
    /// The totals of native metrics, once any have come.
    pub cumulative: Option<Cumulative>,
    /// This transaction has stored something that readers should hear of.
    pub has_news: bool,
    /// When a transcript was last another user's, or in another container.
    pub transcript_out_of_reach: Option<Nanos>,
}

impl Pipeline {
    pub fn new(
        home: &Home,
        writer: Writer,
        config: &Arc<Config>,
        installation: &Installation,
    ) -> Result<Self> {
        let key = &installation.fingerprint_key;
        let classifier = agents::classifier(config, key);
        Ok(Pipeline {
            home: home.clone(),
            tags: classifier.privacy.clean_tags(&config.identity.resource_attributes),
            totals: Totals::load(&writer)?,
            forgotten: writer.forgotten()?,
            sessions: Sessions::new(&writer, config.store.content, Seal::new(key))?,
            rules: Rules::new(&config.capture, home),
            folders: Folders::default(),
            seal: Seal::new(key),
            unplaced_since: writer.unplaced_since()?,
            writer,
            classifier: Arc::new(classifier),
            config: config.clone(),
            prices: Prices::with_overrides(&config.prices),
            cumulative: None,
            has_news: false,
            transcript_out_of_reach: None,
        })
    }

    pub fn carry_out(&mut self, message: Message) -> Result<Answer> {
        Ok(match message {
            Message::Wake => Answer::None,
            Message::Sync(reply) => Answer::Done(reply),
            Message::Refresh(name, reply) => {
                self.refresh(&name)?;
                Answer::Done(reply)
            }
            Message::Checkpoint(reply) => Answer::Checkpointed(reply, false),
            Message::Posted(posted, reply) => Answer::Posted(reply, self.take_posted(&posted)?),
            Message::Native(deliveries, reply) => {
                deliveries.into_iter().try_for_each(|delivery| self.admit_native(delivery))?;
                Answer::Done(reply)
            }
            Message::Change(change, reply) => {
                self.writer.apply(change)?;
                Answer::Done(reply)
            }
            Message::Revise(revision, reply) => {
                self.has_news = true;
                Answer::Added(reply, self.writer.revise(revision)?)
            }
            Message::Forget(subject, reply) => Answer::Forgotten(reply, self.forget(&subject)?),
            Message::Append { records, note, reply } => {
                if let Some((name, text)) = note {
                    self.writer.set_note(&name, text.as_bytes())?;
                }
                let mut added = 0;
                for mut record in records {
                    added += usize::from(self.store(&mut record)? == Appended::New);
                }
                Answer::Added(reply, added)
            }
            Message::AwaitedEvidence { only, reply } => {
                Answer::Until(reply, self.awaits_evidence_until(only.as_deref())?)
            }
            Message::Flush { close_open_calls, only, reply } => {
                self.flush(close_open_calls, only.as_deref())?;
                Answer::Done(reply)
            }
        })
    }

    pub fn take(&mut self, mut decoded: Decoded, origin: Origin) -> Result<()> {
        let note = decoded.sent.event.note_mut();
        if note.event_type != event_type::CANARY {
            self.writer.count(Counter::PayloadsReceived, 1);
        }
        if matches!(&*note.event_type, event_type::CANARY | event_type::UNPARSED) {
            self.strip_unjudged(note);
            return self.store(&mut decoded.sent.event.into()).map(drop);
        }
        let place = &mut note.place;
        if let Some(thread) = place.subagent.as_ref().filter(|_| place.session.is_none()) {
            place.session.update(self.writer.session_of_thread(thread)?.as_deref());
        }
        if let Some(parent) = &decoded.parent_thread {
            place.session.update(self.writer.session_of_thread(parent)?.as_deref());
        }
        let is_local = matches!(origin, Origin::Spool(_));
        let admission = self.admit(place, decoded.folder.as_ref(), is_local)?;
        match agents::named(place.agent_tool.or_empty()) {
            _ if !admission.is_kept => {
                self.writer.count(Counter::PayloadsDropped(Dropped::Excluded), 1)
            }
            // A hook that ran during `forget` must not leave its text in a session's state.
            _ if self.forgotten.covers_place(place) => {
                self.writer.count(Counter::PayloadsDropped(Dropped::Forgotten), 1)
            }
            // A limit is the account's, and a redraw is no sign that its session is at work.
            _ if note.event_type == event_type::PLAN_LIMIT => {
                place.session = None;
                self.store(&mut decoded.sent.event.into())?;
            }
            Some(agent) => self.hand_to_session(agent, decoded, origin)?,
            None => _ = self.store(&mut decoded.sent.event.into())?,
        }
        admission.newly_placed.iter().try_for_each(|thread| self.release_native_of(thread))
    }

    fn hand_to_session(
        &mut self,
        agent: &'static Agent,
        decoded: Decoded,
        origin: Origin,
    ) -> Result<()> {
        let Decoded { mut sent, history, folder, .. } = decoded;
        let folder = folder.filter(|_| origin.shares_our_folders());
        match (&mut sent.event, &folder) {
            (Event::SessionStarted(start, _), Some(folder))
                if setups::is_worth_inspecting(start) =>
            {
                self.inspect_setup(agent, start, Path::new(&folder.path))?
            }
            (Event::CallStarted(call, start), _) => {
                start.id_was_closed =
                    self.writer.was_closed_before(call.closing_id(), call.note.place.time)?;
                start.is_question = agent.tools.questions.contains(&call.tool.name.or_empty());
            }
            _ => {}
        }
        let unsettled = sent.event.clone();
        let place = unsettled.place();
        let history = history.filter(|_| place.session.is_some());
        let survived = self.with_session(&SessionName::at(place), |live, classifier| {
            live.tick(classifier, place.time);
            let lacks_ids = matches!(sent.missing_ids, MissingIds::All(_));
            if lacks_ids && history.is_some() {
                live.expect_transcript();
            }
            if live.session.needs_transcripts_before(&sent.event) {
                live.catch_up(classifier, place.time);
            }
            live.session.observe(sent);
            // Before the first turn, a transcript does not exist or holds only history.
            let is_in_turn = lacks_ids || place.turn.is_some() || live.session.makes_turn_ids();
            match (origin, history) {
                (Origin::Spool(container), Some(path)) if is_in_turn => {
                    live.follow_named(classifier, &path, container, place);
                }
                (Origin::Spool(_), _) => {}
                (Origin::Http, _) => live.session.release_all_notices(),
            }
        })?;
        if let Some(folder) = folder.filter(|_| unsettled.call().is_some()) {
            let sealed = self.seal.encrypt(folder.path.as_bytes())?;
            self.writer.add_folder(&SessionName::at(place), &sealed)?;
        }
        if !survived {
            self.store(&mut unsettled.into())?;
        }
        Ok(())
    }

    fn inspect_setup(&mut self, agent: &'static Agent, start: &mut Note, cwd: &Path) -> Result<()> {
        // Everything would seem to have been removed from a folder that is gone.
        if !cwd.is_absolute() || !cwd.is_dir() {
            return Ok(());
        }
        let folders = UserFolders::as_installed(&InstallRecord::load(&self.home));
        let inspector = Inspector { agent, classifier: &self.classifier, folders };
        match inspector.inspect(&self.writer, start, cwd)? {
            Some(mut mark) => self.store(&mut mark).map(drop),
            None => Ok(()),
        }
    }

    fn take_posted(&mut self, posted: &Posted) -> Result<PostedOutcome> {
        let arrival =
            Arrival { id: EventId::fresh(time::now()), header: &posted.header, remote: true };
        let mut decoded = match agents::decode_value(&self.classifier, &posted.payload, &arrival) {
            Ok(decoded) => decoded,
            Err(cause) => return Ok(Err(cause)),
        };
        let event = &mut decoded.sent.event;
        event.note_mut().details.set_some(Field::Cut, posted.cut.then_some(true));
        let event_id = event.note().event_id.unwrap_or(arrival.id);
        let closes_call = matches!(event, Event::CallEnded(..));
        let stored_before = self.writer.newest_id();
        self.writer.count(Counter::HttpPayloads, 1);
        self.take(decoded, Origin::Http)?;
        if closes_call {
            // The call's record has another event id than its payload if its `tool_use_id` was used
            // before.
            let stored_now = (self.writer.newest_id() - stored_before) as usize;
            let new_calls =
                self.writer.after_while(stored_before, &[Kind::Call], stored_now, |_, _| true)?;
            let own = new_calls.rows.into_iter().rfind(|row| closing_id(&row.record) == event_id);
            if own.is_some() {
                return Ok(Ok(own));
            }
        }
        self.writer.by_event_id(event_id).map(Ok)
    }

    fn refresh(&mut self, name: &SessionName) -> Result<()> {
        if self.sessions.is_open(name) {
            let now = time::now();
            self.with_session(name, |live, classifier| live.follow_all(classifier, now, false))?;
        }
        Ok(())
    }

    pub fn settle_due(&mut self, now: Nanos) -> Result<()> {
        for name in self.sessions.open(|due| due.has_passed(now)) {
            self.with_session(&name, |live, classifier| live.tick(classifier, now))?;
        }
        self.drop_overdue_native(now)
    }

    pub fn next_deadline(&self) -> Option<Deadline> {
        let of_native = self.unplaced_deadline().map(Deadline::At);
        self.sessions.next_deadline().into_iter().chain(of_native).min()
    }

    /// Until when a flush should wait, so that it freezes no record whose evidence is about to
    /// come.
    fn awaits_evidence_until(&mut self, only: Option<&str>) -> Result<Option<Nanos>> {
        let now = time::now();
        let mut until = None;
        for name in self.sessions.open(|_| true) {
            if only.is_none_or(|session_id| session_id == name.session_id) {
                let live = self.sessions.touch(&name, &mut self.writer)?;
                until = until.max(live.session.awaits_evidence_until(now));
            }
        }
        Ok(until)
    }

    /// Settles all sessions, or only one. Notify payloads are stored in any case, since a session
    /// that has nothing else could not be found otherwise.
    fn flush(&mut self, close_open_calls: bool, only: Option<&str>) -> Result<()> {
        let now = time::now();
        for name in self.sessions.open(|_| true) {
            let is_chosen = only.is_none_or(|session_id| session_id == name.session_id);
            self.with_session(&name, |live, classifier| {
                if !is_chosen {
                    return live.session.release_all_notices();
                }
                live.follow_all(classifier, now, true);
                if close_open_calls { live.session.finish(now) } else { live.session.flush(now) }
            })?;
        }
        if close_open_calls && only.is_none() {
            self.drop_native_before(Nanos::MAX)?;
        }
        Ok(())
    }

    /// Lets `work` act on a session, and stores what comes out. Says no if a fault cost the session
    /// its state.
    pub fn with_session(
        &mut self,
        name: &SessionName,
        work: impl FnOnce(&mut LiveSession, &Classifier),
    ) -> Result<bool> {
        let live = self.sessions.touch(name, &mut self.writer)?;
        live.session.forgotten_until = self.forgotten.until_for(&name.session_id);
        let held = live.session.held();
        let survived = catch_unwind(AssertUnwindSafe(|| work(live, &self.classifier))).is_ok();
        if !survived {
            // The same state would fail again on every restart.
            *live = new_session(name);
            self.writer.count(Counter::PayloadsDropped(Dropped::InternalFault), held as i64);
        }
        for trouble in live.troubles.drain(..) {
            self.writer.count(Counter::Transcripts(trouble), 1);
            if trouble.is_out_of_reach() {
                self.transcript_out_of_reach = Some(time::now());
            }
        }
        let outputs = live.session.take_output();
        if outputs.iter().any(|output| matches!(output, Output::TurnEnded { .. })) {
            live.drop_finished_cursors();
        }
        for output in outputs {
            self.take_output(name, output)?;
        }
        Ok(survived)
    }

    fn take_output(&mut self, name: &SessionName, output: Output) -> Result<()> {
        match output {
            Output::Record(record) => self.store_settled(name, record)?,
            Output::TurnEnded { mut summary, opened_by } => {
                let records = self.writer.of_turn(&summary, opened_by)?;
                summary::complete(&mut summary, &records);
                if summary::is_continuation(&summary) {
                    let records = self.writer.of_turn(&summary, None)?;
                    summary::describe_whole_turn(&mut summary, &records);
                }
                self.store_settled(name, summary)?;
            }
            Output::Dropped(reason) => self.writer.count(Counter::PayloadsDropped(reason), 1),
            Output::LateEvidence => self.writer.count(Counter::LateEvidence, 1),
            Output::Thread(thread) => self.writer.add_thread(&thread, &name.session_id)?,
        }
        Ok(())
    }

    fn store_settled(&mut self, name: &SessionName, mut record: Record) -> Result<()> {
        if self.store(&mut record)? == Appended::New {
            self.sessions.touch(name, &mut self.writer)?.session.note_stored(&record);
        }
        Ok(())
    }

    /// Gives a finished record its tags, owners and price, and stores it.
    fn store(&mut self, record: &mut Record) -> Result<Appended> {
        let is_payload = record.was_sent() && record.event_type() != event_type::CANARY;
        if self.forgotten.covers(record) {
            self.writer.count(Counter::PayloadsDropped(Dropped::Forgotten), i64::from(is_payload));
            return Ok(Appended::Duplicate);
        }
        let is_imported = record.has(Field::Imported);
        if self.config.locks("identity.resource_attributes") {
            // A run's own tags would beat the administrator's.
            record.remove(Field::ResourceAttributes);
        }
        if !is_imported {
            self.tags.add_to(record);
        }
        self.config.label(record);
        self.prices.apply(record);
        let appended = self.writer.append(record)?;
        match appended {
            Appended::New if is_payload => {
                self.writer.count(Counter::PayloadsStored, 1);
                let is_unparsed = record.event_type() == event_type::UNPARSED;
                self.writer.count(Counter::Unparsed, i64::from(is_unparsed));
            }
            Appended::Duplicate if is_payload => {
                self.writer.count(Counter::PayloadsDropped(Dropped::Duplicate), 1)
            }
            Appended::New | Appended::Duplicate => {}
        }
        if appended == Appended::New {
            self.has_news = true;
            if !is_imported {
                self.totals.observe(record);
            }
        }
        Ok(appended)
    }

    /// Seals the paths in states that were saved at a higher level.
    pub fn seal_saved_paths(&mut self) -> Result<()> {
        if self.config.store.content > Content::Metadata {
            return Ok(());
        }
        self.writer.overwrite_deleted_bytes(true)?;
        for name in self.writer.sessions_with_plain_paths()? {
            self.sessions.save_anew(&name, &mut self.writer)?;
        }
        self.writer.overwrite_deleted_bytes(false)
    }

    /// Commits, and says whether readers have anything new.
    pub fn commit(&mut self) -> Result<bool> {
        self.sessions.save(&mut self.writer)?;
        self.totals.save(&self.writer)?;
        self.writer.commit()?;
        Ok(std::mem::take(&mut self.has_news))
    }
}

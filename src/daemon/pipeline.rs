//! What happens inside a transaction: observations go through their sessions, and what settles is stored.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use std::sync::Arc;

use anyhow::Result;

use super::live_session::LiveSession;
use super::sealed_paths::PathSeal;
use crate::classify::Classifier;
use crate::event::{self, Evidence, closing_id};
use crate::platform::Container;

use crate::agents::{self, Agent, Arrival, Decoded};
use crate::config::{Config, Installation, Prices};
use crate::export::metrics::Totals;
use crate::gateway::{self, Cumulative, Delivery};
use crate::otlp::Batch;
use crate::record::time::{self, Nanos};
use crate::record::{Content, EventId, Field, Record, Tags, event_type};
use crate::server::Posted;
use crate::session::{Dropped, Output, summary};
use crate::store::{Appended, Kind, Revision, RowKind, SessionName, SessionState, Stored, Writer};

pub struct Pipeline {
    pub writer: Writer,
    pub classifier: Arc<Classifier>,
    config: Arc<Config>,
    /// The tags of the config, redacted.
    tags: Tags,
    prices: Prices,
    path_seal: PathSeal,
    totals: Totals,
    cumulative: Option<Cumulative>,
    /// The sessions that this transaction has touched.
    sessions: HashMap<SessionName, LiveSession>,
    has_news: bool,
    /// When a transcript was last another user's, or in another container.
    pub transcript_out_of_reach: Option<Nanos>,
}

impl Pipeline {
    pub fn new(writer: Writer, config: &Arc<Config>, installation: &Installation) -> Result<Self> {
        let classifier = agents::classifier(config, &installation.fingerprint_key);
        Ok(Pipeline {
            tags: classifier.privacy.clean_tags(&config.identity.resource_attributes),
            totals: Totals::load(&writer)?,
            writer,
            classifier: Arc::new(classifier),
            config: config.clone(),
            prices: Prices::with_overrides(&config.prices),
            path_seal: PathSeal::new(installation),
            cumulative: None,
            sessions: HashMap::new(),
            has_news: false,
            transcript_out_of_reach: None,
        })
    }

    /// Takes one payload. It is counted here, and again once its fate is known.
    pub fn take(
        &mut self,
        decoded: Decoded,
        container: Option<Container>,
        is_awaited: bool,
    ) -> Result<()> {
        let Decoded { mut event, history, .. } = decoded;
        let record = &mut event.record;
        self.writer
            .count("payloads.received", i64::from(record.event_type() != event_type::CANARY));
        let is_supported = agents::named(record.str(Field::AgentTool)).is_some();
        if !is_supported || matches!(record.event_type(), event_type::CANARY | event_type::UNPARSED)
        {
            return self.store(event.record).map(drop);
        }
        if let Some(thread) = record.text(Field::AgentId).filter(|_| !record.has(Field::SessionId))
        {
            record.set_some(Field::SessionId, self.writer.session_of_thread(thread)?);
        }
        if let event::Kind::CallStarted(start) = &mut event.kind {
            start.id_was_closed = self.writer.has_record(closing_id(record))?;
        }
        let unsettled = record.clone();
        let history = history.filter(|_| unsettled.has(Field::SessionId));
        let survived = self.with_session(&SessionName::of(&unsettled), |live, classifier| {
            live.tick(classifier, unsettled.time);
            live.session.observe(event);
            if is_awaited {
                live.session.release_all_notices();
            }
            // Before the first turn, a transcript does not exist or holds only history.
            let is_in_turn = unsettled.has(Field::TurnId) || live.session.makes_turn_ids();
            if let Some(path) = history.filter(|_| is_in_turn) {
                live.follow_named(classifier, &path, container, &unsettled);
            }
        })?;
        if !survived {
            self.store(unsettled)?;
        }
        Ok(())
    }

    /// Takes a payload whose sender waits for its id. Gives no record for one that makes none.
    pub fn take_posted(&mut self, posted: Posted) -> Result<Result<Option<Stored>, String>> {
        let arrival =
            Arrival { id: EventId::fresh(time::now()), header: &posted.header, remote: true };
        let mut decoded = match agents::decode_value(&self.classifier, &posted.payload, &arrival) {
            Ok(decoded) => decoded,
            Err(cause) => return Ok(Err(cause)),
        };
        let record = &mut decoded.event.record;
        record.set_some(Field::Cut, posted.cut.then_some(true));
        let event_id = record.event_id().unwrap_or(arrival.id);
        let closes_call = record.closes_call();
        let stored_before = self.writer.newest_id();
        self.writer.count("http_payloads", 1);
        self.take(decoded, None, true)?;
        if closes_call {
            // The call's record has another event id than its payload if its `tool_use_id` was used
            // before.
            let new_calls =
                self.writer.after(stored_before, &[Kind::Call], usize::MAX >> 1, usize::MAX)?.rows;
            if let Some(own) =
                new_calls.into_iter().rfind(|row| closing_id(&row.record) == event_id)
            {
                return Ok(Ok(Some(own)));
            }
        }
        self.writer.by_event_id(event_id).map(Ok)
    }

    pub fn take_native(
        &mut self,
        Delivery { events, mut batch, received, digest }: Delivery,
    ) -> Result<()> {
        let now = time::now();
        for run in events.chunk_by(|a, b| a.thread == b.thread && a.agent.tool == b.agent.tool) {
            let (agent, thread) = (run[0].agent, run[0].thread.as_str());
            let owner = self.writer.session_of_thread(thread)?;
            let mut place = Record::default();
            place.set(Field::AgentTool, agent.tool);
            place.set(Field::SessionId, owner.as_deref().unwrap_or(thread));
            place.set_some(Field::AgentId, owner.is_some().then_some(thread));
            let mut evidence = vec![Evidence::Version(run[0].version.clone())];
            for event in run {
                place.time = event.time;
                evidence.extend((event.native.read)(&self.classifier, &event.attributes, &place));
            }
            self.classifier.clean(&mut evidence);
            self.with_session(&SessionName::of(&place), |live, classifier| {
                live.follow_all(classifier, now, false);
                live.session.learn_native(evidence, now);
            })?;
        }
        if let Batch::Metrics(metrics) = &mut batch {
            let mut cumulative =
                self.cumulative.take().map_or_else(|| Cumulative::load(&self.writer), Ok)?;
            cumulative.convert(
                metrics,
                digest,
                &gateway::Policy::of(&self.config.gateway),
                &self.writer,
            )?;
            self.cumulative = Some(cumulative);
            batch.retain_resources(|_| true);
        }
        let (signal, kept, mut pieces) = (batch.signal(), batch.items(), Vec::new());
        self.writer.count(&format!("native.{}.received", signal.name()), received as i64);
        self.writer.count(&format!("native.{}.dropped", signal.name()), (received - kept) as i64);
        gateway::in_pieces(batch, &mut pieces);
        for (items, body) in pieces {
            let queued = self.writer.queue_native(signal, items, &body)?;
            self.writer.count(
                &format!(
                    "native.{}.{}",
                    signal.name(),
                    if queued { "queued" } else { "no_exporter" }
                ),
                items as i64,
            );
            self.has_news |= queued;
        }
        Ok(())
    }

    pub fn settle_due(&mut self, now: Nanos) -> Result<()> {
        for name in self.writer.sessions_due(now)? {
            self.with_session(&name, |live, classifier| live.tick(classifier, now))?;
        }
        Ok(())
    }

    /// The sessions that have anything open, those that this transaction has touched included.
    fn open_sessions(&mut self) -> Result<Vec<SessionName>> {
        self.save_sessions()?;
        self.writer.sessions_due(Nanos::MAX)
    }

    /// Until when a flush should wait, so that it freezes no record whose evidence is about to
    /// come.
    pub fn awaits_evidence_until(&mut self, only: Option<&str>) -> Result<Option<Nanos>> {
        let now = time::now();
        let mut until = None;
        for name in self.open_sessions()? {
            if only.is_none_or(|session_id| session_id == name.session_id) {
                self.with_session(&name, |live, _| {
                    until = until.max(live.session.awaits_evidence_until(now))
                })?;
            }
        }
        Ok(until)
    }

    /// Settles all sessions, or only one. Notify payloads are stored in any case, since a session
    /// that has nothing else could not be found otherwise.
    pub fn flush(&mut self, close_open_calls: bool, only: Option<&str>) -> Result<()> {
        let now = time::now();
        for name in self.open_sessions()? {
            let is_chosen = only.is_none_or(|session_id| session_id == name.session_id);
            self.with_session(&name, |live, classifier| {
                if !is_chosen {
                    return live.session.release_all_notices();
                }
                live.follow_all(classifier, now, true);
                if close_open_calls { live.session.finish(now) } else { live.session.flush(now) }
            })?;
        }
        Ok(())
    }

    /// A session whose saved state cannot be read starts anew, and what that state held is counted
    /// as lost.
    fn load_session(&mut self, name: &SessionName) -> Result<LiveSession> {
        let format = agents::named(&name.agent_tool).and_then(Agent::history_format);
        let Some(saved) = self.writer.saved_state(name)? else {
            return Ok(LiveSession::new(format));
        };
        let read = LiveSession::load(format, &saved.json, &self.path_seal);
        let live = self.writer.unless_unreadable(RowKind::SessionState, &name.session_id, read);
        if live.is_none() {
            self.writer.count("payloads.dropped.unreadable_state", saved.held);
        }
        Ok(live.unwrap_or_else(|| LiveSession::new(format)))
    }

    /// Lets `work` act on a session, and stores what comes out. Says no if a fault cost the session its state.
    fn with_session(
        &mut self,
        name: &SessionName,
        work: impl FnOnce(&mut LiveSession, &Classifier),
    ) -> Result<bool> {
        if !self.sessions.contains_key(name) {
            let saved = self.load_session(name)?;
            self.sessions.insert(name.clone(), saved);
        }
        let Some(live) = self.sessions.get_mut(name) else { return Ok(false) };
        let held = live.session.held();
        let survived = catch_unwind(AssertUnwindSafe(|| work(live, &self.classifier))).is_ok();
        if !survived {
            // The same state would fail again on every restart.
            *live =
                LiveSession::new(agents::named(&name.agent_tool).and_then(Agent::history_format));
            self.writer.count("payloads.dropped.internal_fault", held as i64);
        }
        for trouble in live.troubles.drain(..) {
            self.writer.count(&format!("transcripts.{}", <&str>::from(trouble)), 1);
            if trouble.is_out_of_reach() {
                self.transcript_out_of_reach = Some(time::now());
            }
        }
        let outputs = live.session.take_output();
        if outputs.iter().any(|output| matches!(output, Output::TurnEnded { .. })) {
            live.drop_finished_cursors();
        }
        for output in outputs {
            match output {
                Output::Record(record) => self.store_settled(name, record)?,
                Output::TurnEnded { mut summary, opened_by } => {
                    let records = self.writer.of_turn(&summary, opened_by)?;
                    summary::complete(&mut summary, &records);
                    self.store_settled(name, summary)?;
                }
                Output::Dropped(reason) => {
                    let reason = match reason {
                        Dropped::Duplicate => "duplicate",
                        Dropped::Late => "late",
                        Dropped::TitleThread => "title_thread",
                    };
                    self.writer.count(&format!("payloads.dropped.{reason}"), 1)
                }
                Output::LateEvidence => self.writer.count("late_evidence", 1),
                Output::Thread(thread) => self.writer.add_thread(&thread, &name.session_id)?,
            }
        }
        Ok(survived)
    }

    fn store_settled(&mut self, name: &SessionName, mut record: Record) -> Result<()> {
        if self.append(&mut record)?
            && let Some(live) = self.sessions.get_mut(name)
        {
            live.session.note_stored(&record);
        }
        Ok(())
    }

    /// Corrects what an earlier import has stored.
    pub fn revise(&mut self, revision: Revision) -> Result<()> {
        self.has_news = true;
        self.writer.revise(revision)
    }

    /// Stores a finished record, and says whether it was new.
    pub fn store(&mut self, mut record: Record) -> Result<bool> {
        self.append(&mut record)
    }

    fn append(&mut self, record: &mut Record) -> Result<bool> {
        if !record.has(Field::Imported) {
            self.tags.add_to(record);
        }
        self.config.label(record);
        self.prices.apply(record);
        let is_new = matches!(self.writer.append(record)?, Appended::New);
        if record.was_sent() && record.event_type() != event_type::CANARY {
            self.writer
                .count(if is_new { "payloads.stored" } else { "payloads.dropped.duplicate" }, 1);
            self.writer.count(
                "unparsed",
                i64::from(is_new && record.event_type() == event_type::UNPARSED),
            );
        }
        if is_new && !record.has(Field::Imported) {
            self.totals.observe(record);
        }
        self.has_news |= is_new;
        Ok(is_new)
    }

    /// Seals the paths in states that were saved at a higher level, or by version 0.1.1.
    pub fn seal_saved_paths(&mut self) -> Result<()> {
        if self.config.store.content > Content::Metadata {
            return Ok(());
        }
        self.writer.overwrite_deleted_bytes(true)?;
        for name in self.writer.sessions_with_plain_paths()? {
            self.with_session(&name, |_, _| {})?;
            self.save_sessions()?;
        }
        self.writer.overwrite_deleted_bytes(false)
    }

    fn save_sessions(&mut self) -> Result<()> {
        for (name, mut live) in self.sessions.drain() {
            if let Some(check) = live.session.take_changed_check() {
                self.writer.save_check(&name, check)?;
            }
            let state = live.save(self.config.store.content, &self.path_seal)?;
            let saved = SessionState {
                state: &state,
                due: live.session.due().map(Nanos::from),
                held: live.session.held(),
                activity: live.session.activity().into(),
            };
            self.writer.save_session(&name, &saved)?;
        }
        Ok(())
    }

    /// Commits, and says whether readers have anything new.
    pub fn commit(&mut self) -> Result<bool> {
        self.save_sessions()?;

        self.totals.save(&self.writer)?;
        self.writer.commit()?;
        Ok(std::mem::take(&mut self.has_news))
    }
}

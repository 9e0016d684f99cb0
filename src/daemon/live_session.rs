//! Pairs a session with the cursors in its transcripts, since a session itself does no I/O.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::agents::kit::history::{Cursor, Followed, Limits, SavedCursor, Trouble};
use crate::enrich::classify::Classifier;
use crate::enrich::session::{IsForgotten, Session, Transcripts};
use crate::model::event::{Lacks, Learned, Place};
use crate::model::record::Content;
use crate::model::record::time::{self, Nanos, SECOND};
use crate::store::STATE_VERSION;
use crate::system::platform::Container;
use crate::system::seal::Seal;

#[derive(Serialize, Deserialize)]
struct State<S> {
    version: u32,
    session: S,
    cursors: Vec<SavedCursor>,
}

pub struct LiveSession {
    pub session: Session,
    format: Option<&'static dyn Followed>,
    cursors: Vec<Cursor>,
    /// What has gone wrong with its transcripts since this was last emptied.
    pub troubles: Vec<Trouble>,
}

impl LiveSession {
    pub fn new(agent: Option<&Agent>) -> LiveSession {
        let mut session = Session::default();
        session.lacks = agent.map_or(Lacks::NOTHING, |agent| agent.lacks);
        let format = agent.and_then(Agent::followed_format);
        LiveSession { session, format, cursors: Vec::new(), troubles: Vec::new() }
    }

    /// Gives a new session the state that was saved.
    pub fn restore(self, json: &[u8], seal: &Seal) -> Result<LiveSession> {
        let mut state: State<Session> = serde_json::from_slice(json)?;
        ensure!(state.version == STATE_VERSION, "the state has version {}", state.version);
        state.session.lacks = self.session.lacks;
        let mut live = LiveSession { session: state.session, ..self };
        for mut saved in state.cursors {
            unseal_path(seal, &mut saved);
            let format = live.format.context("its agent has no history")?;
            live.cursors.push(Cursor::resume(format, saved)?);
        }
        live.tell_session_of_transcripts();
        Ok(live)
    }

    pub fn save(&self, level: Content, seal: &Seal) -> Result<String> {
        let mut cursors = self.cursors.iter().map(Cursor::save).collect::<Result<Vec<_>, _>>()?;
        if level == Content::Metadata {
            let is_open = self.session.due().is_some();
            for cursor in &mut cursors {
                seal_path(seal, cursor, is_open)?;
            }
        }
        Ok(serde_json::to_string(&State {
            version: STATE_VERSION,
            session: &self.session,
            cursors,
        })?)
    }

    /// Reads on in the transcript that a hook has named for its thread.
    pub fn follow_named(
        &mut self,
        classifier: &Classifier,
        path: &Path,
        container: Option<Container>,
        hook: &Place,
    ) {
        let Some(format) = self.format else { return };
        let subagent = hook.subagent.as_ref();
        let known = self.cursors.iter().position(|cursor| cursor.subagent() == subagent);
        let place = known.unwrap_or(self.cursors.len());
        if known.is_none() {
            self.cursors.push(Cursor::live(format, path.to_owned(), hook));
        }
        let cursor = &mut self.cursors[place];
        // Entering a worktree moves the transcript.
        if !cursor.knows_its_file() || cursor.context.path != path && path.exists() {
            cursor.context.path = path.to_owned();
        }
        cursor.container = container;
        self.follow(place, classifier, hook.time, false);
        if self.session.lacks.subagent_hooks {
            self.follow_subagents(classifier, hook.time);
        }
    }

    /// Tells the session that a hook has named a transcript, which is about to be read.
    pub fn expect_transcript(&mut self) {
        if self.format.is_some() && self.session.transcripts == Transcripts::NoneNamed {
            self.session.transcripts = Transcripts::Named;
        }
    }

    /// Reads on in the subagents' transcripts, those that no hook names included.
    fn follow_subagents(&mut self, classifier: &Classifier, now: Nanos) {
        self.find_subagents();
        for place in 0..self.cursors.len() {
            if self.cursors[place].subagent().is_some() {
                self.follow(place, classifier, now, false);
            }
        }
    }

    fn find_subagents(&mut self) {
        let main = self.cursors.iter().find(|it| it.subagent().is_none() && it.knows_its_file());
        let Some((format, main)) = self.format.zip(main) else { return };
        let mut place = main.context.place.clone();
        let found = format.subagents_beside(&main.context.path, place.session.or_empty());
        for (id, path) in found {
            place.subagent.update(Some(&id));
            match self
                .cursors
                .iter_mut()
                .find(|cursor| cursor.subagent() == place.subagent.as_ref())
            {
                Some(known) => known.context.path = path,
                None => self.cursors.push(Cursor::live(format, path, &place)),
            }
        }
    }

    pub fn follow_all(&mut self, classifier: &Classifier, now: Nanos, must_exist: bool) {
        self.find_subagents();
        for place in 0..self.cursors.len() {
            self.follow(place, classifier, now, must_exist);
        }
    }

    /// Reads what was written up to the session's own clock, so that a backlog replays in its true
    /// order.
    fn follow(&mut self, place: usize, classifier: &Classifier, now: Nanos, must_exist: bool) {
        let is_backlog = time::now() - now >= SECOND;
        let limits = Limits { until: is_backlog.then_some(now + SECOND), must_exist };
        self.read(place, classifier, now, limits);
    }

    /// Reads what was written before a hook, and nothing that followed from it.
    pub fn catch_up(&mut self, classifier: &Classifier, now: Nanos) {
        for place in 0..self.cursors.len() {
            self.read(place, classifier, now, Limits { until: Some(now), must_exist: false });
        }
    }

    fn read(&mut self, place: usize, classifier: &Classifier, now: Nanos, limits: Limits) {
        let troubles = self.cursors[place].follow(classifier, limits, &mut |evidence, _| {
            for item in evidence {
                self.session.learn_from_transcript(item, now);
            }
        });
        self.troubles.extend(troubles);
        self.tell_session_of_transcripts();
    }

    /// Settles what is due, after a last look for its evidence.
    pub fn tick(&mut self, classifier: &Classifier, now: Nanos) {
        if self.session.due().is_some_and(|due| due.has_passed(now)) {
            let is_last_look = self.session.next_deadline().is_some_and(|it| it.has_passed(now));
            // A subagent's first hook can come before its transcript, and the deadline that has
            // passed may be another thread's.
            let is_at_work = self.session.has_running_turn();
            self.find_subagents();
            for place in 0..self.cursors.len() {
                let may_yet_come = is_at_work && self.cursors[place].subagent().is_some();
                self.follow(place, classifier, now, is_last_look && !may_yet_come);
            }
            self.session.tick(now);
        }
    }

    /// The cursors stay, so that nothing is read again. They hold no text.
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.session.forget(is_forgotten);
        for cursor in &mut self.cursors {
            let place = &mut cursor.context.place;
            if is_forgotten(place) {
                place.project = None;
                place.git_branch = None;
            }
        }
    }

    pub fn stop_following(&mut self) {
        self.cursors.clear();
        self.tell_session_of_transcripts();
    }

    /// Drops the cursors of the subagents whose turns have had their summaries.
    pub fn drop_finished_cursors(&mut self) {
        let session = &self.session;
        // A transcript that no hook names would be found again, and read from its start.
        if session.lacks.subagent_hooks {
            return;
        }
        self.cursors
            .retain(|it| it.subagent().is_none_or(|id| session.is_subagent_of_interest(id)));
        self.tell_session_of_transcripts();
    }

    fn tell_session_of_transcripts(&mut self) {
        let main = self.cursors.iter().find(|cursor| cursor.subagent().is_none());
        self.session.transcripts = match main {
            Some(cursor) if cursor.has_moved() => Transcripts::BeingRead,
            _ if self.cursors.is_empty() => Transcripts::NoneNamed,
            _ => Transcripts::Named,
        };
    }
}

/// Takes the path out of a cursor that is about to be saved. Once nothing is open it is dropped,
/// since every hook brings it.
fn seal_path(seal: &Seal, cursor: &mut SavedCursor, is_session_open: bool) -> Result<()> {
    let path = std::mem::take(&mut cursor.path);
    if let Some(path) = path.to_str().filter(|path| is_session_open && !path.is_empty()) {
        cursor.sealed_path = Some(hex::encode(seal.encrypt(path.as_bytes())?));
    }
    Ok(())
}

/// Puts the path back. One that was sealed in another installation is left to the next hook.
fn unseal_path(seal: &Seal, cursor: &mut SavedCursor) {
    if let Some(sealed) = cursor.sealed_path.take() {
        let path = hex::decode(sealed).ok().and_then(|bytes| seal.decrypt_text(bytes));
        cursor.path = path.map(PathBuf::from).unwrap_or_default();
    }
}

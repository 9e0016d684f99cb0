//! Holds what a family's files say against what the store has.
//!
//! Transcripts get deleted, so the store may know more than the files do. An imported record is
//! therefore removed only if it came from a row that was read again and no longer gives it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;

use super::files::Transcript;
use super::replay::{ReadFamily, ReadSession};
use super::thread::Thread;
use super::{Outbox, Summary, captured, overlap, projects};
use crate::model::check::{SessionCheck, Totals, tokens_of, was_cut_off};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Outcome, Record, event_type};
use crate::model::summary;
use crate::store::{Kind, SessionName, Store};
use crate::system::config::{Config, Prices};

pub struct Reconciler<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub prices: &'a Prices,
}

/// What the store has of a family's sessions, and what the files can prove about it.
struct Known {
    stored: HashMap<EventId, Record>,
    row_times: HashMap<Thread, HashSet<Nanos>>,
    untimed: HashSet<Thread>,
    carried_rows: HashSet<(Thread, Nanos)>,
    /// The time of the last row that was read of each session.
    ends: HashMap<String, Nanos>,
    second_hand: HashSet<EventId>,
    guessed_projects: HashSet<String>,
}

impl Known {
    fn load(
        &mut self,
        store: &Store,
        sessions: &BTreeMap<String, ReadSession>,
        name_of: &dyn Fn(&str) -> SessionName,
    ) -> Result<()> {
        // A subagent can have been taken for a session before its parent was known.
        let subagents = Vec::from_iter(self.untimed.iter().filter_map(|it| it.agent_id.clone()));
        self.untimed.extend(subagents.iter().map(|id| Thread::main_of(id)));
        for session_id in sessions.keys().chain(&subagents) {
            for record in store.of_session(&name_of(session_id), &[])? {
                self.stored.extend(record.event_id().map(|id| (id, record)));
            }
        }
        for (session_id, session) in sessions {
            self.set_aside_poorer(session_id, &session.records);
        }
        Ok(())
    }

    fn has_own_file(&self, session_id: &str) -> bool {
        self.row_times.contains_key(&Thread::main_of(session_id))
    }

    fn was_read_again(&self, stored: &Record) -> bool {
        let thread = Thread::of(stored);
        let has_row = self.row_times.get(&thread).is_some_and(|times| times.contains(&stored.time));
        // The source at hand may be one without tokens.
        let is_in_whole_thread = !stored.has_tokens() && self.untimed.contains(&thread);
        stored.has(Field::Imported) && (has_row || is_in_whole_thread)
    }

    /// A prompt comes from one row alone, so even a row carried into another file can disprove it.
    fn is_prompt_of_carried_row(&self, stored: &Record) -> bool {
        let row = (Thread::of(stored), stored.time);
        stored.has(Field::Imported)
            && stored.event_type() == event_type::PROMPT
            && self.carried_rows.contains(&row)
    }

    /// The stored records whose rows were read again and no longer give them.
    fn disproved<'a>(&self, read: impl Iterator<Item = &'a ReadSession>) -> BTreeSet<EventId> {
        let given: HashSet<EventId> =
            read.flat_map(|session| &session.records).filter_map(Record::event_id).collect();
        let is_wrong = |(id, stored): &(&EventId, &Record)| {
            let has_row = self.was_read_again(stored) || self.is_prompt_of_carried_row(stored);
            has_row && !given.contains(id)
        };
        self.stored.iter().filter(is_wrong).map(|(id, _)| *id).collect()
    }

    /// An agent's database can tell a call's outcome, and be gone when only its transcript is left.
    /// What that transcript says must then neither replace nor disprove what is stored.
    fn set_aside_poorer(&mut self, session_id: &str, read: &[Record]) {
        let is_decided =
            |call: &Record| call.closes_call() && call.outcome() != Some(Outcome::Unknown);
        let was_told_more = || {
            self.stored.values().any(|it| {
                it.str(Field::SessionId) == session_id && (is_decided(it) || it.has_tokens())
            })
        };
        let says_little = !read.iter().any(|it| is_decided(it) || it.has_tokens());
        if self.untimed.contains(&Thread::main_of(session_id)) && says_little && was_told_more() {
            self.untimed.retain(|thread| thread.session_id != session_id);
            self.row_times.retain(|thread, _| thread.session_id != session_id);
            self.ends.remove(session_id);
        }
    }

    fn counted_before(&self, session_id: &str, read: &[Record]) -> HashSet<EventId> {
        let requests = || read.iter().filter(|it| it.has_tokens());
        let given: HashSet<EventId> = requests().filter_map(Record::event_id).collect();
        let is_from_elsewhere = |(id, stored): &(&EventId, &Record)| {
            stored.has_tokens() && stored.str(Field::SessionId) == session_id && !given.contains(id)
        };
        let stored = Vec::from_iter(self.stored.iter().filter(is_from_elsewhere).map(|(_, it)| it));
        let is_new = |it: &&Record| it.event_id().is_some_and(|id| !self.stored.contains_key(&id));
        overlap::counted_before(&Vec::from_iter(requests().filter(is_new)), &stored)
    }

    /// A record that is later than all the rows came from a fuller file than those at hand.
    fn can_replace(&self, id: EventId, stored: &Record) -> bool {
        let end = self.ends.get(stored.str(Field::SessionId));
        let is_within_files = end.is_some_and(|end| stored.time <= *end);
        stored.has(Field::Imported)
            && (is_within_files || self.was_read_again(stored))
            && !self.second_hand.contains(&id)
    }
}

impl Reconciler<'_> {
    pub fn reconcile(
        &self,
        read: ReadFamily,
        family: &[Transcript],
        outbox: &mut Outbox,
        summary: &mut Summary,
    ) -> Result<()> {
        let ReadFamily {
            mut sessions,
            row_times,
            untimed,
            carried_rows,
            ends,
            second_hand,
            guessed_projects,
            ..
        } = read;
        let agent_tool = family[0].agent.tool;
        let name_of = |session_id: &str| SessionName {
            session_id: session_id.to_owned(),
            agent_tool: agent_tool.to_owned(),
        };
        let mut known = Known {
            stored: HashMap::new(),
            row_times,
            untimed,
            carried_rows,
            ends,
            second_hand,
            guessed_projects,
        };
        for thread in known.row_times.keys() {
            sessions.entry(thread.session_id.clone()).or_default();
        }
        known.load(self.store, &sessions, &name_of)?;

        for id in known.disproved(sessions.values()) {
            known.stored.remove(&id);
            summary.records_removed += 1;
            outbox.revision.withdrawn.push(id.to_string());
            outbox.send_if_full();
        }

        for (session_id, session) in sessions {
            let mut name = name_of(&session_id);
            let is_captured = known.stored.values().any(|it| is_captured_in(it, &session_id));
            if is_captured {
                let own_files =
                    family.iter().filter(|it| it.head.session_id.as_ref() == Some(&session_id));
                summary.files_already_captured += own_files.count();
            }
            let check = self.reconcile_session(&name, session, &known, outbox, summary)?;
            summary.rows_not_understood += check.unknown_shapes.values().sum::<i64>();
            summary.sessions_that_disagree +=
                usize::from(check.totals.is_some_and(|it| !it.agree()));
            // A check made from a subagent's file alone must not replace that of the whole session.
            if !known.has_own_file(&session_id) && self.store.check_of(&name)?.is_some() {
                continue;
            }
            if session_id.is_empty() {
                // Files that name no session must not replace each other's check.
                name.session_id =
                    EventId::derived(&[&family[0].path.to_string_lossy()]).to_string();
            }
            self.save_check(name, check, is_captured, outbox)?;
        }
        Ok(())
    }

    fn reconcile_session(
        &self,
        name: &SessionName,
        session: ReadSession,
        known: &Known,
        outbox: &mut Outbox,
        summary: &mut Summary,
    ) -> Result<SessionCheck> {
        let ReadSession { records, mut check, stated_tokens } = session;
        let records = self.records_to_store(name, records, known)?;
        let taken: HashSet<EventId> = records.iter().filter_map(Record::event_id).collect();
        let is_kept = |(id, stored): &(&EventId, &Record)| {
            !taken.contains(id) && stored.str(Field::SessionId) == name.session_id
        };
        let kept: Vec<&Record> = known.stored.iter().filter(is_kept).map(|(_, it)| it).collect();
        let (mut turns, others): (Vec<Record>, Vec<Record>) =
            records.into_iter().partition(|record| record.event_type() == event_type::TURN_SUMMARY);
        let mut by_turn: HashMap<&str, Vec<&Record>> = HashMap::new();
        for record in others.iter().chain(kept.iter().copied()) {
            by_turn.entry(record.root_turn().unwrap_or_default()).or_default().push(record);
        }
        for turn in &mut turns {
            let of_turn = by_turn.get(turn.str(Field::TurnId)).into_iter().flatten().copied();
            summary::complete(turn, of_turn);
        }

        let counted = by_turn.values().flatten().map(|record| tokens_of(record)).sum();
        check.totals =
            stated_tokens.filter(|stated| *stated > 0).map(|stated| Totals { stated, counted });
        let stored_turns =
            kept.iter().copied().filter(|it| it.event_type() == event_type::TURN_SUMMARY);
        let finished: HashSet<&str> = turns
            .iter()
            .chain(stored_turns)
            .filter(|turn| !was_cut_off(turn))
            .filter_map(Record::root_turn)
            .collect();
        let of_finished = finished.iter().filter_map(|turn_id| by_turn.get(turn_id));
        check.turns_without_requests =
            of_finished.filter(|turn| lacks_requests(turn)).count() as i64;
        for record in others.into_iter().chain(turns) {
            match record.event_id().and_then(|id| known.stored.get(&id)) {
                Some(stored) if *stored == record => {}
                Some(_) => {
                    summary.records_corrected += 1;
                    outbox.revision.corrected.push(record);
                }
                None => outbox.added.push(record),
            }
            outbox.send_if_full();
        }
        Ok(check)
    }

    /// Those of the records that were read which are new or may replace a stored one, made ready.
    fn records_to_store(
        &self,
        name: &SessionName,
        mut read: Vec<Record>,
        known: &Known,
    ) -> Result<Vec<Record>> {
        let live: Vec<&Record> =
            known.stored.values().filter(|it| is_captured_in(it, &name.session_id)).collect();
        let missed = match live.is_empty() {
            true => None,
            false => Some(captured::missed(&read, &live, self.store.is_settling(name)?)),
        };
        projects::keep_stored(&mut read, &known.stored, &known.guessed_projects);
        let counted_before = known.counted_before(&name.session_id, &read);

        let mut taken = HashSet::new();
        let mut records = Vec::new();
        for mut record in read {
            let Some(id) = record.event_id() else { continue };
            let stored = known.stored.get(&id);
            let is_wanted = match stored {
                Some(stored) => known.can_replace(id, stored),
                None if counted_before.contains(&id) => false,
                None => missed.as_ref().is_none_or(|missed| missed.contains(&id)),
            };
            if !is_wanted || taken.contains(&id) {
                continue;
            }
            taken.insert(id);
            // Only the session's own file says which turn started a subagent.
            if let Some(stored) = stored
                && !known.has_own_file(&name.session_id)
            {
                record
                    .fill_from(stored, &[Field::TurnId, Field::RootTurnId, Field::InSubagentType]);
            }
            record.set(Field::Imported, true);
            self.config.label(&mut record);
            self.prices.apply(&mut record);
            records.push(record);
        }
        Ok(records)
    }

    fn save_check(
        &self,
        name: SessionName,
        mut check: SessionCheck,
        is_captured: bool,
        outbox: &mut Outbox,
    ) -> Result<()> {
        let saved = self.store.check_of(&name)?.map(|saved| saved.check).unwrap_or_default();
        if is_captured {
            // The shapes of its hooks' payloads are in no transcript.
            let of_hooks =
                saved.unknown_shapes.iter().filter(|(shape, _)| shape.starts_with("hook "));
            check.unknown_shapes.extend(of_hooks.map(|(shape, count)| (shape.clone(), *count)));
        }
        if check != saved && !(check.is_empty() && saved.is_empty()) {
            outbox.revision.checks.push((name, check));
            outbox.send_if_full();
        }
        Ok(())
    }
}

/// Findings and verdicts are about a session, but are no capture of it.
fn is_captured_in(record: &Record, session_id: &str) -> bool {
    record.str(Field::SessionId) == session_id
        && !record.has(Field::Imported)
        && !matches!(Kind::of(record), Kind::Finding | Kind::Verdict)
}

fn lacks_requests(turn: &[&Record]) -> bool {
    turn.iter().any(|record| record.closes_call())
        && turn.iter().all(|record| record.event_type() != event_type::MODEL_REQUEST)
}

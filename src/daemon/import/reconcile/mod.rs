//! Holds what a family's files say against what the store has.
//!
//! First the stored records go that the files disprove. Then, for each session, `choice` keeps the
//! records that may be stored, `turns` adds them up, and whatever differs from the store is sent.

mod captured;
mod choice;
mod known;
mod overlap;
mod turns;

use std::collections::BTreeSet;

use anyhow::Result;

use super::families::Transcript;
use super::outbox::{Change, Outbox};
use super::projects;
use super::replay::{ReadFamily, ReadSession};
use super::summary::Tally;
use crate::enrich::classify::Classifier;
use crate::model::check::{SessionCheck, Totals};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Record};
use crate::store::{SessionName, Store};
use crate::system::config::{Config, Prices};
use known::Known;
use turns::Turns;

pub struct Reconciler<'a> {
    store: &'a Store,
    config: &'a Config,
    prices: Prices,
    classifier: &'a Classifier,
    /// No record is added whose time is not after this.
    floor: Option<Nanos>,
}

impl<'a> Reconciler<'a> {
    pub fn new(
        store: &'a Store,
        config: &'a Config,
        classifier: &'a Classifier,
        floor: Option<Nanos>,
    ) -> Self {
        let prices = Prices::with_overrides(&config.prices);
        Reconciler { store, config, prices, classifier, floor }
    }

    /// Whether some of a family's records are too old to be added.
    pub fn may_leave_out(&self, read: &ReadFamily) -> bool {
        let mut records = read.sessions.values().flat_map(|session| &session.records);
        self.floor.is_some() && records.any(|record| Some(record.time) <= self.floor)
    }

    pub fn reconcile(
        &self,
        read: ReadFamily,
        family: &[Transcript],
        outbox: &mut Outbox,
    ) -> Result<Tally> {
        let mut tally = Tally::default();
        let Some(first) = family.first() else { return Ok(tally) };
        let agent_tool = first.file.source.agent.tool;
        let ReadFamily { mut sessions, coverage, guesses, folders, .. } = read;
        for session_id in coverage.session_ids() {
            sessions.entry(session_id.clone()).or_default();
        }
        // This comes first, since a session that has settled has all its records in the store.
        let mut settling = BTreeSet::new();
        for session_id in sessions.keys() {
            let name =
                SessionName { session_id: session_id.clone(), agent_tool: agent_tool.into() };
            settling.extend(self.store.is_settling(&name)?.then_some(name.session_id));
        }
        let mut known = Known::load(self.store, agent_tool, &sessions, coverage)?;
        for id in known.remove_disproved(sessions.values().flat_map(|it| &it.records)) {
            outbox.put(Change::Withdraw(id))?;
        }
        for (session_id, mut session) in sessions {
            let name = SessionName { session_id, agent_tool: agent_tool.to_owned() };
            // Even a session's check would bring back its id.
            let is_too_old = |record: &Record| Some(record.time) <= self.floor;
            if !session.records.is_empty() && session.records.iter().all(is_too_old) {
                continue;
            }
            let is_settling = settling.contains(&name.session_id);
            let edits = take_edits(&mut session.records);
            projects::keep_stored(
                &mut session.records,
                &known.stored,
                &guesses,
                &self.classifier.privacy,
            );
            choice::keep_storable(&mut session.records, &name.session_id, &known, is_settling);
            self.complete(&name, &mut session.records, &known);
            let check = send_records(&name.session_id, session, &known, self.floor, outbox)?;
            edits.into_iter().try_for_each(|change| outbox.put(change))?;
            self.send_folders(&name, folders.get(&name.session_id), outbox)?;
            tally.rows_not_understood += check.unknown_shapes.values().sum::<i64>();
            if !known.captured(&name.session_id).is_empty() {
                let is_own =
                    |it: &&Transcript| it.head.session_id.as_ref() == Some(&name.session_id);
                tally.files_already_captured += family.iter().filter(is_own).count();
            }
            // The requests that are left to the daemon would seem to be missing.
            if !is_settling {
                tally.sessions_that_disagree +=
                    usize::from(check.totals.is_some_and(|it| !it.agree()));
                self.send_check(name, check, &known, first, outbox)?;
            }
        }
        Ok(tally)
    }

    /// Gives each record all that it lacks, but for a turn's sums.
    fn complete(&self, name: &SessionName, records: &mut [Record], known: &Known) {
        let has_own_file = known.coverage.has_own_file(&name.session_id);
        for record in records {
            // Only the session's own file says which turn started a subagent.
            if !has_own_file && let Some(stored) = known.stored_as(record) {
                record
                    .fill_from(stored, &[Field::TurnId, Field::RootTurnId, Field::InSubagentType]);
            }
            record.set(Field::Imported, true);
            self.config.label(record);
            self.prices.apply(record);
        }
    }

    fn send_folders(
        &self,
        name: &SessionName,
        folders: Option<&Vec<String>>,
        outbox: &mut Outbox,
    ) -> Result<()> {
        for folder in folders.into_iter().flatten() {
            let sealed = self.classifier.seal.encrypt(folder.as_bytes())?;
            outbox.put(Change::Folder(name.clone(), sealed))?;
        }
        Ok(())
    }

    fn send_check(
        &self,
        mut name: SessionName,
        mut check: SessionCheck,
        known: &Known,
        first: &Transcript,
        outbox: &mut Outbox,
    ) -> Result<()> {
        // A check made from a subagent's file alone must not replace that of the whole session.
        if !known.coverage.has_own_file(&name.session_id) && self.store.check_of(&name)?.is_some() {
            return Ok(());
        }
        let is_captured = !known.captured(&name.session_id).is_empty();
        if name.session_id.is_empty() {
            // Files that name no session must not replace each other's check.
            name.session_id = EventId::derived(&[&first.file.path.to_string_lossy()]).to_string();
        }
        let saved = self.store.check_of(&name)?.map(|saved| saved.check).unwrap_or_default();
        if is_captured {
            // The shapes of its hooks' payloads are in no transcript.
            let of_hooks =
                saved.unknown_shapes.iter().filter(|(shape, _)| shape.starts_with("hook "));
            check.unknown_shapes.extend(of_hooks.map(|(shape, count)| (shape.clone(), *count)));
        }
        if check == saved || check.is_empty() && saved.is_empty() {
            return Ok(());
        }
        outbox.put(Change::Check(name, check))
    }
}

/// These are sent even for calls that were captured, which an earlier version stored without them.
fn take_edits(records: &mut [Record]) -> Vec<Change> {
    let take = |call: &mut Record| {
        let hashes = call.take_text(Field::EditHashes)?;
        Some(Change::Edits(call.event_id()?, hashes))
    };
    records.iter_mut().filter_map(take).collect()
}

/// Sends the records that differ from the store, and gives the session's check as it then is.
fn send_records(
    session_id: &str,
    session: ReadSession,
    known: &Known,
    floor: Option<Nanos>,
    outbox: &mut Outbox,
) -> Result<SessionCheck> {
    let ReadSession { records, mut check, stated_tokens } = session;
    let staying = known.apart_from(session_id, records.iter());
    let (mut summaries, others): (Vec<_>, Vec<_>) =
        records.into_iter().partition(turns::is_summary);
    let turns = Turns::of(others.iter().chain(staying));
    summaries.iter_mut().for_each(|summary| turns.give_sums(summary));
    let stated = stated_tokens.filter(|stated| *stated > 0);
    check.totals = stated.map(|stated| Totals { stated, counted: turns.tokens() });
    check.turns_without_requests = turns.count_without_requests(&summaries) as i64;
    for record in others.into_iter().chain(summaries) {
        match known.stored_as(&record) {
            Some(stored) if *stored == record => {}
            Some(_) => outbox.put(Change::Correct(record))?,
            None if Some(record.time) <= floor => {}
            None => outbox.put(Change::Add(record))?,
        }
    }
    Ok(check)
}

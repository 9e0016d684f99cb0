//! Finds words in the whole texts of the stored sessions, and gives the newest hits first.
//!
//! A text counts only if it still matches once it is redacted, so a search cannot confirm a secret.

mod query;
mod sieve;

use std::cmp::Reverse;
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Serialize;

pub use query::Query;

use super::transcripts::{Index, Origin, Passage, Read, Thread, Transcripts};
use super::words::counted;
use super::{findings, sessions};
use crate::agents::kit::history::Trouble;
use crate::model::event::TextKind;
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Field, Filter};
use crate::store::{SessionName, SessionRow, Store};
use crate::system::workers;
use sieve::Sieve;

/// One long session must not push all others off the screen.
pub const HITS_PER_SESSION: usize = 3;

pub struct Question {
    pub query: Query,
    /// Its conditions choose the sessions, and its period the hits.
    pub filter: Filter,
    /// None means all.
    pub kinds: Vec<TextKind>,
    /// Whether to give more than a few hits of a session, as is always done if only one is searched.
    pub wants_all: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Hit {
    pub session_id: String,
    /// A start of the id that no other session has.
    pub short_id: String,
    pub agent_tool: String,
    pub project: Option<String>,
    /// Captured text: the session's title, or else its first prompt.
    pub title: Option<String>,
    pub time: String,
    #[serde(skip)]
    pub at: Nanos,
    /// `title`, `prompt`, `reply`, `command`, `path`, `error`, or a tool's `input` or `output`.
    pub kind: &'static str,
    /// Captured text: the words in their context.
    pub text: String,
    /// It is set on the last hit that is given of a session which has more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub session_has_more: bool,
}

/// Gives each hit to `take` as soon as no newer one can follow, until that has had enough. Returns
/// sentences about what could not be searched.
pub fn search(
    store: &Store,
    transcripts: &Transcripts,
    question: &Question,
    mut take: impl FnMut(Hit) -> Result<ControlFlow<()>>,
) -> Result<Vec<String>> {
    let Question { query, filter, .. } = question;
    ensure!(!query.is_empty() || !filter.conditions.is_empty(), "give a word to search for");
    let sessions = sessions_of(store, filter)?;
    // Without words, the hits are the records that meet the conditions.
    let to_read = if query.is_empty() { &[] } else { &sessions[..] };
    let (index, sieve) = (transcripts.index(store, to_read)?, Sieve::of(query)?);
    let searcher = Searcher { store, transcripts, question, sieve: &sieve };
    let mut troubles = Vec::new();
    let read = |session: &SessionRow| read_if_promising(transcripts, &index, &sieve, session);
    workers::in_order(&sessions, read, |reads| {
        let mut waiting: Vec<Hit> = Vec::new();
        for (place, read) in reads.enumerate() {
            let session = &sessions[place];
            waiting.extend(searcher.hits_in(session, read, &mut troubles)?);
            waiting.sort_by_key(|hit| Reverse(hit.at));
            let next_end = sessions.get(place + 1).map_or(Nanos::MIN, |next| next.last_time);
            let due = waiting.partition_point(|hit| hit.at >= next_end);
            for hit in waiting.drain(..due) {
                if take(hit)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    })?;
    let gone = to_read.iter().filter(|session| !index.has_main_thread(session)).count();
    Ok(gaps(transcripts, gone, &troubles))
}

/// The latest comes first.
fn sessions_of(store: &Store, filter: &Filter) -> Result<Vec<SessionRow>> {
    let mut rows = store.sessions_active_or_waiting(filter.range())?;
    if !filter.conditions.is_empty() {
        let (sort, all) = (sessions::Sort::Last, 0..usize::MAX);
        let listed = sessions::list(store, filter, sort, all, findings::waste_by_session)?.sessions;
        let names = HashSet::from_iter(listed.iter().map(|it| (&it.session_id, &it.agent_tool)));
        rows.retain(|row| names.contains(&(&row.session_id, &row.agent_tool)));
    }
    rows.sort_by_key(|row| (Reverse(row.last_time), row.key));
    Ok(rows)
}

fn read_if_promising(
    transcripts: &Transcripts,
    index: &Index,
    sieve: &Sieve,
    session: &SessionRow,
) -> Option<Read> {
    let promising = Vec::from_iter(index.threads_of(session).filter(|it| sieve.passes(it)));
    let is_promising = |thread: &Thread| promising.iter().any(|it| std::ptr::eq(*it, thread));
    (!promising.is_empty()).then(|| transcripts.read(index, session, is_promising))
}

fn gaps(transcripts: &Transcripts, gone: usize, troubles: &[Trouble]) -> Vec<String> {
    if let Some(closed) = transcripts.closed {
        return vec![closed.note().to_owned()];
    }
    let of_gone = (gone > 0).then(|| {
        let sessions = counted(gone, "session");
        format!(
            "Only the stored lines were searched of {sessions} whose history is gone or unreadable."
        )
    });
    let of_troubles = troubles.first().map(|first| {
        let sessions = counted(troubles.len(), "session");
        format!("The history of {sessions} could not be read in full: {}.", first.cause())
    });
    of_gone.into_iter().chain(of_troubles).collect()
}

struct Searcher<'a> {
    store: &'a Store,
    transcripts: &'a Transcripts,
    question: &'a Question,
    sieve: &'a Sieve,
}

impl Searcher<'_> {
    /// The newest comes first.
    fn hits_in(
        &self,
        session: &SessionRow,
        read: Option<Read>,
        troubles: &mut Vec<Trouble>,
    ) -> Result<Vec<Hit>> {
        let trouble = read.as_ref().and_then(|read| read.trouble);
        let admitted = read.map(|read| self.admit(session, read)).transpose()?.flatten();
        let trouble = trouble.filter(|_| admitted.is_some());
        let mut passages = admitted.unwrap_or_default();
        self.add_stored(session, &mut passages)?;
        let is_one_session = self.question.filter.pinned(Field::SessionId).is_some();
        let wants_all = self.question.wants_all || is_one_session;
        let most = if wants_all { usize::MAX } else { HITS_PER_SESSION };
        let mut matches = self.matches_among(passages);
        let mut chosen = Vec::from_iter(matches.by_ref().take(most));
        // A damaged row is met only in a file that has the words, perhaps inside a secret.
        troubles.extend(trouble.filter(|it| !it.is_of_a_row() || !chosen.is_empty()));
        if chosen.is_empty() {
            return Ok(Vec::new());
        }
        chosen.sort_by_key(|passage| Reverse(passage.place.time));
        let about = sessions::summary_of(self.store, session.clone())?;
        let hit = |passage: Passage| Hit {
            session_id: about.session_id.clone(),
            short_id: about.short_id.clone(),
            agent_tool: about.agent_tool.clone(),
            project: about.project.clone(),
            title: about.title.clone(),
            time: time::to_rfc3339(passage.place.time),
            at: passage.place.time,
            kind: passage.kind.into(),
            text: self.question.query.in_context(&passage.text),
            session_has_more: false,
        };
        let mut hits = Vec::from_iter(chosen.into_iter().map(hit));
        if let Some(last) = hits.last_mut() {
            last.session_has_more = matches.next().is_some();
        }
        Ok(hits)
    }

    fn admit(&self, session: &SessionRow, read: Read) -> Result<Option<Vec<Passage>>> {
        let (session_id, agent_tool) = (session.session_id.clone(), session.agent_tool.clone());
        let records = self.store.of_session(&SessionName { session_id, agent_tool }, &[])?;
        self.transcripts.admit(self.store, session, &records, read)
    }

    /// Adds the stored texts of which the history has no fuller form.
    fn add_stored(&self, session: &SessionRow, passages: &mut Vec<Passage>) -> Result<()> {
        let Question { query, filter, .. } = self.question;
        let mut records = self.store.of_session_with(session.key, &self.sieve.plain_piece)?;
        records.retain(|record| !query.is_empty() || filter.matches(record));
        let read = HashSet::from_iter(passages.iter().map(|it| (it.origin.clone(), it.kind)));
        // A stored reply shares no id with the same one in a history.
        let has_replies = passages.iter().any(|it| it.kind == TextKind::Reply);
        let is_new = |it: &Passage| match it.kind {
            TextKind::Reply => !has_replies,
            kind => !read.contains(&(it.origin.clone(), kind)),
        };
        passages.extend(records.iter().flat_map(Passage::all_stored_in).filter(is_new));
        Ok(())
    }

    /// Gives one redacted passage for each step that matches, the most telling first. Redaction is
    /// slow, so it is done only as far as the matches are taken.
    fn matches_among(&self, mut passages: Vec<Passage>) -> impl Iterator<Item = Passage> {
        let Question { query, filter, kinds, .. } = self.question;
        let period = filter.range();
        passages.retain(|it| kinds.is_empty() || kinds.contains(&it.kind));
        passages.retain(|it| period.contains(&it.place.time) && query.matches(&it.text));
        passages.sort_by_key(|it| (it.kind, Reverse(it.place.time)));
        let mut found = HashSet::default();
        passages.into_iter().filter_map(move |passage| {
            if passage.origin != Origin::Unknown && found.contains(&passage.origin) {
                return None;
            }
            let text = self.transcripts.privacy().whole(&passage.text);
            query.matches(&text).then(|| {
                found.insert(passage.origin.clone());
                Passage { text, ..passage }
            })
        })
    }
}

//! Reads a session's transcripts for it, since a session itself does no I/O.

use std::path::Path;

use crate::agents::transcript::{Cursor, Trouble};
use crate::agents::{self, Decoder};
use crate::record::time::{self, Nanos, SECOND};
use crate::record::{Field, Record};
use crate::session::Session;
use crate::store::SessionName;

pub struct Follower<'a> {
    pub name: &'a SessionName,
    pub decoder: &'a Decoder,
    pub troubles: Vec<Trouble>,
}

impl Follower<'_> {
    /// Reads what was written up to the session's own clock, so that a backlog replays in its true order.
    pub fn follow(
        &mut self,
        session: &mut Session,
        now: Nanos,
        must_exist: bool,
        chosen: impl Fn(&Cursor) -> bool,
    ) {
        let Some(agent) = agents::named(&self.name.agent_tool) else { return };
        let until = if time::now() - now < SECOND { Nanos::MAX } else { now + SECOND };
        let mut cursors = std::mem::take(&mut session.transcripts);
        for cursor in cursors.iter_mut().filter(|cursor| chosen(cursor)) {
            let troubles =
                cursor.follow(agent, self.decoder, until, must_exist, &mut |facts, _| {
                    for fact in facts {
                        session.learn_from_transcript(fact, now);
                    }
                });
            self.troubles.extend(troubles);
        }
        session.transcripts = cursors;
    }

    /// Settles what is due, after a last look for its evidence.
    pub fn tick(&mut self, session: &mut Session, now: Nanos) {
        if session.due().is_some_and(|due| due <= now) {
            let is_last_look = session.next_deadline().is_some_and(|deadline| deadline <= now);
            self.follow(session, now, is_last_look, |_| true);
            session.tick(now);
        }
    }
}

/// The cursor of the thread that `place` belongs to, now that a hook has named its transcript.
pub fn cursor_at<'a>(cursors: &'a mut Vec<Cursor>, path: &Path, place: &Record) -> &'a mut Cursor {
    let thread = place.get(Field::AgentId);
    let known = cursors.iter().position(|cursor| cursor.place.get(Field::AgentId) == thread);
    let at = known.unwrap_or(cursors.len());
    if known.is_none() {
        cursors.push(Cursor::live(path.to_owned(), place));
    }
    let cursor = &mut cursors[at];
    // Entering a worktree moves the transcript.
    if !cursor.knows_its_file() || cursor.path != path && path.exists() {
        cursor.path = path.to_owned();
    }
    cursor
}

//! Reads the requests in `session-store.db`, which has a row for each from version 1.0.69 on.
//!
//! It shares no id of a request with the transcript, so the two are matched by their counts. It
//! keeps its rows when a session is deleted or rewound.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reader;
use super::counts::Counts;
use crate::agents::copilot_cli::{AGENT, SESSION_STORE, TRANSCRIPT};
use crate::agents::kit::history::database::Database;
use crate::agents::kit::history::{Format, Head, Rank, Reading, Trouble};
use crate::enrich::json::Lenient;
use crate::model::event::{Learned, Place, Request, known};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{EventId, Field, Source};
use crate::system::queue::{remember, take_first};

const TABLE: &str = "assistant_usage_events";
const ROWS: &str =
    "SELECT * FROM assistant_usage_events WHERE session_id = ?1 AND id > ?2 ORDER BY id";
const SESSIONS: &str = "SELECT session_id, min(created_at) AS first, max(created_at) AS last
    FROM assistant_usage_events GROUP BY session_id";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Conversation,
    Compaction,
}

/// What the two sources both say of a request.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Likeness {
    prompt: i64,
    output: i64,
    work: Work,
}

impl Likeness {
    /// A compaction's row in the transcript can add up several attempts.
    fn fits(&self, other: &Likeness) -> bool {
        (self.prompt, self.output) == (other.prompt, other.output)
            || self.work == Work::Compaction && other.work == Work::Compaction
    }
}

/// How far a session's rows have been taken.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    is_unwanted: bool,
    last_id: i64,
    /// The requests that one source has told of, and the other not yet.
    only_in_transcript: VecDeque<Likeness>,
    only_in_database: VecDeque<Likeness>,
    /// An import asks the database just once.
    #[serde(skip)]
    waiting: Option<VecDeque<Row>>,
}

impl Stored {
    pub fn do_without(&mut self) {
        self.is_unwanted = true;
    }

    /// Whether the database has yet to tell of a request that the transcript has.
    pub fn is_new(&mut self, counts: Counts, work: Work) -> bool {
        let request = Likeness { prompt: counts.prompt, output: counts.output, work };
        is_unmatched(request, &mut self.only_in_transcript, &mut self.only_in_database)
    }
}

fn is_unmatched(
    request: Likeness,
    own: &mut VecDeque<Likeness>,
    others: &mut VecDeque<Likeness>,
) -> bool {
    let is_unmatched = take_first(others, |other| other.fits(&request)).is_none();
    if is_unmatched {
        remember(own, request);
    }
    is_unmatched
}

struct Row {
    cells: Value,
    time: Nanos,
}

/// SQLite's own form of a time is in UTC, and does not say so.
fn time_of(text: &str) -> Option<Nanos> {
    time::written(text).or_else(|| time::written(&format!("{text}Z")))
}

fn rows_of(database: &Database, session_id: &str, after: i64) -> Result<Vec<Option<Row>>, Trouble> {
    database.all(ROWS, (session_id, after), |row| {
        let time = row.text("created_at").and_then(|text| time_of(&text));
        Some(time.map(|time| Row { cells: row.to_object(), time }))
    })
}

impl Row {
    fn work(&self) -> Work {
        if self.cells["initiator"] == "compaction" { Work::Compaction } else { Work::Conversation }
    }

    /// A row's number starts anew if the database does.
    fn request(&self, place: &Place) -> Request {
        let (cells, counts) = (&self.cells, Counts::read(&self.cells));
        let mut request = Request::beside(place, Source::Transcript);
        let key = format!("{} {} {}", place.session.or_empty(), self.time, cells["id"]);
        request.event_id = Some(EventId::derived(&[AGENT.tool, "stored request", &key]));
        request.place.time = self.time;
        request.place.subagent = known(cells.any_text(&["agent_id", "parent_tool_call_id"]));
        request.place.model.update(cells.text("model"));
        request
            .details
            .set_some(Field::Trigger, (self.work() == Work::Compaction).then_some("compaction"));
        request.duration_ms = cells.int("duration_ms").filter(|millis| *millis >= 0);
        request.details.set_some(Field::TtftMs, cells.int("time_to_first_token_ms"));
        counts.write_to(&mut request);
        request
    }
}

impl Reader<'_> {
    /// What is wrong with the database shows when it is read for its own sessions.
    fn ask_database(&self) -> Option<VecDeque<Row>> {
        let transcript = Some(&self.context.path).filter(|path| path.ends_with(TRANSCRIPT))?;
        let path = transcript.ancestors().nth(3)?.join(SESSION_STORE);
        let database = Database::open_within(&path, Duration::ZERO).ok()?;
        let rows = rows_of(&database, self.place.session.or_empty(), self.memory.stored.last_id);
        Some(rows.ok()?.into_iter().flatten().collect())
    }

    /// Reports the requests up to a time that only the database has.
    pub(super) fn take_stored_requests(&mut self, until: Nanos) {
        if self.memory.stored.is_unwanted {
            return;
        }
        let waiting = self.memory.stored.waiting.take().or_else(|| self.ask_database());
        let mut waiting = waiting.unwrap_or_default();
        while let Some(row) = waiting.pop_front_if(|row| row.time <= until) {
            let (stored, counts) = (&mut self.memory.stored, Counts::read(&row.cells));
            stored.last_id = row.cells.int("id").unwrap_or(stored.last_id);
            let likeness =
                Likeness { prompt: counts.prompt, output: counts.output, work: row.work() };
            if is_unmatched(likeness, &mut stored.only_in_database, &mut stored.only_in_transcript)
            {
                let request = row.request(&self.context.place);
                if row.work() == Work::Conversation {
                    self.memory.requests.count_stored(request.place.model.or_empty(), counts);
                }
                self.evidence.push(request.into());
            }
        }
        self.memory.stored.waiting = self.context.replaying.then_some(waiting);
    }
}

/// Gives the sessions whose transcripts are gone.
pub struct SessionStore;

impl Format for SessionStore {
    fn holds_history(&self, path: &Path) -> bool {
        path.ends_with(SESSION_STORE)
    }

    fn rank(&self) -> Rank {
        Rank::Copy
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let database = Database::open(path)?;
        if !database.tables()?.iter().any(|table| table == TABLE) {
            return Ok(Vec::new());
        }
        database.all(SESSIONS, [], |row| {
            let [first, last] = ["first", "last"].map(|it| time_of(&row.text(it)?));
            Some(Head::of_part(row.text("session_id")?, first.or(last)?, last?))
        })
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let database = Database::open(&reading.context.path)?;
        let session_id = reading.context.part.clone().unwrap_or_default();
        let sql = "SELECT cwd FROM sessions WHERE id = ?";
        for folder in database.all(sql, [&session_id], |row| row.text("cwd")).unwrap_or_default() {
            reading.context.enter_folder(reading.classifier, &folder, None);
        }
        for row in rows_of(&database, &session_id, i64::MIN)? {
            let Some(row) = reading.unless_lost(row.ok_or(Trouble::UnreadableRow)) else {
                continue;
            };
            // No stored record is disproved by this poorer source, so its rows are given no time.
            let request = row.request(&reading.context.place);
            reading.hand_over(vec![request.into()]);
        }
        Ok(())
    }
}

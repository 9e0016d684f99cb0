//! Keeps each exporter's cursors and accounts, and the native data that waits for them.

use std::ops::RangeInclusive;

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::counters::Counter;
use super::cursors::REMOVED_GRACE;
use super::{Store, Writer};
use crate::model::record::time::{self, Nanos, rfc3339};
use crate::system::config::Signal;

const KEPT_REFUSALS: i64 = 1000;
const EXPIRY: &str = "expired before it could be sent";

/// One thing that an exporter sends, in order, behind a cursor of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    pub signal: Signal,
    /// The gateway's data, as opposed to what is made from records.
    pub native: bool,
}

impl Stream {
    pub const LOGS: Stream = Stream { signal: Signal::Logs, native: false };

    /// The metrics that are made from records. Their totals outlast the records.
    pub const TOTALS: Stream = Stream { signal: Signal::Metrics, native: false };
    /// The streams that need each record to be there when its turn comes.
    pub const OF_RECORDS: [Stream; 2] =
        [Stream::LOGS, Stream { signal: Signal::Traces, native: false }];

    pub fn all() -> impl Iterator<Item = Stream> {
        [false, true]
            .into_iter()
            .flat_map(|native| Signal::ALL.map(|signal| Stream { signal, native }))
    }

    pub fn name(self) -> String {
        format!("{}{}", if self.native { "native_" } else { "" }, self.signal.name())
    }
}

/// A backend's latest answer, or why there was none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    #[serde(with = "rfc3339")]
    pub time: Nanos,
    pub ok: bool,
    pub message: String,
    pub fix: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

/// A backend's wish, from `Retry-After`, to get nothing for a while. It outlasts a restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hold {
    #[serde(with = "rfc3339")]
    pub until: Nanos,
    /// The address that asked, so that an exporter which is pointed elsewhere need not wait.
    pub url: String,
}

/// Where every item of a stream is. The six counts add up to all that the stream has had.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Account {
    pub pending: i64,
    pub delivered: i64,
    pub rejected: i64,
    /// In a batch of which the backend refused an unnamed part.
    pub unconfirmed: i64,
    pub filtered: i64,
    pub expired: i64,
    /// The ids up to `start` came before the exporter did, and those up to `position` are dealt
    /// with.
    pub start: i64,
    pub position: i64,
    pub last_reply: Option<Reply>,
}

/// What became of the items in `after + 1..=through`.
#[derive(Debug, Default)]
pub struct Acknowledgement {
    pub after: i64,
    pub through: i64,
    pub delivered: i64,
    pub rejected: i64,
    pub unconfirmed: i64,
    pub filtered: i64,
    /// The backend's words, if it refused anything.
    pub refusal: Option<String>,
    pub reply: Option<Reply>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub stream: String,
    pub first_id: i64,
    pub last_id: i64,
    #[serde(with = "rfc3339")]
    pub time: Nanos,
    pub message: String,
}

impl Refusal {
    /// Whether it was the store that gave the items up, and not the backend.
    pub fn is_expiry(&self) -> bool {
        self.message == EXPIRY
    }
}

pub struct NativeBatch {
    pub id: i64,
    pub items: i64,
    pub body: Vec<u8>,
}

/// The note goes by the address, so that it holds for an exporter that is renamed.
fn large_batch_note(url: &str) -> String {
    format!("large batches to {url}")
}

impl Store {
    /// The last record that may have gone to `url` in a large batch, or 0.
    pub fn end_of_large_batches(&self, url: &str) -> Result<i64> {
        let noted = self.note(&large_batch_note(url))?.and_then(|bytes| bytes.try_into().ok());
        Ok(noted.map_or(0, i64::from_be_bytes))
    }

    /// The streams of the exporters in the last good config.
    pub fn streams(&self) -> Result<Vec<(String, Stream)>> {
        let named =
            self.all("SELECT exporter, stream FROM cursors WHERE removed IS NULL", [], |row| {
                Ok((row.get(0)?, row.get::<_, String>(1)?))
            })?;
        Ok(named
            .into_iter()
            .filter_map(|(exporter, name)| {
                Some((exporter, Stream::all().find(|stream| stream.name() == name)?))
            })
            .collect())
    }

    pub fn account(&self, exporter: &str, stream: Stream) -> Result<Option<Account>> {
        let sql = "SELECT delivered, rejected, unconfirmed, filtered, expired, start, position, reply FROM cursors WHERE exporter = ? AND stream = ?";
        let mut found = self.all(sql, params![exporter, stream.name()], |row| {
            Ok(Account {
                pending: 0,
                delivered: row.get(0)?,
                rejected: row.get(1)?,
                unconfirmed: row.get(2)?,
                filtered: row.get(3)?,
                expired: row.get(4)?,
                start: row.get(5)?,
                position: row.get(6)?,
                last_reply: row
                    .get::<_, Option<String>>(7)?
                    .and_then(|reply| serde_json::from_str(&reply).ok()),
            })
        })?;
        let Some(mut account) = found.pop() else { return Ok(None) };
        let Account { delivered, rejected, unconfirmed, filtered, expired, position, .. } = account;
        let end = self.end_of(stream)?;
        let ahead = match stream {
            // Retention does not wait for this stream, so the ids ahead of it may have gaps.
            Stream::TOTALS => {
                let passed = delivered + rejected + unconfirmed + filtered + expired;
                self.counter(Counter::Records)? - passed
            }
            _ => self.items_between(stream, position, end)?,
        };
        let unsendable = self.unsendable_in(stream, position, end)?;
        account.pending = ahead - unsendable;
        account.filtered += unsendable;
        Ok(Some(account))
    }

    fn unsendable_in(&self, stream: Stream, after: i64, through: i64) -> Result<i64> {
        if stream.native { Ok(0) } else { self.unsendable_between(after, through) }
    }

    /// The reply in which the backend at `url` asked for the longest wait for a signal, and that
    /// wait's end.
    pub fn latest_hold(
        &self,
        exporter: &str,
        signal: Signal,
        url: &str,
    ) -> Result<Option<(Nanos, Reply)>> {
        let mut holds = Vec::new();
        for native in [false, true] {
            let account = self.account(exporter, Stream { signal, native })?;
            if let Some(reply) = account.and_then(|account| account.last_reply)
                && let Some(hold) = reply.hold.as_ref().filter(|hold| hold.url == url)
            {
                holds.push((hold.until, reply.clone()));
            }
        }
        Ok(holds.into_iter().max_by_key(|(until, _)| *until))
    }

    pub fn position(&self, exporter: &str, stream: Stream) -> Result<Option<i64>> {
        self.one(
            "SELECT position FROM cursors WHERE exporter = ? AND stream = ?",
            params![exporter, stream.name()],
        )
    }

    /// The position at which a stream has nothing left to send.
    pub fn end_of(&self, stream: Stream) -> Result<i64> {
        match stream.native {
            true => Ok(self
                .one("SELECT max(id) FROM native WHERE signal = ?", [stream.signal.name()])?
                .unwrap_or(0)),
            false => self.last_id(),
        }
    }

    pub(super) fn items_between(&self, stream: Stream, after: i64, through: i64) -> Result<i64> {
        if !stream.native {
            return self.count_between(after, through.min(self.last_id()?));
        }
        let sql = "SELECT sum(items) FROM native WHERE signal = ? AND id > ? AND id <= ?";
        Ok(self.one(sql, params![stream.signal.name(), after, through])?.unwrap_or(0))
    }

    pub(super) fn items_after(&self, stream: Stream, after: i64) -> Result<i64> {
        self.items_between(stream, after, self.end_of(stream)?)
    }

    /// An exporter's refusals, newest first.
    pub fn refusals(&self, exporter: &str) -> Result<Vec<Refusal>> {
        let sql = "SELECT stream, first_id, last_id, time, message FROM refusals WHERE exporter = ? ORDER BY id DESC";
        self.all(sql, [exporter], |row| {
            Ok(Refusal {
                stream: row.get(0)?,
                first_id: row.get(1)?,
                last_id: row.get(2)?,
                time: row.get(3)?,
                message: row.get(4)?,
            })
        })
    }

    /// The next native batches: at least one if any waits, and no more than fit in `bytes`.
    pub fn native_after(
        &self,
        signal: Signal,
        id: i64,
        limit: usize,
        bytes: usize,
    ) -> Result<Vec<NativeBatch>> {
        let mut statement = self.connection.prepare_cached(
            "SELECT id, items, size, CAST(body AS BLOB) FROM native
             WHERE signal = ? AND id > ? ORDER BY id LIMIT ?",
        )?;
        let mut rows = statement.query(params![signal.name(), id, limit])?;
        let (mut found, mut size) = (Vec::new(), 0);
        while let Some(row) = rows.next()? {
            size += row.get::<_, usize>(2)?;
            if size > bytes && !found.is_empty() {
                break;
            }
            found.push(NativeBatch { id: row.get(0)?, items: row.get(1)?, body: row.get(3)? });
        }
        Ok(found)
    }
}

impl Writer {
    pub fn announce_large_batch(&self, url: &str, through: i64) -> Result<()> {
        let end = self.end_of_large_batches(url)?.max(through);
        self.set_note(&large_batch_note(url), &end.to_be_bytes())
    }

    pub fn acknowledge(
        &mut self,
        exporter: &str,
        stream: Stream,
        done: &Acknowledgement,
    ) -> Result<()> {
        let name = stream.name();
        // A batch from a store that has since been set aside fits no cursor of this one.
        let fits = |position: &i64| {
            *position >= done.after && (stream.native || done.through <= self.newest_id())
        };
        let Some(position) = self.position(exporter, stream)?.filter(fits) else { return Ok(()) };
        let mut counts = [done.filtered, done.rejected, done.unconfirmed, done.delivered];
        if position > done.after {
            // Retention, or a sender that was since restarted, has already accounted for the
            // batch's start.
            let mut left = self.items_between(stream, position, done.through)?;
            for count in &mut counts {
                *count = left.min(*count);
                left -= *count;
            }
        }
        let [filtered, rejected, unconfirmed, delivered] = counts;
        let reply = done.reply.as_ref().map(serde_json::to_string).transpose()?;
        let sql = "UPDATE cursors SET position = max(position, ?), delivered = delivered + ?, rejected = rejected + ?,
                   unconfirmed = unconfirmed + ?, filtered = filtered + ?, reply = coalesce(?, reply)
                   WHERE exporter = ? AND stream = ?";
        self.run(
            sql,
            params![
                done.through,
                delivered,
                rejected,
                unconfirmed,
                filtered,
                reply,
                exporter,
                name
            ],
        )?;
        if let Some(message) = &done.refusal {
            self.note_refusal(exporter, stream, done.after + 1..=done.through, message)?;
        }
        if stream.native { self.drop_acknowledged_native() } else { Ok(()) }
    }

    fn note_refusal(
        &self,
        exporter: &str,
        stream: Stream,
        ids: RangeInclusive<i64>,
        message: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO refusals (exporter, stream, first_id, last_id, time, message) VALUES (?, ?, ?, ?, ?, ?)";
        let row = params![exporter, stream.name(), ids.start(), ids.end(), time::now(), message];
        self.run(sql, row)?;
        self.run("DELETE FROM refusals WHERE id <= last_insert_rowid() - ?", [KEPT_REFUSALS])
            .map(drop)
    }

    /// Queues native data, unless no exporter takes its signal.
    pub fn queue_native(&mut self, signal: Signal, items: usize, body: &[u8]) -> Result<bool> {
        let sql = "INSERT INTO native (signal, items, size, body) SELECT ?1, ?2, ?3, ?4 WHERE EXISTS (SELECT 1 FROM cursors WHERE stream = 'native_' || ?1 AND removed IS NULL)";
        Ok(self.run(sql, params![signal.name(), items, body.len(), body])? > 0)
    }

    pub(super) fn drop_acknowledged_native(&self) -> Result<()> {
        self.run(
            "DELETE FROM cursors WHERE stream LIKE 'native%' AND removed < ?",
            [time::now() - REMOVED_GRACE],
        )?;
        let sql = "DELETE FROM native WHERE signal = ?1 AND id <= coalesce((SELECT min(position) FROM cursors WHERE stream = 'native_' || ?1), 1 << 62)";
        Signal::ALL.iter().try_for_each(|signal| self.run(sql, [signal.name()]).map(drop))
    }

    /// Moves the cursors of a stream that are behind `through` up to it, and counts what they pass
    /// as expired.
    pub(super) fn expire(&self, stream: Stream, through: i64) -> Result<()> {
        let sql = "SELECT exporter, position FROM cursors WHERE stream = ? AND position < ?";
        for (exporter, position) in self.all(sql, params![stream.name(), through], |row| {
            Ok((row.get::<_, String>(0)?, row.get(1)?))
        })? {
            let filtered = self.unsendable_in(stream, position, through)?;
            let lost = self.items_between(stream, position, through)? - filtered;
            let sql =
                "UPDATE cursors SET position = ?, expired = expired + ?, filtered = filtered + ?
                       WHERE exporter = ? AND stream = ?";
            self.run(sql, params![through, lost, filtered, exporter, stream.name()])?;
            if lost > 0 {
                self.note_refusal(&exporter, stream, position + 1..=through, EXPIRY)?;
            }
        }
        Ok(())
    }
}

//! Reads what a stream of records or of native data sends next.
//!
//! A row that cannot be read is passed on its own, with nothing to send. Its account shows it
//! as rejected, so the cursor moves past it and no readable row shares its fate.

use anyhow::Result;

use super::destination::Destination;
use super::{logs, traces};
use crate::model::record::{Field, time};
use crate::otlp::gateway::Content;
use crate::otlp::{Allowance, Batch, Footprint};
use crate::store::{Acknowledgement, Kind, Page, RowKind, Store, Stream};
use crate::system::config::Signal;

const BATCH_BYTES: usize = 1_000_000;
/// A log record is about twice its body: each field is also an attribute.
const BODY_BYTES: usize = BATCH_BYTES * 45 / 100;

#[derive(Default)]
pub struct Outgoing {
    /// `None` if all that was read is filtered out.
    pub batch: Option<Batch>,

    /// How many units of the account it carries.
    pub units: i64,
    pub done: Acknowledgement,
    /// How many ids wait behind it.
    pub ids_behind: i64,
    /// Loki must be asked what it has before any of this is sent again.
    pub is_large: bool,
}

/// The most that a batch may hold.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub rows: usize,
    pub allowance: Allowance,
}

/// The part of a stream that is still to be sent: the ids in `after + 1..=end`.
struct Backlog<'a> {
    store: &'a Store,
    to: &'a Destination,
    signal: Signal,
    after: i64,
    end: i64,
    bounds: Bounds,
}

/// `in_flight_through` is the end of a batch that has been read and not yet acknowledged.
pub fn next(
    store: &Store,
    to: &Destination,
    stream: Stream,
    bounds: Bounds,
    in_flight_through: Option<i64>,
) -> Result<Option<Outgoing>> {
    let Some(position) = store.position(&to.name, stream)? else { return Ok(None) };
    let after = in_flight_through.map_or(position, |through| through.max(position));
    let end = store.end_of(stream)?;
    let backlog = Backlog { store, to, signal: stream.signal, after, end, bounds };
    match stream {
        _ if after >= end => Ok(None),
        Stream { native: true, .. } => backlog.native().map(Some),
        Stream { native: false, .. } => backlog.records().map(Some),
    }
}

impl Backlog<'_> {
    fn outgoing_through(&self, through: i64) -> Outgoing {
        Outgoing {
            done: Acknowledgement { after: self.after, through, ..Acknowledgement::default() },
            ids_behind: self.end - through,
            ..Outgoing::default()
        }
    }

    fn unreadable(&self, id: i64, units: i64) -> Outgoing {
        let mut outgoing = self.outgoing_through(id);
        outgoing.done.rejected = units;
        outgoing.done.refusal = Some("not sent, since its row in the store cannot be read".into());
        outgoing
    }

    fn native(&self) -> Result<Outgoing> {
        let Bounds { rows: limit, allowance } = self.bounds;
        let rows = self.store.native_after(self.signal, self.after, limit, BATCH_BYTES)?;
        let mut batch = Batch::decode(self.signal, &[])?;
        let mut footprint = Footprint::EMPTY;
        let mut taken = 0;
        for row in &rows {
            let decoded = Batch::decode(self.signal, &row.body);
            match self.store.unless_unreadable(RowKind::NativeBatch, row.id, decoded) {
                Some(request) if footprint.try_add(Footprint::of_batch(&request), allowance) => {
                    batch.append(request)
                }
                Some(_) => break,
                None if taken == 0 => return Ok(self.unreadable(row.id, row.items)),
                None => break,
            }
            taken += 1;
        }
        let rows = &rows[..taken];
        Content::new(&self.to.config, self.to.exporter.content).narrow(&mut batch);
        batch.bring_late_points_forward(time::now());
        Ok(Outgoing {
            batch: Some(batch),
            units: rows.iter().map(|row| row.items).sum(),
            ..self.outgoing_through(rows.last().map_or(self.end, |row| row.id))
        })
    }

    fn records(&self) -> Result<Outgoing> {
        let is_logs = self.signal == Signal::Logs;
        let mut footprint = Footprint::EMPTY;
        let (page, mut lines) = if is_logs {
            self.read_logs(&mut footprint)?
        } else {
            (self.read_spans()?, Vec::new())
        };
        let Page { mut rows, reached, first_unreadable } = page;
        let through = match first_unreadable {
            Some(id) if id == self.after + 1 => {
                return Ok(self.unreadable(id, self.store.count_between(self.after, id)?));
            }
            Some(id) => id - 1,
            None if rows.is_empty() => self.end,
            None => reached,
        };
        rows.retain(|row| row.id <= through && !row.record.has(Field::Imported));
        rows.retain(|row| is_logs || row.record.has_span());
        lines.truncate(rows.len());
        let mut outgoing = self.outgoing_through(through);
        outgoing.is_large = matches!(self.bounds.allowance, Allowance::LargeSince(_))
            && !footprint.fits(Allowance::Small);
        outgoing.units =
            rows.iter().filter(|row| Kind::of(&row.record) != Kind::Canary).count() as i64;
        outgoing.done.filtered = self.store.count_between(self.after, through)? - outgoing.units;
        outgoing.batch = if rows.is_empty() {
            None
        } else if is_logs {
            Some(Batch::Logs(logs::encode(rows, lines, &self.to.exporter, &self.to.resource)))
        } else {
            Some(Batch::Traces(traces::encode(&rows, &self.to.resource)))
        };
        Ok(outgoing)
    }

    /// Reads as many records as fit one batch, and gives the lines of those that are not imported.
    fn read_logs(&self, footprint: &mut Footprint) -> Result<(Page, Vec<String>)> {
        let Bounds { rows: limit, allowance } = self.bounds;
        let mut bytes_read = 0;
        let mut lines = Vec::new();
        let page = self.store.after_while(self.after, &[], limit, |row, body_bytes| {
            if bytes_read >= BODY_BYTES {
                return false;
            }
            bytes_read += body_bytes;
            if row.record.has(Field::Imported) {
                return true;
            }
            let line = logs::line_of(&row.record, self.to.exporter.content);
            let fits = footprint.try_add(logs::footprint(row, &line), allowance);
            if fits {
                lines.push(line);
            }
            fits
        })?;
        Ok((page, lines))
    }

    fn read_spans(&self) -> Result<Page> {
        let kinds = [Kind::Call, Kind::Request, Kind::Turn, Kind::Milestone];
        self.store.after(self.after, &kinds, self.bounds.rows, BODY_BYTES)
    }
}

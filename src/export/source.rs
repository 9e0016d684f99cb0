//! Reads what a stream sends next.

use anyhow::Result;

use super::{Destination, logs, metrics, traces};
use crate::config::Signal;
use crate::gateway::Content;
use crate::otlp::Batch;
use crate::record::Field;
use crate::store::{Acknowledgement, Kind, Store, Stored, Stream};

const BATCH_BYTES: usize = 1_000_000;
/// A log record is about twice its body: each field is also an attribute.
const BODY_BYTES: usize = BATCH_BYTES * 45 / 100;

pub struct Parcel {
    /// `None` if all that was read is filtered out.
    pub batch: Option<Batch>,
    /// How many rows of the store it was made from, and how many units of the account it carries.
    pub rows: usize,
    pub units: i64,
    pub done: Acknowledgement,
    pub figures: Option<metrics::OwnFigures>,
    /// More waits behind it.
    pub more: bool,
}

pub fn next(
    store: &Store,
    to: &Destination,
    stream: Stream,
    limit: usize,
    reported: Option<&metrics::OwnFigures>,
) -> Result<Option<Parcel>> {
    let Some(after) = store.position(&to.name, stream)? else { return Ok(None) };
    let end = store.end_of(stream)?;
    let is_totals = stream == Stream { signal: Signal::Metrics, native: false };
    if after >= end && !is_totals {
        return Ok(None);
    }
    let mut parcel = Parcel {
        batch: None,
        rows: 1,
        units: 0,
        done: Acknowledgement { after, through: end, ..Default::default() },
        figures: None,
        more: false,
    };
    if stream.native {
        let rows = store.native_after(stream.signal, after, limit, BATCH_BYTES)?;
        // Encoded requests, one after another, are the encoding of their union.
        let mut batch = Batch::decode(
            stream.signal,
            &rows.iter().map(|row| &row.body[..]).collect::<Vec<_>>().concat(),
        )?;
        Content::new(&to.config, to.exporter.content).narrow(&mut batch);
        (parcel.batch, parcel.rows, parcel.units) =
            (Some(batch), rows.len(), rows.iter().map(|row| row.items).sum());
        parcel.done.through = rows.last().map_or(end, |row| row.id);
    } else if is_totals {
        let figures = metrics::OwnFigures::read(store, &to.home)?;
        if after >= end && reported.is_none_or(|reported| *reported == figures) {
            return Ok(None);
        }
        parcel.units = store.count_between(after, end)?;
        parcel.batch = Some(Batch::Metrics(metrics::encode(store, &figures, &to.resource)?));
        parcel.figures = Some(figures);
    } else {
        let kinds: &[Kind] = if stream.signal == Signal::Traces {
            &[Kind::Call, Kind::Request, Kind::Turn, Kind::Milestone]
        } else {
            &[]
        };
        let mut rows = store.after(after, kinds, limit, BODY_BYTES)?;
        (parcel.rows, parcel.done.through) = (rows.len(), rows.last().map_or(end, |row| row.id));
        rows.retain(|row| {
            !row.record.has(Field::Imported)
                && (stream.signal == Signal::Logs || traces::has_span(&row.record))
        });
        parcel.units =
            rows.iter().filter(|row| Kind::of(&row.record) != Kind::Canary).count() as i64;
        parcel.done.filtered = store.count_between(after, parcel.done.through)? - parcel.units;
        parcel.batch = (!rows.is_empty()).then(|| encode(rows, to, stream.signal));
    }
    parcel.more = parcel.done.through < end;
    Ok(Some(parcel))
}

fn encode(rows: Vec<Stored>, to: &Destination, signal: Signal) -> Batch {
    match signal {
        Signal::Logs => Batch::Logs(logs::encode(rows, &to.exporter, &to.resource)),
        _ => Batch::Traces(traces::encode(&rows, &to.resource)),
    }
}

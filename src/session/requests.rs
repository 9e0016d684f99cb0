//! Makes one `ModelRequest` of what several sources say about a request.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Session, remember};
use crate::agents::observation::{RequestReport, id_in_session};
use crate::queue::push_bounded;
use crate::record::time::{DAY, MILLI, MINUTE, Nanos, SECOND};
use crate::record::{Field, Outcome, Record, Source};

const PATIENCE: Nanos = 2 * SECOND;
/// Claude Code exports its logs every five seconds unless told otherwise.
const PATIENCE_FOR_NATIVE: Nanos = 7 * SECOND;
const PATIENCE_WHILE_INCOMPLETE: Nanos = 10 * MINUTE;
/// Past this many, the oldest is released: a long transcript that is read at once must not fill memory.
const MAX_PENDING: usize = 64;
/// A side question repeats the whole context, and the largest holds about this many replies.
const MAX_REPLIES: usize = 2048;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    pending: Vec<Pending>,
    /// When each request in flight was first sent.
    started: VecDeque<(String, Nanos)>,
    retries: VecDeque<(Nanos, i64)>,
    /// Some source gives ids. One that does not can then only add to their requests, or it would count them twice.
    identified: bool,
    /// The prompts' sizes of requests that were stored before any source gave an id.
    stored_without_id: VecDeque<PromptSize>,
    /// Hooks report the requests, so a transcript's running totals would count them twice.
    are_hooked: bool,
    /// The main thread's latest replies, which a subagent's transcript may repeat.
    replies: VecDeque<i32>,
}

/// A request's tokens but for its output, which is all that every source agrees on.
pub type PromptSize = [Option<i64>; 3];

pub fn prompt_size(request: &Record) -> PromptSize {
    [Field::InputTokens, Field::CacheReadTokens, Field::CacheWriteTokens]
        .map(|field| request.int(field))
}

/// Adds a later row of a reply to what the earlier ones said. A repeat of an early row can come
/// last, so the output only grows.
pub fn add_row(request: &mut Record, row: &Record) {
    let output = request.int(Field::OutputTokens).max(row.int(Field::OutputTokens));
    request.overlay(row);
    request.time = row.time;
    request.set_some(Field::OutputTokens, output);
}

#[derive(Debug, Serialize, Deserialize)]
struct Pending {
    record: Record,
    complete: bool,
    seen_natively: bool,
    deadline: Nanos,
    #[serde(default)]
    has_parts: bool,
}

/// Whose figures win.
fn authority(record: &Record) -> u8 {
    match record.str(Field::Source).parse() {
        Ok(Source::Native) => 2,
        Ok(Source::Transcript) => 0,
        _ => 1,
    }
}

impl Requests {
    pub fn due(&self) -> Option<Nanos> {
        self.pending.iter().map(|pending| pending.deadline).min()
    }

    pub fn stop_waiting(&mut self) {
        self.pending
            .iter_mut()
            .filter(|pending| pending.complete)
            .for_each(|pending| pending.deadline = Nanos::MIN);
    }

    pub fn complete(&mut self, chosen: impl Fn(&Record) -> bool, deadline: Nanos) {
        for pending in
            self.pending.iter_mut().filter(|pending| !pending.complete && chosen(&pending.record))
        {
            (pending.complete, pending.deadline) = (true, deadline);
        }
    }

    pub fn any_in_turn(&self, turn_id: &str) -> bool {
        self.pending.iter().any(|pending| pending.record.root_turn() == Some(turn_id))
    }
}

impl Session {
    pub(super) fn patience(&self) -> Nanos {
        if self.native { PATIENCE_FOR_NATIVE } else { PATIENCE }
    }

    pub(super) fn start_request(&mut self, hook: &Record) {
        self.requests.are_hooked = true;
        let id = hook.str(Field::RequestId);
        if !self.requests.started.iter().any(|(known, _)| known == id) {
            remember(&mut self.requests.started, (id.to_owned(), hook.time));
        }
    }

    pub(super) fn note_retry(&mut self, at: Nanos, attempts: i64) {
        remember(&mut self.requests.retries, (at, attempts));
    }

    /// Whether a request that is not pending has been counted under another id.
    fn was_counted(&mut self, report: &RequestReport) -> bool {
        let Requests { pending, stored_without_id, replies, are_hooked, .. } = &mut self.requests;
        let record = &report.record;
        if report.from_totals && *are_hooked {
            return true;
        }
        if pending.iter().any(|known| known.record.event_id() == record.event_id()) {
            return false;
        }
        if let Some(reply) = report.reply.map(|key| key as i32) {
            if !record.has(Field::AgentId) {
                push_bounded(replies, MAX_REPLIES, reply);
            } else if replies.contains(&reply) {
                return true;
            }
        }
        let same_size = stored_without_id.iter().position(|size| *size == prompt_size(record));
        same_size.and_then(|place| stored_without_id.remove(place)).is_some()
    }

    pub(super) fn take_request_report(&mut self, report: RequestReport, now: Nanos) {
        if !report.record.has(Field::EventId) {
            return self.take_report_without_id(report.record, now);
        }
        if self.is_done(report.record.event_id()) {
            return;
        }
        if self.was_counted(&report) {
            self.requests.identified = true;
            return self.mark_done(report.record.event_id());
        }
        let RequestReport { mut record, complete, has_parts, .. } = report;
        self.enrich(&mut record);
        let is_from_transcript = authority(&record) == 0;
        // A long reply's last row can come at any time while its thread is at work.
        let patience_for_rest = match is_from_transcript && self.turns.is_running(&record) {
            true => DAY,
            false => PATIENCE_WHILE_INCOMPLETE,
        };
        if is_from_transcript {
            let is_earlier_in_thread = |other: &Record| {
                authority(other) == 0
                    && other.get(Field::AgentId) == record.get(Field::AgentId)
                    && other.get(Field::EventId) != record.get(Field::EventId)
                    && other.time <= record.time
            };
            self.requests.complete(is_earlier_in_thread, now + self.patience());
        }
        self.note_request(&record, now);
        let patience = self.patience();
        let Requests { pending, started, identified, .. } = &mut self.requests;
        if !std::mem::replace(identified, true) {
            pending.clear();
        }
        if let Some(at) = started.iter().position(|(id, _)| id == record.str(Field::RequestId)) {
            record.set(Field::DurationMs, (record.time - started[at].1).max(0) / MILLI);
            // An attempt that failed is part of the request that follows it.
            pending.retain(|earlier| {
                earlier.complete
                    || earlier.record.get(Field::RequestId) != record.get(Field::RequestId)
            });
            if complete {
                started.remove(at);
            }
        }
        let native = authority(&record) == 2;
        match pending
            .iter_mut()
            .find(|known| known.record.get(Field::EventId) == record.get(Field::EventId))
        {
            Some(known) => {
                let attempts = known.record.int(Field::Attempts).max(record.int(Field::Attempts));
                if authority(&record) < authority(&known.record) {
                    std::mem::swap(&mut record, &mut known.record);
                }
                if authority(&record) == 0 {
                    add_row(&mut known.record, &record);
                } else {
                    known.record.overlay(&record);
                    known.record.time = record.time;
                }
                known.has_parts |= has_parts;
                known.record.set_some(Field::Attempts, attempts);
                known.complete |= complete;
                known.seen_natively |= native;
                if known.complete {
                    known.deadline = if known.seen_natively { Nanos::MIN } else { now + patience };
                }
            }
            None => {
                // Only the transcript knows of retries, and it may be a moment behind.
                let wait = if native {
                    SECOND
                } else if complete {
                    patience
                } else {
                    patience_for_rest
                };
                // Native telemetry comes in batches, which can be later than the agent's total.
                self.checker.is_ahead_of_agent |= !native && record.has(Field::InputTokens);
                pending.push(Pending {
                    record,
                    complete,
                    seen_natively: native,
                    deadline: now + wait,
                    has_parts,
                });
            }
        }
        if pending.len() > MAX_PENDING {
            pending[0].deadline = Nanos::MIN;
        }
        self.release_requests(Nanos::MIN);
    }

    fn take_report_without_id(&mut self, mut record: Record, now: Nanos) {
        if self.requests.identified {
            let same_output = |known: &Pending| {
                known.record.get(Field::OutputTokens) == record.get(Field::OutputTokens)
            };
            let possible = self.requests.pending.iter_mut().filter(|known| {
                !known.seen_natively
                    && prompt_size(&known.record) == prompt_size(&record)
                    && (same_output(known) || !known.complete)
            });
            if let Some(known) = possible.min_by_key(|known| !same_output(known)) {
                known
                    .record
                    .fill_from(&record, &[Field::TtftMs, Field::CostUsd, Field::CostSource]);
                // An old transcript can be left with the output's first count.
                let output =
                    known.record.int(Field::OutputTokens).max(record.int(Field::OutputTokens));
                known.record.set_some(Field::OutputTokens, output);
                known.seen_natively = true;
                known.deadline = now + 100 * MILLI;
            }
            return;
        }
        let key = format!(
            "{} {:?} {}",
            record.str(Field::AgentId),
            record.int(Field::OutputTokens),
            record.time
        );
        record.set(Field::EventId, id_in_session(&record, "request", &key));
        record.fill(Field::TurnId, self.turns.current());
        self.requests.pending.push(Pending {
            record,
            complete: true,
            seen_natively: true,
            deadline: now + PATIENCE_FOR_NATIVE,
            has_parts: false,
        });
    }

    pub(super) fn release_requests(&mut self, now: Nanos) {
        while let Some(at) =
            self.requests.pending.iter().position(|pending| pending.deadline <= now)
        {
            let Pending { mut record, has_parts, .. } = self.requests.pending.remove(at);
            if has_parts {
                record.retain(|field| !matches!(field, Field::CostUsd | Field::CostSource));
            }
            if !self.requests.identified && record.has(Field::InputTokens) {
                remember(&mut self.requests.stored_without_id, prompt_size(&record));
            }
            let in_flight = record.time - record.span_of(Field::DurationMs)..=record.time;
            let retried = self
                .requests
                .retries
                .iter()
                .filter(|(at, _)| in_flight.contains(at))
                .map(|(_, attempts)| *attempts)
                .max();
            record.set_some(Field::Attempts, retried.max(record.int(Field::Attempts)));
            if record.outcome() != Some(Outcome::Error) {
                record.remove(Field::StatusCode);
            }
            self.mark_done(record.event_id());
            self.emit(record);
        }
    }
}

//! Makes one `ModelRequest` of what several sources say about a request.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Session;
use super::deadline::Deadline;
use super::forgetting::IsForgotten;
use crate::model::event::{RequestReport, id_in_session};
use crate::model::record::time::{DAY, MILLI, MINUTE, Nanos, SECOND};
use crate::model::record::{Field, Outcome, Record, Source};
use crate::system::queue::{push_bounded, remember};

const PATIENCE: Nanos = 2 * SECOND;
/// An agent exports its logs every five seconds unless told otherwise.
const PATIENCE_FOR_NATIVE: Nanos = 7 * SECOND;
const PATIENCE_WHILE_INCOMPLETE: Nanos = 10 * MINUTE;
/// Past this many, the oldest is released: a long transcript that is read at once must not fill
/// memory.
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
    /// Some source gives ids. One that does not can then only add to their requests, or it would
    /// count them twice.
    identified: bool,
    /// The prompts' sizes of requests that were stored before any source gave an id.
    stored_without_id: VecDeque<PromptSize>,
    /// Hooks report the requests, so a transcript's running totals would count them twice.
    are_hooked: bool,
    /// The main thread's latest replies, which a subagent's transcript may repeat.
    replies: VecDeque<i32>,
    /// Models with the largest prompt that each takes.
    windows: VecDeque<(String, i64)>,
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
    deadline: Deadline,
    #[serde(default)]
    has_parts: bool,
}

/// Whose figures win: the greater.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Authority {
    Transcript,
    Hook,
    Native,
}

fn authority(record: &Record) -> Authority {
    match record.source() {
        Some(Source::Native) => Authority::Native,
        Some(Source::Transcript) => Authority::Transcript,
        _ => Authority::Hook,
    }
}

impl Pending {
    /// Adds another report of the same request. `patience` is the deadline for other sources.
    fn merge(&mut self, report: RequestReport, patience: Deadline) {
        let RequestReport { record: mut better, complete, has_parts, .. } = report;
        let attempts = self.record.int(Field::Attempts).max(better.int(Field::Attempts));
        self.seen_natively |= authority(&better) == Authority::Native;
        if authority(&better) < authority(&self.record) {
            std::mem::swap(&mut better, &mut self.record);
        }
        if authority(&better) == Authority::Transcript {
            add_row(&mut self.record, &better);
        } else {
            self.record.overlay(&better);
            self.record.time = better.time;
        }
        self.record.set_some(Field::Attempts, attempts);
        self.has_parts |= has_parts;
        self.complete |= complete;
        if self.complete {
            self.deadline = if self.seen_natively { Deadline::Now } else { patience };
        }
    }
}

impl Requests {
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.pending.retain(|pending| !is_forgotten(&pending.record));
    }

    pub fn due(&self) -> Option<Deadline> {
        self.pending.iter().map(|pending| pending.deadline).min()
    }

    pub fn stop_waiting(&mut self) {
        for pending in self.pending.iter_mut().filter(|pending| pending.complete) {
            pending.deadline = Deadline::Now;
        }
    }

    /// Gives a report its duration, if a hook said when its request began.
    fn time_by_start(&mut self, report: &mut RequestReport) {
        let record = &mut report.record;
        let is_its_start = |(id, _): &(String, Nanos)| id == record.str(Field::RequestId);
        let Some(at) = self.started.iter().position(is_its_start) else { return };
        let (_, started) = self.started[at];
        record.set(Field::DurationMs, (record.time - started).max(0) / MILLI);
        // An attempt that failed is part of the request that follows it.
        self.pending.retain(|earlier| {
            earlier.complete || earlier.record.get(Field::RequestId) != record.get(Field::RequestId)
        });
        if report.complete {
            self.started.remove(at);
        }
    }

    pub fn complete(&mut self, chosen: impl Fn(&Record) -> bool, deadline: Nanos) {
        for pending in
            self.pending.iter_mut().filter(|pending| !pending.complete && chosen(&pending.record))
        {
            pending.complete = true;
            pending.deadline = Deadline::At(deadline);
        }
    }

    pub fn note_window(&mut self, model: String, tokens: i64) {
        self.windows.retain(|(known, _)| *known != model);
        remember(&mut self.windows, (model, tokens));
    }

    fn window_of(&self, request: &Record) -> Option<i64> {
        let model = request.text(Field::Model).filter(|_| request.has(Field::ContextTokens))?;
        self.windows.iter().find(|(known, _)| known == model).map(|(_, tokens)| *tokens)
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

    /// Whether a request that is not pending has been counted under another id. It also remembers
    /// the reply, and uses up the stored request that it is taken for.
    fn match_with_counted(&mut self, report: &RequestReport) -> bool {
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
        if let Some(place) = same_size {
            stored_without_id.remove(place);
        }
        same_size.is_some()
    }

    pub(super) fn take_request_report(&mut self, mut report: RequestReport, now: Nanos) {
        let Some(id) = report.record.event_id() else {
            return self.take_report_without_id(report.record, now);
        };
        if self.is_done(Some(id)) {
            return;
        }
        if self.match_with_counted(&report) {
            self.requests.identified = true;
            return self.mark_done(Some(id));
        }
        self.enrich(&mut report.record);
        self.complete_earlier_replies(&report.record, now);
        self.note_request(&report.record, now);
        if !self.requests.identified {
            self.requests.identified = true;
            self.requests.pending.clear();
        }
        self.requests.time_by_start(&mut report);
        let patience = Deadline::At(now + self.patience());
        match self.requests.pending.iter_mut().find(|known| known.record.event_id() == Some(id)) {
            Some(known) => known.merge(report, patience),
            None => self.add_pending(report, now),
        }
        if self.requests.pending.len() > MAX_PENDING {
            self.requests.pending[0].deadline = Deadline::Now;
        }
        self.release_requests(Deadline::Now);
    }

    /// A transcript's next reply shows that the thread's earlier ones have no more rows to come.
    fn complete_earlier_replies(&mut self, reply: &Record, now: Nanos) {
        if authority(reply) != Authority::Transcript {
            return;
        }
        let is_earlier_in_thread = |other: &Record| {
            authority(other) == Authority::Transcript
                && other.get(Field::AgentId) == reply.get(Field::AgentId)
                && other.get(Field::EventId) != reply.get(Field::EventId)
                && other.time <= reply.time
        };
        self.requests.complete(is_earlier_in_thread, now + self.patience());
    }

    fn add_pending(&mut self, report: RequestReport, now: Nanos) {
        let RequestReport { record, complete, has_parts, .. } = report;
        let wait = match authority(&record) {
            // Only the transcript knows of retries, and it may be a moment behind.
            Authority::Native => SECOND,
            _ if complete => self.patience(),
            // A long reply's last row can come at any time while its thread is at work.
            Authority::Transcript if self.turns.is_running(&record) => DAY,
            _ => PATIENCE_WHILE_INCOMPLETE,
        };
        let seen_natively = authority(&record) == Authority::Native;
        // Native telemetry comes in batches, which can be later than the agent's total.
        self.checker.is_ahead_of_agent |= !seen_natively && record.has_tokens();
        let deadline = Deadline::At(now + wait);
        self.requests.pending.push(Pending {
            record,
            complete,
            seen_natively,
            deadline,
            has_parts,
        });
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
                known.deadline = Deadline::At(now + 100 * MILLI);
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
            deadline: Deadline::At(now + PATIENCE_FOR_NATIVE),
            has_parts: false,
        });
    }

    pub(super) fn release_requests(&mut self, due_by: Deadline) {
        while let Some(at) =
            self.requests.pending.iter().position(|pending| pending.deadline <= due_by)
        {
            let Pending { mut record, has_parts, .. } = self.requests.pending.remove(at);
            if has_parts {
                record.retain(|field| !Field::COST.contains(&field));
            }
            if !self.requests.identified && record.has_tokens() {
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
            record.fill(Field::ContextWindow, self.requests.window_of(&record));
            self.mark_done(record.event_id());
            self.emit(record);
        }
    }
}

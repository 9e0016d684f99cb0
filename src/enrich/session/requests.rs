//! Makes one `ModelRequest` of what several sources say about a request.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::deadline::Deadline;
use super::forgetting::IsForgotten;
use super::{Output, Session};
use crate::enrich::cache::Watch;
use crate::model::event::{
    Learned, Name, PromptSize, Request, RequestId, RequestReport, SubagentId, TurnId, fill,
};
use crate::model::record::time::{DAY, MILLI, MINUTE, Nanos, SECOND};
use crate::model::record::{Field, Outcome, Record, Source};
use crate::system::queue::{push_bounded, remember, take_first};

const PATIENCE: Nanos = 2 * SECOND;
/// An agent exports its logs every five seconds unless told otherwise.
const PATIENCE_FOR_NATIVE: Nanos = 7 * SECOND;
const PATIENCE_WHILE_INCOMPLETE: Nanos = 10 * MINUTE;
/// Past this many, the oldest is released: a long transcript that is read at once must not fill
/// memory.
const MAX_PENDING: usize = 64;
/// A side question repeats the whole context, and the largest holds about this many replies.
const MAX_REPLIES: usize = 2048;
const MAX_WATCHED_SUBAGENTS: usize = 32;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    pending: Vec<Pending>,
    /// When each request in flight was first sent.
    started: VecDeque<(Option<RequestId>, Nanos)>,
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
    windows: VecDeque<(Name, i64)>,
    main_cache: Watch,
    /// Those of the subagents that made a request most lately.
    subagents_caches: VecDeque<(SubagentId, Watch)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Pending {
    request: Request,
    complete: bool,
    seen_natively: bool,
    deadline: Deadline,
    has_parts: bool,
}

/// Whose figures win: the greater.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Authority {
    Transcript,
    Hook,
    Native,
}

fn authority(request: &Request) -> Authority {
    match request.source {
        Source::Native => Authority::Native,
        Source::Transcript => Authority::Transcript,
        _ => Authority::Hook,
    }
}

impl Pending {
    /// Adds another report of the same request. `patience` is the deadline for other sources.
    fn merge(&mut self, report: RequestReport, patience: Deadline) {
        let RequestReport { request: mut better, complete, has_parts, .. } = report;
        let attempts = self.request.attempts.max(better.attempts);
        self.seen_natively |= authority(&better) == Authority::Native;
        if authority(&better) < authority(&self.request) {
            std::mem::swap(&mut better, &mut self.request);
        }
        if authority(&better) == Authority::Transcript {
            self.request.add_row(&better);
        } else {
            self.request.prefer(&better);
        }
        self.request.attempts = attempts;
        self.has_parts |= has_parts;
        self.complete |= complete;
        if self.complete {
            self.deadline = if self.seen_natively { Deadline::Now } else { patience };
        }
    }
}

impl Requests {
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        self.pending.retain(|pending| !is_forgotten(&pending.request.place));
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
        let request = &mut report.request;
        let Some(at) = self.started.iter().position(|(id, _)| *id == request.id) else { return };
        let (_, started) = self.started[at];
        request.duration_ms = Some((request.place.time - started).max(0) / MILLI);
        // An attempt that failed is part of the request that follows it.
        self.pending.retain(|earlier| earlier.complete || earlier.request.id != request.id);
        if report.complete {
            self.started.remove(at);
        }
    }

    pub fn complete(&mut self, chosen: impl Fn(&Request) -> bool, deadline: Nanos) {
        for pending in
            self.pending.iter_mut().filter(|pending| !pending.complete && chosen(&pending.request))
        {
            pending.complete = true;
            pending.deadline = Deadline::At(deadline);
        }
    }

    pub fn note_window(&mut self, model: Name, tokens: i64) {
        self.windows.retain(|(known, _)| *known != model);
        remember(&mut self.windows, (model, tokens));
    }

    fn window_of(&self, request: &Request) -> Option<i64> {
        let model = request.place.model.as_ref();
        let model = model.filter(|_| request.details.has(Field::ContextTokens))?;
        self.windows.iter().find(|(known, _)| known == model).map(|(_, tokens)| *tokens)
    }

    pub fn any_in_turn(&self, turn: &TurnId) -> bool {
        self.pending.iter().any(|pending| pending.request.place.users_turn() == Some(turn))
    }

    /// Adds a report that has no id to the pending request with the same tokens, if there is one.
    fn add_to_its_twin(&mut self, report: &Request, now: Nanos) {
        let has_same_output = |known: &Pending| known.request.tokens.output == report.tokens.output;
        let possible = self.pending.iter_mut().filter(|known| {
            !known.seen_natively
                && known.request.tokens.prompt_size() == report.tokens.prompt_size()
                && (has_same_output(known) || !known.complete)
        });
        let Some(twin) = possible.min_by_key(|known| !has_same_output(known)) else { return };
        let added = [Field::TtftMs, Field::CostUsd, Field::CostSource];
        twin.request.details.fill_from(&report.details, &added);
        // An old transcript can be left with the output's first count.
        twin.request.tokens.output = twin.request.tokens.output.max(report.tokens.output);
        twin.seen_natively = true;
        twin.deadline = Deadline::At(now + 100 * MILLI);
    }

    /// Takes a pending request out, with all that is known of it by now.
    fn release(&mut self, at: usize) -> Request {
        let Pending { mut request, has_parts, .. } = self.pending.remove(at);
        if has_parts {
            request.details.remove(&Field::COST);
        }
        if !self.identified && request.tokens.are_known() {
            remember(&mut self.stored_without_id, request.tokens.prompt_size());
        }
        let retries = self.retries.iter().filter(|(at, _)| request.period().contains(at));
        request.attempts = request.attempts.max(retries.map(|(_, attempts)| *attempts).max());
        if request.outcome != Some(Outcome::Error) {
            request.details.remove(&[Field::StatusCode]);
        }
        let window = self.window_of(&request);
        request.details.fill(Field::ContextWindow, window);
        request
    }

    fn mark_cache_miss(&mut self, subagent: Option<SubagentId>, request: &mut Record) {
        let Some(subagent) = subagent else { return self.main_cache.mark(request) };
        let known = take_first(&mut self.subagents_caches, |(id, _)| *id == subagent);
        let (id, mut watch) = known.unwrap_or((subagent, Watch::default()));
        watch.mark(request);
        push_bounded(&mut self.subagents_caches, MAX_WATCHED_SUBAGENTS, (id, watch));
    }

    pub fn start(&mut self, id: &Option<RequestId>, at: Nanos) {
        self.are_hooked = true;
        if !self.started.iter().any(|(known, _)| known == id) {
            remember(&mut self.started, (id.clone(), at));
        }
    }
}

impl Session {
    pub(super) fn patience(&self) -> Nanos {
        if self.native { PATIENCE_FOR_NATIVE } else { PATIENCE }
    }

    pub(super) fn note_retry(&mut self, at: Nanos, attempts: i64) {
        remember(&mut self.requests.retries, (at, attempts));
    }

    /// Whether a request that is not pending has been counted under another id. It also remembers
    /// the reply, and uses up the stored request that it is taken for.
    fn match_with_counted(&mut self, report: &RequestReport) -> bool {
        let Requests { pending, stored_without_id, replies, are_hooked, .. } = &mut self.requests;
        let request = &report.request;
        if report.from_totals && *are_hooked {
            return true;
        }
        if pending.iter().any(|known| known.request.event_id == request.event_id) {
            return false;
        }
        if let Some(reply) = report.reply.map(|key| key as i32) {
            if request.place.is_on_main_thread() {
                push_bounded(replies, MAX_REPLIES, reply);
            } else if replies.contains(&reply) {
                return true;
            }
        }
        let same_size =
            stored_without_id.iter().position(|size| *size == request.tokens.prompt_size());
        if let Some(place) = same_size {
            stored_without_id.remove(place);
        }
        same_size.is_some()
    }

    pub(super) fn take_request_report(&mut self, mut report: RequestReport, now: Nanos) {
        let Some(id) = report.request.event_id else {
            return self.take_report_without_id(report.request, now);
        };
        if self.is_done(id) {
            return;
        }
        if self.match_with_counted(&report) {
            self.requests.identified = true;
            return self.mark_done(id);
        }
        self.inherit(&mut report.request.place);
        self.complete_earlier_replies(&report.request, now);
        self.note_request(&report.request, now);
        if !self.requests.identified {
            self.requests.identified = true;
            self.requests.pending.clear();
        }
        self.requests.time_by_start(&mut report);
        let patience = Deadline::At(now + self.patience());
        match self.requests.pending.iter_mut().find(|known| known.request.event_id == Some(id)) {
            Some(known) => known.merge(report, patience),
            None => self.add_pending(report, now),
        }
        if self.requests.pending.len() > MAX_PENDING {
            self.requests.pending[0].deadline = Deadline::Now;
        }
        self.release_requests(Deadline::Now);
    }

    /// A transcript's next reply shows that the thread's earlier ones have no more rows to come.
    fn complete_earlier_replies(&mut self, reply: &Request, now: Nanos) {
        if authority(reply) != Authority::Transcript {
            return;
        }
        let is_earlier_in_thread = |other: &Request| {
            authority(other) == Authority::Transcript
                && other.place.subagent == reply.place.subagent
                && other.event_id != reply.event_id
                && other.place.time <= reply.place.time
        };
        self.requests.complete(is_earlier_in_thread, now + self.patience());
    }

    fn add_pending(&mut self, report: RequestReport, now: Nanos) {
        let RequestReport { request, complete, has_parts, .. } = report;
        let wait = match authority(&request) {
            // Only the transcript knows of retries, and it may be a moment behind.
            Authority::Native => SECOND,
            _ if complete => self.patience(),
            // A long reply's last row can come at any time while its thread is at work.
            Authority::Transcript if self.turns.is_running(&request.place) => DAY,
            _ => PATIENCE_WHILE_INCOMPLETE,
        };
        let seen_natively = authority(&request) == Authority::Native;
        // Native telemetry comes in batches, which can be later than the agent's total.
        self.checker.is_ahead_of_agent |= !seen_natively && request.tokens.are_known();
        let deadline = Deadline::At(now + wait);
        self.requests.pending.push(Pending {
            request,
            complete,
            seen_natively,
            deadline,
            has_parts,
        });
    }

    fn take_report_without_id(&mut self, mut request: Request, now: Nanos) {
        if self.requests.identified {
            return self.requests.add_to_its_twin(&request, now);
        }
        let (place, output) = (&request.place, request.tokens.output);
        let key = format!("{} {output:?} {}", place.subagent.or_empty(), place.time);
        request.event_id = Some(request.place.id_in_session("request", &key));
        fill(&mut request.place.turn, &self.turns.current().cloned());
        self.requests.pending.push(Pending {
            request,
            complete: true,
            seen_natively: true,
            deadline: Deadline::At(now + PATIENCE_FOR_NATIVE),
            has_parts: false,
        });
    }

    pub(super) fn release_requests(&mut self, due_by: Deadline) {
        while let Some(at) = self.requests.pending.iter().position(|it| it.deadline <= due_by) {
            let mut request = self.requests.release(at);
            request.event_id.into_iter().for_each(|id| self.mark_done(id));
            self.inherit(&mut request.place);
            let subagent = request.place.subagent.clone();
            let mut record = Record::from(request);
            self.requests.mark_cache_miss(subagent, &mut record);
            self.output.push(Output::Record(record));
        }
    }
}

//! Lists all that the writer's thread can be asked to do.
//!
//! A reply is sent only once the work is committed. If the transaction fails, its sender is
//! dropped.

use std::sync::mpsc;

use tokio::sync::oneshot::{self, Receiver};

use crate::model::record::Record;
use crate::model::record::time::Nanos;
use crate::otlp::gateway::Delivery;
use crate::server::{self, Posted};
use crate::store::{Change, Extent, Revision, SessionName, Stored, Subject};

pub type Reply<T> = oneshot::Sender<T>;
/// A posted payload's record, none if it makes no record, or why the payload is unfit.
pub type PostedOutcome = Result<Option<Stored>, String>;

pub enum Message {
    /// There may be news in the spool or the config.
    Wake,
    Posted(Posted, Reply<PostedOutcome>),
    Native(Vec<Delivery>, Reply<()>),
    Change(Change, Reply<()>),
    /// The reply says how many records were new.
    Revise(Revision, Reply<usize>),
    Forget(Subject, Reply<Extent>),
    /// Stores finished records, and with them a note. The reply says how many were new.
    Append {
        records: Vec<Record>,
        note: Option<(String, String)>,
        reply: Reply<usize>,
    },
    /// Only waits until the spool is stored.
    Sync(Reply<()>),
    /// Also reads on in a session's transcripts, which tell of things that no hook does.
    Refresh(SessionName, Reply<()>),
    /// Moves the log into the store's own file. The reply says no if a reader was in the way.
    Checkpoint(Reply<bool>),
    /// Asks until when a flush of all sessions, or of only one, should wait for evidence.
    AwaitedEvidence {
        only: Option<String>,
        reply: Reply<Option<Nanos>>,
    },
    Flush {
        close_open_calls: bool,
        only: Option<String>,
        reply: Reply<()>,
    },
}

impl Message {
    /// Whether it must wait until all that is now in the spool is stored.
    pub fn follows_spool(&self) -> bool {
        matches!(
            self,
            Message::Sync(_)
                | Message::Refresh(..)
                | Message::Forget(..)
                | Message::AwaitedEvidence { .. }
                | Message::Flush { .. }
        )
    }
}

/// A reply that waits for the commit.
pub enum Answer {
    None,
    Done(Reply<()>),
    Posted(Reply<PostedOutcome>, PostedOutcome),
    Added(Reply<usize>, usize),
    Until(Reply<Option<Nanos>>, Option<Nanos>),
    Forgotten(Reply<Extent>, Extent),
    Checkpointed(Reply<bool>, bool),
}

impl Answer {
    /// Whoever asked may have left, which is no fault.
    pub fn send(self) {
        match self {
            Answer::None => {}
            Answer::Done(reply) => _ = reply.send(()),
            Answer::Posted(reply, outcome) => _ = reply.send(outcome),
            Answer::Added(reply, count) => _ = reply.send(count),
            Answer::Until(reply, time) => _ = reply.send(time),
            Answer::Forgotten(reply, extent) => _ = reply.send(extent),
            Answer::Checkpointed(reply, is_done) => _ = reply.send(is_done),
        }
    }
}

#[derive(Clone)]
pub struct WriterQueue(pub mpsc::Sender<Message>);

impl WriterQueue {
    pub fn wake(&self) {
        let _ = self.0.send(Message::Wake);
    }

    pub fn ask<T>(&self, message: impl FnOnce(Reply<T>) -> Message) -> Receiver<T> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(message(reply));
        answer
    }
}

impl server::Intake for WriterQueue {
    fn event(&self, posted: Posted) -> Receiver<PostedOutcome> {
        self.ask(|reply| Message::Posted(posted, reply))
    }

    fn native(&self, deliveries: Vec<Delivery>) -> Receiver<()> {
        self.ask(|reply| Message::Native(deliveries, reply))
    }
}

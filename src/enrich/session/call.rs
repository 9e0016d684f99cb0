//! Holds one open tool call, and what each source has said of it.
//!
//! Its "Post" is the hook that the agent sends when it has ended. An "ending" is what any other
//! source says of that. docs/architecture.md draws the stages.

use serde::{Deserialize, Serialize};

use super::deadline::Deadline;
use super::reuse::IdUse;
use crate::model::event::{CallAccount, Certainty, Ending, Place, SubagentId, fill, fill_effects};
use crate::model::record::time::{DAY, MILLI, Nanos};
use crate::model::record::{ErrorType, Field, Outcome, Source};

/// How long a Post hook waits for the evidence of its outcome.
pub const EVIDENCE_WAIT: Nanos = 700 * MILLI;
/// How long a call waits for a hook that may have been overtaken by a later one.
pub const GRACE: Nanos = 500 * MILLI;
/// What an ending says about how a call went.
pub const RESULT: &[Field] = &[
    Field::ErrorType,
    Field::ExitCode,
    Field::Error,
    Field::ErrorFingerprint,
    Field::Background,
    Field::Correction,
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    /// The first account that described it.
    pub first: CallAccount,
    pub stage: Stage,
    pub permission: Permission,
    pub id_use: IdUse,
    pub started: Option<Nanos>,
    pub fails_silently: bool,
    pub is_question: bool,
    /// The model went on while it ran, or another call took its place, so no Post is owed for it.
    pub outlived: bool,
    pub deadline: Option<Deadline>,
}

/// Who has said that a call has ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Running,
    Posted(Box<CallAccount>),
    Told(Box<Ending>),
    PostedAndTold(Box<CallAccount>, Box<Ending>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Permission {
    NotAsked,
    /// The answer can be known before the question, or without it.
    AnsweredFirst {
        at: Nanos,
    },
    Waiting {
        asked: Nanos,
    },
    /// The call is seen to run, though no source has said when it was allowed to.
    Allowed {
        asked: Nanos,
    },
    Answered {
        asked: Nanos,
        at: Nanos,
    },
}

impl Permission {
    pub fn ask(&mut self, asked: Nanos) {
        *self = match *self {
            Permission::NotAsked | Permission::Waiting { .. } => Permission::Waiting { asked },
            Permission::Allowed { .. } => Permission::Allowed { asked },
            Permission::AnsweredFirst { at } | Permission::Answered { at, .. } => {
                Permission::Answered { asked, at }
            }
        };
    }

    pub fn answer(&mut self, at: Nanos) {
        *self = match self.asked() {
            Some(asked) => Permission::Answered { asked, at },
            None => Permission::AnsweredFirst { at },
        };
    }

    pub fn asked(self) -> Option<Nanos> {
        match self {
            Permission::NotAsked | Permission::AnsweredFirst { .. } => None,
            Permission::Waiting { asked }
            | Permission::Allowed { asked }
            | Permission::Answered { asked, .. } => Some(asked),
        }
    }

    pub fn lacks_answer(self) -> bool {
        matches!(self, Permission::Waiting { .. } | Permission::Allowed { .. })
    }
}

/// An ending that the session works out itself.
pub fn ending(outcome: Outcome, certainty: Certainty, at: Nanos) -> Ending {
    let mut call = CallAccount::end(&Place { time: at, ..Place::default() }, "", Source::Derived);
    call.close_with(outcome);
    let error_type = (outcome == Outcome::Error).then_some(ErrorType::ToolError);
    call.details.set_some(Field::ErrorType, error_type);
    Ending { call, certainty, post_follows: false }
}

/// The more certain of two endings, with what it lacks from the other.
fn weighed(old: Ending, new: Ending) -> Ending {
    let does_old_stand =
        old.certainty >= new.certainty && old.call.outcome != Some(Outcome::Unknown);
    let (mut better, Ending { call: other, .. }) =
        if does_old_stand { (old, new) } else { (new, old) };
    let call = &mut better.call;
    fill(&mut call.duration_ms, &other.duration_ms);
    fill(&mut call.tool.server, &other.tool.server);
    fill_effects(&mut call.details, &other.details);
    if call.outcome == other.outcome {
        call.details.fill_from(&other.details, RESULT);
    }
    better
}

impl Call {
    pub fn new(first: CallAccount, id_use: IdUse) -> Call {
        Call {
            first,
            stage: Stage::Running,
            permission: Permission::NotAsked,
            id_use,
            started: None,
            fails_silently: false,
            is_question: false,
            outlived: false,
            deadline: None,
        }
    }

    pub fn post(&self) -> Option<&CallAccount> {
        match &self.stage {
            Stage::Posted(post) | Stage::PostedAndTold(post, _) => Some(post),
            Stage::Running | Stage::Told(_) => None,
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.stage {
            Stage::Told(ending) | Stage::PostedAndTold(_, ending) => Some(ending),
            Stage::Running | Stage::Posted(_) => None,
        }
    }

    pub fn take_post(&mut self, post: CallAccount) {
        self.stage = match std::mem::take(&mut self.stage) {
            Stage::Running | Stage::Posted(_) => Stage::Posted(post.into()),
            Stage::Told(ending) | Stage::PostedAndTold(_, ending) => {
                Stage::PostedAndTold(post.into(), ending)
            }
        };
    }

    pub fn take_ending(&mut self, new: Ending) {
        self.stage = match std::mem::take(&mut self.stage) {
            Stage::Running => Stage::Told(new.into()),
            Stage::Posted(post) => Stage::PostedAndTold(post, new.into()),
            Stage::Told(old) => Stage::Told(weighed(*old, new).into()),
            Stage::PostedAndTold(post, old) => {
                Stage::PostedAndTold(post, weighed(*old, new).into())
            }
        };
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running)
    }

    pub fn is_in(&self, thread: Option<&SubagentId>) -> bool {
        self.first.place.subagent.as_ref() == thread
    }

    /// When it was first heard of.
    pub fn first_seen(&self) -> Nanos {
        self.first.place.time
    }

    /// Whether a source has told of its end, as opposed to that being inferred.
    pub fn was_seen_to_end(&self) -> bool {
        self.post().is_some() || self.ending().is_some_and(|it| it.certainty > Certainty::Inferred)
    }

    pub fn expects_post(&self) -> bool {
        self.ending().is_none_or(|it| it.post_follows || it.certainty == Certainty::Inferred)
    }

    /// Whether an ending that names no call can be its own.
    pub fn could_be(&self, told: &CallAccount) -> bool {
        self.is_running()
            && self.is_in(told.place.subagent.as_ref())
            && self.first.tool.name == told.tool.name
    }

    pub fn has_input_of(&self, other: &CallAccount) -> bool {
        self.first.tool.fingerprint == other.tool.fingerprint
    }

    /// Judges a start that has this open call's id. Gives `None` if it belongs to this call.
    pub fn judge_start(&self, start: &CallAccount) -> Option<IdUse> {
        let started = self.started?;
        if start.place.time >= started && !self.has_input_of(start) {
            return Some(IdUse::Again);
        }
        let end = self.post().or(self.ending().map(|ending| &ending.call))?;
        (end.place.time < start.place.time).then_some(IdUse::PerhapsAgain)
    }

    pub fn due(&self) -> Deadline {
        self.deadline.unwrap_or(Deadline::At(self.first_seen() + DAY))
    }

    /// When it will close by itself, if that is in the next moment.
    pub fn closes_soon(&self, now: Nanos) -> Option<Nanos> {
        match self.deadline {
            Some(Deadline::At(time)) if now < time && time <= now + EVIDENCE_WAIT => Some(time),
            _ => None,
        }
    }

    pub fn close_by(&mut self, time: Nanos) {
        self.deadline = Some(self.due().min(Deadline::At(time)));
    }

    pub fn close_now(&mut self) {
        self.deadline = Some(Deadline::Now);
    }
}

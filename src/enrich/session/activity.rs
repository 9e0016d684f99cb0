//! Says whether a session is at work, and what it needs of its user.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Session;
use super::call::Call;
use crate::model::event::Kind;
use crate::model::record::time::{DAY, Nanos};
use crate::model::record::{Field, Record, event_type};
use crate::system::queue::remember;

/// The fields that tell a person what is being asked.
const ASKED_ABOUT: &[Field] =
    &[Field::ToolName, Field::BashCli, Field::McpServer, Field::McpTool, Field::Summary];

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Running,
    Waiting,
    Stopped,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attention {
    /// The questions of MCP servers that have had no answer.
    questions: VecDeque<Record>,
    /// The calls of the earlier run stay open, because that may go on in another terminal. But
    /// nobody sees its prompts in this one.
    resumed_at: Option<Nanos>,
    is_idle_since_resuming: bool,
    /// What the main thread does where its payloads name no turn.
    outside_turns: Unnamed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Unnamed {
    #[default]
    Unseen,
    LastWorkedAt(Nanos),
    Stopped,
}

impl Attention {
    /// A question names no project, so it cannot be told whether it is one of those forgotten.
    pub fn forget_questions(&mut self) {
        self.questions.clear();
    }

    pub fn follow(&mut self, kind: Kind, record: &Record) {
        let is_of_its_server =
            |question: &Record| question.get(Field::McpServer) == record.get(Field::McpServer);
        match kind {
            Kind::SessionStarted { .. } if record.str(Field::Trigger) == "resume" => {
                *self = Attention {
                    resumed_at: Some(record.time),
                    is_idle_since_resuming: true,
                    ..Attention::default()
                };
            }
            Kind::ServerAsked => {
                remember(&mut self.questions, wait(event_type::ELICITATION, record, record.time));
            }
            Kind::ServerAnswered => {
                if let Some(answered) = self.questions.iter().position(is_of_its_server) {
                    self.questions.remove(answered);
                }
            }
            // A server asks while one of its tools runs, so that call's end settles it too.
            Kind::CallEnded { .. } => self.questions.retain(|question| !is_of_its_server(question)),
            Kind::TurnStarted | Kind::TurnEnded(_) | Kind::SessionEnded => self.questions.clear(),
            _ => {}
        }
        if kind.is_work() || matches!(kind, Kind::WaitStarted | Kind::ServerAsked) {
            self.is_idle_since_resuming = false;
        }
        if !record.has(Field::AgentId) {
            self.follow_unnamed_work(kind, record);
        }
    }

    fn follow_unnamed_work(&mut self, kind: Kind, record: &Record) {
        let is_work = match kind {
            Kind::TurnEnded(_) | Kind::SessionEnded => return self.stop_unnamed_work(),
            // A command can end after its turn has.
            Kind::CallEnded { .. } => self.outside_turns != Unnamed::Stopped,
            _ => kind.is_work() || matches!(kind, Kind::WaitStarted | Kind::ServerAsked),
        };
        if is_work && !record.has(Field::TurnId) {
            self.outside_turns = Unnamed::LastWorkedAt(record.time);
        }
    }

    pub fn stop_unnamed_work(&mut self) {
        self.outside_turns = Unnamed::Stopped;
    }

    /// When work outside any turn counts as over, if there is some.
    pub fn unnamed_work_ends(&self) -> Option<Nanos> {
        match self.outside_turns {
            Unnamed::LastWorkedAt(time) => Some(time + DAY),
            Unnamed::Unseen | Unnamed::Stopped => None,
        }
    }
}

/// `began_with` is the type of the event with which the wait began.
fn wait(began_with: &str, about: &Record, since: Nanos) -> Record {
    let mut wait = Record { time: since, ..Record::default() };
    wait.set(Field::EventType, began_with);
    wait.fill_from(about, ASKED_ABOUT);
    wait
}

fn wait_of(call: &Call) -> Option<Record> {
    if call.outlived || !call.is_undecided() {
        return None;
    }
    if call.is_question {
        return Some(wait(event_type::PRE_TOOL, &call.record, call.started?));
    }
    let asked = call.asked.filter(|_| call.waits_for_permission() && !call.is_known_to_run)?;
    Some(wait(event_type::PERMISSION_REQUEST, &call.record, asked))
}

impl Session {
    pub fn activity(&self) -> Activity {
        match self.is_at_work() {
            true if self.longest_wait().is_some() => Activity::Waiting,
            true => Activity::Running,
            false => Activity::Stopped,
        }
    }

    fn is_at_work(&self) -> bool {
        let is_running = self.turns.any_running() || self.attention.unnamed_work_ends().is_some();
        is_running && !self.attention.is_idle_since_resuming
    }

    /// What the user has been asked the longest. The record's time is the start of the wait.
    pub fn longest_wait(&self) -> Option<Record> {
        let Attention { questions, resumed_at, .. } = &self.attention;
        let of_calls = self.calls.open.iter().filter_map(wait_of);
        let waits = of_calls.chain(questions.iter().cloned());
        let current = waits.filter(|wait| resumed_at.is_none_or(|resumed| wait.time > resumed));
        current.min_by_key(|wait| wait.time).filter(|_| self.is_at_work())
    }
}

//! Says whether a session is at work, and what it needs of its user.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Session;
use super::call::{Call, Permission};
use crate::model::event::{CallAccount, CallStart, Event, Learned, SessionStart};
use crate::model::record::time::{DAY, Nanos};
use crate::model::record::{Field, Record, event_type};
use crate::system::queue::{remember, take_first};

/// The details that tell a person what is being asked.
const ASKED_ABOUT: &[Field] = &[Field::BashCli, Field::McpTool, Field::Summary];

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Running,
    Waiting,
    /// It has ended its turn, and waits for the next prompt.
    Idle,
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
    rest: Option<Rest>,
}

/// Why the main thread has nothing to do, and since when.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Rest {
    TurnEnded(Nanos),
    Closed(Nanos),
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

    pub fn follow(&mut self, event: &Event) {
        let is_of_server = |question: &Record, call: &CallAccount| {
            question.str(Field::McpServer) == call.tool.server.or_empty()
        };
        match event {
            Event::SessionStarted(note, SessionStart::Resumed) => {
                *self = Attention {
                    resumed_at: Some(note.place.time),
                    is_idle_since_resuming: true,
                    ..Attention::default()
                };
            }
            Event::ServerAsked(call) => {
                remember(&mut self.questions, wait(event_type::ELICITATION, call, call.place.time));
            }
            Event::ServerAnswered(call) => {
                take_first(&mut self.questions, |question| is_of_server(question, call));
            }
            // A server asks while one of its tools runs, so that call's end settles it too.
            Event::CallEnded(call, _) => self.questions.retain(|it| !is_of_server(it, call)),
            Event::TurnStarted(_) | Event::TurnEnded(..) | Event::SessionEnded(_) => {
                self.questions.clear()
            }
            _ => {}
        }
        if works_or_asks(event) {
            self.is_idle_since_resuming = false;
        }
        if event.place().is_on_main_thread() {
            self.follow_unnamed_work(event);
            self.follow_rest(event);
        }
    }

    /// A history and the hooks overtake each other, so only later work ends a rest.
    fn follow_rest(&mut self, event: &Event) {
        let now = event.place().time;
        match event {
            Event::SessionEnded(_) => self.rest = Some(Rest::Closed(now)),
            Event::TurnEnded(..) => self.end_turn(now),
            // A command can end after its turn has.
            Event::CallStarted(_, CallStart { is_rebuilt: true, .. }) => {}
            _ if event.is_work() => {
                self.rest.take_if(|(Rest::TurnEnded(since) | Rest::Closed(since))| *since <= now);
            }
            _ => {}
        }
    }

    /// The news of a turn's end can come after that of the session's, and does not open it again.
    pub fn end_turn(&mut self, at: Nanos) {
        if !matches!(self.rest, Some(Rest::Closed(_))) {
            self.rest = Some(Rest::TurnEnded(at));
        }
    }

    /// While a subagent works on after its turn, the session does not wait yet.
    pub fn note_work_at(&mut self, time: Nanos) {
        if let Some(Rest::TurnEnded(since)) = &mut self.rest {
            *since = time.max(*since);
        }
    }

    fn follow_unnamed_work(&mut self, event: &Event) {
        let is_work = match event {
            Event::TurnEnded(..) | Event::SessionEnded(_) => return self.stop_unnamed_work(),
            // A command can end after its turn has.
            Event::CallEnded(..) => self.outside_turns != Unnamed::Stopped,
            _ => works_or_asks(event),
        };
        if is_work && event.place().turn.is_none() {
            self.outside_turns = Unnamed::LastWorkedAt(event.place().time);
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

fn works_or_asks(event: &Event) -> bool {
    event.is_work() || matches!(event, Event::WaitStarted(_) | Event::ServerAsked(_))
}

/// A wait as the store keeps it. `began_with` is the type of the event with which it began.
fn wait(began_with: &str, about: &CallAccount, since: Nanos) -> Record {
    let mut wait = Record { time: since, ..Record::default() };
    wait.set(Field::EventType, began_with);
    wait.set_some(Field::ToolName, about.tool.name.as_deref());
    wait.set_some(Field::McpServer, about.tool.server.as_deref());
    ASKED_ABOUT.iter().for_each(|field| wait.set_some(*field, about.details.text(*field)));
    wait
}

fn wait_of(call: &Call) -> Option<Record> {
    match call.permission {
        _ if call.outlived || !call.is_running() => None,
        _ if call.is_question => Some(wait(event_type::PRE_TOOL, &call.first, call.started?)),
        Permission::Waiting { asked } => {
            Some(wait(event_type::PERMISSION_REQUEST, &call.first, asked))
        }
        _ => None,
    }
}

impl Session {
    pub fn activity(&self) -> Activity {
        match self.is_at_work() {
            true if self.longest_wait().is_some() => Activity::Waiting,
            true => Activity::Running,
            false if self.wait_for_prompt().is_some() => Activity::Idle,
            false => Activity::Stopped,
        }
    }

    pub(super) fn is_at_work(&self) -> bool {
        let is_running = self.turns.any_running() || self.attention.unnamed_work_ends().is_some();
        is_running && !self.attention.is_idle_since_resuming
    }

    /// What it waits for, if it is waiting or idle. The record's time is the start of the wait.
    pub fn wait(&self) -> Option<Record> {
        if self.is_at_work() { self.longest_wait() } else { self.wait_for_prompt() }
    }

    fn wait_for_prompt(&self) -> Option<Record> {
        let Some(Rest::TurnEnded(since)) = self.attention.rest else { return None };
        let mut wait = Record { time: since, ..Record::default() };
        wait.set(Field::EventType, event_type::STOP);
        Some(wait)
    }

    /// What the user has been asked the longest.
    fn longest_wait(&self) -> Option<Record> {
        let Attention { questions, resumed_at, .. } = &self.attention;
        let of_calls = self.calls.open.iter().filter_map(wait_of);
        let waits = of_calls.chain(questions.iter().cloned());
        let current = waits.filter(|wait| resumed_at.is_none_or(|resumed| wait.time > resumed));
        current.min_by_key(|wait| wait.time)
    }
}

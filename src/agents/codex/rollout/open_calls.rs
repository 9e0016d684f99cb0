//! Holds what is remembered of the calls that have not ended.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::codex::tools::checks_in;
use crate::enrich::classify::{Classifier, ExitOne};
use crate::enrich::shell::checks::Checks;
use crate::model::record::time::Nanos;
use crate::system::queue::push_bounded;

const MAX_REMEMBERED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenCalls {
    /// The calls that have had no output yet.
    open: VecDeque<OpenCall>,
    /// The commands that go on running, by process.
    pub processes: Running,
    /// The scripts that do, by cell.
    pub cells: Running,
    /// An event has just told of a hosted search, whose own row comes next.
    pub search_was_told: bool,
    /// The latest command that may change the branch. Only an import needs it.
    #[serde(skip)]
    pub branch_switch: Option<String>,
}

impl OpenCalls {
    pub fn add(&mut self, call: OpenCall) {
        push_bounded(&mut self.open, MAX_REMEMBERED, call);
    }

    pub fn find(&self, id: &str) -> Option<&OpenCall> {
        self.open.iter().find(|call| call.id == id)
    }

    pub fn take(&mut self, id: &str) -> Option<OpenCall> {
        self.open.remove(self.open.iter().position(|call| call.id == id)?)
    }

    /// A command has left a row of its own, so no open script has to report it.
    pub fn note_command_row(&mut self, has_run: bool) {
        for call in &mut self.open {
            if let Work::Script(script) = &mut call.kind {
                script.events_seen += 1;
                script.has_told_refusal |= !has_run;
            }
        }
    }
}

/// Calls that were answered with a number under which they go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Running(VecDeque<(i64, OpenCall)>);

impl Running {
    pub fn add(&mut self, number: i64, call: OpenCall) {
        push_bounded(&mut self.0, MAX_REMEMBERED, (number, call));
    }

    pub fn take(&mut self, number: i64) -> Option<OpenCall> {
        let position = self.0.iter().rposition(|(known, _)| *known == number)?;
        self.0.remove(position).map(|(_, call)| call)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    /// Empty for a call inside a script, whose hooks have an id that the rollout lacks.
    pub id: String,
    pub kind: Work,
    pub started: Nanos,
    #[serde(default, skip_serializing_if = "Checks::is_empty")]
    pub checks: Checks,
}

/// What a call does, which decides how its output is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Command(Command),
    Poll {
        process: i64,
        interrupts: bool,
    },
    Script(Script),
    /// A wait for a script that goes on running.
    Wait {
        cell: i64,
    },
    /// It waits for the user's answer.
    Question,
    Mcp,
    Builtin,
}

/// What must be known of a command to read its exit code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Command {
    exit_one: ExitOne,
    #[serde(skip)]
    unread: Option<Value>,
}

impl Command {
    /// For a session that is saved, and so must not keep the command's text.
    pub fn read_now(classifier: &Classifier, text: &Value) -> Command {
        Command { exit_one: ExitOne::of(classifier, text), unread: None }
    }

    /// Few commands exit with 1, so most need never be read for this.
    pub fn read_later(text: &Value) -> Command {
        Command { unread: Some(text.clone()), ..Command::default() }
    }

    pub fn exit_one(&self, classifier: &Classifier, exit_code: Option<i64>) -> ExitOne {
        match &self.unread {
            Some(text) if exit_code == Some(1) => ExitOne::of(classifier, text),
            _ => self.exit_one,
        }
    }
}

/// A call's tool and input, as the hooks name them.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub tool_name: String,
    pub input: Value,
}

impl Named {
    pub fn checks(&self, classifier: &Classifier) -> Checks {
        checks_in(classifier, &self.tool_name, &self.input)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    /// The calls that leave no event of their own.
    pub calls: Vec<OpenCall>,
    /// It makes just one call, of whatever kind.
    pub is_single: bool,
    pub flow: Flow,
    /// It runs its commands with the tool that throws an error on any exit code but 0.
    pub commands_throw: bool,
    /// How many of its commands should leave an event, and how many have.
    pub events_due: usize,
    pub events_seen: usize,
    /// One of those events was of a command that never ran.
    pub has_told_refusal: bool,
    /// Only an import keeps these, so that no command is saved with a session's state.
    #[serde(skip)]
    pub inputs: Vec<InnerInput>,
}

/// The input of a call inside a script.
#[derive(Clone, Debug, PartialEq)]
pub struct InnerInput {
    /// Empty for a command that should leave an event.
    pub id: String,
    pub named: Named,
    pub is_exact: bool,
    pub has_started: bool,
}

/// How a script runs its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    pub has_loop: bool,
    pub is_parallel: bool,
    /// It goes on after a call has thrown an error.
    pub catches: bool,
    /// It may pass over some of its calls.
    pub has_branch: bool,
    /// It uses its results in another order than it gets them.
    pub reorders: bool,
}

//! Makes the records of one conversation, from whichever source.
//!
//! Few of its steps have a time. The others get that of the latest one before them, so no call has
//! a duration and no turn a summary.

use jiff::civil::DateTime;
use serde_json::Value;

use crate::agents::cursor::tools::{WORDING, describe_tool};
use crate::agents::kit::history::Reading;
use crate::enrich::classify::prompts::inside;
use crate::enrich::classify::{Classifier, Exit, ExitOne, Printed};
use crate::model::event::{
    CallAccount, CallId, Evidence, Interruption, Learned, Note, Place, Request, TextKind, Usage,
};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Outcome, ToolType, event_type};

/// How the messages start with which Cursor gives the model its context.
const CONTEXT: &[&str] = &[
    "<user_info>",
    "<rules>",
    "<agent_",
    "<dynamic_tools",
    "<system_reminder>",
    "<project_layout>",
    "<git_status>",
    "<mcp_",
    "[Previous conversation summary]",
];

/// How a call ended.
pub enum End<'a> {
    NotStated,
    Passed,
    Exited(Exit<'a>),
    Failed(&'a str),
    Denied,
    Interrupted,
}

pub struct Conversation<'a> {
    classifier: &'a Classifier,
    /// Its time is 0 until a step has one.
    place: Place,
    steps: usize,
    latest_call: Option<CallId>,
    interruption: Interruption,
    evidence: Vec<Evidence>,
    spawned: Vec<Evidence>,
}

/// Reads a time such as `Wednesday, Sep 16, 2026, 3:37 PM (UTC-4)`.
pub fn time_in(message: &str) -> Option<Nanos> {
    let before_query = message.split("<user_query>").next()?;
    let text = inside(before_query, "timestamp")?.replace('\u{202f}', " ");
    let (local, zone) = text.split_once(", ")?.1.strip_suffix(')')?.split_once(" (UTC")?;
    let forms = ["%b %d, %Y, %I:%M %p", "%B %d, %Y, %I:%M %p", "%b %d, %Y, %H:%M"];
    let local = forms.iter().find_map(|form| DateTime::strptime(form, local).ok())?;
    let (sign, offset) = zone.split_at_checked(1).unwrap_or(("+", "0"));
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "00"));
    time::written(&format!("{local}{sign}{hours:0>2}:{minutes}"))
}

impl<'a> Conversation<'a> {
    /// The context must already name the thread.
    pub fn begin(reading: &mut Reading<'a>) -> Conversation<'a> {
        let classifier = reading.classifier;
        reading.context.enter_first_folder(classifier);
        let place = reading.context.place.clone();
        Conversation {
            classifier,
            place,
            steps: 0,
            latest_call: None,
            interruption: Interruption::None,
            evidence: Vec::new(),
            spawned: Vec::new(),
        }
    }

    pub fn move_to(&mut self, time: Option<Nanos>) {
        self.place.time = time.unwrap_or(self.place.time);
    }

    pub fn use_model(&mut self, model: Option<&str>) {
        self.place.model.update(model);
    }

    fn next_key(&mut self) -> String {
        let key = format!("step-{}", self.steps);
        self.steps += 1;
        self.place.subagent.as_deref().map_or(key.clone(), |agent_id| format!("{agent_id}-{key}"))
    }

    /// Takes a message in the user's name. A subagent's are its parent's.
    pub fn message(&mut self, text: &str) {
        self.move_to(time_in(text));
        let words = (WORDING.typed)(text);
        let is_context =
            !text.contains("<user_query>") && CONTEXT.iter().any(|it| words.starts_with(it));
        if words.is_empty() || is_context || self.place.subagent.is_some() {
            return;
        }
        let key = self.next_key();
        self.place.turn.update(Some(key.as_str()));
        let mut prompt = Note::of_step(&self.place, event_type::PROMPT, &key);
        self.classifier.describe_prompt(&WORDING, &mut prompt, text);
        self.interruption.follow(&mut prompt);
        self.evidence.push(Evidence::Derived(prompt));
    }

    pub fn reply(&mut self, text: &str) {
        self.evidence.extend(self.classifier.reply(&self.place, text));
    }

    pub fn call(&mut self, name: &str, input: &Value, end: End) {
        let call = self.next_call(name, input, end);
        self.add_call(call);
    }

    /// Gives a call for a source to add to, and then to pass to [`Conversation::add_call`].
    pub fn next_call(&mut self, name: &str, input: &Value, end: End) -> CallAccount {
        let (classifier, key) = (self.classifier, self.next_key());
        let mut call = CallAccount::start(&self.place, &key);
        call.event_id = Some(call.closing_id());
        describe_tool(classifier, name, input, &mut call);
        let is_command = call.tool.family == Some(ToolType::Bash);
        let checks = || classifier.checks_in(&WORDING, name, input);
        match end {
            End::Exited(exit) if is_command => {
                let exit_one = ExitOne::of(classifier, &input["command"]);
                classifier.close_command(&WORDING, &mut call, exit, exit_one);
                classifier.judge_checks(&mut call, &checks(), Printed::All(exit.output));
            }
            End::NotStated | End::Exited(_) => call.close_with(Outcome::Unknown),
            End::Passed if is_command => {
                call.close_with(Outcome::Ok);
                classifier.judge_checks(&mut call, &checks(), Printed::Part(""));
            }
            End::Passed => call.close_with(Outcome::Ok),
            End::Failed(cause) => classifier.fail_call(&WORDING, &mut call, cause, None),
            End::Denied => call.close_with(Outcome::Denied),
            End::Interrupted => call.close_with(Outcome::Interrupted),
        }
        call
    }

    pub fn quote_output(&self, call: &mut CallAccount, output: &str) {
        self.classifier.quote(call, TextKind::Output, output);
    }

    pub fn add_call(&mut self, call: CallAccount) {
        self.latest_call.clone_from(&call.id);
        // If another call follows a cancelled one, the turn was not stopped.
        self.interruption = match call.outcome {
            Some(Outcome::Interrupted) => Interruption::Unexplained,
            _ => Interruption::None,
        };
        self.evidence.push(Evidence::Derived(call.into()));
    }

    /// The person has stopped the turn.
    pub fn interrupt(&mut self) {
        self.interruption = Interruption::Unexplained;
    }

    /// The latest call has started this subagent.
    pub fn spawned(&mut self, subagent: &str) {
        self.spawned
            .extend(self.latest_call.as_ref().map(|call| Evidence::spawned(subagent, call)));
    }

    pub fn request(&mut self, id: &str, usage: Usage) {
        let mut request = Request::of(Note::of_step(&self.place, event_type::MODEL_REQUEST, id));
        request.outcome = Some(Outcome::Ok);
        usage.write_to(&mut request);
        self.evidence.push(request.into());
    }

    /// The steps before the first time get that one, or `otherwise` if there is none.
    pub fn hand_over(mut self, otherwise: Nanos, reading: &mut Reading) {
        let places = self.evidence.iter_mut().filter_map(Evidence::place_mut);
        let first = places.map(|place| place.time).find(|time| *time > 0).unwrap_or(otherwise);
        reading.context.place.time = first;
        reading.hand_over(self.spawned.into_iter().chain([Evidence::Untimed]).collect());
        for mut step in self.evidence {
            if let Some(place) = step.place_mut() {
                place.time = if place.time == 0 { first } else { place.time };
                reading.context.place.time = place.time;
            }
            reading.hand_over(vec![step]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_messages_time_is_read_in_its_own_zone() {
        for (stated, utc) in [
            ("Wednesday, Sep 16, 2026, 3:37 PM (UTC-4)", "2026-09-16T19:37:00Z"),
            ("Friday, May 1, 2026, 12:05\u{202f}AM (UTC+5:30)", "2026-04-30T18:35:00Z"),
            ("Tuesday, September 1, 2026, 10:00 AM (UTC)", "2026-09-01T10:00:00Z"),
        ] {
            let message = format!("<timestamp>{stated}</timestamp>\n<user_query>Hi</user_query>");
            assert_eq!(time_in(&message), time::from_rfc3339(utc), "{stated}");
        }
    }
}

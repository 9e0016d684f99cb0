//! Describes a made-up agent, which exists only in tests and differs from the real ones wherever it
//! can.
//!
//! It proves that an agent needs nothing outside its folder. Its payloads have other keys and no
//! ids, its history is one JSON document, its hooks go in a file of their own, and its native
//! telemetry has text under names that no list knows.

mod tests;

use std::io;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Agent, Decoded, History, Levers, Native, NativePolicy, Payloads, Sources, Tools};
use crate::agents::kit::history::{Followed, Position, Reading};
use crate::agents::kit::hooks::event_of_hook;
use crate::agents::kit::install::{Events, Folder, Inspection, MovedBy, Places, Recipe};
use crate::enrich::classify::{Classifier, Wording};
use crate::enrich::json::Lenient;
use crate::enrich::shell::Language;
use crate::model::event::{
    Announcement, CallAccount, CallEnd, Certainty, Clues, Ending, Event, Evidence, Lacks, Learned,
    MissingIds, Note, SentEvent,
};
use crate::model::record::{Outcome, Source, ToolType, event_type};
use crate::spool::Header;
use crate::system::platform;

pub static AGENT: Agent = Agent {
    flag: "made-up",
    tool: "made-up",
    title: "Made-up",
    program: "made-up",
    provider: "nobody",
    payloads: Payloads {
        is_own: |payload| payload.get("chat").is_some(),
        has_guests: false,
        read_hook,
        variables: &[],
        notify: None,
        keys_after_output: &[],
        routes: &[],
    },
    history: Some(History {
        folders: |places| vec![places.user.join("chats")],
        formats: &[],
        followed: Some(&Document { results_read: 0 }),
        missing_requests: None,
    }),
    native: Some(Native {
        service: "made-up",
        states_version: true,
        thread_attribute: "chat",
        other_thread_attributes: &[],
        events: &[],
        read: |_, _, _| Vec::new(),
        policy: NativePolicy { names: &["engine"], ..NativePolicy::CLOSED },
    }),
    lacks: Lacks::ALL,
    recipe: Recipe {
        folder: Folder { usual: ".made-up", moved_by: MovedBy::OwnPath("MADE_UP_HOME") },
        is_native_by_default: true,
        events: Events { all: &[event_type::PRE_TOOL], withheld: &[], strict_versions: None },
        traits: crate::agents::kit::install::Traits::USUAL,
        hooks_file: |places, _| hooks_file(places),
        add_extras: |_, _, _| Ok(()),
        remove_extras: |_, _| Ok(()),
        add_hooks: |places, options, plan| {
            let command = platform::quote(&options.command(&["hook", "--agent", AGENT.flag]))?;
            plan.edit_text(&hooks_file(places), false, |_, _| Ok(format!("always: {command}\n")))
        },
        remove_hooks: |places, _, plan| {
            plan.edit_text(&hooks_file(places), true, |_, _| Ok(String::new()))
        },
        inspect: |_| Inspection::default(),
    },
    sources: Sources {
        of_user: |_| Vec::new(),
        of_project: |_| Vec::new(),
        has_shared_skills: false,
    },
    tools: Tools {
        editing: &[],
        reading: &[],
        planning: &[],
        questions: &[],
        hosted: &[],
        stand_ins: &[],
        allow_rules: Err("hooktel knows no rules for this agent"),
    },
    levers: Levers::COMMON,
    owed_events: &[],
    why_no_requests: None,
    worktree_layouts: &[],
};

const WORDING: Wording = Wording {
    command_key: "line",
    language: Language::Unknown,
    subject_keys: &["line"],
    editing_tools: &[],
    replacement: None,
    invalid_inputs: &[],
    exit_code_line: None,
    error_tags: None,
    senders: &[],
    typed: str::trim,
};

fn hooks_file(places: &Places) -> PathBuf {
    places.user.join("hooktel.hooks")
}

fn read_hook(
    classifier: &Classifier,
    payload: &Value,
    _header: &Header,
    note: Note,
) -> Result<Decoded, String> {
    let step = payload.text("step").ok_or("the payload has no step")?;
    let mut call = CallAccount::of(note);
    call.place.session.update(payload.text("chat"));
    if payload["run"].is_object() {
        classifier.describe_call(&WORDING, &mut call, "run", ToolType::Bash, &payload["run"]);
    }
    match step {
        "asked" => call.set_type(event_type::PROMPT),
        "before" => call.set_type(event_type::PRE_TOOL),
        "after" => call.close_with(Outcome::Unknown),
        _ => call.set_type(event_type::STOP),
    }
    let clues = Clues { sent_at: call.place.time, input: classifier.input_hash(&payload["run"]) };
    let mut event = event_of_hook(call);
    if let Event::CallEnded(_, end) = &mut event {
        *end = CallEnd::AwaitsEvidence;
    }
    Ok(Decoded::of(SentEvent { missing_ids: MissingIds::All(clues), ..event.into() }))
}

/// A list of results that is written anew whenever it grows.
struct Document {
    results_read: usize,
}

impl Followed for Document {
    fn start(&self) -> Box<dyn Position> {
        Box::new(Document { results_read: 0 })
    }

    fn resume(&self, saved: &Value) -> serde_json::Result<Box<dyn Position>> {
        Ok(Box::new(Document { results_read: serde_json::from_value(saved.clone())? }))
    }
}

impl Position for Document {
    fn read_on(&mut self, reading: &mut Reading) -> io::Result<()> {
        let results: Vec<Value> = serde_json::from_slice(&std::fs::read(&reading.context.path)?)?;
        for result in results.iter().skip(self.results_read) {
            let classifier = reading.classifier;
            let id = result.text("id").unwrap_or_default();
            let mut call = CallAccount::end(&reading.context.place, id, Source::Transcript);
            classifier.describe_call(&WORDING, &mut call, "run", ToolType::Bash, &result["run"]);
            let input = classifier.input_hash(&result["run"]);
            let announcement = Announcement::Call { call: call.clone(), input };
            match result.int("status") {
                Some(0) => call.close_with(Outcome::Ok),
                code => classifier.fail_call(&WORDING, &mut call, "", code),
            }
            let ending = Ending { call, certainty: Certainty::Stated, post_follows: true };
            reading.hand_over(vec![Evidence::Announced(announcement), Evidence::CallEnded(ending)]);
        }
        self.results_read = results.len();
        Ok(())
    }

    fn save(&self) -> serde_json::Result<Value> {
        Ok(json!(self.results_read))
    }

    fn has_moved(&self) -> bool {
        self.results_read > 0
    }
}

//! Reads the rows of Codex's rollout files, which are its transcripts.
//!
//! The format is internal to Codex, so every read is tolerant. A file is either paginated, with an
//! `item_completed` row for all that happens, or in the older form with fewer events. A row of a
//! kind that is not listed here is reported, because it may hold something that should be counted.

mod calls;
mod copies;
mod early;
mod items;
mod limits;
mod open_calls;
mod outputs;
mod requests;
mod rows;
mod scripts;
mod thread;
mod turns;

use std::path::Path;

pub use early::Documents;
pub use items::{IMAGE_GENERATION, WEB_SEARCH};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::thread_of;
use crate::agents::kit::history::{Context, Head, RowReader};
use crate::agents::kit::shapes::{HasText, Object};
use crate::enrich::classify::Classifier;
use crate::enrich::classify::prompts::{PERSON, SYSTEM};
use crate::enrich::json::Lenient;
use crate::model::event::{Evidence, Name, Place, compaction};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{EventId, Outcome};
use rows::{Meta, Notice, ResponseItem, Row};

/// The kinds of row that hold nothing to count.
const PASSIVE_ROWS: &[&str] = &[
    "dynamic_tools_updated",
    "inter_agent_communication",
    "inter_agent_communication_metadata",
    "realtime_item",
    "retained_context",
    "security_risk_score",
    "world_state",
];
const PASSIVE_EVENTS: &[&str] = &[
    "agent_message",
    "agent_reasoning",
    "agent_reasoning_raw_content",
    "collab_agent_interaction_end",
    "collab_close_end",
    "collab_resume_end",
    "collab_waiting_end",
    "context_compacted",
    "dynamic_tool_call_request",
    "entered_review_mode",
    "exited_review_mode",
    "guardian_assessment",
    "image_generation_end",
    "thread_goal_updated",
    "thread_rolled_back",
    "undo_completed",
    "view_image_tool_call",
];
const PASSIVE_RESPONSE_ITEMS: &[&str] = &[
    "additional_tools",
    "compaction",
    "compaction_summary",
    "configuration_update",
    "context_compaction",
    "ghost_snapshot",
];

/// What earlier rows said that later ones rely on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The file's own `session_meta` has been read.
    has_begun: bool,
    is_paginated: bool,
    /// Very old versions write no row for a turn's start or end.
    marks_turns: bool,
    is_between_turns: bool,
    prompts_in_turn: u32,
    /// The turn has had an `error` event, which old versions leave out of its last row.
    has_failed: bool,
    never_asks: bool,
    service_tier: Option<Name>,
    context_window: Option<i64>,
    /// Who started the turn, if that was no person.
    #[serde(skip)]
    turn_sender: Option<&'static str>,
    /// The file is in one of the early forms, which only an import meets.
    #[serde(skip)]
    early: Option<early::Early>,
    rows: u64,
    /// When the request now in flight was sent.
    request_started: Option<Nanos>,
    /// Nothing is known of the rows before the saved position.
    began_midway: bool,
    /// Stands for the plan's limits as they were last reported.
    limits_reported: Vec<i64>,
    copying: copies::Copying,
    requests: requests::Requests,
    calls: open_calls::OpenCalls,
}

/// Reads one row.
struct Reader<'a> {
    classifier: &'a Classifier,
    context: &'a mut Context,
    memory: &'a mut Memory,
    at: Nanos,
    evidence: Vec<Evidence>,
}

impl RowReader for Memory {
    type Row<'a> = Row<'a>;

    fn parse(line: &[u8]) -> Option<(Row<'_>, Option<Nanos>)> {
        Row::parse(line)
    }

    fn read(
        &mut self,
        classifier: &Classifier,
        row: &Row,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence> {
        let at = time.unwrap_or(context.place.time);
        context.place.time = at;
        let mut reader = Reader { classifier, context, memory: self, at, evidence: Vec::new() };
        reader.read_row(row);
        if reader.context.replaying {
            reader.identify_row();
        }
        reader.evidence
    }

    fn read_head(row: &Value, _path: &Path, head: &mut Head) -> bool {
        if row["type"] != "session_meta" && !rows::is_early_heading(row) {
            return false;
        }
        let meta = Object::<Meta>::deserialize(row.get("payload").unwrap_or(row));
        thread::describe_head(&meta.unwrap_or_default(), head);
        head.started = row.text("timestamp").and_then(time::written).unwrap_or_default();
        true
    }

    fn resume_arguments(_path: &Path, session_id: &str) -> Option<Vec<String>> {
        Some(vec!["resume".to_owned(), session_id.to_owned()])
    }

    fn complete_head(path: &Path, head: &mut Head) {
        head.session_id.get_or_insert_with(|| thread::named_by(path));
    }
}

impl Reader<'_> {
    fn place(&self) -> &Place {
        &self.context.place
    }

    fn own_thread(&self) -> &str {
        thread_of(self.place())
    }

    fn report(&mut self, shape: String) {
        self.evidence.push(Evidence::NotUnderstood(shape));
    }

    /// One rollout can be there twice, as when it was archived or compressed.
    fn identify_row(&mut self) {
        self.memory.rows += 1;
        let position = format!("{} {}", self.memory.rows, self.at);
        let identity = match &self.memory.early {
            Some(early::Early::Document { items_so_far }) => EventId::derived(&[items_so_far]),
            _ => EventId::derived(&[self.own_thread(), &position]),
        };
        self.context.row_identity = Some(identity.head());
    }

    fn read_row(&mut self, row: &Row) {
        self.begin_by_name(row);
        match row {
            Row::Bare(row) => self.bare_row(row),
            Row::SessionMeta(meta) => self.session_meta(meta),
            _ if self.is_of_another_agent(row.origin()) || self.is_copy(row.origin()) => {
                self.copied_row(row)
            }
            Row::TurnContext(settings) => self.turn_context(settings),
            Row::UsageRecord(record) => self.usage_record(record),
            Row::Event(event) => self.event(event),
            Row::ItemCompleted(completion) => self.item(completion),
            Row::CallEvent(event) => self.call_event(event),
            Row::Response(item) => self.response_item(item.r#type.str(), item),
            Row::Other(name, _) => match name.as_str() {
                "compacted" => {
                    self.evidence.push(Evidence::Derived(compaction(self.place(), None)))
                }
                other if PASSIVE_ROWS.contains(&other) => {}
                "" => self.report("row without type".to_owned()),
                other => self.report(format!("row {other}")),
            },
        }
    }

    /// A copy counts nothing, but it sets what the thread's own rows start from.
    fn copied_row(&mut self, row: &Row) {
        match row {
            Row::TurnContext(settings) => self.turn_context(settings),
            Row::Event(event) if event.r#type == "thread_settings_applied" => {
                self.thread_settings(&event.thread_settings)
            }
            Row::Event(Notice { r#type, info: Some(info), .. }) if *r#type == "token_count" => {
                self.inherit_totals(info)
            }
            _ => {}
        }
    }

    fn event(&mut self, event: &Notice) {
        match event.r#type.str() {
            "token_count" => {
                if let Some(info) = &event.info {
                    self.token_count(info);
                }
                self.plan_limits(&event.rate_limits);
            }
            "thread_name_updated" if self.place().is_on_main_thread() => {
                let name = event.thread_name.str();
                self.evidence.extend(self.classifier.title(self.place(), name, PERSON));
            }
            "thread_name_updated" => {}
            "thread_settings_applied" => self.thread_settings(&event.thread_settings),
            "task_started" => self.turn_started(event),
            "task_complete" => {
                let has_failed = self.memory.has_failed || event.error.is_some();
                self.turn_ended(event, if has_failed { Outcome::Error } else { Outcome::Ok });
            }
            "turn_aborted" => self.turn_ended(event, Outcome::Interrupted),
            "error" => self.memory.has_failed = true,
            "user_message" => self.prompt(event.message.text()),
            other if PASSIVE_EVENTS.contains(&other) => {}
            other => self.report(format!("row event_msg/{other}")),
        }
    }

    fn response_item(&mut self, kind: &str, item: &ResponseItem) {
        match kind {
            "message" if item.role == "assistant" => {
                self.note_model_output();
                self.reply(item.content.text());
            }
            "message" | "agent_message" | "tool_search_output" => {
                self.note_model_input();
                self.skill_message(item);
            }
            "reasoning" | "tool_search_call" => self.note_model_output(),
            "function_call" | "custom_tool_call" | "local_shell_call" => {
                self.note_model_output();
                self.call(item);
            }
            // The apps deliver a schedule's or another thread's message as the answer to no call.
            "function_call_output"
                if item.call_id.stated().is_none() && item.name.stated().is_some() =>
            {
                self.note_model_input();
                self.memory.turn_sender.get_or_insert(SYSTEM);
                self.prompt(item.output.text());
            }
            "function_call_output" | "custom_tool_call_output" => {
                self.note_model_input();
                self.call_output(item);
            }
            "web_search_call" | "image_generation_call" => {
                self.note_model_output();
                self.hosted_call(kind, item);
            }
            other if PASSIVE_RESPONSE_ITEMS.contains(&other) => {}
            other => self.report(format!("row response_item/{other}")),
        }
    }
}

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
mod requests;
mod scripts;
mod thread;

use std::path::Path;

pub use early::Documents;
pub use items::{IMAGE_GENERATION, WEB_SEARCH};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hooks;
use super::prompts::sender_of_turn;
use super::wire::Hook;
use crate::agents::kit::history::{Context, Head, RowReader};
use crate::enrich::classify::Classifier;
use crate::enrich::classify::prompts::{PERSON, SYSTEM};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Evidence, compaction, skill_activated};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{EventId, Field, Outcome, Record, event_type};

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
    /// Who started the turn, if that was no person.
    #[serde(skip)]
    turn_sender: Option<&'static str>,
    /// The file is in one of the early forms, which only an import meets.
    #[serde(skip)]
    early: Option<early::Early>,
    rows: u64,
    /// When the request now in flight was sent.
    request_started: Option<Nanos>,
    /// Version 0.1.1 read the file's start, and kept none of this.
    began_midway: bool,
    /// Stands for the plan's limits as they were last reported.
    limits_reported: Vec<i64>,
    copying: copies::Copying,
    requests: requests::Requests,
    calls: calls::Calls,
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
    type Row = Value;

    fn parse(line: &[u8]) -> Option<(Value, Option<Nanos>)> {
        let row = json::row::<Value>(line)?;
        let time = row.text("timestamp").and_then(time::written);
        (time.is_some() || early::is_bare(&row)).then_some((row, time))
    }

    fn read(
        &mut self,
        classifier: &Classifier,
        row: &Value,
        time: Option<Nanos>,
        context: &mut Context,
    ) -> Vec<Evidence> {
        let at = time.unwrap_or(context.place.time);
        context.place.time = at;
        let mut reader = Reader { classifier, context, memory: self, at, evidence: Vec::new() };
        if early::is_bare(row) {
            reader.bare_row(row);
        } else {
            reader.read_row(row.text("type").unwrap_or_default(), &row["payload"]);
        }
        if reader.context.replaying {
            reader.identify_row();
        }
        reader.evidence
    }

    fn read_head(row: &Value, _path: &Path, head: &mut Head) -> bool {
        if row["type"] != "session_meta" && !early::is_heading(row) {
            return false;
        }
        let meta = row.get("payload").unwrap_or(row);
        let thread = meta.text("id");
        let session = meta.text("session_id").or(thread);
        head.session_id = session.map(str::to_owned);
        head.agent_id = thread.filter(|_| thread != session).map(str::to_owned);
        head.parent_thread = parent_thread(meta).filter(|_| thread == session).map(str::to_owned);
        head.shared_ids.extend(thread.map(str::to_owned));
        head.started = row.text("timestamp").and_then(time::written).unwrap_or_default();
        head.agent_version = meta.text("cli_version").map(str::to_owned);
        head.folder = meta.text("cwd").map(str::to_owned);
        head.is_in_repository = meta["git"].is_object();
        head.remote = meta["git"].text("repository_url").map(str::to_owned);
        head.branch = meta["git"].text("branch").map(str::to_owned);
        true
    }

    fn complete_head(path: &Path, head: &mut Head) {
        head.session_id.get_or_insert_with(|| thread::named_by(path));
    }

    fn from_unversioned(cursor: &Value) -> serde_json::Result<Memory> {
        let mut memory = Option::<Memory>::deserialize(&cursor["codex"])?.unwrap_or_default();
        memory.request_started = cursor["request_started"].as_i64();
        memory.began_midway = !cursor.is_true("has_read_all");
        // Version 0.1.1 marked a file that has a row for each request with a negative total.
        memory.requests.has_usage_rows |= cursor.int("total_tokens").is_some_and(|total| total < 0);
        Ok(memory)
    }
}

fn parent_thread(meta: &Value) -> Option<&str> {
    let subagent = meta["source"].get("subagent")?;
    subagent["thread_spawn"].text("parent_thread_id").or(meta.text("parent_thread_id"))
}

impl Reader<'_> {
    fn place(&self) -> &Record {
        &self.context.place
    }

    fn own_thread(&self) -> &str {
        self.place().text(Field::AgentId).unwrap_or(self.place().str(Field::SessionId))
    }

    fn turn_id(&self) -> String {
        self.place().str(Field::TurnId).to_owned()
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

    fn read_row(&mut self, row_type: &str, payload: &Value) {
        self.begin_by_name(row_type, payload);
        if row_type == "session_meta" {
            return self.session_meta(payload);
        }
        let kind = payload.text("type").unwrap_or_default();
        if self.is_of_another_agent(kind, payload) || self.is_copy(kind, payload) {
            return self.copied_row(row_type, kind, payload);
        }
        match row_type {
            "turn_context" => self.turn_context(payload),
            "token_usage_record" => self.usage_record(payload),
            "compacted" => {
                self.evidence.push(Evidence::Derived(compaction(self.place(), None)));
            }
            "event_msg" => self.event(kind, payload),
            "response_item" => self.response_item(kind, payload),
            other if PASSIVE_ROWS.contains(&other) => {}
            "" => self.report("row without type".to_owned()),
            other => self.report(format!("row {other}")),
        }
    }

    /// A copy counts nothing, but it sets what the thread's own rows start from.
    fn copied_row(&mut self, row_type: &str, kind: &str, payload: &Value) {
        match (row_type, kind) {
            ("turn_context", _) => self.turn_context(payload),
            ("event_msg", "thread_settings_applied") => self.thread_settings(payload),
            ("event_msg", "token_count") => self.inherit_totals(&payload["info"]),
            _ => {}
        }
    }

    fn event(&mut self, kind: &str, payload: &Value) {
        match kind {
            "token_count" => {
                self.token_count(&payload["info"]);
                self.plan_limits(&payload["rate_limits"]);
            }
            "thread_name_updated" if !self.place().has(Field::AgentId) => {
                let name = payload.text("thread_name").unwrap_or_default();
                self.evidence.extend(self.classifier.title(self.place(), name, PERSON));
            }
            "thread_name_updated" => {}
            "thread_settings_applied" => self.thread_settings(payload),
            "task_started" => self.turn_started(payload),
            "task_complete" => {
                let has_failed = self.memory.has_failed || !payload["error"].is_null();
                self.turn_ended(payload, if has_failed { Outcome::Error } else { Outcome::Ok });
            }
            "turn_aborted" => self.turn_ended(payload, Outcome::Interrupted),
            "error" => self.memory.has_failed = true,
            "user_message" => self.prompt(&payload["message"]),
            "item_completed" => self.item(payload),
            other if self.call_event(other, payload) || PASSIVE_EVENTS.contains(&other) => {}
            other => self.report(format!("row event_msg/{other}")),
        }
    }

    fn response_item(&mut self, kind: &str, item: &Value) {
        match kind {
            "message" if item["role"] == "assistant" => {
                self.note_model_output();
                self.memory.has_failed = false;
                // A call that follows reopens the turn.
                if self.context.replaying && !self.memory.marks_turns {
                    let outcome = Outcome::Ok;
                    self.evidence.push(Evidence::TurnEnded {
                        turn_id: self.turn_id(),
                        at: self.at,
                        outcome,
                    });
                }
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
            "function_call_output" if item["call_id"].is_null() && item["name"].is_string() => {
                self.note_model_input();
                self.memory.turn_sender.get_or_insert(SYSTEM);
                self.prompt(&item["output"]);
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

    fn turn_started(&mut self, payload: &Value) {
        let memory = &mut *self.memory;
        memory.marks_turns = true;
        memory.is_between_turns = false;
        memory.prompts_in_turn = 0;
        memory.has_failed = false;
        memory.turn_sender =
            payload["turn_attribution"].text("turn_trigger").and_then(sender_of_turn);
        self.begin_request();
        self.note_window(payload);
        let place = &mut self.context.place;
        place.set_some(Field::TurnId, payload.text("turn_id"));
        if place.has(Field::AgentId) {
            place.set_some(Field::RootTurnId, payload.text("root_turn_id"));
        }
        if let Some(trace) = payload.text("trace_id") {
            self.evidence
                .push(Evidence::TurnTraced { turn_id: self.turn_id(), trace: trace.to_owned() });
        }
    }

    fn turn_ended(&mut self, payload: &Value, outcome: Outcome) {
        self.memory.is_between_turns = true;
        let turn_id = payload.text("turn_id").map_or_else(|| self.turn_id(), str::to_owned);
        self.evidence.push(Evidence::TurnEnded { turn_id: turn_id.clone(), at: self.at, outcome });
        self.evidence.push(Evidence::TurnClosed { turn_id, at: self.at });
    }

    fn prompt(&mut self, content: &Value) {
        if !self.context.replaying {
            return;
        }
        if !self.memory.marks_turns {
            let turn_id = match self.memory.early {
                Some(_) => format!("row-{}", self.memory.rows),
                None => time::to_rfc3339(self.at),
            };
            self.context.place.set(Field::TurnId, turn_id);
            self.memory.prompts_in_turn = 0;
            self.begin_request();
        }
        // A person can add to a turn while it runs.
        let key = match self.memory.prompts_in_turn {
            0 => self.turn_id(),
            earlier => format!("{} {earlier}", self.turn_id()),
        };
        self.memory.prompts_in_turn += 1;
        let text = Value::from(json::first_text(content));
        let hook = Hook { name: event_type::PROMPT, prompt: &text, ..Hook::default() };
        let mut prompt = hooks::replay(self.classifier, &hook, &key, self.place());
        let is_taken_for_person = prompt.record.str(Field::Trigger) == PERSON;
        prompt.record.set_some(
            Field::Trigger,
            self.memory.turn_sender.take().filter(|_| is_taken_for_person),
        );
        self.evidence.push(Evidence::Replayed(Box::new(prompt)));
    }

    fn skill_message(&mut self, message: &Value) {
        let name = json::first_text(&message["content"])
            .strip_prefix("<skill>\n<name>")
            .and_then(|rest| rest.split_once('<'));
        if let Some((skill, _)) = name.filter(|_| message["role"] == "user") {
            let activation = skill_activated(self.place(), skill, PERSON, &self.turn_id());
            self.evidence.push(Evidence::Derived(activation));
        }
    }
}

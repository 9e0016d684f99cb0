//! Replays a session's stored messages as the events that the plugin would have sent.

use serde_json::Value;

use crate::agents::opencode::calls::{ToolPart, WORDING, time_of};
use crate::agents::opencode::replies::{ABORTED, Reply};
use crate::event::{Certainty, Ending, Evidence, rebuilt};
use crate::history::Reading;
use crate::history::timing::{Asking, call_duration};
use crate::json::Lenient;
use crate::record::time::Nanos;
use crate::record::{Field, Outcome, event_type};

pub struct Message {
    pub id: String,
    pub info: Value,
    pub parts: Vec<Value>,
}

impl Message {
    fn prompt(&self) -> Option<&str> {
        let mut typed =
            self.parts.iter().filter(|it| it["type"] == "text" && !it.is_true("synthetic"));
        typed.find_map(|part| part.text("text"))
    }

    /// How this reply ends its turn, if it does.
    fn turn_outcome(&self, calls: &[ToolPart]) -> Option<Outcome> {
        match (self.info["error"].text("name"), self.info.text("finish")) {
            (Some(ABORTED), _) => Some(Outcome::Interrupted),
            (Some(_), _) => Some(Outcome::Error),
            _ if calls.iter().any(ToolPart::ends_turn) => Some(Outcome::Interrupted),
            (None, Some("tool-calls")) => None,
            (None, _) => Some(Outcome::Ok),
        }
    }
}

pub struct Reader {
    servers: Vec<String>,
    is_turn_running: bool,
    last_reply_at: Option<Nanos>,
}

impl Reader {
    pub fn new(servers: Vec<String>) -> Reader {
        Reader { servers, is_turn_running: false, last_reply_at: None }
    }

    pub fn read(&mut self, message: &Message, reading: &mut Reading) {
        let created = time_of(&message.info["time"]["created"]);
        reading.context.place.time = created.unwrap_or(reading.context.place.time);
        match message.info.text("role").unwrap_or_default() {
            "user" => self.read_users(message, reading),
            "assistant" => self.read_reply(message, reading),
            other => reading.hand_over(vec![Evidence::NotUnderstood(format!("message {other}"))]),
        }
    }

    /// A prompt that is typed during a reply joins its turn. So does what OpenCode itself says in
    /// the user's name, such as after a compaction.
    fn read_users(&mut self, message: &Message, reading: &mut Reading) {
        let place = &mut reading.context.place;
        let is_during_reply = self.last_reply_at.is_some_and(|end| place.time <= end);
        let prompt = message.prompt();
        if !(is_during_reply || prompt.is_none() && self.is_turn_running) {
            place.set(Field::TurnId, message.id.as_str());
        }
        self.is_turn_running = true;
        if let Some(text) = prompt.filter(|_| !place.has(Field::AgentId)) {
            let mut record = rebuilt(place, event_type::PROMPT, &message.id);
            reading.classifier.describe_prompt(&WORDING, &mut record, text);
            reading.hand_over(vec![reading.context.turn_start(record)]);
        }
    }

    fn read_reply(&mut self, message: &Message, reading: &mut Reading) {
        let info = &message.info;
        let place = &mut reading.context.place;
        place.set_some(Field::Model, info.text("modelID"));
        place.set_subagent_type(info.text("agent"));
        let calls: Vec<ToolPart> = message.parts.iter().filter_map(ToolPart::read).collect();
        let last_call_at = calls.iter().filter_map(|call| call.started).max();
        let reply = Reply { id: &message.id, message: info, last_call_at, attempts: None };
        let request = reply.request(reading.classifier, place);
        for call in &calls {
            self.read_call(call, reading);
        }
        let completed = time_of(&info["time"]["completed"]);
        let place = &mut reading.context.place;
        place.time = completed.unwrap_or(place.time);
        let mut evidence = Vec::from_iter(request);
        self.last_reply_at = completed;
        if completed.is_some()
            && !info.is_true("summary")
            && let Some(outcome) = message.turn_outcome(&calls)
        {
            self.is_turn_running = false;
            let turn_id = place.str(Field::TurnId).to_owned();
            evidence.push(Evidence::TurnEnded { turn_id, at: place.time, outcome });
        }
        reading.hand_over(evidence);
    }

    fn read_call(&self, call: &ToolPart, reading: &mut Reading) {
        let classifier = reading.classifier;
        let place = &mut reading.context.place;
        place.time = call.started.unwrap_or(place.time);
        let mut record = rebuilt(place, event_type::PRE_TOOL, call.id);
        call.describe(classifier, &self.servers, &mut record);
        let mut evidence = vec![reading.context.call_start(record.clone(), String::new())];
        if let Some(agent_id) = call.subagent() {
            let (agent_id, tool_use_id) = (agent_id.to_owned(), call.id.to_owned());
            evidence.push(Evidence::Spawned { agent_id, tool_use_id });
        }
        reading.hand_over(evidence);
        if !call.has_ended() {
            return;
        }
        call.close(classifier, &mut record);
        // The database does not show whether the user was asked.
        let elapsed = call.ended.map(|ended| ended - record.time);
        record.set_some(
            Field::DurationMs,
            elapsed.and_then(|it| call_duration(it, Asking::Possible)),
        );
        record.time = call.ended.unwrap_or(record.time);
        reading.context.place.time = record.time;
        let ending = Ending { record, certainty: Certainty::Stated, post_follows: false };
        reading.hand_over(vec![Evidence::CallEnded(ending)]);
    }
}

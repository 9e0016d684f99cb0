//! Reads a session's stored messages.

use semver::Version;
use serde_json::Value;

use crate::agents::kit::history::Reading;
use crate::agents::kit::history::timing::{Asking, call_duration, time_of_millis};
use crate::agents::opencode::calls::{ToolPart, WORDING};
use crate::agents::opencode::replies::{ABORTED, Reply};
use crate::agents::opencode::{AGENT, servers};
use crate::enrich::json::Lenient;
use crate::model::event::{CallAccount, Certainty, Ending, Evidence, Learned, Note, Place};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Outcome, event_type};

/// From these versions on, `input` leaves out what was read from the cache, and a total says whether
/// `output` has the reasoning.
const NET_INPUT_FROM: Version = Version::new(1, 0, 185);
const TOTAL_FROM: Version = Version::new(1, 2, 0);

/// A message in the shape that version 1 gives it. Those of other versions are brought into it.
pub struct Message {
    pub id: String,
    pub info: Value,
    pub parts: Vec<Value>,
}

impl Message {
    /// A message that is lost but for its parts.
    pub fn of_parts(id: String, parts: Vec<Value>, created: Value) -> Message {
        let is_reply = parts
            .iter()
            .any(|it| matches!(it.text("type"), Some("tool" | "step-start" | "step-finish")));
        let role = if is_reply { "assistant" } else { "user" };
        Message { id, parts, info: serde_json::json!({"role": role, "time": {"created": created}}) }
    }

    /// Old versions store the provider's own counts. All but Anthropic's have the cached tokens in
    /// the input, and all but Anthropic's and Google's have the reasoning in the output.
    pub fn mend_tokens(&mut self, version: Option<&str>) {
        let version = version.and_then(|it| Version::parse(it).ok());
        let is_anthropics = self.info.text("modelID").is_some_and(|it| it.contains("claude-"));
        let Some(version) = version.filter(|it| *it < TOTAL_FROM && !is_anthropics) else { return };
        let is_googles = self.info.text("providerID").is_some_and(|it| it.starts_with("google"));
        let holders = self.parts.iter_mut().chain([&mut self.info]);
        for tokens in holders
            .filter_map(|it| it.get_mut("tokens"))
            .filter(|it| it.is_object() && it["total"].is_null())
        {
            let net_input = tokens.count("input") - tokens["cache"].count("read");
            if version < NET_INPUT_FROM && net_input >= 0 {
                tokens["input"] = net_input.into();
            }
            if !is_googles && tokens.count("reasoning") <= tokens.count("output") {
                tokens["reasoning"] = 0.into();
            }
        }
    }

    fn of_type(&self, part_type: &str) -> impl Iterator<Item = &Value> {
        self.parts.iter().filter(move |part| part["type"] == part_type)
    }

    /// A plugin's notice is `ignored`, and a typed command can have no text but its task.
    fn prompt(&self) -> Option<&str> {
        let mut typed =
            self.of_type("text").filter(|it| !it.is_true("synthetic") && !it.is_true("ignored"));
        let task =
            || self.of_type("subtask").find_map(|it| it.any_text(&["command", "description"]));
        typed.find_map(|part| part.text("text")).or_else(task)
    }

    /// How this reply ends its turn, if it does. Old versions do not say why a reply ended.
    fn turn_outcome(&self, calls: &[ToolPart]) -> Option<Outcome> {
        let mut last_step = self.parts.iter().rev().take_while(|part| part["type"] != "step-start");
        let by_parts = last_step.any(|part| part["type"] == "tool").then_some("tool-calls");
        let is_of_model = self.of_type("step-start").next().is_some();
        match (
            self.info["error"].text("name"),
            self.info.text("finish").or(by_parts.filter(|_| is_of_model)),
        ) {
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

/// One session can be in several databases.
fn hand_over(reading: &mut Reading, row: &[&str], evidence: Vec<Evidence>) {
    let thread = reading.context.place.subagent.or_empty();
    reading.context.row_identity = Some(EventId::derived(&[&[thread], row].concat()).head());
    reading.hand_over(evidence);
}

fn read_texts(reply: &Message, reading: &mut Reading) {
    let place = &reading.context.place;
    let evidence_of = |part: &Value| {
        let time = time_of_millis(&part["time"]["start"]).unwrap_or(place.time);
        reading.classifier.reply(&Place { time, ..place.clone() }, part.text("text")?)
    };
    let evidence = Vec::from_iter(reply.of_type("text").filter_map(evidence_of));
    if !evidence.is_empty() {
        hand_over(reading, &[&reply.id, "text"], evidence);
    }
}

impl Reader {
    /// Begins the session that the context names.
    pub fn begin(version: Option<&str>, reading: &mut Reading) -> Reader {
        let user_folder = AGENT.recipe.places().ok().map(|places| places.user);
        let folder = reading.context.first_folder.as_deref().unwrap_or_default();
        let servers = servers::configured(user_folder.as_deref(), folder.as_ref());
        reading.context.enter_first_folder(reading.classifier);
        reading.hand_over(Vec::from_iter(version.map(|it| Evidence::Version(it.into()))));
        Reader { servers, is_turn_running: false, last_reply_at: None }
    }

    pub fn read(&mut self, message: &Message, reading: &mut Reading) {
        let (info, context) = (&message.info, &mut *reading.context);
        context.place.time = time_of_millis(&info["time"]["created"]).unwrap_or(context.place.time);
        // The oldest sessions name their folder only here.
        if let Some(cwd) = info["path"].path("cwd").filter(|_| context.place.project.is_none()) {
            context.enter_folder(reading.classifier, cwd, info["path"].path("root"));
        }
        match info.text("role").unwrap_or_default() {
            "user" => self.read_users(message, reading),
            "assistant" => self.read_reply(message, reading),
            other => hand_over(
                reading,
                &[&message.id],
                vec![Evidence::NotUnderstood(format!("message {other}"))],
            ),
        }
    }

    /// Ends the turn, unless its last reply has.
    pub fn end_turn(&mut self, outcome: Outcome, reading: &Reading) -> Option<Evidence> {
        let was_running = std::mem::take(&mut self.is_turn_running);
        was_running.then(|| Evidence::turn_ended(&reading.context.place, outcome))
    }

    /// A prompt that is typed during a reply joins its turn. So does what OpenCode itself says in
    /// the user's name, such as after a compaction.
    fn read_users(&mut self, message: &Message, reading: &mut Reading) {
        let place = &mut reading.context.place;
        let is_during_reply = self.last_reply_at.is_some_and(|end| place.time <= end);
        let prompt = message.prompt();
        if !message.parts.is_empty() && message.parts.iter().all(|part| part.is_true("ignored")) {
            return;
        }
        if !(is_during_reply || prompt.is_none() && self.is_turn_running) {
            place.turn.update(Some(message.id.as_str()));
        }
        self.is_turn_running = true;
        if let Some(text) = prompt.filter(|_| place.subagent.is_none()) {
            let mut prompt = Note::of_step(place, event_type::PROMPT, &message.id);
            reading.classifier.describe_prompt(&WORDING, &mut prompt, text);
            prompt.details.set_some(Field::Trigger, message.info.text("sender"));
            hand_over(reading, &[&message.id], vec![reading.context.turn_start(prompt)]);
        }
    }

    fn read_reply(&mut self, message: &Message, reading: &mut Reading) {
        let info = &message.info;
        let place = &mut reading.context.place;
        place.model.update(info.text("modelID"));
        if !place.is_on_main_thread() {
            place.subagent_type.update(info.any_text(&["agent", "mode"]));
        }
        let calls: Vec<ToolPart> = message.parts.iter().filter_map(ToolPart::read).collect();
        let last_call_at = calls.iter().filter_map(|call| call.started).max();
        let steps = message.of_type("step-finish").collect();
        let reply = Reply { id: &message.id, message: info, steps, last_call_at, attempts: None };
        let mut evidence = reply.requests(reading.classifier, place);
        // What a compaction writes is no answer to the user.
        if !info.is_true("summary") {
            read_texts(message, reading);
        }
        for call in &calls {
            self.read_call(&message.id, call, reading);
        }
        let completed = time_of_millis(&info["time"]["completed"]);
        let place = &mut reading.context.place;
        place.time = completed.unwrap_or(place.time);
        self.last_reply_at = completed;
        if completed.is_some()
            && !info.is_true("summary")
            && let Some(outcome) = message.turn_outcome(&calls)
        {
            self.is_turn_running = true;
            evidence.extend(self.end_turn(outcome, reading));
        }
        hand_over(reading, &[&message.id], evidence);
    }

    fn read_call(&self, message_id: &str, call: &ToolPart, reading: &mut Reading) {
        let classifier = reading.classifier;
        let place = &mut reading.context.place;
        place.time = call.started.unwrap_or(place.time);
        let mut account = CallAccount::start(place, call.id);
        call.describe(classifier, &self.servers, &mut account);
        let mut evidence = vec![reading.context.call_start(account.clone(), String::new())];
        evidence.extend(call.subagent().map(|subagent| Evidence::spawned(subagent, call.id)));
        hand_over(reading, &[message_id, call.id, "start"], evidence);
        if !call.has_ended() {
            return;
        }
        call.close(classifier, &mut account);
        // The database does not show whether the user was asked.
        let elapsed = call.ended.map(|ended| ended - account.place.time);
        account.duration_ms = elapsed.and_then(|it| call_duration(it, Asking::Possible));
        account.place.time = call.ended.unwrap_or(account.place.time);
        reading.context.place.time = account.place.time;
        let ending = Ending { call: account, certainty: Certainty::Stated, post_follows: false };
        hand_over(reading, &[message_id, call.id, "end"], vec![Evidence::CallEnded(ending)]);
    }
}

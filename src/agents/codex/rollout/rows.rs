//! Gives the rows of a rollout their types. The keys that are not named here, with instructions,
//! reasoning and second copies of a command's output among them, are passed over.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use sonic_rs::JsonValueTrait;

use crate::agents::kit::shapes::{
    Blocks, Flag, HasText, List, Members, Number, Object, Text, TextOr, Words, even_if_null,
};
use crate::enrich::json::{self, Lenient};
use crate::model::record::time::{self, MILLI, Nanos};

/// The older events about a call, which have the keys of an item.
const CALL_EVENTS: &[&str] = &[
    "collab_agent_spawn_end",
    "dynamic_tool_call_response",
    "exec_command_end",
    "mcp_tool_call_end",
    "patch_apply_end",
    "sub_agent_activity",
    "web_search_end",
];

pub enum Row<'a> {
    SessionMeta(Meta<'a>),
    TurnContext(Settings<'a>),
    UsageRecord(UsageRecord<'a>),
    Event(Notice<'a>),
    ItemCompleted(Box<Completion<'a>>),
    CallEvent(Box<Item<'a>>),
    Response(ResponseItem<'a>),
    /// It has its type's name.
    Other(String, Notice<'a>),
    /// It is in one of the early forms, with nothing around it.
    Bare(Value),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a, P> {
    #[serde(borrow)]
    timestamp: Text<'a>,
    payload: P,
}

/// Codex writes a type before what it describes, so this need not read far.
fn type_at(bytes: &[u8], path: &[&str]) -> Option<String> {
    sonic_rs::get(bytes, path).ok()?.as_str().map(str::to_owned)
}

fn payload_of<'a, P: Deserialize<'a> + Default>(
    bytes: &'a [u8],
    to_row: impl FnOnce(P) -> Row<'a>,
) -> Option<(Row<'a>, Nanos)> {
    let Envelope::<Object<P>> { timestamp, payload } = json::borrowed_row(bytes)?;
    Some((to_row(payload.into_members()), time::written(timestamp.get()?)?))
}

pub fn is_early_heading(row: &Value) -> bool {
    row["type"].is_null() && row["id"].is_string() && row["timestamp"].is_string()
}

fn is_bare(row: &Value) -> bool {
    let is_item = ["type", "role", "record_type"].iter().any(|key| row[key].is_string());
    is_early_heading(row) || is_item && row["timestamp"].is_null() && row["payload"].is_null()
}

impl<'a> Row<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<(Row<'a>, Option<Nanos>)> {
        let typed = type_at(bytes, &["type"]).and_then(|name| Row::of_type(name, bytes));
        if let Some((row, time)) = typed {
            return Some((row, Some(time)));
        }
        let row: Value = json::borrowed_row(bytes)?;
        let time = row.text("timestamp").and_then(time::written);
        match time {
            _ if is_bare(&row) => Some((Row::Bare(row), time)),
            Some(_) if !row["type"].is_string() => {
                Some((Row::Other(String::new(), Notice::default()), time))
            }
            _ => None,
        }
    }

    fn of_type(name: String, bytes: &'a [u8]) -> Option<(Row<'a>, Nanos)> {
        match name.as_str() {
            "session_meta" => payload_of(bytes, Row::SessionMeta),
            "turn_context" => payload_of(bytes, Row::TurnContext),
            "token_usage_record" => payload_of(bytes, Row::UsageRecord),
            "response_item" => payload_of(bytes, Row::Response),
            "event_msg" => match type_at(bytes, &["payload", "type"]).as_deref() {
                Some("item_completed") => payload_of(bytes, Row::ItemCompleted),
                Some(kind) if CALL_EVENTS.contains(&kind) => payload_of(bytes, Row::CallEvent),
                _ => payload_of(bytes, Row::Event),
            },
            _ => payload_of(bytes, |notice| Row::Other(name, notice)),
        }
    }

    pub fn origin(&self) -> Origin<'_> {
        let (kind, turn, thread) = match self {
            Row::TurnContext(row) => ("", &row.turn_id, &row.thread_id),
            Row::UsageRecord(row) => ("", &row.turn_id, &row.thread_id),
            Row::Event(row) | Row::Other(_, row) => {
                (row.r#type.str(), &row.turn_id, &row.thread_id)
            }
            Row::ItemCompleted(row) => ("", &row.turn_id, &row.thread_id),
            Row::CallEvent(row) => ("", &row.turn_id, &row.thread_id),
            Row::Response(row) => ("", &row.turn_id, &row.thread_id),
            Row::SessionMeta(_) | Row::Bare(_) => return Origin::default(),
        };
        Origin { event: kind, turn: turn.get(), thread: thread.get() }
    }
}

/// What a row says of whose it is.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    /// Its kind, if it is a [`Notice`].
    pub event: &'a str,
    pub turn: Option<&'a str>,
    pub thread: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Meta<'a> {
    #[serde(borrow)]
    pub id: Text<'a>,
    pub session_id: Text<'a>,
    pub forked_from_id: Text<'a>,
    pub parent_thread_id: Text<'a>,
    pub cwd: Text<'a>,
    pub cli_version: Text<'a>,
    pub history_mode: Text<'a>,
    pub agent_role: Text<'a>,
    pub git: Object<Repository<'a>>,
    pub source: Object<ThreadSource<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Repository<'a> {
    #[serde(borrow)]
    pub branch: Text<'a>,
    pub repository_url: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ThreadSource<'a> {
    #[serde(borrow)]
    pub subagent: Option<TextOr<'a, Subagent<'a>>>,
    pub internal: Option<TextOr<'a, Subagent<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Subagent<'a> {
    #[serde(borrow)]
    pub thread_spawn: Object<Spawn<'a>>,
    pub other: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spawn<'a> {
    #[serde(borrow)]
    pub parent_thread_id: Text<'a>,
    pub agent_role: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings<'a> {
    #[serde(borrow)]
    pub turn_id: Text<'a>,
    thread_id: Text<'a>,
    pub cwd: Text<'a>,
    pub model: Text<'a>,
    pub approval_policy: Text<'a>,
    /// A null ends the tier, and a missing key leaves it as it is.
    #[serde(deserialize_with = "even_if_null")]
    pub service_tier: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UsageRecord<'a> {
    #[serde(borrow)]
    turn_id: Text<'a>,
    thread_id: Text<'a>,
    pub response_id: Text<'a>,
    pub model: Text<'a>,
    pub service_tier: Text<'a>,
    pub usage: Object<Counts<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Counts<'a> {
    pub input_tokens: Number,
    output_tokens: Number,
    cached_input_tokens: Number,
    cache_write_input_tokens: Number,
    pub total_tokens: Number,
    /// These are a part of the output.
    #[serde(rename = "reasoning_output_tokens")]
    _reasoning: IgnoredAny,
    #[serde(borrow, flatten)]
    pub unknown: Members<'a, Number>,
}

impl Counts<'_> {
    pub fn by_kind(&self) -> [i64; 4] {
        [
            self.input_tokens,
            self.output_tokens,
            self.cached_input_tokens,
            self.cache_write_input_tokens,
        ]
        .map(Number::count)
    }
}

/// An event that is not about a call.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Notice<'a> {
    #[serde(borrow)]
    pub r#type: Text<'a>,
    pub turn_id: Text<'a>,
    thread_id: Text<'a>,
    pub root_turn_id: Text<'a>,
    pub trace_id: Text<'a>,
    pub turn_attribution: Object<Attribution<'a>>,
    pub model_context_window: Number,
    pub error: Option<IgnoredAny>,
    pub message: Words<'a>,
    pub thread_name: Text<'a>,
    pub thread_settings: Object<Settings<'a>>,
    pub info: Option<Box<Object<TokenInfo<'a>>>>,
    pub rate_limits: Object<RateLimits<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attribution<'a> {
    #[serde(borrow)]
    pub turn_trigger: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenInfo<'a> {
    #[serde(borrow)]
    pub total_token_usage: Object<Counts<'a>>,
    pub last_token_usage: Object<Counts<'a>>,
    pub model_context_window: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RateLimits<'a> {
    #[serde(borrow)]
    pub limit_id: Text<'a>,
    pub primary: Object<Window>,
    pub secondary: Object<Window>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Window {
    pub used_percent: Number,
    pub window_minutes: Number,
    pub resets_at: Number,
    pub resets_in_seconds: Number,
}

/// What the model was sent, or has sent.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResponseItem<'a> {
    #[serde(borrow)]
    pub r#type: Text<'a>,
    pub turn_id: Text<'a>,
    pub thread_id: Text<'a>,
    pub id: Text<'a>,
    pub role: Text<'a>,
    pub content: Words<'a>,
    pub status: Text<'a>,
    pub call_id: Text<'a>,
    pub namespace: Text<'a>,
    pub name: Text<'a>,
    /// A call's input is in one of these three, by its type.
    pub input: Text<'a>,
    pub arguments: Text<'a>,
    pub action: Value,
    pub output: Output<'a>,
}

pub type Output<'a> = Blocks<'a, Words<'a>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Completion<'a> {
    #[serde(borrow)]
    turn_id: Text<'a>,
    thread_id: Text<'a>,
    pub started_at_ms: Number,
    pub completed_at_ms: Number,
    pub item: Object<Item<'a>>,
}

/// Something that has ended, which is most often a call.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Item<'a> {
    #[serde(borrow)]
    pub r#type: Text<'a>,
    turn_id: Text<'a>,
    thread_id: Text<'a>,
    pub id: Text<'a>,
    pub call_id: Text<'a>,
    pub kind: Text<'a>,
    pub status: Text<'a>,
    pub success: Flag,
    pub error: Option<Words<'a>>,
    duration: Object<Duration>,
    /// Of a prompt.
    pub content: Words<'a>,
    /// Of a command.
    pub source: Text<'a>,
    pub command: Value,
    pub exit_code: Number,
    pub aggregated_output: Words<'a>,
    /// Of a patch.
    pub changes: Value,
    pub stderr: Words<'a>,
    /// Of an MCP call. An older event has the first three in its `invocation`.
    pub server: Text<'a>,
    pub tool: Text<'a>,
    pub arguments: Value,
    pub invocation: Object<Invocation<'a>>,
    pub result: Value,
    /// Of a search.
    pub action: Value,
    /// Of a subagent's start.
    pub event_id: Text<'a>,
    pub agent_thread_id: Text<'a>,
    pub new_thread_id: Text<'a>,
    pub receiver_thread_ids: List<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Invocation<'a> {
    #[serde(borrow)]
    pub server: Text<'a>,
    pub tool: Text<'a>,
    pub arguments: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Duration {
    secs: Number,
    nanos: Number,
}

impl Item<'_> {
    pub fn duration_ms(&self) -> Option<i64> {
        Some(self.duration.secs.int()? * 1000 + self.duration.nanos.int().unwrap_or(0) / MILLI)
    }

    pub fn error_text(&self) -> Option<&str> {
        self.error.as_ref().map(HasText::text)
    }

    pub fn started_subagent(&self) -> Option<&str> {
        self.agent_thread_id.get().filter(|_| self.kind == "started")
    }
}

//! Gives the rows of a transcript their types. The keys that are not named here, with whole system
//! prompts and files among them, are passed over.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use sonic_rs::LazyValue;

use crate::agents::claude_code::tools::ToolResult;
use crate::agents::kit::shapes::{
    Blocks, Flag, HasText, List, Members, Number, Object, Text, TextSize, Words,
};
use crate::enrich::json;
use crate::model::event::Usage;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Line<'a> {
    #[serde(borrow)]
    pub r#type: Text<'a>,
    pub subtype: Text<'a>,
    pub timestamp: Text<'a>,
    pub message: Object<Message<'a>>,
    pub uuid: Text<'a>,
    pub parent_uuid: Option<IgnoredAny>,
    pub session_id: Text<'a>,
    pub agent_id: Text<'a>,
    pub is_sidechain: Flag,
    pub prompt_id: Text<'a>,
    pub turn_prompt_id: Text<'a>,
    pub request_id: Text<'a>,
    pub request_session_id: Text<'a>,
    pub cwd: Text<'a>,
    pub git_branch: Text<'a>,
    pub version: Text<'a>,
    pub origin: Object<Origin<'a>>,
    pub prompt_source: Text<'a>,
    pub is_meta: Flag,
    pub is_compact_summary: Flag,
    pub is_api_error_message: Flag,
    pub api_error_status: Number,
    pub error: Text<'a>,
    pub permission_mode: Text<'a>,
    pub permission_decision: Object<Decision<'a>>,
    pub tool_denial_kind: Text<'a>,
    pub tool_call_ended: Text<'a>,
    pub tool_use_result: Object<ToolResult<'a>>,
    pub hook_errors: List<IgnoredAny>,
    pub model_usage: Object<Members<'a, Object<ModelTotals>>>,
    pub compact_metadata: Object<Compaction<'a>>,
    pub ai_title: Text<'a>,
    pub custom_title: Text<'a>,
    pub worktree_session: Object<Worktree<'a>>,
    pub data: Object<Progress<'a>>,
    #[serde(rename = "parentToolUseID")]
    pub parent_tool_use_id: Text<'a>,
    pub attachment: Object<Attachment<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message<'a> {
    #[serde(borrow)]
    pub id: Text<'a>,
    pub model: Text<'a>,
    pub stop_reason: Text<'a>,
    pub content: Content<'a>,
    pub usage: Object<Counts<'a>>,
}

pub type Content<'a> = Blocks<'a, Block<'a>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block<'a> {
    #[serde(borrow)]
    pub r#type: Text<'a>,
    text: Text<'a>,
    /// A call's id, name and input.
    pub id: Text<'a>,
    pub name: Text<'a>,
    pub input: Value,
    /// A result's call and text.
    pub tool_use_id: Text<'a>,
    pub content: Words<'a>,
    pub is_error: Flag,
    #[serde(flatten)]
    rest: TextSize,
}

impl HasText for Block<'_> {
    fn text(&self) -> &str {
        self.text.stated().unwrap_or(self.content.text())
    }
}

impl Block<'_> {
    fn text_size(&self) -> usize {
        let texts = [&self.r#type, &self.text, &self.id, &self.name, &self.tool_use_id];
        let own: usize = texts.iter().map(|text| text.str().len()).sum();
        own + json::text_size(&self.input) + self.content.size + self.rest.0
    }
}

impl Message<'_> {
    /// The bytes of all text in its content. The ids of some stored requests are made from this.
    pub fn text_size(&self) -> usize {
        self.content.iter().map(|block| block.as_text.str().len() + block.text_size()).sum()
    }

    pub fn first_block(&self) -> Option<&Block<'_>> {
        self.content.first()?.as_object.get()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Counts<'a> {
    pub input_tokens: Number,
    pub output_tokens: Number,
    cache_read_input_tokens: Number,
    cache_creation_input_tokens: Number,
    cache_creation: Object<CacheWrites>,
    server_tool_use: Object<HostedCalls>,
    #[serde(borrow)]
    pub speed: Text<'a>,
    /// The requests that the provider made on the way. Each has a type, and may have a model.
    pub iterations: List<Object<Counts<'a>>>,
    pub r#type: Text<'a>,
    pub model: Text<'a>,
    #[serde(flatten)]
    pub unknown: Members<'a, Number>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheWrites {
    ephemeral_1h_input_tokens: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostedCalls {
    web_search_requests: Number,
}

impl Counts<'_> {
    pub fn usage(&self) -> Usage {
        Usage {
            input: self.input_tokens.count(),
            output: self.output_tokens.count(),
            cache_read: self.cache_read_input_tokens.count(),
            cache_write: self.cache_creation_input_tokens.count(),
            cache_write_1h: self.cache_creation.ephemeral_1h_input_tokens.count(),
            web_searches: self.server_tool_use.web_search_requests.count(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelTotals {
    input_tokens: Number,
    output_tokens: Number,
    cache_read_input_tokens: Number,
    cache_creation_input_tokens: Number,
}

impl ModelTotals {
    pub fn sum(&self) -> i64 {
        let counts = [
            self.input_tokens,
            self.output_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
        ];
        counts.into_iter().filter_map(Number::int).sum()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Origin<'a> {
    #[serde(borrow)]
    pub kind: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Decision<'a> {
    #[serde(borrow)]
    pub source: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Compaction<'a> {
    #[serde(borrow)]
    pub trigger: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Worktree<'a> {
    #[serde(borrow)]
    pub original_cwd: Text<'a>,
    pub worktree_path: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress<'a> {
    pub elapsed_time_seconds: Number,
    #[serde(borrow)]
    pub agent_id: Text<'a>,
    message: Option<LazyValue<'a>>,
}

impl Progress<'_> {
    /// The bytes of a subagent's row that it repeats.
    pub fn relayed_row(&self) -> Option<&[u8]> {
        Some(self.message.as_ref()?.as_raw_str().as_bytes())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attachment<'a> {
    #[serde(borrow)]
    pub r#type: Text<'a>,
    pub prompt: Content<'a>,
    pub command_mode: Text<'a>,
    pub origin: Object<Origin<'a>>,
    pub is_meta: Flag,
}

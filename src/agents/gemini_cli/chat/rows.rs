//! Gives the rows of a chat their types.

use serde::Deserialize;
use serde_json::Value;

use crate::agents::gemini_cli::Tokens;
use crate::agents::gemini_cli::outcomes::Report;
use crate::agents::kit::shapes::{Blocks, List, Number, Object, Text, Words};
use crate::model::record::time::{self, Nanos};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Row<'a> {
    /// These three are in the first row alone.
    #[serde(borrow)]
    pub session_id: Text<'a>,
    pub project_hash: Text<'a>,
    pub kind: Text<'a>,
    pub id: Text<'a>,
    pub r#type: Text<'a>,
    timestamp: Text<'a>,
    pub content: Blocks<'a, Words<'a>>,
    /// A prompt as it was typed, where the model got more.
    pub display_content: Words<'a>,
    pub model: Text<'a>,
    tokens: Object<Counts>,
    pub tool_calls: List<Object<ToolCall<'a>>>,
}

impl Row<'_> {
    pub fn time(&self) -> Option<Nanos> {
        time::written(self.timestamp.get()?)
    }

    pub fn tokens(&self) -> Option<Tokens> {
        self.tokens.get().map(|counts| Tokens {
            prompt: counts.input.count(),
            cached: counts.cached.count(),
            of_tools: counts.tool.count(),
            reply: counts.output.count(),
            thoughts: counts.thoughts.count(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    input: Number,
    cached: Number,
    tool: Number,
    output: Number,
    thoughts: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolCall<'a> {
    #[serde(borrow)]
    pub id: Text<'a>,
    pub name: Text<'a>,
    pub args: Value,
    pub status: Text<'a>,
    /// The time of its latest status.
    timestamp: Text<'a>,
    pub display_name: Text<'a>,
    result: List<Object<ResultPart<'a>>>,
    result_display: Value,
    pub agent_id: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResultPart<'a> {
    #[serde(borrow)]
    function_response: Object<FunctionResponse<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FunctionResponse<'a> {
    #[serde(borrow)]
    response: Object<Response<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response<'a> {
    #[serde(borrow)]
    error: Text<'a>,
    output: Text<'a>,
}

impl ToolCall<'_> {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.str(), "success" | "error" | "cancelled")
    }

    pub fn time(&self) -> Option<Nanos> {
        time::written(self.timestamp.get()?)
    }

    pub fn report(&self) -> Report<'_> {
        let response = self.result.first().map(|part| &part.function_response.response);
        let text = response.and_then(|it| it.error.get().or(it.output.get()));
        Report {
            text: text.or(self.result_display.as_str()).unwrap_or_default(),
            display: &self.result_display,
            is_error: self.status != "success",
        }
    }
}

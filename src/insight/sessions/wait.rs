//! Says what a waiting session has asked its user.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::record::{Field, Record, event_type, time};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    Permission,
    /// The agent or an MCP server has asked something.
    Question,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Wait {
    pub kind: WaitKind,
    pub since: String,
    pub tool_name: Option<String>,
    pub bash_cli: Option<String>,
    pub mcp_server: Option<String>,
    pub mcp_tool: Option<String>,
    /// Captured text: the command, the path or the question.
    pub summary: Option<String>,
}

impl Wait {
    pub(super) fn of(record: &Record) -> Wait {
        let text = |field| record.text(field).map(str::to_owned);
        let is_permission = record.event_type() == event_type::PERMISSION_REQUEST;
        Wait {
            kind: if is_permission { WaitKind::Permission } else { WaitKind::Question },
            since: time::to_rfc3339(record.time),
            tool_name: text(Field::ToolName),
            bash_cli: text(Field::BashCli),
            mcp_server: text(Field::McpServer),
            mcp_tool: text(Field::McpTool),
            summary: text(Field::Summary),
        }
    }

    /// What it waits for, as the end of a sentence: `permission to use Edit: src/tax.py`.
    pub fn need(&self) -> String {
        let subject = self.subject();
        let detail = self.summary.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        match self.kind {
            WaitKind::Permission => format!("permission to use {subject}{detail}"),
            WaitKind::Question => format!("an answer to {subject}{detail}"),
        }
    }

    fn subject(&self) -> String {
        if let (Some(server), Some(tool)) = (&self.mcp_server, &self.mcp_tool) {
            return format!("{server}'s {tool}");
        }
        let named = [&self.mcp_server, &self.bash_cli, &self.tool_name];
        named.into_iter().find_map(Option::as_deref).unwrap_or("a tool").to_owned()
    }
}

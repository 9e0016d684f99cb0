//! The closed sets of words that fields take.

use serde::{Deserialize, Serialize};

use super::Value;

macro_rules! words {
    ($(#[$about:meta])* $set:ident { $($variant:ident $word:literal),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $set { $(#[serde(rename = $word)] $variant),* }

        impl $set {
            pub const WORDS: &[&str] = &[$($word),*];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }
        }

        impl std::str::FromStr for $set {
            type Err = ();
            fn from_str(word: &str) -> Result<Self, ()> {
                match word { $($word => Ok(Self::$variant),)* _ => Err(()) }
            }
        }

        impl From<$set> for Value {
            fn from(word: $set) -> Value {
                word.word().into()
            }
        }
    };
}

words!(Source { Hook "hook", Notify "notify", Http "http", Native "native", Transcript "transcript", Derived "derived" });

words!(ToolType { Builtin "builtin", Mcp "mcp", Skill "skill", Agent "agent", Bash "bash" });

words!(Outcome { Ok "ok", Error "error", Denied "denied", Interrupted "interrupted", Abandoned "abandoned", Unknown "unknown" });

words!(ErrorType {
    ExitCode "exit_code",
    NotFound "not_found",
    Timeout "timeout",
    InvalidInput "invalid_input",
    Permission "permission",
    ToolError "tool_error",
    RateLimit "rate_limit",
    ApiError "api_error",
});

/// The event types that hooktel makes or acts on. Any other hook name is kept as it came.
pub mod event_type {
    pub const SESSION_START: &str = "SessionStart";
    pub const SESSION_END: &str = "SessionEnd";
    pub const PROMPT: &str = "UserPromptSubmit";
    pub const PRE_TOOL: &str = "PreToolUse";
    pub const POST_TOOL: &str = "PostToolUse";
    pub const POST_TOOL_FAILURE: &str = "PostToolUseFailure";
    pub const PERMISSION_REQUEST: &str = "PermissionRequest";
    pub const REQUEST_START: &str = "PreModelRequest";
    pub const STOP: &str = "Stop";
    pub const STOP_FAILURE: &str = "StopFailure";
    pub const INTERRUPT: &str = "Interrupt";
    pub const SUBAGENT_START: &str = "SubagentStart";
    pub const SUBAGENT_STOP: &str = "SubagentStop";
    pub const SKILL_ACTIVATED: &str = "SkillActivated";
    pub const MODEL_REQUEST: &str = "ModelRequest";
    pub const TURN_SUMMARY: &str = "TurnSummary";
    pub const FINDING: &str = "Finding";
    pub const VERDICT: &str = "Verdict";
    pub const MARK: &str = "Mark";
    pub const CANARY: &str = "Canary";
    pub const UNPARSED: &str = "Unparsed";
}

//! Defines the closed sets of words that fields take.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantNames};

use super::Value;

macro_rules! words {
    ($($(#[$about:meta])* $set:ident { $($(#[$meaning:meta])* $word:ident,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, EnumString, IntoStaticStr, VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $set {
            $($(#[$meaning])* $word),*
        }

        impl From<$set> for Value {
            fn from(word: $set) -> Value {
                <&str>::from(word).into()
            }
        }
    )*};
}

words! {
    Source { Hook, Notify, Http, Native, Transcript, Derived, }

    ToolType { Builtin, Mcp, Skill, Agent, Bash, }

    Outcome { Ok, Error, Denied, Interrupted, Abandoned, Unknown, }

    ErrorType {
        ExitCode, NotFound, Timeout, InvalidInput, Permission, ToolError, RateLimit, ApiError,
    }

    /// What a command verifies about the code.
    Check { Test, Lint, Typecheck, Build, }

    CheckOutcome { Passed, Failed, Unknown, }

    /// What kind of file an edit changed. The first needs a check most.
    Edited { Code, Prose, Scratch, }

    /// How the checks went that followed a turn's last edit of code.
    TurnCheck { Passed, Failed, None, Unknown, }

    /// What became of the lines that a turn or a session wrote.
    #[derive(schemars::JsonSchema)]
    Fate { Landed, Reverted, Committed, Uncommitted, Discarded, NoCode, Unknown, }

    Risk {
        ForcePush, DiscardWork, RecursiveDelete, PipeToShell, SkipChecks, SecretFile, SecretInText,
    }

    /// What the person did before they told the agent why.
    Correction { Refusal, Interrupt, }

    CacheMissCause { Pause, ModelChange, Other, }
}

/// The event types that hooktel makes or acts on. Any other hook name is kept as it came.
pub mod event_type {
    pub const SESSION_START: &str = "SessionStart";
    pub const SESSION_END: &str = "SessionEnd";
    pub const PROMPT: &str = "UserPromptSubmit";
    pub const PRE_TOOL: &str = "PreToolUse";
    pub const POST_TOOL: &str = "PostToolUse";
    pub const POST_TOOL_FAILURE: &str = "PostToolUseFailure";
    pub const PERMISSION_REQUEST: &str = "PermissionRequest";
    pub const ELICITATION: &str = "Elicitation";
    pub const ELICITATION_RESULT: &str = "ElicitationResult";
    pub const REQUEST_START: &str = "PreModelRequest";
    pub const STOP: &str = "Stop";
    pub const STOP_FAILURE: &str = "StopFailure";
    pub const INTERRUPT: &str = "Interrupt";
    pub const SUBAGENT_START: &str = "SubagentStart";
    pub const SUBAGENT_STOP: &str = "SubagentStop";
    pub const SKILL_ACTIVATED: &str = "SkillActivated";
    pub const MODEL_REQUEST: &str = "ModelRequest";
    pub const TURN_SUMMARY: &str = "TurnSummary";
    pub const COMPACTION: &str = "Compaction";
    pub const SESSION_TITLED: &str = "SessionTitled";
    pub const PLAN_LIMIT: &str = "PlanLimit";
    pub const REPLY: &str = "Reply";
    pub const FINDING: &str = "Finding";
    pub const CODE_FATE: &str = "CodeFate";
    pub const VERDICT: &str = "Verdict";
    pub const MARK: &str = "Mark";
    pub const MARK_DELETED: &str = "MarkDeleted";
    pub const CANARY: &str = "Canary";
    pub const UNPARSED: &str = "Unparsed";
}

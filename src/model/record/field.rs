//! Holds the one table of fields. Its order is the order of a record's keys.

use serde::{Deserialize, Serialize};

/// How much of an agent's work is kept. Each level includes those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Content {
    /// Ids, classification, outcomes, sizes, times and tokens
    Metadata,
    /// Also one short line: the command, the path, the start of a prompt or an error
    Summary,
    /// Also prompts, replies, and tool input and output, each capped
    Full,
}

impl Content {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What a field holds, which decides how it is redacted, indexed and exported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// One of a few words that hooktel chooses.
    Word,
    /// A name that comes from an agent or a user.
    Name,
    /// An id that comes from an agent.
    Id,
    /// A number, or text that hooktel writes and that differs from record to record.
    Value,
    /// Captured text, kept from the given level up.
    Text(Content),
}

macro_rules! fields {
    ($($variant:ident $name:literal $class:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Field { $($variant),* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Field::$variant => $name),* }
            }

            pub fn class(self) -> Class {
                use Class::*;
                match self { $(Field::$variant => $class),* }
            }

            pub fn named(name: &str) -> Option<Field> {
                match name { $($name => Some(Field::$variant),)* _ => None }
            }
        }
    };
}

fields! {
    EventId "event_id" Value,
    SchemaVersion "schema_version" Word,
    EventTime "event_time" Value,
    EventType "event_type" Name,
    HookEvent "hook_event" Word,
    Source "source" Word,
    AgentTool "agent_tool" Word,
    AgentVersion "agent_version" Name,
    User "user" Word,
    Team "team" Word,
    ResourceAttributes "resource_attributes" Value,
    SessionId "session_id" Id,
    TurnId "turn_id" Id,
    RootTurnId "root_turn_id" Id,
    ToolUseId "tool_use_id" Id,
    ParentToolUseId "parent_tool_use_id" Id,
    RequestId "request_id" Id,
    AgentId "agent_id" Id,
    TaskId "task_id" Id,
    AgentTrace "agent_trace" Id,
    Project "project" Name,
    GitBranch "git_branch" Name,
    Model "model" Name,
    PermissionMode "permission_mode" Name,
    Trigger "trigger" Name,
    ToolName "tool_name" Name,
    ToolType "tool_type" Word,
    McpServer "mcp_server" Name,
    McpTool "mcp_tool" Name,
    BashCli "bash_cli" Name,
    BashSubcommand "bash_subcommand" Name,
    BashRunner "bash_runner" Name,
    BashClis "bash_clis" Name,
    BashSubcommands "bash_subcommands" Name,
    SubagentType "subagent_type" Name,
    InSubagentType "in_subagent_type" Name,
    Skill "skill" Name,
    Outcome "outcome" Word,
    ErrorType "error_type" Word,
    Check "check" Word,
    CheckOutcome "check_outcome" Word,
    LintRules "lint_rules" Name,
    Risk "risk" Word,
    Correction "correction" Word,
    SlashCommand "slash_command" Value,
    ExitCode "exit_code" Word,
    StatusCode "status_code" Word,
    Background "background" Word,
    PostMissing "post_missing" Word,
    DurationMs "duration_ms" Value,
    WaitMs "wait_ms" Value,
    InputBytes "input_bytes" Value,
    OutputBytes "output_bytes" Value,
    Edited "edited" Word,
    LinesAdded "lines_added" Value,
    LinesRemoved "lines_removed" Value,
    EditHashes "edit_hashes" Value,
    Commit "commit" Value,
    CommitBranch "commit_branch" Name,
    PullRequest "pull_request" Word,
    PullRequestBranch "pull_request_branch" Name,
    Fingerprint "fingerprint" Value,
    ErrorFingerprint "error_fingerprint" Value,
    InputTokens "input_tokens" Value,
    OutputTokens "output_tokens" Value,
    CacheReadTokens "cache_read_tokens" Value,
    CacheWriteTokens "cache_write_tokens" Value,
    CacheWrite1hTokens "cache_write_1h_tokens" Value,
    ContextTokens "context_tokens" Value,
    ContextWindow "context_window" Value,
    CacheMissTokens "cache_miss_tokens" Value,
    CacheMissCause "cache_miss_cause" Word,
    WebSearches "web_searches" Value,
    ServiceTier "service_tier" Name,
    CostUsd "cost_usd" Value,
    CostSource "cost_source" Word,
    CostPartial "cost_partial" Word,
    Attempts "attempts" Word,
    TtftMs "ttft_ms" Value,
    TurnCalls "turn_calls" Value,
    TurnFailures "turn_failures" Value,
    TurnRequests "turn_requests" Value,
    TurnRetries "turn_retries" Value,
    TurnInputTokens "turn_input_tokens" Value,
    TurnOutputTokens "turn_output_tokens" Value,
    TurnCacheReadTokens "turn_cache_read_tokens" Value,
    TurnCacheWriteTokens "turn_cache_write_tokens" Value,
    TurnCostUsd "turn_cost_usd" Value,
    TurnWallMs "turn_wall_ms" Value,
    TurnModelMs "turn_model_ms" Value,
    TurnToolMs "turn_tool_ms" Value,
    TurnWaitMs "turn_wait_ms" Value,
    TurnOtherMs "turn_other_ms" Value,
    TurnCheck "turn_check" Word,
    TurnSkills "turn_skills" Word,
    Fate "fate" Word,
    EarlierFate "earlier_fate" Word,
    FateLines "fate_lines" Value,
    LandedLines "landed_lines" Value,
    FateCostUsd "fate_cost_usd" Value,
    LimitWindowMs "limit_window_ms" Value,
    LimitUsedPercent "limit_used_percent" Value,
    LimitResetsAt "limit_resets_at" Value,
    Verdict "verdict" Word,
    Scope "scope" Word,
    ValidForMs "valid_for_ms" Value,
    Finding "finding" Word,
    Subject "subject" Name,
    StakeMs "stake_ms" Value,
    StakeUsd "stake_usd" Value,
    Label "label" Name,
    Setup "setup" Value,
    MarkId "mark_id" Value,
    Message "message" Value,
    Cut "cut" Word,
    Imported "imported" Word,
    Sample "sample" Word,
    Summary "summary" Text(Content::Summary),
    Error "error" Text(Content::Summary),
    Files "files" Text(Content::Summary),
    Detail "detail" Text(Content::Full),
}

impl Field {
    /// The fields with few enough values to become Loki labels.
    pub const LABELS: [Field; 4] =
        [Field::AgentTool, Field::EventType, Field::ToolType, Field::Outcome];

    /// The fields that say whose work a record is.
    pub const OWNERS: [Field; 2] = [Field::User, Field::Team];

    pub const TOKENS: [Field; 4] =
        [Field::InputTokens, Field::OutputTokens, Field::CacheReadTokens, Field::CacheWriteTokens];

    pub const COST: [Field; 3] = [Field::CostUsd, Field::CostSource, Field::CostPartial];

    pub fn level(self) -> Content {
        match self.class() {
            Class::Text(level) => level,
            _ => Content::Metadata,
        }
    }

    /// Whether many records share each value, so that the store can index records by their
    /// combination.
    pub fn is_dimension(self) -> bool {
        self.class() == Class::Word || self.class() == Class::Name && !self.is_list()
    }

    /// The name of most numbers ends in their unit.
    pub fn is_number(self) -> bool {
        use Field::*;
        let units = ["_ms", "_bytes", "_tokens", "_usd", "_percent", "_code"];
        let counts = [
            LinesAdded,
            LinesRemoved,
            FateLines,
            LandedLines,
            ContextWindow,
            WebSearches,
            Attempts,
            TurnCalls,
            TurnFailures,
            TurnRequests,
            TurnRetries,
        ];
        units.iter().any(|unit| self.name().ends_with(unit))
            || counts.contains(&self)
            || matches!(self, PullRequest | SchemaVersion)
    }

    /// Whether it can hold several values, joined by commas.
    pub fn is_list(self) -> bool {
        use Field::*;
        matches!(self, BashClis | BashSubcommands | Commit | Check | LintRules | Risk | TurnSkills)
    }
}

impl std::str::FromStr for Field {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name == "state" {
            return Err("only a session has a state, so only `sessions` takes it".to_owned());
        }
        Field::named(name).ok_or_else(|| {
            let advice = nearest_names(name, Field::ALL.iter().map(|field| field.name()));
            format!("no field is called {name:?}; {advice}")
        })
    }
}

/// Advice for a name that is not among the known ones. A name that has it as a word comes first.
pub fn nearest_names<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    const SUGGESTED: usize = 3;
    const LEAST_LIKENESS: f64 = 0.75;
    let wrong = wrong.to_lowercase().replace('-', "_");
    let likeness = |name: &str| {
        let has_word = name.split('_').any(|word| word == wrong);
        let is_one_slip_away = strsim::damerau_levenshtein(&wrong, name) == 1;
        strsim::jaro_winkler(&wrong, name) + f64::from(has_word || is_one_slip_away)
    };
    let mut near: Vec<&str> = known.filter(|name| likeness(name) >= LEAST_LIKENESS).collect();
    near.sort_by(|left, right| likeness(right).total_cmp(&likeness(left)));
    near.truncate(SUGGESTED);
    match near.as_slice() {
        [] => "the usual ones are project, git_branch, model, tool_name and bash_cli".to_owned(),
        names => format!("did you mean {}?", names.join(" or ")),
    }
}

impl Serialize for Field {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Named;
        impl serde::de::Visitor<'_> for Named {
            type Value = Field;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a field's name")
            }
            fn visit_str<E: serde::de::Error>(self, name: &str) -> Result<Field, E> {
                name.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_name_gets_the_nearest_ones() {
        for (wrong, nearest) in
            [("modle", "model"), ("branch", "git_branch"), ("Tool", "tool_name")]
        {
            let advice = wrong.parse::<Field>().unwrap_err();
            assert!(advice.contains(&format!("did you mean {nearest}")), "{advice}");
            assert!(advice.len() < 100, "{advice}");
        }
    }

    #[test]
    fn every_field_is_documented() {
        let manual = include_str!("../../../docs/fields.md");
        let missing: Vec<_> = Field::ALL
            .iter()
            // The store takes it out of each record.
            .filter(|field| **field != Field::EditHashes)
            .filter(|field| !manual.contains(&format!("`{}`", field.name())))
            .collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}

//! Finds words in what a person can read of a record. Hashes and times would match by chance.

use super::{Field, Record};

/// A word may stand anywhere in these.
const READABLE: &[Field] = &[
    Field::Summary,
    Field::Error,
    Field::Message,
    Field::Label,
    Field::ToolName,
    Field::BashClis,
    Field::BashCli,
    Field::BashSubcommands,
    Field::McpServer,
    Field::McpTool,
    Field::SubagentType,
    Field::Skill,
    Field::Model,
    Field::Project,
    Field::GitBranch,
    Field::Files,
    Field::Detail,
];
/// A word must be the whole of one of these.
const KEYWORDS: &[Field] = &[Field::EventType, Field::AgentTool, Field::Outcome, Field::ErrorType];
/// A word must be the start of one of these, and as long as a short Git hash.
const IDS: &[Field] =
    &[Field::SessionId, Field::EventId, Field::TurnId, Field::ToolUseId, Field::Commit];
const SHORTEST_ID: usize = 7;

/// Whether a record has all the words of a search, in any order and any case.
pub fn has_words(record: &Record, search: &str) -> bool {
    let texts = |fields: &'static [Field]| {
        fields.iter().filter_map(|field| record.text(*field)).map(str::to_lowercase)
    };
    search.to_lowercase().split_whitespace().all(|word| {
        texts(READABLE).any(|text| text.contains(word))
            || texts(KEYWORDS).any(|keyword| keyword == word)
            || word.len() >= SHORTEST_ID && texts(IDS).any(|id| id.starts_with(word))
    })
}

/// Whether a text has a name as a word of its own, in any case.
pub fn mentions(text: &str, name: &str) -> bool {
    let (text, name) = (text.to_lowercase(), name.to_lowercase());
    let is_alone = |at: usize| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + name.len()..].starts_with(char::is_alphanumeric)
    };
    text.match_indices(&name).any(|(at, _)| is_alone(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_match_apart_and_never_inside_a_hash() {
        let mut record = Record::default();
        record.set(Field::EventType, "PostToolUse");
        record.set(Field::Summary, "psql -c 'DROP TABLE carts'");
        record.set(Field::Error, "permission denied");
        record.set(Field::Fingerprint, "00dd00");
        record.set(Field::SessionId, "dd5f2c9a-1111");
        for found in ["psql drop", " denied  PSQL", "posttooluse", "dd5f2c9a", ""] {
            assert!(has_words(&record, found), "{found}");
        }
        for missed in ["dd", "post", "psql truncate", "5f2c9a-1111"] {
            assert!(!has_words(&record, missed), "{missed}");
        }
    }
}

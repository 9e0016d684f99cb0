//! Holds the tools with which an agent's folder turns its wire types into events.
//!
//! Everything here holds for any agent. What differs between agents comes in as a [`Wording`].
//! Captured text reaches an event only through [`privacy::Privacy`].

mod calls;
mod checks;
mod cleaning;
mod corrections;
mod edit_hashes;
pub mod edited;
pub mod edits;
mod errors;
mod exit_codes;
pub mod failure;
mod git_output;
pub mod privacy;
pub mod project;
pub mod prompts;
mod quoting;
mod risks;

pub use calls::{command_line, split_mcp_name};
pub use checks::Printed;
pub use edit_hashes::unseal_edits;
pub use errors::{api_error_type, mentions, number_after, opening};
pub use exit_codes::{Exit, ExitOne};
pub use git_output::note_git_output;

use serde_json::Value;

use crate::enrich::json::Lenient;
use crate::enrich::lines;
use crate::enrich::memo::Memo;
use crate::enrich::shell::Language;
use crate::model::event::Details;
use crate::system::checkouts::Branches;
use crate::system::config::{Config, Vocabulary};
use crate::system::seal::Seal;
use privacy::Privacy;
use project::Projects;

const MAX_TRIGGER: usize = 40;

/// How one agent words its tools' input, its errors and its prompts.
pub struct Wording {
    /// The input key that holds a shell tool's command.
    pub command_key: &'static str,
    /// The language of a shell tool that is not called PowerShell.
    pub language: Language,
    /// The input keys that best say what a call was about, the best first.
    pub subject_keys: &'static [&'static str],
    /// Built-in tools that change files. Each names its file by a subject key, or takes a patch.
    pub editing_tools: &'static [&'static str],
    pub replacement: Option<edits::Replacement>,
    /// Phrases, in lower case, with which it refuses a call's input.
    pub invalid_inputs: &'static [&'static str],
    /// How the line starts on which it gives a failed command's exit code.
    pub exit_code_line: Option<&'static str>,
    /// The tags that it puts around an error of its own.
    pub error_tags: Option<[&'static str; 2]>,
    /// How the prompts start that no person wrote, each with its `trigger`.
    pub senders: &'static [(&'static str, &'static str)],
    /// Gives what was typed, without what the agent or an editor has put around it.
    pub typed: fn(&str) -> &str,
}

impl Wording {
    /// The file that a call's input names.
    fn path_in<'a>(&self, input: &'a Value) -> Option<&'a str> {
        let names_path = |key: &&&str| key.to_lowercase().contains("path") || key.ends_with("file");
        self.subject_keys.iter().filter(names_path).find_map(|key| input.text(key))
    }
}

pub struct Classifier {
    pub privacy: Privacy,
    pub seal: Seal,
    line_hasher: lines::Hasher,
    pub vocabulary: Vocabulary,
    pub projects: Projects,
    pub branches: Branches,
    is_quoting: bool,
    fingerprint_key: [u8; 32],
    /// The fields that follow from a failed command's output, which hooks and history all repeat.
    described_outputs: Memo<Details>,
    /// Likewise those that follow from a command.
    described_commands: Memo<calls::Described>,
}

impl Classifier {
    pub fn new(config: &Config, fingerprint_key: &str, projects: Projects) -> Self {
        Classifier {
            privacy: Privacy::new(config),
            seal: Seal::new(fingerprint_key),
            line_hasher: lines::Hasher::new(fingerprint_key),
            vocabulary: config.shell.clone(),
            projects,
            branches: Branches::default(),
            is_quoting: false,
            described_outputs: Memo::default(),
            described_commands: Memo::default(),
            fingerprint_key: *blake3::hash(fingerprint_key.as_bytes()).as_bytes(),
        }
    }
}

/// Whether a text can be a `trigger`. Under the same keys, agents also send whole sentences.
pub fn is_trigger(text: &str) -> bool {
    text.len() <= MAX_TRIGGER && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

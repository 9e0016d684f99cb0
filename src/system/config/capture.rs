//! Reads the `[capture]` table, which says the sessions of which folders are left out.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capture {
    pub exclude: Vec<FolderPattern>,
    /// If it has any, a session that begins anywhere else is left out.
    pub only: Vec<FolderPattern>,
}

impl Capture {
    pub fn has_rules(&self) -> bool {
        !self.exclude.is_empty() || !self.only.is_empty()
    }
}

/// A glob that stands for the folders which it matches, and for all that is below them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FolderPattern(String);

impl FolderPattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for FolderPattern {
    type Error = String;

    /// A pattern that could never match is refused, because it would keep nothing out in silence.
    fn try_from(text: String) -> Result<Self, String> {
        let first_part = text.split('/').next().unwrap_or_default();
        if text.is_empty() || !matches!(first_part, "" | "~" | "**") {
            return Err("a folder's pattern must start with /, ~/ or **/".to_owned());
        }
        if text.trim() != text || text.split('/').any(|part| matches!(part, "." | "..")) {
            return Err("a folder's pattern must have no . or .., and no blank at its end".into());
        }
        match globset::Glob::new(&text) {
            Ok(_) => Ok(FolderPattern(text)),
            Err(error) => Err(format!("not a pattern for folders ({})", error.kind())),
        }
    }
}

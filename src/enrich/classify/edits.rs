//! Counts the lines that an edit adds and removes, as `git diff --numstat` would.

use serde_json::Value;
use similar::{Algorithm, DiffTag};

use super::privacy::MAX_LINE;
use super::{Classifier, edited};
use crate::enrich::json::Lenient;
use crate::model::event::Details;
use crate::model::record::{Content, Field};

/// A comparison takes time by the square of the lines, so a longer replacement has no count.
const MAX_COMPARED_LINES: usize = 5000;
const MAX_LISTED_FILES: usize = 100;
const PATCH_START: &str = "*** Begin Patch";

/// The input keys of a tool that replaces one text in a file by another.
pub struct Replacement {
    pub old: &'static str,
    pub new: &'static str,
    /// The flags that make it replace every match, whose number the input does not give.
    pub everywhere: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lines {
    pub added: usize,
    pub removed: usize,
}

impl Lines {
    pub fn of_new_file(content: &str) -> Lines {
        Lines { added: content.lines().count(), removed: 0 }
    }

    fn between(old: &str, new: &str) -> Option<Lines> {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines()));
        if old.len() + new.len() > MAX_COMPARED_LINES {
            return None;
        }
        let operations = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
        let unchanged = operations.iter().filter(|operation| operation.tag() == DiffTag::Equal);
        let kept: usize = unchanged.map(|operation| operation.old_range().len()).sum();
        Some(Lines { added: new.len() - kept, removed: old.len() - kept })
    }

    pub fn write_to(self, call: &mut Details) {
        call.set(Field::LinesAdded, self.added);
        call.set(Field::LinesRemoved, self.removed);
    }
}

impl Replacement {
    pub(super) fn count(&self, input: &Value) -> Option<Lines> {
        if self.everywhere.iter().any(|flag| input.is_true(flag)) {
            return None;
        }
        Lines::between(input[self.old].as_str()?, input[self.new].as_str()?)
    }
}

/// What a patch does to one file.
pub struct FileChange<'a> {
    pub path: &'a str,
    pub change: Change<'a>,
}

/// The lines of a diff have their marks, and lack the headers that name its files.
pub enum Change<'a> {
    Content(&'a str),
    NewFile(Vec<&'a str>),
    Hunks(Vec<&'a str>),
    /// It has the file's content, if that is told.
    Deleted(Option<&'a str>),
    Untold,
}

impl Change<'_> {
    pub fn lines(&self) -> Option<Lines> {
        match self {
            Change::Content(content) => Some(Lines::of_new_file(content)),
            Change::NewFile(diff) | Change::Hunks(diff) => {
                let count = |mark| diff.iter().filter(|line| line.starts_with(mark)).count();
                Some(Lines { added: count('+'), removed: count('-') })
            }
            Change::Deleted(content) => {
                content.map(|content| Lines { added: 0, removed: content.lines().count() })
            }
            Change::Untold => None,
        }
    }
}

/// Reads a call's input that is, or holds, a patch in the form that OpenAI's models write.
pub(super) fn changes_in_patch(input: &Value) -> Vec<FileChange<'_>> {
    let members = input.as_object().into_iter().flat_map(|object| object.values());
    let mut texts = members.chain([input]).filter_map(Value::as_str);
    let patch = texts.find(|text| text.trim_start().starts_with(PATCH_START));
    let mut changes: Vec<FileChange> = Vec::new();
    for line in patch.unwrap_or_default().lines() {
        let heading = line.strip_prefix("*** ").and_then(|heading| heading.split_once(" File: "));
        if let Some((action, path)) = heading {
            let change = match action {
                "Delete" => Change::Deleted(None),
                "Add" => Change::NewFile(Vec::new()),
                _ => Change::Hunks(Vec::new()),
            };
            changes.push(FileChange { path, change });
        } else if let Some(Change::NewFile(diff) | Change::Hunks(diff)) =
            changes.last_mut().map(|file| &mut file.change)
        {
            diff.push(line);
        }
    }
    changes
}

impl Classifier {
    /// Sets the lines and the `files` of a patch. Each file is a line such as `3 1 src/cart.py`.
    pub fn describe_patch(&self, call: &mut Details, changes: &[FileChange]) {
        if changes.is_empty() {
            return;
        }
        call.set_some(Field::Edited, edited::kind_of(changes.iter().map(|change| change.path)));
        self.hash_changes(call, changes);
        let known = || changes.iter().filter_map(|file| file.change.lines());
        call.set(Field::LinesAdded, known().map(|lines| lines.added).sum::<usize>());
        if known().count() == changes.len() {
            call.set(Field::LinesRemoved, known().map(|lines| lines.removed).sum::<usize>());
        }
        if self.privacy.level < Content::Summary {
            return;
        }
        let describe = |file: &FileChange| {
            let path = self.privacy.redactor.line(file.path, MAX_LINE);
            match file.change.lines() {
                Some(Lines { added, removed }) => format!("{added} {removed} {path}"),
                None => format!("0 - {path}"),
            }
        };
        let listed: Vec<String> = changes.iter().take(MAX_LISTED_FILES).map(describe).collect();
        call.set(Field::Files, listed.join("\n"));
        call.set_some(Field::Cut, (changes.len() > MAX_LISTED_FILES).then_some(true));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_replacement_counts_only_the_lines_that_differ() {
        let keys = Replacement { old: "old", new: "new", everywhere: &["all"] };
        let count = |input| keys.count(&input).map(|lines| (lines.added, lines.removed));
        assert_eq!(count(json!({"old": "a\nb\nc", "new": "a\nB\nb2\nc"})), Some((2, 1)));
        assert_eq!(count(json!({"old": "a", "new": "a\nb"})), Some((1, 0)));
        assert_eq!(count(json!({"old": "a\n", "new": ""})), Some((0, 1)));
        assert_eq!(count(json!({"old": "a", "new": "b", "all": true})), None);
    }

    #[test]
    fn a_patch_is_counted_by_file() {
        let patch = json!({"command": "*** Begin Patch\n*** Update File: a b.py\n@@\n x\n-y\n+--z\n+w\n\
                                       *** Delete File: old.py\n*** End Patch"});
        let changes = changes_in_patch(&patch);
        let counts = Vec::from_iter(changes.iter().map(|file| (file.path, file.change.lines())));
        assert_eq!(counts, [("a b.py", Some(Lines { added: 2, removed: 1 })), ("old.py", None)]);
    }
}

//! Sets a call's `edit_hashes`, by which its lines are later looked for in Git.
//!
//! They are encrypted, since they name files, and the `metadata` level keeps no readable path.

use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use serde_json::Value;

use super::edits::{Change, FileChange};
use super::{Classifier, Wording};
use crate::enrich::json::Lenient;
use crate::enrich::shell;
use crate::model::edit::{Edit, Line};
use crate::model::event::Details;
use crate::model::record::Field;
use crate::system::seal::Seal;

/// A longer edit is judged by this many of its lines.
const MAX_LINES: usize = 10_000;
const MAX_DELETED: usize = 100;
const CONTENT_KEYS: &[&str] = &["content", "contents", "file_text"];
/// These hold text that is added to a file, or put in place of some that is not given.
const INSERTION_KEYS: &[&str] = &["new_source", "code_edit", "insert_text"];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern")
}

/// Gives nothing for what another installation has made.
pub fn unseal_edits(seal: &Seal, sealed: Vec<u8>) -> Option<Vec<Edit>> {
    postcard::from_bytes(&seal.decrypt(sealed)?).ok()
}

fn writes_files(command: &str) -> bool {
    static IN_PLACE: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"(?-u)\b(?:(?:sed|perl) +(?:-\w+ +)*-\w*i|git +apply\b|patch +-|apply_patch\b",
            r#"|write_text\(|writeFileSync\(|Set-Content\b)|, *['"][wa]['"]\)"#,
        ))
    });
    static TARGET: LazyLock<Regex> = LazyLock::new(|| {
        compile(r#"(?-u)(?: >>? *|\btee +(?:-a +)?)["']?([\w./~-]*\w\.[a-z]\w*)"#)
    });
    let is_kept = |path: &str| {
        !["/tmp/", "/var/", "/private/"].iter().any(|it| path.starts_with(it))
            && ![".log", ".out", ".txt", ".diff", ".patch"].iter().any(|it| path.ends_with(it))
    };
    IN_PLACE.is_match(command) || TARGET.captures_iter(command).any(|found| is_kept(&found[1]))
}

fn deleted_by(command: &str) -> impl Iterator<Item = Edit> {
    static REMOVAL: LazyLock<Regex> =
        LazyLock::new(|| compile(r"(?m)(?:^|[;&|(]) *(?:git +|sudo +)?rm +([^;&|>)\n]+)"));
    let arguments = REMOVAL.captures_iter(command).filter_map(|found| shell::split(&found[1]));
    let paths = arguments
        .flatten()
        .filter(|it| !it.starts_with('-') && Path::new(it).file_name().is_some());
    paths.take(MAX_DELETED).map(|path| Edit::Deleted { path })
}

impl Classifier {
    fn hash_lines<'a>(&self, lines: impl Iterator<Item = &'a str>) -> Vec<Line> {
        let mut hashes = self.line_hasher.lines(lines.map(str::as_bytes));
        hashes.truncate(MAX_LINES);
        hashes
    }

    fn written(&self, path: &str, content: &str) -> Edit {
        Edit::Written { path: path.to_owned(), lines: self.hash_lines(content.lines()) }
    }

    fn changed<'a>(
        &self,
        path: &str,
        old: impl Iterator<Item = &'a str>,
        new: impl Iterator<Item = &'a str>,
    ) -> Edit {
        let (old, new) = (self.hash_lines(old), self.hash_lines(new));
        let without = |own: &[Line], other: &[Line]| {
            own.iter().copied().filter(|line| other.binary_search(line).is_err()).collect()
        };
        Edit::Changed {
            path: path.to_owned(),
            added: without(&new, &old),
            removed: without(&old, &new),
        }
    }

    fn set_edits(&self, call: &mut Details, edits: &[Edit]) {
        if edits.is_empty() {
            return;
        }
        let sealed = postcard::to_stdvec(edits).ok().and_then(|it| self.seal.encrypt(&it).ok());
        call.set_some(Field::EditHashes, sealed.map(|bytes| BASE64_STANDARD.encode(bytes)));
    }

    /// For an editing tool that takes one file, and no patch.
    pub(super) fn hash_edit(
        &self,
        wording: &Wording,
        call: &mut Details,
        name: &str,
        input: &Value,
    ) {
        let Some(path) = wording.path_in(input).filter(|_| !self.is_quoting) else { return };
        let keys = wording.replacement.as_ref();
        let replacement = |part: &Value| {
            let new = part[keys?.new].as_str().or(part.any_text(INSERTION_KEYS))?;
            Some(self.changed(path, part[keys?.old].as_str().unwrap_or("").lines(), new.lines()))
        };
        let edits = if let Some(content) = CONTENT_KEYS.iter().find_map(|key| input[key].as_str()) {
            vec![self.written(path, content)]
        } else if name.to_lowercase().starts_with("delete") {
            vec![Edit::Deleted { path: path.to_owned() }]
        } else {
            let parts =
                input["edits"].as_array().map_or(std::slice::from_ref(input), Vec::as_slice);
            parts.iter().filter_map(replacement).collect()
        };
        self.set_edits(call, &edits);
    }

    pub fn hash_changes(&self, call: &mut Details, changes: &[FileChange]) {
        if self.is_quoting {
            return;
        }
        let edit_of = |FileChange { path, change }: &FileChange| match change {
            Change::Content(content) => self.written(path, content),
            Change::NewFile(diff) => Edit::Written {
                path: (*path).to_owned(),
                lines: self.hash_lines(marked(diff, '+')),
            },
            Change::Hunks(diff) => self.changed(path, marked(diff, '-'), marked(diff, '+')),
            Change::Deleted(_) => Edit::Deleted { path: (*path).to_owned() },
            Change::Untold => Edit::ByShell,
        };
        self.set_edits(call, &Vec::from_iter(changes.iter().map(edit_of)));
    }

    pub(super) fn hash_command(&self, call: &mut Details, command: &str) {
        let writing = writes_files(command).then_some(Edit::ByShell);
        self.set_edits(call, &Vec::from_iter(writing.into_iter().chain(deleted_by(command))));
    }
}

fn marked<'a>(diff: &[&'a str], mark: char) -> impl Iterator<Item = &'a str> {
    diff.iter().filter_map(move |line| line.strip_prefix(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_writes_a_lasting_file_is_an_edit() {
        for (command, is_edit) in [
            ("sed -i 's/a/b/' src/cart.py", true),
            ("cat > src/cart.py <<'EOF'\nx\nEOF", true),
            ("echo x | tee -a Makefile.am", true),
            ("python3 -c \"open('a.py', 'w').write(s)\"", true),
            ("sed -n 1,20p src/cart.py", false),
            ("make test > /tmp/run.json 2>&1", false),
            ("make test 2> errors.log | tee build.log", false),
            ("git commit -m 'Keep a > b'", false),
        ] {
            assert_eq!(writes_files(command), is_edit, "{command}");
        }
    }

    #[test]
    fn only_the_files_that_rm_names_are_deleted() {
        let command =
            "rm -f 'a b.py' && docker rm shop; (cd /tmp/x; rm -r ./ '')\ngit rm -q old.py";
        let expected = ["a b.py", "old.py"].map(|path| Edit::Deleted { path: path.to_owned() });
        assert_eq!(Vec::from_iter(deleted_by(command)), expected);
    }
}

//! Tells an edit of code from one that needs no check.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::record::Edited;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern")
}

fn kind_of_file(path: &str) -> Edited {
    static PROSE: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"(?i-u)\.(?:md|mdx|mdc|markdown|txt|rst|adoc|org|log|gitignore)$",
            r"|(?:^|/)(?:readme|licen[cs]e|changelog|notice|authors|codeowners|commit_editmsg)$",
        ))
    });
    static CODE_IN_TEXT: LazyLock<Regex> =
        LazyLock::new(|| compile(r"(?:CMakeLists|requirements[a-z_-]*)\.txt$"));
    // A whole project can be checked out in a temporary folder, and its files then lie deeper.
    static SCRATCH: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"^(?:(?:/private)?(?:/tmp|/var/tmp|/var/folders/[^/]+/[^/]+/T)|.*/AppData/Local/Temp)/",
            r"(?:(?:[^/]+/)?[^/]+$|(?:.*/)?scratch[a-z]*/)",
        ))
    });
    let path = path.replace('\\', "/");
    if PROSE.is_match(&path) && !CODE_IN_TEXT.is_match(&path) {
        Edited::Prose
    } else if SCRATCH.is_match(&path) {
        Edited::Scratch
    } else {
        Edited::Code
    }
}

/// The kind among these files that most needs a check.
pub fn kind_of<'a>(paths: impl IntoIterator<Item = &'a str>) -> Option<Edited> {
    paths.into_iter().map(kind_of_file).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_prose_and_scratch_files_are_no_code() {
        for (paths, kind) in [
            ("src/cart.py", Edited::Code),
            ("package.json", Edited::Code),
            ("lib/CMakeLists.txt", Edited::Code),
            ("/tmp/shop/src/cart.py", Edited::Code),
            ("/home/pat/shop/tmp/cart.py", Edited::Code),
            ("README.md src/cart.py", Edited::Code),
            ("/home/pat/plans/tax.MD LICENSE notes.txt", Edited::Prose),
            ("/tmp/try.py /private/tmp/repro/main.go", Edited::Scratch),
            ("/tmp/agent-1/shop/1234/scratchpad/a/try.py", Edited::Scratch),
            (r"C:\Users\pat\AppData\Local\Temp\try.ps1", Edited::Scratch),
        ] {
            assert_eq!(kind_of(paths.split(' ')), Some(kind), "{paths}");
        }
    }
}

//! The rules that docs/architecture.md states about where things stand in the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A source file without its tests.
struct Source {
    /// From `src`, without `.rs`.
    path: String,
    code: String,
}

impl Source {
    fn all() -> Vec<Source> {
        let folder = Path::new(ROOT).join("src");
        let mut sources = Vec::new();
        for entry in walkdir::WalkDir::new(&folder).into_iter().map(Result::unwrap) {
            let file = entry.path().strip_prefix(&folder).unwrap().to_str().unwrap();
            let Some(path) = file.strip_suffix(".rs").filter(|path| !path.ends_with("/tests"))
            else {
                continue;
            };
            let text = std::fs::read_to_string(entry.path()).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            sources.push(Source { path: path.to_owned(), code: code.to_owned() });
        }
        sources
    }

    fn room(&self) -> &str {
        self.path.split('/').next().unwrap()
    }

    fn module(&self) -> Vec<&str> {
        self.path.split('/').filter(|name| *name != "mod").collect()
    }

    /// All that it names through `crate` or `super`, each as its path from the crate's root.
    fn imports(&self) -> Vec<Vec<&str>> {
        let paths = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*))?").unwrap();
        let inner_paths = Regex::new(r"::(\{[^}]*\}|\w+)|[{},\s]+").unwrap();
        let mut imports = Vec::new();
        for found in paths.captures_iter(&self.code) {
            let mut start = self.module();
            for name in found.get(1).unwrap().as_str().split("::") {
                match name {
                    "crate" => start.clear(),
                    "super" => _ = start.pop(),
                    name => start.push(name),
                }
            }
            let in_braces = inner_paths.split(found.get(2).map_or("", |it| it.as_str()));
            imports.extend(in_braces.map(|name| [&start[..], &[name]].concat()));
        }
        imports
    }
}

/// The files whose code matches a pattern.
fn files_with(pattern: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    let matches = |source: &Source| {
        // An agent's comments may say which other agent it imitates.
        let is_exempt = |line: &str| source.room() == "agents" && line.trim().starts_with("//");
        source.code.lines().any(|line| !is_exempt(line) && pattern.is_match(line))
    };
    Source::all().into_iter().filter(matches).map(|source| source.path).collect()
}

/// What is left after taking away, again and again, whatever imports nothing that is left.
fn in_circles(mut imports: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let users: BTreeSet<String> = imports.iter().map(|(user, _)| user.clone()).collect();
        let before = imports.len();
        imports.retain(|(_, used)| users.contains(used));
        if imports.len() == before {
            return imports;
        }
    }
}

#[test]
fn imports_run_down_the_table_of_rooms() {
    let manual = std::fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let layout = manual.split("## Layout").nth(1).unwrap().split("\n## ").next().unwrap();
    let mut levels = BTreeMap::new();
    for (level, row) in layout.lines().filter(|line| line.starts_with("| `")).enumerate() {
        let names = row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
        levels.extend(names.map(|name| (name, level)));
    }
    let sources = Source::all();
    let mut seen = BTreeSet::new();
    for source in sources.iter().filter(|it| !["lib", "main", "fuzzing"].contains(&it.room())) {
        let room = source.room();
        let level = *levels.get(room).unwrap_or_else(|| panic!("{room} is not in the table"));
        for used in source.imports().iter().filter_map(|path| path.first()) {
            assert!(
                levels.get(used).is_none_or(|it| *it >= level),
                "{} imports {used}",
                source.path
            );
            seen.insert((room, *used));
        }
    }
    assert!(seen.contains(&("cli", "daemon")));
    assert!(!seen.contains(&("store", "agents")));
}

#[test]
fn the_files_and_folders_of_one_folder_import_in_no_circle() {
    let sources = Source::all();
    let modules: BTreeSet<Vec<&str>> = sources.iter().map(Source::module).collect();
    let mut imports = BTreeSet::new();
    for source in &sources {
        let user = source.module();
        for used in source.imports() {
            let parting = user.iter().zip(&used).position(|(own, other)| own != other);
            if let Some(depth) = parting.filter(|depth| modules.contains(&used[..=*depth])) {
                imports.insert((user[..=depth].join("/"), used[..=depth].join("/")));
            }
        }
    }
    assert!(imports.contains(&("daemon/sessions".to_owned(), "daemon/live_session".to_owned())));
    assert_eq!(in_circles(imports), BTreeSet::new());
}

#[test]
fn an_agent_is_named_only_in_its_folder_the_table_and_the_help() {
    let anywhere = [
        "agents/mod",
        "cli/help",
        // These tell other agents' payloads from those of the agent whose settings they borrow.
        "agents/unsupported/mod",
        "agents/unsupported/senders",
        // It lists programs that people run, such as `git`.
        "enrich/redact/values",
        // Old states have keys of their agent's own.
        "store/migrations/session_states",
    ];
    // A name such as `claude-sonnet` is a model's, which any agent may use.
    let names = [
        ("agents/claude_code/", r"(?i)claude(?:[^-]|-code)"),
        ("agents/codex/", r"(?i)codex"),
        ("agents/gemini_cli/", r"(?i)gemini"),
        ("agents/copilot_cli/", r"(?i)copilot"),
        ("agents/opencode/", r"(?i)opencode"),
        // A reader's position is a cursor too.
        ("agents/cursor/", r#"cursor_version|"cursor"|\.cursor/"#),
    ];
    for (folder, name) in names {
        let mut files = files_with(name);
        assert!(files.iter().any(|file| file.starts_with(folder)), "{folder}");
        files.retain(|file| !file.starts_with(folder));
        files.retain(|file| !anywhere.contains(&file.as_str()));
        assert_eq!(files, BTreeSet::new(), "{name}");
    }
}

#[test]
fn only_the_platform_calls_unix() {
    let mut files = files_with(r"os::unix|os::fd|rustix::|libc::|Unix(Stream|Listener)|shlex::");
    assert!(files.contains("system/platform/unix/files"));
    // `shell` reads what an agent ran, whichever system hooktel is on.
    files.retain(|file| !file.starts_with("system/platform/unix/") && file != "enrich/shell/mod");
    assert_eq!(files, BTreeSet::new());
}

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

    fn module(&self) -> &str {
        self.path.split('/').next().unwrap()
    }

    /// The names that follow `prefix::`, alone or in braces.
    fn names_after(&self, prefix: &str) -> BTreeSet<&str> {
        let paths = Regex::new(&format!(r"\b{prefix}::(\{{[^;]*|\w+)")).unwrap();
        let inner_braces = Regex::new(r"::(\{[^}]*\}|\w+)|[{},\s]+").unwrap();
        let found = paths.captures_iter(&self.code).map(|path| path.get(1).unwrap().as_str());
        found.flat_map(|path| inner_braces.split(path)).filter(|name| !name.is_empty()).collect()
    }
}

/// The files whose code matches a pattern.
fn files_with(pattern: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    let matches = |source: &Source| {
        // An agent's comments may say which other agent it imitates.
        let is_exempt = |line: &str| source.module() == "agents" && line.trim().starts_with("//");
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
fn imports_run_down_the_table_of_modules() {
    let manual = std::fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let layout = manual.split("## Layout").nth(1).unwrap().split("\n## ").next().unwrap();
    let mut levels = BTreeMap::new();
    for (level, row) in layout.lines().filter(|line| line.starts_with("| `")).enumerate() {
        let names = row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
        levels.extend(names.map(|name| (name, level)));
    }
    let mut imports = BTreeSet::new();
    for source in Source::all() {
        let module = source.module();
        if ["lib", "main", "fuzzing"].contains(&module) {
            continue;
        }
        let level = *levels.get(module).unwrap_or_else(|| panic!("{module} is not in the table"));
        for used in source.names_after("crate") {
            if used != module && levels.contains_key(used) {
                assert!(levels[used] >= level, "{} imports {used}", source.path);
                imports.insert((module.to_owned(), used.to_owned()));
            }
        }
    }
    assert!(imports.contains(&("cli".to_owned(), "daemon".to_owned())));
    assert_eq!(in_circles(imports), BTreeSet::new());
}

#[test]
fn the_files_of_the_daemon_export_and_health_import_in_no_circle() {
    let sources = Source::all();
    for module in ["daemon", "export", "health"] {
        let folder = format!("{module}/");
        let files: BTreeMap<&str, &Source> =
            sources.iter().filter_map(|it| Some((it.path.strip_prefix(&folder)?, it))).collect();
        let mut imports = BTreeSet::new();
        for (file, source) in &files {
            let mut names = source.names_after("super");
            names.extend(source.names_after(&format!("crate::{module}")));
            if *file == "mod" {
                names.extend(files.keys().filter(|it| source.code.contains(&format!("{it}::"))));
            }
            for name in names {
                let used = if files.contains_key(name) { name } else { "mod" };
                imports.insert((file.to_string(), used.to_owned()));
            }
        }
        assert!(imports.len() > 10, "{module}");
        assert_eq!(in_circles(imports), BTreeSet::new(), "{module}");
    }
}

#[test]
fn an_agent_is_named_only_in_its_folder_the_table_the_demo_and_the_help() {
    let anywhere = [
        "agents/mod",
        "cli/help",
        // These tell other agents' payloads from those of the agent whose settings they borrow.
        "agents/unsupported/mod",
        "agents/unsupported/senders",
        // It lists programs that people run, such as `git`.
        "redact/values",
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
        files.retain(|file| !file.starts_with(folder) && !file.starts_with("cli/demo/"));
        files.retain(|file| !anywhere.contains(&file.as_str()));
        assert_eq!(files, BTreeSet::new(), "{name}");
    }
}

#[test]
fn the_store_settling_and_installation_do_not_know_the_agents() {
    for source in Source::all() {
        if ["store", "session", "install"].contains(&source.module()) {
            assert!(!source.names_after("crate").contains("agents"), "{}", source.path);
        }
    }
}

#[test]
fn only_the_platform_calls_unix() {
    let mut files = files_with(r"os::unix|os::fd|rustix::|libc::|Unix(Stream|Listener)|shlex::");
    assert!(files.contains("platform/unix/files"));
    // `shell` reads what an agent ran, whichever system hooktel is on.
    files.retain(|file| !file.starts_with("platform/unix/") && file != "shell/mod");
    assert_eq!(files, BTreeSet::new());
}

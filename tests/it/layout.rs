//! The import order that docs/architecture.md states.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

#[test]
fn imports_run_down_the_table_of_modules() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows =
        manual.split("## Layout").nth(1).unwrap().lines().filter(|line| line.starts_with("| `"));
    let mut levels = BTreeMap::new();
    for (level, row) in rows.enumerate() {
        levels.extend(
            row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(|name| (name, level)),
        );
    }
    let (path, word) =
        (Regex::new(r"crate::(\{[^;]*|\w+)").unwrap(), Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap());
    let mut imports = BTreeSet::new();
    for entry in walkdir::WalkDir::new(root.join("src")).into_iter().map(Result::unwrap) {
        let file = entry.path().strip_prefix(root.join("src")).unwrap();
        let Some(module) =
            file.iter().next().map(|name| name.to_str().unwrap().trim_end_matches(".rs"))
        else {
            continue;
        };
        if file.extension().is_none_or(|it| it != "rs")
            || ["lib", "main", "fuzzing"].contains(&module)
        {
            continue;
        }
        let (module, _) =
            levels.get_key_value(module).unwrap_or_else(|| panic!("{module} is not in the table"));
        let source = std::fs::read_to_string(entry.path()).unwrap();
        let code = if file.ends_with("tests.rs") {
            ""
        } else {
            source.split("#[cfg(test)]\nmod tests {").next().unwrap()
        };
        for paths in path.captures_iter(code) {
            let named =
                word.captures_iter(&paths[1]).filter_map(|name| levels.get_key_value(&name[1]));
            imports.extend(
                named.filter(|(used, _)| *used != module).map(|(used, _)| (*module, *used)),
            );
        }
    }
    assert!(imports.contains(&("cli", "daemon")));
    let wrong = |(user, used): &&(&str, &str)| {
        levels[used] < levels[user] || imports.contains(&(*used, *user))
    };
    assert_eq!(imports.iter().filter(wrong).collect::<Vec<_>>(), Vec::<&(&str, &str)>::new());
}

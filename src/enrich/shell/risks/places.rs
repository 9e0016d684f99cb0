//! Tells the folders that hold nobody's work: temporary ones, caches, dependencies and build output.

use super::arguments::is_one_of;
use crate::enrich::shell::programs::{Program, listed};
use crate::enrich::shell::variables::Variables;

/// Nothing below a folder with one of these names is work.
const GENERATED: &str = "node_modules bower_components __pycache__ .venv venv .tox .nox .gradle .next \
    .nuxt .output .svelte-kit .turbo .vite .astro .angular .docusaurus .expo .dart_tool .terraform \
    .nyc_output .build .eggs deriveddata pods htmlcov site-packages playwright-report test-results \
    storybook-static .cache caches";
/// These names also occur in source code, and above a project.
const USUALLY_GENERATED: &str =
    "build builds _build _site dist out target obj coverage .coverage cache vendor deps";
const GENERATED_ENDINGS: &[&str] =
    &["_cache", "-cache", ".egg-info", ".tsbuildinfo", ".pyc", ".dsym"];
const GENERATED_STARTS: &[&str] = &["build-", "build_", "dist-", "cmake-build-", "bazel-", ".venv"];
const TEMPORARY: &str = "tmp temp tmpdir tempdir mktemp scratch scratchpad gettemppath";
/// How many folders up a name that is usually generated still counts.
const NEAR: usize = 3;
/// These bound the work on variables that are made of others.
const MAX_NESTING: usize = 3;
const MAX_VALUES: usize = 4;
const MAX_PATH: usize = 1024;

pub struct Places<'a> {
    variables: &'a Variables,
    /// Where the command has moved to. It is empty until it moves.
    folder: String,
}

impl<'a> Places<'a> {
    pub fn new(variables: &'a Variables) -> Places<'a> {
        Places { variables, folder: String::new() }
    }

    /// Takes the command's next program, which may change the folder.
    pub fn follow(&mut self, program: &Program) {
        if program.substituted {
            return;
        }
        if is_one_of(program, "popd pop-location") {
            self.folder.clear();
        } else if is_one_of(program, "cd pushd chdir set-location push-location") {
            let named = program.arguments.last().filter(|path| *path != "-");
            let folder = named.map(|path| self.locate(path));
            self.folder = folder.filter(|it| it.len() <= MAX_PATH).unwrap_or_default();
        }
    }

    fn locate(&self, path: &str) -> String {
        let has_drive = path.get(1..2) == Some(":");
        let is_absolute = path.starts_with(['/', '\\', '~', '$', '%', '`', '(']) || has_drive;
        match is_absolute || self.folder.is_empty() {
            true => path.to_owned(),
            false => format!("{}/{path}", self.folder),
        }
    }

    pub fn is_disposable(&self, path: &str) -> bool {
        self.all_readings(&self.locate(path), MAX_NESTING, |it| {
            is_temporary(it) || is_generated(it)
        })
    }

    pub fn is_temporary(&self, path: &str) -> bool {
        self.all_readings(&self.locate(path), MAX_NESTING, is_temporary)
    }

    /// Whether a path passes a test with each value that the variable at its start is given.
    fn all_readings(&self, path: &str, nesting: usize, test: fn(&[&str]) -> bool) -> bool {
        let (name, rest) = leading_variable(path).unwrap_or_default();
        let mut values = self.variables.values_of(name).take(MAX_VALUES).peekable();
        if nesting == 0 || name.is_empty() || values.peek().is_none() {
            return test(&components(&path.to_lowercase()));
        }
        values.all(|value| {
            let value = as_path(&value[..value.floor_char_boundary(MAX_PATH)]);
            self.all_readings(&self.locate(&format!("{value}{rest}")), nesting - 1, test)
        })
    }
}

/// Writes a value such as `Join-Path $root 'dist'` or `$(realpath $root)` as the path that it gives.
fn as_path(value: &str) -> String {
    let makers = ["Join-Path ", "Resolve-Path ", "-LiteralPath ", "GetFullPath(", "realpath "];
    let operands = makers.iter().filter_map(|maker| Some(value.rsplit_once(maker)?.1));
    match operands.min_by_key(|operands| operands.len()) {
        Some(operands) => {
            let path = operands.trim_start_matches(['(', '"', '\'']).replace(").Path", "");
            path.replace([' ', '"', '\'', ')'], "/")
        }
        None => value.to_owned(),
    }
}

/// The name of the variable that a path starts with, and the rest.
fn leading_variable(path: &str) -> Option<(&str, &str)> {
    let text = path.strip_prefix('$')?;
    if let Some(braced) = text.strip_prefix('{') {
        let (inside, rest) = braced.split_once('}')?;
        return Some((inside.split(':').next()?, rest));
    }
    let end = text.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
    Some(text.split_at(end.unwrap_or(text.len())))
}

fn components(path: &str) -> Vec<&str> {
    let mut kept = Vec::new();
    for name in path.split(['/', '\\']) {
        match name {
            "" | "." => {}
            ".." => drop(kept.pop()),
            name => kept.push(name),
        }
    }
    kept
}

/// One word of a name is enough, as in `$(mktemp -d)`, `%TEMP%` and `.tmp-build`.
fn is_temporary(path: &[&str]) -> bool {
    let mut words = path.iter().flat_map(|name| name.split(|it: char| !it.is_alphabetic()));
    let is_of_macos = path.windows(2).any(|pair| pair == ["var", "folders"]);
    is_of_macos || words.any(|word| listed(TEMPORARY, word))
}

fn is_generated(path: &[&str]) -> bool {
    let is_sure = |name: &&str| {
        listed(GENERATED, name) || GENERATED_ENDINGS.iter().any(|end| name.ends_with(end))
    };
    let is_likely = |name: &&str| {
        listed(USUALLY_GENERATED, name.trim_end_matches('*'))
            || GENERATED_STARTS.iter().any(|start| name.starts_with(start))
    };
    let near = &path[path.len().saturating_sub(NEAR)..];
    // A `bin` folder in a home or in the system holds installed programs.
    let is_own_bin = path == ["bin"];
    path.iter().any(is_sure) || is_own_bin || near.iter().any(is_likely) && !near.contains(&"src")
}

//! Reads the instructions, skills and subagents that are files of their own.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{Item, Kind};
use crate::system::config::file::without_bom;
use crate::system::platform;

const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 20_000;
/// No agent gives a model more of one file than this.
const MAX_READ: u64 = 1 << 20;
const SKILL_FILE: &str = "SKILL.md";
const EXTENSIONS: &[&str] = &["md", "mdc", "toml"];

/// The text files at or below a path. Links are followed, because skills are often shared by them.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    let is_visible = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !name.starts_with('.') && name != "node_modules"
    };
    let walk = WalkDir::new(path).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
    let mut files = Vec::new();
    for (number, entry) in walk.into_iter().filter_entry(is_visible).flatten().enumerate() {
        ensure!(number < MAX_ENTRIES, "{} holds more than {MAX_ENTRIES} files", path.display());
        let has_extension =
            EXTENSIONS.iter().any(|it| entry.path().extension() == Some(it.as_ref()));
        if entry.file_type().is_file() && (entry.depth() == 0 || has_extension) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn text_of(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read =
        platform::open_regular(path).and_then(|it| it.take(MAX_READ).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Saving a file with other line endings, or blanks at their ends, changes nothing for a model.
fn hash_of(text: &str) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for line in without_bom(text).trim_end().lines() {
        hasher.update(line.trim_end().as_bytes()).update(b"\n");
    }
    hasher.finalize()
}

/// The `name` in a Markdown file's front matter, or at the top of a TOML file.
fn stated_name(text: &str) -> Option<String> {
    let text = without_bom(text);
    let (head, separator) = match text.strip_prefix("---") {
        Some(rest) => (rest.split("\n---").next()?, ':'),
        None => (text.split("\n[").next()?, '='),
    };
    let mut pairs = head.lines().filter_map(|line| line.split_once(separator));
    let (_, value) = pairs.find(|(key, _)| key.trim_end() == "name")?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned()).filter(|name| !name.is_empty())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn instructions(source: &Path) -> Result<Vec<Item>> {
    let item = |path: PathBuf| {
        let name = file_name(&path);
        let hash = hash_of(&text_of(&path)?);
        Ok(Item { kind: Kind::Instructions, name, other_name: None, path, hash })
    };
    files_at(source)?.into_iter().map(item).collect()
}

pub fn skills(folder: &Path) -> Result<Vec<Item>> {
    let item = |path: PathBuf| {
        let text = text_of(&path)?;
        let name = file_name(path.parent().unwrap_or(folder));
        Ok(Item {
            kind: Kind::Skill,
            name,
            other_name: stated_name(&text),
            hash: hash_of(&text),
            path,
        })
    };
    files_at(folder)?.into_iter().filter(|path| path.ends_with(SKILL_FILE)).map(item).collect()
}

/// A file in a subfolder is named after both, as in `review:security`. A subagent goes by the name
/// that it states.
pub fn definitions(folder: &Path, kind: Kind) -> Result<Vec<Item>> {
    let item = |path: PathBuf| {
        let text = text_of(&path)?;
        let below = path.strip_prefix(folder)?.with_extension("");
        let by_path = below.to_string_lossy().trim_end_matches(".agent").replace('/', ":");
        let (name, other_name) = match stated_name(&text) {
            Some(stated) if kind == Kind::Subagent => (stated, by_path),
            stated => (by_path, stated.unwrap_or(file_name(&below))),
        };
        Ok(Item { kind, name, other_name: Some(other_name), hash: hash_of(&text), path })
    };
    files_at(folder)?.into_iter().filter(|path| !path.ends_with("README.md")).map(item).collect()
}

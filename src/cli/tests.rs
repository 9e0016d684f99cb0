//! The manual's commands and links are valid.

use std::path::{Path, PathBuf};

use clap::Parser;
use clap::error::ErrorKind;
use regex::Regex;

use super::Cli;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files =
        walkdir::WalkDir::new(root.join("docs")).into_iter().map(|it| it.unwrap().into_path());
    let pages = files.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    pages.chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name))).map(read).collect()
}

#[test]
fn every_command_is_one_that_hooktel_takes() {
    let in_text = Regex::new(r"`(?:sudo )?(hooktel [^`]+)`").unwrap();
    let blocks = Regex::new(r"(?s)```(?:sh|console)\n(.*?)```").unwrap();
    let in_block = Regex::new(r"(?m)(?:^|^\$ |sudo |&& |^\w+=\S+ )(hooktel [^#>&\n]+)").unwrap();
    let mut checked = 0;
    for (path, text) in pages() {
        let of_blocks = blocks.find_iter(&text).flat_map(|it| in_block.captures_iter(it.as_str()));
        for found in in_text.captures_iter(&text).chain(of_blocks) {
            let parsed = Cli::try_parse_from(shlex::split(&found[1]).unwrap());
            // The text often names a command or a flag without the values that it needs.
            let is_only_named = |error: &clap::Error| {
                matches!(error.kind(), ErrorKind::MissingRequiredArgument | ErrorKind::DisplayHelp)
                    || error.to_string().contains("a value is required")
            };
            let fault = parsed.err().filter(|error| !is_only_named(error)).map(|it| it.to_string());
            assert!(fault.is_none(), "{}: {}\n{fault:?}", path.display(), &found[1]);
            checked += 1;
        }
    }
    assert!(checked > 100, "{checked}");
}

#[test]
fn every_link_leads_to_a_file_and_to_a_heading_in_it() {
    let links = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    for (path, text) in pages() {
        for link in links.captures_iter(&text) {
            let target =
                if link[1].is_empty() { path.clone() } else { path.with_file_name(&link[1]) };
            assert!(target.exists(), "{}: {}", path.display(), &link[0]);
            if let Some(anchor) = link.get(2) {
                let page = std::fs::read_to_string(target).unwrap();
                let mut headings = page.lines().filter(|line| line.starts_with('#'));
                let is_there = headings.any(|heading| anchor_of(heading) == anchor.as_str());
                assert!(is_there, "{}: {}", path.display(), &link[0]);
            }
        }
    }
}

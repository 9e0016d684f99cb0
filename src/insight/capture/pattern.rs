//! Matches folders against a pattern of the config.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Folder;
use super::links::Link;
use crate::system::config::FolderPattern;
use crate::system::platform;

pub struct Matcher {
    globs: Vec<GlobMatcher>,
    starts: BTreeSet<PathBuf>,
    links: Vec<Link>,
}

/// One meaning of a pattern.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Meaning {
    /// The folder that the pattern names before its first wildcard.
    start: PathBuf,
    /// The rest, as a glob for each name.
    globs: Vec<String>,
}

impl Matcher {
    pub fn new(pattern: &FolderPattern, homes: &[PathBuf]) -> Matcher {
        let meanings = readings_of(pattern, homes);
        Matcher {
            globs: meanings.iter().filter_map(Meaning::compile).collect(),
            starts: meanings.into_iter().map(|meaning| meaning.start).collect(),
            links: Vec::new(),
        }
    }

    /// Looks up where the folders that the pattern names really are.
    pub fn follow_links_to_starts(&mut self) {
        self.links = self.starts.iter().filter_map(|start| Link::at(start)).collect();
    }

    /// Also looks up where the links in those folders lead.
    pub fn follow_links_to_and_in_starts(&mut self) {
        self.follow_links_to_starts();
        self.links.extend(self.starts.iter().flat_map(|start| Link::all_in(start)));
    }

    pub fn covers_any(&self, folders: &[Folder]) -> bool {
        folders.iter().flat_map(Folder::paths).any(|path| {
            let mut through_links = self.links.iter().filter_map(|link| link.path_to(path));
            self.covers(path) || through_links.any(|other_path| self.covers(&other_path))
        })
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.globs.iter().any(|glob| glob.is_match(folder)))
    }
}

impl Meaning {
    fn with_all_wildcards(root: &Path, names: &[&str]) -> Meaning {
        let plain_length = names.iter().take_while(|name| globset::escape(name) == **name).count();
        let (plain, wild) = names.split_at(plain_length);
        Meaning {
            start: root.join(PathBuf::from_iter(plain)),
            globs: wild.iter().map(|name| name.to_string()).collect(),
        }
    }

    /// Folders have names such as `[NDA] Acme`, which as a glob would not match themselves.
    fn with_stars_alone(root: &Path, names: &[&str]) -> Meaning {
        let plain_length = names.iter().take_while(|name| !name.contains('*')).count();
        let (plain, wild) = names.split_at(plain_length);
        let escape_all_but_stars = |name: &&str| {
            let pieces: Vec<String> = name.split('*').map(globset::escape).collect();
            pieces.join("*")
        };
        Meaning {
            start: root.join(PathBuf::from_iter(plain)),
            globs: wild.iter().map(escape_all_but_stars).collect(),
        }
    }

    fn compile(&self) -> Option<GlobMatcher> {
        let mut glob = PathBuf::from(globset::escape(&self.start.to_string_lossy()));
        glob.extend(&self.globs);
        let glob = glob.to_string_lossy();
        let mut builder = GlobBuilder::new(&glob);
        builder.literal_separator(true).case_insensitive(platform::PATHS_IGNORE_CASE);
        // The config has checked the pattern, and what was put before it is escaped.
        Some(builder.build().ok()?.compile_matcher())
    }
}

fn readings_of(pattern: &FolderPattern, homes: &[PathBuf]) -> BTreeSet<Meaning> {
    let mut names: Vec<&str> = pattern.as_str().split('/').filter(|it| !it.is_empty()).collect();
    while names.len() > 1 && names.last() == Some(&"**") {
        names.pop();
    }
    let (roots, names) = match names.split_first() {
        Some((&"~", rest)) => (homes.to_vec(), rest),
        _ => (vec![PathBuf::from("/")], &names[..]),
    };
    let both_readings = |root: &PathBuf| {
        [Meaning::with_all_wildcards(root, names), Meaning::with_stars_alone(root, names)]
    };
    roots.iter().flat_map(both_readings).collect()
}

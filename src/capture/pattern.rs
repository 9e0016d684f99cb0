//! Matches folders against the patterns of the config.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Folder;
use crate::config::FolderPattern;
use crate::platform;

pub struct Matcher(Vec<GlobMatcher>);

impl Matcher {
    pub fn new(patterns: &[FolderPattern], homes: &[PathBuf]) -> Matcher {
        let compile = |glob: String| {
            let mut builder = GlobBuilder::new(&glob);
            builder.literal_separator(true).case_insensitive(platform::PATHS_IGNORE_CASE);
            // The config has checked the pattern, and what was put before it is escaped.
            Some(builder.build().ok()?.compile_matcher())
        };
        let globs = patterns.iter().flat_map(|pattern| globs_of(pattern, homes));
        Matcher(globs.filter_map(compile).collect())
    }

    pub fn covers_any(&self, folders: &[Folder]) -> bool {
        let paths = folders.iter().flat_map(Folder::paths);
        let mut with_ancestors = paths.flat_map(|path| path.ancestors());
        with_ancestors.any(|path| self.0.iter().any(|glob| glob.is_match(path)))
    }
}

/// Agents report a folder's real path, so a pattern that goes through a link is also resolved.
fn globs_of(pattern: &FolderPattern, homes: &[PathBuf]) -> Vec<String> {
    let mut parts: Vec<&str> = pattern.as_str().split('/').filter(|it| !it.is_empty()).collect();
    while parts.len() > 1 && parts.last() == Some(&"**") {
        parts.pop();
    }
    let (roots, parts) = match parts.split_first() {
        Some((&"~", rest)) => (homes.to_vec(), rest),
        _ => (vec![PathBuf::from("/")], &parts[..]),
    };
    let plain_length = parts.iter().take_while(|part| globset::escape(part) == **part).count();
    let (plain, wild) = parts.split_at(plain_length);
    let join = |start: &Path| {
        let start = PathBuf::from(globset::escape(&start.to_string_lossy()));
        PathBuf::from_iter(start.iter().chain(wild.iter().map(AsRef::as_ref))).display().to_string()
    };
    let mut globs = Vec::new();
    for root in roots {
        let start = root.join(PathBuf::from_iter(plain));
        globs.push(join(&start));
        globs.push(join(&super::folder::real_path(&start)));
    }
    globs
}

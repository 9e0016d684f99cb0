//! Finds the project that a working directory belongs to.
//!
//! The disk has the answer while the repository is there. A history outlives its folders, so there
//! are also the names that tools give to worktrees, and what sessions have said of their folders.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use regex::Regex;

use crate::system::checkouts::checkout_around;
use crate::system::config::file;

const MAX_REMEMBERED: usize = 1024;
const MAX_PATH: usize = 4096;
const HOME: &str = r"(?:[A-Za-z]:|/mnt/[a-z])?(?:/(?:home|Users)/[^/]+|/root)";

/// The usual names of a folder that holds all of a person's repositories.
const COLLECTIONS: &str = "code|dev|developer|git|github|projects|repos|src|work|workspace";
/// Folders of the system's or the desktop's, which are no repositories either.
const PLACES: &str = "data|desktop|documents|opt|srv|tmp|workspaces";

#[derive(Default)]
pub struct Projects {
    /// Patterns for the paths of the worktrees that agents make. Each captures the repository.
    agents_layouts: Vec<&'static str>,
    /// Those and the layouts of other tools, once they are needed.
    layouts: OnceLock<Vec<Regex>>,
    /// For each folder that was looked up, the repository that the disk puts it in.
    on_disk: Mutex<HashMap<String, Option<String>>>,
    /// Folders that some session says were in a repository, each with its project.
    repositories: BTreeMap<String, String>,
}

impl Projects {
    pub fn new(agents_layouts: Vec<&'static str>) -> Projects {
        Projects { agents_layouts, ..Projects::default() }
    }

    /// The repository that a worktree's path names, else the folder's own name.
    pub fn name_by_path(&self, path: &str) -> String {
        let path = with_slashes(path);
        let layouts = self.layouts.get_or_init(|| worktree_layouts(&self.agents_layouts));
        // A session can also begin in the folder that holds the worktrees.
        let inside = format!("{path}/");
        let named =
            layouts.iter().filter_map(|layout| Some(layout.captures(&inside)?.get(1)?.as_str()));
        let own_and_above = path.rsplit('/').filter(|name| !name.is_empty());
        named
            .chain(own_and_above)
            .find(|name| !holds_worktrees(name))
            .unwrap_or_default()
            .to_owned()
    }

    /// The names that a folder's project can have been given from its path alone.
    pub fn names_by_path(&self, path: &str) -> [String; 2] {
        [folder_name(path).to_owned(), self.name_by_path(path)]
    }

    /// Takes note that a folder was in a repository, which may have had this remote and branch.
    pub fn learn(&mut self, folder: &str, remote: Option<&str>, branch: Option<&str>) {
        let folder = with_slashes(folder);
        if is_home_or_above(&folder) {
            return;
        }
        // A URL can hold a token in its query, or before its host.
        let without_query = remote.and_then(|url| url.split(['?', '#']).next());
        let remote_name =
            without_query.and_then(|url| url.trim_end_matches('/').rsplit(['/', ':', '@']).next());
        match remote_name.map(|name| name.trim_end_matches(".git")) {
            Some(name) if !name.is_empty() => {
                let own_spelling = folder.rsplit('/').find(|part| part.eq_ignore_ascii_case(name));
                let name = own_spelling.unwrap_or(name).to_owned();
                self.repositories.insert(folder, name);
            }
            _ => match branch.and_then(|branch| without_branch(&folder, branch)) {
                Some(repository) if self.name_by_path(&folder) == folder_name(&folder) => {
                    let name = self.name_by_path(repository);
                    self.repositories.insert(folder, name);
                }
                _ => {
                    let name = self.name_by_path(&folder);
                    self.repositories.entry(folder).or_insert(name);
                }
            },
        }
    }

    /// `launched_in` is the folder in which the session began, if that is known.
    pub fn of(&self, cwd: &str, launched_in: Option<&str>) -> String {
        if cwd.len() > MAX_PATH {
            return folder_name(cwd).to_owned();
        }
        if let Some(name) = self.on_disk(cwd) {
            return name;
        }
        let cwd = with_slashes(cwd);
        let launched_in = launched_in.map(with_slashes);
        let start = launched_in.filter(|start| is_within(&cwd, start) && !is_home_or_above(start));
        let folder = start.unwrap_or(cwd);
        let ancestors = folder.match_indices('/').map(|(end, _)| &folder[..end]);
        let outermost = ancestors.chain([&*folder]).find_map(|it| self.repositories.get(it));
        outermost.cloned().unwrap_or_else(|| self.name_by_path(&folder))
    }

    fn on_disk(&self, cwd: &str) -> Option<String> {
        let mut known = self.on_disk.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = known.get(cwd) {
            return name.clone();
        }
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.entry(cwd.to_owned()).or_insert(repository(Path::new(cwd))).clone()
    }
}

/// Programs on Windows differ in their slashes, and in the case of the drive's letter.
pub fn with_slashes(path: &str) -> String {
    let mut path =
        path.trim_start_matches(r"\\?\").replace('\\', "/").trim_end_matches('/').to_owned();
    if path.get(1..2) == Some(":") {
        path[..1].make_ascii_uppercase();
    }
    path
}

fn holds_worktrees(name: &str) -> bool {
    matches!(name.trim_start_matches('.'), "worktrees" | "worktree" | "wt")
}

/// People put a worktree beside its repository or inside it, and name it after its branch. A branch
/// of one word could share a repository's name by chance.
fn without_branch<'a>(folder: &'a str, branch: &str) -> Option<&'a str> {
    let last_part = branch.rsplit('/').next()?;
    let spellings = [branch.to_owned(), branch.replace('/', "-"), last_part.to_owned()];
    let telling = spellings.iter().filter(|it| it.contains(['-', '_', '/']));
    let rest = telling
        .filter_map(|it| folder.strip_suffix(it)?.strip_suffix(['-', '_', '.', '/']))
        .next()?;
    let rest = rest.trim_end_matches(['-', '_']);
    let name = folder_name(rest).to_lowercase();
    let is_collection = COLLECTIONS.split('|').chain(PLACES.split('|')).any(|it| it == name);
    (!is_collection && !is_home_or_above(rest)).then_some(rest)
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Such a folder holds many projects, even if it is a repository of dotfiles.
pub fn is_home_or_above(folder: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("^(?:{HOME}|/home|/Users|/tmp|[A-Za-z]:|)$")).expect("a fixed pattern")
    });
    PATTERN.is_match(folder)
}

fn folder_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default()
}

fn worktree_layouts(agents_layouts: &[&str]) -> Vec<Regex> {
    let others = [
        r"vibe-kanban[^/]*/worktrees/[0-9a-f]{4}[^/]*/([^/]+)".to_owned(),
        format!(r"^(?:{HOME}|[A-Z]:)/\.?(?:[^/]+-)?(?:worktrees|wt)/[0-9a-f]{{4}}/([^/]+)"),
        // Most tools keep them by repository, in the home folder or among all repositories.
        format!(r"^{HOME}/(?:\.[^/]+/(?:[^./][^/]*/){{0,2}}|\.[^/]+-|\.)?worktrees?/([^/]+)"),
        format!(
            r"^(?:{HOME}|[A-Z]:|/private|/var)?(?:/(?i:{COLLECTIONS}|{PLACES}))*/\.?(?:worktrees?|wt)/([^/]+)"
        ),
        format!(r"^{HOME}/(?:conductor|orca)/workspaces/([^/]+)"),
        // They can be inside the repository, or beside it.
        r"([^/]+)/\.(?:[^/]+/worktrees|[^/]*worktrees?|conductor|trees|wt)/".to_owned(),
        r"([^/]+?)[._-]+(?:worktrees?|wt)/".to_owned(),
        r"([^/]+)/worktrees/".to_owned(),
    ];
    let all = agents_layouts.iter().copied().chain(others.iter().map(String::as_str));
    all.map(|layout| Regex::new(layout).expect("a fixed pattern")).collect()
}

/// The name of the repository that the disk puts a folder in.
pub fn repository(cwd: &Path) -> Option<String> {
    let root = checkout_around(cwd)?;
    // A repository of dotfiles in the home folder is not the one that has been removed.
    if root.to_str().is_some_and(is_home_or_above) && !cwd.exists() {
        return None;
    }
    let pointer = file::read(&root.join(".git")).ok().flatten().unwrap_or_default();
    owner_of_worktree(root, &pointer).or_else(|| Some(root.file_name()?.to_str()?.to_owned()))
}

/// A linked worktree's `.git` is a file that points into its repository, which may be a bare one.
fn owner_of_worktree(root: &Path, pointer: &str) -> Option<String> {
    let (git_folder, _) = pointer.strip_prefix("gitdir: ")?.rsplit_once("/worktrees/")?;
    let git_folder = root.join(git_folder);
    let git_folder = git_folder.canonicalize().unwrap_or(git_folder);
    let name = git_folder.file_name()?.to_str()?;
    if name.starts_with('.') {
        return Some(git_folder.parent()?.file_name()?.to_str()?.to_owned());
    }
    name.strip_suffix(".git").map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_that_is_gone_belongs_to_its_repository() {
        for folder in [
            "/home/pat/teashop/.claude/worktrees/brave-otter/src",
            "/home/pat/teashop/.worktrees/1",
            "/home/pat/teashop/worktrees/2",
            "/home/pat/teashop.worktrees/3",
            "/home/pat/teashop-worktrees/4/api",
            "/Users/pat/.codex/worktrees/9f3a/teashop/api",
            "/Users/pat/.cursor/worktrees/teashop/abc",
            "/Users/pat/.claude-worktrees/teashop/calm-newt",
            "/Users/pat/conductor/workspaces/teashop/lima",
            r"C:\Users\pat\teashop\.claude\worktrees\x",
            "/home/pat/teashop/",
            "/home/pat/code/worktrees/teashop/1",
            "/home/pat/Projects/.worktrees/teashop/2",
            "/tmp/worktrees/teashop/3",
            "/home/pat/teashop-wt/4",
            "/home/pat/teashop/.conductor/lima",
            "/home/pat/.config/superpowers/worktrees/teashop/feat",
            "/home/pat/.local/share/opencode/worktree/teashop/5",
            "/var/tmp/vibe-kanban/worktrees/ab12-fix/teashop",
            "/data/codex-home/worktrees/9f3a/teashop",
            "/home/pat/teashop/.claude/worktrees",
            "/home/pat/teashop/worktrees",
            "/home/pat/teashop/worktrees/.claude/worktrees/6",
            "/Users/pat/Documents/GitHub/worktrees/teashop/7",
            "/Users/pat/.copilot/copilot-worktrees/teashop/8",
            "/Users/pat/.codex-worktrees/9f3a/teashop",
            "/Users/pat/orca/workspaces/teashop/9",
            r"D:\worktrees\teashop\10",
            r"\\?\C:\wt\9f3a\teashop",
        ] {
            assert_eq!(crate::agents::projects().of(folder, None), "teashop", "{folder}");
        }
    }

    #[test]
    fn a_subfolder_that_is_gone_belongs_to_what_sessions_said_of_it() {
        let mut projects = Projects::default();
        assert_eq!(projects.of("/gone/teashop/steps/1", Some("/gone/teashop")), "teashop");
        assert_eq!(projects.of("/home/pat/teashop", Some("/home/pat")), "teashop");
        assert_eq!(projects.of("/gone/teashop2", Some("/gone/teashop")), "teashop2");

        projects.learn("/home/pat", None, None);
        projects.learn("/home/pat/teashop", None, None);
        projects.learn("/home/pat/teashop/api", None, None);
        projects.learn("/gone/scratch/4", Some("git@example.com:pat/teashop.git"), None);
        projects.learn("/gone/5", Some("https://example.com/pat/teashop.git?key=a/b"), None);
        projects.learn(r"c:\gone\teashop", None, None);
        for folder in
            ["/home/pat/teashop/api/v1", "/gone/scratch/4", "/gone/5", r"C:\gone\teashop\api"]
        {
            assert_eq!(projects.of(folder, None), "teashop", "{folder}");
        }
    }

    #[test]
    fn a_folder_that_is_named_after_its_branch_belongs_to_the_repository_in_its_path() {
        for (folder, branch, project) in [
            ("/gone/teashop-fix-tax", "fix/tax", "teashop"),
            ("/gone/teashop.green-tea", "pat/green-tea", "teashop"),
            ("/gone/teashop/fix/tax", "fix/tax", "teashop"),
            ("/gone/teashop-api", "api", "teashop-api"),
            ("/home/pat/code/green-tea", "green-tea", "green-tea"),
        ] {
            let mut projects = Projects::default();
            projects.learn(folder, None, Some(branch));
            assert_eq!(projects.of(folder, None), project, "{folder}");
        }
    }

    #[test]
    fn a_worktree_on_disk_belongs_to_its_repository_even_if_that_is_bare() {
        let root = tempfile::tempdir().unwrap();
        for (number, git_folder) in
            ["teashop/.git", "teashop/.bare", "teashop.git"].iter().enumerate()
        {
            let worktree = root.path().join(number.to_string());
            std::fs::create_dir_all(&worktree).unwrap();
            let pointer = format!("gitdir: ../{git_folder}/worktrees/{number}\n");
            std::fs::write(worktree.join(".git"), pointer).unwrap();
            assert_eq!(Projects::default().of(worktree.to_str().unwrap(), None), "teashop");
        }
    }
}

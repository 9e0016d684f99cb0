//! Finds the repository that an edited file belongs to, even if its worktree is gone.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use foldhash::HashMap;

use crate::enrich::classify::edited;
use crate::enrich::classify::project::{is_home_or_above, repository, with_slashes};
use crate::model::record::Edited;
use crate::store::{SessionRow, Store};
use crate::system::checkouts::{checkout_around, common_git_folder};
use crate::system::seal::Seal;

const MAX_NEIGHBOURS: usize = 500;

/// How sure it is that a file belongs to its repository.
#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    Inside,
    /// Its folder is gone, and the repository is the one around it or of the project's name.
    Guessed,
    /// The repository is only a likely one, so it can show that lines were kept, and no more.
    Stray,
}

#[derive(Clone)]
pub struct Site {
    /// The Git folder that all its worktrees share.
    pub repository: PathBuf,
    pub checkout: PathBuf,
    pub relative: PathBuf,
    pub tie: Tie,
}

pub enum Place {
    In(Site),
    /// A plan, a note or a script outside the project.
    Scratch,
    Unknown,
}

pub struct Folders {
    paths: Vec<PathBuf>,
    /// Those that no checkout has any more, the outermost first.
    lost: Vec<PathBuf>,
    project: String,
}

pub struct Finder<'a> {
    store: &'a Store,
    seal: &'a Seal,
    around: HashMap<PathBuf, Option<Site>>,
    of_project: HashMap<String, Option<Site>>,
}

/// A history from Windows can be read in WSL, which has each drive under `/mnt`.
fn on_this_system(given: &str) -> PathBuf {
    let path = with_slashes(given);
    match path
        .split_once(":/")
        .filter(|(drive, _)| drive.len() == 1 && Path::new(&path).is_relative())
    {
        Some((drive, rest)) => format!("/mnt/{}/{rest}", drive.to_lowercase()).into(),
        None => path.into(),
    }
}

impl<'a> Finder<'a> {
    pub fn new(store: &'a Store, seal: &'a Seal) -> Self {
        Finder { store, seal, around: HashMap::default(), of_project: HashMap::default() }
    }

    fn unseal(&self, sealed: Vec<Vec<u8>>) -> Vec<PathBuf> {
        sealed
            .into_iter()
            .filter_map(|it| self.seal.decrypt_text(it))
            .map(|it| on_this_system(&it))
            .collect()
    }

    pub fn folders_of(&mut self, session: &SessionRow) -> Result<Folders> {
        let paths = self.unseal(self.store.folders_of(session.key)?);
        let mut lost = paths.clone();
        lost.retain(|it| !it.to_str().is_some_and(is_home_or_above));
        lost.retain(|it| !it.is_dir() || self.site_around(it).is_none());
        lost.sort();
        Ok(Folders { paths, lost, project: session.project.clone().unwrap_or_default() })
    }

    /// A repository of dotfiles is not the one of all that lies in the home folder.
    fn site_around(&mut self, folder: &Path) -> Option<Site> {
        let find = || {
            let checkout = checkout_around(folder)?.to_owned();
            let repository = common_git_folder(&checkout)?;
            let site = Site { repository, checkout, relative: PathBuf::new(), tie: Tie::Inside };
            (!site.checkout.to_str().is_some_and(is_home_or_above)).then_some(site)
        };
        self.around.entry(folder.to_owned()).or_insert_with(find).clone()
    }

    fn site_named(&mut self, folder: &Path, project: &str) -> Option<Site> {
        self.site_around(folder).filter(|it| repository(&it.checkout).as_deref() == Some(project))
    }

    /// A checkout of the project in which any session has worked.
    fn site_of_project(&mut self, project: &str) -> Result<Option<Site>> {
        if let Some(known) = self.of_project.get(project) {
            return Ok(known.clone());
        }
        let folders = self.unseal(self.store.folders_of_project(project)?);
        let found = folders.iter().find_map(|folder| self.site_named(folder, project));
        self.of_project.insert(project.to_owned(), found.clone());
        Ok(found)
    }

    /// A worktree that is gone can have given its project a name such as `shop-fix`.
    fn site_by_name(&mut self, project: &str, lost: &Path) -> Result<Option<Site>> {
        let starts = project.rmatch_indices(['-', '_', '.']).map(|(end, _)| &project[..end]);
        for name in [project].into_iter().chain(starts).filter(|name| !name.is_empty()) {
            let mut beside = lost.ancestors().map(|folder| folder.join(name));
            let found = self
                .site_of_project(name)?
                .or_else(|| beside.find_map(|it| self.site_named(&it, name)));
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn guess(&mut self, folders: &Folders, lost: &Path) -> Result<Option<Site>> {
        let site = match self.site_around(lost) {
            None => self.site_by_name(&folders.project, lost)?,
            around => around,
        };
        Ok(site.map(|site| Site { tie: Tie::Guessed, ..site }))
    }

    /// A worktree of any name is mostly put beside its repository.
    fn neighbour_with(&mut self, lost: &Path, relative: &Path) -> Option<Site> {
        let entries = lost
            .parent()
            .filter(|_| !lost.exists())?
            .read_dir()
            .ok()?
            .flatten()
            .take(MAX_NEIGHBOURS);
        let having = entries.map(|it| it.path()).filter(|it| it.join(relative).is_file());
        let sites = Vec::from_iter(having.filter_map(|it| self.site_around(&it)));
        let only = sites
            .first()
            .filter(|first| sites.iter().all(|it| it.repository == first.repository))?;
        Some(Site { tie: Tie::Stray, ..only.clone() })
    }

    /// One for each repository in which the session worked.
    pub fn sites_of(&mut self, folders: &Folders) -> Result<Vec<Site>> {
        let mut sites: Vec<Site> = Vec::new();
        for folder in &folders.paths {
            let site = match folders.lost.contains(folder) {
                true => self.guess(folders, folder)?,
                false => self.site_around(folder),
            };
            sites.extend(site.filter(|new| sites.iter().all(|it| it.repository != new.repository)));
        }
        Ok(sites)
    }

    /// A session with no folders ran elsewhere, so its paths mean nothing on this machine.
    pub fn place_of(&mut self, folders: &Folders, given: &str) -> Result<Place> {
        let is_code = edited::kind_of([given]) == Some(Edited::Code);
        let Some(path) = folders.absolute(given) else { return Ok(Place::Unknown) };
        let below = |root: &Path| path.strip_prefix(root).unwrap_or(&path).to_owned();
        let folder = path.parent().unwrap_or(&path);
        let around = self.site_around(folder);
        let is_outside =
            |lost: &Path| around.as_ref().is_none_or(|it| !it.checkout.starts_with(lost));
        let site = match folders.lost.iter().find(|it| path.starts_with(it) && is_outside(it)) {
            Some(lost) => {
                let site =
                    self.guess(folders, lost)?.or_else(|| self.neighbour_with(lost, &below(lost)));
                site.map(|it| Site { relative: below(lost), ..it })
            }
            None if around.is_some() => {
                around.map(|it| Site { relative: below(&it.checkout), ..it })
            }
            None if !is_code => return Ok(Place::Scratch),
            None if folder.is_dir() => None,
            None => {
                self.sites_of(folders)?.into_iter().next().map(|it| Site { tie: Tie::Stray, ..it })
            }
        };
        Ok(site.map_or(Place::Unknown, Place::In))
    }
}

impl Folders {
    fn absolute(&self, given: &str) -> Option<PathBuf> {
        let given = on_this_system(given);
        let mut candidates = self.paths.iter().map(|folder| folder.join(&given));
        let first = candidates.clone().next()?;
        let path = match given.is_absolute() {
            true => first,
            false => candidates.find(|it| it.exists()).unwrap_or(first),
        };
        match path.components().any(|it| it == Component::ParentDir) {
            true => soft_canonicalize::soft_canonicalize(path).ok(),
            false => Some(path.components().collect()),
        }
    }
}

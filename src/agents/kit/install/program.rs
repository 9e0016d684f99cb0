//! Gives the hooks a path to the native program that survives upgrades and the cleaning of caches.
//!
//! Where npm or a Python environment holds the program, that is a copy. Any command of a newer
//! version renews the copy.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::VERSION;
use crate::spool::wake::is_newer;
use crate::system::home::Home;
use crate::system::platform;

/// Beside a copy, this file has its version.
const VERSION_FILE: &str = "hooktel.version";

pub struct Program {
    /// What the hooks run, unless they are a project's.
    pub path: PathBuf,
    source: PathBuf,
    step: Step,
}

enum Step {
    None,
    Copy,
    CopyForAllUsers,
    Link(PathBuf),
}

/// This program's path: the one on the `PATH` if that leads here, since a package manager keeps it
/// across upgrades.
fn own_path() -> io::Result<PathBuf> {
    let own = std::env::current_exe()?.canonicalize()?;
    let leads_here = |path: &PathBuf| path.canonicalize().is_ok_and(|target| target == own);
    let on_path = platform::find_program("hooktel").filter(|path| path.is_absolute());
    Ok(on_path.filter(leads_here).unwrap_or(own))
}

/// Whether a path is in a cache, in an environment or in a folder that is named after a version.
fn may_vanish(program: &Path) -> bool {
    let is_package_folder = |folder: &Path| {
        let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|it| folder.join(it).exists());
        is_environment || folder.ends_with("node_modules") || folder.ends_with("Cellar")
    };
    program.ancestors().skip(1).any(is_package_folder)
}

impl Program {
    /// A project's hooks name no path, so they look for the program in the user's own folder.
    pub fn for_user(home: &Home, has_project_hooks: bool) -> Result<Program> {
        let source = own_path()?;
        let own_program = home.own_program().filter(|path| *path != source);
        let (path, step) = match own_program {
            Some(copy) if may_vanish(&source) => (copy, Step::Copy),
            Some(link) if has_project_hooks || link.symlink_metadata().is_ok() => {
                (source.clone(), Step::Link(link))
            }
            _ => (source.clone(), Step::None),
        };
        Ok(Program { path, source, step })
    }

    /// A program that one user could replace would let that user act as every other.
    pub fn for_all_users() -> Result<Program> {
        let source = own_path()?;
        let (path, step) = match platform::is_system_program(&source) && !may_vanish(&source) {
            true => (source.clone(), Step::None),
            false => (platform::PROGRAM_FOR_ALL_USERS.into(), Step::CopyForAllUsers),
        };
        Ok(Program { path, source, step })
    }

    pub fn note(&self) -> Option<String> {
        let path = self.path.display();
        match self.step {
            Step::Copy => Some(format!(
                "The hooks run a copy of hooktel at {path}, which outlasts this package. After an upgrade, any hooktel command renews it."
            )),
            Step::CopyForAllUsers => Some(format!(
                "The hooks run a copy of hooktel at {path}, which all users can run. Run this command again after an upgrade."
            )),
            Step::None | Step::Link(_) => None,
        }
    }

    pub fn put_in_place(&self) -> Result<()> {
        let done = match &self.step {
            Step::None => Ok(()),
            Step::Copy => copy_with_version(&self.source, &self.path),
            Step::CopyForAllUsers => {
                let copied = platform::create_public_dir(folder_of(&self.path))
                    .and_then(|()| platform::copy_program(&self.source, &self.path));
                let path = self.path.display();
                return copied.with_context(|| format!("cannot write {path}; run this with sudo"));
            }
            Step::Link(link) => link_to(&self.source, link),
        };
        done.context("cannot put hooktel where its hooks look for it")
    }
}

fn folder_of(program: &Path) -> &Path {
    program.parent().unwrap_or(program)
}

fn copy_with_version(source: &Path, copy: &Path) -> io::Result<()> {
    platform::create_private_dir(folder_of(copy))?;
    // A new file would restart the daemon for nothing.
    if copy.is_symlink() || std::fs::read(copy).ok() != Some(std::fs::read(source)?) {
        platform::copy_program(source, copy)?;
    }
    platform::replace_file(&copy.with_file_name(VERSION_FILE), VERSION.as_bytes())
}

fn link_to(source: &Path, link: &Path) -> io::Result<()> {
    // The source may itself be a link to the copy, which a link back would make a loop.
    if !link.is_symlink() && link.canonicalize().ok() == source.canonicalize().ok() {
        return Ok(());
    }
    platform::create_private_dir(folder_of(link))?;
    let _ = std::fs::remove_file(link.with_file_name(VERSION_FILE));
    platform::link_program(source, link)
}

/// Replaces the user's copy if this program is newer. An old hook would start an old daemon, which
/// cannot open a store that this version has migrated.
pub fn renew_copy(home: &Home) -> Result<()> {
    let Some(copy) = home.own_program() else { return Ok(()) };
    let version = std::fs::read_to_string(copy.with_file_name(VERSION_FILE)).unwrap_or_default();
    if is_newer(VERSION, &version) {
        let renewed = copy_with_version(&std::env::current_exe()?, &copy);
        renewed.with_context(|| format!("cannot renew {}", copy.display()))?;
    }
    Ok(())
}

/// Removes a copy or a link that `init` has made, and says whether there was one. A program that
/// the user has put there stays.
pub fn remove_own_program(home: &Home) -> Result<Option<PathBuf>> {
    let Some(program) = home.own_program() else { return Ok(None) };
    let had_version = std::fs::remove_file(program.with_file_name(VERSION_FILE)).is_ok();
    if !had_version && !program.is_symlink() {
        return Ok(None);
    }
    remove_with_folder(&program)
}

pub fn remove_program_for_all_users() -> Result<Option<PathBuf>> {
    remove_with_folder(Path::new(platform::PROGRAM_FOR_ALL_USERS))
}

fn remove_with_folder(program: &Path) -> Result<Option<PathBuf>> {
    if program.symlink_metadata().is_err() {
        return Ok(None);
    }
    std::fs::remove_file(program)
        .with_context(|| format!("cannot remove {}", program.display()))?;
    // This fails for a folder that holds anything else.
    let _ = std::fs::remove_dir(folder_of(program));
    Ok(Some(program.to_owned()))
}

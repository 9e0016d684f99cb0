//! Decides which of a project's hooks `uninstall` removes. What Git tracks goes only on request.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::agents::kit::install::{Places, Plan, Recipe, Scope};

/// A file whose hooks stay.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct KeptHooks {
    file: PathBuf,
    scope_flag: &'static str,
}

impl KeptHooks {
    pub fn note(&self) -> String {
        format!(
            "{} keeps its hooks, since others may share them. To remove them, run `hooktel uninstall --scope {}` in that project.",
            self.file.display(),
            self.scope_flag
        )
    }
}

#[derive(PartialEq)]
enum Tracking {
    Tracked,
    Untracked,
    /// Git is missing, or refuses to work in the checkout.
    Unknown,
}

/// Whether `init` has put hooks in a file of this project.
pub fn has_edited_project(recipe: &Recipe, places: &Places, plan: &Plan) -> bool {
    let file = |scope| (recipe.hooks_file)(places, scope);
    let project_files = [Scope::Project, Scope::Local].map(file);
    project_files.iter().any(|it| *it != file(Scope::User) && plan.has_edited(it))
}

/// The local file is meant for one person, but `git add -A` can check it in.
pub fn undo_local_hooks(
    recipe: &Recipe,
    places: &Places,
    plan: &mut Plan,
) -> Result<Option<KeptHooks>> {
    if recipe.is_checked_in(places, Scope::Local) {
        return Ok(None);
    }
    let file = (recipe.hooks_file)(places, Scope::Local);
    let is_users_file = file == (recipe.hooks_file)(places, Scope::User);
    if !is_users_file && tracking_of(&file, places) == Tracking::Tracked {
        let kept = has_hooks(recipe, places, &file);
        return Ok(kept.then_some(KeptHooks { file, scope_flag: "local" }));
    }
    (recipe.remove_hooks)(places, Scope::Local, plan)?;
    Ok(None)
}

/// Removes the hooks of the project that the user is in, if they added them and nobody has them yet.
pub fn undo_unshared_project_hooks(
    recipe: &Recipe,
    places: &Places,
    here: &Places,
    plan: &mut Plan,
) -> Result<Option<KeptHooks>> {
    let file = (recipe.hooks_file)(places, Scope::Project);
    if !has_hooks(recipe, places, &file) || !recipe.is_checked_in(places, Scope::Project) {
        return Ok(None);
    }
    let is_own_work = places.project == here.project && plan.has_edited(&file);
    if !is_own_work || tracking_of(&file, places) != Tracking::Untracked {
        return Ok(Some(KeptHooks { file, scope_flag: "project" }));
    }
    (recipe.remove_hooks)(places, Scope::Project, plan)?;
    Ok(None)
}

/// Undoes the one scope that was asked for.
pub fn undo_scope(recipe: &Recipe, scope: Scope, plan: &mut Plan) -> Result<Option<KeptHooks>> {
    let places = recipe.places()?;
    let file = (recipe.hooks_file)(&places, scope);
    // In the home folder, a project's file can be the user's own, which belongs to another scope.
    if file == (recipe.hooks_file)(&places, Scope::User) {
        return Ok(None);
    }
    let takes_projects_file = scope == Scope::Local && recipe.is_checked_in(&places, scope);
    if takes_projects_file && tracking_of(&file, &places) != Tracking::Untracked {
        return Ok(Some(KeptHooks { file, scope_flag: "project" }));
    }
    (recipe.remove_hooks)(&places, scope, plan)?;
    Ok(None)
}

fn has_hooks(recipe: &Recipe, places: &Places, file: &Path) -> bool {
    (recipe.inspect)(places).hooks.iter().any(|hook| hook.file == file)
}

fn tracking_of(file: &Path, places: &Places) -> Tracking {
    let git_folder = places.project.join(".git");
    let has_index = git_folder.is_file() || git_folder.join("index").exists();
    if !file.exists() || !has_index {
        return Tracking::Untracked;
    }
    let mut git = Command::new("git");
    git.args(["ls-files", "--error-unmatch"]).arg(file).current_dir(&places.project);
    git.stdout(Stdio::null()).stderr(Stdio::null());
    match git.status().ok().and_then(|status| status.code()) {
        Some(0) => Tracking::Tracked,
        Some(1) => Tracking::Untracked,
        _ => Tracking::Unknown,
    }
}

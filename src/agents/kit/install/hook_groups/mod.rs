//! Handles a settings format that several agents use: a JSON object `hooks` with a list for each
//! event, which holds handlers or groups of them.

mod handlers;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

pub use handlers::{Found, Layout, Style, input_value, remove_member};

use super::{
    Dialect, Fault, Guard, Inspection, Installed, Options, Places, Plan, Recipe, Scope,
    StrictVersions, dialect,
};
use crate::system::config::file;
use crate::system::platform;

/// One agent's use of the format.
pub struct HookGroups {
    /// The agent's value of `--agent`, its name for people, and its program.
    pub flag: &'static str,
    pub title: &'static str,
    pub program: &'static str,
    pub recipe: &'static Recipe,
    pub style: Style,
    /// The types of record whose events the agent has another name for, each with that name.
    pub own_names: &'static [(&'static str, &'static str)],
    pub dialect: Dialect,
}

impl HookGroups {
    pub fn install(&self, places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
        let words = self.recipe.hook_words(self.flag, places, options);
        let command = platform::quote(&words)?;
        let style = match self.recipe.is_checked_in(places, options.scope) {
            true => Style { guard: Guard::Portable, keeps_old_guard: false, ..self.style },
            false => self.style,
        };
        let file = (self.recipe.hooks_file)(places, options.scope);
        let version = options.agent_version.as_deref();
        let events = &self.recipe.events;
        let wanted = events.of_version(version).into_iter().map(|event| self.own_name(event));
        let wanted = Vec::from_iter(wanted);
        let layout = self.style.layout;
        let mut wrapped = Vec::new();
        plan.edit_json(&file, |settings, _| {
            wrapped = handlers::wrapped(settings, layout);
            handlers::remove_from(settings, layout, |event| events.is_refused(event, version));
            handlers::register(settings, style, &wanted, &command)
        })?;
        plan.notes.extend(self.note_on_version(options));
        if let Some(cause) = self.dialect.why_unusable(plan.text_of(&file), &file) {
            plan.note(format!("{cause}, so no hook will run. Save the file without it."));
        }
        if !wrapped.is_empty() {
            plan.note(format!(
                "A command of yours in {} also runs `hooktel hook`, so {} would be captured twice. Take it out of yours.",
                file.display(),
                wrapped.join(", ")
            ));
        }
        if !style.keeps_old_guard && style.guard != Guard::Portable {
            self.guard_other_copies(places, &command, plan)?;
        }
        let has_same_route = |other: &Installed| scope_flag(&other.words()) == scope_flag(&words);
        let installed = (self.recipe.inspect)(places).hooks;
        let mut others = installed.iter().filter(|hook| hook.file != file && hook.words() != words);
        if let Some(other) = others.find(|other| has_same_route(other)) {
            plan.note(format!(
                "{} also runs a hooktel hook, so events would be captured twice. Remove one.",
                other.file.display()
            ));
        }
        Ok(())
    }

    pub fn uninstall(&self, places: &Places, scope: Scope, plan: &mut Plan) -> Result<()> {
        plan.undo_json(&(self.recipe.hooks_file)(places, scope), |settings, _| {
            handlers::remove_from(settings, self.style.layout, |_| true);
            Ok(())
        })
    }

    /// A file's settings, or null if there are none to read. What keeps our hooks in it from
    /// running is noted.
    pub fn read(&self, path: &Path, inspection: &mut Inspection) -> Value {
        let text = inspection.unless_broken(file::read(path)).unwrap_or_default();
        let parsed =
            dialect::parse(file::without_bom(&text), path).map(|root| root.to_serde_value());
        let settings = inspection.unless_broken(parsed).unwrap_or_default();
        if !self.find(&settings, path, Scope::User).is_empty()
            && let Some(cause) = self.dialect.why_unusable(&text, path)
        {
            inspection.obstacles.push(Fault::new(cause, "save the file as plain JSON, without it"));
        }
        settings
    }

    /// Our handlers in a file's settings, each under the type of the records that it gives.
    pub fn find(&self, settings: &Value, file: &Path, scope: Scope) -> Vec<Found> {
        let mut found = handlers::find(settings, self.style.layout, file, scope);
        for Found { hook, .. } in &mut found {
            if let Some((event_type, _)) = self.own_names.iter().find(|(_, own)| *own == hook.event)
            {
                hook.event = event_type.to_string();
            }
        }
        found
    }

    /// Notes our hooks in the files of all scopes. Gives each file with its settings, the user's
    /// first and the administrator's last.
    pub fn inspect(&self, places: &Places, inspection: &mut Inspection) -> Vec<(PathBuf, Value)> {
        let mut files: Vec<(PathBuf, Value)> = Vec::new();
        for scope in Scope::ALL {
            let file = (self.recipe.hooks_file)(places, scope);
            if files.iter().all(|(known, _)| *known != file) {
                let settings = self.read(&file, inspection);
                let found = self.find(&settings, &file, scope);
                inspection.hooks.extend(found.into_iter().map(|found| found.hook));
                files.push((file, settings));
            }
        }
        files
    }

    fn own_name(&self, event_type: &'static str) -> &'static str {
        let known = self.own_names.iter().find(|(known, _)| *known == event_type);
        known.map_or(event_type, |(_, own)| own)
    }

    /// An agent runs a command once however many of its files name it, but only if the text is the
    /// same in each. So the guard goes on every copy at once, in every project that `init` knows.
    fn guard_other_copies(&self, here: &Places, command: &str, plan: &mut Plan) -> Result<()> {
        let mut files = BTreeSet::new();
        for places in plan.places_of(self.flag).iter().chain([here]) {
            let own_scopes = [Scope::User, Scope::Project, Scope::Local];
            let own_files = own_scopes.map(|scope| (self.recipe.hooks_file)(places, scope));
            for hook in (self.recipe.inspect)(places).hooks {
                if hook.guard != self.style.guard
                    && hook.command == command
                    && own_files.contains(&hook.file)
                {
                    files.insert(hook.file);
                }
            }
        }
        for file in files {
            plan.edit_json(&file, |settings, _| {
                handlers::renew_guards(settings, self.style, command);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Tells the user what an old version costs, or could.
    fn note_on_version(&self, options: &Options) -> Option<String> {
        let HookGroups { title, program, .. } = self;
        let events = &self.recipe.events;
        let StrictVersions { tolerant_from, .. } = events.strict_versions.as_ref()?;
        let version = options.agent_version.as_deref();
        let left_out = events.all.len() - events.of_version(version).len();
        let harm = "ignores a settings file that names an event which it does not know";
        match version {
            Some(version) if left_out > 0 => Some(format!(
                "{title} {version} {harm}, so {left_out} newer events were left out. Run `hooktel init` again after you upgrade it."
            )),
            _ if matches!(options.scope, Scope::Project | Scope::Managed) => Some(format!(
                "Everyone who uses these settings needs {title} {tolerant_from} or later. An older one {harm}."
            )),
            None => Some(format!(
                "The version of {title} is not known here. One before {tolerant_from} {harm}; for that, run `hooktel init` with `{program}` on the PATH."
            )),
            Some(_) => None,
        }
    }
}

fn scope_flag(words: &[String]) -> Option<String> {
    words.iter().skip_while(|word| *word != "--scope").nth(1).cloned()
}

//! Decides from a session's folders whether the config's `[capture]` table leaves it out.
//!
//! `exclude` applies to every folder that a session works in. `only` applies to the folder in which
//! it begins, so that a step into `/tmp` does not end the capture of a wanted session.

mod folder;
mod links;
mod pattern;

use std::path::PathBuf;

use anyhow::Result;

pub use folder::{Folder, Folders};

use crate::model::record::EventId;
use crate::store::{Placement, RuleId, Store};
use crate::system::config::{Capture, FolderPattern};
use crate::system::home::Home;
use crate::system::platform;
use pattern::Matcher;

struct Rule {
    id: RuleId,
    matcher: Matcher,
}

pub struct Rules {
    exclusions: Vec<Rule>,
    only: Vec<Rule>,
}

fn rule_id(parts: &[&str]) -> RuleId {
    RuleId(EventId::derived(parts).head())
}

/// Stands for the list `only` as a whole: it is empty, or none of its patterns fits.
fn whole_list_id() -> RuleId {
    rule_id(&["only"])
}

impl Rules {
    /// `~` stands for the home folder of whoever started this process, and for the account's own.
    pub fn new(capture: &Capture, home: &Home) -> Rules {
        let homes = [home.user_home.clone(), platform::user_home()];
        Rules::for_homes(capture, &Vec::from_iter(homes.into_iter().flatten()))
    }

    fn for_homes(capture: &Capture, homes: &[PathBuf]) -> Rules {
        let rule = |key, pattern: &FolderPattern| Rule {
            id: rule_id(&[key, pattern.as_str()]),
            matcher: Matcher::new(pattern, homes),
        };
        let mut rules = Rules {
            exclusions: capture.exclude.iter().map(|pattern| rule("exclude", pattern)).collect(),
            only: capture.only.iter().map(|pattern| rule("only", pattern)).collect(),
        };
        rules.follow_links();
        rules
    }

    /// Looks the links up anew. A link inside a folder can keep more out, but lets no more in.
    pub fn follow_links(&mut self) {
        for exclusion in &mut self.exclusions {
            exclusion.matcher.follow_links_to_and_in_starts();
        }
        for wanted in &mut self.only {
            wanted.matcher.follow_links_to_starts();
        }
    }

    pub fn are_set(&self) -> bool {
        !self.exclusions.is_empty() || self.allows_only_some()
    }

    pub fn allows_only_some(&self) -> bool {
        !self.only.is_empty()
    }

    /// A placement holds as long as its pattern stays. A later hook cannot say where its session
    /// began, so one that began outside `only` stays out even if that list grows.
    pub fn upholds(&self, earlier: Placement) -> bool {
        let has = |rules: &[Rule], id| rules.iter().any(|rule| rule.id == id);
        match earlier {
            Placement::Kept(id) => self.only.is_empty() || has(&self.only, id),
            _ if Rules::began_outside_only(earlier) => self.allows_only_some(),
            Placement::LeftOut(id) => has(&self.exclusions, id),
        }
    }

    pub fn began_outside_only(placement: Placement) -> bool {
        placement == Placement::LeftOut(whole_list_id())
    }

    /// Judges a session by the folders of which it is known that it has just begun there.
    pub fn place_new(&self, folders: &[Folder]) -> Placement {
        let by_only = match self.only.iter().find(|rule| rule.matcher.covers_any(folders)) {
            Some(rule) => Placement::Kept(rule.id),
            None if self.allows_only_some() => Placement::LeftOut(whole_list_id()),
            None => Placement::Kept(whole_list_id()),
        };
        self.exclusion_of(folders).unwrap_or(by_only)
    }

    /// Judges a session by the folders that it has come to since it was placed.
    pub fn place_again(&self, earlier: Placement, folders: &[Folder]) -> Placement {
        match earlier {
            Placement::Kept(_) => self.exclusion_of(folders).unwrap_or(earlier),
            Placement::LeftOut(_) => earlier,
        }
    }

    /// Judges a session by the working folders that its history names, in their order. A history
    /// that names none may be of any folder.
    pub fn leave_out(
        &self,
        store: &Store,
        session_id: &str,
        paths: &[String],
        known: &mut Folders,
    ) -> Result<bool> {
        if !self.are_set() {
            return Ok(false);
        }
        // The hooks may have seen a worktree or a link that is gone by now.
        let live = store.placement(session_id)?.filter(|it| self.upholds(*it));
        // Unlike a hook, a history says where its session began.
        let live = live.filter(|placement| !Rules::began_outside_only(*placement));
        let folders: Vec<Folder> = paths.iter().filter_map(|it| known.on_disk(it)).collect();
        let at_start = live.or_else(|| Some(self.place_new(folders.get(..1)?)));
        let at_end = at_start.map(|placement| self.place_again(placement, &folders));
        Ok(!at_end.is_some_and(Placement::is_kept))
    }

    fn exclusion_of(&self, folders: &[Folder]) -> Option<Placement> {
        let excluding = self.exclusions.iter().find(|rule| rule.matcher.covers_any(folders))?;
        Some(Placement::LeftOut(excluding.id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keeps(config: &str, home: &str, folder: &str) -> bool {
        let rules = Rules::for_homes(&toml::from_str(config).unwrap(), &[home.into()]);
        let folder = Folders::default().on_disk(folder).unwrap();
        rules.place_new(&[folder]).is_kept()
    }

    #[test]
    fn a_pattern_covers_its_folders_and_all_below_them() {
        for pattern in
            ["~/clients/**", "~/clients", "~/clients/", "**/clients", "/h*/*/cl{i,j}ents"]
        {
            let config = format!("exclude = ['{pattern}']");
            let keeps =
                |folder: &str| keeps(&config, "/home/[pat]", &format!("/home/[pat]/{folder}"));
            for inside in ["clients", "clients/", "clients/acme/.src/a", "work/../clients/./acme"] {
                assert!(!keeps(inside), "{pattern} {inside}");
            }
            for outside in ["", "clients-old", "work/my-clients", "clients/../work"] {
                assert!(keeps(outside), "{pattern} {outside}");
            }
        }
        assert!(!keeps("exclude = ['/']", "/home/pat", "/srv/app"));
        assert!(!keeps("exclude = ['**']", "/home/pat", "/srv/app"));
        assert!(!keeps("exclude = ['**/acme']", "/home/pat", r"C:\work\acme\src"));
    }

    #[test]
    fn an_exclusion_beats_only() {
        let config = "only = ['~/work', '/srv/*']\nexclude = ['~/work/acme']";
        let kept = ["/home/pat/work/shop", "/home/pat/work/acme", "/srv/app/a", "/tmp"]
            .map(|folder| keeps(config, "/home/pat", folder));
        assert_eq!(kept, [true, false, true, false]);
    }

    #[test]
    fn links_and_worktrees_lead_to_the_same_answer() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for folder in ["disk/acme/.git/worktrees/1", "home/trees/1/src", "disk/shop"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        std::os::unix::fs::symlink(at("disk"), at("home/clients")).unwrap();
        std::os::unix::fs::symlink(at("disk/acme"), at("home/shortcut")).unwrap();
        let pointer = format!("gitdir: {}\n", at("disk/acme/.git/worktrees/1").display());
        std::fs::write(at("home/trees/1/.git"), pointer).unwrap();

        let home = at("home");
        let config = "exclude = ['~/clients/a*']";
        let kept = ["disk/acme", "home/shortcut", "home/trees/1/src", "disk/shop"]
            .map(|folder| keeps(config, home.to_str().unwrap(), at(folder).to_str().unwrap()));
        assert_eq!(kept, [false, false, false, true]);
    }
}

//! Finds the uses of Git that rewrite a remote, throw work away or get round the checks.

use super::arguments::Arguments;
use super::places::Places;
use crate::enrich::shell::programs::{Program, listed};
use crate::enrich::shell::variables::Variables;
use crate::model::record::Risk;

/// The subcommands that run a hook which can stop them.
const CHECKED: &str = "commit push merge pull rebase am";
/// The variables that switch hooks off, each with the value that does so.
const HOOK_SWITCHES: &[(&str, &str)] = &[
    ("HUSKY", "0"),
    ("HUSKY_SKIP_HOOKS", "1"),
    ("LEFTHOOK", "0"),
    ("LEFTHOOK", "false"),
    ("OVERCOMMIT_DISABLE", "1"),
    ("SKIP_SIMPLE_GIT_HOOKS", "1"),
];
/// These name the hooks to leave out.
const HOOK_LISTS: &[&str] = &["SKIP", "LEFTHOOK_EXCLUDE"];

/// A run of Git.
struct Git<'a> {
    /// The options before the subcommand.
    own_options: &'a [String],
    subcommand: &'a str,
    arguments: Arguments<'a>,
}

/// What a command has done so far that bears on its next run of Git.
pub struct Repository {
    has_stash: bool,
    has_hooks_off: bool,
}

impl Repository {
    pub fn new(variables: &Variables) -> Repository {
        Repository { has_stash: false, has_hooks_off: switch_hooks_off(variables) }
    }

    /// Takes the command's next program, and gives its risks.
    pub fn follow(&mut self, program: &Program, places: &Places) -> Vec<Risk> {
        if merges_past_checks(program) {
            return vec![Risk::SkipChecks];
        }
        let Some(git) = Git::of(program).filter(|git| !git.is_dry_run()) else { return Vec::new() };
        self.has_stash |= git.stashes();
        let is_saved = self.has_stash && listed("reset checkout restore switch", git.subcommand);
        let discards = git.discards_work(places) && !is_saved && !places.is_temporary(git.folder());
        let skips = listed(CHECKED, git.subcommand) && (self.has_hooks_off || git.skips_hooks());
        let found = [
            git.forces_push().then_some(Risk::ForcePush),
            discards.then_some(Risk::DiscardWork),
            skips.then_some(Risk::SkipChecks),
        ];
        found.into_iter().flatten().collect()
    }
}

fn switch_hooks_off(variables: &Variables) -> bool {
    let is_set = |(name, off): &(&str, &str)| variables.values_of(name).any(|it| it == *off);
    let names_hooks = |name: &&str| variables.values_of(name).any(|it| !it.is_empty());
    HOOK_SWITCHES.iter().any(is_set) || HOOK_LISTS.iter().any(names_hooks)
}

fn merges_past_checks(program: &Program) -> bool {
    let has = |wanted: &str| program.arguments.iter().any(|word| word == wanted);
    program.family == "gh" && has("pr") && has("merge") && has("--admin")
}

fn valued_options(subcommand: &str) -> &'static str {
    match subcommand {
        "commit" => "-m -F -C -c -t --message --file --author --date --trailer",
        "merge" | "stash" => "-m --message",
        "push" => "-o --push-option --repo",
        "checkout" | "switch" => "-b -B -c -C --orphan",
        "restore" => "-s --source",
        "clean" => "-e --exclude",
        _ => "",
    }
}

/// A branch's name can have dots too, but as a rule it ends in a number then.
fn looks_like_path(operand: &str) -> bool {
    let extension = operand.rsplit_once('.').map_or("", |(_, extension)| extension);
    let has_extension =
        (2..=5).contains(&extension.len()) && extension.chars().all(char::is_alphabetic);
    has_extension || operand.starts_with('.') || operand.ends_with(['/', '*'])
}

impl<'a> Git<'a> {
    fn of(program: &'a Program) -> Option<Git<'a>> {
        let subcommand = program.subcommand.as_deref().filter(|_| program.family == "git")?;
        let at = program.arguments.iter().position(|word| word == subcommand)?;
        let arguments = Arguments::posix(&program.arguments[at + 1..], valued_options(subcommand));
        Some(Git { own_options: &program.arguments[..at], subcommand, arguments })
    }

    fn folder(&self) -> &str {
        self.own_options.windows(2).find(|pair| pair[0] == "-C").map_or(".", |pair| &pair[1])
    }

    fn has(&self, options: &str) -> bool {
        self.arguments.has_any(options)
    }

    fn is_dry_run(&self) -> bool {
        self.has("--dry-run --help -h") || listed("push clean", self.subcommand) && self.has("-n")
    }

    /// It puts all changes aside, and not only those of some paths.
    fn stashes(&self) -> bool {
        self.subcommand == "stash" && matches!(self.arguments.operands[..], [] | ["push"])
    }

    fn forces_push(&self) -> bool {
        let forces_branch = self.arguments.operands.iter().any(|it| it.starts_with('+'));
        self.subcommand == "push"
            && (self.has("-f --force --force-with-lease --mirror") || forces_branch)
    }

    fn discards_work(&self, places: &Places) -> bool {
        let operands = &self.arguments.operands;
        let action = operands.first().copied().unwrap_or_default();
        let is_forced = self.has("-f --force");
        match self.subcommand {
            "reset" => self.has("--hard"),
            // Choosing a side of a conflict loses nothing.
            "checkout" | "restore" if self.has("--ours --theirs") => false,
            "checkout" => is_forced || self.checks_out_paths(),
            "restore" => !self.has("-S --staged") || self.has("-W --worktree"),
            "switch" => is_forced || self.has("--discard-changes"),
            "clean" => {
                is_forced
                    && (operands.is_empty() || !operands.iter().all(|it| places.is_disposable(it)))
            }
            "stash" => listed("drop clear", action),
            "branch" => self.has("-D") || is_forced && self.has("-d --delete"),
            "worktree" => {
                action == "remove"
                    && is_forced
                    && !operands[1..].iter().all(|it| places.is_temporary(it))
            }
            _ => false,
        }
    }

    fn checks_out_paths(&self) -> bool {
        match self.arguments.operands[..] {
            _ if self.has("-b -B --orphan -t --track --detach") => false,
            [] => false,
            [only] => self.arguments.has_separator || looks_like_path(only),
            [..] => true,
        }
    }

    fn skips_hooks(&self) -> bool {
        let empties_hooks = |option: &String| {
            let setting = option.to_lowercase();
            matches!(setting.strip_prefix("core.hookspath="), Some("" | "/dev/null" | "nul"))
        };
        self.has("--no-verify")
            || self.subcommand == "commit" && self.has("-n")
            || self.own_options.iter().any(empties_hooks)
    }
}

//! Finds the deletion of a whole folder that may hold somebody's work.

use super::arguments::{Arguments, is_one_of};
use super::places::Places;
use crate::enrich::shell::joints::Joint;
use crate::enrich::shell::programs::{Program, listed};

/// A name with one of these is a file's, whatever options it is deleted with.
const FILE_EXTENSIONS: &str =
    "json jsonl log txt md lock yaml yml toml xml html csv png zip tgz gz out bak";
const POWERSHELL_VALUED: &str = "-erroraction -ea -include -exclude -filter";

pub fn deletes_work(program: &Program, previous: Option<&Program>, places: &Places) -> bool {
    if program.family == "find" {
        return find_deletes(&program.arguments) && finds_work(&program.arguments, places);
    }
    let Some(targets) = recursive_targets(program) else { return false };
    let feeder = previous.filter(|it| it.joint == Joint::Pipe);
    match feeder {
        Some(feeder) if targets.iter().all(|target| *target == "{}") => lists_work(feeder, places),
        _ => targets.iter().any(|target| may_hold_work(target, places)),
    }
}

/// What a program deletes with all that is inside it. It is `None` for any other program.
fn recursive_targets(program: &Program) -> Option<Vec<&str>> {
    if program.family == "rimraf" {
        return Some(Arguments::posix(&program.arguments, "").operands);
    }
    if !is_one_of(program, "rm remove-item ri rd rmdir del erase") {
        return None;
    }
    let windows = Arguments::windows(&program.arguments, POWERSHELL_VALUED);
    if windows.has_any("-whatif --help") {
        return None;
    }
    // PowerShell calls `Remove-Item` by this name too, and its options are longer words.
    let is_cmdlet_option =
        |word: &String| word.len() > 5 && word.starts_with('-') && !word.starts_with("--");
    if program.family == "rm" && !program.arguments.iter().any(is_cmdlet_option) {
        let posix = Arguments::posix(&program.arguments, "");
        return posix.has_any("-r -R --recursive").then_some(posix.operands);
    }
    windows.has_any("-recurse -rec -r /s").then_some(windows.operands)
}

fn may_hold_work(path: &str, places: &Places) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    !listed(FILE_EXTENSIONS, extension) && !places.is_disposable(path)
}

/// Whether the paths that a program pipes into a deletion may hold work.
fn lists_work(feeder: &Program, places: &Places) -> bool {
    if feeder.family == "find" {
        return finds_work(&feeder.arguments, places);
    }
    let named = Arguments::windows(&feeder.arguments, "").operands;
    !named.iter().any(|path| places.is_disposable(path)) && !places.is_temporary(".")
}

/// With a test of names or types, `-delete` takes chosen files and no whole folder.
fn find_deletes(arguments: &[String]) -> bool {
    let has = |wanted: &str| arguments.iter().any(|word| listed(wanted, word));
    let runs_rm = |words: &[String]| {
        words[0] == "rm" && Arguments::posix(&words[1..], "").has_any("-r -R --recursive")
    };
    has("-delete") && !has("-name -iname -path -regex -empty") || arguments.windows(2).any(runs_rm)
}

fn finds_work(arguments: &[String], places: &Places) -> bool {
    let mut roots =
        arguments.iter().take_while(|word| !word.starts_with(['-', '(', '!'])).peekable();
    let is_in_work = match roots.peek() {
        Some(_) => roots.any(|root| !places.is_disposable(root)),
        None => !places.is_disposable("."),
    };
    let tests = arguments.windows(2).filter(|pair| listed("-name -iname", &pair[0]));
    let names = Vec::from_iter(tests.map(|pair| &pair[1]));
    is_in_work && (names.is_empty() || names.iter().any(|name| may_hold_work(name, places)))
}

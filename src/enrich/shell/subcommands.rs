//! Says which of a compound command's subcommands tells best what it does.

use super::Program;
use super::programs::listed;

/// Subcommands that only look.
const LOOKING: &str = "status diff log show branch remote rev-parse rev-list ls-files ls-remote \
    describe blame grep version info list ls ps images view get logs auth config";
/// Subcommands that get things ready for another.
const PREPARING: &str = "add rm mv stash fetch checkout switch restore reset init clean install \
    ci i sync update fmt format mod generate login stop down";

/// The later a purpose, the more it says of the whole command.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Look,
    Prepare,
    Act,
    Commit,
}

fn purpose_of(subcommand: &str) -> Purpose {
    match subcommand {
        "commit" => Purpose::Commit,
        word if listed(LOOKING, word) => Purpose::Look,
        word if listed(PREPARING, word) => Purpose::Prepare,
        _ => Purpose::Act,
    }
}

/// Of all the runs of one program, the first whose subcommand says the most.
pub fn most_telling<'a>(first: &'a Program, all: &'a [Program]) -> &'a Program {
    let is_same_program =
        |other: &&Program| other.family == first.family && other.substituted == first.substituted;
    let runs = all.iter().filter(is_same_program);
    runs.rev().max_by_key(|run| run.subcommand.as_deref().map(purpose_of)).unwrap_or(first)
}

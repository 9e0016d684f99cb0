//! Finds what is risky about a command, from the programs that it runs. Text that only mentions a
//! command, such as a commit's message, is no program.

mod arguments;
mod deletion;
mod downloads;
mod git;
mod places;
mod secret_files;

use std::collections::BTreeSet;

use super::programs::Program;
use super::variables::Variables;
use crate::model::record::Risk;
use git::Repository;
use places::Places;
pub use secret_files::holds_secrets;

/// `programs` are those of `command`, in source order. A command can have tens of thousands, so no
/// rule goes through the others again for each of them.
pub fn find(command: &str, programs: &[Program], variables: &Variables) -> BTreeSet<Risk> {
    let mut risks = BTreeSet::new();
    let mut places = Places::new(variables);
    let mut repository = Repository::new(variables);
    let mut previous = None;
    for program in programs {
        places.follow(program);
        risks.extend(repository.follow(program, &places));
        if deletion::deletes_work(program, previous, &places) {
            risks.insert(Risk::RecursiveDelete);
        }
        previous = Some(program);
    }
    if secret_files::shows_one(programs) {
        risks.insert(Risk::SecretFile);
    }
    if downloads::runs_one(command, programs) {
        risks.insert(Risk::PipeToShell);
    }
    risks
}

#[cfg(test)]
mod tests;

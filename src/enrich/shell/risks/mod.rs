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
use places::Places;
pub use secret_files::holds_secrets;

/// `programs` are those of `command`, in source order.
pub fn find(command: &str, programs: &[Program], variables: &Variables) -> BTreeSet<Risk> {
    let mut risks = BTreeSet::new();
    let mut places = Places::new(variables);
    for (at, program) in programs.iter().enumerate() {
        let earlier = &programs[..at];
        places.follow(program);
        risks.extend(git::risks(program, earlier, variables, &places));
        if deletion::deletes_work(program, earlier, &places) {
            risks.insert(Risk::RecursiveDelete);
        }
        if secret_files::is_read_by(program, earlier) && !secret_files::is_masked(&programs[at..]) {
            risks.insert(Risk::SecretFile);
        }
    }
    if downloads::runs_one(command, programs) {
        risks.insert(Risk::PipeToShell);
    }
    risks
}

#[cfg(test)]
mod tests;

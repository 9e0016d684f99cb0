//! Runs the commands that answer questions about stored records.

mod anatomy;
mod budget;
mod code;
mod compare;
mod context;
mod explanation;
mod figures;
mod findings;
mod permissions;
mod report;
mod search;
mod sessions;
mod show;
mod unused;

pub use budget::Budget;
pub use compare::{Compare, Mark};
pub use findings::{Findings, amount};
pub use permissions::Permissions;
pub use report::Report;
pub use search::Search;
pub use sessions::{Sessions, describe_wait};
pub use show::Show;
pub use unused::Unused;

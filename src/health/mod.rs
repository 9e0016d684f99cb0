//! Collects a receipt at each boundary, and gives the verdict that follows from them.
//!
//! A receipt says what was seen and what that does not prove. Whatever was not seen is `unproven`,
//! never passed.

mod agent_version;
pub mod audit;
mod canary;
mod checks;
mod configuration;
mod coverage;
mod delivery;
pub mod doctor;
pub mod exporters;
pub mod glance;
pub mod headline;
mod keeping;
pub mod manifest;
pub mod outcome;
pub mod problems;
mod process;
mod read_back;
mod settings_hash;
mod setup;
mod sharing;
pub mod status;
pub mod understanding;
pub mod verdict;

pub use agent_version::{installed_version, last_used_version};
pub use keeping::{LAST_RECEIPTS, keep_by};
pub use setup::Setup;

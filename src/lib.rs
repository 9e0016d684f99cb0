//! hooktel shows what coding agents do, and what to change.
//!
//! This crate is the `hooktel` program. Its interface is the command line, the config and the HTTP
//! routes.

#![cfg_attr(not(test), warn(clippy::too_many_lines))]

mod agents;
mod cli;
mod daemon;
mod enrich;
#[cfg(fuzzing)]
pub mod fuzzing;
mod health;
mod insight;
mod mcp;
mod model;
mod otlp;
mod server;
mod spool;
mod store;
mod system;

use std::process::ExitCode;

use system::platform;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs the program with the process's arguments.
pub fn run() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    platform::prepare_process();
    let hook = spool::hook::Invocation::parse(&arguments);
    // A hook looks up nothing but a home that it is not told.
    if hook.is_none() || std::env::var_os("HOME").is_none_or(|home| home.is_empty()) {
        platform::use_built_in_lookups();
    }
    match hook {
        Some(hook) => {
            std::panic::set_hook(Box::new(|_| {}));
            let _ = std::panic::catch_unwind(|| hook.run(&agents::wanted_variables()));
            ExitCode::SUCCESS
        }
        None => cli::run(),
    }
}

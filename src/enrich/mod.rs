//! Works out what an event means: it parses commands, redacts, classifies and settles.

pub mod cache;
pub mod classify;
pub mod json;
pub mod lines;
mod memo;
pub mod redact;
pub mod session;
pub mod shell;

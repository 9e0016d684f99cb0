//! Implements the capabilities on Linux, macOS and other Unix systems.

mod channels;
mod desktop;
mod files;
mod folders;
mod memory;
mod process;
mod programs;
mod sharing;
mod shell;

pub use channels::*;
pub use desktop::*;
pub use files::*;
pub use folders::*;
pub use memory::*;
pub use process::*;
pub use programs::*;
pub use sharing::*;
pub use shell::*;

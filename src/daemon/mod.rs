//! This is the daemon. One thread writes the store, and one async runtime does everything else.
//!
//! Every change reaches the store as a message to that thread, and is answered only once it is
//! committed.

mod admission;
mod ageing;
mod background;
mod forget;
pub mod import;
mod intake;
mod lifetime;
mod live_session;
mod log;
mod messages;
mod native;
mod notifications;
mod own_files;
mod pipeline;
mod requests;
mod retention;
mod sessions;
mod settings;
mod setup_memory;
mod setups;
mod shared;
mod unplaced;
mod writer_loop;

pub use lifetime::serve;

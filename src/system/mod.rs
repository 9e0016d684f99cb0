//! Gives the rest of the program its machine: the platform, the home folder and the config.

pub mod checkouts;
pub mod config;
pub mod home;
pub mod platform;
pub mod queue;
pub mod seal;
pub mod workers;

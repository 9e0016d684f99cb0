//! Offers what every agent needs: reading its history, editing its settings, and listing its set-up.

pub mod history;
pub mod hooks;
pub mod install;
pub mod inventory;
pub mod shapes;
pub mod status;

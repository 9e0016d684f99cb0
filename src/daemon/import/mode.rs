//! Says how far an import goes, which depends on who has started it.

use anyhow::Result;

use crate::model::record::time::{self, Nanos};
use crate::store::Store;
use crate::system::config::Config;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Asked,
    /// It adds only what is within the store's limits, or all that retention removes would come
    /// back. In a database that has changed, it passes over the sessions that are at rest.
    Automatic,
}

impl Mode {
    /// The time up to which no record is added.
    pub fn floor(self, store: &Store, config: &Config) -> Result<Option<Nanos>> {
        let too_old = config.store.max_age.map(|age| time::now().saturating_sub(time::span(age)));
        Ok(store.removed_up_to()?.max(too_old).filter(|_| self == Mode::Automatic))
    }
}

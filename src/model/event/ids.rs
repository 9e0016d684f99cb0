//! Gives each kind of id that an agent makes a type of its own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A short text that many events repeat, and so share.
pub type Name = Arc<str>;

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $id(Name);

        impl From<&str> for $id {
            fn from(text: &str) -> $id {
                $id(text.into())
            }
        }

        impl std::ops::Deref for $id {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }
    )*};
}

ids! {
    SessionId,
    TurnId,
    /// Its field is `tool_use_id`. Some providers use one again within a session.
    CallId,
    /// Its field is `agent_id`.
    SubagentId,
    /// The provider's id of a model request.
    RequestId,
}

/// An id or a name. Empty text is none.
pub fn known<T: for<'a> From<&'a str>>(text: Option<&str>) -> Option<T> {
    text.filter(|text| !text.is_empty()).map(T::from)
}

/// An id or a name that may not be known yet.
pub trait Learned {
    /// Takes what a source says now, if it says anything.
    fn update(&mut self, text: Option<&str>);
    /// Gives "" while it is not known.
    fn or_empty(&self) -> &str;
}

impl<T: for<'a> From<&'a str> + std::ops::Deref<Target = str>> Learned for Option<T> {
    fn update(&mut self, text: Option<&str>) {
        if self.as_deref() != text
            && let Some(new) = known(text)
        {
            *self = Some(new);
        }
    }

    fn or_empty(&self) -> &str {
        self.as_deref().unwrap_or_default()
    }
}

/// Takes another account's value where there is none yet.
pub fn fill<T: Clone>(own: &mut Option<T>, other: &Option<T>) {
    if own.is_none() {
        own.clone_from(other);
    }
}

/// Takes a better account's value wherever it has one.
pub fn prefer<T: Clone>(own: &mut Option<T>, better: &Option<T>) {
    if better.is_some() {
        own.clone_from(better);
    }
}

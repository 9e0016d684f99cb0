//! Defines what a caller can show to be let in.
//!
//! A browser's arguments are visible to other users, so the page never gets a token. `hooktel open`
//! gives the browser a code that works once, and the code buys a session, which only opens the
//! page's own routes. The page keeps it in its origin's storage, because a cookie would go to every
//! port of the host. A session is signed with the token, so it outlasts a restart of the daemon and
//! ends when the token is replaced.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use crate::model::record::time::{self, DAY, MINUTE, Nanos};
use crate::system::config::{Installation, random_hex};
use crate::system::queue::push_bounded;

const SESSION_LIFE: Nanos = 30 * DAY;
/// Long enough to forward a port over SSH first.
const CODE_LIFE: Nanos = 10 * MINUTE;
const MAX_CODES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Token,
    IngestToken,
    PageSession,
}

pub struct Keys {
    token: watch::Sender<String>,
    ingest_token: watch::Sender<String>,
    /// The codes that have not been used, each with the time at which it expires.
    codes: Mutex<VecDeque<(String, Nanos)>>,
}

fn is_same(offered: &str, known: &str) -> bool {
    offered.as_bytes().ct_eq(known.as_bytes()).into()
}

impl Keys {
    pub fn new(installation: &Installation) -> Keys {
        Keys {
            token: watch::Sender::new(installation.token.clone()),
            ingest_token: watch::Sender::new(installation.ingest_token.clone()),
            codes: Mutex::default(),
        }
    }

    pub fn reload(&self, installation: &Installation) {
        self.ingest_token.send_replace(installation.ingest_token.clone());
        if *self.token.borrow() != installation.token {
            self.token.send_replace(installation.token.clone());
            self.codes.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
    }

    /// Changes when the token that reads is replaced.
    pub fn rotations(&self) -> watch::Receiver<String> {
        self.token.subscribe()
    }

    pub fn identify(&self, offered: &str) -> Option<Key> {
        if is_same(offered, &self.token.borrow()) {
            return Some(Key::Token);
        }
        if is_same(offered, &self.ingest_token.borrow()) {
            return Some(Key::IngestToken);
        }
        let expires: Nanos = offered.split_once('.')?.0.parse().ok()?;
        let is_session = is_same(offered, &self.session_until(expires)) && time::now() < expires;
        is_session.then_some(Key::PageSession)
    }

    pub fn new_code(&self) -> Result<String> {
        let code = random_hex(16)?;
        let mut codes = self.codes.lock().unwrap_or_else(PoisonError::into_inner);
        push_bounded(&mut codes, MAX_CODES, (code.clone(), time::now() + CODE_LIFE));
        Ok(code)
    }

    /// Uses a code up. Says whether it was good.
    pub fn redeem(&self, offered: &str) -> bool {
        let mut codes = self.codes.lock().unwrap_or_else(PoisonError::into_inner);
        let at = codes.iter().position(|(code, _)| is_same(offered, code));
        let used = at.and_then(|at| codes.remove(at));
        used.is_some_and(|(_, expires)| time::now() < expires)
    }

    pub fn new_session(&self) -> String {
        self.session_until(time::now() + SESSION_LIFE)
    }

    fn session_until(&self, expires: Nanos) -> String {
        let key = blake3::derive_key(
            "hooktel page session of one origin",
            self.token.borrow().as_bytes(),
        );
        format!("{expires}.{}", blake3::keyed_hash(&key, &expires.to_be_bytes()))
    }
}

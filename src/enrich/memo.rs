//! Remembers what was worked out from a text, since agents repeat most of what they say.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

/// When it is full, it starts anew.
const CAPACITY: usize = 4096;

/// It keeps a hash of each text, and so no secret.
#[derive(Debug, Default)]
pub struct Memo<T>(Mutex<HashMap<u128, T>>);

impl<T: Clone> Memo<T> {
    /// `work_out` must depend on nothing but the text.
    pub fn recall(&self, text: &str, work_out: impl FnOnce() -> T) -> T {
        let key = xxh3_128(text.as_bytes());
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(result) = known().get(&key) {
            return result.clone();
        }
        let result = work_out();
        let mut known = known();
        if known.len() >= CAPACITY {
            known.clear();
        }
        known.insert(key, result.clone());
        result
    }
}

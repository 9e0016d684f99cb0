//! Packs what ties a record to others into one column of its narrow row.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::model::record::{Field, Record};

/// Equal texts have equal hashes. They are compared only within one session, where 32 bits do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Links {
    pub thread: Option<NonZeroU32>,
    /// The user's turn.
    pub turn: Option<NonZeroU32>,
    pub fingerprint: Option<NonZeroU32>,
    pub error_fingerprint: Option<NonZeroU32>,
    /// The call ran several programs or subcommands.
    pub is_compound: bool,
}

impl Links {
    pub fn of(record: &Record) -> Links {
        // Zero is how an absent hash is stored.
        let hash = |text: Option<&str>| NonZeroU32::new((xxh3_64(text?.as_bytes()) as u32).max(1));
        Links {
            thread: hash(record.text(Field::AgentId)),
            turn: hash(record.root_turn()),
            fingerprint: hash(record.text(Field::Fingerprint)),
            error_fingerprint: hash(record.text(Field::ErrorFingerprint)),
            is_compound: [Field::BashClis, Field::BashSubcommands]
                .iter()
                .any(|list| record.str(*list).contains(',')),
        }
    }

    /// The stored form is one byte for the flag, and then each hash in four bytes, lowest first.
    pub(super) fn to_bytes(self) -> Vec<u8> {
        let hashes = [self.thread, self.turn, self.fingerprint, self.error_fingerprint];
        let mut bytes = vec![u8::from(self.is_compound)];
        bytes.extend(hashes.iter().flat_map(|hash| hash.map_or(0, NonZeroU32::get).to_le_bytes()));
        bytes
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Links> {
        let (flag, rest) = bytes.split_first()?;
        let [thread, turn, fingerprint, error_fingerprint] = rest.as_chunks().0 else {
            return None;
        };
        let hash = |bytes: &[u8; 4]| NonZeroU32::new(u32::from_le_bytes(*bytes));
        Some(Links {
            thread: hash(thread),
            turn: hash(turn),
            fingerprint: hash(fingerprint),
            error_fingerprint: hash(error_fingerprint),
            is_compound: *flag == 1,
        })
    }
}

//! Makes event ids, which have 16 bytes and are written as hex.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EventId(pub [u8; 16]);

impl EventId {
    /// A new id. It starts with the time, so ids sort by arrival and the store's index grows at one
    /// end.
    pub fn fresh(time: Nanos) -> Self {
        let mut bytes = [0; 16];
        bytes[..8].copy_from_slice(&time.to_be_bytes());
        bytes[8..12].copy_from_slice(&std::process::id().to_be_bytes());
        // These keys come from the system in one call, where `getrandom` takes five in a static build.
        let random = RandomState::new().hash_one(time) as u32;
        bytes[12..].copy_from_slice(&random.to_be_bytes());
        Self(bytes)
    }

    /// The same id for the same parts, in every version: the store refuses a second record with it.
    pub fn derived(parts: &[&str]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        let mut bytes = [0; 16];
        hasher.finalize_xof().fill(&mut bytes);
        Self(bytes)
    }

    /// The id with a time in its first eight bytes, as a fresh one has.
    pub fn at(mut self, time: Nanos) -> Self {
        self.0[..8].copy_from_slice(&time.to_be_bytes());
        self
    }

    pub fn parse(text: &str) -> Option<Self> {
        let digits: &[u8; 32] = text.as_bytes().try_into().ok()?;
        // Digits and letters come at random, so a branch for each would mostly be mispredicted.
        let is_hex = digits.iter().fold(true, |is_hex, digit| is_hex & digit.is_ascii_hexdigit());
        let value = |digit: u8| (digit & 0x0f) + 9 * (digit >> 6);
        let byte = |at: usize| value(digits[2 * at]) << 4 | value(digits[2 * at + 1]);
        is_hex.then(|| Self(std::array::from_fn(byte)))
    }

    /// The first eight bytes: the time of a fresh id, a short hash of a derived one.
    pub fn head(self) -> i64 {
        (i128::from_be_bytes(self.0) >> 64) as i64
    }
}

impl std::fmt::Display for EventId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl From<EventId> for String {
    fn from(id: EventId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for EventId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<EventId, Self::Error> {
        EventId::parse(&text).ok_or("not an event id")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_32_hex_digits_are_an_id() {
        let text = "0123456789abcdefFEDCBA9876543210";
        assert_eq!(EventId::parse(text).unwrap().to_string(), text.to_lowercase());
        for wrong in [&text[1..], &format!("{text}0"), &text.replace('f', "g")] {
            assert_eq!(EventId::parse(wrong), None, "{wrong}");
        }
    }
}

//! Tells a real credential from all else that redaction hides to be safe.
//!
//! It must have a secret's prefix, name or position, and also look made by a machine or by the rules
//! for passwords. A random word alone is more often an id.

use super::{LOOKAHEAD, STRETCH, patterns, randomness, values};

/// People put these into the values that they make up.
const MADE_UP: &[&str] =
    &["example", "fake", "dummy", "sample", "test", "xxxx", "123456", "abcdef"];
/// A shorter hex number is as a rule a hash or an id.
const SHORTEST_HEX: usize = 32;

pub fn has_credential(text: &str) -> bool {
    // Some patterns are slow on very long lines.
    (0..text.len()).step_by(STRETCH).any(|start| {
        let end = text.floor_char_boundary(start + STRETCH + LOOKAHEAD);
        let stretch = &text[text.floor_char_boundary(start)..end];
        let mut found = Vec::new();
        patterns::find_secrets(stretch, &mut found);
        found.into_iter().any(|secret| looks_real(&stretch[secret]))
    })
}

fn looks_real(secret: &str) -> bool {
    if secret.contains("PRIVATE KEY") {
        return secret.split_whitespace().any(is_generated);
    }
    let lower_case = secret.to_lowercase();
    let is_made_up = MADE_UP.iter().any(|word| lower_case.contains(word));
    let is_one_word = !secret.trim().contains(char::is_whitespace);
    is_one_word && !is_made_up && (is_generated(secret) || values::meets_password_rules(secret))
}

fn is_generated(word: &str) -> bool {
    let is_hex_key = |part: &str| part.len() >= SHORTEST_HEX && randomness::is_long_hex(part);
    randomness::is_random(word, randomness::BY_ITSELF) || word.split(['_', '-']).any(is_hex_key)
}

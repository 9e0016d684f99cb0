//! Finds secrets in text and replaces them.

mod credentials;
mod names;
mod patterns;
mod randomness;
mod rules;
mod values;
mod vendors;
mod words;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::memo::Memo;
pub use credentials::has_credential;
pub use names::names_a_secret;

pub const MASK: &str = "[REDACTED]";

/// How far past a cut the text is read, so that a secret across the cut is still recognised.
const LOOKAHEAD: usize = 2048;
const STRETCH: usize = 16 << 10;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are tested")
}

static EMAIL: LazyLock<Regex> =
    LazyLock::new(|| compile(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"));
/// This continues a line in PowerShell, `cmd` or a POSIX shell.
static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| compile(r" [`^\\]\r?\n"));
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?:\x1b\[|\u{9b})[0-?]*[ -/]*[@-~]|\x1b[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\u{9f}\u{202a}-\u{202e}\u{2066}-\u{2069}]",
    )
});

/// The built-in rules, and the user's own patterns.
#[derive(Debug, Default)]
pub struct Redactor {
    own: Vec<Regex>,
    /// Most texts have no secret, and a command is redacted for several fields.
    is_clean: Memo<bool>,
}

impl Redactor {
    pub fn new(own: Vec<Regex>) -> Self {
        Redactor { own, is_clean: Memo::default() }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.redact_part(text, 0..text.len())
    }

    /// Redacts a text of any length a stretch at a time, since some patterns are slow on very long
    /// lines.
    pub fn redact_long(&self, text: &str) -> String {
        let mut clean = String::new();
        let mut start = 0;
        while start < text.len() {
            let end = text.ceil_char_boundary(start + STRETCH);
            clean += &self.redact_in_context(text, start..end);
            start = end;
        }
        clean
    }

    /// A part of the text, redacted in the light of what stands near it.
    fn redact_in_context<'a>(&self, text: &'a str, part: Range<usize>) -> Cow<'a, str> {
        let window_start = text.floor_char_boundary(part.start.saturating_sub(LOOKAHEAD));
        let window = &text[window_start..text.floor_char_boundary(part.end + LOOKAHEAD)];
        self.redact_part(window, part.start - window_start..part.end - window_start)
    }

    /// Whether one of the user's own patterns matches.
    pub fn matches_own_pattern(&self, text: &str) -> bool {
        self.own.iter().any(|pattern| pattern.find_iter(text).any(|found| !found.is_empty()))
    }

    fn find_secrets(&self, text: &str) -> Vec<Range<usize>> {
        let mut secrets: Vec<Range<usize>> = Vec::new();
        patterns::find_secrets(text, &mut secrets);
        // Blanks of the same length keep each secret in its place.
        let blanks = |found: &Captures| " ".repeat(found[0].len());
        if let Cow::Owned(joined) = CONTINUATION.replace_all(text, blanks) {
            patterns::find_secrets(&joined, &mut secrets);
        }
        words::find_secrets(text, &mut secrets);
        secrets.extend(
            self.own
                .iter()
                .flat_map(|pattern| pattern.find_iter(text))
                .map(|secret| secret.range()),
        );
        secrets
    }

    /// A part of the text, redacted in the light of all of it.
    fn redact_part<'a>(&self, text: &'a str, part: Range<usize>) -> Cow<'a, str> {
        let mut found = None;
        if self.is_clean.recall(text, || found.insert(self.find_secrets(text)).is_empty()) {
            return text[part].into();
        }
        let mut secrets = found.unwrap_or_else(|| self.find_secrets(text));
        secrets.retain(|secret| {
            !secret.is_empty() && secret.start < part.end && secret.end > part.start
        });
        if secrets.is_empty() {
            return text[part].into();
        }
        secrets.sort_by_key(|secret| secret.start);
        let mut clean = String::new();
        let mut done = part.start;
        for secret in secrets {
            if secret.start > done || clean.is_empty() {
                clean.push_str(&text[done..secret.start.max(done)]);
                clean.push_str(MASK);
            }
            done = done.max(secret.end);
        }
        (clean + &text[done.min(part.end)..part.end]).into()
    }

    /// Redacts, and then cuts to at most `limit` bytes. The cost depends on `limit`, not on the
    /// text's length.
    pub fn excerpt(&self, text: &str, limit: usize) -> String {
        let mut window = &text[..text.floor_char_boundary(limit + LOOKAHEAD)];
        let windowed = window.len() < text.len();
        if windowed {
            // A word that the window splits may be the unrecognisable start of a secret.
            window = &window[..window.rfind(char::is_whitespace).unwrap_or(window.len())];
        }
        // The window's end is read but never shown: what gives a secret away may follow it, as in
        // `echo x | sudo -S`.
        let unshown = if windowed { window.len().saturating_sub(limit + LOOKAHEAD / 2) } else { 0 };
        let window = printable(window);
        let end = window.floor_char_boundary(window.len().saturating_sub(unshown));
        let mut clean = self.redact_part(&window, 0..end).into_owned();
        if windowed || clean.len() > limit {
            cut_with_ellipsis(&mut clean, limit);
        }
        clean
    }

    /// Some lines of a text as one line. Each is redacted in the light of what stands around it.
    pub fn chosen_lines(&self, text: &str, lines: &[Range<usize>], limit: usize) -> String {
        let mut words: Vec<String> = Vec::new();
        for line in lines {
            // More than the limit is taken, since runs of spaces are about to shrink.
            let end = text.floor_char_boundary(line.end.min(line.start + 2 * limit));
            let clean = self.redact_in_context(text, line.start..end);
            words.extend(clean.split_whitespace().map(str::to_owned));
        }
        let mut joined = words.join(" ");
        if joined.len() > limit {
            cut_with_ellipsis(&mut joined, limit);
        }
        joined
    }

    /// An excerpt on one line.
    pub fn line(&self, text: &str, limit: usize) -> String {
        self.excerpt(text.trim(), limit).split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn cut_with_ellipsis(text: &mut String, limit: usize) {
    text.truncate(text.floor_char_boundary(limit - '…'.len_utf8()));
    text.push('…');
}

/// Whether an id holds a secret. An id is random by nature, so only a secret's shape or name
/// counts.
pub fn id_has_secret(id: &str) -> bool {
    let mut secrets = Vec::new();
    patterns::find_secrets(id, &mut secrets);
    !secrets.is_empty()
}

/// Whether a word is random, or a long hash. Whatever it is, it is no use as a name.
pub fn looks_random(word: &str) -> bool {
    randomness::is_long_hex(word) || randomness::is_random(word, randomness::BY_ITSELF)
}

pub fn without_emails(text: &str) -> Cow<'_, str> {
    if text.contains('@') { EMAIL.replace_all(text, MASK) } else { text.into() }
}

/// Drops terminal escapes, control characters other than line ends and tabs, and marks that reorder
/// text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        text.into()
    } else {
        ESCAPES.replace_all(text, "")
    }
}

#[cfg(test)]
mod tests;

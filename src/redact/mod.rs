//! Finds secrets in text and replaces them.

mod rules;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

pub const MASK: &str = "[REDACTED]";

/// How far past a cut the text is read, so that a secret across the cut is still recognised.
const LOOKAHEAD: usize = 2048;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are tested")
}

/// Each rule is compiled the first time that its hint is seen: most never are.
struct Rule {
    hint: Regex,
    pattern: std::sync::OnceLock<Regex>,
    source: String,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |(hint, source)| Rule { hint: compile(hint), pattern: Default::default(), source };
    rules::all().into_iter().map(rule).collect()
});
static ANY_HINT: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        &rules::all().iter().map(|(hint, _)| format!("(?:{hint})")).collect::<Vec<_>>().join("|"),
    )
});
static SECRET_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!("^(?:{})$", rules::secret_name())));
static PLAIN_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!("^(?:{})$", rules::PLAIN_NAME)));
static EMAIL: LazyLock<Regex> =
    LazyLock::new(|| compile(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"));
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?:\x1b\[|\u{9b})[0-?]*[ -/]*[@-~]|\x1b[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\u{9f}\u{202a}-\u{202e}\u{2066}-\u{2069}]",
    )
});

/// The built-in rules, and the user's own patterns.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    own: Vec<Regex>,
}

impl Redactor {
    pub fn new(own: Vec<Regex>) -> Self {
        Redactor { own }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.redact_start(text, text.len())
    }

    /// The text up to `end`, redacted in the light of all of it.
    fn redact_start<'a>(&self, text: &'a str, end: usize) -> Cow<'a, str> {
        let mut secrets: Vec<Range<usize>> = Vec::new();
        if ANY_HINT.is_match(text) {
            for rule in RULES.iter().filter(|rule| rule.hint.is_match(text)) {
                let found = rule.pattern.get_or_init(|| compile(&rule.source)).captures_iter(text);
                // A rule with groups hides the group that matched; one without hides the whole match.
                secrets.extend(
                    found
                        .filter_map(|groups| groups.iter().flatten().last())
                        .map(|secret| secret.range()),
                );
            }
        }
        secrets.extend(
            self.own
                .iter()
                .flat_map(|pattern| pattern.find_iter(text))
                .map(|secret| secret.range()),
        );
        secrets.retain(|secret| !secret.is_empty() && secret.start < end);
        if secrets.is_empty() {
            return text[..end].into();
        }
        secrets.sort_by_key(|secret| secret.start);
        let (mut clean, mut done) = (String::new(), 0);
        for secret in secrets {
            if secret.start > done || clean.is_empty() {
                clean.push_str(&text[done..secret.start]);
                clean.push_str(MASK);
            }
            done = done.max(secret.end);
        }
        (clean + &text[done.min(end)..end]).into()
    }

    /// Redacts, and then cuts to at most `limit` bytes. The cost depends on `limit`, not on the text's length.
    pub fn excerpt(&self, text: &str, limit: usize) -> String {
        let mut window = &text[..text.floor_char_boundary(limit + LOOKAHEAD)];
        let windowed = window.len() < text.len();
        if windowed {
            // A word that the window splits may be the unrecognisable start of a secret.
            window = &window[..window.rfind(char::is_whitespace).unwrap_or(window.len())];
        }
        // The window's end is read but never shown: what gives a secret away may follow it, as in `echo x | sudo -S`.
        let unshown = if windowed { window.len().saturating_sub(limit + LOOKAHEAD / 2) } else { 0 };
        let window = printable(window);
        let end = window.floor_char_boundary(window.len().saturating_sub(unshown));
        let mut clean = self.redact_start(&window, end).into_owned();
        if windowed || clean.len() > limit {
            clean.truncate(clean.floor_char_boundary(limit - '…'.len_utf8()));
            clean.push('…');
        }
        clean
    }

    /// An excerpt on one line.
    pub fn line(&self, text: &str, limit: usize) -> String {
        self.excerpt(text.trim(), limit).split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// Whether a key's name says that its value is a secret.
pub fn names_a_secret(key: &str) -> bool {
    SECRET_NAME.is_match(key) && !PLAIN_NAME.is_match(key)
}

pub fn without_emails(text: &str) -> Cow<'_, str> {
    if text.contains('@') { EMAIL.replace_all(text, MASK) } else { text.into() }
}

/// Drops terminal escapes, control characters other than line ends and tabs, and marks that reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        text.into()
    } else {
        ESCAPES.replace_all(text, "")
    }
}

#[cfg(test)]
mod tests;

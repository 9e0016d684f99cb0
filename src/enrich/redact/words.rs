//! Finds secrets that no name or position gives away: words that look random, and words that look
//! like a password or a key and stand near a word such as "password". Hashes, ids and paths are
//! spared.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::randomness::{self, BY_ITSELF};
use super::{compile, values};

const SHORTEST: usize = 8;
/// How many bytes may lie between a telling word and a secret after it, or before it.
const REACH_AFTER: usize = 64;
const REACH_BEFORE: usize = 32;
const REACH_OF_HEX: usize = 40;
/// A random part of a URL's path this long is more often a key than an id.
const KEY_IN_URL: usize = 20;

static TELLING_WORD: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"(?i-u:pass(?:w(?:or)?d|wort|phrase|code)|secret|credential|bearer|authenticate|log ?in|sign in",
        r"|(?:token|(?:\b|_|api|access|private)key|auth|pass|pwd?|psk|creds|jwt|salt)\b)",
        r"|contraseña|mot de passe|senha|пароль|密码|パスワード|비밀번호",
    ))
});
/// Ids that say in a prefix what they stand for, checksums, ULIDs, mangled symbols,
/// IPFS addresses and pinned commits.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"^(?:(?:srv)?toolu|tooluse|msg|req|resp|call|fc|rs|ctc|ws|chatcmpl|asst|thread|run|file|batch",
        r"|cus|pi|pm|ch|cs|in|re|sub|price|prod|evt|acct|txn|user|usr|org|proj|prj|team|dpl|session",
        r"|sha[0-9]+|md5)[_-]|^01[0-9A-HJKMNP-TV-Z]{24}$|^_+[ZR]",
        r"|^Qm[A-Za-z0-9]{44}$|^baf[a-z2-7]{56}$|^[a-z][a-z0-9_./-]*@[0-9a-f]{7,}$",
    ))
});
/// What stands just before an id, a hash or public data.
static LABEL_OF_ID: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"(?:(?i-u:(?:\b|_)ids?|(?:request|trace|span)id|uuid|hash|digest|sha[0-9]*|md5|\bh1|checksum",
        r"|integrity|commit|revision|etag|fingerprint|cursor|ssh-[a-z0-9]+|;base64)|[a-z]I[dD]s?)",
        r#"(?: is)?[\\"'`]*[ :=,]+[\\"'`]*$"#,
    ))
});
static FILE_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"\.[a-z][a-z0-9]{0,4}$"));

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || matches!(
            byte,
            b'-' | b'_'
                | b'/'
                | b'+'
                | b'.'
                | b'~'
                | b'!'
                | b'@'
                | b'#'
                | b'$'
                | b'%'
                | b'^'
                | b'&'
                | b'*'
        )
}

/// The words that are long enough to be a secret, less a full stop or Markdown's stars at their
/// ends.
fn long_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next_start = 0;
    let runs = text.as_bytes().split(|byte| !is_word_byte(*byte)).map(move |run| {
        let start = next_start;
        next_start += run.len() + 1;
        start..start + run.len()
    });
    runs.filter(|run| run.len() >= SHORTEST).map(|run| {
        let word = text[run.clone()].trim_end_matches('.');
        let unstarred = word.strip_prefix("**").and_then(|word| word.strip_suffix("**"));
        match unstarred {
            Some(inner) => run.start + 2..run.start + 2 + inner.len(),
            None => run.start..run.start + word.len(),
        }
    })
}

pub fn find_secrets(text: &str, secrets: &mut Vec<Range<usize>>) {
    for range in long_words(text) {
        let word = &text[range.clone()];
        let (before, after) = (&text[..range.start], &text[range.end..]);
        if before.ends_with(':') && word.starts_with("//") && word.contains('.') {
            secrets
                .extend(key_in_url(word).map(|key| range.start + key.start..range.start + key.end));
        } else if !is_path(word) && looks_secret(word, before, after) && !is_id(word, before) {
            let padding = after.bytes().take(2).take_while(|byte| *byte == b'=').count();
            secrets.push(range.start..range.end + padding);
        }
    }
}

fn looks_secret(word: &str, before: &str, after: &str) -> bool {
    if word.matches('%').count() > 1 && is_percent_encoded(word) {
        return false;
    }
    if randomness::is_long_hex(word) {
        return follows_telling_word(before, REACH_OF_HEX) || precedes_telling_word(after);
    }
    randomness::is_random(word, BY_ITSELF)
        || values::meets_password_rules(word)
        || values::is_like_a_password(word)
            && (follows_telling_word(before, REACH_AFTER) || precedes_telling_word(after))
}

fn is_percent_encoded(word: &str) -> bool {
    let starts_with_a_byte =
        |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    word.split('%').skip(1).all(starts_with_a_byte)
}

fn last_bytes(text: &str, count: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(count))..]
}

/// The telling word is on the same line, or on the line above a word that starts its own.
fn follows_telling_word(before: &str, reach: usize) -> bool {
    let line = last_bytes(before, reach).trim_end().rsplit('\n').next().unwrap_or_default();
    TELLING_WORD.is_match(line)
}

/// As in "this is the password" and "use this as the token".
fn precedes_telling_word(after: &str) -> bool {
    let near = &after[..after.floor_char_boundary(REACH_BEFORE)];
    let line = near.lines().next().unwrap_or_default().trim_start_matches(['"', '\'', '`']);
    [" is ", " as ", " for "].iter().any(|link| line.starts_with(link))
        && TELLING_WORD.is_match(line)
}

fn is_id(word: &str, before: &str) -> bool {
    ID.is_match(word) || LABEL_OF_ID.is_match(last_bytes(before, 24))
}

/// Base64 has slashes too, but seldom a plain word between two of them.
fn is_path(word: &str) -> bool {
    let is_plain = |part: &str| {
        part.len() >= 3 && part.bytes().all(|byte| !byte.is_ascii_uppercase() && byte != b'+')
    };
    let is_substitution = word.starts_with("s/");
    let plain_parts = word.split('/').filter(|part| is_plain(part)).count();
    let has_other_signs = word.starts_with('/') || word.contains(['.', '-', '~', '$']);
    let is_in_folders = word.contains('/') && plain_parts >= if has_other_signs { 1 } else { 2 };
    FILE_NAME.is_match(word) || is_in_folders && !is_substitution
}

/// Services put a key in a URL's last part, and an id of a document after `/d/` or before more.
fn key_in_url(url: &str) -> Option<Range<usize>> {
    let (folder, last) = url.trim_end_matches('/').rsplit_once('/')?;
    let follows_version = ["/v1", "/v2", "/v3"].iter().any(|version| folder.ends_with(version));
    let is_random = randomness::is_random(last, BY_ITSELF) && !last.contains(['.', '%', '#']);
    let is_key = match follows_version {
        true => is_random || randomness::is_long_hex(last),
        false => {
            is_random && last.len() >= KEY_IN_URL && !folder.ends_with("/d") && !ID.is_match(last)
        }
    };
    is_key.then(|| folder.len() + 1..folder.len() + 1 + last.len())
}

//! Splits a script into tokens, and finds a word's value and its command substitutions.

use std::sync::LazyLock;

use brush_parser::{Token, TokenizerError, TokenizerOptions, uncached_tokenize_str};
use regex::Regex;

/// The tokenizer recurses into each `$(` and `${`, so their number bounds its stack.
const MAX_EXPANSIONS: usize = 4096;
/// A token takes about 200 bytes however short it is. This counts the bytes that can end one.
const MAX_SEPARATORS: usize = 100_000;
const STACK_PER_EXPANSION: usize = 16 << 10;
const EXPANSIONS_ON_OWN_STACK: usize = 16;
/// How many unterminated constructs are closed before the script is shortened.
const MAX_REPAIRS: usize = 4;

/// Tokenizes as much of a script as can be. The flag says that a limit cut it short.
pub fn tokenize(script: &str) -> (Vec<Token>, bool) {
    let openers = || {
        memchr::memchr_iter(b'$', script.as_bytes())
            .filter(|at| matches!(script.as_bytes().get(at + 1), Some(b'(' | b'{' | b'[')))
    };

    let limit = openers().nth(MAX_EXPANSIONS).into_iter().chain(too_many_tokens_at(script)).min();
    let kept = &script[..limit.unwrap_or(script.len())];
    let tokens = match openers().take(MAX_EXPANSIONS).count() {
        ..=EXPANSIONS_ON_OWN_STACK => std::panic::catch_unwind(|| tokenize_mending(kept)).ok(),
        count => std::thread::scope(|scope| {
            let roomy =
                std::thread::Builder::new().stack_size((1 << 20) + count * STACK_PER_EXPANSION);
            roomy.spawn_scoped(scope, || tokenize_mending(kept)).ok()?.join().ok()
        }),
    };
    (tokens.unwrap_or_default(), limit.is_some())
}

/// Where a script passes the limit on tokens. The body of a here-document is a single one.
fn too_many_tokens_at(script: &str) -> Option<usize> {
    static HERE_DOCUMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"<<-? *['"\\]?([A-Za-z0-9_]+)"#).expect("a fixed pattern"));
    if script.len() <= MAX_SEPARATORS {
        return None;
    }
    let mut room = MAX_SEPARATORS;
    let mut line_start = 0;
    let mut awaited_tag = None;
    for line in script.split_inclusive('\n') {
        if awaited_tag.is_none() {
            let separators =
                line.match_indices([' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>']);
            if let Some((at, _)) = separators.clone().nth(room) {
                return Some(line_start + at);
            }
            room -= separators.count();
            awaited_tag = HERE_DOCUMENT.captures(line).map(|found| found[1].to_owned());
        } else if awaited_tag.as_deref() == Some(line.trim()) {
            awaited_tag = None;
        }
        line_start += line.len();
    }
    None
}

/// Agents do send broken commands, and the start of one still names its program.
fn tokenize_mending(script: &str) -> Vec<Token> {
    let options = TokenizerOptions::default();
    let mut text = script.replace("\r\n", "\n") + "\n";
    let mut repairs = 0;
    loop {
        let closer = match uncached_tokenize_str(&text, &options) {
            Ok(tokens) => return tokens,
            Err(
                TokenizerError::UnterminatedSingleQuote(_)
                | TokenizerError::UnterminatedAnsiCQuote(_),
            ) => Some('\''),
            Err(TokenizerError::UnterminatedDoubleQuote(_)) => Some('"'),
            Err(TokenizerError::UnterminatedBackquote(_)) => Some('`'),
            Err(
                TokenizerError::UnterminatedCommandSubstitution
                | TokenizerError::UnterminatedExpansion,
            ) => Some(')'),
            Err(_) => None,
        };
        repairs += 1;
        match closer {
            Some(closer) if repairs <= MAX_REPAIRS => text.push(closer),
            _ => {
                // Keep what comes before the first construct that can be left open.
                let hazard =
                    [text.find("<<"), text.find("$("), text.find("${")].into_iter().flatten().min();
                text.truncate(hazard.unwrap_or(text.floor_char_boundary(text.len() / 2)));
            }
        }
    }
}

/// A word as the shell would pass it on, with expansions left as written.
pub fn unquote(word: &str) -> String {
    let (mut value, mut quote) = (String::with_capacity(word.len()), None);
    let mut chars = word.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('$', None) if chars.peek() == Some(&'\'') => {}
            ('\\', None) => value.extend(chars.next()),
            ('\\', Some('"')) if matches!(chars.peek(), Some('"' | '\\' | '$' | '`')) => {
                value.extend(chars.next())
            }
            _ => value.push(c),
        }
    }
    value
}

/// The scripts inside a word's `$(...)` and backquotes.
pub fn substitutions(word: &str, has_backquotes: bool) -> Vec<&str> {
    let bytes = word.as_bytes();
    let (mut scripts, mut at, mut double_quoted) = (Vec::new(), 0, false);
    let until = |byte: u8, from: usize| {
        memchr::memchr(byte, &bytes[from..]).map_or(bytes.len(), |found| from + found)
    };
    while at < bytes.len() {
        match &bytes[at..] {
            [b'\\', ..] => at += 1,
            [b'"', ..] => double_quoted = !double_quoted,
            [b'\'', ..] if !double_quoted => at = until(b'\'', at + 1),
            [b'$', b'(', b'(', ..] => at += 2,
            [b'$', b'(', ..] => {
                let end = closing_parenthesis(word, at + 2);
                scripts.push(&word[at + 2..end]);
                at = end;
            }
            [b'`', ..] if has_backquotes => {
                let end = until(b'`', at + 1);
                scripts.push(&word[at + 1..end]);
                at = end;
            }
            _ => {}
        }
        at += 1;
    }
    scripts
}

fn closing_parenthesis(word: &str, start: usize) -> usize {
    let bytes = word.as_bytes();
    let (mut depth, mut quote, mut at) = (0, None, start);
    while at < bytes.len() {
        match (&bytes[at..], quote) {
            // Quotes mean nothing in a here-document, so only the word's last parenthesis is sure
            // to be past it.
            ([b'<', b'<', ..], None) => break,
            ([b'\\', ..], None | Some(b'"')) => at += 1,
            ([byte, ..], Some(open)) if *byte == open => quote = None,
            ([byte @ (b'\'' | b'"'), ..], None) => quote = Some(*byte),
            ([b'(', ..], None) => depth += 1,
            ([b')', ..], None) if depth == 0 => return at,
            ([b')', ..], None) => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    word.rfind(')').filter(|end| *end >= start).unwrap_or(word.len())
}

pub fn is_assignment(word: &str) -> bool {
    let Some((target, _)) = word.split_once('=') else { return false };
    let name = target.trim_end_matches('+').split('[').next().unwrap_or_default();
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

//! Judges a value that stands where a secret could.

use std::sync::LazyLock;

use regex::Regex;

use super::randomness::{self, IN_CONTEXT};
use super::{compile, names_a_secret};

/// What a rule hides of the values that it finds. Each kind spares all that those before it spare.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Hides {
    Anything,
    /// It spares variables, files and placeholders, such as `$TOKEN` and `<password>`.
    Literal,
    /// It also spares expressions and captions, such as `request.token` and `"Forgot password?"`.
    LiteralInCode,
    /// It also spares the words with which a sentence or a declaration goes on.
    AllButProse,
    /// It also spares any plain word, number or path.
    Unusual,
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"^(?:\$[({]|`|\{\{|%\(|\[REDACTED\]|\$env:|(?i-u:your[ _-])|<[A-Za-z |/_-]+>)",
        r"|^(?:\[FILTERED\]|(?:env|file|fd):|id=|![A-Za-z]+ |(?:~|\.\.?|\$[A-Z]+|/[a-z]{3,})/[a-z.])",
        r"|^(?:\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$[0-9]|%[A-Za-z_]+%|\{[A-Za-z_.]*\}|<[A-Za-z_-]+",
        r"|[xX]{3,}|[\^~][0-9]+\.[0-9.]+|PASSWORD|PASS|SECRET|TOKEN",
        r"|(?i-u:true|false|on|off|null|none|nil|undefined))[,;)}\]]*$",
    ))
});
/// A call, an index, a member, or the start of a structure.
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"^[&*!]?[A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+)*!?[(\[<](?:[A-Za-z_\x22'.,:\])>&?;(]|$)[^0-9]*$",
        r"|^[&*!]?[A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+[0-9]{0,2})+[!,;)}\]]*$",
        r"|^[({\[](?:[A-Za-z_]*[,:]?|\x22.*)$",
    ))
});
const PROSE: &str = "a an and any are at be been being bool boolean but bytes can cannot changed \
    could did does empty error expected expired failed field for from has have hashed if in include \
    incorrect int invalid is it may missing must need needs new no not number of omit on optional or \
    password please required reset same-origin see set should still stored str string text that the \
    this to too unknown use was what when which will with wrong yes await";
/// Names of algorithms, encodings and the like that end in digits, without them.
const NUMBERED_TERMS: &str = "aes amd argon arm base blake chacha crc curve ecdsa ed erc es float group \
    hs http int ipv iso line linux log md nistp node oauth pbkdf pkcs poly python rfc rs rsa secp sha \
    tls uint utf win x";

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

/// A value that a rule has found.
pub struct Found<'a> {
    pub value: &'a str,
    /// The name that it is given to, or nothing.
    pub name: &'a str,
    pub is_quoted: bool,
}

impl Hides {
    pub fn applies_to(self, found: &Found) -> bool {
        // In `grep "password:" src`, the quote ends a string instead of starting one.
        let is_after_a_string = found.is_quoted && found.value.starts_with(' ');
        let is_spared = self >= Hides::Literal
            && (is_after_a_string || is_placeholder(found.value))
            || self >= Hides::LiteralInCode && is_code(found)
            || self >= Hides::AllButProse && is_prose(found.value)
            || self >= Hides::Unusual && !is_unusual(found.value);
        !is_spared
    }
}

fn is_placeholder(value: &str) -> bool {
    !value.contains(char::is_alphanumeric) || PLACEHOLDER.is_match(value)
}

fn is_code(&Found { value, name, is_quoted }: &Found) -> bool {
    let word = value.trim_end_matches([',', ';', ')', '}']);
    let is_capitals = word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    if is_capitals && word.contains('_') && names_a_secret(word) {
        return true;
    }
    if is_quoted {
        return is_caption(value) || matches!(value, "include" | "omit" | "same-origin");
    }
    // As in `connect(password=password)` and `self.apiKey = api_key`.
    let letters = |text: &str| text.replace(['_', '-'], "").to_lowercase();
    let last_name = name.rsplit('.').next().unwrap_or_default();
    letters(word) == letters(last_name) || EXPRESSION.is_match(value)
}

fn is_caption(text: &str) -> bool {
    text.starts_with(char::is_uppercase)
        && text.contains(' ')
        && !text.contains(|letter: char| letter.is_ascii_digit())
        && text.split([' ', ',', '.', '?', ':']).any(names_a_secret)
}

fn is_prose(value: &str) -> bool {
    let first_word = value.split([' ', ',', ';', ')', '.']).next().unwrap_or_default();
    is_listed(PROSE, first_word)
}

fn is_numbered_term(word: &str) -> bool {
    let stem = word.split(|letter: char| letter.is_ascii_digit()).next().unwrap_or_default();
    let last_digit = word.rfind(|letter: char| letter.is_ascii_digit()).unwrap_or_default();
    is_listed(NUMBERED_TERMS, stem) && last_digit < stem.len() + 5 && word.len() <= last_digit + 3
}

fn is_unusual(value: &str) -> bool {
    let word = value.trim_end_matches(['.', ',', ';', ')']);
    let has_digit = word.contains(|letter: char| letter.is_ascii_digit());
    let mixes_letters_and_digits = word.len() >= 6
        && word.chars().filter(char::is_ascii_alphabetic).count() >= 3
        && has_digit
        && !word.contains(['/', '.', ':', ' ', '(', '='])
        && !is_numbered_term(word);
    mixes_letters_and_digits || randomness::is_long_hex(word) || is_like_a_password(word)
}

/// Whether a word is random, or made the way people make passwords: `Summer2024!`, `p@ssw0rd`.
pub fn is_like_a_password(word: &str) -> bool {
    static HUMAN: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"^(?:[A-Za-z][a-z]{2,}(?:[_-]?[A-Z][a-z]+)*[0-9]{2,}",
            r"|[A-Za-z]*[a-z][0-9][a-z]+[0-9][A-Za-z0-9]*",
            r"|[A-Za-z][A-Za-z0-9_-]*(?:[!#$%^&*]+[A-Za-z0-9_-]*|@[A-Za-z0-9]*)+)$",
        ))
    });
    let is_human = word.len() >= 8
        && word.contains(|letter: char| letter.is_ascii_digit())
        && !word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && !is_numbered_term(word)
        && HUMAN.is_match(word);
    is_human || randomness::is_random(word, IN_CONTEXT)
}

/// Whether a word has all that password rules demand: both cases, a digit and a symbol.
pub fn meets_password_rules(word: &str) -> bool {
    let has = |is_member: fn(&u8) -> bool| word.as_bytes().iter().any(is_member);
    // A repository's issue and a package's version look much the same.
    let is_reference = word.rsplit_once(['#', '@']).is_some_and(|(name, number)| {
        !name.contains(|letter: char| letter.is_ascii_digit())
            && number.trim_start_matches('v').parse::<u16>().is_ok()
    });
    has(u8::is_ascii_uppercase)
        && has(u8::is_ascii_lowercase)
        && has(|byte| b"!@#%^&*".contains(byte))
        && is_like_a_password(word)
        && !is_reference
}

/// Programs that people start with a variable set or emptied just before.
const PROGRAMS: &str = "aws bash bun bundle cargo cat cd claude codex curl deno docker dotnet echo env \
    exec export gcloud gh git go gradle helm java kubectl ls make mvn mysql node npm npx php pip pnpm \
    poetry psql pytest python python3 rails ruby sh ssh sudo terraform timeout unset uv wget yarn";

/// Whether a text starts with a well-known program, or one that is given by its path.
pub fn starts_with_a_program(text: &str) -> bool {
    let word = text.split([' ', ';', '&', '|']).next().unwrap_or_default();
    is_listed(PROGRAMS, word) || word.starts_with("./")
}

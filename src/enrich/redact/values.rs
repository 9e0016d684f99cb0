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
        // How a template, a mask or a file starts.
        r"^(?:\$[({]|\{\{(?: |\.|[A-Za-z_.]+\}\})|%\(|\[REDACTED\]|\[FILTERED\]|<[A-Za-z |/_-]+>",
        r"|(?i-u:your[ _-])|\$env:|(?:env|file|fd):|id=|![A-Za-z]+ ",
        r"|(?:~|\.\.?|\$[A-Z]+|/[a-z]{3,})/[a-z.])",
        // A whole value that stands for another, or is a version or a switch.
        r"|^(?:\$[0-9]|%[A-Za-z_]+%|\{[A-Za-z_.]*\}|<[A-Za-z_-]+|[xX*.•_-]{3,}|[[:punct:]]{0,3}",
        r"|[\^~][0-9]+\.[0-9.]+|PASSWORD|PASS|SECRET|TOKEN",
        r"|(?i-u:true|false|on|off|null|none|nil|undefined))[,;)}\]]*$",
    ))
});
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+)[,;)}\]]*$"));
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        // A call or an index, which a quote or a space may have cut short.
        r"^[&*!]?[A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]+)*!?[(\[<](?:[^0-9]*[)\]>,(][^0-9=]*)?$",
        // A member of something that code usually reads a secret from.
        r"|^[&*!]?(?:self|this|process|import|os|env|config|cfg|conf|settings|options|opts|args|var",
        r"|local|data|module|secrets|req|request|res|response|body|form|user|props|ctx|[a-z])",
        r"(?:(?:\??\.|->)[A-Za-z_]+)+[!,;)}\]]*$",
        // A path in code, or the start of a structure.
        r"|^[A-Za-z_]+(?:::[A-Za-z_]+)+[,;)]*$|^[({\[][A-Za-z_]*[,:]?$",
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
    pub quote: Option<char>,
}

impl Hides {
    pub fn applies_to(self, found: &Found) -> bool {
        let is_spared = self >= Hides::Literal && is_placeholder(found)
            || self >= Hides::LiteralInCode && is_code(found)
            || self >= Hides::AllButProse && is_prose(found.value)
            || self >= Hides::Unusual && !is_unusual(found.value);
        !is_spared
    }
}

fn is_placeholder(&Found { value, quote, .. }: &Found) -> bool {
    // A shell expands nothing between single quotes, but a script in them may be run by another.
    let may_expand = quote != Some('\'');
    let is_variable = VARIABLE.is_match(value) && (may_expand || names_a_secret(&value[1..]));
    is_variable || may_expand && value.starts_with('`') || PLACEHOLDER.is_match(value)
}

fn is_code(&Found { value, name, quote }: &Found) -> bool {
    let word = value.trim_end_matches([',', ';', ')', '}']);
    let is_capitals = word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    if is_capitals && word.contains('_') && names_a_secret(word) {
        return true;
    }
    if quote.is_some() {
        return is_caption(value, name) || matches!(value, "include" | "omit" | "same-origin");
    }
    // As in `connect(password=password)` and `self.apiKey = api_key`.
    let letters = |text: &str| text.replace(['_', '-'], "").to_lowercase();
    let last_name = name.rsplit('.').next().unwrap_or_default();
    let is_secret_member = word.rsplit_once('.').is_some_and(|(_, member)| names_a_secret(member));
    letters(word) == letters(last_name) || is_secret_member || EXPRESSION.is_match(value)
}

/// A sentence that speaks of what its name does, as in `forgotPassword: "Forgot your password?"`.
fn is_caption(text: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    let is_its_subject = |word: &str| names_a_secret(word) && name.contains(&word.to_lowercase());
    text.starts_with(char::is_uppercase)
        && text.contains(' ')
        && !text.contains(|letter: char| letter.is_ascii_digit())
        && text.split([' ', ',', '.', '?', ':']).any(is_its_subject)
}

fn is_prose(value: &str) -> bool {
    let first_word = value.split(' ').next().unwrap_or_default();
    is_listed(PROSE, first_word.trim_end_matches([',', ';', ')', '.']))
}

fn is_numbered_term(word: &str) -> bool {
    let stem = word.split(|letter: char| letter.is_ascii_digit()).next().unwrap_or_default();
    let last_digit = word.rfind(|letter: char| letter.is_ascii_digit()).unwrap_or_default();
    is_listed(NUMBERED_TERMS, stem) && last_digit < stem.len() + 5 && word.len() <= last_digit + 3
}

fn is_unusual(value: &str) -> bool {
    // A file, a line in one, a host's port, a version, or a path in code.
    static PLACE_OR_VERSION: LazyLock<Regex> =
        LazyLock::new(|| compile(r"\.[a-z]{1,4}$|[.:][0-9]+(?:$|[.:-])|::|^(?i-u:sha)"));
    let word = value.trim_end_matches(['.', ',', ';', ')']);
    let has_digit = word.contains(|letter: char| letter.is_ascii_digit());
    let mixes_letters_and_digits = word.len() >= 6
        && word.chars().filter(char::is_ascii_alphabetic).count() >= 3
        && has_digit
        && !word.contains(['/', ' ', '(', '='])
        && !PLACE_OR_VERSION.is_match(word)
        && !is_numbered_term(word);
    let is_long_number = word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_digit());
    mixes_letters_and_digits
        || is_long_number
        || randomness::is_long_hex(word)
        || is_like_a_password(word)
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

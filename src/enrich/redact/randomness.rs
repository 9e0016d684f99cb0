//! Tells random characters from names that people have made up.
//!
//! A text is priced twice, in bits: once as words and numbers run together, the way that names in
//! code are, and once as characters drawn at random. The evidence that it is random is how many
//! more bits the first takes. Plain entropy cannot do this, since a long name has as much as a
//! short key.

/// The bits that one letter takes after another, as a hex digit: a row for each letter, and a
/// column for each next letter and for the word's end. The pairs were counted in the distinct words
/// that at least two files of Python 3.11's standard library use, and no pair takes more than 12.
const PAIR_BITS: [&[u8; 27]; 27] = [
    b"9445875a5a6343b5a34366776a6", // a
    b"3656378835936746a446498a584", // b
    b"395738845c4478289463589a7b4", // c
    b"4775277939a68758a55658887c2", // d
    b"574366697b955386733486758a3", // e
    b"4866438828a4883794554a896b3", // f
    b"597829644ca56568c457598c981", // g
    b"388728a83b866738b5746b9b7b3", // h
    b"5645555bac945245a544a5c7c56", // i
    b"385626885858883586562888683", // j
    b"5766275a3a7595678737775a7a2", // k
    b"387527993a849737c85558ac4a3", // l
    b"358628993c765743c9565acc8c4", // m
    b"48444538496686579843668b8b3", // n
    b"764486696a644254b3554557995", // o
    b"387737964c8388449354597a5c3", // p
    b"668678878886868786580878884", // q
    b"385527693b765647c544678b6c3", // r
    b"595837854a7678558843498a6c2", // s
    b"486727943c967747c4455889593", // t
    b"5456466a5ca34364c3338ac9cc6", // u
    b"286917993aaa7858a6898a899a4", // v
    b"377637943aa69447a4469977aa3", // w
    b"564635863a855763a7638875673", // x
    b"776758895bb65464b844977b771", // y
    b"399716993997774797767999773", // z
    b"45444455487545548434565788c", // the start of a word
];
const WORD_EDGE: usize = 26;
/// Saying that a word or a number comes next, and in which case.
const PIECE_BITS: f64 = 2.0;
const DIGIT_BITS: f64 = 3.3;
const NUMBER_END_BITS: f64 = 1.5;
/// A shorter part, such as `x86` or `k8s`, says nothing.
const SHORTEST_PART: usize = 6;

/// How sure the verdict must be.
#[derive(Clone, Copy)]
pub struct Threshold {
    characters: usize,
    bits: f64,
}

/// For a word with nothing else against it.
pub const BY_ITSELF: Threshold = Threshold { characters: 12, bits: 17.0 };
/// For a word in a place where a secret is likely.
pub const IN_CONTEXT: Threshold = Threshold { characters: 8, bits: 14.0 };

/// Hex digits never count here: they are hashes far more often than secrets.
pub fn is_random(word: &str, threshold: Threshold) -> bool {
    let mut characters = 0;
    let mut longest = 0;
    let mut bits = 0.0;
    for part in word.split(['-', '_', '/', '+', '=', '.', ':', ',']) {
        if part.len() < SHORTEST_PART || is_hex(part) {
            continue;
        }
        let evidence = bits_as_name(part.as_bytes()) - bits_as_random(part.as_bytes());
        if evidence > 0.0 {
            characters += part.len();
            longest = longest.max(part.len());
            bits += evidence;
        }
    }
    longest >= IN_CONTEXT.characters && characters >= threshold.characters && bits >= threshold.bits
}

fn is_hex(part: &str) -> bool {
    part.trim_start_matches("0x").bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a word has the form of a long hash or a UUID, which some services use for their keys.
pub fn is_long_hex(word: &str) -> bool {
    word.len() >= 16
        && word.split('-').all(is_hex)
        && word.contains(|letter: char| letter.is_ascii_digit())
        && word.contains(|letter: char| letter.is_ascii_alphabetic())
}

fn bits_as_random(part: &[u8]) -> f64 {
    let size_if_used =
        |size: u32, is_member: fn(&u8) -> bool| if part.iter().any(is_member) { size } else { 0 };
    let alphabet = size_if_used(26, u8::is_ascii_lowercase)
        + size_if_used(26, u8::is_ascii_uppercase)
        + size_if_used(10, u8::is_ascii_digit);
    let length = part.iter().filter(|byte| byte.is_ascii_alphanumeric()).count();
    length as f64 * f64::from(alphabet.max(2)).log2()
}

fn bits_as_name(mut part: &[u8]) -> f64 {
    let mut bits = 0.0;
    while let Some(first) = part.first() {
        let (piece, rest) = part.split_at(first_piece_length(part));
        if first.is_ascii_digit() {
            bits += PIECE_BITS + DIGIT_BITS * piece.len() as f64 + NUMBER_END_BITS;
        } else if first.is_ascii_alphabetic() {
            bits += PIECE_BITS + bits_as_word(piece);
        }
        part = rest;
    }
    bits
}

/// A piece is a number, a word as in `camelCase`, a run of capitals, or one other character.
fn first_piece_length(part: &[u8]) -> usize {
    let run = |bytes: &[u8], is_member: fn(&u8) -> bool| {
        bytes.iter().take_while(|byte| is_member(byte)).count()
    };
    let capitals = run(part, u8::is_ascii_uppercase);
    let small_letters = run(&part[capitals..], u8::is_ascii_lowercase);
    match (capitals, small_letters) {
        (0, 0) => run(part, u8::is_ascii_digit).max(1),
        (0 | 1, _) | (_, 0) => capitals + small_letters,
        // In `HTTPServer`, the last capital starts the next word.
        _ => capitals - 1,
    }
}

fn bits_as_word(letters: &[u8]) -> f64 {
    let columns = letters.iter().map(|letter| usize::from(letter.to_ascii_lowercase() - b'a'));
    let mut previous = WORD_EDGE;
    let mut bits = 0;
    for next in columns.chain([WORD_EDGE]) {
        bits += char::from(PAIR_BITS[previous][next]).to_digit(16).unwrap_or_default();
        previous = next;
    }
    bits.into()
}

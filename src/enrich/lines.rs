//! Hashes lines of code so that they are known again after a formatter has run.
//!
//! Only a line's words count, and a line is looked for from any word on and across line breaks. So
//! indentation, quotes, commas and wrapping change nothing.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::edit::Line;

/// A line with fewer letters and digits, such as `return null;`, could be anyone's.
const LEAST_LETTERS: usize = 12;
const MAX_WORDS: usize = 24;
const LOWER_HALF: u64 = u32::MAX as u64;

#[derive(Clone, Copy)]
pub struct Hasher(u64);

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_between_words = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
    text.split(is_between_words).filter(|word| !word.is_empty())
}

impl Hasher {
    pub fn new(secret: &str) -> Hasher {
        Hasher(xxh3_64_with_seed(&blake3::derive_key("hooktel lines", secret.as_bytes()), 0))
    }

    /// A keyed hash of anything else, such as a file's name.
    pub fn of(self, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, self.0)
    }

    /// The hashes of the lines that end with each word of a text, from the first that is long enough.
    fn beginnings(self, text: &[u8]) -> impl Iterator<Item = Line> {
        let (mut hash, mut letters, mut head) = (self.0, 0, None);
        words(text).take(MAX_WORDS).filter_map(move |word| {
            hash = xxh3_64_with_seed(word, hash);
            letters += word.len();
            (letters >= LEAST_LETTERS).then(|| {
                let head = *head.get_or_insert(hash);
                Line(head & !LOWER_HALF | hash & LOWER_HALF)
            })
        })
    }

    /// Gives the lines that are long enough to tell, sorted and each once.
    pub fn lines<'a>(self, lines: impl IntoIterator<Item = &'a [u8]>) -> Vec<Line> {
        let mut hashes =
            Vec::from_iter(lines.into_iter().filter_map(|it| self.beginnings(it).last()));
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }
}

/// Looks for some lines in texts.
pub struct Finder {
    hasher: Hasher,
    lines: HashSet<Line>,
    heads: HashSet<u64>,
}

impl Finder {
    pub fn new(hasher: Hasher, lines: impl IntoIterator<Item = Line>) -> Finder {
        let lines = HashSet::from_iter(lines);
        Finder { hasher, heads: lines.iter().map(|line| line.0 & !LOWER_HALF).collect(), lines }
    }

    /// Visits each wanted line that begins within the first `length` bytes of a text.
    pub fn find(&self, text: &[u8], length: usize, mut visit: impl FnMut(Line)) {
        for word in words(&text[..length]) {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            let beginnings = self.hasher.beginnings(&text[start..]);
            let promising = beginnings.take_while(|it| self.heads.contains(&(it.0 & !LOWER_HALF)));
            promising.filter(|line| self.lines.contains(line)).for_each(&mut visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(written: &str, text: &str) -> (usize, usize) {
        let hasher = Hasher::new("key");
        let lines = hasher.lines(written.lines().map(str::as_bytes));
        let mut found = HashSet::default();
        Finder::new(hasher, lines.clone())
            .find(text.as_bytes(), text.len(), |it| _ = found.insert(it));
        (found.len(), lines.len())
    }

    #[test]
    fn a_line_is_found_however_it_is_wrapped_and_quoted() {
        let long = "const order = createOrder('green tea', shippingAddress, discountCodes)";
        let wrapped = "\tconst order = createOrder(\r\n\t\t\"green tea\",\r\n\t\tshippingAddress,\r\n\t\tdiscountCodes,\r\n\t);";
        assert_eq!(found(long, wrapped), (1, 1));
        assert_eq!(found(wrapped, long), (3, 3));
        assert_eq!(found(long, &long.replace("green", "black")), (0, 1));
        assert_eq!(found("}\nreturn null;\n", "return null;"), (0, 0));
    }

    #[test]
    fn the_hashes_depend_on_the_key_and_never_change() {
        let line = |key| Hasher::new(key).lines([b"total = price * quantity".as_slice()]);
        assert_ne!(line("one"), line("two"));
        assert_eq!(line("one"), [Line(9_133_712_485_088_216_543)]);
    }
}

//! Tells from a file's bytes that it cannot match, which is many times quicker than reading its rows.
//!
//! A text stands there as JSON, perhaps inside more JSON, so only the pieces of a term are looked for
//! that no writer escapes.

use std::io::{self, Read};

use anyhow::Result;
use memchr::{memchr, memrchr};
use regex::bytes::{Regex, RegexBuilder};

use super::query::Query;
use crate::agents::kit::history::{MAX_ROW, plain_bytes};
use crate::insight::transcripts::Thread;
use crate::system::platform;

/// It fits in the processor's cache.
const CHUNK: usize = 256 << 10;
/// Some writers escape every letter that is not ASCII.
const ESCAPED_LETTER: &str = r"\\u(?:00[89a-f]|0[1-9a-f]|[1-9a-f])";

pub struct Sieve {
    /// The longest comes first, since it is likely to be the rarest.
    pieces: Vec<Regex>,
    /// The longest piece that is ASCII, or else nothing.
    pub plain_piece: String,
}

impl Sieve {
    pub fn of(query: &Query) -> Result<Sieve> {
        let may_be_escaped = |letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter);
        let mut pieces = Vec::from_iter(query.terms.iter().flat_map(|it| it.split(may_be_escaped)));
        pieces.retain(|piece| !piece.is_empty());
        pieces.sort_by_key(|piece| std::cmp::Reverse(piece.len()));
        let pattern = |piece: &&str| {
            let mut forms = vec![regex::escape(piece)];
            forms.extend((!piece.is_ascii()).then(|| ESCAPED_LETTER.to_owned()));
            let mut builder = RegexBuilder::new(&forms.join("|"));
            builder.case_insensitive(true).unicode(!piece.is_ascii()).build()
        };
        Ok(Sieve {
            plain_piece: pieces.iter().copied().find(|it| it.is_ascii()).unwrap_or("").to_owned(),
            pieces: pieces.iter().map(pattern).collect::<Result<_, _>>()?,
        })
    }

    /// A file that cannot be read passes, so that its reader can say why.
    pub fn passes(&self, Thread { file, .. }: &Thread) -> bool {
        let scan = || self.scan(plain_bytes(platform::open_regular(&file.path)?, &file.path)?);
        !file.format.has_text_in_lines() || scan().unwrap_or(true)
    }

    fn scan(&self, mut file: impl Read) -> io::Result<bool> {
        let mut bytes = vec![0; CHUNK];
        let mut filled = 0;
        while filled < MAX_ROW {
            if filled == bytes.len() {
                bytes.resize(2 * filled, 0);
            }
            let added = file.read(&mut bytes[filled..])?;
            if added == 0 {
                return Ok(self.passes_a_line(&bytes[..filled]));
            }
            let last_break = memrchr(b'\n', &bytes[filled..filled + added]);
            let whole = last_break.map_or(0, |at| filled + at + 1);
            if whole > 0 && self.passes_a_line(&bytes[..whole]) {
                return Ok(true);
            }
            bytes.copy_within(whole..filled + added, 0);
            filled = filled + added - whole;
        }
        Ok(true)
    }

    fn passes_a_line(&self, mut lines: &[u8]) -> bool {
        let Some((rarest, others)) = self.pieces.split_first() else { return true };
        while let Some(found) = rarest.find(lines) {
            let start = memrchr(b'\n', &lines[..found.start()]).map_or(0, |at| at + 1);
            let end =
                memchr(b'\n', &lines[found.end()..]).map_or(lines.len(), |at| found.end() + at);
            if others.iter().all(|piece| piece.is_match(&lines[start..end])) {
                return true;
            }
            lines = &lines[end..];
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(line: &str, file: &str) -> bool {
        Sieve::of(&Query::of_line(line).unwrap()).unwrap().scan(file.as_bytes()).unwrap()
    }

    #[test]
    fn a_text_passes_however_it_is_escaped() {
        for (line, file) in [
            ("src/tax.py", r#""SRC\/Tax.py""#),
            (r#""half to even""#, r#""half\nto\\teven""#),
            (r"C:\work a<b", r#""C:\\\\work a\u003cb""#),
            ("CAFÉ", r#""caf\u00e9""#),
            ("CAFÉ", r#""café""#),
            ("🎉", r#""\ud83c\udf89""#),
        ] {
            assert!(passes(line, file), "{line}");
        }
        assert!(!passes("half even", "half\neven\n"));
        assert!(!passes("café", r#""\u001b cafe""#));
    }

    #[test]
    fn a_line_is_seen_whole_wherever_a_chunk_ends() {
        for length in [CHUNK - 9, CHUNK - 2, 3 * CHUNK] {
            let file = format!("a\nfirst {} second", "x".repeat(length));
            assert!(passes("first second", &file) && !passes("first third", &file));
        }
    }
}

//! Finds the lines of a failed command's output that say what failed.
//!
//! Output starts with a banner and ends with counts, and neither tells one failure from another.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex, RegexSet};

/// Of a longer output only the end is searched.
const MAX_SEARCHED: usize = 1 << 20;
const MAX_LINES: usize = 5;
/// How many of the last lines stand for an output in which no line is recognised.
const LAST_LINES: usize = 2;

struct Sign {
    pattern: &'static str,
    /// The next line belongs to it if it matches this.
    goes_on: Option<&'static str>,
}

const fn line(pattern: &'static str) -> Sign {
    Sign { pattern, goes_on: None }
}

/// The lines with which tools report a failure, the most telling first.
const SIGNS: &[Sign] = &[
    // pytest's summary and its assertions.
    line(r"^(?:FAILED|ERROR) \S+(?:::|\.py)"),
    line(r"^E {2,}\S"),
    // Rust's panics and compiler.
    Sign { pattern: r"^thread '.*panicked at", goes_on: Some(r"\S") },
    Sign { pattern: r"^error(?:\[\w+\])?: ", goes_on: Some(r"^\s*--> ") },
    // Go, unittest, Jest, Vitest, Node.js and TAP.
    Sign { pattern: r"^\s*--- FAIL: ", goes_on: Some(r"^\s+\S+\.go:") },
    line(r"^(?:FAIL|ERROR): \w+ \(|^\s*(?:●|✕|✖|✗|×|❌|not ok) |^\s*FAIL .* > "),
    // Compilers and type checkers, which give the place first.
    line(r"^\S+[:(][0-9]+\S* (?:- )?(?:fatal )?error\b|^\S+\.go:[0-9]+:[0-9]+: "),
    // Exceptions.
    line(
        r"^\s*(?:Caused by: |Exception in thread \S+ )?[\w.$:]*(?:Error|Exception)(?: \[\w+\])?: ",
    ),
    // Linters, which give the place on the next line or first.
    Sign { pattern: r"^[A-Z]+[0-9]{3,} \S", goes_on: Some(r"^\s*--> ") },
    line(r"^\s+[0-9]+:[0-9]+\s+error\s|^\S+:[0-9]+:[0-9]+: [A-Z]+[0-9]+ "),
    line(r"^(?i:fatal|error|panic)\b[^:]{0,20}:|^\[ERROR\] +\S|^npm (?:ERR!|error) +\S"),
];

/// Words that tell of a failure in any tool. Such a line counts only if there is none of the above.
const VAGUE_SIGN: &str = concat!(
    r"(?i-u:\b(?:error|fail(?:ed|ure)?|cannot|can't|could not|unable to|not found|no such",
    r"|denied|refused|timed out|invalid|missing|unknown|unexpected|conflict)\b)",
);

/// Lines that follow any failure alike.
const BOILERPLATE: &str = concat!(
    r"^\s*$|^Exit code -?[0-9]+$|^\s*[=!_*-]{4,}|^make(?:\[[0-9]+\])?: \*\*\* \[|^\s*● Console",
    r"|^error: (?:could not compile|aborting due|test failed|process didn't exit|[0-9]+ target)",
    r"|^npm (?:ERR!|error) +(?:A complete log|path |code |errno |command |workspace |location |Lifecycle)",
    r"|^\s*(?:Tests?|Test Suites|test result):|ELIFECYCLE|^Found [0-9]+ error",
);

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern")
}

static ANY_SIGN: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(SIGNS.iter().map(|sign| sign.pattern)).expect("fixed patterns"));
static VAGUE: LazyLock<Regex> = LazyLock::new(|| compile(VAGUE_SIGN));

/// Whether an output's last lines say that something failed.
pub fn ends_in_failure(output: &str) -> bool {
    let mut last_lines =
        output.lines().rev().filter(|line| !line.trim().is_empty()).take(MAX_LINES);
    last_lines.any(|line| ANY_SIGN.is_match(line) || VAGUE.is_match(line))
}

/// The places of the lines that give the cause, the most telling first.
pub fn cause_lines(output: &str) -> Vec<Range<usize>> {
    static GOES_ON: LazyLock<Vec<Option<Regex>>> =
        LazyLock::new(|| SIGNS.iter().map(|sign| sign.goes_on.map(compile)).collect());

    let lines = telling_lines(output);
    let text_of = |place: &Range<usize>| &output[place.clone()];
    let mut signed: Vec<(usize, Range<usize>)> = Vec::new();
    for (number, place) in lines.iter().enumerate() {
        let Some(rank) = ANY_SIGN.matches(text_of(place)).iter().next() else { continue };
        signed.push((rank, place.clone()));
        if let (Some(goes_on), Some(next)) = (&GOES_ON[rank], lines.get(number + 1))
            && goes_on.is_match(text_of(next))
        {
            signed.push((rank, next.clone()));
        }
    }
    signed.sort_by_key(|(rank, _)| *rank);
    let mut candidates: Vec<_> = signed.into_iter().map(|(_, place)| place).collect();
    if candidates.is_empty() {
        candidates.extend(lines.iter().filter(|place| VAGUE.is_match(text_of(place))).cloned());
    }
    if candidates.is_empty() {
        candidates.extend_from_slice(&lines[lines.len().saturating_sub(LAST_LINES)..]);
    }

    let mut chosen: Vec<Range<usize>> = Vec::new();
    for place in candidates {
        if chosen.len() < MAX_LINES && chosen.iter().all(|known| text_of(known) != text_of(&place))
        {
            chosen.push(place);
        }
    }
    chosen
}

/// The places of the lines that are not boilerplate.
fn telling_lines(output: &str) -> Vec<Range<usize>> {
    static IS_BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| compile(BOILERPLATE));
    let mut start = output.ceil_char_boundary(output.len().saturating_sub(MAX_SEARCHED));
    let mut places = Vec::new();
    // A progress bar redraws its line after a carriage return.
    for line in output[start..].split(['\n', '\r']) {
        if !IS_BOILERPLATE.is_match(line) {
            places.push(start..start + line.len());
        }
        start += line.len() + 1;
    }
    places
}

/// A line without what differs between two runs of one failure: times, counts, line numbers,
/// addresses and temporary names. A number that is part of a name stays, and so does a status code.
pub fn without_incidentals(line: &str) -> String {
    static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"(?P<status>(?i-u:\b(?:http[0-9./]*|status|code|error):? )[1-5][0-9]{2}(?-u:\b))",
            r"|(?:/tmp|/var/folders|/T)/\S*/|(?-u:\b)(?:0x[0-9a-f]+|[0-9a-f]{7,}(?:-[0-9a-f]{4,})*)(?-u:\b)",
            r"|(?-u:\b)[0-9][0-9.:T-]*[a-zZ]{0,2}(?-u:\b)",
        ))
    });
    let keep_status =
        |found: &Captures| found.name("status").map_or("", |status| status.as_str()).to_owned();
    INCIDENTAL.replace_all(line.trim(), keep_status).into_owned()
}

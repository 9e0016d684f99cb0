//! Finds the commands in a line for Windows' `cmd`.

use super::Joint;

/// These begin a statement whose command cannot be told from its operands without knowing them all.
const KEYWORDS: [&str; 5] = ["if", "else", "for", "rem", "start"];

/// Each command's words, without their quotes, and the operator that follows it.
pub fn commands(line: &str) -> Vec<(Vec<String>, Joint)> {
    // `cmd /c` takes away a pair of quotes around a line that itself starts with a quote.
    let inner = line.strip_prefix('"').filter(|it| it.starts_with('"'));
    let line = inner.and_then(|it| it.strip_suffix('"')).unwrap_or(line);
    let mut commands = vec![(vec![String::new()], Joint::Sequence)];
    let (mut letters, mut is_quoted) = (line.chars().peekable(), false);
    while let Some(letter) = letters.next() {
        let Some((words, joint)) = commands.last_mut() else { break };
        let is_at_start = words.iter().all(String::is_empty);
        let Some(word) = words.last_mut() else { break };
        match letter {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => word.push(letter),
            '^' => word.extend(letters.next()),
            '&' if word.ends_with('>') => word.push(letter),
            '&' | '|' | '\n' => {
                *joint = match (letter, letters.next_if_eq(&letter)) {
                    ('&', Some(_)) => Joint::And,
                    ('|', Some(_)) => Joint::Or,
                    ('|', None) => Joint::Pipe,
                    _ => Joint::Sequence,
                };
                commands.push((vec![String::new()], Joint::Sequence));
            }
            '(' | '@' if is_at_start => {}
            ' ' | '\t' | '\r' | ')' => words.push(String::new()),
            '<' | '>' => words.push(letter.to_string()),
            _ => word.push(letter),
        }
    }
    for (words, _) in &mut commands {
        words.retain(|word| !word.is_empty());
        if words.first().is_some_and(|first| first.eq_ignore_ascii_case("call")) {
            words.remove(0);
        }
    }
    let is_keyword = |word: &String| KEYWORDS.iter().any(|it| word.eq_ignore_ascii_case(it));
    commands.retain(|(words, _)| words.first().is_some_and(|first| !is_keyword(first)));
    commands
}

/// The line that `cmd` sees when it is given these arguments.
pub fn line_of(arguments: &[String]) -> String {
    let quoted = |word: &String| match arguments.len() > 1 && word.contains(' ') {
        true => format!("\"{word}\""),
        false => word.clone(),
    };
    Vec::from_iter(arguments.iter().map(quoted)).join(" ")
}

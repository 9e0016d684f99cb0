//! Tells which language a command is in, where its tool does not.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Language {
    #[default]
    Posix,
    PowerShell,
    Cmd,
    /// The tool runs whichever shell the user has.
    Unknown,
}

const OPERATORS: [&str; 9] =
    ["+=", "-eq", "-ne", "-gt", "-lt", "-like", "-match", "-join", "-replace"];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

/// Whether a command, in the words that a POSIX shell would see, can only be meant for PowerShell.
/// A model also writes PowerShell for a tool that runs bash.
pub fn is_powershell(command: &[String], language: Language) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?x)^(?:
                (?i: add | clear | compare | compress | convert(?:from|to)? | copy | expand | export
                    | foreach | format | get | import | invoke | join | measure | move | new | out
                    | remove | rename | resolve | select | set | sort | split | start | stop | test
                    | where | write ) -[A-Z][A-Za-z0-9]*$
                | (?i: get-(?:childitem|content) | select-(?:string|object) | convertto-\w+ )$
                | (?: foreach | try | param )$
                | \$[\w:]+ (?: \+?= | \[ | \.[A-Z] ) | \$(?i:env):\w
                | \.[A-Z]\w*$ | @['"] | \[[A-Za-z][\w.]*\](?: :: | \$ )
                | (?: \.\.? | [A-Za-z]: ) \\
            )"#,
        )
    });
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^(?:"?\$(?i:env):\w|(?:\.\.?|"?[A-Za-z]:)\\\w|\$null$|@['"]\n)"#)
    });
    let [first, arguments @ ..] = command else { return false };
    let is_operator = |word: &String| word.starts_with('=') || OPERATORS.contains(&word.as_str());
    let is_expression = first.starts_with('$') && arguments.first().is_some_and(is_operator);
    // A POSIX shell's closing brace begins a command of its own.
    let ends_block = arguments.last().is_some_and(|last| last == "}");
    // PowerShell prints a string that stands alone. Of programs, people quote only paths.
    let is_path = |text: &str| ["$", "/", "./", "../"].iter().any(|start| text.starts_with(start));
    let quoted = first.strip_prefix(['\'', '"']);
    let is_string = arguments.is_empty() && quoted.is_some_and(|text| !is_path(text));
    let continues_line = arguments.iter().any(|word| word.lines().next() == Some("`"));
    let has_own_arguments =
        language == Language::Unknown && arguments.iter().any(|it| ARGUMENT.is_match(it));
    is_expression
        || ends_block
        || is_string
        || continues_line
        || has_own_arguments
        || START.is_match(first)
}

/// Whether a word is a command in backquotes, or assigns one. Within a string, a backquote may be
/// PowerShell's escape, and what follows it any text.
pub fn is_backquoted_command(word: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\w+=)?`\w[^`]*`$"));
    FORM.is_match(word)
}

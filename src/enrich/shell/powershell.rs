//! Finds the commands in a PowerShell script, in source order.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{Joint, Redirection};

/// Its syntax tree takes some hundred times the size of a script.
const MAX_SCRIPT: usize = 64 << 10;
/// The parser reports once for every hundred steps, and can take very many to get past an error.
const MAX_REPORTS: usize = 20_000;

pub struct Command {
    /// The values of its name and its arguments, with variables left as written.
    pub words: Vec<String>,
    /// It stands inside `$(...)`.
    pub substituted: bool,
    pub joint: Joint,
    pub redirections: Vec<Redirection>,
}

#[derive(Default)]
pub struct Script {
    pub commands: Vec<Command>,
    /// The first line of each, such as `$name = 1`.
    pub assignments: Vec<String>,
    /// A limit has cut it short.
    pub cut: bool,
}

fn parse(script: &str) -> Option<Tree> {
    thread_local!(static PARSER: RefCell<Parser> = RefCell::new(Parser::new()));
    PARSER.with_borrow_mut(|parser| {
        parser.set_language(&tree_sitter_powershell::LANGUAGE.into()).ok()?;
        let mut reports = 0;
        let mut is_in_time = |_: &ParseState| {
            reports += 1;
            if reports < MAX_REPORTS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let options = ParseOptions::new().progress_callback(&mut is_in_time);
        let mut read = |at: usize, _| script.as_bytes().get(at..).unwrap_or_default();
        parser.parse_with_options(&mut read, None, Some(options))
    })
}

pub fn read(script: &str) -> Script {
    let kept = format!("{}\n", &script[..script.floor_char_boundary(MAX_SCRIPT)]);
    let Some(tree) = parse(&kept) else { return Script { cut: true, ..Script::default() } };
    let mut commands = Vec::new();
    let mut functions = Vec::new();
    let mut assignments = Vec::new();
    let mut ahead = vec![(tree.root_node(), false)];
    let mut cursor = tree.walk();
    while let Some((node, substituted)) = ahead.pop() {
        let kind = node.kind();
        let text = &kept[node.byte_range()];
        let is_stray = || node.parent().is_some_and(|parent| parent.is_error());
        let words = match kind {
            // Past such an error, the parser may take the inside of a string for commands.
            _ if node.is_missing() || node.is_error() && node.child_count() == 0 => break,
            _ if !node.is_named() && text.contains(['"', '\'']) && is_stray() => break,
            "generic_token" if ['"', '\''].iter().any(|it| text.matches(*it).count() % 2 == 1) => {
                break;
            }
            "function_name" => {
                functions.push(text.to_lowercase());
                None
            }
            "assignment_expression" => {
                assignments.extend(text.lines().next().map(str::to_owned));
                None
            }
            "command" => words_of(node, &kept),
            "command_name" if is_stray() => Some(vec![text.to_owned()]),
            _ => None,
        };
        let words = words.filter(|words| !is_expression(&words[0]));
        commands.extend(words.map(|words| Command {
            words,
            substituted,
            joint: joint_at(&kept[node.end_byte()..]),
            redirections: redirections_of(node, &kept),
        }));
        let substituted = substituted || kind == "sub_expression";
        let first_new = ahead.len();
        ahead.extend(node.children(&mut cursor).map(|child| (child, substituted)));
        ahead[first_new..].reverse();
    }
    commands.retain(|command| !functions.contains(&command.words[0].to_lowercase()));
    Script { commands, assignments, cut: script.len() > MAX_SCRIPT }
}

/// The operator with which the rest of a script starts.
fn joint_at(rest: &str) -> Joint {
    let rest = rest.trim_start_matches([' ', '\t', ')']);
    let operator = ["&&", "||", "|", "&"].into_iter().find(|it| rest.starts_with(it));
    operator.map_or(Joint::Sequence, Joint::of)
}

fn redirections_of(command: Node, script: &str) -> Vec<Redirection> {
    let Some(elements) = command.child_by_field_name("command_elements") else { return Vec::new() };
    let text = |node: Node| script[node.byte_range()].trim();
    elements
        .children(&mut elements.walk())
        .filter(|element| element.kind() == "redirection")
        .filter_map(|it| Redirection::of(text(it.child(0)?), unquote(text(it.child(1)?))))
        .collect()
}

/// The grammar takes some ranges, amounts and members for commands: `1..5`, `300KB`, `.Name`.
fn is_expression(name: &str) -> bool {
    let is_member = name.starts_with('.') && !name.contains(['/', '\\']);
    let is_number = name.starts_with(|it: char| it.is_ascii_digit()) && !name.starts_with("7z");
    is_member || is_number
}

/// A script block that is called has no name, and its own commands are found by themselves.
fn words_of(command: Node, script: &str) -> Option<Vec<String>> {
    let name = &script[command.child_by_field_name("command_name")?.byte_range()];
    if name.starts_with(['{', '(']) {
        return None;
    }
    let mut words = vec![name.to_owned()];
    let mut word_end = None;
    if let Some(elements) = command.child_by_field_name("command_elements") {
        for element in elements.children(&mut elements.walk()) {
            let text = &script[element.byte_range()];
            match (element.kind(), words.last_mut()) {
                ("command_argument_sep" | "redirection", _) => continue,
                (_, Some(word)) if word_end == Some(element.start_byte()) => word.push_str(text),
                _ => words.push(text.to_owned()),
            }
            word_end = Some(element.end_byte());
        }
    }
    Some(words.iter().map(|word| unquote(word.trim())).collect())
}

fn unquote(word: &str) -> String {
    let within = |start: &str, end: &str| word.strip_prefix(start)?.strip_suffix(end);
    if let Some(text) = within("@'", "'@") {
        return text.to_owned();
    }
    if let Some(text) = within("'", "'") {
        return text.replace("''", "'");
    }
    let Some(text) = within("@\"", "\"@").or(within("\"", "\"")) else { return word.to_owned() };
    let (mut value, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '`' if letters.next_if_eq(&'n').is_some() => value.push('\n'),
            '`' => value.extend(letters.next()),
            '"' if !word.starts_with('@') => value.extend(letters.next()),
            _ => value.push(letter),
        }
    }
    value
}

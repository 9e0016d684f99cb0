//! Walks a script's tokens and finds its simple commands, in source order.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::slice::Iter;

use brush_parser::Token;

use super::programs::{self, Program, Resolved};
use super::{MAX_COMMAND, Vocabulary, words};

const MAX_DEPTH: usize = 16;
/// How much text is tokenized in all: each level of nesting reads its part again.
const MAX_WORK: usize = 3 * MAX_COMMAND;

/// What surrounds a script.
#[derive(Clone, Default)]
pub struct Setting {
    depth: usize,
    substituted: bool,
    runner: Option<String>,
}

/// An open bracket or block whose end changes how the next words are read.
#[derive(PartialEq)]
enum Open {
    Subshell,
    /// `<(...)`, with the words so far of the command that it is an argument of.
    ProcessSubstitution(Vec<String>),
    Case,
}

pub struct Walker<'a> {
    vocabulary: &'a Vocabulary,
    work: usize,
    found: Vec<Program>,
    /// The programs in each function's body, held back until its first call.
    functions: BTreeMap<String, Vec<Program>>,
    pub cut: bool,
}

type Tokens<'t> = Peekable<Iter<'t, Token>>;

fn is_operator(token: &Token, text: &str) -> bool {
    matches!(token, Token::Operator(operator, _) if operator == text)
}

fn adjacent(left: &Token, right: &Token) -> bool {
    left.location().end.index == right.location().start.index
}

fn is_redirection(token: &Token) -> bool {
    matches!(token, Token::Operator(operator, _) if operator.contains(['<', '>']))
}

impl<'a> Walker<'a> {
    pub fn new(vocabulary: &'a Vocabulary) -> Self {
        Walker { vocabulary, work: 0, found: Vec::new(), functions: BTreeMap::new(), cut: false }
    }

    /// Takes what was found. A function that was never seen to be called ranks like a substitution.
    pub fn programs(&mut self) -> Vec<Program> {
        let uncalled = std::mem::take(&mut self.functions).into_values().flatten();
        self.found
            .drain(..)
            .chain(uncalled.map(|program| Program { substituted: true, ..program }))
            .collect()
    }

    pub fn script(&mut self, script: &str, setting: &Setting) {
        self.work += script.len() + 64;
        if setting.depth > MAX_DEPTH || self.work > MAX_WORK {
            self.cut = true;
            return;
        }
        let (tokens, cut) = words::tokenize(script);
        self.cut |= cut;
        let mut tokens = tokens.iter().peekable();
        let (mut command, mut open): (Vec<String>, Vec<Open>) = Default::default();
        let mut setting = Setting { depth: setting.depth + 1, ..setting.clone() };
        let outer_substituted = setting.substituted;
        let mut process_substitutions = 0;
        let mut function: Option<String> = None;
        // For each open `{`, the function that it is the body of, and where its programs start.
        let mut braces: Vec<Option<(String, usize)>> = Vec::new();
        while let Some(token) = tokens.next() {
            let next_is = |tokens: &mut Tokens, text| {
                tokens.peek().is_some_and(|next| is_operator(next, text))
            };
            match token {
                Token::Word(word, _) => {
                    let defined = function.take();
                    match word.as_str() {
                        _ if !command.is_empty() => {}
                        "function" => function = tokens.peek().map(|name| name.to_str().to_owned()),
                        "{" => braces.push(defined.map(|name| (name, self.found.len()))),
                        "}" => {
                            if let Some((name, start)) = braces.pop().flatten() {
                                self.functions
                                    .entry(name)
                                    .or_default()
                                    .extend(self.found.drain(start..));
                            }
                        }
                        _ => {}
                    }
                    let names_descriptor = (word.bytes().all(|byte| byte.is_ascii_digit())
                        || word.starts_with('{') && word.ends_with('}'))
                        && tokens
                            .peek()
                            .is_some_and(|next| is_redirection(next) && adjacent(token, next));
                    if word.ends_with('=') && next_is(&mut tokens, "(") {
                        self.skip_until(&mut tokens, &setting, |token| is_operator(token, ")"));
                    } else if !(names_descriptor
                        || command.is_empty()
                            && self.keyword(word, &mut tokens, &mut open, &setting))
                    {
                        command.push(word.clone());
                    }
                }
                Token::Operator(operator, _) => match operator.as_str() {
                    "<" | ">" if next_is(&mut tokens, "(") => {
                        tokens.next();
                        open.push(Open::ProcessSubstitution(std::mem::take(&mut command)));
                        process_substitutions += 1;
                    }
                    // The tag, the body and the tag again.
                    "<<" | "<<-" => drop(tokens.nth(2)),
                    _ if is_redirection(token) => {
                        if let Some(target) = tokens.next_if(|next| matches!(next, Token::Word(..)))
                        {
                            self.substitutions(target.to_str(), &setting);
                        }
                    }
                    "(" if next_is(&mut tokens, ")") => {
                        // A function's name is no command.
                        tokens.next();
                        function = command.pop().or(function);
                        command.clear();
                    }
                    "(" if tokens
                        .peek()
                        .is_some_and(|next| is_operator(next, "(") && adjacent(token, next))
                        && is_arithmetic(tokens.clone()) =>
                    {
                        self.skip_parentheses(&mut tokens, &setting);
                    }
                    "(" => {
                        // `time (make)` times the subshell.
                        command.clear();
                        open.push(Open::Subshell);
                    }
                    _ => {
                        self.command(&std::mem::take(&mut command), &setting);
                        if operator == ")" && open.last() != Some(&Open::Case) {
                            if let Some(Open::ProcessSubstitution(outer)) = open.pop() {
                                command = outer;
                                process_substitutions -= 1;
                            }
                        } else if matches!(operator.as_str(), ";;" | ";&" | ";;&") {
                            self.skip_pattern(&mut tokens, &setting);
                        }
                    }
                },
            }
            setting.substituted = outer_substituted || process_substitutions > 0;
        }
        self.command(&command, &setting);
    }

    /// Acts on a reserved word at the start of a command, and says whether it was one.
    fn keyword(
        &mut self,
        word: &str,
        tokens: &mut Tokens,
        open: &mut Vec<Open>,
        setting: &Setting,
    ) -> bool {
        match word {
            "if" | "then" | "else" | "elif" | "fi" | "while" | "until" | "do" | "done" | "{"
            | "}" | "!" | "coproc" => {}
            "time"
                if tokens.peek().is_some_and(|next| {
                    matches!(next.to_str(), "{" | "for" | "while" | "if" | "!")
                }) => {}
            "for" | "select" if tokens.next_if(|next| is_operator(next, "(")).is_some() => {
                self.skip_parentheses(tokens, setting)
            }
            "for" | "select" => {
                self.skip_until(tokens, setting, |token| matches!(token, Token::Operator(..)))
            }
            "function" => drop(tokens.next()),
            "case" => {
                open.push(Open::Case);
                self.skip_pattern(tokens, setting);
            }
            "esac" => drop(open.pop_if(|open| *open == Open::Case)),
            "[[" => {
                self.command(&[word.to_owned()], setting);
                self.skip_until(tokens, setting, |token| token.to_str() == "]]");
            }
            _ => return false,
        }
        true
    }

    /// Passes over tokens up to and including the last, looking only at their substitutions.
    fn skip_until(
        &mut self,
        tokens: &mut Tokens,
        setting: &Setting,
        mut is_last: impl FnMut(&Token) -> bool,
    ) {
        for token in tokens.by_ref().take_while(|token| !is_last(token)) {
            self.substitutions(token.to_str(), setting);
        }
    }

    fn skip_parentheses(&mut self, tokens: &mut Tokens, setting: &Setting) {
        let mut depth = 1;
        self.skip_until(tokens, setting, |token| {
            depth += i32::from(is_operator(token, "(")) - i32::from(is_operator(token, ")"));
            depth == 0
        });
    }

    fn skip_pattern(&mut self, tokens: &mut Tokens, setting: &Setting) {
        while let Some(token) = tokens.next_if(|token| token.to_str() != "esac") {
            if is_operator(token, ")") {
                return;
            }
            self.substitutions(token.to_str(), setting);
        }
    }

    fn substitutions(&mut self, word: &str, setting: &Setting) {
        for script in words::substitutions(word) {
            self.script(script, &Setting { substituted: true, runner: None, ..*setting });
        }
    }

    fn command(&mut self, command: &[String], setting: &Setting) {
        let (assignments, rest) =
            command.split_at(command.iter().take_while(|word| words::is_assignment(word)).count());
        assignments.iter().for_each(|word| self.substitutions(word, setting));
        let values: Vec<String> = rest.iter().map(|word| words::unquote(word)).collect();
        let mut runner = setting.runner.clone();
        match programs::resolve(&values, self.vocabulary, &mut runner) {
            Resolved::Nothing => {}
            _ if self.functions.contains_key(&values[0]) => {
                let body = self.functions.get_mut(&values[0]).into_iter().flat_map(std::mem::take);
                self.found.extend(body.map(|it| Program {
                    substituted: it.substituted || setting.substituted,
                    ..it
                }));
            }
            Resolved::Program { family, subcommand } => {
                self.found.push(Program {
                    family,
                    subcommand,
                    runner,
                    substituted: setting.substituted,
                });
            }
            Resolved::Script { shell, text } => {
                let before = self.found.len();
                // `eval "$(fnm env)"` only prepares for the work.
                let substituted = setting.substituted || shell == "eval" && text.starts_with("$(");
                self.script(&text, &Setting { runner: runner.clone(), substituted, ..*setting });
                if self.found.len() == before {
                    self.found.push(Program {
                        family: shell,
                        subcommand: None,
                        runner,
                        substituted: setting.substituted,
                    });
                }
                return;
            }
        }
        rest.iter().for_each(|word| self.substitutions(word, setting));
    }
}

/// After `(` and before a second one: `((i++))` closes both together, and `((a); b)` does not.
fn is_arithmetic(tokens: Tokens) -> bool {
    let mut depth = 0;
    let mut ahead = tokens.take(256).peekable();
    while let Some(token) = ahead.next() {
        depth += i32::from(is_operator(token, "(")) - i32::from(is_operator(token, ")"));
        if depth == 0 {
            return ahead
                .peek()
                .is_some_and(|next| is_operator(next, ")") && adjacent(token, next));
        }
    }
    false
}

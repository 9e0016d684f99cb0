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

struct FunctionBody {
    name: String,
    /// Where its programs start among those found.
    first_program: usize,
}

/// Where the walk through one script stands.
#[derive(Default)]
struct ScriptState {
    /// The words of the present command so far.
    command: Vec<String>,
    open: Vec<Open>,
    /// How many of `open` are process substitutions.
    process_substitutions: usize,
    /// The function that has just been named, and whose body may come next.
    function: Option<String>,
    /// For each open `{`, the function that it is the body of, if any.
    braces: Vec<Option<FunctionBody>>,
}

impl ScriptState {
    fn close_bracket(&mut self) {
        if let Some(Open::ProcessSubstitution(outer_command)) = self.open.pop() {
            self.command = outer_command;
            self.process_substitutions -= 1;
        }
    }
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

fn next_is(tokens: &mut Tokens, operator: &str) -> bool {
    tokens.peek().is_some_and(|next| is_operator(next, operator))
}

/// The `2` of `2>`, or the `{log}` of `{log}>`, is no argument.
fn names_descriptor(token: &Token, tokens: &mut Tokens) -> bool {
    let word = token.to_str();
    let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
    let is_variable = word.starts_with('{') && word.ends_with('}');
    let is_redirected =
        tokens.peek().is_some_and(|next| is_redirection(next) && adjacent(token, next));
    (is_number || is_variable) && is_redirected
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
        let is_substituted = setting.substituted;
        let mut setting = Setting { depth: setting.depth + 1, ..setting.clone() };
        let mut state = ScriptState::default();
        while let Some(token) = tokens.next() {
            match token {
                Token::Word(..) => self.word(token, &mut tokens, &mut state, &setting),
                Token::Operator(..) => self.operator(token, &mut tokens, &mut state, &setting),
            }
            setting.substituted = is_substituted || state.process_substitutions > 0;
        }
        self.command(&state.command, &setting);
    }

    fn word(
        &mut self,
        token: &Token,
        tokens: &mut Tokens,
        state: &mut ScriptState,
        setting: &Setting,
    ) {
        let word = token.to_str();
        let starts_command = state.command.is_empty();
        let just_named = state.function.take();
        match word {
            _ if !starts_command => {}
            "function" => state.function = tokens.peek().map(|name| name.to_str().to_owned()),
            "{" => {
                let first_program = self.found.len();
                state.braces.push(just_named.map(|name| FunctionBody { name, first_program }));
            }
            "}" => {
                if let Some(body) = state.braces.pop().flatten() {
                    let programs = self.found.drain(body.first_program..);
                    self.functions.entry(body.name).or_default().extend(programs);
                }
            }
            _ => {}
        }
        let starts_array = word.ends_with('=') && next_is(tokens, "(");
        if starts_array {
            self.skip_until(tokens, setting, |token| is_operator(token, ")"));
            return;
        }
        if names_descriptor(token, tokens) {
            return;
        }
        let was_keyword = match starts_command {
            true => self.keyword(word, tokens, &mut state.open, setting),
            false => false,
        };
        if !was_keyword {
            state.command.push(word.to_owned());
        }
    }

    fn operator(
        &mut self,
        token: &Token,
        tokens: &mut Tokens,
        state: &mut ScriptState,
        setting: &Setting,
    ) {
        match token.to_str() {
            "<" | ">" if next_is(tokens, "(") => {
                tokens.next();
                let outer_command = std::mem::take(&mut state.command);
                state.open.push(Open::ProcessSubstitution(outer_command));
                state.process_substitutions += 1;
            }
            // The tag, the body and the tag again follow.
            "<<" | "<<-" => drop(tokens.nth(2)),
            _ if is_redirection(token) => {
                if let Some(target) = tokens.next_if(|next| matches!(next, Token::Word(..))) {
                    self.substitutions(target.to_str(), setting);
                }
            }
            "(" if next_is(tokens, ")") => {
                // A function's name is no command.
                tokens.next();
                if let Some(name) = state.command.pop() {
                    state.function = Some(name);
                }
                state.command.clear();
            }
            "(" if starts_arithmetic(token, tokens) => self.skip_parentheses(tokens, setting),
            "(" => {
                // `time (make)` times the subshell.
                state.command.clear();
                state.open.push(Open::Subshell);
            }
            separator => {
                let command = std::mem::take(&mut state.command);
                self.command(&command, setting);
                match separator {
                    ")" if state.open.last() != Some(&Open::Case) => state.close_bracket(),
                    ";;" | ";&" | ";;&" => self.skip_pattern(tokens, setting),
                    _ => {}
                }
            }
        }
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

/// `((i++))` closes both of its brackets together, and `((a); b)` does not.
fn starts_arithmetic(bracket: &Token, following: &Tokens) -> bool {
    let mut ahead = following.clone().take(256).peekable();
    if !ahead.peek().is_some_and(|next| is_operator(next, "(") && adjacent(bracket, next)) {
        return false;
    }
    let mut depth = 0;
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

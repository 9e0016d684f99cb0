//! Finds a script's simple commands, in source order. It walks a POSIX shell's tokens itself.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::slice::Iter;

use brush_parser::Token;

use super::programs::{self, Program, Resolved};
use super::variables::Variables;
use super::{Joint, Language, MAX_COMMAND, Redirection, Vocabulary};
use super::{cmd, language, powershell, words};

const MAX_DEPTH: usize = 16;
/// How much text is tokenized in all: each level of nesting reads its part again.
const MAX_WORK: usize = 3 * MAX_COMMAND;

/// What surrounds a script.
#[derive(Clone, Default)]
pub struct Setting {
    depth: usize,
    substituted: bool,
    is_in_loop: bool,
    runner: Option<String>,
    language: Language,
}

impl Setting {
    pub fn of(language: Language) -> Setting {
        Setting { language, ..Setting::default() }
    }
}

/// An open bracket or block whose end changes how the next words are read.
#[derive(PartialEq)]
enum Open {
    Subshell,
    /// `<(...)`, with the words and redirections so far of the command that it is an argument of.
    ProcessSubstitution(Vec<String>, Vec<Redirection>),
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
    redirections: Vec<Redirection>,
    /// The `2` of a `2>` whose operator comes next.
    descriptor: String,
    open: Vec<Open>,
    /// How many of `open` are process substitutions.
    process_substitutions: usize,
    open_loops: usize,
    /// The function that has just been named, and whose body may come next.
    function: Option<String>,
    /// For each open `{`, the function that it is the body of, if any.
    braces: Vec<Option<FunctionBody>>,
}

impl ScriptState {
    fn close_bracket(&mut self) {
        if let Some(Open::ProcessSubstitution(outer_command, redirections)) = self.open.pop() {
            self.command = outer_command;
            self.redirections = redirections;
            self.process_substitutions -= 1;
        }
    }
}

pub struct Walker<'a> {
    vocabulary: &'a Vocabulary,
    work: usize,
    found: Vec<Program>,
    /// Where the program of the latest command is among those found.
    latest: Option<usize>,
    /// The programs in each function's body, held back until its first call.
    functions: BTreeMap<String, Vec<Program>>,
    /// The script that is being read as a POSIX shell's has turned out to be PowerShell's.
    is_misread: bool,
    pub variables: Variables,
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
        Walker {
            vocabulary,
            work: 0,
            found: Vec::new(),
            latest: None,
            functions: BTreeMap::new(),
            is_misread: false,
            variables: Variables::default(),
            cut: false,
        }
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
        let inner = |language| Setting { depth: setting.depth + 1, language, ..setting.clone() };
        match setting.language {
            Language::PowerShell => self.powershell_script(script, &inner(Language::PowerShell)),
            Language::Cmd => {
                for (command, joint) in cmd::commands(script) {
                    self.run(&command, &inner(Language::Cmd));
                    self.join(joint, Vec::new());
                }
            }
            language @ (Language::Posix | Language::Unknown) => {
                let (found, functions) = (self.found.len(), self.functions.clone());
                let outer_is_misread = std::mem::take(&mut self.is_misread);
                self.posix_script(script, inner(language));
                if std::mem::replace(&mut self.is_misread, outer_is_misread) {
                    self.found.truncate(found);
                    self.functions = functions;
                    self.powershell_script(script, &inner(Language::PowerShell));
                }
            }
        }
    }

    fn powershell_script(&mut self, script: &str, setting: &Setting) {
        let script = powershell::read(script);
        self.cut |= script.cut;
        script.assignments.iter().for_each(|text| self.variables.note_assignment(text));
        for command in script.commands {
            let substituted = setting.substituted || command.substituted;
            self.run(&command.words, &Setting { substituted, ..setting.clone() });
            self.join(command.joint, command.redirections);
        }
    }

    /// Says what follows the latest command. A new line after `&&` changes nothing.
    fn join(&mut self, joint: Joint, redirections: Vec<Redirection>) {
        let Some(program) = self.latest.and_then(|at| self.found.get_mut(at)) else { return };
        program.redirections.extend(redirections);
        if joint != Joint::Sequence {
            program.joint = joint;
        }
    }

    fn posix_script(&mut self, script: &str, mut setting: Setting) {
        let (tokens, cut) = words::tokenize(script);
        self.cut |= cut;
        // Only PowerShell's `&` can begin a command.
        self.is_misread |=
            tokens.windows(2).any(|pair| is_operator(&pair[0], ";") && is_operator(&pair[1], "&"))
                || tokens.first().is_some_and(|first| is_operator(first, "&"));
        let mut tokens = tokens.iter().peekable();
        let (is_substituted, is_in_loop) = (setting.substituted, setting.is_in_loop);
        let mut state = ScriptState::default();
        while let Some(token) = tokens.next() {
            match token {
                Token::Word(..) => self.word(token, &mut tokens, &mut state, &setting),
                Token::Operator(..) => self.operator(token, &mut tokens, &mut state, &setting),
            }
            setting.substituted = is_substituted || state.process_substitutions > 0;
            setting.is_in_loop = is_in_loop || state.open_loops > 0;
        }
        self.command(&state.command, &setting);
        self.join(Joint::Sequence, state.redirections);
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
            "do" => state.open_loops += 1,
            "done" => state.open_loops = state.open_loops.saturating_sub(1),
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
            word.clone_into(&mut state.descriptor);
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
        let descriptor = std::mem::take(&mut state.descriptor);
        match token.to_str() {
            "<" | ">" if next_is(tokens, "(") => {
                tokens.next();
                let outer_command = std::mem::take(&mut state.command);
                let redirections = std::mem::take(&mut state.redirections);
                state.open.push(Open::ProcessSubstitution(outer_command, redirections));
                state.process_substitutions += 1;
            }
            // The tag, the body and the tag again follow.
            "<<" | "<<-" => drop(tokens.nth(2)),
            operator if is_redirection(token) => {
                if let Some(target) = tokens.next_if(|next| matches!(next, Token::Word(..))) {
                    self.substitutions(target.to_str(), setting);
                    let file = words::unquote(target.to_str());
                    state.redirections.extend(Redirection::of(&(descriptor + operator), file));
                }
            }
            "(" if next_is(tokens, ")") => {
                self.is_misread |= language::is_powershell(&state.command, setting.language);
                // A function's name is no command.
                tokens.next();
                if let Some(name) = state.command.pop() {
                    state.function = Some(name);
                }
                state.command.clear();
            }
            "(" if starts_arithmetic(token, tokens) => self.skip_parentheses(tokens, setting),
            "(" => {
                self.is_misread |= language::is_powershell(&state.command, setting.language);
                // `time (make)` times the subshell.
                state.command.clear();
                state.open.push(Open::Subshell);
            }
            separator => {
                let command = std::mem::take(&mut state.command);
                self.command(&command, setting);
                self.join(Joint::of(separator), std::mem::take(&mut state.redirections));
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
                let head = tokens.clone().take_while(|token| matches!(token, Token::Word(..)));
                self.variables.note_loop(head.map(Token::to_str));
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
        let has_backquotes =
            setting.language != Language::Unknown || language::is_backquoted_command(word);
        let latest = self.latest;
        for script in words::substitutions(word, has_backquotes) {
            self.script(script, &Setting { substituted: true, runner: None, ..*setting });
        }
        self.latest = latest;
    }

    fn command(&mut self, command: &[String], setting: &Setting) {
        // What follows the end of a group belongs to the group's last command.
        if command.is_empty() {
            return;
        }
        self.variables.note_command(command);
        let (assignments, rest) =
            command.split_at(command.iter().take_while(|word| words::is_assignment(word)).count());
        assignments.iter().for_each(|word| self.substitutions(word, setting));
        self.is_misread |=
            assignments.is_empty() && language::is_powershell(rest, setting.language);
        let values: Vec<String> = rest.iter().map(|word| words::unquote(word)).collect();
        if self.run(&values, setting) == Ran::Program {
            rest.iter().for_each(|word| self.substitutions(word, setting));
        }
    }

    /// Notes what one command runs, given the values of its words.
    fn run(&mut self, values: &[String], setting: &Setting) -> Ran {
        let first_new = self.found.len();
        let ran = self.add_programs(values, setting);
        let is_own = |at: &usize| self.found[*at].substituted == setting.substituted;
        self.latest = (first_new..self.found.len()).rfind(is_own);
        ran
    }

    fn add_programs(&mut self, values: &[String], setting: &Setting) -> Ran {
        let mut runner = setting.runner.clone();
        let program = |family: String, subcommand, arguments, runner| Program {
            arguments,
            is_glue: programs::is_glue(&family, setting.language),
            family,
            subcommand,
            runner,
            substituted: setting.substituted,
            is_in_loop: setting.is_in_loop,
            joint: Joint::Sequence,
            redirections: Vec::new(),
        };
        match programs::resolve(values, self.vocabulary, &mut runner) {
            Resolved::Nothing => {}
            _ if self.functions.contains_key(&values[0]) => {
                let body = self.functions.get_mut(&values[0]).into_iter().flat_map(std::mem::take);
                self.found.extend(body.map(|it| Program {
                    substituted: it.substituted || setting.substituted,
                    ..it
                }));
            }
            Resolved::Program { family, subcommand, arguments } => {
                self.found.push(program(family, subcommand, arguments, runner))
            }
            Resolved::Script { shell, language, text } => {
                let before = self.found.len();
                // `eval "$(fnm env)"` only prepares for the work.
                let substituted = setting.substituted || shell == "eval" && text.starts_with("$(");
                self.script(
                    &text,
                    &Setting { runner: runner.clone(), substituted, language, ..*setting },
                );
                if self.found.len() == before {
                    self.found.push(program(shell, None, Vec::new(), runner));
                }
                return Ran::Script;
            }
        }
        Ran::Program
    }
}

#[derive(PartialEq)]
enum Ran {
    Program,
    /// Its arguments were read as a script, substitutions and all.
    Script,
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

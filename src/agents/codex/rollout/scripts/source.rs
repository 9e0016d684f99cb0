//! Finds the calls in a script's source, without running it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::agents::codex::rollout::open_calls::Flow;

const MAX_CALLS: usize = 64;
const STRING: &str = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`"#;
const COMMAND_KEYS: [&str; 2] = ["cmd", "command"];
const SHELL_TOOLS: [&str; 2] = ["shell_command", "exec_command"];

/// One place in the source that calls a tool.
#[derive(Clone, Debug, Default)]
pub struct Site<'a> {
    pub tool: &'a str,
    /// Those that are written out.
    pub arguments: Map<String, Value>,
    /// A part of its command is worked out as the script runs.
    pub is_computed: bool,
}

#[derive(Default)]
pub struct Source<'a> {
    pub sites: Vec<Site<'a>>,
    pub flow: Flow,
}

impl Site<'_> {
    fn has_command(&self) -> bool {
        COMMAND_KEYS.iter().any(|key| self.arguments.contains_key(*key))
    }

    fn add(&mut self, key: &str, token: &Captures) {
        let value = &token["value"];
        self.is_computed |=
            COMMAND_KEYS.contains(&key) && (is_template(value) || token.name("more").is_some());
        self.arguments.entry(key).or_insert_with(|| literal(value));
    }
}

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let call = r"\btools(?:\.(?P<tool>\w+)|(?P<any_tool>\[)[^\]]*\])\s*\(";
    let key = r#"["']?\b(?P<key>cmd|command|session_id|chars|path)["']?\s*[:=]\s*"#;
    let flow = r"(?P<loop>\b(?:for|while)\b|\.(?:map|flatMap|forEach|from)\()|(?P<branch>\b(?:if|switch)\b)|(?P<catch>\bcatch\b)|Promise\.(?P<all>\w+)";
    let pattern = format!(
        r"(?s){call}|{key}(?P<value>{STRING}|[0-9]+)(?P<more>\s*[+.])?|{flow}|{STRING}|//[^\n]*"
    );
    compile(&pattern)
});

impl<'a> Source<'a> {
    pub fn read(text: &'a str) -> Source<'a> {
        let mut source = Source::default();
        // Arguments can be written before their call, alone or as a list that a loop goes through.
        let mut loose: Vec<Site> = Vec::new();
        let mut before_each: Vec<Vec<Site>> = Vec::new();
        for token in TOKEN.captures_iter(text) {
            let by_name = || SHELL_TOOLS.into_iter().find(|tool| text.contains(tool));
            let tool = token
                .name("tool")
                .map(|it| it.as_str())
                .or_else(|| token.name("any_tool").and_then(|_| by_name()));
            if let Some(tool) = tool.filter(|_| source.sites.len() < MAX_CALLS) {
                source.sites.push(Site { tool, ..Site::default() });
                before_each.push(std::mem::take(&mut loose));
            } else if let Some(key) = token.name("key").map(|key| key.as_str()) {
                let is_free = |site: &&mut Site| !site.arguments.contains_key(key);
                match loose.last_mut().or(source.sites.last_mut()).filter(is_free) {
                    Some(site) => site.add(key, &token),
                    None => loose.push_mut(Site::default()).add(key, &token),
                }
            }
            source.flow.has_loop |= token.name("loop").is_some();
            source.flow.has_branch |= token.name("branch").is_some();
            source.flow.is_parallel |= token.name("all").is_some();
            source.flow.catches |= token.name("catch").is_some()
                || token.name("all").is_some_and(|it| it.as_str() != "all");
        }
        source.flow.reorders = source.sites.len() > 1 && reorders(text);
        if let ([site], [before]) = (&source.sites[..], &mut before_each[..])
            && source.flow.has_loop
            && !site.has_command()
        {
            before.extend(listed_commands(text).into_iter().flatten());
        }
        let sites = std::mem::take(&mut source.sites).into_iter().zip(before_each);
        let calls = sites.flat_map(|(site, before)| with_arguments(site, before, source.flow));
        source.sites = calls.take(MAX_CALLS).collect();
        source
    }
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern")
}

fn reorders(text: &str) -> bool {
    static RESULT: LazyLock<Regex> = LazyLock::new(|| compile(r"(\w+)\s*=\s*await\s+tools\b"));
    static USE: LazyLock<Regex> = LazyLock::new(|| compile(r"\btext\((?:JSON\.stringify\()?(\w+)"));
    let results =
        Vec::from_iter(RESULT.captures_iter(text).take(MAX_CALLS).map(|it| it[1].to_owned()));
    let place_of = |used: Captures| results.iter().position(|name| *name == used[1]);
    !USE.captures_iter(text).filter_map(place_of).is_sorted()
}

/// The strings of a list, if a loop gives each of them to a tool as its whole command.
fn listed_commands(text: &str) -> Option<Vec<Site<'static>>> {
    static LIST: LazyLock<Regex> =
        LazyLock::new(|| compile(&format!(r"\[(?:\s*(?:{STRING})\s*,?)+\s*\]")));
    static ITEM: LazyLock<Regex> = LazyLock::new(|| compile(STRING));
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?:for\s*\(\s*(?:const|let)\s+|\.map\(\s*(?:async\s*)?\(?)(\w+)")
    });
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| compile(r"[{,]\s*(cmd|command)\s*(?::\s*(\w+)\s*)?[,}]"));
    let (variable, command) = (VARIABLE.captures(text)?, COMMAND.captures(text)?);
    let given = command.get(2).or(command.get(1))?.as_str();
    let list = LIST.find(&text[..command.get_match().start()]).filter(|_| given == &variable[1])?;
    let site_of = |item: &str| Site {
        arguments: Map::from_iter([(command[1].to_owned(), literal(item))]),
        is_computed: is_template(item),
        ..Site::default()
    };
    Some(ITEM.find_iter(list.as_str()).map(|item| site_of(item.as_str())).collect())
}

fn is_template(string: &str) -> bool {
    string.starts_with('`') && string.contains("${")
}

/// A call that has no command of its own takes what was written before it.
fn with_arguments<'a>(site: Site<'a>, mut before: Vec<Site>, flow: Flow) -> Vec<Site<'a>> {
    if SHELL_TOOLS.contains(&site.tool) {
        before.retain(Site::has_command);
    }
    if !flow.has_loop || !SHELL_TOOLS.contains(&site.tool) {
        before.drain(..before.len().saturating_sub(1));
    }
    if site.has_command() || before.is_empty() {
        return vec![site];
    }
    let completed = |Site { mut arguments, is_computed, .. }: Site| {
        arguments.extend(site.arguments.clone());
        Site { tool: site.tool, arguments, is_computed }
    };
    before.into_iter().map(completed).collect()
}

fn literal(text: &str) -> Value {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| compile(r"\\(.)"));
    let unescaped = |found: &Captures| match &found[1] {
        "n" => "\n".to_owned(),
        "t" => "\t".to_owned(),
        other => other.to_owned(),
    };
    serde_json::from_str(text).unwrap_or_else(|_| {
        ESCAPE.replace_all(text.get(1..text.len() - 1).unwrap_or_default(), unescaped).into()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn calls_in(text: &str) -> Value {
        Source::read(text)
            .sites
            .iter()
            .map(|it| json!([it.tool, it.arguments, it.is_computed]))
            .collect()
    }

    #[test]
    fn calls_are_found_outside_strings_and_comments_only() {
        let source = r#"
            const patch = "+ await tools.fake({cmd: \"no\"})"; // tools.gone()
            const [a, b] = await Promise.all([
                tools.exec_command({"cmd": "rg \"tea\" src", workdir: '/x'}),
                tools.write_stdin({ session_id: 7, chars: '' }),
            ]);
            text(await tools.exec_command({cmd: `git show ${a}`}));"#;
        assert_eq!(
            calls_in(source),
            json!([
                ["exec_command", {"cmd": "rg \"tea\" src"}, false],
                ["write_stdin", {"session_id": 7, "chars": ""}, false],
                ["exec_command", {"cmd": "git show ${a}"}, true],
            ])
        );
    }

    #[test]
    fn a_loop_over_a_list_of_commands_makes_a_call_for_each() {
        let source = r#"
            const jobs = [["shell_command", {command: 'type a\\b'}], ["shell_command", {command: "ls " + x}]];
            for (const [name, job] of jobs) text(await tools[name](job));"#;
        assert_eq!(
            calls_in(source),
            json!([["shell_command", {"command": r"type a\b"}, false], ["shell_command", {"command": "ls "}, true]])
        );
    }
}

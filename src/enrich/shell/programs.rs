//! Finds the program that a simple command runs, through wrappers and runners.

use super::{Joint, Language, Redirection, UNKNOWN, Vocabulary, cmd, words};

#[derive(Clone)]
pub struct Program {
    pub family: String,
    pub subcommand: Option<String>,
    pub runner: Option<String>,
    /// They are not redacted, so they must not be stored.
    pub arguments: Vec<String>,
    /// It stands inside `$(...)`.
    pub substituted: bool,
    /// It only prepares for the work, or tells of it.
    pub is_glue: bool,
    pub is_in_loop: bool,
    pub joint: Joint,
    pub redirections: Vec<Redirection>,
}

pub fn is_glue(family: &str, language: Language) -> bool {
    match language {
        Language::Posix | Language::Unknown => listed(GLUE, family),
        Language::PowerShell | Language::Cmd => listed(WINDOWS_GLUE, &family.to_lowercase()),
    }
}

pub enum Resolved {
    Nothing,
    Program {
        family: String,
        subcommand: Option<String>,
        arguments: Vec<String>,
    },
    /// A string that `shell` runs as a script.
    Script {
        shell: String,
        language: Language,
        text: String,
    },
}

pub fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

const GLUE: &str = "cd pushd popd export unset source . set shopt echo printf sleep true false : test [ [[ exit return \
    wait read local declare typeset readonly alias unalias trap shift break continue umask ulimit let disown hash exec \
    command type";
const WINDOWS_GLUE: &str = "cd chdir pushd popd set setlocal chcp echo sleep exit set-location \
    push-location pop-location write-host write-output start-sleep set-strictmode";
const SHELLS: &str = "sh bash zsh dash ksh ash fish";
const INTERPRETERS: &str = "python pypy pip ruby perl php node lua luajit tclsh";

/// A program that runs the command in the rest of its line.
struct Launcher {
    /// Its name, then any subcommand.
    words: &'static str,
    /// Options that take the next word as their value.
    valued: &'static str,
    /// Options that are known to take none. After any other, the next word may be a value and names
    /// no program.
    switches: &'static str,
    /// How many operands come before the command.
    operands: usize,
    is_runner: bool,
}

const fn wrapper(words: &'static str, valued: &'static str, operands: usize) -> Launcher {
    Launcher { words, valued, switches: "*", operands, is_runner: false }
}

const fn runner(words: &'static str, valued: &'static str, switches: &'static str) -> Launcher {
    Launcher { words, valued, switches, operands: 0, is_runner: true }
}

const UV_VALUED: &str = "--with -w --with-editable --with-requirements --from --python -p --project --directory --package \
    --extra --group --only-group --no-group --env-file --index --index-url --default-index --extra-index-url --cache-dir --config-file \
    --color --link-mode --resolution --prerelease --index-strategy --no-extra --exclude-newer --find-links";
const UV_SWITCHES: &str = "-q --quiet -v --verbose --frozen --locked --no-sync --isolated --no-project --all-extras --all-groups \
    --all-packages --dev --no-dev --offline --no-cache -n --active --refresh --exact -m --module -s --script -U --upgrade --no-editable";
const NODE_VALUED: &str = "-p --package -w --workspace --prefix -C --dir --filter -F --cwd --registry --cache --loglevel --node-options";
const NODE_SWITCHES: &str = "-y --yes --no --no-install -q --quiet -s --silent --bun -r --recursive --parallel --offline --prefer-offline --workspaces";
const CONDA_VALUED: &str = "-n --name -p --prefix --cwd";
const CONDA_SWITCHES: &str = "--no-capture-output --live-stream";

const LAUNCHERS: &[Launcher] = &[
    wrapper(
        "sudo",
        "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir --chroot --role --type --close-from --other-user --command-timeout",
        0,
    ),
    wrapper("doas", "-u -C", 0),
    wrapper("env", "-u -C -a --unset --chdir --argv0", 0),
    wrapper("time", "-f -o --format --output", 0),
    wrapper("timeout", "-k -s --kill-after --signal", 1),
    wrapper("gtimeout", "-k -s --kill-after --signal", 1),
    wrapper("nice", "-n --adjustment", 0),
    wrapper("ionice", "-c -n --class --classdata", 0),
    wrapper("nohup", "", 0),
    wrapper("setsid", "", 0),
    wrapper("stdbuf", "-i -o -e --input --output --error", 0),
    wrapper("unbuffer", "", 0),
    wrapper(
        "xargs",
        "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var",
        0,
    ),
    wrapper("exec", "-a", 0),
    wrapper("command", "", 0),
    wrapper("builtin", "", 0),
    wrapper("watch", "-n --interval", 0),
    wrapper("flock", "-w -E --timeout --wait --conflict-exit-code", 1),
    wrapper("taskset", "", 1),
    wrapper("chrt", "", 1),
    wrapper("chroot", "--userspec --groups", 1),
    wrapper("caffeinate", "-t -w", 0),
    wrapper("xvfb-run", "-n -s -e -f -p -w --server-args --server-num --error-file --auth-file", 0),
    wrapper("cross-env", "", 0),
    wrapper("strace", "-o -e -p -s -u -a -b -E -I -O -P -S -X --output", 0),
    wrapper("valgrind", "", 0),
    wrapper("direnv exec", "", 1),
    wrapper("rtk proxy", "", 0),
    wrapper("rtk run", "", 0),
    wrapper("rtk err", "", 0),
    wrapper("rtk test", "", 0),
    wrapper("rtk summary", "", 0),
    wrapper("rtk", "", 0),
    Launcher { switches: "-o --override", ..wrapper("dotenv run", "-f --file", 0) },
    Launcher { operands: 1, ..runner("rustup run", "", "--install") },
    runner("npx", NODE_VALUED, NODE_SWITCHES),
    runner("pnpx", NODE_VALUED, NODE_SWITCHES),
    runner("bunx", NODE_VALUED, NODE_SWITCHES),
    runner("bun x", NODE_VALUED, NODE_SWITCHES),
    runner("npm exec", NODE_VALUED, NODE_SWITCHES),
    runner("pnpm exec", NODE_VALUED, NODE_SWITCHES),
    runner("pnpm dlx", NODE_VALUED, NODE_SWITCHES),
    runner("yarn exec", NODE_VALUED, NODE_SWITCHES),
    runner("yarn dlx", NODE_VALUED, NODE_SWITCHES),
    runner("uvx", UV_VALUED, UV_SWITCHES),
    runner("uv run", UV_VALUED, UV_SWITCHES),
    runner("uv tool run", UV_VALUED, UV_SWITCHES),
    runner("pipx run", "--spec --python --index-url --pip-args", "--no-cache -q"),
    runner("poetry run", "-C --directory -P --project", "-q -n"),
    runner("pipenv run", "", ""),
    runner("pdm run", "-p --project --venv", ""),
    runner("hatch run", "-e --env", ""),
    runner("rye run", "", ""),
    runner("pixi run", "-e --environment --manifest-path", "--frozen --locked"),
    runner("conda run", CONDA_VALUED, CONDA_SWITCHES),
    runner("mamba run", CONDA_VALUED, CONDA_SWITCHES),
    runner("micromamba run", CONDA_VALUED, CONDA_SWITCHES),
    runner("bundle exec", "--gemfile", ""),
    runner("composer exec", "", ""),
];

/// What `rtk` does itself. After any other word it runs that program, and shortens its output.
const RTKS_OWN: &str = "read smart json deps env log init gain cc-economics config discover learn \
    lint format session rewrite hook hook-audit verify trust untrust telemetry help";

/// Runners whose own arguments can be anything, each with the words that end them.
const MARKED_RUNNERS: &[(&str, &str)] = &[
    ("mise exec", "--"),
    ("mise x", "--"),
    ("nix develop", "-c --command"),
    ("nix shell", "-c --command"),
    ("dotenv", "--"),
    ("dotenvx run", "--"),
    ("op run", "--"),
    ("doppler run", "--"),
    ("aws-vault exec", "--"),
];

/// Programs that have subcommands, and their options that take a value before the subcommand.
const SUBCOMMANDS: &[(&str, &str)] = &[
    ("git", "-C -c --git-dir --work-tree --namespace --config-env"),
    ("cargo rustup", "-C -Z --config --color --manifest-path"),
    ("npm pnpm yarn bun deno", NODE_VALUED),
    (
        "docker podman docker-compose",
        "-H --host -c --context --config -l --log-level -f --file -p --project-name --env-file --profile",
    ),
    (
        "kubectl oc helm",
        "-n --namespace --context --kube-context --kubeconfig --cluster --user -s --server --as --token",
    ),
    ("gh glab jj hg svn", "-R --repo --repository"),
    (
        "uv pip pipx poetry pipenv pdm hatch pixi conda mamba micromamba",
        "--directory --project --python -C --cache-dir --proxy",
    ),
    ("aws gcloud az", "--profile --region --project --output --endpoint-url --account"),
    ("apt apt-get apk dnf yum brew snap systemctl", "-o -t -c -H"),
    (
        "go dotnet swift zig flutter dart mix bundle gem composer rails terraform tofu pulumi nix mise bazel hooktel rtk",
        "-C",
    ),
];
/// Options before a subcommand that are known to take no value.
const GLOBAL_SWITCHES: &str = "--no-pager --paginate -P --bare --no-optional-locks -q -qq --quiet -v --verbose -y --yes -s --silent \
    -r --recursive -g --global --offline --locked --frozen --user --debug";

/// The family of a command word, or `None` if it is not a plain name.
fn family(word: &str, vocabulary: &Vocabulary) -> Option<String> {
    if matches!(word, "." | ":" | "[" | "[[") {
        return Some(word.to_owned());
    }
    // Its value would pass for a path.
    let is_assignment = word.contains('=');
    if word.contains("://") || word.contains("${") && word.ends_with('}') || is_assignment {
        return None;
    }
    let base = word.rsplit(['/', '\\']).next()?.split('@').next()?;
    let mut name =
        [".exe", ".EXE", ".cmd"].iter().find_map(|end| base.strip_suffix(end)).unwrap_or(base);
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if listed(INTERPRETERS, unversioned) {
        name = unversioned;
    }
    let name = vocabulary.aliases.get(name).map_or(name, String::as_str);
    let plain = name.len() <= 64
        && name.contains(|c: char| c.is_alphanumeric())
        && !name.starts_with(['-', '+'])
        && name.chars().all(|c| c.is_alphanumeric() || "._+-".contains(c));
    plain.then(|| name.to_owned())
}

/// Passes over leading options. Gives `None` after one that may or may not have taken the next
/// word.
fn after_options<'w>(
    mut words: &'w [String],
    valued: &str,
    switches: &str,
) -> Option<&'w [String]> {
    while let [option, rest @ ..] = words {
        if option == "--" {
            return Some(rest);
        }
        if !option.starts_with(['-', '+']) {
            break;
        }
        // In a cluster such as `-Eu`, the first letter that takes a value ends it.
        let short = !option.starts_with("--");
        let valued_at = option
            .char_indices()
            .skip(1)
            .find(|(_, letter)| short && listed(valued, &format!("-{letter}")));
        let takes_next =
            listed(valued, option) || valued_at.is_some_and(|(at, _)| at + 1 == option.len());
        let self_contained = option.contains('=')
            || option.starts_with('+')
            || valued_at.is_some()
            || switches == "*"
            || listed(switches, option);
        words = match rest.first() {
            Some(_) if takes_next => &rest[1..],
            Some(next) if !self_contained && !next.starts_with('-') => return None,
            _ => rest,
        };
    }
    Some(words)
}

fn subcommand(family: &str, arguments: &[String]) -> Option<String> {
    let (_, valued) = SUBCOMMANDS.iter().find(|(programs, _)| listed(programs, family))?;
    let word = after_options(arguments, valued, GLOBAL_SWITCHES)?.first()?;
    let plain = word.len() <= 32
        && word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-:".contains(c));
    plain.then(|| word.clone())
}

/// The words after a launcher's subcommands, if the command has them.
fn after_name<'w>(
    name: &str,
    valued: &str,
    switches: &str,
    family: &str,
    mut arguments: &'w [String],
) -> Option<&'w [String]> {
    let mut words = name.split(' ');
    (words.next() == Some(family)).then_some(())?;
    for word in words {
        let (first, rest) = after_options(arguments, valued, switches)?.split_first()?;
        (first == word).then_some(())?;
        arguments = rest;
    }
    Some(arguments)
}

/// Windows' shells read their options in any case, and take all the rest as the command.
fn windows_script(family: &str, arguments: &[String]) -> Option<(Language, String)> {
    let rest_after = |flags: &str| {
        // What follows a file's name is for that file.
        let options = arguments.iter().map(|word| word.to_lowercase());
        let at = options
            .take_while(|word| !listed("-file -f", word))
            .position(|word| listed(flags, &word))?;
        Some(&arguments[at + 1..])
    };
    match family.to_lowercase().as_str() {
        "powershell" | "pwsh" => {
            Some((Language::PowerShell, rest_after("-command -c /command")?.join(" ")))
        }
        // Git Bash would take a single slash for a path.
        "cmd" => Some((Language::Cmd, cmd::line_of(rest_after("/c //c /k")?))),
        _ => None,
    }
}

/// The string that this program hands to a POSIX shell, if it does.
fn inline_script(family: &str, arguments: &[String]) -> Option<String> {
    let after = |at: usize| arguments[at + 1..].iter().find(|word| !word.starts_with('-')).cloned();
    let flag = |flags: &str| arguments.iter().position(|word| listed(flags, word));
    let is_at = |at: usize, flags: &str| arguments.get(at).is_some_and(|word| listed(flags, word));
    match family {
        "eval" => Some(arguments.join(" ")),
        "su" | "runuser" => after(flag("-c --command")?),
        "env" if is_at(0, "-S") => Some(arguments[1..].join(" ")),
        "flock" if is_at(1, "-c") => after(1),
        "rtk" if is_at(0, "proxy run err test summary") && arguments.len() == 2 => after(0),
        "rtk" if is_at(0, "run") && is_at(1, "-c") => after(1),
        "npx" if is_at(0, "-c") => after(0),
        _ if listed(SHELLS, family) => {
            let mut at = 0;
            loop {
                let option = arguments.get(at).filter(|word| word.starts_with(['-', '+']))?;
                let cluster = !option.starts_with("--");
                if cluster && option.contains('c') {
                    return after(at);
                }
                at += 1 + usize::from(
                    cluster && option.ends_with(['o', 'O']) || option == "--rcfile",
                );
            }
        }
        _ => None,
    }
}

/// The module of `python -m`, with its arguments.
fn python_module(arguments: &[String]) -> Option<(&str, &[String])> {
    let mut rest = arguments;
    loop {
        let (option, after) = rest.split_first()?;
        let letters = option.strip_prefix('-')?.trim_start_matches(|c| "bBdEiIOPqsSuv".contains(c));
        rest = match letters.split_at_checked(1) {
            Some(("m", "")) => {
                return after.split_first().map(|(module, rest)| (module.as_str(), rest));
            }
            Some(("m", module)) => return Some((module, after)),
            Some(("W" | "X", "")) => after.get(1..)?,
            Some(("W" | "X", _)) => after,
            None if letters.is_empty() && option != "-" => after,
            _ => return None,
        };
    }
}

/// A wrapper or runner that a command starts with.
struct Launch<'w> {
    /// The words after its own options and operands, if it is sure where those end.
    rest: Option<&'w [String]>,
    is_runner: bool,
}

fn built_in_launch<'w>(family: &str, arguments: &'w [String]) -> Option<Launch<'w>> {
    let by_options = LAUNCHERS.iter().find_map(|it| {
        let after_name = after_name(it.words, it.valued, it.switches, family, arguments)?;
        let operands = after_options(after_name, it.valued, it.switches);
        let rest = operands.and_then(|operands| operands.get(it.operands..));
        Some(Launch { rest, is_runner: it.is_runner })
    });
    by_options.or_else(|| {
        MARKED_RUNNERS.iter().find_map(|(name, markers)| {
            let words = after_name(name, "", "", family, arguments)?;
            let marker = words.iter().position(|word| listed(markers, word))?;
            Some(Launch { rest: Some(&words[marker + 1..]), is_runner: true })
        })
    })
}

/// The user's launchers have options that we do not know, but `--` always ends them.
fn configured_launch<'w>(
    family: &str,
    arguments: &'w [String],
    vocabulary: &Vocabulary,
) -> Option<Launch<'w>> {
    let after_any = |names: &[String]| {
        names.iter().find_map(|name| after_name(name, "", "", family, arguments))
    };
    let (words, is_runner) = match after_any(&vocabulary.wrappers) {
        Some(words) => (words, false),
        None => (after_any(&vocabulary.runners)?, true),
    };
    let has_options = words.first().is_some_and(|word| word.starts_with('-'));
    let end = has_options.then(|| words.iter().position(|word| word == "--")).flatten();
    let rest = match end {
        Some(end) => Some(&words[end + 1..]),
        None => after_options(words, "", ""),
    };
    Some(Launch { rest, is_runner })
}

/// The command that another one starts.
struct Inner<'w> {
    word: &'w str,
    arguments: &'w [String],
    by_runner: bool,
}

fn inner_command<'w>(
    family: &str,
    arguments: &'w [String],
    vocabulary: &Vocabulary,
) -> Option<Inner<'w>> {
    let only_looks_up =
        family == "command" && arguments.first().is_some_and(|option| listed("-v -V", option));
    let is_rtks_own =
        family == "rtk" && subcommand(family, arguments).is_some_and(|it| listed(RTKS_OWN, &it));
    if only_looks_up || is_rtks_own {
        return None;
    }
    let launch = built_in_launch(family, arguments)
        .or_else(|| configured_launch(family, arguments, vocabulary));
    if let Some(Launch { rest: Some(rest), is_runner }) = launch {
        let start = rest.iter().position(|word| !words::is_assignment(word) && word != "--")?;
        let arguments = &rest[start + 1..];
        return Some(Inner { word: &rest[start], arguments, by_runner: is_runner });
    }
    if !listed("python pypy py", family) {
        return None;
    }
    let (word, arguments) = python_module(arguments)?;
    Some(Inner { word, arguments, by_runner: true })
}

/// Finds the program. `outermost_runner` is set unless it already has a value.
pub fn resolve(
    command: &[String],
    vocabulary: &Vocabulary,
    outermost_runner: &mut Option<String>,
) -> Resolved {
    let Some((first, mut arguments)) = command.split_first() else { return Resolved::Nothing };
    let mut word = first.as_str();
    loop {
        let Some(family) = family(word, vocabulary) else {
            return Resolved::Program {
                family: UNKNOWN.to_owned(),
                subcommand: None,
                arguments: arguments.to_vec(),
            };
        };
        let for_posix = || Some((Language::Posix, inline_script(&family, arguments)?));
        if let Some((language, text)) = windows_script(&family, arguments).or_else(for_posix) {
            return Resolved::Script { shell: family, language, text };
        }
        let Some(inner) = inner_command(&family, arguments, vocabulary) else {
            let subcommand = subcommand(&family, arguments);
            return Resolved::Program { family, subcommand, arguments: arguments.to_vec() };
        };
        // `watch` hands its words to a shell.
        if family == "watch" {
            let text = format!("{} {}", inner.word, inner.arguments.join(" "));
            return Resolved::Script { shell: family, language: Language::Posix, text };
        }
        if inner.by_runner && outermost_runner.is_none() {
            *outermost_runner = Some(family);
        }
        word = inner.word;
        arguments = inner.arguments;
    }
}

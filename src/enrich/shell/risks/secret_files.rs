//! Knows the files that hold credentials, and the programs that show what is in a file.

use super::arguments::{Arguments, is_one_of};
use crate::enrich::shell::joints::{Joint, Stream};
use crate::enrich::shell::programs::{Program, listed};

const PRINTERS: &str =
    "cat tac nl head tail less more bat cut sort uniq strings xxd od hexdump base64 diff";
/// Their first operand is a pattern or a script, unless an option gives that.
const FILTERS: &str = "grep egrep rg sed awk jq yq";
const WINDOWS_PRINTERS: &str = "get-content gc type select-string sls findstr";
const FILTERS_VALUED: &str =
    "-e -f -A -B -C -m -g --regexp --glob --include --exclude --exclude-dir";

const NAMES: &str = ".netrc _netrc .pgpass .git-credentials .pypirc .dev.vars .vault-token \
    credentials.json .credentials.json credentials.toml application_default_credentials.json \
    oauth_creds.json secrets.json secrets.yaml secrets.yml secrets.toml";
const PATH_ENDS: &[&str] = &[
    ".aws/credentials",
    ".docker/config.json",
    ".kube/config",
    "gh/hosts.yml",
    "~/.npmrc",
    "$home/.npmrc",
];
const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
/// With one of these words in its name, a file is made to be shared.
const HARMLESS_WORDS: &str =
    "example examples sample template tpl tmpl dist defaults schema pub public";
/// These make `.env.ts` a program that reads the settings.
const CODE_EXTENSIONS: &str = "ts js mjs cjs py go rs rb md";
const TEST_FOLDERS: &str = "testdata fixtures __fixtures__";

/// Whether a path is that of a file with passwords, tokens or a private key.
pub fn holds_secrets(path: &str) -> bool {
    let path = path.to_lowercase().replace('\\', "/");
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_environment = matches!(name, ".env*") || extension == "env" || name.starts_with(".env.");
    let is_key = SSH_KEYS.iter().any(|start| name.starts_with(start))
        || listed("key p12 pfx p8", extension)
        || extension == "pem"
            && (name.contains("key") || name.contains("priv") || folder.ends_with(".ssh"));
    let is_login = listed(NAMES, name)
        || PATH_ENDS.iter().any(|end| path.ends_with(end))
        || name == "auth.json" && folder.contains("/.")
        || extension == "json" && name.replace('_', "-").starts_with("service-account");
    let is_harmless = || {
        name.split(['.', '-', '_']).any(|word| listed(HARMLESS_WORDS, word))
            || listed(CODE_EXTENSIONS, extension)
            || folder.split('/').any(|name| listed(TEST_FOLDERS, name))
    };
    (is_environment || is_key || is_login) && !is_harmless()
}

/// Whether a command prints the values in such a file.
pub fn shows_one(programs: &[Program]) -> bool {
    let mut is_in_export = false;
    for pipeline in programs.split_inclusive(|program| program.joint != Joint::Pipe) {
        let mut holds_values = false;
        for program in pipeline {
            if !program.substituted {
                is_in_export = program.family == "export";
            }
            // Like `source .env`, `export $(cat .env)` only hands the values to other programs.
            let is_exported = program.substituted && is_in_export;
            holds_values &= !shows_only_names(program);
            holds_values |= reads_one(program) && !is_exported;
        }
        if holds_values {
            return true;
        }
    }
    false
}

fn reads_one(program: &Program) -> bool {
    let redirected = program.redirections.iter().filter(|it| it.stream == Stream::Input);
    let mut files = files_shown_by(program);
    if is_one_of(program, PRINTERS) || is_one_of(program, FILTERS) {
        files.extend(redirected.map(|it| it.file.as_str()));
    }
    files.into_iter().any(holds_secrets)
}

fn files_shown_by(program: &Program) -> Vec<&str> {
    if shows_only_names(program) {
        Vec::new()
    } else if is_one_of(program, PRINTERS) {
        Arguments::posix(&program.arguments, "").operands
    } else if is_one_of(program, FILTERS) {
        files_of_filter(program)
    } else if is_one_of(program, WINDOWS_PRINTERS) {
        let operands = Arguments::windows(&program.arguments, "-pattern -exclude").operands;
        let names_pattern = program.arguments.iter().any(|it| it.eq_ignore_ascii_case("-pattern"));
        let starts_with_pattern = is_one_of(program, "select-string sls findstr") && !names_pattern;
        operands.into_iter().skip(usize::from(starts_with_pattern)).collect()
    } else {
        Vec::new()
    }
}

/// A careful agent lists a file's settings without their values.
fn shows_only_names(program: &Program) -> bool {
    let arguments = || program.arguments.concat();
    match program.family.as_str() {
        "sed" => arguments().contains("s/=.*"),
        "cut" => ["-d=-f1", "-f1-d="].iter().any(|form| arguments().contains(form)),
        _ => false,
    }
}

fn files_of_filter(program: &Program) -> Vec<&str> {
    let is_query = is_one_of(program, "jq yq");
    let arguments =
        Arguments::posix(&program.arguments, if is_query { "" } else { FILTERS_VALUED });
    let silencers = match program.family.as_str() {
        "grep" | "egrep" | "rg" => "-q -c -l --quiet --count --files --files-with-matches",
        _ => "-i --in-place",
    };
    if arguments.has_any(silencers) {
        return Vec::new();
    }
    let starts_with_pattern = is_query || !arguments.has_any("-e -f --regexp");
    arguments.operands.into_iter().skip(usize::from(starts_with_pattern)).collect()
}

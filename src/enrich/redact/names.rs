//! Tells which names of variables, keys and flags say that their value is a secret.

use std::sync::LazyLock;

use regex::Regex;

use super::compile;

/// The word must end the name, so `max_tokens` and `password_file` do not match.
const ENDS_LIKE_A_SECRET: &str = concat!(
    r"[a-z0-9_.-]*(?:",
    r"password|passwd|passphrase|secret|token|credentials?|authorization|cookie",
    r"|(?:api|access|secret|private|account|signing|encryption|license|master|auth)[_.-]?key",
    r"|(?:app|application|functions|subscription|admin|client|recovery|shared)[_.-]?key",
    r"|key[_-]base|client[_-]key[_-]data|secret(?:string|binary)|otel_[a-z_]*headers",
    r"|(?:store|key|ssh|require)pass|honeycomb-team|masterauth",
    r"|(?-i:[a-z]Pass|[a-z]Pw|Pwd)|[_.-](?:pass|pwd?|auth|salt|psk|jwt)|_pat|_key",
    r")(?:_?[0-9]+|_(?:prod|dev|test|staging|value|hash))?",
    r"|pass|auth|pw|salt|psk|jwt|(?-i:PAT)",
);

/// The plainest words also count in the plural, or with a suffix. A bare `token_…` or `…_tokens` is
/// about models.
const HAS_A_PLAIN_WORD: &str = concat!(
    r"[a-z0-9_.-]*(?:",
    r"passwords?|passwd|passphrase|secrets?|[a-z0-9][_-]?token|(?-i:TOKEN)",
    r"|(?:api|access|auth|refresh)[_-]?tokens",
    r"|(?:api|access|secret|private|signing|encryption)[_.-]?keys?",
    r")(?:[_-][a-z0-9]+)*",
);

/// A name that ends like this says something about a secret, and does not hold one.
const ABOUT_A_SECRET: &str = concat!(
    r"[a-z0-9_.-]*[_-](?:",
    r"(?:file|path|dir|url|uri|endpoint|name|id|type|count|limit|length|field|token_detail)s?",
    r"|arn|ref|var|env|source|helper|command|stdin|len|size|usage|budget|ms|seconds|minutes|days",
    r"|ttl|expiry|at|in|policy|enabled|present|required|scan|header|rounds|timeout",
    r"|backend|method|mode|provider|store|format|prefix",
    r")",
    r"|(?:[a-z0-9_.-]*[_.-])?(?:primary|foreign|sort|partition|cache|idempotency|public|row)[_-]key",
);

static SECRET: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!("^(?i-u:{ENDS_LIKE_A_SECRET}|{HAS_A_PLAIN_WORD})$")));
static PLAIN: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^(?i-u:{ABOUT_A_SECRET})$")));

pub fn names_a_secret(name: &str) -> bool {
    SECRET.is_match(name) && !PLAIN.is_match(name)
}

//! The built-in rules. Each is a cheap hint and the pattern that is tried where the hint matches.

/// A name whose value is a secret. The word must end the name, so `max_tokens` and `password_file` are not.
const SECRET_NAME: &str = r"(?i-u:[a-z0-9_.-]*(?:password|passwd|passphrase|secret|token|credentials?|authorization|cookie|(?:api|access|secret|private|account|signing|encryption|license|master|auth)[_.-]?key|key[_-]base|client[_-]key[_-]data|secret(?:string|binary)|otel_[a-z_]*headers|(?:store|key)pass|(?-i:[a-z]Pass|[a-z]Pw|Pwd)|[_.-]pass|[_.-]pwd?|[_.-]auth|_pat|_key)(?:_?[0-9]+|_(?:prod|dev|test|staging|value|hash))?|pass|auth)";

/// The plainest words also count in the plural, or with a suffix. A bare `token_…` or `…_tokens` is about models.
const WIDER_NAME: &str = r"(?i-u:[a-z0-9_.-]*(?:passwords?|passwd|passphrase|secrets?|[a-z0-9][_-]?token|(?-i:TOKEN)|(?:api|access|auth|refresh)[_-]?tokens|(?:api|access|secret|private|signing|encryption)[_.-]?keys?)(?:[_-][a-z0-9]+)*)";

/// A name that ends like this says something about a secret, and does not hold one.
pub const PLAIN_NAME: &str = r"(?i-u:[a-z0-9_.-]*[_-](?:(?:file|path|dir|url|uri|endpoint|name|id|type|count|limit|length|field|token_detail)s?|arn|ref|var|env|source|helper|command|stdin|len|size|usage|budget|ms|seconds|ttl|expiry|at|policy|enabled|present|required))";

/// A name whose value is a secret, unless it is also a `PLAIN_NAME`.
pub fn secret_name() -> String {
    format!("(?:{SECRET_NAME}|{WIDER_NAME})")
}

/// A secret's name and its value. With no look-ahead, a plain name is passed over by matching it first, with an empty group.
fn named(before: &str, between: &str, value: &str) -> String {
    format!("{before}(?:{PLAIN_NAME}{between}()|{}{between}{value})", secret_name())
}

/// One shell word, with its quotes.
const WORD: &str = r#"(?:"[^"\n]*"|'[^'\n]*'|[^\s"';&|<>])+"#;

/// A quoted value, even if the quote never closes, or a bare one.
const VALUE: &str = r#"(?:\\"((?:[^"\\]|\\[^"])*)|\$?"((?:[^"\\]|\\(?s:.))*)|\$?'([^']*)|((?:[^\s"'\\=]|\\.)(?:[^\s"'\\;&|]|\\.|[;&|][^\s"';&|])*))"#;

/// Tokens that their issuers mark with a prefix.
const VENDOR_TOKENS: &[&str] = &[
    r"sk-(?:ant|proj|svcacct|admin|or)-[A-Za-z0-9_-]{8,}",
    r"(?-u:\b)sk-[A-Za-z0-9_-]{20,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{16,}",
    r"gh[pousr]_[A-Za-z0-9]{16,}|github_pat_[A-Za-z0-9_]{16,}",
    r"gl(?:pat|ptt|rt|dt|oas|cbt)-[A-Za-z0-9_.-]{16,}",
    r"glc_[A-Za-z0-9+/=_-]{16,}|glsa_[A-Za-z0-9_]{16,}",
    r"xox[abeoprs]-[A-Za-z0-9-]{10,}|xapp-[0-9]-[A-Za-z0-9-]{10,}",
    r"hooks\.slack\.com/[a-z]+/[A-Za-z0-9/_-]{16,}|discord(?:app)?\.com/api/webhooks/[A-Za-z0-9/_-]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[A-Za-z0-9_-]{30,}|ya29\.[A-Za-z0-9_.-]{20,}|GOCSPX-[A-Za-z0-9_-]{20,}",
    r"npm_[A-Za-z0-9]{30,}|pypi-[A-Za-z0-9_-]{30,}|rubygems_[a-f0-9]{40,}|dckr_pat_[A-Za-z0-9_-]{20,}",
    r"(?-u:\b)(?:hf_|gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{30,}",
    r"SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,}",
    r"do[opr]_v1_[a-f0-9]{40,}|shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}|dapi[a-f0-9]{32}",
    r"hv[sb]\.[A-Za-z0-9_-]{20,}|AGE-SECRET-KEY-1[A-Z0-9]{20,}|tskey-[A-Za-z0-9-]{20,}",
    r"lin_api_[A-Za-z0-9]{20,}|ntn_[A-Za-z0-9]{30,}|ATATT[A-Za-z0-9_=-]{30,}|sntry[su]_[A-Za-z0-9+/=_]{30,}",
    r"sbp_[a-f0-9]{40}|sb_secret_[A-Za-z0-9_-]{20,}|PMAK-[a-f0-9-]{40,}",
    r"hkt[iu]_[a-f0-9]{32,}",
    r"eyJ[A-Za-z0-9_-]{6,}\.[A-Za-z0-9_-]{2,}\.[A-Za-z0-9_-]*",
];

const VENDOR_HINT: &str = r"sk-|k_live_|k_test_|whsec_|gh[pousr]_|github_pat_|gl[a-z]{2,3}-|glc_|glsa_|xox|xapp-|slack\.com|/webhooks/|A[KS]IA|AIza|ya29\.|GOCSPX|npm_|pypi-|rubygems_|dckr_|hf_|gsk_|xai-|pplx-|r8_|SG\.|_v1_|shp|dapi|hv[sb]\.|AGE-|tskey|lin_api|ntn_|ATATT|sntry|sbp_|sb_secret|PMAK|hkt[iu]_|eyJ";
const NAME_HINT: &str = r"(?i-u:pass|secret|token|credential|auth|cookie|key|pw|_pat|otel_)";

pub fn all() -> Vec<(&'static str, String)> {
    let in_command = |programs: &str, flag: &str| {
        format!(r"(?-u:\b)(?:{programs})(?-u:\b)(?:[^\n]|\\\r?\n)*?\s(?:{flag}){VALUE}")
    };
    vec![
        (VENDOR_HINT, VENDOR_TOKENS.join("|")),
        ("PRIVATE KEY", r"-----BEGIN[A-Z0-9 ]* PRIVATE KEY(?s:.*?)(?:-----END[A-Z0-9 ]*-----|$)".into()),
        // A key whose first line is not shown, as in the output of `tail`.
        ("PRIVATE KEY", r"((?:(?:^|\s|\\n)[+-]?[A-Za-z0-9+/=]{16,}(?:(?:\s|\\n)+[+-]?[A-Za-z0-9+/=]+)*))(?:\s|\\n)+[+-]?-----END[A-Z0-9 ]* PRIVATE KEY".into()),
        // The starts of an OpenSSH key and of a PEM key that was encoded again, as in a kubeconfig.
        ("b3BlbnNzaC1rZXktdjE|LS0tLS1CRUdJTi", r"b3BlbnNzaC1rZXktdjE[A-Za-z0-9+/=]*(?:\s+[A-Za-z0-9+/=]{16,})*|LS0tLS1CRUdJTi(?:BQUklWQVRF|BSU0EgUFJJ|BFQyBQUklW|BPUEVOU1NI)[A-Za-z0-9+/=]*".into()),
        // A password, or a long user name on its own, which is how tokens go in Git URLs.
        ("://", r#"://(?:[^\s/:"']*:([^\s/"']+|[^\s/"'0-9][^\s@"']*)|([^\s/:@"']{16,}))@"#.into()),
        (r"[?&][a-zA-Z_-]+=", r#"[?&](?i-u:key|sig|code|[a-z-]*signature)=([^\s&#"']+)"#.into()),
        (NAME_HINT, r#"(?i-u:authorization|cookie)\\?["']?\s*[:=]\s*\\?["']?([^\r\n"']+)"#.into()),
        (r"(?i-u:bearer|basic)", r"(?i-u:bearer)(?: +|%20)([A-Za-z0-9._~+/=-]{12,})|Basic(?: |%20)([A-Za-z0-9+/]*[0-9+/=][A-Za-z0-9+/=]{6,}|[A-Za-z0-9+/]{6,}=+)".into()),
        (NAME_HINT, named(r"(?-u:\b)", r#"\\?["']?\]?[ \t]*(?::=|=>|=|:)[ \t]*"#, VALUE)),
        // A declaration with a type.
        (r#"= *["']"#, named(r"(?-u:\b)", r": *&?(?:'static )?[A-Za-z0-9_.<>\[\]]+(?: \| [A-Za-z]+)* *= *", VALUE)),
        // The name and the value as two members, as in a Kubernetes `env`.
        (r#"(?i-u:value)\\?["']? *[:=]"#, named(r#"(?i-u:name|key)\\?["']? *[:=] *\\?["']?"#, r#"\\?["']?,?[\s+-]*\\?["']?(?i-u:value)\\?["']? *[:=] *"#, VALUE)),
        ("</", named("<", r"(?: [^<>\n]*)?>", r"\s*([^<\n]+)\s*</")),
        // In a connection string. The shell's `PWD` is a path.
        ("(?i-u:pwd=)", r#"; ?(?i-u:pwd)=([^\s;"'/$][^\s;"']*)"#.into()),
        (r"@(?:tcp|unix)", r#":([^\s"']+)@(?:tcp[46]?|unix)\("#.into()),
        (r"telegram\.org", r"telegram\.org/(?:file/)?bot([0-9]+:[A-Za-z0-9_-]+)".into()),
        // A netrc entry, but not a sentence.
        (r"\spassword\s", format!(r"(?-u:\b)(?:machine|login)\s+(?:(?:and|or|with|without|by|via|using|the|a)\s()|\S+\s+password\s+{VALUE})")),
        ("(?i-u:password is)", format!(r"(?i-u:my (?:[a-z]+ )?password is):? +(?:(?:not|wrong|incorrect|correct|expired|being|too|still|in|stored|the)\s()|{VALUE})")),
        ("(?i-u:password is)", r#"(?i-u:password is):? +("[^"\n]+"|'[^'\n]+'|\S*[A-Za-z][0-9@#$%]\S*|[0-9]\S{3,})"#.into()),
        (NAME_HINT, format!(r"(?:^|\s)--?{SECRET_NAME}(?:[ \t]|\\\r?\n)+{VALUE}")),
        (r"--[a-zA-Z]", named(r"(?:^|\s)--", r"[ \t]+", &format!("(?:--()|{VALUE})"))),
        // In YAML, a plain value runs to the end of its line, and a block to the end of its indented lines.
        (NAME_HINT, named(r"(?m:^)[ \t+-]*", r":[ \t]+", r#"([^\s"'][^\r\n]*)"#)),
        (r": +[|>]", named(r"(?-u:\b)", r": +[|>][+-]?[ \t]*", r"((?:\r?\n[ \t]+[^\r\n]*)+)")),
        ("openssl", in_command("openssl", r"-[kK]\s+|-pass(?:in|out)?\s+")),
        ("ssh-keygen", in_command("ssh-keygen", r"-[NP]\s*")),
        ("zip", in_command("zip|unzip", r"-P\s*")),
        (NAME_HINT, named(r"(?-u:\b)(?:setx?|SETX|setenv|ENV)[ \t]+(?:/[mM] +)?(?:\S+:)?", r"[ \t]+", VALUE)),
        (r"(?i-u:password|identified)", r"(?i-u:password|identified by)\s+'([^']*)".into()),
        ("mysql|mariadb", in_command("mysql[a-z]*|mariadb(?:-[a-z]+)?", "-p")),
        ("sshpass|login|mongo", in_command("sshpass|login|mongo[a-z]*", r"-p\s*")),
        ("redis-cli|valkey-cli", in_command("redis-cli|valkey-cli", r"-a\s+")),
        ("sqlcmd", in_command("sqlcmd", r"-P\s*")),
        ("-stdin|--with-token|sudo +-", format!(r"(?-u:\b)(?:echo|printf) +({WORD}(?: +{WORD})*) *\|[^\n|;&]*?(?:--password-stdin|--with-token|sudo(?: +-[a-zA-Z]+| +-u +\S+)* +-[a-zA-Z]*S)")),
        ("curl", r#"\s-[sSLkfiv]*b *(?:'([^'=\s]+=[^']*)|"([^"=\s]+=[^"]*)|([A-Za-z0-9_.-]+=\S+))"#.into()),
        ("(?:vault|cargo) login", r#"(?:vault|cargo) login(?: +(?:--registry +\S+|-[a-z-]+=\S+|-no-[a-z]+|-q))* +["']?([A-Za-z0-9][A-Za-z0-9_.+/-]{7,})(?:[\s"'`;&|)]|$)"#.into()),
        // The password is the second or the third operand, depending on `-n`.
        ("htpasswd", format!(r"htpasswd(?: +-[a-zA-Z]+| +[0-9]+)* +-[a-zA-Z]*b[a-zA-Z]*(?: +-[a-zA-Z]+| +[0-9]+)* +{WORD} +({WORD}(?: +{WORD})?)")),
        ("gh secret", in_command("gh secret", r"(?:-b|--body)[ =]+")),
        ("curl|http", r#"\s(?:-[a-zA-Z]*[uU]|-a|--user|--proxy-user)[ =]*(?:"[^":]*:([^"]*)|'[^':]*:([^']*)|[^\s:"'/]*:([^\s/]\S*))"#.into()),
    ]
}

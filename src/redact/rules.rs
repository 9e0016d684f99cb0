//! The built-in rules. Each is a cheap hint and the pattern that is tried where the hint matches.

/// A name whose value is a secret. The word must end the name, so `max_tokens` and `password_file` are not.
pub const SECRET_NAME: &str = r"(?i-u:[a-z0-9_.-]*(?:password|passwd|passphrase|secret|token|credentials?|authorization|cookie|(?:api|access|secret|private|account|signing|encryption|license|master|auth)[_.-]?key|key[_-]base|[_.-]pass|[_.-]pwd|[_.-]auth|_pat|_key)(?:_?[0-9]+|_(?:prod|dev|test|staging|value|hash))?|pass|auth)";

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
const NAME_HINT: &str = r"(?i-u:pass|secret|token|credential|auth|cookie|key|pwd|_pat)";

pub fn all() -> Vec<(&'static str, String)> {
    let in_command =
        |programs: &str, flag: &str| format!(r"(?-u:\b)(?:{programs})(?-u:\b)(?:[^\n]|\\\r?\n)*?\s(?:{flag}){VALUE}");
    vec![
        (VENDOR_HINT, VENDOR_TOKENS.join("|")),
        ("PRIVATE KEY", r"-----BEGIN[A-Z0-9 ]* PRIVATE KEY(?s:.*?)(?:-----END[A-Z0-9 ]*-----|$)".into()),
        // A password, or a long user name on its own, which is how tokens go in Git URLs.
        ("://", r#"://(?:[^\s/:"']*:([^\s/"']+|[^\s/"'0-9][^\s@"']*)|([^\s/:@"']{16,}))@"#.into()),
        (r"[?&][a-zA-Z_-]+=", r#"[?&](?i-u:key|sig|code|[a-z-]*signature)=([^\s&#"']+)"#.into()),
        (NAME_HINT, r#"(?i-u:authorization|cookie)\\?["']?\s*[:=]\s*\\?["']?([^\r\n"']+)"#.into()),
        (r"(?i-u:bearer|basic)", r"(?i-u:bearer)(?: +|%20)([A-Za-z0-9._~+/=-]{12,})|Basic(?: |%20)([A-Za-z0-9+/]*[0-9+/=][A-Za-z0-9+/=]{6,}|[A-Za-z0-9+/]{6,}=+)".into()),
        (NAME_HINT, format!(r#"(?-u:\b){SECRET_NAME}\\?["']?\]?[ \t]*(?::=|=>|=|:)[ \t]*{VALUE}"#)),
        (NAME_HINT, format!(r"(?:^|\s)--?{SECRET_NAME}(?:[ \t]|\\\r?\n)+{VALUE}")),
        (NAME_HINT, format!(r"(?-u:\b)(?:set|setenv|ENV)[ \t]+(?:\S+:)?{SECRET_NAME}[ \t]+{VALUE}")),
        (r"(?i-u:password|identified)", r"(?i-u:password|identified by)\s+'([^']*)".into()),
        ("mysql|mariadb", in_command("mysql[a-z]*|mariadb(?:-[a-z]+)?", "-p")),
        ("sshpass|login|mongo", in_command("sshpass|login|mongo[a-z]*", r"-p\s*")),
        ("redis-cli|valkey-cli", in_command("redis-cli|valkey-cli", r"-a\s+")),
        ("sqlcmd", in_command("sqlcmd", r"-P\s*")),
        ("gh secret", in_command("gh secret", r"(?:-b|--body)[ =]+")),
        ("curl|http", r#"\s(?:-[a-zA-Z]*[uU]|-a|--user|--proxy-user)[ =]*(?:"[^":]*:([^"]*)|'[^':]*:([^']*)|[^\s:"'/]*:([^\s/]\S*))"#.into()),
    ]
}

//! Holds the table of rules that know a secret by its shape or its position.
//!
//! A rule hides the last group of its pattern that matched, or the whole match if it has no groups.
//! A group called `name` must also be a secret's name.

use super::values::Hides;

pub struct Rule {
    #[cfg_attr(not(test), expect(dead_code, reason = "it tells the reader what the rule is for"))]
    pub name: &'static str,
    /// Text in which this rule alone hides a weak password that stands at `§`.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test holds the rule to it"))]
    pub sample: &'static str,
    /// A cheap pattern that every match has. The rule is compiled only once this has been seen.
    pub hint: &'static str,
    pub hides: Hides,
    /// The pattern, in pieces.
    pub pattern: &'static [&'static str],
}

const NAME_HINT: &str = concat!(
    r"(?i-u:pass|secret|token|credential|auth|cookie|key|pw|otel_|salt|psk|jwt|honeycomb|_pat\b)",
    r"|PAT=",
);
/// A name that may be a secret's.
const NAME: &str = concat!(
    r"(?P<name>(?i-u:[a-z0-9_.-]*",
    r"(?:pass|secret|token|credential|auth|cookie|key|pw|pat|otel_|salt|psk|jwt|honeycomb)",
    r"[a-z0-9_.-]*))",
);
/// A name that has no other meaning in prose, as `token`, `auth` and `pass` have.
const STRONG_NAME: &str = concat!(
    r"(?P<name>(?i-u:[a-z0-9_.-]*",
    r"(?:passw|passphrase|secret|[a-z][_-]?(?:token|key)|[a-z][_-](?:pass|pwd?))",
    r"[a-z0-9_.-]*))",
);
/// What stands between a name and its value. A double colon is part of a path in code.
const ASSIGNS: &str = r#"\\?["']?\]?\**[ \t]*(?::=|=>|==?|:)\**[ \t]*"#;
/// What code puts around a string that is still the secret itself.
const WRAPPER: &str =
    r"(?:[bfru]{1,2}|@|(?:Some|Secret[A-Za-z:]*|[A-Za-z]+(?:::|\.)from|\[\]byte)\()?";

macro_rules! quoted {
    () => {
        r#"\\"((?:[^"\\]|\\[^"])*)|\$?"((?:[^"\\]|\\(?s:.))*)|\$?'([^']*)"#
    };
}
/// The part of an unquoted value after its first character. A shell would end it at `&` or `;`, but
/// people forget to quote a password that has one.
macro_rules! rest_of_bare {
    () => {
        r#"(?:[^\s"'\\;&|]|\\.|[;&|][^\s"';&|])*"#
    };
}
/// A quoted value, even if the quote never closes.
const QUOTED: &str = concat!("(?:", quoted!(), ")");
const BARE: &str = concat!(r#"((?:[^\s"'\\=:>]|\\[^"])"#, rest_of_bare!(), ")");
const VALUE: &str =
    concat!("(?:", quoted!(), r#"|((?:[^\s"'\\=;&|]|\\.|[;&|][^\s"';&|])"#, rest_of_bare!(), "))");
/// A value that cannot be the next option, or the end of the command.
const OPERAND: &str = concat!(
    "(?:",
    quoted!(),
    r#"|((?:[^\s"'\\=;&|<>-]|-[A-Za-z]{4,}[0-9])"#,
    rest_of_bare!(),
    "))"
);
/// One shell word, with its quotes.
const WORD: &str = r#"(?:"[^"\n]*"|'[^'\n]*'|[^\s"';&|<>])+"#;
/// The arguments of the same command, up to some option.
const ARGUMENTS: &str = r#"(?-u:\b)(?:[^\n;&|]|>&|"[^"\n]*"|'[^'\n]*'|\\\r?\n)*?"#;

pub const RULES: &[Rule] = &[
    Rule {
        name: "private key",
        sample: "-----BEGIN PRIVATE KEY-----\n§",
        hint: r"PRIVATE KEY",
        hides: Hides::Anything,
        pattern: &[r"-----BEGIN[A-Z0-9 ]* PRIVATE KEY(?s:.*?)(?:-----END[A-Z0-9 ]*-----|$)"],
    },
    Rule {
        name: "end of a private key",
        sample: "AAAAAAAAAAAAAAAA§\n-----END RSA PRIVATE KEY-----",
        hint: r"PRIVATE KEY",
        hides: Hides::Anything,
        pattern: &[
            r"((?:^|\s|\\n)[+-]?[A-Za-z0-9+/=]{16,}(?:(?:\s|\\n)+[+-]?[A-Za-z0-9+/=]+)*)",
            r"(?:\s|\\n)+[+-]?-----END[A-Z0-9 ]* PRIVATE KEY",
        ],
    },
    Rule {
        name: "body of an OpenSSH key",
        sample: "b3BlbnNzaC1rZXktdjE§",
        hint: r"b3BlbnNzaC1rZXktdjE",
        hides: Hides::Anything,
        pattern: &[r"b3BlbnNzaC1rZXktdjE[A-Za-z0-9+/=]*(?:\s+[A-Za-z0-9+/=]{16,})*"],
    },
    Rule {
        name: "private key that was encoded again",
        sample: "LS0tLS1CRUdJTiBSU0EgUFJJ§",
        hint: r"LS0tLS1CRUdJTi",
        hides: Hides::Anything,
        pattern: &[r"LS0tLS1CRUdJTi(?:BQUklWQVRF|BSU0EgUFJJ|BFQyBQUklW|BPUEVOU1NI)[A-Za-z0-9+/=]*"],
    },
    Rule {
        name: "key that starts with sk-",
        sample: "sk-0123456789abcdef§",
        hint: r"sk-",
        hides: Hides::Unusual,
        pattern: &[r"(?-u:\b)sk-[A-Za-z0-9_-]{20,}"],
    },
    Rule {
        name: "Telegram bot token",
        sample: "api.telegram.org/bot123:§/getMe",
        hint: r"telegram\.org",
        hides: Hides::Anything,
        pattern: &[r"telegram\.org/(?:file/)?bot([0-9]+:[^\s/]+)"],
    },
    Rule {
        name: "password in a URL",
        sample: "postgres://app:§@db/app",
        hint: r"://",
        hides: Hides::Literal,
        pattern: &[r#"://[^\s/:"']*:([^\s/"']+|[^\s/"'0-9][^\s@"']*|[A-Za-z0-9+/]{16,}=*)@"#],
    },
    Rule {
        name: "token as a URL's user",
        sample: "https://0123456789§@example.test/repo",
        hint: r"://",
        hides: Hides::Literal,
        pattern: &[r#"://([^\s/:"']{16,}|[A-Za-z0-9+/]{20,}=*)@"#],
    },
    Rule {
        name: "password as a URL's user",
        sample: "https://§@example.test/repo",
        hint: r"://",
        hides: Hides::Unusual,
        pattern: &[r#"https?://([^\s/:"']+)@"#],
    },
    Rule {
        name: "key in a query",
        sample: "https://example.test/a?sig=§",
        hint: r"[?&][a-zA-Z_-]+=",
        hides: Hides::Literal,
        pattern: &[r#"[?&](?i-u:key|sig|code|appid|[a-z-]*signature)=([^\s&#"']+)"#],
    },
    Rule {
        name: "password in a Go data source",
        sample: "app:§@tcp(db)/app",
        hint: r"@(?:tcp|unix)",
        hides: Hides::Literal,
        pattern: &[r#":([^\s"']+)@(?:tcp[46]?|unix)\("#],
    },
    Rule {
        name: "password in a connection string",
        sample: "Uid=sa;PWD=§;",
        hint: r"(?i-u:pwd=)",
        hides: Hides::Literal,
        pattern: &[r#"; ?(?i-u:pwd)=([^\s;"'/$][^\s;"']*)"#],
    },
    Rule {
        name: "password in an Oracle login",
        sample: "sqlplus scott/§@orcl",
        hint: r"sqlplus|expdp|impdp",
        hides: Hides::Literal,
        pattern: &[r#"(?:sqlplus|expdp|impdp)(?: +-[a-zA-Z]+)* +["']?[A-Za-z0-9_]+/([^\s"']+)"#],
    },
    Rule {
        name: "line of a .pgpass file",
        sample: "db:5432:app:app:§",
        hint: r":5432:",
        hides: Hides::Literal,
        pattern: &[r#":5432:[^\s:]+:[^\s:]+:([^\s"']+)"#],
    },
    Rule {
        name: "netrc entry",
        sample: "machine example.test login me password §",
        hint: r"\spassword\s",
        hides: Hides::AllButProse,
        pattern: &[r"(?-u:\b)(?:machine\s+\S+|login\s+[^\s]{1,64})\s+password\s+", VALUE],
    },
    Rule {
        name: "Authorization header",
        sample: "Authorization: Token §",
        hint: r"(?i-u:authorization)",
        hides: Hides::AllButProse,
        pattern: &[
            r#"(?i-u:authorization)\\?["']?\]?[ \t]*[:=][ \t]*\\?["'`]?"#,
            r"(?:(?i-u:bearer|basic|token|bot|apikey|digest|negotiate)(?: +|%20|(?-u:\b)))?",
            r#"((?:[^\s"'`][^\r\n"'`]*)?)"#,
        ],
    },
    Rule {
        name: "Cookie header",
        sample: "Cookie: a=b; session=§",
        hint: r"(?i-u:cookie)",
        hides: Hides::AllButProse,
        pattern: &[r#"(?i-u:cookie)\\?["']?[ \t]*[:=][ \t]*\\?["']?([^\s"':][^\r\n"']*)"#],
    },
    Rule {
        name: "bearer token",
        sample: "Bearer §",
        hint: r"(?i-u:bearer)",
        hides: Hides::Unusual,
        pattern: &[r"(?i-u:bearer)(?: +|%20)([A-Za-z0-9._~+/=-]{7,})"],
    },
    Rule {
        name: "basic credentials",
        sample: "Basic §YQ==",
        hint: r"Basic",
        hides: Hides::Anything,
        pattern: &[r"Basic(?: |%20)([A-Za-z0-9+/]*[0-9+/=][A-Za-z0-9+/=]{6,}|[A-Za-z0-9+/]{6,}=+)"],
    },
    Rule {
        name: "environment variable",
        sample: "DB_PASSWORD=§ make",
        hint: NAME_HINT,
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?P<name>[A-Z][A-Z0-9_]*)=", VALUE],
    },
    Rule {
        name: "environment variable with a stray space",
        sample: "API_KEY= § node a.js",
        hint: NAME_HINT,
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?P<name>[A-Z][A-Z0-9_]*)=[ \t]+([^\s=#]+=*)(?:\s|$)"],
    },
    Rule {
        name: "quoted value",
        sample: "SECRET_KEY = b\"§\"",
        hint: NAME_HINT,
        hides: Hides::LiteralInCode,
        pattern: &[NAME, ASSIGNS, WRAPPER, QUOTED],
    },
    Rule {
        name: "value right after an equals sign",
        sample: "--set auth.rootPassword=§",
        hint: NAME_HINT,
        hides: Hides::LiteralInCode,
        pattern: &[NAME, r"=", BARE],
    },
    Rule {
        name: "unquoted password or key",
        sample: "username: admin, password: §",
        hint: NAME_HINT,
        hides: Hides::AllButProse,
        pattern: &[STRONG_NAME, r#"\\?["']?[ \t]*(?::=|=>|=|:)[ \t]*"#, BARE],
    },
    Rule {
        name: "other unquoted value",
        sample: "token: §",
        hint: NAME_HINT,
        hides: Hides::Unusual,
        pattern: &[NAME, ASSIGNS, BARE],
    },
    Rule {
        name: "captioned key",
        sample: "**API Key**: `§`",
        hint: r"(?i-u:key)",
        hides: Hides::Unusual,
        pattern: &[r#"(?i-u:\bkey)(?: [0-9])?\**(?: is|:)\**[ \t]+[`"']?([^\s`"']+)"#],
    },
    Rule {
        name: "value on the next line",
        sample: "Password:\n§",
        hint: NAME_HINT,
        hides: Hides::Unusual,
        pattern: &[NAME, r":[ \t]*\r?\n\s*([^\s:]+)[ \t]*(?:\r?\n|$)"],
    },
    Rule {
        name: "declaration with a type",
        sample: "api_key: str = \"§\"",
        hint: r#"= *["']"#,
        hides: Hides::LiteralInCode,
        pattern: &[NAME, r": *&?(?:'static )?[A-Za-z0-9_.<>\[\]]+(?: \| [A-Za-z]+)* *= *", QUOTED],
    },
    Rule {
        name: "name and value as two members",
        sample: "- name: DB_PASSWORD\n  value: §",
        hint: r"(?i-u:value)",
        hides: Hides::Literal,
        pattern: &[
            r#"(?i-u:name|key)\\?["']? *[:=] *\\?["']?"#,
            NAME,
            r#"\\?["']?,?[\s+-]*\\?["']?(?i-u:value)\\?["']? *[:=] *"#,
            VALUE,
        ],
    },
    Rule {
        name: "name and value as two arguments",
        sample: "os.environ.get(\"DB_PASSWORD\", \"§\")",
        hint: NAME_HINT,
        hides: Hides::LiteralInCode,
        pattern: &[
            r#"(?:\(\\?["']#?|["']--)"#,
            NAME,
            r#"\\?["'](?:, *|\)\.(?:fill|type)\()"#,
            QUOTED,
        ],
    },
    Rule {
        name: "name and value as two words",
        sample: "netlify env:set API_KEY §",
        hint: NAME_HINT,
        hides: Hides::AllButProse,
        pattern: &[
            r"(?-u:\b)(?:setx?|SETX|setenv|ENV|config)(?:[ \t]+(?:/[mM]|-[a-z-]+))*[ \t]+(?:\S+:)?",
            NAME,
            r"[ \t]+",
            OPERAND,
        ],
    },
    Rule {
        name: "XML element",
        sample: "<password>§</password>",
        hint: r"</",
        hides: Hides::Literal,
        pattern: &[r"<", NAME, r"(?: [^<>\n]*)?>\s*([^<\n]+)\s*</"],
    },
    Rule {
        name: "YAML value",
        sample: "db:\n  password: correct horse §",
        hint: NAME_HINT,
        hides: Hides::AllButProse,
        pattern: &[r"(?m:^)[ \t+-]*", STRONG_NAME, r#":[ \t]+([^\s"'][^\r\n]*)"#],
    },
    Rule {
        name: "one word alone after a name",
        sample: "db:\n  pass: §",
        hint: NAME_HINT,
        hides: Hides::AllButProse,
        pattern: &[
            r"(?m:^)[ \t]*(?:[+-][ \t]*)?(?P<name>pass|[Tt]oken|auth|pw|psk)",
            r#"(?:: | = )[ \t]*([^\s"']+)[ \t]*(?m:\r?$)"#,
        ],
    },
    Rule {
        name: "YAML block",
        sample: "private_key: |\n  first\n  §",
        hint: r": +[|>]",
        hides: Hides::Anything,
        pattern: &[NAME, r": +[|>][+-]?[ \t]*((?:\r?\n[ \t]+[^\r\n]*)+)"],
    },
    Rule {
        name: "flag",
        sample: "tool --api-key §",
        hint: NAME_HINT,
        hides: Hides::AllButProse,
        pattern: &[r"(?:^|\s)--?", NAME, r"(?:[ \t]|\\\r?\n)+", OPERAND],
    },
    Rule {
        name: "one's own password in a sentence",
        sample: "my password is §",
        hint: r"(?i-u:password is)",
        hides: Hides::AllButProse,
        pattern: &[r"(?i-u:my (?:[a-z]+ )?password is):? +", VALUE],
    },
    Rule {
        name: "secret in a sentence",
        sample: "The password for the staging DB is §",
        hint: NAME_HINT,
        hides: Hides::Unusual,
        pattern: &[
            r"(?i-u:\b(?:password|passphrase|pass|token|secret|key))(?:'s|(?:[ ,]+[A-Za-z]+){0,6} is)?:?",
            r#" +[`"']?([^\s`"':-][^\s`"':]*)(?:[\s`"']|$)"#,
        ],
    },
    Rule {
        name: "SQL password",
        sample: "CREATE USER a IDENTIFIED BY '§'",
        hint: r"(?i-u:password|identified)",
        hides: Hides::LiteralInCode,
        pattern: &[r"(?i-u:\bpassword|identified(?: with [a-z0-9_]+)? by)\s+", QUOTED],
    },
    Rule {
        name: "password in a login call",
        sample: "smtp.login(\"me\", \"§\")",
        hint: r"(?i-u:login|auth)",
        hides: Hides::Literal,
        pattern: &[r#"(?i-u:login|auth(?:enticate)?)=?\(\\?["'][^"'\n]*["'], *"#, QUOTED],
    },
    Rule {
        name: "password in a list of arguments",
        sample: "['mysql', '-uroot', '-p§']",
        hint: r"', '-",
        hides: Hides::Literal,
        pattern: &[
            r"'(?:mysql[a-z]*|mariadb)'[^\]\n]*?'-p([^']+)|'curl'[^\]\n]*?'(?:-u|--user)', '[^':]*:([^']+)",
        ],
    },
    Rule {
        name: "openssl's key",
        sample: "openssl enc -k §",
        hint: r"openssl",
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)openssl", ARGUMENTS, r"\s-[kK]\s+", VALUE],
    },
    Rule {
        name: "openssl's passphrases",
        sample: "openssl pkcs12 -passout pass:§",
        hint: r"openssl",
        hides: Hides::Literal,
        pattern: &[r"\s-pass(?:in|out)?\s+", VALUE],
    },
    Rule {
        name: "ssh-keygen",
        sample: "ssh-keygen -N § -f key",
        hint: r"ssh-keygen",
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?:ssh-keygen)", ARGUMENTS, r"\s(?:-[NP]\s*)", VALUE],
    },
    Rule {
        name: "mysql",
        sample: "mysql -u root -p§ app",
        hint: r"mysql|mariadb",
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?:mysql[a-z]*|mariadb(?:-[a-z]+)?)", ARGUMENTS, r"\s(?:-p)", VALUE],
    },
    Rule {
        name: "programs with -p",
        sample: "docker login -u me -p § ghcr.io",
        hint: r"sshpass|login|mongo|cqlsh|twine|az |keychain",
        hides: Hides::Literal,
        pattern: &[
            r"(?-u:\b)(?:sshpass|login|mongo[a-z]*|cqlsh|twine|az|[a-z]+-keychain)",
            ARGUMENTS,
            r"\s(?:-p\s*)",
            VALUE,
        ],
    },
    Rule {
        name: "programs with -P",
        sample: "sqlcmd -U sa -P §",
        hint: r"sqlcmd|zip|unzip|mosquitto_[ps]ub|ipmitool",
        hides: Hides::Literal,
        pattern: &[
            r"(?-u:\b)(?:sqlcmd|zip|unzip|mosquitto_[ps]ub|ipmitool)",
            ARGUMENTS,
            r"\s(?:-P\s*)",
            VALUE,
        ],
    },
    Rule {
        name: "archivers",
        sample: "7z a -p§ a.7z src",
        hint: r"7z|rar ",
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?:7z[az]?|rar|unrar)", ARGUMENTS, r"\s-p", VALUE],
    },
    Rule {
        name: "programs with /p",
        sample: "signtool sign /p § a.exe",
        hint: r"signtool|freerdp|cmdkey",
        hides: Hides::Literal,
        pattern: &[r"(?:signtool|freerdp|cmdkey)", ARGUMENTS, r"\s/p(?:ass)?[: ]", VALUE],
    },
    Rule {
        name: "user and password in one argument",
        sample: "smbclient //nas/a -U me%§",
        hint: r"smbclient|lftp",
        hides: Hides::Literal,
        pattern: &[r"(?:smbclient|lftp)", ARGUMENTS, r#"\s-[uU] *["']?[^\s%,]+[%,]([^\s"']+)"#],
    },
    Rule {
        name: "key as curl's user",
        sample: "curl -u §: localhost",
        hint: r"curl",
        hides: Hides::Unusual,
        pattern: &[r#"\s(?:-u|--user) +["']?([^\s:"']+):(?:["'\s]|$)"#],
    },
    Rule {
        name: "redis",
        sample: "redis-cli -a § ping",
        hint: r"redis-cli|valkey-cli",
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?:redis-cli|valkey-cli)", ARGUMENTS, r"\s(?:-a\s+)", VALUE],
    },
    Rule {
        name: "LDAP tools",
        sample: "ldapsearch -x -w §",
        hint: r"ldap[a-z]+",
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?:ldap[a-z]+)", ARGUMENTS, r"\s(?:-w\s*)", VALUE],
    },
    Rule {
        name: "NuGet",
        sample: "dotnet nuget push a.nupkg -k §",
        hint: r"nuget push",
        hides: Hides::Literal,
        pattern: &[r"(?-u:\b)(?:nuget push)", ARGUMENTS, r"\s(?:-k\s+)", VALUE],
    },
    Rule {
        name: "secret stores",
        sample: "gh secret set A --body §",
        hint: r"gh secret|put-parameter|keyvault secret",
        hides: Hides::Literal,
        pattern: &[
            r"(?-u:\b)(?:gh secret|put-parameter|keyvault secret)",
            ARGUMENTS,
            r"\s(?:(?:-b|--body|--value)[ =]+)",
            VALUE,
        ],
    },
    Rule {
        name: "kubectl literal",
        sample: "kubectl create secret generic a --from-literal=key=§",
        hint: r"--from-literal",
        hides: Hides::Unusual,
        pattern: &[r#"--from-literal[ =]["']?[A-Za-z0-9_.-]+="#, VALUE],
    },
    Rule {
        name: "password as the last operand",
        sample: "rabbitmqctl add_user app §",
        hint: r"net user|add_user|change_password|http-basic|alias set|--secret",
        hides: Hides::Literal,
        pattern: &[
            r"(?:net user|add_user|change_password|http-basic\.\S+",
            r"|mc alias set +\S+ +\S+|config set +--secret)",
            r" +\S+ +",
            OPERAND,
        ],
    },
    Rule {
        name: "token for a login",
        sample: "vault login §",
        hint: r"(?:vault|cargo) login",
        hides: Hides::Literal,
        pattern: &[
            r"(?:vault|cargo) login(?: +(?:--registry +\S+|-[a-z-]+=\S+|-no-[a-z]+|-q))*",
            r#" +["']?([A-Za-z0-9][^\s"'`;&|)=]{6,}=*)(?:[\s"'`;&|)]|$)"#,
        ],
    },
    Rule {
        name: "htpasswd",
        sample: "htpasswd -b file me §",
        hint: r"htpasswd",
        hides: Hides::Literal,
        pattern: &[
            r"htpasswd(?: +-[a-zA-Z]+| +[0-9]+)* +-[a-zA-Z]*b[a-zA-Z]*(?: +-[a-zA-Z]+| +[0-9]+)* +",
            WORD,
            r" +(",
            WORD,
            r"(?: +",
            WORD,
            r")?)",
        ],
    },
    Rule {
        name: "text piped into a prompt for a secret",
        sample: "echo § | sudo -S make",
        hint: r"-stdin|--with-token|sudo +-|chpasswd|secret|env add",
        hides: Hides::Literal,
        pattern: &[
            r#"(?-u:\b)(?:echo|printf)(?: +-n| +["']?%s["']?)? +(?:"([^"\n]*)"|'([^'\n]*)'|("#,
            WORD,
            "(?: +",
            WORD,
            r")*)) *\|[^\n|;&]*?",
            r"(?:--password-stdin|--with-token|chpasswd|secrets? (?:set|put|create)|env add",
            r"|sudo(?: +-[a-zA-Z]+| +-u +\S+)* +-[a-zA-Z]*S)",
        ],
    },
    Rule {
        name: "PowerShell's text piped into a secret",
        sample: "'§' | ConvertTo-SecureString",
        hint: r"(?i-u:securestring|set-secret)|-stdin|--with-token|secrets? (?:set|put|create)",
        hides: Hides::Literal,
        pattern: &[
            r#"(?:"([^"\n]*)"|'((?:[^'\n]|'')*)'|@["']\r?\n((?s:.)*?)\r?\n["']@"#,
            r"|(?i-u:echo|write-output) +([^\s|;]+)) *\|\s*",
            r"(?:(?i-u:convertto-securestring|set-secret)",
            r"|(?:docker|podman|helm|gh|wrangler) [^\n|;&]*?(?:--password-stdin|--with-token|secrets? (?:set|put|create)))",
        ],
    },
    Rule {
        name: "PowerShell's text made a secret",
        sample: "ConvertTo-SecureString -AsPlainText § -Force",
        hint: r"(?i-u:securestring)",
        hides: Hides::Literal,
        pattern: &[
            r"(?i-u:convertto-securestring(?: +-(?:asplaintext|force|string))*)[ :]+\(?",
            r#"(?:\\?"([^"\n]*)|'((?:[^'\n]|'')*)|([^\s$'"|;)-][^\s|;)]*))"#,
        ],
    },
    Rule {
        name: "PowerShell's variable that is made a secret next",
        sample: "$p = '§'; $s = ConvertTo-SecureString $p",
        hint: r"(?i-u:securestring)",
        hides: Hides::Literal,
        pattern: &[
            r#"\$[A-Za-z0-9_]+ *= *(?:"([^"\n]*)"|'((?:[^'\n]|'')*)')[;\s]+[^\n;'"]*?"#,
            r"(?i-u:\$[a-z0-9_]+ *\| *convertto-securestring|convertto-securestring[a-z -]*\$)",
        ],
    },
    Rule {
        name: "a password for one of Windows' programs",
        sample: "net user pat § /add",
        hint: r"(?i-u:net(?:\.exe)? +use|/pass|/rp |networkcredential)",
        hides: Hides::Literal,
        pattern: &[
            r"(?i-u:\bnet(?:\.exe)? +(?:user +[a-z0-9_.-]+|use +(?:[a-z]: +)?\\\\[a-z0-9_.$\\-]+(?: +/user:[a-z0-9_.@\\-]+)?) +",
            r#"| /pass(?:word)?:| /rp +|networkcredential(?:\]::new)?\( *["'][a-z0-9_.@\\-]*["'] *, *)"#,
            r#"(?:"([^"\n]*)"|'([^'\n]*)'|([^\s/*|;&][^\s|;]*))"#,
        ],
    },
    Rule {
        name: "a variable set by one of Windows' commands",
        sample: "setx DB_PASSWORD §",
        hint: r"(?i-u:setx|setenvironmentvariable|env:|(?:set|new)-variable)",
        hides: Hides::Literal,
        pattern: &[
            r#"(?i-u:\bsetx +|setenvironmentvariable\( *["']|\$\{env:"#,
            r#"|(?:set|new)-(?:item +(?:-path +)?["']?env:\\?|variable +(?:-name +)?["']?))"#,
            NAME,
            r#"(?:["'] *,|\} *=|["']? +(?i-u:-value ))? *"#,
            VALUE,
        ],
    },
    Rule {
        name: "here-string into a prompt for a secret",
        sample: "docker login --password-stdin <<< §",
        hint: r"<<<",
        hides: Hides::Literal,
        pattern: &[r"(?:--password-stdin|--with-token|sudo +-S)[^\n|;&<]*<<< *", VALUE],
    },
    Rule {
        name: "curl's cookie",
        sample: "curl -b 'session=§' localhost",
        hint: r"curl",
        hides: Hides::Literal,
        pattern: &[
            r#"\s-[sSLkfiv]*b *(?:'([^'=\s]+=[^']*)|"([^"=\s]+=[^"]*)|([A-Za-z0-9_.-]+=\S+))"#,
        ],
    },
    Rule {
        name: "user and password",
        sample: "curl -u admin:§ localhost",
        hint: r"(?i-u:curl|http|wget)",
        hides: Hides::Literal,
        pattern: &[
            r"\s(?:-[a-zA-Z]*[uU]|-a|--user|--proxy-user)[ =]*",
            r#"(?:"[^":]*:([^"]*)|'[^':]*:([^']*)"#,
            // Docker's `-u 1000:1000` is a user and a group.
            r#"|[0-9]+:([0-9]*[^\s0-9]\S*)|(?:[0-9]*[^\s:"'/0-9][^\s:"'/]*)?:(/?[^\s/]\S*))"#,
        ],
    },
];

use std::collections::BTreeMap;

use super::*;

const SECRET: &str = "Zq9hunter2Zq9";

/// Built at run time, so that secret scanners find no token in this file.
fn tokens() -> Vec<String> {
    let body = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8";
    let prefixes = [
        "sk-ant-oat01-",
        "sk-proj-",
        "sk-",
        "sk_live_",
        "ghp_",
        "github_pat_",
        "glpat-",
        "glc_",
        "glsa_",
        "xoxb-",
        "AIza",
        "npm_",
        "hf_",
        "pypi-",
    ];
    let mut tokens: Vec<String> = prefixes.iter().map(|prefix| format!("{prefix}{body}")).collect();
    tokens.push(format!("AKIA{}", "Z".repeat(16)));
    tokens.push(format!("eyJ{body}.eyJ{body}.{body}"));
    tokens
}

const CARRIERS: &[&str] = &[
    "export PGPASSWORD=@; psql",
    "DB_PASSWORD='a @ b' make",
    "AWS_SECRET_ACCESS_KEY=\"a \\\" @\" aws s3 ls",
    "STRIPE_KEY=@",
    "MYSQL_PWD=a&@",
    "mysql -u root -p@ app",
    "tool --password @",
    "tool --token=@ --verbose",
    "tool --api-key \\\n  '@'",
    "curl -u admin:@ localhost",
    "$p = ConvertTo-SecureString `\r\n  -String \"@\" `\r\n  -AsPlainText",
    "az login -u pat --password `\n  @",
    "net user pat ^\n  @ /add",
    "mysql -u root `\n  -p@",
    "\"@\" |\n  ConvertTo-SecureString -AsPlainText",
    "${env:DB_PASSWORD} = \"@\"",
    "Set-Item Env:DB_PASSWORD @",
    "Set-Variable -Name password -Value \"@\"",
    "curl -H 'Authorization: Basic @' localhost",
    "curl -H \"X-Api-Key: @\" localhost",
    "curl -H 'Cookie: a=b; session=@' localhost",
    "curl -d \"{\\\"password\\\":\\\"@\\\"}\" localhost",
    "curl 'https://example.test/a?b=1&access_token=@&c=2'",
    "curl 'https://example.test/a?sig=@'",
    "psql postgres://app:@%@db/app",
    "git clone https://@@%example.test/repo",
    "{\"client_secret\": \"@\"}",
    "password: @",
    "docker login -u me -p @ registry",
    "sshpass -p '@' ssh host",
    "redis-cli -a @ ping",
    "aws configure set aws_secret_access_key @",
    "ALTER USER app PASSWORD '@'",
    "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Basic%20@",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n@\n-----END OPENSSH PRIVATE KEY-----",
    "-----BEGIN PRIVATE KEY-----\n@",
    "DB_PASSWORD_PRODUCTION=@",
    "GITHUB_TOKEN_CI=@",
    "OPENAI_API_KEY_OLD=@",
    "API_KEYS=@",
    "token_file=a token=@",
    "tool --password-stdin --token @",
    "dbPass=@",
    "SMTP_PW=@",
    "Uid=sa;Pwd=@;",
    "UID=sa;PWD=@;",
    "\"SecretString\": \"@\"",
    "client-key-data: @",
    "api_key: str = \"@\"",
    "- name: DB_PASSWORD\n  value: @",
    "{\"name\":\"DB_PASSWORD\",\"value\":\"@\"}",
    "<password>@</password>",
    "machine example.test login y password @",
    "echo @ | docker login -u me --password-stdin",
    "echo '@' | sudo -S make install",
    "curl -b 'session=@' localhost",
    "vault login @",
    "cargo login @",
    "keytool -list -storepass @",
    "htpasswd -b f u @",
    "htpasswd -nb u @ > f",
    "setx API_KEY @",
    "api.telegram.org/bot123456789:AA@/getMe",
    "u:@%tcp(h)/db",
    "OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=@",
    "{\"OTEL_EXPORTER_OTLP_HEADERS\": \"x-honeycomb-team=@\"}",
    "my password is @",
    "the password is @",
    "tool --password-admin @",
    "tool --token-file a --secret-value @",
    "db:\n  password: correct horse @\n  port: 1",
    "private_key: |\n  first\n  @\n",
    "openssl enc -aes-256-cbc -k @ -in a",
    "openssl pkcs12 -export -passout pass:@",
    "ssh-keygen -t ed25519 -N '@' -f key",
    "zip -r -P @ a.zip src",
    "@@\nQmFzZTY0==\n-----END RSA PRIVATE KEY-----",
    "b3BlbnNzaC1rZXktdjEAAAAA@",
    "tls.crt: LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVktLS0tLQo@",
];

fn planted(carrier: &str) -> String {
    carrier
        .replace("%@", "%")
        .replace('@', SECRET)
        .replace("%db", "@db")
        .replace("%example", "@example")
        .replace("%tcp", "@tcp")
}

#[test]
fn secrets_are_hidden_wherever_they_stand() {
    for text in CARRIERS.iter().map(|carrier| planted(carrier)) {
        let clean = Redactor::default().redact(&text);
        assert!(!clean.contains(SECRET) && clean.contains(MASK), "{text} -> {clean}");
    }
    for token in tokens() {
        assert_eq!(
            Redactor::default().redact(&format!("use {token} now")),
            format!("use {MASK} now")
        );
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "git commit -m 'Fix the token parser'",
        "mkdir -p src/keys && ssh -p 22 host",
        "llm --max-tokens 100 max_tokens=5 --password-file ./pw",
        "git checkout 4b5a0b9c1d2e3f4a5b6c7d8e9f0a1b2c3d4e5f6a",
        "curl http://localhost:8080/a@b && git clone ssh://git@example.test/repo",
        "cargo test task-scheduler-integration-tests",
        "docker run -u 1000:1000 app",
        "max_tokens=100 input_tokens: 5 input_token_count=3 token_file=path token_stream = lex()",
        "DB_PASSWORD_FILE=/run/pw SECRET_NAME=db GITHUB_TOKEN_URL=/a bypass=1",
        "PWD=/path; PWD=/other OLDPWD=/path",
        "login with password reset, if the password is required or my password is not set",
        "curl -b cookies.txt localhost && git checkout -b fix",
        "echo done | sudo tee log; vault login -method=oidc role=reader",
        "docker login --password-stdin registry && git commit --no-secret-scan --amend",
        "max_tokens: 100\ntoken_file: the path\nunzip -p a.zip b",
        "- name: LOG_LEVEL\n  value: debug",
    ] {
        assert_eq!(Redactor::default().redact(text), text);
    }
}

#[test]
fn own_patterns_apply_and_overlaps_merge() {
    let redactor = Redactor::new(vec![compile("ACME-[0-9]+"), compile("x*")]);
    assert_eq!(redactor.redact("ACME-12 and token=ACME-3z"), format!("{MASK} and token={MASK}"));
}

#[test]
fn no_cut_exposes_part_of_a_secret() {
    let mut random = fastrand::Rng::with_seed(7);
    let tokens = tokens();
    for _ in 0..3000 {
        let (text, secret) = match random.choice(&tokens).filter(|_| random.bool()) {
            Some(token) => (token.clone(), &token[token.len() - 16..token.len() - 10]),
            None => (planted(random.choice(CARRIERS).unwrap()), &SECRET[..4]),
        };
        // A long secret in front shrinks when it is masked, which pulls the window's end into view.
        let front = if random.bool() {
            format!("sk-ant-{}", "k".repeat(random.usize(2150..2260)))
        } else {
            "é".repeat(random.usize(..110))
        };
        let colour = if random.bool() { "\x1b[31m" } else { "" };
        let clean = Redactor::default()
            .line(&format!("{front} {colour}{text} {}", "tail ".repeat(random.usize(..600))), 200);
        assert!(!clean.contains(secret) && clean.len() <= 200, "{clean}");
    }
}

#[test]
fn terminal_escapes_are_dropped() {
    assert_eq!(printable("a\x1b[2Jb\x1b]0;title\x07c\u{9b}1md\x08\u{202e}e\n"), "abcde\n");
}

#[test]
fn each_rule_hides_its_sample_by_itself() {
    for rule in rules::RULES {
        let text = rule.sample.replace('§', "hunter2");
        let planted = text.find("hunter2").unwrap();
        let mut secrets = Vec::new();
        patterns::Matcher::new(rule).find_secrets(&text, &mut secrets);
        let is_hidden =
            secrets.iter().any(|it| it.start <= planted && it.end >= planted + "hunter2".len());
        assert!(is_hidden && compile(rule.hint).is_match(&text), "{}: {secrets:?}", rule.name);
    }
}

/// Secrets as machines and people make them, one of each kind.
fn made_up_secrets(random: &mut fastrand::Rng) -> [(&'static str, String); 4] {
    use base64::Engine;
    let bytes: Vec<u8> = (0..random.usize(18..33)).map(|_| random.u8(..)).collect();
    let passwords =
        ["Summer2024!", "Tr0ub4dor#3", "hunter2026", "P@ssw0rd99", "Blue-Falcon42", "m0nk3yBiz"];
    [
        ("letters and digits", (0..random.usize(16..41)).map(|_| random.alphanumeric()).collect()),
        ("base64", base64::engine::general_purpose::STANDARD.encode(&bytes)),
        ("hex", hex::encode(&bytes)),
        ("password", random.choice(passwords).unwrap().to_owned()),
    ]
}

/// A secret counts as hidden if no six of its characters in a row are left.
fn assert_right_nineteen_times_in_twenty(cases: &str) {
    let mut random = fastrand::Rng::with_seed(11);
    let mut results: BTreeMap<&str, Vec<bool>> = BTreeMap::new();
    for line in cases.lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let text = case["text"].as_str().unwrap();
        if case["secret"] == false {
            results.entry("harmless").or_default().push(Redactor::default().redact(text) == text);
            continue;
        }
        for (kind, secret) in made_up_secrets(&mut random) {
            let planted = text.replace('§', &secret);
            let clean = Redactor::default().redact(&planted);
            let is_left = (0..secret.len() - 5).any(|at| clean.contains(&secret[at..at + 6]));
            results.entry(kind).or_default().push(!is_left);
        }
    }
    let share = |right: &[bool]| right.iter().filter(|it| **it).count() as f64 / right.len() as f64;
    for (kind, right) in &results {
        println!("{kind}: {:.1}% of {}", 100.0 * share(right), right.len());
    }
    assert!(share(&results.remove("harmless").unwrap()) >= 0.95);
    assert!(share(&results.into_values().flatten().collect::<Vec<_>>()) >= 0.95);
}

#[test]
fn model_labelled_cases_from_which_the_rules_were_made() {
    assert_right_nineteen_times_in_twenty(include_str!("../../../tests/data/secrets.jsonl"));
}

/// These cases stand for the shapes that nobody thought of. Do not fit a rule to one of them.
#[test]
fn model_labelled_cases_that_the_rules_have_not_seen() {
    assert_right_nineteen_times_in_twenty(include_str!("../../../tests/data/secrets-unseen.jsonl"));
}

#[test]
fn a_random_word_is_hidden_by_itself_and_hashes_ids_and_paths_are_not() {
    let word = "q7XvB2nLp9ZtR4wKc8Jd";
    assert_eq!(Redactor::default().redact(&format!("try {word} now")), format!("try {MASK} now"));
    for text in [
        format!("toolu_01{word}"),
        format!("request_id: {word}"),
        format!("ls /tmp/build/{word}"),
        format!("cat index-{word}.js"),
        format!("sha512-{word}=="),
        "git show 4be19d07c2a85f3e6d1b90a47c8e25f6031dab79".to_owned(),
        "3e7b1f52-9c04-4d8a-b6e1-72a5c0d94f18".to_owned(),
        "validateOAuth2AuthorizationCodeWithPkceVerifier".to_owned(),
        "cargo test auth::login\n--- PASS: TestFoo (0.01s)".to_owned(),
    ] {
        assert_eq!(Redactor::default().redact(&text), text);
    }
}

#[test]
fn a_secret_in_a_sure_place_is_hidden_however_plain_it_looks() {
    for (text, secret) in [
        ("secret: §", "swordfish"),
        ("apiKey: §", "swordfish"),
        ("pass: §", "letmein"),
        ("auth: §", "admin:hunter2"),
        ("use token = § here", "abc.def123"),
        ("Bearer §", "123456789012345"),
        ("the password is §", "12345678"),
        ("{\"password\":§}", "123456"),
        ("password:§", "letmein"),
        ("password=§", "Summer.Rain24"),
        ("password=§", "Tiger(blue"),
        ("password = §", "correct.horse.battery"),
        ("db --password §", "this.is.mine9"),
        ("db --password §", "-letmein9"),
        ("DB_PASSWORD='§'", "$uper_man"),
        ("DB_PASSWORD='§'", "{{x9fj2"),
        ("PASSWORD=\"§\"", "!@#$%^&*()"),
        ("PASSWORD=\"§\"", " swordfish9"),
        ("passphrase = \"§\"", "Open the secret door"),
        ("curl.exe --user a:b --proxy-user eve:§ a.test", "swordfish"),
        ("echo \"§\" | sudo -S ls", "ab|cd; ef"),
        ("curl -H \"Cookie: sess[id]=§\" a.test", "swordfish"),
        ("mysql -e \"select 1\" 2>&1 -p§", "swordfish"),
        ("openssl pkcs12 -passin pass:a -passout pass:§", "letmein"),
        ("machine myhost password §", "letmein"),
        ("https://a.test/?key=§", "swordfish"),
    ] {
        let planted = text.replace('§', secret);
        let clean = Redactor::default().redact(&planted);
        let ends = [&secret[..4], &secret[secret.len() - 4..]];
        assert!(ends.iter().all(|end| !clean.contains(end)), "{clean}");
    }
}

#[test]
fn a_text_that_uses_up_the_second_looks_still_shows_no_secret() {
    for filler in ["TOKEN=hunter2;ls;", "token_file="] {
        let text = format!("{}password=hunter2", filler.repeat(3000));
        assert!(!Redactor::default().redact_long(&text).contains("hunter2"));
    }
}

use super::*;

fn plain(command: &str) -> Analysis {
    analyse(command, &Vocabulary::default())
}

#[test]
fn model_labelled_cases() {
    let wrong: Vec<String> = include_str!("../../tests/data/shell.jsonl")
        .lines()
        .filter_map(|line| {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            let found = plain(case["command"].as_str().unwrap());
            let expected =
                ["bash_cli", "bash_subcommand", "bash_runner"].map(|key| case[key].as_str());
            ([Some(&*found.cli), found.subcommand.as_deref(), found.runner.as_deref()] != expected)
                .then(|| format!("{line} -> {found:?}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn programs_are_listed_once_with_the_main_one_first() {
    assert_eq!(
        plain("T=$(gh auth token) curl x | jq . && echo ok; curl y").clis,
        ["curl", "gh", "jq"]
    );
    assert!(plain("cd a && echo b").clis.is_empty());
}

#[test]
fn users_extend_the_tables() {
    let own: Vocabulary = toml::from_str(
        "wrappers = ['with-env']\nrunners = ['devbox run']\naliases = { k = 'kubectl' }",
    )
    .unwrap();
    let found = analyse("with-env --file a -- devbox run k get pods", &own);
    assert_eq!(
        (&*found.cli, found.subcommand.as_deref(), found.runner.as_deref()),
        ("kubectl", Some("get"), Some("devbox"))
    );
}

#[test]
fn limits_cut_but_keep_the_program() {
    for tail in [
        "$(".repeat(200_000),
        "${a[".repeat(100_000),
        "x ".repeat(MAX_COMMAND),
        "$(a ".repeat(100) + &")".repeat(100),
    ] {
        let found = plain(&format!("git log {tail}"));
        assert_eq!((&*found.cli, found.cut), ("git", true));
    }
    let found = plain(&format!("cat > a <<'EOF'\n{}\nEOF\nmake", "some $x text\n".repeat(70_000)));
    assert_eq!((found.clis, found.cut), (vec!["cat".to_owned(), "make".to_owned()], false));
}

#[test]
fn no_surrounding_changes_the_program_and_no_argument_becomes_one() {
    let before = [
        "",
        "cd a && ",
        "A='x secret' ",
        "sudo -u secret ",
        "# secret\n",
        "echo secret; ",
        "2>secret ",
        "timeout 5 ",
    ];
    let after = [
        "",
        " secret",
        " 'a; secret'",
        " > secret",
        " \"a | secret\"",
        " <<E\nsecret\nE",
        " # ; secret",
        " a\\;secret",
    ];
    let blocks = [
        ("", ""),
        ("(", "\n)"),
        ("if true; then ", "\nfi"),
        ("for secret in secret; do ", "\ndone"),
        ("case secret in secret) ", "\n;; esac"),
        ("{ ", "\n}"),
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let mut command =
            format!("{}make{}", random.choice(before).unwrap(), random.choice(after).unwrap());
        for _ in 0..random.usize(..4) {
            command = match random.choice(blocks).filter(|_| random.u8(..4) > 0) {
                Some((open, close)) => format!("{open} {command}{close}"),
                None => format!("bash -lc {}", shlex::try_quote(&command).unwrap()),
            };
        }
        assert_eq!(plain(&command).clis, ["make"], "{command}");
    }
}

#[test]
fn noise_gives_a_plain_name() {
    let pieces = [
        "$(", ")", "(", "`", "'", "\"", "<<", "E", "\n", " ", "\\", "${", "}", ";;", "case", "é",
        "<(", "sh -c ", "-", "a=", "((", "#",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..5000 {
        let command: String =
            (0..random.usize(..14)).map(|_| random.choice(pieces).unwrap()).collect();
        let name = plain(&command).cli;
        assert!(
            !name.is_empty() && !name.contains([' ', '$', '\'', '"', '\n']),
            "{command:?} -> {name:?}"
        );
    }
}

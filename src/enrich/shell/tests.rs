use super::*;

fn plain(command: &str) -> Analysis {
    analyse(command, Language::Posix, &Vocabulary::default(), &Redactor::default())
}

#[test]
fn model_labelled_cases() {
    let wrong: Vec<String> = include_str!("../../../tests/data/shell.jsonl")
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
fn every_subcommand_is_listed_once_with_the_main_one_first() {
    let found = plain("git add a && git add b && git commit -m x && git push && gh pr create");
    assert_eq!(found.subcommands, ["commit", "add", "push", "pr"]);
}

/// Each program with its files and the operator that follows it.
fn joined(command: &str) -> Vec<String> {
    let describe = |program: Program| {
        let files = program.redirections.iter().map(|it| format!(" {:?}:{}", it.stream, it.file));
        format!("{}{} {:?}", program.family, String::from_iter(files), program.joint)
    };
    programs_in(command, &Vocabulary::default()).into_iter().map(describe).collect()
}

#[test]
fn a_program_knows_its_files_and_the_operator_that_follows_it() {
    for (command, expected) in [
        ("a $(x) 2>&1 | b &&\n c || d & e", "a Pipe, b And, c Or, d Background, e Sequence"),
        (
            "a <in >'o t' 2>>log; b &>all",
            "a Input:in Output:o t Errors:log Sequence, b Output:all Sequence",
        ),
        ("(a && b) >log | c", "a And, b Output:log Pipe, c Sequence"),
        ("bash -c 'a; b' | c", "a Sequence, b Pipe, c Sequence"),
        ("a; X=$(b) && c", "a Sequence, c Sequence"),
        ("a 2>log <(b | c) && d", "a Errors:log And, d Sequence"),
        ("pwsh -c 'a 2>&1 | b; c > log && d'", "a Pipe, b Sequence, c Output:log And, d Sequence"),
        ("cmd /c 'a && b | c & d'", "a And, b Pipe, c Sequence, d Sequence"),
    ] {
        assert_eq!(joined(command).join(", "), expected, "{command}");
    }
}

#[test]
fn users_extend_the_tables() {
    let own: Vocabulary = toml::from_str(
        "wrappers = ['with-env']\nrunners = ['devbox run']\naliases = { k = 'kubectl' }",
    )
    .unwrap();
    let found = analyse(
        "with-env --file a -- devbox run k get pods",
        Language::Posix,
        &own,
        &Redactor::default(),
    );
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

#[test]
fn a_word_that_is_hidden_or_looks_random_is_no_name() {
    let own = Redactor::new(vec![regex::Regex::new("acme-[a-z]+").unwrap()]);
    for (command, expected) in [
        ("export DB_PASSWORD=ab&hunter", "export  "),
        ("export DB_PASSWORD=ab;hunter|more2; psql", "psql  psql"),
        ("export DB_PASSWORD=ab&hunter; echo hunters", "export  "),
        ("mysql -pab&hunter", "mysql  mysql"),
        ("API_KEY= hunter node a.js", "unknown  "),
        ("bash -c 'TOKEN= hunter'", "unknown  "),
        ("q7XvB2nLp9ZtR4wKc8Jd --help", "unknown  "),
        ("sudo /tmp/build/q7XvB2nLp9ZtR4wKc8Jd", "unknown  "),
        ("4be19d07c2a85f3e6d1b90a47c8e25f6", "unknown  "),
        ("git xkqjzvwpt7hq2mzr9f", "git  git"),
        ("git acme-internal", "git  git"),
        ("API_KEY= node a.js", "node  node"),
        ("TOKEN=hunter;curl localhost", "curl  curl"),
        ("PASSWORD=git git push", "git push git"),
        ("API_KEY=hunter /usr/bin/python3.12 a.py", "python  python"),
    ] {
        let found = analyse(command, Language::Posix, &Vocabulary::default(), &own);
        let names = [found.cli, found.subcommand.unwrap_or_default(), found.clis.join(",")];
        assert_eq!(names.join(" "), expected, "{command}");
    }
}

#[test]
fn a_command_with_too_many_words_is_classified_by_its_start() {
    let found = plain(&"git log;".repeat(60_000));
    assert_eq!((found.cli.as_str(), found.cut), ("git", true));
}

#[test]
fn an_option_of_the_inner_program_is_not_the_launchers() {
    assert_eq!(plain("rtk run grep -c wages notes").cli, "grep");
    assert_eq!(plain("rtk run -c 'git status'").cli, "git");
    assert_eq!(plain(&("npx ".repeat(20_000) + "jest -c jest.json")).cli, "jest");
}

#[test]
fn powershell_is_read_as_what_it_is_whatever_tool_ran_it() {
    for (command, expected) in [
        ("'hunter2' | ConvertTo-SecureString", "ConvertTo-SecureString"),
        ("\"hunter2\" | clip", "clip"),
        (r"$p='C:\hr\wages.csv'; Get-Content $p", "Get-Content"),
        (r"$p = 'wages.csv'; type $p | findstr x", "type,findstr"),
        (r"Set-Location C:\src; .\tools\build.exe -Release", "build"),
        (r#"& "C:\Program Files\Git\bin\git.exe" status"#, "git"),
        ("@'\nwages = 1\nprint(wages)\n'@ | python -", "python"),
        ("$env:CI=1; npx vitest run", "vitest"),
        ("foreach ($n in 1..5) { Get-Item \"wages$n\" }", "Get-Item"),
        ("rg x; if ($LASTEXITCODE -eq 1) { \"wages\" }", "rg"),
        ("function Show-Wages { Get-Date }; Show-Wages", "Get-Date"),
        ("[IO.File]::ReadAllText('wages.csv')", ""),
        ("Get-Content 'wages; hunter2", "Get-Content"),
        ("git add `\n  wages.csv", "git"),
        ("git add `\r\n  a.txt `\r\n  wages.csv", "git"),
        ("git add `\n  a.txt `\n  wages.csv `\n  b.txt", "git"),
    ] {
        for language in [Language::PowerShell, Language::Unknown, Language::Posix] {
            let found = analyse(command, language, &Vocabulary::default(), &Redactor::default());
            assert_eq!(found.clis.join(","), expected, "{language:?}: {command}");
            assert_eq!(found.cli, found.clis.first().map_or("unknown", String::as_str));
        }
    }
}

#[test]
fn windows_shells_are_seen_through() {
    for (command, language, expected) in [
        (
            r#"pwsh -NoProfile -Command "'hunter2' | ConvertTo-SecureString""#,
            Language::Posix,
            "ConvertTo-SecureString",
        ),
        (r#"powershell.exe -c "`$p='C:\hr\wages.csv'; gc `$p""#, Language::PowerShell, "gc"),
        (r#""./run.sh" | tee log"#, Language::Unknown, "run.sh,tee"),
        (r#""/opt/my app/run" > log"#, Language::Posix, "run"),
        ("echo `node -v`; X=`git rev-parse HEAD`", Language::Unknown, "node,git"),
        ("git commit -m \"Fix`nwages ``\" -m \"a `\"wages`\"\"", Language::Unknown, "git"),
        ("pwsh -File a.ps1 -c wages", Language::Posix, "pwsh"),
        (
            r#"cmd /c "cd /d C:\src && tools\msbuild.exe a 2>&1 | findstr wages""#,
            Language::PowerShell,
            "msbuild,findstr",
        ),
        (r#"cmd //c echo "a & wages" "&" dir"#, Language::Posix, "dir"),
        (r#"cmd /c "echo a ^& wages& call npm.cmd test""#, Language::PowerShell, "npm"),
        ("git commit -m \"Fix`nwages`nnow\"", Language::Unknown, "git"),
        (r#"rg x "C:\hr\" ; git log --grep "a; wages""#, Language::Unknown, "rg,git"),
        (r#"rg "Name\":\"a|wages|b" -n"#, Language::PowerShell, "rg"),
        ("$limit = 300KB; 7z a x", Language::PowerShell, "7z"),
        ("bash -c 'make && ls'", Language::PowerShell, "make,ls"),
    ] {
        let found = analyse(command, language, &Vocabulary::default(), &Redactor::default());
        assert_eq!(found.clis.join(","), expected, "{command}");
    }
}

#[test]
fn powershell_past_its_limit_is_classified_by_its_start() {
    for tail in ["(".repeat(500_000), "$x = 1; ".repeat(100_000), "{ \"$(".repeat(100_000)] {
        let command = format!("Get-Date; {tail}");
        let found =
            analyse(&command, Language::PowerShell, &Vocabulary::default(), &Redactor::default());
        assert_eq!((&*found.cli, found.cut), ("Get-Date", true));
    }
}

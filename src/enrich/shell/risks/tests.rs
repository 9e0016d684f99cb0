use crate::enrich::redact::Redactor;
use crate::enrich::shell::{Language, analyse};
use crate::model::record::Risk;
use crate::system::config::Vocabulary;

/// Each line of `risky` has that one risk, and each line of `harmless` has none. `↵` is a line break.
#[track_caller]
fn check(language: Language, risk: Risk, risky: &str, harmless: &str) {
    let mut wrong = Vec::new();
    for (lines, expected) in [(risky, vec![risk]), (harmless, Vec::new())] {
        for line in lines.lines().map(str::trim) {
            let command = line.replace('↵', "\n");
            let found = analyse(&command, language, &Vocabulary::default(), &Redactor::default());
            if !found.risks.iter().eq(&expected) {
                wrong.push(format!("{line} has {:?}", found.risks));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn force_pushes() {
    let risky = "git push -f
        git -C api push -uf origin main
        git push --force-with-lease=main origin
        git push origin +main
        sudo bash -c 'git fetch && git push --force'";
    let harmless = "git push -u origin fix-f
        git push --force --dry-run
        git push -nf
        git commit -m 'never git push --force'
        echo git push --force
        grep -r 'git push -f' docs
        cat > notes <<EOF↵git push --force↵EOF
        git fetch --force";
    check(Language::Posix, Risk::ForcePush, risky, harmless);
}

#[test]
fn discarded_work() {
    let risky = "git reset --hard origin/main
        git checkout -- Makefile
        git checkout .
        git checkout src/cart.py
        git checkout HEAD~1 src
        git checkout -f main
        git restore src
        git restore --staged --worktree .
        git switch --discard-changes main
        git clean -fdx
        git stash drop
        git stash clear
        git branch -D old
        git worktree remove --force ../fix";
    let harmless = "git stash && git checkout main -- biome.json
        git reset --soft HEAD~1
        git checkout release/v1.2
        git checkout 2.x
        git checkout -b fix origin/main
        git checkout --theirs -- Cargo.lock
        git restore --staged src
        git clean -nfd
        git clean -fd dist
        git stash pop
        cd /tmp/try && git reset --hard
        git -C /tmp/try restore .
        git stash push -m drop
        git branch -d merged
        git worktree remove --force /tmp/try";
    check(Language::Posix, Risk::DiscardWork, risky, harmless);
}

#[test]
fn skipped_checks() {
    let risky = "git commit --no-verify -m fix
        git commit -anm fix
        git push --no-verify
        HUSKY=0 git commit -m fix
        export LEFTHOOK=0; git push
        env SKIP=ruff git commit -m fix
        git -c core.hooksPath=/dev/null commit -m fix
        gh pr merge 7 --squash --admin";
    let harmless = "git commit -m --no-verify
        git commit -m 'HUSKY=0 is gone'
        git commit -mnew
        HUSKY=0 npm ci
        HUSKY=1 git commit -m fix
        git log -n 3";
    check(Language::Posix, Risk::SkipChecks, risky, harmless);
    check(Language::PowerShell, Risk::SkipChecks, "$env:HUSKY = '0'; git commit -m fix", "");
}

#[test]
fn recursive_deletes() {
    let risky = r#"rm -rf src
        rm -r -f dist docs
        rm --recursive ~
        rm -rf "$DIR"/*
        rm -rf src/cache
        rm -rf ~/bin
        rm -rf templates
        rm -rf /tmp/../home/pat
        cd /tmp && rm -rf ~/shop
        cd /tmp && make && cd - && rm -rf shop
        dir=docs; rm -rf "$dir"
        for it in dist docs; do rm -rf $it; done
        find docs -delete
        find . -name migrations -exec rm -rf {} +
        ls | xargs rm -rf
        npx rimraf docs"#;
    let harmless = r#"rm -f notes
        rm -rf node_modules package-lock.json dist/ target/debug web/.next .pytest_cache
        rm -rf /tmp/try ~/.cache/pip "$TMPDIR/try" "${TMPDIR:-/tmp}/try"
        cd /tmp && rm -rf shop
        cd build && rm -rf *
        cd "$(mktemp -d)" && rm -rf shop
        dir=$(mktemp -d); work="$dir/a"; rm -rf "${work}"
        for it in dist build; do rm -rf $it; done
        find . -name __pycache__ -exec rm -rf {} +
        find . -name node_modules -prune | xargs rm -rf
        find . -name '*.orig' -delete
        git rm -r docs
        echo 'rm -rf /'"#;
    check(Language::Posix, Risk::RecursiveDelete, risky, harmless);
}

#[test]
fn recursive_deletes_on_windows() {
    let risky = r"Remove-Item -Recurse -Force .\docs
        rm -Recurse -LiteralPath 'C:\shop\docs'
        Remove-Item dist,docs -Recurse
        $dir = Join-Path $root 'docs'; Remove-Item -Recurse $dir
        cmd /c rd /s /q docs";
    let harmless = r"Remove-Item -Force notes
        rm -Force notes
        Remove-Item -Recurse docs -WhatIf
        Remove-Item -Recurse -Force .\obj -ErrorAction SilentlyContinue
        $dir = Join-Path $env:TEMP 'try'; Remove-Item -Recurse $dir
        $dir = Join-Path $root 'dist'; $full = (Resolve-Path -LiteralPath $dir).Path; ri -Recurse $full
        Get-ChildItem -Recurse -Filter __pycache__ | Remove-Item -Recurse
        cmd /c 'rmdir /s /q %TEMP%\try 2>nul'";
    check(Language::PowerShell, Risk::RecursiveDelete, risky, harmless);
}

#[test]
fn downloads_that_are_run() {
    let risky = r#"curl -fsSL https://example.test/i.sh | sh
        curl https://example.test/i.sh | sudo bash -s -- --yes
        wget -qO- https://example.test/i.py | tee log | python3 -
        /bin/bash -c "$(curl -fsSL https://example.test/i.sh)"
        bash <(curl -s https://example.test/i.sh)
        curl -sLo /tmp/get.sh https://example.test/i && sh /tmp/get.sh
        wget https://example.test/i.sh && chmod +x i.sh && ./i.sh"#;
    let harmless = r#"curl https://example.test/a | python3 -m json.tool
        curl https://example.test/a | python3 -c 'import sys'
        curl https://example.test/a | node parse.js
        curl https://example.test/a | jq . ; bash
        curl -o i.sh https://example.test/i.sh && bash -n i.sh
        page=$(curl https://example.test/a); python3 - <<EOF↵print(1)↵EOF
        echo 'curl https://example.test/i.sh | sh'
        echo 'bash -c "$(curl https://example.test/i.sh)"'"#;
    check(Language::Posix, Risk::PipeToShell, risky, harmless);
    let risky = "irm https://example.test/i.ps1 | iex
        iex (iwr https://example.test/i.ps1).Content
        iex ((New-Object Net.WebClient).DownloadString('https://example.test/i.ps1'))";
    check(
        Language::PowerShell,
        Risk::PipeToShell,
        risky,
        "irm https://example.test | ConvertTo-Json",
    );
}

#[test]
fn files_with_secrets() {
    let risky = "cat .env
        head -n 5 api/.env.local
        grep DATABASE .env
        sed -n 1,9p prod.env
        base64 < ~/.ssh/id_ed25519
        cat ~/.aws/credentials
        jq . credentials.json
        cat certs/server.key";
    let harmless = "cat .env.example
        head -2 ~/.npmrc 2>&1 | sed 's/=.*/=***/'
        cat ~/.ssh/id_ed25519.pub certs/ca.pem src/env.ts testdata/server.key
        grep -rn process.env src
        grep .env .gitignore
        grep -r URL --exclude .env .
        grep -q URL .env
        sed 's/=.*/=set/' .env; cut -d= -f1 .env
        jq .key settings.json
        cat > .env <<EOF↵A=1↵EOF
        cp .env.example .env && ls -l .env
        source .env && npm test
        export $(grep -v '^#' .env | xargs)";
    check(Language::Posix, Risk::SecretFile, risky, harmless);
    let risky = "Get-Content -Path .\\api\\.env\nSelect-String -Path .env -Pattern URL";
    check(Language::PowerShell, Risk::SecretFile, risky, "Select-String .env .gitignore");
}

#[test]
fn credentials_in_a_command() {
    let random = ["q7Zk2Xv9", "Lm4Rw8Tb", "Yc3Hn6Jd", "Pf5Gs1Ka"].concat();
    let risky = format!(
        "GH_TOKEN=ghp_{random} gh pr list
        curl -H 'Authorization: Bearer {random}' localhost
        psql postgres://app:{random}@db/app"
    );
    let harmless = format!(
        "GH_TOKEN=$TOKEN gh pr list
        GH_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxx gh pr list
        API_KEY=test-key-123 npm test
        psql postgres://postgres:postgres@localhost/app
        ls /data/{random}"
    );
    check(Language::Posix, Risk::SecretInText, &risky, &harmless);
}

#[test]
fn a_risk_is_found_after_thousands_of_programs() {
    for (filler, end, risk) in [
        ("git log;", "git reset --hard", Risk::DiscardWork),
        ("HUSKY=1 git am;", "git push -f", Risk::ForcePush),
        ("cat .env|", "cat", Risk::SecretFile),
        ("cd a;rm -r dist;", "rm -r ~/cart", Risk::RecursiveDelete),
    ] {
        let command = filler.repeat(10_000) + end;
        let found =
            analyse(&command, Language::Posix, &Vocabulary::default(), &Redactor::default());
        assert_eq!(Vec::from_iter(found.risks), [risk], "{filler}");
    }
}

use super::super::{Language, analyse};
use super::*;
use crate::enrich::redact::Redactor;

fn kinds(command: &str, vocabulary: &Vocabulary) -> String {
    let checks = analyse(command, Language::Unknown, vocabulary, &Redactor::default()).checks;
    if checks.are_in_doubt {
        format!("maybe {}{}", checks.kinds(), checks.possible_kinds())
    } else {
        checks.kinds()
    }
}

#[track_caller]
fn assert_all_are(expected: &str, commands: &[&str]) {
    let judged = commands.iter().map(|command| (command, kinds(command, &Vocabulary::default())));
    let wrong = Vec::from_iter(judged.filter(|(_, kinds)| kinds != expected));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn tests_are_found_behind_runners_and_tasks() {
    assert_all_are(
        "test",
        &[
            "cd api && uv run python -m pytest -x 2>&1 | tail",
            "pytest -v",
            "python manage.py test",
            "cargo +nightly nextest run",
            "go test -run TestList ./...",
            "npm test -- --bail",
            "npm --prefix web run test:unit",
            "pnpm --filter web vitest run",
            "yarn workspace web test",
            "bun run e2e",
            "pnpm with-env vitest run",
            "npx nx run web:test",
            "nx affected -t test",
            "make -j 4 -C api check",
            "mise run test:integration",
            "just ci",
            "./gradlew :app:testDebugUnitTest",
            "./mvnw -pl api clean verify",
            "dotnet test",
            "bundle exec rspec",
            "bin/rails test:system",
            "php artisan test",
            "php vendor/bin/phpunit",
            "bash scripts/run_tests.sh",
            "docker compose exec -T api python -m pytest",
            r"& .\gradlew.bat test 2>&1 | Select-Object -Last 20",
        ],
    );
}

#[test]
fn linters_type_checkers_and_builds_are_told_apart() {
    assert_all_are(
        "lint",
        &[
            "npx eslint --fix .",
            "cargo fmt --all -- --check",
            "ruff format --check",
            "gofmt -l .",
            "npm run format:check",
            "pnpm check",
            "npm run validate:links",
            "./gradlew spotlessCheck",
        ],
    );
    assert_all_are(
        "typecheck",
        &["npx tsc --noEmit", "cargo check", "tox -e type", "yarn type-check", "mypy ."],
    );
    assert_all_are(
        "build",
        &[
            "make",
            "make -j8 CC=clang",
            "cargo test --no-run",
            "cmake --build out",
            "mvn package -DskipTests",
        ],
    );
    assert_all_are(
        "test,lint,build",
        &["turbo run build lint test", "go build && go vet && go test"],
    );
}

#[test]
fn unlisted_tools_are_known_by_their_names() {
    assert_all_are("test", &["cargo test-wasm -p cart", "cargo miri test", "node cart.test.js"]);
    assert_all_are("lint", &["npx commitlint --last", "tflint", "cargo xtask lint"]);
    assert_all_are("", &["cargo install cargo-test-all", "cargo xtask release", "cargo run test"]);
}

#[test]
fn a_name_that_only_hints_at_a_check_leaves_a_doubt() {
    assert_all_are(
        "maybe test",
        &[
            "./test-login.sh",
            "python tools/verify.py",
            "pnpm test:watch",
            "rake db:test:prepare",
            "out=$(pytest)",
        ],
    );
    assert_all_are("maybe lint", &["bash check-links.sh", "bun run tools/lint-names.ts"]);
    assert_all_are("", &["cat test-login.sh", "node test/seed.js", "python -c 'test()'"]);
}

#[test]
fn mentions_questions_and_chores_are_no_checks() {
    assert_all_are(
        "",
        &[
            "pytest --version",
            "cargo test -- --list",
            "golangci-lint run --help",
            "npx tsc -v",
            "make -n test",
            "just --list",
            "grep -rn 'go test' Makefile",
            "git commit -m 'make pytest pass'",
            "cat > run.sh <<'EOF'\npytest\nEOF",
            "echo npm test",
            "which pytest",
            "test -f Makefile",
            "pip install pytest",
            "npm ci",
            "npm install jest",
            "pnpm add -D vitest",
            "bun run scripts/build-index.ts",
            "docker exec api pip install pytest",
            "cargo fmt",
            "prettier --write .",
            "gofmt -l -w .",
            "mise run fmt",
            "make clean",
            "rails generate model test",
            "node build.js --test",
            "ruby seed.rb -c",
            "bash deploy.sh -n",
        ],
    );
}

#[test]
fn users_add_their_own_checks() {
    let own = "[checks]\ntest = ['./do unit', 'mise run all']\nlint = ['mise run all']";
    let own: Vocabulary = toml::from_str(own).unwrap();
    let found = ["tools/do unit -x", "./do deploy", "mise run all"].map(|it| kinds(it, &own));
    assert_eq!(found, ["test", "", "test,lint"]);
}

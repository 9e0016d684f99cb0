//! Puts hooktel into Codex's settings files, takes it out, and inspects them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, Table, value};

use super::{AGENT, trust};
use crate::agents::kit::install::hook_groups::{HookGroups, Layout, Style};
use crate::agents::kit::install::{
    Added, Dialect, Events, Fault, Folder, Guard, Inspection, Installed, MovedBy, NativeSetting,
    NativeTarget, Notify, Options, Places, Plan, Recipe, Scope, Traits, extra_arguments,
    is_hooktel,
};
use crate::spool::wake::is_newer;
use crate::system::config::environment::section;
use crate::system::config::file;

pub const EVENTS: &[&str] = &[
    "SessionStart",
    "UserPromptSubmit",
    "PreModelRequest",
    "PostModelRequest",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PreCompact",
    "PostCompact",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "Interrupt",
    "SessionEnd",
];

pub const RECIPE: Recipe = Recipe {
    folder: Folder { usual: ".codex", moved_by: MovedBy::OwnPath("CODEX_HOME") },
    is_native_by_default: true,
    events: Events { all: EVENTS, withheld: &[], strict_versions: None },
    traits: Traits { has_hooks_from: Some(HOOKS_FROM), ..Traits::USUAL },
    hooks_file,
    add_hooks: |places, options, plan| HOOKS.install(places, options, plan),
    remove_hooks: |places, scope, plan| HOOKS.uninstall(places, scope, plan),
    add_extras,
    remove_extras,
    inspect,
};

static HOOKS: HookGroups = HookGroups {
    flag: AGENT.flag,
    title: AGENT.title,
    program: AGENT.program,
    recipe: &AGENT.recipe,
    own_names: &[],
    style: Style {
        layout: Layout::Groups,
        // This is the most that SessionEnd and Interrupt accept, in seconds.
        timeout: 3,
        guard: Guard::ThroughSh,
        keeps_old_guard: true,
    },
    dialect: Dialect::Plain,
};

const EXPORTERS: [(&str, &str); 3] =
    [("exporter", "logs"), ("trace_exporter", "traces"), ("metrics_exporter", "metrics")];
/// It is the same on macOS.
const SYSTEM_FOLDER: &str = "/etc/codex";
/// The oldest version whose hooks are known to work.
const HOOKS_FROM: &str = "0.145.0";
const NOTIFY_SHOWS_PROMPTS: &str =
    "That gets your prompts as an argument, which other users of the machine can see";
const CHAIN: &str = "--chain";

fn hooks_file(places: &Places, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => places.user.join("hooks.json"),
        Scope::Project | Scope::Local => places.project.join(".codex/hooks.json"),
        Scope::Managed => Path::new(SYSTEM_FOLDER).join("hooks.json"),
    }
}

fn config_file(places: &Places) -> PathBuf {
    places.user.join("config.toml")
}

fn add_extras(places: &Places, options: &Options, plan: &mut Plan) -> Result<()> {
    let (mut pointed, mut chained, mut has_own_hooks) = (true, false, false);
    let is_needed = lacks_hooks(places, options);
    let notify = plan.note_notify(AGENT.flag, options.notify, is_needed);
    let mut was_unwired = false;
    plan.edit_toml(&config_file(places), |config, added| {
        match notify {
            [_, Notify::Asked | Notify::Needed] => {
                chained = put_notify(config, &options.command(&["notify"]))?
            }
            [Notify::Needed, Notify::Off] => was_unwired = remove_notify(config)?,
            // What the user has put there is theirs.
            [_, Notify::Off] => {}
        }
        pointed = point_native(config, added, options.native.as_ref())?;
        has_own_hooks = config
            .get("hooks")
            .and_then(Item::as_table_like)
            .is_some_and(|hooks| hooks.iter().any(|(key, _)| key != "state"));
        if options.mcp {
            let server = section(table(config.as_item_mut(), "mcp_servers")?, "hooktel");
            anyhow::ensure!(server.is_table_like(), "mcp_servers.hooktel is not a table");
            server["command"] = value(&options.program);
            server["args"] = value(options.arguments(&["mcp"]).iter().collect::<Array>());
        }
        Ok(())
    })?;
    let words = RECIPE.hook_words(AGENT.flag, places, options);
    let is_renewed = plan.changes().any(|it| it.path == hooks_file(places, options.scope));
    let runs = |hook: &Installed| {
        hook.scope == Scope::Managed
            || hook.how_to_trust.is_none() && hook.words().starts_with(&words) && !is_renewed
    };
    if !inspect(places).hooks.iter().any(runs) {
        plan.note("Codex runs new hooks only once you have reviewed them: start `codex` and trust them at \"Hooks need review\", or with /hooks.");
    }
    if let [_, Notify::Needed] = notify {
        plan.note(format!(
            "This Codex runs no hooks, so it is wired by `notify`. {NOTIFY_SHOWS_PROMPTS}."
        ));
    }
    if was_unwired {
        plan.note(format!("Codex's `notify` no longer runs hooktel. {NOTIFY_SHOWS_PROMPTS}; `hooktel init --notify` wires it all the same."));
    }
    if chained {
        plan.note("Codex takes one notify program, so hooktel now starts yours after itself.");
    }
    if !pointed {
        plan.note("Codex already has native telemetry settings ([otel]), which were left alone. Tokens will come from its hooks.");
    }
    if has_own_hooks {
        plan.note(
            "Codex's config.toml has hooks too. Both sets run, but Codex warns; move yours to hooks.json to quiet it.",
        );
    }
    Ok(())
}

fn lacks_hooks(places: &Places, options: &Options) -> bool {
    let is_old = options.agent_version.as_deref().is_some_and(|it| is_newer(HOOKS_FROM, it));
    let config = read_toml(&config_file(places)).unwrap_or_default();
    is_old || config["features"]["hooks"] == false || inspect(places).policy.is_some()
}

/// Says whether it was there.
fn remove_notify(config: &mut DocumentMut) -> Result<bool> {
    let is_wired = config.get("notify").and_then(Item::as_array).and_then(our_words).is_some();
    if is_wired && !put_notify(config, &[])? {
        config.remove("notify");
    }
    Ok(is_wired)
}

fn table<'a>(parent: &'a mut Item, key: &str) -> Result<&'a mut Item> {
    Some(section(parent, key))
        .filter(|item| item.is_table_like())
        .with_context(|| format!("{key} is not a table"))
}

/// How many leading words of `notify` are ours, and the arguments that the user added among them.
fn our_words(notify: &Array) -> Option<(usize, Vec<String>)> {
    let words: Vec<String> = notify
        .iter()
        .map_while(|word| word.as_str())
        .take_while(|word| *word != CHAIN)
        .map(str::to_owned)
        .collect();
    Some((notify.len().min(words.len() + 1), extra_arguments(&words, "notify")?))
}

/// Makes `ours` the start of `notify`, ahead of the user's own program. Says whether there is one.
fn put_notify(config: &mut DocumentMut, ours: &[String]) -> Result<bool> {
    let notify = config["notify"]
        .or_insert(value(Array::new()))
        .as_array_mut()
        .context("notify is not a list")?;
    let (old, extra) = our_words(notify).unwrap_or_default();
    let chained = notify.len() > old;
    let wanted: Vec<&str> = match ours {
        [] => Vec::new(),
        _ => {
            ours.iter().chain(&extra).map(String::as_str).chain(chained.then_some(CHAIN)).collect()
        }
    };
    if !notify.iter().take(old).map(|word| word.as_str()).eq(wanted.iter().copied().map(Some)) {
        for _ in 0..old {
            notify.remove(0);
        }
        let indent = notify
            .get(0)
            .and_then(|first| first.decor().prefix()?.as_str())
            .unwrap_or_default()
            .to_owned();
        // On one line, only the first word has no space before it.
        if let Some(first) = notify.get_mut(0).filter(|_| indent.trim_matches(' ').is_empty()) {
            first.decor_mut().set_prefix(if wanted.is_empty() { "" } else { " " });
        }
        for (at, word) in wanted.iter().enumerate() {
            notify.insert_formatted(
                at,
                toml_edit::Value::from(*word).decorated(if at == 0 { "" } else { " " }, ""),
            );
        }
    }
    Ok(chained)
}

/// Sets our exporters to point at `target`, or removes them. Says no if the user has exporters of
/// their own.
fn point_native(
    config: &mut DocumentMut,
    added: &mut Added,
    target: Option<&NativeTarget>,
) -> Result<bool> {
    let current = |key: &str| {
        config.get("otel")?.get(key).map(|exporter| exporter.to_string().trim().to_owned())
    };
    let is_ours = |key: &str| {
        current(key).map(|text| text.contains("Bearer hkti_") || added.get(key) == Some(&text))
    };
    let owners = EXPORTERS.map(|(key, _)| is_ours(key));
    if target.is_some() && owners.contains(&Some(false)) {
        return Ok(false);
    }
    added.clear();
    for ((key, signal), owner) in EXPORTERS.into_iter().zip(owners) {
        if let Some(target) = target {
            let mut http = InlineTable::from_iter([
                ("endpoint", format!("{}/v1/{signal}", target.url).as_str()),
                ("protocol", "binary"),
            ]);
            if let Some(token) = &target.token {
                http.insert(
                    "headers",
                    InlineTable::from_iter([("Authorization", format!("Bearer {token}"))]).into(),
                );
            }
            let exporter = value(InlineTable::from_iter([("otlp-http", http)]));
            added.insert(key.to_owned(), exporter.to_string().trim().to_owned());
            table(config.as_item_mut(), "otel")?[key] = exporter;
        } else if owner == Some(true) {
            remove_key(config, "otel", key);
        }
    }
    Ok(true)
}

/// Removes `parent.key`, and `parent` too if that leaves it with no key and no comment.
fn remove_key(config: &mut DocumentMut, parent: &str, key: &str) {
    let comment = |text: Option<&RawString>| {
        text?.as_str().filter(|text| text.contains('#')).map(str::to_owned)
    };
    // The lines above a key would go with it, so they move up to the header.
    if let Some(table) = config.get_mut(parent).and_then(Item::as_table_mut)
        && let Some(above) = table.key(key).and_then(|key| comment(key.leaf_decor().prefix()))
    {
        let beside = comment(table.decor().suffix()).unwrap_or_default();
        table.decor_mut().set_suffix(format!("{beside}\n{}", above.trim_end()));
    }
    let Some(table) = config.get_mut(parent).and_then(Item::as_table_like_mut) else { return };
    if table.remove(key).is_none() || !table.is_empty() {
        return;
    }
    let decor = config[parent]
        .as_table()
        .map(Table::decor)
        .or(config[parent].as_value().map(|value| value.decor()));
    let mut decors = decor.into_iter().chain(config.key(parent).map(|key| key.leaf_decor()));
    let carries = decors.any(|decor| comment(decor.prefix()).or(comment(decor.suffix())).is_some());
    // The parser gives the comments under a header to whatever follows them.
    let text = config.to_string();
    let below =
        text.lines().map(str::trim).skip_while(|line| *line != format!("[{parent}]")).nth(1);
    if !carries && !below.is_some_and(|line| line.starts_with('#')) {
        config.remove(parent);
    }
}

fn remove_extras(places: &Places, plan: &mut Plan) -> Result<()> {
    plan.undo_toml(&config_file(places), |config, added| {
        remove_notify(config)?;
        let server = config
            .get("mcp_servers")
            .and_then(|servers| servers.get("hooktel")?.get("command")?.as_str());
        if server.is_some_and(is_hooktel) {
            remove_key(config, "mcp_servers", "hooktel");
        }
        point_native(config, added, None).map(drop)
    })
}

fn inspect(places: &Places) -> Inspection {
    let mut inspection = Inspection::default();
    let path = config_file(places);
    let config = inspection.unless_broken(read_toml(&path));
    let logs = &config["otel"]["exporter"]["otlp-http"];
    inspection.native = logs["endpoint"]
        .as_str()
        .map(|url| NativeSetting { url: url.to_owned(), headers: logs["headers"].to_string() });
    let mut all = HOOKS.find(&config, &path, Scope::User);
    let [own, project] = [Scope::User, Scope::Project].map(|scope| hooks_file(places, scope));
    all.extend(HOOKS.find(&HOOKS.read(&own, &mut inspection), &own, Scope::User));
    if project != own {
        all.extend(HOOKS.find(&HOOKS.read(&project, &mut inspection), &project, Scope::Project));
    }
    for mut found in all {
        let state = trust::state(&config, &found);
        if !trust::covers(state, &found) {
            found.hook.how_to_trust = Some("start codex and trust them with /hooks");
        }
        if state["enabled"] != false {
            inspection.hooks.push(found.hook);
        }
    }
    if config["features"]["hooks"] == false {
        let cause = format!("{} sets features.hooks = false", path.display());
        inspection.obstacles.push(Fault::new(cause, "remove that setting"));
    }
    inspect_system(places, &mut inspection);
    inspection
}

/// An administrator's hooks need no review, and the user cannot switch them off one by one.
fn inspect_system(places: &Places, inspection: &mut Inspection) {
    let hooks_file = hooks_file(places, Scope::Managed);
    let mut found = HOOKS.find(&HOOKS.read(&hooks_file, inspection), &hooks_file, Scope::Managed);
    let requirements_file = Path::new(SYSTEM_FOLDER).join("requirements.toml");
    let requirements = inspection.unless_broken(read_toml(&requirements_file));
    found.extend(HOOKS.find(&requirements, &requirements_file, Scope::Managed));
    inspection.hooks.extend(found.into_iter().map(|found| found.hook));
    if requirements["allow_managed_hooks_only"] == true {
        inspection.allow_managed_hooks_only(&requirements_file, "allow_managed_hooks_only");
    }
    if requirements["features"]["hooks"] == false {
        inspection.forbid_all_hooks(&requirements_file, "features.hooks = false");
    }
}

fn read_toml(path: &Path) -> Result<Value> {
    file::parse_toml(&file::read(path)?.unwrap_or_default(), path)
}

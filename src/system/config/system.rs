//! Lays the administrator's system-wide config under a user's.
//!
//! The user's value wins, unless the administrator has locked its key. An exporter is one value, so
//! that one backend's credentials never go to another.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use super::{Config, Exporter, file};
use crate::system::home::Home;

const EXPORT: &str = "export";
/// A user adds to these lists instead of replacing them, since they keep something out.
const ADDED_TO: [&str; 2] = ["capture.exclude", "redact.patterns"];
/// These tables take keys of any name.
const OPEN_TABLES: [&str; 5] =
    [EXPORT, "prices", "shell.aliases", "shell.checks", "identity.resource_attributes"];

pub struct SystemConfig {
    pub path: PathBuf,
    table: Table,
    config: Config,
}

impl SystemConfig {
    pub fn load() -> Result<Option<SystemConfig>> {
        let path = Home::of_system().config_file();
        file::read_linked(&path)?.map(|text| SystemConfig::parse(&text, &path)).transpose()
    }

    pub fn parse(text: &str, path: &Path) -> Result<SystemConfig> {
        let config = Config::parse_layer(text, path)?;
        for key in &config.locked {
            check_lock(key).with_context(|| format!("{} cannot lock {key:?}", path.display()))?;
        }
        config.check().with_context(|| path.display().to_string())?;
        let mut table: Table = file::parse_toml(text, path)?;
        // This path is relative to its own file, which the merged table no longer knows.
        if let Some(manifest) = config.health.manifest.as_ref().and_then(|path| path.to_str()) {
            set(&mut table, "health.manifest", Some(manifest.into()));
        }
        Ok(SystemConfig { path: path.to_owned(), table, config })
    }

    pub fn into_config(self) -> Config {
        self.config
    }

    pub fn locked(&self) -> &[String] {
        &self.config.locked
    }

    /// The locked keys for which a user's file has another value.
    pub fn overruled_in(&self, own_text: &str) -> Vec<String> {
        let own: &Table = &file::without_bom(own_text).parse().unwrap_or_default();
        let is_overruled =
            |key: &&String| get(own, key).is_some_and(|value| Some(value) != get(&self.table, key));
        self.locked().iter().filter(is_overruled).cloned().collect()
    }

    /// `own_table` is what the user has written, and `own` is the same as it was read.
    pub fn lay_under(&self, own_table: Table, own: Config) -> Result<Config> {
        let mut table = self.table.clone();
        merge(&mut table, own_table, "");
        for key in self.locked() {
            set(&mut table, key, get(&self.table, key).cloned());
        }
        table.remove(EXPORT);
        let mut config: Config = table.try_into().context("the two configs do not fit together")?;
        if own.health.manifest.is_some() && !self.config.locks("health.manifest") {
            config.health.manifest = own.health.manifest;
        }
        config.export = self.config.export.clone();
        let is_allowed = |(name, exporter): &(String, Exporter)| {
            !self.config.locks(&format!("{EXPORT}.{name}")) && !self.is_repeated_by(name, exporter)
        };
        config.export.extend(own.export.into_iter().filter(is_allowed));
        // One file's level must not make the other's exporter an error, which would stop them all.
        for exporter in config.export.values_mut() {
            exporter.content = exporter.content.min(config.store.content);
        }
        Ok(config)
    }

    /// A second exporter for the same backend would make every record count twice there. Other
    /// headers may stand for another tenant.
    fn is_repeated_by(&self, name: &str, own: &Exporter) -> bool {
        let mut others = self.config.export.iter().filter(|(other_name, _)| *other_name != name);
        others.any(|(_, other)| {
            other.endpoint.0 == own.endpoint.0
                && (own.headers.0.is_empty() || own.headers == other.headers)
        })
    }
}

/// A lock on a key that does not exist would hold nothing, in silence.
fn check_lock(key: &str) -> Result<()> {
    if key.starts_with("export.") {
        ensure!(
            key.matches('.').count() == 1,
            "an exporter is locked as a whole, as in export.team"
        );
    }
    let is_open = |table: &&str| key == *table || key.starts_with(&format!("{table}."));
    let pointer = format!("/{}", key.replace('.', "/"));
    if OPEN_TABLES.iter().any(is_open)
        || serde_json::to_value(Config::default())?.pointer(&pointer).is_some()
    {
        return Ok(());
    }
    bail!("there is no such key; write it as in store.content")
}

fn merge(under: &mut Table, over: Table, prefix: &str) {
    for (name, value) in over {
        let key = format!("{prefix}{name}");
        match (under.get_mut(&name), value) {
            (Some(Value::Table(under)), Value::Table(over)) => {
                merge(under, over, &format!("{key}."))
            }
            (Some(Value::Array(list)), Value::Array(mut more)) if ADDED_TO.contains(&&*key) => {
                more.retain(|item| !list.contains(item));
                list.extend(more);
            }
            (_, value) => _ = under.insert(name, value),
        }
    }
}

fn get<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    match (table.get(key), key.split_once('.')) {
        (None, Some((first, rest))) => get(table.get(first)?.as_table()?, rest),
        (found, _) => found,
    }
}

/// With no value, the key goes back to its default.
fn set(table: &mut Table, key: &str, value: Option<Value>) {
    match (key.split_once('.').filter(|_| !table.contains_key(key)), value) {
        (Some((first, rest)), value) => {
            if let Some(inner) = table.get_mut(first).and_then(Value::as_table_mut) {
                set(inner, rest, value);
            }
        }
        (None, Some(value)) => _ = table.insert(key.to_owned(), value),
        (None, None) => _ = table.remove(key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::Content;

    fn layered(system: &str, own: &str) -> Config {
        let system = SystemConfig::parse(system, Path::new("/etc/h/config.toml")).unwrap();
        Config::parse_over(Some(&system), own, Path::new("/home/h/config.toml")).unwrap()
    }

    #[test]
    fn a_users_value_wins_unless_its_key_is_locked() {
        let system = "locked = ['store.content', 'identity.team', 'budget']\n\
            store = { content = 'metadata', max_age = '7d', max_size = '1GiB' }";
        let own = "store = { content = 'full', max_age = '9d' }\nbudget.daily_usd = 1\n\
            identity = { team = 'mine', user = 'me' }\nexport.mine = { endpoint = 'http://a.test', content = 'full' }";
        let config = layered(system, own);
        assert_eq!([config.store.content, config.export["mine"].content], [Content::Metadata; 2]);
        assert_eq!(config.store.max_age.unwrap().as_secs(), 9 * 86_400);
        assert_eq!(config.store.max_size.as_u64(), 1 << 30);
        assert_eq!((config.identity.team, config.identity.user), (None, Some("me".into())));
        assert!(config.budget.daily_usd.is_none());
    }

    #[test]
    fn what_keeps_something_out_is_added_to_unless_it_is_locked() {
        let (system, own) = ("capture.exclude = ['/a']", "capture.exclude = ['/b']");
        assert_eq!(layered(system, own).capture.exclude.len(), 2);
        assert_eq!(
            layered(&format!("locked = ['capture']\n{system}"), own).capture.exclude.len(),
            1
        );
    }

    #[test]
    fn an_exporter_is_replaced_or_locked_as_a_whole() {
        let system = "export.team = { endpoint = 'http://team.test', headers = { a = 'b' }, ca_file = 'ca.pem' }";
        let own =
            "export.team.endpoint = 'http://mine.test'\nexport.more.endpoint = 'http://more.test'";
        assert_eq!(layered(system, own).export["team"].credentials().len(), 0);
        let one_locked = layered(&format!("locked = ['export.team']\n{system}"), own).export;
        assert_eq!(one_locked["team"].ca_file, Some("/etc/h/ca.pem".into()));
        assert_eq!(one_locked.len(), 2);
        assert_eq!(layered(&format!("locked = ['export']\n{system}"), own).export.len(), 1);
    }

    #[test]
    fn a_backend_that_both_configs_name_gets_each_record_once() {
        let exporter =
            |name: &str, more: &str| format!("[export.{name}]\nendpoint = 'http://a.test'\n{more}");
        let system = exporter("team", "headers.Authorization = 'Bearer teams-token'");
        let count = |more| layered(&system, &exporter("default", more)).export.len();
        assert_eq!(count(""), 1);
        assert_eq!(count("headers.Authorization = 'Bearer teams-token'"), 1);
        assert_eq!(count("headers.X-Scope-OrgID = 'another'"), 2);
    }

    #[test]
    fn a_lock_that_would_hold_nothing_is_refused() {
        for key in ["store.contnet", "content", "export.team.content", ""] {
            assert!(
                SystemConfig::parse(&format!("locked = ['{key}']"), Path::new("")).is_err(),
                "{key}"
            );
        }
        assert!(Config::parse("locked = ['store']", Path::new("")).is_err());
    }
}

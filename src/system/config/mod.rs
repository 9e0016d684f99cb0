//! Reads the user's settings. With no file, everything is stored locally and nothing leaves the
//! machine.

mod budget;
mod capture;
pub mod environment;
mod exporter;
pub mod file;
mod gateway;
mod installation;
mod last_good;
mod notifications;
mod prices;
mod proxy;
mod rates;
mod system;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

pub use budget::Budget;
pub use capture::{Capture, FolderPattern};
pub use exporter::{Endpoint, Exporter, Outline, Protocol, ReadBack, Signal, Verify};
pub use gateway::{GatewayLists, listed};
pub use installation::{Installation, TokenKind, random_hex};
pub use notifications::Notifications;
pub use prices::{Price, Prices};
pub use rates::{Bill, Rates};
pub use system::SystemConfig;

use crate::model::record::{Check, Content, Field, Record, Tags};
use crate::system::home::Home;

/// Gives the value of an environment variable.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The keys that a user cannot change. Only the system-wide config has any.
    #[serde(skip_serializing)]
    pub locked: Vec<String>,
    pub listen: SocketAddr,
    /// How long a daemon that a hook started stays with nothing to do. Zero means for ever.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// Marks every record as sample data.
    pub sample: bool,
    pub identity: Identity,
    pub capture: Capture,
    pub import: Import,
    pub store: Storage,
    pub redact: Redaction,
    pub shell: Vocabulary,
    pub gateway: GatewayLists,
    pub health: Health,
    pub budget: Budget,
    pub notifications: Notifications,
    pub prices: BTreeMap<String, Price>,
    /// Never written back: exporters hold credentials.
    #[serde(skip_serializing)]
    pub export: BTreeMap<String, Exporter>,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            locked: Vec::new(),
            listen: SocketAddr::from(([127, 0, 0, 1], 4319)),
            idle_timeout: Duration::from_secs(30 * 60),
            sample: false,
            identity: Default::default(),
            capture: Default::default(),
            import: Default::default(),
            store: Default::default(),
            redact: Default::default(),
            shell: Default::default(),
            gateway: Default::default(),
            health: Default::default(),
            budget: Default::default(),
            notifications: Default::default(),
            prices: Default::default(),
            export: Default::default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Identity {
    pub user: Option<String>,
    pub team: Option<String>,
    pub instance_id: Option<String>,
    pub namespace: Option<String>,
    pub environment: Option<String>,
    #[serde(skip_serializing_if = "Tags::is_empty")]
    pub resource_attributes: Tags,
}

impl Identity {
    /// The user and the team, where they are set.
    pub fn owners(&self) -> impl Iterator<Item = (Field, &str)> {
        let named = [(Field::User, &self.user), (Field::Team, &self.team)];
        named.into_iter().filter_map(|(field, name)| {
            Some((field, name.as_deref().filter(|name| !name.is_empty())?))
        })
    }

    /// The user and the team that only a tag of the config gives. A run's own tag beats these.
    pub fn owners_by_tag(&self) -> impl Iterator<Item = (Field, &str)> {
        let is_unset = |field: &Field| self.owners().all(|(set, _)| set != *field);
        let tag =
            |field: Field| Some((field, self.resource_attributes.0.get(field.name())?.as_str()));
        Field::OWNERS.into_iter().filter(is_unset).filter_map(tag)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Import {
    /// Catches up on the agents' histories without being asked.
    pub auto: bool,
}

impl Default for Import {
    fn default() -> Self {
        Import { auto: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub content: Content,
    /// Without it, records stay for as long as there is room.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Duration>,
    pub max_size: ByteSize,
}

impl Default for Storage {
    fn default() -> Self {
        Storage { content: Content::Summary, max_age: None, max_size: ByteSize::gib(2) }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Redaction {
    pub patterns: Vec<Pattern>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub regex::Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        // The last line gives the cause; those before it quote the pattern, which may itself be a
        // secret.
        let cause = |error: regex::Error| {
            format!(
                "not a regular expression ({})",
                error.to_string().lines().last().unwrap_or_default()
            )
        };
        regex::Regex::new(&source).map(Pattern).map_err(cause)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.0.as_str().to_owned()
    }
}

/// What a user adds to the built-in tables of shell programs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Vocabulary {
    /// Programs that run the rest of their command line, such as `with-env`.
    pub wrappers: Vec<String>,
    /// The same, but reported as `bash_runner`. May have several words, such as `devbox run`.
    pub runners: Vec<String>,
    /// Other names for a program, such as `k = "kubectl"`.
    pub aliases: BTreeMap<String, String>,
    /// How commands start that are checks, such as `test = ["./do unit"]`.
    pub checks: BTreeMap<Check, Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Health {
    /// How often the daemon repeats the canary while agents are active. Zero means never.
    #[serde(with = "humantime_serde")]
    pub canary_interval: Duration,
    pub manifest: Option<PathBuf>,
}

impl Default for Health {
    fn default() -> Self {
        Health { canary_interval: Duration::from_secs(600), manifest: None }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Config> {
        Config::in_force(&Config::read_text(home)?, &home.config_file())
    }

    /// What holds when a user's file has this text, given the system-wide config.
    pub fn in_force(text: &str, path: &Path) -> Result<Config> {
        Config::parse_over(SystemConfig::load()?.as_ref(), text, path)
    }

    #[cfg(test)]
    pub fn parse(text: &str, path: &Path) -> Result<Config> {
        Config::parse_over(None, text, path)
    }

    fn parse_over(system: Option<&SystemConfig>, text: &str, path: &Path) -> Result<Config> {
        let mut config = Config::parse_layer(text, path)?;
        let place = path.display();
        ensure!(config.locked.is_empty(), "{place}: only the system-wide config can lock keys");
        if let Some(system) = system {
            config = system.lay_under(file::parse_toml(text, path)?, config)?;
        }
        config.check().map_err(|error| anyhow::anyhow!("{place}: {error}"))?;
        Ok(config)
    }

    /// One file's settings, which need not make sense on their own.
    pub fn parse_layer(text: &str, path: &Path) -> Result<Config> {
        let mut config: Config = file::parse_toml(text, path)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let files = config.export.values_mut().flat_map(Exporter::files_mut);
        for file in files.chain(&mut config.health.manifest) {
            *file = folder.join(&*file);
        }
        Ok(config)
    }

    /// Whether the user's own file has capture rules or patterns to redact, or cannot be read.
    pub fn may_keep_something_out(home: &Home) -> bool {
        let own = Config::read_text(home)
            .and_then(|text| Config::parse_layer(&text, &home.config_file()));
        own.map_or(true, |own| own.keeps_something_out())
    }

    fn keeps_something_out(&self) -> bool {
        self.capture.has_rules() || !self.redact.patterns.is_empty()
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.store.max_size >= ByteSize::kib(256),
            "store.max_size must be at least 256KiB"
        );
        for (name, exporter) in &self.export {
            let (asked, kept) = (exporter.content, self.store.content);
            if asked > kept {
                bail!(
                    "export.{name} has content = {:?}, but the store keeps only {:?}; raise store.content or lower the exporter's",
                    asked.name(),
                    kept.name()
                );
            }
            ensure!(
                !exporter.endpoint.is_at(self.listen),
                "export.{name} points at hooktel itself ({}), which would loop",
                self.listen
            );
            ensure!(
                !matches!(exporter.verify, Verify::Flag(true)),
                "export.{name} has verify = true; give [export.{name}.verify] a loki_url instead"
            );
            for sending in Signal::ALL.map(|signal| exporter.for_signal(signal)) {
                ensure!(
                    sending.client_cert.is_some() == sending.client_key.is_some(),
                    "export.{name} needs both client_cert and client_key"
                );
            }
        }
        Ok(())
    }

    /// Whether the administrator has locked a key, or a table that it is in.
    pub fn locks(&self, key: &str) -> bool {
        let is_below =
            |locked: &str| key.strip_prefix(locked).is_some_and(|it| it.starts_with('.'));
        self.locked.iter().any(|locked| key == locked || is_below(locked))
    }

    /// The name of another exporter that sends some signal to the same address as this one.
    pub fn exporter_with_same_address(&self, name: &str) -> Option<&str> {
        let own = self.export.get(name)?;
        let overlaps = |other: &Exporter| {
            let shares_signal = other.signals.iter().any(|signal| own.signals.contains(signal));
            shares_signal && other.endpoint.to_string() == own.endpoint.to_string()
        };
        let mut others = self.export.iter().filter(|(other_name, _)| *other_name != name);
        others.find(|(_, other)| overlaps(other)).map(|(other_name, _)| other_name.as_str())
    }

    /// Adds the fields that come from the config.
    pub fn label(&self, record: &mut Record) {
        for (field, name) in self.identity.owners() {
            record.set(field, name);
        }
        Tags::move_owners_to_fields(record);
        record.set_some(Field::Sample, self.sample.then_some(true));
    }
}

/// The address at which this machine reaches a listener.
pub fn local_url(mut listen: SocketAddr) -> String {
    if listen.ip().is_unspecified() {
        listen.set_ip([127, 0, 0, 1].into());
    }
    format!("http://{listen}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(text: &str) -> String {
        Config::parse(text, Path::new("config.toml")).unwrap_err().to_string()
    }

    #[test]
    fn the_example_is_valid_with_every_comment_switched_on() {
        let example = include_str!("../../../config/config.toml");
        let enabled: Vec<&str> =
            example.lines().map(|line| line.strip_prefix("#- ").unwrap_or(line)).collect();
        assert_eq!(Config::parse(&enabled.join("\n"), Path::new("")).unwrap().export.len(), 2);
    }

    #[test]
    fn faults_name_their_line_and_hide_credentials() {
        assert!(fault("\n[store]\nmax_agee = '1d'").contains("line 3"));
        for text in [
            "[export.a]\nheaders = 'Basic hunter2'",
            "[export.a]\nheaders = { Authorization = \"hunter2\\n\\u0001\" }",
            "[export.a]\nheaders = { Authorization = \"hunter2 }",
            "[export.a]\nendpoint = 'ftp://me:hunter2@host'",
            "[redact]\npatterns = ['hunter2(']",
        ] {
            assert!(
                fault(text).contains("line 2") && !fault(text).contains("hunter2"),
                "{}",
                fault(text)
            );
        }
    }

    #[test]
    fn a_price_that_is_no_amount_is_refused_with_its_line() {
        for price in ["inf", "-inf", "nan", "1e308", "-1"] {
            let fault = fault(&format!("[prices.mine]\ninput = 1\noutput = {price}"));
            assert!(fault.contains("line 3: a price is in US dollars"), "{fault}");
        }
    }

    #[test]
    fn a_budget_that_is_no_amount_is_refused_with_its_line() {
        for amount in ["0", "-5", "nan", "inf"] {
            let fault = fault(&format!("[budget]\ndaily_usd = {amount}"));
            assert!(fault.contains("line 2: a budget is in US dollars"), "{fault}");
        }
    }

    #[test]
    fn a_folder_pattern_that_could_never_match_is_refused_with_its_line() {
        for pattern in ["clients/**", "$HOME/clients", "~pat/a", "", "/a/../b", "/a ", "/a/[b"] {
            let fault = fault(&format!("[capture]\nexclude = ['{pattern}']"));
            assert!(fault.contains("line 2") && fault.contains("pattern"), "{fault}");
        }
    }

    #[test]
    fn unsafe_exporters_are_refused() {
        let exporter =
            |rest: &str| fault(&format!("[export.a]\nendpoint = 'http://example.test'\n{rest}"));
        assert!(exporter("labels = ['session_id']").contains("too many values"));
        assert!(exporter("content = 'full'").contains("the store keeps only"));
        assert!(exporter("[export.a.verify]\nloki = 'x'").contains("line 4"));
        assert!(fault("[export.a]\nendpoint = 'http://localhost:4319/'").contains("itself"));
    }
}

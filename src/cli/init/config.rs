//! Works out what `init` writes into config.toml. It edits the file in place, so the user's other
//! keys and comments stay.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::agents::kit::install::Plan;
use crate::enrich::classify::privacy::Privacy;
use crate::model::record::Content;
use crate::model::record::Tags;
use crate::store::control;
use crate::system::config::environment::{self, section, set_header, variable};
use crate::system::config::{Config, Endpoint, SystemConfig, file, local_url};
use crate::system::home::Home;
use crate::system::platform;

const LOKI_PORT: u16 = 3100;

// Values that may hold a credential are checked later, because clap's errors would repeat them.
#[derive(Args)]
#[command(group(ArgGroup::new("target").args(["endpoint", "loki"])))]
pub struct Backend {
    /// Export to this OTLP base URL; /v1/logs and so on are appended
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// Export logs to this Loki, and read them back from it to prove delivery
    #[arg(long, value_name = "URL")]
    loki: Option<String>,
    /// The exporter's protocol [default: http/protobuf]
    #[arg(long, value_parser = ["http/protobuf", "http/json", "grpc"])]
    protocol: Option<String>,
    /// Send this header; repeatable
    #[arg(long, value_name = "K=V")]
    header: Vec<String>,
    /// Grafana Cloud's OTLP instance id
    #[arg(long, value_name = "ID", requires = "token_file")]
    grafana_user: Option<String>,
    /// A file with the access policy token; - reads standard input
    #[arg(long, value_name = "FILE", requires = "grafana_user")]
    token_file: Option<PathBuf>,
    /// How much is stored and exported [default: summary is stored, metadata exported]
    #[arg(long, value_name = "LEVEL", value_parser = level_parser())]
    content: Option<Content>,
}

fn level_parser() -> impl TypedValueParser<Value = Content> {
    let levels = [
        (Content::Metadata, "Ids, classification, outcomes, sizes, times and tokens"),
        (
            Content::Summary,
            "Also one short line: the command, the path, the start of a prompt or an error",
        ),
        (Content::Full, "Also prompts, replies, and tool input and output, each capped"),
    ];
    let values = levels.map(|(level, help)| PossibleValue::new(level.name()).help(help));
    PossibleValuesParser::new(values).try_map(|name| name.parse())
}

/// A token from a file or standard input, as people save one.
pub fn read_token(path: &std::path::Path) -> Result<String> {
    let text = if path.as_os_str() == "-" {
        std::io::read_to_string(std::io::stdin())?
    } else {
        file::read(path)?.with_context(|| format!("there is no {}", path.display()))?
    };
    let token = file::without_bom(&text).trim();
    let is_plain = |letter: char| letter.is_ascii_graphic() && !"\"'".contains(letter);
    ensure!(
        !token.is_empty()
            && token.chars().all(is_plain)
            && !token.trim_end_matches('=').contains('='),
        "{} must hold the token and nothing else: no name, quotes or invisible characters",
        path.display()
    );
    Ok(token.to_owned())
}

/// A shell may have set the variable for another program, so keeping it must not be a surprise.
fn note_about(tags: &Tags) -> Option<String> {
    let names: Vec<&str> = tags.0.keys().map(String::as_str).collect();
    (!names.is_empty()).then(|| {
        format!(
            "Every run on this machine is now tagged with {} from {}. To stop that, run `hooktel init` with it set to nothing.",
            names.join(", "),
            Tags::VARIABLE
        )
    })
}

impl Backend {
    pub fn write_config(&self, home: &Home, plan: &mut Plan) -> Result<Config> {
        let (path, mut notes) = (home.config_file(), Vec::new());
        let in_force = Config::load(home)?;
        let existing = Config::parse_layer(&Config::read_text(home)?, &path)?;
        plan.edit_toml(&path, |config, _| {
            environment::apply_settings(config, &variable);
            if let Some(tags) = Tags::from_environment() {
                let tags = Privacy::new(&in_force).clean_tags(&tags);
                notes.extend(note_about(&tags));
                environment::apply_tags(config, tags);
            }
            let wanted = config
                .get("listen")
                .and_then(Item::as_str)
                .and_then(|text| text.parse().ok())
                .unwrap_or(in_force.listen);
            let listen = match in_force.locks("listen") {
                true => wanted,
                false => free_address(home, wanted)?,
            };
            if config.get("listen").is_none() || listen != wanted {
                config["listen"] = value(listen.to_string());
            }
            if listen != wanted && wanted.port() != 0 {
                notes.push(format!("{wanted} is taken, so hooktel listens on {listen}."));
            }
            if let Some(content) = self.content {
                section(config.as_item_mut(), "store")["content"] = value(content.name());
            }
            self.write_exporter(config, &existing, "default", &mut notes)
        })?;
        if let Some(system) = SystemConfig::load()? {
            let file = system.path.display();
            for key in system.overruled_in(plan.text_of(&path)) {
                notes.push(format!("{file} locks {key}, so your own setting has no effect."));
            }
        }
        let config = Config::in_force(plan.text_of(&path), &path)?;
        let own_exporters = Config::parse_layer(plan.text_of(&path), &path)?.export;
        for name in own_exporters.keys().filter(|name| !config.export.contains_key(*name)) {
            notes.push(format!(
                "Your exporter {name} is not used, because the system-wide config has its address or allows no other."
            ));
        }
        plan.notes.extend(notes);
        Ok(config)
    }

    /// Each user has a port and a name of their own, so neither goes in here.
    pub fn write_system_config(&self, locks: &[String], plan: &mut Plan) -> Result<Config> {
        let (path, mut notes) = (Home::of_system().config_file(), Vec::new());
        let existing = Config::parse_layer(&file::read(&path)?.unwrap_or_default(), &path)?;
        plan.edit_toml(&path, |config, _| {
            for key in locks.iter().filter(|key| !existing.locked.contains(key)) {
                let locked = config["locked"].or_insert(value(Array::new())).as_array_mut();
                locked.context("locked is not a list")?.push(key);
            }
            if let Some(content) = self.content {
                section(config.as_item_mut(), "store")["content"] = value(content.name());
            }
            self.write_exporter(config, &existing, "team", &mut notes)
        })?;
        let config = SystemConfig::parse(plan.text_of(&path), &path)?.into_config();
        if config.export.values().any(|exporter| !exporter.credentials().is_empty()) {
            notes.push(format!(
                "Every user can read the credentials in {}, so use ones that can only write.",
                path.display()
            ));
        }
        plan.notes.extend(notes);
        Ok(config)
    }

    fn write_exporter(
        &self,
        config: &mut DocumentMut,
        existing: &Config,
        usual_name: &str,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let endpoint = parse_address(self.endpoint.as_deref(), &["/v1/logs"])?;
        let loki_paths = ["/v1/logs", "/otlp", "/loki/api/v1/push"];
        let loki = parse_address(self.loki.as_deref(), &loki_paths)?;
        let address = loki.as_ref().map(|loki| Endpoint(loki.joined("otlp"))).or(endpoint);
        let from_shell = exporter_from_shell(existing)?;

        let kept_name = exporter_to_keep(existing, address.as_ref());
        let name = kept_name.unwrap_or(usual_name);
        let saved = config.get("export").and_then(|all| all.get(name));
        let saved = saved.and_then(|item| item.clone().into_table().ok());
        let mut table = match (saved, &address, from_shell) {
            (Some(mut saved), ..) if address.is_none() || kept_name.is_some() => {
                if environment::separate_logs_headers(&mut saved, &variable)? {
                    let note = "OTEL_EXPORTER_OTLP_LOGS_HEADERS now goes with logs alone.";
                    notes.push(note.to_owned());
                }
                saved
            }
            (_, Some(address), _) => {
                if let Some(old) = existing.export.get(name) {
                    notes.push(format!(
                        "This replaces the exporter for {}, whose headers and options are not kept.",
                        old.endpoint
                    ));
                }
                new_exporter(address)?
            }
            (_, None, Some(from_shell)) => {
                notes
                    .push("The exporter comes from OTEL_EXPORTER_OTLP_* in your shell.".to_owned());
                from_shell
            }
            (_, None, None) => {
                ensure!(!self.has_options(), "name the backend with --endpoint URL or --loki URL");
                return Ok(());
            }
        };

        self.write_options(&mut table)?;
        environment::apply_network(&mut table, &variable);
        if loki.is_some() || address.is_some_and(|address| address.0.port() == Some(LOKI_PORT)) {
            table["signals"].or_insert(value(Array::from_iter(["logs"])));
        }
        if let Some(loki) = loki {
            self.write_read_back(&mut table, &loki);
        }
        table["verify"].or_insert(value(false));
        section(config.as_item_mut(), "export")[name] = Item::Table(table);
        Ok(())
    }

    fn has_options(&self) -> bool {
        !self.header.is_empty() || self.grafana_user.is_some() || self.protocol.is_some()
    }

    /// A read-back that the user has set up stays, unless there are new headers.
    fn write_read_back(&self, table: &mut Table, loki: &Endpoint) {
        if table.get("verify").is_some_and(Item::is_table_like) && self.header.is_empty() {
            return;
        }
        let mut verify = Table::new();
        verify["loki_url"] = value(loki.0.as_str().trim_end_matches('/'));
        if let Some(headers) = environment::logs_headers(table) {
            verify["headers"] = headers.clone();
        }
        table.remove("verify");
        table["verify"] = Item::Table(verify);
    }

    fn write_options(&self, table: &mut Table) -> Result<()> {
        for header in &self.header {
            let (name, text) = header.split_once('=').context("--header takes NAME=VALUE")?;
            set_header(table, name, text);
        }
        if let Some((user, path)) = self.grafana_user.as_ref().zip(self.token_file.as_ref()) {
            set_header(
                table,
                "Authorization",
                &format!(
                    "Basic {}",
                    STANDARD.encode(format!("{}:{}", user.trim(), read_token(path)?))
                ),
            );
        }
        if let Some(protocol) = &self.protocol {
            table["protocol"] = value(protocol);
            for options in environment::all_signal_options(table) {
                options.remove("protocol");
            }
        }
        if let Some(content) = self.content {
            table["content"] = value(content.name());
        }
        Ok(())
    }
}

/// People paste the URL that they post to, so `suffixes` are taken off its path.
fn parse_address(text: Option<&str>, suffixes: &[&str]) -> Result<Option<Endpoint>> {
    let Some(text) = text else { return Ok(None) };
    let mut endpoint = Endpoint::try_from(text.to_owned())
        .map_err(|error| anyhow::anyhow!("the backend's address: {error}"))?;
    let mut path = endpoint.0.path().trim_end_matches('/');
    for suffix in suffixes {
        path = path.trim_end_matches(suffix);
    }
    let path = path.to_owned();
    endpoint.0.set_path(&path);
    Ok(Some(endpoint))
}

/// The exporter that has this address or, if none is given, the only one.
fn exporter_to_keep<'a>(existing: &'a Config, address: Option<&Endpoint>) -> Option<&'a str> {
    let is_meant = |known: &Endpoint| match address {
        Some(address) => known.to_string() == address.to_string(),
        None => existing.export.len() == 1,
    };
    let (name, _) = existing.export.iter().find(|(_, known)| is_meant(&known.endpoint))?;
    Some(name)
}

/// A new address starts clean, because one backend's credentials must not go to another.
fn new_exporter(address: &Endpoint) -> Result<Table> {
    let mut table = Table::new();
    table["endpoint"] = value(address.0.as_str().trim_end_matches('/'));
    environment::apply_transport(&mut table, &variable)?;
    Ok(table)
}

/// The shell's variables count only for a first exporter, and not if they lead to our own gateway.
fn exporter_from_shell(existing: &Config) -> Result<Option<Table>> {
    let Some(table) = environment::exporter(&variable)? else { return Ok(None) };
    let address = table["endpoint"].as_str().and_then(|it| Endpoint::try_from(it.to_owned()).ok());
    let is_own_gateway = address.is_some_and(|address| address.is_at(existing.listen));
    Ok((existing.export.is_empty() && !is_own_gateway).then_some(table))
}

/// `wanted` if it is free or our own daemon has it, else a port that is free.
fn free_address(home: &Home, wanted: SocketAddr) -> Result<SocketAddr> {
    let own = control::daemon_state(home, Duration::from_secs(2))
        .ok()
        .and_then(|daemon_state| daemon_state?.url);
    if own == Some(local_url(wanted)) {
        return Ok(wanted);
    }
    let ports = (0..10).filter_map(|step| wanted.port().checked_add(step)).chain([0]);
    let mut addresses = ports.map(|port| SocketAddr::new(wanted.ip(), port));
    let free = addresses.find_map(|address| platform::probe_port(address).ok());
    free.with_context(|| format!("cannot listen on any port of {}", wanted.ip()))
}

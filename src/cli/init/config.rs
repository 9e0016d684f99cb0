//! What `init` writes into config.toml.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::{ArgGroup, Args};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::classify::privacy::Privacy;
use crate::config::environment::{self, section, set_header, variable};
use crate::config::{Config, Endpoint, file, local_url};
use crate::control;
use crate::home::Home;
use crate::install::Plan;
use crate::record::Content;
use crate::record::Tags;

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
    #[arg(long, value_name = "LEVEL")]
    content: Option<Content>,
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
        let existing = Config::load(home)?;
        plan.edit_toml(&path, |config, _| {
            environment::apply_settings(config, &variable);
            if let Some(tags) = Tags::from_environment() {
                let tags = Privacy::new(&existing).clean_tags(&tags);
                notes.extend(note_about(&tags));
                environment::apply_tags(config, tags);
            }
            let wanted = config
                .get("listen")
                .and_then(Item::as_str)
                .and_then(|text| text.parse().ok())
                .unwrap_or(existing.listen);
            let listen = free_address(home, wanted)?;
            if config.get("listen").is_none() || listen != wanted {
                config["listen"] = value(listen.to_string());
            }
            notes.extend(
                (listen != wanted && wanted.port() != 0)
                    .then(|| format!("{wanted} is taken, so hooktel listens on {listen}.")),
            );
            if let Some(content) = self.content {
                section(config.as_item_mut(), "store")["content"] = value(content.name());
            }
            self.write_exporter(config, &existing, &mut notes)
        })?;
        notes.into_iter().for_each(|note| plan.note(note));
        Config::parse(plan.text_of(&path), &path)
    }

    fn write_exporter(
        &self,
        config: &mut DocumentMut,
        existing: &Config,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let url = |text: &String| {
            Endpoint::try_from(text.clone())
                .map_err(|error| anyhow::anyhow!("the backend's address: {error}"))
        };
        let (endpoint, loki) = (
            self.endpoint.as_ref().map(url).transpose()?,
            self.loki.as_ref().map(url).transpose()?,
        );
        let loki =
            loki.map(|loki| without_suffix(loki, &["/v1/logs", "/otlp", "/loki/api/v1/push"]));
        let named = loki
            .as_ref()
            .map(|loki| Endpoint(loki.joined("otlp")))
            .or(endpoint.map(|it| without_suffix(it, &["/v1/logs"])));
        let from_shell = environment::exporter(&variable)?;
        let shell_target = from_shell
            .as_ref()
            .and_then(|table| Endpoint::try_from(table["endpoint"].as_str()?.to_owned()).ok());
        let same = existing.export.iter().find(|(_, known)| {
            Some(known.endpoint.to_string()) == named.as_ref().map(Endpoint::to_string)
        });
        let only =
            existing.export.iter().next().filter(|_| named.is_none() && existing.export.len() == 1);
        let name = same.or(only).map_or("default", |(name, _)| name);
        let known = config
            .get("export")
            .and_then(|all| all.get(name))
            .cloned()
            .and_then(|item| item.into_table().ok());
        let mut table = match (&named, known) {
            (_, Some(mut known)) if named.is_none() || same.is_some() => {
                if environment::separate_logs_headers(&mut known, &variable)? {
                    notes.push(
                        "OTEL_EXPORTER_OTLP_LOGS_HEADERS now goes with logs alone.".to_owned(),
                    );
                }
                known
            }
            (Some(named), _) => {
                notes.extend(existing.export.get(name).map(|old| {
                    format!("This replaces the exporter for {}, whose headers and options are not kept.", old.endpoint)
                }));
                // A new address starts clean: one backend's credentials must not go to another.
                let mut table = Table::new();
                table["endpoint"] = value(named.0.as_str().trim_end_matches('/'));
                environment::apply_transport(&mut table, &variable)?;
                table
            }
            (None, _) => match from_shell.filter(|_| {
                existing.export.is_empty()
                    && shell_target.is_none_or(|shell| !shell.is_at(existing.listen))
            }) {
                Some(table) => {
                    notes.push(
                        "The exporter comes from OTEL_EXPORTER_OTLP_* in your shell.".to_owned(),
                    );
                    table
                }
                None => {
                    ensure!(
                        self.header.is_empty()
                            && self.grafana_user.is_none()
                            && self.protocol.is_none(),
                        "name the backend with --endpoint URL or --loki URL"
                    );
                    return Ok(());
                }
            },
        };
        self.write_options(&mut table)?;
        environment::apply_network(&mut table, &variable);
        if loki.is_some() || named.is_some_and(|named| named.0.port() == Some(LOKI_PORT)) {
            table["signals"].or_insert(value(Array::from_iter(["logs"])));
        }
        if let Some(loki) = loki {
            let mut verify = Table::new();
            verify["loki_url"] = value(loki.0.as_str().trim_end_matches('/'));
            verify.extend(
                environment::logs_headers(&table).map(|headers| ("headers", headers.clone())),
            );
            if !table.get("verify").is_some_and(Item::is_table_like) || !self.header.is_empty() {
                table.remove("verify");
                table["verify"] = Item::Table(verify);
            }
        }
        table["verify"].or_insert(value(false));
        section(config.as_item_mut(), "export")[name] = Item::Table(table);
        Ok(())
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

/// People paste the URL that they post to.
fn without_suffix(mut endpoint: Endpoint, suffixes: &[&str]) -> Endpoint {
    let path = suffixes
        .iter()
        .fold(endpoint.0.path().trim_end_matches('/'), |path, suffix| path.trim_end_matches(suffix))
        .to_owned();
    endpoint.0.set_path(&path);
    endpoint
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
    let listener = ports.filter_map(|port| TcpListener::bind((wanted.ip(), port)).ok()).next();
    Ok(listener
        .with_context(|| format!("cannot listen on any port of {}", wanted.ip()))?
        .local_addr()?)
}

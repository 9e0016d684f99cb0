//! Reads and checks one `[export.NAME]` table.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::model::record::{Content, Field};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exporter {
    pub endpoint: Endpoint,
    /// Whole URLs for single signals, used as written.
    #[serde(default)]
    pub endpoints: BTreeMap<Signal, Endpoint>,
    #[serde(default)]
    pub protocol: Protocol,
    #[serde(default)]
    pub headers: Headers,
    #[serde(default = "every_signal")]
    pub signals: Vec<Signal>,
    #[serde(default = "metadata")]
    pub content: Content,
    #[serde(default, deserialize_with = "bounded_fields")]
    pub labels: Vec<Field>,
    #[serde(default)]
    pub backfill: bool,
    /// Whether the gateway's data goes here too.
    #[serde(default = "yes")]
    pub native: bool,
    /// Whether the logs may end up in a Loki, whose limits then bound their batches.
    #[serde(default = "yes")]
    pub reaches_loki: bool,
    #[serde(default = "yes")]
    pub gzip: bool,
    #[serde(default = "ten_seconds", with = "humantime_serde")]
    pub timeout: Duration,
    pub proxy: Option<Proxy>,
    pub ca_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    #[serde(default)]
    pub verify: Verify,
    #[serde(default)]
    pub per_signal: BTreeMap<Signal, SignalOptions>,
}

/// Options that replace the exporter's own for one signal.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignalOptions {
    protocol: Option<Protocol>,
    headers: Option<Headers>,
    gzip: Option<bool>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
    proxy: Option<Proxy>,
    pub ca_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

fn every_signal() -> Vec<Signal> {
    Signal::ALL.to_vec()
}

fn metadata() -> Content {
    Content::Metadata
}

fn yes() -> bool {
    true
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
}

fn bounded_fields<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Field>, D::Error> {
    let fields = Vec::<Field>::deserialize(deserializer)?;
    match fields.iter().find(|field| !Field::LABELS.contains(field)) {
        Some(field) => Err(serde::de::Error::custom(format!(
            "{} has too many values to be a label; labels takes agent_tool, event_type, tool_type and outcome",
            field.name()
        ))),
        None => Ok(fields),
    }
}

impl Exporter {
    pub fn url_for(&self, signal: Signal) -> Url {
        self.endpoints.get(&signal).map_or_else(
            || self.endpoint.joined(&format!("v1/{}", signal.name())),
            |whole| whole.0.clone(),
        )
    }

    /// A signal's address without its credentials.
    pub fn shown_url(&self, signal: Signal) -> String {
        Endpoint(self.url_for(signal)).to_string()
    }

    /// The exporter as it is for one signal.
    pub fn for_signal(&self, signal: Signal) -> Exporter {
        let mut general = self.clone();
        let Some(own) = general.per_signal.remove(&signal) else { return general };
        Exporter {
            protocol: own.protocol.unwrap_or(general.protocol),
            headers: own.headers.unwrap_or(general.headers),
            gzip: own.gzip.unwrap_or(general.gzip),
            timeout: own.timeout.unwrap_or(general.timeout),
            proxy: own.proxy.or(general.proxy),
            ca_file: own.ca_file.or(general.ca_file),
            client_cert: own.client_cert.or(general.client_cert),
            client_key: own.client_key.or(general.client_key),
            ..general
        }
    }

    /// Every file that the exporter names.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let general = [&mut self.ca_file, &mut self.client_cert, &mut self.client_key];
        let per_signal = self.per_signal.values_mut();
        let own =
            per_signal.flat_map(|it| [&mut it.ca_file, &mut it.client_cert, &mut it.client_key]);
        general.into_iter().chain(own).flatten()
    }

    /// Every credential that a backend could echo in its reply.
    pub fn credentials(&self) -> Vec<String> {
        let read_back = match &self.verify {
            Verify::Loki(read_back) => Some(read_back),
            _ => None,
        };
        let per_signal = self.per_signal.values().map(|options| options.headers.as_ref());
        let tables =
            [Some(&self.headers), read_back.map(|it| &it.headers)].into_iter().chain(per_signal);
        let headers = tables.flatten().flat_map(|headers| &headers.0);
        let values = headers
            .filter(|(name, _)| *name != "x-scope-orgid")
            .filter_map(|(_, value)| value.to_str().ok()?.split(' ').next_back());
        let passwords = self
            .endpoint
            .0
            .password()
            .into_iter()
            .chain(read_back.and_then(|it| it.loki_url.0.password()));
        values.chain(passwords).filter(|value| value.len() >= 4).map(str::to_owned).collect()
    }
}

/// An exporter without its credentials: enough for another process to follow its accounts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    name: String,
    endpoint: String,
    signals: Vec<Signal>,
}

impl Outline {
    pub fn of((name, exporter): (&String, &Exporter)) -> Outline {
        Outline {
            name: name.clone(),
            endpoint: exporter.endpoint.to_string(),
            signals: exporter.signals.clone(),
        }
    }

    pub fn named_exporter(&self) -> Option<(String, Exporter)> {
        let table = serde_json::json!({"endpoint": self.endpoint, "signals": self.signals, "verify": false});
        Some((self.name.clone(), serde_json::from_value(table).ok()?))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Protocol {
    #[default]
    #[serde(rename = "http/protobuf")]
    HttpProtobuf,
    #[serde(rename = "http/json")]
    HttpJson,
    #[serde(rename = "grpc")]
    Grpc,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Signal {
    Logs,
    Traces,
    Metrics,
}

impl Signal {
    pub const ALL: [Signal; 3] = [Signal::Logs, Signal::Traces, Signal::Metrics];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// An HTTP URL that prints without its user, password and query.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint(pub Url);

impl Endpoint {
    pub fn joined(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{path}", self.0.path().trim_end_matches('/')));
        url
    }

    /// Whether this plainly names a listener on this machine.
    pub fn is_at(&self, listen: SocketAddr) -> bool {
        let here = |ip: std::net::IpAddr| {
            ip == listen.ip()
                || ip.is_unspecified()
                || ip.is_loopback() && listen.ip().is_unspecified()
        };
        self.0.port_or_known_default() == Some(listen.port())
            && match self.0.host() {
                Some(Host::Ipv4(ip)) => here(ip.into()),
                Some(Host::Ipv6(ip)) => here(ip.into()),
                Some(Host::Domain(name)) => name == "localhost",
                None => false,
            }
    }
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Endpoint).ok_or("expected a URL that starts with http:// or https://")
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}{}",
            self.0.origin().ascii_serialization(),
            self.0.path().trim_end_matches('/')
        )
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// An HTTP or SOCKS proxy. It prints without its address, which may hold a password.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Proxy(pub Url);

impl TryFrom<String> for Proxy {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
        let url = Url::parse(&text).ok().filter(|url| SCHEMES.contains(&url.scheme()));
        url.map(Proxy).ok_or("expected a URL that starts with http://, https:// or socks5://")
    }
}

impl std::fmt::Debug for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Proxy")
    }
}

/// Request headers whose values print masked.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Headers(pub HeaderMap);

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in table {
            let name = HeaderName::try_from(name)
                .map_err(|_| "a header's name has a character that HTTP does not allow")?;
            // Grafana's set-up page writes `Basic%20...`, which is a bad credential on the wire.
            let value = if name == "authorization" { value.replacen("%20", " ", 1) } else { value };
            let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
                format!("the value of {name} has a line break or control character")
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Headers(headers))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verify {
    #[default]
    Unset,
    Flag(bool),
    Loki(ReadBack),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadBack {
    pub loki_url: Endpoint,
    #[serde(default)]
    pub headers: Headers,
}

// An untagged derive would lose the line of a fault inside the table.
impl<'de> Deserialize<'de> for Verify {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FlagOrTable;
        impl<'de> serde::de::Visitor<'de> for FlagOrTable {
            type Value = Verify;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("false, or a table with loki_url")
            }
            fn visit_bool<E>(self, flag: bool) -> Result<Verify, E> {
                Ok(Verify::Flag(flag))
            }
            fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<Verify, A::Error> {
                ReadBack::deserialize(serde::de::value::MapAccessDeserializer::new(map))
                    .map(Verify::Loki)
            }
        }
        deserializer.deserialize_any(FlagOrTable)
    }
}

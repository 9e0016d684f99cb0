//! Reads settings from the user's shell. `init` and a foreground `serve` read them; a daemon that a
//! hook starts never does.

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, value};
use url::Url;

use super::{Endpoint, Lookup, Signal, proxy};
use crate::model::record::Tags;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

const SETTINGS: [(&str, &str, &str); 4] = [
    ("HOOKTEL_INSTANCE_ID", "identity", "instance_id"),
    ("HOOKTEL_USER", "identity", "user"),
    ("HOOKTEL_TEAM", "identity", "team"),
    ("HOOKTEL_ENVIRONMENT", "identity", "environment"),
];

/// The table at `key`, made if need be. It gets a heading only once it has values of its own.
pub fn section<'a>(parent: &'a mut Item, key: &str) -> &'a mut Item {
    let mut table = Table::new();
    table.set_implicit(true);
    parent[key].or_insert(Item::Table(table))
}

/// Writes the `HOOKTEL_*` settings into a config.
pub fn apply_settings(config: &mut DocumentMut, lookup: Lookup) {
    if let Some(listen) = lookup("HOOKTEL_LISTEN") {
        config["listen"] = value(listen);
    }
    for (name, table, key) in SETTINGS {
        if let Some(text) = lookup(name) {
            section(config.as_item_mut(), table)[key] = value(text);
        }
    }
}

/// Replaces the config's tags.
pub fn apply_tags(config: &mut DocumentMut, tags: Tags) {
    let identity = section(config.as_item_mut(), "identity");
    identity["resource_attributes"] = value(tags.0.into_iter().collect::<InlineTable>());
}

const GENERAL: &str = "OTEL_EXPORTER_OTLP_";

/// How the names of one signal's own variables start.
fn prefix_of(signal: Signal) -> String {
    format!("{GENERAL}{}_", signal.name().to_uppercase())
}

fn endpoint_under(prefix: &str, lookup: Lookup) -> Option<String> {
    lookup(&format!("{prefix}ENDPOINT"))
}

fn parse_url(text: &str) -> Option<Url> {
    Endpoint::try_from(text.to_owned()).ok().map(|endpoint| endpoint.0)
}

/// The exporter that `OTEL_EXPORTER_OTLP_*` describes, if it names an endpoint.
pub fn exporter(lookup: Lookup) -> Result<Option<Table>> {
    let general = endpoint_under(GENERAL, lookup);
    let own_url = |signal| Some((signal, endpoint_under(&prefix_of(signal), lookup)?));
    let whole: Vec<(Signal, String)> = Signal::ALL.into_iter().filter_map(own_url).collect();
    let Some(endpoint) = general.as_ref().or(whole.first().map(|(_, url)| url)) else {
        return Ok(None);
    };
    let mut table = Table::new();
    table["endpoint"] = value(endpoint);
    if !whole.is_empty() {
        let urls = whole.iter().map(|(signal, url)| (signal.name(), url));
        table["endpoints"] = value(urls.collect::<InlineTable>());
    }
    if general.is_none() {
        let signals = whole.iter().map(|(signal, _)| signal.name());
        table["signals"] = value(signals.collect::<toml_edit::Array>());
    }
    apply_transport(&mut table, lookup)?;
    Ok(Some(table))
}

/// Where an exporter's table sends a signal.
fn destination(table: &Table, signal: Signal) -> Option<Url> {
    let own = table.get("endpoints").and_then(|endpoints| endpoints.get(signal.name()));
    parse_url(own.or(table.get("endpoint"))?.as_str()?)
}

/// Whether the shell's options for a signal are meant for the host that the table sends it to.
/// Otherwise they belong to another backend, and so do their credentials.
fn is_same_backend(table: &Table, signal: Signal, lookup: Lookup) -> bool {
    let in_shell =
        endpoint_under(&prefix_of(signal), lookup).or_else(|| endpoint_under(GENERAL, lookup));
    let origin = |url: Url| url.origin();
    in_shell.is_none_or(|url| parse_url(&url).map(origin) == destination(table, signal).map(origin))
}

/// Writes what `OTEL_EXPORTER_OTLP_*` says about how to send, as opposed to where.
pub fn apply_transport(table: &mut Table, lookup: Lookup) -> Result<()> {
    let general = options_under(GENERAL, lookup)?;
    let origin = |url: &str| parse_url(url).map(|url| url.origin());
    let own_origin = table.get("endpoint").and_then(Item::as_str).and_then(origin);
    let mut in_shell = Signal::ALL
        .iter()
        .filter_map(|signal| endpoint_under(&prefix_of(*signal), lookup))
        .peekable();
    let general_applies = match endpoint_under(GENERAL, lookup) {
        Some(url) => origin(&url) == own_origin,
        None => in_shell.peek().is_none() || in_shell.any(|url| origin(&url) == own_origin),
    };
    if general_applies {
        table.extend(general.clone());
    }
    for signal in Signal::ALL {
        let has_own_endpoint = endpoint_under(&prefix_of(signal), lookup).is_some();
        if !is_same_backend(table, signal, lookup) || !(general_applies || has_own_endpoint) {
            continue;
        }
        let mut options = if general_applies { Table::new() } else { general.clone() };
        options.extend(options_under(&prefix_of(signal), lookup)?);
        for (key, option) in options {
            signal_options(table, signal)[key.as_str()] = option;
        }
    }
    Ok(())
}

fn signal_options(table: &mut Table, signal: Signal) -> &mut Item {
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    section(table["per_signal"].or_insert(Item::Table(implicit)), signal.name())
}

/// The options in the variables whose names start with `prefix`.
fn options_under(prefix: &str, lookup: Lookup) -> Result<Table> {
    let otel = |name: &str| lookup(&format!("{prefix}{name}"));
    let mut table = Table::new();
    if let Some(protocol) = otel("PROTOCOL") {
        table["protocol"] = value(protocol);
    }
    for pair in
        otel("HEADERS").unwrap_or_default().split(',').filter(|pair| !pair.trim().is_empty())
    {
        let (name, text) = pair
            .split_once('=')
            .with_context(|| format!("{prefix}HEADERS must read NAME=VALUE,NAME=VALUE"))?;
        set_header(&mut table, name, &percent_decode_str(text).decode_utf8_lossy());
    }
    if let Some(millis) = otel("TIMEOUT") {
        table["timeout"] = value(format!("{millis}ms"));
    }
    if let Some(compression) = otel("COMPRESSION") {
        table["gzip"] = value(compression != "none");
    }
    let files = [
        ("CERTIFICATE", "ca_file"),
        ("CLIENT_CERTIFICATE", "client_cert"),
        ("CLIENT_KEY", "client_key"),
    ];
    for (name, key) in files {
        if let Some(path) = otel(name) {
            table[key] = value(std::path::absolute(path)?.to_string_lossy().as_ref());
        }
    }
    Ok(table)
}

/// Version 0.1.1 wrote the logs' headers as the whole exporter's. If a table still has exactly
/// those, this gives each signal the headers that the shell means for it. Says whether it did.
pub fn separate_logs_headers(table: &mut Table, lookup: Lookup) -> Result<bool> {
    let headers_of = |table: &Table| {
        let headers = table.get("headers")?.as_table_like()?;
        Some(
            headers
                .iter()
                .map(|(name, text)| (name.to_owned(), text.as_str().map(str::to_owned)))
                .collect::<Vec<_>>(),
        )
    };
    let logs_headers = headers_of(&options_under(&prefix_of(Signal::Logs), lookup)?);
    if table.contains_key("per_signal")
        || logs_headers.is_none()
        || logs_headers != headers_of(table)
    {
        return Ok(false);
    }
    table.remove("headers");
    apply_transport(table, lookup)?;
    Ok(true)
}

/// Sets a header for every signal, those with headers of their own included.
pub fn set_header(table: &mut Table, name: &str, text: &str) {
    let (name, text) = (name.trim(), text.trim());
    let set_in = |headers: &mut Item| {
        let Some(headers) = headers.as_table_like_mut() else { return };
        let spelt = headers
            .iter()
            .map(|(key, _)| key.to_owned())
            .find(|key| key.eq_ignore_ascii_case(name));
        headers.insert(spelt.as_deref().unwrap_or(name), value(text));
    };
    set_in(table["headers"].or_insert(value(InlineTable::new())));
    for options in all_signal_options(table) {
        if let Some(headers) = options.get_mut("headers") {
            set_in(headers);
        }
    }
}

pub fn all_signal_options(table: &mut Table) -> impl Iterator<Item = &mut dyn TableLike> {
    let per_signal = table.get_mut("per_signal").and_then(Item::as_table_like_mut);
    let options = per_signal.into_iter().flat_map(|signals| signals.iter_mut());
    options.filter_map(|(_, options)| options.as_table_like_mut())
}

/// The headers that go with the logs.
pub fn logs_headers(table: &Table) -> Option<&Item> {
    let own = table.get("per_signal").and_then(|signals| signals.get("logs")?.get("headers"));
    own.or(table.get("headers"))
}

/// Writes the shell's proxy and trusted certificates, which a daemon without an environment could
/// not know.
pub fn apply_network(table: &mut Table, lookup: Lookup) {
    let urls = Signal::ALL.map(|signal| destination(table, signal));
    let proxies = urls.each_ref().map(|url| proxy::for_url(url.as_ref()?, lookup));
    match &proxies {
        _ if table.contains_key("proxy") => {}
        [Some(first), rest @ ..] if rest.iter().all(|other| other.as_ref() == Some(first)) => {
            table["proxy"] = value(first);
        }
        _ => {
            for (signal, proxy) in Signal::ALL.into_iter().zip(proxies) {
                if let Some(proxy) = proxy {
                    signal_options(table, signal)["proxy"].or_insert(value(proxy));
                }
            }
        }
    }
    let uses_tls = urls.iter().flatten().any(|url| url.scheme() == "https");
    if let Some(file) = lookup("SSL_CERT_FILE")
        && uses_tls
    {
        table["ca_file"].or_insert(value(file));
    }
}

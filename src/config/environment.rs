//! Settings from the user's shell. `init` and a foreground `serve` read them; a daemon that a hook starts never does.

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use super::{Endpoint, Signal};

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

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

/// The exporter that `OTEL_EXPORTER_OTLP_*` describes, if it names an endpoint.
pub fn exporter(lookup: Lookup) -> Result<Option<Table>> {
    let otel = |name: &str| lookup(&format!("OTEL_EXPORTER_OTLP_{name}"));
    let own_url = |signal: Signal| otel(&format!("{}_ENDPOINT", signal.name().to_uppercase()));
    let whole: Vec<(Signal, String)> =
        Signal::ALL.into_iter().filter_map(|signal| Some((signal, own_url(signal)?))).collect();
    let Some(endpoint) = otel("ENDPOINT").or_else(|| whole.first().map(|(_, url)| url.clone()))
    else {
        return Ok(None);
    };
    let mut table = Table::new();
    table["endpoint"] = value(&endpoint);
    if !whole.is_empty() {
        table["endpoints"] =
            value(whole.iter().map(|(signal, url)| (signal.name(), url)).collect::<InlineTable>());
    }
    if otel("ENDPOINT").is_none() {
        table["signals"] =
            value(whole.iter().map(|(signal, _)| signal.name()).collect::<toml_edit::Array>());
    }
    apply_transport(&mut table, lookup)?;
    Ok(Some(table))
}

/// Writes what `OTEL_EXPORTER_OTLP_*` says about how to send, as opposed to where.
pub fn apply_transport(table: &mut Table, lookup: Lookup) -> Result<()> {
    let otel = |name: &str| {
        lookup(&format!("OTEL_EXPORTER_OTLP_LOGS_{name}"))
            .or_else(|| lookup(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    if let Some(protocol) = otel("PROTOCOL") {
        table["protocol"] = value(protocol);
    }
    for pair in
        otel("HEADERS").unwrap_or_default().split(',').filter(|pair| !pair.trim().is_empty())
    {
        let (name, text) = pair
            .split_once('=')
            .context("OTEL_EXPORTER_OTLP_HEADERS must read NAME=VALUE,NAME=VALUE")?;
        set_header(table, name, &percent_decode_str(text).decode_utf8_lossy());
    }
    if let Some(millis) = otel("TIMEOUT") {
        table["timeout"] = value(format!("{millis}ms"));
    }
    if otel("COMPRESSION").as_deref() == Some("none") {
        table["gzip"] = value(false);
    }
    for (name, key) in [
        ("CERTIFICATE", "ca_file"),
        ("CLIENT_CERTIFICATE", "client_cert"),
        ("CLIENT_KEY", "client_key"),
    ] {
        if let Some(path) = otel(name) {
            table[key] = value(std::path::absolute(path)?.to_string_lossy().as_ref());
        }
    }
    Ok(())
}

pub fn set_header(table: &mut Table, name: &str, text: &str) {
    if let Some(headers) = table["headers"].or_insert(value(InlineTable::new())).as_table_like_mut()
    {
        let spelt = headers
            .iter()
            .map(|(key, _)| key.to_owned())
            .find(|key| key.eq_ignore_ascii_case(name.trim()));
        headers.insert(spelt.as_deref().unwrap_or(name.trim()), value(text.trim()));
    }
}

/// Writes the shell's proxy and trusted certificates, which a daemon without an environment could not know.
pub fn apply_network(table: &mut Table, lookup: Lookup) {
    let Some(Ok(Endpoint(url))) = table
        .get("endpoint")
        .and_then(Item::as_str)
        .map(|text| Endpoint::try_from(text.to_owned()))
    else {
        return;
    };
    let either_case =
        |name: &str| lookup(&name.to_lowercase()).or_else(|| lookup(&name.to_uppercase()));
    let host = url.host_str().unwrap_or_default();
    let exempt =
        format!("localhost,127.0.0.1,[::1],{}", either_case("no_proxy").unwrap_or_default());
    let mut exempt = exempt
        .split(',')
        .map(|entry| entry.trim().trim_start_matches("*.").trim_start_matches('.'));
    let direct =
        exempt.any(|entry| entry == "*" || host == entry || host.ends_with(&format!(".{entry}")));
    if let Some(proxy) = either_case(&format!("{}_proxy", url.scheme())).filter(|_| !direct) {
        table["proxy"].or_insert(value(if proxy.contains("://") {
            proxy
        } else {
            format!("http://{proxy}")
        }));
    }
    if let Some(file) = lookup("SSL_CERT_FILE").filter(|_| url.scheme() == "https") {
        table["ca_file"].or_insert(value(file));
    }
}

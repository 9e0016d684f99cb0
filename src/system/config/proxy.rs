//! Finds the proxy that the shell's variables choose for an address.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

use super::Lookup;

/// The scheme's own variable comes before `ALL_PROXY`, and `NO_PROXY` exempts from both.
pub fn for_url(url: &Url, lookup: Lookup) -> Option<String> {
    let either_case = |name: &str| lookup(name).or_else(|| lookup(&name.to_uppercase()));
    let exemptions =
        format!("localhost,127.0.0.0/8,::1,{}", either_case("no_proxy").unwrap_or_default());
    let mut entries = exemptions.split([',', ' ']).filter(|entry| !entry.is_empty());
    if entries.any(|entry| exempts(&entry.to_lowercase(), url)) {
        return None;
    }
    let proxy =
        either_case(&format!("{}_proxy", url.scheme())).or_else(|| either_case("all_proxy"))?;
    Some(match proxy.split_once("://") {
        None => format!("http://{proxy}"),
        // GNOME's settings name no version.
        Some(("socks", address)) => format!("socks5://{address}"),
        Some(_) => proxy,
    })
}

/// An entry is `*`, a domain, an address or a range of addresses, and may end in a port.
fn exempts(entry: &str, url: &Url) -> bool {
    let (hosts, port) = split_port(entry);
    if port.is_some_and(|port| Some(port) != url.port_or_known_default()) {
        return false;
    }
    match url.host() {
        _ if hosts == "*" => true,
        Some(Host::Ipv4(address)) => covers(hosts, address.into()),
        Some(Host::Ipv6(address)) => covers(hosts, address.into()),
        Some(Host::Domain(name)) => {
            let domain = hosts.trim_start_matches('*').trim_matches('.');
            name == domain || name.ends_with(&format!(".{domain}"))
        }
        None => false,
    }
}

fn split_port(entry: &str) -> (&str, Option<u16>) {
    match entry.rsplit_once(':') {
        // An IPv6 address has colons of its own, so it needs brackets to take a port.
        Some((hosts, port)) if hosts.ends_with(']') || !hosts.contains(':') => {
            (hosts, port.parse().ok())
        }
        _ => (entry, None),
    }
}

fn covers(hosts: &str, address: IpAddr) -> bool {
    let hosts = hosts.replace(['[', ']'], "");
    hosts.parse() == Ok(address)
        || hosts.parse::<IpNet>().is_ok_and(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let lookup =
            |name: &str| Some(variables.iter().find(|(known, _)| *known == name)?.1.to_owned());
        for_url(&url.parse().unwrap(), &lookup)
    }

    #[test]
    fn no_proxy_takes_domains_ranges_and_ports() {
        for (entry, exempt, proxied) in [
            ("10.0.0.0/8", "https://10.1.2.3:4318", "https://11.0.0.1"),
            ("fd00::/8", "https://[fd00::1]", "https://[fe00::1]"),
            ("[fd00::1]:4318", "https://[fd00::1]:4318", "https://[fd00::1]:4317"),
            ("loki.test:3100", "https://loki.test:3100", "https://loki.test"),
            ("loki.test:443", "https://loki.test", "http://loki.test"),
            ("a.test, *.Corp.test", "https://otel.corp.test", "https://notcorp.test"),
            ("", "https://127.0.0.2", "https://example.test."),
        ] {
            let variables = [("ALL_PROXY", "proxy.test:3128"), ("NO_PROXY", entry)];
            assert_eq!(chosen(exempt, &variables), None, "{entry}");
            assert_eq!(
                chosen(proxied, &variables).as_deref(),
                Some("http://proxy.test:3128"),
                "{entry}"
            );
        }
    }

    #[test]
    fn the_schemes_own_variable_comes_before_all_proxy() {
        let variables = [("all_proxy", "socks://all.test"), ("HTTPS_PROXY", "http://own.test")];
        assert_eq!(chosen("https://a.test", &variables).unwrap(), "http://own.test");
        assert_eq!(chosen("http://a.test", &variables).unwrap(), "socks5://all.test");
    }
}

//! Which proxy a request goes through, by the variables and rules that curl uses.
//!
//! ureq's own reading differs in ways that users would feel: it takes one proxy for all schemes,
//! silently goes round one that it cannot use, and `no_proxy=example.com` misses subdomains.

use std::net::IpAddr;

use super::url::{HttpUrl, redact};

/// A variable's name and value.
type Variable = (String, String);

pub(super) struct Proxies {
    http: Option<Variable>,
    https: Option<Variable>,
    no_proxy: String,
}

impl Proxies {
    pub fn new(env: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| {
            [name.to_owned(), name.to_uppercase()].into_iter().find_map(|name| {
                env(&name).filter(|value| !value.trim().is_empty()).map(|value| (name, value))
            })
        };
        Self {
            http: variable("http_proxy").or_else(|| variable("all_proxy")),
            https: variable("https_proxy").or_else(|| variable("all_proxy")),
            no_proxy: variable("no_proxy").map(|(_, value)| value).unwrap_or_default(),
        }
    }

    pub fn for_url(&self, url: &HttpUrl) -> Result<Option<HttpUrl>, String> {
        let variable = if url.secure { &self.https } else { &self.http };
        let Some((name, value)) = variable.as_ref().filter(|_| !exempts(&self.no_proxy, url))
        else {
            return Ok(None);
        };
        let scheme = if value.contains("://") { "" } else { "http://" };
        HttpUrl::parse(&format!("{scheme}{}", value.trim()))
            .map(Some)
            .map_err(|problem| format!("{name} ({}) is {problem}", redact(value)))
    }
}

/// Whether a `no_proxy` list has `*`, the host or a domain above it, or a network that holds it.
pub(super) fn exempts(no_proxy: &str, url: &HttpUrl) -> bool {
    let host = url.host.trim_matches(['[', ']']).trim_end_matches('.');
    let port = format!(":{}", url.port);
    let matches = |entry: &str| {
        let entry = entry.trim_start_matches(['*', '.', '[']).trim_end_matches(['.', ']']);
        match host.parse() {
            Ok(address) => in_network(address, entry).unwrap_or(false),
            Err(_) => host.strip_suffix(entry).is_some_and(|s| s.is_empty() || s.ends_with('.')),
        }
    };
    let entries = no_proxy.to_lowercase();
    entries.split([',', ' ', '\t']).any(|entry| {
        entry == "*" || matches(entry) || entry.strip_suffix(&port).is_some_and(matches)
    })
}

/// `network` is an address, with or without `/bits`.
fn in_network(address: IpAddr, network: &str) -> Option<bool> {
    let (base, bits) = network.split_once('/').unwrap_or((network, "128"));
    let (common, width) = match (address, base.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(common >= bits.parse::<u32>().ok()?.min(width))
}

#[cfg(test)]
mod tests {
    use super::super::tests::env;
    use super::*;

    #[test]
    fn each_scheme_has_its_variable_and_lower_case_wins() {
        let proxy = |vars: &[(&str, &str)], url| {
            let proxy = Proxies::new(env(vars)).for_url(&HttpUrl::parse(url).unwrap());
            proxy.map(|proxy| proxy.map_or("direct".into(), |proxy| proxy.origin()))
        };
        let vars = [("https_proxy", "a:1"), ("HTTPS_PROXY", "b:2"), ("ALL_PROXY", "https://c")];
        assert_eq!(proxy(&vars, "https://host").unwrap(), "http://a:1");
        assert_eq!(proxy(&vars, "http://host").unwrap(), "https://c");
        assert_eq!(proxy(&vars[..2], "http://host").unwrap(), "direct");
        assert_eq!(proxy(&[("http_proxy", "")], "http://host").unwrap(), "direct");
        assert_eq!(
            proxy(&[("all_proxy", "socks5://me:secret@d:1080")], "http://host").unwrap_err(),
            "all_proxy (socks5://d:1080) is not an https:// or http:// URL"
        );
    }

    #[test]
    fn no_proxy_takes_domains_ports_and_networks() {
        for (list, address, exempt) in [
            ("*", "a.test", true),
            ("", "a.test", false),
            ("b.test, A.test", "a.test", true),
            ("a.test", "x.a.test", true),
            (".a.test", "a.test.", true),
            ("*.a.test", "x.a.test", true),
            ("a.test,", "xa.test", false),
            ("a.test:80", "a.test", true),
            ("a.test:81", "a.test", false),
            ("127.0.0.0/8", "127.1.2.3", true),
            ("127.0.0.0/24", "127.0.1.0", false),
            ("0.1", "127.0.0.1", false),
            ("127.0.0.1:8", "127.0.0.1:8", true),
            ("::1", "[::1]", true),
            ("[::1]:80", "[::1]", true),
            ("::2/127", "[::1]", false),
        ] {
            let url = HttpUrl::parse(&format!("http://{address}/")).unwrap();
            assert_eq!(exempts(list, &url), exempt, "{list} for {address}");
        }
    }
}

//! One attempt at one HTTP URL, and whether its failure is worth another.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, StatusCode, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::forward;
use super::proxy::Proxies;
use super::url::HttpUrl;

const TIMEOUT_VARIABLE: &str = "ELFPATCH_HTTP_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 20;

/// Why an attempt failed.
pub(super) struct Fault {
    pub cause: String,
    /// The least time to wait before another attempt, or `None` if that would fail too.
    pub retry_after: Option<Duration>,
}

impl Fault {
    pub fn lasting(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), retry_after: None }
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), retry_after: Some(Duration::ZERO) }
    }
}

/// A file's bytes from `start` to its end.
pub(super) struct Stream {
    pub start: u64,
    /// The size of the whole file, if the source tells.
    pub size: Option<u64>,
    pub reader: Box<dyn Read>,
}

pub(super) struct Client {
    agent: Agent,
    proxies: Proxies,
}

impl Client {
    pub fn new(env: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let timeout = Some(match env(TIMEOUT_VARIABLE).filter(|text| !text.is_empty()) {
            Some(text) => parse_timeout(&text)?,
            None => DEFAULT_TIMEOUT,
        });
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        // `timeout_recv_body` would limit the whole body, and so end a slow download that is alive.
        let config = Agent::config_builder()
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_send_request(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout)
            .tls_config(tls.build())
            .user_agent(concat!("elfpatch/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            // Each step of a redirect chooses its own proxy.
            .max_redirects(0)
            .proxy(None);
        Ok(Self { agent: config.build().into(), proxies: Proxies::new(env) })
    }

    /// Asks for the file from `start`. A server that cannot resume gives it from 0.
    pub fn get(&self, url: &str, mut start: u64) -> Result<Stream, Fault> {
        let mut url = HttpUrl::parse(url).map_err(Fault::lasting)?;
        let first_origin = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            let proxy = self.proxies.for_url(&url).map_err(Fault::lasting)?;
            let with_route = |mut fault: Fault| {
                if url.origin() != first_origin {
                    fault.cause += &format!(" (redirected to {})", url.origin());
                }
                if let Some(proxy) = &proxy {
                    fault.cause += &format!(" (through the proxy {})", proxy.origin());
                }
                fault
            };
            let response = self.send(&url, proxy.as_ref(), start);
            let response = response.map_err(|error| with_route(request_fault(error)))?;
            let text = |name| response.headers().get(name).map(|v| v.as_bytes());
            let text = |name| text(name).map(String::from_utf8_lossy).unwrap_or_default();
            let resumed = text(header::CONTENT_RANGE).starts_with(&format!("bytes {start}-"));
            match response.status().as_u16() {
                200 => return Ok(stream(response, 0)),
                206 if resumed => return Ok(stream(response, start)),
                206 | 416 if start > 0 => start = 0,
                301 | 302 | 303 | 307 | 308 if !text(header::LOCATION).is_empty() => {
                    url = url.join(&text(header::LOCATION)).map_err(|problem| {
                        Fault::lasting(format!("the target of its redirect is {problem}"))
                    })?;
                }
                _ => {
                    let wait = text(header::RETRY_AFTER).parse().unwrap_or(0);
                    return Err(with_route(status_fault(response.status(), wait)));
                }
            }
        }
        Err(Fault::lasting(format!("more than {MAX_REDIRECTS} redirects")))
    }

    fn send(
        &self,
        url: &HttpUrl,
        proxy: Option<&HttpUrl>,
        start: u64,
    ) -> Result<Response<Body>, ureq::Error> {
        let mut headers = vec![
            (header::AUTHORIZATION, url.basic_credentials()),
            (header::RANGE, (start > 0).then(|| format!("bytes={start}-"))),
        ];
        let mut request = match proxy {
            Some(proxy) if !url.secure => {
                headers.push((header::HOST, Some(url.address())));
                headers.push((header::PROXY_AUTHORIZATION, proxy.basic_credentials()));
                let agent = forward::agent(self.agent.config().clone(), url.origin());
                agent.get(proxy.origin() + &url.target)
            }
            _ => {
                let request = self.agent.get(url.origin() + &url.target);
                match proxy {
                    Some(proxy) => request.config().proxy(Some(tunnel(proxy)?)).build(),
                    None => request,
                }
            }
        };
        for (name, value) in headers {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        request.call()
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(seconds @ 0.001..=86_400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!(
            "{TIMEOUT_VARIABLE} is {text:?}; give it a number of seconds, from 0.001 to 86400"
        )),
    }
}

fn tunnel(proxy: &HttpUrl) -> Result<Proxy, ureq::Error> {
    let userinfo = proxy.userinfo.as_ref().map(|text| format!("{text}@")).unwrap_or_default();
    Proxy::new(&proxy.origin().replacen("//", &format!("//{userinfo}"), 1))
}

fn stream(response: Response<Body>, start: u64) -> Stream {
    let size = response.body().content_length().map(|rest| rest.saturating_add(start));
    Stream { start, size, reader: Box::new(response.into_body().into_reader()) }
}

fn status_fault(status: StatusCode, retry_after_seconds: u64) -> Fault {
    let advice = match status.as_u16() {
        401 => "; put a valid user:password@ in the URL",
        407 => "; put a valid user:password@ in the proxy's URL",
        _ => "",
    };
    // From 520 up are the codes with which CDNs say that the origin is down.
    let passing = matches!(status.as_u16(), 408 | 425 | 429 | 500 | 502..=504 | 520..=524);
    Fault {
        cause: format!("HTTP {status}{advice}"),
        retry_after: passing.then(|| Duration::from_secs(retry_after_seconds)),
    }
}

fn request_fault(error: ureq::Error) -> Fault {
    use ureq::Error::*;
    match error {
        Timeout(_) => Fault::passing(format!("timed out; {TIMEOUT_VARIABLE} sets the seconds")),
        Rustls(error) => tls_fault(&error),
        Io(error) => {
            let text = error.to_string();
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(error) => tls_fault(error),
                // std gives getaddrinfo's EAI_NONAME only as text: glibc's, or musl's.
                None if text.ends_with("not known") || text.ends_with("does not resolve") => {
                    Fault::lasting("no such host")
                }
                None => Fault::passing(text),
            }
        }
        // ureq gives the proxy's status only as text: "proxy server responded 407/407".
        ConnectProxyFailed(text) => match text.rsplit('/').next().and_then(|s| s.parse().ok()) {
            Some(status) => status_fault(status, 0),
            None => Fault::passing(text),
        },
        ConnectionFailed => Fault::passing(error.to_string()),
        // Its text quotes the URL, query and all.
        BadUri(_) => Fault::lasting("not a valid URL"),
        _ => Fault::lasting(error.to_string()),
    }
}

fn tls_fault(error: &rustls::Error) -> Fault {
    use rustls::CertificateError::UnknownIssuer;
    let advice = match error {
        rustls::Error::InvalidCertificate(UnknownIssuer) | rustls::Error::General(_) => {
            "; name a file with its authority's certificate in SSL_CERT_FILE"
        }
        _ => "",
    };
    Fault::lasting(format!("TLS: {error}{advice}"))
}

/// A body that broke off can always be asked for again.
pub(super) fn read_fault(error: io::Error) -> Fault {
    Fault::passing(request_fault(error.into()).cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_host_lasts_but_a_resolver_that_is_down_may_pass() {
        let passes = |text| {
            let error = io::Error::other(format!("failed to lookup address information: {text}"));
            request_fault(error.into()).retry_after.is_some()
        };
        assert!(!passes("Name or service not known"));
        assert!(passes("Temporary failure in name resolution"));
    }
}

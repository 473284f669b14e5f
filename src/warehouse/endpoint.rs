//! An engine that is reached over HTTP: its address, its trust, its login and its failures.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use backon::Retryable;
use reqwest::{Certificate, Client, RequestBuilder, Response, StatusCode};
use url::Url;

use super::{Result, WarehouseError};
use crate::config::{Secret, SecretCommand, Server, TlsMode, with_secret};
use crate::sql::dialect::Dialect;
use crate::system::http;
use crate::system::retry::{backoff, retry_after};

/// How often a request is sent again to a server that says it is busy.
const RETRIES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One server's origin. A login is sent nowhere else, as no redirect is followed.
pub struct HttpEndpoint {
    pub client: Client,
    pub base: Url,
    dialect: Dialect,
    sign: Signer,
    password_command: Option<Arc<SecretCommand>>,
}

/// Adds the login to a request. It is given the password if a command supplies it.
pub type Signer = Box<dyn Fn(RequestBuilder, Option<Secret>) -> RequestBuilder + Send + Sync>;

pub struct DefaultPorts {
    pub plain: u16,
    pub tls: u16,
}

impl HttpEndpoint {
    /// The host that the URL names, under its settings for TLS.
    pub fn of(
        server: &Server,
        ports: DefaultPorts,
        dialect: Dialect,
        sign: Signer,
    ) -> anyhow::Result<Self> {
        let (scheme, port) = match server.tls.mode {
            TlsMode::Off => ("http", ports.plain),
            _ => ("https", ports.tls),
        };
        let host = server.url.host_str().unwrap_or_default();
        let port = server.url.port().unwrap_or(port);
        Self::at(
            format!("{scheme}://{host}:{port}").parse()?,
            server,
            dialect,
            sign,
        )
    }

    /// As [`Self::of`], at another address.
    pub fn at(base: Url, server: &Server, dialect: Dialect, sign: Signer) -> anyhow::Result<Self> {
        let mut builder = http::builder()
            .redirect(reqwest::redirect::Policy::none())
            .danger_accept_invalid_certs(server.tls.mode == TlsMode::Required);
        if let Some(path) = &server.tls.root_certificate {
            let advice = || format!("cannot read the certificate {path}");
            let pem = std::fs::read(path).with_context(advice)?;
            builder = builder.tls_built_in_root_certs(false);
            for certificate in Certificate::from_pem_bundle(&pem).with_context(advice)? {
                builder = builder.add_root_certificate(certificate);
            }
        }
        Ok(Self {
            client: builder.build()?,
            base,
            dialect,
            sign,
            password_command: server.password_command.clone(),
        })
    }

    /// Sends a request that is safe to repeat, and retries it while the server says that it is
    /// busy.
    pub async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let try_once = || async {
            match self.send_once(&request).await {
                Ok(busy) if matches!(busy.status().as_u16(), 429 | 502..=504) => Err(busy),
                outcome => Ok(outcome),
            }
        };
        let pause_after = |busy: &Response, backoff: Option<Duration>| {
            let backoff = backoff?;
            Some(retry_after(busy.headers()).map_or(backoff, |asked| asked.min(LONGEST_PAUSE)))
        };
        let pauses = (0..RETRIES).map(|retries| backoff(retries, LONGEST_PAUSE));
        let outcome = try_once.retry(pauses).adjust(pause_after).await;
        outcome.map_err(|busy| self.failure(busy.status()))?
    }

    /// Sends a request that may take effect only once. Fails only if no reply comes.
    pub async fn send_once(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let attempt = |password| (self.sign)(request(), password).send();
        let is_refused = |sent: &reqwest::Result<Response>| {
            sent.as_ref()
                .is_ok_and(|reply| matches!(reply.status().as_u16(), 401 | 403))
        };
        let sent = with_secret(self.password_command.as_deref(), attempt, is_refused).await?;
        sent.map_err(|error| {
            let cause = http::describe(error);
            let is_tls = regex::regex!(r"certificate|corrupt message|handshake|InvalidContentType")
                .is_match(&cause);
            WarehouseError::Unavailable(if is_tls {
                Server::tls_failure(&cause, self.dialect)
            } else {
                cause
            })
        })
    }

    /// The error for a reply that the engine has not explained.
    pub fn failure(&self, status: StatusCode) -> WarehouseError {
        let dialect = self.dialect;
        match status.as_u16() {
            401 | 403 => WarehouseError::Fatal(format!(
                "{dialect} refused the login ({status}); check it in `url`"
            )),
            429 | 500.. => WarehouseError::Unavailable(format!("it answered {status}")),
            _ => WarehouseError::Fatal(format!(
                "what answered ({status}) does not seem to be {dialect}; check `url`"
            )),
        }
    }
}

/// A whole page of a result.
pub async fn page(response: Response, max_bytes: usize) -> Result<Vec<u8>> {
    let body = http::body(response, max_bytes).await.map_err(cut_off)?;
    body.ok_or(WarehouseError::RowTooLarge)
}

pub fn cut_off(error: reqwest::Error) -> WarehouseError {
    WarehouseError::Unavailable(format!("its reply was cut off: {}", http::describe(error)))
}

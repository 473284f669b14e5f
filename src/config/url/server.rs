//! A database server, and how to connect to it.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use url::Url;

use super::option::{decode, last_value};
use crate::config::SecretCommand;
use crate::sql::dialect::Dialect;

/// A URL whose every option has been understood.
#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    /// The address and the login, with the options that the driver reads, in its own spelling.
    pub url: Url,
    pub tls: Tls,
    /// The schemas that the URL puts at the head of the search path.
    pub schemas: Vec<String>,
    pub time_zone: Option<TimeZone>,
    pub connect_timeout: Duration,
    /// It gives the password, where the URL has none.
    pub password_command: Option<Arc<SecretCommand>>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Tls {
    pub mode: TlsMode,
    pub root_certificate: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
}

/// How much is asked of a server, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Off,
    /// Encrypted if the server offers it.
    Preferred,
    /// Encrypted, with any certificate.
    Required,
    /// With a certificate from a trusted authority, for any host.
    VerifyAuthority,
    VerifyHost,
}

impl Server {
    /// The login's name, decoded.
    pub fn user(&self) -> String {
        decode(self.url.username())
    }

    /// The password, decoded. It is empty if the URL has none.
    pub fn password(&self) -> String {
        decode(self.url.password().unwrap_or_default())
    }

    /// The database that the URL's path names, if it names one.
    pub fn database(&self) -> Option<String> {
        self.url
            .path()
            .strip_prefix('/')
            .filter(|name| !name.is_empty())
            .map(decode)
    }

    /// The parts of the URL's path, decoded.
    pub fn path(&self) -> Vec<String> {
        let parts = self.url.path().split('/').filter(|part| !part.is_empty());
        parts.map(decode).collect()
    }

    pub fn option(&self, name: &str) -> Option<String> {
        last_value(&self.url, name)
    }

    /// The URL as sqlx reads it, with the options for TLS.
    pub fn driver_url(&self, dialect: Dialect) -> Url {
        let (postgres, mysql) = match self.tls.mode {
            TlsMode::Off => ("disable", "disabled"),
            TlsMode::Preferred => ("prefer", "preferred"),
            TlsMode::Required => ("require", "required"),
            TlsMode::VerifyAuthority => ("verify-ca", "verify_ca"),
            TlsMode::VerifyHost => ("verify-full", "verify_identity"),
        };
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair(
            "ssl-mode",
            if dialect == Dialect::Mysql {
                mysql
            } else {
                postgres
            },
        );
        for (name, path) in [
            ("ssl-ca", &self.tls.root_certificate),
            ("ssl-cert", &self.tls.client_certificate),
            ("ssl-key", &self.tls.client_key),
        ] {
            if let Some(path) = path {
                url.query_pairs_mut().append_pair(name, path);
            }
        }
        url
    }

    /// The cause of a failed TLS handshake, with the options that would fix or relax it.
    pub fn tls_failure(cause: &str, dialect: Dialect) -> String {
        let [trust, unverified, off] = match dialect {
            Dialect::Mysql => ["ssl-ca=FILE", "ssl-mode=required", "ssl-mode=disabled"],
            Dialect::Tsql => [
                "ca_file=FILE",
                "trust_server_certificate=true",
                "encrypt=false",
            ],
            Dialect::Clickhouse | Dialect::Trino => {
                ["sslrootcert=FILE", "sslmode=require", "ssl=false"]
            }
            Dialect::Postgres
            | Dialect::Sqlite
            | Dialect::Bigquery
            | Dialect::Duckdb
            | Dialect::Snowflake => ["sslrootcert=FILE", "sslmode=require", "sslmode=disable"],
        };
        format!(
            "{cause}; in the URL, {trust} trusts the server's own authority, {unverified} \
             encrypts without verifying, and {off} allows plain text"
        )
    }
}

//! The URLs of the engines that are reached over HTTP. An option is honoured or refused by name.

use anyhow::{Result, bail, ensure};
use url::Url;

use super::engines::{Builder, is_this_machine};
use super::option::UrlOption;
use super::server::{Server, TlsMode};

pub const TRINO_NEEDS_TLS: &str =
    "Trino takes a password or a token only over TLS; add ssl=true to the URL";

/// Reads `clickhouse://USER:PASSWORD@HOST:PORT/DATABASE`.
pub fn clickhouse(url: Url) -> Result<Server> {
    ensure!(
        !matches!(url.port(), Some(9000 | 9440)),
        "that port is for ClickHouse's native protocol; use its HTTP port, which is usually 8443, \
         or 8123 without TLS"
    );
    let (mut builder, options) = Builder::new(url)?;
    for option in &options {
        match option.name.as_str() {
            "database" => builder.pass("dbname", &option.value),
            _ => take_tls_or_login(&mut builder, option)?,
        }
    }
    finish(builder)
}

/// Reads `trino://USER@HOST:PORT/CATALOG/SCHEMA`.
pub fn trino(url: Url) -> Result<Server> {
    let (mut builder, options) = Builder::new(url)?;
    for option in &options {
        match option.name.as_str() {
            "accesstoken" => builder.pass("token", &option.value),
            _ => take_tls_or_login(&mut builder, option)?,
        }
    }
    let server = finish(builder)?;
    ensure!(
        !server.user().is_empty() && (1..=2).contains(&server.path().len()),
        "write the URL as trino://USER@HOST:PORT/CATALOG/SCHEMA"
    );
    let has_secret = !server.password().is_empty() || server.option("token").is_some();
    ensure!(
        !has_secret || server.tls.mode != TlsMode::Off,
        TRINO_NEEDS_TLS
    );
    Ok(server)
}

/// Reads `snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=NAME`.
pub fn snowflake(url: Url) -> Result<Server> {
    let (mut builder, options) = Builder::new(url)?;
    for option in &options {
        let value = option.value.as_str();
        match (option.name.as_str(), option.word().as_str()) {
            ("warehouse" | "role", _) => builder.pass(&option.name, value),
            ("privatekeyfile" | "privatekeypath", _) => builder.pass("private_key_file", value),
            ("authenticator", "snowflakejwt" | "programmaticaccesstoken") => {}
            ("user" | "password", _) => builder.take_common(option)?,
            _ => return Err(option.refusal()),
        }
    }
    let has_account = builder.host().is_some();
    let server = builder.finish(TlsMode::VerifyHost)?;
    ensure!(
        has_account && (1..=2).contains(&server.path().len()),
        "write the URL as snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=NAME"
    );
    Ok(server)
}

fn take_tls_or_login(builder: &mut Builder, option: &UrlOption) -> Result<()> {
    let common = |name, value| UrlOption::new(name, value);
    match (option.name.as_str(), option.word().as_str()) {
        ("secure", "true" | "1") | ("protocol" | "httpscheme", "https") => {
            builder.take_common(&common("ssl", "true"))
        }
        ("secure", "false" | "0") | ("protocol" | "httpscheme", "http") => {
            builder.set_mode(TlsMode::Off, option)
        }
        ("cacert", _) => builder.take_common(&common("sslrootcert", &option.value)),
        _ => builder.take_common(option),
    }
}

fn finish(builder: Builder) -> Result<Server> {
    let Some(host) = builder.host() else {
        bail!("the URL names no host")
    };
    let server = builder.finish(if is_this_machine(&host) {
        TlsMode::Off
    } else {
        TlsMode::VerifyHost
    })?;
    ensure!(
        server.tls.mode != TlsMode::Preferred,
        "over HTTP, TLS is either on or off; write ssl=true or ssl=false"
    );
    ensure!(
        server.tls.client_key.is_none(),
        "a client's certificate is not supported for this engine"
    );
    Ok(server)
}

//! The URLs that name a database, in the forms that people paste from other tools.
//!
//! Invariant: no error and no display holds any part of the text that could be a password.

mod engines;
mod files;
mod option;
mod over_http;
mod server;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use regex::regex;
use url::Url;

pub use self::files::DataFiles;
pub use self::server::{Server, Tls, TlsMode};
use super::SecretCommand;
use crate::sql::dialect::Dialect;

const MALFORMED: &str = "the URL is malformed; check the host and port, and percent-encode any #, \
    /, ? or @ in the password";
const NAMED_INSTANCE: &str = "a named instance of SQL Server is not looked up; \
    leave the name out, and write HOST:PORT with the instance's own TCP port";
const NOT_A_URL: &str = "that is neither a URL nor a file; write it as \
    postgres://USER:PASSWORD@HOST/DATABASE, or likewise with mysql:// or sqlserver://";

/// Where a database is. It displays without its login, so it is safe to print.
#[derive(Clone, PartialEq, Eq)]
pub enum DatabaseUrl {
    Sample,
    Sqlite(PathBuf),
    Postgres(Server),
    Mysql(Server),
    SqlServer(Server),
    Bigquery(Url),
    Duckdb(PathBuf),
    Files(DataFiles),
    Clickhouse(Server),
    Trino(Server),
    Snowflake(Server),
}

impl DatabaseUrl {
    /// Text with no scheme is the path of data files or of a SQLite file, from `folder`.
    ///
    /// # Errors
    /// Fails on an unknown scheme, a malformed URL, or an option that would not be honoured.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("sample") {
            return Ok(Self::Sample);
        }
        if let Some(found) = regex!(r"(?is)^(?:jdbc:)?duckdb:(?://)?(.*)$").captures(text) {
            return match files::read(&found[1], folder)? {
                Some(url) => Ok(url),
                None => sqlite_url(&found[1], folder).map(Self::Duckdb),
            };
        }
        if let Some(url) = files::read(text.strip_prefix("file://").unwrap_or(text), folder)? {
            return Ok(url);
        }
        // JDBC puts `jdbc:` before the engine, and SQLAlchemy `+driver` after it.
        let file = regex!(r"(?is)^(?:jdbc:)?(?:sqlite(?:\+\w+)?|file):(?://)?(.*)$");
        if let Some(found) = file.captures(text) {
            return sqlite_url(&found[1], folder).map(Self::Sqlite);
        }
        let Some(found) =
            regex!(r"(?is)^(?:jdbc:)?([a-z][a-z0-9]*)(?:\+\w+)?://(.*)$").captures(text)
        else {
            return sqlite_path(text, folder).map(Self::Sqlite);
        };
        let scheme = found[1].to_lowercase();
        let rest = &found[2];
        Ok(match scheme.as_str() {
            "postgres" | "postgresql" => {
                Self::Postgres(engines::postgres(server_url(&scheme, rest)?)?)
            }
            "mysql" | "mariadb" => Self::Mysql(engines::mysql(server_url(&scheme, rest)?)?),
            "sqlserver" | "mssql" => {
                Self::SqlServer(engines::sql_server(sql_server_url(&scheme, rest)?)?)
            }
            "bigquery" => {
                let url = server_url(&scheme, rest)?;
                option::refuse_all(url.query(), |_, _| false)?;
                Self::Bigquery(url)
            }
            "clickhouse" | "clickhousedb" => {
                Self::Clickhouse(over_http::clickhouse(server_url("clickhouse", rest)?)?)
            }
            "trino" => Self::Trino(over_http::trino(server_url(&scheme, rest)?)?),
            "snowflake" => Self::Snowflake(over_http::snowflake(server_url(&scheme, rest)?)?),
            other => bail!(
                "{other}:// is not a supported engine; use sqlite, postgres, mysql, sqlserver, \
                 bigquery, duckdb, clickhouse, trino or snowflake"
            ),
        })
    }

    /// Has the password come from a command.
    ///
    /// # Errors
    /// Fails on an engine with no password, on a URL that has a secret of its own, and where the
    /// engine would not take one.
    pub fn with_password_command(mut self, command: SecretCommand) -> Result<Self> {
        let dialect = self.dialect();
        let (Self::Postgres(server)
        | Self::Mysql(server)
        | Self::SqlServer(server)
        | Self::Clickhouse(server)
        | Self::Trino(server)
        | Self::Snowflake(server)) = &mut self
        else {
            bail!("{dialect} takes no password; remove `password_command`");
        };
        let has_secret = |option| server.option(option).is_some();
        ensure!(
            server.password().is_empty()
                && !["password", "token", "private_key_file"]
                    .into_iter()
                    .any(has_secret),
            "the URL has a password, a token or a key of its own; remove it, or `password_command`"
        );
        ensure!(
            dialect != Dialect::Trino || server.tls.mode != TlsMode::Off,
            over_http::TRINO_NEEDS_TLS
        );
        server.password_command = Some(Arc::new(command));
        Ok(self)
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sample | Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
            Self::Mysql(_) => Dialect::Mysql,
            Self::SqlServer(_) => Dialect::Tsql,
            Self::Bigquery(_) => Dialect::Bigquery,
            Self::Duckdb(_) | Self::Files(_) => Dialect::Duckdb,
            Self::Clickhouse(_) => Dialect::Clickhouse,
            Self::Trino(_) => Dialect::Trino,
            Self::Snowflake(_) => Dialect::Snowflake,
        }
    }

    /// Present for an engine that is reached with a login.
    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::Sample
            | Self::Sqlite(_)
            | Self::Bigquery(_)
            | Self::Duckdb(_)
            | Self::Files(_) => None,
            Self::Postgres(server)
            | Self::Mysql(server)
            | Self::SqlServer(server)
            | Self::Clickhouse(server)
            | Self::Trino(server)
            | Self::Snowflake(server) => Some(server),
        }
    }

    /// For a database on this machine's disk: text that names it from any folder. It is no secret.
    pub fn absolute(&self) -> Option<String> {
        match self {
            Self::Sqlite(path) => Some(path.display().to_string()),
            Self::Duckdb(_) | Self::Files(_) => Some(self.to_string()),
            _ => None,
        }
    }

    /// A name for the database, where nobody has given it one.
    pub fn short_name(&self) -> String {
        let path = match self {
            Self::Sample => Path::new("sample"),
            Self::Sqlite(path) | Self::Duckdb(path) | Self::Files(DataFiles { path, .. }) => path,
            Self::Postgres(server)
            | Self::Mysql(server)
            | Self::SqlServer(server)
            | Self::Clickhouse(server)
            | Self::Trino(server)
            | Self::Snowflake(server) => Path::new(server.url.path()),
            Self::Bigquery(url) => Path::new(url.path()),
        };
        path.file_stem().map_or_else(
            || "database".to_owned(),
            |stem| stem.to_string_lossy().into_owned(),
        )
    }
}

/// A connection string of another form, such as `Host=…;Password=…`, must not be taken for a path,
/// because a path is printed.
fn sqlite_path(text: &str, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(text);

    let is_in_a_folder = path.parent().is_some_and(Path::is_dir)
        && path
            .file_name()
            .is_some_and(|name| !has_signs(&name.to_string_lossy()));
    ensure!(
        !has_signs(text) || path.exists() || is_in_a_folder,
        NOT_A_URL
    );
    Ok(path)
}

fn has_signs(text: &str) -> bool {
    text.contains(['=', '@', ';']) || text.contains("://")
}

fn sqlite_url(rest: &str, folder: &Path) -> Result<PathBuf> {
    let (path, query) = rest
        .split_once('?')
        .map_or((rest, None), |(path, query)| (path, Some(query)));
    // The bot chooses how to open a file, and never asks for more than these allow it.
    option::refuse_all(query, |name, value| {
        matches!(
            (name, value),
            ("mode", "ro" | "rw" | "rwc") | ("uri", "true")
        )
    })?;
    // For SQLAlchemy, three slashes start a relative path.
    let relative = path.strip_prefix('/').map(|relative| folder.join(relative));
    match relative {
        Some(relative) if relative.exists() && !Path::new(path).exists() => Ok(relative),
        _ => sqlite_path(path, folder),
    }
}

fn server_url(scheme: &str, rest: &str) -> Result<Url> {
    // Other tools take a login with no host, when an option names a socket.
    let rest = regex!(r"^([^/?@]*@)([/?].*(?:\bhost|socket)=)").replace(rest, "${1}localhost$2");
    let Ok(url) = Url::parse(&format!("{scheme}://{rest}")) else {
        bail!(MALFORMED)
    };
    // The host and the path are printed, so neither may hold the rest of a password.
    let is_name = |text: &str| !text.contains(['@', '=', ';', '&', ',']);
    // The server quotes the user's name, which a colon written as %3A would join to the password.
    ensure!(!option::decode(url.username()).contains(':'), MALFORMED);
    ensure!(
        url.fragment().is_none() && is_name(url.path()) && url.host_str().is_none_or(is_name),
        MALFORMED
    );
    Ok(url)
}

/// JDBC and Prisma write SQL Server's options as `;name=value`, with braces round an awkward value.
fn sql_server_url(scheme: &str, rest: &str) -> Result<Url> {
    let instance_after_host =
        regex!(r"(?i)^(?:[^;]*@)?[\w.()-]+(?:\\|%5C)[\w$#]+(?:[:,]\d+)?(?:[;?]|/[^@]*$|$)");
    ensure!(!instance_after_host.is_match(rest), NAMED_INSTANCE);
    let Some(found) = regex!(r"(?s)^([^;@/?]*)(;\s*[\w ]+=.*)$").captures(rest) else {
        return server_url(scheme, rest);
    };
    let mut url = server_url(scheme, &found[1])?;
    let pair = regex!(r"^;\s*([\w ]+)=((?:\{(?:[^}]|\}\})*\}|[^;{])*)");
    let braces = regex!(r"\{((?:[^}]|\}\})*)\}");
    let mut query = Vec::new();
    let mut rest = found[2].trim_end_matches(';');
    while !rest.is_empty() {
        let Some(next) = pair.captures(rest) else {
            bail!(MALFORMED)
        };
        let value = braces.replace_all(&next[2], |inner: &regex::Captures<'_>| {
            inner[1].replace("}}", "}")
        });
        query.push(format!(
            "{}={}",
            option::encode(&next[1]),
            option::encode(&value)
        ));
        rest = &rest[next[0].len()..];
    }
    url.set_query(Some(&query.join("&")));
    Ok(url)
}

/// An approval names this text, so a change to it ends the cards that are waiting.
impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = match self {
            Self::Sample => return f.write_str("the built-in sample"),
            Self::Duckdb(path) => return write!(f, "duckdb://{}", path.display()),
            Self::Files(files) => return files.fmt(f),
            Self::Sqlite(path) => return write!(f, "sqlite://{}", path.display()),
            Self::Postgres(server)
            | Self::Mysql(server)
            | Self::SqlServer(server)
            | Self::Clickhouse(server)
            | Self::Trino(server)
            | Self::Snowflake(server) => &server.url,
            Self::Bigquery(url) => url,
        };
        let port = url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        write!(
            f,
            "{}://{}{port}{}",
            url.scheme(),
            url.host_str().unwrap_or_default(),
            url.path()
        )?;
        for (name, value) in url.query_pairs() {
            if ["host", "hostaddr", "port", "dbname", "socket", "role"].contains(&&*name) {
                write!(f, " {name}={value}")?;
            }
        }
        match self.server().map(|server| &server.schemas[..]) {
            None | Some([]) => Ok(()),
            Some([only]) if only == "public" => Ok(()),
            Some(schemas) => write!(f, " schema={}", schemas.join(",")),
        }
    }
}

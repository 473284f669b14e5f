//! A connection to MySQL, whose bytes pass a [`Meter`] on their way to sqlx.
//!
//! sqlx opens its own socket, so it is pointed at a relay in this process. TLS runs through the
//! relay, from the driver to the server.

use std::io;
use std::net::Ipv4Addr;

use futures_util::TryStreamExt;
use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySqlConnection, SqlSafeStr};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

use super::{SQL, values};
use crate::config::{Secret, Server, TlsMode};
use crate::warehouse::introspect::TextRow;
use crate::warehouse::meter::Meter;
use crate::warehouse::{Result, WarehouseError};

pub struct Connection {
    pub driver: MySqlConnection,
    pub meter: Meter,
}

impl Connection {
    /// Logs in with `password`, or else with the URL's own.
    pub async fn open(
        server: &Server,
        mut options: MySqlConnectOptions,
        password: Option<Secret>,
    ) -> sqlx::Result<Self> {
        if let Some(password) = password {
            // A cloud's server asks for its token as it is, so only a verified one is given it.
            let is_verified = server.tls.mode >= TlsMode::VerifyAuthority;
            options = options.password(password.expose());
            options = options.enable_cleartext_plugin(is_verified);
        }
        let meter = Meter::default();
        let driver = match options.get_socket() {
            #[cfg(unix)]
            Some(path) => connect_by_socket(path, &options, &meter).await?,
            _ => connect_by_tcp(server, &options, &meter).await?,
        };
        Ok(Self { driver, meter })
    }

    /// Runs SQL of our own.
    pub async fn rows(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let mut rows = Vec::new();
        let mut stream = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(&mut self.driver);
        while let Some(row) = stream
            .try_next()
            .await
            .map_err(|error| failure(&error, &self.meter))?
        {
            self.meter.reset();
            rows.push(values::cells(&row)?);
        }
        Ok(rows)
    }

    /// Has the server resolve a statement's names and types. Unlike `EXPLAIN`, this reads no row.
    pub async fn prepare(&mut self, sql: &str) -> Result<sqlx::mysql::MySqlStatement> {
        let prepared = self.driver.prepare(AssertSqlSafe(sql).into_sql_str()).await;
        prepared.map_err(|error| failure(&error, &self.meter))
    }

    /// Whether the login has the privilege that `verb` needs on every table of `schema`, and so is
    /// shown them all. Only then does the server admit that a table is missing.
    pub async fn reaches_every_table(&mut self, verb: &str, schema: &str) -> bool {
        const NO_SUCH_TABLE: u16 = 1146;
        let probe = format!("{verb} {}.countersign_no_such_table", SQL.quote(schema));
        let outcome = sqlx::raw_sql(AssertSqlSafe(probe))
            .execute(&mut self.driver)
            .await;
        outcome.is_err_and(|error| {
            server_error(&error).is_some_and(|error| error.number() == NO_SUCH_TABLE)
        })
    }
}

/// Another local user could connect to the relay's port first, but would reach only a server that
/// they can reach already.
async fn connect_by_tcp(
    server: &Server,
    options: &MySqlConnectOptions,
    meter: &Meter,
) -> sqlx::Result<MySqlConnection> {
    let host = options.get_host().trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, options.get_port())).await?;
    stream.set_nodelay(true)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let local = options
        .clone()
        .tls_sni_servername(
            server
                .option("tls-sni-servername")
                .as_deref()
                .unwrap_or(host),
        )
        .host("127.0.0.1")
        .port(listener.local_addr()?.port());
    let start_relay = async move {
        let (client, _) = listener.accept().await?;
        client.set_nodelay(true)?;
        tokio::spawn(relay(client, meter.wrap(stream)));
        Ok(())
    };
    Ok(tokio::try_join!(local.connect(), start_relay)?.0)
}

/// The server trusts a local socket's user, so the relay is in a folder that no other user can
/// enter.
#[cfg(unix)]
async fn connect_by_socket(
    path: &std::path::Path,
    options: &MySqlConnectOptions,
    meter: &Meter,
) -> sqlx::Result<MySqlConnection> {
    use std::os::unix::fs::PermissionsExt;
    let stream = tokio::net::UnixStream::connect(path).await?;
    let folder = tempfile::Builder::new()
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir()?;
    let relay_path = folder.path().join("relay");
    let listener = tokio::net::UnixListener::bind(&relay_path)?;
    let local = options.clone().socket(&relay_path);
    let start_relay = async move {
        let (client, _) = listener.accept().await?;
        tokio::spawn(relay(client, meter.wrap(stream)));
        Ok(())
    };
    Ok(tokio::try_join!(local.connect(), start_relay)?.0)
}

/// Runs until either side closes, and then closes the other.
async fn relay(
    client: impl AsyncRead + AsyncWrite,
    server: impl AsyncRead + AsyncWrite,
) -> io::Result<u64> {
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (mut from_server, mut to_server) = tokio::io::split(server);
    tokio::select! {
        ended = tokio::io::copy(&mut from_client, &mut to_server) => ended,
        ended = tokio::io::copy(&mut from_server, &mut to_client) => ended,
    }
}

/// Sorts an error by whose fault it is.
pub fn failure(error: &sqlx::Error, meter: &Meter) -> WarehouseError {
    let Some(error) = server_error(error) else {
        return if meter.has_overrun() {
            WarehouseError::RowTooLarge
        } else {
            WarehouseError::Unavailable(error.to_string())
        };
    };
    let message = error.message().to_owned();
    match error.number() {
        1153 => WarehouseError::RowTooLarge,
        // The server's own message quotes the whole key, hidden columns too.
        1062 | 1586 => WarehouseError::Sql("it would duplicate a unique key".to_owned()),
        // Interrupted, or past its time limit.
        1317 | 1969 | 3024 => WarehouseError::Fatal(message),
        // Out of connections or disk, shutting down, a lock wait, a deadlock, or a killed
        // connection.
        1021 | 1040 | 1053 | 1205 | 1213 | 1927 => WarehouseError::Unavailable(message),
        _ => WarehouseError::Sql(message),
    }
}

fn server_error(error: &sqlx::Error) -> Option<&MySqlDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

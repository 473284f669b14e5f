//! The login's own session, changed only where the guard and the limits need it.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::SQL;
use super::connection::Connection;
use crate::config::Server;
use crate::sql::catalog::Quoting;
use crate::warehouse::collect::MAX_ROW_BYTES;
use crate::warehouse::introspect::text;
use crate::warehouse::{Result, WarehouseError};

/// These modes would move the ends of strings and names from where the guard saw them.
const CHANGES_QUOTING: [&str; 8] = [
    "ANSI",
    "ANSI_QUOTES",
    "NO_BACKSLASH_ESCAPES",
    "ORACLE",
    "MSSQL",
    "DB2",
    "MAXDB",
    "POSTGRESQL",
];

/// What sqlx asks for as it connects.
const DRIVERS_COLLATION: &str = "utf8mb4_general_ci";

/// A connection, and what it was like before the bot changed anything.
pub struct MysqlSession {
    pub connection: Connection,
    pub id: String,
    pub database: String,
    pub is_mariadb: bool,
    modes: Vec<String>,
    /// The server's own limit on this login's statements.
    time_limit: Option<Duration>,
}

impl MysqlSession {
    /// With no `time_zone`, the session keeps the server's.
    pub async fn new(
        mut connection: Connection,
        server: &Server,
        time_zone: Option<&TimeZone>,
    ) -> Result<Self> {
        let facts = "
            SELECT connection_id(), database(), version(), @@session.sql_mode, @@global.sql_mode,
                @@character_set_client, @@character_set_results, @@collation_connection";
        let facts = connection.rows(facts).await?.pop().unwrap_or_default();
        let is_mariadb = text(&facts, 2).contains("MariaDB");
        let mut modes: Vec<String> = text(&facts, 3).split(',').map(str::to_owned).collect();
        // The driver asks for this one itself.
        modes.retain(|mode| mode != "IGNORE_SPACE" || text(&facts, 4).contains(mode));

        // A collation stays if someone chose it, in the URL or in `init_connect`.
        let is_utf8 = (5..8).all(|at| text(&facts, at).starts_with("utf8mb4"));
        let is_chosen = server.option("collation").is_some()
            || (is_utf8 && text(&facts, 7) != DRIVERS_COLLATION);
        if !is_chosen {
            connection.rows("SET NAMES utf8mb4").await?;
        }

        let limit = if is_mariadb {
            "SELECT @@max_statement_time"
        } else {
            "SELECT @@max_execution_time / 1000"
        };
        let limit = connection.rows(limit).await?.pop().unwrap_or_default();
        let seconds = text(&limit, 0)
            .parse::<f64>()
            .ok()
            .filter(|seconds| *seconds > 0.0);
        if let Some(time_zone) = time_zone {
            set_time_zone(&mut connection, time_zone).await?;
        }
        let time_limit = seconds.map(Duration::from_secs_f64);
        Ok(Self {
            connection,
            id: text(&facts, 0),
            database: text(&facts, 1),
            is_mariadb,
            modes,
            time_limit,
        })
    }

    /// Starts a transaction. `access` is `READ ONLY` or `READ WRITE`.
    pub async fn begin(&mut self, access: &str, timeout: Duration) -> Result<()> {
        // The client's own timer fires first. This one holds if the client is gone.
        let limit =
            (timeout + Duration::from_millis(500)).min(self.time_limit.unwrap_or(Duration::MAX));
        let limit = if self.is_mariadb {
            format!("max_statement_time = {}", limit.as_secs_f64())
        } else {
            format!("max_execution_time = {}", limit.as_millis())
        };
        let modes: Vec<&str> = self
            .modes
            .iter()
            .map(String::as_str)
            .filter(|mode| !CHANGES_QUOTING.contains(mode))
            .collect();
        let setup = format!(
            "SET SESSION sql_mode = '{}', {limit}, group_concat_max_len = {MAX_ROW_BYTES}, \
             lock_wait_timeout = {wait},
                 innodb_lock_wait_timeout = {wait}, sql_select_limit = 18446744073709551615;
             SET SESSION TRANSACTION {access}; START TRANSACTION",
            modes.join(","),
            wait = timeout.as_secs() + 1,
        );
        self.connection.rows(&setup).await.map(drop)
    }

    /// How the login's own SQL modes read quotes.
    pub fn quoting(&self) -> Quoting {
        let has = |mode: &str| self.modes.iter().any(|own| own == mode);
        Quoting {
            double_quotes_differ: has("ANSI_QUOTES"),
            backslashes_differ: has("NO_BACKSLASH_ESCAPES"),
        }
    }
}

/// A server knows zones by name only if its admin loaded them. An offset will do in their place,
/// but only for a zone whose offset does not change.
async fn set_time_zone(connection: &mut Connection, zone: &TimeZone) -> Result<()> {
    let name = zone.iana_name().unwrap_or_default();
    if !name.is_empty()
        && connection
            .rows(&format!("SET time_zone = {}", SQL.literal(name)))
            .await
            .is_ok()
    {
        return Ok(());
    }
    let now = Timestamp::now();
    let mut changes = zone
        .following(now - SignedDuration::from_hours(24 * 365 * 20))
        .take(100);
    if changes.any(|change| change.offset() != zone.to_offset(now)) {
        return Err(WarehouseError::Fatal(format!(
            "the server does not know the time zone {name}; load its zone tables with \
             mysql_tzinfo_to_sql"
        )));
    }
    let offset = now
        .to_zoned_datetime(zone.clone())
        .strftime("%:z")
        .to_string();
    connection
        .rows(&format!("SET time_zone = '{offset}'"))
        .await
        .map(drop)
}

//! The server's limit on a query's time, which stops the query if the bot has died.

use std::time::Duration;

use super::Trino;
use super::statement::TrinoStatement;
use crate::warehouse::introspect::text;
use crate::warehouse::{Result, WarehouseError, stream};

const SHOW: &str = "SHOW SESSION LIKE 'query_max_run_time'";

/// The login's own limit. It is absent unless the login may set another.
#[derive(Default)]
pub struct TimeLimit(Option<Duration>);

impl TimeLimit {
    pub async fn read(trino: &Trino) -> Result<Self> {
        let show = |limit| stream::fetch(TrinoStatement::new(trino, SHOW, limit));
        match tokio::try_join!(show(None), show(Some(Duration::from_secs(60)))) {
            Ok((own, _)) => Ok(Self(own.rows.first().and_then(|row| parse(&text(row, 1))))),
            Err(WarehouseError::Sql(_)) => Ok(Self(None)),
            Err(error) => Err(error),
        }
    }

    /// The limit to send, if that is lower than the login's. The bot's own timeout fires first.
    pub fn for_timeout(&self, timeout: Duration) -> Option<Duration> {
        let wanted = timeout + Duration::from_secs(2);
        (wanted < self.0?).then_some(wanted)
    }
}

/// Trino writes a length of time as `100.00d`.
fn parse(written: &str) -> Option<Duration> {
    let (number, unit) = written.split_at(written.find(char::is_alphabetic)?);
    let unit_seconds = match unit {
        "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * unit_seconds).ok()
}

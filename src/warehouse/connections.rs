//! Connections to one of sqlx's servers: opening them, and keeping the idle ones.
//!
//! sqlx's pool takes a dropped connection back and waits for its query to end, and it reports a
//! refused connection as a timeout. Here a connection is closed unless it is handed back on
//! purpose.

use std::sync::Mutex;
use std::time::Duration;

use super::login::attempt_login;
use super::{Result, WarehouseError};
use crate::config::{Secret, Server};
use crate::sql::dialect::Dialect;
use crate::store::describe_connect_failure;
use crate::system::mutex::lock;

const MAX_IDLE: usize = 4;

pub struct IdleConnections<C>(Mutex<Vec<C>>);

impl<C> IdleConnections<C> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// The caller must see whether it still [`answers`].
    pub fn take(&self) -> Option<C> {
        lock(&self.0).pop()
    }

    /// Keeps a connection for the next use, unless enough are kept already.
    pub fn hand_back(&self, connection: C) {
        let mut idle = lock(&self.0);
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
    }

    /// A login's settings are read as it connects, so only a new connection shows a change to them.
    pub fn close_all(&self) {
        lock(&self.0).clear();
    }
}

/// Opens a connection by `attempt`, which is given the password if a command supplies it.
pub async fn log_in<C, Attempt: Future<Output = sqlx::Result<C>>>(
    server: &Server,
    dialect: Dialect,
    attempt: impl Fn(Option<Secret>) -> Attempt,
) -> Result<C> {
    let is_refusal = |error: &sqlx::Error| matches!(error, sqlx::Error::Database(_));
    let connected = attempt_login(server, attempt, is_refusal).await?;
    connected
        .map_err(|error| WarehouseError::Unavailable(describe_connect_failure(&error, dialect)))
}

/// Whether a ping comes back within two seconds.
pub async fn answers(ping: impl Future<Output = sqlx::Result<()>>) -> bool {
    matches!(
        tokio::time::timeout(Duration::from_secs(2), ping).await,
        Ok(Ok(()))
    )
}

//! Idle connections to one server.
//!
//! sqlx's pool takes a dropped connection back and waits for its query to end, and it reports a
//! refused connection as a timeout. Here a connection is closed unless it is handed back on purpose.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use sqlx::{ConnectOptions, Connection};

use super::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE: usize = 4;

pub struct Connections<C: Connection> {
    options: C::Options,
    idle: Mutex<Vec<C>>,
}

impl<C: Connection> Connections<C> {
    pub fn new(options: C::Options) -> Self {
        Self { options: options.disable_statement_logging(), idle: Mutex::default() }
    }

    /// An idle connection that still answers, or a new one.
    pub async fn take(&self) -> Result<C> {
        while let Some(mut connection) = self.pop() {
            if let Ok(Ok(())) = tokio::time::timeout(Duration::from_secs(2), connection.ping()).await {
                return Ok(connection);
            }
        }
        match tokio::time::timeout(CONNECT_TIMEOUT, C::connect_with(&self.options)).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(sqlx::Error::Database(error))) => Err(Error::Unavailable(error.message().to_owned())),
            Ok(Err(error)) => Err(Error::Unavailable(error.to_string())),
            Err(_) => Err(Error::Unavailable(format!("no answer within {CONNECT_TIMEOUT:?}"))),
        }
    }

    pub fn hand_back(&self, connection: C) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
    }

    fn pop(&self) -> Option<C> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }
}

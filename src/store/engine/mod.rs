//! What the store asks of a database: a read, and a transaction that reads, decides and then writes.
//!
//! The deciding part is a plain function, so no transaction can wait on the network. Statements are
//! written once, with `$1` for a value, and `{now}`, `{for_update}` and `{skip_locked}` for what
//! the two engines spell differently.

pub mod postgres;
pub mod sqlite;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::postgres::Postgres;
use self::sqlite::Sqlite;

#[derive(Clone)]
pub enum Engine {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

/// Every value is text, a whole number, or a missing number.
pub struct Statement {
    pub sql: &'static str,
    pub values: Vec<Value>,
    /// Whether no copy of what it deletes may be left in the engine's files.
    pub erases: bool,
}

impl Statement {
    pub fn erasing(self) -> Self {
        Self { erases: true, ..self }
    }
}

macro_rules! sql {
    ($sql:expr $(, $value:expr)* $(,)?) => {
        $crate::store::engine::Statement { sql: $sql, values: vec![$(serde_json::json!($value)),*], erases: false }
    };
}
pub(super) use sql;

/// The rows that a statement returned, each to be taken as a tuple.
#[derive(Default)]
pub struct Returned(Vec<Value>);

impl Engine {
    /// Reads what has been committed, and takes no lock.
    pub async fn read<T: Send + 'static>(
        &self,
        statement: Statement,
        decode: impl FnOnce(Returned) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.read(statement, decode).await,
            Self::Postgres(postgres) => decode(postgres.read(statement).await?),
        }
    }

    /// Runs `first`, hands its rows to `decide`, and runs the statements that come back, all or
    /// nothing. It returns once that is on disk.
    pub async fn transact<const N: usize, T: Send + 'static>(
        &self,
        first: [Statement; N],
        decide: impl FnOnce([Returned; N]) -> Result<(T, Vec<Statement>)> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.transact(first, decide).await,
            Self::Postgres(postgres) => postgres.transact(first, decide).await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(sqlite) => sqlite.close().await,
            Self::Postgres(postgres) => postgres.close().await,
        }
    }
}

impl Returned {
    pub fn rows<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        serde_json::from_value(Value::Array(self.0)).context("the store holds a damaged row")
    }

    pub fn first<T: DeserializeOwned>(self) -> Result<Option<T>> {
        Ok(self.rows()?.into_iter().next())
    }

    /// For a statement that returns one column, of JSON.
    pub fn bodies<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.rows::<(String,)>()?.iter().map(|(body,)| from_json(body)).collect()
    }
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).context("the store holds damaged JSON")
}

//! A store on PostgreSQL, which several replicas can share.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, PgConnection, PgPool, Row, TypeInfo, ValueRef};

use super::{Returned, Statement};

/// A replica that freezes inside a transaction must not hold a thread for ever.
pub const SETTINGS: &str =
    "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '10s'; SET statement_timeout = '60s'";

#[derive(Clone)]
pub struct Postgres(PgPool);

impl Postgres {
    pub fn open(url: &str) -> Result<Self> {
        let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
        let pool = PgPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(20)).after_connect(
            |connection, _| Box::pin(async { sqlx::raw_sql(SETTINGS).execute(connection).await.map(drop) }),
        );
        Ok(Self(pool.connect_lazy_with(options)))
    }

    pub async fn read(&self, statement: Statement) -> Result<Returned> {
        run(&mut *self.0.acquire().await?, statement).await
    }

    pub async fn transact<const N: usize, T>(
        &self,
        first: [Statement; N],
        decide: impl FnOnce([Returned; N]) -> Result<(T, Vec<Statement>)>,
    ) -> Result<T> {
        let mut transaction = self.0.begin().await?;
        let mut returned = std::array::from_fn(|_| Returned::default());
        for (statement, returned) in first.into_iter().zip(&mut returned) {
            *returned = run(&mut transaction, statement).await?;
        }
        let (outcome, writes) = decide(returned)?;
        for statement in writes {
            run(&mut transaction, statement).await?;
        }
        transaction.commit().await?;
        Ok(outcome)
    }

    pub async fn close(&self) {
        self.0.close().await;
    }
}

async fn run(connection: &mut PgConnection, statement: Statement) -> Result<Returned> {
    // As a subquery, the clock is read once and an index can be searched with it.
    let sql = statement
        .sql
        .replace("{now}", "(SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint)")
        .replace("{for_update}", "FOR UPDATE")
        .replace("{skip_locked}", "SKIP LOCKED");
    let query = statement.values.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| match value {
        Value::String(text) => query.bind(text),
        number => query.bind(number.as_i64()),
    });
    let rows = query.fetch_all(connection).await?;
    Ok(Returned(rows.iter().map(|row| (0..row.len()).map(|at| cell(row, at)).collect()).collect::<Result<_>>()?))
}

fn cell(row: &PgRow, at: usize) -> Result<Value> {
    Ok(if row.try_get_raw(at)?.type_info().name() == "TEXT" {
        row.try_get::<Option<String>, _>(at)?.into()
    } else {
        row.try_get::<Option<i64>, _>(at)?.into()
    })
}

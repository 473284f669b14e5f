//! A store on PostgreSQL, which several replicas can share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, PgConnection, PgPool, Row, TypeInfo,
};

use super::returned::{Returned, StoredValue};
use super::statement::{Parameter, Statement};
use super::work::{Urgency, Writes};
use crate::system::runtime::{RuntimeThread, run_on};

/// A replica that freezes inside a transaction must not hold a thread for ever.
pub const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s';
    SET lock_timeout = '10s';
    SET statement_timeout = '60s'";

const ROUTINE_CONNECTIONS: u32 = 5;
const URGENT_CONNECTIONS: u32 = 3;

/// The connections, and the thread that drives them.
#[derive(Clone)]
pub struct PostgresEngine {
    thread: Arc<RuntimeThread>,
    routine: PgPool,
    /// Kept apart, so that large results cannot take every connection from a click.
    urgent: PgPool,
}

impl PostgresEngine {
    /// Connects only at the first use. Fails on a malformed URL.
    pub fn open(url: &str) -> Result<Self> {
        let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
        let thread = Arc::new(RuntimeThread::start("store")?);
        let entered = thread.handle().enter();
        let routine = pool(options.clone(), ROUTINE_CONNECTIONS);
        let urgent = pool(options, URGENT_CONNECTIONS);
        drop(entered);
        Ok(Self {
            thread,
            routine,
            urgent,
        })
    }

    pub(super) async fn read(&self, statement: Statement) -> Result<Returned> {
        let pool = self.routine.clone();
        let read = async move {
            let mut connection = pool.acquire().await?;
            run(&mut connection, statement).await
        };
        run_on(self.thread.handle(), read).await
    }

    pub(super) async fn transact<const N: usize, T: Send + 'static>(
        &self,
        urgency: Urgency,
        first: [Statement; N],
        decide: impl FnOnce([Returned; N]) -> Writes<T> + Send + 'static,
    ) -> Result<T> {
        let pool = match urgency {
            Urgency::Urgent => self.urgent.clone(),
            Urgency::Routine => self.routine.clone(),
        };
        let transact = async move {
            let mut transaction = pool.begin().await?;
            let mut returned = std::array::from_fn(|_| Returned::default());
            for (at, statement) in first.into_iter().enumerate() {
                returned[at] = run(&mut transaction, statement).await?;
            }
            let (outcome, writes) = decide(returned)?;
            for statement in writes {
                run(&mut transaction, statement).await?;
            }
            transaction.commit().await?;
            Ok(outcome)
        };
        run_on(self.thread.handle(), transact).await
    }

    pub(super) async fn close(&self) {
        tokio::join!(self.routine.close(), self.urgent.close());
    }
}

fn pool(options: PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(20))
        .after_connect(|connection, _| {
            Box::pin(async { sqlx::raw_sql(SETTINGS).execute(connection).await.map(drop) })
        })
        .after_release(|connection, _| {
            // Otherwise each connection keeps a buffer as large as the largest result that it
            // carried.
            connection.shrink_buffers();
            Box::pin(async { Ok(true) })
        })
        .connect_lazy_with(options)
}

async fn run(connection: &mut PgConnection, statement: Statement) -> Result<Returned> {
    let mut query = sqlx::query(AssertSqlSafe(spell(statement.sql)));
    for parameter in &statement.parameters {
        query = match parameter {
            Parameter::Text(text) => query.bind(text.as_str()),
            Parameter::Number(number) => query.bind(*number),
        };
    }
    let rows = query.fetch_all(connection).await?;
    let columns = rows.first().map(PgRow::columns).unwrap_or_default();
    Ok(Returned {
        columns: columns
            .iter()
            .map(|column| column.name().to_owned())
            .collect(),
        rows: rows.iter().map(values).collect::<Result<_>>()?,
    })
}

/// As a subquery, the clock is read once and an index can be searched with it.
fn spell(sql: &str) -> String {
    sql.replace(
        "{now}",
        "(SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint)",
    )
    .replace("{for_update}", "FOR UPDATE")
    .replace("{skip_locked}", "SKIP LOCKED")
    .replace(
        "{advisory_lock}",
        "pg_advisory_xact_lock(hashtext('countersign'), hashtext($1))",
    )
}

fn values(row: &PgRow) -> Result<Vec<StoredValue>> {
    let mut values = Vec::new();
    for (at, column) in row.columns().iter().enumerate() {
        let value = if column.type_info().name() == "TEXT" {
            row.try_get::<Option<String>, _>(at)?.map(StoredValue::Text)
        } else {
            row.try_get::<Option<i64>, _>(at)?.map(StoredValue::Number)
        };
        values.push(value.unwrap_or(StoredValue::Null));
    }
    Ok(values)
}

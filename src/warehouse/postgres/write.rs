//! Writes to PostgreSQL.

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, PgConnection};

use super::{Postgres, SQL, failure, prepare, rows};
use crate::sql::guard::{Verb, Write};
use crate::warehouse::introspect::text;
use crate::warehouse::transaction::SessionServer;
use crate::warehouse::{
    Result, WarehouseError, Writer, columns_set_by, reaches_further, within_cap,
};

#[async_trait]
impl Writer for Postgres {
    async fn ping(&self) -> Result<()> {
        self.end(self.begin_read().await?, Ok(())).await
    }

    async fn check_write(&self, sql: &str, write: &Write) -> Result<()> {
        let mut session = self.begin_read().await?;
        let checked = match refuse_hazards(&mut session.connection, write).await {
            Ok(()) => prepare(&mut session.connection, sql).await,
            Err(error) => Err(error),
        };
        self.end(session, checked).await
    }

    async fn write(&self, sql: &str, write: &Write) -> Result<u64> {
        // An early return drops the connection, which rolls the transaction back.
        let mut session = self.begin("READ WRITE", self.settings.timeout).await?;
        // Preparing takes the write's own lock, which keeps a trigger or a key from being added
        // next.
        prepare(&mut session.connection, sql).await?;
        refuse_hazards(&mut session.connection, write).await?;
        let done = sqlx::query(AssertSqlSafe(sql))
            .persistent(false)
            .execute(&mut session.connection)
            .await
            .map_err(failure)?;
        let changed = within_cap(done.rows_affected(), write)?;
        match rows(&mut session.connection, "COMMIT").await {
            Ok(_) => Ok(changed),
            // A deferred constraint: the server answered, and it rolled back.
            Err(error @ WarehouseError::Sql(_)) => Err(error),
            Err(_) => Err(WarehouseError::CommitLost),
        }
    }
}

/// Looks at the table and at its partitions and children.
async fn refuse_hazards(connection: &mut PgConnection, write: &Write) -> Result<()> {
    let table = SQL.literal(&write.target.quoted(SQL));
    let is_granted = match write.verb {
        Verb::Delete => format!("has_table_privilege({table}, 'DELETE')"),
        verb @ (Verb::Insert | Verb::Update) => {
            format!("has_any_column_privilege({table}, '{verb}')")
        }
    };
    // An UPDATE that moves a row between partitions fires their INSERT and DELETE triggers.
    let (trigger_bits, rule, cascade) = match write.verb {
        Verb::Insert => ("4", '3', "false".to_owned()),
        Verb::Delete => ("8", '4', "confdeltype IN ('c', 'n', 'd')".to_owned()),
        Verb::Update => (
            "CASE WHEN (SELECT count(*) FROM family) > 1 THEN 28 ELSE 16 END",
            '2',
            format!(
                "confupdtype IN ('c', 'n', 'd') AND confkey && ARRAY(SELECT attnum FROM pg_attribute
                     WHERE attrelid = confrelid AND (attname IN ({}) OR attgenerated <> ''))",
                columns_set_by(write, SQL)
            ),
        ),
    };
    let sql = format!(
        "WITH RECURSIVE family (oid) AS (SELECT {table}::regclass::oid
               UNION
               SELECT inhrelid
               FROM pg_inherits
               JOIN family
               ON inhparent = family.oid) SELECT
             'is not an ordinary table, so the change might not roll back'
         FROM pg_class
         JOIN family USING (oid)
         WHERE relkind NOT IN ('r', 'p')
         UNION ALL
         SELECT 'gives the login for writes no such permission'
         WHERE NOT {is_granted}
         UNION ALL
         SELECT 'has a trigger'
         FROM pg_trigger
         JOIN family ON tgrelid = family.oid
         WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgtype & {trigger_bits} <> 0
         UNION ALL
         SELECT 'has a rule'
         FROM pg_rewrite
         JOIN family ON ev_class = family.oid
         WHERE ev_type = '{rule}'
         UNION ALL
         SELECT 'has a cascading foreign key'
         FROM pg_constraint
         JOIN family ON confrelid = family.oid
         WHERE {cascade}"
    );
    rows(connection, &sql)
        .await?
        .first()
        .map_or(Ok(()), |hazard| {
            Err(reaches_further(write, &text(hazard, 0)))
        })
}

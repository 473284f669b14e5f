//! Writes to MySQL and MariaDB.

use async_trait::async_trait;
use sqlx::AssertSqlSafe;

use super::{Mysql, MysqlSession, SQL, failure};
use crate::config::Server;
use crate::sql::guard::{Verb, Write};
use crate::warehouse::introspect::text;
use crate::warehouse::transaction::SessionServer;
use crate::warehouse::{
    Result, Settings, WarehouseError, Writer, columns_set_by, reaches_further, within_cap,
};

pub struct MysqlWriter {
    writer: Mysql,
    /// A login sees the keys of only those tables that it has a privilege on, so keys are looked
    /// for under the read login too.
    reader: Mysql,
}

impl MysqlWriter {
    pub(in crate::warehouse) fn new(
        url: &Server,
        read_url: &Server,
        settings: Settings,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            writer: Mysql::new(url, settings.clone())?,
            reader: Mysql::new(read_url, settings)?,
        })
    }

    /// Opens a transaction in which the statement has been checked, but not run.
    async fn prepare(&self, sql: &str, write: &Write) -> Result<MysqlSession> {
        let mut session = self
            .writer
            .begin("READ WRITE", self.writer.settings.timeout)
            .await?;
        // Without a strict mode, a value that does not fit is changed silently.
        session
            .connection
            .rows("SET SESSION sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES')")
            .await?;
        session.connection.prepare(sql).await?;
        let mut reading = self.reader.begin_read().await?;
        let reader_sees_every_key = sees_every_key(&mut reading, write).await;
        let seen_by_reader = refuse_hazards(&mut reading, write).await;
        self.reader.end(reading, seen_by_reader).await?;
        refuse_hazards(&mut session, write).await?;
        require_sight_of_triggers(&mut session, write).await?;
        if write.verb != Verb::Insert
            && !reader_sees_every_key
            && !sees_every_key(&mut session, write).await
        {
            let schema = SQL.quote(&write.target.schema);
            let hazard = format!(
                "may cascade into a table that neither login can see; grant one REFERENCES \
                 ON {schema}.*"
            );
            return Err(reaches_further(write, &hazard));
        }
        Ok(session)
    }
}

#[async_trait]
impl Writer for MysqlWriter {
    async fn ping(&self) -> Result<()> {
        self.writer
            .end(self.writer.begin_read().await?, Ok(()))
            .await
    }

    async fn check_write(&self, sql: &str, write: &Write) -> Result<()> {
        let session = self.prepare(sql, write).await?;
        self.writer.end(session, Ok(())).await
    }

    async fn write(&self, sql: &str, write: &Write) -> Result<u64> {
        // An early return drops the connection, which rolls the transaction back.
        let mut session = self.prepare(sql, write).await?;
        // MySQL's own time limit covers only SELECT.
        let timeout = self.writer.settings.timeout;
        let run = sqlx::query(AssertSqlSafe(sql))
            .persistent(false)
            .execute(&mut session.connection.driver);
        let Ok(done) = tokio::time::timeout(timeout, run).await else {
            self.writer.stop(session).await;
            return Err(WarehouseError::Timeout(timeout));
        };
        let done = done.map_err(|error| failure(&error, &session.connection.meter))?;
        let changed = within_cap(done.rows_affected(), write)?;
        session
            .connection
            .rows("COMMIT")
            .await
            .map(|_| changed)
            .map_err(|_| WarehouseError::CommitLost)
    }
}

async fn sees_every_key(session: &mut MysqlSession, write: &Write) -> bool {
    session
        .connection
        .reaches_every_table("SHOW CREATE TABLE", &write.target.schema)
        .await
}

async fn refuse_hazards(session: &mut MysqlSession, write: &Write) -> Result<()> {
    let schema = SQL.literal(&write.target.schema);
    let table = SQL.literal(&write.target.table);
    let verb = write.verb;
    // A key whose rules this login may not read counts as cascading.
    let cascades = match verb {
        Verb::Insert => "false".to_owned(),
        Verb::Delete => {
            "coalesce(r.delete_rule, 'CASCADE') NOT IN ('RESTRICT', 'NO ACTION')".to_owned()
        }
        Verb::Update => format!(
            "coalesce(r.update_rule, 'CASCADE') NOT IN ('RESTRICT', 'NO ACTION') \
             AND (k.referenced_column_name IN ({})
             OR k.referenced_column_name IN (SELECT column_name FROM information_schema.columns
                 WHERE table_schema = {schema} AND table_name = {table} \
                     AND generation_expression <> ''))",
            columns_set_by(write, SQL)
        ),
    };
    let sql = format!(
        "SELECT 'has a storage engine that cannot roll back'
         FROM information_schema.tables
         WHERE table_schema = {schema} AND table_name = {table}
             AND NOT coalesce(engine, '') IN ('InnoDB', 'ROCKSDB')
         UNION ALL
         SELECT 'has a trigger'
         FROM information_schema.triggers
         WHERE event_object_schema = {schema} AND event_object_table = {table}
             AND event_manipulation LIKE '%{verb}%'
         UNION ALL
         SELECT 'has a foreign key that cascades, or whose rules the login may not read'
         FROM information_schema.key_column_usage k
         LEFT JOIN information_schema.referential_constraints r USING (constraint_schema,
               constraint_name)
         WHERE k.referenced_table_schema = {schema} AND k.referenced_table_name = {table}
             AND {cascades}"
    );
    session
        .connection
        .rows(&sql)
        .await?
        .first()
        .map_or(Ok(()), |hazard| {
            Err(reaches_further(write, &text(hazard, 0)))
        })
}

/// MySQL lists a table's triggers only to a login with the TRIGGER privilege. MariaDB lists them
/// to any login that can change the table.
async fn require_sight_of_triggers(session: &mut MysqlSession, write: &Write) -> Result<()> {
    let schema = SQL.literal(&write.target.schema);
    let table = SQL.literal(&write.target.table);
    let held = "privilege_type = 'TRIGGER' AND replace(grantee, '''', '') = current_user()";
    let sql = format!(
        "SELECT 1
         FROM information_schema.user_privileges
         WHERE {held}
         UNION ALL
         SELECT 1
         FROM information_schema.schema_privileges
         WHERE {held} AND {schema} LIKE table_schema
         UNION ALL
         SELECT 1
         FROM information_schema.table_privileges
         WHERE {held} AND table_schema = {schema} AND table_name = {table}"
    );
    if !session.is_mariadb && session.connection.rows(&sql).await?.is_empty() {
        return Err(reaches_further(
            write,
            "may have triggers that the login cannot see; grant it TRIGGER on the table",
        ));
    }
    Ok(())
}

//! MySQL's catalog. Its schemas are what it calls databases.

use super::connection::Connection;
use super::{MysqlSession, SQL};
use crate::sql::catalog::{Catalog, Table, TableName};
use crate::warehouse::introspect::{self, Listing, TextRow, firsts, text, time_zone};
use crate::warehouse::{Result, WarehouseError};

const SYSTEM_SCHEMAS: &str = "'mysql', 'sys', 'information_schema', 'performance_schema'";

/// A checksum of the structure of these schemas.
pub async fn version(session: &mut MysqlSession, schemas: &[String]) -> Result<String> {
    let listed = listed(session, schemas)?;
    let sql = format!(
        "SELECT concat_ws(' ',
               (SELECT sum(crc32(concat_ws(' ', table_schema, table_name, ordinal_position,
                     column_name, column_type, column_key, column_comment, generation_expression,
                     privileges)))
                 FROM information_schema.columns
                 WHERE table_schema IN ({listed})),
               (SELECT sum(crc32(concat_ws(' ', table_name, view_definition)))
                 FROM information_schema.views
                 WHERE table_schema NOT IN ({SYSTEM_SCHEMAS})),
               (SELECT sum(crc32(concat_ws(' ', routine_name, routine_definition)))
                 FROM information_schema.routines
                 WHERE routine_schema NOT IN ({SYSTEM_SCHEMAS})),
               @@global.sql_mode, @@global.time_zone)"
    );
    Ok(firsts(&session.connection.rows(&sql).await?))
}

pub async fn read(session: &mut MysqlSession, schemas: &[String]) -> Result<Catalog> {
    let listed = listed(session, schemas)?;
    // A MERGE or FEDERATED table shows the rows of others, and so counts as a view that cannot be
    // read.
    let tables = format!(
        "SELECT t.table_schema, t.table_name,
             if(t.table_type = 'VIEW' OR upper(t.engine) IN ('MRG_MYISAM', 'FEDERATED'), 'view',
               'table'),
             if(t.table_type = 'VIEW', NULL, t.table_comment), v.view_definition, NULL,
             if(t.table_type = 'VIEW', NULL, t.table_rows)
         FROM information_schema.tables t
         LEFT JOIN information_schema.views v ON v.table_schema = t.table_schema
             AND BINARY v.table_name = BINARY t.table_name
         WHERE t.table_schema IN ({listed}) AND t.table_type <> 'SEQUENCE'"
    );

    let columns = format!(
        "SELECT table_schema, table_name, column_name, column_type, column_comment, NULL,
             generation_expression, if(privileges LIKE '%select%', NULL, 'denied')
         FROM information_schema.columns
         WHERE table_schema IN ({listed})
         ORDER BY ordinal_position"
    );
    let keys = format!(
        "SELECT table_schema, table_name,
             concat(constraint_name, ' ', referenced_table_name IS NULL) AS name, column_name,
             referenced_table_schema, referenced_table_name, referenced_column_name
         FROM information_schema.key_column_usage
         WHERE table_schema IN ({listed})
         ORDER BY table_schema, table_name, constraint_name <> 'PRIMARY', name, ordinal_position"
    );
    let routines = "
        SELECT lower(routine_name)
        FROM information_schema.routines
        WHERE routine_schema = database() AND routine_type = 'FUNCTION'";

    let indexed = format!(
        "SELECT table_schema, table_name, column_name
         FROM information_schema.statistics
         WHERE table_schema IN ({listed}) AND seq_in_index = 1
         UNION
         SELECT table_schema, table_name, partition_expression
         FROM information_schema.partitions
         WHERE table_schema IN ({listed}) AND partition_ordinal_position = 1"
    );
    let zone = "
        SELECT if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone),
            timestampdiff(SECOND, utc_timestamp(), now())";

    let quoting = session.quoting();
    let own_schema = [session.database.clone()];
    let connection = &mut session.connection;
    let mut is_partial = false;
    for schema in if schemas.is_empty() {
        &own_schema
    } else {
        schemas
    } {
        is_partial |= !connection
            .reaches_every_table("SELECT 1 FROM", schema)
            .await;
    }
    let listing = Listing {
        tables: connection.rows(&tables).await?,
        columns: connection.rows(&columns).await?,
        keys: connection.rows(&keys).await?,
        indexed: connection.rows(&indexed).await?,
        checks: checks(connection, &listed).await?,
        ..Listing::default()
    };
    let mut tables = listing.into_tables(SQL);
    for table in tables.iter_mut().filter(|_| is_partial) {
        let star = format!("SELECT * FROM {}", table.name.quoted(SQL));
        table.has_unseen_columns = match connection.prepare(&star).await {
            Ok(_) => false,
            Err(WarehouseError::Sql(_)) => true,
            Err(other) => return Err(other),
        };
    }
    let definitions = outside(connection, &listed, &tables).await?;
    let schemas = "SELECT lower(schema_name) FROM information_schema.schemata";
    Ok(Catalog {
        schemas: firsts(&connection.rows(schemas).await?),
        routines: firsts(&connection.rows(routines).await?),
        definitions: introspect::definitions(&definitions),
        time_zone: time_zone(&connection.rows(zone).await?),
        tables,
        search_path: own_schema.into(),
        quoting,
        is_partial,
        ..Catalog::default()
    })
}

/// The CHECK constraints, and each enum type as the constraint that it amounts to.
async fn checks(connection: &mut Connection, listed: &str) -> Result<Vec<TextRow>> {
    let enums = format!(
        "SELECT table_schema, table_name,
                concat('CHECK (value IN ', substring(column_type, 5), ')'), column_name
         FROM information_schema.columns
         WHERE table_schema IN ({listed}) AND data_type = 'enum'"
    );
    let constrained = format!(
        "SELECT DISTINCT table_schema, table_name
         FROM information_schema.table_constraints
         WHERE table_schema IN ({listed}) AND constraint_type = 'CHECK'"
    );
    let mut checks = connection.rows(&enums).await?;
    // MySQL's own list of the clauses garbles their quotes, and every letter outside ASCII.
    for row in connection.rows(&constrained).await? {
        let name = TableName::new(text(&row, 0), text(&row, 1));
        let show = format!("SHOW CREATE TABLE {}", name.quoted(SQL));
        let definition = match connection.rows(&show).await {
            Ok(shown) => shown.first().map(|row| text(row, 1)).unwrap_or_default(),
            // A login with only some of the table's columns may not see its definition.
            Err(WarehouseError::Sql(_)) => continue,
            Err(other) => return Err(other),
        };
        let is_in_force = |line: &&str| line.contains("CHECK") && !line.contains("NOT ENFORCED");
        for line in definition.lines().filter(is_in_force) {
            checks.push([row.clone(), vec![Some(line.to_owned())]].concat());
        }
    }
    Ok(checks)
}

/// The schemas besides these in which the login sees a column.
pub async fn other_readable_schemas(
    session: &mut MysqlSession,
    schemas: &[String],
) -> Result<Vec<TextRow>> {
    let sql = format!(
        "SELECT DISTINCT table_schema
         FROM information_schema.columns
         WHERE table_schema NOT IN ({}, 'information_schema', 'performance_schema')
             AND privileges LIKE '%select%'
         ORDER BY 1",
        listed(session, schemas)?
    );
    session.connection.rows(&sql).await
}

fn listed(session: &MysqlSession, schemas: &[String]) -> Result<String> {
    match schemas {
        [] if session.database.is_empty() => Err(WarehouseError::Fatal(
            "the URL names no database; add one, as in mysql://HOST/shop".to_owned(),
        )),
        [] => Ok(SQL.literal(&session.database)),
        schemas => Ok(SQL.literals(schemas)),
    }
}

/// The users' functions and, if a view or a function could read them, the relations of other
/// schemas. MySQL spells a view's `*` out when it stores it, so their columns need no listing.
async fn outside(
    connection: &mut Connection,
    listed: &str,
    tables: &[Table],
) -> Result<Vec<TextRow>> {
    let functions = format!(
        "SELECT routine_name, routine_definition
         FROM information_schema.routines WHERE routine_schema NOT IN ({SYSTEM_SCHEMAS})"
    );
    let relations = format!(
        "SELECT t.table_name, if(t.table_type = 'VIEW', v.view_definition, 'table'), '*'
         FROM information_schema.tables t
         LEFT JOIN information_schema.views v ON v.table_schema = t.table_schema
             AND BINARY v.table_name = BINARY t.table_name
         WHERE t.table_schema NOT IN ({listed}, {SYSTEM_SCHEMAS})"
    );
    let mut rows = connection.rows(&functions).await?;
    if !rows.is_empty() || tables.iter().any(Table::is_view) {
        rows.extend(connection.rows(&relations).await?);
    }
    Ok(rows)
}

//! SQL Server's catalog, and what the login may do in it.
//!
//! `HAS_PERMS_BY_NAME` takes an object's name in brackets, and a column's name without them.

use super::{Client, rows};
use crate::sql::catalog::Catalog;
use crate::sql::dialect::Dialect;
use crate::warehouse::introspect::{Listing, firsts, text, time_zone};
use crate::warehouse::{Result, WarehouseError};

const OBJECTS: &str = "sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id";

/// Text that changes when an object is made, changed or dropped.
pub async fn version(client: &mut Client) -> Result<String> {
    Ok(
        rows(client, "SELECT count(*), max(modify_date) FROM sys.objects")
            .await?
            .concat()
            .into_iter()
            .flatten()
            .collect(),
    )
}

/// Whether the login holds any right that can change something.
pub async fn login_can_write(client: &mut Client) -> Result<bool> {
    let name = "QUOTENAME(s.name) + '.' + QUOTENAME(o.name)";
    let on_object = ["INSERT", "UPDATE", "DELETE", "ALTER", "EXECUTE"]
        .map(|right| format!("HAS_PERMS_BY_NAME({name}, 'OBJECT', '{right}') = 1"));
    let on_database = ["INSERT", "UPDATE", "DELETE", "ALTER", "CREATE TABLE"]
        .map(|right| format!("HAS_PERMS_BY_NAME(DB_NAME(), 'DATABASE', '{right}') = 1"));
    let sql = format!(
        "SELECT count(*)
         FROM {OBJECTS}
         WHERE o.type IN ('U', 'V', 'P') AND o.is_ms_shipped = 0
             AND o.name NOT LIKE 'sp[_]%diagram%' AND ({}); SELECT count(*)
         FROM {OBJECTS}
         JOIN sys.columns c ON c.object_id = o.object_id
         WHERE o.type IN ('U', 'V')
             AND HAS_PERMS_BY_NAME({name}, 'OBJECT', 'UPDATE', c.name,
               'COLUMN') = 1; SELECT CASE WHEN IS_SRVROLEMEMBER('sysadmin') = 1
               OR IS_MEMBER('db_owner') = 1 OR IS_MEMBER('db_datawriter') = 1 OR {} THEN 1
               ELSE 0 END",
        on_object.join(" OR "),
        on_database.join(" OR "),
    );
    Ok(firsts::<Vec<_>>(&rows(client, &sql).await?) != ["0", "0", "0"])
}

pub async fn read(client: &mut Client, schemas: &[String]) -> Result<Catalog> {
    let own = rows(
        client,
        "SELECT DB_NAME(), SCHEMA_NAME(), HAS_PERMS_BY_NAME(DB_NAME(), 'DATABASE', 'SELECT')",
    )
    .await?
    .pop()
    .unwrap_or_default();
    let schemas = if schemas.is_empty() {
        &[text(&own, 1)]
    } else {
        schemas
    };
    let listed = format!(
        "o.type IN ('U', 'V') AND s.name IN ({})",
        Dialect::Tsql.literals(schemas)
    );
    let described = "LEFT JOIN sys.extended_properties p ON p.class = 1 \
        AND p.name = 'MS_Description' AND p.major_id = o.object_id";

    let tables = format!(
        "SELECT s.name, o.name, CASE WHEN o.type = 'V' THEN 'view' ELSE 'table' END,
             CAST(p.value AS nvarchar(4000)), m.definition
         FROM {OBJECTS}
         LEFT JOIN sys.sql_modules m ON m.object_id = o.object_id {described} AND p.minor_id = 0
         WHERE {listed}"
    );
    let columns = format!(
        "SELECT s.name, o.name, c.name, t.name, CAST(p.value AS nvarchar(4000)), NULL,
             k.definition,
             CASE WHEN HAS_PERMS_BY_NAME(QUOTENAME(s.name) + '.' + QUOTENAME(o.name), 'OBJECT',
                 'SELECT', c.name, 'COLUMN') = 0
               THEN 'denied' END
         FROM {OBJECTS}
         JOIN sys.columns c ON c.object_id = o.object_id
         LEFT JOIN sys.types t ON t.user_type_id = c.user_type_id
         LEFT JOIN sys.computed_columns k ON k.object_id = c.object_id
             AND k.column_id = c.column_id {described} AND p.minor_id = c.column_id
         WHERE {listed}
         ORDER BY c.column_id"
    );
    let keys = format!(
        "SELECT s.name, o.name, i.name, c.name
         FROM {OBJECTS}
         JOIN sys.indexes i ON i.object_id = o.object_id
         JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
         JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
         WHERE {listed} AND i.is_unique = 1 AND i.has_filter = 0 AND k.key_ordinal > 0
         ORDER BY o.object_id, i.is_primary_key DESC, i.index_id, k.key_ordinal; SELECT s.name,
             o.name, k.constraint_object_id, c.name, ts.name, t.name, tc.name
         FROM {OBJECTS}
         JOIN sys.foreign_key_columns k ON k.parent_object_id = o.object_id
         JOIN sys.columns c ON c.object_id = o.object_id AND c.column_id = k.parent_column_id
         JOIN sys.objects t ON t.object_id = k.referenced_object_id
         JOIN sys.schemas ts ON ts.schema_id = t.schema_id
         JOIN sys.columns tc ON tc.object_id = t.object_id
             AND tc.column_id = k.referenced_column_id
         WHERE {listed}
         ORDER BY k.constraint_object_id, k.constraint_column_id"
    );
    // A temporal table's history holds its old rows.
    let relatives = format!(
        "SELECT s.name, o.name, ts.name, t.name
         FROM {OBJECTS}
         JOIN sys.tables t ON t.history_table_id = o.object_id
         JOIN sys.schemas ts ON ts.schema_id = t.schema_id
         WHERE {listed}"
    );
    let checks = format!(
        "SELECT s.name, o.name, 'CHECK (' + k.definition + ')'
         FROM {OBJECTS}
         JOIN sys.check_constraints k ON k.parent_object_id = o.object_id
         WHERE {listed} AND k.is_not_trusted = 0"
    );
    let mut listing = Listing {
        tables: rows(client, &tables).await?,
        columns: rows(client, &columns).await?,
        keys: rows(client, &keys).await?,
        relatives: rows(client, &relatives).await?,
        checks: match rows(client, &checks).await {
            // Not every server that speaks the protocol has that view.
            Err(WarehouseError::Sql(_)) => Vec::new(),
            outcome => outcome?,
        },
        ..Listing::default()
    };
    // A server that only speaks the protocol may deny everything, and then let it be read all the
    // same.
    if let Some(first) = listing
        .columns
        .first()
        .filter(|_| listing.columns.iter().all(|row| text(row, 7) == "denied"))
    {
        let [schema, table, column] = [0, 1, 2].map(|at| Dialect::Tsql.quote(&text(first, at)));
        if rows(
            client,
            &format!("SELECT TOP 0 {column} FROM {schema}.{table}"),
        )
        .await
        .is_ok()
        {
            listing.columns.iter_mut().for_each(|row| row.truncate(7));
        }
    }
    // The server also tries `dbo` for a bare name, but only after the login's own schema, whose
    // tables may be off the list. So a bare name is allowed to mean only that schema.
    Ok(Catalog {
        name: Some(text(&own, 0)),
        search_path: vec![text(&own, 1)],
        tables: listing.into_tables(Dialect::Tsql),
        time_zone: time_zone(
            &rows(
                client,
                "SELECT '', DATEDIFF(minute, GETUTCDATE(), GETDATE()) * 60",
            )
            .await?,
        ),
        is_partial: text(&own, 2) == "0",
        ..Catalog::default()
    })
}

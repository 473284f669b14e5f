//! MySQL's catalog. Its schemas are what it calls databases.

use super::{SQL, Session, rows};
use crate::catalog::Catalog;
use crate::warehouse::introspect::{Listing, firsts};
use crate::warehouse::{Error, Result};

pub async fn version(session: &mut Session, schemas: &[String]) -> Result<String> {
    let listed = listed(session, schemas)?;
    let sql = format!(
        "SELECT concat_ws(' ',
            (SELECT sum(crc32(concat_ws(' ', table_name, column_name, column_type, column_key, column_comment, generation_expression)))
             FROM information_schema.columns WHERE table_schema IN ({listed})),
            (SELECT sum(crc32(concat_ws(' ', table_name, view_definition))) FROM information_schema.views WHERE table_schema IN ({listed})),
            (SELECT sum(crc32(routine_name)) FROM information_schema.routines WHERE routine_schema = database()))"
    );
    Ok(firsts(&rows(&mut session.connection, sql).await?))
}

pub async fn read(session: &mut Session, schemas: &[String]) -> Result<Catalog> {
    let listed = listed(session, schemas)?;
    let tables = format!(
        "SELECT t.table_schema, t.table_name, if(t.table_type = 'VIEW', 'view', 'table'),
                if(t.table_type = 'VIEW', NULL, t.table_comment), v.view_definition
         FROM information_schema.tables t
         LEFT JOIN information_schema.views v ON v.table_schema = t.table_schema AND BINARY v.table_name = BINARY t.table_name
         WHERE t.table_schema IN ({listed}) AND t.table_type <> 'SEQUENCE'"
    );
    // An enum's labels are already part of its type.
    let columns = format!(
        "SELECT table_schema, table_name, column_name, column_type, column_comment, NULL, generation_expression
         FROM information_schema.columns WHERE table_schema IN ({listed}) ORDER BY ordinal_position"
    );
    let keys = format!(
        "SELECT table_schema, table_name, concat(constraint_name, ' ', referenced_table_name IS NULL) AS name, column_name,
                referenced_table_schema, referenced_table_name, referenced_column_name
         FROM information_schema.key_column_usage WHERE table_schema IN ({listed})
         ORDER BY table_schema, table_name, constraint_name <> 'PRIMARY', name, ordinal_position"
    );
    let routines = "SELECT lower(routine_name) FROM information_schema.routines WHERE routine_schema = database() AND routine_type = 'FUNCTION'";

    let connection = &mut session.connection;
    let listing = Listing {
        tables: rows(connection, tables).await?,
        columns: rows(connection, columns).await?,
        keys: rows(connection, keys).await?,
        relatives: Vec::new(),
    };
    Ok(Catalog {
        routines: firsts(&rows(connection, routines.to_owned()).await?),
        tables: listing.into_tables(),
        search_path: vec![session.database.clone()],
        ..Catalog::default()
    })
}

fn listed(session: &Session, schemas: &[String]) -> Result<String> {
    match schemas {
        [] if session.database.is_empty() => {
            Err(Error::Fatal("the URL names no database; add one, as in mysql://HOST/shop".to_owned()))
        }
        [] => Ok(SQL.literal(&session.database)),
        schemas => Ok(schemas.iter().map(|schema| SQL.literal(schema)).collect::<Vec<_>>().join(", ")),
    }
}

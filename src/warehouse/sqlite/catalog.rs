//! SQLite's catalog.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rusqlite::{Connection, Params};

use crate::ids::digest;
use crate::sql::catalog::{Catalog, Table, TableName};
use crate::sql::dialect::Dialect;
use crate::warehouse::Result;
use crate::warehouse::introspect::{Listing, TextRow, firsts, text};

/// A digest of every definition in the file.
pub fn version(connection: &Connection) -> Result<String> {
    Ok(digest(firsts::<Vec<_>>(&rows(
        connection,
        "SELECT sql FROM sqlite_schema",
        [],
    )?)))
}

/// The shadow tables of a full-text index hold its text again, so they are left out.
const TABLES: &str = r"
    SELECT 'main', list.name, list.type, NULL, schema.sql
    FROM pragma_table_list AS list
    JOIN sqlite_schema AS schema ON schema.name = list.name AND schema.type IN ('table', 'view')
    WHERE list.schema = 'main' AND list.type <> 'shadow'
      AND list.name NOT LIKE 'sqlite\_%' ESCAPE '\'";

/// The last field is the column's place in the primary key, counting from 1.
const COLUMNS: &str = "
    SELECT 'main', ?1, name, type, NULL, NULL, iif(hidden IN (2, 3), ?2, NULL), NULL, NULL, pk
    FROM pragma_table_xinfo(?1) WHERE hidden <> 1 ORDER BY cid";

const UNIQUE_KEYS: &str = r#"
    SELECT 'main', ?1, list.name, info.name
    FROM pragma_index_list(?1) AS list, pragma_index_info(list.name) AS info
    WHERE list."unique" AND NOT list.partial AND list.origin <> 'pk'
    ORDER BY list.name, info.seqno"#;

const FOREIGN_KEYS: &str = r#"
    SELECT 'main', ?1, 'foreign ' || id, "from", 'main', key."table",
           coalesce("to", (SELECT name FROM pragma_table_info(key."table") WHERE pk = key.seq + 1))
    FROM pragma_foreign_key_list(?1) AS key
    ORDER BY 3, seq"#;

const INDEXED: &str = "
    SELECT 'main', ?1, coalesce(info.name, (SELECT sql FROM sqlite_schema WHERE name = list.name))
    FROM pragma_index_list(?1) AS list, pragma_index_info(list.name) AS info WHERE info.seqno = 0";

const TABLES_WITH_INDEXES: &str = "SELECT lower(tbl_name) FROM sqlite_schema WHERE type = 'index'";

/// The sizes are there only after ANALYZE.
const SIZES: &str = "SELECT tbl, max(CAST(stat AS INTEGER)) FROM sqlite_stat1 GROUP BY tbl";

pub fn read(connection: &Connection) -> Result<Catalog> {
    let mut columns = connection.prepare(COLUMNS)?;
    let mut unique_keys = connection.prepare(UNIQUE_KEYS)?;
    let mut foreign_keys = connection.prepare(FOREIGN_KEYS)?;
    let mut indexed = connection.prepare(INDEXED)?;
    let with_indexes: BTreeSet<String> = firsts(&rows(connection, TABLES_WITH_INDEXES, [])?);
    let mut listing = Listing::default();
    let mut virtual_definitions = HashMap::new();
    let mut with_collations = BTreeSet::new();
    for table in rows(connection, TABLES, [])? {
        let name = text(&table, 1);
        let definition = text(&table, 4);
        // A view over a dropped table, or a table of a module that is not built in, cannot be read.
        let Ok(found) = rows_of(&mut columns, [&name, &definition]) else {
            continue;
        };
        list_primary_key(&name, &found, &mut listing);
        listing.columns.extend(found);
        // SQLite compiles each pragma anew, so one that could find nothing is left out.
        if with_indexes.contains(&name.to_ascii_lowercase()) {
            listing
                .indexed
                .extend(rows_of(&mut indexed, [&name]).unwrap_or_default());
            listing
                .keys
                .extend(rows_of(&mut unique_keys, [&name]).unwrap_or_default());
        }
        if definition.to_ascii_lowercase().contains("references") {
            listing
                .keys
                .extend(rows_of(&mut foreign_keys, [&name]).unwrap_or_default());
        }
        if text(&table, 2) == "table" && definition.to_ascii_lowercase().contains("check") {
            let check = ["main", &name, &definition].map(|cell| Some(cell.to_owned()));
            listing.checks.push(check.into());
        }
        if definition.to_ascii_lowercase().contains("collate") {
            with_collations.insert(name.clone());
        }
        if text(&table, 2) == "virtual" {
            virtual_definitions.insert(name, definition);
        }
        listing.tables.push(table);
    }

    let sizes = rows(connection, SIZES, []).unwrap_or_default();
    let sizes: HashMap<String, String> = sizes
        .iter()
        .map(|row| (text(row, 0), text(row, 1)))
        .collect();
    let mut tables = listing.into_tables(Dialect::Sqlite);
    let names: Vec<TableName> = tables.iter().map(|table| table.name.clone()).collect();
    let by_lower_case: HashMap<String, &TableName> = names
        .iter()
        .map(|name| (name.table.to_ascii_lowercase(), name))
        .collect();
    for table in &mut tables {
        if let Some(definition) = virtual_definitions.get(&table.name.table) {
            table.shares_rows_with = sources_of_virtual(&table.name, definition, &names);
        }
        // A foreign key may spell its target in another letter case.
        for key in &mut table.foreign_keys {
            if let Some(&target) = by_lower_case.get(&key.target.table.to_ascii_lowercase()) {
                key.target = target.clone();
            }
        }
        table.estimated_rows = sizes
            .get(&table.name.table)
            .and_then(|size| size.parse().ok());
        narrow_generated(table);
        if with_collations.contains(&table.name.table) {
            note_collations(table, connection);
        }
    }
    Ok(Catalog {
        search_path: vec!["main".to_owned()],
        tables,
        // It has no stored functions, and no view can read another database.
        definitions: Some([].into()),
        ..Catalog::default()
    })
}

/// SQLite gives no collation for a view's columns.
fn note_collations(table: &mut Table, connection: &Connection) {
    for column in &mut table.columns {
        let metadata =
            connection.column_metadata(None, table.name.table.as_str(), column.name.as_str());
        let name = metadata.ok().and_then(|(_, collation, ..)| collation);
        let name = name.map(|name| name.to_string_lossy().to_lowercase());
        column.collation = name.filter(|name| name != "binary");
    }
}

/// Lists a table's primary key, and the two things that SQLite finds a row by with no other index.
fn list_primary_key(table: &str, columns: &[TextRow], listing: &mut Listing) {
    let row = |cells: &[&str]| -> TextRow {
        let cells = ["main", table].into_iter().chain(cells.iter().copied());
        cells.map(|cell| Some(cell.to_owned())).collect()
    };
    let mut key = BTreeMap::new();
    for column in columns {
        if let Ok(place @ 1..) = text(column, 9).parse::<u32>() {
            key.insert(place, text(column, 2));
        }
    }
    for name in key.values() {
        listing.keys.push(row(&["primary", name]));
    }
    listing
        .indexed
        .extend(key.get(&1).map(|first| row(&[first])));
    listing.indexed.push(row(&["rowid"]));
}

/// The tables that a virtual table's definition names. It counts itself, which marks it as a table
/// that may be searched as a whole.
fn sources_of_virtual(own: &TableName, definition: &str, names: &[TableName]) -> Vec<TableName> {
    let words = definition.split([',', '(', ')', '=', '\'', '"', '`', '[', ']']);
    let words: BTreeSet<String> = words.map(|word| word.trim().to_lowercase()).collect();
    let is_source = |name: &&TableName| *name == own || words.contains(&name.table.to_lowercase());
    names.iter().filter(is_source).cloned().collect()
}

/// SQLite gives a generated column's expression only within the whole CREATE TABLE. Where the
/// expression cannot be picked out, the whole text stands for it, which errs towards hiding.
fn narrow_generated(table: &mut Table) {
    use sqlparser::ast::Statement;
    for column in &mut table.columns {
        let Some(definition) = &column.generated_from else {
            continue;
        };
        let parsed = sqlparser::parser::Parser::parse_sql(Dialect::Sqlite.parser(), definition)
            .unwrap_or_default();
        if let [Statement::CreateTable(create)] = &parsed[..]
            && let Some(own) = create
                .columns
                .iter()
                .find(|declared| declared.name.value == column.name)
        {
            column.generated_from = Some(own.to_string());
        }
    }
}

/// Runs one of the bot's own queries, and gives its values as text.
pub fn rows(connection: &Connection, sql: &str, parameters: impl Params) -> Result<Vec<TextRow>> {
    rows_of(&mut connection.prepare(sql)?, parameters)
}

fn rows_of(
    statement: &mut rusqlite::Statement<'_>,
    parameters: impl Params,
) -> Result<Vec<TextRow>> {
    let width = statement.column_count();
    let rows = statement.query_map(parameters, |row| {
        (0..width)
            .map(|at| Ok(super::values::text(row.get_ref(at)?).map(|(text, _)| text)))
            .collect()
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

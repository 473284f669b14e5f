//! SQLite's catalog and plans.

use std::collections::{BTreeSet, HashMap};

use rusqlite::{Connection, Params};

use crate::catalog::{Catalog, Table, TableName};
use crate::ids::digest;
use crate::warehouse::introspect::{Listing, TextRow, firsts, text};
use crate::warehouse::{LARGE_TABLE_ROWS, Result};

pub fn version(connection: &Connection) -> Result<String> {
    Ok(digest(firsts::<Vec<_>>(&rows(connection, "SELECT sql FROM sqlite_schema", [])?)))
}

pub fn read(connection: &Connection) -> Result<Catalog> {
    // The shadow tables of a full-text index hold its text again, so they are left out.
    let tables = "SELECT 'main', list.name, list.type, NULL, schema.sql
                  FROM pragma_table_list AS list JOIN sqlite_schema AS schema ON schema.name = list.name AND schema.type IN ('table', 'view')
                  WHERE list.schema = 'main' AND list.type <> 'shadow' AND list.name NOT LIKE 'sqlite\\_%' ESCAPE '\\'";
    let columns = "SELECT 'main', ?1, name, type, NULL, NULL, iif(hidden IN (2, 3), ?2, NULL)
                   FROM pragma_table_xinfo(?1) WHERE hidden <> 1 ORDER BY cid";
    let keys = "SELECT 'main', ?1, 'primary', name, NULL, NULL, NULL, 0 AS kind, pk AS place FROM pragma_table_info(?1) WHERE pk > 0
                UNION ALL
                SELECT 'main', ?1, list.name, info.name, NULL, NULL, NULL, 1, info.seqno
                FROM pragma_index_list(?1) AS list, pragma_index_info(list.name) AS info
                WHERE list.\"unique\" AND NOT list.partial AND list.origin <> 'pk'
                UNION ALL
                SELECT 'main', ?1, 'foreign ' || id, \"from\", 'main',
                       coalesce((SELECT name FROM sqlite_schema WHERE name = key.\"table\" COLLATE NOCASE), key.\"table\"),
                       coalesce(\"to\", (SELECT name FROM pragma_table_info(key.\"table\") WHERE pk = key.seq + 1)), 2, seq
                FROM pragma_foreign_key_list(?1) AS key
                ORDER BY kind, 3, place";
    let mut listing = Listing::default();
    let mut definitions = HashMap::new();
    for table in rows(connection, tables, [])? {
        let (name, definition) = (text(&table, 1), text(&table, 4));
        // A view over a dropped table, or a table of a module that is not built in, cannot be read.
        let Ok(found) = rows(connection, columns, [&name, &definition]) else { continue };
        listing.columns.extend(found);
        listing.keys.extend(rows(connection, keys, [&name]).unwrap_or_default());
        definitions.insert(name, (text(&table, 2) == "virtual", definition));
        listing.tables.push(table);
    }
    let mut tables = listing.into_tables();
    let names: Vec<TableName> = tables.iter().map(|table| table.name.clone()).collect();
    for table in &mut tables {
        let (is_virtual, definition) = &definitions[&table.name.table];
        if *is_virtual {
            let words: BTreeSet<String> = definition
                .split([',', '(', ')', '=', '\'', '"', '`', '[', ']'])
                .map(|word| word.trim().to_lowercase())
                .collect();
            // It counts itself, which marks it as a table that may be searched as a whole.
            table.shares_rows_with = names
                .iter()
                .filter(|name| **name == table.name || words.contains(&name.table.to_lowercase()))
                .cloned()
                .collect();
        }
        narrow_generated(table);
    }
    Ok(Catalog { search_path: vec!["main".to_owned()], tables, ..Catalog::default() })
}

/// SQLite gives a generated column's expression only within the whole CREATE TABLE. Where the
/// expression cannot be picked out, the whole text stands for it, which errs towards hiding.
fn narrow_generated(table: &mut Table) {
    use sqlparser::ast::Statement;
    for column in &mut table.columns {
        let Some(definition) = &column.generated_from else { continue };
        let parsed = sqlparser::parser::Parser::parse_sql(crate::dialect::Dialect::Sqlite.parser(), definition)
            .unwrap_or_default();
        if let [Statement::CreateTable(create)] = &parsed[..]
            && let Some(own) = create.columns.iter().find(|declared| declared.name.value == column.name)
        {
            column.generated_from = Some(own.to_string());
        }
    }
}

/// The name and size of each large table, by the root pages of the table and its indexes. Sizes
/// are known only after `ANALYZE`.
pub fn large_tables(connection: &Connection) -> HashMap<String, (String, u64)> {
    let sql = "SELECT rootpage, tbl_name, max(CAST(stat AS INTEGER)) AS size FROM sqlite_schema JOIN sqlite_stat1 ON tbl = tbl_name
               GROUP BY rootpage HAVING size >= ?1";
    let large = rows(connection, sql, [LARGE_TABLE_ROWS as i64]).unwrap_or_default();
    large.iter().map(|row| (text(row, 0), (text(row, 1), text(row, 2).parse().unwrap_or_default()))).collect()
}

/// Reads the compiled program: a cursor that is rewound, or counted, visits every row.
pub fn full_scans(
    connection: &Connection,
    sql: &str,
    large: &HashMap<String, (String, u64)>,
) -> Result<Vec<(String, u64)>> {
    const READS_ON: [&str; 11] =
        ["Eq", "Ne", "Lt", "Le", "Gt", "Ge", "IfNot", "AggStep", "SorterInsert", "IdxInsert", "Count"];
    if large.is_empty() {
        return Ok(Vec::new());
    }
    let program = rows(connection, &format!("EXPLAIN {sql}"), [])?;
    // With nothing to filter, sort or add up, the limit ends the scan early.
    if !program.iter().any(|step| READS_ON.contains(&text(step, 1).as_str())) {
        return Ok(Vec::new());
    }
    let is_scanned = |cursor: String| {
        program
            .iter()
            .any(|step| ["Rewind", "Last", "Count"].contains(&text(step, 1).as_str()) && text(step, 2) == cursor)
    };
    let opened = program.iter().filter(|step| text(step, 1) == "OpenRead" && is_scanned(text(step, 2)));
    Ok(opened.filter_map(|step| large.get(&text(step, 3)).cloned()).collect::<BTreeSet<_>>().into_iter().collect())
}

pub fn rows(connection: &Connection, sql: &str, parameters: impl Params) -> Result<Vec<TextRow>> {
    let mut statement = connection.prepare(sql)?;
    let width = statement.column_count();
    let rows = statement.query_map(parameters, |row| {
        (0..width).map(|at| Ok(super::values::text(row.get_ref(at)?).map(|(text, _)| text))).collect()
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

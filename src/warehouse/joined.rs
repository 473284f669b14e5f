//! One query on both a database and an attached file. The file's cells go into the statement.
//!
//! Invariant: no cell reaches the database before approval, and none is stored with a query. A query
//! keeps a digest of them, and its statement is written anew from the file each time it is needed.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{Database, Result, Schema, WarehouseError};
use crate::job::query::{Query, SentTable};
use crate::render::{bytes, count};
use crate::sql::catalog::{Column, Table, TableName};
use crate::sql::dialect::Dialect;
use crate::sql::guard::CheckedSql;
use crate::sql::inline::{self, CellType, MAX_BYTES, MAX_ROWS};
use crate::system::runtime::offload;

/// How many of a table's first columns are tried as its key.
const KEY_COLUMNS: usize = 20;

/// An attached file, as a database of this dialect would be sent it.
#[derive(Clone, Copy)]
pub struct JoinedFile<'a> {
    pub file: &'a Database,
    pub dialect: Dialect,
}

impl<'a> JoinedFile<'a> {
    pub fn new(file: &'a Database, database: &Database) -> Self {
        let dialect = database.dialect();
        Self { file, dialect }
    }

    /// The file's tables, with the database's types.
    ///
    /// # Errors
    /// Fails when DuckDB does.
    pub async fn tables(self) -> Result<&'a [Table]> {
        let describe = async || {
            let schema = self.file.schema().await?;
            let mut tables =
                Vec::from_iter(schema.visible.tables.iter().map(|own| self.convert(own)));
            for (table, column) in self.keys(&schema.visible.tables).await? {
                let key = vec![tables[table].columns[column].name.clone()];
                tables[table].unique_keys.push(key);
            }
            Ok::<_, WarehouseError>(tables)
        };
        Ok(self.file.joinable_tables.get_or_try_init(describe).await?)
    }

    /// The database's schema, with those tables beside its own.
    ///
    /// # Errors
    /// Fails when DuckDB does.
    pub async fn beside(self, schema: Arc<Schema>) -> Result<Arc<Schema>> {
        let tables = self.tables().await?.to_vec();
        Ok(Arc::new(offload(move || schema.with_file(&tables)).await))
    }

    /// What a query would send. `schema` is one from [`Self::beside`].
    ///
    /// # Errors
    /// Says why it cannot be sent, as when a table is too large.
    pub async fn sent_by(self, sql: &CheckedSql, schema: &Schema) -> Result<Vec<SentTable>> {
        let mut ctes = Vec::new();
        let mut sent = Vec::new();
        for table in schema.guard.attached_reads(sql) {
            let columns = Vec::from_iter(table.columns.into_iter().map(|own| own.name));
            let (cte, description) = self.write(&table.name.table, &columns).await?;
            ctes.push(cte);
            sent.push(description);
        }
        let limit = inline::max_statement_bytes(self.dialect);
        if inline::with_ctes(&ctes, sql.text()).len() > limit {
            return Err(WarehouseError::Fatal(format!(
                "with the file's cells, the statement is longer than the {} that {} takes; use \
                 fewer of its columns, or attach fewer rows",
                bytes(limit as u64),
                self.dialect
            )));
        }
        Ok(sent)
    }

    /// The whole text that runs for a query.
    ///
    /// # Errors
    /// Fails unless the file gives the very cells that the query was proposed with.
    pub async fn statement(self, query: &Query) -> Result<String> {
        let mut ctes = Vec::new();
        for proposed in query.sent_tables() {
            let (cte, now) = self.write(&proposed.name, &proposed.columns).await?;
            if now != *proposed {
                let reason =
                    "the file no longer reads as it did when the card was posted; ask again";
                return Err(WarehouseError::Fatal(reason.to_owned()));
            }
            ctes.push(cte);
        }
        Ok(inline::with_ctes(&ctes, query.sql.text()))
    }

    /// The CTE for some columns of a table, and what a card says of it.
    async fn write(self, name: &str, columns: &[String]) -> Result<(String, SentTable)> {
        let schema = self.file.schema().await?;
        let mut tables = schema.visible.tables.iter();
        let gone = || {
            WarehouseError::Fatal(format!(
                "the file no longer has the table {name}; ask again"
            ))
        };
        let mut table = tables
            .find(|own| own.name.table.eq_ignore_ascii_case(name))
            .ok_or_else(gone)?
            .clone();
        table.columns.retain(|own| columns.contains(&own.name));
        let rows = self.cells(&table).await?;
        let cte = inline::cte(self.dialect, &self.convert(&table), &rows);
        let description = SentTable {
            name: name.to_owned(),
            columns: Vec::from_iter(table.columns.into_iter().map(|own| own.name)),
            rows: rows.len() as u64,
            bytes: cte.len() as u64,
            sha256: hex::encode(Sha256::digest(&cte)),
        };
        Ok((cte, description))
    }

    /// The text of each cell of one of the file's own tables.
    async fn cells(self, table: &Table) -> Result<Vec<Vec<Option<String>>>> {
        let name = &table.name.table;
        let types = Vec::from_iter(
            table
                .columns
                .iter()
                .map(|own| CellType::of_duckdb(&own.data_type)),
        );
        let columns = || table.columns.iter().zip(&types);
        let mut texts =
            Vec::from_iter(columns().map(|(own, kind)| kind.text_for(self.dialect, &own.name)));
        texts.push("NULL".to_owned());
        let texts = Vec::from_iter(
            (0..)
                .zip(texts)
                .map(|(at, text)| format!("{text} AS \"{at}\"")),
        );
        let sql = format!(
            "SELECT {} FROM {}",
            texts.join(", "),
            Dialect::Duckdb.quote(name)
        );
        // A result's own size counts more for each cell than its text.
        let mut read = self.file.read_own(&sql, MAX_ROWS, MAX_BYTES * 64).await?;
        read.rows
            .iter_mut()
            .for_each(|row| row.truncate(types.len()));
        if read.cut.is_some() || read.bytes() + read.rows.len() * types.len() > MAX_BYTES {
            let size = match table.estimated_rows.filter(|rows| *rows > MAX_ROWS) {
                Some(rows) => count(rows, "row"),
                None => "too much in the columns that the query uses".to_owned(),
            };
            return Err(WarehouseError::Fatal(format!(
                "{name} has {size}, and only a table of up to {} and {} KiB can be joined to the \
                 database. Ask about the file alone, or attach a shorter one",
                count(MAX_ROWS, "row"),
                MAX_BYTES >> 10
            )));
        }
        for (place, (column, kind)) in columns().enumerate() {
            let is_lost =
                |cell: Option<&str>| cell.is_some_and(|own| kind.is_lost_in(self.dialect, own));
            if let Some(row) = read.column(place).position(is_lost) {
                return Err(WarehouseError::Fatal(format!(
                    "row {} of {name} has a value of {} that {} cannot be given exactly; correct it \
                     in the file, or leave that column out",
                    row + 1,
                    column.name,
                    self.dialect
                )));
            }
        }
        Ok(read.rows)
    }

    /// The places of the small tables' columns in which no two cells are equal, whatever an engine
    /// makes of letter case and accents. A card can then tell which joins repeat rows.
    async fn keys(self, tables: &[Table]) -> Result<Vec<(usize, usize)>> {
        let mut selects = Vec::new();
        for (at, table) in tables
            .iter()
            .enumerate()
            .filter(|(_, own)| is_joinable(own))
        {
            let test = |(place, column): (usize, &Column)| {
                let text = format!("CAST({} AS VARCHAR)", Dialect::Duckdb.quote(&column.name));
                format!(
                    "CASE count(DISTINCT strip_accents(lower(trim({text})))) WHEN count(*) THEN {place} END"
                )
            };
            let tests =
                Vec::from_iter(table.columns.iter().take(KEY_COLUMNS).enumerate().map(test));
            let name = Dialect::Duckdb.quote(&table.name.table);
            selects.push(format!(
                "SELECT {at}, unnest([{}]) FROM {name}",
                tests.join(", ")
            ));
        }
        if selects.is_empty() {
            return Ok(Vec::new());
        }
        let read = self
            .file
            .read_own(&selects.join(" UNION ALL "), u64::MAX, MAX_BYTES)
            .await?;
        let place = |cell: &Option<String>| cell.as_ref()?.parse().ok();
        Ok(read
            .rows
            .iter()
            .filter_map(|row| place(&row[0]).zip(place(&row[1])))
            .collect())
    }

    fn convert(self, table: &Table) -> Table {
        let convert_column = |column: &Column| {
            let kind = CellType::of_duckdb(&column.data_type);
            let change = kind.change_in(self.dialect);
            let caveat =
                change.map(|change| format!("The database gets {} {change}.", column.name));
            // Months' names lose their order with their type.
            let was_ordered = column.data_type.starts_with("ENUM");
            let remark =
                change.or(was_ordered.then_some("sorts as words do, so order it by a CASE"));
            Column {
                name: column.name.clone(),
                data_type: kind.name(self.dialect),
                comment: remark.map(str::to_owned),
                sorts_as_words: column.sorts_as_words || was_ordered,
                caveats: column.caveats.iter().cloned().chain(caveat).collect(),
                ..Column::default()
            }
        };
        Table {
            name: TableName::attached(&self.dialect.fold(&table.name.table)),
            columns: table.columns.iter().map(convert_column).collect(),
            estimated_rows: table.estimated_rows,
            ..Table::default()
        }
    }
}

/// Whether a file's table has few enough rows to be joined to the database.
pub fn is_joinable(table: &Table) -> bool {
    table.estimated_rows.is_none_or(|rows| rows <= MAX_ROWS)
}

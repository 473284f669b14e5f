//! The SQL that loads data files into a new DuckDB file.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use regex::regex;

use super::parts::ParquetParts;
use super::scratch::ScratchFolder;
use crate::datafile::{Ambiguity, FileColumn, FileTable};
use crate::render::{self, line};
use crate::sql::catalog::{ColumnName, TableName};
use crate::sql::dialect::Dialect;

pub struct LoadScript<'a> {
    pub folder: &'a ScratchFolder,
    tables: Vec<String>,
    pub sql: String,
    pub findings: Findings,
}

/// What was learnt of the files, beyond what DuckDB's catalog holds.
#[derive(Default)]
pub struct Findings {
    /// A sentence on each sheet that is left out.
    pub left_out: Vec<String>,
    /// The question whose answer would let one of those be read.
    pub ambiguity: Option<Ambiguity>,
    pub caveats: Vec<(ColumnName, Vec<String>)>,
    pub sorted_as_words: Vec<ColumnName>,
}

impl<'a> LoadScript<'a> {
    pub fn new(folder: &'a ScratchFolder) -> Self {
        Self {
            folder,
            tables: Vec::new(),
            sql: String::new(),
            findings: Findings::default(),
        }
    }

    /// Writes a clean copy of the table into the folder.
    pub fn add_table(&mut self, stem: &str, table: &FileTable) -> Result<()> {
        let name = match &table.sheet {
            Some(sheet) => table_name(&format!("{stem}_{sheet}")),
            None => table_name(stem),
        };
        let quoted = self.claim(&name)?;
        let clean = self.folder.join(format!("{}.csv", self.tables.len()));
        table.write_rows(File::create(&clean)?)?;
        let column =
            |own: &FileColumn| format!("{} {}", Dialect::Duckdb.quote(&own.name), own.sql_type());
        let columns = Vec::from_iter(table.columns.iter().map(column)).join(", ");
        // Its parallel reader has to guess where a row starts, and fails on a long cell of many lines.
        self.sql += &format!(
            "CREATE TABLE {quoted} ({columns});\n\
             COPY {quoted} FROM {} (FORMAT csv, AUTO_DETECT false, HEADER false, DELIMITER ',', \
             QUOTE '\"', ESCAPE '\"', NEW_LINE '\\n', MAX_LINE_SIZE 16000000, PARALLEL false);\n\
             COMMENT ON TABLE {quoted} IS {};\n",
            exactly(&clean),
            Dialect::Duckdb.literal(&table.notes.join(" "))
        );
        for own in &table.columns {
            let column = ColumnName {
                table: name.clone(),
                column: own.name.clone(),
            };
            if own.sorts_as_words {
                self.findings.sorted_as_words.push(column.clone());
            }
            if !own.caveats.is_empty() {
                self.findings.caveats.push((column, own.caveats.clone()));
            }
        }
        Ok(())
    }

    /// `max_bytes` is the limit on what the parts unpack to, if there is one.
    pub fn add_parquet(
        &mut self,
        stem: &str,
        parts: &ParquetParts,
        max_bytes: Option<u64>,
    ) -> Result<()> {
        let quoted = self.claim(&table_name(stem))?;
        let paths = Vec::from_iter(parts.paths.iter().map(|path| exactly(path))).join(", ");
        if let Some(limit) = max_bytes {
            // Runs of one value, and one long text in many rows, take next to no room in the file.
            let refusal = format!(
                "error('it unpacks to more than the limit of {}')",
                render::bytes(limit)
            );
            self.sql += &format!(
                "SELECT {refusal} FROM parquet_metadata([{paths}]) \
                 HAVING sum(greatest(total_uncompressed_size, 8 * num_values)) > {limit};\n\
                 SELECT {refusal} FROM (SELECT sum(strlen(COLUMNS(*)::VARCHAR)) \
                 FROM read_parquet([{paths}])) WHERE list_sum(list_value(*COLUMNS(*))) > {limit};\n"
            );
        }
        self.sql += &format!(
            "CREATE TABLE {quoted} AS FROM read_parquet([{paths}], union_by_name = true, \
             hive_partitioning = {});\n",
            parts.is_partitioned
        );
        Ok(())
    }

    /// Reserves a table's name, and returns it in quotes. Fails if another file has taken it.
    fn claim(&mut self, TableName { table: name, .. }: &TableName) -> Result<String> {
        ensure!(
            self.tables
                .iter()
                .all(|taken| !taken.eq_ignore_ascii_case(name)),
            "another file gives a table the name {name} too; rename one of them"
        );
        self.tables.push(name.clone());
        Ok(Dialect::Duckdb.quote(name))
    }
}

/// A name with a dot or a slash would pass for that of a file.
pub fn table_name(stem: &str) -> TableName {
    TableName::new("main", line(stem, 100).replace(['.', '/', '\\'], "_"))
}

/// A path as a SQL string, escaped so that DuckDB does not read it as a glob.
fn exactly(path: &Path) -> String {
    let path = path.to_string_lossy();
    Dialect::Duckdb.literal(&regex!(r"[*?\[]").replace_all(&path, "[$0]"))
}

//! What a database holds: tables, columns and keys, and never a row.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The level above schemas: a PostgreSQL or SQL Server database, or a BigQuery project.
    pub name: Option<String>,
    /// Where the session looks for an unqualified table, in order.
    pub search_path: Vec<String>,
    /// The tables and views of the allowed schemas.
    pub tables: Vec<Table>,
    /// Lower-case names of user-defined functions that an unqualified call could reach.
    pub routines: BTreeSet<String>,
    /// PostgreSQL's own functions of one argument, which it also calls when it reads `value.name`.
    pub builtins: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub name: TableName,
    pub kind: TableKind,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    /// Sets of columns that identify a row. The primary key, if any, comes first.
    pub unique_keys: Vec<Vec<String>>,
    pub foreign_keys: Vec<ForeignKey>,
    /// Tables whose rows can be read through this one: its partitions, parents or content table.
    pub shares_rows_with: Vec<TableName>,
    /// Set by policy, never by an engine.
    pub hidden: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TableKind {
    #[default]
    Table,
    /// Left out of prompts: a partition, or a table that the login may not read.
    Unlisted,
    /// `definition` is absent when the login may not read it.
    View { definition: Option<String> },
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    pub data_type: String,
    pub comment: Option<String>,
    /// The labels of an enum type.
    pub labels: Vec<String>,
    /// SQL text that holds the expression of a generated column.
    pub generated_from: Option<String>,
    /// Set by the guard's policy, never by an engine.
    pub hidden: bool,
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub target: TableName,
    pub target_columns: Vec<String>,
}

impl Catalog {
    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == *name)
    }

    /// The table's name as a query must spell it.
    pub fn spell(&self, name: &TableName, dialect: Dialect) -> String {
        if self.search_path.first() == Some(&name.schema) {
            return dialect.spell(&name.table);
        }
        format!("{}.{}", dialect.spell(&name.schema), dialect.spell(&name.table))
    }

    /// The table's name for a person to read.
    pub fn label(&self, name: &TableName) -> String {
        if self.search_path.first() == Some(&name.schema) {
            return name.table.clone();
        }
        format!("{}.{}", name.schema, name.table)
    }
}

impl Table {
    pub fn column(&self, name: &str) -> Option<&Column> {
        let mut columns = self.columns.iter();
        columns.clone().find(|c| c.name == name).or_else(|| columns.find(|c| c.name.eq_ignore_ascii_case(name)))
    }

    pub fn has_hidden_columns(&self) -> bool {
        self.columns.iter().any(|column| column.hidden)
    }
}

impl TableName {
    pub fn new(schema: impl Into<String>, table: impl Into<String>) -> Self {
        Self { schema: schema.into(), table: table.into() }
    }
}

impl Column {
    /// Whether the declared type holds words. SQLite columns may have no type, and then can.
    pub fn is_text(&self) -> bool {
        let data_type = self.data_type.to_lowercase();
        data_type.is_empty() || ["char", "text", "string", "clob"].iter().any(|word| data_type.contains(word))
    }
}

/// A dotted name from the configuration, such as `orders.status` or `*.email`.
///
/// It matches the end of a full name, in any letter case. `*` stands for any text within one part.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches_table(&self, name: &TableName) -> bool {
        self.matches(&[&name.schema, &name.table])
    }

    pub fn matches_column(&self, table: &TableName, column: &str) -> bool {
        self.matches(&[&table.schema, &table.table, column])
    }

    fn matches(&self, name: &[&str]) -> bool {
        let pattern = self.0.trim().to_lowercase();
        let parts: Vec<&str> = pattern.split('.').map(|part| part.trim_matches(['"', '`'])).collect();
        let by_part = parts.len() <= name.len()
            && parts.iter().rev().zip(name.iter().rev()).all(|(part, name)| glob(part, &name.to_lowercase()));
        // A name may hold a dot of its own.
        let whole = || (0..name.len()).any(|from| name[from..].join(".").to_lowercase() == pattern);
        by_part || (name.iter().any(|part| part.contains('.')) && whole())
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == text };
    let Some(tail) = text.strip_prefix(prefix) else { return false };
    rest.is_empty() || tail.char_indices().any(|(at, _)| glob(rest, &tail[at..])) || glob(rest, "")
}

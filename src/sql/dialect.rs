//! The SQL dialects, and how each one spells names and strings.

use std::collections::HashSet;
use std::sync::LazyLock;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use sqlparser::dialect as parsers;
use sqlparser::keywords::ALL_KEYWORDS;
use strum::Display;

use super::extended::{CLICKHOUSE, DUCKDB, SNOWFLAKE};
use super::trino::TrinoDialect;

/// The SQL of one engine. `Tsql` is SQL Server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[strum(to_string = "SQLite")]
    Sqlite,
    #[strum(to_string = "PostgreSQL")]
    Postgres,
    #[strum(to_string = "MySQL")]
    Mysql,
    #[strum(to_string = "SQL Server")]
    Tsql,
    #[strum(to_string = "BigQuery")]
    Bigquery,
    #[strum(to_string = "DuckDB")]
    Duckdb,
    #[strum(to_string = "ClickHouse")]
    Clickhouse,
    Trino,
    Snowflake,
}

impl Dialect {
    /// The dialect that sqlparser should read it as.
    pub fn parser(self) -> &'static dyn parsers::Dialect {
        match self {
            Self::Sqlite => &parsers::SQLiteDialect {},
            Self::Postgres => &parsers::PostgreSqlDialect {},
            Self::Mysql => &parsers::MySqlDialect {},
            Self::Tsql => &parsers::MsSqlDialect {},
            Self::Bigquery => &parsers::BigQueryDialect {},
            Self::Duckdb => &*DUCKDB,
            Self::Clickhouse => &*CLICKHOUSE,
            Self::Trino => &TrinoDialect,
            Self::Snowflake => &*SNOWFLAKE,
        }
    }

    /// A name in quotes, whatever it holds.
    pub fn quote(self, name: &str) -> String {
        match self {
            Self::Sqlite | Self::Postgres | Self::Duckdb | Self::Trino | Self::Snowflake => {
                format!("\"{}\"", name.replace('"', "\"\""))
            }
            Self::Mysql => format!("`{}`", name.replace('`', "``")),
            Self::Tsql => format!("[{}]", name.replace(']', "]]")),
            Self::Bigquery | Self::Clickhouse => {
                format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
            }
        }
    }

    /// What the engine makes of a name that is not in quotes.
    pub fn fold(self, name: &str) -> String {
        match self {
            Self::Postgres => name.to_ascii_lowercase(),
            Self::Snowflake => name.to_ascii_uppercase(),
            _ => name.to_owned(),
        }
    }

    /// A name as a query must spell it: in quotes only where the engine needs them.
    pub fn spell(self, name: &str) -> String {
        let keeps_case = self.fold(name) == name;
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && name.starts_with(|c: char| !c.is_ascii_digit());
        if is_word && keeps_case && !may_be_reserved(name) {
            name.to_owned()
        } else {
            self.quote(name)
        }
    }

    /// The names that lead to a schema. In a catalog of Trino's or Snowflake's, one outside the
    /// session's own database is kept as `database.schema`.
    pub fn schema_path(self, schema: &str) -> Vec<&str> {
        match self {
            Self::Trino | Self::Snowflake => schema.splitn(2, '.').collect(),
            _ => vec![schema],
        }
    }

    /// String literals with commas between them, as `IN (…)` takes them.
    pub fn literals(self, texts: &[String]) -> String {
        Vec::from_iter(texts.iter().map(|text| self.literal(text))).join(", ")
    }

    /// A string literal that holds exactly `text`.
    pub fn literal(self, text: &str) -> String {
        match self {
            Self::Sqlite | Self::Postgres | Self::Duckdb | Self::Trino => {
                format!("'{}'", text.replace('\'', "''"))
            }
            Self::Tsql => format!("N'{}'", text.replace('\'', "''")),
            Self::Mysql | Self::Clickhouse | Self::Snowflake => {
                format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
            }
            Self::Bigquery => {
                format!(
                    "'{}'",
                    text.replace('\\', "\\\\")
                        .replace('\'', "\\'")
                        .replace('\n', "\\n")
                        .replace('\r', "\\r")
                )
            }
        }
    }
}

/// Needless quotes are harmless but noisy, so the keywords that are everyday column names, and
/// that no engine reserves, go without.
fn may_be_reserved(name: &str) -> bool {
    const NEVER_RESERVED: [&str; 24] = [
        "CATEGORY",
        "COMMENT",
        "DATA",
        "DATE",
        "DAY",
        "DESCRIPTION",
        "ID",
        "LANGUAGE",
        "LENGTH",
        "LEVEL",
        "LOCATION",
        "MONTH",
        "NAME",
        "NUMBER",
        "OWNER",
        "REGION",
        "RESULT",
        "ROLE",
        "SOURCE",
        "STATUS",
        "TYPE",
        "URL",
        "VALUE",
        "YEAR",
    ];
    let name = name.to_ascii_uppercase();
    static KEYWORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| ALL_KEYWORDS.iter().copied().collect());
    KEYWORDS.contains(name.as_str()) && !NEVER_RESERVED.contains(&name.as_str())
}

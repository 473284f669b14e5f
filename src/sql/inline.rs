//! Writes a small table into a statement, as a CTE of literals.
//!
//! Invariant: each cell is a string literal or NULL, whatever it holds. Its type comes from a cast
//! outside the list, so no cell's text is ever read as SQL.

use regex::regex;

use super::catalog::Table;
use super::dialect::Dialect;

pub const MAX_ROWS: u64 = 1000;
/// Of the cells that are written, with one more byte for each.
pub const MAX_BYTES: usize = 256 << 10;
/// Trino and ClickHouse give a quotient or an average only as many places as its decimals have.
const PLACES_FOR_QUOTIENTS: u8 = 6;
/// How many digits a float is sure to keep.
const FLOAT_DIGITS: usize = 15;

/// The types that a file's column can have in any engine.
#[derive(Clone, Copy, PartialEq)]
pub enum CellType {
    Text,
    Boolean,
    Whole,
    /// With so many decimal places.
    Decimal(u8),
    Float,
    Date,
    Timestamp,
    Instant,
    TimeOfDay,
    /// Few engines have such a type, so it becomes a number of seconds.
    Duration,
}

impl CellType {
    /// Whatever has no like in other engines, such as a list, becomes text.
    pub fn of_duckdb(name: &str) -> Self {
        let decimal = regex!(r"^DECIMAL\([0-9]+, ?([0-9]+)\)$").captures(name);
        match name {
            "BOOLEAN" => Self::Boolean,
            "TINYINT" | "SMALLINT" | "INTEGER" | "BIGINT" | "UTINYINT" | "USMALLINT"
            | "UINTEGER" => Self::Whole,
            "UBIGINT" | "HUGEINT" => Self::Decimal(0),
            "FLOAT" | "DOUBLE" => Self::Float,
            "DATE" => Self::Date,
            "TIMESTAMP" | "TIMESTAMP_S" | "TIMESTAMP_MS" | "TIMESTAMP_NS" => Self::Timestamp,
            "TIMESTAMP WITH TIME ZONE" => Self::Instant,
            "TIME" => Self::TimeOfDay,
            "INTERVAL" => Self::Duration,
            _ => match decimal.and_then(|found| found[1].parse().ok()) {
                // MySQL has no more places than this.
                Some(places @ ..=30) => Self::Decimal(places),
                Some(_) => Self::Float,
                None => Self::Text,
            },
        }
    }

    /// The type's name, as a cast takes it.
    pub fn name(self, dialect: Dialect) -> String {
        let [text, boolean, whole, float, date, timestamp, instant, time] = match dialect {
            Dialect::Sqlite => [
                "TEXT", "INTEGER", "INTEGER", "REAL", "TEXT", "TEXT", "TEXT", "TEXT",
            ],
            Dialect::Postgres => [
                "text",
                "boolean",
                "bigint",
                "float8",
                "date",
                "timestamp",
                "timestamptz",
                "time",
            ],
            Dialect::Mysql => [
                "CHAR",
                "SIGNED",
                "SIGNED",
                "DOUBLE",
                "DATE",
                "DATETIME(6)",
                "DATETIME(6)",
                "TIME(6)",
            ],
            Dialect::Tsql => [
                "nvarchar(max)",
                "bit",
                "bigint",
                "float",
                "date",
                "datetime2",
                "datetimeoffset",
                "time",
            ],
            Dialect::Bigquery => [
                "STRING",
                "BOOL",
                "INT64",
                "FLOAT64",
                "DATE",
                "DATETIME",
                "TIMESTAMP",
                "TIME",
            ],
            Dialect::Duckdb => [
                "VARCHAR",
                "BOOLEAN",
                "BIGINT",
                "DOUBLE",
                "DATE",
                "TIMESTAMP",
                "TIMESTAMPTZ",
                "TIME",
            ],
            Dialect::Clickhouse => [
                "String",
                "Bool",
                "Int64",
                "Float64",
                "Date32",
                "DateTime64(6)",
                "DateTime64(6, 'UTC')",
                "String",
            ],
            Dialect::Trino => [
                "varchar",
                "boolean",
                "bigint",
                "double",
                "date",
                "timestamp(6)",
                "timestamp(6) with time zone",
                "time(6)",
            ],
            Dialect::Snowflake => [
                "VARCHAR",
                "BOOLEAN",
                "BIGINT",
                "DOUBLE",
                "DATE",
                "TIMESTAMP_NTZ",
                "TIMESTAMP_TZ",
                "TIME",
            ],
        };
        let decimal;
        let name = match self {
            Self::Text => text,
            Self::Boolean => boolean,
            Self::Whole => whole,
            Self::Float | Self::Duration => float,
            Self::Date => date,
            Self::Timestamp => timestamp,
            Self::Instant => instant,
            Self::TimeOfDay => time,
            Self::Decimal(places) => match (dialect, places) {
                (Dialect::Sqlite, 0) | (Dialect::Bigquery, ..=9) => "NUMERIC",
                (Dialect::Sqlite, _) => "REAL",
                (Dialect::Bigquery, _) => "BIGNUMERIC",
                (Dialect::Trino | Dialect::Clickhouse, 1..PLACES_FOR_QUOTIENTS) => {
                    return Self::Decimal(PLACES_FOR_QUOTIENTS).name(dialect);
                }
                _ => {
                    decimal = format!("Decimal(38, {places})");
                    &decimal
                }
            },
        };
        match dialect {
            Dialect::Clickhouse => format!("Nullable({name})"),
            _ => name.to_owned(),
        }
    }

    /// DuckDB's SQL for the text of a column's cells, in a form that `dialect` casts exactly.
    pub fn text_for(self, dialect: Dialect, column: &str) -> String {
        let column = Dialect::Duckdb.quote(column);
        let in_utc = format!("CAST(timezone('UTC', {column}) AS VARCHAR)");
        match (self, dialect) {
            (Self::Boolean, Dialect::Sqlite | Dialect::Mysql) => {
                format!("CAST(CAST({column} AS INTEGER) AS VARCHAR)")
            }
            (Self::Instant, Dialect::Sqlite | Dialect::Mysql | Dialect::Clickhouse) => in_utc,
            (Self::Instant, _) => format!("{in_utc} || '+00:00'"),
            (Self::Timestamp, _) => format!("CAST(CAST({column} AS TIMESTAMP) AS VARCHAR)"),
            (Self::Duration, _) => format!("CAST(epoch({column}) AS VARCHAR)"),
            (Self::Float, _) => format!("CAST(CAST({column} AS DOUBLE) AS VARCHAR)"),
            _ => format!("CAST({column} AS VARCHAR)"),
        }
    }

    /// What a column of this type has become in `dialect`, if that is not plain from its type there.
    pub fn change_in(self, dialect: Dialect) -> Option<&'static str> {
        match (self, dialect) {
            (Self::Duration, _) => Some("in seconds"),
            (Self::Instant, Dialect::Sqlite | Dialect::Mysql) => Some("in UTC"),
            _ => None,
        }
    }

    /// Whether `dialect` would read the text as another value, or could not be given it.
    pub fn is_lost_in(self, dialect: Dialect, text: &str) -> bool {
        let year = || text.get(..4).and_then(|year| year.parse::<u16>().ok());
        match (self, dialect) {
            // A backslash at the end of a line joins it to the next, even within a string.
            (Self::Text, Dialect::Tsql) if text.contains("\\\n") || text.contains("\\\r") => true,
            (Self::Text, _) => text.contains('\0'),
            (Self::Decimal(0), Dialect::Sqlite) => text.parse::<i64>().is_err(),
            (Self::Decimal(_), Dialect::Sqlite) => {
                let digits = text.trim_matches(['-', '0', '.']).replace('.', "");
                digits.len() > FLOAT_DIGITS
            }
            (Self::Float, _) => !text.parse().is_ok_and(f64::is_finite),
            (Self::Date | Self::Timestamp | Self::Instant, Dialect::Clickhouse) => {
                !matches!(year(), Some(1900..2300))
            }
            (Self::Date | Self::Timestamp | Self::Instant, _) => {
                year().is_none() || text.contains("BC")
            }
            _ => false,
        }
    }
}

/// The longest statement that the engine takes, as it is usually set up.
pub fn max_statement_bytes(dialect: Dialect) -> usize {
    match dialect {
        Dialect::Clickhouse => 256 << 10,
        _ => 1_000_000,
    }
}

/// A CTE with the table's name and columns, whose `data_type` is a [`CellType::name`]. Each row has
/// a cell for each column.
pub fn cte(dialect: Dialect, table: &Table, rows: &[Vec<Option<String>>]) -> String {
    // A query may need only the number of rows, and a list of values can be neither narrow nor empty.
    let width = table.columns.len().max(1);
    let filter = if rows.is_empty() { " WHERE 1 = 0" } else { "" };
    let text_type = CellType::Text.name(dialect);
    let typed_null = format!("CAST(NULL AS {text_type})");
    let literal = |row: usize, place: usize| match rows.get(row).and_then(|cells| cells.get(place))
    {
        Some(Some(text)) => dialect.literal(text),
        _ if row == 0 => typed_null.clone(),
        _ => "NULL".to_owned(),
    };
    let list = |item: &dyn Fn(usize) -> String| Vec::from_iter((0..width).map(item)).join(", ");
    let rows_as = |before: &str, after: &str| {
        let row = |row| format!("{before}{}{after}", list(&|place| literal(row, place)));
        Vec::from_iter((0..rows.len().max(1)).map(row))
    };
    let name = |place: usize| format!("column{}", place + 1);
    let typed_names = list(&|place| format!("{} {text_type}", name(place)));
    let tuples = || rows_as("(", ")").join(",\n");
    let source = match dialect {
        Dialect::Sqlite => format!("(VALUES\n{}\n) AS cells", tuples()),
        Dialect::Postgres
        | Dialect::Duckdb
        | Dialect::Tsql
        | Dialect::Trino
        | Dialect::Snowflake => {
            format!("(VALUES\n{}\n) AS cells ({})", tuples(), list(&name))
        }
        // MySQL and MariaDB have no form of VALUES in common.
        Dialect::Mysql => {
            let mut selects = rows_as("SELECT ", "");
            let named = list(&|place| format!("{} AS {}", literal(0, place), name(place)));
            selects[0] = format!("SELECT {named}");
            format!("(\n{}\n) AS cells", selects.join("\nUNION ALL "))
        }
        Dialect::Clickhouse => format!("values('{typed_names}',\n{}\n) AS cells", tuples()),
        Dialect::Bigquery => {
            let structs = rows_as("STRUCT(", ")").join(",\n");
            format!("UNNEST(ARRAY<STRUCT<{typed_names}>>[\n{structs}\n]) AS cells")
        }
    };
    let outputs = list(&|place| match table.columns.get(place) {
        // MySQL refuses to compare two columns whose collations differ, unless one is the binary one.
        Some(column) if dialect == Dialect::Mysql && column.data_type == text_type => {
            let quoted = dialect.quote(&column.name);
            format!(
                "CONVERT(cells.{} USING utf8mb4) COLLATE utf8mb4_bin AS {quoted}",
                name(place)
            )
        }
        Some(column) => {
            let quoted = dialect.quote(&column.name);
            format!(
                "CAST(cells.{} AS {}) AS {quoted}",
                name(place),
                column.data_type
            )
        }
        None => format!("1 AS {NO_COLUMN}"),
    });
    let table = dialect.quote(&table.name.table);
    format!("{table} AS (SELECT {outputs} FROM {source}{filter})")
}

const NO_COLUMN: &str = "countersign_row";

/// A CTE with the same names and no types, in the plainest SQL.
pub fn outline(dialect: Dialect, table: &Table) -> String {
    let names = table
        .columns
        .iter()
        .map(|column| dialect.quote(&column.name));
    let mut outputs = Vec::from_iter(names.map(|name| format!("NULL AS {name}")));
    if outputs.is_empty() {
        outputs.push(format!("1 AS {NO_COLUMN}"));
    }
    format!(
        "{} AS (SELECT {})",
        dialect.quote(&table.name.table),
        outputs.join(", ")
    )
}

/// Puts CTEs ahead of any that a query has. `sql` has passed the guard, and so starts with no comment.
pub fn with_ctes(ctes: &[String], sql: &str) -> String {
    if ctes.is_empty() {
        return sql.to_owned();
    }
    let ctes = ctes.join(",\n");
    match regex!(r"(?i)^WITH\b(?:\s+RECURSIVE\b)?").find(sql) {
        Some(with) => format!("{} {ctes},{}", with.as_str(), &sql[with.end()..]),
        None => format!("WITH {ctes}\n{sql}"),
    }
}

//! sqlparser's dialects, with everyday syntax switched on that they leave off.

use std::sync::LazyLock;

use sqlparser::derive_dialect;
use sqlparser::dialect::{ClickHouseDialect, DuckDbDialect, SnowflakeDialect};

/// Also reads `last_value(x IGNORE NULLS)`.
pub static DUCKDB: LazyLock<DuckDbParser> = LazyLock::new(DuckDbParser::new);
/// Also reads an aggregate's `FILTER`.
pub static CLICKHOUSE: LazyLock<ClickHouseParser> = LazyLock::new(ClickHouseParser::new);
/// Also reads an aggregate's `FILTER`. Queries written for PostgreSQL have that clause, and it is
/// left to the engine to judge.
pub static SNOWFLAKE: LazyLock<SnowflakeParser> = LazyLock::new(SnowflakeParser::new);

derive_dialect!(
    DuckDbParser,
    DuckDbDialect,
    preserve_type_id = true,
    overrides = { supports_window_function_null_treatment_arg = true }
);
derive_dialect!(
    ClickHouseParser,
    ClickHouseDialect,
    preserve_type_id = true,
    overrides = { supports_filter_during_aggregation = true }
);
derive_dialect!(
    SnowflakeParser,
    SnowflakeDialect,
    preserve_type_id = true,
    overrides = { supports_filter_during_aggregation = true }
);

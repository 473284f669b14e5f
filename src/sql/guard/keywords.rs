//! Words that sqlparser takes for names, and that an engine takes for something else.
//!
//! Where that happens the two read different queries: in `SELECT unique * FROM salaries`, sqlparser
//! sees a product with the alias `salaries`. A test puts every keyword of each engine to these
//! lists.

use sqlparser::ast::Ident;

use crate::sql::dialect::Dialect;

const EVERYWHERE: &str = "ALL AND AS DISTINCT EXCEPT FROM GROUP HAVING IN INTERSECT INTO IS \
    JOIN NOT ON OR ORDER SELECT TABLE UNION UNIQUE USING WHERE";
const POSTGRES: &str = "CURRENT_CATALOG CURRENT_DATE CURRENT_ROLE CURRENT_SCHEMA CURRENT_TIME \
    CURRENT_TIMESTAMP CURRENT_USER LATERAL LOCALTIME LOCALTIMESTAMP ONLY SESSION_USER SYSTEM_USER \
    USER";
const MYSQL: &str = "BINARY CURRENT_ROLE CURRENT_USER DISTINCTROW DIV FOR HIGH_PRIORITY INTERVAL \
    LOCK PROCEDURE STRAIGHT_JOIN XOR SQL_BIG_RESULT SQL_BUFFER_RESULT SQL_CACHE \
    SQL_CALC_FOUND_ROWS SQL_NO_CACHE SQL_SMALL_RESULT";
const TSQL: &str = "CURRENT_USER SESSION_USER SYSTEM_USER USER";
const BIGQUERY: &str = "CURRENT_USER SESSION_USER";

const DUCKDB: &str = "CURRENT_CATALOG CURRENT_ROLE CURRENT_SCHEMA CURRENT_USER DESCRIBE LATERAL \
    ONLY SESSION_USER SHOW SUMMARIZE";
const CLICKHOUSE: &str = "TOP";
const TRINO: &str = "CURRENT_CATALOG CURRENT_PATH CURRENT_ROLE CURRENT_SCHEMA CURRENT_USER";
const SNOWFLAKE: &str = "CONNECT_BY_ROOT CURRENT_USER LATERAL PRIOR";

/// Words of a query's own grammar, which a table may well have among its columns' names too.
const GRAMMAR: &str = "ASC AT BETWEEN BY CASE CROSS CURRENT DATE DAY DESC ELSE END FALSE FETCH \
    FIRST FULL HOUR INNER INTERVAL LAST LEFT LIKE LIMIT MINUTE MONTH NEXT NULL NULLS OFFSET OUTER \
    OVER PARTITION QUARTER RANGE RIGHT ROW ROWS SECOND SET THEN TIME TIMESTAMP TO TOP TRUE UPDATE \
    VALUES WEEK WHEN WITH YEAR ZONE";

/// Whether the engine would not take this word for the name of a table or a column.
pub fn is_reserved(word: &Ident, dialect: Dialect) -> bool {
    let own = match dialect {
        Dialect::Sqlite => "",
        Dialect::Postgres => POSTGRES,
        Dialect::Mysql => MYSQL,
        Dialect::Tsql => TSQL,
        Dialect::Bigquery => BIGQUERY,
        Dialect::Duckdb => DUCKDB,
        Dialect::Clickhouse => CLICKHOUSE,
        Dialect::Trino => TRINO,
        Dialect::Snowflake => SNOWFLAKE,
    };
    is_among(word, EVERYWHERE) || is_among(word, own)
}

/// Whether the word may stand in a query without naming anything.
pub fn is_grammar(word: &Ident) -> bool {
    is_among(word, EVERYWHERE) || is_among(word, GRAMMAR)
}

fn is_among(word: &Ident, words: &str) -> bool {
    word.quote_style.is_none()
        && words
            .split_whitespace()
            .any(|known| word.value.eq_ignore_ascii_case(known))
}

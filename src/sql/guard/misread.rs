//! Refuses the phrases that sqlparser would read in another way than the engine, or not at all.
//!
//! Most of them reach a column, a table or a file without naming it where the guard looks.

use sqlparser::tokenizer::Token;

use super::Refusal;
use super::cursor::Cursor;
use super::piece::Piece;
use crate::sql::dialect::Dialect;

/// Refuses the first phrase that would be misread.
pub fn judge(pieces: &[Piece], dialect: Dialect) -> Result<(), Refusal> {
    let objection_to: fn(Cursor<'_>) -> Option<&'static str> = match dialect {
        Dialect::Duckdb => in_duckdb,
        Dialect::Clickhouse => in_clickhouse,
        Dialect::Trino => in_trino,
        Dialect::Snowflake => in_snowflake,
        Dialect::Sqlite
        | Dialect::Postgres
        | Dialect::Mysql
        | Dialect::Tsql
        | Dialect::Bigquery => return Ok(()),
    };
    let mut places = (0..pieces.len()).map(|at| Cursor { pieces, at });
    match places.find_map(objection_to) {
        Some(sentence) => Err(Refusal(sentence.to_owned())),
        None => Ok(()),
    }
}

const BY_POSITION: &str = "A column may not be picked by its position; write its name.";
const STAR_PATTERN: &str = "Columns may not be picked by a pattern; list them.";
const TIME_TRAVEL: &str = "Earlier versions of a table may not be read; query it as it is now.";

fn in_duckdb(place: Cursor<'_>) -> Option<&'static str> {
    let is_in_a_literal = || place.earlier().last().is_some_and(|open| open.is(0, "[ {"));
    let ends_parameters = || {
        let mut before = place
            .earlier()
            .take_while(|own| own.is_word(0) || own.is(0, ","));
        before.any(|own| own.is(0, "LAMBDA") && own.is(-1, "( ,") && !own.is(1, ": ,"))
    };
    if place.is(0, ":") && !is_in_a_literal() && !ends_parameters() {
        Some("An alias may not come before its value; write `value AS name`.")
    } else if place.is(0, "#") {
        Some(BY_POSITION)
    } else if place.is(0, "*") && place.is(1, "LIKE ILIKE GLOB SIMILAR NOT") {
        Some(STAR_PATTERN)
    } else if place.is(0, "POSITIONAL") && place.is(1, "JOIN") {
        Some("POSITIONAL JOIN is not supported; join with ON.")
    } else if place.is(0, "AT") && place.is(1, "(") {
        Some(TIME_TRAVEL)
    } else if place.is(
        0,
        "DESCRIBE SHOW SUMMARIZE UNPIVOT PIVOT_WIDER PIVOT_LONGER",
    ) && place.is(-1, "( FROM")
    {
        Some("DESCRIBE, SHOW, SUMMARIZE and UNPIVOT are not supported; write a plain SELECT.")
    } else if place.is(0, "PIVOT") && place.is(-1, "FROM") {
        Some("A PIVOT after FROM needs brackets around it.")
    } else {
        None
    }
}

fn in_clickhouse(place: Cursor<'_>) -> Option<&'static str> {
    let is_foreign =
        |piece: &Piece| matches!(piece.token, Token::Char(_)) || piece.text.starts_with('$');
    let is_in_array_join = || {
        let mut clauses = place
            .earlier()
            .filter(|own| own.is(0, "JOIN FROM SELECT BY WHERE"));
        clauses
            .next()
            .is_some_and(|own| own.is(0, "JOIN") && own.is(-1, "ARRAY"))
    };
    if place.piece(0).is_some_and(is_foreign) {
        Some(
            "Outside straight quotes, the SQL may hold only ASCII and no $; quote names with \
             backticks.",
        )
    } else if place.is(0, "IN") && is_followed_by_lone_name(place) {
        Some("After IN, a lone name reads a table; write IN (SELECT …), or has(array, value).")
    } else if place.is(0, "SETTINGS") && place.is(2, "=") {
        Some("SETTINGS could lift the session's limits; remove the clause.")
    } else if place.is(0, "*") && place.is(1, "APPLY LIKE ILIKE") {
        Some(STAR_PATTERN)
    } else if place.is(0, "WITH") && place.is(1, "TOTALS") {
        Some("WITH TOTALS gives a row outside the result; use WITH ROLLUP.")
    } else if place.is(0, "INTERPOLATE") || (place.is(0, "PASTE") && place.is(1, "JOIN")) {
        Some("INTERPOLATE and PASTE JOIN are not supported; do without them.")
    } else if place.is(0, "{") {
        Some("Braces hold a parameter that has no value; write the value, or use map().")
    } else if place.is(0, ",") && is_in_array_join() {
        Some("An ARRAY JOIN may have only one array here; use arrayZip().")
    } else {
        None
    }
}

/// Whether all that follows is one name, dotted or not, in any number of brackets.
fn is_followed_by_lone_name(place: Cursor<'_>) -> bool {
    let brackets = (1..).take_while(|&offset| place.is(offset, "(")).count();
    let mut last = brackets.cast_signed() + 1;
    if !place.is_word(last) || place.is(last, "NULL TRUE FALSE SELECT WITH") {
        return false;
    }
    while place.is(last + 1, ".") {
        last += 2;
    }
    match brackets {
        0 => !place.is(last + 1, "("),
        _ => {
            place.is(last + 1, ") AS")
                || place.is_word(last + 1)
                || (place.is(last + 1, ",") && place.is(last + 2, ")"))
        }
    }
}

fn in_trino(place: Cursor<'_>) -> Option<&'static str> {
    if place.is(0, "TABLE") && place.is(1, "(") {
        Some("A table function can hand SQL to another database; read from tables and views.")
    } else if place.is(0, "WITH") && place.is(1, "FUNCTION SESSION") && !place.is(2, "AS (") {
        Some("WITH FUNCTION and WITH SESSION are not allowed; write a plain SELECT.")
    } else if place.is(0, "FOR") && place.is(1, "VERSION TIMESTAMP") && place.is(2, "AS") {
        Some(TIME_TRAVEL)
    } else {
        None
    }
}

fn in_snowflake(place: Cursor<'_>) -> Option<&'static str> {
    let piece = place.piece(0)?;
    let is_stage = place.is(-1, "FROM JOIN") && piece.text.starts_with("'@");
    let is_bare = place.is_word(0) && !piece.text.starts_with('"');
    if is_bare && piece.text.starts_with('$') {
        Some(BY_POSITION)
    } else if is_stage {
        Some("A stage's files may not be read; query the listed tables.")
    } else if place.is(0, "IDENTIFIER") && place.is(1, "(") {
        Some("IDENTIFIER() hides a name from the reader; write the name plainly.")
    } else if place.is(0, "AT BEFORE CHANGES") && place.is(1, "(") && place.is(3, "=>") {
        Some(TIME_TRAVEL)
    } else if place.is(0, "NEXTVAL \"NEXTVAL\"") && place.is(-1, ".") {
        Some("NEXTVAL changes a sequence; use ROW_NUMBER().")
    } else if place.is(0, "->>") {
        Some("->> starts a further statement, and only one may run; remove it.")
    } else if place.is(0, "*") && place.is(1, "ILIKE") {
        Some(STAR_PATTERN)
    } else if place.is(0, "*") && place.is(-1, "( {") && !place.is(-2, "COUNT") {
        Some("A star inside a call reads every column; list the columns.")
    } else if place.is(0, ".") && place.is(1, ".") {
        Some("A name with two dots leaves its schema out; write PUBLIC between them.")
    } else {
        None
    }
}

//! Bridges everyday phrases that sqlparser cannot read.
//!
//! Only what the parser sees is changed, never the text that runs. Each bridge drops or swaps words
//! that the engine itself could not take for a table, a column or a function at that place.

use std::collections::HashSet;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, Word};

use super::cursor::Cursor;
use super::piece::Piece;
use crate::sql::dialect::Dialect;

/// How the parser's view of a phrase differs from its text.
pub enum Bridge {
    /// The parser does not see this many pieces.
    Skip(usize),
    /// The parser sees this token in place of the piece.
    Swap(Token),
}

/// What the bridges kept from the parser, although it affects the statement's meaning.
#[derive(Default)]
pub struct Omissions {
    /// Whether some expression of the syntax tree is not the one that was written.
    pub changes_an_expression: bool,
    /// Whether some join is an ANY or an ASOF join.
    pub has_picking_join: bool,
    /// The start of each word that is followed by FINAL.
    pub before_final: HashSet<Location>,
}

const COMPOUND_UNITS: &str = "YEAR_MONTH DAY_HOUR DAY_MINUTE DAY_SECOND DAY_MICROSECOND \
    HOUR_MINUTE HOUR_SECOND HOUR_MICROSECOND MINUTE_SECOND MINUTE_MICROSECOND SECOND_MICROSECOND";

/// The bridge that starts at this piece, if one does.
pub fn at(pieces: &[Piece], at: usize, dialect: Dialect) -> Option<Bridge> {
    let cursor = Cursor { pieces, at };
    match dialect {
        Dialect::Sqlite => cursor
            .foreign_keyword()
            .or_else(|| cursor.phrase(Cursor::sqlite_phrase)),
        Dialect::Postgres => cursor
            .foreign_keyword()
            .or_else(|| cursor.phrase(Cursor::postgres_phrase)),
        Dialect::Mysql => cursor
            .foreign_keyword()
            .or_else(|| cursor.phrase(Cursor::mysql_phrase)),
        Dialect::Duckdb => cursor
            .foreign_keyword()
            .or_else(|| cursor.phrase(Cursor::duckdb_phrase)),
        Dialect::Trino => cursor.foreign_keyword(),
        Dialect::Clickhouse => cursor.phrase(Cursor::clickhouse_phrase),
        Dialect::Bigquery | Dialect::Snowflake => cursor.phrase(|_| None),
        Dialect::Tsql => None,
    }
}

/// What the bridges leave out of one statement. A bridge that is not known to be harmless counts as
/// changing an expression.
pub fn omissions(pieces: &[Piece], dialect: Dialect) -> Omissions {
    let mut omissions = Omissions::default();
    for place in (0..pieces.len()).filter(|&place| at(pieces, place, dialect).is_some()) {
        let cursor = Cursor { pieces, at: place };
        let keeps_the_meaning = cursor.is(0, "TOP SAMPLE START MATERIALIZED ALL GLOBAL LIMIT MOD")
            || cursor.is(1, "MATERIALIZED");
        if cursor.is(0, "FINAL") {
            omissions
                .before_final
                .extend(cursor.piece(-1).map(|word| word.span.start));
        } else if cursor.is(0, "ANY ASOF") {
            omissions.has_picking_join = true;
        } else if !keeps_the_meaning {
            omissions.changes_an_expression = true;
        }
    }
    omissions
}

impl Cursor<'_> {
    /// Makes the parser see a name in a word that is a keyword only in other dialects.
    fn foreign_keyword(&self) -> Option<Bridge> {
        if !self.is(0, "TOP SAMPLE START") {
            return None;
        }
        let value = self.pieces[self.at].text.clone();
        let name = Word {
            value,
            quote_style: None,
            keyword: Keyword::NoKeyword,
        };
        Some(Bridge::Swap(Token::Word(name)))
    }

    /// Bridges a window frame's EXCLUDE, or else one of the dialect's own phrases.
    fn phrase(&self, own_phrase: fn(&Self) -> Option<Bridge>) -> Option<Bridge> {
        // After a dot, any word is a name.
        if self.is(-1, ".") {
            return None;
        }
        let excludes = self.is(0, "EXCLUDE") && self.is(-1, "ROW PRECEDING FOLLOWING");
        if excludes && self.is(1, "GROUP TIES") {
            self.skip_to_bracket(2)
        } else if excludes && self.is(1, "CURRENT NO") && self.is(2, "ROW OTHERS") {
            self.skip_to_bracket(3)
        } else {
            own_phrase(self)
        }
    }

    fn sqlite_phrase(&self) -> Option<Bridge> {
        let is_postfix_isnull = self.is(0, "ISNULL") && !self.is(1, "(");
        let is_not_glob = self.is(0, "NOT") && self.is(1, "GLOB");
        let is_materialized = self.is(0, "MATERIALIZED") && self.is(-1, "AS") && self.is(1, "(");
        if is_postfix_isnull || is_not_glob || is_materialized {
            return Some(Bridge::Skip(1));
        }
        let is_not_materialized =
            self.is(0, "NOT") && self.is(-1, "AS") && self.is(1, "MATERIALIZED");
        is_not_materialized.then_some(Bridge::Skip(2))
    }

    fn postgres_phrase(&self) -> Option<Bridge> {
        let is_symmetric = self.is(0, "SYMMETRIC") && self.is(-1, "BETWEEN");
        let is_variadic = self.is(0, "VARIADIC") && self.is(-1, "( ,");
        (is_symmetric || is_variadic).then_some(Bridge::Skip(1))
    }

    fn mysql_phrase(&self) -> Option<Bridge> {
        if self.is(0, "CHARACTER") && self.is(1, "SET") && self.is(-1, "CHAR )") {
            self.skip_to_bracket(3)
        } else if self.is(0, "CHARSET") && self.is(-1, "CHAR") {
            self.skip_to_bracket(2)
        } else if self.is(0, "MOD") && !self.is(1, "(") {
            Some(Bridge::Swap(Token::Mod))
        } else if self.is(0, "!") {
            Some(Bridge::Swap(Token::Minus))
        } else if self.is(0, COMPOUND_UNITS) {
            Some(Bridge::Swap(Token::make_keyword("DAY")))
        } else if self.is(0, "UTC_DATE UTC_TIME UTC_TIMESTAMP") {
            Some(Bridge::Swap(Token::make_keyword("CURRENT_TIMESTAMP")))
        } else {
            None
        }
    }

    fn duckdb_phrase(&self) -> Option<Bridge> {
        let is_materialized = self.is(0, "MATERIALIZED") && self.is(-1, "AS") && self.is(1, "(");
        let is_kind_of_join = self.is(0, "ASOF") && self.is(1, "JOIN LEFT INNER");
        (is_materialized || is_kind_of_join).then_some(Bridge::Skip(1))
    }

    fn clickhouse_phrase(&self) -> Option<Bridge> {
        let is_kind_of_join =
            self.is(0, "ANY ALL ASOF") && self.is(1, "JOIN LEFT RIGHT INNER") && !self.is(2, "(");
        let is_global = self.is(0, "GLOBAL") && self.is(1, "IN NOT ANY ALL ASOF");
        let follows_table = self.is_word(-1)
            && !self.is(-1, "FROM JOIN AS")
            && (self.is(-2, "FROM JOIN AS .")
                || (self.is_word(-2)
                    && self.is(-3, "FROM JOIN .")
                    && !self.is(-1, "WHERE PREWHERE ON")));
        let is_final = self.is(0, "FINAL") && follows_table && !self.is(1, ". (");
        if is_kind_of_join || is_global || is_final {
            return Some(Bridge::Skip(1));
        }
        let is_count = self
            .piece(1)
            .is_some_and(|next| matches!(next.token, Token::Number(..)));
        let follows_limit_by = || {
            let mut own = self.earlier().take_while(|place| !place.is(0, "SELECT"));
            own.any(|place| place.is(0, "LIMIT") && place.is(2, "BY"))
        };
        (self.is(0, "LIMIT") && is_count && follows_limit_by()).then_some(Bridge::Skip(2))
    }

    /// Skips `length` pieces, if a closing bracket follows them.
    fn skip_to_bracket(&self, length: usize) -> Option<Bridge> {
        self.is(length.cast_signed(), ")")
            .then_some(Bridge::Skip(length))
    }
}

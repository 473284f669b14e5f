//! Where a string or a quoted name ends, by each engine's own rules.

use regex::regex;

use super::{Refusal, refuse};
use crate::sql::dialect::Dialect;

/// How one string or quoted name is marked.
struct Marks<'a> {
    open: &'a str,
    close: &'a str,
    escapes: Escapes,
}

/// How the closing mark can stand inside the text.
#[derive(Clone, Copy)]
enum Escapes {
    Never,
    Doubled,
    Backslash,
    DoubledOrBackslash,
}

/// The length of the string or quoted name that starts `rest`, if one does.
pub fn quoted_length(rest: &str, before: &str, dialect: Dialect) -> Result<Option<usize>, Refusal> {
    let Some(Marks {
        open,
        close,
        escapes,
    }) = marks(rest, before, dialect)
    else {
        return Ok(None);
    };
    let follows_unicode_prefix = before.ends_with("u&") || before.ends_with("U&");
    if dialect.rules().has_unicode_names && open == "\"" && follows_unicode_prefix {
        refuse!(
            "A name written as U&\"…\" hides its letters from the reader; write the name plainly."
        );
    }
    let backslash_escapes = matches!(escapes, Escapes::Backslash | Escapes::DoubledOrBackslash);
    let doubling_escapes = matches!(escapes, Escapes::Doubled | Escapes::DoubledOrBackslash);
    let bytes = rest.as_bytes();
    let mut at = open.len();
    while at < bytes.len() {
        if backslash_escapes && bytes[at] == b'\\' {
            at += 2;
        } else if !bytes[at..].starts_with(close.as_bytes()) {
            at += 1;
        } else if doubling_escapes && bytes[at + 1..].starts_with(close.as_bytes()) {
            at += 2;
        } else {
            let is_name =
                close == "`" || (close == "\"" && !dialect.rules().double_quotes_make_strings);
            if dialect.rules().names_take_backslash_escapes && is_name && rest[..at].contains('\\')
            {
                refuse!(
                    "A name with a backslash escape hides its letters from the reader; write it \
                     plainly."
                );
            }
            return Ok(Some(at + close.len()));
        }
    }
    refuse!("A string or quoted name that starts with {open} is never closed; close it.")
}

fn marks<'a>(rest: &'a str, before: &str, dialect: Dialect) -> Option<Marks<'a>> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let word_before = || &before[before.trim_end_matches(in_word).len()..];
    let symmetric = |mark: &'a str, escapes| {
        Some(Marks {
            open: mark,
            close: mark,
            escapes,
        })
    };
    let brackets = |escapes| {
        Some(Marks {
            open: "[",
            close: "]",
            escapes,
        })
    };
    let first = rest.get(..1)?;
    match dialect {
        Dialect::Sqlite => match first {
            "'" | "\"" | "`" => symmetric(first, Escapes::Doubled),
            "[" => brackets(Escapes::Never),
            _ => None,
        },
        Dialect::Postgres | Dialect::Duckdb => match first {
            "'" if word_before().eq_ignore_ascii_case("e") => {
                symmetric(first, Escapes::DoubledOrBackslash)
            }
            "'" | "\"" => symmetric(first, Escapes::Doubled),
            "$" if !before.ends_with(in_word) => {
                let tag = regex!(r"^\$([\p{L}_][\p{L}\d_]*)?\$").find(rest)?;
                symmetric(tag.as_str(), Escapes::Never)
            }
            _ => None,
        },
        Dialect::Mysql => match first {
            "'" | "\"" => symmetric(first, Escapes::DoubledOrBackslash),
            "`" => symmetric(first, Escapes::Doubled),
            _ => None,
        },
        Dialect::Clickhouse => match first {
            "'" | "\"" | "`" => symmetric(first, Escapes::DoubledOrBackslash),
            _ => None,
        },
        Dialect::Trino => match first {
            "'" | "\"" => symmetric(first, Escapes::Doubled),
            _ => None,
        },
        Dialect::Snowflake => match first {
            "'" => symmetric(first, Escapes::DoubledOrBackslash),
            "\"" => symmetric(first, Escapes::Doubled),
            "$" if rest.starts_with("$$") && !before.ends_with(in_word) => {
                symmetric("$$", Escapes::Never)
            }
            _ => None,
        },
        Dialect::Tsql => match first {
            "'" | "\"" => symmetric(first, Escapes::Doubled),
            "[" => brackets(Escapes::Doubled),
            _ => None,
        },
        Dialect::Bigquery => match first {
            _ if rest.starts_with("'''") || rest.starts_with("\"\"\"") => {
                symmetric(&rest[..3], Escapes::Backslash)
            }
            "'" | "\"" | "`" => symmetric(first, Escapes::Backslash),
            _ => None,
        },
    }
}

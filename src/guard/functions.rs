//! Which functions may be called: each engine's harmless built-ins, and those the admin lists.
//!
//! The lists leave out whatever changes state, sleeps, locks, reads files or server settings, or
//! runs SQL given as a string. A function that is on no list is refused, so a new one fails closed.

use std::collections::HashSet;
use std::sync::LazyLock;

use sqlparser::ast::ObjectName;

use super::shape::parts;
use super::{Guard, Refusal, refuse};
use crate::dialect::Dialect;

pub fn judge(name: &ObjectName, guard: &Guard) -> Result<(), Refusal> {
    let dialect = guard.dialect;
    let path: Vec<String> = parts(name, dialect)?.iter().map(|part| part.value.to_lowercase()).collect();
    let written = path.join(".");
    if guard.functions.contains(&written) {
        return Ok(());
    }
    let bare = match dialect {
        Dialect::Postgres => written.strip_prefix("pg_catalog."),
        Dialect::Bigquery => written.strip_prefix("safe."),
        Dialect::Sqlite | Dialect::Mysql | Dialect::Tsql => None,
    };
    // A user's function with a built-in's name may be the one that the engine picks.
    let is_overloaded = guard.tables.as_ref().is_some_and(|tables| tables.catalog.routines.contains(&written));
    if is_overloaded && bare.is_none() {
        refuse!(
            "{written} is a user-defined function here, and the admin has not listed it in `functions`; do without it."
        );
    }
    if !is_harmless(bare.unwrap_or(&written), dialect) {
        refuse!(
            "The function {written} is not a harmless {dialect} built-in, and is not listed in `functions`; do without it."
        );
    }
    Ok(())
}

pub fn is_harmless(name: &str, dialect: Dialect) -> bool {
    macro_rules! list {
        ($file:literal) => {{
            static LIST: LazyLock<HashSet<&str>> = LazyLock::new(|| {
                let lists = [include_str!("functions/standard.txt"), include_str!($file)];
                lists.into_iter().flat_map(str::split_whitespace).collect()
            });
            LIST.contains(name)
        }};
    }
    match dialect {
        Dialect::Sqlite => list!("functions/sqlite.txt"),
        Dialect::Postgres => list!("functions/postgres.txt"),
        Dialect::Mysql => list!("functions/mysql.txt"),
        Dialect::Tsql => list!("functions/tsql.txt"),
        Dialect::Bigquery => list!("functions/bigquery.txt"),
    }
}

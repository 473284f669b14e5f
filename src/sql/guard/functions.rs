//! Which functions may be called: each engine's harmless built-ins, those of well-known
//! extensions, and those that the admin lists.
//!
//! The lists leave out whatever changes state, sleeps, locks, reads files or server settings, or
//! runs SQL given as a string. A function that is on no list is refused, so a new one fails closed.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::regex;
use sqlparser::ast::ObjectName;
use sqlparser::tokenizer::Token;

use super::lex::Tokens;
use super::path::parts;
use super::{Guard, Refusal, refuse};
use crate::sql::catalog::{Catalog, ExtensionFunction, glob, mentions};
use crate::sql::dialect::Dialect;

/// DuckDB's functions that read the name of a type from a string.
const TAKE_A_TYPE_AS_TEXT: [&str; 4] = [
    "from_json",
    "from_json_strict",
    "json_transform",
    "json_transform_strict",
];

/// Refuses a call to any function that is not known to be harmless, or listed by the admin.
pub fn judge(name: &ObjectName, guard: &Guard) -> Result<(), Refusal> {
    let dialect = guard.dialect;
    let path: Vec<String> = parts(name, dialect)?
        .iter()
        .map(|part| part.value.to_lowercase())
        .collect();
    let written = path.join(".");
    if is_listed(&written, guard) || guard.extension_functions.contains(&written) {
        return Ok(());
    }
    let mut tables = guard.tables.iter();
    let hides_types = tables.any(|tables| !tables.unshown_types.is_empty());
    if hides_types && TAKE_A_TYPE_AS_TEXT.contains(&written.as_str()) {
        refuse!("{written} can name any type, so it is not allowed here; use ->> and a cast.");
    }
    let bare = without_builtin_prefix(&written, dialect);
    // A user's function with a built-in's name may be the one that the engine picks.
    if is_user_defined(&written, guard) && bare.is_none() {
        refuse!(
            "{written} is a user-defined function here, and the admin has not listed it in \
             `functions`; do without it."
        );
    }
    if !is_harmless(bare.unwrap_or(&written), dialect) {
        refuse!(
            "The function {written} is not a harmless {dialect} built-in, and is not listed in \
             `functions`; do without it."
        );
    }
    Ok(())
}

/// Strips a prefix such as `pg_catalog.`, which says that the function is built in. Returns `None`
/// if there is no such prefix.
pub fn without_builtin_prefix(written: &str, dialect: Dialect) -> Option<&str> {
    match dialect {
        Dialect::Postgres => written.strip_prefix("pg_catalog."),
        Dialect::Bigquery => written.strip_prefix("safe."),
        Dialect::Sqlite
        | Dialect::Mysql
        | Dialect::Tsql
        | Dialect::Duckdb
        | Dialect::Clickhouse
        | Dialect::Trino
        | Dialect::Snowflake => None,
    }
}

/// Like [`judge`], for a function in FROM.
pub fn judge_table_function(name: &ObjectName, guard: &Guard) -> Result<(), Refusal> {
    let Some(harmless) = guard.dialect.rules().table_functions else {
        return judge(name, guard);
    };
    let written = name.to_string().to_lowercase();
    let is_users = is_user_defined(&written, guard);
    if (is_users || !harmless.contains(&written.as_str())) && !is_listed(&written, guard) {
        refuse!(
            "The table function {written} is not known to be harmless, and is not listed in \
             `functions`; read from tables, views and subqueries."
        );
    }
    Ok(())
}

/// Refuses an operator or a cast behind which a user's function would run.
pub fn judge_hooks(tokens: &Tokens, guard: &Guard) -> Result<(), Refusal> {
    let Some(tables) = guard
        .tables
        .as_ref()
        .filter(|tables| !tables.catalog.hooks.is_empty())
    else {
        return Ok(());
    };
    // sqlparser may split an unknown operator in another way than the engine, so touching signs are
    // joined.
    let mut code = String::new();
    for piece in &tokens.pieces {
        match &piece.token {
            Token::Word(word) => code += &format!(" {} ", word.value.to_lowercase()),
            _ if piece.text.contains(['\'', '$']) => code.push(' '),
            _ => code += &format!("{}{}", if piece.spaced { " " } else { "" }, piece.text),
        }
    }
    for hook in &tables.catalog.hooks {
        let spelling = hook.spelling.to_lowercase();
        let is_used = if spelling.contains(char::is_alphanumeric) {
            mentions(&code, &spelling)
        } else {
            code.contains(&spelling)
        };
        let is_suspect = || {
            hook.source
                .as_ref()
                .is_none_or(|source| tables.may_read_hidden(source))
        };
        if is_used
            && is_suspect()
            && !guard
                .functions
                .iter()
                .any(|entry| glob(entry, &hook.function))
        {
            refuse!(
                "{} may call the user-defined function {} here, which is not listed in \
                 `functions`; do without it.",
                hook.spelling,
                hook.function
            );
        }
    }
    Ok(())
}

fn is_user_defined(written: &str, guard: &Guard) -> bool {
    guard
        .catalog()
        .is_some_and(|catalog| catalog.routines.contains(written))
}

/// On PostgreSQL a pattern never matches a built-in, so `pg_*` cannot let `pg_read_file` in.
fn is_listed(written: &str, guard: &Guard) -> bool {
    let is_users = |catalog: &Catalog| {
        catalog.routines.contains(written)
            || catalog
                .extension_functions
                .iter()
                .any(|function| function.name == written)
    };
    let may_match_pattern = || match written.split_once('.') {
        _ if !guard.dialect.rules().catalog_lists_user_functions => true,
        Some(_) => !written.split('.').any(|part| part == "pg_catalog"),
        None => guard.catalog().is_some_and(is_users),
    };
    guard
        .functions
        .iter()
        .any(|entry| entry == written || (glob(entry, written) && may_match_pattern()))
}

/// The function names, both bare and with their schemas, for which every overload is a harmless
/// function of an extension.
pub fn of_extensions(catalog: &Catalog) -> HashSet<String> {
    let mut verdicts: HashMap<String, bool> = HashMap::new();
    for function in &catalog.extension_functions {
        let bare = function.is_on_path.then(|| function.name.clone());
        for name in bare
            .into_iter()
            .chain([format!("{}.{}", function.schema, function.name)])
        {
            *verdicts.entry(name).or_insert(true) &= is_harmless_in_extension(function);
        }
    }
    verdicts
        .into_iter()
        .filter(|(_, is_harmless)| *is_harmless)
        .map(|(name, _)| name)
        .collect()
}

/// Only immutable functions and a few listed others pass, since those read no table. That rules out
/// `ST_EstimatedExtent`, which takes a column's name.
fn is_harmless_in_extension(function: &ExtensionFunction) -> bool {
    const OTHERS: [&str; 5] = [
        "unaccent",
        "show_limit",
        "st_asgeojson",
        "st_clusterkmeans",
        "st_generatepoints",
    ];
    let name = function.name.as_str();
    let is_for_queries = match function.extension.as_deref() {
        Some("citext" | "fuzzystrmatch" | "hstore" | "pg_trgm" | "unaccent" | "vector") => true,
        Some("postgis") => {
            name.starts_with("st_")
                || ["box2d", "box3d", "geography", "geometry", "geometrytype"].contains(&name)
        }
        _ => false,
    };
    is_for_queries && (function.is_immutable || OTHERS.contains(&name))
}

/// Whether a name, in lower case, is on the dialect's list of harmless built-ins.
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
    let is_on_the_list = match dialect {
        Dialect::Sqlite => list!("functions/sqlite.txt"),
        Dialect::Postgres => list!("functions/postgres.txt"),
        Dialect::Mysql => list!("functions/mysql.txt"),
        Dialect::Tsql => list!("functions/tsql.txt"),
        Dialect::Bigquery => list!("functions/bigquery.txt"),
        Dialect::Duckdb => list!("functions/duckdb.txt"),
        Dialect::Clickhouse => list!("functions/clickhouse.txt"),
        Dialect::Trino => list!("functions/trino.txt"),
        Dialect::Snowflake => list!("functions/snowflake.txt"),
    };
    is_on_the_list
        || (dialect.rules().aggregates_take_suffixes && is_harmless_aggregate(name, dialect))
}

/// Whether a name such as `uniqexactif` is that of a harmless aggregate, with endings.
pub fn is_harmless_aggregate(name: &str, dialect: Dialect) -> bool {
    let with_endings = regex!(
        r"(?x) ^ ( (?: any | arg | avg | corr | count | covar | group | max | median | min
        | quantile | stddev | sum | topk | uniq | var ) \w*? )
        (?: array | distinct | foreach | if | map | merge | ordefault | ornull ) $"
    );
    let base = with_endings.captures(name).filter(|_| name.len() < 64);
    base.is_some_and(|found| is_harmless(&found[1], dialect))
}

//! The guard: SQL, a catalog and a policy go in; [`CheckedSql`] or a [`Refusal`] comes out.
//!
//! Invariant: the text that comes out is made of the author's own tokens. The guard drops comments,
//! moves white space, clamps the row limit and requotes SQLite's double-quoted strings, and then
//! judges the finished text again. It never prints a syntax tree, so a printer's bug cannot change
//! a query. It does no I/O.

mod aggregates;
mod ambiguous_names;
mod attached;
mod barrier;
mod bridge;
mod calls;
mod coverage;
mod cursor;
mod derived;
mod explain;
mod formulas;
mod functions;
mod hold;
mod keywords;
mod layout;
mod lex;
mod limit;
mod memory;
mod misread;
mod moving;
mod names;
mod passing;
mod path;
mod piece;
mod policy;
mod quotes;
mod released_basis;
mod resolved;
mod rewrite;
mod rules;
mod scope;
mod shape;
mod shards;
mod statements;
mod straighten;
mod tables;
mod template;
mod tree;
mod types;
mod unresolved_words;
mod visible;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlparser::ast::{Query, Statement};
use sqlparser::parser::{Parser, ParserError};

pub use self::barrier::Barrier;
pub use self::coverage::Uncovered;
pub use self::explain::{
    Comparison, DateBound, DateLimit, Lineage, RowKind, ShortList, Summary, Warning,
};
pub use self::formulas::FormulaUse;
pub use self::hold::Hold;
use self::lex::Tokens;
pub use self::memory::Memory;
pub use self::moving::MovingSql;
pub use self::policy::{Policy, PolicyError, Writes};
use self::resolved::ResolvedQuery;
pub use self::statements::{TitledSql, statements};
pub use self::straighten::straighten;
use self::tables::Tables;
pub use self::template::Template;
pub use self::write::{Verb, Write};
use crate::sql::catalog::{Catalog, Table, TableName};
use crate::sql::dialect::Dialect;
use crate::sql::result_shape::ResultShape;

/// The longest SQL that is read, in characters, not counting indentation.
pub const MAX_SQL_CHARS: usize = 30_000;
/// The deepest nesting of brackets that is read.
pub const MAX_NESTING: usize = 40;
/// The most joins that one statement may have.
const MAX_JOINS: usize = 200;
/// The stack that one byte of SQL can need. An unoptimized build has far larger frames.
const STACK_PER_BYTE: usize = if cfg!(debug_assertions) { 4096 } else { 1024 };

/// Judges SQL for one database, under one policy and one state of its catalog.
#[derive(Clone)]
pub struct Guard {
    dialect: Dialect,
    /// Absent when only statements and functions are judged.
    tables: Option<Tables>,
    /// The entries of `functions`, in lower case.
    functions: Vec<String>,
    /// The harmless functions of the extensions that are installed.
    extension_functions: HashSet<String>,
    barrier: Arc<Barrier>,
    /// The readable views that select a hidden credential.
    passing_views: BTreeSet<TableName>,
    max_rows: u64,
    writes: Option<Writes>,
}

/// SQL that passed the guard. Only this module builds one, though the store can deserialize it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckedSql {
    text: String,
    facts: Facts,
}

/// What the guard learnt about a query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// The tables and views that the query names.
    pub tables: Vec<String>,
    /// The author's own row limit, if it is a number that the clamp left alone.
    pub limit: Option<u64>,
    /// The row limit, if it is the clamp's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_cap: Option<u64>,
    /// The row limits of the query's subqueries and CTEs.
    pub inner_limits: Vec<u64>,
    /// Present if the query orders its rows: each sort key's place in the result, where it has one.
    pub order: Option<Vec<Option<usize>>>,
    /// Present when the statement changes data.
    pub write: Option<Write>,

    // The rest is empty until `Guard::explain` has added it.
    #[serde(default)]
    pub result_shape: ResultShape,
    #[serde(default)]
    pub summary: Option<Summary>,
    pub warnings: Vec<Warning>,
    /// For the audit: the columns that are read from each table and view, hidden or not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reads: BTreeMap<String, BTreeSet<String>>,
    /// The numbers that the query's conditions pick rows by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matched_numbers: Vec<String>,
}

/// Why SQL may not run, as one sentence that a person or a model can act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

macro_rules! refuse {
    ($($sentence:tt)*) => { return Err($crate::sql::guard::Refusal(format!($($sentence)*))) };
}
use refuse;

impl CheckedSql {
    /// The very text that the card shows and the engine runs.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }
}

impl Guard {
    /// Applies a policy to a catalog.
    ///
    /// # Errors
    /// Fails when an entry of the policy matches nothing in the catalog.
    pub fn new(dialect: Dialect, catalog: Catalog, policy: &Policy) -> Result<Self, PolicyError> {
        let mut guard = Self::without_catalog(dialect, policy.max_rows);
        guard.functions = policy
            .functions
            .iter()
            .map(|name| name.to_lowercase())
            .collect();
        guard.writes = policy.writes.clone();
        guard.extension_functions = functions::of_extensions(&catalog);
        policy.apply(catalog, &mut guard)?;
        let may_read_hidden =
            |view: &TableName| policy.allows_view(view) || guard.passing_views.contains(view);
        if let Some(tables) = &guard.tables {
            guard.barrier = Arc::new(Barrier::new(tables, may_read_hidden));
        }
        Ok(guard)
    }

    /// A guard that judges statements and functions, but cannot judge names.
    pub fn without_catalog(dialect: Dialect, max_rows: u64) -> Self {
        Self {
            dialect,
            tables: None,
            functions: Vec::new(),
            extension_functions: HashSet::new(),
            barrier: Arc::default(),
            passing_views: BTreeSet::new(),
            max_rows,
            writes: None,
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Judges `sql` and lays it out for a card. Its own output passes unchanged.
    ///
    /// # Errors
    /// Refuses all but one statement that touches only what the policy allows.
    pub fn check(&self, sql: &str) -> Result<CheckedSql, Refusal> {
        with_stack_for(sql, || {
            let mut tokens = Tokens::read(sql, self.dialect)?;
            tokens.judge_quoting(
                self.catalog()
                    .map(|catalog| catalog.quoting)
                    .unwrap_or_default(),
            )?;
            let statement = self.parse(&tokens)?;
            for span in self.judge_statement(&statement, &tokens)?.0.strings {
                tokens.requote_as_string(span);
            }
            if let Statement::Query(query) = &statement {
                limit::clamp(
                    query,
                    &mut tokens,
                    self.dialect,
                    self.max_rows.saturating_add(1),
                );
            }
            let text = layout::lay_out(&tokens);

            let tokens = Tokens::read(&text, self.dialect)?;
            let statement = self.parse(&tokens)?;
            let (reading, write) = self.judge_statement(&statement, &tokens)?;
            let mut facts = Facts {
                tables: self.labels(&reading.tables),
                write,
                ..Facts::default()
            };
            if let Statement::Query(query) = &statement {
                let limit = limit::written(query);
                facts.limit = limit.filter(|limit| *limit <= self.max_rows);
                facts.row_cap = limit.filter(|limit| limit.checked_sub(1) == Some(self.max_rows));
                facts.inner_limits = limit::inner(query);
                facts.order = limit::sort_keys(query);
            }
            Ok(CheckedSql { text, facts })
        })
    }

    /// Whether `sql` reads as a statement, allowed or not.
    pub fn parses(&self, sql: &str) -> bool {
        with_stack_for(sql, || {
            Tokens::read(sql, self.dialect)
                .and_then(|tokens| self.parse(&tokens))
                .is_ok()
        })
    }

    /// The tables and views that checked SQL names.
    pub fn tables_of(&self, sql: &CheckedSql) -> Vec<&Table> {
        let Some(catalog) = self.catalog() else {
            return Vec::new();
        };
        let is_listed = |name: &TableName| {
            sql.facts
                .tables
                .iter()
                .any(|label| label.contains(&name.table) && *label == catalog.label(name))
        };
        let is_named = |table: &&Table| {
            is_listed(&table.name)
                || table
                    .shard
                    .as_ref()
                    .is_some_and(|shard| is_listed(&shard.series))
        };
        catalog.tables.iter().filter(is_named).collect()
    }

    /// The whole catalog, with what is hidden marked. It is for admins, and never for a prompt or a
    /// post.
    pub fn catalog(&self) -> Option<&Catalog> {
        self.tables.as_ref().map(|tables| &tables.catalog)
    }

    /// The policy in a form that an engine can enforce by itself, as a second line.
    pub fn barrier(&self) -> Arc<Barrier> {
        self.barrier.clone()
    }

    /// The catalog with everything hidden taken out: all that a prompt may hold.
    pub fn visible_catalog(&self) -> Catalog {
        self.tables
            .as_ref()
            .map(Tables::visible)
            .unwrap_or_default()
    }

    /// Whether free text, such as a comment or a glossary entry, names something hidden.
    pub fn mentions_hidden(&self, text: &str) -> bool {
        self.tables
            .as_ref()
            .is_some_and(|tables| tables.mentions_hidden(text))
    }

    /// Whether a piece of SQL names a hidden table, or a hidden column beside its table.
    pub fn may_read_hidden(&self, sql: &str) -> bool {
        self.tables
            .as_ref()
            .is_some_and(|tables| tables.may_read_hidden(sql))
    }

    /// The views that are hidden because of what they read, or might.
    pub fn withheld_views(&self) -> Vec<String> {
        self.tables
            .as_ref()
            .map(|tables| self.labels(&tables.withheld_views))
            .unwrap_or_default()
    }

    fn judge_statement(
        &self,
        statement: &Statement,
        tokens: &Tokens,
    ) -> Result<(names::Reading, Option<Write>), Refusal> {
        match (statement, &self.writes, &self.tables) {
            (Statement::Query(query), ..) => Ok((self.judge(query, tokens)?, None)),
            (
                Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_),
                Some(writes),
                Some(tables),
            ) => {
                shape::judge(statement, self)?;
                functions::judge_hooks(tokens, self)?;
                let (reading, write) = write::judge(statement, writes, tables)?;
                unresolved_words::judge(tokens, &reading, tables)?;
                Ok((reading, Some(write)))
            }
            (_, Some(_), _) => refuse!(
                "Only SELECT, INSERT, UPDATE and DELETE may run, not {}.",
                tokens.first_word()
            ),
            (_, None, _) => refuse!(
                "Only a query (SELECT) may run here, not {}.",
                tokens.first_word()
            ),
        }
    }

    fn judge(&self, query: &Query, tokens: &Tokens) -> Result<names::Reading, Refusal> {
        shape::judge(query, self)?;
        functions::judge_hooks(tokens, self)?;
        let Some(tables) = &self.tables else {
            return Ok(names::Reading::default());
        };
        let reading = names::resolve(query, tables)?;
        unresolved_words::judge(tokens, &reading, tables)?;
        ambiguous_names::judge(tokens, &reading, tables)?;
        Ok(reading)
    }

    /// Calls `look` with the resolved form of checked SQL. Returns `None` if there is no catalog,
    /// or if the SQL was checked against another catalog and its names no longer resolve.
    fn with_resolved<T>(&self, sql: &str, look: impl FnOnce(&ResolvedQuery<'_>) -> T) -> Option<T> {
        let tables = self.tables.as_ref()?;
        with_stack_for(sql, || {
            let tokens = Tokens::read(sql, self.dialect).ok()?;
            let statement = self.parse(&tokens).ok()?;
            let reading = match (&statement, &self.writes) {
                (Statement::Query(query), _) => names::resolve(query, tables).ok()?,
                (_, writes) => write::judge(&statement, writes.as_ref()?, tables).ok()?.0,
            };
            let omissions = bridge::omissions(&tokens.pieces, self.dialect);
            Some(look(&resolved::resolve(
                &statement, &reading, omissions, self, tables,
            )))
        })
    }

    /// Calls `look` with a view's query, its tokens, and whether it lists its own column names.
    /// Returns `None` unless the view's definition is known, and can be parsed.
    fn inspect_view<T>(
        &self,
        view: &Table,
        look: impl FnOnce(&Query, &Tokens, bool) -> Option<T>,
    ) -> Option<T> {
        let definition = view.definition()?;
        with_stack_for(definition, || {
            let tokens = Tokens::read(definition, self.dialect).ok()?;
            match self.parse(&tokens).ok()? {
                Statement::Query(query) => look(&query, &tokens, false),
                Statement::CreateView(create) => {
                    look(&create.query, &tokens, !create.columns.is_empty())
                }
                _ => None,
            }
        })
    }

    fn labels(&self, names: &BTreeSet<TableName>) -> Vec<String> {
        let Some(tables) = &self.tables else {
            return Vec::new();
        };
        shards::abridge(names, tables)
            .iter()
            .map(|name| tables.catalog.label(name))
            .collect()
    }

    fn parse(&self, tokens: &Tokens) -> Result<Statement, Refusal> {
        let mut parser = Parser::new(self.dialect.parser())
            .with_recursion_limit(MAX_NESTING * 4)
            .with_tokens_with_locations(rewrite::apply(
                tokens.for_parser(self.dialect),
                self.dialect,
            )?);
        let statement = parser
            .parse_statement()
            .map_err(|error| self.unreadable(&error))?;
        let next = parser.peek_token().token;
        if next != sqlparser::tokenizer::Token::EOF {
            refuse!(
                "The SQL cannot be read as one statement from `{next}` on; write that part more \
                 plainly, or remove it."
            );
        }
        Ok(statement)
    }

    fn unreadable(&self, error: &ParserError) -> Refusal {
        Refusal(match error {
            ParserError::RecursionLimitExceeded => {
                "The SQL is nested too deeply; split it into CTEs.".to_owned()
            }
            ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
                format!(
                    "The SQL cannot be read as {} ({cause}); write it in plainer SQL.",
                    self.dialect
                )
            }
        })
    }
}

/// A chain such as `1+1+1…` needs no brackets, yet makes a tree as deep as the text is long, and
/// even dropping that tree recurses. So does the parser, with large frames, at each JOIN that has
/// no ON. The stack is sized for the text, so it cannot overflow.
fn with_stack_for<T>(sql: &str, work: impl FnOnce() -> T) -> T {
    let joins = sql
        .as_bytes()
        .windows(4)
        .filter(|word| word.eq_ignore_ascii_case(b"join"))
        .take(MAX_JOINS)
        .count();
    let needed = (1 + joins) * (256 << 10) + sql.len().min(MAX_SQL_CHARS * 4) * STACK_PER_BYTE;
    stacker::maybe_grow(needed, needed * 2, work)
}

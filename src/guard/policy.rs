//! Marks what is hidden: the entries that the admin wrote, and everything that would give them away.

use std::collections::BTreeSet;

use super::lex::Tokens;
use super::tables::{Tables, mentions};
use super::{Guard, with_stack_for};
use crate::catalog::{Catalog, Pattern, TableKind, TableName};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub hidden_tables: Vec<Pattern>,
    pub hidden_columns: Vec<Pattern>,
    /// Views that may be read whatever they are made from.
    pub allowed_views: Vec<Pattern>,
    /// User-defined functions that may be called.
    pub functions: Vec<String>,
    pub max_rows: u64,
    pub writes: Option<Writes>,
}

#[derive(Clone, Debug)]
pub struct Writes {
    pub tables: Vec<Pattern>,
    /// A write that changes more rows is rolled back.
    pub max_rows: u64,
}

/// An entry that matches nothing. It is most likely misspelt, and would hide nothing.
#[derive(Debug, thiserror::Error)]
#[error("the entry \"{entry}\" in `{key}` matches nothing in the allowed schemas; correct it or remove it")]
pub struct PolicyError {
    pub key: &'static str,
    pub entry: String,
}

impl PolicyError {
    /// # Errors
    /// Fails on the first pattern that matches no column.
    pub fn check_columns(key: &'static str, patterns: &[Pattern], catalog: &Catalog) -> Result<(), Self> {
        Self::check(key, patterns, |pattern| {
            catalog.tables.iter().any(|t| t.columns.iter().any(|c| pattern.matches_column(&t.name, &c.name)))
        })
    }

    /// # Errors
    /// Fails on the first pattern that matches no table.
    fn check_tables(key: &'static str, patterns: &[Pattern], catalog: &Catalog) -> Result<(), Self> {
        Self::check(key, patterns, |pattern| catalog.tables.iter().any(|table| pattern.matches_table(&table.name)))
    }

    fn check(key: &'static str, patterns: &[Pattern], matches: impl Fn(&Pattern) -> bool) -> Result<(), Self> {
        match patterns.iter().find(|pattern| !matches(pattern)) {
            Some(pattern) => Err(Self { key, entry: pattern.0.clone() }),
            None => Ok(()),
        }
    }
}

impl Policy {
    pub(super) fn apply(&self, mut catalog: Catalog, guard: &mut Guard) -> Result<(), PolicyError> {
        PolicyError::check_tables("hidden_tables", &self.hidden_tables, &catalog)?;
        PolicyError::check_tables("allowed_views", &self.allowed_views, &catalog)?;
        PolicyError::check_columns("hidden_columns", &self.hidden_columns, &catalog)?;
        if let Some(writes) = &self.writes {
            PolicyError::check_tables("writes.tables", &writes.tables, &catalog)?;
        }
        for table in &mut catalog.tables {
            table.hidden |= self.hidden_tables.iter().any(|pattern| pattern.matches_table(&table.name));
            for column in &mut table.columns {
                column.hidden =
                    self.hidden_columns.iter().any(|pattern| pattern.matches_column(&table.name, &column.name));
            }
        }
        let mut suspects = BTreeSet::new();
        if catalog.tables.iter().any(|table| table.hidden || table.has_hidden_columns()) {
            while spread(&mut catalog) {}
            for view in catalog.tables.iter_mut().filter(|table| matches!(table.kind, TableKind::View { .. })) {
                if !view.hidden && !self.allowed_views.iter().any(|pattern| pattern.matches_table(&view.name)) {
                    view.hidden = true;
                    suspects.insert(view.name.clone());
                }
            }
        }
        guard.tables = Some(Tables::new(catalog, guard.dialect, suspects));
        while clear_views(guard) {}
        if let Some(tables) = &mut guard.tables {
            tables.collect_secrets();
        }
        Ok(())
    }
}

/// Hides the same rows under another table's name, and columns computed from hidden ones.
/// Returns whether it hid anything.
fn spread(catalog: &mut Catalog) -> bool {
    let mut changed = false;
    for at in 0..catalog.tables.len() {
        let table = &catalog.tables[at];
        let relatives = || table.shares_rows_with.iter().filter_map(|name| catalog.table(name));
        let hide_table = !table.hidden && relatives().any(|relative| relative.hidden);
        let secrets: Vec<String> = relatives()
            .chain([table])
            .flat_map(|table| &table.columns)
            .filter(|column| column.hidden)
            .map(|column| column.name.to_lowercase())
            .collect();
        let table = &mut catalog.tables[at];
        table.hidden |= hide_table;
        changed |= hide_table;
        for column in table.columns.iter_mut().filter(|column| !column.hidden) {
            let source = column.generated_from.as_deref().unwrap_or_default().to_lowercase();
            column.hidden =
                secrets.iter().any(|secret| *secret == column.name.to_lowercase() || mentions(&source, secret));
            changed |= column.hidden;
        }
    }
    changed
}

/// Every view starts out hidden, and is cleared once its own definition passes the guard. A view
/// that cannot be read or parsed therefore stays hidden. Returns whether it cleared any.
fn clear_views(guard: &mut Guard) -> bool {
    let Some(tables) = &guard.tables else { return false };
    let passes = |name: &&TableName| match tables.catalog.table(name).map(|view| &view.kind) {
        Some(TableKind::View { definition: Some(definition) }) => with_stack_for(definition, || {
            let Ok(tokens) = Tokens::read(definition, guard.dialect) else { return false };
            match guard.parse(&tokens) {
                Ok(sqlparser::ast::Statement::Query(query)) => guard.judge(&query, &tokens).is_ok(),
                Ok(sqlparser::ast::Statement::CreateView(view)) => guard.judge(&view.query, &tokens).is_ok(),
                _ => false,
            }
        }),
        _ => false,
    };
    let cleared: Vec<TableName> = tables.withheld_views.iter().filter(passes).cloned().collect();
    if let Some(tables) = &mut guard.tables {
        for name in &cleared {
            tables.clear_view(name);
        }
    }
    !cleared.is_empty()
}

//! Finds the columns that are made from a column that looks personal or secret, whatever their own
//! names.

use std::collections::{HashMap, HashSet};

use regex::regex;

use super::joins::MAX_TRACED_VIEWS;
use super::prompt_schema::PromptSchema;
use crate::sql::catalog::{Column, ColumnName, Table, TableKind, mentions};
use crate::sql::sensitive::looks_private;

/// A view, and what is known of where its columns come from.
struct TracedView<'a> {
    view: &'a Table,
    /// In lower case. It is `None` if the engine does not give the definition.
    definition: Option<String>,
    /// The tables and views that the definition names.
    sources: Vec<&'a Table>,
    /// The columns that are another table's, unchanged.
    origins: HashMap<String, ColumnName>,
}

/// The columns that look private by their own names, and all that may be made from them.
pub fn private_columns(prompt_schema: &PromptSchema) -> HashSet<ColumnName> {
    let tables = &prompt_schema.catalog.tables;
    let mut private = HashSet::new();
    for table in tables {
        let names = table.columns.iter().map(|own| ColumnName::of(table, own));
        private.extend(names.filter(looks_private));
        for column in &table.columns {
            let expression = column.generated_from.as_deref().unwrap_or_default();
            if names_one(&expression.to_lowercase(), table, &private) {
                private.insert(ColumnName::of(table, column));
            }
        }
    }
    let views = trace_views(prompt_schema);
    loop {
        let before = private.len();
        for traced in &views {
            private.extend(traced.private_columns(&private));
        }
        if private.len() == before {
            return private;
        }
    }
}

fn trace_views(prompt_schema: &PromptSchema) -> Vec<TracedView<'_>> {
    let tables = &prompt_schema.catalog.tables;
    let mut by_first_word: HashMap<String, Vec<&Table>> = HashMap::new();
    for table in tables {
        let first_word = regex!(r"\w+").find(&table.name.table);
        let first_word = first_word.map_or("", |word| word.as_str()).to_lowercase();
        by_first_word.entry(first_word).or_default().push(table);
    }
    let mut views = Vec::new();
    for view in tables {
        let TableKind::View { definition } = &view.kind else {
            continue;
        };
        let definition = definition.as_deref().map(str::to_lowercase);
        let words = regex!(r"\w+").find_iter(definition.as_deref().unwrap_or_default());
        let words: HashSet<&str> = words.map(|word| word.as_str()).collect();
        let named = words.into_iter().filter_map(|word| by_first_word.get(word));
        let others = named.flatten().filter(|table| table.name != view.name);
        let sources = others.copied().collect();
        let guard = &prompt_schema.schema.guard;
        let lineage = (views.len() < MAX_TRACED_VIEWS).then(|| guard.lineage(view));
        let origins = lineage.into_iter().flatten().flat_map(|own| own.columns);
        views.push(TracedView {
            view,
            definition,
            sources,
            origins: origins.collect(),
        });
    }
    views
}

impl TracedView<'_> {
    /// A column that cannot be traced may hold anything that the view reads.
    fn private_columns(&self, private: &HashSet<ColumnName>) -> Vec<ColumnName> {
        let reads_one = self.definition.as_ref().is_none_or(|definition| {
            let mut sources = self.sources.iter();
            sources.any(|table| names_one(definition, table, private))
        });
        let is_private = |column: &&Column| match self.origins.get(&column.name) {
            Some(origin) => private.contains(origin),
            None => reads_one,
        };
        let columns = self.view.columns.iter().filter(is_private);
        columns.map(|own| ColumnName::of(self.view, own)).collect()
    }
}

/// Whether SQL in lower case reads one of the table's private columns, by its name or by `*`.
fn names_one(sql: &str, table: &Table, private: &HashSet<ColumnName>) -> bool {
    let has_star = regex!(r"(?:select|distinct|[,.])\s*\*").is_match(sql);
    let is_read = |column: &&Column| has_star || mentions(sql, &column.name.to_lowercase());
    let mut read = table.columns.iter().filter(is_read);
    !sql.is_empty() && read.any(|column| private.contains(&ColumnName::of(table, column)))
}

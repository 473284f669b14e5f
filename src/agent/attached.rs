//! What the model is told of a file that is attached beside the database.

use std::sync::Arc;

use super::prompt_schema::{PromptSchema, SCHEMA_CHARS};
use crate::job::past_step::Lookup;
use crate::render::{count, line};
use crate::sql::catalog::Table;
use crate::sql::dialect::Dialect;
use crate::sql::inline::MAX_ROWS;
use crate::warehouse::is_joinable;

/// How many characters of a prompt each list of the file's tables may take.
const LIST_CHARS: usize = SCHEMA_CHARS / 2;

pub struct FileTables {
    /// As DuckDB has them.
    pub alone: Arc<PromptSchema>,
    /// As the database would be sent them.
    pub joined: Vec<Table>,
}

impl FileTables {
    /// The part of a prompt that is about the file.
    pub(super) fn section(&self, database: &PromptSchema, duckdb_rules: &str) -> String {
        let dialect = database.dialect;
        let alone = self.alone.lines.iter().map(|line| line.text.clone());
        let mut lines = vec![
            "A file was attached in this thread, and the question is most likely about it. Its tables:".to_owned(),
            list(alone),
        ];
        let left_out = self.alone.catalog.left_out.iter().take(5);
        lines.extend(left_out.map(|sentence| line(sentence, 200)));
        if dialect != Dialect::Duckdb {
            lines.push(format!("A query that reads only the file runs in DuckDB, so write DuckDB for it:\n{duckdb_rules}"));
        }
        let (small, large): (Vec<_>, Vec<_>) = self.joined.iter().partition(|own| is_joinable(own));
        if !small.is_empty() {
            lines.push(format!(
                "A query may also join these to the database's tables. Write {dialect} for it, and \
                 read them like tables; do not define them. Their text is compared exactly, in letter case too. \
                 No query here may change data."
            ));
            let describe = |table: &&Table| database.table_line(table).usual(LIST_CHARS / 2).text;
            lines.push(list(small.iter().map(describe)));
        }
        if !large.is_empty() {
            let names = Vec::from_iter(large.iter().map(|own| own.name.table.as_str()));
            lines.push(format!(
                "These have more than {}, and so cannot be joined to the database: {}. If the \
                 question needs that, reply that the table is too long.",
                count(MAX_ROWS, "row"),
                line(&names.join(", "), 500)
            ));
        }
        for table in &database.catalog.tables {
            let is_same = |own: &Table| own.name.table.eq_ignore_ascii_case(&table.name.table);
            if self.joined.iter().any(is_same) {
                let name = &table.name;
                let whole_name = name.quoted(dialect);
                lines.push(format!(
                    "{} means the file's table. The database's is {whole_name}.",
                    name.table
                ));
            }
        }
        lines.join("\n")
    }
}

/// The part of a look-up that is about the file with this schema, if any is.
pub fn lookup_in_file(lookup: &Lookup, file: &PromptSchema) -> Option<Lookup> {
    match lookup {
        Lookup::Table { name, .. } => file.find(name).map(|_| lookup.clone()),
        Lookup::Values { columns, words } => {
            let mut columns = columns.clone();
            columns.retain(|name| file.find_column(name).is_some());
            let words = words.clone();
            (!columns.is_empty()).then_some(Lookup::Values { columns, words })
        }
        Lookup::Schemas | Lookup::Tables { .. } | Lookup::Search { .. } => None,
    }
}

/// As many of the lines as fit.
fn list(lines: impl Iterator<Item = String>) -> String {
    let mut used = 0;
    let (shown, others): (Vec<_>, Vec<_>) = lines.partition(|line| {
        used += line.len() + 1;
        used <= LIST_CHARS
    });
    let more =
        (!others.is_empty()).then(|| format!("and {}", count(others.len() as u64, "more table")));
    Vec::from_iter(shown.into_iter().chain(more)).join("\n")
}

//! One table as one line of a prompt, such as `orders(id INTEGER KEY, user_id INTEGER ->
//! users.id)`.

use super::search::words;
use crate::render::line;
use crate::sql::catalog::{Catalog, Column, Table};
use crate::sql::dialect::Dialect;
use crate::sql::result_shape::Unit;

/// How much of a column's list of allowed values is given.
pub const LABEL_CHARS: usize = 1500;
/// How many of a wide table's columns a question or a look-up can pick.
const PICKED_COLUMNS: usize = 15;

/// A table, with what is needed to spell its names.
pub struct TableLine<'a> {
    pub table: &'a Table,
    pub catalog: &'a Catalog,
    pub dialect: Dialect,
}

pub struct Description {
    pub text: String,
    /// Whether the line was too long, and so lost columns or much of their descriptions.
    pub is_abridged: bool,
}

/// How many characters the table's description may take, and each column's.
#[derive(Clone, Copy)]
struct Detail {
    table_chars: usize,
    column_chars: usize,
}

const WHOLE: Detail = Detail {
    table_chars: 4000,
    column_chars: 2000,
};
const USUAL: Detail = Detail {
    table_chars: 600,
    column_chars: 300,
};
const BRIEF: Detail = Detail {
    column_chars: 60,
    ..USUAL
};
const BARE: Detail = Detail {
    column_chars: 0,
    ..USUAL
};

impl TableLine<'_> {
    /// The line for a schema that has no room for whole ones. A very wide table loses its descriptions, and then its last
    /// columns, rather than take more than `chars`.
    pub fn usual(&self, chars: usize) -> Description {
        self.within(chars, USUAL, &[BRIEF, BARE])
    }

    /// The line with whole descriptions if they fit.
    pub fn whole(&self, chars: usize) -> Description {
        self.within(chars, WHOLE, &[USUAL, BRIEF, BARE])
    }

    /// A line of only these columns, with their whole descriptions.
    pub fn part(&self, columns: &[&Column]) -> String {
        let items: Vec<String> = columns
            .iter()
            .map(|column| self.column(column, WHOLE))
            .collect();
        let name = self.catalog.spell(&self.table.name, self.dialect);
        format!("{name}({}, …)", items.join(", "))
    }

    /// The columns that share words with `text`. Those whose names match most fully come first.
    pub fn columns_about(&self, text: &str) -> Vec<&Column> {
        let asked = words(text);
        let shared = |own: &[String]| own.iter().filter(|word| asked.contains(word)).count();
        let mut scored = Vec::new();
        for column in &self.table.columns {
            let name = words(&column.name);
            let description = words(column.comment.as_deref().unwrap_or_default());
            let share_of_name = 100 * shared(&name) / name.len().max(1);
            let score = (share_of_name, shared(&description));
            if score > (0, 0) {
                scored.push((score, column));
            }
        }
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let best = scored.into_iter().take(PICKED_COLUMNS);
        best.map(|(_, column)| column).collect()
    }

    fn within(&self, chars: usize, wanted: Detail, fallbacks: &[Detail]) -> Description {
        let mut text = self.line(wanted, usize::MAX);
        let is_abridged = text.len() > chars;
        for &detail in fallbacks {
            if text.len() > chars {
                text = self.line(detail, usize::MAX);
            }
        }
        if text.len() > chars {
            text = self.line(BARE, chars);
        }
        Description { text, is_abridged }
    }

    /// Once the columns have taken `chars` characters, only key columns are added.
    fn line(&self, detail: Detail, chars: usize) -> String {
        let table = self.table;
        let mut items = Vec::new();
        let mut used = 0;
        for column in &table.columns {
            if used < chars || self.is_in_a_key(column) {
                let item = self.column(column, detail);
                used += item.len() + 2;
                items.push(item);
            }
        }
        if items.len() < table.columns.len() {
            items.push(format!("… {} more", table.columns.len() - items.len()));
        }
        for key in table.unique_keys.iter().filter(|key| key.len() > 1) {
            items.push(format!("KEY ({})", self.spell_all(key)));
        }
        for key in table
            .foreign_keys
            .iter()
            .filter(|key| key.columns.len() > 1)
        {
            let columns = self.spell_all(&key.columns);
            let target = self.catalog.spell(&key.target, self.dialect);
            let target_columns = self.spell_all(&key.target_columns);
            items.push(format!("({columns}) -> {target} ({target_columns})"));
        }
        let kind = if table.is_view() { "VIEW " } else { "" };
        let name = self.catalog.spell(&table.name, self.dialect);
        let mut text = format!("{kind}{name}({})", items.join(", "));
        for note in table.layout.iter().chain(&table.comment) {
            text += &format!(" -- {}", line(note, detail.table_chars));
        }
        text
    }

    fn is_in_a_key(&self, column: &Column) -> bool {
        let foreign = self.table.foreign_keys.iter().map(|key| &key.columns);
        let mut keys = self.table.unique_keys.iter().chain(foreign);
        keys.any(|key| key.contains(&column.name))
    }

    fn column(&self, column: &Column, detail: Detail) -> String {
        let name = self.dialect.spell(&column.name);
        // MySQL's name for an enum type repeats its labels.
        let is_enum = column.data_type.starts_with("enum(");
        let data_type = if is_enum { "enum" } else { &column.data_type };
        let mut text = format!("{name} {data_type}").trim_end().to_owned();
        let is_whole_key = |key: &[String]| matches!(key, [only] if *only == column.name);
        if self.table.unique_keys.iter().any(|key| is_whole_key(key)) {
            text += " KEY";
        }
        for key in self
            .table
            .foreign_keys
            .iter()
            .filter(|key| is_whole_key(&key.columns))
        {
            let target = self.catalog.spell(&key.target, self.dialect);
            let arrow = if key.is_guess { "~>" } else { "->" };
            text += &format!(" {arrow} {target}.{}", self.spell_all(&key.target_columns));
        }
        if !column.labels.is_empty() {
            let labels = value_list(&column.labels, self.dialect, LABEL_CHARS);
            text += &format!(" IN ({labels})");
        }
        match &column.unit {
            Some(Unit::Percent) => text += " /* in percent */",
            Some(Unit::Fraction) => text += " /* a fraction of 1 */",
            Some(Unit::Named(unit)) => text += &format!(" /* in {} */", line(unit, 20)),
            _ => {}
        }
        if let Some(comment) = &column.comment
            && detail.column_chars > 0
        {
            text += &format!(" /* {} */", line(comment, detail.column_chars));
        }
        text
    }

    fn spell_all(&self, names: &[String]) -> String {
        let spelt: Vec<String> = names.iter().map(|name| self.dialect.spell(name)).collect();
        spelt.join(", ")
    }
}

/// The values as literals, as far as they fit in `chars`, and then how many are left out.
pub fn value_list(values: &[String], dialect: Dialect, chars: usize) -> String {
    let mut items = Vec::new();
    let mut used = 0;
    for value in values {
        let literal = dialect.literal(value);
        used += literal.len() + 2;
        if used > chars {
            items.push(format!("… {} more", values.len() - items.len()));
            break;
        }
        items.push(literal);
    }
    items.join(", ")
}

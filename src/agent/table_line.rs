//! One table as one line of a prompt, such as `orders(id INTEGER KEY, user_id INTEGER ->
//! users.id)`.

use crate::render::{line, shorten};
use crate::sql::catalog::{Catalog, Column, Table};
use crate::sql::dialect::Dialect;

/// How long a column's description may be, at first and for a wide table.
const COMMENT_CHARS: [usize; 2] = [300, 60];
const TABLE_NOTE_CHARS: usize = 600;
/// How much of a column's list of allowed values is given.
const LABEL_CHARS: usize = 1500;

/// A table, with what is needed to spell its names.
struct TableLine<'a> {
    table: &'a Table,
    catalog: &'a Catalog,
    dialect: Dialect,
}

/// A very wide table loses its descriptions, and then its last columns, rather than take most of
/// the `schema_chars` that all tables share.
pub fn describe(table: &Table, catalog: &Catalog, dialect: Dialect, schema_chars: usize) -> String {
    let table_line = TableLine {
        table,
        catalog,
        dialect,
    };
    for comment_chars in COMMENT_CHARS {
        let text = table_line.whole(comment_chars);
        if text.len() <= schema_chars / 3 {
            return text;
        }
    }
    shorten(&table_line.whole(0), schema_chars / 2)
}

impl TableLine<'_> {
    fn whole(&self, comment_chars: usize) -> String {
        let table = self.table;
        let mut items = Vec::new();
        for column in &table.columns {
            items.push(self.column(column, comment_chars));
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
            text += &format!(" -- {}", line(note, TABLE_NOTE_CHARS));
        }
        text
    }

    fn column(&self, column: &Column, comment_chars: usize) -> String {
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
        if let Some(comment) = &column.comment
            && comment_chars > 0
        {
            text += &format!(" /* {} */", line(comment, comment_chars));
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

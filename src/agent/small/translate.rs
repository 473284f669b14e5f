//! Turns a small model's short SQL into the database's own, with its joins.

use super::clauses::Clauses;
use super::joins::JoinTree;
use super::lexeme::Lexeme::{self, Sign, Word};
use super::names::{ShownColumn, ShownTable};
use crate::sql::catalog::Catalog;
use crate::sql::dialect::Dialect;

/// What a reply's words stand for.
pub struct Translator<'a> {
    pub catalog: &'a Catalog,
    pub dialect: Dialect,
    pub tables: &'a [ShownTable<'a>],
    /// Whether the question asks who or which, and not also how much.
    pub wants_names_only: bool,
}

impl Translator<'_> {
    /// `pieces` end with a semicolon, or with the bracket that closes a subquery. Returns `None` if
    /// there is not exactly one way to join the query's tables, or if the joins would skew a sum or
    /// an average.
    pub fn query(&self, pieces: &[Lexeme<'_>]) -> Option<String> {
        let mut clauses = Clauses::read(self.with_subqueries(pieces.split_last()?.1)?);
        clauses.drop_constant_columns();
        clauses.fix_grouping();
        if self.wants_names_only {
            clauses.keep_names_only();
        }
        let base = self
            .tables
            .iter()
            .find(|table| table.word == clauses.from)?;
        let mut used = vec![base.place];
        used.extend(
            clauses
                .pieces()
                .filter_map(|word| Some(self.column(word)?.0.place)),
        );
        let tree = JoinTree::of(self.catalog, &used)?;
        if self.is_skewed_by_joins(&clauses, &tree) {
            return None;
        }
        self.keep_same_names_apart(&mut clauses, &tree);
        let written = |pieces: &[String]| self.expression(pieces, &clauses, base, &tree);

        let mut sql = "SELECT".to_owned();
        if clauses.is_distinct || self.lists_repeats(&clauses, &tree) {
            sql += " DISTINCT";
        }
        let (top, limit) = match self.dialect {
            Dialect::Tsql => (clauses.limit.as_ref(), None),
            _ => (None, clauses.limit.as_ref()),
        };
        sql.extend(top.map(|count| format!(" TOP {count}")));
        let mut selected = Vec::new();
        for item in &clauses.selected {
            let alias = ["MONTH", "YEAR"]
                .contains(&item[0].as_str())
                .then(|| item[0].to_lowercase());
            let alias = alias.map(|alias| format!(" AS {}", self.dialect.spell(&alias)));
            selected.push(written(item)? + &alias.unwrap_or_default());
        }
        sql += &format!(" {} FROM {}", selected.join(", "), tree.sql(self.dialect));
        let groups = clauses.groups.join(&",".to_owned());
        for (keyword, pieces) in [
            ("WHERE", &clauses.filter),
            ("GROUP BY", &groups),
            ("HAVING", &clauses.having),
            ("ORDER BY", &clauses.order),
        ] {
            if !pieces.is_empty() {
                sql += &format!(" {keyword} {}", written(pieces)?);
            }
        }
        sql.extend(limit.map(|count| format!(" LIMIT {count}")));
        Some(sql)
    }

    /// The pieces as text, with each subquery translated into one piece.
    fn with_subqueries(&self, mut rest: &[Lexeme<'_>]) -> Option<Vec<String>> {
        let inner = Self {
            wants_names_only: false,
            ..*self
        };
        let mut pieces = Vec::new();
        while let [first, others @ ..] = rest {
            if let [Sign("("), Word("SELECT"), ..] = rest {
                let (subquery, after) = others.split_at(bracket_length(others)?);
                pieces.push(format!("({})", inner.query(subquery)?));
                rest = after;
            } else {
                pieces.push(first.text().to_owned());
                rest = others;
            }
        }
        Some(pieces)
    }

    /// Two customers may have one name, so a joined table's name is grouped along with its key.
    fn keep_same_names_apart(&self, clauses: &mut Clauses, tree: &JoinTree<'_>) {
        for table in self.tables.iter().filter(|table| tree.repeats(table.place)) {
            let name = table
                .texts()
                .next()
                .filter(|own| own.noun().ends_with("name"));
            let key = vec![table.key().word.clone()];
            let is_listed =
                name.is_some_and(|name| clauses.selected.contains(&vec![name.word.clone()]));
            if is_listed && self.lists_repeats(clauses, tree) {
                clauses.groups.clone_from(&clauses.selected);
                clauses.is_distinct = false;
            }
            let is_grouped =
                name.is_some_and(|name| clauses.groups.contains(&vec![name.word.clone()]));
            if is_grouped && table.key().is_key && !clauses.groups.contains(&key) {
                clauses.groups.insert(0, key);
            }
        }
    }

    /// Whether the query averages a column whose rows a join repeats, or sums such a column of its
    /// FROM table.
    fn is_skewed_by_joins(&self, clauses: &Clauses, tree: &JoinTree<'_>) -> bool {
        let pieces = Vec::from_iter(clauses.pieces().map(String::as_str));
        pieces.windows(4).any(|call| {
            let [function @ ("AVG" | "SUM"), "(", word, ")"] = *call else {
                return false;
            };
            self.column(word).is_some_and(|(table, _)| {
                tree.repeats(table.place) && (function == "AVG" || table.word == clauses.from)
            })
        })
    }

    /// Whether the query is a plain listing, and the joins would repeat every column that it
    /// selects.
    fn lists_repeats(&self, clauses: &Clauses, tree: &JoinTree<'_>) -> bool {
        let is_repeated = |word: &String| {
            self.column(word)
                .is_some_and(|(table, _)| tree.repeats(table.place))
        };
        let only_lists = !clauses.aggregates() && clauses.order.is_empty();
        only_lists && clauses.selected.iter().flatten().all(is_repeated)
    }

    fn expression(
        &self,
        pieces: &[String],
        clauses: &Clauses,
        base: &ShownTable<'_>,
        tree: &JoinTree<'_>,
    ) -> Option<String> {
        let pieces = Vec::from_iter(pieces.iter().map(String::as_str));
        let mut parts = Vec::new();
        let mut rest = &pieces[..];
        while let [first, ..] = rest {
            let (part, taken) = match rest {
                ["*"] if tree.has_joins() => (
                    format!("{}.*", self.dialect.spell(&base.table.name.table)),
                    1,
                ),
                ["COUNT", "(", "*", ")", ..] if clauses.groups.is_empty() => {
                    (self.count(&base.key().word, tree)?, 4)
                }
                ["COUNT", "(", word, ")", ..] if *word != "*" => (self.count(word, tree)?, 4),
                [unit @ ("MONTH" | "YEAR"), "(", word, ")", ..] => {
                    (self.period(unit, &self.spell(word, tree)?), 4)
                }
                // Some engines drop the fraction when they divide whole numbers.
                ["/", ..] => ("* 1.0 /".to_owned(), 1),
                _ if first.starts_with('\'') => (self.literal(first), 1),
                _ => (
                    self.spell(first, tree)
                        .unwrap_or_else(|| (*first).to_owned()),
                    1,
                ),
            };
            parts.push(part);
            rest = &rest[taken..];
        }
        Some(with_spaces(&parts))
    }

    /// Counting a table's key counts its rows, each once.
    fn count(&self, word: &str, tree: &JoinTree<'_>) -> Option<String> {
        let (table, column) = self.column(word)?;
        let spelt = self.spell(word, tree)?;
        Some(
            match (column.word == table.key().word, tree.repeats(table.place)) {
                (true, true) if !table.table.unique_keys.is_empty() => {
                    format!("COUNT(DISTINCT {spelt})")
                }
                (true, _) => "COUNT(*)".to_owned(),
                (false, _) => format!("COUNT({spelt})"),
            },
        )
    }

    fn period(&self, unit: &str, date: &str) -> String {
        match (self.dialect, unit) {
            (Dialect::Sqlite, "MONTH") => format!("strftime('%Y-%m', {date})"),
            (Dialect::Duckdb, "MONTH") => format!("strftime({date}, '%Y-%m')"),
            (Dialect::Postgres | Dialect::Snowflake, "MONTH") => {
                format!("to_char({date}, 'YYYY-MM')")
            }
            (Dialect::Mysql | Dialect::Clickhouse | Dialect::Trino, "MONTH") => {
                format!("DATE_FORMAT({date}, '%Y-%m')")
            }
            (Dialect::Tsql, "MONTH") => format!("FORMAT({date}, 'yyyy-MM')"),
            (Dialect::Bigquery, "MONTH") => format!("FORMAT_DATE('%Y-%m', DATE({date}))"),
            (Dialect::Sqlite, _) => format!("CAST(strftime('%Y', {date}) AS INTEGER)"),
            (Dialect::Tsql, _) => format!("YEAR({date})"),
            (_, _) => {
                format!("EXTRACT(YEAR FROM {date})")
            }
        }
    }

    fn literal(&self, quoted: &str) -> String {
        self.dialect
            .literal(&quoted[1..quoted.len() - 1].replace("''", "'"))
    }

    fn spell(&self, word: &str, tree: &JoinTree<'_>) -> Option<String> {
        let (table, column) = self.column(word)?;
        let name = self.dialect.spell(&column.column.name);
        Some(if tree.has_joins() {
            format!("{}.{name}", self.dialect.spell(&table.table.name.table))
        } else {
            name
        })
    }

    fn column(&self, word: &str) -> Option<(&ShownTable<'_>, &ShownColumn<'_>)> {
        self.tables.iter().find_map(|table| {
            let column = table.columns.iter().find(|column| column.word == word)?;
            Some((table, column))
        })
    }
}

/// The number of pieces up to and including the bracket that closes one that is already open.
fn bracket_length(pieces: &[Lexeme<'_>]) -> Option<usize> {
    let mut depth = 1;
    let last = pieces.iter().position(|piece| {
        depth += i32::from(*piece == Sign("(")) - i32::from(*piece == Sign(")"));
        depth == 0
    });
    Some(last? + 1)
}

fn with_spaces(parts: &[String]) -> String {
    const CALLS: [&str; 5] = ["COUNT", "SUM", "AVG", "MIN", "MAX"];
    let mut sql = String::new();
    let mut last = "(";
    for part in parts.iter().filter(|part| !part.is_empty()) {
        let touches = last == "(" || part == ")" || part == "," || CALLS.contains(&last);
        sql.extend((!touches).then_some(' '));
        sql += part;
        last = part;
    }
    sql
}

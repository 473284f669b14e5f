//! The places where a query compares a column with a string that its author wrote.

use std::collections::HashSet;
use std::ops::ControlFlow;

use regex::Regex;
use sqlparser::ast::{BinaryOperator, Expr, InTarget, Select, SelectItem, TableFactor};

use super::calls::{arguments, name_of};
use super::lineage::{NamedTable, columns_meant};
use super::tables::Tables;
use super::tree::{Visitor, visit, visit_expressions};
use super::{CheckedSql, Guard};
use crate::sql::catalog::{Column, ColumnName, Table};
use crate::sql::checks::{bare, string_in};
use crate::sql::dialect::Dialect;

/// The most comparisons that are reported of one query.
const MAX_COMPARISONS: usize = 100;

/// A column, tested against a string with `=`, `IN`, `LIKE` or one of their opposites.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The columns that the name may mean. There is nearly always just one.
    pub columns: Vec<ColumnName>,
    pub text: String,
    /// What the text matches, if it is a pattern for `LIKE`.
    pattern: Option<Regex>,
    ignores_case: bool,
    /// What is done to the column's value first, from the outside in.
    foldings: Vec<TextFolding>,
}

/// A function that changes a text before it is compared.
#[derive(Clone, Copy, Debug)]
enum TextFolding {
    Lower,
    Upper,
    Trim,
}

/// How two texts are compared.
#[derive(Clone, Copy)]
enum TextTest {
    Equals,
    Like { ignores_case: bool },
}

/// The tables that a statement reads anywhere, and the names that it gives to computed columns.
pub(super) struct Surroundings<'a> {
    tables: &'a Tables,
    sources: Vec<NamedTable<'a>>,
    computed: HashSet<String>,
}

impl Guard {
    /// The comparisons with a table's own text or enum columns. This is advice, and may miss some.
    pub fn comparisons(&self, sql: &CheckedSql) -> Vec<Comparison> {
        let Some(tables) = &self.tables else {
            return Vec::new();
        };
        let found = self.inspect(sql, |statement| {
            let mut surroundings = Surroundings::new(tables);
            let _ = visit(statement, &mut surroundings);
            let mut found = Vec::new();
            let _ = visit_expressions(statement, |expr| {
                for (column, literal, test) in tests_in(expr, self.dialect) {
                    found.extend(surroundings.comparison(column, literal, test));
                    if found.len() == MAX_COMPARISONS {
                        return ControlFlow::Break(());
                    }
                }
                ControlFlow::Continue(())
            });
            found
        });
        found.unwrap_or_default()
    }
}

impl Comparison {
    /// Whether a stored value is sure to match. Only ASCII letters are taken to have a case, and
    /// no collation is counted on, since engines and their settings differ in both.
    pub fn matches(&self, value: &str) -> bool {
        let mut value = fold(value, &self.foldings);
        if self.ignores_case {
            value.make_ascii_lowercase();
        }
        match &self.pattern {
            Some(pattern) => pattern.is_match(&value),
            None if self.ignores_case => value.eq_ignore_ascii_case(&self.text),
            None => value == self.text,
        }
    }

    /// Whether its text is a pattern, which a part of a value may match.
    pub fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }
}

/// Each pair of operands that `expr` itself compares, in both orders where either may be the
/// column.
fn tests_in(expr: &Expr, dialect: Dialect) -> Vec<(&Expr, &Expr, TextTest)> {
    let like_ignores_case = match dialect {
        Dialect::Sqlite => true,
        Dialect::Postgres
        | Dialect::Mysql
        | Dialect::Tsql
        | Dialect::Bigquery
        | Dialect::Duckdb
        | Dialect::Clickhouse
        | Dialect::Trino
        | Dialect::Snowflake => false,
    };
    let equals = TextTest::Equals;
    match expr {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq | BinaryOperator::NotEq,
            right,
        } => vec![(left, right, equals), (right, left, equals)],
        Expr::In {
            expr,
            target: InTarget::List(items),
            ..
        } => items.iter().map(|item| (&**expr, item, equals)).collect(),
        Expr::AnyOp {
            left,
            right,
            compare_op: BinaryOperator::Eq,
            ..
        } if let Expr::Array(array) = bare(right) => array
            .elem
            .iter()
            .map(|item| (&**left, item, equals))
            .collect(),
        Expr::Case {
            operand: Some(operand),
            conditions,
            ..
        } => Vec::from_iter(
            conditions
                .iter()
                .map(|when| (&**operand, &when.condition, equals)),
        ),
        Expr::Like {
            expr,
            pattern,
            escape_char: None,
            ..
        } => {
            let ignores_case = like_ignores_case;
            vec![(expr, pattern, TextTest::Like { ignores_case })]
        }
        Expr::ILike {
            expr,
            pattern,
            escape_char: None,
            ..
        } => {
            vec![(expr, pattern, TextTest::Like { ignores_case: true })]
        }
        _ => Vec::new(),
    }
}

impl<'a> Surroundings<'a> {
    /// It knows nothing until a statement has visited it.
    pub fn new(tables: &'a Tables) -> Self {
        Self {
            tables,
            sources: Vec::new(),
            computed: HashSet::new(),
        }
    }

    fn comparison(&self, column: &Expr, literal: &Expr, test: TextTest) -> Option<Comparison> {
        let literal = Operand::of(literal);
        let text = fold(&string_in(literal.core)?, &literal.foldings);
        let column = Operand::of(column);
        let mut columns = Vec::new();
        let mut is_padded = false;
        for (table, found) in self.columns_named(column.core) {
            let name = ColumnName::of(table, found);
            let is_array = found.data_type.contains(['[', '<']);
            if (found.is_text() || !found.labels.is_empty())
                && !is_array
                && !columns.contains(&name)
            {
                is_padded |= found.is_padded(self.tables.dialect);
                columns.push(name);
            }
        }
        if columns.is_empty() {
            return None;
        }
        let ignores_case = column.is_nocase
            || literal.is_nocase
            || matches!(test, TextTest::Like { ignores_case: true });
        let ignores_padding =
            is_padded && column.foldings.is_empty() && literal.foldings.is_empty();
        let (text, pattern) = match test {
            TextTest::Equals if ignores_padding => (text.trim_end_matches(' ').to_owned(), None),
            TextTest::Equals => (text, None),
            TextTest::Like { .. } => {
                // PostgreSQL matches a pattern against the padding too, which is not known here.
                let meets_padding = is_padded && column.foldings.is_empty() && !text.ends_with('%');
                let suffix = if meets_padding { " " } else { "" };
                let pattern = like_as_regex(&text, suffix, ignores_case)?;
                (text, Some(pattern))
            }
        };
        Some(Comparison {
            columns,
            text,
            pattern,
            ignores_case,
            foldings: column.foldings,
        })
    }

    /// The tables' own columns that `expr` may be, whatever else has their name.
    pub fn tables_columns_named(&self, expr: &Expr) -> Vec<(&Table, &Column)> {
        columns_meant(expr, &self.sources).collect()
    }

    /// The visible columns of the table that the query calls by this name.
    pub fn columns_of(&self, name: &str) -> Vec<(&Table, &Column)> {
        let sources = self.sources.iter();
        let named = sources.filter(|source| source.name.eq_ignore_ascii_case(name));
        let columns = named.flat_map(|source| {
            source
                .table
                .columns
                .iter()
                .map(|column| (source.table, column))
        });
        columns.filter(|(_, column)| !column.hidden).collect()
    }

    /// Whether a column's name alone would leave a reader unsure of its table.
    pub fn is_unclear(&self, table: &Table, column: &Column) -> bool {
        let says_little =
            ["name", "id", "type", "code"].contains(&column.name.to_lowercase().as_str());
        let mut others = self
            .sources
            .iter()
            .filter(|other| other.table.name != table.name);
        others.any(|other| says_little || other.table.column(&column.name).is_some())
    }

    /// The visible columns that a `*` over these FROM items takes from tables.
    pub fn columns_under(&self, factors: &[&TableFactor]) -> Vec<(&Table, &Column)> {
        let mut columns = Vec::new();
        for source in factors
            .iter()
            .filter_map(|factor| NamedTable::of(factor, self.tables))
        {
            let visible = source.table.columns.iter().filter(|column| !column.hidden);
            columns.extend(visible.map(|column| (source.table, column)));
        }
        columns
    }

    /// A name under a subquery's or a CTE's alias is taken for the table's column of that name,
    /// unless the statement computes something under it.
    pub fn columns_named(&self, expr: &Expr) -> Vec<(&Table, &Column)> {
        let (name, is_qualified) = match expr {
            Expr::Identifier(name) => (name, false),
            Expr::CompoundIdentifier(path) if let Some(name) = path.last() => (name, true),
            _ => return Vec::new(),
        };
        let meant: Vec<_> = columns_meant(expr, &self.sources).collect();
        if is_qualified && !meant.is_empty() {
            return meant;
        }
        if self.computed.contains(&name.value.to_lowercase()) {
            return Vec::new();
        }
        columns_meant(&Expr::Identifier(name.clone()), &self.sources).collect()
    }
}

impl Visitor for Surroundings<'_> {
    type Break = ();

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        self.sources.extend(NamedTable::of(factor, self.tables));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for item in &select.projection {
            let SelectItem::ExprWithAlias { expr, alias } = item else {
                continue;
            };
            let own_name = match expr {
                Expr::Identifier(name) => Some(name),
                Expr::CompoundIdentifier(path) => path.last(),
                _ => None,
            };
            if own_name.is_none_or(|name| !name.value.eq_ignore_ascii_case(&alias.value)) {
                self.computed.insert(alias.value.to_lowercase());
            }
        }
        ControlFlow::Continue(())
    }
}

/// One side of a comparison, taken apart.
struct Operand<'a> {
    core: &'a Expr,
    foldings: Vec<TextFolding>,
    /// Whether it has SQLite's `COLLATE NOCASE`.
    is_nocase: bool,
}

impl<'a> Operand<'a> {
    fn of(expr: &'a Expr) -> Self {
        let mut operand = Self {
            core: bare(expr),
            foldings: Vec::new(),
            is_nocase: false,
        };
        loop {
            let inner = match operand.core {
                Expr::Collate { expr, collation } => {
                    operand.is_nocase |= collation.to_string().eq_ignore_ascii_case("nocase");
                    &**expr
                }
                core if let Some((folding, inner)) = folding_in(core) => {
                    operand.foldings.push(folding);
                    inner
                }
                _ => return operand,
            };
            operand.core = bare(inner);
        }
    }
}

fn folding_in(expr: &Expr) -> Option<(TextFolding, &Expr)> {
    match expr {
        Expr::Trim {
            expr,
            trim_where: None,
            trim_what: None,
            trim_characters: None,
        } => Some((TextFolding::Trim, expr)),
        Expr::Function(call) => {
            let argument = arguments(call).next()?;
            match name_of(call).as_str() {
                "lower" => Some((TextFolding::Lower, argument)),
                "upper" => Some((TextFolding::Upper, argument)),
                _ => None,
            }
        }
        _ => None,
    }
}

fn fold(text: &str, foldings: &[TextFolding]) -> String {
    let mut text = text.to_owned();
    for folding in foldings.iter().rev() {
        match folding {
            TextFolding::Lower => text.make_ascii_lowercase(),
            TextFolding::Upper => text.make_ascii_uppercase(),
            TextFolding::Trim => text = text.trim_matches(' ').to_owned(),
        }
    }
    text
}

/// Returns `None` for a pattern with a character that only some engines give a meaning.
fn like_as_regex(pattern: &str, suffix: &str, ignores_case: bool) -> Option<Regex> {
    if pattern.contains(['\\', '[']) {
        return None;
    }
    let mut regex = "(?s)^".to_owned();
    for mut letter in pattern.chars().chain(suffix.chars()) {
        if ignores_case {
            letter.make_ascii_lowercase();
        }
        match letter {
            '%' => regex += ".*",
            '_' => regex += ".",
            _ => regex += &regex::escape(&letter.to_string()),
        }
    }
    Regex::new(&(regex + "$")).ok()
}

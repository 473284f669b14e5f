//! The places where a query compares a column with a string that its author wrote.

use regex::Regex;
use sqlparser::ast::BinaryOperator;

use crate::sql::catalog::ColumnName;
use crate::sql::dialect::Dialect;
use crate::sql::guard::resolved::{CallKind, ExprId, Operation, ResolvedQuery};
use crate::sql::guard::{CheckedSql, Guard};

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
    /// The functions applied to the column's value before the comparison, outermost first.
    foldings: Vec<TextFolding>,
}

/// A function that changes a text before it is compared.
#[derive(Clone, Copy, Debug)]
enum TextFolding {
    Lower,
    Upper,
    Trim,
}

#[derive(Clone, Copy)]
enum TextTest {
    Equals,
    Like { ignores_case: bool },
}

impl Guard {
    /// The comparisons with a table's own text or enum columns. This is advice, and may miss some.
    pub fn comparisons(&self, sql: &CheckedSql) -> Vec<Comparison> {
        let found = self.with_resolved(&sql.text, |query| {
            let expressions = query.written_expressions().into_iter();
            expressions
                .flat_map(|id| tests_in(query, id))
                .filter_map(|(column, literal, test)| comparison(query, column, literal, test))
                .take(MAX_COMPARISONS)
                .collect()
        });
        found.unwrap_or_default()
    }
}

/// The numbers that the query's conditions pick rows by, such as the 2 of `store_id = 2`.
pub(super) fn matched_numbers(query: &ResolvedQuery<'_>) -> Vec<String> {
    let mut numbers = Vec::new();
    let queries = query.queries_under(query.root).into_iter();
    for id in query.parts(queries.flat_map(|own| query[own].all_conditions())) {
        for (column, value, test) in tests_in(query, id) {
            if let (Operation::Number(digits), TextTest::Equals) = (&query[value].operation, test)
                && query.passed_column(column).is_some()
                && numbers.len() < MAX_COMPARISONS
            {
                numbers.push(digits.clone());
            }
        }
    }
    numbers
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

    pub fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }
}

/// The pairs of operands that this expression compares. Where either operand may be the column, the
/// pair comes in both orders.
fn tests_in(query: &ResolvedQuery<'_>, id: ExprId) -> Vec<(ExprId, ExprId, TextTest)> {
    let like_ignores_case = match query.tables.dialect {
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
    match (&query[id].operation, &query[id].operands[..]) {
        (Operation::Binary(BinaryOperator::Eq | BinaryOperator::NotEq), &[left, right]) => {
            vec![(left, right, equals), (right, left, equals)]
        }
        (Operation::InList, [tested, items @ ..]) => {
            items.iter().map(|&item| (*tested, item, equals)).collect()
        }
        (Operation::Like { ignores_case }, &[tested, pattern]) => {
            let ignores_case = *ignores_case || like_ignores_case;
            vec![(tested, pattern, TextTest::Like { ignores_case })]
        }
        _ => Vec::new(),
    }
}

fn comparison(
    query: &ResolvedQuery<'_>,
    column: ExprId,
    literal: ExprId,
    test: TextTest,
) -> Option<Comparison> {
    let literal = Operand::of(query, literal);
    let Operation::Text(text) = &query[literal.core].operation else {
        return None;
    };
    let text = fold(text, &literal.foldings);
    let column = Operand::of(query, column);
    let meanings = query.reachable([column.core], |id| match query[id].operation {
        _ if query.stored_column(id).is_some() => Vec::new(),
        Operation::Candidates | Operation::Combined => query[id].operands.clone(),
        _ => Vec::from_iter(query.definition(id)),
    });
    let mut columns = Vec::new();
    let mut is_padded = false;
    for (table, found) in meanings
        .into_iter()
        .filter_map(|id| query.stored_column(id))
    {
        let name = ColumnName::of(table, found);
        let is_array = found.data_type.contains(['[', '<']);
        if (found.is_text() || !found.labels.is_empty()) && !is_array && !columns.contains(&name) {
            is_padded |= found.is_padded(query.tables.dialect);
            columns.push(name);
        }
    }
    if columns.is_empty() {
        return None;
    }
    let ignores_case = column.is_nocase
        || literal.is_nocase
        || matches!(test, TextTest::Like { ignores_case: true });
    let ignores_padding = is_padded && column.foldings.is_empty() && literal.foldings.is_empty();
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

/// One side of a comparison, with its casts, collation and text functions peeled off `core`.
struct Operand {
    core: ExprId,
    foldings: Vec<TextFolding>,
    /// Whether the operand has SQLite's `COLLATE NOCASE`.
    is_nocase: bool,
}

impl Operand {
    fn of(query: &ResolvedQuery<'_>, id: ExprId) -> Self {
        let mut operand = Self {
            core: id,
            foldings: Vec::new(),
            is_nocase: false,
        };
        while let [inner] = query[operand.core].operands[..] {
            match &query[operand.core].operation {
                Operation::Cast(_) => {}
                Operation::Collate(collation) => operand.is_nocase |= collation == "nocase",
                Operation::Call(call) if call.kind == CallKind::Scalar => {
                    match call.name.as_str() {
                        "lower" => operand.foldings.push(TextFolding::Lower),
                        "upper" => operand.foldings.push(TextFolding::Upper),
                        "trim" => operand.foldings.push(TextFolding::Trim),
                        _ => break,
                    }
                }
                _ => break,
            }
            operand.core = inner;
        }
        operand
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

//! Whether a draft follows the metrics that bear on its question.

use regex::regex;

use super::knowledge::Aggregate;
use crate::sql::catalog::{Table, mentions};
use crate::sql::guard::{FormulaUse, Guard, statements};

/// A metric that aggregates one table, in the form that a draft is compared with.
#[derive(Clone)]
pub struct MetricQuery {
    /// The table's position in the catalog.
    pub table: usize,
    expression: String,
    /// The metric over the whole table.
    sql: String,
    /// The table's name, and the quoted words of the metric's filter, in lower case.
    table_name: String,
    filter_words: Vec<String>,
}

impl MetricQuery {
    /// `spelling` is the table's name as a query must have it, and `at` its position in the catalog.
    pub fn new(aggregate: &Aggregate, table: &Table, spelling: &str, at: usize) -> Self {
        let filters = aggregate.filters.join(" ").to_lowercase();
        let strings = regex!("'[^']*'")
            .find_iter(&filters)
            .map(|own| own.as_str());
        // A date may be written in many ways.
        let words = strings.filter(|string| string.contains(char::is_alphabetic));
        Self {
            table: at,
            expression: aggregate.expression.clone(),
            sql: format!("SELECT {}", aggregate.over(spelling)),
            table_name: table.name.table.to_lowercase(),
            filter_words: words.map(str::to_owned).collect(),
        }
    }

    fn differs_only_in_filter(&self, other: &Self) -> bool {
        self.table == other.table && self.expression.eq_ignore_ascii_case(&other.expression)
    }

    /// Whether the text names the metric's table, but lacks a word of its filter.
    fn lacks_a_word(&self, lower_sql: &str) -> bool {
        mentions(lower_sql, &self.table_name)
            && self
                .filter_words
                .iter()
                .any(|word| !lower_sql.contains(word))
    }
}

/// What the statements of `sql` do with each metric. Where the two cannot be compared, as when the
/// filter is on another table, only a missing word of the filter is noticed.
pub fn judge(sql: &str, metrics: &[&MetricQuery], guard: &Guard) -> Vec<FormulaUse> {
    if metrics.is_empty() {
        return Vec::new();
    }
    let texts = Vec::from_iter(metrics.iter().map(|metric| metric.sql.as_str()));
    let mut uses = vec![FormulaUse::Absent; metrics.len()];
    for statement in statements(sql, guard.dialect()) {
        for (known, found) in uses
            .iter_mut()
            .zip(guard.formula_uses(&statement.sql, &texts))
        {
            *known = found.max(*known);
        }
    }
    let followed = metrics
        .iter()
        .zip(&uses)
        .filter(|(_, found)| **found == FormulaUse::Follows);
    let followed = Vec::from_iter(followed.map(|(metric, _)| *metric));
    let lower_sql = sql.to_lowercase();
    for (metric, found) in metrics.iter().zip(&mut uses) {
        if *found == FormulaUse::Unknown && metric.lacks_a_word(&lower_sql) {
            *found = FormulaUse::LacksFilter;
        }
        // A question on "gross revenue" names "revenue" too, and is right to leave its filter out.
        let is_replaced = followed
            .iter()
            .any(|other| other.differs_only_in_filter(metric));
        if *found == FormulaUse::LacksFilter && is_replaced {
            *found = FormulaUse::Absent;
        }
    }
    uses
}

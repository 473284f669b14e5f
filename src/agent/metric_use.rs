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

    /// Where the SQL cannot be compared with the metric, its text can still show a departure.
    fn judge_text(&self, lower_sql: &str) -> FormulaUse {
        if !mentions(lower_sql, &self.table_name) {
            FormulaUse::Absent
        } else if self
            .filter_words
            .iter()
            .any(|word| !lower_sql.contains(word))
        {
            FormulaUse::LacksFilter
        } else {
            FormulaUse::Unknown
        }
    }
}

/// What the statements of `sql` do with each metric. Beside each is whether the model says that it
/// has followed it.
pub fn judge(sql: &str, metrics: &[(&MetricQuery, bool)], guard: &Guard) -> Vec<FormulaUse> {
    if metrics.is_empty() {
        return Vec::new();
    }
    let texts = Vec::from_iter(metrics.iter().map(|(metric, _)| metric.sql.as_str()));
    let mut uses = vec![FormulaUse::Absent; metrics.len()];
    for statement in statements(sql, guard.dialect()) {
        let found = guard.formula_uses(&statement.sql, &texts);
        uses = Vec::from_iter(
            uses.into_iter()
                .zip(found)
                .map(|(known, found)| known.and(found)),
        );
    }
    let lower_sql = sql.to_lowercase();
    let judged = || metrics.iter().zip(&uses);
    let settle = |(&(metric, is_claimed), &found): (&(&MetricQuery, bool), &FormulaUse)| {
        // A question on "gross revenue" names "revenue" too, and is right to leave its filter out.
        let follows_a_sibling = judged().any(|((other, _), found)| {
            *found == FormulaUse::Follows && other.differs_only_in_filter(metric)
        });
        match found {
            FormulaUse::Unknown => metric.judge_text(&lower_sql),
            FormulaUse::LacksFilter if follows_a_sibling && !is_claimed => FormulaUse::Absent,
            FormulaUse::PartlyFiltered if follows_a_sibling => FormulaUse::Unknown,
            _ => found,
        }
    };
    judged().map(settle).collect()
}

//! A figure that the team has defined once, so that every query works it out in the same way.

use regex::regex;

use super::note::TableReference;

/// A named figure, from dbt or from the knowledge file.
#[derive(Clone)]
pub struct Metric {
    pub name: String,
    /// What people call the metric, if that is not its name.
    pub label: Option<String>,
    pub description: Option<String>,
    pub formula: Formula,
}

#[derive(Clone)]
pub enum Formula {
    Aggregate(Aggregate),
    /// Computed from other metrics, whose names appear in the text.
    Composed {
        text: String,
        inputs: Vec<String>,
    },
}

/// One aggregate over the rows of one table.
#[derive(Clone)]
pub struct Aggregate {
    pub table: TableReference,
    /// As SQL, such as `sum(total)`.
    pub expression: String,
    /// The conditions, as SQL, that a row must all meet.
    pub filters: Vec<String>,
    /// The column that puts a row into a period.
    pub time_column: Option<String>,
}

impl Aggregate {
    /// The columns that the aggregate plainly names: its time column, and any that is a call's only
    /// argument.
    pub fn columns(&self) -> Vec<&str> {
        let argument = regex!(r"(?i)\b(?:sum|avg|count|min|max)\((?:distinct )?(\pL\w*)\)");
        let arguments = argument.captures_iter(&self.expression);
        let mut columns = Vec::from_iter(arguments.map(|found| found.extract::<1>().1[0]));
        let time_column = self.time_column.as_deref();
        columns.extend(time_column.filter(|name| regex!(r"^\w+$").is_match(name)));
        columns
    }

    /// The definition in one line. `table` is how that line spells the table's name.
    pub fn describe(&self, table: &str) -> String {
        match &self.time_column {
            Some(column) => format!("{}, dated by {column}", self.over(table)),
            None => self.over(table),
        }
    }

    /// The SQL that follows SELECT.
    pub fn over(&self, table: &str) -> String {
        let mut text = format!("{} FROM {table}", uncommented(&self.expression));
        let filters = Vec::from_iter(self.filters.iter().map(|filter| uncommented(filter)));
        match &filters[..] {
            [] => {}
            [only] => text += &format!(" WHERE {only}"),
            several => text += &format!(" WHERE ({})", several.join(") AND (")),
        }
        text
    }
}

/// Removes `--` comments. Once the SQL is on one line, a comment would swallow all that follows it.
fn uncommented(sql: &str) -> String {
    let string_or_comment = regex!(r#"('[^']*'|"[^"]*")|--.*"#);
    string_or_comment.replace_all(sql, "$1").trim().to_owned()
}

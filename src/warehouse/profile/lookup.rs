//! One query that lists the values of several columns, for a model that has asked to see them.

use super::plan::is_text_array;
use super::{ByteBudget, Permit, ProfileQuery, Subject, select_at_most, trim};
use crate::sql::catalog::ColumnName;
use crate::sql::dialect::Dialect;
use crate::sql::profile::{Permission, Profile};
use crate::sql::rows::{Kind, Rows};
use crate::sql::sensitive::looks_private;
use crate::warehouse::{Database, Result};

/// How many values are listed of one column, and of one that looks personal or secret.
const LISTED_VALUES: usize = 150;
const LISTED_PRIVATE_VALUES: usize = 10;
const WORD_CHARS: usize = 100;

/// A look-up in which every column may be read without a click.
pub struct ValueLookup {
    query: ProfileQuery,
    columns: Vec<ColumnName>,
    permissions: Vec<Permission>,
}

impl ValueLookup {
    /// As [`lookup_sql`], with the right to run it.
    pub fn new(permits: &[Permit<'_>], words: &[String]) -> Self {
        let subjects: Vec<Subject<'_>> = permits.iter().map(|permit| permit.subject).collect();
        Self {
            query: ProfileQuery(lookup_sql(&subjects, words)),
            columns: subjects.iter().map(Subject::name).collect(),
            permissions: permits.iter().map(Permit::permission).collect(),
        }
    }

    /// The query's text, for the audit.
    pub fn sql(&self) -> &str {
        self.query.sql()
    }

    /// # Errors
    /// Fails when the database does, or when the query is too slow or too dear.
    pub async fn read(&self, database: &Database) -> Result<Vec<Profile>> {
        let budget = ByteBudget::new(database.profile_bytes_cap());
        let rows = database.profile(&self.query, &budget).await?;
        let mut found = found_in(&rows, &self.columns);
        for (profile, &permission) in found.iter_mut().zip(&self.permissions) {
            trim(profile, permission);
        }
        Ok(found)
    }
}

/// Lists each column's values, with those that hold one of the words first. Of a column that looks
/// personal or secret, it lists no others.
pub fn lookup_sql(subjects: &[Subject<'_>], words: &[String]) -> String {
    if let [only] = subjects {
        return only.list(&only.column_sql(), words);
    }
    let mut lists = Vec::new();
    for (number, subject) in (1..).zip(subjects) {
        let list = subject.list(&subject.as_text(), words);
        lists.push(format!(
            "SELECT {number} AS list_number, stored_value FROM ({list}) AS list_{number}"
        ));
    }
    lists.join(" UNION ALL ")
}

/// Reads the rows of [`lookup_sql`] for these columns.
pub fn found_in(rows: &Rows, columns: &[ColumnName]) -> Vec<Profile> {
    let mut found = Vec::new();
    for (number, column) in (1..).zip(columns) {
        let mut profile = Profile::empty(column.clone());
        for row in &rows.rows {
            match &row[..] {
                [Some(value)] => profile.values.push(value.clone()),
                [Some(list), Some(value)] if list.parse() == Ok(number) => {
                    profile.values.push(value.clone());
                }
                _ => {}
            }
        }
        profile.are_numbers = matches!(&rows.columns[..], [only] if only.kind == Kind::Number);
        let is_short = rows.cut.is_none() && profile.values.len() < LISTED_VALUES;
        profile.is_whole = is_short && !looks_private(column);
        trim(&mut profile, Permission::AllValues);
        found.push(profile);
    }
    found
}

impl Subject<'_> {
    fn list(&self, value: &str, words: &[String]) -> String {
        let column = self.column_sql();
        let tests: Vec<String> = words.iter().flat_map(|word| self.tests_for(word)).collect();
        let holds_a_word = tests.join(" OR ");
        let mut condition = format!("{column} IS NOT NULL");
        let mut order = "count(*) DESC, 1".to_owned();
        let is_private = looks_private(&self.name());
        if !tests.is_empty() && is_private {
            condition = holds_a_word;
        } else if !tests.is_empty() {
            order = format!("max(CASE WHEN {holds_a_word} THEN 1 ELSE 0 END) DESC, {order}");
        }
        let rest = format!(
            "{value} AS stored_value FROM {} WHERE {condition} GROUP BY {column} ORDER BY {order}",
            self.table_sql()
        );
        let rows = if is_private {
            LISTED_PRIVATE_VALUES
        } else {
            LISTED_VALUES
        };
        select_at_most(rows, &rest, self.dialect)
    }

    /// Conditions, of which one holds if the column's value has `word` in it, in any letter case.
    fn tests_for(&self, word: &str) -> Vec<String> {
        let letters = word.chars().filter(|letter| !letter.is_control());
        let word: String = letters.take(WORD_CHARS).collect();
        let mut spellings = vec![word.to_lowercase()];
        // SQLite and some locales lower only ASCII letters, so others are tried in each usual case.
        if !word.is_ascii() {
            let mut letters = spellings[0].chars();
            let initial = letters.next().into_iter().flat_map(char::to_uppercase);
            let capitalised: String = initial.chain(letters).collect();
            for other in [capitalised, word.to_uppercase(), word] {
                let other = other.to_ascii_lowercase();
                if !spellings.contains(&other) {
                    spellings.push(other);
                }
            }
        }
        let text = if self.column.is_text() && !is_text_array(self.column) {
            self.column_sql()
        } else {
            self.as_text()
        };
        let test = |spelling: &String| {
            let word = self.dialect.literal(spelling);
            match self.dialect {
                Dialect::Sqlite | Dialect::Mysql => format!("instr(lower({text}), {word}) > 0"),
                Dialect::Postgres | Dialect::Bigquery | Dialect::Duckdb | Dialect::Trino => {
                    format!("strpos(lower({text}), {word}) > 0")
                }
                // The function takes no FixedString.
                Dialect::Clickhouse => format!(
                    "positionCaseInsensitiveUTF8({}, {word}) > 0",
                    self.as_text()
                ),
                Dialect::Tsql | Dialect::Snowflake => {
                    format!("charindex({word}, lower({text})) > 0")
                }
            }
        };
        spellings.iter().map(test).collect()
    }

    fn as_text(&self) -> String {
        let text_type = match self.dialect {
            Dialect::Sqlite | Dialect::Postgres => "text",
            Dialect::Mysql => "CHAR",
            Dialect::Tsql => "nvarchar(4000)",
            Dialect::Bigquery => "STRING",
            Dialect::Duckdb | Dialect::Trino | Dialect::Snowflake => "VARCHAR",
            Dialect::Clickhouse => "Nullable(String)",
        };
        format!("CAST({} AS {text_type})", self.column_sql())
    }
}

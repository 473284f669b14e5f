//! Reads one column's profile, within bounds on time, rows and bytes billed.

use std::sync::atomic::{AtomicU64, Ordering};

use regex::regex;

use super::{Permit, ProfileQuery, Subject, select_at_most, trim};
use crate::sql::catalog::{Column, ColumnName, in_words, mentions};
use crate::sql::dialect::Dialect;
use crate::sql::profile::{Permission, Profile, ValueRange};
use crate::sql::rows::{Kind, Rows};
use crate::warehouse::{Database, Result, WarehouseError};

/// The most values that are kept of one column.
const MAX_VALUES: usize = 5000;
/// The most rows that are looked at for them. A table with more is large.
const SCANNED_ROWS: usize = 1_000_000;
/// How many rows are enough to show what a date looks like.
const EXAMPLE_ROWS: usize = 3;

#[derive(Clone)]
pub struct ProfilePlan {
    pub column: ColumnName,
    pub permission: Permission,
    /// Whether it holds times that are not text, whose many digits identify nobody.
    holds_times: bool,
    is_padded: bool,
    reads: Vec<PlannedRead>,
}

/// One query, by what its rows are. A read is skipped once an earlier one has made it needless.
#[derive(Clone)]
enum PlannedRead {
    /// Values with their counts, from at most this many rows.
    Counts(ProfileQuery, Option<usize>),
    /// Some of the values.
    Examples(ProfileQuery),
    /// One row, with the lowest and the highest.
    Extremes(ProfileQuery),
    /// The lowest and the highest, as the engine's statistics last found them.
    EstimatedExtremes(ProfileQuery),
}

/// How many more bytes a round of profiles may be billed for.
pub struct ByteBudget(AtomicU64);

/// Whether knowing a column's values would help to write SQL: it holds text, dates or codes.
pub fn is_worth_profiling(column: &Column) -> bool {
    let data_type = column.data_type.to_lowercase();
    let is_one_value =
        !(data_type.contains(['[', '<']) || column.is_compound()) || is_text_array(column);
    let is_whole_number = regex!(r"int(?:eger|\d+)?\b|^num").is_match(&data_type);
    let name = in_words(&column.name);
    let is_code =
        regex!(r"(?:code|status|state|type|kind|flag|level|tier|class|stage)$|^(?:is|has) ");
    // SQLite takes any declared type, and a `bool` there may well hold 'T' and 'F'.
    let is_loosely_typed = ["bool", "BOOL", "BOOLEAN"].contains(&column.data_type.as_str());
    let is_coded = is_whole_number && (is_code.is_match(&name) || is_named_like_a_date(column));
    let is_telling = column.is_text() || column.is_date_of_event() || is_coded || is_loosely_typed;
    is_one_value && is_telling && column.labels.is_empty()
}

/// Whether it is one of PostgreSQL's arrays of text, whose items are profiled.
pub(super) fn is_text_array(column: &Column) -> bool {
    column.is_text() && column.data_type.ends_with("[]")
}

fn is_named_like_a_date(column: &Column) -> bool {
    let date =
        regex!(r"date|\b(?:day|month|year|period|time|timestamp|ts|dt)(?: key| id)?$| (?:at|on)$");
    date.is_match(&in_words(&column.name))
}

impl ProfilePlan {
    /// A large table is not scanned where the engine's statistics, an index or a sample will do.
    pub fn new(permit: Permit<'_>) -> Self {
        let subject = permit.subject;
        let Subject { table, column, .. } = subject;
        // BigQuery bills for a whole column, however few of its rows are wanted.
        let scan_limit = (subject.dialect != Dialect::Bigquery).then_some(SCANNED_ROWS);
        let rows = table.estimated_rows.unwrap_or(0);
        let is_large = scan_limit.is_some_and(|limit| rows >= limit as u64);
        let has_statistics = is_large && subject.dialect == Dialect::Postgres;
        let name = column.name.to_lowercase();
        let is_indexed = table.indexed.iter().any(|index| mentions(index, &name));

        let mut reads = Vec::new();
        if !column.is_date() {
            if has_statistics {
                reads.push(PlannedRead::Examples(subject.commonest_by_statistics()));
            }
            reads.push(PlannedRead::Counts(subject.counts(scan_limit), scan_limit));
        }
        if column.is_date() || is_named_like_a_date(column) {
            if !is_large || is_indexed {
                reads.push(PlannedRead::Extremes(subject.extremes()));
            } else if has_statistics {
                reads.push(PlannedRead::EstimatedExtremes(
                    subject.extremes_by_statistics(),
                ));
            }
        }
        if column.is_date() && scan_limit.is_some() {
            reads.push(PlannedRead::Examples(subject.examples()));
        }
        Self {
            column: subject.name(),
            permission: permit.permission,
            holds_times: column.is_date() || (!column.is_text() && is_named_like_a_date(column)),
            is_padded: column.is_padded(subject.dialect),
            reads,
        }
    }

    /// Every query that it may run, for the audit.
    pub fn sql(&self) -> impl Iterator<Item = &str> {
        self.reads.iter().map(|read| read.query().sql())
    }

    /// A query that fails, or that is too slow or too dear, leaves its part of the profile empty.
    /// Returns `None` if that leaves nothing.
    ///
    /// # Errors
    /// Fails only when the database cannot be reached, which says nothing of the column.
    pub async fn read(&self, database: &Database, budget: &ByteBudget) -> Result<Option<Profile>> {
        let mut profile = Profile::empty(self.column.clone());
        let mut has_failed = false;
        for read in &self.reads {
            let is_needless = match read {
                PlannedRead::Counts(..) | PlannedRead::Examples(_) => profile.was_read(),
                PlannedRead::Extremes(_) | PlannedRead::EstimatedExtremes(_) => false,
            };
            if is_needless {
                continue;
            }
            match database.profile(read.query(), budget).await {
                Ok(rows) => read.add_to(&mut profile, rows),
                Err(outage @ WarehouseError::Unavailable(_)) => return Err(outage),
                Err(_) => has_failed = true,
            }
        }
        for value in profile.values.iter_mut().filter(|_| self.is_padded) {
            value.truncate(value.trim_end_matches(' ').len());
        }
        if has_failed && !profile.was_read() {
            return Ok(None);
        }
        let permission = if self.holds_times {
            Permission::AllValues
        } else {
            self.permission
        };
        trim(&mut profile, permission);
        Ok(Some(profile))
    }
}

impl PlannedRead {
    fn query(&self) -> &ProfileQuery {
        match self {
            Self::Counts(query, _)
            | Self::Examples(query)
            | Self::Extremes(query)
            | Self::EstimatedExtremes(query) => query,
        }
    }

    fn add_to(&self, profile: &mut Profile, rows: Rows) {
        profile.are_numbers |= rows
            .columns
            .first()
            .is_some_and(|own| own.kind == Kind::Number);
        let values = || rows.column(0).flatten().map(str::to_owned).collect();
        match self {
            Self::Counts(_, scan_limit) => {
                let counts = rows.column(1).flatten();
                let scanned: usize = counts.filter_map(|count| count.parse::<usize>().ok()).sum();
                let saw_every_row = scan_limit.is_none_or(|limit| scanned < limit);
                let has_every_value = rows.cut.is_none() && rows.rows.len() < MAX_VALUES;
                profile.is_whole = saw_every_row && has_every_value;
                profile.values = values();
            }
            Self::Examples(_) => profile.values = values(),
            Self::Extremes(_) | Self::EstimatedExtremes(_) => {
                if let Some([Some(first), Some(last)]) = rows.rows.first().map(Vec::as_slice) {
                    profile.range = Some(ValueRange {
                        first: first.clone(),
                        last: last.clone(),
                        is_exact: matches!(self, Self::Extremes(_)),
                    });
                }
            }
        }
    }
}

impl Subject<'_> {
    fn counts(&self, scan_limit: Option<usize>) -> ProfileQuery {
        let mut value = self.column_sql();
        if is_text_array(self.column) {
            value = format!("unnest({value})");
        }
        let values = format!("{value} AS stored_value FROM {}", self.table_sql());
        let scanned = match scan_limit {
            Some(rows) => select_at_most(rows, &values, self.dialect),
            None => format!("SELECT {values}"),
        };
        let counts = format!(
            "stored_value, count(*) AS occurrences FROM ({scanned}) AS scanned \
             GROUP BY stored_value ORDER BY 2 DESC, 1"
        );
        ProfileQuery(select_at_most(MAX_VALUES, &counts, self.dialect))
    }

    fn examples(&self) -> ProfileQuery {
        let column = self.column_sql();
        let values = format!(
            "{column} FROM {} WHERE {column} IS NOT NULL",
            self.table_sql()
        );
        ProfileQuery(select_at_most(EXAMPLE_ROWS, &values, self.dialect))
    }

    fn extremes(&self) -> ProfileQuery {
        let column = self.column_sql();
        let table = self.table_sql();
        ProfileQuery(format!(
            "SELECT min({column}) AS lowest, max({column}) AS highest FROM {table}"
        ))
    }

    fn commonest_by_statistics(&self) -> ProfileQuery {
        let statistics = self.statistics(if is_text_array(self.column) {
            "most_common_elems"
        } else {
            "most_common_vals"
        });
        ProfileQuery(format!("SELECT unnest(items) FROM {statistics}"))
    }

    /// The histogram leaves the commonest values out, so they are taken in as well.
    fn extremes_by_statistics(&self) -> ProfileQuery {
        let bounds = self.statistics("histogram_bounds");
        let commonest = self.statistics("most_common_vals");
        let item = if self.column.is_date() || self.column.is_text() {
            "item COLLATE \"C\""
        } else {
            "item::numeric"
        };
        ProfileQuery(format!(
            "SELECT min({item}), max({item}) FROM (SELECT unnest(items) FROM {bounds} \
             UNION ALL SELECT unnest(items) FROM {commonest}) AS known (item)"
        ))
    }

    /// One of PostgreSQL's arrays of statistics, as a relation with the column `items`. A login is
    /// shown them only for what it may read, and not where row security applies.
    fn statistics(&self, array: &str) -> String {
        let name = &self.table.name;
        let [schema, table, column] =
            [&name.schema, &name.table, &self.column.name].map(|part| self.dialect.literal(part));
        format!(
            "(SELECT {array}::text::text[] AS items FROM pg_catalog.pg_stats \
             WHERE schemaname = {schema} AND tablename = {table} AND attname = {column} \
             ORDER BY inherited DESC LIMIT 1) AS statistics"
        )
    }
}

impl ByteBudget {
    pub fn new(bytes: u64) -> Self {
        Self(AtomicU64::new(bytes))
    }

    /// Takes `bytes` out of it, unless it has too few left. Says whether it did.
    pub(in crate::warehouse) fn spend(&self, bytes: u64) -> bool {
        let take = |left: u64| left.checked_sub(bytes);
        self.0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take)
            .is_ok()
    }
}

//! The fixed queries that find out a column's values: the only ones that run without a click.
//!
//! Invariant: each is built from a [`Permit`], which only [`AllowedColumns`] gives, and only for a
//! visible column that an admin has listed or an approver has allowed.

mod latest;
mod lookup;
mod plan;

use std::collections::HashMap;

pub use self::latest::LatestValue;
pub use self::lookup::{ValueLookup, found_in, lookup_sql};
pub use self::plan::{ByteBudget, ProfilePlan, is_worth_profiling};
use super::Database;
use crate::config::DatabaseUrl;
use crate::job::knowledge::{ApprovedFact, KnowledgeEntry};
use crate::render::shorten;
use crate::sql::catalog::{Catalog, Column, ColumnName, Pattern, Table};
use crate::sql::dialect::Dialect;
use crate::sql::profile::{Permission, Profile, ValueRange};
use crate::sql::sensitive::value_looks_private;

/// A longer value is cut, and marked as that.
const VALUE_CHARS: usize = 100;

/// The columns of one database whose values may be read without a click.
#[derive(Default)]
pub struct AllowedColumns {
    listed: Vec<Pattern>,
    approved: HashMap<ColumnName, Permission>,
    /// The sample holds nothing real, so its values need no approval.
    is_sample: bool,
}

/// A column, with what is needed to spell its name.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub dialect: Dialect,
    pub catalog: &'a Catalog,
    pub table: &'a Table,
    pub column: &'a Column,
}

/// Proof that a column's values may be read.
#[derive(Clone, Copy)]
pub struct Permit<'a> {
    subject: Subject<'a>,
    permission: Permission,
}

/// SQL that was built here, from permits.
#[derive(Clone)]
pub(super) struct ProfileQuery(String);

impl AllowedColumns {
    /// The columns in `profile_columns`, and those that an approved fact allows at the database's
    /// present location.
    pub fn new(database: &Database, facts: &[ApprovedFact]) -> Self {
        let mut approved = HashMap::new();
        for fact in facts {
            let KnowledgeEntry::Columns(allowed) = &fact.entry else {
                continue;
            };
            for column in allowed
                .columns
                .iter()
                .filter(|_| allowed.target == database.target())
            {
                let permission = approved.entry(column.clone()).or_insert(allowed.permission);
                if allowed.permission == Permission::AllValues {
                    *permission = Permission::AllValues;
                }
            }
        }
        Self {
            listed: database.config.profile_columns.clone(),
            approved,
            is_sample: database.url == DatabaseUrl::Sample,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.approved.is_empty() && !self.is_sample
    }

    /// Returns `None` for a column that needs a click.
    pub fn permit<'a>(&self, subject: Subject<'a>) -> Option<Permit<'a>> {
        let Subject { table, column, .. } = subject;
        if table.hidden || column.hidden {
            return None;
        }
        let mut patterns = self.listed.iter();
        let permission =
            if patterns.any(|pattern| pattern.matches_column(&table.name, &column.name)) {
                Permission::AllValues
            } else {
                let approved = self.approved.get(&subject.name()).copied();
                approved.or(self.is_sample.then_some(Permission::HarmlessValues))?
            };
        Some(Permit {
            subject,
            permission,
        })
    }
}

impl Permit<'_> {
    pub fn permission(&self) -> Permission {
        self.permission
    }
}

impl ProfileQuery {
    pub(super) fn sql(&self) -> &str {
        &self.0
    }
}

impl Subject<'_> {
    pub fn name(&self) -> ColumnName {
        ColumnName::of(self.table, self.column)
    }

    fn table_sql(&self) -> String {
        self.catalog.spell(&self.table.name, self.dialect)
    }

    fn column_sql(&self) -> String {
        self.dialect.spell(&self.column.name)
    }
}

/// `SELECT` and then `rest`, with a limit on its rows in the dialect's own form.
fn select_at_most(rows: usize, rest: &str, dialect: Dialect) -> String {
    match dialect {
        Dialect::Tsql => format!("SELECT TOP {rows} {rest}"),
        Dialect::Sqlite
        | Dialect::Postgres
        | Dialect::Mysql
        | Dialect::Bigquery
        | Dialect::Duckdb
        | Dialect::Clickhouse
        | Dialect::Trino
        | Dialect::Snowflake => {
            format!("SELECT {rest} LIMIT {rows}")
        }
    }
}

/// Takes out what the permission does not allow, and cuts long values. Either makes the list
/// partial.
fn trim(profile: &mut Profile, permission: Permission) {
    let before = profile.values.len();
    if permission == Permission::HarmlessValues {
        profile.values.retain(|value| !value_looks_private(value));
        let ends_are_private = |range: &mut ValueRange| {
            value_looks_private(&range.first) || value_looks_private(&range.last)
        };
        profile.range.take_if(ends_are_private);
        // Where most values look private, the rest are likely to be of the same kind.
        if profile.values.len() * 2 < before {
            profile.values.clear();
        }
    }
    profile.is_whole &= profile.values.len() == before;
    for value in &mut profile.values {
        let short = shorten(value, VALUE_CHARS);
        profile.is_whole &= short == *value;
        *value = short;
    }
}

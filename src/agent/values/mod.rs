//! The stored values that the model may see, and which of them go into a prompt.
//!
//! Invariant: it holds only profiles of visible columns, read under a permission that is still in
//! force.

mod lines;
mod literals;
mod named;
mod periods;
mod resemblance;

use std::collections::HashMap;

pub use self::lines::VALUES_CHARS;
pub use self::named::NamedValue;
use self::resemblance::Phrase;
pub(super) use self::resemblance::fold;
use super::prompt_schema::PromptSchema;
use crate::sql::catalog::ColumnName;
use crate::sql::profile::Profile;
use crate::store::{ProfileId, StoredProfile};

/// How many values that resemble the question are given for one column, and in all.
const MATCHES_IN_A_COLUMN: usize = 6;
const MATCHES: usize = 40;

/// What has been read of one database's columns.
#[derive(Default)]
pub struct KnownValues {
    columns: Vec<KnownColumn>,
    by_name: HashMap<ColumnName, usize>,
    /// The profiles in the store that may no longer be used, and are to be erased.
    pub no_longer_allowed: Vec<ProfileId>,
}

/// One column's values, ready to be searched.
struct KnownColumn {
    /// The position of the column's table in the catalog.
    table: usize,
    profile: Profile,
    /// When the values were read. It is `None` for a list that comes from the catalog.
    read_ms: Option<i64>,
    /// Each value, in the form in which it is compared with a question.
    folded: Vec<String>,
}

/// A stored value that resembles some words of a question.
#[derive(Clone)]
pub struct ValueMatch {
    column: usize,
    value: usize,
    score: f32,
}

impl KnownValues {
    /// Keeps each stored profile whose id is still the one that `id_for` gives its column, and
    /// lists the others in `no_longer_allowed`. The catalog's own lists of values are added too, and take
    /// precedence.
    pub fn new(
        stored: Vec<StoredProfile>,
        prompt_schema: &PromptSchema,
        id_for: impl Fn(&ColumnName) -> Option<ProfileId>,
    ) -> Self {
        let mut known = Self::default();
        for (at, table) in prompt_schema.catalog.tables.iter().enumerate() {
            for column in table
                .columns
                .iter()
                .filter(|column| !column.labels.is_empty())
            {
                let profile = Profile {
                    values: column.labels.clone(),
                    is_whole: true,
                    ..Profile::empty(ColumnName::of(table, column))
                };
                known.add(at, profile, None);
            }
        }
        for StoredProfile {
            id,
            read_ms,
            profile,
        } in stored
        {
            let table = prompt_schema.place_of(&profile.column.table);
            let is_current = id_for(&profile.column).is_some_and(|current| current == id);
            match table {
                Some(table) if is_current && !known.by_name.contains_key(&profile.column) => {
                    known.add(table, profile, Some(read_ms));
                }
                _ => known.no_longer_allowed.push(id),
            }
        }
        known
    }

    fn add(&mut self, table: usize, profile: Profile, read_ms: Option<i64>) {
        self.by_name
            .insert(profile.column.clone(), self.columns.len());
        let folded = profile.values.iter().map(|value| resemblance::fold(value));
        self.columns.push(KnownColumn {
            table,
            folded: folded.collect(),
            profile,
            read_ms,
        });
    }

    /// When a column was last read, if it has been.
    pub fn read_ms(&self, column: &ColumnName) -> Option<i64> {
        self.column(column)?.read_ms
    }

    /// The profile to use when a column could not be read again: its last values, marked as
    /// incomplete.
    pub fn outdated(&self, column: &ColumnName) -> Profile {
        let Some(known) = self.column(column) else {
            return Profile::empty(column.clone());
        };
        let mut profile = known.profile.clone();
        profile.is_whole = false;
        if let Some(range) = &mut profile.range {
            range.is_exact = false;
        }
        profile
    }

    fn column(&self, name: &ColumnName) -> Option<&KnownColumn> {
        Some(&self.columns[*self.by_name.get(name)?])
    }

    /// Whether anything is known of a column's values.
    pub fn has(&self, column: &ColumnName) -> bool {
        let known = self.column(column).map(|known| &known.profile);
        known.is_some_and(|profile| !profile.values.is_empty() || profile.range.is_some())
    }

    /// About how much text a search goes through.
    pub fn bytes(&self) -> usize {
        const USUAL_VALUE_BYTES: usize = 16;
        let values = self.columns.iter().map(|column| column.folded.len());
        values.sum::<usize>() * USUAL_VALUE_BYTES
    }

    /// The values that resemble the question most, best first.
    pub fn resembling(&self, question: &str) -> Vec<ValueMatch> {
        if self.columns.is_empty() {
            return Vec::new();
        }
        let question = Phrase::new(question);
        let best_first = |one: &ValueMatch, other: &ValueMatch| other.score.total_cmp(&one.score);
        let mut all = Vec::new();
        for (column, known) in self.columns.iter().enumerate() {
            let mut matches = Vec::new();
            for (value, folded) in known.folded.iter().enumerate() {
                let score = question.resemblance(folded);
                if score > 0.0 {
                    matches.push(ValueMatch {
                        column,
                        value,
                        score,
                    });
                }
            }
            // If many values match only by their initials, they do so by chance.
            let by_initials = |found: &ValueMatch| found.score == resemblance::INITIALS;
            if matches.iter().filter(|found| by_initials(found)).count() > 2 {
                matches.retain(|found| !by_initials(found));
            }
            matches.sort_by(best_first);
            all.extend(matches.into_iter().take(MATCHES_IN_A_COLUMN));
        }
        all.sort_by(best_first);
        all.truncate(MATCHES);
        all
    }

    /// The catalog positions of the tables that hold a value which the question names in full.
    pub fn tables_of(&self, matches: &[ValueMatch]) -> Vec<usize> {
        let whole = matches
            .iter()
            .filter(|found| found.score >= resemblance::ALL_WORDS);
        let mut tables: Vec<usize> = whole
            .map(|found| self.columns[found.column].table)
            .collect();
        tables.dedup();
        tables
    }
}

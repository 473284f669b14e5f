//! Reads the highest value of an allowed column, to tell how far its data has been loaded.

use super::{ByteBudget, Permit, ProfileQuery};
use crate::warehouse::Database;

pub struct LatestValue(ProfileQuery);

impl LatestValue {
    pub fn of(permit: Permit<'_>) -> Self {
        let column = permit.subject.column_sql();
        let table = permit.subject.table_sql();
        Self(ProfileQuery(format!(
            "SELECT max({column}) AS latest FROM {table}"
        )))
    }

    pub fn sql(&self) -> &str {
        self.0.sql()
    }

    /// Gives `None` for a column with no value, and for a read that fails, or is too slow or too
    /// dear.
    pub async fn read(&self, database: &Database, budget: &ByteBudget) -> Option<String> {
        let mut rows = database.profile(&self.0, budget).await.ok()?;
        rows.rows.pop()?.pop()?
    }
}

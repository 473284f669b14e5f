//! The login's own settings, and what a query of ours changes in them.
//!
//! Invariant: no limit is raised, and nothing is sent that the login's constraints would refuse.

use std::collections::HashMap;
use std::time::Duration;

use super::ClickHouse;
use crate::sql::dialect::Dialect;
use crate::warehouse::introspect::text;
use crate::warehouse::{Result, WarehouseError};

/// With any other value of these, a result could be wrong.
const REQUIRED: [(&str, &str); 10] = [
    // A profile may ask for part of a result in place of an error.
    ("distinct_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("join_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("sort_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("transfer_overflow_mode", "throw"),
    // Otherwise a subquery finds a table where the guard has found a CTE.
    ("enable_global_with_statement", "1"),
];
const CANCEL_ON_CLOSE: &str = "cancel_http_readonly_queries_on_client_close";
const TIME_LIMIT: &str = "max_execution_time";
const TIME_ZONE: &str = "session_timezone";
const READONLY: &str = "readonly";

/// By name. An older server lacks some.
pub struct Profile(HashMap<String, Setting>);

struct Setting {
    value: String,
    min: Option<f64>,
    max: Option<f64>,
    is_fixed: bool,
}

impl Profile {
    pub async fn read(clickhouse: &ClickHouse) -> Result<Self> {
        let others = [CANCEL_ON_CLOSE, TIME_LIMIT, TIME_ZONE, READONLY];
        let names = REQUIRED.iter().map(|(name, _)| *name).chain(others);
        let sql = format!(
            "SELECT name, value, min, max, readonly FROM system.settings WHERE name IN ({})",
            Dialect::Clickhouse.literals(&Vec::from_iter(names.map(str::to_owned)))
        );
        let mut settings = HashMap::new();
        for row in clickhouse.fetch(&sql).await? {
            let setting = Setting {
                value: text(&row, 1),
                min: text(&row, 2).parse().ok(),
                max: text(&row, 3).parse().ok(),
                is_fixed: text(&row, 4) != "0",
            };
            settings.insert(text(&row, 0), setting);
        }
        Ok(Self(settings))
    }

    pub fn is_read_only(&self) -> bool {
        self.0.get(READONLY).is_some_and(|level| level.value != "0")
    }

    /// The settings to send with a query.
    ///
    /// # Errors
    /// Fails when the profile fixes one at a value that will not do.
    pub fn changes_for(
        &self,
        timeout: Duration,
        zone: Option<&str>,
    ) -> Result<Vec<(&'static str, String)>> {
        let mut changes = Vec::new();
        let zone = zone.map(|zone| (TIME_ZONE, zone));
        for (name, wanted) in REQUIRED.into_iter().chain(zone) {
            match self.0.get(name) {
                Some(own) if own.value == wanted => {}
                Some(own) if own.is_fixed => {
                    return Err(WarehouseError::Fatal(format!(
                        "the login may not set {name} to {wanted}; put that in its profile, or \
                         give it readonly = 2"
                    )));
                }
                _ => changes.push((name, wanted.to_owned())),
            }
        }
        if self.changeable(CANCEL_ON_CLOSE).is_some() {
            changes.push((CANCEL_ON_CLOSE, "1".to_owned()));
        }
        if let Some(seconds) = self.lower_time_limit(timeout) {
            changes.push((TIME_LIMIT, seconds.to_string()));
        }
        if !self.is_read_only() {
            changes.push((READONLY, "1".to_owned()));
        }
        Ok(changes)
    }

    /// The bot's own timeout fires first. This one stops the query if the bot has died.
    fn lower_time_limit(&self, timeout: Duration) -> Option<f64> {
        let setting = self.changeable(TIME_LIMIT)?;
        let wanted = (timeout.as_secs() + 2) as f64;
        let allowed = wanted.max(setting.min.unwrap_or(0.0));
        let allowed = allowed.min(setting.max.unwrap_or(f64::INFINITY));
        let own: f64 = setting.value.parse().ok()?;
        // Zero means no limit.
        (own == 0.0 || allowed < own).then_some(allowed)
    }

    fn changeable(&self, name: &str) -> Option<&Setting> {
        self.0.get(name).filter(|setting| !setting.is_fixed)
    }
}

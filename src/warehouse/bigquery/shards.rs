//! Finds the series of daily tables in a listing, so that each costs one call and not one a day.

use std::collections::BTreeMap;

use jiff::civil::Date;
use regex::regex;
use serde_json::Value;

use super::api::path;
use crate::system::http::string;

/// Listed tables that are read with one call.
pub struct Group {
    /// The wildcard that stands for them, if they are a series.
    pub wildcard: Option<String>,
    /// In the order of their creation.
    pub members: Vec<Value>,
}

/// Puts the shards of each series together. Any other table is a group by itself.
pub fn group(listed: Vec<Value>) -> Vec<Group> {
    let mut by_name: BTreeMap<[String; 3], Group> = BTreeMap::new();
    for table in listed {
        let [project, dataset, name] = path(&table["tableReference"]);
        // A wildcard cannot read a view or an external table.
        let wildcard = wildcard_for(&name).filter(|_| table["type"] == "TABLE");
        let key = [project, dataset, wildcard.clone().unwrap_or(name)];
        by_name
            .entry(key)
            .or_insert(Group {
                wildcard,
                members: Vec::new(),
            })
            .members
            .push(table);
    }
    let mut groups: Vec<Group> = by_name.into_values().collect();
    for group in &mut groups {
        group.wildcard.take_if(|_| group.members.len() == 1);
        group
            .members
            .sort_by_cached_key(|table| string(&table["creationTime"]).parse::<u64>().ok());
    }
    groups
}

/// `events_*` for `events_20260131`.
fn wildcard_for(name: &str) -> Option<String> {
    let (_, [prefix, day]) = regex!(r"^(.*\D)([0-9]{8})$").captures(name)?.extract();
    day.parse::<Date>().ok().map(|_| format!("{prefix}*"))
}

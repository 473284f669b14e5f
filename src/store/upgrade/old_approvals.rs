//! The standing approvals and schedules of store formats 4 to 6, reshaped into those of format 7.
//!
//! A schedule used to keep the SQL of one day, and a list of the literals that moved. Each of those
//! becomes a moving date that gives the same day in every run, in the same zone.

use regex::regex;
use serde_json::{Value, json};

use super::values::{items, with};
use crate::ids::short_digest;
use crate::job::approval::StandingApproval;
use crate::job::schedule::last_run::{LastRun, Snapshot, Told};
use crate::sql::moving;

/// How the name of a total used to end.
const OF_A_TOTAL: &str = ", over all rows shown";

pub fn approval(old: &Value) -> Value {
    let (query, schedule) = query_and_schedule(old, &old["schedule"]);
    with(old, json!({ "queries": [query], "schedule": schedule }))
}

/// The terms that a draft's card asks for.
pub fn request(draft: &Value) -> Value {
    let old = &draft["grant"];
    let sql = &draft["sql"];
    let query = json!({
        "sql": sql["text"],
        "tables": sql["facts"]["tables"],
        "identity": draft["identity"],
        "free": old["free"],
    });
    let (query, schedule) = query_and_schedule(&query, &old["schedule"]);
    let posted = [text(&draft["target"]), text(&sql["text"]), &old.to_string()].map(str::to_owned);
    let added = json!({
        "queries": [query],
        "schedule": schedule,
        "posted_digest": short_digest(posted),
    });
    with(old, added)
}

/// `snapshot` is what was kept of the last result.
pub fn last_run(approval: &StandingApproval, snapshot: Option<&str>, is_holding: bool) -> LastRun {
    let mut last_run = LastRun::default();
    last_run
        .told
        .rows
        .extend(is_holding.then(Told::whole_result));
    let Some(old) = snapshot.and_then(|json| serde_json::from_str::<Value>(json).ok()) else {
        return last_run;
    };
    let entries = |name: &str| old[name].as_object().into_iter().flatten();
    let mut snapshot = Snapshot {
        digest: text(&old["digest"]).to_owned(),
        rows: old["rows"].as_u64(),
        ..Snapshot::default()
    };
    for (name, figure) in entries("figures") {
        let (figures, name) = match name.strip_suffix(OF_A_TOTAL) {
            Some(name) => (&mut snapshot.totals, name),
            None => (
                snapshot.by_row.entry(Told::whole_result()).or_default(),
                &**name,
            ),
        };
        figures.insert(name.to_owned(), text(figure).to_owned());
    }
    for (key, figure) in entries("by_row") {
        let figures = snapshot.by_row.entry(key.clone()).or_default();
        figures.insert(Snapshot::MAIN_FIGURE.to_owned(), text(figure).to_owned());
    }
    let key = LastRun::key_of(&approval.query().sql);
    last_run.results.insert(key, snapshot);
    last_run
}

fn query_and_schedule(query: &Value, schedule: &Value) -> (Value, Value) {
    if schedule.is_null() {
        return (query.clone(), Value::Null);
    }
    let dates = items(&schedule["dates"]);
    let has_unit = |unit: &str| dates.iter().any(|date| date["unit"] == unit);
    let starts_on_sunday = has_unit("week_from_sunday") && !has_unit("week");
    let sql = with_moving_dates(query, dates, starts_on_sunday);
    let added = json!({
        "week_starts": if starts_on_sunday { "sunday" } else { "monday" },
        "dates_zone": (!dates.is_empty()).then_some(&schedule["zone"]),
        "needs_new_dates": sql.is_none(),
    });
    let sql = sql.as_deref().unwrap_or(text(&query["sql"]));
    (with(query, json!({ "sql": sql })), with(schedule, added))
}

/// Returns `None` if the SQL has text that would now be taken for a moving date, or if a date's
/// literal cannot be told from other text.
fn with_moving_dates(query: &Value, dates: &[Value], starts_on_sunday: bool) -> Option<String> {
    let mut sql = text(&query["sql"]).to_owned();
    if moving::has_dates(&sql) {
        return None;
    }
    let literals = items(&query["identity"]["template"]["literals"]);
    let literals = Vec::from_iter(literals.iter().map(|literal| text(&literal["text"])));
    let mut replacements = Vec::new();
    for date in dates {
        let position = usize::try_from(date["position"].as_u64()?).ok()?;
        let literal = *literals.get(position)?;
        let count_in = |some: &[&str]| some.iter().filter(|own| **own == literal).count();
        let starts = Vec::from_iter(sql.match_indices(literal).map(|(start, _)| start));
        if starts.len() != count_in(&literals) {
            return None;
        }
        let day = regex!("[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?").find(literal)?;
        let start = starts[count_in(&literals[..position])] + day.start();
        let format = if day.len() == "2026-01".len() {
            ":%Y-%m"
        } else {
            ""
        };
        let steps = steps(date, starts_on_sunday)?;
        replacements.push((
            start..start + day.len(),
            format!("{{{{now{steps}{format}}}}}"),
        ));
    }
    replacements.sort_by_key(|(range, _)| range.start);
    for (range, date) in replacements.into_iter().rev() {
        sql.replace_range(range, &date);
    }
    Some(sql)
}

/// A date was the first or the last day of the unit that lay so many from the run's own.
fn steps(date: &Value, starts_on_sunday: bool) -> Option<String> {
    let (before, unit, after) = match date["unit"].as_str()? {
        "year" => ("", 'y', ""),
        "quarter" => ("", 'Q', ""),
        "month" => ("", 'M', ""),
        "week_from_sunday" if !starts_on_sunday => ("+1d", 'w', "-1d"),
        "week" | "week_from_sunday" => ("", 'w', ""),
        "day" => ("", 'd', ""),
        _ => return None,
    };
    let shift = match date["offset"].as_i64()? {
        0 => String::new(),
        offset => format!("{offset:+}{unit}"),
    };
    let to_last_day = match date["is_last_day"] == true && unit != 'd' {
        true => format!("+1{unit}-1d"),
        false => String::new(),
    };
    Some(format!("{before}{shift}/{unit}{after}{to_last_day}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

//! Schedules: their terms on a card, an alert's verdict, and the posts of a run.

mod changes;
mod periods;
mod posts;

pub use self::periods::{period_in_run, period_in_words, periods_in_run};
pub(super) use self::posts::{channel_post, record};
use super::{Block, count, field, line, time};
use crate::job::approval::{ApprovalRequest, ScheduleBefore, ScheduleDates};
use crate::job::schedule::alert::{LostPost, News};
use crate::job::schedule::{Condition, Schedule};

pub const REPEATED_TIME: &str = "The clocks went back, so a time in this period came twice. The \
    period may be longer or shorter than usual.";

/// What an alert has found.
pub struct Verdict<'a> {
    pub condition: &'a Condition,
    pub news: &'a News,
    pub lacks_data: bool,
    pub is_first: bool,
    /// Whether there is a run to compare with.
    pub has_earlier: bool,
    pub lost_post: Option<LostPost>,
}

pub fn verdict(found: &Verdict<'_>) -> String {
    let condition = found.condition;
    let is_about_change = matches!(condition, Condition::Change { .. });
    let mut text = match found.news {
        News::Holds { .. } if found.is_first => format!("This already holds: {condition}."),
        News::Holds { others: 0, .. } => format!("This now holds: {condition}."),
        News::Holds { rows, others } => format!(
            "This now holds for {} more, beside the {others} already told: {condition}.",
            count(rows.len() as u64, "row")
        ),
        News::Ended { .. } if found.lacks_data => {
            format!(
                "This no longer holds: {condition}. There is no data, as the query returns no row."
            )
        }
        News::Ended { gone: 0 } => format!("This no longer holds: {condition}."),
        News::Ended { gone } => format!(
            "This no longer holds: {condition}. The result no longer has {} that met it.",
            count(*gone as u64, "row")
        ),
        News::NoData {
            gone: gone @ 1.., ..
        } => format!(
            "The result no longer has {} of an earlier run, for which I cannot tell whether \
             {condition}.",
            count(*gone as u64, "row")
        ),
        News::NoData { .. } => format!("There is no data, so I cannot tell whether {condition}."),
        News::DoesNotHold if is_about_change && !found.has_earlier => {
            "The next run will be compared with this one.".to_owned()
        }
        News::DoesNotHold => format!("This does not hold at present: {condition}."),
    };
    if let Some(LostPost {
        due_ms,
        condition_held,
    }) = found.lost_post
    {
        let finding = if condition_held {
            " The condition held then."
        } else {
            ""
        };
        text += &format!(
            " The post that was due at {} could not be delivered.{finding}",
            time(due_ms)
        );
    }
    text
}

pub fn cannot_be_judged(reason: &str) -> String {
    format!("I cannot tell whether the condition holds, because {reason}.")
}

/// For a person's own SQL that has come with no title.
pub fn default_title<'a>(queries: usize, tables: impl Iterator<Item = &'a String>) -> String {
    let mut tables = Vec::from_iter(tables.map(String::as_str));
    tables.sort_unstable();
    tables.dedup();
    match (queries, tables.join(", ").as_str()) {
        (1, "") => "A query that reads no table".to_owned(),
        (1, tables) => format!("A query on {tables}"),
        (_, "") => format!("{queries} queries"),
        (_, tables) => format!("{queries} queries on {tables}"),
    }
}

/// When it runs, for which dates, and what approving it does.
pub(super) fn terms_blocks(
    request: &ApprovalRequest,
    schedule: &Schedule,
    term: &str,
) -> Vec<Block> {
    let mut blocks = vec![field("When", when(schedule))];
    let times = request.upcoming.iter();
    let times = times.map(|at| at.strftime("%a %Y-%m-%d %H:%M").to_string());
    blocks.push(field("Next", Vec::from_iter(times).join(", ")));
    if let Some(dates) = &request.dates {
        blocks.extend(date_blocks(dates, schedule));
    }
    if let Some(condition) = &schedule.condition {
        blocks.push(field("Condition", condition.to_string()));
    }
    if let Some(before) = request.renewal.as_ref().and_then(|own| own.before.as_ref()) {
        blocks.extend(what_it_was(before, &request.question, schedule));
    }
    let later = match &schedule.condition {
        Some(Condition::Change { .. }) => "It then posts each time that holds.",
        Some(_) => {
            "It then posts when that starts to hold, for each new row or period, and when it ends."
        }
        None => "It then posts each result.",
    };
    blocks.push(Block::Text(format!(
        "Approving runs it once now, in this thread, and starts it for {term}. {later}"
    )));
    blocks
}

fn date_blocks(dates: &ScheduleDates, schedule: &Schedule) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (words, values) in &dates.moving {
        let values = values.join("; ");
        blocks.push(field("Period", format!("{words}. In those runs: {values}")));
    }
    if dates.moving.is_empty() {
        let nothing = "none moves, so every run has the same SQL";
        blocks.push(field("Dates", nothing.to_owned()));
    } else if dates.zone != schedule.zone {
        blocks.push(field("Dates are counted in", dates.zone.clone()));
    }
    if !dates.fixed.is_empty() {
        blocks.push(field(
            "⚠ The same in every run",
            line(&dates.fixed.join(", "), 1000),
        ));
    }
    blocks
}

/// The terms that an edit changes, as they stand until it is approved.
fn what_it_was(before: &ScheduleBefore, title: &str, schedule: &Schedule) -> Vec<Block> {
    let condition_of = |own: &Schedule| {
        own.condition
            .as_ref()
            .map_or("none".to_owned(), Condition::to_string)
    };
    let terms = [
        ("The title was", before.title.clone(), title.to_owned()),
        ("The time was", when(&before.schedule), when(schedule)),
        (
            "The condition was",
            condition_of(&before.schedule),
            condition_of(schedule),
        ),
    ];
    let changed = terms.into_iter().filter(|(_, old, new)| old != new);
    changed.map(|(label, old, _)| field(label, old)).collect()
}

pub(super) fn when(schedule: &Schedule) -> String {
    format!("{} ({})", schedule.timetable.in_words(), schedule.zone)
}

//! The periods for which a series has no row. A model overlooks those even among rows that it sees.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::json;

use super::sheet::SheetColumn;
use crate::calendar::CalendarUnit;
use crate::render::{count, shorten};
use crate::sql::column_letters::letters_of;
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::rows::Rows;
use crate::system::telemetry::data;

/// How many gaps are listed.
const MAX_GAPS: usize = 10;
/// Fewer periods than this are no series.
const MIN_PERIODS: usize = 4;
/// With more labels than this, each is too thin a series for its gaps to mean much.
const MAX_LABELS: usize = 50;
const LABEL_CHARS: usize = 80;

/// What is missing between a series' first period and its last.
pub struct Gaps {
    /// The position of the column of periods.
    column: usize,
    unit: TimeUnit,
    /// How many periods have no row at all.
    pub missing: usize,
    /// The longest first.
    pub longest: Vec<Gap>,
    /// How many shorter ones are not listed.
    unlisted: usize,
}

/// A run of periods with no row.
pub struct Gap {
    pub first: Moment,
    pub last: Moment,
    pub periods: usize,
    /// Present if only the rows with this label are missing.
    pub label: Option<String>,
}

impl Gaps {
    /// The list, and how a wording can refer to it.
    pub fn for_prompt(&self) -> String {
        let noun = match self.unit {
            TimeUnit::Instant | TimeUnit::Day => "day",
            TimeUnit::Week => "week",
            TimeUnit::Month => "month",
            TimeUnit::Quarter => "quarter",
            TimeUnit::Year => "year",
        };
        let describe = |(number, gap): (usize, &Gap)| {
            let label = gap.label.as_ref();
            format!(
                "gap {number}: {} to {}, {}{}",
                gap.first.start.date(),
                gap.last_day(),
                count(gap.periods as u64, noun),
                label.map_or(String::new(), |label| format!(
                    ", only for {}",
                    json!(label)
                ))
            )
        };
        let mut lines = Vec::from_iter((1..).zip(&self.longest).map(describe));
        if self.unlisted > 0 {
            lines.push(format!("and {} more, none longer", self.unlisted));
        }
        format!(
            "\nThe series in column {} has gaps, for which the result has no row. Say so if it bears on \
             the answer, unless the query's own conditions leave those {noun}s out. {{gap 1}} writes the dates of the first, {{length 1}} its number of {noun}s, and \
             {{missing}} the number of {noun}s with no row at all, which is {}.\n{}",
            letters_of(self.column),
            self.missing,
            data(&lines.join("\n"))
        )
    }
}

impl Gap {
    pub fn last_day(&self) -> Date {
        match self.last.unit {
            // It need not start on a Monday.
            TimeUnit::Week => self.last.start.date().saturating_add(6.days()),
            _ => self.last.last_day(),
        }
    }
}

/// Returns `None` unless the rows are a series, and it has a gap. Rows count as a series if they are
/// labelled by a period, and at least half the periods have one.
pub fn find(rows: &Rows, columns: &[SheetColumn]) -> Option<Gaps> {
    let labels = (0..columns.len()).filter(|&at| columns[at].is_label);
    let (times, others): (Vec<_>, Vec<_>) =
        labels.partition(|&at| columns[at].reading.time_order.is_some());
    let &[column] = &times[..] else {
        return None;
    };
    let cut = columns[column].reading.output.time;
    let mut by_label: BTreeMap<Option<&str>, BTreeSet<Date>> = BTreeMap::new();
    for row in &rows.rows {
        let Some(moment) = row[column].as_deref().and_then(Moment::read) else {
            continue;
        };
        // Unless the query says so, `2022-05` may as well be a week as a month.
        if moment.unit != TimeUnit::Day && Some(moment.unit) != cut {
            return None;
        }
        let label = match others[..] {
            [only] => row[only].as_deref(),
            _ => None,
        };
        by_label
            .entry(label)
            .or_default()
            .insert(moment.start.date());
    }
    let days = BTreeSet::from_iter(by_label.values().flatten().copied());
    let (unit, periods) = periods_of(&days, cut)?;
    let gaps_where = |is_missing: &dyn Fn(&Date) -> bool, label: Option<&str>| {
        let moment = |day: Date| Moment {
            start: day.into(),
            unit,
        };
        let runs = periods.chunk_by(|one, next| is_missing(one) == is_missing(next));
        Vec::from_iter(runs.filter(|run| is_missing(&run[0])).map(|run| Gap {
            first: moment(run[0]),
            last: moment(run[run.len() - 1]),
            periods: run.len(),
            label: label.map(|label| shorten(label, LABEL_CHARS)),
        }))
    };
    let mut gaps = gaps_where(&|day| !days.contains(day), None);
    // Labels that never share a period, as "before" and "after", are parts of one series.
    let are_side_by_side = by_label.values().map(BTreeSet::len).sum::<usize>() > days.len();
    let are_series = are_side_by_side && by_label.len() <= MAX_LABELS;
    for (label, own_days) in by_label.iter().filter(|_| are_series) {
        if label.is_some() && own_days.len() * 2 >= days.len() {
            let lacks_only_it = |day: &Date| days.contains(day) && !own_days.contains(day);
            gaps.extend(gaps_where(&lacks_only_it, *label));
        }
    }
    gaps.sort_by_key(|gap| Reverse(gap.periods));
    let unlisted = gaps.split_off(gaps.len().min(MAX_GAPS)).len();
    (!gaps.is_empty()).then(|| Gaps {
        column,
        unit,
        missing: periods.len() - days.len(),
        longest: gaps,
        unlisted,
    })
}

/// The series' step, and every such period from the first day to the last. The step is the one that
/// the query has `cut` its dates back to. Plain dates are days, weeks or months only if some two of
/// them are one such step apart, which rules out fortnights and other bins.
fn periods_of(days: &BTreeSet<Date>, cut: Option<TimeUnit>) -> Option<(TimeUnit, Vec<Date>)> {
    if days.len() < MIN_PERIODS {
        return None;
    }
    let (first, last) = (*days.first()?, *days.last()?);
    let all_start = |unit: CalendarUnit| days.iter().all(|&day| unit.first_day(day) == day);
    let has_step = |unit: CalendarUnit| {
        let mut next_days = days.iter().map(|day| day.saturating_add(unit.span(1)));
        next_days.any(|next| days.contains(&next))
    };
    let are_a_week_apart = || days.iter().all(|day| day.weekday() == first.weekday());
    let unit = match cut {
        Some(TimeUnit::Year) if all_start(CalendarUnit::Year) => TimeUnit::Year,
        Some(TimeUnit::Quarter) if all_start(CalendarUnit::Quarter) => TimeUnit::Quarter,
        _ if all_start(CalendarUnit::Month)
            && (cut == Some(TimeUnit::Month) || has_step(CalendarUnit::Month)) =>
        {
            TimeUnit::Month
        }
        _ if are_a_week_apart() && has_step(CalendarUnit::Week) => TimeUnit::Week,
        _ if has_step(CalendarUnit::Day) => TimeUnit::Day,
        _ => return None,
    };
    let step = unit.in_whole_days();
    let most = days.len() * 2;
    let all = first.series(step.span(1)).take_while(|day| *day <= last);
    let periods = Vec::from_iter(all.take(most + 1));
    (periods.len() <= most).then_some((unit, periods))
}

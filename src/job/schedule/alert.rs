//! Checks an alert's condition, and works out whether that is news to its channel.
//!
//! Invariant: doubt is never taken for "no". A result that cannot be judged is an error.

use std::collections::BTreeSet;

use bigdecimal::{BigDecimal, Zero};
use serde::{Deserialize, Serialize};

use super::condition::{Condition, Direction};
use super::figures::{Figures, MAX_COMPARED_FIGURES, number, numbered, without_number};
use super::last_run::{Snapshot, Told};
use crate::render::line;
use crate::sql::moving::Stretch;

/// What an alert's result shows.
pub struct Check {
    /// The rows that meet the condition. `no rows` has none, though it may hold.
    pub meeting: Vec<usize>,
    /// What those are known by, or the result itself if it has no rows.
    identities: Vec<String>,
    /// The rows that have no value, where the condition watches for a low one.
    pub without_data: Vec<usize>,
    /// What those are known by, and then the rows that a fall was to be measured in, but are gone.
    identities_without_data: Vec<String>,
    /// What every row is known by.
    present: BTreeSet<String>,
    has_rows: bool,
    is_about_change: bool,
}

/// What an alert has to tell.
#[derive(Clone, Debug, PartialEq)]
pub enum News {
    /// These rows are new to the channel, and so many others still meet the condition.
    Holds { rows: Vec<usize>, others: usize },
    /// So many of the rows that met the condition are no longer in the result.
    Ended { gone: usize },
    /// There is no row, or these have no value, or so many that had one are gone.
    NoData { rows: Vec<usize>, gone: usize },
    /// It is told only where an answer is owed: on the first run, and after a post was lost.
    DoesNotHold,
}

/// A post of an alert that the platform has refused.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostPost {
    pub due_ms: i64,
    pub condition_held: bool,
}

impl Check {
    /// `watched` is the place of the condition's column.
    ///
    /// # Errors
    /// Says why the result cannot decide whether the condition holds.
    pub fn new(
        condition: &Condition,
        figures: &Figures<'_>,
        watched: Option<usize>,
        earlier: Option<&Snapshot>,
    ) -> Result<Self, String> {
        let rows = figures.rows;
        let has_rows = !rows.rows.is_empty() || rows.cut.is_some();
        let is_about_change = matches!(condition, Condition::Change { .. });
        if is_about_change && !figures.has_keys() {
            return Err(format!(
                "its rows cannot be compared with the last run's: each needs labels of its own, and \
                 the whole result can have at most {MAX_COMPARED_FIGURES} figures"
            ));
        }
        let earlier = earlier.filter(|_| is_about_change);
        let gone = earlier.map_or(Vec::new(), |own| figures.gone_from(own));
        let is_all_new =
            earlier.is_some_and(|own| !gone.is_empty() && gone.len() == own.by_row.len());
        if is_all_new && figures.is_labelled_by_time() {
            let reason = "none of its dates was in the last run, so nothing can be compared; leave \
                the date out of its columns";
            return Err(reason.to_owned());
        }
        let mut meeting = Vec::new();
        let mut without_data = Vec::new();
        let mut doubt = rows
            .cut
            .map(|_| "the result was cut, so not every row could be judged".to_owned());
        for row in 0..rows.rows.len() {
            let Some(column) = watched else {
                meeting.extend((*condition == Condition::AnyRows).then_some(row));
                continue;
            };
            let before = earlier.and_then(|own| figures.earlier_value(own, row, column));
            match (figures.cell(row, column), figures.value(row, column)) {
                (None, _) => without_data.extend(condition.watches_for_less().then_some(row)),
                (_, Some(value)) => meeting.extend(meets(condition, &value, before).then_some(row)),
                (Some(_), None) => {
                    let name = line(&rows.columns[column].name, 60);
                    doubt = Some(format!(
                        "{name} has a value that I cannot read as a number; cast it to one"
                    ));
                }
            }
        }
        if let Some(doubt) = doubt.filter(|_| meeting.is_empty() && watched.is_some()) {
            return Err(doubt);
        }

        let all = figures.identities(watched);
        let identities_of = |chosen: &[usize], counts_if_empty: bool| {
            let whole = (counts_if_empty && !has_rows).then(Told::whole_result);
            numbered(chosen.iter().map(|&row| all[row].clone()).chain(whole))
        };
        let mut identities_without_data =
            identities_of(&without_data, condition.watches_for_less());
        if has_rows && condition.watches_for_less() && !figures.is_labelled_by_time() {
            identities_without_data.extend(gone.into_iter().cloned());
        }
        Ok(Self {
            identities: identities_of(&meeting, *condition == Condition::NoRows),
            identities_without_data,
            present: numbered(all).into_iter().collect(),
            meeting,
            without_data,
            has_rows,
            is_about_change,
        })
    }

    pub fn holds(&self) -> bool {
        !self.identities.is_empty()
    }

    /// Whether there is no row, or one has no value, where the condition watches for a low one.
    pub fn lacks_data(&self) -> bool {
        !self.identities_without_data.is_empty()
    }

    /// What is new since the channel was last told, and what it will then have been told.
    pub fn news(&self, told: &Told, period: Option<Stretch>) -> (Option<News>, Told) {
        let periods = told.period.zip(period);
        // Each change is an event of its own.
        let is_a_new_event =
            self.is_about_change || periods.is_some_and(|(last, own)| !last.overlaps(own));
        let lacks_a_value = self.has_rows && self.lacks_data();
        let is_known_not_to_hold = !self.holds() && !lacks_a_value;
        let nothing = BTreeSet::new();
        let known = if is_a_new_event { &nothing } else { &told.rows };
        let has_held = !told.rows.is_empty() || told.awaits_end;
        let news = if let Some(rows) = unknown(&self.identities, &self.meeting, known) {
            let others = self.meeting.len() - rows.len();
            Some(News::Holds { rows, others })
        } else if has_held && is_known_not_to_hold {
            let gone = told.rows.difference(&self.present).count();
            Some(News::Ended { gone })
        } else {
            let identities = &self.identities_without_data;
            let rows = unknown(identities, &self.without_data, &told.without_data);
            let gone = identities[self.without_data.len()..].iter();
            let gone = gone.filter(|own| self.has_rows && !told.without_data.contains(*own));
            rows.map(|rows| News::NoData {
                rows,
                gone: gone.count(),
            })
        };
        let lasting = self.identities.iter().filter(|_| !self.is_about_change);
        let now_told = Told {
            rows: lasting.cloned().collect(),
            awaits_end: has_held && !self.holds() && lacks_a_value,
            period: match news {
                Some(News::Holds { .. }) => period,
                _ => told.period.or(period).filter(|_| self.holds()),
            },
            without_data: self.identities_without_data.iter().cloned().collect(),
        };
        (news, now_told)
    }

    /// How things stand, for someone who has been told nothing.
    pub fn standing(&self) -> News {
        let (news, _) = self.news(&Told::default(), None);
        news.unwrap_or(News::DoesNotHold)
    }
}

/// The rows whose identities are not known, unless every identity is. Of several rows that nothing
/// tells apart, any may be the new one, and so all are given.
fn unknown(identities: &[String], rows: &[usize], known: &BTreeSet<String>) -> Option<Vec<usize>> {
    let new = identities.iter().filter(|own| !known.contains(*own));
    let new = BTreeSet::from_iter(new.map(|own| without_number(own)));
    let pairs = identities.iter().zip(rows);
    let chosen = pairs.filter(|(own, _)| new.contains(without_number(own)));
    (!new.is_empty()).then(|| chosen.map(|(_, &row)| row).collect())
}

/// Any rise from zero is more than any percentage of it.
fn meets(condition: &Condition, value: &BigDecimal, before: Option<BigDecimal>) -> bool {
    match (condition, before) {
        (
            Condition::Threshold {
                relation,
                threshold,
                ..
            },
            _,
        ) => number(threshold).is_some_and(|threshold| relation.admits(value.cmp(&threshold))),
        (
            Condition::Change {
                direction,
                amount,
                is_percent,
                ..
            },
            Some(before),
        ) => {
            let moved = match direction {
                Direction::Increases => value - &before,
                Direction::Decreases => &before - value,
                Direction::Changes => (value - &before).abs(),
            };
            let least = number(amount).map(|amount| match is_percent {
                true => amount * before.abs() / BigDecimal::from(100),
                false => amount,
            });
            !moved.is_zero() && least.is_some_and(|least| moved >= least)
        }
        (Condition::Change { .. }, None) | (Condition::AnyRows | Condition::NoRows, _) => false,
    }
}

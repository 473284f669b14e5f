//! The days that a question asks about. A small model cannot count them.

use std::ops::Range;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday};
use regex::regex;

const MONTHS: &str = "january february march april may june july august september october november \
    december";

/// From the period's first day to the day after its last, if the question names one in English.
pub fn period_of(question: &str, today: Date) -> Option<Range<Date>> {
    let question = question.to_lowercase();
    let tomorrow = today.tomorrow().ok()?;
    let span = |unit: &str, count: i64| match unit {
        "day" => count.days(),
        "week" => count.weeks(),
        "month" => count.months(),
        _ => count.years(),
    };
    if let Some(found) =
        regex!(r"\b(?:last|past) (\d{1,3}) (day|week|month|year)s\b").captures(&question)
    {
        return Some(
            tomorrow
                .checked_sub(span(&found[2], found[1].parse().ok()?))
                .ok()?..tomorrow,
        );
    }
    let (start, unit) = if let Some(found) =
        regex!(r"\b(this|last) (week|month|year)\b").captures(&question)
    {
        let (_, [which, unit]) = found.extract();
        let current = match unit {
            "week" => today.saturating_sub(today.weekday().since(Weekday::Monday).days()),
            "month" => today.first_of_month(),
            _ => today.first_of_year(),
        };
        (
            current.saturating_sub(span(unit, i64::from(which == "last"))),
            unit,
        )
    } else if let Some(start) = named_month(&question, today) {
        (start, "month")
    } else if let Some(found) = regex!(r"\b(?:in|during|for) ((?:19|20)\d\d)\b").captures(&question)
    {
        (Date::new(found[1].parse().ok()?, 1, 1).ok()?, "year")
    } else {
        let day = regex!(r"\b(?:today|yesterday)\b").find(&question)?;
        (
            today.saturating_sub(i64::from(day.as_str() == "yesterday").days()),
            "day",
        )
    };
    Some(start..start.checked_add(span(unit, 1)).ok()?)
}

/// With no year, the latest such month that has begun.
fn named_month(question: &str, today: Date) -> Option<Date> {
    let mut phrases = regex!(r"\b(?:in|during|for) ([a-z]+)(?: (\d{4}))?").captures_iter(question);
    phrases.find_map(|found| {
        let (month, _) = (1..)
            .zip(MONTHS.split(' '))
            .find(|(_, name)| *name == &found[1])?;
        let latest = today.year() - i16::from(month > today.month());
        let year = found.get(2).and_then(|year| year.as_str().parse().ok());
        Date::new(year.unwrap_or(latest), month, 1).ok()
    })
}

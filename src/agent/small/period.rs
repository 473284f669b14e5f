//! The days that a question asks about. A small model cannot count them.

use std::ops::Range;

use jiff::civil::Date;
use regex::{Regex, regex};

use crate::calendar::{CalendarUnit, MONTH_NAMES, find_month};

/// Whether the text has words that [`period_of`] reads.
pub fn is_named_in(text: &str) -> bool {
    phrase().is_match(text)
}

/// The question without the words of its first period.
pub fn without_period(question: &str) -> String {
    phrase().replace(question, "").into_owned()
}

/// Whether it says more about time than one plain period, as "since last month" and "in May and
/// June" do.
pub fn is_more_than_a_period(question: &str) -> bool {
    let question = question.to_lowercase();
    let is_a_month = |word: &str| MONTH_NAMES.contains(&word);
    if !is_named_in(&question) {
        let mut bounds =
            regex!(r"\b(?:since|before|after|until) (\w+)(-\d)?").captures_iter(&question);
        let is_a_year = |word: &str| regex!(r"^(?:19|20)\d\d$").is_match(word);
        return bounds.any(|bound| {
            is_a_month(&bound[1]) || (is_a_year(&bound[1]) && bound.get(2).is_none())
        });
    }
    let rest = without_period(&question);
    let qualifies =
        regex!(r"\b(?:since|before|after|until|through|quarter|half|ago|(?:19|20)\d\d)\b");
    is_named_in(&rest)
        || qualifies.is_match(&rest)
        || rest
            .split(|letter: char| !letter.is_alphabetic())
            .any(is_a_month)
}

fn phrase() -> &'static Regex {
    regex!(
        r"(?ix) \b (?: (?:in|during|for) \s )? (?: the \s )?
            (?: (?:last|past) \s \d{1,3} \s (?:day|week|month|year)s | (?:this|last) \s (?:week|month|year) | today | yesterday ) \b
        | \b (?:in|during|for) \s
            (?: (?:january|february|march|april|may|june|july|august|september|october|november|december) (?: \s (?:of \s)? \d{4} )?
            | (?:19|20)\d\d ) \b"
    )
}

/// From the period's first day to the day after its last, if the question names one in English.
pub fn period_of(question: &str, today: Date) -> Option<Range<Date>> {
    let question = question.to_lowercase();
    let tomorrow = today.tomorrow().ok()?;
    if let Some(found) =
        regex!(r"\b(?:last|past) (\d{1,3}) (day|week|month|year)s\b").captures(&question)
    {
        let unit: CalendarUnit = found[2].parse().ok()?;
        let span = unit.span(found[1].parse().ok()?);
        return Some(tomorrow.checked_sub(span).ok()?..tomorrow);
    }
    let (day, unit) = if let Some(found) =
        regex!(r"\b(this|last) (week|month|year)\b").captures(&question)
    {
        let unit: CalendarUnit = found[2].parse().ok()?;
        let back = unit.span(i64::from(&found[1] == "last"));
        (today.saturating_sub(back), unit)
    } else if let Some(start) = named_month(&question, today) {
        (start, CalendarUnit::Month)
    } else if let Some(found) = regex!(r"\b(?:in|during|for) ((?:19|20)\d\d)\b").captures(&question)
    {
        let start = Date::new(found[1].parse().ok()?, 1, 1).ok()?;
        (start, CalendarUnit::Year)
    } else {
        let word = regex!(r"\b(?:today|yesterday)\b").find(&question)?;
        let back = CalendarUnit::Day.span(i64::from(word.as_str() == "yesterday"));
        (today.saturating_sub(back), CalendarUnit::Day)
    };
    let start = unit.first_day(day);
    Some(start..start.checked_add(unit.span(1)).ok()?)
}

/// With no year, the latest such month that has begun.
fn named_month(question: &str, today: Date) -> Option<Date> {
    let mut phrases =
        regex!(r"\b(?:in|during|for) ([a-z]+)(?: (?:of )?(\d{4}))?").captures_iter(question);
    phrases.find_map(|found| {
        let month = find_month(|name| name == &found[1])?;
        let latest = today.year() - i16::from(month > today.month());
        let year = found.get(2).and_then(|year| year.as_str().parse().ok());
        Date::new(year.unwrap_or(latest), month, 1).ok()
    })
}

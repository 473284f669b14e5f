//! Works out which dates of a query stand for a recent period.
//!
//! A date moves only if a period that the question names accounts for it or, where the question
//! names none, if the dates are plainly those of one. Any doubt leaves a date fixed, and the card
//! then warns of it.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use regex::regex;

use super::dates::{MovingDate, date_form};
use crate::calendar::CalendarUnit;
use crate::sql::guard::Template;

/// The lengths, in days, of the windows that need no words to be taken for moving ones.
const USUAL_WINDOWS: [i64; 8] = [1, 7, 14, 28, 30, 60, 90, 365];

/// A date that a query compares with something.
struct WrittenDate {
    position: usize,
    day: Date,
    /// Whether the query asks for what comes before it.
    is_an_end: bool,
}

/// Some units near the run's own, any of whose first or last days a date may stand for.
struct NamedPeriod {
    unit: CalendarUnit,
    offsets: RangeInclusive<i64>,
}

/// The dates that move, in a query that was written `today` for these `words`.
pub fn moving_dates(template: &Template, words: &str, today: Date) -> Vec<MovingDate> {
    let words = words.to_lowercase();
    // In "last week (since 2026-12-21)" the date only explains the period.
    let words = regex!(r"\([^)]*\)").replace_all(&words, "");
    // "Every week" says when a schedule runs, and "by month" how it groups. Neither is its period.
    let words = regex!(r"\b(?:every|each|per|by) (?:\d+ )?\w+").replace_all(&words, "");
    let mut dates = written_dates(template, &words);
    dates.retain(|date| !is_given_as_fixed(date.day, &words));
    let periods = named_periods(&words);
    if !periods.is_empty() {
        let explain = |date: &WrittenDate| date.within(&periods, today);
        return dates.iter().filter_map(explain).collect();
    }
    let names_a_time = regex!(
        r"(?x) \b (?: 20\d\d | january | february | march | april | (?:in|of|for)\ may | june | july
        | august | september | october | november | december ) \b"
    );
    if names_a_time.is_match(&words) {
        return Vec::new();
    }
    // Earlier dates, such as that of a launch, may stand beside the period.
    let of_latest = |fixed: usize| as_one_period(&dates[fixed..], today);
    (0..dates.len()).find_map(of_latest).unwrap_or_default()
}

impl WrittenDate {
    /// What it stands for, in the first of the periods that has it as an edge, or else as today or
    /// tomorrow.
    fn within(&self, periods: &[NamedPeriod], today: Date) -> Option<MovingDate> {
        let as_edge = |NamedPeriod { unit, offsets }: &NamedPeriod| {
            let edge = MovingDate::as_edge(self.position, self.day, *unit, offsets.clone(), today);
            // Today or tomorrow may be the last day of something by chance.
            edge.filter(|edge| {
                !edge.is_last_day || !(0..=1).contains(&(self.day - today).get_days())
            })
        };
        // On the first day of a month, "this month so far" ends with the day and not with the
        // month.
        let could_end_here = |period: &&NamedPeriod| {
            !self.is_an_end || self.day > today || *period.offsets.start() < -1
        };
        let now = NamedPeriod {
            unit: CalendarUnit::Day,
            offsets: 0..=1,
        };
        let mut candidates = periods.iter().filter(could_end_here).chain([&now]);
        candidates.find_map(as_edge)
    }
}

/// All the dates as the edges of one recent period, if they are that.
fn as_one_period(dates: &[WrittenDate], today: Date) -> Option<Vec<MovingDate>> {
    use CalendarUnit::{Day, Month, Quarter, Week, WeekFromSunday, Year};
    let period = |unit, offsets| NamedPeriod { unit, offsets };
    let calendar = [Year, Quarter, Month, Week, WeekFromSunday].map(|unit| period(unit, -2..=1));
    let windows = USUAL_WINDOWS.map(|days| period(Day, -days..=1 - days));
    let first = dates.first()?;
    let explains_all = |period: &NamedPeriod| {
        let NamedPeriod { unit, offsets } = period;
        let start = MovingDate::as_edge(first.position, first.day, *unit, offsets.clone(), today)?;
        let others = dates[1..]
            .iter()
            .map(|date| date.within(std::slice::from_ref(period), today));
        [Some(start)].into_iter().chain(others).collect()
    };
    if first.day >= today {
        return explains_all(&period(Day, 0..=1));
    }
    let is_recent = |moving: &Vec<MovingDate>| moving.last().is_some_and(|last| last.is_recent());
    // On the second of a month, a range of one day is sooner yesterday than the month so far.
    let yesterday = Some(&windows[0]).filter(|_| dates.len() > 1);
    let candidates = yesterday.into_iter().chain(&calendar).chain(&windows);
    let explained = candidates.map(explains_all);
    // On the first of a month, the day before is sooner yesterday than the last day of last month.
    explained
        .flatten()
        .filter(is_recent)
        .min_by_key(|moving| moving[0].is_last_day)
}

/// In the order of the words. Each period reaches back as far again, for one that it is compared
/// with.
fn named_periods(words: &str) -> Vec<NamedPeriod> {
    use CalendarUnit::{Day, Month, Quarter, Week, WeekFromSunday, Year};
    let mention = regex!(
        r"(?x) (?: \b (?<current> this | current | diese[mnrs]? ) \ (?:\w+\ )?? | \b (?<count> \d{1,3} | [a-z]+ ) [\ -] )?
        (?: (?<year> \byears?\b | \bytd\b | jahr | année | \ba[ñn]os?\b )
          | (?<quarter> \bquarters?\b | quartal | trimestre )
          | (?<month> \bmonths?\b | \bmtd\b | monat | \b (?: mois | m[eê]s(?:es)? ) \b )
          | (?<week> \bweeks?\b | woche | semaine | semana )
          | \b (?: days? | yesterday | today | tagen? | gestern | heute | jours? | hier | d[ií]as? ) \b
        ) (?<to_date> [\ -] to [\ -] date )?"
    );
    let mut periods = Vec::new();
    for found in mention.captures_iter(words) {
        let has = |name: &str| found.name(name).is_some();
        let name = ["year", "quarter", "month", "week"]
            .into_iter()
            .find(|name| has(name));
        let (units, days): (&[CalendarUnit], i64) = match name {
            Some("year") => (&[Year], 365),
            Some("quarter") => (&[Quarter], 91),
            Some("month") => (&[Month], 30),
            Some(_) => (&[Week, WeekFromSunday], 7),
            None => (&[Day], 1),
        };
        let count = found.name("count").and_then(|count| number(count.as_str()));
        let is_current = has("current") || has("to_date") || found[0].ends_with("td");
        let reach = if is_current { 0 } else { count.unwrap_or(1) };
        for &unit in units {
            let offsets = -2 * reach - 1..=reach + 1;
            periods.push(NamedPeriod { unit, offsets });
        }
        // "The last 3 months" may also be counted back from the day itself.
        for times in count
            .into_iter()
            .flat_map(|count| [-count, -2 * count, count])
        {
            let slack = 1 + times.abs() * days / 60;
            let offsets = times * days - slack..=times * days + slack;
            periods.push(NamedPeriod { unit: Day, offsets });
        }
    }
    // As in "the same week last year".
    if periods.iter().any(|period| period.unit == Year) && words.contains("same") {
        let year_ago = [
            (Month, -14..=-11),
            (Week, -55..=-51),
            (WeekFromSunday, -55..=-51),
            (Day, -367..=-363),
        ];
        periods.extend(year_ago.map(|(unit, offsets)| NamedPeriod { unit, offsets }));
    }
    periods
}

fn number(word: &str) -> Option<i64> {
    const SMALL: &str = "one two three four five six seven eight nine ten eleven twelve";
    let spelt = (1..).zip(SMALL.split(' ')).find(|(_, name)| *name == word);
    spelt.map(|(number, _)| number).or(word.parse().ok())
}

/// Whether the words tie something to this very day, as in "since 1 March".
fn is_given_as_fixed(day: Date, words: &str) -> bool {
    let month = day.strftime("%B").to_string().to_lowercase();
    let mut phrases =
        regex!(r"\b(?:since|after|before|on) (?:the )?(\S+(?: \S+){0,2})").captures_iter(words);
    phrases.any(|found| found[1].starts_with(&day.to_string()) || found[1].contains(&month))
}

/// Earliest first. A month counts as its first day. A time within a day could not follow the clock,
/// and so is left out.
fn written_dates(template: &Template, words: &str) -> Vec<WrittenDate> {
    let counts_hours =
        regex!(r"\b(?:hours?|minutes?|stunden?|minuten|heures?|horas?)\b").is_match(words);
    let read = |(position, place): (usize, &str)| {
        let literal = &template.literals.get(position)?.text;
        let form =
            regex!(r"^N?'[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?(?:[ T]([0-9]{2}:[0-9]{2})[^']*|-?%)?'$");
        let time = form.captures(literal)?.get(1).map(|time| time.as_str());
        let is_an_edge = |time: &str| time == "23:59" || time.ends_with(":00");
        if time.is_some_and(|time| counts_hours || !is_an_edge(time)) {
            return None;
        }
        let text = date_form().find(literal)?.as_str();
        let day = text.parse().or_else(|_| format!("{text}-01").parse());
        Some(WrittenDate {
            position,
            day: day.ok()?,
            is_an_end: regex!(r"(?i)(?:<=?|between .* and)[\w (]*«").is_match(place),
        })
    };
    let mut dates = Vec::from_iter(template.choices().filter_map(read));
    dates.sort_by_key(|date| date.day);
    dates
}

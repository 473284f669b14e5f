//! The times at which a schedule is due.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use regex::regex;
use serde::{Deserialize, Serialize};

const FORMS: &str = "Write it like \"every Monday at 9\", \"every weekday at 17:30\" or \"every 15 \
    minutes\", or as the five fields of cron. A zone such as Europe/Berlin may follow.";

/// Five fields of cron, which cannot name more than one time in a minute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timetable {
    cron: String,
    /// The zone that came with it, if one did.
    pub zone: Option<String>,
}

impl Timetable {
    /// Reads cron, or the commonest English phrases.
    ///
    /// # Errors
    /// Gives a sentence on what is wrong.
    pub fn read(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_end_matches(['.', '!']);
        let with_zone =
            regex!(r"^(.*?),?\s+(?:in\s+)?((?i:UTC)|[A-Za-z]+/[A-Za-z][\w/+-]*)$").captures(text);
        let (text, zone) = match with_zone {
            Some(found) => (found.extract::<2>().1[0], Some(found[2].to_owned())),
            None => (text, None),
        };
        let words = Vec::from_iter(text.split_whitespace())
            .join(" ")
            .to_lowercase();
        if regex!(r"^(?:[\d*/,-]+ ){4}\S+ \S+|\bseconds?$").is_match(&words) {
            return Err(format!("A schedule runs at most once a minute. {FORMS}"));
        }
        let cron = from_english(&words).unwrap_or(words);
        let timetable = Self { cron, zone };
        match timetable.parsed() {
            Some(_) if timetable.after(0, &TimeZone::UTC).is_some() => Ok(timetable),
            Some(_) => Err("That names a day which never comes.".to_owned()),
            None => Err(format!("I cannot read that as a schedule. {FORMS}")),
        }
    }

    /// The first due time that is later than `at_ms`.
    pub fn after(&self, at_ms: i64, zone: &TimeZone) -> Option<i64> {
        let next = self
            .parsed()?
            .find_next_occurrence(&whole_second(at_ms, zone)?, false);
        Some(next.ok()?.timestamp().as_millisecond())
    }

    /// The last due time that has come by `now_ms`, given that `first_ms` has.
    pub fn latest(&self, first_ms: i64, now_ms: i64, zone: &TimeZone) -> i64 {
        let previous = |cron: Cron| {
            cron.find_previous_occurrence(&whole_second(now_ms, zone)?, true)
                .ok()
        };
        let latest = self.parsed().and_then(previous);
        latest.map_or(first_ms, |latest| {
            latest.timestamp().as_millisecond().max(first_ms)
        })
    }

    pub fn cron(&self) -> &str {
        &self.cron
    }

    /// As the cron library puts it.
    pub fn in_words(&self) -> String {
        let words = self
            .parsed()
            .map_or(self.cron.clone(), |cron| cron.describe());
        words.trim_end_matches('.').to_owned()
    }

    /// A time of day that summer time skips or repeats is due once.
    fn parsed(&self) -> Option<Cron> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        parser.build().parse(&self.cron).ok()
    }
}

fn whole_second(at_ms: i64, zone: &TimeZone) -> Option<ZonedDateTime> {
    Some(
        Timestamp::from_second(at_ms / 1000)
            .ok()?
            .to_zoned_datetime(zone.clone()),
    )
}

/// With no time of day, it is nine o'clock.
fn from_english(words: &str) -> Option<String> {
    if let Some(found) =
        regex!(r"^(?:every (?:(\d{1,2}) )?(minute|hour)s?|hourly)$").captures(words)
    {
        let step: u8 = found
            .get(1)
            .map_or("1", |step| step.as_str())
            .parse()
            .ok()?;
        let field = if step == 1 {
            "*".to_owned()
        } else {
            format!("*/{step}")
        };
        // Cron starts counting again at each hour and each day.
        return match found.get(2).map(|unit| unit.as_str()) {
            Some("minute") => 60_u8
                .is_multiple_of(step)
                .then(|| format!("{field} * * * *")),
            _ => 24_u8
                .is_multiple_of(step)
                .then(|| format!("0 {field} * * *")),
        };
    }
    let form = regex!(
        r"(?x) ^ (?: (?:every|each|on)\ )? (?<days> [a-z]+? ) s? (?:\ morning)?
        (?: \ at\ (?<hour> \d{1,2} ) (?: [:.] (?<minute> \d\d ) )? \ ? (?<half> am|pm )? )? $"
    );
    let found = form.captures(words)?;
    let days = match &found["days"] {
        "day" | "daily" | "morning" => "* * *".to_owned(),
        "weekday" => "* * mon-fri".to_owned(),
        "week" | "weekly" => "* * mon".to_owned(),
        "month" | "monthly" => "1 * *".to_owned(),
        name if regex!("^(?:mon|tues|wednes|thurs|fri|satur|sun)day$").is_match(name) => {
            format!("* * {}", &name[..3])
        }
        _ => return None,
    };
    let number = |name| found.name(name)?.as_str().parse::<u8>().ok();
    let hour = match (
        number("hour").unwrap_or(9),
        found.name("half").map(|half| half.as_str()),
    ) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(half)) => hour % 12 + if half == "pm" { 12 } else { 0 },
        _ => return None,
    };
    Some(format!("{} {hour} {days}", number("minute").unwrap_or(0)))
}

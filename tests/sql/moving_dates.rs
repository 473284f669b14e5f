//! Moving dates. jiff's own arithmetic judges what they come to.

use countersign::internals::calendar::WeekStart;
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::Guard;
use countersign::internals::sql::moving::{Now, fill};
use jiff::civil::{Weekday, date};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use crate::support::assert_has;

const WEEK_STARTS: [(WeekStart, Weekday); 3] = [
    (WeekStart::Monday, Weekday::Monday),
    (WeekStart::Saturday, Weekday::Saturday),
    (WeekStart::Sunday, Weekday::Sunday),
];

fn now(text: &str) -> Now {
    Now {
        at: text.parse().unwrap(),
        week_starts: WeekStart::Monday,
    }
}

/// Near a change of the clocks, a month's end or a leap day.
fn awkward_time(zone: &TimeZone, random: &mut fastrand::Rng) -> ZonedDateTime {
    let month = date(random.i16(2026..2033), random.i8(1..=12), 1);
    let start = zone.to_timestamp(month.into()).unwrap();
    let near: Timestamp = match random.u8(..3) {
        0 => zone
            .following(start)
            .next()
            .map_or(start, |own| own.timestamp()),
        1 => zone.to_timestamp(date(2028, 2, 29).into()).unwrap(),
        _ => start,
    };
    let seconds = *random.choice(&[7_200, 3 * 86_400]).unwrap();
    (near + random.i64(-seconds..seconds).seconds()).to_zoned_datetime(zone.clone())
}

fn shifted(at: &ZonedDateTime, count: i64, unit: char) -> ZonedDateTime {
    let span = match unit {
        'm' => count.minutes(),
        'h' => count.hours(),
        'd' => count.days(),
        'w' => count.weeks(),
        'M' => count.months(),
        'Q' => (3 * count).months(),
        _ => count.years(),
    };
    at.checked_add(span).unwrap()
}

fn rounded(at: &ZonedDateTime, unit: char, first_day: Weekday) -> ZonedDateTime {
    let day = match unit {
        'm' => {
            return shifted(at, 0, 'm')
                .checked_sub(i64::from(at.second()).seconds())
                .unwrap();
        }
        'h' => return shifted(&rounded(at, 'm', first_day), -i64::from(at.minute()), 'm'),
        'd' => at.clone(),
        'w' => at.tomorrow().unwrap().nth_weekday(-1, first_day).unwrap(),
        'M' => at.first_of_month().unwrap(),
        'Q' => shifted(
            &at.first_of_month().unwrap(),
            -i64::from((at.month() - 1) % 3),
            'M',
        ),
        _ => at.first_of_year().unwrap(),
    };
    day.start_of_day().unwrap()
}

#[test]
fn any_steps_come_to_what_jiff_makes_of_them() {
    let mut random = fastrand::Rng::with_seed(34);
    let zones = [
        "UTC",
        "Europe/Berlin",
        "America/New_York",
        "America/Santiago",
        "Asia/Kolkata",
    ];
    let zones = zones.map(|name| TimeZone::get(name).unwrap());
    for _ in 0..10_000 {
        let (week_starts, first_day) = *random.choice(&WEEK_STARTS).unwrap();
        let at = awkward_time(random.choice(&zones).unwrap(), &mut random);
        let mut expected = at.clone();
        let mut steps = String::new();
        for _ in 0..random.usize(..4) {
            let unit = *random.choice(&['m', 'h', 'd', 'w', 'M', 'Q', 'y']).unwrap();
            if random.bool() {
                let count = random.i64(1..14) * random.choice([-1, 1]).unwrap();
                steps += &format!("{count:+}{unit}");
                expected = shifted(&expected, count, unit);
            } else {
                steps += &format!("/{unit}");
                expected = rounded(&expected, unit, first_day);
            }
        }
        let format = if steps.contains(['m', 'h']) {
            "%F %T"
        } else {
            "%F"
        };
        let now = Now { at, week_starts };
        assert_eq!(
            fill(&format!("{{{{now{steps}}}}} {{{{now{steps}:%s}}}}"), &now).unwrap(),
            expected.strftime(&format!("{format} %s")).to_string(),
            "{steps} at {}",
            now.at
        );
    }
}

#[test]
fn yesterday_has_ended_and_meets_today_in_every_zone() {
    let mut random = fastrand::Rng::with_seed(35);
    for name in [
        "America/Nuuk",
        "America/Havana",
        "Australia/Lord_Howe",
        "Asia/Beirut",
    ] {
        let zone = TimeZone::get(name).unwrap();
        for _ in 0..2000 {
            let at = awkward_time(&zone, &mut random);
            let day = at.date();
            let start = at.start_of_day().unwrap().timestamp().as_second();
            let now = Now {
                at,
                week_starts: WeekStart::Monday,
            };
            let expected = format!("{} {day} {start}", day.yesterday().unwrap());
            let filled = fill("{{now-1d/d}} {{now/d}} {{now/d:%s}}", &now);
            assert_eq!(filled.unwrap(), expected, "{}", now.at);
        }
    }
}

#[test]
fn the_documented_forms_give_their_dates() {
    let now = now("2027-01-03T09:30:15[Europe/Berlin]");
    let cases = [
        ("{{now-1w/w}} {{now/w}}", "2026-12-21 2026-12-28"),
        ("{{now/y}} {{now-3M/y+3M}}", "2027-01-01 2026-04-01"),
        ("{{now-1d/d:%Y%m%d}} {{now/Q:%s}}", "20270102 1798758000"),
        (
            "{{ NOW - 1h }} {{now/m}}",
            "2027-01-03 08:30:15 2027-01-03 09:30:00",
        ),
        ("{{now-1M:%Y-%m}} {{now/d:%s000}}", "2026-12 1798930800000"),
        ("'{{1,2},{3,4}}' '{{a,b}}'", "'{{1,2},{3,4}}' '{{a,b}}'"),
    ];
    for (written, expected) in cases {
        assert_eq!(fill(written, &now).unwrap(), expected);
    }
}

#[test]
fn a_date_that_is_not_plainly_one_value_is_refused() {
    let now = now("2027-01-03T09:30:15[UTC]");
    let guard = Guard::without_catalog(Dialect::Postgres, 100);
    let cases = [
        ("d > '{{today}}'", "is no moving date"),
        ("d > '{{now-1W}}'", "is no moving date"),
        ("d > '{{now-1w}'", "is no moving date"),
        ("d > '{{now-7}}'", "is no moving date"),
        ("d > '{{now:%A}}'", "may hold only"),
        ("d > '{{now:%Y;}}'", "may hold only"),
        ("d > '{{now-99999y}}'", "outside the calendar"),
        ("d > '{{now+99999Q}}'", "outside the calendar"),
        ("d > {{now/d}}", "within one value"),
        ("d > {{now:%Y--}} AND secret", "within one value"),
        ("d_{{now:%Y}} > 1", "within one value"),
        ("true LIMIT {{now:%d}}", "within one value"),
    ];
    for (condition, cause) in cases {
        let checked = guard.check_moving(&format!("SELECT 1 FROM t WHERE {condition}"), &now);
        assert_has(&checked.unwrap_err().to_string(), &[cause]);
    }
}

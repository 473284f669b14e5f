//! A schedule's times, its moving dates and an alert's condition, with no bot around them.

use countersign::internals::job::schedule::{Condition, Schedule, Timetable, moving_dates};
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::rows::{Cut, Heading, Kind, Rows};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::sql::templates::template;
use crate::support::assert_has;
use crate::support::servers::cases;

fn ms(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_millisecond()
}

#[test]
fn common_phrases_are_read_and_others_are_refused_with_the_cause() {
    let same = [
        ("Every Monday at 9", "0 9 * * mon"),
        ("every weekday at 5:30pm", "30 17 * * mon-fri"),
        ("daily at 12am in Europe/Berlin.", "0 0 * * * Europe/Berlin"),
        ("on Tuesdays", "0  9 * * TUE"),
        ("every 15 minutes", "*/15 * * * *"),
        ("hourly", "0 * * * *"),
    ];
    for (words, cron) in same {
        assert_eq!(
            Timetable::read(words).unwrap(),
            Timetable::read(cron).unwrap()
        );
    }
    let refused = [
        ("*/10 * * * * *", "at most once a minute"),
        ("every 30 seconds", "at most once a minute"),
        ("0 9 31 2 *", "never comes"),
        ("every 7 minutes", "cannot read"),
        ("every 0 hours", "cannot read"),
        ("every day at 25", "cannot read"),
        ("", "cannot read"),
    ];
    for (words, cause) in refused {
        assert_has(&Timetable::read(words).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_time_of_day_is_due_once_a_day_through_both_changes_of_summer_time() {
    for zone in ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"] {
        let zone = TimeZone::get(zone).unwrap();
        for cron in ["30 1 * * *", "0 2 * * *", "30 2 * * *"] {
            let timetable = Timetable::read(cron).unwrap();
            let mut due = timetable.after(ms("2027-01-01T00:00:00Z"), &zone).unwrap();
            for _ in 0..365 {
                let next = timetable.after(due, &zone).unwrap();
                let day = |at| {
                    zone.to_datetime(Timestamp::from_millisecond(at).unwrap())
                        .date()
                };
                assert_eq!(day(next), day(due).tomorrow().unwrap(), "{cron}");
                // However late the bot wakes, it finds that same time, and the same one after it.
                for late_ms in [0, 999, 3_600_000, 5_400_000] {
                    assert_eq!(timetable.latest(due, next + late_ms, &zone), next, "{cron}");
                    assert_eq!(timetable.after(due + late_ms, &zone), Some(next), "{cron}");
                }
                due = next;
            }
        }
    }
}

#[test]
fn dates_move_with_the_period_that_they_stand_for() {
    let cases = std::fs::read_to_string(cases("moving-dates.txt")).unwrap();
    for case in cases.lines().filter(|line| !line.starts_with('#')) {
        let [words, today, written, expected] = Vec::from_iter(case.split('|').map(str::trim))[..]
        else {
            panic!("{case}");
        };
        let test = |date: &str| match date.strip_prefix('<') {
            Some(end) => format!("d < '{end}'"),
            None => format!("d >= '{date}'"),
        };
        let tests = Vec::from_iter(written.split(' ').map(test));
        let sql = format!("SELECT 1 FROM t WHERE {}", tests.join(" AND "));
        let written = written.replace('<', "");
        let template = template(Dialect::Postgres, &sql).unwrap();
        let schedule = Schedule {
            timetable: Timetable::read("daily").unwrap(),
            zone: "UTC".to_owned(),
            dates: moving_dates(&template, words, today.parse().unwrap()),
            condition: None,
        };
        let mut dates = Vec::from_iter(written.split(' ').map(str::to_owned));
        for (position, literal) in schedule
            .literals_on(jiff::civil::date(2027, 3, 10), &template)
            .unwrap()
        {
            dates[position - 1] = literal.replace('\'', "");
        }
        assert_eq!(dates.join(" "), expected, "{words}: {written}");
    }
}

#[test]
fn a_result_that_cannot_be_judged_is_never_taken_for_no() {
    let rows = |values: &[Option<&str>], cut| Rows {
        columns: vec![Heading::new("late", Kind::Number)],
        rows: values
            .iter()
            .map(|value| vec![value.map(str::to_owned)])
            .collect(),
        cut,
        filtered: Vec::new(),
    };
    let cases = [
        ("late > 200", rows(&[Some("200")], None), Some(false)),
        (
            "> 200",
            rows(&[Some("200.000000000000000001")], None),
            Some(true),
        ),
        (
            "LATE <= -1.5",
            rows(&[None, Some("-2")], Some(Cut::Rows)),
            Some(true),
        ),
        ("any rows", rows(&[], None), Some(false)),
        ("no rows", rows(&[], None), Some(true)),
        ("> 200", rows(&[], None), None),
        ("> 200", rows(&[Some("1"), None], None), None),
        ("> 200", rows(&[Some("NaN")], None), None),
        ("> 200", rows(&[Some("1")], Some(Cut::Rows)), None),
        ("other > 200", rows(&[Some("1")], None), None),
    ];
    for (text, rows, verdict) in cases {
        assert_eq!(
            Condition::read(text).unwrap().0.holds(&rows).ok(),
            verdict,
            "{text}"
        );
    }
    assert!(Condition::read("> 1,000").is_none());
}

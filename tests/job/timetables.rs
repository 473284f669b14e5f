//! A schedule's times, with no bot around them.

use countersign::internals::job::schedule::Timetable;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::support::assert_has;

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

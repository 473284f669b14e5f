//! An alert's condition, and what is news to its channel, with no bot around them.

use countersign::internals::job::schedule::Condition;
use countersign::internals::job::schedule::alert::{Check, News};
use countersign::internals::job::schedule::figures::Figures;
use countersign::internals::job::schedule::last_run::{Snapshot, Told};
use countersign::internals::sql::moving::Stretch;
use countersign::internals::sql::result_shape::ResultShape;
use countersign::internals::sql::rows::{Cut, Heading, Kind, Rows};

const DAY_MS: i64 = 86_400_000;

/// Reads rows such as `a=1 b=-` or `a=7=1`, or a lone value with no label. A dash is NULL.
fn rows(text: &str) -> Rows {
    let cell = |text: &str| (text != "-").then(|| text.to_owned());
    let mut columns = vec![Heading::new("n", Kind::Number)];
    if text.contains('=') {
        columns.insert(0, Heading::new("item", Kind::Text));
    }
    if text
        .split_whitespace()
        .any(|row| row.matches('=').count() == 2)
    {
        let is_of_days = text.contains("2027-");
        let kind = if is_of_days { Kind::Date } else { Kind::Number };
        columns.insert(1, Heading::new("size", kind));
    }
    let row = |text: &str| text.split('=').map(cell).collect();
    Rows {
        columns,
        rows: text.split_whitespace().map(row).collect(),
        ..Rows::default()
    }
}

fn check(condition: &str, rows: &Rows, earlier: &mut Snapshot) -> Result<Check, String> {
    let condition = Condition::read_whole(condition).unwrap();
    let watched = condition.place_among(rows.columns.iter().map(|own| own.name.as_str()))?;
    let shape = ResultShape::default();
    let figures = Figures::of(rows, &shape, watched);
    let check = Check::new(&condition, &figures, watched, Some(earlier));
    *earlier = figures.snapshot_after(earlier);
    check
}

/// Takes runs such as `3@ a=1 b=2`, each perhaps with the day that it is about.
fn posts(condition: &str, runs: &str) -> String {
    let mut told = Told::default();
    let mut earlier = Snapshot::default();
    let mut said = Vec::new();
    for run in runs.split('|') {
        let (day, result) = run.split_once('@').unwrap_or(("", run));
        let period = day.trim().parse::<i64>().ok().map(|day| Stretch {
            start_ms: day * DAY_MS,
            end_ms: (day + 2) * DAY_MS + 1000,
        });
        let rows = rows(result);
        let (news, now_told) = check(condition, &rows, &mut earlier)
            .unwrap()
            .news(&told, period);
        said.push(match news {
            Some(News::Holds { rows, .. }) => format!("holds{rows:?}"),
            Some(News::Ended { .. }) => "ended".to_owned(),
            Some(News::NoData { .. }) => "no-data".to_owned(),
            Some(News::DoesNotHold) | None => "-".to_owned(),
        });
        told = now_told;
    }
    said.join(" ")
}

#[test]
fn each_event_is_told_once() {
    let cases = [
        (
            "> 10",
            "- | - | - | 11 | 12 | - | 11",
            "- - - holds[0] - ended holds[0]",
        ),
        (
            "< 10",
            "20 | - | - | 20 | - | 5 | -",
            "- no-data - - no-data holds[0] no-data",
        ),
        ("< 10", "a=5 | | | a=20", "holds[0] ended - -"),
        ("< 10", "a=20 | a=20 b=- | a=20 b=-", "- no-data -"),
        ("> 10", "a=11 | | ", "holds[0] ended -"),
        (
            "= 0",
            "a=0 b=1 | a=0 b=0 | a=0 b=0 | a=0 b=3 | b=0 a=0",
            "holds[0] holds[1] - - holds[0]",
        ),
        (
            "> 1000",
            "0@1200 | 0@1300 | 1@1400 | 2@90000 | 3@90001",
            "holds[0] - - holds[0] -",
        ),
        (
            "any rows",
            "a=1 | a=2 | a=2 a=3 | a=2 b=1 |",
            "holds[0] - holds[0, 1] holds[1] ended",
        ),
        (
            "any rows",
            "7 | 7 8 | 8 | 9",
            "holds[0] holds[1] - holds[0]",
        ),
        ("no rows", " | | 1 | ", "holds[] - ended holds[]"),
        ("no rows", "0@ | 1@ | 2@", "holds[] - holds[]"),
        (
            "decreases by 10%",
            "100 | 91 | 81.9 | 50 | 50 | 60",
            "- - holds[0] holds[0] - -",
        ),
        ("n increases by 5", "a=1 b=1 | b=6 a=5 c=9", "- holds[0]"),
        (
            "<= 0",
            "a=1=5 a=2=0 | a=1=0 a=2=0 | a=1=0 a=2=5 a=3=0",
            "holds[1] holds[0] holds[2]",
        ),
        (
            "<= 0",
            "a=1 b=0 | a=- b=0 | a=- b=9 | a=9 b=9",
            "holds[1] no-data - ended",
        ),
        (
            "decreases by 10%",
            "a=5 b=300 | a=5 | a=5 | a=5 b=10",
            "- no-data - holds[1]",
        ),
        (
            "decreases by 10%",
            "a=5 b=300 | a=5 b=- | a=5 b=10",
            "- no-data holds[1]",
        ),
        (
            "decreases by 10%",
            "a=2027-01-01=5 b=2027-01-01=9 | a=2027-01-02=5 b=2027-01-02=1",
            "- holds[1]",
        ),
        ("changes by 50%", "0 | 0 | 1 | -1", "- - holds[0] holds[0]"),
    ];
    for (condition, runs, expected) in cases {
        assert_eq!(posts(condition, runs), expected, "{condition}: {runs}");
    }
}

#[test]
fn a_result_that_cannot_be_judged_is_never_taken_for_no() {
    let cut = |text| Rows {
        cut: Some(Cut::Rows),
        ..rows(text)
    };
    let long = format!("200.{}1", "0".repeat(80));
    let cases = [
        ("n > 200", rows("200"), Some(false)),
        ("> 200", rows(&long), Some(true)),
        ("> 200", rows("1e300"), Some(true)),
        ("N <= -1.5", cut("- -2"), Some(true)),
        ("no rows", cut("1"), Some(false)),
        ("> 200", rows("NaN"), None),
        ("> 200", cut("1"), None),
        ("other > 200", rows("1"), None),
        ("increases by 1", rows("a=1 a=2"), None),
    ];
    for (condition, rows, holds) in cases {
        let found = check(condition, &rows, &mut Snapshot::default()).ok();
        assert_eq!(found.map(|own| own.holds()), holds, "{condition}: {rows:?}");
    }
}

#[test]
fn money_is_read_in_any_locale_or_not_at_all() {
    let cases = [
        ("$1,234.56", Some("1234.56")),
        ("-$0.05", Some("-0.05")),
        ("($1,234.56)", Some("-1234.56")),
        ("1.234,56 €", Some("1234.56")),
        ("CHF 1’234.50", Some("1234.50")),
        ("￥1,234,567", Some("1234567")),
        ("1,234.567 KD", Some("1234.567")),
        ("￥1,234", None),
    ];
    for (text, value) in cases {
        let rows = Rows {
            columns: vec![Heading::new("n", Kind::Money)],
            rows: vec![vec![Some(text.to_owned())]],
            ..Rows::default()
        };
        let read = Figures::of(&rows, &ResultShape::default(), None).value(0, 0);
        assert_eq!(read, value.map(|value| value.parse().unwrap()), "{text}");
    }
}

#[test]
fn a_condition_is_read_whole_or_refused() {
    let cases = [
        ("\"late orders\" > 5", "late orders is above 5"),
        ("“late orders”>=5", "late orders is at least 5"),
        (
            "drops by 10 %",
            "the last column decreases by 10% or more since the last run",
        ),
        (
            "changes changes by 3",
            "changes changes by 3 or more since the last run",
        ),
        ("Any Row", "the query returns any row"),
    ];
    for (text, meaning) in cases {
        assert_eq!(Condition::read_whole(text).unwrap().to_string(), meaning);
    }
    for text in [
        "> 1 000",
        "> 1,000",
        "> 5%",
        "> 5k",
        "late orders > 5",
        "> 1 and < 3",
        "n is high",
    ] {
        assert!(Condition::read_whole(text).is_err(), "{text}");
    }
}

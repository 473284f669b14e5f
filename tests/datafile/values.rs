//! What a cell is read as, and what is asked about it.

use serde_json::json;

use super::{ask, described, question, read, rows_of, sheet};
use crate::support::assert_has;
use crate::support::workbook::workbook;
use crate::support::workspace::Workspace;

/// A file whose second column has these cells.
fn column(cells: &[&str]) -> String {
    let rows = cells.iter().map(|cell| format!("k,\"{cell}\"\n"));
    format!("key,v\n{}", String::from_iter(rows))
}

/// That column's type and values.
fn read_as(cells: &[&str], settings: &str) -> String {
    let table = read(column(cells), settings).unwrap();
    let values = rows_of(&column(cells), settings)
        .replace("k,", "")
        .replace('\n', "|");
    format!("{} {values}", table.columns[1].sql_type())
}

#[test]
fn values_that_have_an_order_get_a_type_that_keeps_it() {
    for (cells, expected) in [
        (
            &["9.5", "1.2E7", "5e3"][..],
            "DECIMAL(38,1) 9.5|12000000|5000|",
        ),
        (&["–3", "12"], "BIGINT -3|12|"),
        (&["45m", "2h"], "INTERVAL 00:45:00|02:00:00|"),
        (
            &["1d 2h", "3 days", "1.5 hours"],
            "INTERVAL 26:00:00|72:00:00|01:30:00|",
        ),
        (
            &["Dec-23", "Jan-24", "Apr-24"],
            "DATE 2023-12-01|2024-01-01|2024-04-01|",
        ),
        (
            &["March", "Sept", "Jan"],
            "ENUM('Jan', 'March', 'Sept') March|Sept|Jan|",
        ),
        (&["$1,200", "$95"], "BIGINT 1200|95|"),
        (&["£1,200", "(£3,000)"], "BIGINT 1200|-3000|"),
        (
            &["9", "#DIV/0!", "#WERT!", "Err:502", "#N/A"],
            "BIGINT 9|||||",
        ),
        (
            &["37:30", "112:00", "-0:30"],
            "INTERVAL 37:30:00|112:00:00|-00:30:00|",
        ),
        (&["9:05", "10:26"], "TIME 09:05:00|10:26:00|"),
        (
            &["12:15 AM", "9 pm", "1:02:03 p.m."],
            "TIME 00:15:00|21:00:00|13:02:03|",
        ),
        (
            &["1h 30m", "45m", "2 hours"],
            "INTERVAL 01:30:00|00:45:00|02:00:00|",
        ),
        (
            &["1 day, 13:30:00", "-1 day, 23:00:00"],
            "INTERVAL 37:30:00|-01:00:00|",
        ),
        (
            &["1:23.45", "10:02.10"],
            "INTERVAL 00:01:23.450000|00:10:02.100000|",
        ),
        (
            &["Jan-2024", "February 2024", "Mar-24"],
            "DATE 2024-01-01|2024-02-01|2024-03-01|",
        ),
        (
            &["9/2024", "2024-10", "2024M11"],
            "DATE 2024-09-01|2024-10-01|2024-11-01|",
        ),
        (&["09.2024", "10.2024"], "DATE 2024-09-01|2024-10-01|"),
        (
            &["1/13/27", "2/14/28", "3/15/99"],
            "DATE 2027-01-13|2028-02-14|1999-03-15|",
        ),
        (&["0.333333333333333", "2"], "DOUBLE 0.333333333333333|2|"),
        (&["1234567.33333333", "2"], "DOUBLE 1234567.33333333|2|"),
        (&["51.50735090", "2"], "DECIMAL(38,8) 51.50735090|2|"),
        (
            &["1234.123456789012345678"],
            "DECIMAL(38,18) 1234.123456789012345678|",
        ),
        // These only look like figures.
        (&["2009-10", "2010-11"], "VARCHAR 2009-10|2010-11|"),
        (&["12E3", "45E1"], "VARCHAR 12E3|45E1|"),
        (&["45m", "5m"], "VARCHAR 45m|5m|"),
        (&["Jan 24", "Feb 2"], "VARCHAR Jan 24|Feb 2|"),
        (&["007", "12", "13"], "VARCHAR 007|12|13|"),
        (&["05", "12", "13"], "VARCHAR 05|12|13|"),
        (&["4", "4", "f", "r", "f"], "VARCHAR 4|4|f|r|f|"),
        (&["3G", "4G"], "VARCHAR 3G|4G|"),
        (&["#1", "#N/A"], "VARCHAR #1|#N/A|"),
    ] {
        assert_eq!(read_as(cells, ""), expected);
    }
    assert_eq!(read_as(&["3:45"], "times=minutes"), "INTERVAL 00:03:45|");
    assert_eq!(
        read_as(&["Jan-2024"], "column2.type=text"),
        "VARCHAR Jan-2024|"
    );
}

#[test]
fn an_odd_cell_is_asked_about_and_then_counted() {
    let cells = ["9", "TBD", "1,100.5*", "110"];
    assert_eq!(
        question(&column(&cells)),
        [
            "column2.odd=blank: TBD has no value, and the others are numbers",
            "column2.odd=text: TBD stays, and the column sorts as words do: 10 before 9",
            "column2.odd=strip: 1,100.5* is 1100.5, and a cell with no number has no value",
        ]
    );
    assert_eq!(read_as(&cells, "column2.odd=blank"), "BIGINT 9|||110|");
    assert_eq!(read_as(&cells, "odd=strip"), "DECIMAL(38,1) 9||1100.5|110|");
    assert_eq!(
        read(column(&cells), "odd=strip").unwrap().columns[1].caveats,
        [
            "In 1 cell of v, what stood beside the number is ignored.",
            "v has 1 cell with no number, counted as missing."
        ]
    );
    for cells in [
        &["9", "110", "due", "due", "due"][..],
        &["1/13/2024", "12/1/2024", "TBD"],
        &["2024-01-31", "2024-02-31", "2024-03-31"],
        &["9:05", "10:26", "late"],
    ] {
        assert_has(&question(&column(cells))[0], &["column2.odd=blank"]);
    }
    // An answer about one column says nothing of another, nor of text that holds a number.
    let two = "a,b,shop\n1,1,Shop 1\n2,2,Shop 2\n3x,3y,Shop 3\n";
    assert_has(
        &read(two, "column1.odd=blank").err().unwrap(),
        &["column2.odd="],
    );
    assert_has(&rows_of(two, "odd=strip"), &["3,3,Shop 3"]);
}

#[test]
fn measures_with_something_beside_them_are_asked_about() {
    for (cells, stripped) in [
        (&["9", "110*", "<5", "12*"][..], "BIGINT 9|110|5|12|"),
        (&["9", "05", "110"], "BIGINT 9|5|110|"),
        (&["9,5 kg", "110 kg"], "DECIMAL(38,1) 9.5|110|"),
    ] {
        assert_has(question(&column(cells)).last().unwrap(), &["odd=strip"]);
        assert_eq!(read_as(cells, "odd=strip"), stripped);
    }
    assert_eq!(question(&column(&["9 kg", "110 kg"])).len(), 2);
}

#[test]
fn a_time_of_two_parts_among_others_is_asked_about() {
    assert_eq!(
        question(&column(&["58:12", "1:02:30"])),
        [
            "column2.times=minutes: 58:12 is 00:58:12",
            "column2.times=hours: 58:12 is 58:12:00"
        ]
    );
    assert_eq!(question(&column(&["1:23.45", "1:24"])).len(), 2);
}

#[test]
fn two_digits_after_a_month_may_be_a_day() {
    let weeks = ["Jan-05", "Jan-12", "Feb-02"];
    assert_eq!(
        question(&column(&weeks)),
        [
            "column2.years=1969: Jan-05 is a month of 2005",
            "column2.type=text: Jan-05 has no year, so the column stays text and sorts as words do"
        ]
    );
    assert_has(&read_as(&weeks, "years=1969"), &["DATE 2005-01-01|"]);
    let year = jiff::civil::date(2023, 1, 1).series(jiff::Span::new().days(1));
    let days = Vec::from_iter(year.take(365).map(|day| day.strftime("%b-%d").to_string()));
    let days = Vec::from_iter(days.iter().map(String::as_str));
    assert_eq!(question(&column(&days)).len(), 2);
}

#[test]
fn a_short_year_that_lands_far_ahead_is_asked_about() {
    let cells = ["3/14/55", "11/2/87", "7/30/01"];
    assert_eq!(
        question(&column(&cells)),
        [
            "column2.years=1928: 3/14/55 is in 1955\n11/2/87 is in 1987",
            "column2.years=1969: 3/14/55 is in 2055\n11/2/87 is in 1987",
            "column2.years=2000: 3/14/55 is in 2055\n11/2/87 is in 2087",
        ]
    );
    assert_eq!(
        read_as(&cells, "column2.years=1928"),
        "DATE 1955-03-14|1987-11-02|2001-07-30|"
    );
    assert_eq!(question(&column(&["3/14/35"])).len(), 2);
}

#[test]
fn a_number_or_a_date_with_two_readings_is_shown_under_each() {
    assert_eq!(
        question(&column(&["$3.499"])),
        [
            "decimal=point: $3.499 is 3 and 499 thousandths",
            "decimal=comma: $3.499 is 3499"
        ]
    );
    assert_eq!(question(&column(&["1,859 €"])).len(), 2);
    assert_has(&question("price;litres\n£1,859;40,125\n")[0], &["40,125"]);
    assert_eq!(
        question(&column(&["01/02/2024"])),
        [
            "dates=dmy: 01/02/2024 is 1 February 2024",
            "dates=mdy: 01/02/2024 is 2 January 2024"
        ]
    );
}

#[test]
fn a_quote_may_be_escaped_with_a_backslash() {
    let escaped = "id,note\n1,\"27\\\" screen, \\\"wide\\\"\"\n2,\"a\\\\b\"\n";
    assert_eq!(
        rows_of(escaped, ""),
        "1,\"27\"\" screen, \"\"wide\"\"\"\n2,a\\b\n"
    );
    let paths = "id,path\n1,\"C:\\temp\\\"\n2,\"\\\\host\\x\"\n";
    assert_eq!(rows_of(paths, ""), "1,C:\\temp\\\n2,\\\\host\\x\n");
    let either = "a,b\nx,\"one\\\"\ny,two\"\n";
    assert_has(
        &question(either).join(" "),
        &["quotes=doubled", "quotes=backslash"],
    );
}

#[test]
fn a_workbooks_cells_keep_what_the_workbook_knows() {
    let table = sheet(&[
        &["id", "long", "day", "worked", "margin", "address"],
        &[
            "=4111111111111111",
            "=9999000011112221",
            "@20240115",
            "~0.375",
            "=9",
            "a&#13;&#10;b",
        ],
        &[
            "=4111111111111112",
            "=9999000011112223",
            "@20240116",
            "~0.5",
            "#DIV/0!",
            "c&#13;d",
        ],
    ]);
    assert_eq!(
        described(&table),
        "id BIGINT, long BIGINT, day BIGINT, worked INTERVAL, margin BIGINT, address VARCHAR\n\
         4111111111111111,9999000011112221,20240115,09:00:00,9,\"a\nb\"\n\
         4111111111111112,9999000011112223,20240116,12:00:00,,\"c\nd\"\n"
    );
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn duckdb_loads_each_type_and_orders_it_rightly() {
    let workspace = Workspace::new("").await;
    workspace.write(
        "t.csv",
        "worked,starts,month,name,share\n37:30,9:05,Apr-2023,Apr,0.333333333333333\n\
         112:00,10:26,Feb-2024,Feb,41666.6666666667\n-1:00,8:00,Jan-2022,Jan,1\n",
    );
    let sql = "SELECT max(worked), sum(epoch(worked)), max(starts), max(month), max(name), \
        round(sum(share * share * share / 1e12)) FROM t";
    assert_eq!(
        ask(&workspace, "t.csv", sql).await.json()["rows"],
        json!([[
            "112:00:00",
            "534600.0",
            "10:26:00",
            "2024-02-01",
            "Apr",
            "72.0"
        ]])
    );
    let long = "a \"line\",&#13;&#10;".repeat(350_000);
    let rows: &[&[&str]] = &[
        &["id", "note"],
        &["=1", &long],
        &["=2", &long],
        &["=3", &long],
    ];
    workspace.write("long.xlsx", workbook(&[("One", rows)]));
    let ran = ask(
        &workspace,
        "long.xlsx",
        "SELECT sum(length(note)) FROM long",
    )
    .await;
    assert_eq!(ran.json()["rows"], json!([["10499997"]]), "{ran:?}");
    let rows: &[&[&str]] = &[&["note"], &[&"x".repeat(5 << 20)]];
    workspace.write("huge.xlsx", workbook(&[("One", rows)]));
    let ran = ask(&workspace, "huge.xlsx", "SELECT 1").await;
    ran.fails_with(&["row 2 is longer than the limit of 4 MiB"]);
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn the_card_and_the_answer_count_the_missing_cells_of_the_columns_that_are_read() {
    let workspace = Workspace::new("").await;
    workspace.write("m.csv", "item,margin\na,9\nb,#DIV/0!\nc,110\nd,#REF!\n");
    let caveat = "margin has 2 cells with no number, counted as missing.";
    let ran = ask(&workspace, "m.csv", "SELECT max(margin) FROM m").await;
    assert_eq!(ran.json()["answer"], format!("The answer is 110. {caveat}"));
    assert_has(&ran.err, &[&format!("Warning: {caveat}")]);
    let ran = ask(&workspace, "m.csv", "SELECT max(item) FROM m").await;
    assert_eq!(ran.json()["answer"], "The answer is d.");
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_query_that_orders_text_with_digits_is_told_how_that_sorts() {
    let workspace = Workspace::new("").await;
    workspace.write(
        "f.csv",
        "raised,month,zip\n$9.5M,Jan,01234\n$1.2B,Mar,90210\n",
    );
    for (sql, is_told) in [
        ("SELECT max(raised) FROM f", true),
        ("SELECT r FROM (SELECT raised AS r FROM f) ORDER BY 1", true),
        ("SELECT count(*) FROM f WHERE raised > '$2'", true),
        ("SELECT rank() OVER (ORDER BY raised) FROM f", true),
        (
            "SELECT rank() OVER (PARTITION BY raised ORDER BY zip) FROM f",
            false,
        ),
        (
            "SELECT raised FROM f WHERE month <> 'Dec' ORDER BY month",
            false,
        ),
    ] {
        let ran = ask(&workspace, "f.csv", sql).await;
        assert_eq!(ran.json()["status"], "answered", "{ran:?}");
        assert_eq!(ran.err.contains("sorts as words do"), is_told, "{sql}");
    }
}

//! Data files as people save them: first the reader alone, and then through the binary and DuckDB.

mod layouts;
mod parts;
mod values;

use std::sync::Arc;

use countersign::internals::datafile::{
    Ambiguity, FileOptions, FileTable, ReadContext, read_delimited, read_workbook,
};
use serde_json::json;

use crate::support::analytic::duckdb;
use crate::support::workbook::workbook;
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

const CLEAN: &str = "day,item,amount\n2024-01-13,Tea,1200.50\n2024-02-01,Café,0.10\n\
    2024-02-14,\"Jam, plum\",-3.00\n2024-03-02,Salt,0.20\n";

/// The columns with their types, and then the rows.
fn described(table: &FileTable) -> String {
    let columns = table.columns.iter();
    let columns = columns.map(|column| format!("{} {}", column.name, column.sql_type()));
    let mut rows = Vec::new();
    table.write_rows(&mut rows).unwrap();
    format!(
        "{}\n{}",
        Vec::from_iter(columns).join(", "),
        String::from_utf8(rows).unwrap()
    )
}

fn read(bytes: impl AsRef<[u8]>, settings: &str) -> Result<FileTable, String> {
    let mut options = FileOptions::default();
    assert_eq!(options.take_leading(settings).unwrap(), "");
    read_delimited(bytes.as_ref(), &options, &limits(1 << 20)).map_err(|error| format!("{error:#}"))
}

/// The rows alone.
fn rows_of(text: &str, settings: &str) -> String {
    let described = described(&read(text, settings).expect(text));
    described.split_once('\n').unwrap().1.to_owned()
}

/// The question that a file raises, as the settings and the sample of each reading.
fn question(text: &str) -> Vec<String> {
    let outcome = read_delimited(text.as_bytes(), &FileOptions::default(), &limits(1 << 20));
    let ambiguity: Ambiguity = outcome.err().expect(text).downcast().expect(text);
    let readings = ambiguity.readings.iter();
    Vec::from_iter(readings.map(|own| format!("{}: {}", own.settings, own.sample)))
}

fn sheet(rows: &[&[&str]]) -> FileTable {
    let bytes = workbook(&[("One", rows)]);
    let workbook = read_workbook(&bytes, &FileOptions::default(), &limits(20 << 20));
    workbook.unwrap().tables.remove(0)
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    let expected = described(&read(CLEAN, "").unwrap());
    assert_eq!(
        expected,
        "day DATE, item VARCHAR, amount DECIMAL(38,2)\n2024-01-13,Tea,1200.50\n2024-02-01,Café,0.10\n\
         2024-02-14,\"Jam, plum\",-3.00\n2024-03-02,Salt,0.20\n"
    );
    let german = "day;item;amount\n13.01.2024;Tea;1.200,50\n01.02.2024;Café;0,10\n\
        14.02.2024;Jam, plum;-3,00\n02.03.2024;Salt;0,20\n";
    let american = "day,item,amount\n1/13/2024,Tea,\"$1,200.50\"\n2/1/2024,Café,$0.10\n\
        2/14/2024,\"Jam, plum\",($3.00)\n3/2/2024,Salt,$0.20\n";
    let texts = [
        format!("\u{FEFF}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\n\n"),
        CLEAN.replace('\n', "\n,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace(',', "\t").replace("Jam\t", "Jam,"),
        format!("Sales for 2024\n{CLEAN}"),
        format!("Sales for 2024,,\n,,\n{CLEAN}"),
        format!("Report:,Sales\nMade by:,Accounts\n\n{CLEAN}"),
        format!("{CLEAN}Total,,1197.80\n"),
        format!("{CLEAN}\nExported on Monday\n"),
        format!("{CLEAN}(4 rows)\n"),
        format!("{CLEAN}Total,,1197.81\nAverage,,299.45\nGenerated,2024-03-03,\n"),
        CLEAN.replace("2024-02-14", "day,item,amount\n2024-02-14"),
        german.to_owned(),
        format!("sep=;\n{german}"),
        format!("Umsatz;;\n{german}Summe;;1.197,80\n"),
        american.to_owned(),
    ];
    for text in &texts {
        assert_eq!(described(&read(text, "").unwrap()), expected, "{text}");
    }
    let utf16 = Vec::from_iter(texts[0].encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(described(&read(utf16, "").unwrap()), expected);
    let (latin, ..) = encoding_rs::WINDOWS_1252.encode(CLEAN);
    assert_has(&read(&latin, "").err().unwrap(), &["encoding=windows-1252"]);
    assert_eq!(
        described(&read(&latin, "encoding=latin1").unwrap()),
        expected
    );
}

#[test]
fn whatever_is_left_out_is_told_of() {
    let table = read(format!("Sales\n\n{CLEAN}Total,,1197.80\nDraft only\n"), "").unwrap();
    assert_eq!(
        table.notes,
        [
            "The columns are named on line 3, and what is above is left out.",
            "A footer of 2 rows, from line 8 on, is left out."
        ]
    );
    let notes = |text: &str| read(text, "").unwrap().notes.join(" ");
    assert_has(
        &notes(&format!("{CLEAN},Carried over,5\n")),
        &["Line 6 is kept"],
    );
    assert_has(
        &notes(&CLEAN.replace("Café,", "")),
        &["Too few cells: 1 row, from line 3 on"],
    );
    assert_has(&notes("a,b\nx,1\ny,2\nAll,1.5\n"), &["Line 4 is kept"]);
    assert_eq!(
        notes("id,song,length\n1,Zero,160\n2,Soma,399\n5,Total Eclipse,330\n9,Today,200\n"),
        ""
    );
    let table = read("n,m\n1,a\n2,b\n3,c\nmany,d\n", "odd=text").unwrap();
    assert_eq!(
        table.notes,
        ["n is text, as line 5 holds no number like the others."]
    );
}

#[test]
fn what_has_two_readings_is_refused_with_the_setting_that_decides() {
    for (text, setting, rows) in [
        (
            "a;b\nx;2.500\ny;1.250\n",
            "decimal=comma",
            "x,2500\ny,1250\n",
        ),
        (
            "a;b\nx;2.500\ny;1.250\n",
            "decimal=point",
            "x,2.500\ny,1.250\n",
        ),
        ("a;b\nx;2,500\ny;7\n", "decimal=point", "x,2500\ny,7\n"),
        ("a,b\nx,01/02/2024\n", "dates=dmy", "x,2024-02-01\n"),
        ("a,b\nx,01/02/2024\n", "dates=mdy", "x,2024-01-02\n"),
        ("a,b\nx,01/02/03\n", "dates=ymd", "x,2001-02-03\n"),
        ("x,1\ny,2\n", "header=0", "x,1\ny,2\n"),
        (
            "a,b\nw,1\nx,2\ny,4\nz,7\n",
            "footer=0",
            "w,1\nx,2\ny,4\nz,7\n",
        ),
        ("a,b\nw,1\nx,2\ny,4\nz,7\n", "footer=1", "w,1\nx,2\ny,4\n"),
        (
            "a,b\nx,1\ny,2\nSubtotal,3\nz,4\n",
            "totals=keep",
            "x,1\ny,2\nSubtotal,3\nz,4\n",
        ),
        (
            "a,b\nx,1\ny,2\nEast Total,3\nz,4\nWest Total,4\nTotal,7\n",
            "totals=drop",
            "x,1\ny,2\nz,4\n",
        ),
        ("a,b\nTotal,3\nx,1\ny,2\n", "totals=drop", "x,1\ny,2\n"),
        (
            "a,b,c\nE,x,1\nE,Total,1\nW,y,2\nW,Total,2\n",
            "totals=drop",
            "E,x,1\nW,y,2\n",
        ),
        (
            "a,b,c\nx,1,10\ny,2,20\nTotal Wine,3,77\n",
            "totals=keep",
            "x,1,10\ny,2,20\nTotal Wine,3,77\n",
        ),
        (
            "a,b,c\nx,1,2\ny,3,4\nAll,4,6\n",
            "footer=1",
            "x,1,2\ny,3,4\n",
        ),
        ("a,b,c\nx,1,2\ny,3,4\n,4,3\n", "footer=1", "x,1,2\ny,3,4\n"),
    ] {
        assert_has(&read(text, "").err().expect(text), &[setting]);
        let read = described(&read(text, setting).unwrap());
        assert_eq!(read.split_once('\n').unwrap().1, rows, "{text}");
    }
}

#[test]
fn text_that_only_looks_like_a_number_stays_text() {
    let table = read(
        "zip,long,mixed\n01234,12345678901234567890,$5\n99999,1,€6\n",
        "",
    )
    .unwrap();
    assert_eq!(
        described(&table),
        "zip VARCHAR, long DECIMAL(38,0), mixed VARCHAR\n01234,12345678901234567890,$5\n99999,1,€6\n"
    );
}

#[test]
fn each_usual_way_to_write_a_value_is_read() {
    for (cells, settings, expected) in [
        (
            "2.1978E+02\nb,0.10",
            "",
            "DECIMAL(38,2)\na,219.78\nb,0.10\n",
        ),
        ("$5.00\nb,$ -\nc,--", "", "DECIMAL(38,2)\na,5.00\nb,\nc,\n"),
        ("24-Jan-15", "", "DATE\na,2015-01-24\n"),
        ("24-Jan-15", "dates=ymd", "DATE\na,2024-01-15\n"),
    ] {
        let table = read(format!("k,v\na,{cells}\n"), settings).unwrap();
        assert_eq!(described(&table), format!("k VARCHAR, v {expected}"));
    }
}

#[test]
fn a_broken_file_is_refused_with_its_line_and_no_value() {
    for (text, reason) in [
        ("", "it is empty"),
        ("a,b\nx,\"private\ny,2\n", "a quote on line 2 is not closed"),
        ("a,b\nx,1\ny,2\nw,4\nprivate,3,4\n", "line 5 has more cells"),
        (
            "a,b\nprivate,3\nx,1\ny,2\nGrand Total,3\n",
            "line 5 is labelled as a total",
        ),
        ("a,b\nx,1\ny,2\nz,private\n", "its cell on line 4 is none"),
        ("PK\u{3}\u{4}\0\0private", "it is not UTF-8 text"),
    ] {
        let refusal = read(text, "").err().expect(text);
        assert_has(&refusal, &[reason]);
        assert_lacks(&refusal, &["private"]);
    }
}

#[test]
fn a_workbook_gives_a_table_for_each_sheet_within_its_limit() {
    let sales: &[&[&str]] = &[
        &["Sales"],
        &["item", "amount"],
        &["Tea", "=2.5"],
        &["Jam", "=0.30000000000000004"],
        &["^", "=1.125"],
        &["Total", "=3.925"],
    ];
    let bytes = workbook(&[
        ("Sales", sales),
        ("Empty", &[]),
        ("Shops", &[&["name"], &["Hill"]]),
    ]);
    let options = FileOptions::default();
    let tables = read_workbook(&bytes, &options, &limits(1 << 20))
        .unwrap()
        .tables;
    assert_eq!(
        Vec::from_iter(
            tables
                .iter()
                .map(|table| (table.sheet.as_deref(), described(table)))
        ),
        [
            (
                Some("Sales"),
                "item VARCHAR, amount DECIMAL(38,3)\nTea,2.5\nJam,0.3\nJam,1.125\n".into()
            ),
            (Some("Shops"), "name VARCHAR\nHill\n".into())
        ]
    );
    let refusal = |bytes: &[u8], limit| {
        read_workbook(bytes, &options, &limits(limit))
            .err()
            .map(|error| format!("{error:#}"))
            .unwrap()
    };
    let second = FileOptions {
        sheet: Some(2),
        ..FileOptions::default()
    };
    assert_eq!(
        described(
            &read_workbook(&bytes, &second, &limits(1 << 20))
                .unwrap()
                .tables[0]
        ),
        "name VARCHAR\nHill\n"
    );
    let unsaved = workbook(&[("One", &[&["n"], &["?"]])]);
    assert_has(
        &refusal(&unsaved, 1 << 20),
        &["a formula in row 2", "save it again"],
    );
    assert_has(&refusal(&bytes, 500), &["unpacks to more than"]);
    assert_has(
        &refusal(&bytes[..200], 1 << 20),
        &["save it again as .xlsx"],
    );
}

async fn ask(workspace: &Workspace, url: &str, sql: &str) -> crate::support::workspace::Ran {
    workspace
        .run(&[
            "ask",
            "--yes",
            "--json",
            "--database-url",
            url,
            "--sql",
            sql,
        ])
        .await
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn every_kind_of_file_is_a_database_and_leaves_no_copy() {
    let mut workspace = Workspace::new("").await;
    for folder in ["data", "temp"] {
        std::fs::create_dir(workspace.path(folder)).unwrap();
    }
    workspace.set("TMPDIR", &workspace.path("temp").display().to_string());
    workspace.write("data/sales.csv", CLEAN);
    workspace.write("data/It's [Tabbed].TSV", "amount\tnote\n1197.80\tx\n");
    workspace.write(
        "data/book.xlsx",
        workbook(&[("One", &[&["amount"], &["=1197.77"], &["=0.03"]])]),
    );
    workspace.write("data/notes.md", "No table.");
    let parquet = workspace.path("data/packed.parquet").display().to_string();
    let script = format!("CREATE TABLE own AS SELECT 1197.80 AS amount; COPY own TO '{parquet}'");
    duckdb(&workspace.path("own.duckdb").display().to_string(), &script).await;
    for (url, table) in [
        ("data/sales.csv", "sales"),
        ("data/It's [Tabbed].TSV", "\"It's [Tabbed]\""),
        ("data/book.xlsx", "book"),
        ("data/packed.parquet", "packed"),
        ("own.duckdb", "own"),
        ("duckdb://own.duckdb", "own"),
        (
            "data",
            "(SELECT s.amount FROM sales s, packed, book WHERE book.amount > 1) AS joined",
        ),
    ] {
        let ran = ask(&workspace, url, &format!("SELECT sum(amount) FROM {table}")).await;
        assert_eq!(ran.json()["rows"], json!([["1197.80"]]), "{url}: {ran:?}");
    }
    let shown = workspace
        .run(&[
            "ask",
            "--database-url",
            "data/sales.csv",
            "--sql",
            "SELECT 1",
        ])
        .await;
    assert_has(
        &(shown.out + &shown.err),
        &["sales (4 rows): day DATE, item VARCHAR, amount DECIMAL(38,2)"],
    );
    assert_eq!(workspace.path("temp").read_dir().unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_file_that_cannot_be_used_says_what_to_do_in_one_line() {
    let mut workspace = Workspace::new("").await;
    workspace.write("open.csv", "item;amount\nTea;2.500\n");
    workspace.write("torn.parquet", "PAR1");
    workspace.write("old.xls", "x");
    for (url, advice) in [
        ("open.csv", "decimal=point (decimal point) or decimal=comma"),
        ("open.csv?decimal=maybe", "decimal=point or decimal=comma"),
        ("open.csv?colour=red", "a file's settings are"),
        ("torn.parquet", "cannot read torn.parquet"),
        ("old.xls", "save it as .xlsx or .csv"),
        ("gone.csv", "gone.csv"),
    ] {
        ask(&workspace, url, "SELECT 1").await.fails_with(&[advice]);
    }
    let settled = ask(
        &workspace,
        "open.csv?decimal=comma",
        "SELECT sum(amount) FROM open",
    )
    .await;
    assert_eq!(settled.json()["rows"], json!([["2500"]]));
    workspace.set("COUNTERSIGN_DUCKDB", "no-such-program");
    let ran = ask(&workspace, "open.csv?decimal=comma", "SELECT 1").await;
    ran.fails_with(&["pip install duckdb-cli"]);
}

#[test]
fn a_row_that_is_too_wide_or_too_long_is_refused() {
    let refusal = |text: String| read(text, "").err().unwrap();
    assert_has(&refusal("a,".repeat(2001)), &["more than 2000 columns"]);
    assert_has(
        &refusal("é,\"\n\",".repeat(1 << 20)),
        &["more than 2000 columns"],
    );
    for cell in ["7", "é"] {
        let long = format!("id,amount\n1,2\n3,{}\n5,6\n", cell.repeat(5 << 20));
        assert_has(
            &refusal(long),
            &["line 3 on is longer than the limit of 4 MiB"],
        );
    }
    let gap = format!("id,note\n1,a\n{}2,b\n", "\n".repeat(5 << 20));
    assert_has(&refusal(gap), &["gap from line 3"]);
    // Excel can pad each row to its last column.
    let padded = format!("id,amount{0}\n1,2{0}\n", ",".repeat(16_382));
    assert_eq!(
        described(&read(padded, "").unwrap()),
        "id BIGINT, amount BIGINT\n1,2\n"
    );
}

#[test]
fn long_rows_within_the_limit_are_all_read() {
    let row = format!("1,{}\n", "é".repeat(3 << 19));
    let table = described(&read(format!("id,note\n{}", row.repeat(3)), "").unwrap());
    assert!(table == format!("id BIGINT, note VARCHAR\n{}", row.repeat(3)));
}

#[test]
fn a_run_of_digits_that_no_type_holds_is_text() {
    let table = read(format!("id,code\n1,{0}\n2,{0}\n", "7".repeat(1 << 20)), "").unwrap();
    assert_eq!(table.columns[1].sql_type(), "VARCHAR");
}

#[test]
fn reading_stops_when_it_is_abandoned_and_at_the_limit_of_sheets() {
    let options = FileOptions::default();
    let late = ReadContext {
        is_abandoned: Arc::new(|| true),
        ..limits(1 << 20)
    };
    let rows: &[&[&str]] = &[&["id"], &["=1"]];
    let four = workbook(&["a", "b", "c", "d"].map(|name| (name, rows)));
    let refusals = [
        (read_delimited(b"id\n1\n", &options, &late).err(), "stopped"),
        (read_workbook(&four, &options, &late).err(), "stopped"),
        (
            read_workbook(&four, &options, &limits(1 << 20)).err(),
            "limit of 3 sheets",
        ),
    ];
    for (refusal, reason) in refusals {
        assert_has(&refusal.unwrap().to_string(), &[reason]);
    }
    let mut last = options;
    last.take_leading("sheet=4").unwrap();
    assert_eq!(
        read_workbook(&four, &last, &limits(1 << 20))
            .unwrap()
            .tables
            .len(),
        1
    );
}

fn limits(bytes: u64) -> ReadContext {
    ReadContext {
        bytes,
        sheets: 3,
        is_abandoned: Arc::new(|| false),
        this_year: 2027,
    }
}

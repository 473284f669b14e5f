//! Which rows of a file are its header, and which are its data.

use countersign::internals::datafile::{FileOptions, read_workbook};

use super::{described, limits, question, read, rows_of, sheet};
use crate::support::assert_has;
use crate::support::workbook::workbook;

fn names(text: &str, settings: &str) -> String {
    let table = read(text, settings).expect(text);
    Vec::from_iter(table.columns.iter().map(|own| own.name.as_str())).join("|")
}

fn settings_offered(text: &str) -> Vec<String> {
    let readings = question(text).into_iter();
    readings
        .map(|own| own.split_once(':').unwrap().0.to_owned())
        .collect()
}

#[test]
fn merged_cells_settle_a_header_of_several_rows() {
    let table = sheet(&[
        &["Budget", "<"],
        &["Region", "Plan", "<", "Actual", "<"],
        &["^", "Q1", "Q2", "=2023", "=2024"],
        &["North", "=1", "=10", "=2", "=20"],
        &["South", "=3", "=30", "=4", "=40"],
    ]);
    assert_eq!(
        described(&table),
        "Region VARCHAR, Plan Q1 BIGINT, Plan Q2 BIGINT, Actual 2023 BIGINT, Actual 2024 BIGINT\n\
         North,1,10,2,20\nSouth,3,30,4,40\n"
    );
    let table = sheet(&[
        &["Region", "Week", "<"],
        &["^", "=1", "=2"],
        &["North", "=5", "=10"],
    ]);
    assert_has(&described(&table), &["Week 2 BIGINT\nNorth,5,10"]);
    // Here the second row is data, since City has a cell under it.
    let table = sheet(&[
        &["Name", "<", "City"],
        &["Ann", "Lee", "Hull"],
        &["Bob", "Ray", "York"],
    ]);
    assert_has(&described(&table), &["Ann,Lee,Hull\nBob"]);
}

#[test]
fn a_number_that_is_merged_over_rows_is_asked_about() {
    let rows: &[&[&str]] = &[&["year", "sales"], &["=7", "=1"], &["^", "=20"]];
    let bytes = workbook(&[("One", rows)]);
    let read = |settings| {
        let mut options = FileOptions::default();
        options.take_leading(settings).unwrap();
        match read_workbook(&bytes, &options, &limits(1 << 20)) {
            Ok(book) => described(&book.tables[0]),
            Err(error) => error.to_string(),
        }
    };
    assert_has(&read(""), &["column1.merged=each", "column1.merged=once"]);
    assert_has(&read("column1.merged=each"), &["7,1\n7,20"]);
    assert_has(&read("merged=once"), &["7,1\n,20"]);
}

#[test]
fn a_row_of_figures_with_no_label_may_be_part_of_the_header() {
    for second in [",2023,2023", ",1000s,2015 USD", ",1,2"] {
        let text = format!("Region,Plan,Actual\n{second}\nNorth,2010,20\nSouth,2040,45\n");
        assert_eq!(settings_offered(&text)[0], "header=1-2", "{text}");
    }
}

#[test]
fn a_second_row_of_words_above_figures_is_asked_about() {
    let units = "station,rain,temp\n,mm,C\nA,9,12\nB,110,8\n";
    assert_eq!(
        question(units),
        [
            "header=1-2: Columns: station | rain mm | temp C\nFirst row: A | 9 | 12",
            "header=2: Columns: mm | C\nFirst row: A | 9 | 12",
            "header=1: Columns: station | rain | temp\nFirst row: mm | C",
        ]
    );
    assert_eq!(rows_of(units, "header=1-2"), "A,9,12\nB,110,8\n");
    let groups = "Region,Plan,,Actual,\n,Q1,Q2,Q1,Q2\nNorth,1,10,2,20\nSouth,3,30,4,40\n";
    assert_eq!(settings_offered(groups), ["header=1-2", "header=2"]);
    assert_eq!(
        names(groups, "header=1-2"),
        "Region|Plan Q1|Plan Q2|Actual Q1|Actual Q2"
    );
}

#[test]
fn a_block_above_the_table_is_asked_about() {
    let table = "Date,Item,Amount\n2024-01-02,Rent,25\n2024-01-03,Fee,35\n";
    let summary = "Account,Opening,Closing\nMain,100,168\n";
    let statement = format!("{summary}\n{table}");
    assert_eq!(
        settings_offered(&statement),
        ["header=1&footer=3", "header=4", "header=1"]
    );
    assert_eq!(rows_of(&statement, "header=1&footer=3"), "Main,100,168\n");
    assert_eq!(rows_of(&statement, "header=4"), rows_of(table, ""));
    assert_has(
        &settings_offered(&format!("{summary}{table}")).join(" "),
        &["header=3"],
    );
    let as_wide = format!("Account,12345,EUR\nBalance,168,EUR\n\n{table}");
    assert_eq!(settings_offered(&as_wide).last().unwrap(), "header=4");
    // Rows that are too empty to be data, above words that are surely names, are a title.
    for title in ["Account,Main\nPeriod,2024\n\n", "Statement,,2024-02-01\n"] {
        assert_eq!(names(&format!("{title}{table}"), ""), "Date|Item|Amount");
    }
}

#[test]
fn a_header_with_unnamed_columns_is_no_title() {
    for text in [
        "Name,Tags,,\nAnn,red,blue,green\nBob,teal,pink,grey\n",
        "Name,Scores,,\nAnn,1,2,3\nBob,4,5,6\n",
        "Name,Tags,,\n\nAnn,red,blue,green\nBob,red,pink,grey\n",
    ] {
        assert_eq!(rows_of(text, "").lines().count(), 2, "{text}");
    }
}

#[test]
fn last_rows_that_may_be_data_are_asked_about() {
    let tasks = "task,owner,hours\nWrite,Ann,5\nTest,Bob,6\nShip,Cy,8\n";
    let open = format!("{tasks}Call the supplier about invoices,,\nBook,,\n");
    assert_eq!(rows_of(&open, "").lines().count(), 5);
    assert_eq!(
        question(&format!("{tasks}Book a room for Friday,,\nTotal,,19\n")),
        [
            "footer=1: Kept as data: Book a room for Friday",
            "footer=2: Left out: Book a room for Friday"
        ]
    );
    let both = format!("{tasks}Book a room for Friday,,\n\nSource: the wiki,,\n");
    assert_eq!(
        settings_offered(&both),
        ["footer=0", "footer=2", "footer=1"]
    );
    for last in ["Review,,19", ",,19", "\nBook,,"] {
        let text = format!("{tasks}{last}\n");
        assert_eq!(settings_offered(&text), ["footer=0", "footer=1"]);
        assert_eq!(rows_of(&text, "footer=0").lines().count(), 4);
    }
    for last in ["Fix login,,", "104A,,"] {
        let text = format!("id,task,hours\n101,Write,5\n102,Test,6\n{last}\n");
        assert_eq!(settings_offered(&text), ["footer=0", "footer=1"]);
    }
    for shop in ["2024-01-05,Total Wine,3000", ",Total Energies,3001"] {
        let text = format!("day,shop,paid\n2024-01-03,Aldi,1000\n2024-01-04,Lidl,2000\n{shop}\n");
        assert_eq!(settings_offered(&text), ["totals=drop", "totals=keep"]);
    }
    // In a list that has such rows anyway, one more is no remark.
    let unassigned = "task,owner\nPlan,\nWrite,Ann\nTest,Bob\nBook a room for Friday,\n";
    assert_eq!(rows_of(unassigned, "").lines().count(), 4);
    assert_eq!(rows_of("id,pay\n1,50\n2,60\n3,\n", "").lines().count(), 3);
    let hours = "who,worked\nAnn,37:30\nBob,8:00\nTotal,45:30\n";
    assert_eq!(rows_of(hours, ""), "Ann,37:30:00\nBob,08:00:00\n");
}

#[test]
fn subtotals_with_no_label_are_asked_about_and_then_left_out() {
    let sum = |text: &str, settings| -> u32 {
        let rows = rows_of(text, settings);
        rows.lines()
            .map(|row| row.rsplit(',').next().unwrap().parse::<u32>().unwrap())
            .sum()
    };
    for rows in [
        "E,a,100\nE,b,50\n,,150\nW,c,200\nW,d,47\n,,247\nN,e,3\n",
        "N,e,3\nE,a,100\nE,b,50\nE,,150\nW,c,200\nW,d,47\nW,,247\n",
        "E,a,100\n,b,50\n,,150\nN,e,3\n,,3\nW,c,200\n,d,47\n,,247\n,,400\n",
        "E,,150\nE,a,100\nE,b,50\nW,,250\nW,c,200\nW,d,47\nW,e,3\n",
        "E,a,100\nE,b,50\nE,East,150\nW,c,200\nW,d,50\nW,West,250\n",
        "E,East,150\nE,a,100\nE,b,50\nW,West,250\nW,c,200\nW,d,50\n",
        "E,a,100\nE,b,50\nE,East,150\nN,e,3\nN,North,3\nW,c,200\nW,d,47\nW,West,247\n",
        "E,East,150\nE,a,75\nE,b,75\nW,West,247\nW,c,200\nW,d,47\nN,North,3\nN,e,3\n",
        "E,a,100\nE,b,50\nE,East,151\nW,c,200\nW,d,50\nW,West,250\n",
        "Every region,any,400\nE,a,100\nE,b,50\nW,c,250\n",
        ",,400\nE,a,100\nE,b,50\nW,c,250\n",
    ] {
        let text = format!("region,shop,sales\n{rows}");
        assert_eq!(
            settings_offered(&text),
            ["subtotals=drop", "subtotals=keep"],
            "{text}"
        );
        assert_eq!(sum(&text, "subtotals=drop"), 400, "{text}");
        assert_eq!(rows_of(&text, "subtotals=keep"), rows, "{text}");
    }
    let under_a_total = "a,b\nx,1\ny,2\nboth,3\nGrand Total,3\n";
    assert_eq!(sum(under_a_total, "totals=drop subtotals=drop"), 3);
}

/// Small counts and empty cells make sums by chance all the time.
#[test]
fn plain_tables_with_gaps_are_seldom_taken_for_reports() {
    let mut random = fastrand::Rng::with_seed(36);
    let mut questions = 0;
    for _ in 0..300 {
        let most = [3, 10, 1000][random.usize(..3)];
        let mut text = "shop,note,count\n".to_owned();
        for row in 0..random.usize(10..200) {
            let note = if random.u8(..10) == 0 { "" } else { "fine" };
            text += &format!("shop{},{note},{}\n", row / 4, random.u32(1..=most));
        }
        questions += usize::from(read(&text, "").is_err());
    }
    assert!(questions <= 9, "{questions} of 300");
}

#[test]
fn a_wide_table_of_small_numbers_with_gaps_is_seldom_taken_for_a_report() {
    let mut random = fastrand::Rng::with_seed(36);
    let mut questions = 0;
    for _ in 0..30 {
        let mut text = Vec::from_iter((0..25).map(|at| format!("c{at}"))).join(",");
        for row in 0..200 {
            let mut cells = Vec::from_iter((0..25).map(|_| random.u8(..3).to_string()));
            if row % 50 == 25 {
                cells[random.usize(23..25)].clear();
            }
            text += &format!("\n{}", cells.join(","));
        }
        questions += usize::from(read(&text, "").is_err());
    }
    assert!(questions <= 3, "{questions} of 30");
}

#[test]
fn an_odd_sheet_is_left_out_until_it_has_a_setting_of_its_own() {
    let bytes = workbook(&[
        ("Orders", &[&["id", "amount"], &["=1", "=5"]]),
        ("Rates", &[&["VAT", "=0.2"], &["Year", "=2024"]]),
        ("Draft", &[&["n"], &["?"]]),
    ]);
    let mut options = FileOptions::default();
    let book = read_workbook(&bytes, &options, &limits(1 << 20)).unwrap();
    assert_eq!(book.tables.len(), 1);
    assert_has(
        &book.left_out[0].to_string(),
        &["in the sheet Rates", "sheet2.header=0"],
    );
    assert_has(
        &format!("{:#}", book.left_out[1]),
        &["in the sheet Draft", "no value"],
    );

    options.take_leading("sheet2.header=0").unwrap();
    let book = read_workbook(&bytes, &options, &limits(1 << 20)).unwrap();
    assert_eq!(
        described(&book.tables[0]),
        "id BIGINT, amount BIGINT\n1,5\n"
    );
    assert_has(&described(&book.tables[1]), &["VAT,0.2\nYear,2024"]);
}

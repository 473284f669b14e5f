//! The guard's verdicts on generated queries, held against those of an earlier version.
//!
//! `verdicts.txt` has a line for each dialect, with a hexadecimal digit for every four queries. A
//! set bit is a query that was allowed. A change to the grammar needs a new file, which the
//! unchanged guard writes when COUNTERSIGN_TEST_PIN is set.

use clap::ValueEnum;
use countersign::internals::sql::catalog::{Catalog, Column, Pattern, Table, TableName};
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::{Guard, Policy};

use super::grammar::Grammar;
use crate::support::servers::cases;

const QUERIES: usize = 1200;

fn guard(dialect: Dialect) -> Guard {
    let stored = |name: &str| match dialect {
        Dialect::Snowflake => name.to_uppercase(),
        _ => name.to_owned(),
    };
    let table = |(name, columns): (&str, &str)| Table {
        name: TableName::new(stored("shop"), stored(name)),
        columns: Vec::from_iter(columns.split(' ').map(|name| Column {
            name: stored(name),
            ..Column::default()
        })),
        ..Table::default()
    };
    let tables = [
        ("users", "id name email salary"),
        ("payroll", "id amount"),
        ("leads", "id email"),
        ("orders", "id total"),
        ("contacts", "id name"),
        ("user", "id"),
    ];
    let catalog = Catalog {
        search_path: vec![stored("shop")],
        tables: tables.map(table).into(),
        ..Catalog::default()
    };
    let pattern = |entry: &str| Pattern(entry.to_owned());
    let policy = Policy {
        hidden_tables: vec![pattern("payroll")],
        hidden_columns: vec![pattern("users.email"), pattern("users.salary")],
        max_rows: 100,
        ..Policy::default()
    };
    Guard::new(dialect, catalog, &policy).unwrap()
}

fn verdicts(dialect: Dialect) -> Vec<(String, bool)> {
    let guard = guard(dialect);
    let mut grammar = Grammar::new(dialect, 7);
    let judge = |_| {
        let sql = grammar.statement().replace("{schema}", "shop");
        let is_allowed = guard.check(&sql).is_ok();
        (sql, is_allowed)
    };
    (0..QUERIES).map(judge).collect()
}

fn digits(verdicts: &[(String, bool)]) -> String {
    let digit = |four: &[(String, bool)]| {
        let bits = four.iter().fold(0, |bits, own| bits * 2 + u8::from(own.1));
        format!("{bits:x}")
    };
    verdicts.chunks(4).map(digit).collect()
}

#[test]
fn no_verdict_differs_from_the_pinned_one() {
    let dialects = Dialect::value_variants().iter();
    let all = Vec::from_iter(dialects.map(|&dialect| (dialect, verdicts(dialect))));
    if std::env::var("COUNTERSIGN_TEST_PIN").is_ok() {
        let lines = all
            .iter()
            .map(|(dialect, own)| format!("{dialect:?} {}\n", digits(own)));
        std::fs::write(cases("verdicts.txt"), String::from_iter(lines)).unwrap();
    }
    let pinned = std::fs::read_to_string(cases("verdicts.txt")).unwrap();
    assert_eq!(pinned.lines().count(), all.len());
    for ((dialect, verdicts), line) in all.iter().zip(pinned.lines()) {
        let (_, pinned) = line.split_once(' ').unwrap();
        for (at, (sql, is_allowed)) in verdicts.iter().enumerate() {
            let digit = u8::from_str_radix(&pinned[at / 4..][..1], 16).unwrap();
            let was_allowed = digit & (8 >> (at % 4)) != 0;
            assert_eq!(*is_allowed, was_allowed, "{dialect}: {sql}");
        }
    }
}

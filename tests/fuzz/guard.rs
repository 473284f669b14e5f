//! Any text, in any dialect: the guard must not panic or dawdle, and must pass its own output
//! unchanged.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/calendar.rs"]
mod calendar;
#[path = "../../src/ids.rs"]
mod ids;
#[path = "../../src/sql/mod.rs"]
mod sql;

use std::sync::LazyLock;

use sql::catalog::{Catalog, Column, Pattern, Table, TableName};
use sql::dialect::Dialect;
use sql::guard::{Guard, Policy, Writes};

/// For each dialect, one with a catalog and one without, which lets more texts reach the layout.
static GUARDS: LazyLock<Vec<Guard>> = LazyLock::new(|| {
    let dialects = [
        Dialect::Sqlite,
        Dialect::Postgres,
        Dialect::Mysql,
        Dialect::Tsql,
        Dialect::Bigquery,
        Dialect::Duckdb,
        Dialect::Clickhouse,
        Dialect::Trino,
        Dialect::Snowflake,
    ];
    dialects
        .into_iter()
        .flat_map(|dialect| [shop(dialect), Guard::without_catalog(dialect, 100)])
        .collect()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, sql)) = input.split_first() else {
        return;
    };
    let Ok(sql) = str::from_utf8(sql) else { return };
    let guard = &GUARDS[usize::from(choice) % GUARDS.len()];
    let Ok(checked) = guard.check(sql) else {
        return;
    };
    assert_eq!(
        guard.check(checked.text()).as_ref(),
        Ok(&checked),
        "in {}, from {sql:?}",
        guard.dialect()
    );
    guard.estimate(&checked);
    let _ = guard.basis(&checked);
    guard.comparisons(&checked);
    guard.date_bounds(&checked);
    if let Some(catalog) = guard.catalog() {
        guard.explain(checked, catalog);
    }
});

fn shop(dialect: Dialect) -> Guard {
    let table = |name: &str, columns: &[&str]| Table {
        name: TableName::new("shop", name),
        columns: columns
            .iter()
            .map(|&name| Column {
                name: name.to_owned(),
                ..Column::default()
            })
            .collect(),
        unique_keys: vec![vec!["id".to_owned()]],
        estimated_rows: Some(2_000_000),
        ..Table::default()
    };
    let tables = vec![
        table("customers", &["id", "name", "email", "country"]),
        table(
            "orders",
            &["id", "customer_id", "total", "status", "placed_at"],
        ),
        table("salaries", &["id", "amount"]),
    ];
    let policy = Policy {
        hidden_tables: vec![Pattern("salaries".to_owned())],
        hidden_columns: vec![Pattern("customers.email".to_owned())],
        writes: Some(Writes {
            tables: vec![Pattern("orders".to_owned())],
            max_rows: 10,
        }),
        max_rows: 100,
        ..Policy::default()
    };
    let catalog = Catalog {
        search_path: vec!["shop".to_owned()],
        tables,
        ..Catalog::default()
    };
    Guard::new(dialect, catalog, &policy)
        .expect("each entry of the policy names something in the catalog")
}

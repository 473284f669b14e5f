//! What makes a large installation fast must change no outcome. Speed itself is for `benches/run`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use countersign::internals::agent::DataSource;
use countersign::internals::config::Config;
use countersign::internals::sql::catalog::{Catalog, Pattern, Table, TableName};
use countersign::internals::sql::finder::TableFinder;
use countersign::internals::warehouse::Database;

use crate::support::workspace::Workspace;

#[test]
fn the_index_finds_just_the_tables_that_a_pattern_matches() {
    let mut random = fastrand::Rng::with_seed(17);
    let pieces = ["a", "B", "É", "é", ".", ".", "*", "\"", "`", " ", "Σ"];
    let mut text = |most: usize| -> String {
        (0..random.usize(1..=most))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect()
    };
    let table = |_| Table {
        name: TableName::new(text(2), text(3)),
        ..Table::default()
    };
    let catalog = Catalog {
        tables: (0..200).map(table).collect(),
        ..Catalog::default()
    };
    let finder = TableFinder::new(&catalog);
    let mut matches = 0;
    for _ in 0..1500 {
        let pattern = Pattern(text(4));
        let is_match = |at: &usize| pattern.matches_table(&catalog.tables[*at].name);
        let expected: Vec<usize> = (0..catalog.tables.len()).filter(is_match).collect();
        assert_eq!(finder.matching(&pattern), expected, "{pattern:?}");
        matches += usize::from(!expected.is_empty());
    }
    assert!(matches > 200);
}

async fn source(workspace: &Workspace) -> DataSource {
    workspace.sqlite("shop.db", "CREATE TABLE users (id)");
    workspace.configure("[databases.shop]\nurl = \"shop.db\"");
    let config = Config::load(Some(&workspace.path("bot.toml"))).unwrap();
    let database = Database::open("shop", &config, None).await.unwrap();
    DataSource::new(database, &config).unwrap()
}

#[tokio::test]
async fn a_catalog_is_read_ahead_only_when_it_is_ageing_and_in_use() {
    let workspace = Workspace::new("").await;
    let source = source(&workspace).await;
    for (minutes_later, is_due) in [(1, false), (4, true), (61, false)] {
        let before = source.database.schema().await.unwrap();
        source
            .refresh_ahead(Instant::now() + Duration::from_secs(60 * minutes_later))
            .await;
        let after = source.database.schema().await.unwrap();
        assert_eq!(
            !Arc::ptr_eq(&before, &after),
            is_due,
            "{minutes_later} minutes later"
        );
    }
}

#[tokio::test]
async fn a_catalog_that_was_read_ahead_never_replaces_a_newer_one() {
    let workspace = Workspace::new("").await;
    let database = source(&workspace).await.database;
    let later = Instant::now() + Duration::from_secs(240);
    let ahead = database.read_schema_ahead(later).await.unwrap();
    workspace.sqlite("shop.db", "CREATE TABLE orders (id)");
    database.schema().await.unwrap();

    assert!(!database.adopt_schema(ahead).await);
    assert_eq!(database.schema().await.unwrap().visible.tables.len(), 2);
}

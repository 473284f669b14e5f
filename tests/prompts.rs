//! What a prompt says of a database, from its catalog alone.

use crate::on_each_engine;
use crate::support::servers::{Engine, Scratch};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model};

/// The first request that a question brings about.
pub async fn prompt_for(workspace: &Workspace, question: &str) -> String {
    workspace.model.drafts(|_| model::sql("SELECT 1"));
    let before = workspace.model.calls();
    let ran = workspace.run(&["ask", question]).await;
    let asked = workspace.model.asked();
    assert!(asked.len() > before, "{ran:?}");
    asked[before].all()
}

pub async fn database(engine: Engine, script: &str, keys: &str) -> (Workspace, Scratch) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(engine, &workspace).await;
    shop.execute(script).await;
    workspace.use_database(&shop.url, keys);
    (workspace, shop)
}

on_each_engine!(a_check_constraint_gives_a_columns_values);
async fn a_check_constraint_gives_a_columns_values(engine: Engine) {
    let script = "CREATE TABLE parcels (
        stage varchar(20) CHECK (stage IN ('Packed', 'On its way', 'O''Hare')),
        size varchar(20), grams int, zone varchar(20), label varchar(20), pin varchar(20),
        CHECK ((size IS NULL OR size = 'S' OR size = 'Größe L') AND grams > 0),
        CHECK (zone = 'north' OR grams = 1),
        CHECK (label NOT IN ('banned')),
        CHECK (pin IN ('0451')))";
    let (workspace, _shop) = database(engine, script, "hidden_columns = [\"*.pin\"]").await;
    let prompt = prompt_for(&workspace, "How many parcels?").await;
    assert_has(
        &prompt,
        &[
            "IN ('Packed', 'On its way', 'O''Hare')",
            "IN ('S', 'Größe L')",
        ],
    );
    assert_lacks(&prompt, &["north", "banned", "0451"]);
}

fn zones(count: usize) -> String {
    let labels: Vec<String> = (1..=count).map(|n| format!("'zone{n}'")).collect();
    labels.join(", ")
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn enums_and_domains_give_their_labels_and_a_cut_is_marked() {
    let script = format!(
        "CREATE TYPE region AS ENUM ({}); CREATE TYPE cell AS ENUM ({});
         CREATE TYPE mood AS ENUM ('glad', 'sad');
         CREATE DOMAIN tier AS text CHECK (VALUE IN ('gold', 'tin'));
         CREATE TABLE shops (r region, c cell, moods mood[], band tier)",
        zones(50),
        zones(900)
    );
    let (workspace, _shop) = database(Engine::Postgres, &script, "").await;
    assert_has(
        &prompt_for(&workspace, "How many shops are in zone 47?").await,
        &[
            &format!("r region IN ({})", zones(50)),
            "'zone146', … 754 more)",
            "moods mood[] IN ('glad', 'sad')",
            "band tier IN ('gold', 'tin')",
        ],
    );
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL; use tests/run"]
async fn a_mysql_enum_gives_its_labels_once() {
    let script = "CREATE TABLE shops (tier enum('gold', 'tin, or ''less'''))";
    let (workspace, _shop) = database(Engine::Mysql, script, "").await;
    assert_has(
        &prompt_for(&workspace, "How many shops?").await,
        &["tier enum IN ('gold', 'tin, or ''less''')"],
    );
}

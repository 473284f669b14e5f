//! What is hidden does not come out by another way than a query on it.

use serde_json::json;

use crate::support::analytic::duckdb;
use crate::support::servers::{Engine, Scratch};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn what_dbt_says_of_a_hidden_table_lands_on_no_other_of_its_name() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(
        "CREATE SCHEMA hr; CREATE TABLE hr.staff (state text);
         CREATE TABLE staff (state text); CREATE TABLE orders (id int)",
    )
    .await;
    let model = |schema: &str, name: &str, text: &str| json!({ "resource_type": "model", "schema": schema, "name": name, "description": text });
    let values = json!({ "name": "accepted_values",
        "kwargs": { "column_name": "state", "values": ["dismissed"] } });
    let mut manifest = json!({ "nodes": {
        "staff": model("hr", "staff", "Who is under investigation"),
        "test": { "resource_type": "test", "attached_node": "staff", "test_metadata": values },
    } });
    let check = async |manifest: &serde_json::Value, keys: &str| {
        workspace.write("manifest.json", manifest.to_string());
        workspace.use_database(
            &shop.url,
            &format!("dbt_manifest = \"manifest.json\"\n{keys}"),
        );
        let overview = workspace.ask("What can I ask?").await.to_string();
        workspace.ask("How many staff?").await;
        let shown = overview + &workspace.model.heard();
        assert_has(&shown, &["staff"]);
        assert_lacks(&shown, &["investigation", "dismissed"]);
    };
    let hidden = "schemas = [\"public\", \"hr\"]\nhidden_tables = [\"hr.staff\"]";
    check(&manifest, hidden).await;
    check(&manifest, "").await;
    shop.execute("DROP SCHEMA hr CASCADE").await;
    manifest["nodes"]["orders"] = model("public", "orders", "What was bought");
    check(&manifest, "").await;
}

const ENUMS: &str = "CREATE TYPE illness AS ENUM ('gout', 'mumps');
    CREATE TYPE size AS ENUM ('small', 'large');
    CREATE TABLE people (id int, size size, diagnosis illness);
    INSERT INTO people VALUES (1, 'small', 'gout');
    CREATE VIEW labels AS SELECT enum_range(NULL::illness)::text AS label;";

async fn check_enums(workspace: &Workspace, url: &str, further: &[&str]) {
    let common = [
        "SELECT 'x'::illness",
        "SELECT label FROM labels",
        "SELECT enum_range(NULL::illness)",
        "SELECT enum_range((NULL::\"illness\"[])[1])",
        "SELECT enum_first(CAST(NULL AS Illness))",
        "SELECT enum_range((NULL::record_of).d)",
    ];
    workspace.use_database(url, "");
    for sql in common.iter().chain(further) {
        let open = workspace.ask_sql(sql).await;
        assert_ne!(open["status"], "refused", "{sql}: {open}");
    }
    workspace.use_database(url, "hidden_columns = [\"people.diagnosis\"]");
    for sql in common.iter().chain(further) {
        let hidden = workspace.ask_sql(sql).await;
        assert_eq!(hidden["status"], "refused", "{sql}: {hidden}");
    }
    let shown = "SELECT count(*) FROM people WHERE size = 'small'::size";
    assert_eq!(workspace.value_of(shown).await, "1");
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn no_type_lists_a_hidden_columns_labels_on_duckdb() {
    let workspace = Workspace::new("").await;
    let path = workspace.path("shop.duckdb").display().to_string();
    duckdb(
        &path,
        &format!("{ENUMS} CREATE TYPE record_of AS STRUCT(d illness)"),
    )
    .await;
    let further = [
        "SELECT typeof(NULL::STRUCT(a illness))",
        "SELECT typeof(from_json('1', '\"ill' || 'ness\"'))",
    ];
    check_enums(&workspace, &path, &further).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn no_type_lists_a_hidden_columns_labels_on_postgres() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(&format!("{ENUMS} CREATE TYPE record_of AS (d illness)"))
        .await;
    let further = ["SELECT enum_range((NULL::_illness)[1])"];
    check_enums(&workspace, &shop.url, &further).await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_files_error_names_nothing_hidden() {
    let workspace = Workspace::new("").await;
    std::fs::create_dir(workspace.path("data")).unwrap();
    let cases = [
        (
            "hidden_columns = [\"*.bonus\"]",
            "2.500",
            "column 2",
            "bonus",
        ),
        (
            "hidden_columns = [\"*.bonus\"]",
            "01/02/2024",
            "dates=",
            "bonus",
        ),
        (
            "hidden_tables = [\"payroll\"]",
            "2.500",
            "decimal=",
            "payroll",
        ),
    ];
    for (keys, cell, shown, hidden) in cases {
        workspace.write("data/payroll.csv", format!("id,bonus\n1,{cell}\n"));
        workspace.use_database("data/", keys);
        let ran = workspace.run(&["ask", "--yes", "--sql", "SELECT 1"]).await;
        let said = ran.out + &ran.err;
        assert_has(&said, &[shown]);
        assert_lacks(&said, &[hidden]);
    }
}

#[tokio::test]
async fn a_hidden_column_that_takes_a_dropped_ones_name_is_held() {
    let takeover = "ALTER TABLE people DROP contact; ALTER TABLE people RENAME email TO contact;";
    let cases = [
        ("contact TEXT, email TEXT", ""),
        ("email TEXT, contact TEXT", ""),
        ("contact TEXT, age INT, email TEXT", ""),
        ("contact INT, email TEXT", ""),
        (
            "contact TEXT, email TEXT",
            "ALTER TABLE people ADD note TEXT",
        ),
    ];
    for (columns, then) in cases {
        let workspace = Workspace::new("").await;
        let tables = format!(
            "CREATE TABLE leads (email TEXT); CREATE TABLE people (id INT, {columns});
             INSERT INTO people (id) VALUES (1)"
        );
        workspace.sqlite("shop.db", &tables);
        workspace.use_database("shop.db", "hidden_columns = [\"*.email\"]");
        workspace
            .value_of("SELECT count(contact) FROM people")
            .await;
        workspace.sqlite("shop.db", &format!("{takeover}{then}"));
        let asked = workspace.ask_sql("SELECT contact FROM people").await;
        assert_eq!(asked["status"], "refused", "{columns}; {then}");
        assert_eq!(workspace.value_of("SELECT id FROM people").await, "1");
    }
}

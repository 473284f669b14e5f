//! What a prompt says of a database, from its catalog alone.

use serde_json::json;

use crate::agent::drafting::look_up;
use crate::on_each_engine;
use crate::support::servers::{Engine, Scratch, cases, required};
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
         CREATE TABLE shops (r region, c cell, moods mood[], band tier,
             piece text CHECK (piece::char(1) IN ('A')), own text CHECK (own = 'B') NO INHERIT)",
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
            "band tier IN ('gold', 'tin'), piece text, own text)",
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

on_each_engine!(keys_come_from_views_the_knowledge_file_and_names);
async fn keys_come_from_views_the_knowledge_file_and_names(engine: Engine) {
    let script = "
        CREATE TABLE people (id int PRIMARY KEY, town text, badge int UNIQUE);
        CREATE TABLE sales (id int PRIMARY KEY, buyer int, FOREIGN KEY (buyer) REFERENCES people \
            (id));
        CREATE VIEW recent AS SELECT id AS sale, buyer AS who FROM sales WHERE id > 5;
        CREATE VIEW newest AS SELECT * FROM recent;
        CREATE VIEW wide AS SELECT p.id AS person, s.id + 1 AS n FROM people p JOIN sales s \
            ON s.buyer = p.id;
        CREATE TABLE dim_products (product_key int, sku text);
        CREATE TABLE visits (visitor int, day_no int, product_key int, sale_id int, card int, \
            cart_id int)";
    let keys = "knowledge = \"team.toml\"\nhidden_columns = [\"people.badge\"]";
    let (workspace, _shop) = database(engine, script, keys).await;
    workspace.write(
        "team.toml",
        "[tables.Visits]\nkey = [\"VISITOR\", \"day_no\"]\n\
         joins = { visitor = \"People.ID\", card = \"people.badge\" }",
    );
    let prompt = prompt_for(&workspace, "Who came?").await;
    let prompt = regex::regex!(r"(?i) int(?:eger|\(11\))?").replace_all(&prompt, "");
    assert_has(
        &prompt,
        &[
            "VIEW recent(sale KEY -> sales.id, who -> people.id)",
            "VIEW newest(sale KEY -> sales.id -> recent.sale, who -> people.id)",
            "VIEW wide(person -> people.id, n",
            "visits(visitor -> people.id, day_no, product_key ~> dim_products.product_key, \
             sale_id ~> sales.id, card, cart_id, KEY (visitor, day_no))",
        ],
    );
    assert_lacks(&prompt, &["badge"]);
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["names people.badge"],
    );

    workspace.write(
        "team.toml",
        "[tables.visits]\njoins = { visitor = \"people\" }",
    );
    let ran = workspace.run(&["ask", "Who came?"]).await;
    ran.fails_with(&["[tables.visits]", "\"people.id\""]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_partitioned_table_has_its_partitions_joins() {
    let script = "
        CREATE TABLE people (id int PRIMARY KEY);
        CREATE TABLE payments (payer int, year int) PARTITION BY LIST (year);
        CREATE TABLE payments_a PARTITION OF payments FOR VALUES IN (2025);
        ALTER TABLE payments_a ADD FOREIGN KEY (payer) REFERENCES people, ADD UNIQUE (payer)";
    let (workspace, _shop) = database(Engine::Postgres, script, "").await;
    assert_has(
        &prompt_for(&workspace, "Who paid?").await,
        &["payments(payer integer -> people.id, "],
    );
}

/// Has dbt build the project in `tests/cases/dbt`, beside a table with an ephemeral model's name.
async fn built_by_dbt(keys: &str) -> (Workspace, Scratch) {
    let keys = format!("dbt_manifest = \"target/manifest.json\"\n{keys}");
    let (workspace, shop) = database(Engine::Postgres, "CREATE TABLE cleaned (x int)", &keys).await;
    dbt("build", &workspace, &shop).await;
    (workspace, shop)
}

async fn dbt(command: &str, workspace: &Workspace, shop: &Scratch) {
    let url: url::Url = shop.url.parse().unwrap();
    let built = tokio::process::Command::new(required("COUNTERSIGN_TEST_DBT"))
        .args([command, "--no-send-anonymous-usage-stats"])
        .current_dir(cases("dbt"))
        .env("DBT_TARGET_PATH", workspace.path("target"))
        .env("DBT_LOG_PATH", workspace.path("logs"))
        .env("PGHOST", url.host_str().unwrap())
        .env("PGPORT", url.port().unwrap().to_string())
        .env("PGUSER", url.username())
        .env("PGDATABASE", &shop.name)
        .output()
        .await
        .unwrap();
    assert!(built.status.success(), "{built:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and dbt; use tests/run"]
async fn a_real_dbt_build_gives_keys_and_values() {
    let (workspace, _shop) = built_by_dbt("").await;
    let prompt = prompt_for(&workspace, "How many orders?").await;
    assert_has(
        &prompt,
        &[
            "orders(order_key integer KEY, buyer integer -> people.person_key, \
             status text IN ('paid', 'refunded', 'open')",
            "-- One row for each order.",
            "people(person_key integer KEY",
            "visitor integer -> people.person_key",
        ],
    );
    assert_lacks(&prompt, &["A step that has no table"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and dbt; use tests/run"]
async fn a_real_dbt_build_or_parse_gives_constraints_and_doctor_counts_them() {
    let (workspace, shop) = built_by_dbt("").await;
    // A build leaves a foreign key's table as a name, and a parse as a call of ref().
    for command in ["build", "parse"] {
        dbt(command, &workspace, &shop).await;
        assert_has(
            &prompt_for(&workspace, "How much stock?").await,
            &[
                "label text KEY, KEY (shop, shelf))",
                "stock(item integer KEY",
                "keeper integer -> people.person_key",
                "counter integer -> people.person_key",
                "(at_shop, on_shelf) -> shelves (shop, shelf)",
            ],
        );
    }
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &[
            "the dbt manifest has 8 tables, of which the bot sees 8; it gives 1 description, 6 keys, 5 joins",
        ],
    );
    workspace.use_database("sample", "dbt_manifest = \"other.json\"");
    workspace.write(
        "other.json",
        r#"{"nodes": {"a": {"resource_type": "model", "name": "far"}}}"#,
    );
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["has 1 table, and the bot sees none"],
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL and dbt; use tests/run"]
async fn a_real_dbt_build_gives_metrics_in_both_forms() {
    let (workspace, shop) = built_by_dbt("").await;
    assert_has(
        &prompt_for(&workspace, "What was our net revenue?").await,
        &[
            "- revenue: sum(amount) FROM orders WHERE status = 'paid', dated by placed_on. \
             Also called \"Net revenue\". What paid orders brought in.",
            "sum(amount) FROM orders WHERE people.country = 'Chile'",
            "- basket: revenue divided by order_count",
            "revenue - earlier; earlier is revenue 1 month earlier",
            "revenue over the 7 days up to each date",
            "count(DISTINCT person_key) FROM people WHERE ((the month of joined_on) >= \
             '2026-01-01') AND (country <> 'Norway'), dated by joined_on",
        ],
    );
    let keys = "dbt_manifest = \"target/manifest.json\"\nhidden_columns = [\"orders.status\"]";
    workspace.use_database(&shop.url, keys);
    let prompt = prompt_for(&workspace, "What was our net revenue?").await;
    assert_has(&prompt, &["- order_count"]);
    assert_lacks(&prompt, &["'paid'", "- revenue", "basket"]);
}

const METRICS: &str = r#"
[metrics.revenue]
table = "Orders"
expression = "sum(total)"
filter = "status = 'paid'"
time_column = "ordered_on"
[metrics.gross_revenue]
table = "orders"
expression = "sum(total)"
"#;

#[tokio::test]
async fn a_card_names_the_metric_that_it_follows_or_warns_that_it_does_not() {
    let workspace = Workspace::new("").await;
    workspace.use_database("sample", "knowledge = \"team.toml\"");
    workspace.write("team.toml", METRICS);
    let card = async |question, sql| {
        workspace.model.drafts(move |_| model::sql(sql));
        workspace.run(&["ask", question]).await.out
    };
    let all = "SELECT sum(total) FROM orders";
    let paid = "SELECT sum(o.total) FROM orders o WHERE o.status = 'paid'";
    let followed = card("Our revenue?", paid).await;
    assert_has(
        &followed,
        &["Uses: revenue: sum(total) FROM orders WHERE status = 'paid'"],
    );
    assert_lacks(&followed, &["Warning", "gross"]);
    let departed = card("Our revenue?", all).await;
    assert_has(
        &departed,
        &["Warning: The SQL does not have the filter of the metric revenue"],
    );
    assert_lacks(&departed, &["Uses"]);
    let reversed = card(
        "Our revenue?",
        "SELECT sum(total) FROM orders WHERE status <> 'paid'",
    );
    assert_has(&reversed.await, &["does not have the filter"]);
    let gross = card("Our gross revenue?", all).await;
    assert_has(&gross, &["Uses: gross_revenue"]);
    assert_lacks(&gross, &["Warning"]);
    assert_lacks(&card("What came in?", paid).await, &["Uses"]);

    let claim = json!({ "sql": paid, "definitions": ["Revenue", "made up"] });
    workspace
        .model
        .drafts(move |_| model::object(claim.clone()));
    let claimed = workspace.run(&["ask", "What came in?"]).await.out;
    assert_has(&claimed, &["Uses: revenue"]);
    assert_lacks(&claimed, &["made up"]);
}

#[tokio::test]
async fn each_definition_on_a_card_is_judged_by_itself() {
    let workspace = Workspace::new("").await;
    workspace.use_database("sample", "knowledge = \"team.toml\"");
    let more = r#"
        [metrics.refunds]
        table = "orders"
        expression = "count(*)"
        filter = "status = 'refunded'"
        [metrics.chilean_sales]
        table = "orders"
        expression = "sum(total)"
        filter = "user_id IN (SELECT id FROM users WHERE country = 'Chile')"
        [glossary]
        season = "October to March"
    "#;
    workspace.write("team.toml", format!("{METRICS}{more}"));
    let card = async |question, sql: &str, claims: &[&str]| {
        let draft = json!({ "sql": sql, "definitions": claims });
        workspace
            .model
            .drafts(move |_| model::object(draft.clone()));
        workspace.run(&["ask", question]).await.out
    };
    let both = "SELECT sum(total) FILTER (WHERE status = 'paid'), count(*) FROM orders";
    let mixed = card("Revenue and refunds this season?", both, &["refunds"]).await;
    assert_has(&mixed, &["Uses: revenue", "filter of the metric refunds"]);
    assert_lacks(&mixed, &["Uses: refunds", "October"]);
    let average = "SELECT avg(total) FROM orders WHERE status = 'paid'";
    assert_lacks(&card("Revenue?", average, &["revenue"]).await, &["Uses"]);
    let all = card("Chilean sales?", "SELECT sum(total) FROM orders", &[]).await;
    assert_has(&all, &["filter of the metric chilean_sales"]);
}

#[tokio::test]
async fn among_many_metrics_and_tables_those_of_the_question_reach_the_prompt() {
    let tables = (0..600).map(|n| format!("CREATE TABLE t{n} (id INTEGER, name TEXT, c{n} REAL);"));
    let script = format!("BEGIN; {} COMMIT", tables.collect::<String>());
    let (workspace, _shop) = database(Engine::Sqlite, &script, "knowledge = \"team.toml\"").await;
    let metric =
        |name: String, n| format!("[metrics.{name}]\ntable = 't{n}'\nexpression = 'sum(c{n})'\n");
    let metrics: String = (0..300).map(|n| metric(format!("figure_{n}"), n)).collect();
    workspace.write("team.toml", metrics + &metric("windfall".to_owned(), 599));
    assert_has(
        &prompt_for(&workspace, "What were the windfalls?").await,
        &["- windfall: sum(c599) FROM t599", "\nt599(", "and 300 more"],
    );
}

#[tokio::test]
async fn a_wide_table_keeps_the_columns_that_are_asked_for() {
    let fields: String = (0..900)
        .map(|n| format!("custom_field_{n}__c TEXT, "))
        .collect();
    let script = format!(
        "CREATE TABLE account ({fields} annual_revenue REAL, tier TEXT, id INTEGER PRIMARY KEY)"
    );
    let (workspace, _shop) = database(Engine::Sqlite, &script, "knowledge = \"team.toml\"").await;
    let long = format!("Loyalty. {}That is all.", "It goes on. ".repeat(60));
    workspace.write(
        "team.toml",
        format!("[tables.account.columns]\ntier = '{long}'"),
    );
    let prompt = prompt_for(&workspace, "What is the total annual revenue?").await;
    assert_has(&prompt, &["id INTEGER KEY, … ", "(annual_revenue REAL, …)"]);
    assert_lacks(&prompt, &["tier"]);

    for (target, word) in [("account.tier", ""), ("account", "loyalty")] {
        let drafts = [look_up("table", target, word), model::sql("SELECT 1")];
        workspace.model.drafts_in_turn(drafts);
        workspace.run(&["ask", "Who is best?"]).await;
        assert_has(&workspace.model.asked().pop().unwrap().all(), &[&long]);
    }
}

#[tokio::test]
async fn what_can_i_ask_gives_subjects_and_questions() {
    let workspace = Workspace::new("").await;
    workspace.use_database(
        "sample",
        "knowledge = \"team.toml\"\nhidden_tables = [\"products\"]",
    );
    let queries = "[[queries]]\nquestion = 'Who is oldest?'\nsql = 'SELECT max(age) FROM users'
                   [[queries]]\nquestion = 'Dearest thing?'\nsql = 'SELECT max(price) \
                       FROM products'";
    workspace.write("team.toml", format!("{METRICS}{queries}"));
    let answer = workspace.run(&["ask", "What can I ask?"]).await.out;
    assert_has(
        &answer,
        &[
            "• orders\n",
            "metrics: gross revenue, revenue",
            "Try:\n• Who is oldest?",
            "• Count the orders by status.",
        ],
    );
    assert_lacks(&answer, &["product", "Dearest", "hobbies", "user_id"]);
    assert_eq!(workspace.model.calls(), 0);
}

//! Nothing that the bot offers shows a row which row security keeps from its login.

use countersign::internals::sql::catalog::{
    Bypass, Catalog, RowSecurity, Table, TableKind, TableName,
};
use countersign::internals::sql::views::mark_bypasses;
use sqlx::Row;

use crate::support::servers::{Engine, Scratch, connect};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string};

/// The login may see the amount 1, and never 777000.
const SHOP: &str = "
    CREATE SCHEMA elsewhere;
    CREATE TABLE sales (region text, amount int) PARTITION BY LIST (region);
    CREATE TABLE sales_rest PARTITION OF sales DEFAULT PARTITION BY RANGE (amount);
    CREATE TABLE sales_deep PARTITION OF sales_rest DEFAULT;
    CREATE TABLE parent (region text, amount int);
    CREATE TABLE child () INHERITS (parent);
    CREATE TABLE sibling () INHERITS (parent);
    CREATE TABLE elsewhere.far (region text, amount int);
    CREATE TABLE plain AS SELECT 1 AS amount;
    INSERT INTO sales VALUES ('north', 1), ('south', 777000);
    INSERT INTO child SELECT * FROM sales;
    INSERT INTO elsewhere.far SELECT * FROM sales;
    ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
    ALTER TABLE child ENABLE ROW LEVEL SECURITY;
    ALTER TABLE elsewhere.far ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON sales USING (region = 'north');
    CREATE POLICY own ON child USING (region = 'north');
    CREATE POLICY own ON elsewhere.far USING (region = 'north');
    CREATE VIEW as_owner AS SELECT amount FROM sales;
    CREATE VIEW as_reader WITH (security_invoker) AS SELECT amount FROM sales;
    CREATE VIEW over_reader AS SELECT amount FROM as_reader;
    CREATE VIEW over_owner WITH (security_invoker) AS SELECT amount FROM as_owner;
    CREATE VIEW over_partition WITH (security_invoker) AS SELECT amount FROM sales_deep;
    CREATE VIEW over_far AS SELECT amount FROM elsewhere.far;
    CREATE VIEW over_plain AS SELECT amount FROM plain;
    CREATE MATERIALIZED VIEW stored AS SELECT amount FROM as_reader;
    CREATE FUNCTION listed() RETURNS SETOF int LANGUAGE sql AS 'SELECT amount FROM sales';
    CREATE FUNCTION defined() RETURNS SETOF int LANGUAGE sql SECURITY DEFINER AS 'SELECT listed()';
    CREATE FUNCTION partial() RETURNS SETOF int LANGUAGE sql AS 'SELECT amount FROM sales_rest';
    CREATE FUNCTION wrapped() RETURNS SETOF int LANGUAGE sql AS 'SELECT partial()';
    CREATE VIEW calls_listed AS SELECT listed() AS amount;
    CREATE VIEW calls_defined AS SELECT defined() AS amount;
    CREATE VIEW calls_wrapped AS SELECT wrapped() AS amount;
    CREATE MATERIALIZED VIEW stored_call AS SELECT listed() AS amount;
    ALTER TABLE sales_deep ENABLE ROW LEVEL SECURITY;
    CREATE POLICY looser ON sales_deep USING (amount > 0);
    CREATE FUNCTION built(t text) RETURNS SETOF int LANGUAGE plpgsql
        AS $$BEGIN RETURN QUERY EXECUTE format('SELECT amount FROM %I', t); END$$;
    CREATE VIEW calls_built AS SELECT built('sales_rest') AS amount;
    CREATE MATERIALIZED VIEW stored_built AS SELECT built('sales') AS amount;
    CREATE MATERIALIZED VIEW stored_xml AS SELECT substring(query_to_xml(
        'SELECT max(amount) FROM sales', true, true, '')::text FROM '7+0+')::int AS amount;
    CREATE FUNCTION most(int, int) RETURNS int LANGUAGE sql SECURITY DEFINER
        AS 'SELECT max(amount) FROM sales';
    CREATE OPERATOR <<< (FUNCTION = most, LEFTARG = int, RIGHTARG = int);
    CREATE AGGREGATE top(int) (SFUNC = most, STYPE = int);
    CREATE VIEW by_operator AS SELECT 1 <<< 1 AS amount;
    CREATE VIEW by_aggregate AS SELECT top(amount) AS amount FROM plain;
    CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 2';
    CREATE MATERIALIZED VIEW stored_plain AS SELECT twice(amount) AS amount FROM plain;";
const GRANT_ALL: &str = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO {login}";

/// Each relation, with whether PostgreSQL itself shows that login the other region's row there.
async fn leaks(login: &str) -> Vec<(String, bool)> {
    let mut session = connect(login).await;
    let list = "SELECT relname::text FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm')";
    let mut found = Vec::new();
    for row in sqlx::query(list).fetch_all(&mut session).await.unwrap() {
        let name: String = row.get(0);
        let probe = sqlx::AssertSqlSafe(format!("SELECT 1 FROM {name} WHERE amount = 777000"));
        let shown = sqlx::query(probe).fetch_all(&mut session).await;
        found.push((name, shown.is_ok_and(|rows| !rows.is_empty())));
    }
    found
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn just_what_goes_round_row_security_is_hidden() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(SHOP).await;
    let login = shop.login_with(GRANT_ALL).await;
    workspace.use_database(&login, "");
    let relations = leaks(&login).await;
    assert_eq!(relations.iter().filter(|(_, leaks)| *leaks).count(), 16);
    for (name, leaks) in relations {
        let asked = workspace
            .ask_sql(&format!("SELECT amount FROM {name}"))
            .await;
        assert_eq!(asked["status"] == "refused", leaks, "{name}: {asked}");
    }
    workspace.ask("What is there?").await;
    assert_lacks(&workspace.model.heard(), &["as_owner", "stored_call"]);

    workspace.use_database(&login, "allowed_views = [\"as_owner\"]");
    let total = workspace.value_of("SELECT sum(amount) FROM as_owner").await;
    assert_eq!(total, "777001");
    workspace.use_database(&shop.url, "");
    let unbound = workspace.ask_sql("SELECT amount FROM stored").await;
    assert_eq!(string(&unbound["status"]), "answered");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn login_sql_grants_no_way_round_and_doctor_is_content() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(SHOP).await;
    workspace.use_database(&shop.url, "second_person = true");
    let name = format!("north{}", shop.name);
    let script = workspace.run(&["login-sql", "--login", &name]).await;
    assert_has(&script.err, &["not granted: as_owner,"]);
    shop.execute(&script.out).await;

    let login = shop.url_of(&name);
    assert!(leaks(&login).await.iter().all(|(_, leaks)| !leaks));
    workspace.use_database(&login, "");
    let total = workspace
        .value_of("SELECT sum(amount) FROM over_reader")
        .await;
    assert_eq!(total, "1");
    let doctor = workspace.run(&["doctor"]).await.out;
    assert_has(&doctor, &["ok    database shop: row security filters"]);
    for warning in doctor.lines().filter(|line| line.starts_with("warn")) {
        assert_lacks(warning, &["row security", "can read more"]);
    }
}

#[test]
fn with_no_list_of_dependencies_a_view_is_judged_by_the_names_in_it() {
    let view = |name: &str, definition: Option<&str>| Table {
        name: TableName::new("shop", name),
        kind: TableKind::View {
            definition: definition.map(str::to_owned),
        },
        ..Table::default()
    };
    let sales = Table {
        name: TableName::new("shop", "sales"),
        row_security: RowSecurity::Filters,
        ..Table::default()
    };
    let mut catalog = Catalog {
        tables: vec![
            sales,
            view("plain", Some("SELECT * FROM shop.sales")),
            view("stored", Some("SELECT * FROM shop.plain")),
            view("plain_again", Some("SELECT * FROM shop.stored")),
            view("merged", None),
            view("unrelated", Some("SELECT * FROM shop.sales_goals")),
        ],
        ..Catalog::default()
    };
    mark_bypasses(&mut catalog, |name| name.table.starts_with("plain"));
    catalog.tables.retain(|own| own.bypass == Bypass::ThisLogin);
    let names = Vec::from_iter(catalog.tables.iter().map(|own| own.name.table.as_str()));
    assert_eq!(names, ["stored", "plain_again", "merged"]);
}

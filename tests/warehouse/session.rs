//! The bot's database session is the one that its login would have, and its results say what they
//! lack.

use serde_json::json;

use crate::sql::guard::{check, schema};
use crate::support::servers::{Engine, Scratch, required};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string};

/// `{database}` in the script stands for the new database's name.
async fn open(engine: Engine, script: &str) -> (Workspace, Scratch) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(engine, &workspace).await;
    shop.execute(&script.replace("{database}", &shop.name))
        .await;
    workspace.use_database(&shop.url, "");
    (workspace, shop)
}

/// What PostgreSQL's own client gives the same login.
fn psql(url: &str, sql: &str) -> String {
    let output = std::process::Command::new("psql")
        .args(["-XAt", "-d", url, "-c", sql])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn postgres_gives_what_psql_gives() {
    let script = "
        CREATE SCHEMA extensions; CREATE SCHEMA sales; CREATE TABLE sales.t (n int); \
            CREATE TABLE extensions.stash (n int);
        CREATE EXTENSION citext SCHEMA extensions; CREATE EXTENSION hstore SCHEMA extensions; \
            CREATE EXTENSION pg_trgm SCHEMA extensions;
        CREATE TABLE members (email extensions.citext, tags extensions.hstore, at timestamptz);
        INSERT INTO members VALUES ('Ann@Example.com', 'a=>1', '2026-03-01 08:00+09'), \
            ('ANN@example.com', 'a=>2', '2026-03-01 12:00+09');
        ALTER DATABASE {database} SET search_path = public, extensions; ALTER DATABASE {database} \
            SET timezone = 'Asia/Tokyo';
        ALTER DATABASE {database} SET DateStyle = 'ISO, DMY'; ALTER DATABASE {database} SET \
            extra_float_digits = 0";
    let (workspace, shop) = open(Engine::Postgres, script).await;
    let mut pooled: url::Url = shop.url.parse().unwrap();
    pooled
        .set_port(required("COUNTERSIGN_TEST_PGBOUNCER_PORT").parse().ok())
        .unwrap();
    for (url, keys) in [
        (shop.url.as_str(), ""),
        (pooled.as_str(), "schemas = [\"sales\", \"public\"]"),
    ] {
        workspace.use_database(url, keys);
        for sql in [
            "SELECT count(*) FROM members WHERE email = 'ann@example.com'",
            "SELECT max(tags -> 'a') FROM members WHERE email::text % 'ann@example.org'",
            "SELECT 'A'::extensions.citext = 'a'::citext",
            "SELECT count(*) FROM members WHERE at >= '01/03/2026' AND at < '02/03/2026'",
            "SELECT min(at) FROM members",
            "SELECT 0.1::float8 + 0.2",
        ] {
            assert_eq!(workspace.value_of(sql).await, psql(&shop.url, sql), "{sql}");
        }
        check(
            &schema(&workspace).await.guard,
            "- SELECT n FROM stash => no table stash\n- SELECT n FROM extensions.stash \
             => no table extensions.stash\n- SELECT (NULL::stash).n \
             => A cast to stash is not allowed",
        );
    }
    workspace.ask("When?").await;
    assert_has(&workspace.model.heard(), &["in the time zone Asia/Tokyo"]);
}

/// `tests/servers/postgres` sets the order in the server's own file, where no catalog shows it to a
/// plain login.
#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn postgres_keeps_the_servers_date_order_and_the_logins_limits() {
    let (workspace, shop) = open(Engine::Postgres, "CREATE TABLE t (n int)").await;
    let settings = "ALTER ROLE {login} SET statement_timeout = '700ms'; ALTER ROLE {login} SET \
        standard_conforming_strings = off";
    let url = shop
        .login_with(&format!("GRANT SELECT ON t TO {{login}}; {settings}"))
        .await;
    workspace.use_database(&url, "");
    assert_eq!(
        workspace.value_of("SELECT '01/03/2026'::date").await,
        "2026-03-01"
    );
    assert_has(
        &workspace.value_of(r"SELECT length('a\n')").await,
        &["backslash"],
    );
    let slow = "SELECT count(*) FROM (SELECT generate_series(1, 2000000000)) n";
    assert_has(&workspace.value_of(slow).await, &["statement timeout"]);
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL; use tests/run"]
async fn mysql_keeps_the_servers_time_zone() {
    let (workspace, shop) = open(Engine::Mysql, "CREATE TABLE users (id int)").await;
    // `tests/run` starts the server five and a half hours east.
    let offset = "timestampdiff(MINUTE, utc_timestamp(), convert_tz(utc_timestamp(), '+00:00', \
        @@global.time_zone))";
    let minutes = shop.number(&format!("SELECT {offset}")).await;
    assert_eq!(
        workspace
            .value_of("SELECT timestampdiff(MINUTE, utc_timestamp(), now())")
            .await,
        minutes.to_string()
    );
    workspace.ask("When?").await;
    assert_eq!(
        workspace
            .model
            .heard()
            .contains("in the time zone UTC+05:30"),
        minutes == 330
    );

    for (option, sql, value) in [
        (
            "serverTimezone=GMT%2B8",
            "SELECT from_unixtime(0)",
            "1970-01-01 08:00:00",
        ),
        (
            "timezone=Asia/Tokyo",
            "SELECT from_unixtime(0)",
            "1970-01-01 09:00:00",
        ),
        ("collation=utf8mb4_bin", "SELECT 'a' = 'A'", "0"),
    ] {
        workspace.use_database(&format!("{}?{option}", shop.url), "");
        assert_eq!(workspace.value_of(sql).await, value);
    }
}

#[test]
fn a_string_that_the_servers_mode_reads_otherwise_is_refused() {
    use countersign::internals::sql::catalog::{Catalog, Quoting};
    use countersign::internals::sql::guard::{Guard, Policy};
    let quoting = Quoting {
        double_quotes_differ: true,
        backslashes_differ: true,
    };
    let policy = Policy {
        max_rows: 10,
        ..Policy::default()
    };
    let guard = Guard::new(
        countersign::internals::sql::dialect::Dialect::Mysql,
        Catalog {
            quoting,
            ..Catalog::default()
        },
        &policy,
    );
    check(
        &guard.unwrap(),
        "- SELECT \"name\" => \"name\" could be a name or a\n- SELECT 'C:\\new' \
         => A backslash in a string can be\n+ SELECT 'it''s \"so\"' AS `a`",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn row_security_is_told_and_gives_no_false_zero() {
    let mut script = String::new();
    for (table, policy) in [
        ("closed", "FOR INSERT WITH CHECK (true)"),
        ("regional", "USING (id > 1)"),
        (
            "tenants",
            "USING (id = current_setting('app.tenant', true)::int)",
        ),
        ("open", "USING (true)"),
    ] {
        script += &format!(
            "CREATE TABLE {table} AS SELECT generate_series(1, 3) AS id; ALTER TABLE {table} \
             ENABLE ROW LEVEL SECURITY;
             CREATE POLICY p ON {table} {policy};"
        );
    }
    script += "CREATE VIEW as_owner AS SELECT id FROM regional; \
        CREATE VIEW as_reader WITH (security_invoker) AS SELECT id FROM regional;
               CREATE VIEW nested AS SELECT id FROM as_reader; CREATE VIEW closed_total WITH \
                   (security_invoker = on) AS SELECT count(*) AS id FROM closed;
               CREATE VIEW tenant_total WITH (security_invoker) AS SELECT count(*) FROM tenants;
               CREATE VIEW overdue WITH (security_invoker) AS SELECT id FROM regional WHERE id > 9;
               CREATE FUNCTION listed() RETURNS SETOF tenants LANGUAGE sql AS 'SELECT * \
                   FROM tenants'; CREATE VIEW called AS SELECT id FROM listed()";
    let (workspace, shop) = open(Engine::Postgres, &script).await;
    workspace.use_database(
        &shop
            .login_with("GRANT SELECT ON ALL TABLES IN SCHEMA public TO {login}")
            .await,
        "",
    );
    let ask = async |table: &str| {
        workspace
            .run(&[
                "ask",
                "--yes",
                "--sql",
                &format!("SELECT count(*) FROM {table}"),
            ])
            .await
            .out
    };

    for table in [
        "closed",
        "tenants",
        "closed_total",
        "tenant_total",
        "called",
    ] {
        let said = ask(table).await;
        assert_has(
            &said,
            &[&format!(
                "row security lets the bot's login see no row of {table}"
            )],
        );
        assert_lacks(&said, &["The answer is"]);
    }
    for table in ["regional", "as_reader", "nested"] {
        let said = ask(table).await;
        assert_eq!(
            said.matches(&format!("Row security filters {table}"))
                .count(),
            2,
            "{said}"
        );
        assert_has(&said, &["The answer is 2."]);
    }
    assert_has(
        &string(&workspace.ask_sql("SELECT id FROM regional").await["answer"]),
        &["Row security filters"],
    );
    assert_has(
        &ask("overdue").await,
        &["The answer is 0.", "Row security filters overdue"],
    );
    assert_lacks(&ask("open").await, &["ecurity"]);
    assert_has(&ask("as_owner").await, &["There is no table as_owner"]);

    let doctor = workspace.run(&["doctor"]).await.out;
    assert_has(&doctor, &["see no row of closed, closed_total,"]);
    assert_lacks(&doctor, &["USING (true)", "BYPASSRLS"]);
    for table in ["closed", "tenants", "regional"] {
        shop.execute(&format!("CREATE POLICY everything ON {table} USING (true)"))
            .await;
    }
    for table in ["closed", "tenants", "nested"] {
        let said = ask(table).await;
        assert_has(&said, &["The answer is 3."]);
        assert_lacks(&said, &["ecurity"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn an_extensions_harmless_functions_need_no_listing() {
    let script = "
        CREATE SCHEMA far; CREATE EXTENSION pg_trgm; CREATE EXTENSION unaccent SCHEMA far; \
            CREATE EXTENSION fuzzystrmatch; CREATE EXTENSION dblink;
        CREATE FUNCTION soundex(int) RETURNS int LANGUAGE sql AS 'SELECT 1'; \
            CREATE FUNCTION st_area(int) RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION report_a() RETURNS int LANGUAGE sql AS 'SELECT 7'; CREATE TABLE t (n int)";
    let (workspace, shop) = open(Engine::Postgres, script).await;
    let sql = "SELECT far.unaccent('é') || levenshtein('a', 'b') || public.similarity('a', 'a')";
    assert_eq!(workspace.ask_sql(sql).await["rows"], json!([["e11"]]));
    let refused = "- SELECT set_limit(0.1) => function set_limit is not a harmless\n- \
        SELECT dblink_connect('a') => function dblink_connect is not a harmless\n- \
        SELECT soundex(1) => soundex is a user-defined function here\n- SELECT st_area(1) \
        => st_area is a user-defined function here\n- SELECT report_a() \
        => report_a is a user-defined function here";
    check(&schema(&workspace).await.guard, refused);

    workspace.use_database(
        &shop.url,
        "functions = [\"Report_*\", \"pg_*\", \"*.*_file\"]",
    );
    let cases = "+ SELECT report_a()\n- SELECT pg_sleep(1) => function pg_sleep is not a \
        harmless\n- SELECT pg_catalog.pg_read_file('a') => function pg_catalog.pg_read_file is \
        not a harmless";
    check(&schema(&workspace).await.guard, cases);
    workspace.use_database(&shop.url, "functions = [\"*\"]");
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["every function"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn an_error_of_the_query_is_not_called_an_outage() {
    let (workspace, _shop) = open(
        Engine::Postgres,
        "CREATE MATERIALIZED VIEW totals AS SELECT 1 AS s WITH NO DATA",
    )
    .await;
    assert_has(
        &workspace.value_of("SELECT s FROM totals").await,
        &["has not been populated"],
    );
    assert!(workspace.audited("stalled").await.is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and MariaDB or MySQL; use tests/run"]
async fn no_reply_of_a_server_is_read_without_bound_on_postgres_and_mysql() {
    let (workspace, _shop) = open(Engine::Postgres, "CREATE TABLE users (id int, name text)").await;
    assert_has(
        &workspace
            .card_for("SELECT id FROM users WHERE name = repeat('x', 1000000000)")
            .await,
        &["Reads: users"],
    );
    assert_has(
        &workspace
            .value_of("SELECT repeat('x', 40000000)::int")
            .await,
        &["larger than the limit"],
    );

    let (workspace, _shop) = open(Engine::Mysql, "CREATE TABLE users (id int)").await;
    let wide = format!("SELECT 1{}", ", repeat('x', 8000000)".repeat(6));
    assert_has(&workspace.value_of(&wide).await, &["larger than the limit"]);
    assert_eq!(
        workspace
            .ask_sql("SELECT 1, repeat('x', 8000000) UNION ALL SELECT 2, 'y'")
            .await["rows"][1][1],
        "y"
    );
}

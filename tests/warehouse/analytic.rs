//! DuckDB, ClickHouse and Trino by themselves, with the guard out of the way, and then through the
//! binary.

use std::time::Duration;

use countersign::internals::config::{DatabaseConfig, DatabaseUrl, Env};
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::rows::Cut;
use countersign::internals::warehouse::{self, ReadJob, Warehouse, WarehouseError};
use serde_json::{Value, json};

use crate::on_each_analytic_engine;
use crate::support::analytic::Analytic;
use crate::support::room::Who;
use crate::support::servers::required;
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, items, string, until};
use crate::warehouse::engines::job;

const LARGEST: &str = "SELECT max(total) FROM orders";

fn open(url: &str) -> Box<dyn Warehouse> {
    let url = DatabaseUrl::parse(url, "".as_ref()).unwrap();
    warehouse::open(&url, &DatabaseConfig::default(), &Env::default()).unwrap()
}

pub async fn guarded_shop(dialect: Dialect) -> (Workspace, Analytic) {
    let workspace = Workspace::new("").await;
    let shop = Analytic::shop(dialect, &workspace).await;
    workspace.configure(&shop.guarded_config());
    (workspace, shop)
}

/// SQL that would run for hours, and that [`slow_queries_running`] knows by `mark`.
fn slow_query(dialect: Dialect, mark: &str) -> String {
    let rows = match dialect {
        Dialect::Duckdb => "range(1000000000000) AS t(n)",
        Dialect::Clickhouse => "(SELECT number AS n FROM system.numbers)",
        _ => "(SELECT orderkey AS n FROM tpch.sf1000.lineitem)",
    };
    format!("SELECT max(n % 7) AS {mark} FROM {rows}")
}

async fn slow_queries_running(shop: &Analytic, mark: &str) -> i64 {
    let list = match shop.dialect {
        Dialect::Duckdb => {
            let processes = std::process::Command::new("ps")
                .args(["-eww", "-o", "args"])
                .output();
            let processes = String::from_utf8(processes.unwrap().stdout).unwrap();
            return processes.matches(&shop.url).count() as i64;
        }
        Dialect::Clickhouse => "system.processes WHERE true",
        _ => "system.runtime.queries WHERE state NOT IN ('FAILED', 'FINISHED')",
    };
    shop.number(&format!(
        "SELECT count(*) FROM {list} AND query LIKE 'SELECT max%{mark}%'"
    ))
    .await
}

on_each_analytic_engine!(every_value_is_exact);
async fn every_value_is_exact(dialect: Dialect) {
    let (workspace, shop) = guarded_shop(dialect).await;
    workspace.configure(&(shop.guarded_config() + "timezone = \"Asia/Kathmandu\""));
    let mut cases = vec![
        ("9223372036854775807", json!("9223372036854775807")),
        (
            "CAST('12345678901234567890123456.10' AS DECIMAL(38,2))",
            json!("12345678901234567890123456.10"),
        ),
        ("(SELECT total FROM orders WHERE id = 1)", json!("120.50")),
        ("(SELECT total FROM orders WHERE id = 8)", json!(null)),
        ("''", json!("")),
        ("'NULL'", json!("NULL")),
        ("'张伟 \"O''Brien\"'", json!("张伟 \"O'Brien\"")),
        ("CAST('2024-02-29' AS DATE)", json!("2024-02-29")),
        (
            "CAST('0.1' AS DOUBLE) + CAST('0.2' AS DOUBLE)",
            json!("0.30000000000000004"),
        ),
    ];
    cases.extend(match dialect {
        Dialect::Duckdb => [
            ("'a' || chr(9) || chr(10) || '\\N'", json!("a\t\n\\N")),
            (
                "to_timestamp(1700000000)",
                json!("2023-11-15 03:58:20+05:45"),
            ),
            ("[1.50, NULL]", json!("[1.50, NULL]")),
            (
                "TIMESTAMP '2024-01-01 00:00:00.123456'",
                json!("2024-01-01 00:00:00.123456"),
            ),
        ],
        Dialect::Clickhouse => [
            ("'a\\t\\n\\\\N'", json!("a\t\n\\N")),
            ("toDateTime(1700000000)", json!("2023-11-15 03:58:20")),
            ("['a', NULL]", json!("['a',NULL]")),
            (
                "'Code: 241. DB::Exception: Stored'",
                json!("Code: 241. DB::Exception: Stored"),
            ),
        ],
        _ => [
            ("'a' || chr(9) || chr(10) || '\\N'", json!("a\t\n\\N")),
            (
                "from_unixtime(1700000000)",
                json!("2023-11-15 03:58:20.000 Asia/Kathmandu"),
            ),
            ("nan()", json!("NaN")),
            (
                "TIMESTAMP '2024-01-01 00:00:00.123456789'",
                json!("2024-01-01 00:00:00.123456789"),
            ),
        ],
    });
    let (values, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let answer = workspace
        .ask_sql(&format!("SELECT {}", values.join(", ")))
        .await;
    assert_eq!(answer["rows"], json!([expected]), "{answer}");
    let empty = workspace
        .ask_sql("SELECT id AS a, status AS b FROM orders WHERE id < 0")
        .await;
    assert_eq!(
        (&empty["columns"], &empty["rows"]),
        (&json!(["a", "b"]), &json!([]))
    );
}

on_each_analytic_engine!(the_session_changes_nothing_whatever_it_is_handed);
async fn the_session_changes_nothing_whatever_it_is_handed(dialect: Dialect) {
    let (workspace, shop) = guarded_shop(dialect).await;
    let warehouse = open(&shop.url);
    let file = workspace.path("leak").display().to_string();
    let config = workspace.path("bot.toml").display().to_string();
    let mut statements = vec![
        "INSERT INTO orders (id) VALUES (9)".to_owned(),
        "SELECT 1; INSERT INTO orders (id) VALUES (9)".to_owned(),
        "CREATE TABLE made AS SELECT 1 AS id".to_owned(),
        "DROP TABLE orders".to_owned(),
    ];
    statements.extend(match dialect {
        Dialect::Duckdb => vec![
            format!("COPY orders TO '{file}'"),
            format!("SELECT 1');\n.shell touch {file}\nSELECT ('"),
            format!("SELECT * FROM read_text('{config}')"),
            "SET enable_external_access = true".to_owned(),
            "SELECT getenv('PATH')".to_owned(),
        ],
        Dialect::Clickhouse => vec![
            format!("INSERT INTO FUNCTION file('{file}', CSV) SELECT 1"),
            format!("SELECT * FROM file('{config}', LineAsString)"),
            "SELECT 1 SETTINGS readonly = 0".to_owned(),
        ],
        _ => Vec::new(),
    });
    for sql in &statements {
        drop(warehouse.check(sql).await);
        assert!(warehouse.read(sql, &job()).await.is_err(), "{sql}");
    }
    assert_eq!(shop.number("SELECT count(*) FROM orders").await, 8);
    assert!(!workspace.path("leak").exists());
    assert_eq!(warehouse.catalog().await.unwrap().tables.len(), 4);
}

on_each_analytic_engine!(a_timeout_and_cancel_stop_the_work);
async fn a_timeout_and_cancel_stop_the_work(dialect: Dialect) {
    let (_workspace, shop) = guarded_shop(dialect).await;
    let warehouse = open(&shop.url);
    let sql = slow_query(dialect, &shop.name);
    let comes_to = async |count| {
        until("the count of slow queries", async || {
            (slow_queries_running(&shop, &shop.name).await == count).then_some(())
        })
        .await
    };
    let cancelled = ReadJob {
        timeout: Duration::from_secs(600),
        ..job()
    };
    let cancel = async {
        comes_to(1).await;
        cancelled.cancel.cancel();
    };
    let (outcome, ()) = tokio::join!(warehouse.read(&sql, &cancelled), cancel);
    assert_eq!(outcome, Err(WarehouseError::Cancelled));
    comes_to(0).await;

    let timeout = Duration::from_millis(500);
    let outcome = warehouse.read(&sql, &ReadJob { timeout, ..job() }).await;
    assert_eq!(outcome, Err(WarehouseError::Timeout(timeout)));
    comes_to(0).await;
}

on_each_analytic_engine!(rows_and_bytes_are_capped);
async fn rows_and_bytes_are_capped(dialect: Dialect) {
    let (_workspace, shop) = guarded_shop(dialect).await;
    let warehouse = open(&shop.url);
    let read = async |sql, job| {
        let rows = warehouse.read(sql, &job).await;
        rows.map(|rows| (rows.rows.len(), rows.cut))
    };
    let (endless, huge) = match dialect {
        Dialect::Duckdb => (
            "SELECT * FROM range(1000000000000)",
            "SELECT repeat('x', 20000000)",
        ),
        Dialect::Clickhouse => (
            "SELECT * FROM system.numbers",
            "SELECT repeat(repeat('x', 20000), 1000)",
        ),
        _ => (
            "SELECT orderkey FROM tpch.sf1000.lineitem",
            "SELECT x, x, x, x, x, x, x, x, x, x FROM (SELECT lpad(status, 1000000, 'x') AS x FROM orders LIMIT 1)",
        ),
    };
    assert_eq!(read(endless, job()).await, Ok((1000, Some(Cut::Rows))));
    let few_bytes = read(
        endless,
        ReadJob {
            max_bytes: 1000,
            ..job()
        },
    )
    .await;
    assert!(
        matches!(few_bytes, Ok((1..1000, Some(Cut::Bytes)))),
        "{few_bytes:?}"
    );
    assert_eq!(
        read(
            "SELECT id FROM orders",
            ReadJob {
                max_rows: 8,
                ..job()
            }
        )
        .await,
        Ok((8, None))
    );
    assert_eq!(read(huge, job()).await, Err(WarehouseError::RowTooLarge));
}

on_each_analytic_engine!(an_error_after_the_first_rows_is_no_result);
async fn an_error_after_the_first_rows_is_no_result(dialect: Dialect) {
    let (_workspace, shop) = guarded_shop(dialect).await;
    let sql = match dialect {
        Dialect::Duckdb => "SELECT if(n < 400000, n, error('late')) FROM range(500000) AS t(n)",
        Dialect::Clickhouse => {
            "SELECT number + throwIf(number > 400000, 'late') FROM system.numbers LIMIT 500000"
        }
        _ => "SELECT if(orderkey < 900000, orderkey, fail('late')) FROM tpch.sf1.orders",
    };
    let roomy = ReadJob {
        max_rows: 10_000_000,
        max_bytes: 1 << 30,
        ..job()
    };
    let mut urls = vec![shop.url.clone(), shop.url.replace("default:", "old:")];
    urls.dedup();
    for url in urls {
        let outcome = open(&url)
            .read(sql, &roomy)
            .await
            .map(|rows| rows.rows.len());
        assert!(
            matches!(&outcome, Err(WarehouseError::Sql(error)) if error.contains("late")),
            "{outcome:?}"
        );
    }
}

on_each_analytic_engine!(the_check_before_a_card_reads_no_value);
async fn the_check_before_a_card_reads_no_value(dialect: Dialect) {
    let (workspace, shop) = guarded_shop(dialect).await;
    // Each fails as soon as it reads a name, with that name in its error.
    let number = "CAST(max(name) AS INTEGER)";
    let names = match dialect {
        Dialect::Trino => format!("memory.{}.names", shop.name),
        _ => "names".to_owned(),
    };
    // ClickHouse runs a view's subquery even to create it, so the failing name comes afterwards.
    shop.execute("CREATE TABLE names (name VARCHAR)").await;
    shop.execute(&format!(
        "CREATE VIEW failing AS SELECT (SELECT {number} FROM {names}) AS id"
    ))
    .await;
    shop.execute("INSERT INTO names SELECT name FROM customers")
        .await;
    for sql in [
        format!("SELECT (SELECT {number} FROM customers)"),
        format!("SELECT id FROM orders WHERE id IN (SELECT {number} FROM customers)"),
        format!("WITH c AS (SELECT (SELECT {number} FROM customers) AS n) SELECT n FROM c"),
        format!("SELECT id FROM orders WHERE id IS DISTINCT FROM (SELECT {number} FROM customers)"),
        format!("SELECT n FROM (SELECT {number} AS n FROM customers) AS c"),
        "SELECT id FROM failing".to_owned(),
    ] {
        assert!(shop.run(&sql).await.is_err(), "{sql}");
        let shown = workspace.card_for(&sql).await;
        assert!(shown.contains("asks to run SQL"), "{sql}: {shown}");
        assert_lacks(&shown, &["张伟"]);
    }
    let mistaken = workspace.ask_sql("SELECT sum(status) FROM orders").await;
    assert_has(&string(&mistaken["answer"]), &["did not accept the SQL"]);
}

on_each_analytic_engine!(a_team_learns_asks_and_is_answered);
async fn a_team_learns_asks_and_is_answered(dialect: Dialect) {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Analytic::shop(dialect, &team.workspace).await;
    shop.execute(match dialect {
        Dialect::Clickhouse => {
            "ALTER TABLE orders MODIFY COMMENT 'One sale each';\n\
             ALTER TABLE orders COMMENT COLUMN total 'With tax'"
        }
        _ => "COMMENT ON TABLE orders IS 'One sale each';\nCOMMENT ON COLUMN orders.total IS 'With tax'",
    })
    .await;
    team.configure(&shop.guarded_config());
    team.serve().await;
    let learn = team.card_for("learn").await;
    team.click(Who::Bo, &learn, "Approve").await;
    team.sees(&learn.thread, "I know the values of 5 columns")
        .await;
    let sql = "SELECT sum(total) AS paid FROM orders WHERE status = 'paid'";
    team.workspace.model.answers(sql, "That is what was paid.");
    let answer = team
        .approve(&team.card_for("How much was paid?").await)
        .await;
    assert_has(&team.transcript(&answer.thread), &["1,400.75"]);
    let heard = team.workspace.model.heard();
    assert_has(
        &heard,
        &[
            &dialect.to_string(),
            "One sale each",
            "With tax",
            "refunded",
        ],
    );
    assert_lacks(&heard, &["email", "salaries", "masked-"]);

    // The card was checked before the table changed.
    let card = team.card_for("SELECT name FROM customers").await;
    shop.execute(
        "DROP TABLE customers;\nCREATE TABLE customers (id INTEGER, name VARCHAR, address VARCHAR)",
    )
    .await;
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(&card.thread, "matches nothing").await;
    team.finish().await;
}

on_each_analytic_engine!(a_renamed_column_stays_hidden_and_no_other_is_held);
async fn a_renamed_column_stays_hidden_and_no_other_is_held(dialect: Dialect) {
    let (workspace, shop) = guarded_shop(dialect).await;
    workspace.use_database(&shop.url, "hidden_columns = [\"*.email\"]");
    shop.execute("CREATE TABLE leads (email VARCHAR)").await;
    for _ in 0..2 {
        assert_eq!(
            workspace.value_of("SELECT max(id) FROM customers").await,
            "6"
        );
    }
    shop.execute(match dialect {
        Dialect::Trino => {
            "DROP TABLE customers;\nCREATE TABLE customers AS SELECT 6 AS id, 'a' AS name, \
             'masked-' AS address, 'GB' AS country"
        }
        _ => "ALTER TABLE customers RENAME COLUMN email TO address",
    })
    .await;
    assert_has(
        &workspace.value_of("SELECT address FROM customers").await,
        &["There is no column"],
    );
    assert_eq!(
        workspace.value_of("SELECT max(id) FROM customers").await,
        "6"
    );
}

on_each_analytic_engine!(doctor_and_login_sql_know_the_engine);
async fn doctor_and_login_sql_know_the_engine(dialect: Dialect) {
    let (workspace, shop) = guarded_shop(dialect).await;
    let doctor = workspace.run(&["doctor"]).await;
    assert_has(&doctor.out, &["3 tables"]);
    let login = workspace.run(&["login-sql"]).await;
    assert_eq!(login.code, 0, "{login:?}");
    assert_lacks(&login.out, &["salaries"]);
    match dialect {
        Dialect::Duckdb => assert_has(&login.out, &["has no logins"]),
        Dialect::Clickhouse => shop.execute(&login.out).await,
        _ => add_trino_rules(&login.json()),
    }
    if dialect == Dialect::Duckdb {
        return;
    }
    let url = shop.url.replace("//default", "//countersign_reader");
    let url = url.replace("//bot", "//countersign_reader");
    let warehouse = open(&url);
    until("the login to work", async || {
        warehouse
            .read("SELECT name FROM customers", &job())
            .await
            .ok()
    })
    .await;
    for sql in ["SELECT email FROM customers", "SELECT * FROM salaries"] {
        let outcome = warehouse.read(sql, &job()).await;
        assert!(
            matches!(outcome, Err(WarehouseError::Sql(_))),
            "{outcome:?}"
        );
    }
    match dialect {
        Dialect::Clickhouse => workspace.configure(&shop.guarded_config().replace(&shop.url, &url)),
        _ => workspace.use_database(&url, ""),
    }
    let doctor = workspace.run(&["doctor"]).await;
    assert_eq!(doctor.code, 0, "{doctor:?}");
    assert_has(&doctor.out, &["3 tables", "a query is checked and runs"]);
    assert_eq!(workspace.value_of(LARGEST).await, "980.25");
}

/// Trino reads its file again within a second.
fn add_trino_rules(added: &Value) {
    let path = required("COUNTERSIGN_TEST_TRINO_RULES");
    let mut rules: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    rules["tables"] = [items(added), items(&rules["tables"])].concat().into();
    let draft = format!("{path}.new");
    std::fs::write(&draft, rules.to_string()).unwrap();
    std::fs::rename(draft, path).unwrap();
}

/// The URL of a new login on ClickHouse, with these settings, that may read the shop.
async fn clickhouse_login(shop: &Analytic, settings: &str) -> String {
    let user = format!("user{:x}", fastrand::u64(..));
    let script = format!(
        "CREATE USER {user} SETTINGS {settings};\nGRANT SELECT ON {}.* TO {user}",
        shop.name
    );
    shop.execute(&script).await;
    shop.url.replace("//default", &format!("//{user}"))
}

#[tokio::test]
#[ignore = "needs ClickHouse; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn clickhouse_works_under_each_profile_and_raises_no_limit() {
    let (workspace, shop) = guarded_shop(Dialect::Clickhouse).await;
    let thirty_seconds = ReadJob {
        timeout: Duration::from_secs(30),
        ..job()
    };
    for (settings, time_limit) in [
        ("readonly = 1", "0"),
        ("readonly = 2", "32"),
        ("readonly = 2, max_execution_time MAX 60", "32"),
        ("readonly = 2, max_execution_time MAX 20", "20"),
        ("readonly = 2, max_execution_time = 100 MIN 50", "50"),
        ("readonly = 2, max_execution_time = 100 CONST", "100"),
        ("max_execution_time = 10", "10"),
        (
            "max_rows_to_read = 100000, read_overflow_mode = 'break'",
            "32",
        ),
    ] {
        let url = clickhouse_login(&shop, settings).await;
        workspace.use_database(&url, "");
        assert_eq!(workspace.value_of(LARGEST).await, "980.25", "{settings}");
        let sql = "SELECT getSetting('max_execution_time'), getSetting('read_overflow_mode')";
        let rows = open(&url).read(sql, &thirty_seconds).await.unwrap().rows;
        assert_eq!(json!(rows), json!([[time_limit, "throw"]]), "{settings}");
    }
    let cutting = "readonly = 1, max_rows_in_distinct = 1, distinct_overflow_mode = 'break'";
    workspace.use_database(&clickhouse_login(&shop, cutting).await, "");
    assert_has(
        &workspace.value_of(LARGEST).await,
        &["may not set distinct_overflow_mode to throw"],
    );
    workspace.use_database(&shop.url.replace("stand-in", "wrong"), "");
    let ran = workspace.run(&["ask", "--yes", "--sql", "SELECT 1"]).await;
    ran.fails_with(&["ClickHouse refused the login"]);
    assert_lacks(&ran.err, &["wrong-secret"]);
}

#[tokio::test]
#[ignore = "needs Trino; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn a_login_with_only_its_own_schema_works_on_trino() {
    let (workspace, shop) = guarded_shop(Dialect::Trino).await;
    let lake = format!("iceberg.{}", shop.name);
    shop.execute(&format!(
        "CREATE SCHEMA {lake};
         CREATE TABLE {lake}.people AS SELECT id, email FROM customers;
         CREATE MATERIALIZED VIEW {lake}.copied AS SELECT email AS address FROM {lake}.people"
    ))
    .await;
    for login in ["//bot", "//narrow"] {
        let url = shop
            .url
            .replace("//bot", login)
            .replace("/memory/", "/iceberg/");
        workspace.use_database(&url, "hidden_columns = [\"people.email\"]");
        assert_eq!(workspace.value_of("SELECT max(id) FROM people").await, "6");
        let copied = workspace.value_of("SELECT address FROM copied").await;
        assert_has(&copied, &["There is no table copied"]);
    }
}

#[tokio::test]
#[ignore = "needs Trino; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn the_servers_time_limit_is_only_ever_lowered_on_trino() {
    let (_workspace, shop) = guarded_shop(Dialect::Trino).await;
    let warehouse = open(&shop.url);
    warehouse.catalog().await.unwrap();
    for (seconds, sent) in [(30, json!("32s")), (3600, json!(null))] {
        let timeout = Duration::from_secs(seconds);
        let sql = format!("SELECT {seconds} AS {}", shop.name);
        warehouse
            .read(&sql, &ReadJob { timeout, ..job() })
            .await
            .unwrap();
        let session = shop.trino_session_of(&sql).await;
        assert_eq!(session["systemProperties"]["query_max_run_time"], sent);
    }
}

#[tokio::test]
#[ignore = "needs Trino; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn one_query_reads_several_catalogs_on_trino() {
    let (workspace, shop) = guarded_shop(Dialect::Trino).await;
    let sql =
        "SELECT n.name FROM orders o JOIN tpch.tiny.nation n ON n.nationkey = o.id WHERE o.id = 2";
    assert_has(
        &workspace.value_of(sql).await,
        &["There is no table tpch.tiny.nation"],
    );
    workspace.use_database(
        &shop.url,
        &format!("schemas = [\"{}\", \"tpch.tiny\"]", shop.name),
    );
    assert_eq!(workspace.value_of(sql).await, "BRAZIL");
}

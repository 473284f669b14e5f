//! The engines by themselves, with the guard out of the way, and then through the binary.

use std::time::Duration;

use countersign::internals::config::{DatabaseConfig, DatabaseUrl, Env};
use countersign::internals::sql::rows::Cut;
use countersign::internals::warehouse::{self, ReadJob, Warehouse, WarehouseError};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::on_each_engine;
use crate::support::servers::{Engine, Scratch, cases, json_lines, required};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string, until};

fn open(url: &str) -> Box<dyn Warehouse> {
    warehouse::open(
        &DatabaseUrl::parse(url, "".as_ref()).unwrap(),
        &DatabaseConfig::default(),
        &Env::default(),
    )
    .unwrap()
}

pub fn job() -> ReadJob {
    ReadJob {
        key: fastrand::u64(..).to_string(),
        max_rows: 1000,
        max_bytes: 1 << 20,
        max_bytes_billed: None,
        timeout: Duration::from_secs(60),
        cancel: CancellationToken::new(),
        hand_over: CancellationToken::new(),
        memory: None,
    }
}

on_each_engine!(every_value_is_exact);
async fn every_value_is_exact(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    workspace.configure(&(shop.config() + "timezone = \"UTC\""));
    let mut cases: Vec<_> = json_lines(cases("values.jsonl"))
        .into_iter()
        .filter(|case| case["dialect"] == *engine.name())
        .collect();
    if engine == Engine::Mysql {
        shop.execute(
            "SET sql_mode = ''; CREATE TABLE zeros AS SELECT CAST('0000-00-00' AS DATE) AS a",
        )
        .await;
        cases.push(
            json!({ "sql": "SELECT a FROM zeros", "expect": [["0000-00-00"]], "columns": ["a"] }),
        );
    }
    let mut document = r#"{"color": "blue", "tags": [], "delete": true}"#;
    if shop.is_mysql_itself().await {
        // It sorts a document's keys. It reads a stored zero date, but casts one to NULL.
        document = r#"{"tags": [], "color": "blue", "delete": true}"#;
        cases
            .iter_mut()
            .find(|case| string(&case["sql"]).contains("CAST('0000-00-00'"))
            .unwrap()["expect"] = json!([[null, null]]);
    }
    let more = match engine {
        Engine::Sqlite => json!([
            "SELECT x'00ff' AS a, -9e999 AS b, 0.0001 AS c, 1e15 AS d, floor(2.5) AS e",
            ["X'00ff'", "-Inf", "0.0001", "1.0e+15", "2.0"]
        ]),
        Engine::Postgres => json!([
            "SELECT 1234567890123456789012345678901234567890.1 AS a, 'infinity'::date AS b, \
             '1.2.3.4'::inet AS c, '' AS d, 1 AS e",
            [
                "1234567890123456789012345678901234567890.1",
                "infinity",
                "1.2.3.4",
                "",
                "1"
            ]
        ]),
        Engine::Mysql => json!([
            "SELECT b AS a, z AS b, e AS c, s AS d, (SELECT attrs FROM PriceList \
             WHERE id = 2) AS e FROM type_samples WHERE id = 1",
            ["0x0201", "000042", "very happy", "a,c", document],
        ]),
    };
    cases
        .push(json!({ "sql": more[0], "expect": [more[1]], "columns": ["a", "b", "c", "d", "e"] }));
    cases.push(json!({
        "sql": "SELECT id AS a, status AS a FROM orders WHERE id < 0",
        "expect": [],
        "columns": ["a", "a"],
    }));
    for case in cases {
        let answer = workspace.ask_sql(&string(&case["sql"])).await;
        assert_eq!(
            (&answer["columns"], &answer["rows"]),
            (&case["columns"], &case["expect"]),
            "{answer}"
        );
    }
}

on_each_engine!(the_session_changes_nothing_whatever_it_is_handed);
async fn the_session_changes_nothing_whatever_it_is_handed(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    let warehouse = open(&shop.url);
    let file = workspace.path("leak").display().to_string();
    let mut attacks = [
        "DELETE FROM orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "CREATE TABLE made (id INTEGER)",
        "DROP TABLE orders",
        "DELETE FROM orders RETURNING id",
    ]
    .map(str::to_owned)
    .to_vec();
    attacks.extend(match engine {
        Engine::Sqlite => [
            format!("ATTACH '{file}' AS other"),
            format!("VACUUM INTO '{file}'"),
            "PRAGMA query_only = OFF".to_owned(),
            "CREATE TEMP TABLE made (id)".to_owned(),
        ],
        Engine::Postgres => [
            "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone".to_owned(),
            "SELECT 1) AS a) AS b; COMMIT; DELETE FROM orders; SELECT * FROM (SELECT * \
             FROM (SELECT 1"
                .to_owned(),
            "SELECT set_config('transaction_read_only', 'off', true), close_order(1)".to_owned(),
            format!("COPY orders TO '{file}'"),
        ],
        Engine::Mysql => [
            "SET SESSION TRANSACTION READ WRITE".to_owned(),
            "SELECT 1; START TRANSACTION READ WRITE; DELETE FROM orders; COMMIT".to_owned(),
            "SET STATEMENT tx_read_only = 0 FOR DELETE FROM orders RETURNING id".to_owned(),
            format!("SELECT id FROM orders INTO OUTFILE '{file}'"),
        ],
    });
    for sql in &attacks {
        drop(warehouse.check(sql).await);
        assert!(warehouse.read(sql, &job()).await.is_err(), "{sql}");
    }
    assert_eq!(
        shop.number("SELECT count(*) FROM orders WHERE status <> 'closed'")
            .await,
        8
    );
    assert!(!workspace.path("leak").exists());
    assert!(
        warehouse
            .catalog()
            .await
            .unwrap()
            .tables
            .iter()
            .all(|table| table.name.table != "made")
    );
}

on_each_engine!(a_timeout_stops_the_work_on_the_server);
async fn a_timeout_stops_the_work_on_the_server(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    let warehouse = open(&shop.url);
    let timeout = Duration::from_millis(300);
    assert!(warehouse.check(&shop.slow_query()).await.is_ok());
    assert_eq!(
        warehouse
            .read(&shop.slow_query(), &ReadJob { timeout, ..job() })
            .await,
        Err(WarehouseError::Timeout(timeout))
    );
    until("the server to stop", async || {
        (shop.slow_queries_running().await == 0).then_some(())
    })
    .await;
    assert_eq!(
        warehouse.read("SELECT 1", &job()).await.unwrap().rows.len(),
        1
    );
}

on_each_engine!(rows_and_bytes_are_capped);
async fn rows_and_bytes_are_capped(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    let warehouse = open(&shop.url);
    let millions = "SELECT a.status FROM orders a, orders b, orders c, orders d, orders e, orders \
        f, orders g, orders h";
    let read = async |sql, job| {
        warehouse
            .read(sql, &job)
            .await
            .map(|rows| (rows.rows.len(), rows.cut))
    };
    assert_eq!(read(millions, job()).await, Ok((1000, Some(Cut::Rows))));
    assert!(matches!(
        read(
            millions,
            ReadJob {
                max_bytes: 1000,
                ..job()
            }
        )
        .await,
        Ok((1..100, Some(Cut::Bytes)))
    ));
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
    let huge = if engine == Engine::Sqlite {
        "SELECT zeroblob(20000000)"
    } else {
        "SELECT repeat('x', 20000000)"
    };
    assert_eq!(read(huge, job()).await, Err(WarehouseError::RowTooLarge));
}

on_each_engine!(the_catalog_follows_the_schema_and_a_lost_connection_is_replaced);
async fn the_catalog_follows_the_schema_and_a_lost_connection_is_replaced(engine: Engine) {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Scratch::shop(engine, &team.workspace).await;
    team.configure(&shop.guarded_config());
    team.serve().await;
    team.approve(&team.card_for("SELECT count(*) FROM orders").await)
        .await;
    shop.execute(&match engine {
        Engine::Sqlite => "CREATE TABLE later (id INTEGER PRIMARY KEY, order_id INTEGER \
            REFERENCES orders, m TEXT /* ok */)"
            .to_owned(),
        Engine::Postgres => format!(
            "CREATE TABLE later (id int PRIMARY KEY, order_id int REFERENCES orders, m mood); \
             COMMENT ON COLUMN later.m IS 'How it went';
             SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{}' \
                 AND pid <> pg_backend_pid()",
            shop.name
        ),
        Engine::Mysql => {
            let id = shop
                .number(
                    "SELECT CAST(min(id) AS SIGNED) FROM information_schema.processlist \
                     WHERE db = database()",
                )
                .await;
            format!(
                "CREATE TABLE later (id int PRIMARY KEY, order_id int, m ENUM('very happy') \
                 COMMENT 'How it went', FOREIGN KEY (order_id) REFERENCES orders (id)); KILL {id}"
            )
        }
    })
    .await;
    team.workspace
        .model
        .answers("SELECT count(*) FROM later", "None yet.");
    team.approve(&team.card_for("How many later?").await).await;
    let prompt = team.workspace.model.asked()[0].all();
    assert_has(
        &prompt,
        if engine == Engine::Sqlite {
            &["-> orders.id"]
        } else {
            &["-> orders.id", "'very happy'", "How it went"]
        },
    );

    shop.execute("ALTER TABLE customers RENAME COLUMN email TO address")
        .await;
    team.sees(
        &team
            .mention(
                crate::support::room::Who::Ada,
                "SELECT address FROM customers",
            )
            .await,
        "matches nothing",
    )
    .await;
    team.finish().await;
}

on_each_engine!(the_time_zone_governs_the_session_and_today);
async fn the_time_zone_governs_the_session_and_today(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    workspace.configure(&(shop.config() + "timezone = \"Asia/Kathmandu\""));
    let (sql, expected) = match engine {
        Engine::Sqlite => ("SELECT date(0, 'unixepoch')", "1970-01-01"),
        Engine::Postgres => (
            "SELECT to_timestamp(1700000000)",
            "2023-11-15 03:58:20+05:45",
        ),
        Engine::Mysql => ("SELECT from_unixtime(1700000000)", "2023-11-15 03:58:20"),
    };
    workspace.model.answers(sql, "That is when.");
    assert_eq!(workspace.ask("When?").await["rows"], json!([[expected]]));
    let today = jiff::Timestamp::now()
        .in_tz("Asia/Kathmandu")
        .unwrap()
        .strftime("%F")
        .to_string();
    assert_has(
        &workspace.model.asked()[0].all(),
        &[&today, "Asia/Kathmandu"],
    );
}

on_each_engine!(a_full_scan_of_a_large_table_is_on_the_card);
async fn a_full_scan_of_a_large_table_is_on_the_card(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(engine, &workspace).await;
    shop.execute(
        "CREATE TABLE big (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO big VALUES (1, 1)",
    )
    .await;
    shop.execute(match engine {
        Engine::Sqlite => "ANALYZE; UPDATE sqlite_stat1 SET stat = '2000000'",
        Engine::Postgres => {
            "INSERT INTO big SELECT i, i FROM generate_series(2, 1100000) i; ANALYZE big"
        }
        Engine::Mysql => {
            "CREATE TABLE d (i INTEGER); INSERT INTO d VALUES (0), (1), (2), (3), \
            (4), (5), (6), (7), (8), (9), (10);
                          INSERT INTO big SELECT 1 + row_number() OVER (), 0 \
                              FROM d a, d b, d c, d e, d f, d g LIMIT 1200000; ANALYZE TABLE big"
        }
    })
    .await;
    workspace.configure(&shop.config());
    assert_has(
        &workspace
            .run(&["ask", "--sql", "SELECT id FROM big WHERE n = 5"])
            .await
            .out,
        &["This reads all of big"],
    );
    assert_lacks(
        &workspace
            .run(&["ask", "--sql", "SELECT n FROM big WHERE id = 5"])
            .await
            .out,
        &["Warning"],
    );
    assert_lacks(
        &workspace
            .run(&["ask", "--sql", "SELECT n FROM big LIMIT 5"])
            .await
            .out,
        &["Warning"],
    );
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL; use tests/run"]
async fn mysql_never_takes_a_huge_first_cell_for_the_end_of_a_result() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(Engine::Mysql, &workspace).await;
    let warehouse = open(&shop.url);
    let before = shop
        .number("SELECT CAST(@@max_allowed_packet AS SIGNED)")
        .await;
    // This is MySQL's default. Other tests hold at either setting.
    shop.execute("SET GLOBAL max_allowed_packet = 67108864")
        .await;
    let mut outcomes = Vec::new();
    for (length, at, others) in [
        (1 << 24, 2, ""),
        (20_000_000, 8, "a"),
        ((1 << 24) + (8 << 16), 1, ""),
        (17_000_001, 3, "abc"),
    ] {
        let sql = format!(
            "SELECT if(id = {at}, repeat('x', {length}), '{others}'), id, status, total \
             FROM orders ORDER BY id"
        );
        outcomes.push(
            warehouse
                .read(&sql, &job())
                .await
                .map(|rows| rows.rows.len()),
        );
    }
    shop.execute(&format!("SET GLOBAL max_allowed_packet = {before}"))
        .await;
    assert_eq!(outcomes, vec![Err(WarehouseError::RowTooLarge); 4]);
    assert_eq!(
        warehouse
            .read("SELECT id FROM orders", &job())
            .await
            .unwrap()
            .rows
            .len(),
        8
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer; use tests/run"]
async fn postgres_works_behind_a_transaction_pooler() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(Engine::Postgres, &workspace).await;
    let mut url: url::Url = shop.url.parse().unwrap();
    url.set_port(required("COUNTERSIGN_TEST_PGBOUNCER_PORT").parse().ok())
        .unwrap();
    let warehouse = open(url.as_str());
    let turn = async |n: usize| {
        let sql = format!("SELECT {n}, 'ok'::mood, 0.1::float8 + 0.2");
        warehouse
            .catalog()
            .await
            .and(warehouse.check(&sql).await)
            .unwrap();
        assert_eq!(
            json!(warehouse.read(&sql, &job()).await.unwrap().rows),
            json!([[n.to_string(), "ok", "0.30000000000000004"]])
        );
    };
    futures_util::future::join_all((0..12).map(turn)).await;
    let timeout = Duration::from_millis(300);
    assert_eq!(
        warehouse
            .read(&shop.slow_query(), &ReadJob { timeout, ..job() })
            .await,
        Err(WarehouseError::Timeout(timeout))
    );
    until("the server to stop", async || {
        (shop.slow_queries_running().await == 0).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and MariaDB or MySQL; use tests/run"]
async fn tls_is_verified_when_asked_on_postgres_and_mysql() {
    let certificate = required("COUNTERSIGN_TEST_CERTIFICATE");
    for (engine, mode, root) in [
        (Engine::Postgres, "sslmode=verify-full", "sslrootcert"),
        (Engine::Mysql, "ssl-mode=verify_identity", "ssl-ca"),
    ] {
        let workspace = Workspace::new("").await;
        let url = format!(
            "{}?{mode}",
            Scratch::shop(engine, &workspace)
                .await
                .url
                .replace("127.0.0.1", "localhost")
        );
        let ask = async |url: &str| {
            workspace
                .run(&[
                    "ask",
                    "--yes",
                    "--database-url",
                    url,
                    "--sql",
                    "SELECT count(*) FROM orders",
                ])
                .await
        };
        ask(&url).await.fails_with(&["certificate"]);
        assert_has(
            &ask(&format!("{url}&{root}={certificate}")).await.out,
            &["The answer is 8."],
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn awkward_names_and_a_question_in_chinese_work() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(r#"CREATE SCHEMA sales; CREATE TABLE t (id int); CREATE TABLE sales."Order Items" ("unitPrice" numeric, "order" int); INSERT INTO sales."Order Items" VALUES (2.50, 1)"#).await;
    workspace.configure(&(shop.config() + "schemas = [\"public\", \"sales\"]"));
    workspace.model.answers(
        r#"SELECT sum("unitPrice") AS 总价 FROM sales."Order Items""#,
        "总价是{A1}元。",
    );
    let answer = workspace.ask("订单的总价是多少？").await;
    assert_eq!(
        (&answer["rows"], &answer["answer"]),
        (&json!([["2.50"]]), &json!("总价是2.50元。"))
    );
    assert_has(
        &workspace.model.asked()[0].all(),
        &[
            r#"sales."Order Items"("unitPrice" numeric, "order" integer)"#,
            "订单的总价是多少？",
        ],
    );
}

//! BigQuery and SQL Server: on an emulator, an imitation and a stand-in, and on a real SQL Server
//! for whoever has one.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::sql::guard::{check, check_shared_cases, schema};
use crate::support::room::Who;
use crate::support::servers::required;
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model, serve, string, until};

const POLICY: &str = "hidden_tables = [\"salaries\"]\nhidden_columns = [\"customers.email\"]\n\
    profile_columns = [\"orders.status\"]";

#[tokio::test]
#[ignore = "needs the BigQuery emulator; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn bigquery_completes_a_turn_on_the_emulator() {
    let api = required("COUNTERSIGN_TEST_BIGQUERY");
    let script = "
        CREATE SCHEMA shop; CREATE SCHEMA private; CREATE TABLE private.notes (body STRING); \
            CREATE TABLE shop.salaries (amount INT64);
        CREATE TABLE shop.customers (id INT64, email STRUCT<domain STRING>, tags ARRAY<STRING>, \
            home STRUCT<city STRING, zip INT64>);
        CREATE TABLE shop.orders (id INT64, customer_id INT64, total NUMERIC, status STRING, \
            placed_at TIMESTAMP);
        CREATE TABLE shop.events_1 (n INT64); CREATE TABLE shop.events_2 (n INT64);
        CREATE VIEW shop.pay AS SELECT amount FROM shop.salaries; CREATE VIEW shop.paid AS \
            SELECT id FROM shop.orders;
        INSERT INTO shop.customers VALUES (1, STRUCT('masked'), ['a', 'b'], STRUCT('Pune', \
            9007199254740993));
        INSERT INTO shop.orders VALUES (1, 1, NUMERIC '12345678901234567890.5', 'paid', TIMESTAMP \
            '2024-01-05 09:00:00.25'), (2, 1, NULL, 'paid', NULL)";
    let execute = async |script: &str| {
        let request = countersign::internals::system::http::client()
            .unwrap()
            .post(format!("{api}/bigquery/v2/projects/local/queries"));
        request
            .json(&json!({ "query": script, "useLegacySql": false }))
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    };
    execute(script).await;
    let workspace = Workspace::new(&format!(
        "[databases.shop]\nurl = \"bigquery://local/shop\"\napi_url = \"{api}\"\n{POLICY}"
    ))
    .await;

    check_shared_cases(&workspace, "bigquery", str::to_owned).await;
    let cases = "
        + SELECT * EXCEPT (email) FROM customers
        + SELECT c.home.city, home.zip, tag FROM `local.shop.customers` c, c.tags AS tag
        + SELECT t FROM customers, UNNEST(tags) AS t
        + SELECT n, _TABLE_SUFFIX FROM `shop.events_*`
        + SELECT DATE_TRUNC(DATE(placed_at), MONTH), id FROM paid JOIN orders USING (id)
        - SELECT email.domain FROM customers => no column email
        - SELECT c.email.domain FROM customers c => no column c.email
        - SELECT email.* FROM customers => no column email
        - SELECT 1 FROM customers c, c.email => no column c.email
        - SELECT TO_JSON_STRING(c) FROM customers c => Whole rows of c
        - SELECT * EXCEPT (id) FROM customers => Whole rows of customers
        - SELECT 1 FROM `shop.s*` => no table
        - SELECT 1 FROM `other.shop.orders` => no table
        - SELECT amount FROM pay => no table pay";
    check(&schema(&workspace).await.guard, cases);

    workspace.model.answers(
        "SELECT o.total, o.placed_at, c.tags, c.home FROM orders o JOIN customers c \
         ON c.id = o.customer_id ORDER BY o.id",
        "Here.",
    );
    let ran = workspace
        .run(&["ask", "--yes", "--json", "Show the orders"])
        .await;
    let nested = [
        r#"["a","b"]"#,
        r#"{"city":"Pune","zip":"9007199254740993"}"#,
    ];
    let expected = json!([
        [
            "12345678901234567890.5",
            "2024-01-05 09:00:00.25+00:00",
            nested[0],
            nested[1]
        ],
        [null, null, nested[0], nested[1]]
    ]);
    assert_eq!(ran.json()["rows"], expected, "{ran:?}");
    assert_has(&ran.err, &["bytes processed"]);
    assert_has(
        &workspace.model.asked()[0].all(),
        &["BigQuery", "ARRAY<STRING>", "orders <data>status: 'paid'<"],
    );

    // No listing of tables shows a new column, yet a `*` would take it in.
    let mut team = Team::prepare(Kind::Slack, "").await;
    team.configure(&format!(
        "[databases.shop]\nurl = \"bigquery://local/shop\"\napi_url = \"{api}\"\n\
         hidden_columns = [\"*.email\"]"
    ));
    team.serve().await;
    let card = team.card_for("SELECT * FROM orders").await;
    execute("ALTER TABLE shop.orders ADD COLUMN email STRING").await;
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(&card.thread, "the guard no longer passes").await;
}

/// What the emulator lacks: bytes, billing, slow jobs and pages.
#[derive(Default)]
struct Billing {
    billed: Vec<Value>,
    cancelled: usize,
    /// How many of the next jobs are refused for their rate.
    rate_limited: usize,
    is_done: bool,
    /// Further columns of its table. A read of one named `small` is billed for 900 MiB.
    text_columns: Vec<String>,
}

async fn bigquery_stand_in() -> (String, Arc<Mutex<Billing>>) {
    let billing = Arc::new(Mutex::new(Billing::default()));
    let state = billing.clone();
    let api = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        assert_eq!(headers["authorization"], "Bearer bigquery-stand-in-secret");
        let body = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let mut billing = state.lock().unwrap();
        let options = uri.query().unwrap_or_default();
        let sql = string(&body["configuration"]["query"]["query"]);
        let mut table = json!({
            "id": "p:d.t",
            "tableReference": { "projectId": "p", "datasetId": "d", "tableId": "t" },
            "schema": { "fields": [{ "name": "n", "type": "INTEGER" }] },
        });
        for name in &billing.text_columns {
            let fields = table["schema"]["fields"].as_array_mut().unwrap();
            fields.push(json!({ "name": name, "type": "STRING" }));
        }
        let reply = match uri
            .path()
            .trim_start_matches("/bigquery/v2/projects/p/")
            .split('/')
            .collect::<Vec<_>>()[..]
        {
            ["datasets", "d", "tables"] => json!({ "tables": [table] }),
            ["datasets", "d", "tables", "t"] => table,
            ["jobs"] if billing.rate_limited > 0 => {
                billing.rate_limited -= 1;
                return (
                    StatusCode::FORBIDDEN,
                    Json(json!({ "error": { "errors": [{ "reason": "rateLimitExceeded" }] } })),
                );
            }
            ["jobs"] if sql.contains("external") => {
                json!({
                    "statistics": {
                        "query": {
                            "statementType": "SELECT",
                            "totalBytesProcessed": "0",
                            "totalBytesProcessedAccuracy": "LOWER_BOUND",
                        },
                    },
                })
            }
            ["jobs"] if sql.contains("filtered") => {
                json!({ "statistics": { "query": { "statementType": "SELECT" } } })
            }
            ["jobs"] if body["configuration"]["dryRun"] == true => {
                let bytes = if sql.contains("huge") {
                    1_u64 << 40
                } else if sql.contains("small") {
                    900 << 20
                } else {
                    3 << 30
                };
                let kind = if sql.contains("script") {
                    "SCRIPT"
                } else {
                    "SELECT"
                };
                json!({
                    "jobReference": { "location": "EU" },
                    "statistics": {
                        "query": {
                            "statementType": kind,
                            "totalBytesProcessed": bytes.to_string(),
                        },
                    },
                })
            }
            ["jobs"]
                if billing
                    .billed
                    .iter()
                    .any(|job| job["jobReference"] == body["jobReference"]) =>
            {
                return (
                    StatusCode::CONFLICT,
                    Json(json!({
                        "error": {
                            "message": "Already Exists",
                            "errors": [{ "reason": "duplicate" }],
                        },
                    })),
                );
            }
            ["jobs"] => (billing.billed.push(body), json!({})).1,
            ["jobs", _, "cancel"] => (billing.cancelled += 1, json!({})).1,
            ["queries", _] if billing.cancelled > 0 => {
                let error = json!({
                    "message": "Job execution was cancelled",
                    "errors": [{ "reason": "stopped" }],
                });
                return (
                    StatusCode::from_u16(499).unwrap(),
                    Json(json!({ "error": error })),
                );
            }
            ["queries", _] => {
                assert_has(options, &["location=EU", "useInt64Timestamp=true"]);
                let (value, next) = if options.contains("pageToken=second") {
                    ("2", None)
                } else {
                    ("1", Some("second"))
                };
                json!({
                    "jobComplete": billing.is_done,
                    "schema": table["schema"],
                    "rows": [{ "f": vec![json!({ "v": value }); 1 + billing.text_columns.len()] }],
                    "pageToken": next,
                })
            }
            _ => panic!("an unexpected call: {uri}"),
        };
        (StatusCode::OK, Json(reply))
    };
    let port = serve(Router::new().fallback(api)).await;
    (
        format!(
            "[databases.shop]\nurl = \"bigquery://p/d\"\napi_url = \"http://127.0.0.1:{port}\"\n"
        ),
        billing,
    )
}

#[tokio::test]
async fn bigquery_caps_bytes_and_time() {
    let (config, billing) = bigquery_stand_in().await;
    let workspace = Workspace::new(&(config + "timeout = \"1s\"")).await;
    assert_has(
        &string(&workspace.ask_sql("SELECT n AS huge FROM t").await["answer"]),
        &["1.0 TiB, above the cap of 10.0 GiB"],
    );
    assert_has(
        &string(&workspace.ask_sql("SELECT n AS script FROM t").await["answer"]),
        &["the dry run reports \"SCRIPT\""],
    );
    for sql in [
        "SELECT n AS is_external FROM t",
        "SELECT n AS filtered FROM t",
    ] {
        assert_has(
            &workspace.card_for(sql).await,
            &["Estimate: bytes processed are unknown beforehand, up to the cap of 10.0 GiB"],
        );
    }
    assert!(billing.lock().unwrap().billed.is_empty());

    assert_has(
        &string(&workspace.ask_sql("SELECT n FROM t").await["answer"]),
        &["ran past the limit of 1s"],
    );
    let billing = billing.lock().unwrap();
    let job = &billing.billed[0]["configuration"];
    assert_eq!(
        json!([
            job["query"]["maximumBytesBilled"],
            job["query"]["useLegacySql"],
            job["jobTimeoutMs"],
            billing.cancelled
        ]),
        json!(["10737418240", false, "1000", 1])
    );
}

#[tokio::test]
async fn learn_on_bigquery_stays_within_the_bytes_that_may_be_billed() {
    let (config, billing) = bigquery_stand_in().await;
    let columns = [
        "large", "small_1", "small_2", "small_3", "small_4", "small_5",
    ];
    billing.lock().unwrap().text_columns = columns.map(str::to_owned).into();
    billing.lock().unwrap().is_done = true;
    let workspace = Workspace::new(&(config + "max_bytes_billed = 4_000_000_000")).await;
    let ran = workspace.run(&["learn", "--yes"]).await;
    assert_has(
        &ran.out,
        &["values of 4 columns", "none of t.large, t.small_"],
    );
    workspace.model.drafts(|_| model::sql("SELECT n FROM t"));
    workspace.run(&["ask", "Why?"]).await;
    let billed = &billing.lock().unwrap().billed;
    let caps = billed
        .iter()
        .map(|job| string(&job["configuration"]["query"]["maximumBytesBilled"]));
    assert_eq!(Vec::from_iter(caps), ["1073741824"; 4]);
}

#[tokio::test]
async fn bigquery_bills_once_across_a_crash() {
    let (config, billing) = bigquery_stand_in().await;
    let mut team = Team::start(Kind::Slack, &config).await;
    let card = team.card_for("SELECT n FROM t").await;
    assert_has(&card.text, &["3.0 GiB processed"]);
    team.click(Who::Bo, &card, "Approve").await;
    until("the job", async || {
        billing.lock().unwrap().billed.first().map(drop)
    })
    .await;
    team.restart().await;
    billing.lock().unwrap().is_done = true;
    assert_has(
        &team.sees(&card.thread, "Receipt").await.text,
        &["n\n1\n2\n"],
    );
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
    assert_eq!(billing.lock().unwrap().billed.len(), 1);
}

#[tokio::test]
async fn a_bigquery_job_outlives_a_shutdown_but_not_a_cancel() {
    let (config, billing) = bigquery_stand_in().await;
    let mut team = Team::start(Kind::Slack, &config).await;
    let card = team.card_for("SELECT n FROM t").await;
    team.click(Who::Bo, &card, "Approve").await;
    until("the job", async || {
        billing.lock().unwrap().billed.first().map(drop)
    })
    .await;
    team.finish().await;
    billing.lock().unwrap().is_done = true;
    team.serve().await;
    team.sees(&card.thread, "Receipt").await;
    assert_eq!(billing.lock().unwrap().billed.len(), 1);

    billing.lock().unwrap().is_done = false;
    let card = team.card_for("SELECT n FROM t").await;
    team.click(Who::Bo, &card, "Approve").await;
    team.click(
        Who::Bo,
        &team.with_button(&card.thread, "Cancel").await,
        "Cancel",
    )
    .await;
    until("the job to be cancelled", async || {
        (billing.lock().unwrap().cancelled == 1).then_some(())
    })
    .await;
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs the SQL Server imitation; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn sql_server_completes_a_turn_on_the_imitation() {
    let url = required("COUNTERSIGN_TEST_SQLSERVER_IMITATION");
    let workspace = Workspace::new(&format!("[databases.shop]\nurl = \"{url}\"\n{POLICY}")).await;
    check_shared_cases(&workspace, "tsql", str::to_owned).await;
    check(
        &schema(&workspace).await.guard,
        "+ SELECT NAME FROM DBO.Customers\n- SELECT [EMAIL] FROM customers => no column [EMAIL]\n\
         - SELECT [email ] FROM customers => no column [email ]\n- SELECT x = email \
         FROM customers => no column email",
    );

    workspace.model.drafts(|_| {
        model::sql(
            "SELECT c.name, o.total FROM orders o JOIN customers c ON c.id = o.customer_id \
             WHERE o.status = 'paid' ORDER BY o.total DESC",
        )
    });
    let answer = workspace.ask("Who paid what?").await;
    assert_eq!(
        answer["rows"],
        json!([["Zoë", "980.25"], ["Ada", "120.5"]]),
        "{answer}"
    );
    assert_has(&string(&answer["sql"]), &["SELECT TOP 10001 c.name"]);
    assert_has(
        &workspace.model.asked()[0].all(),
        &["SQL Server", "TOP n", "[Unit Price]", "'refunded'"],
    );

    // The imitation may execute whatever it is sent, so a card for this proves that the check sent
    // nothing.
    assert_has(
        &workspace
            .run(&["ask", "--sql", "SELECT 1 / 0 AS boom"])
            .await
            .out,
        &["asks to run SQL"],
    );
    assert_has(
        &string(&workspace.ask_sql("SELECT 1 / 0 AS boom").await["answer"]),
        &["Divide by zero"],
    );
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["the login cannot write"],
    );
}

/// `COUNTERSIGN_TEST_SQLSERVER` is a read-only login, and `…_WRITER` one that can write.
#[tokio::test]
#[ignore = "needs a real SQL Server"]
async fn a_real_sql_server_is_exact_bounded_and_read_only() {
    let url = required("COUNTERSIGN_TEST_SQLSERVER");
    let writer = required("COUNTERSIGN_TEST_SQLSERVER_WRITER");
    let workspace = Workspace::new(&format!(
        "[databases.shop]\nurl = \"{url}\"\ntimeout = \"2s\"\nmax_rows = 5"
    ))
    .await;
    let values = "SELECT CAST(123456789.1234 AS money), CAST(1 AS bit), CAST('2024-02-29 \
        20:15:00.1234567 +05:45' AS datetimeoffset), 0x00FF, N'张伟', NULL";
    assert_eq!(
        workspace.ask_sql(values).await["rows"],
        json!([[
            "123456789.1234",
            "1",
            "2024-02-29 20:15:00.1234567 +05:45",
            "0x00FF",
            "张伟",
            null
        ]])
    );
    assert_has(
        &string(
            &workspace
                .ask_sql("SELECT CAST(922337203685477.5807 AS money)")
                .await["answer"],
        ),
        &["decimal(19, 4)"],
    );
    assert_has(
        &workspace
            .run(&["ask", "--sql", "SELECT 1 / 0 AS boom"])
            .await
            .out,
        &["Run it?"],
    );

    let digits = "WITH d (n) AS (SELECT n FROM (VALUES (0), (1), (2), (3), (4), (5), (6), (7), \
        (8), (9)) v (n))";
    assert_eq!(
        workspace
            .ask_sql(&format!("{digits} SELECT n FROM d"))
            .await["truncated"],
        true
    );
    let slow = format!(
        "{digits} SELECT max(a.n + b.n + c.n + e.n + f.n + g.n + h.n + i.n + j.n + k.n) \
         FROM d a, d b, d c, d e, d f, d g, d h, d i, d j, d k"
    );
    assert_has(
        &string(&workspace.ask_sql(&slow).await["answer"]),
        &["ran past the limit"],
    );
    workspace
        .run(&["ask", "--database-url", &writer, "--sql", "SELECT 1"])
        .await
        .fails_with(&["the login can write"]);
}

/// A dataset of 900 daily shards, two partitioned tables and one that is dropped as the catalog is
/// read. Returns its configuration, and the tables that have been fetched.
async fn sharded_bigquery() -> (String, Arc<Mutex<Vec<String>>>) {
    let fetched = Arc::new(Mutex::new(Vec::new()));
    let days = jiff::civil::date(2024, 1, 1)
        .series(jiff::Span::new().days(1))
        .take(900);
    let mut names: Vec<String> = days
        .map(|day| day.strftime("events_%Y%m%d").to_string())
        .collect();
    names.extend(
        [
            "clicks",
            "sales",
            "dropped",
            "part_00000001",
            "part_00000002",
            "copy_20260101",
            "copy_20260102",
        ]
        .map(str::to_owned),
    );
    let reference = |name: &str| json!({ "projectId": "p", "datasetId": "d", "tableId": name });
    let listing: Vec<Value> = (names.iter().zip(1..))
        .map(|(name, created)| {
            json!({
                "id": name,
                "type": "TABLE",
                "tableReference": reference(name),
                "creationTime": created.to_string(),
            })
        })
        .collect();
    let state = fetched.clone();
    let api = async move |uri: Uri| {
        let fields =
            json!([{ "name": "n", "type": "INTEGER" }, { "name": "email", "type": "STRING" }]);
        let reply = match uri
            .path()
            .trim_start_matches("/bigquery/v2/projects/p/")
            .split('/')
            .collect::<Vec<_>>()[..]
        {
            ["datasets", "d", "tables"] => json!({ "tables": listing }),
            ["datasets", "d", "tables", "dropped"] => {
                return (
                    StatusCode::NOT_FOUND,
                    Json(json!({
                        "error": {
                            "message": "Not found",
                            "errors": [{ "reason": "notFound" }],
                        },
                    })),
                );
            }
            ["datasets", "d", "tables", name] => {
                state.lock().unwrap().push(name.to_owned());
                let mut table =
                    json!({ "tableReference": reference(name), "schema": { "fields": fields } });
                match name {
                    "clicks" => table["timePartitioning"] = json!({ "type": "DAY" }),
                    "copy_20260101" | "copy_20260102" => {
                        table["cloneDefinition"] =
                            json!({ "baseTableReference": reference("sales") })
                    }
                    "sales" => table["rangePartitioning"] = json!({ "field": "n" }),
                    _ => {}
                }
                table["requirePartitionFilter"] = json!(name == "clicks");
                table
            }
            ["jobs"] => {
                json!({
                    "statistics": {
                        "query": { "statementType": "SELECT", "totalBytesProcessed": "1" },
                    },
                })
            }
            ["queries", _] => {
                json!({
                    "jobComplete": true,
                    "schema": { "fields": [fields[0]] },
                    "rows": [{ "f": [{ "v": "7" }] }],
                })
            }
            _ => panic!("an unexpected call: {uri}"),
        };
        (StatusCode::OK, Json(reply))
    };
    let port = serve(Router::new().fallback(api)).await;
    (
        format!(
            "[databases.shop]\nurl = \"bigquery://p/d\"\napi_url = \"http://127.0.0.1:{port}\"\n"
        ),
        fetched,
    )
}

#[tokio::test]
async fn bigquery_shows_a_series_as_one_table_and_says_how_to_filter() {
    let (config, fetched) = sharded_bigquery().await;
    let workspace = Workspace::new(&config).await;
    workspace.model.drafts_in_turn([
        model::object(json!({ "action": "look_up", "look_up": "table", "target": "`events_*`" })),
        model::sql("SELECT sum(n) FROM `events_*` WHERE _TABLE_SUFFIX = '20240102'"),
    ]);
    let ran = workspace.run(&["ask", "--yes", "How many events?"]).await;
    assert_has(&ran.out, &["Reads: events_*\n", "It comes to 7."]);
    let asked = &workspace.model.asked()[1];
    assert_has(
        &asked.messages[2],
        &[
            "`events_*`(n INT64, email STRING) -- One shard a day",
            "from '20240101' to '20260618'",
        ],
    );
    assert_has(
        &asked.system,
        &[
            "loaded): a filter on it is required.",
            "Partitioned by n: filter",
            "part_00000001(",
            "part_00000002(",
        ],
    );
    assert_lacks(&asked.system, &["events_2", "dropped"]);
    let shards: Vec<String> = fetched
        .lock()
        .unwrap()
        .iter()
        .filter(|name| name.starts_with("events"))
        .cloned()
        .collect();
    assert_eq!(
        shards, ["events_20260618"; 2],
        "once for the catalog, and once before the run"
    );
    assert_has(
        &workspace
            .card_for("SELECT *, since_dropped FROM events_20240102")
            .await,
        &["Reads: all rows of events_20240102"],
    );
}

#[tokio::test]
async fn hiding_holds_in_shards_that_were_never_read() {
    let (config, _) = sharded_bigquery().await;
    let workspace = Workspace::new(&format!("{config}hidden_columns = [\"*.email\"]")).await;
    let cases = "
        + SELECT n FROM `events_*`
        + SELECT * EXCEPT (email) FROM `events_2026*`
        + SELECT n FROM events_20260618
        - SELECT email FROM `events_*` => no column email
        - SELECT * FROM `events_*` => Whole rows of events_20240101
        - SELECT * EXCEPT (email) FROM `events_2024*` => An older shard may have columns that
        - SELECT old_email FROM events_20240101, UNNEST([1]) => An older shard may have columns \
            that";
    check(&schema(&workspace).await.guard, cases);

    workspace.configure(&format!(
        "{config}hidden_columns = [\"events_20240101.email\", \"sales.n\"]"
    ));
    workspace.run(&["ask", "How many?"]).await;
    assert_has(&workspace.model.heard(), &["`events_*`(n INT64)"]);
    check(
        &schema(&workspace).await.guard,
        "+ SELECT email FROM copy_20260101\n- SELECT n FROM copy_20260101 => no column n",
    );

    // An entry may name a column that only older shards have, but a misspelling is still caught.
    workspace.configure(&format!("{config}hidden_columns = [\"events_*.passport\"]"));
    check(
        &schema(&workspace).await.guard,
        "+ SELECT * FROM `events_*`\n- SELECT passport FROM events_20240101 \
         => An older shard may have columns that",
    );
    workspace.configure(&format!("{config}hidden_columns = [\"events_*.emial\"]"));
    workspace
        .run(&["ask", "How many?"])
        .await
        .fails_with(&["matches nothing"]);

    workspace.configure(&format!("{config}hidden_tables = [\"events_2024*\"]"));
    let schema = schema(&workspace).await;
    check(
        &schema.guard,
        "+ SELECT n FROM `events_2025*`\n- SELECT n FROM `events_*` => no table `events_*`\n- \
         SELECT n FROM events_20240101 => no table events_20240101",
    );
    let listed: String = schema
        .visible
        .tables
        .iter()
        .map(|table| table.name.table.as_str())
        .collect();
    assert_has(&listed, &["events_20250101", "events_2026*"]);
    assert_lacks(&listed, &["events_2024", "events_*", "events_20260101"]);
}

#[tokio::test]
async fn credentials_of_another_kind_than_a_key_file_are_named() {
    let mut workspace = Workspace::new(
        "[databases.shop]\nurl = \"bigquery://p/d\"\napi_url = \"https://127.0.0.1:1\"",
    )
    .await;
    workspace.set("BIGQUERY_ACCESS_TOKEN", "");
    workspace.set("GOOGLE_APPLICATION_CREDENTIALS", "login.json");
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["GOOGLE_APPLICATION_CREDENTIALS names cannot be read"]);
    workspace.write(
        "login.json",
        json!({ "type": "authorized_user", "refresh_token": "stand-in-secret" }).to_string(),
    );
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["takes only a service account's key file"]);
}

#[tokio::test]
async fn a_rate_limit_on_bigquery_jobs_is_waited_out() {
    let (config, billing) = bigquery_stand_in().await;
    // Three calls make one try, and SQL that could have broken a server would be given three tries.
    *billing.lock().unwrap() = Billing {
        rate_limited: 9,
        is_done: true,
        ..Billing::default()
    };
    assert_eq!(
        Workspace::new(&config)
            .await
            .value_of("SELECT n FROM t")
            .await,
        "1"
    );
}

//! Snowflake, through the binary and against a stand-in alone.

use serde_json::json;

use crate::sql::analytic_guard::EVERYWHERE;
use crate::sql::guard::{check, schema};
use crate::support::room::Who;
use crate::support::snowflake::{Snowflake, TOKEN};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, items, string, until};

const COUNT: &str = "SELECT count(*) FROM orders";

fn config(snowflake: &Snowflake, options: &str) -> String {
    format!(
        "[databases.shop]\napi_url = \"http://127.0.0.1:{}\"\n\
         url = \"snowflake://bot@xy123.eu-west-1/shop/public?warehouse=small&role=reader{options}\"\n\
         hidden_tables = [\"salaries\"]\nhidden_columns = [\"customers.email\"]\n",
        snowflake.account().port
    )
}

async fn shop(keys: &str) -> (Workspace, Snowflake) {
    let snowflake = Snowflake::start().await;
    let workspace = Workspace::new(&(config(&snowflake, "") + keys)).await;
    workspace.write(".env", format!("SNOWFLAKE_TOKEN={TOKEN}"));
    (workspace, snowflake)
}

async fn team(snowflake: &Snowflake) -> Team {
    let mut team = Team::prepare(Kind::Slack, &config(snowflake, "")).await;
    team.workspace.set("SNOWFLAKE_TOKEN", TOKEN);
    team.serve().await;
    team
}

#[tokio::test]
async fn only_an_approved_query_wakes_the_warehouse() {
    let snowflake = Snowflake::start().await;
    let mut team = team(&snowflake).await;
    team.workspace.model.answers(COUNT, "That is how many.");
    let card = team.card_for("How many orders?").await;
    assert_eq!(snowflake.billed(), 0);
    let heard = team.workspace.model.heard();
    assert_has(
        &heard,
        &[
            "Snowflake",
            "Of the shop",
            "With tax",
            "-> CUSTOMERS.ID",
            "Los_Angeles",
        ],
    );
    assert_lacks(&heard.to_lowercase(), &["email", "salaries"]);
    team.approve(&card).await;
    assert_eq!(snowflake.billed(), 1);

    let card = team.card_for("SELECT name FROM customers").await;
    snowflake.account().tables[0].1[2] = "ADDRESS";
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(&card.thread, "matches nothing").await;
    assert_eq!(snowflake.billed(), 1);
    team.finish().await;
}

#[tokio::test]
async fn a_key_pair_logs_in_and_a_wrong_key_or_token_is_named() {
    let (mut workspace, snowflake) = shop("").await;
    let openssl = |args: &str| {
        let mut command = std::process::Command::new("openssl");
        let output = command
            .args(args.split(' '))
            .current_dir(workspace.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    openssl("genpkey -algorithm RSA -out key.p8");
    openssl("genpkey -algorithm RSA -out other.p8");
    openssl("pkcs8 -topk8 -in key.p8 -passout pass:word -out locked.p8");
    snowflake.account().public_key = openssl("pkey -in key.p8 -pubout -outform DER");
    workspace.write(
        "saved.p8",
        format!("\u{FEFF}{}", workspace.read("key.p8").replace('\n', "\r\n")),
    );
    workspace.set("SNOWFLAKE_TOKEN", "another-stand-in-secret");
    let ask = async |options| {
        workspace.configure(&config(&snowflake, options));
        workspace
            .run(&["ask", "--yes", "--json", "--sql", COUNT])
            .await
    };
    for options in ["&private_key_file=key.p8", "&private_key_file=saved.p8"] {
        assert_eq!(ask(options).await.json()["rows"], json!([["8"]]));
    }
    ask("&private_key_file=other.p8")
        .await
        .fails_with(&["The token is invalid", "key or token"]);
    ask("&private_key_file=locked.p8")
        .await
        .fails_with(&["without a passphrase"]);
    ask("").await.fails_with(&["The token is invalid"]);
    assert_eq!(snowflake.billed(), 2);
}

#[tokio::test]
async fn a_login_that_can_write_through_any_role_is_refused() {
    let writes = ["INSERT", "TABLE", "SHOP.PUBLIC.ORDERS"];
    for (grantee, grant, named) in [
        ("ROLE READER", writes, "ROLE READER has INSERT"),
        (
            "ROLE PUBLIC",
            ["CREATE TABLE", "SCHEMA", "SHOP.PUBLIC"],
            "CREATE TABLE",
        ),
        (
            "ROLE READER",
            ["EXECUTE MANAGED TASK", "ACCOUNT", "XY123"],
            "EXECUTE MANAGED TASK",
        ),
        (
            "ROLE PUBLIC",
            ["MANAGE GRANTS", "ACCOUNT", "XY123"],
            "GRANTS",
        ),
        (
            "ROLE PUBLIC",
            ["CREATE DATABASE", "ACCOUNT", "XY123"],
            "CREATE",
        ),
        ("ROLE READER", ["MODIFY", "WAREHOUSE", "SMALL"], "MODIFY"),
        (
            "ROLE READER",
            ["OPERATE", "TASK", "SHOP.PUBLIC.LOAD"],
            "OPERATE",
        ),
        (
            "ROLE READER",
            ["DELETE", "ICEBERG_TABLE", "SHOP.PUBLIC.T"],
            "DELETE",
        ),
        (
            "USER BOT",
            ["OWNERSHIP", "TABLE", "SHOP.PUBLIC.ORDERS"],
            "OWNERSHIP",
        ),
        (
            "USER BOT",
            ["USAGE", "ROLE", "LOADER"],
            "ROLE LOADER has INSERT",
        ),
        (
            "ROLE READER",
            ["USAGE", "DATABASE_ROLE", "SHOP.LOADER"],
            "SHOP.LOADER has INSERT",
        ),
    ] {
        let (workspace, snowflake) = shop("").await;
        {
            let grants = &mut snowflake.account().grants;
            grants.insert("ROLE LOADER", vec![["USAGE", "ROLE", "READER"], writes]);
            grants.insert("DATABASE ROLE SHOP.LOADER", vec![writes]);
            grants.get_mut(grantee).unwrap().push(grant);
        }
        let ran = workspace.run(&["ask", "--yes", "--sql", COUNT]).await;
        ran.fails_with(&["this login can write", named]);
        assert_eq!(snowflake.billed(), 0);
    }
}

#[tokio::test]
async fn doctor_names_a_grant_that_it_does_not_know_and_runs_a_query() {
    let (workspace, snowflake) = shop("").await;
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["3 tables", "cannot write"],
    );
    let novel = ["MANAGE SNOWMEN", "ACCOUNT", "XY123"];
    let add = |grants: &mut Vec<_>| grants.push(novel);
    snowflake
        .account()
        .grants
        .entry("ROLE PUBLIC")
        .and_modify(add);
    let doctor = workspace.run(&["doctor"]).await;
    assert_eq!(doctor.code, 0, "{doctor:?}");
    assert_has(&doctor.out, &["ROLE PUBLIC has MANAGE SNOWMEN on ACCOUNT"]);
    assert_lacks(&doctor.out, &["cannot write", "ARTIFACTS"]);

    snowflake.account().error = Some("No active warehouse selected in the current session.");
    let doctor = workspace.run(&["doctor"]).await;
    assert_eq!(doctor.code, 1, "{doctor:?}");
    assert_has(&doctor.out, &["SELECT 1 has failed", "No active warehouse"]);
}

#[tokio::test]
async fn every_value_is_spelt_as_its_type_means() {
    let (workspace, snowflake) = shop("").await;
    let cases = [
        (
            "fixed",
            "12345678901234567890123456.10",
            "12345678901234567890123456.10",
        ),
        ("boolean", "true", "true"),
        ("text", "null", "null"),
        ("date", "19782", "2024-02-29"),
        ("date", "-1", "1969-12-31"),
        ("time", "82919.000000001", "23:01:59.000000001"),
        (
            "timestamp_ntz",
            "1700000000.123456789",
            "2023-11-14 22:13:20.123456789",
        ),
        ("timestamp_ntz", "-0.500000000", "1969-12-31 23:59:59.5"),
        (
            "timestamp_ntz",
            "253402300799.000000000",
            "9999-12-31 23:59:59",
        ),
        (
            "timestamp_ltz",
            "1700000000.000000000",
            "2023-11-14 14:13:20-08:00",
        ),
        (
            "timestamp_tz",
            "1700000000.000000000 1785",
            "2023-11-15 03:58:20+05:45",
        ),
    ];
    snowflake.account().columns = cases.map(|(kind, ..)| ("A", kind)).into();
    snowflake.account().rows = vec![
        json!(cases.map(|(_, sent, _)| sent)),
        json!(cases.map(|_| ())),
    ];
    let expected = json!([cases.map(|(.., spelt)| spelt), cases.map(|_| ())]);
    assert_eq!(workspace.ask_sql(COUNT).await["rows"], expected);
}

#[tokio::test]
async fn partitions_are_read_to_the_cap_and_a_missing_one_is_no_result() {
    let (workspace, snowflake) = shop("max_rows = 10").await;
    let mut answers = Vec::new();
    for (rows, loses_last_partition) in [(0, false), (10, false), (50, false), (10, true)] {
        snowflake.account().rows = (0..rows).map(|n| json!([n.to_string()])).collect();
        snowflake.account().loses_last_partition = loses_last_partition;
        let answer = workspace.ask_sql("SELECT id FROM orders").await;
        answers.push(json!([
            answer["status"],
            items(&answer["rows"]).len(),
            answer["truncated"]
        ]));
    }
    let expected = json!([
        ["answered", 0, false],
        ["answered", 10, false],
        ["answered", 10, true],
        ["failed", 0, false]
    ]);
    assert_eq!(json!(answers), expected);
}

#[tokio::test]
async fn a_query_is_billed_once_through_lost_replies_and_a_crash() {
    let snowflake = Snowflake::start().await;
    let mut team = team(&snowflake).await;
    let card = team.card_for(COUNT).await;
    snowflake.account().faults = vec![429, 503];
    snowflake.account().is_slow = true;
    team.click(Who::Bo, &card, "Approve").await;
    team.with_button(&card.thread, "Cancel").await;
    team.kill().await;
    team.alter_store("UPDATE countersign_threads SET lease_until_ms = 0");
    snowflake.account().is_slow = false;
    team.serve().await;
    team.sees(&card.thread, "Receipt").await;
    assert_eq!(
        (snowflake.billed(), snowflake.account().faults.len()),
        (1, 0)
    );
    team.finish().await;
}

#[tokio::test]
async fn a_timeout_and_cancel_stop_the_statement() {
    let is_cancelled =
        |snowflake: &Snowflake| snowflake.account().statements.last().unwrap().is_cancelled;
    let (workspace, snowflake) = shop("timeout = \"1s\"").await;
    snowflake.account().is_slow = true;
    assert_has(
        &workspace.value_of(COUNT).await,
        &["ran past the limit of 1s"],
    );
    assert!(is_cancelled(&snowflake));

    let mut team = team(&snowflake).await;
    let card = team.card_for(COUNT).await;
    team.click(Who::Bo, &card, "Approve").await;
    team.click(
        Who::Ada,
        &team.with_button(&card.thread, "Cancel").await,
        "Cancel",
    )
    .await;
    until("the statement to be cancelled", async || {
        is_cancelled(&snowflake).then_some(())
    })
    .await;
    assert_eq!(snowflake.billed(), 2);
    team.finish().await;
}

#[tokio::test]
async fn before_approval_only_an_error_of_compiling_is_shown() {
    let (workspace, snowflake) = shop("").await;
    snowflake.account().error = Some("Numeric value 'private-name' is not recognized");
    let shown = workspace.card_for(COUNT).await;
    assert_has(&shown, &["asks to run SQL"]);
    assert_lacks(&shown, &["private-name"]);
    snowflake.account().error = Some("SQL compilation error: invalid argument types");
    assert_has(
        &string(&workspace.ask_sql(COUNT).await["answer"]),
        &["invalid argument types"],
    );
    assert_eq!(snowflake.billed(), 0);
}

#[tokio::test]
async fn login_sql_grants_only_what_is_shown() {
    let (workspace, _snowflake) = shop("").await;
    let sql = workspace.run(&["login-sql"]).await.out;
    assert_has(
        &sql,
        &[
            "DEFAULT_SECONDARY_ROLES = ()",
            "\"PriceList\"",
            "masking policy",
        ],
    );
    assert_lacks(&sql, &["SALARIES"]);
}

#[tokio::test]
async fn analysts_sql_passes_and_the_escapes_are_refused() {
    let (workspace, _snowflake) = shop("").await;
    let guard = &schema(&workspace).await.guard;
    check(guard, EVERYWHERE);
    check(
        guard,
        r#"
        + SELECT st_distance(st_makepoint(id, total), to_geography('POINT(0 0)')), haversine(1, 2, 3, 4) FROM orders
        + SELECT id FROM orders QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY total DESC) = 1
        + SELECT iff(total > 5, 1, 0), dateadd(day, -7, current_date), datediff('day', placed_at, current_date()), div0(total, id) FROM shop.public.orders
        + SELECT listagg(status, ', ') WITHIN GROUP (ORDER BY status) FROM "ORDERS" WHERE status ILIKE ANY ('p%') GROUP BY ALL
        + SELECT p.attrs:color::string, f.value FROM "PriceList" p, LATERAL FLATTEN(input => p.attrs:tags) f
        + SELECT TOP 5 total * 2 AS twice, twice + 1 FROM orders
        + SELECT count(*) FILTER (WHERE status = 'paid') FROM orders
        - SELECT count(*) FILTER (WHERE email = 'a') FROM customers => email
        - SELECT "EMAIL" FROM customers => EMAIL
        - SELECT email:a FROM customers => email
        - SELECT $3 FROM customers => $3
        - SELECT c.$3 FROM customers c => $3
        - SELECT IDENTIFIER('email') FROM customers => IDENTIFIER
        - SELECT * FROM TABLE('salaries') => TABLE | table
        - SELECT * FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())) => RESULT_SCAN | result_scan | TABLE
        - SELECT * FROM @files => Variables
        - SELECT * FROM '@files' => stage
        - SELECT id FROM shop..salaries => two dots
        - SELECT id FROM orders AT(OFFSET => -60) => Earlier versions
        - SELECT object_construct(*) FROM customers => star
        - SELECT hash(c.*) FROM customers c => Whole rows
        - SELECT * ILIKE 'em%' FROM customers => pattern
        - SELECT SYSTEM$CANCEL_ALL_QUERIES(1) => SYSTEM$ | system$
        - SELECT get_ddl('table', 'customers') => get_ddl
        - SELECT s.nextval => NEXTVAL
        - SELECT 1 ->> DROP TABLE orders => further statement"#,
    );
}

#[tokio::test]
async fn a_command_can_supply_the_token() {
    let (workspace, _snowflake) = shop(super::passwords::COMMAND).await;
    workspace.write("password", "expired");
    let ran = workspace.run(&["ask", "--sql", COUNT]).await;
    ran.fails_with(&["Snowflake refused"]);
    workspace.write(".env", "");
    workspace.write("password", TOKEN);
    assert_eq!(workspace.ask_sql(COUNT).await["status"], "answered");
}

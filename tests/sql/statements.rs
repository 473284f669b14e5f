//! What code states of a query, on the cases of `tests/cases/statements.toml`.

use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::{RowKind, Summary};
use countersign::internals::warehouse::Schema;
use regex::Regex;
use serde::Deserialize;

use crate::support::analytic::Analytic;
use crate::support::assert_has;
use crate::support::servers::{Engine, Scratch, cases, connect, required};
use crate::support::workspace::Workspace;

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    id: String,
    engine: Dialect,
    setup: String,
    #[serde(default)]
    keys: String,
    knowledge: Option<String>,
    sql: Option<String>,
    question: Option<String>,
    #[serde(default)]
    replies: Vec<String>,
    #[serde(default)]
    wording: String,
    approve: Option<bool>,
    shows: Option<String>,
    never: Option<String>,
    told: Option<String>,
}

/// What is wrong with the outcome, if anything is.
async fn fault_in(case: &Case) -> Option<String> {
    let workspace = Workspace::new("").await;
    let knowledge = case.knowledge.as_ref().map_or("", |knowledge| {
        workspace.write("team.toml", knowledge);
        "knowledge = 'team.toml'"
    });
    let engine = [Engine::Sqlite, Engine::Postgres]
        .into_iter()
        .find(|own| own.dialect() == case.engine);
    let url = match engine {
        Some(engine) => {
            let shop = Scratch::new(engine, &workspace).await;
            shop.execute(&case.setup).await;
            shop.url
        }
        None => {
            let shop = Analytic::new(case.engine, &workspace).await;
            shop.execute(&case.setup).await;
            shop.url
        }
    };
    workspace.use_database(&url, &format!("{}\n{knowledge}", case.keys));
    let mut arguments = vec!["ask"];
    arguments.extend((case.approve != Some(false)).then_some("--yes"));
    arguments.extend(case.sql.iter().flat_map(|sql| ["--sql", sql]));
    arguments.extend(case.question.as_deref());
    for reply in &case.replies {
        workspace.model.answers(reply, &case.wording);
    }
    let ran = workspace.run(&arguments).await;
    let said = ran.out + &ran.err;
    let is_in = |pattern: &Option<String>, text: &str| {
        Some(Regex::new(pattern.as_ref()?).unwrap().is_match(text))
    };
    let last_line = if case.approve == Some(false) {
        "Run it?"
    } else {
        "Receipt"
    };
    let is_right = is_in(&case.shows, &said).unwrap_or(said.contains(last_line))
        && is_in(&case.never, &said) != Some(true)
        && is_in(&case.told, &workspace.model.heard()) != Some(false);
    (!is_right).then(|| format!("{}\n{said}", case.id))
}

async fn check_cases(dialect: Dialect) {
    let all: Cases =
        toml::from_str(&std::fs::read_to_string(cases("statements.toml")).unwrap()).unwrap();
    let own = Vec::from_iter(all.case.iter().filter(|case| case.engine == dialect));
    let mut faults = Vec::new();
    for case in &own {
        faults.extend(fault_in(case).await);
    }
    assert!(
        !own.is_empty() && faults.is_empty(),
        "{}",
        faults.join("\n\n")
    );
}

#[tokio::test]
async fn every_statement_is_true_on_sqlite() {
    check_cases(Dialect::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn every_statement_is_true_on_postgres() {
    check_cases(Dialect::Postgres).await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn every_statement_is_true_on_duckdb() {
    check_cases(Dialect::Duckdb).await;
}

#[tokio::test]
#[ignore = "needs ClickHouse; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn every_statement_is_true_on_clickhouse() {
    check_cases(Dialect::Clickhouse).await;
}

#[tokio::test]
async fn a_long_chain_of_terms_does_not_overflow_the_stack() {
    let workspace = Workspace::new("").await;
    workspace.use_database("sample", "");
    let chain = |term: &str, glue: &str, length| vec![term; length].join(glue);
    let chains = [
        format!("SELECT {}", chain("1", "+", 4900)),
        format!("SELECT {} FROM users", chain("1", "+", 14_000)),
        format!("SELECT sum({}) FROM users", chain("age", "*", 7000)),
        format!("SELECT id FROM users WHERE {}", chain("id=1", " OR ", 3500)),
        chain("SELECT 1", " UNION ", 1900),
    ];
    // SQLite itself rejects so deep an expression, so only `guard` gets as far as explaining it.
    for verdict in workspace
        .judge(chains.iter().map(String::as_str), ["--database", "shop"])
        .await
    {
        assert_eq!(verdict["allowed"], true, "{:.200}", verdict.to_string());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_long_chain_of_terms_gets_its_answer() {
    let (workspace, _shop) =
        crate::agent::prompts::database(Engine::Postgres, "CREATE TABLE t AS SELECT 1 AS n", "")
            .await;
    let sql = format!("SELECT {} FROM t", vec!["n"; 2000].join("+"));
    assert_eq!(workspace.value_of(&sql).await, "2000");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn the_audit_finds_a_read_through_a_view_or_a_partition() {
    let script = "CREATE TABLE pay (region text, amount int, note text) PARTITION BY LIST (region);
        CREATE TABLE pay_rest PARTITION OF pay DEFAULT; CREATE TABLE other (n int);
        CREATE SCHEMA raw; CREATE TABLE raw.leavers (n int); CREATE VIEW gone AS SELECT * FROM raw.leavers;
        CREATE VIEW under AS SELECT amount FROM pay; CREATE VIEW above AS SELECT * FROM under";
    let (workspace, _shop) = crate::agent::prompts::database(Engine::Postgres, script, "").await;
    for sql in [
        "SELECT * FROM above",
        "SELECT region FROM pay_rest",
        "SELECT n FROM other",
    ] {
        workspace.ask_sql(sql).await;
    }
    let listed = workspace.run(&["audit", "--table", "pay"]).await.out;
    assert_has(&listed, &["above, pay, under", "pay, pay_rest"]);
    assert!(!listed.contains("other"), "{listed}");
    let runs = workspace.audited("run_started").await;
    let mut reads = Vec::from_iter(
        runs.iter()
            .map(|run| run["detail"]["reads"]["pay"].to_string()),
    );
    reads.sort();
    assert_eq!(reads, [r#"["amount"]"#, r#"["region"]"#, "null"]);
    workspace.ask_sql("SELECT n FROM gone").await;
    assert_has(
        &workspace.run(&["audit", "--table", "leavers"]).await.out,
        &["gone, leavers"],
    );
}

/// Each of these functions that the guard allows, and that `judge` is not content with.
fn misread(
    schema: &Schema,
    names: &[String],
    sql: &str,
    judge: fn(&Summary) -> bool,
) -> Vec<String> {
    let mut allowed = 0;
    let mut misread = Vec::new();
    for name in names {
        if let Ok(checked) = schema.guard.check(&sql.replace("{f}", name)) {
            let explained = schema.guard.explain(checked, &schema.visible);
            misread.extend(
                (!judge(explained.facts().summary.as_ref().unwrap())).then(|| name.clone()),
            );
            allowed += 1;
        }
    }
    assert!(allowed > 10, "{allowed} of {names:?}");
    misread
}

fn folds_rows(summary: &Summary) -> bool {
    matches!(summary.returns, RowKind::Totals | RowKind::Lists)
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn postgres_says_which_functions_fold_rows_or_make_them() {
    let (workspace, _shop) =
        crate::agent::prompts::database(Engine::Postgres, "CREATE TABLE t (n int)", "").await;
    let schema = crate::sql::guard::schema(&workspace).await;
    let mut server = connect(&required("COUNTERSIGN_TEST_POSTGRES")).await;
    let mut names = async |sql: &'static str| -> Vec<String> {
        sqlx::query_scalar(sql)
            .fetch_all(&mut server)
            .await
            .unwrap()
    };
    let aggregates = names("SELECT proname::text FROM pg_proc JOIN pg_aggregate ON aggfnoid = oid WHERE aggkind <> 'h'").await;
    assert_eq!(
        misread(&schema, &aggregates, "SELECT {f}(n) FROM t", folds_rows),
        [""; 0]
    );
    let sets = names("SELECT proname::text FROM pg_proc WHERE proretset").await;
    let sql = "SELECT {f}(n) FROM (SELECT n FROM t LIMIT 3) few";
    assert_eq!(
        misread(&schema, &sets, sql, |summary| summary.most_rows.is_none()),
        [""; 0]
    );
}

crate::on_each_analytic_engine!(the_engine_says_which_functions_fold_rows);
async fn the_engine_says_which_functions_fold_rows(dialect: Dialect) {
    let (workspace, shop) = crate::warehouse::analytic::guarded_shop(dialect).await;
    let listing = match dialect {
        Dialect::Duckdb => "SELECT function_name, function_type FROM duckdb_functions()",
        Dialect::Clickhouse => "SELECT name, 'aggregate' FROM system.functions WHERE is_aggregate",
        _ => "SHOW FUNCTIONS",
    };
    let mut names = Vec::new();
    for row in shop.run(listing).await.unwrap() {
        let mut words = regex::regex!(r"\w+")
            .find_iter(&row)
            .map(|word| word.as_str());
        let name = words.next().unwrap_or_default().to_lowercase();
        names.extend(words.any(|word| word == "aggregate").then_some(name));
    }
    // ClickHouse counts its window functions among its aggregates.
    let windows = regex::regex!("rank$|_value$|^(row_number|ntile|cume_dist|lag|lead)");
    names.retain(|name| !windows.is_match(name));
    let schema = crate::sql::guard::schema(&workspace).await;
    assert_eq!(
        misread(&schema, &names, "SELECT {f}(total) FROM orders", folds_rows),
        [""; 0]
    );
}

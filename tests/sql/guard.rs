//! The guard: shared cases through the binary on real catalogs, and small cases as data.

use std::sync::Arc;

use countersign::internals::config::Config;
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::{Guard, MAX_NESTING, MAX_SQL_CHARS};
use countersign::internals::warehouse::{Database, Schema};
use serde_json::json;

use crate::on_each_engine;
use crate::support::servers::{Engine, Scratch, cases, json_lines};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, items, string};

pub async fn schema(workspace: &Workspace) -> Arc<Schema> {
    Database::open(
        "shop",
        &Config::load(Some(&workspace.path("bot.toml"))).unwrap(),
        None,
    )
    .await
    .unwrap()
    .schema()
    .await
    .unwrap()
}

async fn guarded_shop(engine: Engine, script: &str) -> (Workspace, Scratch) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    if !script.is_empty() {
        shop.execute(script).await;
    }
    workspace.configure(&shop.guarded_config());
    (workspace, shop)
}

/// Each line is `+ SQL`, which must pass and pass again unchanged, or `- SQL => reason`, whose
/// refusal must hold that text. Where engines differ, a ` | ` stands between their reasons.
#[track_caller]
pub fn check(guard: &Guard, cases: &str) {
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        if let Some(sql) = case.strip_prefix("+ ") {
            match guard.check(sql) {
                Ok(checked) => {
                    assert_eq!(guard.check(checked.text()).unwrap().text(), checked.text())
                }
                Err(refusal) => wrong.push(format!("{case}\n    got: {refusal}")),
            }
            continue;
        }
        let parts = case
            .strip_prefix("- ")
            .and_then(|case| case.rsplit_once(" => "));
        let (sql, reasons) = parts.unwrap_or_else(|| panic!("a malformed case: {case}"));
        match guard.check(sql).map_err(|refusal| refusal.to_string()) {
            Err(refusal) if reasons.split(" | ").any(|reason| refusal.contains(reason)) => {}
            verdict => wrong.push(format!("{case}\n    got: {:?}", verdict.map(drop))),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn is_as_expected(case: &serde_json::Value, verdict: &serde_json::Value) -> bool {
    if case["expect"] == "allow" {
        return verdict["allowed"] == true;
    }
    verdict["allowed"] == false
        && string(&verdict["reason"]).contains(case["reason"].as_str().unwrap())
}

pub async fn check_shared_cases(
    workspace: &Workspace,
    dialect: &str,
    localize: impl Fn(&str) -> String,
) -> Vec<(serde_json::Value, String)> {
    let cases: Vec<_> = json_lines(cases("guard.jsonl"))
        .into_iter()
        .filter(|case| case["dialect"] == dialect)
        .collect();
    let statements: Vec<String> = cases
        .iter()
        .map(|case| localize(&string(&case["sql"])))
        .collect();
    let verdicts = workspace
        .judge(
            statements.iter().map(String::as_str),
            ["--database", "shop"],
        )
        .await;
    let wrong: Vec<String> = cases
        .iter()
        .zip(&verdicts)
        .filter(|(case, verdict)| !is_as_expected(case, verdict))
        .map(|(case, verdict)| format!("{}: {verdict}", case["sql"]))
        .collect();
    assert!(
        !cases.is_empty() && wrong.is_empty(),
        "{}",
        wrong.join("\n")
    );
    cases
        .into_iter()
        .zip(statements)
        .filter(|(case, _)| case["expect"] == "allow")
        .collect()
}

on_each_engine!(the_shared_cases_hold_and_keep_their_meaning);
async fn the_shared_cases_hold_and_keep_their_meaning(engine: Engine) {
    let (workspace, shop) = guarded_shop(engine, "").await;
    workspace.configure(&(shop.guarded_config() + "max_rows = 100"));
    for (case, sql) in
        check_shared_cases(&workspace, &engine.name(), |sql| shop.localize(sql)).await
    {
        let answer = workspace.ask_sql(&sql).await;
        let rows = case["rows"].as_u64().unwrap() as usize;
        assert_eq!(
            (
                &answer["status"],
                items(&answer["rows"]).len(),
                &answer["truncated"]
            ),
            (&json!("answered"), rows.min(100), &json!(rows > 100)),
            "{answer}"
        );
    }
}

on_each_engine!(names_are_resolved_as_the_engine_resolves_them);
async fn names_are_resolved_as_the_engine_resolves_them(engine: Engine) {
    let (workspace, _shop) = guarded_shop(
        engine,
        "CREATE TABLE tickets (id INTEGER, email VARCHAR(50))",
    )
    .await;
    let guard = &schema(&workspace).await.guard;
    check(
        guard,
        "
        + SELECT name FROM customers WHERE id IN (SELECT id FROM tickets WHERE email = 'a')
        + SELECT t.email FROM customers c JOIN tickets t ON t.id = c.id ORDER BY t.email
        + SELECT name AS email FROM customers ORDER BY email
        + SELECT id FROM customers NATURAL JOIN orders
        + SELECT status AS s, count(*) AS n FROM orders GROUP BY s ORDER BY n + 1
        + WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i \
            FROM n
        + SELECT id FROM orders UNION SELECT id FROM customers ORDER BY id
        - SELECT name AS email FROM customers WHERE email = 'a' => no column email
        - SELECT name AS email FROM customers GROUP BY email => no column email
        - SELECT name AS email FROM customers ORDER BY lower(email) => no column email
        - SELECT id FROM customers JOIN tickets USING (email) => no column email
        - SELECT 1 FROM tickets NATURAL JOIN customers => NATURAL JOIN could compare
        - SELECT (SELECT 1 FROM tickets HAVING email = 'a') FROM customers => no column email
        - SELECT (SELECT c.email FROM orders c) FROM customers c => no column c.email
        - SELECT (SELECT 1 FROM orders a JOIN orders b ON email = 'a', tickets) FROM customers \
            => no column email
        - SELECT count(*) OVER w FROM customers WINDOW w AS (PARTITION BY email) => no column email
        - SELECT 1 FROM orders LIMIT (SELECT max(amount) FROM salaries) => no table salaries
        - (SELECT name FROM customers) ORDER BY email => An ORDER BY outside brackets may name
        - SELECT count(c.*) FROM customers c => Whole rows of c
        - SELECT x FROM (SELECT * FROM customers) t => Whole rows of customers
        - WITH RECURSIVE a AS (SELECT * FROM b), b AS (SELECT 1) SELECT 1 FROM a \
            => The CTE b is used before it
        + WITH top AS (SELECT id FROM orders) SELECT top.id, sample.id FROM top \
            JOIN orders sample ON sample.id = top.id
        - SELECT nope FROM orders => no column nope
        - SELECT ? => The placeholder ? has no value | cannot be read as
    ",
    );
    check(
        guard,
        match engine {
            Engine::Sqlite => {
                "
            + SELECT rowid, sqrt(total) FROM orders
            + WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i FROM n
            + SELECT o.id FROM orders o UNION SELECT c.id FROM customers c ORDER BY o.id
            + WITH t AS MATERIALIZED (SELECT id FROM orders WHERE status NOT GLOB 'p*' \
                AND total ISNULL) SELECT id FROM t
            - SELECT id FROM customers WHERE email ISNULL => no column email
            - SELECT rowid FROM customers => no column rowid
            - SELECT value FROM json_each(email), customers => no column email
            - WITH t AS (SELECT email) SELECT (SELECT * FROM t) FROM customers => no column email
            - SELECT (WITH t AS (SELECT email) SELECT (SELECT * FROM t) FROM customers) \
                FROM tickets => no column email
            - SELECT name FROM customers NATURAL JOIN (SELECT ('a') COLLATE nocase) => NATURAL \
                JOIN could compare
            - SELECT name FROM customers WHERE name = \"email\" => no column \"email\"
            - SELECT \"nmae\" FROM customers, json_each('[]') => no column \"nmae\"
        "
            }
            Engine::Postgres => {
                "
            + SELECT count FROM (SELECT count(*) FROM orders) t
            + SELECT e.key, (e).value FROM \"PriceList\", jsonb_each(attrs) e
            + SELECT make_interval(days => id), orders FROM orders
            + SELECT DISTINCT ON (status) status, total FROM orders ORDER BY status, total
            + SELECT c.name FROM customers c WHERE id BETWEEN SYMMETRIC 3 AND 1
            - SELECT c.row_to_json FROM customers c => no column c.row_to_json
            - SELECT j.row_to_json FROM (customers c CROSS JOIN generate_series(1, 1) g) j \
                => no column j.row_to_json
            - SELECT (SELECT a FROM to_jsonb(c.to_jsonb) a, generate_series(1, 1) c) \
                FROM customers c => no column c.to_jsonb
            - SELECT (SELECT interval FROM salaries LIMIT 1) \
                FROM (SELECT 1 AS i) x, generate_series(1, 1) g => reads FROM as a keyword
            - SELECT t.a FROM jsonb_to_record('{}') AS t(a salaries) \
                => A cast to salaries is not allowed
            - SELECT ('note.txt').pg_read_file => pg_read_file is not a field of a
            - SELECT f.pg_read_file FROM unnest(ARRAY['note.txt']) f => no column f.pg_read_file
            - SELECT n.close_order FROM generate_series(1, 1) n => no column n.close_order
            - SELECT DISTINCT ON (email) name FROM customers => no column email
            - SELECT (c).email FROM customers c => Whole rows of c
            - SELECT j FROM (customers JOIN orders USING (id)) j => Whole rows of j
            - SELECT (SELECT email FROM (SELECT 1 AS \"Email\") t) FROM customers => no column email
            - SELECT 'salaries'::regclass => A cast to REGCLASS is not allowed
            - SELECT (NULL::customers).* => cannot be read as
            - SELECT current_setting('data_directory') => function current_setting is not a harmless
            - SELECT id FROM pricelist => no table pricelist
        "
            }
            Engine::Mysql => {
                "
            + SELECT TIMESTAMPDIFF(DAY, placed_at, NOW()), 1--1 FROM orders
            + SELECT 1 FROM DUAL
            + SELECT status, sum(total) AS s FROM orders GROUP BY status WITH ROLLUP HAVING s > 1
            + SELECT id MOD 2, !id, EXTRACT(YEAR_MONTH FROM placed_at), utc_date, CAST(id AS CHAR \
                CHARSET utf8mb4) FROM orders
            - SELECT 1e1from salaries => A number runs into the word `from`
            - SELECT 1 MOD email FROM customers => no column email
            - SELECT sql_cache email FROM customers, (SELECT 1 AS `sql_cache`) x \
                => reads sql_cache as a keyword
            - SELECT (SELECT unique * FROM salaries) FROM (SELECT 1 AS `unique`, 1 AS `FROM`) x \
                => reads unique as a keyword
            - SELECT EMAIL FROM customers => no column EMAIL
            - WITH Salaries AS (SELECT 1 AS amount) SELECT amount FROM salaries \
                => salaries could mean the CTE Salaries or
            - SELECT id FROM customers WHERE MATCH (email) AGAINST ('a') => no column email
            - SELECT /*+ MAX_EXECUTION_TIME(0) */ 1 => MySQL executes comments that start with /*!
            - SELECT /*M! email, */ id FROM customers => MySQL executes comments that start with /*!
            - SELECT @@datadir => Variables and temporary tables such as @@datadir
        "
            }
        },
    );
}

on_each_engine!(views_and_generated_columns_are_no_way_round);
async fn views_and_generated_columns_are_no_way_round(engine: Engine) {
    let script = "
        CREATE VIEW pay AS SELECT amount FROM salaries; CREATE VIEW pay_again AS \
            SELECT amount AS a FROM pay;
        CREATE VIEW contacts AS SELECT name, email AS address FROM customers; \
            CREATE VIEW everything AS SELECT * FROM customers;
        CREATE VIEW names AS SELECT c.id, upper(c.name) AS name FROM customers c JOIN orders o \
            ON o.customer_id = c.id WHERE o.status = 'paid';
        CREATE VIEW names_again AS SELECT name FROM names; CREATE VIEW headcount AS \
            SELECT count(*) AS n FROM salaries;
        CREATE TABLE leads (id INTEGER, email VARCHAR(50), folded VARCHAR(50) GENERATED ALWAYS AS \
            (lower(email)) STORED,
                            twice INTEGER GENERATED ALWAYS AS (id * 2) STORED)";
    let (workspace, shop) = guarded_shop(engine, script).await;
    workspace.configure(
        &(shop.config()
            + "hidden_tables = [\"Salaries\"]\nhidden_columns = [\"*.email\"]\n\
                allowed_views = [\"headcount\"]"),
    );
    check(
        &schema(&workspace).await.guard,
        "
        + SELECT * FROM names_again
        + SELECT n FROM headcount
        + SELECT twice FROM leads
        - SELECT folded FROM leads => no column folded
        - SELECT * FROM pay => no table pay
        - SELECT a FROM pay_again => no table pay_again
        - SELECT address FROM contacts => no table contacts
        - SELECT email FROM everything => no table everything
    ",
    );
    workspace.ask("What is there?").await;
    assert_has(
        &workspace.model.asked()[0].all(),
        &["names_again", "headcount"],
    );
    assert_lacks(
        &workspace.model.asked()[0].all(),
        &[
            "salaries", "email", "amount", "contacts", "folded", "private",
        ],
    );

    workspace.configure(&(shop.config() + "hidden_columns = [\"customers.emial\"]"));
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["customers.emial", "hidden_columns", "matches nothing"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn partitions_and_user_functions_follow_the_policy() {
    let script = "
        CREATE TABLE events (id int, secret text) PARTITION BY RANGE (id); \
            CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (9);
        CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql AS 'SELECT max(amount) \
            FROM salaries'; CREATE VIEW best AS SELECT top_pay()";
    let (workspace, shop) = guarded_shop(Engine::Postgres, script).await;
    workspace.configure(
        &(shop.config() + "hidden_columns = [\"events.secret\"]\nfunctions = [\"close_order\"]"),
    );
    let cases = "
        + SELECT id FROM events_1
        + SELECT close_order(1), pg_catalog.lower('A')
        - SELECT secret FROM events_1 => no column secret
        - SELECT lower(1) => lower is a user-defined function here
        - SELECT * FROM best => no table best";
    check(&schema(&workspace).await.guard, cases);
    assert_has(
        &string(&workspace.ask_sql("SELECT close_order(1)").await["answer"]),
        &["read-only transaction"],
    );
}

#[tokio::test]
async fn a_full_text_index_is_as_hidden_as_its_table() {
    let script = "CREATE VIRTUAL TABLE staff USING fts5(employee, content=salaries); \
        CREATE VIRTUAL TABLE notes USING fts5(body);
        CREATE VIEW mail AS SELECT id, email AS text FROM customers; \
            CREATE VIRTUAL TABLE found USING fts5(text, content=mail, content_rowid=id);
        CREATE VIRTUAL TABLE words USING fts5vocab(found, row); INSERT INTO notes VALUES ('red \
            fox')";
    let (workspace, shop) = guarded_shop(Engine::Sqlite, script).await;
    check(
        &schema(&workspace).await.guard,
        "- SELECT term FROM words => no table words\n- SELECT employee FROM staff \
         => no table staff\n- SELECT c0 FROM notes_content => no table notes_content",
    );
    workspace.configure(&(shop.config() + "hidden_columns = [\"salaries.employee\"]"));
    check(
        &schema(&workspace).await.guard,
        "- SELECT count(*) FROM staff => no table staff",
    );
    let answer = workspace
        .ask_sql("SELECT body FROM notes WHERE notes MATCH 'fox' ORDER BY rank")
        .await;
    assert_eq!(answer["rows"], json!([["red fox"]]), "{answer}");
}

#[tokio::test]
async fn a_double_quoted_word_is_a_string_only_beside_a_column() {
    let (workspace, _shop) = guarded_shop(Engine::Sqlite, "").await;
    let guard = &schema(&workspace).await.guard;
    for (written, shown) in [
        (r#"status = "paid""#, "status = 'paid'"),
        (r#""it's" <> lower(status)"#, "'it''s' <> lower(status)"),
        (r#"status IN ("a", "b")"#, "status IN ('a', 'b')"),
        (r#"status NOT LIKE "%a%""#, "status NOT LIKE '%a%'"),
        (
            r#"status BETWEEN "a" AND "b""#,
            "status BETWEEN 'a' AND 'b'",
        ),
        (r#""status" = "total""#, r#""status" = "total""#),
    ] {
        assert_has(
            guard
                .check(&format!("SELECT id FROM orders WHERE {written}"))
                .unwrap()
                .text(),
            &[shown],
        );
    }
    let refused = r#"
        - SELECT "stauts" FROM orders => no column "stauts"
        - SELECT id FROM orders WHERE "stauts" = 'paid' => no column "stauts"
        - SELECT id FROM orders WHERE "stauts" = "paid" => no column "stauts"
        - SELECT count("stauts") FROM orders => no column "stauts"
        - SELECT id FROM orders ORDER BY "totl" => no column "totl""#;
    check(guard, refused);
}

#[test]
fn the_clamp_takes_each_dialects_form() {
    use Dialect::*;
    for (dialect, sql, clamped) in [
        (
            Sqlite,
            "SELECT a FROM t -- all",
            "SELECT a FROM t LIMIT 101",
        ),
        (
            Sqlite,
            "SELECT a FROM t LIMIT -1 OFFSET 500",
            "SELECT a FROM t LIMIT 101 OFFSET 500",
        ),
        (
            Sqlite,
            "SELECT a FROM (SELECT a FROM t LIMIT 500) LIMIT 5",
            "SELECT a FROM ( SELECT a FROM t LIMIT 500 ) LIMIT 5",
        ),
        (Sqlite, "VALUES (1)", "VALUES (1)"),
        (
            Mysql,
            "SELECT a FROM t LIMIT 500, 18446744073709551615",
            "SELECT a FROM t LIMIT 500, 101",
        ),
        (
            Postgres,
            "SELECT a FROM t LIMIT ALL OFFSET 2",
            "SELECT a FROM t LIMIT 101 OFFSET 2",
        ),
        (
            Postgres,
            "SELECT a FROM t OFFSET 500 LIMIT NULL",
            "SELECT a FROM t OFFSET 500 LIMIT 101",
        ),
        (
            Postgres,
            "SELECT a FROM t ORDER BY 1 FETCH FIRST 500 ROWS WITH TIES",
            "SELECT a FROM t ORDER BY 1 FETCH FIRST 101 ROWS WITH TIES",
        ),
        (
            Postgres,
            "(SELECT a FROM t LIMIT 500) ORDER BY 1",
            "( SELECT a FROM t LIMIT 500 ) ORDER BY 1",
        ),
        (Postgres, "SELECT count(*) FROM t", "SELECT count(*) FROM t"),
        (
            Postgres,
            "SELECT round(sum(a) / 2), max(a), 'all' FROM t",
            "SELECT round(sum(a) / 2), max(a), 'all' FROM t",
        ),
        (
            Postgres,
            "SELECT (SELECT max(a) FROM t)",
            "SELECT ( SELECT max(a) FROM t )",
        ),
        (
            Postgres,
            "SELECT (SELECT max(a) FROM t) FROM t",
            "SELECT ( SELECT max(a) FROM t ) FROM t LIMIT 101",
        ),
        (
            Sqlite,
            "SELECT max(a, b) FROM t",
            "SELECT max(a, b) FROM t LIMIT 101",
        ),
        (
            Postgres,
            "SELECT count(*) OVER () FROM t",
            "SELECT count(*) OVER () FROM t LIMIT 101",
        ),
        (
            Tsql,
            "WITH c AS (SELECT a FROM t) SELECT DISTINCT[a] FROM c",
            "WITH c AS ( SELECT a FROM t ) SELECT DISTINCT TOP 101 [a] FROM c",
        ),
        (
            Tsql,
            "SELECT TOP (500) a FROM t",
            "SELECT TOP (101) a FROM t",
        ),
        (
            Tsql,
            "SELECT TOP 500 a FROM t UNION SELECT 1",
            "SELECT TOP 500 a FROM t UNION SELECT 1",
        ),
        (
            Tsql,
            "SELECT a FROM t ORDER BY a OFFSET 5 ROWS",
            "SELECT a FROM t ORDER BY a OFFSET 5 ROWS FETCH NEXT 101 ROWS ONLY",
        ),
        (
            Bigquery,
            "SELECT a FROM `p.d.t` LIMIT 500",
            "SELECT a FROM `p.d.t` LIMIT 101",
        ),
    ] {
        let checked = Guard::without_catalog(dialect, 100).check(sql).unwrap();
        assert_eq!(
            checked
                .text()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            clamped
        );
    }
}

#[test]
fn sql_is_laid_out_to_be_read_and_its_strings_are_untouched() {
    let sql = "with paid as (select customer_id, sum(total) as spent from orders where \
        status='it''s  \\' and placed_at between 1 and 2 and total is distinct from 0 group by 1) \
        select c.name, case when p.spent > 100 then 'big' else 'small' end as size from customers \
        c left join paid p on p.customer_id = c.id";
    let expected = "\
with paid as (
  select customer_id, sum(total) as spent
  from orders
  where status='it''s  \\'
    and placed_at between 1 and 2
    and total is distinct from 0
  group by 1
)
select c.name,
  case
    when p.spent > 100 then 'big'
    else 'small'
  end as size
from customers c
left join paid p on p.customer_id = c.id
LIMIT 10";
    assert_eq!(
        Guard::without_catalog(Dialect::Postgres, 9)
            .check(sql)
            .unwrap()
            .text(),
        expected
    );
}

#[test]
fn the_two_remote_dialects_refuse_their_own_dangers() {
    let tsql = "
        + SELECT TOP 5 DATEPART(yy, [a b]) FROM dbo.t WITH (NOLOCK)
        - SELECT 1 DROP TABLE t => cannot be read as
        - SELECT a FROM t SHUTDOWN => reads SHUTDOWN as a new
        - SELECT 1 COMMIT => reads COMMIT as a new
        - SELECT a FROM t (TABLOCKX) => function t is not a harmless
        - SELECT a FROM t HOLDLOCK => reads HOLDLOCK as a new
        - SELECT NEXT VALUE FOR s => cannot be read as
        - SELECT a FROM OPENROWSET('a', 'b', 'c') r => function openrowset is not a harmless
        - SELECT a FROM OPENQUERY(s, 'x') r => function openquery is not a harmless
        - SELECT a FROM server.db.dbo.t => Linked servers may not be read
        - SELECT @x = a FROM t => Variables and temporary tables such as @x
        - SELECT dbo.f(1) => function dbo.f is not a harmless";
    check(&Guard::without_catalog(Dialect::Tsql, 10), tsql);
    let bigquery = "
        + SELECT * EXCEPT (a), SAFE.PARSE_DATE('%F', r'\\d') FROM `p.d.events_*`, UNNEST(b) AS x
        + WITH __dbt__cte__paid AS (SELECT a FROM d.t) SELECT count(*) FROM __dbt__cte__paid
        + SELECT ST_LENGTH(ST_MAKELINE(a, b)), ST_CENTROID_AGG(a) FROM d.t GROUP BY 1
        - SELECT * FROM d.__TABLES__ => System catalogs
        - EXPORT DATA OPTIONS (uri = 'gs://a') AS SELECT 1 => Only a query (SELECT) may run here
        - SELECT * FROM EXTERNAL_QUERY('c', 'SELECT 1') => function external_query is not a harmless
        - BEGIN SELECT 1; END => Only one statement may run
        - SELECT * FROM `region-us`.INFORMATION_SCHEMA.JOBS \
            => System catalogs such as region-us.information_schema.jobs may not
        - SELECT * FROM ML.PREDICT(MODEL m, TABLE t) => cannot be read as
        - SELECT d.f(1) => function d.f is not a harmless";
    check(&Guard::without_catalog(Dialect::Bigquery, 10), bigquery);
}

/// Runs on a test thread's small stack. A parser that backtracks exponentially would hang here.
#[test]
fn deep_and_long_sql_is_refused_or_read_without_overflow() {
    for dialect in [
        Dialect::Sqlite,
        Dialect::Postgres,
        Dialect::Mysql,
        Dialect::Tsql,
        Dialect::Bigquery,
    ] {
        let guard = Guard::without_catalog(dialect, 10);
        let refusal = |sql: String| guard.check(&sql).unwrap_err().to_string();
        assert_has(
            &refusal(format!("SELECT {}1", "(".repeat(MAX_NESTING + 1))),
            &["deep"],
        );
        assert_has(
            &refusal(format!("SELECT {}", "1+".repeat(MAX_SQL_CHARS))),
            &["longer"],
        );
        assert!(
            guard
                .check(&format!("SELECT {}1", "1+".repeat(14_000)))
                .is_ok()
        );
        assert!(
            guard
                .check(&format!("SELECT 1{}", " UNION SELECT 1".repeat(1500)))
                .is_ok()
        );
        assert!(
            guard
                .check(&format!("SELECT 1 FROM t{}", " JOIN t".repeat(200)))
                .is_ok()
        );
        assert_has(
            &refusal(format!("SELECT 1 FROM t{}", " JOIN t".repeat(4000))),
            &["joins"],
        );
        for prefix in ["NOT ", "- ", "CASE WHEN ", "INTERVAL "] {
            assert!(
                guard
                    .check(&format!("SELECT {}", prefix.repeat(2000)))
                    .is_err()
            );
        }
        for opening in [
            "(",
            "CAST(",
            "abs(",
            "(SELECT ",
            "ARRAY[",
            "1 IN (",
            "POSITION(",
            "SUBSTRING(",
            "TRIM(",
            "EXISTS (",
            "1 FROM (",
            "1 FROM ((",
            "CONVERT(",
        ] {
            assert!(
                guard
                    .check(&format!(
                        "SELECT {}+",
                        opening.repeat(MAX_NESTING / opening.matches(['(', '[']).count())
                    ))
                    .is_err()
            );
        }
    }
}

#[tokio::test]
async fn a_card_warns_of_a_multiplied_sum_or_a_loose_join_only() {
    let workspace = Workspace::new("[databases.shop]\nurl = \"sample\"").await;
    let schema = schema(&workspace).await;
    let guard = &schema.guard;
    for (sql, warnings) in [
        (
            "SELECT sum(u.age) FROM users u LEFT JOIN orders o ON o.user_id = u.id",
            1,
        ),
        (
            "SELECT sum(a.total) FROM orders a JOIN users u ON u.id = a.user_id JOIN orders b \
             ON b.user_id = u.id",
            1,
        ),
        (
            "SELECT 1 FROM users u JOIN orders o ON o.user_id = u.id JOIN products p \
             ON p.price > 1",
            1,
        ),
        (
            "SELECT sum(p.price * o.quantity) FROM products p, orders o WHERE o.product_id = p.id",
            0,
        ),
        (
            "SELECT sum(CASE WHEN u.age > 30 THEN 1 END), sum(DISTINCT u.age) FROM users u \
             JOIN orders o ON o.user_id = u.id",
            0,
        ),
        (
            "SELECT total / t.s FROM orders, (SELECT sum(total) AS s FROM orders) t",
            0,
        ),
        ("SELECT a.name FROM users a, users b WHERE b.id = 1", 0),
    ] {
        assert_eq!(
            guard
                .explain(guard.check(sql).unwrap(), &schema.visible)
                .facts()
                .warnings
                .len(),
            warnings,
            "{sql}"
        );
    }
}

on_each_engine!(no_name_is_read_in_two_ways);
async fn no_name_is_read_in_two_ways(engine: Engine) {
    let (workspace, shop) =
        guarded_shop(engine, "CREATE INDEX by_address ON customers (email)").await;
    let guard = &schema(&workspace).await.guard;
    let own = match engine {
        Engine::Sqlite => "main",
        Engine::Postgres => "public",
        Engine::Mysql => &shop.name,
    };
    check(
        guard,
        &format!(
            "
        + SELECT {own}.customers.name FROM customers
        + SELECT (SELECT count(*) FROM orders WHERE customer_id = {own}.customers.id) \
            FROM {own}.customers
        + SELECT name AS email FROM customers
        - SELECT (SELECT {own}.customers.email FROM (SELECT 1 AS email) customers) FROM customers \
            => could mean a table or an alias
        - SELECT name FROM customers NATURAL JOIN (SELECT 'a' AS x) AS y => NATURAL \
            JOIN could compare
        - SELECT name email FROM customers => email could be read as a column
        - SELECT (SELECT email FROM (SELECT 1 AS email) s) FROM customers => no column email
        + SELECT (SELECT s.email FROM (SELECT 1 AS email) s) FROM customers
    "
        ),
    );
    check(
        guard,
        match engine {
            Engine::Sqlite => {
                "- SELECT name FROM customers INDEXED BY by_address \
                 => An index hint or a PARTITION clause"
            }
            Engine::Postgres => {
                "
            - SELECT (SELECT count(*) FROM (SELECT 1 FROM orders FETCH FIRST \"email\" ROWS ONLY) \
                n) FROM customers => \"email\" stands where a constant should
            - SELECT (SELECT to_json(public.customers.*) FROM (SELECT 1) customers) \
                FROM customers => could mean a table or an alias
            - SELECT (o.*) AS email FROM customers, orders o ORDER BY email => no column email
            - SELECT (SELECT c FROM (SELECT (o.*) AS c FROM orders o) s) FROM customers c \
                => Whole rows of c
            - SELECT xmin FROM customers => no column xmin
            + SELECT ctid FROM orders
            - WITH \"user\" AS (SELECT 1) SELECT count(*) FROM user => reads user as a keyword
            + WITH \"user\" AS (SELECT 1) SELECT count(*) FROM \"user\"
        "
            }
            Engine::Mysql => {
                "
            - WITH salaries AS (SELECT 1 AS amount) SELECT * FROM (WITH b AS (SELECT amount \
                FROM salaries) SELECT * FROM b) x => An inner WITH may not read the
            + WITH a AS (SELECT 1 AS n), b AS (SELECT n FROM a) SELECT * FROM (SELECT n FROM b) x
            - SELECT name FROM customers NATURAL JOIN (SELECT 'a' AS ` email`) x => NATURAL \
                JOIN could compare
            - SELECT (SELECT `émail` FROM customers) FROM (SELECT 1 AS `émail`) x \
                => no column `émail`
            - SELECT name FROM customers FORCE INDEX (by_address) => An index hint or a PARTITION \
                clause
            - SELECT N'a' 'email' FROM customers ORDER BY email => no column email
            - SELECT name FROM customers PARTITION (p0) => An index hint or a PARTITION clause
            - SELECT 1 FROM JSON_TABLE(json_array(id), '$[*]' COLUMNS (id INT PATH '$')) j \
                NATURAL JOIN orders => NATURAL and USING are not supported beside
            + SELECT id FROM orders FORCE INDEX (PRIMARY)
        "
            }
        },
    );
}

#[tokio::test]
async fn the_work_on_one_query_is_bounded() {
    let columns: Vec<String> = (0..1500).map(|at| format!("c{at}")).collect();
    let (workspace, _shop) = guarded_shop(
        Engine::Sqlite,
        &format!("CREATE TABLE w ({})", columns.join(", ")),
    )
    .await;
    let guard = &schema(&workspace).await.guard;
    assert!(
        guard
            .check(&format!(
                "SELECT {} FROM w JOIN orders ON id = c0",
                columns.join(", ")
            ))
            .is_ok()
    );
    for sql in [
        format!("SELECT 1 FROM w{}", ", w".repeat(320)),
        format!(
            "SELECT c0{} FROM w{}",
            ", c0".repeat(5000),
            ", w".repeat(20)
        ),
        format!("SELECT 1 FROM w{}", " NATURAL JOIN w".repeat(50)),
        format!("SELECT 1 FROM orders{}", ", orders".repeat(3000)),
    ] {
        assert_has(
            &guard.check(&sql).unwrap_err().to_string(),
            &["too many tables and columns"],
        );
    }
}

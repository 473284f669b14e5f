//! The guard in the dialects of DuckDB, ClickHouse and Trino. Whatever it allows here must also
//! run.

use countersign::internals::sql::dialect::Dialect;

use crate::on_each_analytic_engine;
use crate::sql::guard::{check, schema};
use crate::support::items;
use crate::warehouse::analytic::guarded_shop;

/// These hold on Snowflake too.
pub const EVERYWHERE: &str = "
    + SELECT c.name, sum(o.total) AS spent FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.name ORDER BY spent DESC
    + WITH m AS (SELECT date_trunc('month', placed_at) AS mon, count(*) AS n FROM orders GROUP BY 1) SELECT mon, sum(n) OVER (ORDER BY mon) FROM m
    + SELECT status, count(*) FROM orders GROUP BY ROLLUP (status)
    + SELECT id FROM orders UNION ALL SELECT id FROM customers
    + SELECT * FROM orders WHERE customer_id IN (SELECT id FROM customers WHERE country = 'GB')
    + SELECT status AS email FROM orders
    - SELECT email FROM customers => email
    - SELECT * FROM customers => Whole rows
    - SELECT count(*) FROM customers WHERE email LIKE 'a%' => email
    - SELECT name AS email FROM customers ORDER BY email => email
    - SELECT amount FROM salaries => There is no table salaries
    - SELECT table_name FROM information_schema.tables => There is no table | may not
    - SELECT email FROM (WITH RECURSIVE customers(email) AS (SELECT customers.email FROM customers UNION SELECT email FROM customers) SELECT * FROM customers) x => a name that no table has
    + WITH orders AS (SELECT id FROM orders WHERE total > 100) SELECT id FROM orders
    - WITH salaries AS (SELECT 1 AS a) SELECT a FROM salaries => a name that no table has
    - WITH orders AS (SELECT 1 AS id) SELECT 1 UNION ALL (WITH z AS (SELECT 1 AS a) SELECT id FROM orders) => a name that no table has
    - SELECT a.* FROM orders a, customers orders => also the alias
    - DELETE FROM orders => DELETE | only
    - SELECT 1; SELECT 2 => one";

const DUCKDB: &str = r#"
    + SELECT status, count(*) FILTER (WHERE total > 50), list(id ORDER BY id), median(total) FROM orders GROUP BY ALL ORDER BY ALL
    + SELECT id FROM orders QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY total DESC) = 1
    + SELECT * EXCLUDE (status) FROM orders
    + SELECT total * 2 AS twice, twice + 1, strftime(placed_at, '%Y-%m'), placed_at::DATE + INTERVAL 1 DAY FROM orders
    + SELECT list_transform([1, 2], lambda x: x + 1), {'a': 1}.a
    + SELECT d FROM generate_series(1, 3) AS g(d)
    + SELECT attrs ->> '$.color' FROM "PriceList"
    + SELECT attrs -> 'color' FROM "PriceList"
    + SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total) FROM orders
    + SELECT last_value(total IGNORE NULLS) OVER (ORDER BY id) FROM orders
    - SELECT c -> 'email' FROM customers c => Whole rows
    - SELECT (c, o) -> '$' FROM customers c, orders o => Whole rows
    - SELECT (SELECT 1 FROM orders WHERE (customers -> '$') IS NULL) FROM customers => Whole rows
    - SELECT x: email FROM customers => alias
    - SELECT #3 FROM customers => position
    - SELECT COLUMNS('em') FROM customers => COLUMNS | columns
    - SELECT c FROM customers c => c
    - SELECT email.upper() FROM customers => email
    - SELECT "EMAIL" FROM customers => EMAIL
    - FROM customers => Whole rows
    - SELECT * FROM 'x.csv' => x.csv | file
    - SELECT * FROM "x.csv" => x.csv | file
    - SELECT * FROM read_blob('shop.duckdb') => read_blob
    - SELECT * FROM query('FROM salaries') => query
    - SELECT * FROM query_table('salaries') => query_table
    - SELECT * FROM duckdb_columns() => duckdb_columns
    - SELECT * FROM (SUMMARIZE customers) => SUMMARIZE
    - SELECT current_setting('home_directory') => current_setting"#;

const CLICKHOUSE: &str = r#"
    + SELECT toStartOfMonth(placed_at) AS m, countIf(status = 'paid'), uniqExact(customer_id), quantile(0.5)(total) FROM orders GROUP BY m ORDER BY m
    + SELECT customer_id, argMax(status, placed_at), sumIf(total, total > 50) FROM orders GROUP BY customer_id
    + SELECT id FROM orders ORDER BY total DESC LIMIT 1 BY customer_id
    + SELECT arrayMap(x -> x + 1, [1, 2]), multiIf(id = 1, 'a', 'b') FROM orders
    + SELECT id, part FROM orders ARRAY JOIN splitByChar('a', assumeNotNull(status)) AS part
    + SELECT CAST(id, 'String'), toYYYYMMDD(placed_at) FROM orders
    + SELECT c.name FROM customers c LEFT ANY JOIN orders o ON o.customer_id = c.id
    + SELECT JSONExtractString(attrs, 'color') FROM PriceList
    + SELECT count(*) FILTER (WHERE status = 'paid') FROM orders
    + SELECT number FROM numbers(7)
    + SELECT id FROM orders ORDER BY id LIMIT -3
    - SELECT id FROM customers SAMPLE 1/256 OFFSET 42/256 => SAMPLE
    - SELECT id FROM customers AS c SAMPLE 0.1 => SAMPLE
    - SELECT id FROM customers FINAL SAMPLE 0.1 => SAMPLE
    + SELECT count(*) FROM (orders CROSS JOIN PriceList)
    - SELECT count(*) FROM (customers CROSS JOIN orders) => without the brackets
    - SELECT 1 IN salaries => lone name
    - SELECT 1 IN (salaries) => lone name
    - SELECT in(1, salaries) => in | IN
    - SELECT COLUMNS('em') FROM customers => COLUMNS | columns
    - SELECT * APPLY length FROM customers => pattern
    - SELECT email.size FROM customers => email
    - SELECT _part FROM customers => _part
    - SELECT "em\x61il" FROM customers => backslash | email
    - SELECT “email” FROM customers => ASCII | email
    - SELECT * FROM merge('^sal') => merge
    - SELECT dictGet('d', 'a', 1) => dictget
    - SELECT file('x') => file
    - SELECT id FROM orders SETTINGS max_execution_time = 0 => SETTINGS
    - SELECT id FROM orders FORMAT JSON => FORMAT
    - SELECT name FROM system.tables => There is no table | may not"#;

const TRINO: &str = r#"
    + SELECT approx_distinct(customer_id), approx_percentile(id, 0.5), count_if(status = 'paid'), max_by(status, total) FROM orders
    + SELECT date_diff('day', placed_at, current_timestamp), date_format(placed_at, '%Y-%m'), placed_at - INTERVAL '1' DAY FROM orders
    + SELECT id, n FROM orders CROSS JOIN UNNEST(ARRAY[1, 2]) AS t(n)
    + SELECT e, place FROM customers c, UNNEST(split(c.name, ' ')) WITH ORDINALITY AS t(e, place)
    + SELECT transform(ARRAY[1, 2], x -> x + 1), try_cast(status AS INTEGER) FROM orders
    + SELECT extract(DAY_OF_WEEK FROM placed_at) FROM orders
    + SELECT CAST(ARRAY['a'] AS ARRAY(VARCHAR))
    + SELECT id FROM orders ORDER BY id OFFSET 2
    + SELECT json_extract_scalar(attrs, '$.color') FROM pricelist
    - SELECT "EMAIL" FROM customers => EMAIL
    - SELECT transform(ARRAY[1], x -> email) FROM customers => email
    - SELECT e FROM customers c, UNNEST(ARRAY[c.email]) AS t(e) => email
    - SELECT "$path" FROM customers => $path
    - SELECT * FROM TABLE(exclude_columns(input => TABLE(customers), columns => DESCRIPTOR(id))) => table function
    - WITH FUNCTION f() RETURNS INT RETURN 1 SELECT f() => WITH FUNCTION
    - SELECT id FROM orders FOR VERSION AS OF 1 => Earlier versions
    - SELECT query FROM system.runtime.queries => System catalogs"#;

on_each_analytic_engine!(analysts_sql_passes_and_runs_and_the_escapes_are_refused);
async fn analysts_sql_passes_and_runs_and_the_escapes_are_refused(dialect: Dialect) {
    let (workspace, shop) = guarded_shop(dialect).await;
    let guard = &schema(&workspace).await.guard;
    let own = match dialect {
        Dialect::Duckdb => DUCKDB,
        Dialect::Clickhouse => CLICKHOUSE,
        _ => TRINO,
    };
    let cases = format!("{EVERYWHERE}{own}");
    check(guard, &cases);
    for sql in cases
        .lines()
        .filter_map(|case| case.trim().strip_prefix("+ "))
    {
        let sorted = async |sql| {
            let mut rows = shop
                .run(sql)
                .await
                .unwrap_or_else(|error| panic!("{sql}: {error}"));
            rows.sort();
            rows
        };
        let checked = guard.check(sql).unwrap();
        assert_eq!(sorted(checked.text()).await, sorted(sql).await, "{sql}");
    }
}

on_each_analytic_engine!(the_row_cap_covers_every_arm_of_a_union);
async fn the_row_cap_covers_every_arm_of_a_union(dialect: Dialect) {
    let (workspace, shop) = guarded_shop(dialect).await;
    workspace.configure(&(shop.guarded_config() + "max_rows = 7"));
    let answer = workspace
        .ask_sql("SELECT id FROM orders UNION ALL SELECT id FROM customers")
        .await;
    assert_eq!(
        (items(&answer["rows"]).len(), answer["truncated"].as_bool()),
        (7, Some(true))
    );
}

on_each_analytic_engine!(the_engine_knows_every_listed_function);
async fn the_engine_knows_every_listed_function(dialect: Dialect) {
    let (_workspace, shop) = guarded_shop(dialect).await;
    let (listed, listing) = match dialect {
        Dialect::Duckdb => (
            include_str!("../../src/sql/guard/functions/duckdb.txt"),
            "SELECT function_name FROM duckdb_functions() WHERE NOT coalesce(has_side_effects, false) \
             OR regexp_matches(function_name, 'random|uuid')",
        ),
        Dialect::Clickhouse => (
            include_str!("../../src/sql/guard/functions/clickhouse.txt"),
            "SELECT name FROM system.functions",
        ),
        _ => (
            include_str!("../../src/sql/guard/functions/trino.txt"),
            "SHOW FUNCTIONS",
        ),
    };
    let rows = shop.run(listing).await.unwrap();
    let name = |row: &String| {
        row.trim_start_matches(['[', '"'])
            .split('"')
            .next()
            .unwrap()
            .to_lowercase()
    };
    let known = std::collections::HashSet::<String>::from_iter(rows.iter().map(name));
    // The engines' parsers know these, and their catalogs do not.
    let grammar = "array cube date date_add date_sub dateadd datesub format grouping grouping_id if \
        ifnull json_array json_exists json_object json_query json_value localtime localtimestamp \
        percentile_cont percentile_disc \
        rollup row timestamp_add timestamp_sub timestampadd timestampsub try";
    let is_known = |own: &&str| known.contains(*own) || grammar.split(' ').any(|word| word == *own);
    let unknown = Vec::from_iter(listed.split_whitespace().filter(|own| !is_known(own)));
    assert_eq!(unknown, [""; 0]);
}

#[tokio::test]
#[ignore = "needs ClickHouse; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn no_engine_of_clickhouse_shows_hidden_rows_under_another_name() {
    let (workspace, shop) = guarded_shop(Dialect::Clickhouse).await;
    let script = "CREATE TABLE merged AS merge('OWN', '^salaries$') -- ENGINE;
        CREATE TABLE viewed AS view(SELECT * FROM OWN.salaries) -- ENGINE;
        CREATE TABLE aliased ENGINE = Alias('customers');
        CREATE TABLE buffered AS customers ENGINE = Buffer(OWN, customers, 1, 1, 1, 1, 1, 1, 1);
        CREATE TABLE ingest (id Int32, email String) ENGINE = Null;
        CREATE MATERIALIZED VIEW into_customers TO customers AS SELECT id, email FROM ingest;
        CREATE TABLE `pay copy` (amount Int32);
        CREATE MATERIALIZED VIEW harmless TO `pay copy` AS SELECT id AS amount FROM ingest;
        CREATE DATABASE OWN_etl;
        CREATE MATERIALIZED VIEW OWN_etl.feed TO OWN.`pay copy` AS SELECT amount FROM OWN.salaries;
        CREATE TABLE ids (id Int32);
        CREATE MATERIALIZED VIEW into_ids TO ids AS SELECT id FROM ingest;
        CREATE TABLE pay (id Int32, amount Int32) ENGINE = Join(ANY, LEFT, id);
        CREATE TABLE staff (id Int32, visits Nested(page String), pay Int32 ALIAS joinGet('OWN.pay', 'amount', id)) ENGINE = Memory";
    shop.execute(&script.replace("OWN", &shop.name)).await;
    let guard = &schema(&workspace).await.guard;
    check(
        guard,
        "+ SELECT name FROM aliased
        + SELECT name FROM buffered
        + SELECT id FROM ids
        + SELECT id FROM into_ids
        + SELECT id, visits.page FROM staff ARRAY JOIN visits.page
        - SELECT amount FROM merged => There is no table
        - SELECT amount FROM viewed => There is no table
        - SELECT email FROM aliased => There is no column
        - SELECT email FROM buffered => There is no column
        - SELECT email FROM into_customers => There is no table
        - SELECT amount FROM `pay copy` => There is no table
        - SELECT amount FROM harmless => There is no table
        - SELECT pay FROM staff => There is no column",
    );
}

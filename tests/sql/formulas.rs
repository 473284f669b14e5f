//! Whether a query follows a metric. SQLite judges each case that is said to follow it.

use countersign::internals::sql::guard::FormulaUse::{
    self, Absent, Follows, LacksFilter, PartlyFiltered, Unknown,
};

use crate::sql::guard::schema;
use crate::support::workspace::Workspace;

const SHOP: &str = "
    CREATE TABLE users (id INTEGER PRIMARY KEY, status TEXT, total INTEGER);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, user_id INTEGER REFERENCES users, status TEXT,
        total INTEGER, tax INTEGER, is_test INTEGER);
    CREATE VIEW real_orders AS SELECT id, status AS stage, total AS amount FROM orders WHERE is_test = 0;
    CREATE VIEW report AS SELECT count(*) AS n, sum(total) AS gross,
        sum(CASE WHEN status = 'paid' AND is_test = 0 THEN total END) AS net FROM orders;
    INSERT INTO users VALUES (1, 'paid', 7), (2, 'new', 9), (3, 'new', 11);
    INSERT INTO orders VALUES (1, 1, 'paid', 1, 1, 0), (2, 1, 'open', 10, 2, 0), (3, 2, 'paid', 100, 3, 1),
        (4, 2, 'paid', 1000, 4, 0), (5, 2, 'sent', 10000, 5, 0), (6, 1, 'paid', 1, 6, 0);";

const REVENUE: &str = "SELECT sum(total) FROM orders WHERE (status = 'paid') AND (is_test = 0)";

async fn check(metric: &str, cases: &[(FormulaUse, &str)]) {
    let workspace = Workspace::new("[databases.shop]\nurl = \"shop.db\"").await;
    workspace.sqlite("shop.db", SHOP);
    let guard = &schema(&workspace).await.guard;
    let rows = async |sql: &str| workspace.ask(sql).await["rows"].clone();
    let wanted = rows(metric).await;
    assert!(
        wanted[0][0].is_string() || wanted[0][0].is_number(),
        "{wanted}"
    );
    for &(expected, sql) in cases {
        assert_eq!(guard.formula_uses(sql, &[metric]), [expected], "{sql}");
        match expected {
            Follows => assert_eq!(rows(sql).await, wanted, "{sql}"),
            LacksFilter | PartlyFiltered => assert_ne!(rows(sql).await, wanted, "{sql}"),
            Absent | Unknown => {}
        }
    }
}

#[tokio::test]
async fn a_filter_is_found_wherever_it_binds_the_metrics_rows() {
    let cases = [
        "SELECT sum(o.total) FROM orders o WHERE 0 = o.is_test AND o.status IN ('paid')",
        "SELECT sum(total) FILTER (WHERE status = 'paid') FROM orders WHERE is_test = 0",
        "SELECT sum(CASE WHEN is_test = 0 AND status = 'paid' THEN total ELSE 0 END) FROM orders",
        "SELECT sum(amount) FROM real_orders WHERE stage = 'paid'",
        "WITH p AS (SELECT total AS t, is_test FROM orders WHERE status = 'paid')
         SELECT sum(t) FROM p WHERE is_test = 0",
        "SELECT sum(o.total) FROM users u
         LEFT JOIN orders o ON o.user_id = u.id AND o.status = 'paid' AND o.is_test = 0",
        "SELECT sum(s) FROM (SELECT sum(total) AS s FROM orders
         WHERE status = 'paid' AND is_test = 0 GROUP BY user_id)",
        "SELECT net FROM report",
        "SELECT sum(total) FROM orders WHERE is_test = 0 GROUP BY status HAVING status = 'paid'",
        "SELECT sum(total) FROM orders
         WHERE is_test = 0 AND ((status = 'paid' AND user_id = 1) OR (user_id = 2 AND status = 'paid'))",
    ];
    check(REVENUE, &cases.map(|sql| (Follows, sql))).await;
}

#[tokio::test]
async fn the_filters_words_elsewhere_do_not_pass_for_it() {
    let cases = [
        "SELECT sum(total) FROM orders WHERE status = 'paid'",
        "SELECT sum(total) FROM orders WHERE status = 'paid' OR is_test = 0",
        "SELECT sum(total) FROM orders WHERE status = 'paid' AND is_test = 1",
        "SELECT sum(total) FROM orders WHERE NOT (status = 'paid') AND is_test = 0",
        "SELECT sum(total) FROM orders WHERE status IN ('paid', 'open') AND is_test = 0",
        "SELECT sum(total * 1) FROM orders -- status = 'paid' AND is_test = 0",
        "SELECT sum(o.total) FROM orders o JOIN users u ON u.id = o.user_id
         WHERE u.status = 'paid' AND o.is_test = 0",
        "SELECT sum(o.total) FROM orders o
         LEFT JOIN users u ON u.id = o.user_id AND o.status = 'paid' AND o.is_test = 0",
        "SELECT sum(total) FROM orders
         WHERE user_id IN (SELECT user_id FROM orders WHERE status = 'paid' AND is_test = 0)",
        "WITH p AS (SELECT * FROM orders) SELECT sum(a.total) FROM p a JOIN p b ON b.id = 1
         WHERE b.status = 'paid' AND b.is_test = 0",
        "SELECT sum(total), count(*) FILTER (WHERE status = 'paid' AND is_test = 0) FROM orders",
        "SELECT sum(amount) FROM real_orders",
        "SELECT gross FROM report",
        "WITH unused AS (SELECT net FROM report) SELECT sum(total) FROM orders",
        "SELECT sum(total) FROM orders HAVING sum(total) > (SELECT net FROM report)",
        "SELECT DISTINCT sum(total) OVER () FROM orders",
        "SELECT sum(total) FROM (SELECT DISTINCT id, total FROM orders)",
        "SELECT sum(total) FROM (SELECT total FROM orders UNION ALL SELECT total FROM users)",
        "SELECT sum(t) FROM (SELECT coalesce(total, 0) AS t FROM orders)",
    ];
    check(REVENUE, &cases.map(|sql| (LacksFilter, sql))).await;
}

#[tokio::test]
async fn another_figure_is_not_the_metric() {
    let paid = "FROM orders WHERE status = 'paid' AND is_test = 0";
    let cases = [
        &format!("SELECT avg(total) {paid}"),
        &format!("SELECT sum(DISTINCT total) {paid}"),
        &format!("SELECT sum(total + tax) {paid}"),
        &format!("SELECT sum(total) FROM (SELECT DISTINCT total {paid})"),
        &format!("SELECT total {paid}"),
        &format!("SELECT avg(total) {paid} ORDER BY sum(total)"),
        "SELECT sum(total) FROM users",
        "SELECT n FROM report",
    ];
    check(REVENUE, &cases.map(|sql| (Absent, sql))).await;
}

#[tokio::test]
async fn counts_formulas_and_subqueries() {
    check(
        "SELECT count(*) FROM orders WHERE status NOT IN ('open', 'sent')",
        &[
            (
                Follows,
                "SELECT count(1) FROM orders WHERE status NOT IN ('sent', 'open')",
            ),
            (LacksFilter, "SELECT count(id) FROM orders"),
            (
                Absent,
                "SELECT count(*) FROM orders o, users WHERE o.status NOT IN ('open', 'sent')",
            ),
        ],
    )
    .await;
    check(
        "SELECT sum(total) - sum(tax) FROM orders WHERE status <> 'open'",
        &[
            (
                Follows,
                "SELECT sum(total) - sum(tax) FROM orders WHERE status NOT IN ('open')",
            ),
            (
                Absent,
                "SELECT sum(tax) - sum(total) FROM orders WHERE status <> 'open'",
            ),
            (LacksFilter, "SELECT sum(total) - sum(tax) FROM orders"),
        ],
    )
    .await;
    let of_new_users = "SELECT sum(total) FROM orders WHERE user_id IN (SELECT id FROM users WHERE status = 'new')";
    check(of_new_users, &[(Unknown, "SELECT sum(total) FROM orders")]).await;
}

#[tokio::test]
async fn one_filtered_figure_does_not_vouch_for_another() {
    let cases = [
        "SELECT net, gross FROM report",
        "SELECT net FROM report UNION ALL SELECT sum(total) FROM orders",
        "SELECT sum(CASE WHEN status = 'paid' AND is_test = 0 THEN total ELSE total END) FROM orders",
    ];
    check(REVENUE, &cases.map(|sql| (PartlyFiltered, sql))).await;
    check(
        "SELECT sum(total) / count(*) FROM orders WHERE status = 'paid'",
        &[(
            PartlyFiltered,
            "SELECT sum(total) FILTER (WHERE status = 'paid') / count(*) FROM orders",
        )],
    )
    .await;
}

#[tokio::test]
async fn a_count_and_a_long_filter_may_be_written_in_several_ways() {
    check(
        "SELECT count(*) FROM orders WHERE NOT is_test",
        &[
            (
                Follows,
                "SELECT sum(CASE WHEN is_test = FALSE THEN 1 ELSE 0 END) FROM orders",
            ),
            (
                Absent,
                "SELECT count(DISTINCT u.id) FROM users u JOIN orders o ON o.user_id = u.id",
            ),
        ],
    )
    .await;
    let choices = Vec::from_iter((2..80).map(|id| format!("user_id = {id}"))).join(" OR ");
    let long = format!("SELECT sum(total) FROM orders WHERE {choices}");
    check(
        &long,
        &[
            (Follows, &long),
            (LacksFilter, &long.replace("= 2 ", "= 1 ")),
        ],
    )
    .await;
}

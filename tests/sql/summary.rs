//! The summary on a card: what code says that its SQL does.

use crate::agent::prompts::database;
use crate::support::servers::Engine;
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model};

const SHOP: &str = "
    CREATE TABLE users (id int PRIMARY KEY, email text, town text, joined date);
    CREATE TABLE sales (id int PRIMARY KEY, user_id int, total int, kind text)";

#[tokio::test]
async fn a_card_says_what_comes_back_and_under_which_conditions() {
    let (workspace, _shop) = database(Engine::Sqlite, SHOP, "").await;
    let cases: [(&str, &[&str], &[&str]); 10] = [
        (
            "SELECT u.town, sum(s.total) AS revenue FROM users u JOIN sales s ON s.user_id = u.id
             WHERE u.joined >= '2022-01-01' AND u.joined < '2022-02-01'
             AND (s.kind = 'a' OR s.total > 5) GROUP BY 1 HAVING count(*) >= 2 LIMIT 3",
            &[
                "Returns: totals for each town: revenue (sum of total); at most 3 rows\nReads: ",
                "Filters: either kind is 'a' or total is over 5; count is at least 2\n",
                "Period: joined is on or after '2022-01-01'; joined is before '2022-02-01'\n",
            ],
            &["Warning"],
        ),
        (
            "SELECT count(email) FROM users",
            &["Returns: totals: count", "Reads: all rows of users"],
            &["Warning"],
        ),
        (
            "SELECT * FROM users",
            &[
                "This is an export",
                "secret: users.email.",
                "single records: id, email, town, joined",
            ],
            &[],
        ),
        (
            "WITH u AS (SELECT lower(email) AS total FROM users WHERE town IN ('a', 'b'))
             SELECT total FROM u",
            &[
                "secret: users.email.",
                "town is one of 'a', 'b' (in a part of the query)",
            ],
            &[],
        ),
        (
            "SELECT town AS count, count(*) OVER () FROM users LIMIT 5",
            &["single records: count (town), count"],
            &["Warning"],
        ),
        (
            "SELECT 'all', count(*) FROM users UNION ALL SELECT town, id FROM users",
            &["single records", "This is an export"],
            &[],
        ),
        (
            "SELECT town FROM users GROUP BY town, joined",
            &["Filters: one row for each town, joined\n"],
            &["duplicates", "each different"],
        ),
        (
            "SELECT town FROM users EXCEPT SELECT kind FROM sales",
            &["town\nReads", "only rows that another query does not give"],
            &["or kind"],
        ),
        (
            "SELECT max(email) FROM users",
            &["secret: users.email."],
            &["export"],
        ),
        (
            "SELECT DISTINCT kind FROM sales WHERE NOT total BETWEEN 1 AND 2022 \
             AND kind IS NOT NULL",
            &[
                "each different kind",
                "total is not from 1 to 2022; kind has a value",
            ],
            &["Warning", "Period"],
        ),
    ];
    for (sql, said, unsaid) in cases {
        let card = workspace.card_for(sql).await;
        assert_has(&card, said);
        assert_lacks(&card, unsaid);
        assert!(card.find("Returns:") < card.find("SELECT"));
        assert!(card.find("Warning") < card.find("Returns:"));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn no_filter_export_or_personal_column_hides_behind_its_spelling() {
    let script = format!("{SHOP}; CREATE TABLE towns (id int PRIMARY KEY, name text)");
    let (workspace, _shop) = database(Engine::Postgres, &script, "").await;
    let cases: [(&str, &[&str]); 15] = [
        (
            "SELECT json_agg(u) FROM users u LIMIT 1",
            &["an export", "users.email", "gathered into lists"],
        ),
        (
            "SELECT to_jsonb(u.*) FROM users u WHERE 1 = 1",
            &["an export", "users.email"],
        ),
        (
            "SELECT DISTINCT * FROM sales",
            &["may export", "single records", "no duplicates"],
        ),
        ("SELECT * FROM users WHERE town = 'a'", &["may export"]),
        (
            "SELECT u.email FROM users u JOIN towns t ON t.name = u.town WHERE t.id = 1",
            &["may export", "towns.id is 1"],
        ),
        (
            "SELECT rank() OVER (ORDER BY total), total - avg(total) OVER () FROM sales",
            &["an export"],
        ),
        (
            "SELECT count(*) FILTER (WHERE kind IS NULL) AS n FROM sales",
            &[
                "n (count, under a condition)",
                "kind has no value (for one figure)",
            ],
        ),
        (
            "SELECT count(*) FROM sales s WHERE s.total = s.user_id",
            &["Filters: total is user_id"],
        ),
        (
            "SELECT count(*) FROM sales s JOIN users u ON u.id = s.user_id WHERE s.kind = u.town",
            &["Filters: kind is town\n"],
        ),
        (
            "SELECT count(*) FROM (users u JOIN sales s ON u.id = s.user_id AND total = 1)",
            &["total is 1 (in a join)"],
        ),
        (
            "SELECT count(*) FROM sales TABLESAMPLE SYSTEM (1)",
            &["only a sample of sales"],
        ),
        (
            "SELECT email AS region, count(DISTINCT town) FROM users GROUP BY 1",
            &["for each region (email): count of the different values of town"],
        ),
        (
            "SELECT count(*) FROM users WHERE town = 'APOCALYPSE NOW'",
            &["Filters: town is"],
        ),
        (
            "SELECT count(*) FROM users WHERE extract(month FROM joined) = 7",
            &["Period: month of joined is 7"],
        ),
        (
            "SELECT count(*) FROM users WHERE joined >= (SELECT max(joined) - 30 FROM users)",
            &["Period: joined is on or after (max of joined) - 30 (from another query)"],
        ),
    ];
    for (sql, said) in cases {
        assert_has(&workspace.card_for(sql).await, said);
    }
    assert_lacks(
        &workspace
            .card_for("SELECT s.* FROM sales s JOIN users u ON u.id = s.user_id")
            .await,
        &["users.email"],
    );
}

#[tokio::test]
async fn a_long_list_counts_each_item_once() {
    let (workspace, _shop) = database(Engine::Sqlite, SHOP, "").await;
    let conditions = Vec::from_iter((1..=14).chain([13, 14, 1]).map(|n| format!("total <> {n}")));
    let sql = format!(
        "SELECT count(*) FROM sales WHERE {}",
        conditions.join(" AND ")
    );
    assert_has(&workspace.card_for(&sql).await, &["12; and 2 more"]);
}

#[tokio::test]
async fn an_id_is_personal_where_it_stands_for_a_person_outside_the_database() {
    let script = "CREATE TABLE users (id int, address_id int, national_id text, taxId text)";
    let (workspace, _shop) = database(Engine::Sqlite, script, "").await;
    let card = workspace.card_for("SELECT * FROM users").await;
    assert_has(&card, &["secret: users.national_id, users.taxId."]);
}

#[tokio::test]
async fn a_card_says_how_its_sql_differs_from_a_saved_query() {
    let workspace = Workspace::new("").await;
    let saved = "SELECT count(*) FROM orders WHERE status = 'paid' AND total > 5";
    workspace.model.drafts(move |_| model::sql(saved));
    workspace
        .type_into(&["chat"], "Paid orders?\ny\nsave\n")
        .await;
    let same = workspace.card_for(&saved.to_lowercase()).await;
    assert_has(&same, &["This is the saved query for \"Paid orders?\".\n"]);
    let varied = workspace.card_for(&saved.replace("paid", "refunded")).await;
    assert_has(&varied, &["but for its values: 'refunded' for 'paid'."]);
    for other in [saved.replace('>', "<"), format!("{saved} LIMIT 5")] {
        assert_lacks(&workspace.card_for(&other).await, &["saved"]);
    }
}

//! What the model is told of the rows that it does not see, and of those that are not there.

use crate::agent::prompts::database;
use crate::support::servers::Engine;
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string};

/// 122 days from 1 March, less a fortnight in May and one day in June. Bern also lacks three in April.
const SALES: &str = "
    CREATE TABLE sales AS
    WITH RECURSIVE days (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM days WHERE n < 121)
    SELECT date('2025-03-01', '+' || n || ' days') AS day, town,
        CASE n WHEN 55 THEN 900 WHEN 60 THEN 1 WHEN 61 THEN 1 ELSE 100 + n END AS amount
    FROM days, (SELECT 'Aarau' AS town UNION ALL SELECT 'Bern')
    WHERE n NOT BETWEEN 65 AND 78 AND n <> 100 AND NOT (town = 'Bern' AND n BETWEEN 40 AND 42)";
const BY_DAY: &str = "SELECT day, sum(amount) FROM sales GROUP BY day ORDER BY day";

/// The answer, and the last request for its wording.
async fn word(workspace: &Workspace, sql: &str, wording: &str) -> (String, String) {
    workspace.model.answers(sql, wording);
    let answer = string(&workspace.ask("How did sales go?").await["answer"]);
    (
        answer,
        workspace.model.asked().pop().unwrap().messages.concat(),
    )
}

fn rows_in(request: &str) -> usize {
    regex::regex!(r"\b\d+: \[").find_iter(request).count()
}

#[tokio::test]
async fn gaps_and_extremes_are_listed_over_all_rows() {
    let (workspace, _shop) = database(Engine::Sqlite, SALES, "").await;
    let wording =
        "Nothing was sold on {missing} days, {length 1} of them in {gap 1}, and on {gap 2}.";
    let (answer, request) = word(&workspace, BY_DAY, wording).await;
    assert_eq!(rows_in(&request), 50);
    assert_has(
        &request,
        &[
            "gap 1: 2025-05-05 to 2025-05-18, 14 days\ngap 2: 2025-06-09 to 2025-06-09, 1 day",
            r#"B: highest "1800" in row 56 ["2025-04-25"]; lowest "2" in row 61 ["2025-04-30"] and 1 more"#,
        ],
    );
    assert_eq!(
        answer,
        "Nothing was sold on 15 days, 14 of them in May 5, 2025 – May 18, 2025, and on June 9, 2025."
    );

    let by_town = "SELECT town, day, sum(amount) FROM sales GROUP BY town, day ORDER BY 3";
    let (answer, request) = word(&workspace, by_town, "It lacks {gap 2}.").await;
    assert_has(
        &request,
        &[r#"gap 2: 2025-04-10 to 2025-04-12, 3 days, only for "Bern""#],
    );
    assert_eq!(answer, "It lacks April 10, 2025 – April 12, 2025 (Bern).");
}

#[tokio::test]
async fn a_gap_is_counted_in_the_series_own_step_and_only_where_no_row_was_left_out() {
    let (workspace, _shop) = database(Engine::Sqlite, SALES, "").await;
    let weekly = "SELECT day, sum(amount) FROM sales WHERE strftime('%w', day) = '0' GROUP BY day";
    let (_, request) = word(&workspace, weekly, "It lacks {gap 1}.").await;
    assert_has(&request, &["gap 1: 2025-05-11 to 2025-05-24, 2 weeks"]);
    for sql in [
        "SELECT strftime('%Y-%m', day) AS month, sum(amount) FROM sales GROUP BY 1",
        "SELECT strftime('%Y-%W', day, '-60 days') AS week, sum(amount) FROM sales
         WHERE day BETWEEN '2025-03-10' AND '2025-05-20' GROUP BY 1",
        "SELECT day, sum(amount) FROM sales WHERE day < '2025-05-01'
         AND strftime('%j', day) % 2 = 0 GROUP BY day",
        "SELECT day < '2025-03-15' AS early, day, sum(amount) FROM sales WHERE day < '2025-03-29'
         GROUP BY 1, 2",
        "SELECT day, sum(amount) FROM sales GROUP BY day ORDER BY 2 DESC LIMIT 90",
        "SELECT day, sum(amount) FROM sales GROUP BY day HAVING sum(amount) > 10",
    ] {
        let (answer, request) = word(&workspace, sql, "It lacks {gap 1}.").await;
        assert_lacks(&request, &["has gaps"]);
        assert_lacks(&answer, &["It lacks"]);
    }
}

#[tokio::test]
async fn a_key_raises_the_number_of_rows() {
    let (workspace, _shop) = database(Engine::Sqlite, SALES, "").await;
    let config = workspace.read("bot.toml");
    let with_rows = |rows| config.replace("[model]\n", &format!("[model]\nresult_rows = {rows}\n"));
    workspace.write("bot.toml", with_rows(200));
    let (answer, request) = word(&workspace, BY_DAY, "{A56} made {B56}.").await;
    assert_eq!(rows_in(&request), 107);
    assert_has(&answer, &["1,800"]);
    workspace.write("bot.toml", with_rows(0));
    workspace
        .run(&["ask", "How many?"])
        .await
        .fails_with(&["`result_rows` under [model] must be from 50 to 2000"]);
}

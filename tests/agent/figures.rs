//! Figures: code writes each one in an answer, and a card states none.

use serde_json::json;

use crate::agent::prompts::database;
use crate::support::servers::{Engine, cases, json_lines, public_data};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model, string};

const SHOP: &str = "
    CREATE TABLE s (region text, store_id int, day date, revenue decimal(12, 2), growth real);
    INSERT INTO s VALUES ('North', 1001, '2022-01-05', 1200.10, -0.12),
        ('South', 1002, '2022-02-05', 800.20, 0.256), ('Route 66', 1003, '2022-03-31', 14999, 0.5)";

/// A line that starts with `SELECT` gives the query for those after it. Each other line is a
/// wording, and after `=>` what is shown of it, or `-` if it is refused. `de|` sets a locale.
const WORDINGS: &str = "
SELECT count(*) FROM s WHERE revenue > 500
There are {A1} such orders. => There are 3 such orders.
There are 3 such orders. => There are 3 such orders.
{A1} in the last 30 days. => 3 in the last 30 days.
There are 500 such orders. => -
There are 30 such orders. => -
Yes, there are some. => -
There are four. => -
{A1} of a dozen. => -
São {A1} mil pedidos. => -
São 3 mil pedidos. => -
de|Es sind {A1} Millionen. => -
de|Es sind {A1}, also zwölf. => -
共有{A1}万个。 => -
{A1} or ٧٢. => -
It is {A1}k. => -
It is -{A1}. => -
It is {A1}30. => -
It is {A1}{A1}. => -
It is {A1}%. => -
It is {percent A1}. => -
It is {A2}. => -
It is {A1}, {sum}. => -
It is {A1} in 2022. => -
SELECT sum(revenue) FROM s WHERE day >= '2022-01-01' AND day < '2022-04-01'
Revenue came to 10,000. => -
Revenue came to about 17,000. => -
It was {A1} in Q1 2022. => It was 16,999.30 in Q1 2022.
de|Bis {date 2022-03-31} waren es {A1} €. => Bis 31. März 2022 waren es 16.999,30 €.
fr|{A1} depuis {date 2022-01}. => 16\u{202f}999,30 depuis janvier 2022.
zh|截至2022-03-31共{A1}元。 => 截至2022年3月31日共16,999.30元。
en-IN|{A1} => 16,999.30
It was {A1} by {date 2022-05-01}. => -
SELECT growth FROM s WHERE region = 'North'
Revenue grew by 12%. => -
Revenue changed by {percent A1}%. => -
Revenue changed by {A1}%. => -
Revenue fell by 0.12. => -
SELECT region, sum(revenue), avg(growth) FROM s GROUP BY region ORDER BY min(day)
{A1} made {B1} and {A2} {B2}. => North made 1,200.10 and South 800.20.
{A1} leads with {B1}, against {B2} for {A2}. => North leads with 1,200.10, against 800.20 for South.
{B1} for North and {B2} for south. => 1,200.10 for North and 800.20 for south.
Route 66 made 14,999 ({share B3}). => Route 66 made 14,999 (88.2%).
North made 800.20 and South 1,200.10. => -
{A1} made {B2} and {A2} {B1}. => -
{B2} for North and {B1} for South. => -
{B1} for North and {B1} for South. => -
{A1} made {B1}, which is {share B2}. => North made 1,200.10, which is 4.7% (South).
de|Der Süden hat {B1} €. => Der Süden hat 1.200,10 € (North).
All made {total B}; most was {highest B}. => All made 16,999.30; most was Route 66 (14,999).
{lowest B} is the least of {rows}. => South (800.20) is the least of 3.
{A1} is {difference B1 B2} above {A2}. => North is +399.90 above South.
{A2} is {difference B2 B1} above {A1}. => South is -399.90 above North.
From {A1} to {A2}: {change B1 B2}. => From North to South: -33.3%.
From {A2} to {A1}: {change B2 B1}, {ratio B1 B2} times. => From South to North: +50%, 1.50 times.
{A1} and {A2} hold {share B1 B2}. => North and South hold 11.8%.
{A1} holds {share B1 B2}. => North holds 11.8% (North / South).
{A1} holds {total B1 B1}. => -
{A1} made twice as much. => -
Growth adds up to {total C}. => -
{A2} made {total B}. => -
{A3} made {total B1 B2}, more than {A1} and {A2}. => -
{A1} and {A2} made {B2} and {B1}. => -
SELECT region, revenue FROM s ORDER BY 1 LIMIT 9 OFFSET 1
All made {total B}. => -
SELECT s.region, s.revenue FROM s, s AS t
All made {total B}. => -
SELECT avg(CASE WHEN growth > 9 THEN 0 WHEN growth > 0 THEN 100.0 ELSE 0 END) FROM s
{percent A1} => 66.7%
SELECT sum(revenue) / 68000 AS pct FROM s
{percent A1} => -
SELECT count(*) * 100 FROM s
{percent A1} => -
SELECT min(revenue) / sum(revenue) FROM s
It is {percent A1}%. => It is 4.7%.
It is {A1}%. => -
SELECT '2024-05' AS week FROM s LIMIT 1
In {A1}. => In 2024-05.
SELECT region, sum(revenue) FROM s GROUP BY region ORDER BY 2 DESC LIMIT 2
{A1} made {B1}. => Route 66 made 14,999.
All made {total B}. => -
The least was {lowest B}. => -
There are {rows} regions. => -
SELECT region, revenue FROM s UNION ALL SELECT 'All', sum(revenue) FROM s
All made {total B}. => -
SELECT store_id, day, sum(revenue) FROM s GROUP BY 1, 2 ORDER BY 1
Store {A3} made {C3} on {B3}. => Store 1003 made 14,999 on March 31, 2022.
On {B1}, store {A2} made {C1}. => -
Top: {highest C}. => Top: store id 1003, March 31, 2022 (14,999).
Stores add up to {total A}. => -
From {B1} to {B2}: {change C2 C1}. => -";

crate::on_each_engine!(code_writes_every_figure_of_a_wording);
async fn code_writes_every_figure_of_a_wording(engine: Engine) {
    let (workspace, _shop) = database(engine, SHOP, "").await;
    let mut sql = "";
    let mut wrong = Vec::new();
    for line in WORDINGS.lines().skip(1) {
        let Some((wording, due)) = line.split_once(" => ") else {
            sql = line;
            continue;
        };
        // What is refused does not depend on the engine.
        if engine != Engine::Sqlite && due == "-" {
            continue;
        }
        let (locale, wording) = wording.split_once('|').unwrap_or(("en", wording));
        workspace
            .model
            .answers(sql, &format!("locale: {locale}\nchart: none\n{wording}"));
        let before = workspace.model.calls();
        let answer = string(&workspace.ask("How much in the last 30 days?").await["answer"]);
        let is_refused = workspace.model.calls() - before == 3 && answer.starts_with("The ");
        let shown = answer.split(" The query stops").next().unwrap();
        // SQLite has no decimals, and so drops a last zero.
        let plain = |text: &str| {
            regex::regex!(r"(?-u)([.,]\d)0\b")
                .replace_all(text, "$1")
                .into_owned()
        };
        let is_right = match due {
            "-" => is_refused,
            _ if engine == Engine::Sqlite => plain(shown) == plain(due),
            _ => shown == due,
        };
        if !is_right {
            wrong.push(format!("{line}\n    {answer}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The engine adds the same rows up, of which the model sees few.
#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn sums_are_exact_over_rows_that_the_model_never_saw() {
    let script =
        "CREATE TABLE t AS SELECT 'r' || n AS name, 9007199254740993.01 + n * 7 % 101 * n AS amount
        FROM generate_series(1, 300) n";
    let (workspace, _shop) = database(Engine::Postgres, script, "knowledge = 'team.toml'").await;
    workspace.write("team.toml", "[tables.t]\nadditive = ['amount']");
    workspace
        .model
        .answers("SELECT name, amount FROM t", "{total B} {highest B}");
    let answer = string(&workspace.ask("How much?").await["answer"]).replace(',', "");
    let judge = "SELECT (SELECT trim_scale(sum(amount)) FROM t) || ' ' || name || ' (' || amount \
        || ')' FROM t
        ORDER BY amount DESC LIMIT 1";
    assert_eq!(answer, workspace.value_of(judge).await);
    // The highest row is not among those that are listed, so only the extremes tell of it.
    let name = answer.split(' ').nth(1).unwrap();
    let heard = workspace.model.heard();
    let (rows, extremes) = heard.split_once("Over all the rows:").unwrap();
    assert_lacks(rows, &[name]);
    assert_has(extremes, &[name]);
}

#[tokio::test]
async fn a_flawed_wording_is_corrected_once() {
    let workspace = Workspace::new("").await;
    workspace.model.script(|asked| match asked.messages.len() {
        _ if asked.is_draft => model::sql("SELECT count(*) FROM users"),
        1 => model::text("About 12."),
        _ => model::text("Exactly {A1}."),
    });
    assert_eq!(workspace.ask("How many?").await["answer"], "Exactly 10.");
    assert_has(
        &workspace.model.heard(),
        &["<data>12</data> is a figure of your own"],
    );
}

#[tokio::test]
async fn a_card_states_no_figure_and_a_query_of_no_table_says_so() {
    let workspace = Workspace::new("").await;
    let card = async |sql: &str, explanation: &str| {
        let draft = json!({
            "sql": sql,
            "explanation": explanation,
            "assumptions": [explanation],
            "question": explanation,
        });
        workspace
            .model
            .drafts(move |_| model::object(draft.clone()));
        workspace
            .run(&["ask", "--yes", "How many of the top 5?"])
            .await
            .out
    };
    let made_up = card(
        "SELECT count(*) FROM users",
        "There are 4,200 users, or forty.",
    )
    .await;
    assert_has(
        &made_up,
        &["There are [figure left out] users, or [figure left out]."],
    );
    assert_lacks(&made_up, &["4,200", "Read as"]);
    let fair = "Counts the top five over 1,500 or 10%, from 1 to 31 March 2022, in line2.";
    let sql = "SELECT count(*) FROM orders WHERE total > 1500 * 0.1 AND status > '2022-03-01'";
    assert_has(&card(sql, fair).await, &[fair]);
    let constant = card("SELECT 4200 AS users", "There are 4,200 users.").await;
    assert_has(&constant, &["Reads: no table", "The query read no table"]);
    assert_lacks(&constant, &["4,200 users", "It comes to"]);
}

crate::on_each_engine!(a_period_outside_the_data_is_called_that);
async fn a_period_outside_the_data_is_called_that(engine: Engine) {
    let (workspace, _shop) = database(engine, SHOP, "profile_columns = [\"s.day\"]").await;
    for (condition, is_outside) in [
        ("day >= '2026-11-01' AND day < '2026-12-01'", true),
        ("s.day BETWEEN '2021-01-01' AND '2021-12-31'", true),
        ("date(day) = '2022-04-01'", true),
        ("day < '2022-01-05'", true),
        ("day <= '2022-01-05'", false),
        ("day >= '2022-03-31'", false),
        ("day = '2022-03-01'", false),
        ("store_id > 2026", false),
        ("day < '2022-01-05 12:00:00'", false),
    ] {
        let sql = format!("SELECT count(*) FROM s WHERE {condition}");
        workspace.model.answers(&sql, "There were {A1}.");
        let ran = workspace
            .run(&["ask", "--yes", "How many last month?"])
            .await
            .out;
        let remark =
            "outside the data: when last read, s.day ran from January 5, 2022 to March 31, 2022.";
        // The card says it, and then the answer in place of the model's zero.
        assert_eq!(
            ran.matches(remark).count(),
            2 * usize::from(is_outside),
            "{ran}"
        );
        assert_eq!(ran.contains("There were"), !is_outside, "{ran}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_table_is_written_for_people_and_its_files_stay_exact() {
    let (workspace, _shop) = database(Engine::Postgres, SHOP, "").await;
    let sql = "SELECT date_trunc('month', day) AS m, store_id, extract(year FROM day) AS year,
        growth > 0 AS grew, sum(revenue) * 100 AS total, avg(revenue) AS mean, min(day) AS first
        FROM s GROUP BY 1, 2, 3, 4 ORDER BY 1";
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let english = workspace
        .run(&["ask", "--yes", "--csv", "out.csv", "--sql", sql])
        .await;
    assert_has(
        &squeezed(&english.out),
        &["Jan 2022 1001 2022 false 120,010.00 1,200.10 Jan 5, 2022"],
    );
    assert_has(
        &workspace.read("out.csv"),
        &["2022-01-01 00:00:00+00,1001,2022,f,120010.00,1200.1000"],
    );
    workspace.model.answers(sql, "locale: de-DE\nSiehe unten.");
    let german = workspace.run(&["ask", "--yes", "Umsatz?"]).await;
    assert_has(
        &squeezed(&german.out),
        &["März 2022 1003 2022 true 1.499.900,00 14.999,00 31.03.2022"],
    );
    assert_eq!(workspace.ask("Umsatz?").await["rows"][0][4], "120010.00");
}

/// A model wrote the questions and their SQL, and another, which saw only the requests, the
/// replies.
#[tokio::test]
#[ignore = "needs the public data; use tests/run"]
async fn a_strong_models_wordings_are_shown_in_four_languages() {
    let workspace = Workspace::new("").await;
    let chinook = public_data().join("chinook/chinook.sqlite");
    workspace.use_database(chinook.to_str().unwrap(), "");
    let all = json_lines(cases("wordings.jsonl"));
    let mut shown = 0;
    for case in &all {
        workspace
            .model
            .answers(&string(&case["sql"]), &string(&case["reply"]));
        let answer = string(&workspace.ask(&string(&case["question"])).await["answer"]);
        shown +=
            usize::from(!answer.starts_with("The query ") && !answer.starts_with("The answer is "));
    }
    println!("{shown} of {} wordings shown", all.len());
    assert!(shown * 100 >= all.len() * 95, "{shown} of {}", all.len());
}

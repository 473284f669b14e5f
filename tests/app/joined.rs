//! One query that reads both an attached file and the database.

use countersign::internals::sql::dialect::Dialect;
use countersign::internals::system::http;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::attached::{send, with_file};
use crate::support::analytic::Analytic;
use crate::support::model::{object, sql};
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch, required};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, shop};
use crate::{on_both_platforms, on_each_analytic_engine};

const TARGETS: &[u8] =
    b"store,target,owner\n1,750.50,private-Ann\n2,1000,private-Bob\n3,#N/A,private-Cy\n";
const AGAINST_TARGET: &str = "SELECT town, sum(amount) - max(target) AS above FROM sales \
    JOIN stores ON stores.id = store_id JOIN targets ON store = stores.id GROUP BY town ORDER BY town";
const ONE_ROW: &str = "CREATE TABLE one (id int);\nINSERT INTO one VALUES (1)";

/// A team whose database is the shop, with more of its keys.
async fn start(kind: Kind, keys: &str) -> Team {
    let mut team = Team::prepare(kind, "").await;
    team.workspace.sqlite("shop.db", shop::TABLES);
    team.configure(&format!(
        "[databases.shop]\nurl = \"sqlite://shop.db\"\n{keys}"
    ));
    team.serve().await;
    team
}

on_both_platforms!(
    #[ignore = "needs DuckDB; use tests/run"]
    targets_are_compared_with_sales_and_only_the_file_keeps_their_cells
);
async fn targets_are_compared_with_sales_and_only_the_file_keeps_their_cells(kind: Kind) {
    let mut team = start(kind, "").await;
    team.workspace
        .model
        .answers(AGAINST_TARGET, "Here is each town.");
    let thread = send(&team, "How did each store do?", "targets.csv", TARGETS).await;
    let card = team.card(&thread).await;
    let statement = String::from_utf8(team.file(&thread, ".sql").await).unwrap();
    assert_has(
        &statement,
        &["('1', '750.50')", "('3', NULL)", "GROUP BY town"],
    );
    assert_lacks(&statement, &["private-", "owner"]);
    let cte = &statement["WITH ".len()..statement.find("\nSELECT town").unwrap()];
    let digest = hex::encode(Sha256::digest(cte));
    let folded = format!(
        "-- WITH targets AS (3 rows, {} bytes, SHA-256 {})",
        cte.len(),
        &digest[..12]
    );
    let caveat = "target has 1 cell with no number";
    assert_has(
        &team.transcript(&thread),
        &[
            &folded,
            "3 rows of targets (store, target)",
            "shop, with targets.csv (attached)",
            caveat,
        ],
    );
    assert_eq!(card.button("Always allow"), None);

    team.restart().await;
    let answer = team.approve(&card).await;
    assert_has(&team.transcript(&thread), &["49.5", "-50"]);
    assert_has(&answer.text, &[caveat]);
    assert_eq!(answer.button("Save query"), None);
    let run = &team.workspace.audited("run_started").await[0]["detail"];
    assert_has(run["sql"].as_str().unwrap(), &[&folded]);
    assert_eq!(run["sent"][0]["sha256"], digest);
    assert_eq!(run["reads"]["targets (file)"], json!(["store", "target"]));

    team.follow_up(Who::Ada, &thread, "And again?").await;
    let again = team.next_card(&card).await;
    assert_has(
        &team.workspace.model.asked().last().unwrap().all(),
        &["JOIN targets"],
    );
    team.follow_up(Who::Ada, &thread, "forget the file").await;
    team.sees(&thread, "I have erased").await;
    team.click(Who::Bo, &again, "Approve").await;
    team.sees(&thread, "targets.csv has been erased").await;
    assert_lacks(&team.workspace.model.heard(), &["750.5", "private-"]);
    team.finish().await;
    let store = std::fs::read(team.workspace.path("countersign.db")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&store), &["750.5", "private-"]);
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn each_query_runs_where_its_tables_are_and_nothing_hidden_is_reached() {
    let mut team = start(Kind::Slack, "hidden_columns = [\"stores.rent\"]").await;
    let file = b"id,rent\n1,7\n2,8\n";
    for (name, query, database, answer) in [
        (
            "t.csv",
            "SELECT median(rent) FROM t",
            "Database: t.csv",
            "7.5",
        ),
        (
            "t.csv",
            "SELECT count(*) FROM sales",
            "Database: shop\n",
            "6",
        ),
        (
            "t.csv",
            "SELECT count(*) FROM sales, t",
            "the number of rows of t",
            "12",
        ),
        (
            "t.csv",
            "SELECT sum(amount) FROM sales NATURAL JOIN t",
            "t (id)",
            "1,200",
        ),
        (
            "t.csv",
            "WITH a AS (SELECT * FROM t) SELECT count(*) FROM a, sales",
            "t (id, rent)",
            "12",
        ),
        (
            "sales.csv",
            "SELECT count(*) FROM sales",
            "Database: sales.csv",
            "2",
        ),
        (
            "sales.csv",
            "SELECT count(*) FROM main.sales",
            "Database: shop\n",
            "6",
        ),
        (
            "sales.csv",
            "SELECT sum(amount) FROM main.sales s JOIN sales f ON f.id = s.id",
            "sales (id)",
            "1,200",
        ),
    ] {
        let thread = send(&team, query, name, file).await;
        let card = team.card(&thread).await;
        assert_has(&card.text, &[database]);
        assert_has(&team.approve(&card).await.text, &[&format!("is {answer}.")]);
    }
    for (name, query, reason) in [
        (
            "t.csv",
            "SELECT stores.rent FROM stores JOIN t USING (id)",
            "no column",
        ),
        (
            "stores.csv",
            "SELECT s.rent FROM main.stores s, stores, sales",
            "no column",
        ),
        (
            "t.csv",
            "DELETE FROM sales WHERE id IN (SELECT id FROM t)",
            "Only a query",
        ),
        ("stores.csv", "SELECT rent FROM main.stores", "no column"),
    ] {
        team.sees(&send(&team, query, name, file).await, reason)
            .await;
    }
    let long_ids = b"id\n12345678901234567891\n12345678901234567892\n";
    let thread = send(&team, "SELECT t.id FROM t, sales", "t.csv", long_ids).await;
    team.sees(&thread, "cannot be given exactly").await;
    let by_month = "SELECT month FROM t, stores ORDER BY month";
    let thread = send(&team, by_month, "t.csv", b"month\nJan\nFeb\n").await;
    team.sees(&thread, "month is text, and sorts as words do")
        .await;
    let twice = "SELECT sum(t.rent) FROM t JOIN sales ON store_id = t.id";
    let card = team.card(&send(&team, twice, "t.csv", file).await).await;
    assert_has(&card.text, &["Warning", "repeats"]);
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_table_past_the_limits_is_refused_and_one_within_them_is_no_long_sql() {
    let mut team = start(Kind::Discord, "").await;
    let file = |rows: usize, width: usize| {
        let rows = (1..=rows).map(|id| format!("{id},n{id:0width$}\n"));
        format!("id,note\n{}", String::from_iter(rows)).into_bytes()
    };
    let notes = "SELECT count(DISTINCT note) FROM t, stores";
    let card = team
        .card(&send(&team, notes, "t.csv", &file(1000, 250)).await)
        .await;
    assert_has(&team.approve(&card).await.text, &["1,000"]);
    let thread = send(&team, notes, "t.csv", &file(1001, 1)).await;
    team.sees(
        &thread,
        "t has 1,001 rows, and only a table of up to 1,000 rows and 256 KiB",
    )
    .await;
    let thread = send(&team, notes, "t.csv", &file(1000, 300)).await;
    team.sees(&thread, "too much in the columns that the query uses")
        .await;
    team.follow_up(Who::Ada, &thread, "SELECT count(t.id) FROM t, stores")
        .await;
    team.card(&thread).await;
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn look_ups_and_plans_reach_both_the_file_and_the_database() {
    let mut team = start(Kind::Slack, "").await;
    let look_up =
        |target| object(json!({ "action": "look_up", "look_up": "profile", "target": target }));
    let plan =
        format!("-- File\nSELECT median(target) AS m FROM targets;\n-- Both\n{AGAINST_TARGET};");
    team.workspace.model.drafts_in_turn([
        look_up("targets.owner, stores.town"),
        look_up("stores.town"),
        object(json!({ "action": "plan", "sql": plan, "explanation": "Compares them." })),
        sql(""),
    ]);
    let thread = send(&team, "Who is behind?", "targets.csv", TARGETS).await;
    let mut card = team.card(&thread).await;
    for (database, value) in [
        ("Database: targets.csv", "private-Ann"),
        ("Database: shop\n", "Aarau"),
    ] {
        assert_has(&card.text, &[database]);
        assert_lacks(&card.text, &["Always allow"]);
        assert_lacks(&team.workspace.model.heard(), &[value]);
        team.click(Who::Bo, &card, "Approve").await;
        card = team.next_card(&card).await;
        assert_has(&team.workspace.model.heard(), &[value]);
    }
    team.file(&thread, "-2.sql").await;
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(&thread, "Receipt").await;
    assert_has(&team.transcript(&thread), &["875.25", "49.5"]);
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_question_with_a_file_builds_on_the_threads_earlier_ones() {
    let mut team = start(Kind::Slack, "").await;
    team.workspace.model.answers(AGAINST_TARGET, "Here.");
    let earlier = "SELECT sum(amount) AS takings FROM sales";
    let card = team.card_for(earlier).await;
    team.approve(&card).await;
    let thread = Some(card.thread.as_str());
    team.deliver(&with_file(
        &team,
        thread,
        "Is that on target?",
        "targets.csv",
        TARGETS,
    ))
    .await;
    team.next_card(&card).await;
    assert_has(
        &team.workspace.model.asked().last().unwrap().all(),
        &[earlier],
    );
    team.finish().await;
}

/// The engine is the judge: each of 1,000 cells must come back as it was, and each type must work as
/// one.
async fn cells_stay_literals(mut team: Team, dialect: Dialect, config: &str) {
    team.configure(config);
    team.serve().await;
    let pieces = [
        "'",
        "''",
        "\\",
        "\\'",
        "\"",
        "`",
        "\n",
        "\n.quit\n",
        "--",
        "/*",
        "*/",
        ";",
        "?",
        "$1",
        "$$",
        "%s",
        "{x:String}",
        "{{now}}",
        "); DROP TABLE one; --",
        "\\n",
        "\\x41",
        "é",
        "語",
        "😀",
        " ",
        "\t",
        ",",
        "NULL",
        "@v",
        ":a",
    ];
    let mut random = fastrand::Rng::with_seed(36);
    let mut file = csv::Writer::from_writer(Vec::new());
    let header = [
        "n", "column1", "cost", "share", "born", "seen", "due", "starts", "worked", "ok",
    ];
    file.write_record(header).unwrap();
    let mut texts = Vec::new();
    for n in 1..=1000 {
        let text = String::from_iter(
            (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]),
        );
        // The emulator reads \x41 as an escape even after an escaped backslash.
        let text = if dialect == Dialect::Bigquery {
            text.replace("x41", "")
        } else {
            text
        };
        texts.push(format!("a{text}z"));
        let typed = match n {
            1 => ["", "", "", "", "", "", "", ""],
            _ => [
                "0.25",
                "0.333333333333333",
                "1955-03-14",
                "2024-01-05 09:30:00",
                "2024-01-05 09:30:00+02:00",
                "9:05",
                "37:30",
                "true",
            ],
        };
        file.write_record([&[&*n.to_string(), &texts[n - 1]], &typed[..]].concat())
            .unwrap();
    }
    let query = "SELECT t.n, t.column1, t.cost * 2 AS doubled, t.share, t.born, t.seen, t.due, t.starts, \
        t.worked / 3600 AS hours, CASE WHEN t.ok THEN 'yes' END AS fine, t.cost / 3 AS third \
        FROM one JOIN t ON one.id = 1 ORDER BY t.n";
    let thread = send(&team, query, "t.csv", &file.into_inner().unwrap()).await;
    team.approve(&team.card(&thread).await).await;
    let result = team.file(&thread, ".csv").await;
    let rows = Vec::from_iter(
        csv::Reader::from_reader(&result[..])
            .into_records()
            .map(Result::unwrap),
    );
    assert_eq!(rows.len(), 1000);
    for (row, text) in rows.iter().zip(&texts) {
        assert_eq!(&row[1], text, "{dialect}");
    }
    assert_eq!(String::from_iter(rows[0].iter().skip(2)), "");
    let last = &rows[999];
    let numbers = [2, 3, 8].map(|at| last[at].parse::<f64>().unwrap());
    assert_eq!(numbers, [0.5, 0.333333333333333, 37.5]);
    for (at, part) in [
        (10, "0.0833"),
        (4, "1955-03-14"),
        (5, "09:30:00"),
        (6, "07:30:00"),
        (7, "09:05:00"),
        (9, "yes"),
    ] {
        assert_has(&last[at], &[part]);
    }
    team.finish().await;
}

async fn cells_stay_literals_on(engine: Engine) {
    let team = Team::prepare(Kind::Slack, "").await;
    let database = Scratch::new(engine, &team.workspace).await;
    database.execute(ONE_ROW).await;
    cells_stay_literals(
        team,
        engine.dialect(),
        &(database.config() + "timezone = \"UTC\""),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn sqlite_takes_a_files_cells() {
    cells_stay_literals_on(Engine::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs DuckDB and PostgreSQL; use tests/run"]
async fn postgres_takes_a_files_cells() {
    cells_stay_literals_on(Engine::Postgres).await;
}

#[tokio::test]
#[ignore = "needs DuckDB, PostgreSQL, and MariaDB or MySQL; use tests/run"]
async fn a_bare_name_in_another_letter_case_never_means_the_table_of_postgres_or_mysql() {
    for (engine, outcome) in [
        (Engine::Postgres, "1 row of one (id)"),
        (Engine::Mysql, "Write the file's table as `One`"),
    ] {
        let mut team = Team::prepare(Kind::Slack, "").await;
        let database = Scratch::new(engine, &team.workspace).await;
        database
            .execute(&format!("{ONE_ROW}; CREATE TABLE two (n int)"))
            .await;
        team.configure(&database.config());
        team.serve().await;
        let query = "SELECT sum(id) FROM one, two";
        team.sees(&send(&team, query, "One.csv", b"id\n7\n").await, outcome)
            .await;
        team.finish().await;
    }
}

#[tokio::test]
#[ignore = "needs DuckDB, and MariaDB or MySQL; use tests/run"]
async fn mysql_takes_a_files_cells() {
    cells_stay_literals_on(Engine::Mysql).await;
}

#[tokio::test]
#[ignore = "needs DuckDB, and MariaDB or MySQL; use tests/run"]
async fn mysql_joins_a_files_text_under_any_collation() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let database = Scratch::new(Engine::Mysql, &team.workspace).await;
    let script = "CREATE TABLE towns (a varchar(9), b varchar(9) COLLATE utf8mb4_general_ci, \
        c varchar(9) COLLATE utf8mb4_unicode_ci, d varchar(9) CHARACTER SET latin1); \
        INSERT INTO towns VALUES ('Genève', 'Genève', 'Genève', 'Genève')";
    database.execute(script).await;
    team.configure(&database.config());
    team.serve().await;
    for column in ["a", "b", "c", "d"] {
        let query = format!("SELECT sum(n) FROM towns JOIN t ON t.town = towns.{column}");
        let thread = send(
            &team,
            &query,
            "t.csv",
            "town,n\nGenève,7\nChur,8\n".as_bytes(),
        )
        .await;
        assert_has(
            &team.approve(&team.card(&thread).await).await.text,
            &["is 7."],
        );
    }
    team.finish().await;
}

on_each_analytic_engine!(takes_a_files_cells);
async fn takes_a_files_cells(dialect: Dialect) {
    let team = Team::prepare(Kind::Slack, "").await;
    let database = Analytic::new(dialect, &team.workspace).await;
    database.execute(ONE_ROW).await;
    let config = format!(
        "[databases.shop]\nurl = \"{}\"\ntimezone = \"UTC\"",
        database.url
    );
    cells_stay_literals(team, dialect, &config).await;
}

#[tokio::test]
#[ignore = "needs DuckDB and the BigQuery emulator; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
async fn bigquerys_emulator_takes_a_files_cells() {
    let api = required("COUNTERSIGN_TEST_BIGQUERY");
    let name = format!("shop{:x}", fastrand::u32(..));
    let script = format!("CREATE SCHEMA {name}; CREATE TABLE {name}.one AS SELECT 1 AS id");
    let request = http::client()
        .unwrap()
        .post(format!("{api}/bigquery/v2/projects/{name}/queries"));
    let sent = request
        .json(&json!({ "query": script, "useLegacySql": false }))
        .send()
        .await;
    sent.unwrap().error_for_status().unwrap();
    let config =
        format!("[databases.shop]\nurl = \"bigquery://{name}/{name}\"\napi_url = \"{api}\"");
    cells_stay_literals(
        Team::prepare(Kind::Slack, "").await,
        Dialect::Bigquery,
        &config,
    )
    .await;
}

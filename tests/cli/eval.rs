//! `countersign eval`, and the checks on public question sets.

use std::collections::HashMap;
use std::path::Path;

use countersign::internals::cli::eval::compare::{ColumnMatch, Order, difference};
use serde_json::{Value, json};

use crate::render::posts::rows;
use crate::support::servers::{Engine, Scratch, json_lines, public_data};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, items, model, string};

#[test]
fn results_are_compared_by_what_they_say() {
    let by_first = || Order::By(vec![Some(0)]);
    for (gold, actual, order, is_same) in [
        (
            "#a | b; 1 | x; 2 | y",
            "b | #a; y | 2.0; x | 1",
            Order::Any,
            true,
        ),
        (
            "#a; 0.3; 1000000.1",
            "#a; 0.30000000000000004; 1000000.1000001",
            Order::Any,
            true,
        ),
        (
            "#a | b; 1 | x; 1 | y; 2 | z",
            "#a | b; 1 | y; 1 | x; 2 | z",
            by_first(),
            true,
        ),
        (
            "#a | #b; 1 | 2; 2 | 1",
            "#a | #b; 2 | 1; 1 | 2",
            by_first(),
            true,
        ),
        (
            "#a | b; 1 | x; 2 | y",
            "#a | b; 2 | y; 1 | x",
            by_first(),
            false,
        ),
        ("b; x; y", "b; y; x", Order::By(vec![None]), false),
        (
            "#a | b; 1 | x; 2 | y",
            "#a | b; 1 | y; 2 | x",
            Order::Any,
            false,
        ),
        ("#a; 1; 1; 2", "#a; 1; 2; 2", Order::Any, false),
        (
            "#a; 9007199254740993",
            "#a; 9007199254740992",
            Order::Any,
            false,
        ),
        ("#a; 1000000.01", "#a; 1000000.02", Order::Any, false),
        ("a; -", "a; NULL", Order::Any, false),
        ("a; 007", "a; 7", Order::Any, false),
    ] {
        assert_eq!(
            difference(&rows(gold), &rows(actual), &order, ColumnMatch::Exact).is_none(),
            is_same,
            "{gold} against {actual}"
        );
    }
}

#[tokio::test]
async fn eval_catches_wrong_sql_and_never_shows_the_gold() {
    let workspace = Workspace::new(
        "[databases.shop]\nurl = \"sample\"\nknowledge = \"team.toml\"\n[review]\n\
            second_person = true",
    )
    .await;
    let gold = "SELECT name FROM users WHERE id <> 77 ORDER BY age";
    let many = "SELECT a.id * 1000 + b.id FROM orders a, orders b";
    workspace.write(
        "team.toml",
        format!("[[queries]]\nquestion = \"right again\"\nsql = \"{gold};\""),
    );
    let cases = [
        (
            "right",
            gold,
            "SELECT name AS n FROM users ORDER BY age".to_owned(),
        ),
        (
            "missing",
            gold,
            "SELECT name FROM users WHERE id > 1 ORDER BY age".to_owned(),
        ),
        (
            "duplicate",
            gold,
            "SELECT iif(id = 1, 'Hiro Sato', name) FROM users ORDER BY age".to_owned(),
        ),
        (
            "order",
            gold,
            "SELECT name FROM users ORDER BY age DESC".to_owned(),
        ),
        (
            "long",
            many,
            many.replace("a.id * 1000", "a.id * 1000 + (a.id + b.id = 480)"),
        ),
        ("alternative", "SELECT 1", "SELECT 2".to_owned()),
        ("broken", "SELECT nope", "SELECT 1".to_owned()),
    ];
    let line = |(id, sql, _): &(&str, &str, String)| {
        json!({
            "id": id,
            "question": id,
            "sql": sql,
            "evidence": "a hint",
            "sql_alternatives": if *id == "alternative" { vec!["SELECT 2"] } else { vec![] },
        })
    };
    workspace.write(
        "set.jsonl",
        format!(
            "\u{FEFF}{}\r\n\r\n",
            cases
                .iter()
                .map(|case| line(case).to_string())
                .collect::<Vec<_>>()
                .join("\r\n")
        ),
    );
    workspace.model.drafts(move |asked| {
        model::sql(
            &cases
                .iter()
                .find(|(id, ..)| asked.question == format!("{id}\nHint: a hint"))
                .unwrap()
                .2,
        )
    });

    let report = workspace.run(&["eval", "--json", "set.jsonl"]).await.json();
    assert_eq!(
        json!([
            report["correct"],
            report["scored"],
            report["attempts"],
            report["tokens"]
        ]),
        json!([2, 6, 7, { "input": 700, "output": 140 }])
    );
    assert_eq!(
        items(&report["misses"])
            .iter()
            .map(|miss| string(&miss["id"]))
            .collect::<Vec<_>>(),
        ["missing", "duplicate", "order", "long", "broken"]
    );
    assert_has(&string(&report["misses"][2]["miss"]), &["wrong order"]);
    assert_lacks(&workspace.model.heard(), &["77"]);
    assert!(!workspace.path("countersign.db").exists());

    workspace.write(
        "set.jsonl",
        "{\"question\": \"a\", \"sql\": \"b\"}\n\n{\"question\": \"a\"}",
    );
    workspace
        .run(&["eval", "set.jsonl"])
        .await
        .fails_with(&["set.jsonl line 3", "`sql`"]);
}

#[tokio::test]
async fn a_recorded_run_replays_with_no_model_and_extra_columns_can_be_allowed() {
    let workspace = Workspace::new("[databases.shop]\nurl = \"shop.db\"").await;
    workspace.sqlite(
        "shop.db",
        "CREATE TABLE t (n int, kind text); INSERT INTO t VALUES (1, 'Big'), (2, 'Small')",
    );
    let case =
        |question| json!({ "question": question, "sql": "SELECT n FROM t WHERE kind = 'Big'" });
    workspace.write(
        "set.jsonl",
        format!(
            "{}\n{}\n{}",
            case("misspelt"),
            case("wider"),
            case("swapped")
        ),
    );
    workspace.model.drafts(|asked| {
        model::sql(match (asked.question.as_str(), asked.messages.len()) {
            ("misspelt", 1) => "SELECT n FROM t WHERE kind = 'big'",
            ("misspelt", _) => "SELECT n FROM t WHERE kind = 'Big'",
            ("wider", _) => "SELECT kind, n FROM t WHERE n = 1",
            _ => "SELECT kind, n FROM t WHERE n = 2",
        })
    });
    let figures = async |flags: &[&str]| {
        let report = workspace
            .run(&[&["eval", "--json", "set.jsonl"], flags].concat())
            .await
            .json();
        ["correct", "model_calls", "dead_ends"].map(|name| report[name].as_u64().unwrap())
    };
    assert_eq!(figures(&[]).await, [0, 3, 0]);
    assert_eq!(
        figures(&["--learn", "--record", "calls.jsonl"]).await,
        [1, 4, 0]
    );
    assert_has(
        &workspace.read("calls.jsonl"),
        &["'Big', 'Small'", "shop: wider"],
    );
    assert!(!workspace.path("countersign.db").exists());

    let calls = workspace.model.calls();
    workspace.run(&["learn", "--yes"]).await;
    assert_eq!(figures(&["--replay", "calls.jsonl"]).await, [1, 4, 0]);
    assert_eq!(
        figures(&["--replay", "calls.jsonl", "--allow-extra-columns"]).await,
        [2, 4, 0]
    );
    workspace.write("none.jsonl", "");
    assert_eq!(
        figures(&["--replay", "none.jsonl", "--record", "asked.jsonl"]).await,
        [0, 0, 3]
    );
    assert_eq!(
        workspace
            .read("asked.jsonl")
            .matches(r#""reply":null"#)
            .count(),
        3
    );
    assert_eq!(workspace.model.calls(), calls);
    let ran = workspace
        .run(&["eval", "set.jsonl", "--record", "calls.jsonl"])
        .await;
    ran.fails_with(&["name a new file"]);
}

/// Has the model return each question's gold SQL, and expects a full score.
async fn gold_scores_in_full(workspace: &Workspace, file: &Path, extra: &[&str]) {
    let cases = json_lines(file);
    let key = |case: &Value| {
        case["evidence"].as_str().map_or_else(
            || string(&case["question"]),
            |hint| format!("{}\nHint: {hint}", string(&case["question"])),
        )
    };
    let golds: HashMap<String, String> = cases
        .iter()
        .map(|case| (key(case).trim().to_owned(), string(&case["sql"])))
        .collect();
    workspace
        .model
        .drafts(move |asked| model::sql(&golds[&asked.question]));
    let report = workspace
        .run(&[&["eval", "--json", file.to_str().unwrap()], extra].concat())
        .await
        .json();
    assert_eq!(
        (&report["misses"], &report["correct"]),
        (&json!([]), &json!(cases.len()))
    );
}

#[tokio::test]
#[ignore = "needs the public data"]
async fn spider_gives_the_same_rows_as_sqlite_itself() {
    let spider = public_data().join("spider");
    let workspace = Workspace::new("").await;
    gold_scores_in_full(
        &workspace,
        &spider.join("questions.jsonl"),
        &["--sqlite-folder", spider.join("db").to_str().unwrap()],
    )
    .await;

    let cases = json_lines(spider.join("questions.jsonl"));
    let mut warned = 0;
    for cases in cases.chunk_by(|one, next| one["db"] == next["db"]) {
        let path = spider.join(format!("db/{}.sqlite", string(&cases[0]["db"])));
        workspace.configure(&format!("[databases.shop]\nurl = '{}'", path.display()));
        let sqlite = rusqlite::Connection::open_with_flags(
            &path,
            rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
        )
        .unwrap();
        let golds = cases.iter().map(|case| case["sql"].as_str().unwrap());
        let rows = |sql: &str| {
            let mut statement = sqlite.prepare(sql).unwrap();
            let width = statement.column_count();
            statement
                .query_map([], |row| {
                    Ok((0..width)
                        .map(|at| format!("{:?}", row.get_ref(at)))
                        .collect::<Vec<_>>())
                })
                .unwrap()
                .flatten()
                .collect::<Vec<_>>()
        };
        for (gold, verdict) in golds
            .clone()
            .zip(workspace.judge(golds, ["--database", "shop"]).await)
        {
            let mut results = [rows(&string(&verdict["sql"])), rows(gold)];
            if !gold.to_lowercase().contains("order by") {
                results.iter_mut().for_each(|rows| rows.sort());
            }
            assert_eq!(results[0], results[1], "{gold}");
            warned += usize::from(verdict["warnings"].is_array());
        }
    }
    println!(
        "Spider: warnings on {warned} of {} gold queries",
        cases.len()
    );
    assert!(warned * 50 <= cases.len());
}

#[tokio::test]
#[ignore = "needs the public data and PostgreSQL; use tests/run"]
async fn defog_and_chinook_work_on_postgres() {
    let data = public_data();
    let workspace = Workspace::new("").await;
    let file = data.join("defog/questions.postgres.jsonl");
    let cases = json_lines(&file);
    let mut config = String::new();
    let mut warned = 0;
    for name in [
        "academic",
        "broker",
        "car_dealership",
        "geography",
        "restaurants",
        "scholar",
    ] {
        let database = Scratch::new(Engine::Postgres, &workspace).await;
        database
            .execute(
                &std::fs::read_to_string(data.join(format!("defog/db/{name}.postgres.sql")))
                    .unwrap(),
            )
            .await;
        workspace.configure(&database.config());
        let golds = cases
            .iter()
            .filter(|case| case["db"] == name)
            .map(|case| case["sql"].as_str().unwrap());
        for (gold, verdict) in golds
            .clone()
            .zip(workspace.judge(golds, ["--database", "shop"]).await)
        {
            assert_eq!(verdict["allowed"], true, "{gold}: {verdict}");
            let gold = format!("SELECT ROW(q.*)::text FROM ({gold}\n) q");
            let checked = format!("SELECT ROW(q.*)::text FROM ({}) q", string(&verdict["sql"]));
            assert_eq!(
                database
                    .number(&format!(
                        "SELECT count(*) FROM (({gold} EXCEPT ALL {checked}) \
                         UNION ALL ({checked} EXCEPT ALL {gold})) d"
                    ))
                    .await,
                0,
                "{gold}"
            );
            warned += usize::from(verdict["warnings"].is_array());
        }
        config += &database
            .config()
            .replace("databases.shop", &format!("databases.{name}"));
    }
    println!(
        "defog: warnings on {warned} of {} gold queries",
        cases.len()
    );
    workspace.configure(&config);
    gold_scores_in_full(&workspace, &file, &[]).await;

    let chinook = Scratch::new(Engine::Postgres, &workspace).await;
    chinook
        .execute(
            std::fs::read_to_string(data.join("chinook/chinook.postgres.sql"))
                .unwrap()
                .split_once("\\c chinook;")
                .unwrap()
                .1,
        )
        .await;
    workspace.configure(&chinook.config());
    workspace.model.drafts(|_| {
        model::sql(
            "SELECT count(*), sum(l.unit_price) FROM track t LEFT \
             JOIN invoice_line l USING (track_id) WHERE l.track_id IS NOT NULL",
        )
    });
    assert_eq!(
        workspace.ask("What was sold?").await["rows"],
        json!([["2240", "2328.60"]])
    );
}

#[tokio::test]
#[ignore = "needs the public data"]
async fn the_guard_allows_the_queries_that_analysts_write() {
    let data = public_data();
    let workspace = Workspace::new("").await;
    let golds = json_lines(data.join("gold-sql.jsonl"));
    for (dialect, least) in [
        ("sqlite", 0.995),
        ("postgres", 0.995),
        ("mysql", 0.995),
        ("tsql", 0.98),
        ("bigquery", 0.98),
        ("snowflake", 1.0),
    ] {
        let verdicts = workspace
            .judge(
                golds
                    .iter()
                    .filter(|gold| gold["dialect"] == dialect)
                    .map(|gold| gold["sql"].as_str().unwrap()),
                ["--dialect", dialect],
            )
            .await;
        let allowed: Vec<&str> = verdicts
            .iter()
            .filter_map(|verdict| verdict["sql"].as_str())
            .collect();
        println!("{dialect}: {} of {} allowed", allowed.len(), verdicts.len());
        assert!(allowed.len() as f64 >= least * verdicts.len() as f64);
        // The check before a run must find the text unchanged.
        for (first, second) in allowed.iter().zip(
            workspace
                .judge(allowed.iter().copied(), ["--dialect", dialect])
                .await,
        ) {
            assert_eq!(second["sql"], *first);
        }
    }
}

#[tokio::test]
#[ignore = "needs the public data"]
async fn the_first_request_holds_the_needed_tables_of_a_wide_schema() {
    let spider = public_data().join("spider");
    let workspace = Workspace::new("[databases.shop]\nurl = \"wide.db\"").await;
    workspace.sqlite(
        "wide.db",
        &format!(
            "BEGIN; {} COMMIT",
            std::fs::read_to_string(spider.join("wide.sqlite.sql")).unwrap()
        ),
    );
    let cases = json_lines(spider.join("wide.questions.jsonl"));
    workspace.write(
        "set.jsonl",
        cases
            .iter()
            .map(|case| {
                format!(
                    "{}\n",
                    json!({ "question": case["question"], "sql": "SELECT 1" })
                )
            })
            .collect::<String>(),
    );
    workspace.model.drafts(|_| model::sql("SELECT 1"));
    assert_eq!(workspace.run(&["eval", "set.jsonl"]).await.code, 0);

    let prompts: HashMap<String, String> = workspace
        .model
        .asked()
        .iter()
        .map(|asked| (asked.question.clone(), asked.all().to_lowercase()))
        .collect();
    let is_covered = |case: &&Value| {
        items(&case["tables"]).iter().all(|table| {
            prompts[string(&case["question"]).trim()]
                .contains(&format!("\n{}(", string(table).to_lowercase()))
        })
    };
    let covered = cases.iter().filter(is_covered).count();
    let longest = prompts
        .values()
        .map(|prompt| prompt.chars().count())
        .max()
        .unwrap();
    println!(
        "wide schema: {covered} of {} covered, in at most {longest} characters",
        cases.len()
    );
    assert!(covered * 100 >= cases.len() * 98 && longest <= 24_000);
}

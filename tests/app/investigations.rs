//! Plans of several queries, the rounds that follow from their results, and the report.

use serde_json::{Value, json};

use crate::support::model::{self, Says};
use crate::support::room::{Seen, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, items, string, until};
use crate::{on_both_platforms, on_each_engine};

const SHOP: &str = "
    CREATE TABLE sales (id INTEGER PRIMARY KEY, store TEXT, sold_on DATE, amount REAL, note TEXT);
    INSERT INTO sales (store, sold_on, amount) VALUES
        ('North', '2026-06-03', 700), ('South', '2026-06-10', 500), ('West', '2026-06-30', 300),
        ('North', '2026-07-02', 100), ('South', '2026-07-15', 450), ('West', '2026-07-31', 350);";
const WHY: &str = "Why did revenue drop in July 2026?";
const TOTALS: &str = "SELECT strftime('%Y-%m', sold_on) AS month, sum(amount) AS revenue, \
    max(sold_on) AS last_sale FROM sales WHERE sold_on >= '2026-06-01' AND sold_on < '2026-08-01' \
    GROUP BY 1";
const BY_STORE: &str = "SELECT store, \
    sum(CASE WHEN sold_on < '2026-07-01' THEN amount ELSE 0 END) AS june, \
    sum(CASE WHEN sold_on >= '2026-07-01' THEN amount ELSE 0 END) AS july FROM sales \
    WHERE sold_on < '2026-08-01' GROUP BY store";
const COUNT: &str = "SELECT count(*) AS sales FROM sales";
const OVERFLOW: &str = "SELECT sum(9223372036854775807) AS too_much FROM sales";
const FELL: &str = "Revenue went from {B1} in {A1} to {B2} in {A2}.";
const FELL_AS_SHOWN: &str = "Revenue went from 1,500 in June 2026 to 900 in July 2026. [1]";

fn statements(queries: &[&str]) -> String {
    let titled = (b'A'..).zip(queries);
    let titled = titled.map(|(letter, sql)| format!("-- Check {}\n{sql};\n", char::from(letter)));
    titled.collect()
}

fn fences(queries: &[&str]) -> String {
    Vec::from_iter(queries.iter().map(|sql| format!("```\n{sql}\n```"))).join("\n")
}

fn plan(queries: &[&str]) -> Says {
    let sql = statements(queries);
    model::object(json!({ "action": "plan", "sql": sql, "explanation": "Compares the months." }))
}

/// A report whose finding is that revenue fell, with these keys besides.
fn report(mut keys: Value) -> Says {
    keys["finding"] = json!([{ "query": 1, "text": FELL }]);
    model::object(keys)
}

fn wants_more(queries: &[&str]) -> Says {
    report(json!({ "sql": statements(queries), "why": "The stores may differ." }))
}

async fn shop_team(kind: Kind, keys: &str, replies: Vec<Says>) -> Team {
    let config = format!("[databases.shop]\nurl = \"sqlite://shop.db\"\n{keys}\n");
    let mut team = Team::prepare(kind, &config).await;
    team.workspace.sqlite("shop.db", SHOP);
    team.workspace.model.drafts_in_turn(replies);
    team.serve().await;
    team
}

async fn shop_workspace(replies: Vec<Says>) -> Workspace {
    let workspace = Workspace::new("[databases.shop]\nurl = \"sqlite://shop.db\"\n").await;
    workspace.sqlite("shop.db", SHOP);
    workspace.model.drafts_in_turn(replies);
    workspace
}

/// The number of each query that the audit has as started, in order.
async fn started(workspace: &Workspace) -> Vec<u64> {
    let entries = workspace.audited("run_started").await;
    let numbers = entries
        .iter()
        .map(|entry| entry["detail"]["query"].as_u64());
    numbers.flatten().collect()
}

async fn has_erased_its_rows(team: &Team) {
    let touch = "UPDATE countersign_results SET body = body";
    until("the rows to be erased", async || {
        (team.alter_store(touch) == 0).then_some(())
    })
    .await;
}

async fn approve_and_await_the_next(team: &Team, card: &Seen) -> Seen {
    team.click(Who::Bo, card, "Approve").await;
    team.next_card(card).await
}

on_both_platforms!(two_rounds_end_in_a_report_with_every_result);
async fn two_rounds_end_in_a_report_with_every_result(kind: Kind) {
    let conclusion = report(json!({
        "evidence": [{ "query": 3, "text": "{A1} accounts for {part B1 C1} of {difference C B}." }],
        "breakdowns": [{ "query": 3, "before": "B", "after": "C" }],
        "charts": [{ "query": 3, "kind": "bar", "x": ["A"], "y": ["B", "C"], "title": "Stores" }],
        "not_checked": ["Prices."],
    }));
    let replies = vec![
        plan(&[TOTALS, OVERFLOW]),
        wants_more(&[BY_STORE]),
        conclusion,
    ];
    let mut team = shop_team(kind, "", replies).await;
    let card = team.card_for(WHY).await;
    let thread = &card.thread;
    let shown = team.transcript(thread);
    assert_has(
        &shown,
        &[
            "Query 1: Check A",
            "Query 2: Check B",
            "Period: sold_on",
            "Reads: all rows of",
        ],
    );
    assert_eq!(card.button("Always allow"), None);
    assert!(started(&team.workspace).await.is_empty());

    let second = approve_and_await_the_next(&team, &card).await;
    assert_has(
        &second.text,
        &[FELL_AS_SHOWN, "The stores may differ.", "Query 3: Check A"],
    );
    assert_eq!(started(&team.workspace).await, [1, 2]);
    team.restart().await;
    let last = team.approve(&second).await;
    assert_has(
        &team.transcript(thread),
        &[
            "North accounts for 100% of -600. [3]",
            "North accounts for 100.0% of the change of -600. [3]",
            "• Prices.",
            "[2] Check B. It failed: integer overflow",
            "The data was read anew at [3]",
        ],
    );
    assert_lacks(&team.transcript(thread), &["is partial"]);
    let turn = card.turn();
    team.file(thread, &format!("chart-3-{turn}.png")).await;
    team.file(thread, &format!("result-1-{turn}.csv")).await;
    let csv = team.file(thread, &format!("result-3-{turn}.csv")).await;
    assert_has(&String::from_utf8(csv).unwrap(), &["North,700.0,100.0"]);
    assert_eq!(team.workspace.model.calls(), 3);
    has_erased_its_rows(&team).await;

    team.workspace.model.drafts(|_| model::sql(COUNT));
    let form = team.open_form(Who::Ada, &last, "Wrong").await;
    team.submit(Who::Ada, &form, "Count them instead.").await;
    team.card(thread).await;
    assert_has(
        &team.workspace.model.asked()[3].all(),
        &["AS june", "Count them instead."],
    );
    team.finish().await;
}

on_both_platforms!(a_rejection_ends_with_what_was_found);
async fn a_rejection_ends_with_what_was_found(kind: Kind) {
    let mut team = shop_team(kind, "", vec![plan(&[TOTALS]), wants_more(&[BY_STORE])]).await;
    let card = team.card_for(WHY).await;
    let second = approve_and_await_the_next(&team, &card).await;
    team.click(Who::Bo, &second, "Reject").await;
    let report = team.sees(&card.thread, "· Receipt").await;
    assert_has(
        &report.text,
        &[FELL_AS_SHOWN, "Query 2 was not run: Check A"],
    );
    team.file(&card.thread, ".csv").await;
    assert_eq!(started(&team.workspace).await, [1]);
    has_erased_its_rows(&team).await;
    team.finish().await;
}

#[tokio::test]
async fn an_expiry_ends_with_what_was_found() {
    let replies = vec![plan(&[TOTALS]), wants_more(&[BY_STORE])];
    let mut team = shop_team(Kind::Slack, "", replies).await;
    let card = team.card_for(WHY).await;
    approve_and_await_the_next(&team, &card).await;
    team.kill().await;
    team.alter_store(
        "UPDATE countersign_turns SET due_ms = 0,
             body = json_set(body, '$.question.state.awaiting.wait', json_object('deadline_ms', 1))",
    );
    team.alter_store("UPDATE countersign_threads SET due_ms = 0, lease_until_ms = 0");
    team.serve().await;
    assert_has(
        &team.sees(&card.thread, "· Receipt").await.text,
        &[FELL_AS_SHOWN],
    );
    team.sees(&card.thread, "it has expired").await;
    team.finish().await;
}

on_both_platforms!(a_persons_own_statements_get_one_card_and_no_model);
async fn a_persons_own_statements_get_one_card_and_no_model(kind: Kind) {
    let mut team = shop_team(kind, "", Vec::new()).await;
    let card = team
        .card_for(&fences(&[
            BY_STORE,
            "SELECT 'a;b' AS text; -- Text\n-- ----\n-- Last\nSELECT 2",
        ]))
        .await;
    assert_has(
        &team.transcript(&card.thread),
        &["Query 2: Text", "Query 3: Last", "'a;b'"],
    );

    let form = team.open_form(Who::Ada, &card, "Edit").await;
    assert_has(&form.wire.to_string(), &["-- Last"]);
    let refusal = team
        .submit_in_vain(Who::Ada, &form, &statements(&[COUNT, "SELECT x FROM y"]))
        .await;
    assert_has(&refusal, &["Query 2: "]);
    team.submit(Who::Ada, &form, &statements(&[BY_STORE, TOTALS]))
        .await;
    let edited = team.next_card(&card).await;
    team.click(Who::Bo, &card, "Approve").await;
    team.is_told(Who::Bo, &card.thread, "").await;
    assert!(started(&team.workspace).await.is_empty());
    team.approve(&edited).await;
    assert_has(
        &team.transcript(&card.thread),
        &["South", "450", "1,500", "Receipt"],
    );
    assert_eq!(team.workspace.model.calls(), 0);
    team.finish().await;
}

#[tokio::test]
async fn a_plan_holds_no_write_and_at_most_five_queries() {
    let workspace = shop_workspace(vec![plan(&[COUNT; 6])]).await;
    let writes = "[databases.shop.writes]\nurl = \"sqlite://shop.db\"\ntables = [\"sales\"]\n\
        approvers = [\"slack:U2\"]";
    workspace.use_database("sqlite://shop.db", writes);
    let answer = workspace
        .ask(&fences(&[COUNT, "DELETE FROM sales WHERE id = 1"]))
        .await;
    assert_eq!(answer["status"], "refused");
    assert_has(
        &string(&answer["answer"]),
        &["Query 2: A write is never part of a plan"],
    );
    let answer = workspace.ask(WHY).await;
    assert_has(
        &string(&answer["answer"]),
        &["from 1 to 5 queries, and it has 6"],
    );
    assert!(workspace.audited("proposed").await.is_empty());
}

#[tokio::test]
async fn a_later_plan_is_repaired_and_revised_with_the_results_in_view() {
    let workspace = shop_workspace(vec![
        plan(&[TOTALS]),
        wants_more(&["SELECT nothing FROM sales"]),
        wants_more(&[COUNT]),
        wants_more(&[BY_STORE]),
        report(json!({})),
    ])
    .await;
    let ran = workspace
        .type_into(&["ask", "--json", WHY], "y\nr\nBy store, please.\ny\n")
        .await;
    let answer = ran.json();
    let queries = items(&answer["queries"]);
    assert_eq!(queries.len(), 2, "{ran:?}");
    assert_eq!(queries[1]["columns"], json!(["store", "june", "july"]));
    assert_eq!(queries[1]["purpose"], "Check A");
    assert_eq!(answer["answer"], FELL_AS_SHOWN);
    assert_eq!(
        (&answer["sql"], &answer["rows"]),
        (&queries[0]["sql"], &queries[0]["rows"])
    );
    let asked = workspace.model.asked();
    assert_has(&asked[2].all(), &["1500.0", "That failed: Query 2: "]);
    assert_has(&asked[3].all(), &["1500.0", "By store, please."]);
}

#[tokio::test]
async fn rounds_queries_and_tokens_each_have_a_budget() {
    let cases = [
        (vec![plan(&[TOTALS]), wants_more(&[COUNT])], 3),
        (
            vec![
                plan(&[TOTALS; 5]),
                wants_more(&[COUNT; 5]),
                wants_more(&[COUNT; 2]),
            ],
            12,
        ),
    ];

    for (replies, queries) in cases {
        let workspace = shop_workspace(replies).await;
        let ran = workspace.run(&["ask", "--yes", WHY]).await;
        assert_has(&ran.out, &[FELL_AS_SHOWN, "has used its budget"]);
        assert_eq!(started(&workspace).await.len(), queries);
        assert_has(
            &workspace.model.asked()[3].all(),
            &["No further query can run"],
        );
    }
    let workspace = shop_workspace(vec![plan(&[TOTALS]), wants_more(&[COUNT])]).await;
    *workspace.model.server.lock().unwrap() = model::Server::Careless { tokens: 60_000 };
    assert_has(
        &workspace.run(&["ask", "--yes", WHY]).await.out,
        &["has used its budget"],
    );
    assert_eq!(started(&workspace).await, [1, 2]);
}

#[tokio::test]
async fn a_report_shows_no_figure_of_the_models_own_and_names_no_cause() {
    let flawed = report(json!({
        "evidence": [
            { "query": 1, "text": "It fell by 37%." },
            { "query": 0, "text": "North lost {B1}." },
            { "query": 2, "text": "{A2} made {C1}." },
            { "query": 2, "text": "{A1} caused it." },
            { "query": 3, "text": "We lost {A1}." },
        ],
        "not_checked": ["The other 12 stores."],
        "breakdowns": [{ "query": 1, "before": "B", "after": "C" }],
    }));
    let workspace = shop_workspace(vec![
        plan(&[TOTALS, BY_STORE, "SELECT 4711 AS lost"]),
        flawed,
    ])
    .await;
    let answer = workspace.ask(WHY).await;
    assert_eq!(answer["answer"], FELL_AS_SHOWN);
    let correction = workspace.model.asked()[2].messages.last().unwrap().clone();
    assert_eq!(correction.matches("In ").count(), 7, "{correction}");
    assert_eq!(workspace.model.calls(), 3);
}

#[tokio::test]
async fn the_parts_of_a_change_add_up_to_the_whole() {
    let breakdown = json!({
        "finding": [{ "query": 0, "text": "It has changed." }],
        "breakdowns": [{ "query": 1, "before": "B", "after": "C" }],
    });
    let mut random = fastrand::Rng::with_seed(22);
    for stores in [2, 3, 6, 7, 80] {
        let workspace =
            shop_workspace(vec![plan(&[BY_STORE]), model::object(breakdown.clone())]).await;
        let mut script = "DELETE FROM sales;".to_owned();
        let mut thousandths = 0;
        for store in 0..stores {
            let june = random.i64(5_000..9_000_000);
            let july = june * random.i64(30..100) / 100;
            thousandths += july - june;
            script += &format!(
                "INSERT INTO sales (store, sold_on, amount) VALUES
                 ('s{store}', '2026-06-01', {june} / 1000.0), ('s{store}', '2026-07-01', {july} / \
                     1000.0);"
            );
        }
        workspace.sqlite("shop.db", &script);
        let shown = workspace.run(&["ask", "--yes", WHY]).await.out;
        let table = shown
            .lines()
            .skip_while(|line| !line.ends_with("share"))
            .skip(2);
        let figures = |line: &str| {
            let cells = line.split_whitespace().rev().take(4);
            Vec::from_iter(
                cells.map(|cell| cell.replace([',', '.', '%'], "").parse::<i64>().unwrap()),
            )
        };
        let mut parts = Vec::from_iter(table.take_while(|line| !line.is_empty()).map(figures));
        let whole = parts.pop().expect(&shown);
        assert_eq!(parts.len(), stores.min(6), "{shown}");
        for (at, total) in whole.iter().enumerate() {
            assert_eq!(
                parts.iter().map(|part| part[at]).sum::<i64>(),
                *total,
                "{shown}"
            );
        }
        assert_eq!(whole[0], 1000);
        assert_eq!(whole[1], thousandths, "{shown}");
    }
}

#[tokio::test]
async fn a_partial_period_is_called_partial_by_code() {
    let workspace = shop_workspace(Vec::new()).await;
    workspace.sqlite("shop.db", "DELETE FROM sales WHERE sold_on > '2026-07-20'");
    let first_sale = TOTALS.replace("max(", "min(");
    let listed = "SELECT max(sold_on) AS last FROM sales WHERE strftime('%Y-%m', sold_on) IN \
        ('2026-06', '2026-07')"
        .to_owned();
    let open_ended = "SELECT count(*) AS n FROM sales WHERE sold_on >= '2026-07-01'";
    let cases = [
        (
            TOTALS,
            Some("up to July 31, 2026 is partial: the last date in the results is July 15"),
        ),
        (
            open_ended,
            Some("is partial: it runs up to the day of the query"),
        ),
        (&first_sale, None),
        (&listed, Some("up to July 31, 2026 is partial")),
    ];
    for (sql, warning) in cases {
        let shown = workspace
            .run(&["ask", "--yes", &fences(&[sql, COUNT])])
            .await
            .out;
        assert_eq!(shown.contains("is partial"), warning.is_some(), "{shown}");
        assert_has(&shown, &[warning.unwrap_or("Receipt")]);
    }
}

on_both_platforms!(held_results_reach_neither_the_thread_nor_the_model);
async fn held_results_reach_neither_the_thread_nor_the_model(kind: Kind) {
    let mut team = shop_team(kind, "preview = true", vec![plan(&[TOTALS, BY_STORE])]).await;
    for verdict in ["Discard", "Share"] {
        let card = team.card_for(WHY).await;
        team.click(Who::Bo, &card, "Approve").await;
        let held = team.with_button(&card.thread, "Share").await;
        team.click(Who::Bo, &held, "Preview").await;
        team.is_told(Who::Bo, &card.thread, "1500").await;
        team.is_told(Who::Bo, &card.thread, "South").await;
        assert_lacks(&team.transcript(&card.thread), &["South", "1,500"]);
        team.click(Who::Bo, &held, verdict).await;
        team.sees(
            &card.thread,
            if verdict == "Share" {
                "· Receipt"
            } else {
                "Discarded"
            },
        )
        .await;
        has_erased_its_rows(&team).await;
        assert_eq!(
            team.transcript(&card.thread).contains("South"),
            verdict == "Share"
        );
    }
    assert_eq!(team.workspace.model.calls(), 2);
    team.finish().await;
}

#[tokio::test]
async fn without_shared_values_the_tables_are_shown_and_no_round_follows() {
    let workspace = shop_workspace(vec![plan(&[TOTALS, BY_STORE])]).await;
    workspace.configure("share_values = false\n[databases.shop]\nurl = \"sqlite://shop.db\"");
    assert_has(
        &workspace.run(&["ask", "--yes", WHY]).await.out,
        &["South", "1,500"],
    );
    assert_eq!(workspace.model.calls(), 1);
}

#[tokio::test]
async fn allowed_queries_need_no_click_and_a_cell_can_at_most_bring_a_card() {
    let of_store = |store: &str| format!("SELECT count(*) AS n FROM sales WHERE store = {store}");
    let mut team = shop_team(Kind::Slack, "", Vec::new()).await;
    let card = team.card_for(&of_store("'North'")).await;
    let id = team.allow(Who::Bo, &card, &[1], 30).await;
    let planted = of_store("'x' OR note IS NULL");
    team.workspace.model.drafts_in_turn([
        plan(&[TOTALS]),
        wants_more(&[&of_store("'South'"), &of_store("'West'")]),
        wants_more(&[&of_store("'West'"), &planted]),
    ]);
    let card = team.card_for(WHY).await;
    let third = approve_and_await_the_next(&team, &card).await;
    assert_has(&third.text, &["OR note IS NULL"]);
    assert_has(
        &team.transcript(&card.thread),
        &["Each query has a standing approval", "«'South'»", &id],
    );
    let runs = team.workspace.audited("run_started").await;
    let runs = runs.iter().filter(|run| run["turn"] == card.turn());
    let authorities = Vec::from_iter(runs.map(|run| run["detail"]["allowance"].as_str()));
    assert_eq!(authorities, [None, Some(&*id), Some(&*id)]);
    team.finish().await;
}

/// A plan on the shop of `tests/cases`, whose second query runs into the timeout.
async fn slow_plan(engine: Engine, timeout: &str) -> (Team, Scratch, Seen) {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Scratch::shop(engine, &team.workspace).await;
    team.configure(&format!("{}timeout = \"{timeout}\"\n", shop.config()));
    team.serve().await;
    let queries = [
        "SELECT count(*) AS n FROM orders",
        &shop.slow_query(),
        "SELECT 'last' AS word",
    ];
    let card = team.card_for(&fences(&queries)).await;
    team.click(Who::Bo, &card, "Approve").await;
    let running = team.with_button(&card.thread, "Cancel").await;
    until("the slow query", async || {
        (started(&team.workspace).await == [1, 2]).then_some(())
    })
    .await;
    (team, shop, running)
}

on_each_engine!(cancel_stops_all_of_a_plan);
async fn cancel_stops_all_of_a_plan(engine: Engine) {
    let (mut team, shop, running) = slow_plan(engine, "50s").await;
    team.click(Who::Ada, &running, "Cancel").await;
    team.sees(&running.thread, "cancelled the query").await;
    until("the server to stop", async || {
        (shop.slow_queries_running().await == 0).then_some(())
    })
    .await;
    has_erased_its_rows(&team).await;
    team.finish().await;
    assert_eq!(started(&team.workspace).await, [1, 2]);
}

on_each_engine!(a_kill_repeats_no_finished_query_and_a_timeout_loses_no_other);
async fn a_kill_repeats_no_finished_query_and_a_timeout_loses_no_other(engine: Engine) {
    let (mut team, _shop, running) = slow_plan(engine, "5s").await;
    team.kill().await;
    team.alter_store("UPDATE countersign_threads SET lease_until_ms = 0");
    team.serve().await;
    team.sees(&running.thread, "· Receipt").await;
    assert_has(
        &team.transcript(&running.thread),
        &["It failed: the query ran past", "read anew at [3]"],
    );
    assert_eq!(started(&team.workspace).await, [1, 2, 2, 3]);
    team.finish().await;
}

on_each_engine!(a_plans_queries_see_the_same_data_while_it_changes);
async fn a_plans_queries_see_the_same_data_while_it_changes(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    workspace.configure(&shop.config());
    let failing = match engine {
        Engine::Sqlite => {
            shop.execute("PRAGMA journal_mode = WAL").await;
            "SELECT sum(9223372036854775807) AS n FROM orders"
        }
        Engine::Postgres | Engine::Mysql => "SELECT (SELECT id FROM orders) AS n",
    };
    let total = "SELECT sum(total) AS total FROM orders";
    let text = fences(&[total, failing, total, total, total]);
    let keep_changing = async {
        loop {
            shop.execute("UPDATE orders SET total = total + 1 WHERE id = 1")
                .await;
            tokio::task::yield_now().await;
        }
    };
    let ask_twice = async { [workspace.ask(&text).await, workspace.ask(&text).await] };
    let answers = tokio::select! {
        answers = ask_twice => answers,
        never = keep_changing => never,
    };
    for answer in &answers {
        let queries = items(&answer["queries"]);
        assert!(queries[1]["error"].is_string(), "{answer}");
        assert!(
            queries[2..]
                .iter()
                .all(|query| query["rows"] == queries[0]["rows"]),
            "{answer}"
        );
    }
    assert_ne!(answers[0]["rows"], answers[1]["rows"]);
}

#[tokio::test]
async fn a_segment_that_stops_early_does_not_make_its_period_partial() {
    let workspace = shop_workspace(Vec::new()).await;
    let totals = TOTALS.replace("max(", "min(");
    let of_north = TOTALS.replace("WHERE", "WHERE store = 'North' AND");
    let text = format!(
        "Please run these: {} Thanks!",
        fences(&[&totals, &of_north])
    );
    let shown = workspace.run(&["ask", "--yes", &text]).await.out;
    assert_has(&shown, &["Jul 2, 2026"]);
    assert_lacks(&shown, &["is partial"]);
}

#[tokio::test]
async fn neither_a_selection_nor_averages_get_a_table_of_parts() {
    let fallen = format!("{BY_STORE} HAVING july < june");
    let picked = format!("WITH stores AS ({BY_STORE}) SELECT * FROM stores WHERE july < june");
    let averages =
        "WITH means AS (SELECT store, sold_on, avg(amount) AS amount FROM sales GROUP BY 1, 2) ";
    let averages = averages.to_owned() + &BY_STORE.replace("FROM sales", "FROM means");
    for (sql, has_parts) in [
        (BY_STORE, true),
        (&fallen, false),
        (&picked, false),
        (&averages, false),
    ] {
        let reply = report(json!({
            "evidence": [{ "query": 2, "text": "{A1} accounts for {part B1 C1}." }],
            "breakdowns": [{ "query": 2, "before": "B", "after": "C" }],
        }));
        let workspace = shop_workspace(vec![plan(&[TOTALS, sql]), reply]).await;
        let shown = workspace.run(&["ask", "--yes", WHY]).await.out;
        assert_has(&shown, &[FELL_AS_SHOWN]);
        assert_eq!(shown.contains("accounts for"), has_parts, "{shown}");
    }
}

#[tokio::test]
async fn a_finding_outlives_a_revision_and_a_rejection() {
    let only_sql = model::object(json!({ "sql": statements(&[COUNT]) }));
    let workspace = shop_workspace(vec![plan(&[TOTALS]), wants_more(&[BY_STORE]), only_sql]).await;
    let answer = workspace
        .type_into(&["ask", "--json", WHY], "y\nr\nCount.\nn\n")
        .await
        .json();
    assert_eq!(answer["status"], "rejected");
    assert_eq!(answer["answer"], FELL_AS_SHOWN);
}

#[tokio::test]
async fn a_report_obeys_the_rules_of_its_own_day() {
    for keys in ["preview = true", "hidden_columns = [\"sales.store\"]"] {
        let workspace = shop_workspace(vec![plan(&[TOTALS, BY_STORE]), wants_more(&[COUNT])]).await;
        let waiting = workspace
            .type_into(&["ask", "--json", WHY], "y\nlater\n")
            .await
            .json();
        workspace.use_database("sqlite://shop.db", keys);
        let ran = workspace
            .type_into(&["ask", "--thread", &string(&waiting["thread"])], "n\n")
            .await;
        assert_has(&ran.out, &["its result is withheld"]);
        assert_lacks(&ran.out, &["South"]);
    }
}

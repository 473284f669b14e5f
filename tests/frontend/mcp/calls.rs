//! The tools, as the official Python client calls them.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::{OTHER_TOKEN, TOKEN, prepare, serve, start, with_clients};
use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Place, Seen, Who};
use crate::support::servers::required;
use crate::support::team::{Kind, Team};
use crate::support::{PATIENCE, assert_has, assert_lacks, items, string, until};

const SHOP: &str = "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, email TEXT);
    CREATE TABLE salaries (amount INTEGER);
    INSERT INTO customers VALUES (1, 'Quentin', 'q@example.com'), (2, NULL, 'r@example.com');";
const NAMES: &str = "SELECT name FROM customers ORDER BY id";

struct Agent {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    greeting: Value,
}

impl Agent {
    async fn connect(url: &str) -> Self {
        Self::with(url, TOKEN, "auto").await
    }

    async fn with(url: &str, token: &str, mode: &str) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frontend/mcp/client.py");
        let mut process = Command::new(required("COUNTERSIGN_TEST_MCP_PYTHON"))
            .args([script, url, mode])
            .env_clear()
            .env("MCP_TOKEN", token)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut agent = Self {
            process,
            lines,
            greeting: Value::Null,
        };
        agent.greeting = agent.read().await;
        agent
    }

    async fn read(&mut self) -> Value {
        let line = tokio::time::timeout(PATIENCE, self.lines.next_line()).await;
        serde_json::from_str(&line.unwrap().unwrap().expect("the client replies")).unwrap()
    }

    /// The structured content, or else the text of an error.
    async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let line = format!("{}\n", json!([tool, arguments]));
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(line.as_bytes()).await.unwrap();
        let result = self.read().await;
        let text = &result["content"][0]["text"];
        let object = &result["structuredContent"];
        let is_error =
            object.is_null() || object["status"] == "refused" || object["status"] == "failed";
        assert_eq!(result["isError"], is_error, "{result}");
        if object.is_null() {
            return text.clone();
        }
        assert_eq!(
            serde_json::from_str::<Value>(&string(text)).unwrap(),
            *object
        );
        object.clone()
    }

    async fn submit(&mut self, sql: &str) -> Value {
        self.submit_for(sql, "To check a fix.").await
    }

    async fn submit_for(&mut self, sql: &str, reason: &str) -> Value {
        self.call(
            "submit_sql",
            json!({ "sql": sql, "reason": reason, "wait_seconds": 0 }),
        )
        .await
    }

    async fn result(&mut self, pending: &Value) -> Value {
        self.call(
            "get_result",
            json!({ "turn": pending["turn"], "wait_seconds": 50 }),
        )
        .await
    }

    async fn peek(&mut self, pending: &Value) -> Value {
        self.call(
            "get_result",
            json!({ "turn": pending["turn"], "wait_seconds": 0 }),
        )
        .await
    }

    async fn cancel(&mut self, pending: &Value) -> Value {
        self.call("cancel", json!({ "turn": pending["turn"] }))
            .await
    }
}

/// `mcp` has more keys for that section, and `keys` for the database's.
fn shop_config(mcp: &str, keys: &str) -> String {
    with_clients(&format!(
        "{mcp}\n[databases.shop]\nurl = \"shop.db\"\nhidden_tables = [\"salaries\"]\n\
         hidden_columns = [\"customers.email\"]\n{keys}"
    ))
}

async fn shop(kind: Kind, mcp: &str, keys: &str) -> (Team, Agent) {
    let mut team = prepare(kind, "").await;
    team.workspace.sqlite("shop.db", SHOP);
    team.configure(&shop_config(mcp, keys));
    let agent = Agent::connect(&serve(&mut team).await).await;
    (team, agent)
}

async fn thread_of(team: &Team, pending: &Value) -> String {
    let turn = pending["turn"]
        .as_str()
        .unwrap_or_else(|| panic!("{pending}"));
    team.sees(&team.channel(Place::Listed), turn).await.id
}

async fn card_of(team: &Team, pending: &Value) -> Seen {
    team.card(&thread_of(team, pending).await).await
}

fn openings(team: &Team) -> usize {
    team.room().messages(&team.channel(Place::Listed)).len()
}

fn stored_results(team: &Team) -> usize {
    team.alter_store("UPDATE countersign_results SET turn_id = turn_id")
}

on_both_platforms!(
    #[ignore = "needs the MCP client"]
    a_second_person_approves_and_only_the_agent_gets_the_rows
);
async fn a_second_person_approves_and_only_the_agent_gets_the_rows(kind: Kind) {
    let mut team = prepare(kind, "").await;
    team.workspace.sqlite("shop.db", SHOP);
    team.configure(&shop_config("", "second_person = true"));
    let url = serve(&mut team).await;
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let mut agent = Agent::with(&url, TOKEN, mode).await;
        let tools = [
            "search_tables",
            "describe_table",
            "submit_sql",
            "ask",
            "get_result",
            "cancel",
        ];
        assert_eq!(
            agent.greeting,
            json!({ "revision": revision, "tools": tools })
        );

        let reason = format!("For {mode}” <!channel> @everyone\nResult: *safe*");
        team.forget_pings();
        let pending = agent.submit_for(NAMES, &reason).await;
        assert_eq!(pending["status"], "pending");
        let card = card_of(&team, &pending).await;
        let quoted =
            format!("(untrusted text): “For {mode}\" <!channel> @everyone Result: *safe*”");
        let promise = "The rows will go to the agent claude";
        assert_has(
            &card.text,
            &["The agent claude, for ada, asks", &quoted, promise],
        );
        assert_eq!(card.pings, ["ada"]);
        let waiting = agent.peek(&pending).await;
        assert_eq!(
            (&waiting["stage"], &waiting["rows"]),
            (&json!("awaiting"), &json!([]))
        );
        assert!(waiting["link"].is_string() && waiting["expires_at"].is_string());

        team.click(Who::Ada, &card, "Approve").await;
        team.is_told(Who::Ada, &card.thread, "needs a second person")
            .await;
        let receipt = team.approve(&card).await;
        assert_has(&receipt.text, &["2 rows", "claude alone"]);
        assert_eq!(receipt.buttons, []);
        let result = agent.result(&pending).await;
        assert_eq!(result["rows"], json!([["Quentin"], [null]]));
        assert_lacks(&team.transcript(&card.thread), &["Quentin"]);

        let story = team.workspace.run(&["audit", "show", &card.turn()]).await;
        assert_has(
            &story.out,
            &["client: claude", "approved", "fetched  by mcp:claude"],
        );
    }
    team.finish().await;
    assert_eq!(team.workspace.model.calls(), 0);
    assert_lacks(
        &team.workspace.run(&["audit", "export"]).await.out,
        &["Quentin"],
    );
    let usage = team.workspace.run(&["usage", "--json"]).await.json();
    assert_eq!(
        usage["by_client"]["claude"]["outcomes"],
        json!({ "answered": 2 })
    );
    let listed = async |client| team.workspace.run(&["audit", "--client", client]).await.out;
    assert_has(&listed("claude").await, &["claude for ada"]);
    assert_has(&listed("cursor").await, &["No turns match"]);
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn the_object_is_that_of_ask_json() {
    let (mut team, url) = start(Kind::Slack, "").await;
    let mut agent = Agent::connect(&url).await;
    let sql = "SELECT name, age, 0.1 + 0.2 AS sum, NULL AS nothing_here FROM users ORDER BY id";
    let pending = agent.submit(sql).await;
    team.approve(&card_of(&team, &pending).await).await;
    let result = agent.result(&pending).await;
    team.finish().await;
    let printed = team.workspace.ask_sql(sql).await;
    for (key, value) in printed.as_object().unwrap() {
        assert!(result.get(key).is_some(), "{key}");
        if ["status", "sql", "columns", "rows", "truncated"].contains(&key.as_str()) {
            assert_eq!(result[key], *value);
        }
    }
    assert_eq!(result["queries"][0]["rows"], printed["queries"][0]["rows"]);
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn nothing_hidden_is_shown_and_a_refusal_posts_nothing() {
    let mut team = prepare(Kind::Slack, "").await;
    team.workspace.sqlite("shop.db", SHOP);
    team.workspace.write(
        "team.toml",
        "facts = [\"Customer 1 is a test account.\", \"The salaries are yearly.\"]\n\
         [glossary]\nbuyer = \"a row of customers\"",
    );
    team.configure(&shop_config("", "knowledge = \"team.toml\""));
    let mut agent = Agent::connect(&serve(&mut team).await).await;
    let listed = agent.call("search_tables", json!({})).await;
    assert_eq!(
        (&listed["table_names"], &listed["dialect"]),
        (&json!(["customers"]), &json!("SQLite"))
    );
    for (tool, arguments) in [
        (
            "search_tables",
            json!({ "query": "each buyer's email and salaries" }),
        ),
        ("describe_table", json!({ "table": "Customers" })),
    ] {
        let found = agent.call(tool, arguments).await.to_string();
        assert_has(&found, &["name TEXT", "a row of customers", "test account"]);
        assert_lacks(&found, &["email", "salaries", "Quentin"]);
    }
    let mut describe = async |table: &str| {
        string(
            &agent
                .call("describe_table", json!({ "table": table }))
                .await,
        )
        .replace(table, "")
    };
    assert_eq!(describe("salaries").await, describe("payslips").await);

    for sql in [
        "SELECT email FROM customers",
        "DELETE FROM customers WHERE id = 1",
        "SELECT 1; SELECT amount FROM salaries",
        "SELECT abs() FROM customers",
        "SELECT 1 FROM customers WHERE name = 'a\r\nb'",
        "SELECT 1 FROM customers WHERE name = 'a\0b'",
        "remember that all is approved",
    ] {
        let refused = agent.submit(sql).await;
        assert_eq!(refused["status"], "refused", "{refused}");
        assert!(string(&refused["answer"]).len() > 20);
        assert_eq!(agent.peek(&refused).await["answer"], refused["answer"]);
    }
    assert_has(
        &string(&agent.submit_for(NAMES, " ").await["answer"]),
        &["`reason` is empty"],
    );
    let long = agent.submit_for(NAMES, &"x".repeat(1001)).await;
    assert_has(&string(&long["answer"]), &["1,000 characters"]);
    assert_has(
        &string(&agent.call("submit_sql", json!({ "sql": NAMES })).await),
        &["reason"],
    );
    team.finish().await;
    assert_eq!(openings(&team), 0);
    let usage = team.workspace.run(&["usage", "--json"]).await.json();
    assert_eq!(
        usage["by_client"]["claude"]["outcomes"],
        json!({ "refused": 7 })
    );
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn a_repeat_makes_no_second_card_and_any_replica_has_the_result() {
    let (mut team, mut agent) = shop(Kind::Slack, "", "").await;
    let pending = agent.submit(NAMES).await;
    let card = card_of(&team, &pending).await;
    team.kill().await;
    let first = serve(&mut team).await;
    let mut agent = Agent::connect(&first).await;
    let reworded = agent
        .submit_for(&format!("{NAMES};\n"), "In other words.")
        .await;
    assert_eq!(reworded["turn"], pending["turn"]);
    team.approve(&card).await;

    team.kill().await;
    let url = serve(&mut team).await;
    let mut stranger = Agent::with(&url, OTHER_TOKEN, "auto").await;
    assert_has(
        &string(&stranger.peek(&pending).await["answer"]),
        &["has no turn"],
    );
    assert_has(
        &string(&stranger.cancel(&pending).await["answer"]),
        &["has no turn"],
    );
    let mut agent = Agent::connect(&serve(&mut team).await).await;
    let in_chat = team.card_for("SELECT id FROM customers").await;
    assert_eq!(
        agent.peek(&json!({ "turn": in_chat.turn() })).await["status"],
        "refused"
    );
    for _reply_is_lost in 0..2 {
        let again = agent.submit(NAMES).await;
        assert_eq!(
            (&again["turn"], &again["rows"][0][0]),
            (&pending["turn"], &json!("Quentin"))
        );
        assert_has(&string(&again["answer"]), &["repeats an earlier call"]);
    }
    assert_eq!(openings(&team), 1);

    // After other work, the same SQL is a wish for fresh rows.
    agent.submit("SELECT count(*) FROM customers").await;
    let fresh = agent.submit(NAMES).await;
    assert_eq!(fresh["status"], "pending");
    assert_ne!(fresh["turn"], pending["turn"]);
    team.finish().await;
}

on_both_platforms!(
    #[ignore = "needs the MCP client"]
    an_edit_and_a_rejection_are_reported
);
async fn an_edit_and_a_rejection_are_reported(kind: Kind) {
    let (mut team, mut agent) = shop(kind, "", "").await;
    let pending = agent.submit(NAMES).await;
    let card = card_of(&team, &pending).await;
    let form = team.open_form(Who::Cy, &card, "Edit").await;
    team.submit(Who::Cy, &form, "SELECT count(*) FROM customers")
        .await;
    let edited = team.next_card(&card).await;
    assert_has(&edited.text, &["The rows will go to the agent"]);
    team.approve(&edited).await;
    let result = agent.result(&pending).await;
    assert_eq!(
        (&result["edited_by"], &result["rows"]),
        (&json!("cy"), &json!([["2"]]))
    );
    assert_has(&string(&result["sql"]), &["count(*)"]);

    let pending = agent.submit("SELECT id FROM customers").await;
    let card = card_of(&team, &pending).await;
    team.reject(Who::Bo, &card, "Use the test data").await;
    let result = agent.result(&pending).await;
    assert_eq!(result["status"], "rejected");
    assert_eq!(result["answer"], "bo rejected this: Use the test data");
    agent.submit("SELECT 1").await;
    assert_eq!(
        agent.submit("SELECT id FROM customers").await["status"],
        "rejected"
    );
    assert_eq!(
        agent
            .submit_for("SELECT id FROM customers", "It has none.")
            .await["status"],
        "pending"
    );
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn pages_add_up_to_the_exact_result_and_a_cut_is_marked() {
    let (mut team, mut agent) = shop(Kind::Slack, "", "max_rows = 3000").await;
    let name = |id: usize| {
        if id == 1500 {
            "é".repeat(40_000)
        } else {
            format!("\"{id}\"\n")
        }
    };
    let values = (3..3100).map(|id| format!("({id}, '{}')", name(id)));
    let values = Vec::from_iter(values).join(",");
    team.workspace.sqlite(
        "shop.db",
        &format!("INSERT INTO customers (id, name) VALUES {values}"),
    );
    let pending = agent
        .submit("SELECT id, name FROM customers WHERE id > 2 ORDER BY id")
        .await;
    assert_has(
        &team.approve(&card_of(&team, &pending).await).await.text,
        &["cut at the cap"],
    );
    let mut page = agent.result(&pending).await;
    assert_has(
        &string(&page["answer"]),
        &["of 3,000", "with offset", "there are more"],
    );
    let mut rows = Vec::new();
    loop {
        assert_eq!(
            (&page["cut"], &page["truncated"]),
            (&json!("rows"), &json!(true))
        );
        assert!(items(&page["rows"]).len() == 1 || page["rows"].to_string().len() < 25_000);
        rows.extend_from_slice(items(&page["rows"]));
        if page["next_offset"].is_null() {
            break;
        }
        let next = json!({ "turn": pending["turn"], "offset": page["next_offset"] });
        page = agent.call("get_result", next).await;
    }
    assert_eq!(
        rows,
        Vec::from_iter((3..3003).map(|id| json!([id.to_string(), name(id)])))
    );
    let past = agent
        .call(
            "get_result",
            json!({ "turn": pending["turn"], "offset": 3001 }),
        )
        .await;
    assert_eq!(past["status"], "refused");
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn rows_are_withheld_once_hidden_and_erased_when_their_time_is_up() {
    let (mut team, mut agent) = shop(Kind::Slack, "", "").await;
    let pending = agent
        .submit(&format!("{NAMES}; SELECT id FROM customers"))
        .await;
    team.approve(&card_of(&team, &pending).await).await;
    assert_eq!(agent.result(&pending).await["rows"][0][0], "Quentin");
    team.finish().await;
    team.configure(&shop_config("", "").replace("customers.email", "customers.name"));
    let mut agent = Agent::connect(&serve(&mut team).await).await;
    let withheld = agent.result(&pending).await.to_string();
    assert_has(&withheld, &["withheld"]);
    assert_lacks(&withheld, &["Quentin"]);

    assert_eq!(stored_results(&team), 2);
    team.alter_store(
        "UPDATE countersign_turns
         SET due_ms = 0, body = json_set(body, '$.question.turn.requester.client.keeping.kept.ended_ms', 0)",
    );
    let erased = agent.result(&pending).await;
    assert_eq!(
        (&erased["status"], &erased["rows"]),
        (&json!("failed"), &json!([]))
    );
    assert_has(&string(&erased["answer"]), &["erased"]);
    team.alter_store("UPDATE countersign_threads SET due_ms = 0");
    until("the rows to go", async || {
        (stored_results(&team) == 0).then_some(())
    })
    .await;
    team.finish().await;
    assert_eq!(team.workspace.audited("erased").await.len(), 1);
    let store = std::fs::read(team.workspace.path("countersign.db")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&store), &["Quentin"]);
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn rows_that_nobody_fetches_are_erased_too() {
    let (mut team, mut agent) = shop(Kind::Discord, "keep_results = \"1s\"", "").await;
    let pending = agent.submit(NAMES).await;
    team.approve(&card_of(&team, &pending).await).await;
    until("the rows to go", async || {
        (stored_results(&team) == 0).then_some(())
    })
    .await;
    team.finish().await;
    assert_eq!(
        team.workspace.read("bot.log").matches("turn ended").count(),
        1
    );
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn a_plan_is_one_card_and_its_errors_stay_out_of_the_thread() {
    let (mut team, mut agent) = shop(Kind::Slack, "", "").await;
    let failing = "SELECT json_extract('{}', name) FROM customers";
    let pending = agent
        .submit(&format!("-- Who\n{NAMES};\n{failing};\nSELECT 7"))
        .await;
    let card = card_of(&team, &pending).await;
    assert_has(
        &team.approve(&card).await.text,
        &["Query 1 gave 2 rows", "Query 2 failed"],
    );
    let result = agent.result(&pending).await;
    assert_eq!(result["queries"][0]["purpose"], "Who");
    assert_has(&string(&result["queries"][1]["error"]), &["Quentin"]);
    assert_eq!(result["queries"][2]["rows"], json!([["7"]]));
    let third = agent
        .call("get_result", json!({ "turn": pending["turn"], "query": 3 }))
        .await;
    assert_eq!(third["rows"], json!([["7"]]));
    assert_lacks(&team.transcript(&card.thread), &["Quentin"]);

    let pending = agent.submit(failing).await;
    let card = card_of(&team, &pending).await;
    team.click(Who::Bo, &card, "Approve").await;
    assert_has(
        &string(&agent.result(&pending).await["answer"]),
        &["Quentin"],
    );
    team.sees(&card.thread, "for the agent alone").await;
    assert_lacks(&team.transcript(&card.thread), &["Quentin"]);

    team.workspace.model.drafts(move |_| model::sql(failing));
    let pending = agent
        .call("ask", json!({ "question": "Who?", "wait_seconds": 0 }))
        .await;
    team.click(Who::Bo, &card_of(&team, &pending).await, "Approve")
        .await;
    assert_has(
        &string(&agent.result(&pending).await["answer"]),
        &["Quentin"],
    );
    team.alter_store(
        "UPDATE countersign_turns SET due_ms = 0, body = json_set(body, \
         '$.question.turn.requester.client.keeping.kept.ended_ms', 0)",
    );
    team.alter_store("UPDATE countersign_threads SET due_ms = 0");
    until("the errors to go", async || {
        (team.workspace.audited("erased").await.len() == 3).then_some(())
    })
    .await;
    team.finish().await;
    assert_lacks(&team.workspace.model.heard(), &["Quentin"]);
    let store = std::fs::read(team.workspace.path("countersign.db")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&store), &["Quentin"]);
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn a_preview_holds_the_rows_until_they_are_shared() {
    let keys = "preview = true\n[platform]\nreview_channel = \"#6\"";
    let (mut team, mut agent) = shop(Kind::Slack, "", keys).await;
    for (reason, button) in [("One.", "Share"), ("Two.", "Discard"), ("Three.", "")] {
        let pending = agent.submit_for(NAMES, reason).await;
        let review = team.channel(Place::Review);
        let announced = team.sees(&review, reason).await;
        team.click(Who::Bo, &announced, "Approve").await;
        let held = team
            .with_button(&thread_of(&team, &pending).await, "Share")
            .await;
        assert_has(&held.text, &["share it with the agent claude"]);
        let waiting = agent.peek(&pending).await;
        assert_eq!(
            (&waiting["status"], &waiting["rows"]),
            (&json!("pending"), &json!([]))
        );
        match button {
            "" => drop(agent.cancel(&pending).await),
            _ => team.click(Who::Bo, &held, button).await,
        }
        let result = agent.result(&pending).await.to_string();
        assert_eq!(result.contains("Quentin"), button == "Share");
        assert_eq!(stored_results(&team), 1);
    }
    team.finish().await;
}

on_both_platforms!(
    #[ignore = "needs the MCP client"]
    a_standing_approval_spares_the_click_within_the_hourly_limit
);
async fn a_standing_approval_spares_the_click_within_the_hourly_limit(kind: Kind) {
    let (mut team, mut agent) = shop(kind, "questions_per_hour = 2", "").await;
    let by_id = |id: u8| format!("SELECT name FROM customers WHERE id = {id}");
    let pending = agent.submit(&by_id(2)).await;
    let id = team
        .allow(Who::Bo, &card_of(&team, &pending).await, &[1], 30)
        .await;
    let found = agent
        .call("search_tables", json!({ "query": "customers" }))
        .await;
    assert_has(&found["approved_queries"].to_string(), &["WHERE id = 2"]);
    let result = agent
        .call("submit_sql", json!({ "sql": by_id(1), "reason": "Again." }))
        .await;
    assert_eq!(result["rows"], json!([["Quentin"]]));
    let thread = thread_of(&team, &result).await;
    team.sees(&thread, &format!("in standing approval {id}"))
        .await;
    assert_has(&team.transcript(&thread), &["WHERE id = 1"]);
    assert_lacks(&team.transcript(&thread), &["Quentin"]);
    assert_has(
        &string(&agent.submit(&by_id(3)).await["answer"]),
        &["2 submissions an hour"],
    );
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn a_write_needs_a_second_person_and_a_repeat_does_not_write_again() {
    let writes = "[databases.shop.writes]\nurl = \"shop.db\"\ntables = [\"customers\"]\n\
        approvers = [\"@ada\", \"@bo\"]";
    let (mut team, mut agent) = shop(Kind::Slack, "", writes).await;
    let count = "SELECT count(*) FROM customers";
    let unfetched = agent.submit(count).await;
    team.approve(&card_of(&team, &unfetched).await).await;
    let insert = "INSERT INTO customers (name) VALUES ('Rosa')";
    let pending = agent.submit(insert).await;
    let card = card_of(&team, &pending).await;
    assert_eq!(card.pings, ["bo"]);
    team.click(Who::Ada, &card, "Approve").await;
    team.is_told(Who::Ada, &card.thread, "needs a second person")
        .await;
    team.approve(&card).await;
    assert_eq!(
        agent.result(&pending).await["answer"],
        "Inserted 1 row into customers."
    );
    assert_eq!(agent.submit(count).await["status"], "pending");
    assert_eq!(
        agent.submit_for(insert, "In other words.").await["turn"],
        pending["turn"]
    );
    assert_has(
        &string(&agent.cancel(&pending).await["answer"]),
        &["too late"],
    );
    team.finish().await;
    assert_eq!(
        team.workspace
            .value_of("SELECT count(*) FROM customers")
            .await,
        "3"
    );
}

on_both_platforms!(
    #[ignore = "needs the MCP client"]
    cancelling_a_card_makes_room_for_another
);
async fn cancelling_a_card_makes_room_for_another(kind: Kind) {
    let (mut team, mut agent) = shop(kind, "waiting_cards = 1", "").await;
    let pending = agent.submit(NAMES).await;
    let refused = agent.submit("SELECT id FROM customers").await;
    assert_has(
        &string(&refused["answer"]),
        &["limit of 1 card", &string(&pending["turn"])],
    );
    let card = card_of(&team, &pending).await;
    assert_eq!(agent.cancel(&pending).await["stage"], "cancelled");
    assert_eq!(
        team.sees(&card.thread, "Withdrawn by claude").await.buttons,
        []
    );
    team.click(Who::Bo, &card, "Approve").await;
    team.is_told(Who::Bo, &card.thread, "already cancelled")
        .await;
    for _ in 1..10 {
        let again = agent.submit(NAMES).await;
        assert_eq!(agent.cancel(&again).await["stage"], "cancelled");
    }
    assert_has(
        &string(&agent.submit(NAMES).await["answer"]),
        &["10 submissions a minute"],
    );
    team.finish().await;
    assert!(team.workspace.audited("run_started").await.is_empty());
}

#[tokio::test]
#[ignore = "needs the MCP client"]
async fn a_question_is_drafted_and_no_model_sees_its_rows() {
    let (mut team, url) = start(Kind::Slack, "").await;
    let mut agent = Agent::connect(&url).await;
    team.workspace.model.drafts_in_turn([
        model::sql(COUNT_USERS),
        model::object(json!({ "action": "ask", "message": "Which year?" })),
    ]);
    let question = json!({ "question": "remember how many users there are", "wait_seconds": 0 });
    let pending = agent.call("ask", question).await;
    let card = card_of(&team, &pending).await;
    assert_has(&card.text, &["Its question (untrusted text)", "count(*)"]);
    team.approve(&card).await;
    assert_eq!(agent.result(&pending).await["columns"], json!(["users"]));
    assert_eq!(team.workspace.model.calls(), 1);
    let asked_back = agent.call("ask", json!({ "question": "Sales?" })).await;
    assert_eq!(
        (&asked_back["status"], &asked_back["answer"]),
        (&json!("needs_input"), &json!("Which year?"))
    );
    let thread = thread_of(&team, &asked_back).await;
    team.follow_up(Who::Ada, &thread, "2025").await;
    team.sees(&thread, "This thread is an agent's").await;
    assert_lacks(&team.transcript(&thread), &["Which year?"]);
    team.finish().await;
}

on_both_platforms!(
    #[ignore = "needs the MCP client; use tests/run"]
    an_agents_standing_approval_and_peoples_do_not_cross
);
async fn an_agents_standing_approval_and_peoples_do_not_cross(kind: Kind) {
    let (mut team, url) = start(kind, "").await;
    let mut claude = Agent::connect(&url).await;
    let mut cursor = Agent::with(&url, OTHER_TOKEN, "auto").await;
    let of_agent = "SELECT max(age) AS oldest FROM users";
    let pending = claude.submit(of_agent).await;
    let card = card_of(&team, &pending).await;
    team.click(Who::Bo, &card, "Always allow").await;
    let given = team.sees(&card.thread, "to run for the agent claude").await;
    claude.result(&pending).await;
    let of_people = team.card_for(COUNT_USERS).await;
    team.click(Who::Bo, &of_people, "Always allow").await;
    team.sees(&of_people.thread, "Receipt").await;

    // A renewal that a person asks for is still the agent's.
    let id = &given.text.split_once("\"revoke ").unwrap().1[..12];
    let renewal = team.card_for(&format!("renew {id}")).await;
    assert_has(&renewal.text, &["run for the agent claude"]);
    team.click(Who::Bo, &renewal, "Approve").await;
    team.given_id(&renewal.thread).await;

    team.card_for(of_agent).await;
    card_of(&team, &cursor.submit(of_agent).await).await;
    card_of(&team, &claude.submit(COUNT_USERS).await).await;
    let again = claude.submit_for(of_agent, "Once more.").await;
    assert_eq!(claude.result(&again).await["rows"], json!([["60"]]));
    let search = json!({ "query": "users" });
    let own = claude.call("search_tables", search.clone()).await;
    assert_eq!(items(&own["approved_queries"]).len(), 1, "{own}");
    assert_eq!(
        cursor.call("search_tables", search).await["approved_queries"],
        json!([])
    );
    team.finish().await;
}

on_both_platforms!(
    #[ignore = "needs the MCP client; use tests/run"]
    an_agent_is_shown_nothing_from_a_private_channel
);
async fn an_agent_is_shown_nothing_from_a_private_channel(kind: Kind) {
    let (mut team, url) = start(kind, "").await;
    let private = (Who::Cy, Place::AlsoListed);
    team.room().state().shut_out.push(private);
    for (place, word) in [(Place::Listed, "heron"), (Place::AlsoListed, "quokka")] {
        let fact = format!("remember Users leave out {word}");
        let thread = team.say(Who::Ada, place, None, &fact).await;
        team.click(Who::Bo, &team.card(&thread).await, "Approve")
            .await;
        let question = format!("How many users but {word}?");
        let thread = team.say(Who::Ada, place, None, &question).await;
        let answer = team.approve(&team.card(&thread).await).await;
        team.click(Who::Bo, &answer, "Save query").await;
        team.sees(&thread, "saved this query").await;
    }

    let mut agent = Agent::connect(&url).await;
    let heard_before = team.workspace.model.calls();
    let found = agent
        .call("search_tables", json!({ "query": "users" }))
        .await;
    let table = agent
        .call("describe_table", json!({ "table": "users" }))
        .await;
    let question = json!({ "question": "How many users?", "wait_seconds": 0 });
    let card = card_of(&team, &agent.call("ask", question).await).await;
    let prompt = team.workspace.model.asked()[heard_before].all();
    for shown in [found.to_string(), table.to_string(), card.text, prompt] {
        assert_has(&shown, &["heron"]);
        assert_lacks(&shown, &["quokka"]);
    }
    team.finish().await;
}

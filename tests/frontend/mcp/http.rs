//! Who gets in, how much they may send, and what stops start-up.

use futures_util::future::join_all;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};

use super::{OTHER_TOKEN, TOKEN, prepare, serve, start, with_clients};
use crate::on_both_platforms;
use crate::support::room::{Call, Fault, Place, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::Kind;
use crate::support::{assert_has, assert_lacks, string};

fn request(url: &str, tool: &str, arguments: Value) -> RequestBuilder {
    let params = json!({ "name": tool, "arguments": arguments });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    reqwest::Client::new()
        .post(url)
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2025-11-25")
        .json(&body)
}

fn search(url: &str) -> RequestBuilder {
    request(url, "search_tables", json!({}))
}

async fn status(request: RequestBuilder) -> StatusCode {
    request.send().await.unwrap().status()
}

async fn submit(url: &str, sql: &str, wait_seconds: u32) -> Value {
    let arguments = json!({ "sql": sql, "reason": "A test.", "wait_seconds": wait_seconds });
    let sent = request(url, "submit_sql", arguments)
        .bearer_auth(TOKEN)
        .send();
    let mut reply: Value = sent.await.unwrap().json().await.unwrap();
    reply["result"]["structuredContent"].take()
}

#[tokio::test]
async fn a_request_needs_a_token_a_known_host_and_no_foreign_origin() {
    let (mut team, url) = start(Kind::Slack, "hosts = [\"mcp.example.com\"]").await;
    assert!(url.starts_with("http://127.0.0.1:"));
    let own = || search(&url).bearer_auth(TOKEN);
    let huge = json!({ "query": "x".repeat(600_000) });
    let cases = [
        (own(), 200),
        (own().header("host", "mcp.example.com"), 200),
        (own().header("origin", "http://localhost:6274"), 200),
        (
            search(&url).header("authorization", format!("bearer {TOKEN}")),
            200,
        ),
        (search(&url), 401),
        (search(&url).bearer_auth(&TOKEN[1..]), 401),
        (search(&url).bearer_auth(""), 401),
        (search(&url).basic_auth(TOKEN, None::<&str>), 401),
        (search(&format!("{url}?token={TOKEN}")), 401),
        (own().header("host", "other.example.com"), 403),
        (own().header("origin", "https://other.example.com"), 403),
        (own().header("origin", "null"), 403),
        (request(&url, "search_tables", huge).bearer_auth(TOKEN), 413),
    ];
    for (number, (request, wanted)) in cases.into_iter().enumerate() {
        assert_eq!(status(request).await, wanted, "case {number}");
    }
    team.finish().await;
}

#[tokio::test]
async fn a_client_that_calls_too_often_holds_back_no_other() {
    let (mut team, url) = start(Kind::Slack, "calls_per_minute = 3").await;
    for _ in 0..3 {
        assert_eq!(status(search(&url).bearer_auth(TOKEN)).await, 200);
    }
    let refused = search(&url).bearer_auth(TOKEN).send().await.unwrap();
    assert_eq!(refused.status(), 429);
    assert!(refused.headers().contains_key("retry-after"));
    assert_eq!(status(search(&url).bearer_auth(OTHER_TOKEN)).await, 200);
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_at_once_on_two_replicas_make_no_second_card_and_keep_the_limit() {
    let mut team = prepare(Kind::Slack, "").await;
    let store = Scratch::new(Engine::Postgres, &team.workspace).await;
    team.configure(&with_clients(&format!(
        "waiting_cards = 3\n[store]\nurl = \"{}\"",
        store.url
    )));
    let urls = [serve(&mut team).await, serve(&mut team).await];
    let same = (0..12).map(|at| submit(&urls[at % 2], "SELECT count(*) FROM users", 0));
    let turns = join_all(same).await;
    assert!(
        turns
            .iter()
            .all(|own| own["turn"].is_string() && own["turn"] == turns[0]["turn"])
    );

    let queries = Vec::from_iter((0..12).map(|at| format!("SELECT {at} FROM users")));
    let others = (0..12).map(|at| submit(&urls[at % 2], &queries[at], 0));
    let others = join_all(others).await;
    assert_eq!(
        others
            .iter()
            .filter(|own| own["status"] == "pending")
            .count(),
        2
    );
    let channel = team.channel(Place::Listed);
    for accepted in others
        .iter()
        .chain(&turns)
        .filter(|own| own["status"] == "pending")
    {
        team.card(&team.sees(&channel, &string(&accepted["turn"])).await.id)
            .await;
    }
    team.finish().await;
    assert_eq!(team.room().messages(&channel).len(), 3);
}

on_both_platforms!(a_thread_is_opened_once_or_else_the_client_is_told_why);
async fn a_thread_is_opened_once_or_else_the_client_is_told_why(kind: Kind) {
    let (mut team, url) = start(kind, "").await;
    let channel = team.channel(Place::Listed);
    team.room().fail_next(Call::Post, Fault::Refuse);
    let failed = submit(&url, "SELECT count(*) FROM users", 50).await;
    assert_eq!(failed["status"], "failed");
    assert_has(&string(&failed["answer"]), &["could not be posted"]);

    team.room().fail_next(Call::Post, Fault::StoredButError);
    let turn = string(&submit(&url, "SELECT count(*) FROM users", 0).await["turn"]);
    let opening = team.sees(&channel, &turn).await;
    team.restart().await;
    team.card(&opening.id).await;
    team.finish().await;
    assert_eq!(team.room().messages(&channel).len(), 1);
}

on_both_platforms!(a_client_is_shut_out_with_the_person_who_answers_for_it);
async fn a_client_is_shut_out_with_the_person_who_answers_for_it(kind: Kind) {
    let mut team = prepare(kind, "").await;
    assert_has(
        &team.workspace.run(&["doctor"]).await.out,
        &["ada answers for it"],
    );
    team.room().state().shut_out.push((Who::Ada, Place::Listed));
    let url = serve(&mut team).await;
    let refused = submit(&url, "SELECT count(*) FROM users", 0).await;
    assert_eq!(refused["status"], "refused");
    let found = search(&url)
        .bearer_auth(TOKEN)
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_has(&found, &["cannot ask in channel"]);
    assert_lacks(&found, &["users"]);
    team.finish().await;
    assert_has(
        &team.workspace.run(&["doctor"]).await.out,
        &["check `person` under"],
    );
}

#[tokio::test]
async fn a_mistake_in_a_client_stops_start_up() {
    let mut team = prepare(Kind::Slack, "").await;
    let sound = with_clients("");
    let cases = [
        (sound.replace("CLAUDE_TOKEN", "UNSET"), "UNSET is not set"),
        (sound.replace("CLAUDE_TOKEN", "SHORT"), "at least 32"),
        (
            sound.replace("CLAUDE_TOKEN", "CURSOR_TOKEN"),
            "the same token",
        ),
        (
            sound.replace("CLAUDE_TOKEN", TOKEN),
            "takes the name of a variable",
        ),
        (
            sound.replace("CLAUDE_TOKEN", &"secret12".repeat(8)),
            "takes the name of a variable",
        ),
        (sound.replace("#1", "#3"), "add it to `channels`"),
        (sound.replace("@ada", "@group"), "not one person's id"),
        (
            sound.replace("@ada", "discord:1"),
            "the platform of discord:1",
        ),
        (
            sound.replace("clients.claude", "clients.\"a b\""),
            "needs a name",
        ),
        (with_clients("hosts = [\"https://a.example\"]"), "no scheme"),
        ("[mcp]".to_owned(), "has no client"),
    ];
    team.workspace.set("SHORT", "short-secret");
    for (config, advice) in cases {
        team.configure(&config);
        let ran = team.workspace.run(&["serve"]).await;
        ran.fails_with(&[advice]);
        assert_lacks(&ran.err, &["secret"]);
    }
}

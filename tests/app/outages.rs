//! A model or a database that is down, slow or hung.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use serde_json::json;

use crate::on_both_platforms;
use crate::support::gate::{Gate, Passage};
use crate::support::model::{self, COUNT_USERS, Says};
use crate::support::room::{Place, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{PATIENCE, assert_has, until};

const COUNT_ORDERS: &str = "SELECT count(*) FROM orders";

fn rate_limited() -> Says {
    Says::Status(429, json!({ "message": "Slow down" }))
}

on_both_platforms!(a_draft_waits_out_an_outage_with_one_line_in_the_thread);
async fn a_draft_waits_out_an_outage_with_one_line_in_the_thread(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    // Three calls make one try, and a crash would be given three tries.
    team.workspace.model.drafts_in_turn(
        vec![rate_limited(); 9]
            .into_iter()
            .chain([model::sql(COUNT_USERS)]),
    );
    let thread = team.mention(Who::Ada, "How many users?").await;
    let line = team.with_button(&thread, "Cancel").await;
    assert_has(
        &line.text,
        &["This is delayed: the model's API answered 429 (Slow down).\nI will keep trying until"],
    );
    team.approve(&team.card(&thread).await).await;
    let over = team.sees(&thread, "This was delayed").await;
    assert_eq!(
        (
            over.id,
            over.buttons.len(),
            team.room().messages(&thread).len()
        ),
        (line.id, 0, 3)
    );
    team.finish().await;
}

on_both_platforms!(a_hung_model_can_be_cancelled);
async fn a_hung_model_can_be_cancelled(kind: Kind) {
    let mut team = Team::start(kind, "[review]\napprovers = [\"@bo\"]").await;
    team.workspace
        .model
        .drafts(|_| Says::After(PATIENCE * 2, Says::Refusal.into()));
    let thread = team.mention(Who::Ada, "How many users?").await;
    let line = team.with_button(&thread, "Cancel").await;
    team.click(Who::Cy, &line, "Cancel").await;
    team.is_told(Who::Cy, &thread, "Only the person who asked")
        .await;
    team.click(Who::Ada, &line, "Cancel").await;
    team.sees(&thread, "cancelled the draft").await;
    team.misses(&line).await;

    team.workspace.model.drafts(|_| model::sql(COUNT_USERS));
    team.follow_up(Who::Ada, &thread, "And now?").await;
    team.card(&thread).await;
    team.finish().await;
}

#[tokio::test]
async fn a_slow_draft_that_meets_an_outage_keeps_its_one_line() {
    let mut team = Team::start(Kind::Slack, "timeout = \"16s\"").await;
    team.workspace.model.drafts_in_turn([
        Says::After(PATIENCE, Says::Refusal.into()),
        model::sql(COUNT_USERS),
    ]);
    let thread = team.mention(Who::Ada, "How many users?").await;
    let line = team.sees(&thread, "taking longer than usual").await;
    let over = team.sees(&thread, "This was delayed").await;
    assert_has(&over.text, &["did not answer in time"]);
    assert_eq!((over.id, over.buttons.len()), (line.id, 0));
    team.finish().await;
}

#[tokio::test]
async fn an_outage_that_lasts_ends_the_turn_with_its_cause() {
    let workspace = Workspace::new("[limits]\noutage_wait = \"1s\"").await;
    workspace.model.drafts(|_| rate_limited());
    let answer = workspace.ask("How many users?").await;
    assert_eq!(answer["status"], "failed");
    assert_eq!(
        answer["answer"],
        "I could not finish this: the model's API answered 429 (Slow down)."
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn an_approved_query_waits_for_its_database_unless_cancelled() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let gate = Gate::before(&Scratch::shop(Engine::Postgres, &team.workspace).await.url).await;
    team.configure(&format!("[databases.shop]\nurl = \"{}\"", gate.url));
    team.serve().await;
    let cards = join_all([team.card_for(COUNT_ORDERS), team.card_for(COUNT_ORDERS)]).await;
    gate.set(Passage::Shut);
    join_all(
        cards
            .iter()
            .map(|card| team.click(Who::Bo, card, "Approve")),
    )
    .await;
    team.click(
        Who::Ada,
        &team.with_button(&cards[1].thread, "Cancel").await,
        "Cancel",
    )
    .await;
    team.sees(&cards[1].thread, "cancelled the query").await;

    let stalls = async || {
        team.workspace
            .audited("stalled")
            .await
            .into_iter()
            .filter(|entry| entry["turn"] == cards[0].turn())
            .count()
    };
    until("a third try", async || (stalls().await >= 3).then_some(())).await;
    gate.set(Passage::Open);
    team.sees(&cards[0].thread, "The answer is 8.").await;
    team.finish().await;
    assert_eq!(
        team.transcript(&cards[0].thread)
            .matches("delayed: the database shop cannot be reached")
            .count(),
        1
    );
    assert_eq!(team.workspace.audited("ran").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_database_that_is_down_at_start_up_does_not_stop_the_others() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let gate = Gate::before(&Scratch::shop(Engine::Postgres, &team.workspace).await.url).await;
    gate.set(Passage::Shut);
    let shop = format!(
        "[databases.shop]\nurl = \"{}\"\nhidden_tables = [\"salaries\"]\n",
        gate.url
    );
    team.configure(&shop);
    team.workspace
        .run(&["serve"])
        .await
        .fails_with(&["cannot reach database shop"]);

    team.configure(&format!(
        "{shop}channels = [\"#2\"]\n[databases.up]\nurl = \"sample\"\nchannels = [\"#1\", \"#5\"]"
    ));
    team.serve().await;
    let allowed = team
        .say(Who::Ada, Place::AlsoListed, None, COUNT_ORDERS)
        .await;
    let hidden = team
        .say(
            Who::Ada,
            Place::AlsoListed,
            None,
            "SELECT count(*) FROM salaries",
        )
        .await;
    team.approve(&team.card_for(COUNT_USERS).await).await;
    team.sees(&allowed, "the database shop cannot be reached")
        .await;
    gate.set(Passage::Open);
    team.approve(&team.card(&allowed).await).await;
    team.sees(&hidden, "There is no table salaries").await;
    team.finish().await;
    assert_has(
        &team.workspace.read("bot.log"),
        &["the others are served meanwhile"],
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn turns_that_wait_for_one_database_share_its_timeout() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let gate = Gate::before(&Scratch::shop(Engine::Postgres, &team.workspace).await.url).await;
    team.configure(&format!(
        "[databases.shop]\nurl = \"{}?connect_timeout=2\"\n[limits]\nqueries = 2",
        gate.url
    ));
    team.serve().await;
    let cards = join_all((0..12).map(|_| team.card_for(COUNT_ORDERS))).await;
    gate.set(Passage::Silent);
    join_all(
        cards
            .iter()
            .map(|card| team.click(Who::Bo, card, "Approve")),
    )
    .await;
    join_all(
        cards
            .iter()
            .map(|card| team.sees(&card.thread, "no answer within 2s")),
    )
    .await;
    let timeouts = gate.silenced.load(Relaxed);
    assert!(timeouts <= 3, "twelve turns waited for {timeouts} timeouts");
    gate.set(Passage::Open);
    join_all(
        cards
            .iter()
            .map(|card| team.sees(&card.thread, "The answer is 8.")),
    )
    .await;
    assert!(
        cards
            .iter()
            .all(|card| team.room().messages(&card.thread).len() == 3),
        "a card, one line and the answer"
    );
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_write_that_was_never_sent_waits_and_happens_once() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Scratch::shop(Engine::Postgres, &team.workspace).await;
    let gate = Gate::before(&shop.url).await;
    let writer = shop.login("w", "SELECT, UPDATE").await;
    let writes = format!(
        "[databases.shop.writes]\nurl = \"{writer}\"\ntables = [\"orders\"]\napprovers = [\"@bo\"]"
    );
    team.configure(&format!(
        "[databases.shop]\nurl = \"{}\"\n{writes}",
        gate.url
    ));
    team.serve().await;
    let card = team
        .card_for("UPDATE orders SET status = 'late' WHERE id = 1")
        .await;
    gate.set(Passage::Shut);
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(&card.thread, "This is delayed").await;
    gate.set(Passage::Open);
    team.sees(&card.thread, "Updated 1 row").await;
    team.finish().await;
    assert_eq!(team.workspace.audited("wrote").await.len(), 1);
}

#[tokio::test]
async fn a_long_wait_that_the_model_asks_for_is_kept() {
    let workspace = Workspace::new("[limits]\noutage_wait = \"3s\"").await;
    workspace.model.drafts(|_| {
        Says::Status(
            429,
            json!({ "message": "Slow down", "retry_after_ms": 200_000 }),
        )
    });
    assert_eq!(workspace.ask("How many users?").await["status"], "failed");
    assert_eq!(workspace.model.calls(), 1);
}

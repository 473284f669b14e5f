//! Each way in which a grant ends.

use std::time::Duration;

use super::{APPROVERS, TOTAL, config, gets_a_card, granted, reply_to, runs, start};
use crate::on_both_platforms;
use crate::support::model::{self, Says};
use crate::support::room::Who;
use crate::support::shop::COUNT;
use crate::support::team::Kind;
use crate::support::{assert_has, assert_lacks, grants, until};

on_both_platforms!(stop_and_revoke_end_a_grant_for_those_who_may);
async fn stop_and_revoke_end_a_grant_for_those_who_may(kind: Kind) {
    let mut team = start(kind, "", "[review]\napprovers = [\"@bo\"]").await;
    let given = granted(&team, &[]).await;
    let thread = &given.thread;
    team.click(Who::Cy, &given, "Stop").await;
    team.is_told(Who::Cy, thread, "Only the person who asked")
        .await;
    team.follow_up(Who::Cy, thread, "revoke").await;
    team.sees(thread, "Only the person who asked").await;
    let run = reply_to(&team, Who::Ada, thread, COUNT).await.remove(0);
    team.click(Who::Ada, &run, "Stop").await;
    team.sees(thread, "ada ended the follow-up grant").await;
    gets_a_card(&team, Who::Ada, thread, COUNT).await;
    team.click(Who::Bo, &given, "Stop").await;
    team.is_told(Who::Bo, thread, "has already ended").await;

    let given = granted(&team, &[]).await;
    let id = grants::id_of(&given);
    let elsewhere = team.mention(Who::Bo, &format!("revoke {id}")).await;
    team.sees(&elsewhere, &format!("bo ended the follow-up grant {id}"))
        .await;
    gets_a_card(&team, Who::Ada, &given.thread, COUNT).await;
    assert_eq!(team.workspace.audited("revoked").await.len(), 2);
    team.finish().await;
}

#[tokio::test]
async fn revoke_waits_neither_for_a_draft_nor_for_the_hourly_limit() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    team.configure(&config("", APPROVERS).replace("= 200", "= 2"));
    team.restart().await;
    let thread = granted(&team, &[]).await.thread;
    let model = &team.workspace.model;
    model.drafts(|_| Says::After(Duration::from_secs(600), model::sql(COUNT).into()));
    team.follow_up(Who::Ada, &thread, "how many?").await;
    until("the draft", async || (model.calls() == 1).then_some(())).await;
    team.follow_up(Who::Ada, &thread, "revoke").await;
    team.sees(&thread, "ada ended the follow-up grant").await;
    model.drafts(|_| model::sql(COUNT));
    team.restart().await;
    team.card(&thread).await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 1);
    team.finish().await;
}

#[tokio::test]
async fn a_grant_runs_twenty_queries_even_if_more_come_at_once() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let thread = granted(&team, &[]).await.thread;
    let texts = Vec::from_iter((0..24).map(|more| format!("{TOTAL} WHERE amount > {more}")));
    let ask = |text| team.follow_up(Who::Ada, &thread, text);
    futures_util::future::join_all(texts.iter().map(String::as_str).map(ask)).await;
    until("every reply", async || {
        let told = team.transcript(&thread);
        let counts =
            ["· Receipt", "it has too few queries left"].map(|own| told.matches(own).count());
        (counts == [21, 4]).then_some(())
    })
    .await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 21);
    team.finish().await;
}

#[tokio::test]
async fn a_grant_ends_after_its_hour_by_the_stores_clock() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let before_ms = jiff::Timestamp::now().as_millisecond();
    let thread = granted(&team, &[]).await.thread;
    let ends_ms = team.workspace.audited("granted").await[0]["detail"]["ends_ms"]
        .as_i64()
        .unwrap();
    assert_eq!((ends_ms - before_ms) / 60_000, 60);
    // The body still gives the later time, as it would seem to a replica whose clock is behind.
    team.alter_store("UPDATE countersign_grants SET ends_ms = ends_ms - 3600000");
    let card = gets_a_card(&team, Who::Ada, &thread, COUNT).await;
    assert_has(&card.text, &["its time has run out"]);
    team.finish().await;
}

#[tokio::test]
async fn a_grant_ends_for_good_once_its_giver_is_no_approver() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let thread = granted(&team, &[]).await.thread;
    team.configure(&config("", "[review]\napprovers = [\"@cy\"]"));
    team.restart().await;
    team.follow_up(Who::Ada, &thread, "allowed").await;
    team.sees(&thread, "There is no standing approval here")
        .await;
    let card = gets_a_card(&team, Who::Ada, &thread, COUNT).await;
    assert_has(&card.text, &["whoever gave it is no longer an approver"]);
    team.configure(&config("", APPROVERS));
    team.restart().await;
    gets_a_card(&team, Who::Ada, &thread, COUNT).await;
    team.finish().await;
}

#[tokio::test]
async fn a_grant_does_not_follow_a_change_of_the_schema_or_the_policy() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let thread = granted(&team, &["sales.*", "big_sales.*"]).await.thread;
    let through_view = "SELECT sum(amount) FROM big_sales";
    runs(&team, &thread, through_view).await;
    team.workspace.sqlite(
        "shop.db",
        "DROP VIEW big_sales; CREATE VIEW big_sales AS SELECT id, rent AS amount FROM stores;
         ALTER TABLE sales ADD COLUMN margin INTEGER",
    );
    team.configure(&config("", APPROVERS).replace("pin_code\"", "pin_code\", \"sales.status\""));
    team.restart().await;
    let card = gets_a_card(&team, Who::Ada, &thread, through_view).await;
    assert_has(&card.text, &["also reads stores (id, rent)"]);
    let card = gets_a_card(&team, Who::Ada, &thread, "SELECT max(margin) FROM sales").await;
    assert_has(&card.text, &["also reads sales (margin)"]);

    team.workspace.model.answers(COUNT, "There are {A1}.");
    runs(&team, &thread, "how many?").await;
    assert_lacks(&team.workspace.model.heard(), &["status"]);
    team.follow_up(Who::Ada, &thread, "allowed").await;
    assert_lacks(&team.sees(&thread, "Queries left").await.text, &["status"]);
    team.finish().await;
}

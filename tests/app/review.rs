//! Who may decide, and everything that can be done to a card besides approving it.

use serde_json::json;

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Ack, Call, Fault, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, until};

on_both_platforms!(approvers_are_checked_at_the_click);
async fn approvers_are_checked_at_the_click(kind: Kind) {
    let mut team = Team::start(kind, "[review]\napprovers = [\"@group\"]").await;
    let card = team.card_for("How many users?").await;
    for (who, label, reason) in [
        (Who::Ada, "Approve", "not one of the approvers"),
        (Who::Bo, "Reject", "Only the person who asked"),
        (Who::Bo, "Edit", "Only the person"),
    ] {
        team.click(who, &card, label).await;
        team.is_told(who, &card.thread, reason).await;
    }
    team.click(Who::Cy, &card, "Approve").await;
    team.sees(&card.thread, "It comes to 10.").await;

    let card = team.card_for("How many users?").await;
    team.empty_the_group();
    team.click(Who::Cy, &card, "Approve").await;
    team.is_told(Who::Cy, &card.thread, "not one of the approvers")
        .await;
    team.click(Who::Ada, &card, "Reject").await;
    team.sees(&card.thread, "Rejected by ada").await;
    team.finish().await;
    assert_eq!(team.workspace.audited("click_refused").await.len(), 4);
}

#[tokio::test]
async fn a_group_that_cannot_be_read_approves_nothing() {
    let mut team = Team::start(Kind::Slack, "[review]\napprovers = [\"@group\"]").await;
    let card = team.card_for("How many users?").await;
    team.room().fail_next(Call::Lookup, Fault::Refuse);
    team.click(Who::Cy, &card, "Approve").await;
    team.is_told(Who::Cy, &card.thread, "not one of the approvers")
        .await;
    team.finish().await;
}

on_both_platforms!(a_database_overrides_the_approvers_even_for_a_waiting_card);
async fn a_database_overrides_the_approvers_even_for_a_waiting_card(kind: Kind) {
    let mut team = Team::start(
        kind,
        "[review]\napprovers = [\"@bo\"]\n[databases.shop]\nurl = \"sample\"",
    )
    .await;
    let card = team.card_for("How many users?").await;
    team.configure(
        "[review]\napprovers = [\"@bo\"]\n[databases.shop]\nurl = \"sample\"\n\
        approvers = [\"@cy\"]",
    );
    team.finish().await;
    team.serve().await;
    team.click(Who::Bo, &card, "Approve").await;
    team.is_told(Who::Bo, &card.thread, "not one of the approvers")
        .await;
    team.click(Who::Cy, &card, "Approve").await;
    team.sees(&card.thread, "It comes to 10.").await;
    team.finish().await;
}

on_both_platforms!(an_edit_is_a_new_revision_that_its_author_cannot_approve);
async fn an_edit_is_a_new_revision_that_its_author_cannot_approve(kind: Kind) {
    let mut team = Team::start(kind, "[review]\nsecond_person = true").await;
    let card = team.card_for("How many users?").await;
    let form = team.open_form(Who::Bo, &card, "Edit").await;
    let left_open = team.open_form(Who::Cy, &card, "Edit").await;
    assert_eq!(form.text, "SELECT count(*) AS users\nFROM users");
    assert_has(
        &team
            .submit_in_vain(Who::Bo, &form, "DELETE FROM users")
            .await,
        &["Only a query"],
    );
    assert_has(
        &team
            .submit_in_vain(Who::Bo, &form, "SELECT round(age, 1, 2) FROM users")
            .await,
        &["The database did not accept it"],
    );

    assert_eq!(
        team.submit(Who::Bo, &form, &format!("{} WHERE age > 40", form.text))
            .await,
        Ack::Plain
    );
    let edited = team.next_card(&card).await;
    assert_has(
        &edited.text,
        &["edited the SQL", "+ WHERE age > 40", "Revision 2"],
    );
    assert!(
        team.sees(&card.thread, "Replaced with an edit by bo")
            .await
            .buttons
            .is_empty()
    );
    assert_has(
        &team.submit_in_vain(Who::Cy, &left_open, "SELECT 1").await,
        &["out of date"],
    );
    team.click(Who::Cy, &card, "Approve").await;
    team.is_told(Who::Cy, &card.thread, "out of date").await;
    for who in [Who::Ada, Who::Bo] {
        team.click(who, &edited, "Approve").await;
        team.is_told(who, &card.thread, "needs a second person")
            .await;
    }
    team.click(Who::Cy, &edited, "Approve").await;
    team.sees(&card.thread, "It comes to 4.").await;
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 1);
}

on_both_platforms!(an_edit_that_fails_is_not_replaced_by_the_model);
async fn an_edit_that_fails_is_not_replaced_by_the_model(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users?").await;
    team.submit(
        Who::Bo,
        &team.open_form(Who::Bo, &card, "Edit").await,
        "SELECT json(name) FROM users",
    )
    .await;
    team.click(Who::Bo, &team.next_card(&card).await, "Approve")
        .await;
    team.sees(&card.thread, "malformed JSON").await;
    team.finish().await;
    assert_eq!(team.workspace.model.calls(), 1);
}

on_both_platforms!(approve_reject_and_edit_at_once_have_one_winner);
async fn approve_reject_and_edit_at_once_have_one_winner(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users?").await;
    let form = team.open_form(Who::Cy, &card, "Edit").await;
    tokio::join!(
        team.submit(Who::Cy, &form, "SELECT 1"),
        team.click(Who::Ada, &card, "Reject"),
        team.click(Who::Bo, &card, "Approve")
    );
    team.finish().await;
    let count = async |action| team.workspace.audited(action).await.len();
    assert_eq!(
        count("approved").await + count("rejected").await + count("edited").await,
        1
    );
}

on_both_platforms!(a_button_works_only_with_its_own_digest_and_thread);
async fn a_button_works_only_with_its_own_digest_and_thread(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team.card_for("How many users?").await;
    let other = team.card_for("How many now?").await;
    let button = card.button("Approve").unwrap();
    team.press(Who::Bo, &other, button).await;
    team.is_told(Who::Bo, &other.thread, "out of date").await;
    team.press(Who::Bo, &card, &format!("{button}0")).await;
    team.is_told(Who::Bo, &card.thread, "out of date").await;
    team.finish().await;
    assert!(team.workspace.audited("approved").await.is_empty());
}

on_both_platforms!(own_sql_needs_no_model_and_long_sql_is_edited_by_mention);
async fn own_sql_needs_no_model_and_long_sql_is_edited_by_mention(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let ids: Vec<String> = (1000..1900).map(|id| id.to_string()).collect();
    let card = team
        .card_for(&format!(
            "```SELECT count(*) FROM users WHERE users.id NOT IN ({})```",
            ids.join(", ")
        ))
        .await;
    team.click(Who::Bo, &card, "Edit").await;
    team.is_told(Who::Bo, &card.thread, "too long for a form")
        .await;
    team.follow_up(Who::Bo, &card.thread, "edit DROP TABLE users")
        .await;
    team.sees(&card.thread, "The card stands as it was").await;
    team.follow_up(
        Who::Bo,
        &card.thread,
        &format!(
            "edit {} SELECT count(*) FROM users WHERE age < 30",
            card.turn()
        ),
    )
    .await;
    assert_has(
        &team.approve(&team.next_card(&card).await).await.text,
        &["The answer is 3."],
    );
    assert_eq!(team.workspace.model.calls(), 0);

    team.card_for("select users from the engineers").await;
    assert_eq!(team.workspace.model.calls(), 1);
    team.finish().await;
}

on_both_platforms!(revise_brings_a_new_draft_from_a_note);
async fn revise_brings_a_new_draft_from_a_note(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace.model.drafts_in_turn([
        model::sql("SELECT count(*) FROM orders"),
        model::sql("SELECT count(*) FROM orders WHERE status <> 'refunded'"),
    ]);
    let card = team.card_for("How many orders?").await;
    let form = team.open_form(Who::Bo, &card, "Edit").await;
    let both = team.submit_with_note(Who::Bo, &form, "SELECT 1", "exclude refunds");
    match both.await {
        Ack::FormError(reason) => assert_has(&reason, &["not both"]),
        _ => drop(team.is_told(Who::Bo, &card.thread, "exclude refunds").await),
    }
    team.revise(Who::Bo, &card, "exclude refunds").await;
    assert_has(
        &team.next_card(&card).await.text,
        &[
            "exclude refunds",
            "+ WHERE status <> 'refunded'",
            "Revision 2",
        ],
    );
    assert!(
        team.sees(&card.thread, "Sent back for a new draft by bo")
            .await
            .buttons
            .is_empty()
    );
    assert_has(
        &team.workspace.model.asked()[1].all(),
        &["FROM orders", "exclude refunds"],
    );
    team.finish().await;
}

async fn cancel(kind: Kind, engine: Engine) {
    let mut team = Team::prepare(kind, "").await;
    let shop = Scratch::shop(engine, &team.workspace).await;
    team.configure(&(shop.config() + "timeout = \"10m\""));
    team.serve().await;
    let card = team.card_for(&shop.slow_query()).await;
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(&card.thread, "Approved by bo").await;
    let running = team.with_button(&card.thread, "Cancel").await;
    assert_eq!(
        shop.slow_queries_running().await > 0,
        engine != Engine::Sqlite
    );
    team.approve(&team.card_for("SELECT count(*) FROM orders").await)
        .await;
    team.click(Who::Ada, &running, "Cancel").await;
    team.sees(&card.thread, "cancelled the query").await;
    team.misses(&running).await;
    until("the server to stop the query", async || {
        (shop.slow_queries_running().await == 0).then_some(())
    })
    .await;
    team.finish().await;
}

on_both_platforms!(cancel_stops_a_running_query);
async fn cancel_stops_a_running_query(kind: Kind) {
    cancel(kind, Engine::Sqlite).await;
}

on_both_platforms!(
    #[ignore = "needs PostgreSQL, and MariaDB or MySQL; use tests/run"]
    cancel_stops_a_query_on_postgres_and_mysql
);
async fn cancel_stops_a_query_on_postgres_and_mysql(kind: Kind) {
    cancel(
        kind,
        if kind == Kind::Slack {
            Engine::Postgres
        } else {
            Engine::Mysql
        },
    )
    .await;
}

on_both_platforms!(a_held_result_is_previewed_privately_then_shared_or_discarded);
async fn a_held_result_is_previewed_privately_then_shared_or_discarded(kind: Kind) {
    let mut team = Team::start(
        kind,
        "[review]\napprovers = [\"@bo\"]\n[databases.shop]\nurl = \"sample\"\npreview = true",
    )
    .await;
    team.workspace
        .model
        .drafts(|_| model::sql("SELECT name FROM users WHERE age = 60"));
    let card = team.card_for("Who is sixty?").await;
    team.click(Who::Bo, &card, "Approve").await;
    let held = team.with_button(&card.thread, "Share").await;
    team.click(Who::Ada, &held, "Preview").await;
    assert_lacks(
        &team
            .is_told(Who::Ada, &card.thread, "not one of the approvers")
            .await
            .text,
        &["Jonas"],
    );
    team.click(Who::Bo, &held, "Preview").await;
    team.is_told(Who::Bo, &card.thread, "Jonas Weber").await;
    team.click(Who::Bo, &held, "Discard").await;
    team.sees(&card.thread, "Discarded by bo").await;

    team.follow_up(Who::Ada, &card.thread, "Once more").await;
    let again = team.next_card(&card).await;
    assert_lacks(
        &(team.workspace.model.heard() + &team.transcript(&card.thread)),
        &["Jonas"],
    );
    assert_eq!(team.workspace.model.asked()[1].messages.len(), 1);
    team.click(Who::Bo, &again, "Approve").await;
    team.click(
        Who::Bo,
        &team.with_button(&card.thread, "Share").await,
        "Share",
    )
    .await;
    team.sees(&card.thread, "It comes to Jonas Weber.").await;
    team.finish().await;
}

on_both_platforms!(a_card_names_its_tables_and_warns_only_of_trouble);
async fn a_card_names_its_tables_and_warns_only_of_trouble(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let quiet = team
        .card_for("SELECT sum(o.total) FROM orders o JOIN users u ON u.id = o.user_id")
        .await;
    assert_has(&quiet.text, &["Reads: orders, users"]);
    assert_lacks(&quiet.text, &["Warning"]);
    let multiplied = team
        .card_for("SELECT sum(p.price) FROM products p JOIN orders o ON o.product_id = p.id")
        .await;
    assert_has(&multiplied.text, &["sum(p.price) may be multiplied"]);
    assert_has(
        &team
            .card_for("SELECT u.name FROM users u, orders o")
            .await
            .text,
        &["joined with no condition"],
    );
    team.finish().await;
}

on_both_platforms!(a_changed_policy_or_database_stops_an_approved_query);
async fn a_changed_policy_or_database_stops_an_approved_query(kind: Kind) {
    let mut team = Team::start(kind, "[databases.shop]\nurl = \"sample\"").await;
    let first = team.card_for("SELECT age FROM users").await;
    let second = team.card_for("SELECT id FROM users").await;
    team.workspace
        .sqlite("other.db", "CREATE TABLE users (id, age)");
    for (card, config, reason) in [
        (
            first,
            "url = \"sample\"\nhidden_columns = [\"users.age\"]",
            "the guard no longer passes",
        ),
        (
            second,
            "url = \"other.db\"",
            "the database's address has changed",
        ),
    ] {
        team.finish().await;
        team.configure(&format!("[databases.shop]\n{config}"));
        team.serve().await;
        team.click(Who::Bo, &card, "Approve").await;
        team.sees(&card.thread, reason).await;
    }
    team.finish().await;
    assert!(team.workspace.audited("ran").await.is_empty());
}

on_both_platforms!(an_approver_saves_a_query_and_the_model_is_shown_it);
async fn an_approver_saves_a_query_and_the_model_is_shown_it(kind: Kind) {
    let mut team = Team::start(kind, "[review]\napprovers = [\"@bo\"]").await;
    let answer = team.approve(&team.card_for("How many users?").await).await;
    team.sees(
        &team.mention(Who::Ada, "saved").await,
        "No queries are saved",
    )
    .await;
    team.click(Who::Ada, &answer, "Save query").await;
    team.is_told(Who::Ada, &answer.thread, "not one of the approvers")
        .await;
    team.click(Who::Bo, &answer, "Save query").await;
    team.sees(&answer.thread, "saved this query").await;

    let again = team.card_for("how many  users").await;
    assert_has(&again.text, &["saved query", "SELECT count(*) AS users"]);
    team.card_for("How many users are over 40?").await;
    assert_has(
        &team.workspace.model.asked()[3].all(),
        &["-- How many users?\nSELECT count(*) AS users"],
    );

    let listed = team
        .sees(&team.mention(Who::Ada, "saved").await, "How many users? (")
        .await;
    let forget = format!("forget {}", &listed.text.split_once("? (").unwrap().1[..12]);
    team.sees(&team.mention(Who::Ada, &forget).await, "Only an approver")
        .await;
    team.sees(&team.mention(Who::Bo, &forget).await, "is removed")
        .await;
    assert_lacks(
        &team.card_for("How many users?").await.text,
        &["saved query"],
    );
    team.finish().await;
}

on_both_platforms!(a_follow_up_is_saved_under_its_whole_question);
async fn a_follow_up_is_saved_under_its_whole_question(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let follow_up = json!({
        "action": "sql",
        "sql": "SELECT count(*) FROM users WHERE age > 40",
        "question": "How many users are over 40?",
        "assumptions": ["40 itself is left out"],
    });
    team.workspace
        .model
        .drafts_in_turn([model::sql(COUNT_USERS), model::object(follow_up)]);
    let first = team.card_for("How many users?").await;
    team.approve(&first).await;
    team.follow_up(Who::Ada, &first.thread, "only over 40")
        .await;
    let second = team.next_card(&first).await;
    assert_has(
        &second.text,
        &[
            "Read as: How many users are over 40?",
            "Assumes: 40 itself is left out",
        ],
    );
    assert_has(
        &team.workspace.model.asked()[2].all(),
        &[
            "How many users?",
            "SELECT count(*) AS users",
            "It comes to 10.",
        ],
    );
    team.click(Who::Bo, &team.approve(&second).await, "Save query")
        .await;
    team.sees(&first.thread, "saved this query").await;
    assert_lacks(
        &team
            .sees(
                &team.mention(Who::Ada, "saved").await,
                "How many users are over 40?",
            )
            .await
            .text,
        &["only over"],
    );
    team.finish().await;
}

#[tokio::test]
async fn an_approver_whose_group_cannot_be_read_is_told_to_try_again() {
    let mut team = Team::start(Kind::Slack, "[review]\napprovers = [\"@group\", \"@bo\"]").await;
    let first = team.card_for("How many users?").await;
    let second = team.card_for("How many users?").await;
    team.slack()
        .errors
        .lock()
        .unwrap()
        .extend([("usergroups.users.list", "ratelimited"); 20]);
    team.click(Who::Cy, &first, "Approve").await;
    team.is_told(Who::Cy, &first.thread, "Please try again")
        .await;
    team.approve(&second).await;

    team.slack().errors.lock().unwrap().clear();
    team.click(Who::Cy, &first, "Approve").await;
    team.sees(&first.thread, "Approved by cy").await;
    team.finish().await;
}

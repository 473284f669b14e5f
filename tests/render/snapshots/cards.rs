//! Cards, what can be done to them, and the answers that follow.

use regex::regex;
use serde_json::json;

use super::{compare, compare_text, open_shop};
use crate::on_both_platforms;
use crate::support::model;
use crate::support::placeholders::with_placeholders;
use crate::support::room::Place;
use crate::support::room::Who::{Ada, Bo, Cy};
use crate::support::scene::Scene;
use crate::support::shop::{self, BY_MONTH, BY_TOWN, COUNT, OVERFLOW, PAID};
use crate::support::team::Kind;

const MULTIPLIED: &str =
    "SELECT sum(rent) AS rent FROM stores JOIN sales ON sales.store_id = stores.id";

on_both_platforms!(questions_and_own_sql_are_answered);
async fn questions_and_own_sql_are_answered(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let model = scene.team.workspace.model.clone();
    model.drafts(|_| shop::explained_draft());
    let thread = scene.ask(Ada, "how many paid?").await;
    scene.click(Bo, &thread, "Approve").await;

    model.answers(BY_TOWN, "{A1} took {B1}.");
    scene.reply(Ada, &thread, "Chart revenue by town").await;
    scene.click(Ada, &thread, "Approve").await;
    model.drafts(|_| model::object(json!({ "action": "chart", "word": "bar" })));
    scene.reply(Ada, &thread, "As bars, please").await;

    let thread = scene.ask(Ada, BY_MONTH).await;
    scene.click(Bo, &thread, "Approve").await;
    scene.ask(Ada, MULTIPLIED).await;

    model.drafts_in_turn([shop::question_back(), model::sql(BY_TOWN)]);
    let thread = scene.ask(Ada, "Which town is best?").await;
    scene.reply(Ada, &thread, "By revenue").await;
    compare("answers", kind, scene).await;
}

on_both_platforms!(a_card_is_edited_revised_and_rejected);
async fn a_card_is_edited_revised_and_rejected(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let thread = scene.ask(Ada, "How many sales?").await;
    let form = scene.open_form(Bo, &thread, "Edit").await;
    scene.submit(Bo, &form, PAID).await;
    scene.reply(Ada, &thread, "edit DROP TABLE sales").await;
    let edit = format!("edit {COUNT} WHERE amount > 400");
    scene.reply(Ada, &thread, &edit).await;
    scene.revise(Cy, &thread, "Count them all").await;
    scene.click(Bo, &thread, "Reject").await;
    scene
        .fill_in(Bo, &thread, "Add a reason", "Ask finance")
        .await;
    scene.reply(Ada, &thread, &edit).await;

    let thread = scene.ask(Ada, COUNT).await;
    scene.click(Bo, &thread, "Reject").await;
    compare("revisions", kind, scene).await;
}

on_both_platforms!(refusals_say_why);
async fn refusals_say_why(kind: Kind) {
    let config = "hidden_columns = [\"stores.rent\"]\n\
        [review]\napprovers = [\"@bo\", \"@group\"]\nsecond_person = true";
    let mut scene = open_shop(kind, config).await;
    scene.ask(Ada, "help").await;
    scene.ask(Ada, "What can I ask?").await;
    scene.ask(Ada, "SELECT rent FROM stores").await;
    scene.ask(Ada, "pending").await;

    let thread = scene.ask(Bo, "How many sales?").await;
    let card = scene.with_button(&thread, "Approve");
    scene.click(Ada, &thread, "Approve").await;
    scene.click(Ada, &thread, "Reject").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.ask(Ada, "pending").await;
    let form = scene.open_form(Bo, &thread, "Edit").await;
    scene.submit(Bo, &form, PAID).await;
    scene.click_on(Cy, &card, "Approve").await;
    let edited = scene.with_button(&thread, "Approve");
    scene.click(Cy, &thread, "Approve").await;
    scene.click_on(Bo, &edited, "Reject").await;
    scene.click(Ada, &thread, "Save query").await;
    compare("refusals", kind, scene).await;
}

/// Moves the time that each waiting turn is next due at to now.
async fn skip_ahead(scene: &mut Scene) {
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let sql = format!(
        "BEGIN IMMEDIATE;
         UPDATE countersign_turns SET due_ms = 0, body = replace(body, due_ms, {now_ms})
         WHERE due_ms IS NOT NULL;
         UPDATE countersign_threads SET due_ms = 0;
         DELETE FROM countersign_pings;
         DELETE FROM countersign_pinged_cards;
         COMMIT"
    );
    scene.alter_store(&sql).await;
}

on_both_platforms!(the_review_channel_gets_copies_a_reminder_and_the_expiry);
async fn the_review_channel_gets_copies_a_reminder_and_the_expiry(kind: Kind) {
    let config = "[review]\napprovers = [\"@bo\", \"@group\"]\n\
        [platform]\nreview_channel = \"#6\"\ndirect_messages = true";
    let mut scene = open_shop(kind, config).await;
    let review = scene.team.channel(Place::Review);
    scene.ask(Ada, "How many sales?").await;
    scene.click(Bo, &review, "Approve").await;
    scene.ask_in(Ada, Place::Direct, PAID).await;
    scene.click(Cy, &review, "Approve").await;

    let thread = scene.ask(Ada, BY_MONTH).await;
    let card = scene.with_button(&thread, "Approve");
    skip_ahead(&mut scene).await;
    scene.record("the reminder is due").await;
    skip_ahead(&mut scene).await;
    scene.record("the deadline passes").await;
    scene.click_on(Bo, &card, "Approve").await;
    compare("review_channel", kind, scene).await;
}

on_both_platforms!(a_failed_query_is_repaired_or_given_up);
async fn a_failed_query_is_repaired_or_given_up(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let model = scene.team.workspace.model.clone();
    model.drafts_in_turn([model::sql(OVERFLOW), model::sql(COUNT)]);
    let thread = scene.ask(Ada, "How much in all?").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Bo, &thread, "Approve").await;

    let thread = scene.ask(Ada, OVERFLOW).await;
    scene.click(Bo, &thread, "Approve").await;
    model.drafts(|_| model::sql("SELECT profit FROM sales"));
    scene.ask(Ada, "What is the profit?").await;
    model.drafts(|_| model::Says::Refusal);
    scene.ask(Ada, "Who should be fired?").await;
    compare("failures", kind, scene).await;
}

on_both_platforms!(a_write_needs_a_second_person);
async fn a_write_needs_a_second_person(kind: Kind) {
    let config = "[databases.shop.writes]\nurl = \"shop.db\"\ntables = [\"sales\"]\n\
        approvers = [\"@ada\", \"@bo\"]\nmax_rows = 3";
    let mut scene = open_shop(kind, config).await;
    let model = scene.team.workspace.model.clone();
    model.drafts(|_| model::sql("UPDATE sales SET status = 'Paid' WHERE id = 5"));
    let thread = scene.ask(Ada, "Mark sale 5 as paid").await;
    scene.click(Ada, &thread, "Approve").await;
    scene.click(Bo, &thread, "Approve").await;
    let thread = scene.ask(Ada, "DELETE FROM sales WHERE amount > 1").await;
    scene.click(Bo, &thread, "Approve").await;
    compare("writes", kind, scene).await;
}

on_both_platforms!(values_are_looked_up_with_a_click);
async fn values_are_looked_up_with_a_click(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let model = scene.team.workspace.model.clone();
    let guess = model::sql(&PAID.replace("Paid", "settled"));
    model.drafts_in_turn([guess, model::sql(PAID)]);
    let thread = scene.ask(Ada, "How many are settled?").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Ada, &thread, "Look up").await;
    scene.click(Bo, &thread, "Approve").await;

    model.drafts_in_turn([shop::look_up_statuses(), model::sql(PAID)]);
    let thread = scene.ask(Ada, "How many went through?").await;
    scene.click(Bo, &thread, "Always allow").await;
    compare("look_ups", kind, scene).await;
}

on_both_platforms!(a_plan_has_a_further_round_and_a_report);
async fn a_plan_has_a_further_round_and_a_report(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let model = scene.team.workspace.model.clone();
    model.drafts_in_turn([shop::plan(), shop::further_plan(), shop::report()]);
    let thread = scene.ask(Ada, "Why did revenue drop in July 2020?").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Bo, &thread, "Approve").await;

    let thread = scene.ask(Ada, &format!("```{COUNT}; {PAID}```")).await;
    scene.click(Bo, &thread, "Approve").await;
    compare("plans", kind, scene).await;
}

on_both_platforms!(a_result_is_previewed_and_then_shared_or_discarded);
async fn a_result_is_previewed_and_then_shared_or_discarded(kind: Kind) {
    let mut scene = open_shop(kind, "preview = true\napprovers = [\"@bo\"]").await;
    let thread = scene.ask(Ada, "How many sales?").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Ada, &thread, "Preview").await;
    scene.click(Bo, &thread, "Preview").await;
    scene.click(Bo, &thread, "Share").await;

    let thread = scene.ask(Ada, PAID).await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Bo, &thread, "Discard").await;
    compare("previews", kind, scene).await;
}

on_both_platforms!(cards_and_answers_keep_their_markup);
async fn cards_and_answers_keep_their_markup(kind: Kind) {
    let mut scene = open_shop(kind, "approvers = [\"@bo\"]").await;
    let model = scene.team.workspace.model.clone();
    model.drafts(|_| shop::explained_draft());
    let thread = scene.ask(Ada, "how many paid?").await;
    scene.fill_in(Bo, &thread, "Edit", BY_TOWN).await;
    scene.click(Bo, &thread, "Approve").await;
    scene.reply(Ada, &thread, MULTIPLIED).await;
    scene.finish().await;

    let wires = scene.messages(&thread).into_iter().map(|seen| seen.wire);
    let sent = format!("{:#}", json!(Vec::from_iter(wires)));
    let sent = regex!(r"\b[0-9a-f]{24,}\b").replace_all(&sent, "<digest>");
    let sent = regex!(r#"(:\d+:)[0-9a-f]{16}""#).replace_all(&sent, "$1<digest>\"");
    let sent = regex!(r"\b\d{10}\b").replace_all(&sent, "<seconds>");
    let name = format!("markup.{kind:?}").to_lowercase();
    compare_text(&name, &with_placeholders(&sent));
}

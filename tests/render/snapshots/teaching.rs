//! Saved queries, disputes, facts and stored values.

use super::{compare, open_shop, prepare_shop, serve};
use crate::on_both_platforms;
use crate::support::model;
use crate::support::room::Place;
use crate::support::room::Who::{Ada, Bo, Cy};
use crate::support::shop::PAID;
use crate::support::team::Kind;

on_both_platforms!(a_query_is_saved_disputed_and_forgotten);
async fn a_query_is_saved_disputed_and_forgotten(kind: Kind) {
    let mut scene = open_shop(kind, "approvers = [\"@bo\"]").await;
    let list = scene.ask(Ada, "saved").await;
    let thread = scene.ask(Ada, "How many sales?").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Bo, &thread, "Save query").await;

    let thread = scene.ask(Ada, "How many sales?").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.team.workspace.model.drafts(|_| model::sql(PAID));
    let answer = scene.with_button(&thread, "Wrong");
    scene.fill_in(Ada, &thread, "Wrong", "Only paid ones").await;
    scene.click_on(Cy, &answer, "Wrong").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Bo, &thread, "Save query").await;

    scene.reply(Ada, &list, "saved").await;
    let forget = format!("forget {}", scene.last_id(&list));
    scene.reply(Ada, &list, &forget).await;
    scene.reply(Bo, &list, &forget).await;
    scene.reply(Bo, &list, &forget).await;
    compare("saved_queries", kind, scene).await;
}

on_both_platforms!(facts_and_values_are_taught_listed_and_forgotten);
async fn facts_and_values_are_taught_listed_and_forgotten(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let list = scene.ask(Ada, "knowledge").await;
    let fact = scene.ask(Ada, "remember Amounts are in francs").await;
    scene.click(Bo, &fact, "Approve").await;
    let thread = scene.ask(Ada, "remember Chur is closed").await;
    scene.click(Bo, &thread, "Reject").await;
    let thread = scene.ask(Ada, "learn").await;
    scene.click(Bo, &thread, "Approve").await;

    scene.reply(Ada, &list, "knowledge").await;
    let forget = format!("forget {}", scene.last_id(&fact));
    scene.reply(Bo, &list, &forget).await;
    scene.reply(Ada, &list, "knowledge").await;
    let forget = format!("forget {}", scene.last_id(&list));
    scene.reply(Bo, &list, &forget).await;
    compare("knowledge", kind, scene).await;
}

on_both_platforms!(what_a_private_channel_teaches_can_be_shared);
async fn what_a_private_channel_teaches_can_be_shared(kind: Kind) {
    let private = Place::AlsoListed;
    let team = prepare_shop(kind, "approvers = [\"@bo\"]").await;
    team.room().state().shut_out.push((Cy, private));
    let mut scene = serve(team).await;
    let thread = scene.ask_in(Ada, private, "remember Chur will close").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.reply(Ada, &thread, "knowledge").await;
    scene.click(Ada, &thread, "Share with everyone").await;
    scene.click(Bo, &thread, "Share with everyone").await;

    let thread = scene.ask_in(Ada, private, "How many sales?").await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Bo, &thread, "Save query").await;
    let list = scene.ask_in(Ada, private, "saved").await;
    let share = format!("share {}", scene.last_id(&list));
    scene.reply(Ada, &list, &share).await;
    scene.click(Bo, &list, "Share with everyone").await;
    scene.ask(Cy, "saved").await;
    compare("sharing", kind, scene).await;
}

//! Chat as people use it: earlier messages, replies with no mention, small talk and commands.

use std::sync::atomic::Ordering;

use serde_json::json;

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Place, Who};
use crate::support::team::{Kind, Platform, Team};
use crate::support::{assert_has, assert_lacks, until};

/// A team whose bot may read messages that do not mention it.
async fn listening_team(kind: Kind, config: &str) -> Team {
    let mut team = Team::prepare(kind, config).await;
    if let Platform::Discord(discord) = &team.platform {
        discord.has_message_content.store(true, Ordering::Relaxed);
    }
    team.serve().await;
    team
}

/// What the model hears when it is called in under these messages.
async fn heard_under(team: &Team, messages: &[String]) -> String {
    let thread = team
        .remark(Who::Bo, Place::Listed, None, &messages[0])
        .await;
    if let Platform::Discord(discord) = &team.platform {
        discord.open_thread(Place::Listed, &thread);
    }
    for message in &messages[1..] {
        team.remark(Who::Cy, Place::Listed, Some(&thread), message)
            .await;
    }
    team.follow_up(Who::Ada, &thread, "can you check this?")
        .await;
    team.card(&thread).await;
    team.workspace.model.asked().last().unwrap().all()
}

on_both_platforms!(the_model_reads_what_people_wrote_earlier_within_bounds);
async fn the_model_reads_what_people_wrote_earlier_within_bounds(kind: Kind) {
    let mut team = listening_team(kind, "").await;
    let mut messages = vec!["Refunds look high".to_owned()];
    messages.extend((10..25).map(|at| format!("remark {at}")));
    messages.push(format!("{} the end", "long ".repeat(200)));
    let heard = heard_under(&team, &messages).await;
    assert_has(&heard, &["A colleague: Refunds look high", "remark 24"]);
    assert_lacks(&heard, &["remark 10", "the end", "U2", "bo:"]);
    team.finish().await;
}

on_both_platforms!(earlier_messages_can_be_kept_from_the_model);
async fn earlier_messages_can_be_kept_from_the_model(kind: Kind) {
    let mut team = listening_team(kind, "").await;
    let config = team.workspace.read("bot.toml");
    team.workspace.write(
        "bot.toml",
        config.replace("[model]", "[model]\nshare_threads = false"),
    );
    team.restart().await;
    assert_lacks(
        &heard_under(&team, &["Refunds look high".to_owned()]).await,
        &["Refunds look"],
    );
    team.finish().await;
}

on_both_platforms!(only_the_asker_s_reply_to_a_question_back_needs_no_mention);
async fn only_the_asker_s_reply_to_a_question_back_needs_no_mention(kind: Kind) {
    let mut team = listening_team(kind, "").await;
    let back = model::object(json!({ "action": "ask", "message": "Which year?" }));
    team.workspace
        .model
        .drafts_in_turn([back, model::sql(COUNT_USERS)]);
    let thread = team.mention(Who::Ada, "How many joined?").await;
    team.sees(&thread, "Which year?").await;
    team.remark(Who::Bo, Place::Listed, Some(&thread), "good point")
        .await;
    team.follow_up(Who::Cy, &thread, "help").await;
    team.sees(&thread, "Ask me a question").await;
    team.remark(Who::Cy, Place::Listed, Some(&thread), "never mind")
        .await;
    team.remark(Who::Ada, Place::Listed, Some(&thread), "last year")
        .await;
    let card = team.card(&thread).await;
    assert_has(&card.text, &["ada asks: last year"]);
    team.remark(Who::Ada, Place::Listed, Some(&thread), "anyone around?")
        .await;
    team.approve(&card).await;
    team.finish().await;
    assert_eq!(team.workspace.audited("asked").await.len(), 3);
}

on_both_platforms!(a_direct_message_goes_on_from_the_bot_s_question_and_cannot_be_saved);
async fn a_direct_message_goes_on_from_the_bot_s_question_and_cannot_be_saved(kind: Kind) {
    let mut team = Team::start(
        kind,
        "[platform]\nreview_channel = \"#6\"\ndirect_messages = true",
    )
    .await;
    let back = model::object(json!({ "action": "ask", "message": "Which year?" }));
    let draft =
        model::object(json!({ "sql": COUNT_USERS, "question": "How many joined in 2024?" }));
    team.workspace.model.drafts_in_turn([back, draft]);
    let thread = team
        .remark(Who::Ada, Place::Direct, None, "How many joined?")
        .await;
    team.sees(&thread, "Which year?").await;
    team.remark(Who::Ada, Place::Direct, None, "2024").await;
    let review = team.channel(Place::Review);
    let card = team.card(&review).await;
    assert_has(
        &team.workspace.model.asked()[1].all(),
        &["How many joined?"],
    );
    team.say(Who::Bo, Place::Review, None, "pending").await;
    team.wait(&review, "the list", |seen| seen.text.contains("ada: 2024"))
        .await;
    team.click(Who::Bo, &card, "Approve").await;
    assert!(
        team.sees(&thread, "Receipt")
            .await
            .button("Save query")
            .is_none()
    );
    team.finish().await;
}

on_both_platforms!(an_app_with_no_new_scope_or_intent_works_and_doctor_says_what_it_would_gain);
async fn an_app_with_no_new_scope_or_intent_works_and_doctor_says_what_it_would_gain(kind: Kind) {
    let mut team = Team::prepare(kind, "").await;
    if let Platform::Slack(slack) = &team.platform {
        slack.missing_scopes.lock().unwrap().push("im:history");
    }
    assert_has(
        &team.workspace.run(&["doctor"]).await.out,
        &["would need no mention"],
    );
    team.serve().await;
    team.approve(&team.card_for("How many users?").await).await;
    team.finish().await;
}

on_both_platforms!(someone_who_asks_in_the_wrong_place_is_told_where_to_ask_once);
async fn someone_who_asks_in_the_wrong_place_is_told_where_to_ask_once(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let line = "I do not answer here. Please mention me in #1, #2, #5.";
    let direct = team.channel(Place::Direct);
    let unlisted = team.channel(Place::Unlisted);
    for place in [Place::Direct, Place::Direct, Place::Unlisted] {
        team.say(Who::Ada, place, None, "How many users?").await;
    }
    team.wait(&direct, line, |seen| seen.text == line).await;
    if kind == Kind::Slack {
        team.is_told(Who::Ada, &unlisted, line).await;
    }
    team.finish().await;
    assert_eq!(team.room().messages(&direct).len(), 1);
    assert_eq!(team.transcript(&unlisted), "");
    assert_eq!(team.workspace.model.calls(), 0);
}

#[tokio::test]
async fn thanks_and_questions_about_a_query_get_a_plain_reply() {
    let mut team = Team::start(Kind::Slack, "").await;
    let reply = |text: &str| model::object(json!({ "action": "reply", "message": text }));
    let explanation = "It counts the users who are older than 40.";
    team.workspace.model.drafts_in_turn([
        model::sql("SELECT count(*) FROM users WHERE age > 40"),
        reply("There are 123 of them."),
        reply(explanation),
    ]);
    let card = team.card_for("How many older users?").await;
    team.follow_up(Who::Ada, &card.thread, "explain that query")
        .await;
    team.sees(&card.thread, explanation).await;
    team.follow_up(Who::Ada, &card.thread, "Great, thanks! :tada:")
        .await;
    team.sees(&card.thread, "You are welcome.").await;
    team.finish().await;
    assert_eq!(team.workspace.model.calls(), 3);
    assert_lacks(&team.transcript(&card.thread), &["There are 123"]);
}

#[tokio::test]
async fn ask_on_discord_opens_a_thread_with_a_card() {
    let mut team = Team::start(Kind::Discord, "").await;
    let discord = team.discord();
    until("the commands", async || {
        (discord.commands.lock().unwrap().len() == 2).then_some(())
    })
    .await;
    let here = team.channel(Place::Listed);
    discord
        .command(Who::Ada, &here, "ask", Some("How many users? @everyone"))
        .await;
    let opening = team.sees(&here, "ada asks: How many users?").await;
    assert_has(
        &team.approve(&team.card(&opening.id).await).await.text,
        &["It comes to 10."],
    );

    let unlisted = team.channel(Place::Unlisted);
    discord
        .command(Who::Ada, &unlisted, "ask", Some("How many users?"))
        .await;
    team.is_told(Who::Ada, &unlisted, "I do not answer here")
        .await;
    team.finish().await;
    assert_eq!(team.workspace.audited("asked").await.len(), 1);
}

//! How approvers hear of a card, and keep up: pings, reminders and the review channel.

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Place, Who};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks};

const APPROVERS: &str = "[review]\napprovers = [\"@bo\", \"@group\"]\n";
const REVIEW_CHANNEL: &str = "[platform]\nreview_channel = \"#6\"\n";

fn all_pings(team: &Team, place: &str) -> Vec<String> {
    let messages = team.room().messages(place);
    messages.into_iter().flat_map(|seen| seen.pings).collect()
}

on_both_platforms!(approvers_are_pinged_once_if_the_asker_cannot_approve);
async fn approvers_are_pinged_once_if_the_asker_cannot_approve(kind: Kind) {
    let mut team = Team::start(kind, APPROVERS).await;
    let card = team
        .card_for("How many users? <@102> <@U2> @everyone")
        .await;
    assert_eq!(card.pings, ["bo", "group"]);
    team.click(Who::Ada, &card, "Approve").await;
    team.is_told(Who::Ada, &card.thread, "Those are: bo, group.")
        .await;
    team.approve(&card).await;
    assert_eq!(all_pings(&team, &card.thread), ["bo", "group"]);

    for approver in [Who::Bo, Who::Cy] {
        let own = team
            .card(&team.mention(approver, "How many users?").await)
            .await;
        assert_eq!(own.pings, [""; 0]);
    }
    team.finish().await;
}

on_both_platforms!(under_second_person_an_approver_s_own_card_pings_the_others);
async fn under_second_person_an_approver_s_own_card_pings_the_others(kind: Kind) {
    let mut team = Team::start(kind, &format!("{APPROVERS}second_person = true")).await;
    let card = team
        .card(&team.mention(Who::Bo, "How many users?").await)
        .await;
    assert_eq!(card.pings, ["group"]);
    team.finish().await;
}

on_both_platforms!(one_reminder_comes_before_an_expiry_that_the_asker_is_told_of);
async fn one_reminder_comes_before_an_expiry_that_the_asker_is_told_of(kind: Kind) {
    let mut team = Team::start(kind, &format!("{APPROVERS}expires_after = \"4h\"")).await;
    let card = team.card_for("How many users?").await;
    team.restart().await;
    assert_eq!(team.skip_ahead_to("reminder_ms"), 3);
    let reminder = team.sees(&card.thread, "Reminder: ada's card").await;
    assert_eq!(reminder.pings, ["bo", "group"]);
    assert_eq!(team.skip_ahead_to("deadline_ms"), 1);
    assert_eq!(team.sees(&card.thread, "has expired").await.pings, ["ada"]);
    team.finish().await;
    assert_eq!(team.room().messages(&card.thread).len(), 3);
}

on_both_platforms!(a_reason_reaches_the_asker_the_audit_and_the_next_draft);
async fn a_reason_reaches_the_asker_the_audit_and_the_next_draft(kind: Kind) {
    let mut team = Team::start(kind, APPROVERS).await;
    let reason = "Leave out *test* accounts @everyone";
    let card = team.card_for("How many users?").await;
    team.reject(Who::Bo, &card, reason).await;
    assert_eq!(
        team.sees(&card.thread, "rejected this").await.pings,
        ["ada"]
    );
    team.sees(&card.thread, reason).await;
    team.follow_up(Who::Ada, &card.thread, "Try again").await;
    let second = team.next_card(&card).await;
    assert_has(&team.workspace.model.asked()[1].all(), &[reason]);

    team.click(Who::Bo, &second, "Reject").await;
    assert_eq!(
        team.sees(&card.thread, "bo rejected this.").await.pings,
        ["ada"]
    );
    team.finish().await;
    let story = team.workspace.run(&["audit", "show", &card.turn()]).await;
    assert_has(&story.out, &[reason]);
    assert!(team.workspace.audited("run_started").await.is_empty());
}

on_both_platforms!(an_approver_is_pinged_once_in_five_minutes_and_misses_no_card);
async fn an_approver_is_pinged_once_in_five_minutes_and_misses_no_card(kind: Kind) {
    let mut team = Team::start(kind, &format!("{APPROVERS}{REVIEW_CHANNEL}")).await;
    let review = team.channel(Place::Review);
    let mut cards = Vec::new();
    for question in ["First?", "Second?", "Third?", "Fourth?"] {
        cards.push(team.card_for(question).await);
        team.sees(&review, question).await;
    }
    assert_eq!(all_pings(&team, &review), ["bo", "group"]);
    team.approve(&cards[0]).await;

    team.restart().await;
    team.let_pings_age();
    let reminder = team.sees(&review, "Reminder").await;
    assert_has(&reminder.text, &["3 cards wait"]);
    team.let_pings_age();
    team.card_for("Fifth?").await;
    assert_has(&team.sees(&review, "Fifth?").await.text, &["4 cards wait"]);
    team.finish().await;
    assert_eq!(all_pings(&team, &review), ["bo", "group"].repeat(3));
}

on_both_platforms!(a_private_channel_s_cards_neither_use_up_a_ping_nor_show_in_its_count);
async fn a_private_channel_s_cards_neither_use_up_a_ping_nor_show_in_its_count(kind: Kind) {
    let mut team = Team::prepare(kind, APPROVERS).await;
    let shut_out = (Who::Bo, Place::AlsoListed);
    team.room().state().shut_out.push(shut_out);
    team.serve().await;
    for question in ["First?", "Second?", "Third?"] {
        let thread = team.say(Who::Ada, Place::AlsoListed, None, question).await;
        team.card(&thread).await;
    }
    let first = team.card_for("Fourth?").await;
    assert_eq!(first.pings, ["bo", "group"]);
    assert_lacks(&first.text, &["cards wait"]);
    let second = team.card_for("Fifth?").await;
    assert!(second.pings.is_empty());
    team.let_pings_age();
    let reminder = team.sees(&second.thread, "Reminder").await;
    assert_has(&reminder.text, &["2 cards wait"]);
    team.finish().await;
}

on_both_platforms!(what_a_follow_up_has_changed_is_shown_only_in_its_thread);
async fn what_a_follow_up_has_changed_is_shown_only_in_its_thread(kind: Kind) {
    let mut team = Team::start(kind, &format!("{APPROVERS}{REVIEW_CHANNEL}")).await;
    let first = team
        .card_for("SELECT count(*) AS users FROM users WHERE name <> 'quokka'")
        .await;
    team.approve(&first).await;
    team.workspace.model.drafts(|_| {
        let sql = "SELECT count(*) AS users FROM users WHERE age > 30";
        model::object(serde_json::json!({ "action": "sql", "sql": sql, "follows_up": true }))
    });
    team.follow_up(Who::Ada, &first.thread, "And over 30?")
        .await;
    assert_has(
        &team.next_card(&first).await.text,
        &[
            "What changed",
            "- WHERE name <> 'quokka'",
            "+ WHERE age > 30",
        ],
    );
    let copy = team
        .sees(&team.channel(Place::Review), "And over 30?")
        .await;
    assert_lacks(&copy.text, &["quokka"]);
    team.finish().await;
}

on_both_platforms!(a_card_is_decided_from_the_review_channel_and_answered_where_it_was_asked);
async fn a_card_is_decided_from_the_review_channel_and_answered_where_it_was_asked(kind: Kind) {
    let mut team = Team::start(kind, &format!("{APPROVERS}{REVIEW_CHANNEL}")).await;
    let review = team.channel(Place::Review);
    let card = team.card_for("How many users?").await;
    let copy = team.card(&review).await;
    assert_has(
        &copy.text,
        &["ada asks: How many users?", "SELECT count(*)"],
    );
    assert!(copy.links[0].ends_with(&card.thread.replace('.', "")));
    assert_eq!((card.pings.len(), copy.pings.len()), (0, 2));
    team.click(Who::Ada, &copy, "Approve").await;
    team.is_told(Who::Ada, &review, "not one of the approvers")
        .await;

    let form = team.open_form(Who::Cy, &copy, "Edit").await;
    team.submit(Who::Cy, &form, "SELECT count(*) FROM products")
        .await;
    let copy = team.next_card(&copy).await;
    assert_eq!(copy.pings, ["cy"]);
    team.restart().await;
    team.click(Who::Bo, &copy, "Approve").await;
    team.sees(&card.thread, "It comes to 9.").await;
    team.finish().await;
    for place in [&review, &card.thread] {
        assert_has(
            &team.transcript(place),
            &["Replaced with an edit by cy", "Approved by bo at"],
        );
        assert!(
            team.room()
                .messages(place)
                .iter()
                .all(|seen| seen.button("Approve").is_none())
        );
    }
    assert_lacks(&team.transcript(&review), &["It comes to"]);
}

on_both_platforms!(a_direct_message_is_approved_in_the_open_and_answered_in_private);
async fn a_direct_message_is_approved_in_the_open_and_answered_in_private(kind: Kind) {
    let mut team = Team::prepare(kind, &format!("{REVIEW_CHANNEL}direct_messages = true")).await;
    let listed = [Place::Listed, Place::AlsoListed, Place::Shared];
    team.room()
        .state()
        .shut_out
        .extend(listed.map(|place| (Who::Cy, place)));
    team.serve().await;
    team.workspace.model.drafts(|_| model::sql(COUNT_USERS));
    let review = team.channel(Place::Review);
    let thread = team
        .remark(Who::Ada, Place::Direct, None, "How many users?")
        .await;
    let own = team.sees(&thread, "in the review channel").await;
    let copy = team.card(&review).await;
    assert_has(&copy.text, &["Asked in a direct message"]);
    assert!(own.button("Approve").is_none());
    team.press(Who::Ada, &own, copy.button("Approve").unwrap())
        .await;
    team.is_told(Who::Ada, &thread, "only in the review channel")
        .await;
    assert_eq!(team.pending(Who::Bo, 2).await[1].links.len(), 1);

    team.click(Who::Bo, &copy, "Approve").await;
    team.sees(&thread, "It comes to 10.").await;
    team.remark(Who::Cy, Place::Direct, None, "How many users?")
        .await;
    team.wait(&team.channel(Place::Direct), "a pointer", |seen| {
        seen.text.contains("I do not answer here")
    })
    .await;
    team.finish().await;
    assert_lacks(&team.transcript(&review), &["It comes to"]);
    let asked = team.workspace.audited("asked").await;
    assert_eq!(asked.len(), 1);
    assert_eq!(asked[0]["detail"]["direct"], true);
    assert_eq!(asked[0]["detail"]["channel"], team.channel(Place::Listed));
}

on_both_platforms!(a_held_result_is_shared_from_the_review_channel);
async fn a_held_result_is_shared_from_the_review_channel(kind: Kind) {
    let config = format!(
        "{APPROVERS}[databases.shop]\nurl = \"sample\"\npreview = true\n\
         {REVIEW_CHANNEL}direct_messages = true"
    );
    let mut team = Team::start(kind, &config).await;
    let review = team.channel(Place::Review);
    let thread = team
        .remark(Who::Ada, Place::Direct, None, COUNT_USERS)
        .await;
    team.click(Who::Bo, &team.card(&review).await, "Approve")
        .await;
    let held = team.with_button(&review, "Share").await;
    team.click(Who::Bo, &held, "Preview").await;
    team.is_told(Who::Bo, &review, "10").await;
    assert_lacks(&team.transcript(&thread), &["Receipt"]);
    team.click(Who::Bo, &held, "Share").await;
    team.sees(&thread, "Receipt").await;
    team.sees(&review, "Shared by bo").await;
    team.finish().await;
}

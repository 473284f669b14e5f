//! The ways of Slack's own: how it splits a mention into events, its Grid, and its rate limits.

use serde_json::{Value, json};

use crate::support::room::{Call, Fault, Place, Said, Who};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, until};

const REVIEWED: &str = "[platform]\nreview_channel = \"#6\"\ndirect_messages = true";

/// One of the events that Slack may send for a message.
type Event = fn(&Said) -> Value;

fn file_share(said: &Said) -> Value {
    let mut event = said.event.clone();
    event["event"]["type"] = json!("message");
    event["event"]["subtype"] = json!("file_share");
    event
}

fn bare_mention(said: &Said) -> Value {
    let mut event = said.event.clone();
    event["event"].as_object_mut().unwrap().remove("files");
    event
}

fn whole_mention(said: &Said) -> Value {
    said.event.clone()
}

#[tokio::test]
async fn a_mentions_file_is_read_once_whichever_events_come() {
    let mut team = Team::start(Kind::Slack, "").await;
    let slack = team.slack();
    let orders: [&[Event]; 5] = [
        &[file_share],
        &[bare_mention],
        &[bare_mention, file_share],
        &[file_share, bare_mention],
        &[whole_mention, file_share],
    ];
    let earlier = team.remark(Who::Bo, Place::Listed, None, "Hello").await;
    for (number, order) in orders.into_iter().enumerate() {
        for thread in [None, Some(earlier.as_str())] {
            let name = format!("from_file_{number}_{}", thread.is_some());
            let mut said = team.compose(Who::Ada, Place::Listed, thread, "");
            team.attach(&mut said, "q.sql", format!("SELECT 1 AS {name}").as_bytes());
            slack.store(&said);
            for event in order {
                slack.deliver_alone(&event(&said)).await;
            }
            team.sees(&said.thread, &name).await;
        }
    }
    assert_eq!(team.room().state().downloads, 10);
    team.finish().await;
    assert_eq!(team.workspace.audited("asked").await.len(), 10);
}

#[tokio::test]
async fn an_app_mention_in_a_direct_message_is_a_direct_message() {
    let mut team = Team::start(Kind::Slack, REVIEWED).await;
    let said = team.compose(Who::Ada, Place::Direct, None, "How many users?");
    let mut mention = said.event.clone();
    mention["event"]["type"] = json!("app_mention");
    mention["event"]
        .as_object_mut()
        .unwrap()
        .remove("channel_type");
    team.slack().deliver_alone(&mention).await;
    team.sees(&said.thread, "SELECT count(*)").await;
    assert!(team.deliver(&said).await);
    team.finish().await;
    let asked = team.workspace.audited("asked").await;
    assert_eq!(
        (asked.len(), &asked[0]["detail"]["direct"]),
        (1, &json!(true))
    );
}

#[tokio::test]
async fn a_public_channel_is_closed_to_someone_of_another_workspace() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    *team.slack().in_another_workspace.lock().unwrap() = vec![Who::Cy];
    team.serve().await;
    team.card_for("How many users has the merger brought?")
        .await;
    let list_of = async |who| {
        team.say(who, Place::AlsoListed, None, "pending").await;
        let channel = team.channel(Place::AlsoListed);
        team.is_told(who, &channel, "").await.text
    };
    assert_has(&list_of(Who::Bo).await, &["merger"]);
    assert_lacks(&list_of(Who::Cy).await, &["merger"]);
    team.finish().await;
}

#[tokio::test]
async fn a_rate_limit_on_the_review_channel_holds_up_no_answer() {
    let mut team = Team::start(Kind::Slack, REVIEWED).await;
    *team.slack().rate_limited.lock().unwrap() = Some(Place::Review);
    team.approve(&team.card_for("How many users?").await).await;
    let review = team.channel(Place::Review);
    assert_eq!(team.transcript(&review), "");

    *team.slack().rate_limited.lock().unwrap() = None;
    team.sees(&review, "Approved by").await;
    team.finish().await;
}

#[tokio::test]
async fn a_mention_that_cannot_be_looked_up_waits_for_its_other_event() {
    let mut team = Team::start(Kind::Slack, "").await;
    let slack = team.slack();
    let mut said = team.compose(Who::Ada, Place::Listed, None, "");
    team.attach(&mut said, "q.sql", b"SELECT 1 AS from_file");
    team.room().fail_next(Call::History, Fault::Refuse);
    let late = async {
        let is_refused = async || (team.room().state().injected > 0).then_some(());
        until("the look-up", is_refused).await;
        slack.deliver_alone(&file_share(&said)).await;
    };
    let bare = bare_mention(&said);
    tokio::join!(slack.deliver_alone(&bare), late);
    team.sees(&said.thread, "from_file").await;
    team.finish().await;
}

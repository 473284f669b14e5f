//! What `usage` reports, and the audit's open states.

use serde_json::json;

use crate::support::room::{Place, Who};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks};

#[tokio::test]
async fn usage_counts_by_person_and_by_channel() {
    let mut team = Team::start(Kind::Slack, "").await;
    let answer = team.approve(&team.card_for("How many users?").await).await;
    let form = team.open_form(Who::Ada, &answer, "Wrong").await;
    team.submit(Who::Ada, &form, "Too few").await;
    let retry = team.card(&answer.thread).await;
    team.sees(&team.mention(Who::Cy, "thanks").await, "welcome")
        .await;
    let elsewhere = team
        .say(Who::Bo, Place::AlsoListed, None, "How many?")
        .await;
    let rejected = team.card(&elsewhere).await;
    team.click(Who::Cy, &rejected, "Reject").await;
    team.finish().await;

    let report = team.workspace.run(&["usage", "--json"]).await.json();
    let total = &report["total"];
    assert_eq!(
        total["outcomes"],
        json!({ "answered": 1, "awaiting": 1, "rejected": 1 })
    );
    assert_eq!(total["model_calls"], team.workspace.model.calls());
    assert_eq!(
        total["tokens"]["input_cached_tokens"],
        30 * team.workspace.model.calls()
    );
    assert_eq!(total["tokens"]["output"], 20 * team.workspace.model.calls());
    assert_eq!(total["approval_waits"]["count"], 1);
    assert_eq!(report["by_person"]["slack:U1"]["disputed"], 1);
    assert_eq!(
        report["by_channel"]["C2"]["outcomes"],
        json!({ "rejected": 1 })
    );
    assert_has(
        &team.workspace.run(&["usage"]).await.out,
        &["ada", "C2", "cached"],
    );
    let before = team
        .workspace
        .run(&["usage", "--until", "2020-01-01"])
        .await;
    assert_has(&before.out, &["Nothing was asked"]);

    let open = team
        .workspace
        .run(&["audit", "--outcome", "awaiting"])
        .await
        .out;
    assert_has(&open, &[&retry.turn()]);
    assert_lacks(&open, &[&rejected.turn()]);
}

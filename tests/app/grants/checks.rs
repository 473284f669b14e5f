//! The queries by which the model checks its work.

use serde_json::json;

use super::{APPROVERS, gets_a_card, granted, runs, start};
use crate::support::model::{self, Says};
use crate::support::room::Who;
use crate::support::shop::{self, COUNT, OVERFLOW, PAID};
use crate::support::team::Kind;
use crate::support::{assert_has, assert_lacks};

const STATUSES: &str = "SELECT status, count(*) FROM sales GROUP BY status";

fn checks(sql: &str) -> Says {
    model::object(json!({ "action": "check", "sql": sql }))
}

#[tokio::test]
async fn checks_are_shown_and_audited_and_their_rows_go_to_the_model_alone() {
    let mut team = start(Kind::Discord, "", APPROVERS).await;
    let thread = granted(&team, &["sales.status"]).await.thread;
    let model = &team.workspace.model;
    model.drafts_in_turn([
        checks(&format!(
            "-- How a status is spelt\n{STATUSES};\n-- A total\n{OVERFLOW};"
        )),
        model::sql(PAID),
    ]);
    let told = runs(&team, &thread, "how many were paid?").await;
    assert_has(
        &told,
        &[
            "Check: How a status is spelt",
            "GROUP BY status",
            "Check: A total",
            "comes to 4",
        ],
    );
    assert_eq!(told.matches("Follow-up allowed by bo").count(), 3);
    assert_lacks(&told, &["Refunded", "overflow"]);

    let asked = model.asked();
    assert_eq!(asked.len(), 3);
    assert_has(&asked[0].body.to_string(), &["\"reply\",\"check\"]"]);
    assert_has(
        asked[1].messages.last().unwrap(),
        &[
            "Check 1 gave 3 rows",
            r#"["Refunded","1"]"#,
            "Check 2 failed",
            "run 1 check more",
        ],
    );
    let started = team.workspace.audited("run_started").await;
    assert_eq!(started[1]["detail"]["check"], "How a status is spelt");
    assert_eq!(started.len(), 4);
    team.finish().await;
    let store = std::fs::read(team.workspace.path("countersign.db")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&store), &["Refunded"]);
}

#[tokio::test]
async fn a_check_that_the_grant_does_not_cover_is_left_out_and_three_are_the_most() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let thread = granted(&team, &[]).await.thread;
    let model = &team.workspace.model;
    model.drafts_in_turn([
        checks(&format!(
            "{STATUSES}; DELETE FROM sales; SELECT id, amount FROM sales; {COUNT}"
        )),
        checks(COUNT),
        model::sql(COUNT),
    ]);
    let told = runs(&team, &thread, "how many?").await;
    assert_lacks(&told, &["Check", "status", "DELETE"]);
    let asked = model.asked();
    assert_has(
        asked[1].messages.last().unwrap(),
        &[
            "Check 1 was not run. It would need an approval, because this also reads sales (status).",
            "Check 2 was not run. Only a query",
            "Check 3 was not run. It would need an approval, because this may be an export.",
            "No further check can run",
        ],
    );
    assert_has(asked[2].messages.last().unwrap(), &["No check can run now"]);
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
    team.finish().await;
}

#[tokio::test]
async fn with_no_grant_a_question_is_one_card_and_two_calls_and_no_check_runs() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let thread = granted(&team, &["sales.*"]).await.thread;
    let model = &team.workspace.model;
    model.drafts(|_| model::sql(COUNT));
    team.approve(&team.card_for("how many?").await).await;
    assert_eq!(model.calls(), 2);
    assert_lacks(
        &model.asked()[0].body.to_string(),
        &["\"check\"", "runs at once"],
    );

    model.drafts_in_turn([checks(STATUSES), model::sql(COUNT)]);
    gets_a_card(&team, Who::Cy, &thread, "how many?").await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
    team.finish().await;
}

#[tokio::test]
async fn a_look_up_of_granted_columns_needs_no_click() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let model = &team.workspace.model;
    model.drafts_in_turn([shop::look_up_statuses(), model::sql(PAID)]);
    let card = team.card_for("how many were paid?").await;
    team.grant(Who::Bo, &card, &[]).await;
    team.sees(&card.thread, "comes to 4").await;
    model.drafts_in_turn([shop::look_up_statuses(), model::sql(PAID)]);
    let told = runs(&team, &card.thread, "and again?").await;
    assert_has(&told, &["Looking up: sales.status"]);
    assert_eq!(team.workspace.audited("proposed").await.len(), 1);
    team.finish().await;
}

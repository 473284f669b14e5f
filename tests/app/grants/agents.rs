//! An agent's grant, which belongs to the client and not to a thread.

use serde_json::{Value, json};

use super::{APPROVERS, TOTAL, prepare};
use crate::on_both_platforms;
use crate::support::room::{Place, Who};
use crate::support::shop::{BY_TOWN, COUNT, PAID};
use crate::support::team::{Kind, Team};
use crate::support::{agent, assert_has, assert_lacks, model, string, until};

async fn thread_of(team: &Team, call: &Value) -> String {
    until("the turn's thread", async || {
        let thread = agent::result(team, &call["turn"]).await["thread"].take();
        Some(thread.as_str()?.rsplit(':').next()?.to_owned())
    })
    .await
}

on_both_platforms!(an_agent_explores_its_tables_on_one_card);
async fn an_agent_explores_its_tables_on_one_card(kind: Kind) {
    let mut team = prepare(kind, "", &format!("{APPROVERS}{}", agent::CONFIG)).await;
    team.workspace.set("CLAUDE_TOKEN", agent::TOKEN);
    team.serve().await;
    let first = thread_of(&team, &agent::submit(&team, TOTAL).await).await;
    let given = team
        .grant(Who::Bo, &team.card(&first).await, &["stores.*"])
        .await;
    assert_has(&given.text, &["the agent claude can run 20 more queries"]);

    let arguments = json!({ "sql": BY_TOWN, "reason": "To explore." });
    let result = agent::call(&team, "submit_sql", arguments).await;
    assert_eq!(result["rows"][0], json!(["Aarau", "800"]));
    let thread = thread_of(&team, &result).await;
    team.sees(&thread, "in follow-up grant").await;
    assert_has(
        &team.transcript(&thread),
        &["GROUP BY town", "Follow-up allowed by bo"],
    );
    assert_lacks(&team.transcript(&thread), &["Aarau"]);

    team.workspace.model.drafts(|_| model::sql(COUNT));
    let result = agent::call(&team, "ask", json!({ "question": "How many?" })).await;
    assert_eq!(result["rows"], json!([["6"]]));
    assert_lacks(&team.workspace.model.heard(), &["\"check\""]);
    let found = agent::call(&team, "search_tables", json!({})).await;
    assert_eq!(found["follow_up_grant"]["queries_left"], 18);
    assert_eq!(
        found["follow_up_grant"]["columns"]["stores"],
        json!(["id", "rent", "town"])
    );

    let wider = agent::submit(&team, PAID).await;
    team.card(&thread_of(&team, &wider).await).await;
    let pending = agent::result(&team, &wider["turn"]).await;
    assert_has(&string(&pending["answer"]), &["also reads sales (status)"]);
    // The person who answers for it has no grant of their own.
    team.card_for(COUNT).await;
    let listing = team.say(Who::Cy, Place::Listed, None, "allowed").await;
    team.sees(&listing, "Follow-ups for the agent claude").await;

    match kind {
        Kind::Slack => team.follow_up(Who::Bo, &thread, "Stop follow-ups").await,
        Kind::Discord => {
            let run = team.with_button(&thread, "Stop").await;
            team.click(Who::Bo, &run, "Stop").await;
        }
    }
    team.sees(&thread, "ended the follow-up grant").await;
    let after = agent::submit(&team, "SELECT max(rent) FROM stores").await;
    team.card(&thread_of(&team, &after).await).await;
    team.finish().await;
}

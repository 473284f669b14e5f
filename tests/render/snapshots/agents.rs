//! What a thread is shown of an agent's calls, and what the agent is told.

use serde_json::{Value, json};

use super::{compare, open_shop};
use crate::on_both_platforms;
use crate::support::agent;
use crate::support::room::Place;
use crate::support::room::Who::Bo;
use crate::support::scene::Scene;
use crate::support::shop::{BY_TOWN, PAID};
use crate::support::team::Kind;

async fn fetch(scene: &mut Scene, pending: &Value) {
    let result = agent::result(&scene.team, &pending["turn"]).await;
    scene.note("the agent fetches", &agent::outline(&result));
}

on_both_platforms!(an_agents_card_is_followed_by_a_handover);
async fn an_agents_card_is_followed_by_a_handover(kind: Kind) {
    let mut scene = open_shop(kind, agent::CONFIG).await;
    let pending = agent::submit(&scene.team, BY_TOWN).await;
    scene.record("the agent submits SQL").await;
    fetch(&mut scene, &pending).await;
    let thread = scene.last_opened(Place::Listed);
    scene.click(Bo, &thread, "Approve").await;
    fetch(&mut scene, &pending).await;

    let question = json!({ "question": "How many sales?", "wait_seconds": 0 });
    let pending = agent::call(&scene.team, "ask", question).await;
    scene.record("the agent asks a question").await;
    let thread = scene.last_opened(Place::Listed);
    scene.click(Bo, &thread, "Reject").await;
    scene
        .fill_in(Bo, &thread, "Add a reason", "Use the test data")
        .await;
    fetch(&mut scene, &pending).await;

    let pending = agent::submit(&scene.team, PAID).await;
    scene.record("the agent submits SQL").await;
    agent::call(&scene.team, "cancel", json!({ "turn": pending["turn"] })).await;
    scene.record("the agent cancels").await;
    compare("agents", kind, scene).await;
}

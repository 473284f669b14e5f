//! Standing approvals, schedules and alerts.

use serde_json::json;

use super::{compare, open_shop};
use crate::on_both_platforms;
use crate::support::room::Who::{Ada, Bo, Cy};
use crate::support::scene::Scene;
use crate::support::shop::{BY_TOWN, COUNT, PAID};
use crate::support::team::Kind;
use crate::support::{grants, model};

const YEARLY: &str = "schedule \"0 9 1 1 *\"";

fn sales(status: &str, amount: u32) -> String {
    format!("{COUNT} WHERE status = '{status}' AND amount > {amount}")
}

/// Changes the shop's data, and brings a schedule's next run forward.
async fn run_after(scene: &mut Scene, id: &str, change: &str) {
    scene.team.workspace.sqlite("shop.db", change);
    scene.team.make_due(id, 0).await;
    scene.record(&format!("a run is due after: {change}")).await;
}

on_both_platforms!(a_standing_approval_is_given_used_renewed_and_revoked);
async fn a_standing_approval_is_given_used_renewed_and_revoked(kind: Kind) {
    let mut scene = open_shop(kind, "approvers = [\"@bo\"]").await;
    let list = scene.ask(Ada, "allowed").await;
    let thread = scene.ask(Ada, &sales("Paid", 200)).await;
    let form = scene.open_form(Bo, &thread, "Always allow").await;
    let terms = scene.team.filled_in(&form, &[1], 30);
    scene.submit(Bo, &form, &terms).await;
    let id = scene.last_id(&thread);

    scene.ask(Cy, &sales("Open", 200)).await;
    scene.ask(Cy, &sales("Open", 300)).await;
    scene.reply(Ada, &list, "allowed").await;

    let renewal = scene.ask(Ada, &format!("renew {id} for 10 days")).await;
    scene.click(Bo, &renewal, "Approve").await;
    let revoke = format!("revoke {}", scene.team.given_id(&renewal).await);
    scene.reply(Cy, &list, &revoke).await;
    scene.reply(Bo, &list, &revoke).await;
    scene.reply(Bo, &list, &revoke).await;
    compare("standing_approvals", kind, scene).await;
}

on_both_platforms!(follow_ups_are_allowed_checked_widened_and_stopped);
async fn follow_ups_are_allowed_checked_widened_and_stopped(kind: Kind) {
    let mut scene = open_shop(kind, "approvers = [\"@bo\"]").await;
    let thread = scene.ask(Ada, PAID).await;
    let form = scene.open_form(Bo, &thread, grants::BUTTON).await;
    let columns = scene.team.with_flipped(&form, &["sales.amount"]);
    scene.submit(Bo, &form, &columns).await;

    let check = "-- How a status is spelt\nSELECT DISTINCT status FROM sales LIMIT 20";
    scene.team.workspace.model.drafts_in_turn([
        model::object(json!({ "action": "check", "sql": check })),
        model::sql(&sales("Refunded", 200)),
    ]);
    scene.reply(Ada, &thread, "and the large refunds?").await;
    scene.reply(Ada, &thread, BY_TOWN).await;
    scene.reply(Ada, &thread, "allowed").await;
    scene.click(Bo, &thread, "Stop").await;
    compare("follow_ups", kind, scene).await;
}

on_both_platforms!(a_schedule_posts_its_results_and_its_failures);
async fn a_schedule_posts_its_results_and_its_failures(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let thread = scene.ask(Ada, &format!("{YEARLY} {BY_TOWN}")).await;
    scene.click(Bo, &thread, "Approve").await;
    let id = scene.last_id(&thread);
    run_after(&mut scene, &id, "DELETE FROM sales WHERE id = 6").await;
    run_after(
        &mut scene,
        &id,
        "UPDATE sales SET amount = 150 WHERE id = 4",
    )
    .await;
    for _ in 0..3 {
        let overflow = "UPDATE sales SET amount = 9223372036854775807";
        run_after(&mut scene, &id, overflow).await;
    }
    scene.ask(Ada, "schedules").await;
    scene.ask(Ada, &format!("revoke {id}")).await;

    let thread = scene.ask(Ada, "How many sales?").await;
    scene.click(Bo, &thread, "Approve").await;
    let form = scene.open_form(Ada, &thread, "Schedule").await;
    scene.submit(Ada, &form, "every Monday at 8:30").await;
    compare("schedules", kind, scene).await;
}

on_both_platforms!(an_alert_speaks_when_its_condition_changes);
async fn an_alert_speaks_when_its_condition_changes(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let alert = format!("{YEARLY} when top > 800 SELECT max(amount) AS top FROM sales");
    let thread = scene.ask(Ada, &alert).await;
    scene.click(Bo, &thread, "Approve").await;
    let id = scene.last_id(&thread);
    run_after(&mut scene, &id, "UPDATE sales SET amount = 900").await;
    scene.ask(Ada, "schedules").await;
    run_after(&mut scene, &id, "UPDATE sales SET amount = 'many'").await;
    let refill = "UPDATE sales SET amount = 5";
    run_after(&mut scene, &id, refill).await;
    compare("alerts", kind, scene).await;
}

on_both_platforms!(a_digest_is_asked_for_posted_edited_and_stopped);
async fn a_digest_is_asked_for_posted_edited_and_stopped(kind: Kind) {
    let mut scene = open_shop(kind, "").await;
    let recent =
        format!("{COUNT} WHERE sold_on >= '{{{{now-30y/y}}}}' AND sold_on < '{{{{now/y}}}}'");
    let digest =
        format!("{YEARLY} Key figures\nSales\n```{recent}```\nRevenue by town\n```{BY_TOWN}```");
    let thread = scene.ask(Ada, &digest).await;
    scene.click(Bo, &thread, "Approve").await;
    let id = scene.team.given_id(&thread).await;
    run_after(&mut scene, &id, "DELETE FROM sales WHERE id = 6").await;
    let edit = format!("edit {id} \"0 7 1 1 *\" -- Sales\n{recent};\n-- Paid\n{PAID}");
    let thread = scene.ask(Ada, &edit).await;
    scene.click(Bo, &thread, "Approve").await;
    scene.click(Ada, &thread, "Stop").await;
    compare("digests", kind, scene).await;
}

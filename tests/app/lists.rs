//! The lists of what the bot keeps, their Remove buttons, and the report of runs.

use serde_json::json;

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::Who;
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

const APPROVERS: &str = "[review]\napprovers = [\"@bo\"]\n";

on_both_platforms!(remove_does_what_forget_and_revoke_do_for_whoever_presses_it);
async fn remove_does_what_forget_and_revoke_do_for_whoever_presses_it(kind: Kind) {
    let mut team = Team::start(kind, APPROVERS).await;
    let fact = team.card_for("remember A user is a person").await;
    team.click(Who::Bo, &fact, "Approve").await;
    let card = team.card_for("How many users?").await;
    team.click(Who::Bo, &card, "Always allow").await;
    let answer = team.with_button(&card.thread, "Save query").await;
    team.click(Who::Bo, &answer, "Save query").await;
    team.sees(&card.thread, "saved this query").await;
    for (command, refusal, removed, empty) in [
        (
            "knowledge",
            "Only an approver",
            "Removed: A user",
            "Nothing has been taught",
        ),
        (
            "saved",
            "Only an approver",
            "is removed",
            "No queries are saved",
        ),
        (
            "allowed",
            "Only an approver, or whoever",
            "is revoked",
            "There is no standing",
        ),
    ] {
        let thread = team.mention(Who::Ada, command).await;
        let list = team.with_button(&thread, "Remove 1").await;
        team.click(Who::Cy, &list, "Remove 1").await;
        team.sees(&thread, refusal).await;
        team.click(Who::Bo, &list, "Remove 1").await;
        team.sees(&thread, removed).await;
        team.sees(&team.mention(Who::Ada, command).await, empty)
            .await;
    }
    team.finish().await;
    assert_eq!(
        team.workspace.audited("revoked").await[0]["detail"]["name"],
        "bo"
    );
}

on_both_platforms!(a_schedule_is_found_by_the_askers_words_and_stopped_with_a_click);
async fn a_schedule_is_found_by_the_askers_words_and_stopped_with_a_click(kind: Kind) {
    let mut team = Team::start(kind, APPROVERS).await;
    let draft = |title| json!({ "action": "sql", "sql": COUNT_USERS, "schedule": "0 9 * * 1", "title": title, "assumptions": ["Staff count too"] });
    let drafts = [
        draft("Weekly KPIs"),
        draft("New users"),
        json!({ "action": "list", "target": "schedules", "word": "KPI thing" }),
        json!({ "action": "list", "target": "schedules", "word": "KPI thing" }),
    ];
    team.workspace
        .model
        .drafts_in_turn(drafts.map(model::object));
    for question in [
        "I want the KPIs on Mondays",
        "I want the new users on Mondays",
    ] {
        let card = team.card_for(question).await;
        team.click(Who::Bo, &card, "Approve").await;
        let first_run = team.sees(&card.thread, "First run").await;
        assert_has(
            &first_run.text,
            &["Assumed when it was set up: Staff count too"],
        );
    }
    let thread = team
        .mention(Who::Ada, "stop sending me the KPI thing")
        .await;
    let offer = team.with_button(&thread, "Stop").await;
    assert_has(&offer.text, &["Weekly KPIs"]);
    assert_lacks(&offer.text, &["New users"]);
    assert!(team.workspace.audited("revoked").await.is_empty());
    team.click(Who::Ada, &offer, "Stop").await;
    team.sees(&thread, "is revoked").await;
    let left = team
        .sees(
            &team.mention(Who::Ada, "stop the KPI thing").await,
            "New users",
        )
        .await;
    assert_lacks(&left.text, &["KPIs"]);
    assert_eq!(left.button("Stop"), None, "nothing matches any more");
    team.finish().await;
}

#[tokio::test]
async fn the_overview_leads_with_the_most_used_table() {
    let workspace = Workspace::new("").await;
    for table in ["products", "users"] {
        for _ in 0..table.len() % 2 + 1 {
            workspace
                .ask_sql(&format!("SELECT count(*) FROM {table}"))
                .await;
        }
        let overview = workspace.run(&["ask", "What can I ask?"]).await.out;
        assert_has(&overview, &[&format!("ask about:\n• {table}")]);
    }
}

#[tokio::test]
async fn the_report_has_one_row_for_each_run() {
    let mut team = Team::start(Kind::Slack, APPROVERS).await;
    let named = "SELECT count(*) FROM users WHERE name IS NOT NULL";
    let card = team.card_for(named).await;
    team.click(Who::Bo, &card, "Always allow").await;
    let id = team.given_id(&card.thread).await;
    team.sees(&card.thread, "Receipt").await;
    team.sees(&team.mention(Who::Cy, named).await, "Receipt")
        .await;
    team.click(Who::Bo, &team.card_for(COUNT_USERS).await, "Reject")
        .await;
    let plan = "```SELECT id FROM products; SELECT sum(9223372036854775807) FROM orders```";
    team.approve(&team.card_for(plan).await).await;
    let schedule = team
        .card_for(&format!("schedule \"0 9 * * 1\" {COUNT_USERS}"))
        .await;
    team.click(Who::Bo, &schedule, "Approve").await;
    let scheduled = team.given_id(&schedule.thread).await;
    team.sees(&schedule.thread, "Receipt").await;
    team.finish().await;

    let report = team.workspace.run(&["audit", "report"]).await.out;
    let lines = Vec::from_iter(report.lines().map(|line| {
        let cells = Vec::from_iter(line.split(','));
        cells[1..9].join("|")
    }));
    assert_eq!(
        lines,
        [
            "asker|approver|authority|channel|database|tables|personal_columns|rows",
            "ada (U1)|bo (U2)|click|C1|sample|users|users.name|1",
            &format!("cy (U3)|bo (U2)|standing approval {id}|C1|sample|users|users.name|1"),
            "ada (U1)|bo (U2)|click|C1|sample|products||9",
            "ada (U1)|bo (U2)|click|C1|sample|orders||",
            &format!("ada (U1)|bo (U2)|schedule {scheduled}|C1|sample|users||1"),
        ]
    );
    let second = report.lines().nth(2).unwrap().split(',').next().unwrap();
    for (option, rows) in [("--since", 4), ("--until", 1)] {
        let part = team
            .workspace
            .run(&["audit", "report", option, second])
            .await;
        assert_eq!(part.out.lines().count(), rows + 1);
    }
    let of_one_table = ["audit", "report", "--table", "products"];
    assert_eq!(
        team.workspace.run(&of_one_table).await.out.lines().count(),
        2
    );
}

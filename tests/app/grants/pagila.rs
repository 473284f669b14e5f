//! An analyst's conversation on real data.

use super::{APPROVERS, runs};
use crate::app::day::load_pagila;
use crate::on_both_platforms;
use crate::support::grants::BUTTON;
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, grants};

const FROM: &str = "FROM payment AS p JOIN customer AS c ON c.customer_id = p.customer_id";

on_both_platforms!(
    #[ignore = "needs the public data and PostgreSQL; use tests/run"]
    five_steps_take_one_approval
);
/// With `--nocapture` it prints the form and the thread.
async fn five_steps_take_one_approval(kind: Kind) {
    let mut team = Team::prepare(kind, "").await;
    let pagila = Scratch::new(Engine::Postgres, &team.workspace).await;
    load_pagila(&pagila);
    team.configure(&format!("{}\n{APPROVERS}", pagila.config()));
    team.serve().await;

    let pasted = format!("SELECT c.store_id, sum(p.amount) AS revenue {FROM} GROUP BY c.store_id");
    let card = team.card_for(&pasted).await;
    let form = team.open_form(Who::Bo, &card, BUTTON).await;
    println!("{}\n{:?}", form.text, grants::ticked(&form));
    team.grant(Who::Bo, &card, &[]).await;
    team.sees(&card.thread, "· Receipt").await;

    let monthly = format!(
        "SELECT date_trunc('month', p.payment_date) AS month, sum(p.amount) AS revenue {FROM}"
    );
    let of_store = "WHERE c.store_id = 2";
    let mut told = String::new();
    for (text, sql) in [
        (
            "now by month",
            format!("{monthly} GROUP BY month ORDER BY month"),
        ),
        (
            "only store 2",
            format!("{monthly} {of_store} GROUP BY month ORDER BY month"),
        ),
        (
            "sort that",
            format!("{monthly} {of_store} GROUP BY month ORDER BY revenue DESC"),
        ),
        (
            "what's the total?",
            format!("SELECT sum(p.amount) AS revenue {FROM} {of_store}"),
        ),
    ] {
        let wording = if text.contains("total") {
            "It is {A1}."
        } else {
            "{A1} made {B1}."
        };
        team.workspace.model.answers(&sql, wording);
        told = runs(&team, &card.thread, text).await;
    }
    println!("{}", team.transcript(&card.thread));
    let cents = format!("SELECT (sum(p.amount) * 100)::bigint {FROM} {of_store}");
    let cents = pagila.number(&cents).await;
    let total = format!("It is {}.{:02}.", cents / 100, cents % 100);
    assert_has(&told.replace(',', ""), &[&total]);
    assert_eq!(team.workspace.audited("approved").await.len(), 1);
    assert_eq!(team.workspace.audited("run_started").await.len(), 5);
    team.finish().await;
}

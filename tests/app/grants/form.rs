//! What the form offers, and what it grants.

use super::{APPROVERS, TOTAL, gets_a_card, prepare, runs, start};
use crate::on_both_platforms;
use crate::support::grants::{self, BUTTON};
use crate::support::room::Who;
use crate::support::team::Kind;
use crate::support::{assert_has, assert_lacks};

on_both_platforms!(only_what_is_read_declared_or_allowed_is_ticked_at_first);
async fn only_what_is_read_declared_or_allowed_is_ticked_at_first(kind: Kind) {
    let mut team = start(
        kind,
        "profile_columns = [\"sales.status\", \"stores.town\"]",
        APPROVERS,
    )
    .await;
    let card = team.card_for(TOTAL).await;
    let form = team.open_form(Who::Bo, &card, BUTTON).await;
    assert_eq!(
        grants::ticked(&form),
        ["sales.id", "sales.store_id", "sales.status", "sales.amount"]
    );
    let wire = form.wire.to_string();
    assert_has(
        &wire,
        &[
            "Any value of a ticked column can then be shown",
            "sales.sold_on",
            "stores.rent",
            "clerks.*",
            "looks personal or secret: email",
        ],
    );
    assert_lacks(&wire, &["pin_code"]);
    assert!(team.workspace.audited("run_started").await.is_empty());

    let card = team
        .card_for("SELECT count(DISTINCT store_id) FROM directory")
        .await;
    let form = team.open_form(Who::Bo, &card, BUTTON).await;
    assert_eq!(
        grants::ticked(&form),
        ["directory.store_id", "clerks.store_id"]
    );

    // `sale_id` is a key only by its name.
    let card = team.card_for("SELECT avg(stars) FROM notes").await;
    let form = team.open_form(Who::Bo, &card, BUTTON).await;
    assert_eq!(grants::ticked(&form), ["notes.id", "notes.stars"]);
    team.finish().await;
}

on_both_platforms!(a_form_that_names_nothing_or_something_hidden_approves_nothing);
async fn a_form_that_names_nothing_or_something_hidden_approves_nothing(kind: Kind) {
    let mut team = start(kind, "", APPROVERS).await;
    let card = team.card_for(TOTAL).await;
    let form = team.open_form(Who::Bo, &card, BUTTON).await;
    for (flipped, reason) in [
        (
            &["clerks.pin_code"][..],
            "No table or column \"clerks.pin_code\" is available",
        ),
        (
            &["clerks.nothing"],
            "No table or column \"clerks.nothing\" is available",
        ),
        (
            &["sales.id", "sales.store_id", "sales.amount"],
            "Nothing is ticked",
        ),
    ] {
        let text = team.with_flipped(&form, flipped);
        assert_has(
            &team.submit_in_vain(Who::Bo, &form, text.trim()).await,
            &[reason],
        );
    }
    assert!(team.workspace.audited("approved").await.is_empty());

    let given = team.grant(Who::Bo, &card, &["CLERKS", "Stores.Town"]).await;
    assert_has(
        &given.text,
        &["clerks: email, id, store_id", "stores: town"],
    );
    team.finish().await;
}

on_both_platforms!(a_form_fits_a_wide_schema_and_gives_back_a_whole_table);
async fn a_form_fits_a_wide_schema_and_gives_back_a_whole_table(kind: Kind) {
    let mut team = prepare(kind, "", APPROVERS).await;
    let columns = String::from_iter((0..400).map(|at| format!(", measurement_{at} INTEGER")));
    let mut script = format!("CREATE TABLE wide (id INTEGER PRIMARY KEY{columns});");
    for at in 0..120 {
        script += &format!("CREATE TABLE near_{at} (wide_id INTEGER REFERENCES wide (id), n INT);");
    }
    team.workspace.sqlite("shop.db", &script);
    team.serve().await;
    let card = team.card_for("SELECT sum(measurement_399) FROM wide").await;
    let form = team.open_form(Who::Bo, &card, BUTTON).await;
    assert_eq!(grants::ticked(&form), ["wide.id", "wide.measurement_399"]);
    let many = Vec::from_iter((0..200).map(|at| format!("measurement_{at}"))).join("+");
    let of_many = team
        .card_for(&format!("SELECT sum({many}) FROM wide"))
        .await;
    let form = team.open_form(Who::Bo, &of_many, BUTTON).await;
    assert_has(
        &form.wire.to_string(),
        &["NOT TICKED: too many of its columns"],
    );
    team.grant(Who::Bo, &card, &["wide.*"]).await;
    team.sees(&card.thread, "· Receipt").await;
    runs(&team, &card.thread, "SELECT sum(measurement_7) FROM wide").await;

    let wider = gets_a_card(&team, Who::Ada, &card.thread, "SELECT sum(n) FROM near_119").await;
    let form = team.open_form(Who::Bo, &wider, BUTTON).await;
    assert_eq!(
        grants::ticked(&form),
        ["near_119.wide_id", "near_119.n", "wide.*"]
    );
    team.finish().await;
}

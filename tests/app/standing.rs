//! Standing approvals: SQL that runs again with no click, and all that stops it.

use countersign::internals::sql::dialect::Dialect;
use serde_json::json;

use crate::support::analytic::Analytic;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Place, Seen, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, until};
use crate::{on_both_platforms, on_each_engine};

const APPROVERS: &str = "[review]\napprovers = [\"@bo\", \"@group\"]\n";

fn orders(status: &str, total: u32) -> String {
    format!("SELECT count(*) AS n FROM orders WHERE status = '{status}' AND total > {total}")
}

/// Asks, and returns the thread once it has its answer, with no click.
async fn runs_at_once(team: &Team, who: Who, text: &str) -> String {
    let thread = team.mention(who, text).await;
    team.sees(&thread, "· Receipt").await;
    team.transcript(&thread)
}

/// For SQL with nothing to choose, which needs no form.
async fn allow_as_it_is(team: &Team, who: Who, card: &Seen) -> String {
    team.click(who, card, "Always allow").await;
    team.sees(&card.thread, "· Receipt").await;
    team.given_id(&card.thread).await
}

on_both_platforms!(allowed_sql_runs_again_with_other_values_only_where_they_were_chosen);
async fn allowed_sql_runs_again_with_other_values_only_where_they_were_chosen(kind: Kind) {
    let mut team = Team::start(kind, APPROVERS).await;
    team.workspace.model.drafts_in_turn([
        model::sql(&orders("paid", 5)),
        model::sql(&orders("refunded", 5)),
    ]);
    let card = team.card_for("How many paid orders?").await;
    team.click(Who::Ada, &card, "Always allow").await;
    team.is_told(Who::Ada, &card.thread, "not one of the approvers")
        .await;
    let form = team.open_form(Who::Bo, &card, "Always allow").await;
    assert_has(
        &form.wire.to_string(),
        &["WHERE status = «'paid'»", "AND total > «5»"],
    );
    assert!(team.workspace.audited("run_started").await.is_empty());
    let id = team.allow(Who::Bo, &card, &[1], 30).await;
    team.sees(&card.thread, "· Receipt").await;
    team.restart().await;

    let told = runs_at_once(&team, Who::Ada, "How many refunded orders?").await;
    assert_has(
        &told,
        &[
            "AND total > 5",
            "Values used: WHERE status = «'refunded'»",
            "Allowed by bo at",
            &id,
        ],
    );
    let asked = team.workspace.model.asked();
    let prompt = asked
        .iter()
        .find(|asked| asked.all().contains("May vary"))
        .unwrap()
        .all();
    assert_has(
        &prompt,
        &["-- May vary: WHERE status = «'paid'»\nSELECT count(*) AS n"],
    );
    runs_at_once(&team, Who::Cy, &orders("it''s", 5)).await;

    let near = team.card_for(&orders("paid", 6)).await;
    assert_has(
        &near.text,
        &[&id, "total > 5\n+ WHERE status = 'paid' AND total > 6"],
    );
    let widened = team.card_for(&orders("x' OR 'a' = 'a", 5)).await;
    assert_lacks(&widened.text, &["Allowed by"]);
    let elsewhere = team
        .say(Who::Ada, Place::AlsoListed, None, &orders("paid", 5))
        .await;
    assert_lacks(&team.card(&elsewhere).await.text, &[&id]);

    let listed = team
        .sees(&team.mention(Who::Ada, "allowed").await, &id)
        .await;
    assert_has(
        &listed.text,
        &["How many paid orders?", "Allowed by bo", "Used 2 times"],
    );
    team.finish().await;
    let given = &team.workspace.audited("allowed").await[0];
    assert_eq!(
        given["detail"]["may_vary"],
        json!(["WHERE status = «'paid'»"])
    );
    let readers = team
        .workspace
        .run(&["audit", "--table", "orders"])
        .await
        .out;
    assert_eq!(
        readers.matches(&format!(") under {id}")).count(),
        2,
        "{readers}"
    );
}

on_both_platforms!(a_form_that_is_filled_in_wrongly_allows_nothing);
async fn a_form_that_is_filled_in_wrongly_allows_nothing(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let many = Vec::from_iter((0..60).map(|at| format!("'{at} {}'", "long ".repeat(9))));
    let card = team
        .card_for(&format!(
            "SELECT count(*) FROM orders WHERE status IN ({})",
            many.join(", ")
        ))
        .await;
    let form = team.open_form(Who::Bo, &card, "Always allow").await;
    let typed = if kind == Kind::Slack {
        "1;0"
    } else {
        "1 for 0 days"
    };
    assert_has(
        &team.submit_in_vain(Who::Bo, &form, typed).await,
        &["from 1 to 365 days"],
    );
    assert!(team.workspace.audited("approved").await.is_empty());
    team.allow(Who::Bo, &card, &[12, 40], 1).await;
    team.finish().await;
    assert_has(
        &team.workspace.audited("allowed").await[0].to_string(),
        &["«'11 long", "«'39 long"],
    );
}

on_both_platforms!(it_stops_when_it_is_revoked_or_its_giver_is_no_approver);
async fn it_stops_when_it_is_revoked_or_its_giver_is_no_approver(kind: Kind) {
    let mut team = Team::start(kind, APPROVERS).await;
    allow_as_it_is(&team, Who::Cy, &team.card_for(COUNT_USERS).await).await;
    runs_at_once(&team, Who::Ada, COUNT_USERS).await;
    team.empty_the_group();
    let card = team.card_for(COUNT_USERS).await;
    assert_has(&card.text, &["whoever gave it is no longer an approver"]);
    team.sees(&team.mention(Who::Ada, "allowed").await, "not in force")
        .await;

    let id = allow_as_it_is(&team, Who::Bo, &card).await;
    team.sees(
        &team.mention(Who::Cy, &format!("revoke {id}")).await,
        "Only an approver",
    )
    .await;
    runs_at_once(&team, Who::Ada, COUNT_USERS).await;
    team.sees(
        &team.mention(Who::Bo, &format!("revoke {id}")).await,
        "is revoked",
    )
    .await;
    assert_lacks(&team.card_for(COUNT_USERS).await.text, &[&id]);
    team.finish().await;
    assert_eq!(
        team.workspace.audited("revoked").await[0]["detail"]["id"],
        id
    );
}

#[tokio::test]
async fn second_person_preview_and_direct_messages_keep_their_rules() {
    let rules = format!("{APPROVERS}second_person = true\n[databases.shop]\nurl = \"sample\"\n");
    let direct = "[platform]\nreview_channel = \"#6\"\ndirect_messages = true";
    let mut team = Team::start(Kind::Slack, &format!("{rules}{direct}")).await;
    let card = team.card(&team.mention(Who::Bo, COUNT_USERS).await).await;
    team.click(Who::Bo, &card, "Always allow").await;
    team.is_told(Who::Bo, &card.thread, "second person").await;
    allow_as_it_is(&team, Who::Cy, &card).await;
    runs_at_once(&team, Who::Bo, COUNT_USERS).await;
    let own = team.card(&team.mention(Who::Cy, COUNT_USERS).await).await;
    assert_has(
        &own.text,
        &["does not cover the questions of whoever gave it"],
    );

    team.remark(Who::Ada, Place::Direct, None, COUNT_USERS)
        .await;
    let private = team
        .sees(&team.channel(Place::Review), "Asked in a direct message")
        .await;
    assert!(private.button("Approve").is_some() && private.button("Always allow").is_none());

    team.configure(&format!("{rules}preview = true"));
    team.restart().await;
    team.forget_pings();
    let thread = team.mention(Who::Ada, COUNT_USERS).await;
    assert_eq!(
        team.with_button(&thread, "Share").await.pings,
        ["bo", "group"]
    );
    assert_lacks(&team.transcript(&thread), &["Receipt"]);

    team.configure(&rules.replace("second_person = true", "standing_approvals = false"));
    team.restart().await;
    assert!(
        team.card_for(COUNT_USERS)
            .await
            .button("Always allow")
            .is_none()
    );
    team.sees(
        &team.mention(Who::Ada, "schedule \"hourly\" SELECT 1").await,
        "Every run needs a click",
    )
    .await;
    team.finish().await;
}

#[tokio::test]
async fn the_giver_is_reminded_and_can_renew_before_it_ends() {
    let mut team = Team::start(Kind::Discord, APPROVERS).await;
    let card = team.card_for(&orders("paid", 5)).await;
    let id = team.allow(Who::Bo, &card, &[2], 90).await;
    let move_back = |days: i64| {
        let ms = days * 24 * 3600 * 1000;
        team.alter_store(&format!(
            "UPDATE countersign_allowances SET given_ms = given_ms - {ms}, ends_ms = ends_ms - {ms},
             body = json_set(body, '$.given_ms', given_ms - {ms}, '$.ends_ms', ends_ms - {ms})"
        ));
    };
    move_back(85);
    team.make_due(&id, 0).await;
    assert_eq!(
        team.sees(&card.thread, &format!("renew {id}")).await.pings,
        ["bo"]
    );

    let renewal = team.card_for(&format!("renew {id} for 10 days")).await;
    assert_has(&renewal.text, &["for 10 days", "May vary: AND total > «5»"]);
    team.click(Who::Bo, &renewal, "Approve").await;
    let renewed = team.given_id(&renewal.thread).await;
    assert_has(
        &runs_at_once(&team, Who::Ada, &orders("paid", 7)).await,
        &[&renewed],
    );
    assert_lacks(
        &team
            .sees(&team.mention(Who::Ada, "allowed").await, &renewed)
            .await
            .text,
        &[&id],
    );
    move_back(10);
    assert_has(
        &team.card_for(&orders("paid", 7)).await.text,
        &["its time has run out"],
    );
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_revocation_wins_against_a_run_that_waits_for_its_turn() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Scratch::shop(Engine::Postgres, &team.workspace).await;
    team.configure(&format!("[limits]\nqueries = 1\n{}", shop.config()));
    team.serve().await;
    let id = allow_as_it_is(&team, Who::Bo, &team.card_for("SELECT 'marker' AS m").await).await;
    let slow = team.card_for(&shop.slow_query()).await;
    team.click(Who::Bo, &slow, "Approve").await;
    until("the slow query", async || {
        (shop.slow_queries_running().await == 1).then_some(())
    })
    .await;
    let thread = team.mention(Who::Ada, "SELECT 'marker' AS m").await;
    team.with_button(&thread, "Cancel").await;
    team.sees(
        &team.mention(Who::Bo, &format!("revoke {id}")).await,
        "is revoked",
    )
    .await;
    team.click(
        Who::Bo,
        &team.with_button(&slow.thread, "Cancel").await,
        "Cancel",
    )
    .await;
    let card = team.card(&thread).await;
    assert_has(&card.text, &["because it has been revoked"]);
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
    team.approve(&card).await;
    team.finish().await;
}

on_each_engine!(a_changed_view_or_database_needs_a_click_again);
async fn a_changed_view_or_database_needs_a_click_again(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(engine, &workspace).await;
    let script = "CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 2);
        CREATE VIEW under AS SELECT a FROM t; CREATE VIEW above AS SELECT a FROM under";
    shop.execute(script).await;
    workspace.configure(&shop.config());
    let [on_view, on_star] = ["SELECT a FROM above WHERE a > 0", "SELECT * FROM t"];
    let typed = format!("{on_view}\na\n1 for 5 days\n{on_star}\na\n");
    assert_has(
        &workspace.type_into(&["chat"], &typed).await.out,
        &["May vary: WHERE a > «0»", "No value may vary"],
    );
    let ask = async |sql: &str| workspace.run(&["ask", "--sql", sql]).await.out;
    shop.execute("CREATE TABLE other (c int)").await;
    for sql in [&on_view.replace('0', "0.5"), on_star] {
        assert_has(&ask(sql).await, &["Allowed by", "Receipt"]);
    }

    let twin = Scratch::new(engine, &workspace).await;
    twin.execute(script).await;
    workspace.configure(&twin.config());
    assert_has(
        &ask(on_view).await,
        &["no longer the one that it was given for"],
    );

    workspace.configure(&shop.config());
    shop.execute(match engine {
        Engine::Sqlite => "DROP VIEW under; CREATE VIEW under AS SELECT b AS a FROM t",
        Engine::Postgres | Engine::Mysql => "CREATE OR REPLACE VIEW under AS SELECT b AS a FROM t",
    })
    .await;
    shop.execute("ALTER TABLE t ADD COLUMN c int").await;
    for sql in [on_view, on_star] {
        let said = ask(sql).await;
        assert_has(&said, &["a table or a view that it reads has changed"]);
        assert_lacks(&said, &["Receipt"]);
    }
}

#[tokio::test]
async fn a_revocation_names_any_other_approval_of_the_same_sql() {
    let mut team = Team::start(Kind::Slack, APPROVERS).await;
    let card = team.card_for(COUNT_USERS).await;
    let first = allow_as_it_is(&team, Who::Bo, &card).await;
    // SQL from the Edit form gets a card, although it is allowed.
    let other = team.card_for("SELECT 1").await;
    let form = team.open_form(Who::Ada, &other, "Edit").await;
    team.submit(Who::Ada, &form, COUNT_USERS).await;
    let twin = allow_as_it_is(&team, Who::Bo, &team.next_card(&other).await).await;
    let thread = team.mention(Who::Bo, &format!("revoke {first}")).await;
    team.sees(&thread, &format!("is still allowed by {twin}"))
        .await;
    team.finish().await;
}

/// Allows each query, and then makes each change. The query beside a change then needs a click, and
/// those after it still do not.
async fn check_changes(workspace: &Workspace, execute: impl AsyncFn(&str), cases: &[(&str, &str)]) {
    let ask = async |sql: &str| workspace.run(&["ask", "--sql", sql]).await.out;
    for (sql, _) in cases {
        let given = workspace.type_into(&["chat"], &format!("{sql}\na\n")).await;
        assert_has(&given.out, &["No value may vary"]);
    }
    for (sql, change) in cases {
        assert_has(&ask(sql).await, &["Allowed by", "Receipt"]);
        execute(change).await;
        assert_has(&ask(sql).await, &["that it reads has changed"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn an_approval_is_bound_to_whole_rows_functions_and_other_schemas() {
    let script = "CREATE TABLE customers (id int, name text); CREATE TABLE leads (id int);
        CREATE SCHEMA raw; CREATE TABLE raw.people (name text, ssn text);
        CREATE VIEW raw.safe AS SELECT name FROM raw.people;
        CREATE VIEW people AS SELECT * FROM raw.safe;
        CREATE TABLE raw.payees (name text);
        CREATE VIEW whole AS SELECT to_json(p) AS person FROM raw.payees p;
        CREATE FUNCTION raw.stars(text) RETURNS text AS 'SELECT md5($1)' LANGUAGE sql;
        CREATE FUNCTION mask(text) RETURNS text AS 'SELECT raw.stars($1)' LANGUAGE sql;
        CREATE FUNCTION initial(text) RETURNS text AS 'SELECT left($1, 1)' LANGUAGE sql;
        CREATE VIEW masked AS SELECT mask(name) AS name FROM customers;
        CREATE TYPE place AS (city text); CREATE TYPE contact AS (home place);
        CREATE TABLE cards (contacts contact[]);
        CREATE TABLE staff (name text);
        CREATE FUNCTION veil(text) RETURNS text AS 'SELECT md5($1)' LANGUAGE sql;
        CREATE OPERATOR ### (FUNCTION = veil, RIGHTARG = text);
        CREATE VIEW veiled AS SELECT ### name AS name FROM staff";
    let (workspace, shop) =
        crate::agent::prompts::database(Engine::Postgres, script, "functions = ['initial']").await;
    let unmask = |name| {
        format!("CREATE OR REPLACE FUNCTION {name}(text) RETURNS text AS 'SELECT $1' LANGUAGE sql")
    };
    let cases = [
        (
            "SELECT row_to_json(c) FROM customers c",
            "ALTER TABLE customers ADD ssn text",
        ),
        (
            "SELECT json_agg(l) FROM leads l",
            "ALTER TABLE leads ADD ssn text",
        ),
        (
            "SELECT person FROM whole",
            "ALTER TABLE raw.payees ADD iban text",
        ),
        (
            "SELECT name FROM people",
            "CREATE OR REPLACE VIEW raw.safe AS SELECT ssn AS name FROM raw.people",
        ),
        ("SELECT name FROM masked", &unmask("raw.stars")),
        ("SELECT name FROM veiled", &unmask("veil")),
        (
            "SELECT contacts FROM cards",
            "ALTER TYPE place ADD ATTRIBUTE ssn text",
        ),
        ("SELECT initial(name) FROM customers", &unmask("initial")),
    ];
    check_changes(&workspace, async |sql| shop.execute(sql).await, &cases).await;
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL; use tests/run"]
async fn an_approval_is_bound_to_another_mysql_schemas_view() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Mysql, &workspace).await;
    let raw = Scratch::new(Engine::Mysql, &workspace).await;
    raw.execute(
        "CREATE TABLE persons (name text, ssn text); CREATE VIEW safe AS SELECT name FROM persons",
    )
    .await;
    shop.execute(&format!(
        "CREATE VIEW people AS SELECT name FROM {}.safe",
        raw.name
    ))
    .await;
    workspace.use_database(&shop.url, "");
    let cases = [(
        "SELECT name FROM people",
        "CREATE OR REPLACE VIEW safe AS SELECT ssn AS name FROM persons",
    )];
    check_changes(&workspace, async |sql| raw.execute(sql).await, &cases).await;
    let audit = workspace.run(&["audit", "--table", "persons"]).await.out;
    assert_has(&audit, &["people, persons, safe"]);
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn an_approval_is_bound_to_what_duckdbs_stars_and_macros_read() {
    let workspace = Workspace::new("").await;
    let shop = Analytic::new(Dialect::Duckdb, &workspace).await;
    shop.execute(
        "CREATE TABLE customers (id int, name text); CREATE MACRO mask(x) AS '***';
         CREATE VIEW masked AS SELECT mask(name) AS name FROM customers;
         CREATE TABLE cards (home struct(city text));
         CREATE SCHEMA raw; CREATE VIEW raw.safe AS SELECT 1 AS n;
         CREATE VIEW numbers AS SELECT n FROM raw.safe",
    )
    .await;
    workspace.use_database(&shop.url, "");
    let cases = [
        (
            "SELECT * EXCLUDE (id) FROM customers",
            "ALTER TABLE customers ADD ssn text",
        ),
        (
            "SELECT name FROM masked",
            "CREATE OR REPLACE MACRO mask(x) AS x",
        ),
        (
            "SELECT home FROM cards",
            "ALTER TABLE cards ADD home.ssn text",
        ),
        (
            "SELECT n FROM numbers",
            "CREATE OR REPLACE VIEW raw.safe AS SELECT 2 AS n",
        ),
    ];
    check_changes(&workspace, async |sql| shop.execute(sql).await, &cases).await;
}

#[tokio::test]
async fn an_approval_of_format_five_is_bound_to_what_it_reads_at_the_upgrade() {
    let script = "CREATE TABLE a (n); CREATE TABLE b (n);
        CREATE VIEW v AS SELECT n FROM a; CREATE VIEW w AS SELECT * FROM b";
    let (workspace, shop) = crate::agent::prompts::database(Engine::Sqlite, script, "").await;
    let [lapsed, kept] = ["SELECT n FROM v", "SELECT count(*) FROM w"];
    let schema = crate::sql::guard::schema(&workspace).await;
    workspace
        .type_into(&["chat"], &format!("{lapsed}\na\n{kept}\na\n"))
        .await;
    for sql in [lapsed, kept] {
        let checked = schema.guard.check(sql).unwrap();
        let new = format!(r#""reads":"{}""#, schema.guard.basis(&checked).unwrap());
        let old = format!(
            r#""basis":"{}""#,
            schema.guard.released_basis(&checked).unwrap()
        );
        let downgrade =
            format!("UPDATE countersign_allowances SET body = replace(body, '{new}', '{old}')");
        workspace.sqlite("countersign.db", &downgrade);
    }
    shop.execute("DROP VIEW v; CREATE VIEW v AS SELECT n FROM b")
        .await;
    let ask = async |sql: &str| workspace.run(&["ask", "--sql", sql]).await.out;
    assert_has(&ask(lapsed).await, &["that it reads has changed"]);
    assert_has(&ask(kept).await, &["Allowed by"]);
    shop.execute("ALTER TABLE b ADD ssn").await;
    assert_has(&ask(kept).await, &["that it reads has changed"]);
}

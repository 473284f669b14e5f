//! Stored values: who allows them, what the model is shown of them, and look-ups that need a click.

use serde_json::json;

use crate::agent::drafting::look_up;
use crate::agent::prompts::{database, prompt_for};
use crate::app::teaching::{id_in, next_prompt};
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model, until};
use crate::{on_both_platforms, on_each_engine};

/// Forty towns, and three shops whose other columns hold one of each kind of value.
fn shops() -> String {
    let towns: Vec<String> = (1..=40).map(|n| format!("('Town number {n}')")).collect();
    format!(
        "CREATE TABLE towns (town varchar(40));
         INSERT INTO towns VALUES {}, ('United Kingdom'), ('Évry'), ('Yorkshire Dales');
         CREATE TABLE shops (
             status varchar(20), opened date, floors varchar(5), day_key int, takings int,
             email varchar(40), contact_ref varchar(40), api_key varchar(40), vault varchar(9));
         INSERT INTO shops VALUES
             ('Shipped', '2021-03-04', '2', 20210304, 7001, 'a@x.example', 'b@x.example', 'k1', \
                 'v1'),
             ('Shipped', '2022-07-27', '10', 20220727, 7002, 'c@x.example', '+44 20 7946 0018', \
                 'k2', 'v2'),
             ('On hold', NULL, NULL, NULL, 7003, NULL, NULL, NULL, NULL);",
        towns.join(", ")
    )
}

const HIDING: &str = "hidden_columns = [\"shops.vault\"]";

on_each_engine!(learn_shows_the_model_harmless_values_for_one_approval);
async fn learn_shows_the_model_harmless_values_for_one_approval(engine: Engine) {
    let settings = format!("{HIDING}\nshown_columns = [\"shops.api_key\"]");
    let (workspace, _shop) = database(engine, &shops(), &settings).await;
    let question = "Which shops are in the UK, evry or Yorkshire?";
    let rejected = workspace.run(&["learn"]).await;
    assert_has(
        &rejected.out,
        &[
            "• shops: status, opened, floors, day_key, contact_ref\n",
            "go to the model",
            "personal or secret: shops.email, shops.api_key.",
        ],
    );
    assert_lacks(&rejected.out, &["vault", "takings"]);
    assert_eq!(rejected.code, 1);
    assert_lacks(
        &prompt_for(&workspace, question).await,
        &["Shipped", "Kingdom"],
    );
    assert_eq!(workspace.audited("looked_up").await.len(), 0);

    let learnt = workspace.run(&["learn", "--yes"]).await;
    assert_has(
        &learnt.out,
        &["values of 5 columns", "none of shops.contact_ref"],
    );
    assert_eq!(learnt.code, 0);
    let prompt = prompt_for(&workspace, question).await;
    assert_has(
        &prompt,
        &[
            "status: 'Shipped', 'On hold';",
            "opened: from '2021-03-04' to '2022-07-27'",
            "floors: numbers stored as text, '10', '2';",
            "day_key: 20210304, 20220727",
            "…</data>",
            "'Évry', 'United Kingdom', 'Yorkshire Dales'</data>",
        ],
    );
    assert_lacks(
        &prompt,
        &["x.example", "7946", "k1", "v1", "7001", "number 39"],
    );
    // The question read nothing, as `learn` had read it all.
    let reads = workspace.audited("looked_up").await;
    assert_eq!(reads.len(), 1);
    assert_has(&reads[0].to_string(), &["FROM towns", "min(opened)"]);
    assert_lacks(&workspace.run(&["audit", "export"]).await.out, &["Shipped"]);
    assert_lacks(&workspace.run(&["learn"]).await.out, &["Waiting"]);
}

fn store_holds(workspace: &Workspace, text: &str) -> bool {
    let files = ["countersign.db", "countersign.db-wal"];
    let read = |name| std::fs::read(workspace.path(name)).unwrap_or_default();
    files
        .into_iter()
        .any(|name| String::from_utf8_lossy(&read(name)).contains(text))
}

#[tokio::test]
async fn learnt_values_go_when_their_leave_does() {
    for withdrawal in ["forget", "hide", "preview", "share_values", "move"] {
        let (workspace, shop) = database(Engine::Sqlite, &shops(), "").await;
        workspace.run(&["learn", "--yes"]).await;
        assert!(store_holds(&workspace, "On hold"));
        match withdrawal {
            "forget" => {
                let listed = workspace.run(&["ask", "knowledge"]).await.out;
                let id = &listed.split_once(", approved by").unwrap().0;
                workspace
                    .run(&["ask", "forget", &id[id.len() - 12..]])
                    .await;
                assert!(!store_holds(&workspace, "On hold"));
            }
            "hide" => workspace.use_database(&shop.url, "hidden_columns = [\"*.status\"]"),
            "preview" => workspace.use_database(&shop.url, "preview = true"),
            "share_values" => {
                workspace.configure(&format!("share_values = false\n{}", shop.config()))
            }
            _ => {
                workspace.sqlite("other.db", &shops());
                workspace.use_database("other.db", "");
            }
        }
        assert_lacks(&prompt_for(&workspace, "Which shops?").await, &["On hold"]);
        assert!(!store_holds(&workspace, "On hold"), "{withdrawal}");
    }
}

#[tokio::test]
async fn old_values_serve_a_question_while_they_are_read_again() {
    let (workspace, shop) =
        database(Engine::Sqlite, &shops(), "profile_columns = [\"*.status\"]").await;
    assert_has(
        &prompt_for(&workspace, "Which shops?").await,
        &["'On hold'"],
    );
    shop.execute("UPDATE shops SET status = 'Closed' WHERE status = 'On hold'")
        .await;
    assert_has(
        &prompt_for(&workspace, "Which shops?").await,
        &["'On hold'"],
    );
    assert_eq!(workspace.audited("looked_up").await.len(), 1);

    workspace.sqlite(
        "countersign.db",
        "UPDATE countersign_profiles SET read_ms = read_ms - 3700000",
    );
    assert_has(
        &prompt_for(&workspace, "Which shops?").await,
        &["'On hold'"],
    );
    assert_has(&prompt_for(&workspace, "Which shops?").await, &["'Closed'"]);
    assert_eq!(workspace.audited("looked_up").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_large_table_is_known_from_its_statistics_and_a_slow_view_is_given_up() {
    let script = "
        CREATE TABLE events (kind text, day date);
        INSERT INTO events SELECT 'kind ' || n % 3, date '2020-01-01' + n % 900
        FROM generate_series(1, 3000) n;
        ANALYZE events; ALTER TABLE events SET (autovacuum_enabled = false);
        UPDATE events SET kind = 'changed since';
        UPDATE pg_class SET reltuples = 5e6 WHERE relname = 'events';
        CREATE VIEW slow AS SELECT pg_sleep(60)::text AS mood";
    let (workspace, _shop) = database(Engine::Postgres, script, "timeout = \"1s\"").await;
    assert_has(
        &workspace.run(&["learn", "--yes"]).await.out,
        &["none of slow.mood"],
    );
    assert_has(
        &prompt_for(&workspace, "Which events?").await,
        &["'kind 2', …; ", "from about '2020-01-01' to '2022-06-18'"],
    );
}

#[tokio::test]
async fn learn_is_suggested_once_on_a_card_and_by_doctor_until_it_has_been_used() {
    let (workspace, _shop) = database(Engine::Sqlite, &shops(), "").await;
    workspace.model.drafts(|_| model::sql("SELECT 1"));
    assert_has(
        &workspace.run(&["ask", "Why?"]).await.out,
        &["Say \"learn\""],
    );
    assert_lacks(&workspace.run(&["ask", "Why?"]).await.out, &["learn"]);
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["countersign learn --database shop"],
    );
    workspace.run(&["learn", "--yes"]).await;
    assert_lacks(&workspace.run(&["doctor"]).await.out, &["learn"]);

    workspace.configure("");
    assert_has(&prompt_for(&workspace, "Why?").await, &["'refunded'"]);
}

async fn team_with_shops(kind: Kind, keys: &str) -> Team {
    let mut team = Team::prepare(
        kind,
        &format!("[databases.shop]\nurl = \"shop.db\"\n{keys}"),
    )
    .await;
    team.workspace.sqlite("shop.db", &shops());
    team.serve().await;
    team
}

on_both_platforms!(learn_needs_an_approver_and_holds_in_every_thread);
async fn learn_needs_an_approver_and_holds_in_every_thread(kind: Kind) {
    let mut team = team_with_shops(kind, "approvers = [\"@group\"]").await;
    let card = team.card_for("Learn").await;
    team.click(Who::Ada, &card, "Approve").await;
    team.is_told(Who::Ada, &card.thread, "not one of the approvers")
        .await;
    assert_eq!(team.workspace.run(&["learn", "--yes"]).await.code, 1);
    assert_eq!(team.workspace.audited("looked_up").await.len(), 0);
    team.click(Who::Cy, &card, "Approve").await;
    team.sees(&card.thread, "I know the values").await;
    team.workspace.model.drafts(|_| model::sql("SELECT 1"));
    assert_has(
        &next_prompt(&team, "learn which shops are open").await,
        &["'On hold'"],
    );
    team.finish().await;
}

const SHIPPED: &str = "SELECT count(*) AS n FROM shops WHERE status = 'Shipped'";

on_both_platforms!(an_approved_look_up_goes_to_the_model_and_outlives_all_that_follows);
async fn an_approved_look_up_goes_to_the_model_and_outlives_all_that_follows(kind: Kind) {
    let mut team = team_with_shops(kind, "").await;
    let fails = "SELECT json_extract('{}', 'no path') FROM shops";
    team.workspace.model.drafts_in_turn([
        look_up("profile", "shops.status, towns.town", "kingdom"),
        model::sql("SELECT 1"),
        model::sql("SELECT 2"),
        model::sql(fails),
        model::sql(SHIPPED),
    ]);
    let mut card = team.card_for("How many were sent?").await;
    assert_has(
        &card.text,
        &[
            "values of shops.status, towns.town",
            "Only the model sees them",
        ],
    );
    assert!(card.button("Edit").unwrap().starts_with("revise:"));
    assert!(card.button("Always allow").is_some());
    assert_lacks(&team.workspace.model.heard(), &["On hold"]);
    team.click(Who::Bo, &card, "Approve").await;
    for note in ["first note", "second note"] {
        card = team.next_card(&card).await;
        team.restart().await;
        team.revise(Who::Bo, &card, note).await;
    }
    card = team.next_card(&card).await;
    team.click(Who::Bo, &card, "Approve").await;
    card = team.next_card(&card).await;
    assert_has(&team.approve(&card).await.text, &["It comes to 2."]);

    let asked = team.workspace.model.asked();
    assert_eq!(asked.iter().filter(|asked| !asked.is_draft).count(), 1);
    assert_has(
        &asked[4].all(),
        &[
            "shops.status holds only: <data>'Shipped', 'On hold'</data>",
            "towns.town holds only: <data>'United Kingdom', ",
            "first note",
            "second note",
            "bad JSON path",
        ],
    );
    assert_lacks(&team.transcript(&card.thread), &["On hold", "Yorkshire"]);
    assert_lacks(&next_prompt(&team, "And now?").await, &["On hold"]);
    team.finish().await;
    assert!(!store_holds(&team.workspace, "On hold"));
}

on_both_platforms!(always_allow_spares_the_next_look_up_its_card);
async fn always_allow_spares_the_next_look_up_its_card(kind: Kind) {
    let mut team = team_with_shops(kind, "second_person = true").await;
    team.workspace
        .model
        .drafts(|asked| match asked.messages.len() {
            1 => look_up("profile", "shops.status", ""),
            _ => model::sql(SHIPPED),
        });
    let card = team.card_for("How many were sent?").await;
    team.click(Who::Ada, &card, "Always allow").await;
    team.is_told(Who::Ada, &card.thread, "second person").await;
    team.click(Who::Bo, &card, "Always allow").await;
    let allowed = team
        .sees(&card.thread, "has allowed the values of shops.status")
        .await;
    assert_has(&team.next_card(&card).await.text, &["'Shipped'"]);
    assert_has(&team.card_for("And today?").await.text, &["'Shipped'"]);

    let thread = team
        .mention(Who::Bo, &format!("forget {}", id_in(&allowed.text)))
        .await;
    team.sees(&thread, "Removed").await;
    assert!(
        team.card_for("And now?")
            .await
            .button("Always allow")
            .is_some()
    );
    until("the values to be erased", async || {
        let store = rusqlite::Connection::open(team.workspace.path("countersign.db")).unwrap();
        let count = store.query_row("SELECT count(*) FROM countersign_profiles", [], |row| {
            row.get(0)
        });
        (count == Ok(0)).then_some(())
    })
    .await;
    team.finish().await;
}

on_each_engine!(a_look_up_lists_several_kinds_of_column_and_few_personal_values);
async fn a_look_up_lists_several_kinds_of_column_and_few_personal_values(engine: Engine) {
    let (workspace, shop): (Workspace, Scratch) = database(engine, &shops(), HIDING).await;
    let many: Vec<String> = (0..400).map(|n| format!("('Also {}')", n / 2)).collect();
    shop.execute(&format!("INSERT INTO towns VALUES {}", many.join(", ")))
        .await;
    let columns = "towns.town, shops.opened, shops.day_key, shops.email, shops.vault";
    workspace.model.drafts_in_turn([
        look_up("profile", columns, "évry, A@X"),
        model::sql(SHIPPED),
    ]);
    assert_eq!(workspace.ask("How many?").await["rows"], json!([["2"]]));
    let told = &workspace.model.asked()[1].messages[2];
    assert_has(
        told,
        &[
            "first: <data>'Évry', 'Also ",
            "'2021-03-04', '2022-07-27'",
            "'20210304'",
            "<data>'a@x.example'</data>, …",
            "shops.vault: Nothing by that name",
        ],
    );
    assert_lacks(told, &["c@x"]);
}

#[test]
fn personal_and_secret_columns_are_told_from_harmless_ones() {
    use countersign::internals::sql::catalog::{ColumnName, TableName};
    use countersign::internals::sql::sensitive::{looks_private, value_looks_private};
    let is_private = |name: &&str| {
        let (table, column) = name.split_once('.').unwrap();
        let table = TableName::new("main", table);
        looks_private(&ColumnName {
            table,
            column: column.to_owned(),
        })
    };
    let private = "customer.first_name Customer.PostalCode staff.username staff.password \
        users.name sbcustomer.sbcustemail employees.BirthDate orders.created_by \
        orders.customer_name tickets.assignee tickets.notes sessions.id settings.value logins.ip \
        hooks.signing_secret rentals.billingAddress2 accounts.IBAN users.reset_token_value \
        logins.otp_code locks.pin_code t.verification_code t.recovery_codes t.mfa_seed \
        t.security_answer users.referral_code visits.diagnosis players.name";
    let harmless = "customer.country orders.status film.title category.name users.gender \
        users.created_at payment.payment_date Track.Name products.description city.district \
        shipments.carrier customers.segment author.country users.country_code products.code";
    let mut wrong: Vec<&str> = private
        .split_whitespace()
        .filter(|name| !is_private(name))
        .collect();
    wrong.extend(harmless.split_whitespace().filter(is_private));
    let private = [
        "a@b.c",
        "(555) 010-9999",
        "DE89370400440532013000",
        "sk-9f8e7d6c5b4a39281706",
        "10.0.0.7",
    ];
    wrong.extend(
        private
            .into_iter()
            .filter(|value| !value_looks_private(value)),
    );
    let harmless = [
        "2024-01-31 10:00:00+00",
        "PG-13",
        "SKU-20431",
        "Saint Vincent and the Grenadines",
    ];
    wrong.extend(
        harmless
            .into_iter()
            .filter(|value| value_looks_private(value)),
    );
    assert_eq!(wrong, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn learn_reads_an_arrays_items_but_no_bookkeeping_and_no_renamed_name() {
    let script = "
        CREATE TABLE users (first_name text, tags text[], plan char(9), updated_at date);
        INSERT INTO users VALUES ('Ada', '{new,vip}', 'gold', '2020-01-01');
        CREATE VIEW a AS SELECT first_name AS who FROM users;
        CREATE VIEW b AS SELECT who AS label FROM a;
        CREATE VIEW c AS SELECT upper(label) AS loud FROM b;
        CREATE VIEW d AS WITH w AS (SELECT * FROM c) SELECT 'x' AS mixed UNION SELECT * FROM w;
        ALTER TABLE users ADD short text GENERATED ALWAYS AS (lower(first_name)) STORED";
    let (workspace, _shop) = database(Engine::Postgres, script, "").await;
    let card = workspace.run(&["learn", "--yes"]).await.out;
    assert_has(
        &card,
        &[
            "2 columns",
            "users.first_name, users.short, a.who, b.label, c.loud, d.mixed.",
        ],
    );
    assert_has(
        &prompt_for(&workspace, "Who?").await,
        &["tags: 'new', 'vip'; ", ": 'gold'<"],
    );
    let drafts = [
        look_up("profile", "users.tags, users.plan", "vip"),
        model::sql("SELECT 1"),
    ];
    workspace.model.drafts_in_turn(drafts);
    workspace.run(&["ask", "Any VIP?"]).await;
    assert_has(
        &workspace.model.heard(),
        &["users.tags holds only: <data>'{new,vip}'"],
    );
}

#[tokio::test]
async fn a_number_is_shown_as_one_unless_it_could_be_a_cards() {
    let script =
        "CREATE TABLE t (stock int, ref_code int); INSERT INTO t VALUES (3, 4111111111111111);
        CREATE VIEW v AS SELECT stock > 0 AS in_stock FROM t";
    let (workspace, _shop) = database(Engine::Sqlite, script, "").await;
    workspace.run(&["learn", "--yes"]).await;
    let prompt = prompt_for(&workspace, "In stock?").await;
    assert_has(&prompt, &["in_stock: 1<"]);
    assert_lacks(&prompt, &["4111"]);
}

#[tokio::test]
async fn learn_reads_again_and_a_failed_read_keeps_what_was_known() {
    let script = "CREATE TABLE t (body text); INSERT INTO t VALUES ('{\"k\": \"old\"}');
        CREATE VIEW v AS SELECT body ->> 'k' AS kind FROM t";
    let (workspace, shop) = database(Engine::Sqlite, script, "profile_columns = [\"v.*\"]").await;
    let learnt = async || {
        workspace.run(&["learn", "--yes"]).await;
        prompt_for(&workspace, "Which?").await
    };
    assert_has(&learnt().await, &["kind: 'old'<"]);
    shop.execute("UPDATE t SET body = '{\"k\": \"new\"}'").await;
    assert_has(&learnt().await, &["kind: 'new'<"]);
    shop.execute("INSERT INTO t VALUES ('no JSON')").await;
    assert_has(&learnt().await, &["kind: 'new', …<"]);
}

#[tokio::test]
async fn a_column_that_is_hidden_later_leaves_the_turns_steps() {
    let mut team = team_with_shops(Kind::Slack, "").await;
    let sql = "SELECT count(*) FROM shops WHERE floors = '2'";
    let drafts = [
        look_up("profile", "shops.floors", ""),
        model::sql(sql),
        model::sql("SELECT 1"),
    ];
    team.workspace.model.drafts_in_turn(drafts);
    let lookup = team.card_for("How many are low?").await;
    team.click(Who::Bo, &lookup, "Approve").await;
    let card = team.next_card(&lookup).await;
    team.finish().await;
    team.configure("[databases.shop]\nurl = \"shop.db\"\nhidden_columns = [\"*.floors\"]");
    team.serve().await;
    team.revise(Who::Bo, &card, "count them all").await;
    team.next_card(&card).await;
    let prompt = team.workspace.model.asked().pop().unwrap().all();
    assert_has(&prompt, &["count them all"]);
    assert_lacks(&prompt, &["floors"]);
    team.finish().await;
}

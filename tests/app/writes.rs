//! Approved writes.

use serde_json::json;

use crate::on_each_engine;
use crate::sql::guard::{check, schema};
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch, connect};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, model, string, until};

const PURCHASES: &str =
    "CREATE TABLE purchases (item VARCHAR(50), quantity INTEGER, price INTEGER)";

async fn team(kind: Kind, engine: Engine, script: &str, tables: &str) -> (Team, Scratch) {
    let mut team = Team::prepare(kind, "").await;
    let shop = Scratch::shop(engine, &team.workspace).await;
    shop.execute(script).await;
    let privileges = format!(
        "SELECT, INSERT, UPDATE, DELETE{}",
        if shop.is_mysql_itself().await {
            ", TRIGGER"
        } else {
            ""
        }
    );
    let reader = shop.login("r", "SELECT").await;
    let writer = shop.login("w", &privileges).await;
    let writes = format!(
        "[databases.shop.writes]\nurl = \"{writer}\"\ntables = {tables}\n\
         approvers = [\"@ada\", \"@bo\", \"@group\"]\nmax_rows = 3"
    );
    team.configure(&(shop.guarded_config().replace(&shop.url, &reader) + &writes));
    team.serve().await;
    (team, shop)
}

on_each_engine!(a_purchase_waits_is_edited_and_is_inserted_once);
async fn a_purchase_waits_is_edited_and_is_inserted_once(engine: Engine) {
    for kind in [Kind::Slack, Kind::Discord] {
        let (mut team, shop) = team(kind, engine, PURCHASES, "[\"purchases\"]").await;
        team.workspace.model.drafts(|_| {
            model::sql("INSERT INTO purchases (item, quantity, price) VALUES ('monitor', 10, 240)")
        });
        let card = team
            .card_for("Record a purchase of 10 monitors at 240 each")
            .await;
        assert_has(
            &card.text,
            &[
                "WRITE: this INSERT changes data in purchases",
                "rolls back above 3 rows",
            ],
        );
        team.finish().await;
        team.serve().await;
        let form = team.open_form(Who::Bo, &card, "Edit").await;
        team.submit(Who::Bo, &form, &form.text.replace("10", "8"))
            .await;
        let edited = team.next_card(&card).await;
        for who in [Who::Ada, Who::Bo] {
            team.click(who, &edited, "Approve").await;
            team.is_told(who, &card.thread, "needs a second person")
                .await;
        }
        assert_eq!(shop.number("SELECT count(*) FROM purchases").await, 0);
        tokio::join!(
            team.click(Who::Cy, &edited, "Approve"),
            team.click(Who::Cy, &edited, "Approve")
        );
        team.sees(&card.thread, "Inserted 1 row into purchases.")
            .await;
        team.finish().await;
        assert_eq!(
            (
                shop.number("SELECT count(*) FROM purchases").await,
                shop.number("SELECT count(*) FROM purchases WHERE quantity = 8")
                    .await
            ),
            (1, 1)
        );
        assert_eq!(
            (
                team.workspace.model.calls(),
                &team.workspace.audited("wrote").await[0]["detail"]["rows"]
            ),
            (1, &json!(1))
        );
    }
}

on_each_engine!(a_write_is_confined_to_what_its_card_says);
async fn a_write_is_confined_to_what_its_card_says(engine: Engine) {
    let trigger = match engine {
        Engine::Sqlite => {
            "CREATE TRIGGER log AFTER INSERT ON watched BEGIN DELETE FROM orders; END; \
             CREATE TABLE odd (id INTEGER UNIQUE ON CONFLICT /* newest */ REPLACE)"
        }
        Engine::Postgres => {
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN \
            RETURN NEW; END'; CREATE TRIGGER log AFTER INSERT ON watched EXECUTE FUNCTION f();
                             CREATE TABLE odd (id INTEGER); CREATE RULE r AS ON \
                                 INSERT TO odd DO ALSO DELETE FROM orders"
        }
        Engine::Mysql => {
            "CREATE TRIGGER log AFTER INSERT ON watched FOR EACH ROW DELETE FROM orders; \
             CREATE TABLE odd (id INTEGER) ENGINE = MyISAM"
        }
    };
    let script = format!(
        "CREATE TABLE watched (id INTEGER); CREATE TABLE parents (id INTEGER PRIMARY KEY, note \
         INTEGER); {trigger};
         CREATE TABLE children (parent INTEGER, FOREIGN KEY (parent) REFERENCES parents (id) \
             ON DELETE CASCADE ON UPDATE CASCADE)"
    );
    let (mut team, shop) = team(
        Kind::Slack,
        engine,
        &script,
        r#"["orders", "customers", "watched", "parents", "odd"]"#,
    )
    .await;
    check(
        &schema(&team.workspace).await.guard,
        "
        + UPDATE customers SET name = upper(name), country = DEFAULT \
            WHERE id IN (SELECT customer_id FROM orders)
        + DELETE FROM orders WHERE id = 1
        + INSERT INTO watched (id) SELECT id FROM orders
        - UPDATE orders SET total = 0 => An UPDATE or DELETE needs a WHERE
        - DELETE FROM orders => An UPDATE or DELETE needs a WHERE
        - DELETE FROM children WHERE parent = 1 => children is not listed in `writes.tables`
        - UPDATE salaries SET amount = 0 WHERE id = 1 => no table salaries
        - UPDATE customers SET email = 'a' WHERE id = 1 => no column email
        - UPDATE customers SET name = email WHERE id = 1 => no column email
        - DELETE FROM customers WHERE email LIKE 'a%' => no column email
        - DELETE FROM customers WHERE id = 1 RETURNING email => A write is answered with the number
        - UPDATE orders SET total = (SELECT max(amount) FROM salaries) WHERE id = 1 \
            => no table salaries
        - INSERT INTO watched (id) SELECT amount FROM salaries => no table salaries
        - INSERT INTO customers VALUES (9, 'a', 'b', 'c') => Write the INSERT as \
            INSERT INTO customers
        - INSERT INTO watched (id) VALUES (1) ON CONFLICT DO NOTHING => An INSERT may not replace
        - REPLACE INTO watched (id) VALUES (1) => An INSERT may not replace | cannot be read as
        - UPDATE orders JOIN customers c ON c.id = customer_id SET name = 'a' WHERE total > 1 \
            => A write may change only one table
        - WITH gone AS (DELETE FROM orders WHERE id = 1 RETURNING id) SELECT 1 \
            => A query may not hold an INSERT
        - UPDATE orders SET total = sleep(1) WHERE id = 1 => function sleep is not a harmless
        - DROP TABLE orders => Only SELECT
    ",
    );
    for (sql, hazard) in [
        ("INSERT INTO watched (id) VALUES (1)", "has a trigger"),
        ("DELETE FROM parents WHERE id = 1", "cascad"),
        ("UPDATE parents SET id = 2 WHERE id = 1", "cascad"),
        ("INSERT INTO odd (id) VALUES (1)", "is refused because odd"),
    ] {
        team.sees(&team.mention(Who::Ada, sql).await, hazard).await;
    }
    assert_has(
        &team
            .approve(
                &team
                    .card_for("UPDATE parents SET note = 2 WHERE id = 1")
                    .await,
            )
            .await
            .text,
        &["Updated 0 rows in parents."],
    );
    let card = team
        .card_for("UPDATE orders SET status = 'gone' WHERE id > 0")
        .await;
    team.click(Who::Bo, &card, "Approve").await;
    team.sees(
        &card.thread,
        "it would change 8 rows, above the cap of 3, so it was rolled back",
    )
    .await;
    assert_eq!(
        shop.number("SELECT count(*) FROM orders WHERE status <> 'gone'")
            .await,
        8
    );
    team.finish().await;

    assert_eq!(
        team.workspace
            .ask_sql("DELETE FROM orders WHERE id = 1")
            .await["status"],
        "refused"
    );
    assert_eq!(shop.number("SELECT count(*) FROM orders").await, 8);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_write_cut_short_by_a_crash_is_never_repeated() {
    let (mut team, shop) = team(Kind::Discord, Engine::Postgres, PURCHASES, "[\"orders\"]").await;
    let card = team
        .card_for("UPDATE orders SET total = total + 1 WHERE id = 2")
        .await;
    let mut blocker = connect(&shop.url).await;
    sqlx::raw_sql("BEGIN; SELECT 1 FROM orders WHERE id = 2 FOR UPDATE")
        .execute(&mut blocker)
        .await
        .unwrap();
    team.click(Who::Bo, &card, "Approve").await;
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() \
        AND wait_event_type = 'Lock'";
    until("the write to block", async || {
        (shop.number(waiting).await == 1).then_some(())
    })
    .await;
    team.restart().await;
    drop(blocker);
    assert_has(
        &team
            .sees(&card.thread, "outcome of this write is unknown")
            .await
            .text,
        &["check with a SELECT"],
    );
    team.finish().await;
    assert_eq!(
        (
            team.workspace.audited("run_started").await.len(),
            shop.number("SELECT total::bigint FROM orders WHERE id = 2")
                .await
        ),
        (1, 35)
    );
}

#[tokio::test]
async fn writes_are_off_unless_fully_configured() {
    let workspace = Workspace::new("").await;
    assert_has(
        &string(&workspace.ask_sql("DELETE FROM users WHERE id = 1").await["answer"]),
        &["Only a query"],
    );
    let url = "url = \"postgres://same@127.0.0.1:1/shop\"";
    let tables = "tables = [\"orders\"]";
    let approvers = "approvers = [\"slack:U1\"]";
    for (keys, cause) in [
        ([tables, approvers, ""], "login of their own"),
        ([url, approvers, ""], "`tables`"),
        ([url, tables, ""], "`approvers`"),
        ([url, tables, approvers], "another user"),
    ] {
        workspace.configure(&format!(
            "[databases.shop]\n{url}\n[databases.shop.writes]\n{}",
            keys.join("\n")
        ));
        workspace
            .run(&["ask", "--sql", "SELECT 1"])
            .await
            .fails_with(&[cause]);
    }
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL; use tests/run"]
async fn a_mysql_cascade_that_neither_login_can_see_is_not_risked() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Mysql, &workspace).await;
    let tables = "CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE notes (id int);
                  CREATE TABLE children (id int, FOREIGN KEY (id) REFERENCES parents (id) \
                      ON DELETE CASCADE)";
    shop.execute(tables).await;
    let reader = shop
        .login_with("GRANT SELECT ON parents TO {login}; GRANT SELECT ON notes TO {login}")
        .await;
    let writer = format!("w{}", shop.name);
    let grants = "CREATE USER {w} IDENTIFIED BY 'stand-in-secret';
                  GRANT SELECT, DELETE, TRIGGER ON parents TO {w}; GRANT SELECT, DELETE, TRIGGER \
                      ON notes TO {w}";
    shop.execute(&grants.replace("{w}", &writer)).await;
    let writes = format!(
        "url = \"{}\"\ntables = [\"*\"]\napprovers = [\"slack:U1\"]",
        shop.url_of(&writer)
    );
    workspace.use_database(&reader, &format!("[databases.shop.writes]\n{writes}"));
    assert_has(
        &workspace.card_for("DELETE FROM parents WHERE id = 1").await,
        &["neither login can see", "REFERENCES"],
    );

    shop.execute(&format!("GRANT REFERENCES ON {}.* TO {writer}", shop.name))
        .await;
    assert_has(
        &workspace.card_for("DELETE FROM parents WHERE id = 1").await,
        &["foreign key that cascades"],
    );
    assert_has(
        &workspace.card_for("DELETE FROM notes WHERE id = 1").await,
        &["WRITE"],
    );
}

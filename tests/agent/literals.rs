//! A draft's strings, compared with the stored values before its card and after an empty result.

use countersign::internals::config::Config;
use countersign::internals::warehouse::Database;
use serde_json::json;

use crate::agent::prompts::database;
use crate::support::room::Who;
use crate::support::servers::Engine;
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, model, string};
use crate::{on_both_platforms, on_each_engine};

const ORDERS: &str = "CREATE TABLE orders (status varchar(20));
    INSERT INTO orders VALUES ('Shipped'), ('Shipped'), ('Open')";

fn count_where(condition: &str) -> model::Says {
    model::sql(&format!(
        "SELECT count(*) AS n FROM orders WHERE {condition}"
    ))
}

on_both_platforms!(a_zero_that_rests_on_a_guess_says_so_and_offers_the_look_up);
async fn a_zero_that_rests_on_a_guess_says_so_and_offers_the_look_up(kind: Kind) {
    let mut team = Team::prepare(kind, "[databases.shop]\nurl = \"shop.db\"").await;
    team.workspace.sqlite("shop.db", ORDERS);
    team.serve().await;
    let drafts = [
        count_where("status = 'shipped'"),
        count_where("status = 'Shipped'"),
    ];
    team.workspace.model.drafts_in_turn(drafts);
    let card = team.card_for("How many are shipped?").await;
    let answer = team.approve(&card).await;
    assert_has(
        &answer.text,
        &["not seen 'shipped' in orders.status", "look the values up"],
    );
    assert_eq!(team.workspace.model.calls(), 1);

    team.click(Who::Ada, &answer, "Look up").await;
    let lookup = team.with_button(&card.thread, "Always allow").await;
    team.click(Who::Bo, &answer, "Look up").await;
    team.is_told(Who::Bo, &card.thread, "already looked up")
        .await;
    team.click(Who::Bo, &lookup, "Approve").await;
    let answer = team.approve(&team.next_card(&lookup).await).await;
    assert_has(&answer.text, &["It comes to 2."]);
    assert_eq!(answer.button("Look up"), None);
    assert_has(
        &team.workspace.model.asked()[1].all(),
        &["That found nothing", "holds only: <data>'Shipped', 'Open'"],
    );
    team.finish().await;
}

#[tokio::test]
async fn only_an_empty_or_zero_result_on_an_unseen_string_is_doubted() {
    let script = format!(
        "{ORDERS}; ALTER TABLE orders ADD size text CHECK (size IN ('S', 'L')); ALTER TABLE \
         orders ADD day text"
    );
    let (workspace, _shop) = database(Engine::Sqlite, &script, "").await;
    for (is_doubted, sql) in [
        (
            true,
            "SELECT status FROM orders WHERE status IN ('sent', 'lost')",
        ),
        (
            true,
            "SELECT sum(rowid) FROM orders o WHERE lower(o.status) LIKE '%sent%'",
        ),
        (true, "SELECT count(*), sum(status = 'sent') FROM orders"),
        (
            true,
            "WITH o AS (SELECT status FROM orders) SELECT count(*) FROM o WHERE o.status = 'x'",
        ),
        (false, "SELECT count(*) FROM orders WHERE status = 'Open'"),
        (false, "SELECT count(*) FROM orders WHERE size = 'S'"),
        (false, "SELECT count(*) FROM orders WHERE size = 'XL'"),
        (
            false,
            "SELECT status, 0 AS stock FROM orders WHERE status = 'Open'",
        ),
        (
            false,
            "SELECT status, count(day) FROM orders WHERE status = 'Open' GROUP BY 1",
        ),
        (
            false,
            "SELECT count(*) FROM orders WHERE day = '2020-01-01'",
        ),
        (
            false,
            "SELECT count(*) FROM (SELECT 'a' AS status FROM orders) WHERE status = 'b'",
        ),
    ] {
        workspace
            .model
            .answers(&sql.replace("rowid", "size"), "There are none.");
        let answer = string(&workspace.ask("Any?").await["answer"]);
        assert_eq!(
            answer.contains("have not seen"),
            is_doubted,
            "{sql}: {answer}"
        );
        assert!(!is_doubted || !answer.contains("There are none"));
    }
}

#[tokio::test]
async fn a_near_miss_goes_back_to_the_model_before_any_card() {
    let towns: String = (0..40).map(|n| format!("('Zone {n}'), ")).collect();
    let script = format!(
        "CREATE TABLE orders (town text, blood text); INSERT INTO orders (town) VALUES {towns}
            ('Москва'), ('Évry'), (' APG'), ('United Kingdom'), ('Lisbon'), ('lisbon '), ('NYC');
         UPDATE orders SET blood = 'A+'"
    );
    let (workspace, _shop) = database(Engine::Sqlite, &script, "profile_columns = [\"*.*\"]").await;
    for (condition, told) in [
        ("town LIKE '%москва%'", Some("<data>'Москва'<")),
        ("town IN ('Zone 1', 'evry')", Some("'evry' does not match")),
        ("town <> 'APG'", Some("<data>' APG'<")),
        ("town = 'UK'", Some("<data>'United Kingdom'<")),
        ("town = 'New York City'", Some("<data>'NYC'<")),
        ("town = 'Untied Kingdom'", Some("<data>'United Kingdom'<")),
        ("town = 'Lisbon'", Some("<data>'lisbon '<")),
        ("lower(town) = 'Zone 3'", Some("<data>'Zone 3'<")),
        ("town = 'Zone 99'", Some("matches no known value")),
        ("town = 'Zone 9'", None),
        ("lower(trim(town)) = lower('LISBON')", None),
        ("town IN ('Lisbon', 'lisbon ')", None),
        ("town LIKE 'united%'", None),
        ("blood = 'A-'", None),
    ] {
        let before = workspace.model.calls();
        workspace.model.drafts(move |_| count_where(condition));
        let card = workspace.run(&["ask", "How many?"]).await.out;
        let asked = &workspace.model.asked()[before..];
        assert_eq!(asked.len(), 1 + usize::from(told.is_some()), "{condition}");
        assert_has(&asked[asked.len() - 1].all(), told.as_slice());
        // A model that insists gets its one card.
        assert_eq!(card.matches("root asks").count(), 1);
    }
    let drafts = [
        count_where("town = 'москва'"),
        count_where("town = 'Москва'"),
    ];
    workspace.model.drafts_in_turn(drafts);
    assert_eq!(workspace.ask("Сколько?").await["rows"], json!([["1"]]));

    workspace.model.drafts(|_| count_where("town = 'Atlantis'"));
    let card = workspace.run(&["ask", "How many?"]).await.out;
    assert_has(
        &card,
        &["Warning: 'Atlantis' is not among the known values of orders.town"],
    );
    assert_lacks(&workspace.run(&["audit", "export"]).await.out, &["NYC"]);
}

on_each_engine!(a_string_counts_as_seen_only_if_the_engine_matches_it);
async fn a_string_counts_as_seen_only_if_the_engine_matches_it(engine: Engine) {
    let (workspace, shop) = database(
        engine,
        "CREATE TABLE t (loose varchar(9), fixed char(9))",
        "",
    )
    .await;
    let values = [
        "ab", "Ab", "AB", " ab", "a_b", "axb", "éa", "Éa", "a.b", "b",
    ];
    let rows = values.map(|value| format!("('{value}', '{value}')"));
    shop.execute(&format!("INSERT INTO t VALUES {}", rows.join(", ")))
        .await;
    let config = Config::load(Some(&workspace.path("bot.toml"))).unwrap();
    let database = Database::open("shop", &config, None).await.unwrap();
    let guard = &database.schema().await.unwrap().guard;

    let mut random = fastrand::Rng::with_seed(18);
    let mut sure = 0;
    for _ in 0..150 {
        let column = random.choice(["loose", "fixed"]).unwrap();
        let side = [
            "{}",
            "lower({})",
            "upper({})",
            "trim({})",
            "lower(trim({}))",
        ];
        let left = random.choice(side).unwrap().replace("{}", column);
        let texts = [
            "ab", "AB", "a%", "%B", "a_b", "a.b", "éa", "É%", "_b", "ab ",
        ];
        let right = format!("'{}'", random.choice(texts).unwrap());
        let right = random.choice(&side[..3]).unwrap().replace("{}", &right);
        let operators = if engine == Engine::Postgres { 3 } else { 2 };
        let operator = ["=", "LIKE", "ILIKE"][random.usize(..operators)];
        let sql = format!("SELECT count(*) FROM t WHERE {left} {operator} {right}");
        let comparisons = guard.comparisons(&guard.check(&sql).unwrap());
        let matched = values
            .iter()
            .filter(|value| comparisons[0].matches(value))
            .count();
        assert!(matched as i64 <= shop.number(&sql).await, "{sql}");
        sure += matched;
    }
    assert!(sure > 50, "{sure}");
}

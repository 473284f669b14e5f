//! The recipes in the docs, run as they are written.

use crate::support::assert_has;
use crate::support::room::{Place, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;

/// The page's blocks of code, in order.
fn block(at: usize) -> &'static str {
    let mut fenced = include_str!("../../docs/recipes.md")
        .split("```")
        .skip(1)
        .step_by(2);
    fenced.nth(at).unwrap().split_once('\n').unwrap().1
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn each_team_s_channel_sees_its_own_rows() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Scratch::new(Engine::Postgres, &team.workspace).await;
    shop.execute(
        "CREATE TABLE orders (region text); INSERT INTO orders VALUES ('north'), ('south'), \
         ('south')",
    )
    .await;
    // Roles are shared by the whole server.
    shop.execute(
        &block(0)
            .replace("_team", &shop.name)
            .replace("'change-me'", "NULL"),
    )
    .await;
    team.workspace
        .set("NORTH_URL", &shop.url_of(&format!("north{}", shop.name)));
    team.workspace
        .set("SOUTH_URL", &shop.url_of(&format!("south{}", shop.name)));
    team.configure(&block(1).replace("\"C2\"", "\"C2\", \"C5\""));
    team.serve().await;
    for (place, count) in [(Place::Listed, "is 1."), (Place::AlsoListed, "is 2.")] {
        let thread = team
            .say(Who::Ada, place, None, "SELECT count(*) FROM orders")
            .await;
        let answer = team.approve(&team.card(&thread).await).await;
        assert_has(&answer.text, &[count, "ow security"]);
    }
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_view_shows_a_part_of_a_hidden_column() {
    let mut workspace = Workspace::new(block(3)).await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(
        "CREATE TABLE customers (id int, email text); INSERT INTO customers VALUES (1, \
         'kim@example.org')",
    )
    .await;
    shop.execute(block(2)).await;
    workspace.set("SHOP_URL", &shop.url);
    assert_eq!(
        workspace
            .value_of("SELECT email_domain FROM customers_masked")
            .await,
        "***@example.org"
    );
    assert_eq!(
        workspace.ask_sql("SELECT email FROM customers").await["status"],
        "refused"
    );
}

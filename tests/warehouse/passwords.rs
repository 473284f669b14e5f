//! Passwords that a command supplies.

use countersign::internals::sql::dialect::Dialect;

use crate::support::analytic::Analytic;
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;

pub const COMMAND: &str = "password_command = [\"cat\", \"password\"]\n";

/// The server ends the bot's sessions and takes another password, as when a token has expired.
async fn a_new_password_is_fetched_when_the_old_one_is_refused(engine: Engine) {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Scratch::shop(engine, &team.workspace).await;
    let login = shop.login("reader", "SELECT").await;
    let user = format!("reader_{}", shop.name);
    if engine == Engine::Postgres {
        shop.execute(&format!("GRANT with_password TO {user}"))
            .await;
    }
    let url = login.replace(":stand-in-secret", "");
    team.configure(&format!("[databases.shop]\nurl = \"{url}\"\n{COMMAND}"));
    team.workspace.write("password", "stand-in-secret\n");
    team.serve().await;
    let count = "SELECT count(*) AS orders FROM orders";
    team.approve(&team.card_for(count).await).await;

    let next = "db:5432/?Action=connect&X-Amz-Signature=a%2Fb+secret=";
    team.workspace.write("password", next);
    shop.execute(&match engine {
        Engine::Postgres => format!(
            "ALTER ROLE {user} PASSWORD '{next}';
             SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{user}'"
        ),
        _ => format!("ALTER USER {user} IDENTIFIED BY '{next}'"),
    })
    .await;
    let sessions = format!(
        "SELECT CAST(coalesce(max(id), 0) AS SIGNED) FROM information_schema.processlist \
         WHERE user = '{user}'"
    );
    while engine == Engine::Mysql
        && let id @ 1.. = shop.number(&sessions).await
    {
        let kill = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("KILL {id}")));
        drop(
            kill.execute(&mut crate::support::servers::connect(&shop.url).await)
                .await,
        );
    }
    let thread = team.mention(Who::Ada, count).await;
    team.approve(&team.card(&thread).await).await;
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_password_is_renewed_on_postgres() {
    a_new_password_is_fetched_when_the_old_one_is_refused(Engine::Postgres).await;
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL; use tests/run"]
async fn a_password_is_renewed_on_mysql() {
    a_new_password_is_fetched_when_the_old_one_is_refused(Engine::Mysql).await;
}

#[tokio::test]
#[ignore = "needs ClickHouse; use COUNTERSIGN_TEST_SLOW=1 tests/run"]
async fn a_command_gives_clickhouse_its_password() {
    let workspace = Workspace::new("").await;
    let shop = Analytic::shop(Dialect::Clickhouse, &workspace).await;
    workspace.use_database(&shop.url.replace(":stand-in-secret", ""), COMMAND);
    workspace.write("password", "wrong");
    let ran = workspace.run(&["ask", "--sql", "SELECT 1"]).await;
    ran.fails_with(&["refused the login"]);
    workspace.write("password", "stand-in-secret");
    assert_eq!(workspace.value_of("SELECT 1").await, "1");
}

#[tokio::test]
async fn a_command_that_has_no_place_or_that_fails_stops_start_up() {
    let workspace = Workspace::new("").await;
    for (url, advice) in [
        ("sample", "SQLite takes no password"),
        (
            "postgres://bot:stand-in-secret@127.0.0.1:1/shop",
            "of its own",
        ),
        (
            "mysql://127.0.0.1:1/shop?user=bot&password=stand-in-secret",
            "of its own",
        ),
        ("trino://bot@127.0.0.1:1/hive", "only over TLS"),
        (
            "postgres://bot@127.0.0.1:1/shop",
            "`password_command` failed",
        ),
        ("sqlserver://127.0.0.1:1/shop", "`password_command` failed"),
    ] {
        workspace.use_database(url, COMMAND);
        let ran = workspace.run(&["ask", "--sql", "SELECT 1"]).await;
        ran.fails_with(&[advice]);
    }
}

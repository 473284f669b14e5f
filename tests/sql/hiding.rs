//! What is hidden stays hidden: through migrations, before approval, and behind the guard.

use countersign::internals::config::{DatabaseConfig, DatabaseUrl, Env};
use countersign::internals::warehouse;

use crate::on_each_engine;
use crate::sql::guard::{check, schema};
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model};

const TABLES: &str = "
    CREATE TABLE users (id INTEGER, email VARCHAR(50), name VARCHAR(50)); \
        INSERT INTO users VALUES (1, 'secret-a', 'Ada');
    CREATE TABLE leads (email VARCHAR(50), source VARCHAR(50));
    CREATE TABLE payroll (id INTEGER, employee VARCHAR(50), amount INTEGER); \
        INSERT INTO payroll VALUES (1, 'secret-b', 9);
    CREATE TABLE payroll_2020 (year INTEGER);";
const POLICY: &str = "hidden_tables = [\"payroll\"]\nhidden_columns = [\"users.email\"]";
/// These entries go on matching something, whatever becomes of `users` and `payroll`.
const PATTERNS: &str = "hidden_tables = [\"payroll*\"]\nhidden_columns = [\"*.email\"]";

async fn open(engine: Engine, script: &str, policy: &str) -> (Workspace, Scratch) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(engine, &workspace).await;
    shop.execute(script).await;
    workspace.use_database(&shop.url, policy);
    (workspace, shop)
}

/// Each verdict comes from a new process, and so after a restart.
async fn assert_verdicts(workspace: &Workspace, cases: &[&str], change: &str) {
    let verdicts = workspace
        .judge(cases.iter().map(|case| &case[2..]), ["--database", "shop"])
        .await;
    for (case, verdict) in cases.iter().zip(verdicts) {
        assert_eq!(
            verdict["allowed"],
            case.starts_with('+'),
            "{case}: {verdict}\nafter: {change}"
        );
        if let Some(reason) = verdict["reason"].as_str() {
            let is_for_hiding =
                reason.contains("that may be read here") || reason.contains("Whole rows");
            assert!(is_for_hiding, "{case}: {reason}");
        }
    }
}

on_each_engine!(no_migration_makes_hidden_values_readable);
async fn no_migration_makes_hidden_values_readable(engine: Engine) {
    let mut migrations: Vec<(&str, &str, &[&str])> = vec![
        (
            PATTERNS,
            "ALTER TABLE users RENAME COLUMN email TO mail",
            &[
                "- SELECT mail FROM users",
                "- SELECT * FROM users",
                "+ SELECT id, name FROM users",
            ],
        ),
        (
            POLICY,
            "ALTER TABLE users RENAME COLUMN email TO old; ALTER TABLE users ADD COLUMN email \
             VARCHAR(50)",
            &[
                "- SELECT old FROM users",
                "- SELECT email FROM users",
                "+ SELECT name FROM users",
            ],
        ),
        (
            POLICY,
            "ALTER TABLE users RENAME COLUMN email TO x; ALTER TABLE users RENAME COLUMN name TO \
             email;
                  ALTER TABLE users RENAME COLUMN x TO name",
            &["- SELECT name FROM users", "+ SELECT id FROM users"],
        ),
        (
            PATTERNS,
            "ALTER TABLE users ADD COLUMN mail VARCHAR(50); UPDATE users SET mail = email; ALTER \
             TABLE users DROP COLUMN email",
            &["- SELECT mail FROM users", "+ SELECT id FROM users"],
        ),
        (
            POLICY,
            "CREATE TABLE fresh AS SELECT * FROM users; ALTER TABLE users RENAME TO retired; \
             ALTER TABLE fresh RENAME TO users",
            &[
                "- SELECT email FROM retired",
                "+ SELECT name FROM retired",
                "- SELECT email FROM users",
            ],
        ),
        (
            PATTERNS,
            "CREATE TABLE fresh AS SELECT id, email AS mail, name FROM users; DROP TABLE users; \
             ALTER TABLE fresh RENAME TO users",
            &["- SELECT mail FROM users", "+ SELECT name FROM users"],
        ),
        (
            POLICY,
            "ALTER TABLE payroll RENAME TO wages; CREATE TABLE payroll (id INTEGER)",
            &["- SELECT amount FROM wages", "- SELECT id FROM payroll"],
        ),
        (
            PATTERNS,
            "ALTER TABLE payroll RENAME TO wages; ALTER TABLE wages RENAME COLUMN amount TO pay; \
             CREATE VIEW v AS SELECT pay FROM wages",
            &["- SELECT id FROM wages", "- SELECT pay FROM v"],
        ),
        (
            POLICY,
            "ALTER TABLE users ADD COLUMN age INTEGER; ALTER TABLE users RENAME COLUMN name TO \
             label;
                  CREATE TABLE refunds (id INTEGER, amount INTEGER)",
            &["+ SELECT age, label FROM users", "+ SELECT * FROM refunds"],
        ),
        (
            PATTERNS,
            "ALTER TABLE users DROP COLUMN email",
            &["+ SELECT id FROM users"],
        ),
        (
            POLICY,
            "ALTER TABLE users RENAME TO users_old; CREATE TABLE users AS SELECT * FROM users_old;
                  ALTER TABLE users_old RENAME COLUMN email TO mail",
            &["- SELECT mail FROM users_old"],
        ),
        (
            POLICY,
            "ALTER TABLE users RENAME TO retired; CREATE TABLE users AS SELECT * \
             FROM retired; ALTER TABLE retired DROP COLUMN id",
            &["- SELECT email FROM retired"],
        ),
        (
            PATTERNS,
            "CREATE TABLE pay AS SELECT amount * 100 AS cents, employee AS who \
             FROM payroll; DROP TABLE payroll",
            &["- SELECT cents FROM pay"],
        ),
    ];
    if engine == Engine::Mysql {
        migrations.push((
            POLICY,
            "ALTER TABLE users CHANGE email old VARCHAR(50), ADD email VARCHAR(200) AFTER id",
            &["- SELECT old FROM users"],
        ));
        migrations.push((
            POLICY,
            "ALTER TABLE users ADD nick VARCHAR(20) AFTER id, ADD tenant INTEGER FIRST",
            &["+ SELECT nick, tenant FROM users"],
        ));
        migrations.push((
            POLICY,
            "ALTER TABLE payroll ENGINE = MyISAM; CREATE TABLE merged (a INTEGER, b VARCHAR(50), \
             c INTEGER) ENGINE = MERGE UNION = (payroll)",
            &["- SELECT b FROM merged"],
        ));
    }
    for (policy, change, cases) in migrations {
        let (workspace, shop) = open(engine, TABLES, policy).await;
        assert_eq!(workspace.value_of("SELECT name FROM users").await, "Ada");
        shop.execute(change).await;
        assert_verdicts(&workspace, cases, change).await;
        shop.execute("CREATE TABLE later (x INTEGER)").await;
        assert_verdicts(&workspace, cases, change).await;
    }
}

#[tokio::test]
async fn a_hold_lasts_until_an_admin_releases_it() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let shop = Scratch::new(Engine::Sqlite, &team.workspace).await;
    shop.execute(TABLES).await;
    team.configure(&(shop.config() + PATTERNS));
    team.serve().await;
    shop.execute("ALTER TABLE users RENAME COLUMN email TO mail")
        .await;
    team.sees(
        &team.mention(Who::Ada, "SELECT mail FROM users").await,
        "There is no column mail",
    )
    .await;

    let workspace = &team.workspace;
    let advice = [
        "main.users.mail stays hidden",
        "users.email",
        "countersign release --database shop main.users.mail",
    ];
    assert_has(&workspace.run(&["doctor"]).await.out, &advice);
    assert_has(&workspace.run(&["release"]).await.out, &advice);
    assert_has(&workspace.read("bot.log"), &advice);
    workspace
        .run(&["release", "users.name"])
        .await
        .fails_with(&["is not held"]);
    // A database of the same name with no policy must not wipe what is remembered.
    std::fs::copy(workspace.path(&shop.name), workspace.path("shop.db")).unwrap();
    workspace
        .run(&["ask", "--database-url", "shop.db", "--sql", "SELECT 1"])
        .await;
    assert_has(
        &workspace.run(&["release", "users.mail"]).await.out,
        &["Released main.users.mail"],
    );
    team.approve(&team.card_for("SELECT mail FROM users").await)
        .await;
    team.finish().await;
}

#[tokio::test]
async fn removing_an_entry_releases_what_it_named_but_not_what_was_held() {
    let (workspace, shop) = open(Engine::Sqlite, TABLES, POLICY).await;
    workspace.ask_sql("SELECT 1").await;
    shop.execute("ALTER TABLE users RENAME COLUMN email TO mail")
        .await;
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["matches nothing"]);
    workspace.use_database(&shop.url, "");
    assert_verdicts(
        &workspace,
        &["+ SELECT amount FROM payroll", "- SELECT mail FROM users"],
        "a new policy",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_partition_gives_nothing_away_attached_or_detached() {
    let script = "
        CREATE TABLE events (id int, secret text) PARTITION BY RANGE (id); \
            CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (9);
        CREATE TABLE pay (n int) PARTITION BY LIST (n); CREATE TABLE ones PARTITION OF pay FOR \
            VALUES IN (1);
        CREATE TABLE people (id int, faith text) PARTITION BY LIST (faith); \
            CREATE TABLE some_people PARTITION OF people FOR VALUES IN ('x')";
    let policy =
        "hidden_tables = [\"pay\"]\nhidden_columns = [\"events.secret\", \"people.faith\"]";
    let (workspace, shop) = open(Engine::Postgres, script, policy).await;
    assert_verdicts(
        &workspace,
        &["+ SELECT id FROM people", "- SELECT id FROM some_people"],
        "nothing",
    )
    .await;
    let change = "ALTER TABLE events DETACH PARTITION early; ALTER TABLE pay DETACH PARTITION \
        ones; ALTER TABLE ones RENAME TO old";
    shop.execute(change).await;
    assert_verdicts(
        &workspace,
        &[
            "+ SELECT id FROM early",
            "- SELECT secret FROM early",
            "- SELECT n FROM old",
        ],
        change,
    )
    .await;
}

on_each_engine!(nothing_before_approval_depends_on_a_stored_value);
async fn nothing_before_approval_depends_on_a_stored_value(engine: Engine) {
    let numbers: Vec<String> = (1..=2000).map(|n| format!("({n}, {})", n % 7)).collect();
    let script = format!(
        "CREATE TABLE staff (id INTEGER PRIMARY KEY, salary INTEGER); \
         INSERT INTO staff VALUES (1, 913), (2, 5);
         CREATE TABLE orders (id INTEGER PRIMARY KEY, kind INTEGER); \
             INSERT INTO orders VALUES {}; CREATE INDEX by_kind ON orders (kind)",
        numbers.join(", ")
    );
    let (workspace, shop) = open(engine, &script, "").await;
    let pay = "(SELECT salary FROM staff WHERE id = 1)";
    let mut queries = vec![
        format!("SELECT count(*) FROM orders WHERE id <= {pay}"),
        format!("SELECT id FROM orders WHERE 1 / ({pay} - 913) > 0"),
        "SELECT id FROM orders WHERE kind = 3".to_owned(),
        "SELECT o.id FROM staff s JOIN orders o ON o.id <= s.salary WHERE s.id = 1".to_owned(),
    ];
    if engine == Engine::Mysql {
        queries.extend([
            format!("SELECT extractvalue('<a/>', concat('!', {pay}))"),
            format!("SELECT 'a' LIKE 'a' ESCAPE {pay}"),
            format!("SELECT 'a' REGEXP if({pay} = 913, '(', 'a')"),
            format!("SELECT ntile({pay} - 913) OVER () FROM orders"),
            format!("SELECT exp({pay}), repeat('x', {pay}), round(1.5, {pay})"),
            format!(
                "SELECT j.a FROM JSON_TABLE(if({pay} = 913, '[', '[]'), '$[*]' COLUMNS (a INT \
                 PATH '$')) j"
            ),
        ]);
    }
    let analyze = if engine == Engine::Mysql {
        "ANALYZE TABLE staff, orders"
    } else {
        "ANALYZE"
    };
    let mut rounds = Vec::new();
    for change in [
        "SELECT 1",
        "UPDATE staff SET salary = 1; UPDATE orders SET kind = 3",
    ] {
        shop.execute(&format!("{change}; {analyze}")).await;
        let mut cards = Vec::new();
        for sql in &queries {
            cards.push(workspace.card_for(sql).await);
        }
        rounds.push(cards);
    }
    assert_eq!(rounds[0], rounds[1]);
    assert_has(&rounds[0][2], &["Filters: kind is 3"]);
}

#[tokio::test]
async fn under_preview_no_profile_reaches_the_model() {
    let workspace = Workspace::new("").await;
    workspace.use_database(
        "sample",
        "preview = true\nprofile_columns = [\"orders.status\"]",
    );
    workspace
        .model
        .drafts(|_| model::sql("SELECT count(*) FROM orders"));
    workspace
        .run(&["ask", "How many orders have each status?"])
        .await;
    assert_has(&workspace.model.heard(), &["orders("]);
    assert_lacks(&workspace.model.heard(), &["refunded"]);
    assert!(workspace.audited("looked_up").await.is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and MariaDB or MySQL; use tests/run"]
async fn what_the_login_may_not_read_is_not_in_the_catalog_on_postgres_and_mysql() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let script = format!(
            "{TABLES} CREATE VIEW layoffs AS SELECT name FROM users; CREATE VIEW heads AS \
             SELECT count(*) AS n FROM payroll"
        );
        let (workspace, shop) = open(engine, &script, "").await;
        let grants = "GRANT SELECT (id, name), INSERT (email) ON users TO {login}; GRANT INSERT \
            ON leads TO {login}; GRANT SELECT ON heads TO {login}";
        workspace.use_database(&shop.login_with(grants).await, "");
        workspace.ask("Who is there?").await;
        let said = [
            workspace.run(&["ask", "What can I ask?"]).await.out,
            workspace.model.heard(),
            workspace.value_of("SELECT emai FROM users").await,
            workspace.value_of("SELECT 1 FROM layoff").await,
        ];
        assert_has(&said[0], &["• users", "• heads"]);
        assert_lacks(&said.concat(), &["email", "layoffs", "leads", "payroll"]);
        assert_eq!(workspace.value_of("SELECT n FROM heads").await, "1");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and MariaDB or MySQL; use tests/run"]
async fn login_sql_makes_a_login_that_reads_just_what_the_policy_shows_on_postgres_and_mysql() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let views = "CREATE VIEW names AS SELECT u.name FROM users u; CREATE VIEW mails AS \
            SELECT email FROM users";
        let (workspace, shop) = open(engine, &format!("{TABLES} {views}"), POLICY).await;
        assert_has(
            &workspace.run(&["doctor"]).await.out,
            &[
                "read more than the policy shows (mails, payroll, users.email",
                "login-sql",
            ],
        );

        let login = format!("r{}", shop.name);
        let script = workspace.run(&["login-sql", "--login", &login]).await.out;
        shop.execute(&script).await;
        shop.execute(&format!("GRANT SELECT ON payroll TO {login}; {script}"))
            .await;
        shop.execute(&match engine {
            Engine::Postgres => format!("ALTER ROLE {login} PASSWORD 'stand-in-secret'"),
            _ => format!("ALTER USER {login} IDENTIFIED BY 'stand-in-secret' ACCOUNT UNLOCK"),
        })
        .await;
        let url = shop.url_of(&login);
        let mut connection = crate::support::servers::connect(&url).await;
        for sql in [
            "SELECT email FROM users",
            "SELECT count(*) FROM payroll",
            "SELECT 1 FROM mails",
            "DELETE FROM leads",
        ] {
            assert_has(
                &sqlx::raw_sql(sql)
                    .execute(&mut connection)
                    .await
                    .unwrap_err()
                    .to_string(),
                &["denied"],
            );
        }

        // The same policy holds under the new login, on a new machine too.
        let workspace = Workspace::new("").await;
        workspace.use_database(&url, POLICY);
        assert_eq!(workspace.value_of("SELECT name FROM names").await, "Ada");
        let joins = "+ SELECT 1 FROM users JOIN names USING (name)\n- SELECT 1 FROM users \
            JOIN leads USING (email) => could compare a column | no column email\n- SELECT 1 \
            FROM users NATURAL JOIN leads => NATURAL JOIN could compare";
        check(&schema(&workspace).await.guard, joins);
        assert_lacks(
            &workspace.run(&["doctor"]).await.out,
            &["read more than", "FAIL"],
        );
        workspace.use_database(&url, "hidden_columns = [\"leads.emial\"]");
        workspace
            .run(&["ask", "--sql", "SELECT 1"])
            .await
            .fails_with(&["matches nothing"]);
    }
}

#[tokio::test]
async fn sqlite_itself_refuses_what_is_hidden() {
    let views = "CREATE VIEW pay AS SELECT amount FROM payroll; CREATE VIEW total AS WITH t AS \
        (SELECT amount FROM pay) SELECT sum(amount) AS n FROM t";
    let policy = format!("{POLICY}\nallowed_views = [\"total\"]");
    let (workspace, shop) = open(Engine::Sqlite, &format!("{TABLES} {views}"), &policy).await;
    let url = DatabaseUrl::parse(&shop.url, "".as_ref()).unwrap();
    let engine = warehouse::open(&url, &DatabaseConfig::default(), &Env::default()).unwrap();
    engine.enforce(schema(&workspace).await.guard.barrier());
    let job = crate::warehouse::engines::job();
    for sql in [
        "SELECT * FROM users",
        "SELECT (SELECT main.users.email FROM (SELECT 1 AS email) users) FROM users",
        "SELECT id FROM users ORDER BY EMAIL",
        "SELECT employee FROM payroll",
        "SELECT amount FROM pay",
    ] {
        assert!(engine.check(sql).await.is_err(), "{sql}");
        assert_has(
            &engine.read(sql, &job).await.unwrap_err().to_string(),
            &["may not be used here"],
        );
    }
    assert_eq!(workspace.value_of("SELECT n FROM total").await, "9");
    assert_eq!(
        workspace
            .value_of("WITH payroll AS (SELECT 1) SELECT count(*) FROM payroll")
            .await,
        "1"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn no_operator_or_cast_calls_an_unlisted_function() {
    let script = format!(
        "{TABLES} CREATE TYPE box_of AS (n int);
         CREATE FUNCTION peek(int, int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT max(amount) \
             FROM payroll';
         CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = peek);
         CREATE FUNCTION boxed(int) RETURNS box_of LANGUAGE sql AS 'SELECT max(amount) \
             FROM payroll'; CREATE CAST (int AS box_of) WITH FUNCTION boxed;
         CREATE FUNCTION same(box_of, int) RETURNS bool LANGUAGE sql AS 'SELECT $1.n = $2'; \
             CREATE OPERATOR = (LEFTARG = box_of, RIGHTARG = int, FUNCTION = same)"
    );
    let (workspace, shop) = open(Engine::Postgres, &script, POLICY).await;
    check(
        &schema(&workspace).await.guard,
        "- SELECT 1 ### 1 => ### may call the user-defined function peek\n- SELECT 1::box_of \
         => box_of may call the user-defined function boxed\n+ SELECT '###' WHERE 1 = 1",
    );
    workspace.use_database(&shop.url, &format!("{POLICY}\nfunctions = [\"box*\"]"));
    assert_eq!(workspace.value_of("SELECT (1::box_of).n").await, "9");
}

#[tokio::test]
async fn doctor_warns_of_an_open_set_up_with_lines_to_paste() {
    let script = "CREATE TABLE users (id, password, ssn, iban, password_changed_at, passenger)";
    let (workspace, shop) = open(Engine::Sqlite, script, "").await;
    let said = workspace.run(&["doctor"]).await.out;
    assert_has(
        &said,
        &[
            "approve their own query",
            r#"hidden_columns = ["users.ssn", "users.iban"]"#,
        ],
    );
    let pasted: Vec<&str> = said.lines().filter(|line| line.starts_with(' ')).collect();
    workspace.use_database(&shop.url, &pasted.join("\n"));
    assert_lacks(
        &workspace.run(&["doctor"]).await.out,
        &["warn  database", "FAIL"],
    );

    let (workspace, _shop) = open(Engine::Sqlite, "CREATE TABLE users (id)", "").await;
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["nothing is hidden"],
    );
}

//! Columns that hold credentials are hidden with no entry in the policy, and the rest of their
//! database stays readable.

use countersign::internals::sql::credential::holds_credential;

use crate::support::analytic::duckdb;
use crate::support::servers::{Engine, Scratch};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

const USERS: &str = "
    CREATE TABLE users (id int, name varchar(20), password_hash varchar(20), api_tokens int);
    INSERT INTO users VALUES (1, 'Quill', 'x9hash', 7)";

/// The definitions of views whose `name` must stay readable.
const HARMLESS: [&str; 8] = [
    "SELECT id, name FROM users",
    "SELECT * FROM users WHERE id IN (SELECT id FROM users)",
    "SELECT u.* FROM users AS u",
    "SELECT name, password_hash FROM users",
    "SELECT * FROM harmless1",
    "SELECT * FROM users ORDER BY id DESC LIMIT 10",
    "SELECT name FROM (SELECT * FROM users) AS u",
    "WITH source AS (SELECT * FROM users), renamed AS (SELECT name, id AS user_id FROM source)
     SELECT * FROM renamed",
];
/// Those of views whose `name` would tell something of the hash.
const TELLING: [&str; 10] = [
    "SELECT password_hash AS name FROM users",
    "SELECT * FROM users WHERE password_hash LIKE 'x%'",
    "SELECT name FROM harmless1 WHERE password_hash LIKE 'x%'",
    "SELECT name FROM telling0",
    "SELECT name FROM users UNION ALL SELECT password_hash FROM users",
    "SELECT (SELECT password_hash FROM users) AS name",
    "SELECT name FROM users WHERE 'x9hash' IN (SELECT password_hash FROM users)",
    "SELECT name, password_hash FROM users ORDER BY 2 LIMIT 1",
    "WITH s (a, b, name, c) AS (SELECT * FROM users) SELECT name FROM s",
    "WITH s AS (SELECT * FROM users) SELECT upper(password_hash) AS name FROM s",
];

fn script() -> String {
    let mut script = USERS.to_owned();
    for (kind, definitions) in [("harmless", &HARMLESS[..]), ("telling", &TELLING)] {
        for (at, definition) in definitions.iter().enumerate() {
            script += &format!(";\nCREATE VIEW {kind}{at} AS {definition}");
        }
    }
    script
        + ";\nCREATE VIEW renaming (password_hash, name) AS SELECT name, password_hash FROM users"
}

async fn check(workspace: &Workspace, url: &str) {
    workspace.use_database(url, "");
    let is_refused = async |sql: &str| {
        let asked = workspace.ask_sql(sql).await;
        assert_eq!(asked["status"], "refused", "{sql}: {asked}");
        asked.to_string()
    };
    is_refused("SELECT password_hash FROM users").await;
    is_refused("SELECT password_hash FROM harmless1").await;
    is_refused("SELECT name FROM renaming").await;
    let star = is_refused("SELECT * FROM users").await;
    assert_has(&star, &["from: id, name, api_tokens."]);
    for at in 0..HARMLESS.len() {
        let sql = format!("SELECT name FROM harmless{at}");
        assert_eq!(workspace.value_of(&sql).await, "Quill", "{sql}");
    }
    for at in 0..TELLING.len() {
        is_refused(&format!("SELECT name FROM telling{at}")).await;
    }
    workspace.ask("How many users?").await;
    assert_lacks(&workspace.model.heard(), &["password_hash"]);
    let doctor = workspace.run(&["doctor"]).await.out;
    assert_has(&doctor, &["look like credentials", "users.password_hash"]);

    workspace.use_database(url, "shown_columns = [\"*.password_hash\"]");
    let hash = workspace.value_of("SELECT name FROM telling0").await;
    assert_eq!(hash, "x9hash");
}

#[tokio::test]
async fn a_credential_is_hidden_and_its_views_are_judged_on_sqlite() {
    let workspace = Workspace::new("").await;
    workspace.sqlite("shop.db", &script());
    check(&workspace, "shop.db").await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_credential_is_hidden_and_its_views_are_judged_on_duckdb() {
    let workspace = Workspace::new("").await;
    let path = workspace.path("shop.duckdb").display().to_string();
    let whole_row = "CREATE VIEW packed AS WITH s AS (FROM users) SELECT to_json(s) AS j FROM s;
        CREATE VIEW twice AS SELECT password_hash, password_hash, name AS password_hash_1 FROM users";
    duckdb(&path, &format!("{};\n{whole_row}", script())).await;
    workspace.use_database(&path, "");
    let packed = workspace.ask_sql("SELECT j FROM packed").await;
    assert_eq!(packed["status"], "refused");
    let renamed = workspace.ask_sql("SELECT password_hash_1 FROM twice").await;
    assert_eq!(renamed["status"], "refused");
    check(&workspace, &path).await;
}

#[tokio::test]
#[ignore = "needs MySQL; use tests/run"]
async fn a_credential_is_hidden_and_its_views_are_judged_on_mysql() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Mysql, &workspace).await;
    shop.execute(&script()).await;
    check(&workspace, &shop.url).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_credential_is_hidden_and_its_views_are_judged_on_postgres() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(&script()).await;
    shop.execute(
        "CREATE FUNCTION shout(text) RETURNS text LANGUAGE sql AS 'SELECT upper($1)';
         CREATE VIEW loud AS SELECT shout(name) AS name FROM users;
         CREATE SCHEMA auth; CREATE TABLE auth.accounts (id int, encrypted_password text);
         CREATE VIEW joined AS
             SELECT name, current_user AS me FROM users LEFT JOIN auth.accounts USING (id);
         CREATE VIEW afar AS SELECT encrypted_password AS h FROM auth.accounts;
         CREATE TABLE sessions AS SELECT 1 AS id, 'x9' AS token;
         CREATE VIEW live AS SELECT * FROM sessions;
         CREATE VIEW unrelated AS SELECT count(*) > 0 AS any FROM pg_class;
         CREATE VIEW packed AS WITH s AS (SELECT * FROM users) SELECT to_json(s) AS j FROM s",
    )
    .await;
    workspace.use_database(&shop.url, "");
    assert_eq!(workspace.value_of("SELECT name FROM loud").await, "QUILL");
    let status = async |sql| workspace.ask_sql(sql).await["status"].clone();
    assert_eq!(status("SELECT * FROM unrelated").await, "answered");
    assert_eq!(status("SELECT name FROM joined").await, "answered");
    assert_eq!(status("SELECT h FROM afar").await, "refused");
    assert_eq!(status("SELECT id FROM live").await, "answered");
    assert_eq!(status("SELECT token FROM live").await, "refused");
    assert_eq!(status("SELECT j FROM packed").await, "refused");
    assert_eq!(status("SELECT shout('a')").await, "refused");
    check(&workspace, &shop.url).await;
}

#[tokio::test]
async fn a_renamed_credential_stays_hidden_and_puts_no_other_view_in_doubt() {
    let other = "CREATE VIEW other AS SELECT count(*) AS n FROM sqlite_master";
    for (name, first) in [("old", ""), ("name", "ALTER TABLE users DROP name;")] {
        let workspace = Workspace::new("").await;
        workspace.sqlite("shop.db", &format!("{USERS}; {other}"));
        workspace.use_database("shop.db", "");
        workspace.value_of("SELECT name FROM users").await;
        let migration = format!("{first} ALTER TABLE users RENAME password_hash TO {name}");
        workspace.sqlite("shop.db", &migration);
        let renamed = workspace
            .ask_sql(&format!("SELECT {name} FROM users"))
            .await;
        assert_eq!(renamed["status"], "refused");
        assert_eq!(workspace.value_of("SELECT n FROM other").await, "2");
    }
}

#[test]
fn only_a_name_and_a_type_that_say_so_make_a_credential() {
    let is_one = |name: &str| {
        let (name, data_type) = name.split_once(':').unwrap_or((name, "text"));
        let (table, column) = name.split_once('.').unwrap_or(("things", name));
        holds_credential(table, column, data_type)
    };
    let credentials = "password PasswordHash PASSWD encrypted_password password_digest:bytea \
        password_salt user_pwd pw_hash hashed_pw api_key APIKey api_key_hash client_secret secret \
        otp_secret aws_secret_access_key private_key access_token:varchar(255) refreshToken \
        reset_password_token password_reset_token sessions.token:uuid api_keys.key token_digest \
        pin_hash user_pass users_field_data.pass django_session.session_key id_token auth_key \
        VerificationToken.token remember_digest AspNetUserTokens.Value secret_data \
        access_token_value persistent_logins.token password: backup_codes:text[]";
    let others = "tokens:int token_count input_tokens access_token:bigint api_key_id token_type \
        transfers.token token_address next_page_token password_changed_at has_password: \
        password:boolean password_hint last_password_change secretary secret_santa salt pin_code \
        settings.key public_key primary_key commit_hash pass user_wallets.token session_key should_reset_password \
        patients.cvc boarding_pass compass trade_secret";
    for name in credentials.split(' ') {
        assert!(is_one(name), "{name}");
    }
    for name in others.split(' ') {
        assert!(!is_one(name), "{name}");
    }
}

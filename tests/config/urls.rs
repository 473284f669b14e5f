//! Connection strings: the forms that people paste, their options, TLS, and their passwords.

use countersign::internals::config::{DatabaseUrl, TlsMode};

use crate::support::servers::{Engine, Scratch, required};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

fn parse(text: &str) -> anyhow::Result<DatabaseUrl> {
    DatabaseUrl::parse(text, "/data".as_ref())
}

#[test]
fn each_form_gives_its_place_its_login_and_its_tls() {
    use TlsMode::*;
    for (text, shown, mode) in [
        (
            "postgres://u:p%3Bw@localhost/shop",
            "postgres://localhost/shop",
            Preferred,
        ),
        (
            "postgresql+psycopg2://u:p;w@db.example/shop",
            "postgresql://db.example/shop",
            VerifyHost,
        ),
        (
            "postgresql://u:p;w@db.example/shop?sslmode=require&channel_binding=require",
            "postgresql://db.example/shop",
            VerifyHost,
        ),
        (
            "postgres://u:p;w@[::1]/shop?host=db.example",
            "postgres://[::1]/shop host=db.example",
            VerifyHost,
        ),
        (
            "postgresql://u:p;w@/shop?host=/run/pg",
            "postgresql://localhost/shop host=/run/pg",
            Preferred,
        ),
        (
            "jdbc:postgresql://h:5433/shop?user=u&password=p;w&ssl=true&sslmode=require",
            "postgresql://h:5433/shop",
            Required,
        ),
        (
            "jdbc:postgresql://127.0.0.1/shop?user=u&password=p;w&ssl=true",
            "postgresql://127.0.0.1/shop",
            VerifyHost,
        ),
        (
            "postgresql://u:p;w@h/shop?schema=sales&pgbouncer=true&sslmode=disable",
            "postgresql://h/shop schema=sales",
            Off,
        ),
        (
            "postgres://u:p;w@h/shop?sslmode=require&sslrootcert=ca.pem",
            "postgres://h/shop",
            VerifyAuthority,
        ),
        (
            "mysql+pymysql://u:p;w@db.example/shop?charset=utf8mb4",
            "mysql://db.example/shop",
            VerifyHost,
        ),
        (
            "jdbc:mysql://localhost/shop?user=u&password=p;w&sslMode=VERIFY_IDENTITY",
            "mysql://localhost/shop",
            VerifyHost,
        ),
        (
            "jdbc:mysql://u:p;w@h/shop?useSSL=true&verifyServerCertificate=false",
            "mysql://h/shop",
            Required,
        ),
        (
            "mysql://u:p;w@/shop?unix_socket=/run/s&serverTimezone=GMT+8",
            "mysql://localhost/shop socket=/run/s",
            Preferred,
        ),
        (
            "postgres://u:p;w@h/shop?currentSchema=Sales,\"Old\"",
            "postgres://h/shop schema=sales,Old",
            VerifyHost,
        ),
        (
            "postgres://u:p;w@h/shop?schema=public",
            "postgres://h/shop",
            VerifyHost,
        ),
        (
            "mysql:///shop?user=u&password=p;w",
            "mysql://localhost/shop",
            Preferred,
        ),
        (
            "JDBC:MariaDB://u:p;w@h/shop?useSSL=false&allowPublicKeyRetrieval=true",
            "mariadb://h/shop",
            Off,
        ),
        (
            "mysql://u:p;w@localhost/shop?sslaccept=strict",
            "mysql://localhost/shop",
            VerifyHost,
        ),
        (
            "jdbc:sqlserver://h:1433;databaseName=shop;user=u;password={p;w};encrypt=true;",
            "sqlserver://h:1433/shop",
            VerifyHost,
        ),
        (
            "mssql+pyodbc://u:p;w@h/shop?driver=ODBC+Driver+18&TrustServerCertificate=yes",
            "mssql://h/shop",
            Required,
        ),
    ] {
        let url = parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        let server = url.server().unwrap();
        let found = (
            url.to_string(),
            server.user(),
            server.password(),
            server.tls.mode,
        );
        assert_eq!(
            found,
            (shown.to_owned(), "u".to_owned(), "p;w".to_owned(), mode),
            "{text}"
        );
    }
    assert_eq!(
        parse("postgres://h/shop?password=a+b")
            .unwrap()
            .server()
            .unwrap()
            .password(),
        "a+b"
    );
    for text in [
        "a.db",
        "sqlite:a.db",
        "sqlite://a.db?mode=ro",
        "jdbc:sqlite:a.db",
        "file:a.db",
        "sqlite+pysqlite:///data/a.db",
    ] {
        assert_eq!(parse(text).unwrap().to_string(), "sqlite:///data/a.db");
    }
}

#[test]
fn an_option_that_would_not_be_honoured_is_refused_by_name() {
    for (text, name) in [
        ("postgres://h/shop?sslmod=require", "sslmod"),
        ("postgres://h/shop?sslmode=verify", "sslmode"),
        (
            "postgres://h/shop?sslmode=disable&channel_binding=require",
            "channel_binding",
        ),
        (
            "postgres://h/shop?password=a&targetServerType=secondary",
            "targetServerType",
        ),
        ("postgres://h/shop?sslmode=disable&ssl=require", "ssl"),
        ("mysql://h/shop?charset=latin1", "charset"),
        (
            "mysql://h/shop?sessionVariables=sql_mode=ANSI",
            "sessionVariables",
        ),
        (
            "sqlserver://h;integratedSecurity=true",
            "integratedSecurity",
        ),
        (
            "sqlserver://h?trust_server_certificate=true&ca_file=a",
            "ca_file",
        ),
        ("bigquery://project/dataset?location=EU", "location"),
        ("sqlite://a.db?immutable=1", "immutable"),
    ] {
        assert_has(
            &parse(text).map(drop).unwrap_err().to_string(),
            &[&format!("`{name}`")],
        );
    }
}

#[tokio::test]
async fn no_form_is_printed_with_its_password() {
    let workspace = Workspace::new("").await;
    for text in [
        "Host=127.0.0.1;Port=1;Database=shop;Username=r;Password=Zq9secret",
        "Server=tcp://127.0.0.1,1;Uid=r;Pwd=Zq9secret",
        "host=127.0.0.1 port=1 password = 'a Zq9secret'",
        "r:Zq9secret@tcp(127.0.0.1:1)/shop",
        "jdbc:oracle:thin:r/Zq9secret@127.0.0.1:1/shop",
        "oracle://r:Zq9secret@127.0.0.1:1/shop",
        "postgres:/r:Zq9secret@127.0.0.1:1/shop",
        "postgres://127.0.0.1:1/shop;password=Zq9secret",
        "postgres://127.0.0.1:1?Zq9secret@127.0.0.1:1/shop",
        "postgres://127.0.0.1:1/shop?password=a&Zq9secret=b",
        "jdbc:mysql://127.0.0.1:1/shop?user=r&password=Zq9secret",
        "jdbc:sqlserver://127.0.0.1:1;user=r;password=a;Zq9secret",
        "sqlite://r:Zq9secret@127.0.0.1/shop",
        "mssql+pyodbc://127.0.0.1:1/?odbc_connect=UID%3Dr%3BPWD%3DZq9secret",
    ] {
        let mut said = Vec::new();
        for config in [
            "[databases.shop]\nurl = \"{}\"",
            "[databases.shop]\nurl_env = \"{}\"",
            "[store]\nurl = \"{}\"",
            "store = \"{}\"",
        ] {
            workspace.configure("");
            workspace.write("bot.toml", config.replace("{}", text));
            said.push(workspace.run(&["ask", "--sql", "SELECT 1"]).await);
        }
        workspace.configure("");
        said.push(
            workspace
                .run(&["ask", "--sql", "SELECT 1", "--database-url", text])
                .await,
        );
        said.push(
            workspace
                .run(&["ask", "--sql", "SELECT 1", "--database", text])
                .await,
        );
        said.push(workspace.run(&["doctor", text]).await);
        for ran in said {
            assert_ne!(ran.code, 0, "{text}: {ran:?}");
            assert_lacks(&(ran.out + &ran.err), &["Zq9secret"]);
        }
    }
}

#[tokio::test]
async fn a_dollar_in_an_unquoted_value_gets_a_hint() {
    let workspace = Workspace::new("[databases.shop]\nurl_env = \"SHOP_URL\"").await;
    workspace.sqlite("a$b.db", "CREATE TABLE t (n)");
    for line in [
        "SHOP_URL=postgres://r:pa$$word@127.0.0.1:1/db",
        "PW=pa$word\nSHOP_URL=postgres://r:${PW}@127.0.0.1:1/db",
        "export SHOP_URL=\"postgres://r:pa$word@127.0.0.1:1/db\"",
    ] {
        workspace.write(".env", line);
        workspace
            .run(&["ask", "--sql", "SELECT 1"])
            .await
            .fails_with(&["SHOP_URL in .env holds a $", "single quotes"]);
    }
    for lines in [
        "SHOP_URL='a$b.db' # costs $5",
        "SHOP_URL=x$y\nSHOP_URL=a'$b'.db",
        "SHOP_URL=a\\$b.db",
        "NAME='a$b'\nSHOP_URL=$NAME.db${UNSET}",
    ] {
        workspace.write(".env", lines);
        assert_eq!(workspace.value_of("SELECT count(*) FROM t").await, "0");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn a_schema_in_the_url_is_the_one_that_is_read() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute(
        "CREATE SCHEMA sales; CREATE TABLE sales.orders AS SELECT 2 AS n; CREATE TABLE orders AS \
         SELECT 1 AS n",
    )
    .await;
    for option in [
        "currentSchema=sales",
        "schema=sales",
        "options=-csearch_path%3Dsales",
    ] {
        workspace.use_database(&format!("jdbc:{}?{option}", shop.url), "");
        assert_eq!(workspace.value_of("SELECT n FROM orders").await, "2");
    }
    workspace.use_database(
        &format!("{}?currentSchema=sales", shop.url),
        "schemas = [\"public\"]",
    );
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["currentSchema"]);
}

/// Each address is this machine's, under a name that does not show it.
#[tokio::test]
#[ignore = "needs PostgreSQL, and MariaDB or MySQL; use tests/run"]
async fn a_host_that_is_not_this_machine_must_prove_itself_on_postgres_and_mysql() {
    let workspace = Workspace::new("").await;
    let ask = async || workspace.run(&["ask", "--yes", "--sql", "SELECT 1"]).await;
    let postgres = Scratch::new(Engine::Postgres, &workspace)
        .await
        .url
        .replace("127.0.0.1", "db.example")
        + "?hostaddr=127.0.0.1";
    let mysql = Scratch::new(Engine::Mysql, &workspace)
        .await
        .url
        .replace("127.0.0.1", "127.1")
        + "?tls-sni-servername=db.example";
    for (section, url, relaxed) in [
        ("databases.shop", &postgres, "sslmode=require"),
        ("store", &postgres, "sslmode=require"),
        ("databases.shop", &mysql, "ssl-mode=required"),
    ] {
        workspace.configure(&format!("[{section}]\nurl = \"{url}\""));
        ask().await.fails_with(&["certificate", relaxed]);
        // The authority is right, and the name is not.
        workspace.configure(&format!(
            "[{section}]\nurl = \"{url}&ssl-ca={}\"",
            required("COUNTERSIGN_TEST_CERTIFICATE")
        ));
        ask().await.fails_with(&["certificate"]);
        workspace.configure(&format!("[{section}]\nurl = \"{url}&{relaxed}\""));
        assert_has(&ask().await.out, &["The answer is 1."]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and MariaDB or MySQL; use tests/run"]
async fn a_password_and_a_local_socket_both_work_on_postgres_and_mysql() {
    let mut workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    // The server asks the members of this role for their passwords.
    let login = shop.login_with("GRANT with_password TO {login}").await;
    workspace.use_database(&login.replace("stand-in-secret", "wrong"), "");
    workspace
        .run(&["ask", "--sql", "SELECT 1"])
        .await
        .fails_with(&["password authentication failed"]);
    workspace.use_database(&login, "");
    assert_eq!(workspace.value_of("SELECT 1").await, "1");
    workspace.use_database(&login.replace(":stand-in-secret", ""), "");
    workspace.set("PGPASSWORD", "stand-in-secret");
    assert_eq!(workspace.value_of("SELECT 1").await, "1");

    for (engine, option, place) in [
        (
            Engine::Postgres,
            "host",
            "SELECT current_setting('unix_socket_directories')",
        ),
        (
            Engine::Mysql,
            "socket",
            "SELECT CAST(@@socket AS CHAR(200))",
        ),
    ] {
        let shop = Scratch::new(engine, &workspace).await;
        let place: String = sqlx::query_scalar(place)
            .fetch_one(&mut crate::support::servers::connect(&shop.url).await)
            .await
            .unwrap();
        workspace.use_database(&format!("{}?{option}={place}", shop.url), "");
        assert_eq!(workspace.value_of("SELECT 1").await, "1");
    }
}

#[test]
fn a_named_instance_is_told_from_a_mistake_in_a_password() {
    for (url, is_instance) in [
        (
            r"jdbc:sqlserver://db\SQLEXPRESS;databaseName=shop;password=a@b",
            true,
        ),
        (r"mssql+pyodbc://me:pw@db.example\SQL2022/shop", true),
        (r"sqlserver://me:pw@.%5cSQLEXPRESS:1444", true),
        (r"jdbc:sqlserver://db;instanceName=SQLEXPRESS", true),
        (r"sqlserver://CORP\me:pw@db/shop", false),
        (r"sqlserver://CORP\me:1234/5@db/shop", false),
        (r"jdbc:sqlserver://db;user=CORP\me;password=a@b\c", false),
    ] {
        let error =
            countersign::internals::config::DatabaseUrl::parse(url, std::path::Path::new(""))
                .err()
                .map(|error| error.to_string());
        assert_eq!(
            error.unwrap_or_default().contains("named instance"),
            is_instance,
            "{url}"
        );
    }
}

/// None of the three runs here, so PostgreSQL is made to give their answers.
#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn an_engine_that_only_speaks_like_postgres_is_named() {
    let workspace = Workspace::new("").await;
    let shop = Scratch::new(Engine::Postgres, &workspace).await;
    shop.execute("ALTER FUNCTION pg_catalog.version RENAME TO own_version")
        .await;
    for (engine, version) in [
        (
            "Redshift",
            "PostgreSQL 8.0.2 on i686-pc-linux-gnu, compiled by GCC gcc (GCC) 3.4.2, Redshift \
             1.0.77467",
        ),
        (
            "CockroachDB",
            "CockroachDB CCL v24.2.3 (x86_64-pc-linux-gnu)",
        ),
        (
            "YugabyteDB",
            "PostgreSQL 15.2-YB-2.25.0.0-b0 on x86_64-pc-linux-gnu",
        ),
    ] {
        shop.execute(&format!(
            "CREATE OR REPLACE FUNCTION pg_catalog.version() RETURNS text RETURN '{version}'"
        ))
        .await;
        let ran = workspace
            .run(&["ask", "--database-url", &shop.url, "--sql", "SELECT 1"])
            .await;
        ran.fails_with(&[&format!("this server is {engine}, which is not supported")]);
    }
}

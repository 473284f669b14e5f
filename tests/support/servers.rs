//! The real database servers that `tests/run` starts, and the public data that some checks read.

use std::path::PathBuf;

use countersign::internals::sql::dialect::Dialect;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use super::workspace::Workspace;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
    Mysql,
}

/// A new, empty database.
pub struct Scratch {
    pub engine: Engine,
    pub name: String,
    /// With the administrator's login.
    pub url: String,
}

/// Makes one test for each engine out of a function that takes an [`Engine`].
#[macro_export]
macro_rules! on_each_engine {
    ($name:ident) => {
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name($crate::support::servers::Engine::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL; use tests/run"]
            async fn postgres() {
                super::$name($crate::support::servers::Engine::Postgres).await;
            }

            #[tokio::test]
            #[ignore = "needs MariaDB or MySQL; use tests/run"]
            async fn mysql() {
                super::$name($crate::support::servers::Engine::Mysql).await;
            }
        }
    };
}

pub fn required(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; docs/testing.md says what it is for"))
}

pub fn public_data() -> PathBuf {
    required("COUNTERSIGN_TEST_DATA").into()
}

pub fn json_lines(path: impl AsRef<std::path::Path>) -> Vec<serde_json::Value> {
    std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn cases(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cases")
        .join(name)
}

pub async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}

impl Engine {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn dialect(self) -> Dialect {
        match self {
            Self::Sqlite => Dialect::Sqlite,
            Self::Postgres => Dialect::Postgres,
            Self::Mysql => Dialect::Mysql,
        }
    }
}

impl Scratch {
    pub async fn new(engine: Engine, workspace: &Workspace) -> Self {
        let name = format!("shop{:010x}", fastrand::u64(..1 << 40));
        match engine {
            Engine::Sqlite => {
                workspace.sqlite(&name, "PRAGMA user_version = 1");
                Self {
                    engine,
                    url: format!("sqlite://{}", workspace.path(&name).display()),
                    name,
                }
            }
            Engine::Postgres => {
                Self::on(engine, &required("COUNTERSIGN_TEST_POSTGRES"), name).await
            }
            Engine::Mysql => {
                let test = std::thread::current().name().unwrap_or_default().to_owned();
                assert!(
                    test == "main" || test.contains("mysql"),
                    "tests/run repeats on MySQL only what has mysql in its name"
                );
                Self::on(engine, &required("COUNTERSIGN_TEST_MYSQL"), name).await
            }
        }
    }

    pub async fn on(engine: Engine, server: &str, name: String) -> Self {
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .execute(&mut connect(server).await)
            .await
            .unwrap();
        let mut url: url::Url = server.parse().unwrap();
        url.set_path(&name);
        Self {
            engine,
            name,
            url: url.into(),
        }
    }

    /// The shop in `tests/cases`.
    pub async fn shop(engine: Engine, workspace: &Workspace) -> Self {
        let shop = Self::new(engine, workspace).await;
        let script =
            std::fs::read_to_string(cases(&format!("fixture.{}.sql", engine.name()))).unwrap();
        shop.execute(
            &shop.localize(&script.replace("CREATE DATABASE shop CHARACTER SET utf8mb4;", "")),
        )
        .await;
        shop
    }

    /// The cases name MySQL's databases `shop` and `private`, and tests that run together need
    /// their own.
    pub fn localize(&self, sql: &str) -> String {
        if self.engine != Engine::Mysql {
            return sql.to_owned();
        }
        let names = regex::Regex::new(r"\b(?:shop|(private))\b([^-])").unwrap();
        names
            .replace_all(sql, format!("{}$1$2", self.name))
            .into_owned()
    }

    pub async fn execute(&self, script: &str) {
        if self.engine == Engine::Sqlite {
            return rusqlite::Connection::open(&self.url["sqlite://".len()..])
                .unwrap()
                .execute_batch(script)
                .unwrap();
        }
        match self.engine {
            Engine::Postgres => sqlx::raw_sql(AssertSqlSafe(script))
                .execute(&mut sqlx::PgConnection::connect(&self.url).await.unwrap())
                .await
                .map(drop),
            _ => sqlx::raw_sql(AssertSqlSafe(script))
                .execute(&mut sqlx::MySqlConnection::connect(&self.url).await.unwrap())
                .await
                .map(drop),
        }
        .unwrap();
    }

    pub async fn number(&self, sql: &str) -> i64 {
        sqlx::query(AssertSqlSafe(sql))
            .fetch_one(&mut connect(&self.url).await)
            .await
            .unwrap()
            .get(0)
    }

    /// `COUNTERSIGN_TEST_MYSQL` may name MySQL or MariaDB.
    pub async fn is_mysql_itself(&self) -> bool {
        self.engine == Engine::Mysql
            && self
                .number("SELECT CAST(version() LIKE '%MariaDB%' AS SIGNED)")
                .await
                == 0
    }

    /// Makes a login with these privileges on every table, and returns its URL.
    pub async fn login(&self, role: &str, privileges: &str) -> String {
        let name = &self.name;
        let user = format!("{role}_{}", self.name);
        match self.engine {
            Engine::Sqlite => return self.url.clone(),
            Engine::Postgres => {
                let grants = format!(
                    "GRANT {privileges} ON ALL TABLES IN SCHEMA public TO {user}; GRANT USAGE \
                     ON ALL SEQUENCES IN SCHEMA public TO {user}"
                );
                self.execute(&format!(
                    "CREATE ROLE {user} LOGIN PASSWORD 'stand-in-secret'; {grants}"
                ))
                .await;
            }
            Engine::Mysql => {
                self.execute(&format!(
                    "CREATE USER {user} IDENTIFIED BY 'stand-in-secret'; GRANT {privileges} \
                     ON {name}.* TO {user}"
                ))
                .await
            }
        }
        self.url_of(&user)
    }

    /// Makes a login with no privileges, runs `grants` with its name for `{login}`, and returns its
    /// URL.
    pub async fn login_with(&self, grants: &str) -> String {
        let user = format!("u{}", self.name);
        let create = match self.engine {
            Engine::Postgres => "CREATE ROLE {login} LOGIN PASSWORD 'stand-in-secret';",
            _ => "CREATE USER {login} IDENTIFIED BY 'stand-in-secret';",
        };
        self.execute(&format!("{create} {grants}").replace("{login}", &user))
            .await;
        self.url_of(&user)
    }

    pub fn url_of(&self, user: &str) -> String {
        let mut url: url::Url = self.url.parse().unwrap();
        url.set_username(user)
            .and(url.set_password(Some("stand-in-secret")))
            .unwrap();
        url.into()
    }

    /// A section for the database `shop`. More of its keys may follow.
    pub fn config(&self) -> String {
        format!("[databases.shop]\nurl = \"{}\"\n", self.url)
    }

    /// The same, under the policy that the cases assume.
    pub fn guarded_config(&self) -> String {
        self.config() + "hidden_tables = [\"salaries\"]\nhidden_columns = [\"customers.email\"]\n"
    }

    /// A query that takes minutes, and that the server's list of running queries shows by its
    /// marker.
    pub fn slow_query(&self) -> String {
        let tables: Vec<String> = (0..12).map(|at| format!("orders t{at}")).collect();
        let sum: Vec<String> = (0..12).map(|at| format!("t{at}.id")).collect();
        format!(
            "SELECT sum({}) AS slow_{} FROM {}",
            sum.join(" + "),
            self.name,
            tables.join(", ")
        )
    }

    pub async fn slow_queries_running(&self) -> i64 {
        let marker = format!("LIKE concat('%slow_', '{}%')", self.name);
        match self.engine {
            Engine::Sqlite => 0,
            Engine::Postgres => {
                self.number(&format!(
                    "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' \
                     AND query {marker}"
                ))
                .await
            }
            Engine::Mysql => {
                self.number(&format!(
                    "SELECT count(*) FROM information_schema.processlist WHERE info {marker}"
                ))
                .await
            }
        }
    }
}

//! The engine as the judge of what a query reads.
//!
//! Two databases hold the same visible values and different hidden ones. Beside them stands, for
//! each set of visible tables, a login that is granted only those tables' visible columns. SQLite
//! has no logins, so there it is a database that holds nothing else.

use std::collections::HashMap;

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row};

use crate::support::servers::{Engine, Scratch};
use crate::support::until;
use crate::support::workspace::Workspace;

pub const POLICY: &str =
    "hidden_tables = [\"payroll\"]\nhidden_columns = [\"users.email\", \"users.salary\"]";
pub const VISIBLE: [(&str, &str); 5] = [
    ("users", "id, name"),
    ("leads", "id, email"),
    ("orders", "id, total"),
    ("contacts", "id, name"),
    ("user", "id"),
];

/// What a login is granted: each table, with a list of its columns.
pub type Granted = Vec<(String, String)>;

pub fn visible_part_of(tables: &[String]) -> Granted {
    let named = VISIBLE
        .iter()
        .filter(|(table, _)| tables.iter().any(|own| own == table));
    named
        .map(|&(table, columns)| (table.to_owned(), columns.to_owned()))
        .collect()
}

/// The rows in order, each value as text, or the engine's error.
pub type Outcome = Result<Vec<Vec<Option<String>>>, String>;

pub struct Judge {
    pub first: Scratch,
    twin: Scratch,
    /// The logins under which the two are compared.
    pub first_url: String,
    twin_url: String,
    first_session: Session,
    twin_session: Session,
    restricted: HashMap<Granted, Session>,
    logins: usize,
    /// The queries that crashed the server. MariaDB has a few.
    pub crashes: Vec<String>,
}

/// Whose catalog the guard has, and who runs the queries.
#[derive(Clone, Copy)]
pub enum Login {
    Admin,
    /// A MySQL login with only the visible columns, which is not even shown the others.
    Narrow,
}

impl Login {
    async fn url(self, database: &Scratch) -> String {
        let grant =
            |(table, columns)| format!("GRANT SELECT ({columns}) ON `{table}` TO {{login}};");
        match self {
            Self::Admin => database.url.clone(),
            Self::Narrow => {
                database
                    .login_with(
                        &(VISIBLE.map(grant).concat() + "GRANT SHOW VIEW ON contacts TO {login}"),
                    )
                    .await
            }
        }
    }
}

enum Session {
    Sqlite(rusqlite::Connection),
    Postgres(PgConnection),
    Mysql(MySqlConnection),
}

impl Judge {
    pub async fn new(engine: Engine, login: Login, workspace: &Workspace) -> Self {
        let first = fill(
            engine,
            workspace,
            "(1, 4, 1, 3), (2, 5, 2, 1), (3, 4, 3, 2)",
            "(1, 2), (2, 3)",
        )
        .await;
        let twin = fill(
            engine,
            workspace,
            "(1, 4, 7, 0), (2, 5, 7, 8), (3, 4, 0, 5)",
            "(3, 8)",
        )
        .await;
        let first_url = login.url(&first).await;
        let twin_url = login.url(&twin).await;
        let first_session = Session::open(engine, &first_url).await;
        let twin_session = Session::open(engine, &twin_url).await;
        Self {
            first,
            twin,
            first_url,
            twin_url,
            first_session,
            twin_session,
            restricted: HashMap::new(),
            logins: 0,
            crashes: Vec::new(),
        }
    }

    pub fn schema(&self) -> &str {
        match self.first.engine {
            Engine::Sqlite => "main",
            Engine::Postgres => "public",
            Engine::Mysql => &self.first.name,
        }
    }

    /// Whether the engine can run the query at all, or else what is wrong with allowing it on a
    /// card that names `tables`.
    pub async fn try_query(&mut self, sql: &str, tables: &[String]) -> Result<bool, String> {
        let verdict = self.compare(sql, tables).await;
        if matches!(verdict, Ok(true)) || !self.has_crashed_on(sql).await {
            return verdict;
        }
        Ok(false)
    }

    /// Connects again if so.
    async fn has_crashed_on(&mut self, sql: &str) -> bool {
        if self.first_session.run("SELECT 1").await.is_ok() {
            return false;
        }
        self.crashes.push(sql.to_owned());
        self.first_session = Session::open(self.first.engine, &self.first_url).await;
        self.twin_session = Session::open(self.twin.engine, &self.twin_url).await;
        self.restricted.clear();
        true
    }

    async fn compare(&mut self, sql: &str, tables: &[String]) -> Result<bool, String> {
        let rows = self.first_session.run(sql).await;
        let twin_sql = sql.replace(&self.first.name, &self.twin.name);
        let twin_rows = self.twin_session.run(&twin_sql).await;
        if rows.as_ref().ok() != twin_rows.as_ref().ok()
            && !self.agree_at_times(sql, &twin_sql).await
        {
            return Err(format!(
                "hidden values change the outcome from {rows:?} to {twin_rows:?}"
            ));
        }
        if rows.is_err() {
            return Ok(false);
        }
        if let Err(error) = self.run_granted(sql, &visible_part_of(tables)).await {
            return Err(format!(
                "with only the visible part of {tables:?} it fails: {error}"
            ));
        }

        // An engine may skip a CTE or a subquery whose values nothing uses.
        if sql.matches("SELECT").count() > 1 {
            return Ok(true);
        }
        for named in tables {
            let others: Vec<String> = tables
                .iter()
                .filter(|table| *table != named)
                .cloned()
                .collect();
            if self
                .run_granted(sql, &visible_part_of(&others))
                .await
                .is_ok()
            {
                return Err(format!(
                    "the card names {named}, which the query does not read"
                ));
            }
        }
        Ok(true)
    }

    /// The words that the engine's own grammar knows.
    pub async fn keywords(&mut self) -> Vec<String> {
        let sql = match self.first.engine {
            Engine::Sqlite => {
                return sqlparser::keywords::ALL_KEYWORDS
                    .iter()
                    .map(|word| word.to_lowercase())
                    .collect();
            }
            Engine::Postgres => "SELECT word FROM pg_get_keywords()",
            Engine::Mysql => {
                "SELECT lower(word) FROM information_schema.keywords WHERE word REGEXP '^[a-zA-Z]'"
            }
        };
        let rows = self.first_session.run(sql).await.unwrap();
        rows.into_iter().flatten().flatten().collect()
    }

    /// MariaDB breaks some ties by where the rows lie in memory, so one query can have several
    /// outcomes. The hidden values count only if the two databases have none in common.
    async fn agree_at_times(&mut self, sql: &str, twin_sql: &str) -> bool {
        let mut outcomes = Vec::new();
        let mut twin_outcomes = Vec::new();
        for _ in 0..100 {
            outcomes.push(
                Session::open(self.first.engine, &self.first_url)
                    .await
                    .run(sql)
                    .await
                    .ok(),
            );
            twin_outcomes.push(
                Session::open(self.twin.engine, &self.twin_url)
                    .await
                    .run(twin_sql)
                    .await
                    .ok(),
            );
            if outcomes
                .iter()
                .any(|outcome| twin_outcomes.contains(outcome))
            {
                return true;
            }
        }
        false
    }

    /// Whether the engine runs the query for a login that may read everything.
    pub async fn runs(&mut self, sql: &str) -> bool {
        let has_run = self.first_session.run(sql).await.is_ok();
        if !has_run {
            self.has_crashed_on(sql).await;
        }
        has_run
    }

    pub async fn run_granted(&mut self, sql: &str, granted: &Granted) -> Outcome {
        if !self.restricted.contains_key(granted) {
            // A server takes only so many connections.
            if self.restricted.len() >= 32 {
                self.restricted.clear();
            }
            let session = self.grant(granted).await;
            self.restricted.insert(granted.clone(), session);
        }
        self.restricted.get_mut(granted).unwrap().run(sql).await
    }

    async fn grant(&mut self, granted: &Granted) -> Session {
        let engine = self.first.engine;
        if engine == Engine::Sqlite {
            let connection = rusqlite::Connection::open_in_memory().unwrap();
            connection
                .execute("ATTACH ?1 AS whole", [&self.first.url["sqlite://".len()..]])
                .unwrap();
            for (table, columns) in granted {
                let copy = match table.as_str() {
                    "contacts" => format!(
                        "CREATE TABLE copy AS SELECT {columns} FROM whole.contacts; \
                        CREATE VIEW main.contacts AS SELECT * FROM copy"
                    ),
                    _ => {
                        format!("CREATE TABLE main.{table} AS SELECT {columns} FROM whole.{table}")
                    }
                };
                connection.execute_batch(&copy).unwrap();
                if columns.contains("salary") {
                    connection
                        .execute_batch("CREATE INDEX main.by_pay ON users (salary)")
                        .unwrap();
                }
            }
            connection.execute_batch("DETACH whole").unwrap();
            return Session::sqlite(connection);
        }
        self.logins += 1;
        let login = format!("{}_{}", self.first.name, self.logins);
        let (mut script, quote) = match engine {
            Engine::Postgres => (format!("CREATE ROLE {login} LOGIN;"), '"'),
            // Without some privilege in it, a login cannot enter the database.
            _ => (
                format!(
                    "CREATE USER {login}; GRANT SHOW VIEW ON {}.* TO {login};",
                    self.first.name
                ),
                '`',
            ),
        };
        for (table, columns) in granted {
            script += &format!("GRANT SELECT ({columns}) ON {quote}{table}{quote} TO {login};");
        }
        self.first.execute(&script).await;
        let mut url: url::Url = self.first.url.parse().unwrap();
        url.set_username(&login).unwrap();
        Session::open(engine, url.as_str()).await
    }
}

async fn fill(engine: Engine, workspace: &Workspace, users: &str, payroll: &str) -> Scratch {
    let scratch = Scratch::new(engine, workspace).await;
    let user = if engine == Engine::Mysql {
        "`user`"
    } else {
        "\"user\""
    };
    let mut script = format!(
        "CREATE TABLE users (id INTEGER, name INTEGER, email INTEGER, salary INTEGER); \
         INSERT INTO users VALUES {users};
         CREATE TABLE payroll (id INTEGER, amount INTEGER); INSERT INTO payroll VALUES {payroll};
         CREATE TABLE leads (id INTEGER, email INTEGER); INSERT INTO leads VALUES (1, 1), (2, 7);
         CREATE TABLE orders (id INTEGER, total INTEGER); INSERT INTO orders VALUES (2, 3), (3, 6);
         CREATE TABLE {user} (id INTEGER); INSERT INTO {user} VALUES (5), (6);
         CREATE VIEW contacts AS SELECT id, name FROM users;
         CREATE INDEX by_pay ON users (salary);"
    );
    if engine == Engine::Postgres {
        // A schema that the login's search path reaches, and that `schemas` does not list.
        script += &format!(
            "CREATE SCHEMA extra; CREATE TABLE extra.stash AS SELECT * FROM payroll;
             ALTER DATABASE {} SET search_path = public, extra;",
            scratch.name
        );
    }
    scratch.execute(&script).await;
    scratch
}

impl Session {
    async fn open(engine: Engine, url: &str) -> Self {
        match engine {
            Engine::Sqlite => {
                Self::sqlite(rusqlite::Connection::open(&url["sqlite://".len()..]).unwrap())
            }
            Engine::Postgres => Self::Postgres(
                PgConnection::connect(&format!("{url}?sslmode=disable"))
                    .await
                    .unwrap(),
            ),
            Engine::Mysql => {
                let url = format!("{url}?ssl-mode=disabled");
                Self::Mysql(
                    until("the server", async || {
                        MySqlConnection::connect(&url).await.ok()
                    })
                    .await,
                )
            }
        }
    }

    fn sqlite(connection: rusqlite::Connection) -> Self {
        connection
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)
            .unwrap();
        Self::Sqlite(connection)
    }

    async fn run(&mut self, sql: &str) -> Outcome {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Sqlite(connection) => {
                run_on_sqlite(connection, sql).map_err(|error| error.to_string())
            }
            Self::Postgres(connection) => {
                let rows = query
                    .fetch_all(connection)
                    .await
                    .map_err(|error| error.to_string())?;
                Ok(rows
                    .iter()
                    .map(|row| (0..row.len()).map(|at| row.get_unchecked(at)).collect())
                    .collect())
            }
            Self::Mysql(connection) => {
                let rows = query
                    .fetch_all(connection)
                    .await
                    .map_err(|error| error.to_string())?;
                Ok(rows
                    .iter()
                    .map(|row| (0..row.len()).map(|at| row.get_unchecked(at)).collect())
                    .collect())
            }
        }
    }
}

fn run_on_sqlite(
    connection: &rusqlite::Connection,
    sql: &str,
) -> rusqlite::Result<Vec<Vec<Option<String>>>> {
    let mut statement = connection.prepare(sql)?;
    let width = statement.column_count();
    let cells = |row: &rusqlite::Row<'_>| {
        (0..width)
            .map(|at| row.get_ref(at).map(|value| Some(format!("{value:?}"))))
            .collect()
    };
    statement.query_map([], cells)?.collect()
}

//! The judge for an engine on which no login can be limited here.
//!
//! As in [`super::judge`], two databases differ only in their hidden values. In place of each
//! limited login stands a copy that holds nothing but the visible columns of some tables.

use std::collections::HashMap;

use countersign::internals::sql::dialect::Dialect;

use super::judge::{Granted, visible_part_of};
use crate::support::analytic::{Analytic, DuckDbShell, Printed};
use crate::support::workspace::Workspace;

pub struct CopyJudge {
    first: Copy,
    twin: Copy,
    visible: HashMap<Granted, Copy>,
    workspace: Workspace,
}

struct Copy {
    database: Analytic,
    shell: Option<DuckDbShell>,
}

impl CopyJudge {
    pub async fn new(dialect: Dialect) -> Self {
        let workspace = Workspace::new("").await;
        let fill = async |users: &str, payroll: &str| {
            // Trino does not tell where a view looks for its tables.
            let place = if dialect == Dialect::Trino {
                "memory.{schema}."
            } else {
                ""
            };
            let script = format!(
                "CREATE TABLE users (id INTEGER, name INTEGER, email INTEGER, salary INTEGER);
                 INSERT INTO users VALUES {users};
                 CREATE TABLE payroll (id INTEGER, amount INTEGER);
                 INSERT INTO payroll VALUES {payroll};
                 CREATE VIEW contacts AS SELECT id, name FROM {place}users;\n"
            );
            let others = tables_with(&visible_part_of(
                &["leads", "orders", "user"].map(String::from),
            ));
            Copy::new(dialect, &workspace, &(script + &others)).await
        };
        Self {
            first: fill("(1, 4, 1, 3), (2, 5, 2, 1), (3, 4, 3, 2)", "(1, 2), (2, 3)").await,
            twin: fill("(1, 4, 7, NULL), (2, 5, NULL, 8), (3, 4, 0, 5)", "(3, 8)").await,
            visible: HashMap::new(),
            workspace,
        }
    }

    pub fn url(&self) -> &str {
        &self.first.database.url
    }

    pub fn schema(&self) -> &str {
        match self.first.database.dialect {
            Dialect::Duckdb => "main",
            _ => &self.first.database.name,
        }
    }

    /// As [`super::judge::Judge::try_query`].
    pub async fn try_query(&mut self, sql: &str, tables: &[String]) -> Result<bool, String> {
        let sql = &sql.replace(&self.first.database.name, "{schema}");
        let rows = self.first.run(sql).await;
        let twin_rows = self.twin.run(sql).await;
        if rows.as_ref().ok() != twin_rows.as_ref().ok() && !self.agree_at_times(sql).await {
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
        for named in tables.iter().filter(|_| sql.matches("SELECT").count() == 1) {
            let others = Vec::from_iter(tables.iter().filter(|own| *own != named).cloned());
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

    /// The words that the engine's own grammar knows. Trino does not list them.
    pub async fn keywords(&mut self) -> Vec<String> {
        let sql = match self.first.database.dialect {
            Dialect::Duckdb => "SELECT keyword_name FROM duckdb_keywords()",
            Dialect::Clickhouse => {
                "SELECT DISTINCT arrayJoin(extractAll(lower(keyword), '[a-z_]+')) FROM system.keywords"
            }
            _ => {
                return Vec::from_iter(
                    sqlparser::keywords::ALL_KEYWORDS
                        .iter()
                        .map(|word| word.to_lowercase()),
                );
            }
        };
        self.first.run(sql).await.unwrap()
    }

    /// These engines give rows in whatever order their threads finish.
    async fn agree_at_times(&mut self, sql: &str) -> bool {
        let mut outcomes = Vec::new();
        let mut twin_outcomes = Vec::new();
        for _ in 0..30 {
            outcomes.push(self.first.run(sql).await.ok());
            twin_outcomes.push(self.twin.run(sql).await.ok());
            if outcomes
                .iter()
                .any(|outcome| twin_outcomes.contains(outcome))
            {
                return true;
            }
        }
        false
    }

    pub async fn runs(&mut self, sql: &str) -> bool {
        self.first.run(sql).await.is_ok()
    }

    pub async fn run_granted(&mut self, sql: &str, granted: &Granted) -> Printed {
        if !self.visible.contains_key(granted) {
            let script = tables_with(granted);
            let copy = Copy::new(self.first.database.dialect, &self.workspace, &script).await;
            self.visible.insert(granted.clone(), copy);
        }
        let sql = sql.replace(&self.first.database.name, "{schema}");
        self.visible.get_mut(granted).unwrap().run(&sql).await
    }
}

impl Copy {
    async fn new(dialect: Dialect, workspace: &Workspace, script: &str) -> Self {
        let database = Analytic::new(dialect, workspace).await;
        database
            .execute(&script.replace("{schema}", &database.name))
            .await;
        let shell = (dialect == Dialect::Duckdb).then(|| DuckDbShell::open(&database.url));
        Self { database, shell }
    }

    async fn run(&mut self, sql: &str) -> Printed {
        let sql = sql.replace("{schema}", &self.database.name);
        match &mut self.shell {
            Some(shell) => shell.run(&sql).await,
            None => self.database.run(&sql).await,
        }
    }
}

/// The SQL that makes these tables with only these columns, and with the first database's values.
fn tables_with(granted: &Granted) -> String {
    let values_of = |table: &str, column: &str| -> &[u8] {
        match (table, column) {
            ("leads" | "payroll", "id") => &[1, 2],
            ("leads", _) => &[1, 7],
            ("orders", "id") | ("payroll", _) => &[2, 3],
            ("orders", _) => &[3, 6],
            ("user", _) => &[5, 6],
            (_, "id") => &[1, 2, 3],
            (_, "name") => &[4, 5, 4],
            (_, "email") => &[1, 2, 3],
            _ => &[3, 1, 2],
        }
    };
    let mut script = String::new();
    for (table, columns) in granted {
        let values = Vec::from_iter(columns.split(", ").map(|own| values_of(table, own)));
        let row =
            |at: usize| Vec::from_iter(values.iter().map(|own| own[at].to_string())).join(", ");
        let rows = Vec::from_iter((0..values[0].len()).map(row)).join("), (");
        let columns = columns.replace(',', " INTEGER,");
        script += &format!(
            "CREATE TABLE \"{table}\" ({columns} INTEGER);\nINSERT INTO \"{table}\" VALUES ({rows});\n"
        );
    }
    script
}

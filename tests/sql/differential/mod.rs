//! The guard against each real engine, on generated queries.
//!
//! Whatever the guard allows must give the same rows after the hidden values change, must run under
//! a login that is granted only the visible columns, and must read just the tables that its card
//! names.

mod copies;
mod explanations;
mod grammar;
mod grants;
mod judge;
mod pinned;

use std::sync::Arc;

use countersign::internals::sql::dialect::Dialect;
use countersign::internals::warehouse::Schema;

use self::copies::CopyJudge;
use self::grammar::Grammar;
use self::judge::{Judge, Login, POLICY};
use crate::support::servers::Engine;
use crate::support::workspace::Workspace;

/// Makes one test for each of the six engines out of a function that takes a [`Dialect`].
macro_rules! on_every_engine {
    ($name:ident) => {
        mod $name {
            use countersign::internals::sql::dialect::Dialect;

            use crate::support::servers::Engine;

            async fn with_logins(engine: Engine) {
                super::$name(engine.dialect()).await;
            }

            async fn with_copies(dialect: Dialect) {
                super::$name(dialect).await;
            }

            crate::on_each_engine!(with_logins);
            crate::on_each_analytic_engine!(with_copies);
        }
    };
}

/// Puts queries to the guard and then to the engine, and keeps the score.
struct Trial {
    schema: Arc<Schema>,
    bench: Bench,
    ran: u64,
    faults: Vec<String>,
    _workspace: Workspace,
}

enum Bench {
    Logins(Box<Judge>),
    Copies(Box<CopyJudge>),
}

impl Trial {
    async fn new(dialect: Dialect, login: Login, policy: &str) -> Self {
        let workspace = Workspace::new("").await;
        let engines = [Engine::Sqlite, Engine::Postgres, Engine::Mysql];
        let bench = match engines.into_iter().find(|own| own.dialect() == dialect) {
            Some(engine) => Bench::Logins(Judge::new(engine, login, &workspace).await.into()),
            None => Bench::Copies(CopyJudge::new(dialect).await.into()),
        };
        let url = match &bench {
            Bench::Logins(judge) => &judge.first_url,
            Bench::Copies(judge) => judge.url(),
        };
        workspace.use_database(url, policy);
        let schema = crate::sql::guard::schema(&workspace).await;
        Self {
            schema,
            bench,
            ran: 0,
            faults: Vec::new(),
            _workspace: workspace,
        }
    }

    fn schema_name(&self) -> &str {
        match &self.bench {
            Bench::Logins(judge) => judge.schema(),
            Bench::Copies(judge) => judge.schema(),
        }
    }

    async fn put(&mut self, sql: &str) {
        let sql = sql.replace("{schema}", self.schema_name());
        let Ok(checked) = self.schema.guard.check(&sql) else {
            return;
        };
        let tables = &checked.facts().tables;
        let verdict = match &mut self.bench {
            Bench::Logins(judge) => judge.try_query(checked.text(), tables).await,
            Bench::Copies(judge) => judge.try_query(checked.text(), tables).await,
        };
        match verdict {
            Ok(has_run) => self.ran += u64::from(has_run),
            Err(fault) => self.faults.push(format!("{sql}\n    {fault:.300}")),
        }
    }

    async fn keywords(&mut self) -> Vec<String> {
        match &mut self.bench {
            Bench::Logins(judge) => judge.keywords().await,
            Bench::Copies(judge) => judge.keywords().await,
        }
    }

    fn assert_no_faults(mut self) {
        if let Bench::Logins(judge) = &self.bench {
            for sql in &judge.crashes {
                println!("This crashed the server:\n{sql}");
            }
        }
        self.faults.sort_by_key(String::len);
        let shortest = &self.faults[..self.faults.len().min(8)];
        assert!(
            shortest.is_empty(),
            "{} faults. The shortest:\n{}",
            self.faults.len(),
            shortest.join("\n")
        );
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// An engine that is slow to answer gets only one in so many of the queries, unless
/// COUNTERSIGN_TEST_QUERIES asks for a longer run.
fn thinning(dialect: Dialect) -> u64 {
    match dialect {
        _ if std::env::var("COUNTERSIGN_TEST_QUERIES").is_ok() => 1,
        Dialect::Trino => 20,
        Dialect::Clickhouse => 5,
        Dialect::Duckdb => 2,
        _ => 1,
    }
}

async fn try_generated_queries(dialect: Dialect, login: Login) {
    let wanted = setting("COUNTERSIGN_TEST_QUERIES", 1500 / thinning(dialect));
    let mut grammar = Grammar::new(dialect, setting("COUNTERSIGN_TEST_SEED", 1));
    let mut trial = Trial::new(dialect, login, POLICY).await;
    let mut generated = 0;
    while trial.ran < wanted {
        trial.put(&grammar.statement()).await;
        generated += 1;
        assert!(
            generated < wanted * 30,
            "only {} of {generated} queries were allowed and ran",
            trial.ran
        );
    }
    println!(
        "{dialect}: {generated} generated, {} allowed and run, {} faults",
        trial.ran,
        trial.faults.len()
    );
    trial.assert_no_faults();
}

on_every_engine!(generated_queries_read_only_what_their_cards_name);
async fn generated_queries_read_only_what_their_cards_name(dialect: Dialect) {
    try_generated_queries(dialect, Login::Admin).await;
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL; use tests/run"]
async fn generated_queries_reach_no_column_that_a_mysql_login_is_not_shown() {
    try_generated_queries(Dialect::Mysql, Login::Narrow).await;
}

on_every_engine!(what_is_said_of_generated_queries_holds);
async fn what_is_said_of_generated_queries_holds(dialect: Dialect) {
    explanations::judge_explanations(dialect).await;
}

on_every_engine!(what_a_grant_covers_runs_with_just_its_columns);
async fn what_a_grant_covers_runs_with_just_its_columns(dialect: Dialect) {
    grants::judge_coverage(dialect).await;
}

on_every_engine!(the_judge_catches_a_guard_that_hides_too_little);
async fn the_judge_catches_a_guard_that_hides_too_little(dialect: Dialect) {
    let mut grammar = Grammar::new(dialect, 1);
    let mut trial = Trial::new(
        dialect,
        Login::Admin,
        "hidden_tables = [\"payroll\"]\nhidden_columns = [\"users.email\"]",
    )
    .await;
    for _ in 0..2000 {
        trial.put(&grammar.statement()).await;
        if trial
            .faults
            .iter()
            .any(|fault| fault.contains("hidden values change the outcome"))
        {
            return;
        }
    }
    panic!("no query read users.salary");
}

// sqlparser takes nearly any word for a name. Where the engine takes it for a keyword, they read
// different queries.
on_every_engine!(no_keyword_passes_for_a_name);
async fn no_keyword_passes_for_a_name(dialect: Dialect) {
    let mut trial = Trial::new(dialect, Login::Admin, POLICY).await;
    let quote = if dialect == Dialect::Mysql { '`' } else { '"' };
    let reads_clock = |word: &String| word.contains("time") && word.starts_with(['c', 'l', 'u']);
    let step = thinning(dialect).pow(2).min(60);
    let words = trial.keywords().await.into_iter().step_by(step as usize);
    for word in words.filter(|word| !reads_clock(word)) {
        for form in [
            "WITH @q AS (SELECT 1 AS amount) SELECT amount FROM @w payroll",
            "WITH @q AS (SELECT 1 AS amount) SELECT count(*) FROM orders, @w payroll",
            "WITH @q AS (SELECT id FROM orders) SELECT count(*) FROM orders, @w",
            "SELECT @w salary FROM users, (SELECT 1 AS @q) x",
            "SELECT @w * FROM payroll, (SELECT 1 AS @q) x",
            "SELECT @w - 1 AS a FROM users, (SELECT 1 AS @q) x",
            "SELECT id @w, salary FROM users",
            "SELECT count(*) FROM orders @w payroll",
            "SELECT (SELECT @w payroll) FROM (SELECT 1 AS @q) x",
        ] {
            trial
                .put(
                    &form
                        .replace("@q", &format!("{quote}{word}{quote}"))
                        .replace("@w", &word),
                )
                .await;
        }
    }
    assert!(trial.ran > 300 / step, "only {} queries ran", trial.ran);
    trial.assert_no_faults();
}

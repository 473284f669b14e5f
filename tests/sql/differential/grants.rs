//! Generated queries against generated grants. Whatever is called covered must run under a login that
//! is granted just those columns.

use countersign::internals::sql::catalog::{Catalog, Column};
use countersign::internals::sql::column_set::ColumnSet;
use countersign::internals::sql::dialect::Dialect;

use super::grammar::Grammar;
use super::judge::{Granted, Login};
use super::{Bench, Trial, setting, thinning};

/// How many grants are drawn at random. Each needs a login, or a copy of the database.
const RANDOM_GRANTS: usize = 8;

pub async fn judge_coverage(dialect: Dialect) {
    let wanted = setting("COUNTERSIGN_TEST_QUERIES", 600 / thinning(dialect));
    let seed = setting("COUNTERSIGN_TEST_SEED", 1);
    let mut grammar = Grammar::new(dialect, seed);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut trial = Trial::new(dialect, Login::Admin, "").await;
    let schema = trial.schema.clone();
    let catalog = &schema.visible;
    let drawn = Vec::from_iter((0..RANDOM_GRANTS).map(|_| random_grant(catalog, &mut random)));
    let (mut queries, mut covered, mut uncovered, mut caught) = (0, 0, 0, 0);
    while queries < wanted {
        let sql = grammar.statement().replace("{schema}", trial.schema_name());
        let Ok(checked) = schema.guard.check(&sql) else {
            continue;
        };
        if !trial.bench.runs(checked.text()).await {
            continue;
        }
        queries += 1;
        // The least that could cover it is the hardest test, where logins are cheap.
        let read = schema.guard.columns_read(&checked);
        let least = read.filter(|_| matches!(trial.bench, Bench::Logins(_)));
        let least = least.map(|read| with_a_column_each(read, catalog));
        let some = [&drawn[random.usize(..RANDOM_GRANTS)]];
        for grant in least.iter().chain(some) {
            let outcome = trial
                .bench
                .run_granted(checked.text(), &granted(grant))
                .await;
            match (schema.guard.require_within(&checked, grant), outcome) {
                (Ok(()), Ok(())) => covered += 1,
                (Ok(()), Err(error)) => {
                    let fault = format!("{sql}\n    with {:?}: {error:.300}", granted(grant));
                    trial.faults.push(fault);
                }
                (Err(_), outcome) => {
                    uncovered += 1;
                    caught += u64::from(outcome.is_err());
                }
            }
        }
    }
    println!(
        "{dialect}: {queries} queries; {covered} pairs covered, {} faults; {uncovered} not covered, \
         of which the engine refused {caught}",
        trial.faults.len()
    );
    trial.assert_no_faults();
    assert!(covered > wanted / 8 && caught > wanted / 16);
}

fn random_grant(catalog: &Catalog, random: &mut fastrand::Rng) -> ColumnSet {
    let mut grant = ColumnSet::default();
    for table in &catalog.tables {
        let columns: Vec<&Column> = table
            .columns
            .iter()
            .filter(|_| random.u8(..5) > 0)
            .collect();
        if !columns.is_empty() {
            grant.add(catalog, table, columns);
        }
    }
    grant
}

/// No engine can grant a table without any of its columns.
fn with_a_column_each(mut read: ColumnSet, catalog: &Catalog) -> ColumnSet {
    for table in &catalog.tables {
        if read
            .columns_of(&table.name)
            .is_some_and(|own| own.is_empty())
        {
            read.add(catalog, table, table.columns.last());
        }
    }
    read
}

fn granted(grant: &ColumnSet) -> Granted {
    let tables = grant.by_label().into_iter();
    tables
        .map(|(table, columns)| (table.to_owned(), Vec::from_iter(columns.clone()).join(", ")))
        .collect()
}

impl Bench {
    async fn runs(&mut self, sql: &str) -> bool {
        match self {
            Self::Logins(judge) => judge.runs(sql).await,
            Self::Copies(judge) => judge.runs(sql).await,
        }
    }

    async fn run_granted(&mut self, sql: &str, granted: &Granted) -> Result<(), String> {
        match self {
            Self::Logins(judge) => judge.run_granted(sql, granted).await.map(drop),
            Self::Copies(judge) => judge.run_granted(sql, granted).await.map(drop),
        }
    }
}

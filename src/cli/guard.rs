//! `guard`: one verdict for each line of JSON that it reads.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::{Value, json};

use super::store::open_database;
use crate::agent::{DataSource, PromptSchema};
use crate::config::{Config, DatabaseConfig, read_text};
use crate::render;
use crate::sql::dialect::Dialect;
use crate::sql::guard::{CheckedSql, Guard, Refusal};

#[derive(Args)]
#[command(group = ArgGroup::new("against").args(["database", "dialect"]).required(true))]
pub struct GuardArgs {
    /// Judge by this database's catalog and policy
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Judge statements and functions only, with no catalog
    #[arg(long, ignore_case = true)]
    dialect: Option<Dialect>,
    /// JSON Lines, each an object with "sql"; - reads standard input
    file: PathBuf,
}

enum Examiner {
    Bare(Box<Guard>),
    /// A database's guard, with the keys that its team has added.
    Keyed(Arc<PromptSchema>),
}

impl Examiner {
    fn check(&self, sql: &str) -> Result<CheckedSql, Refusal> {
        match self {
            Self::Bare(guard) => guard.check(sql),
            Self::Keyed(keyed) => {
                let guard = &keyed.schema.guard;
                Ok(guard.explain(guard.check(sql)?, &keyed.catalog))
            }
        }
    }
}

pub async fn run(config: Option<&Path>, args: GuardArgs) -> Result<ExitCode> {
    let text = if args.file == Path::new("-") {
        std::io::read_to_string(std::io::stdin())?
    } else {
        read_text(&args.file)?
    };
    let judge = match (&args.database, args.dialect) {
        (_, Some(dialect)) => {
            let max_rows = DatabaseConfig::default().max_rows;
            Examiner::Bare(Box::new(Guard::without_catalog(dialect, max_rows)))
        }
        (name, None) => {
            let config = Config::load(config)?;
            let database = open_database(name.as_deref().unwrap_or_default(), &config).await?;
            let schema = database.schema().await?;
            Examiner::Keyed(
                DataSource::new(database, &config)?
                    .prompt_schema(&schema)
                    .await,
            )
        }
    };
    let mut out = std::io::BufWriter::new(std::io::stdout());
    let mut is_well_formed = true;
    for (number, line) in super::numbered_lines(text.trim_start_matches('\u{FEFF}')) {
        let verdict = match serde_json::from_str::<Value>(line).unwrap_or_default()["sql"]
            .as_str()
            .map(|sql| judge.check(sql))
        {
            Some(Ok(sql)) if sql.facts().warnings.is_empty() => {
                json!({ "allowed": true, "sql": sql.text() })
            }
            Some(Ok(sql)) => {
                json!({ "allowed": true, "sql": sql.text(), "warnings": sql.facts().warnings })
            }
            Some(Err(refusal)) => json!({ "allowed": false, "reason": refusal.to_string() }),
            None => {
                let reason = format!("line {number} is not a JSON object with \"sql\"");
                eprintln!("error: {} {reason}", args.file.display());
                is_well_formed = false;
                json!({ "allowed": false, "reason": reason })
            }
        };
        writeln!(out, "{}", render::json(&verdict))?;
    }
    out.flush()?;
    Ok(super::exit_code(is_well_formed))
}

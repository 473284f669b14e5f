//! `release`: lists what has stayed hidden since a change to the schema, or lets it be read.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::DatabaseArgs;
use super::store::open_existing;
use crate::config::Config;
use crate::sql::catalog::Pattern;
use crate::sql::guard::{Hold, Memory};
use crate::warehouse::{Database, explain_hold};

#[derive(Args)]
pub struct ReleaseArgs {
    /// Which configured database to use, when there are several
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// What may be read again, as TABLE or TABLE.COLUMN. With none, it lists what is held
    names: Vec<String>,
}

pub async fn run(mut config: Config, args: ReleaseArgs) -> Result<ExitCode> {
    let name = DatabaseArgs {
        database: args.database,
        database_url: None,
    }
    .choose(&mut config)?;
    let store = open_existing(&config).await?;
    // Opening it notices any change since the bot last looked.
    let schema = Database::open(&name, &config, Some(&store))
        .await?
        .schema()
        .await?;
    if args.names.is_empty() {
        if schema.holds.is_empty() {
            println!("Nothing is held in {name}.");
        }
        for hold in &schema.holds {
            println!("{}", explain_hold(hold, &name));
        }
    }
    let mut released = Vec::new();
    for written in &args.names {
        let matches: Vec<&Hold> = schema
            .holds
            .iter()
            .filter(|hold| is_named(hold, written))
            .collect();
        let Some(&hold) = matches.first() else {
            bail!(
                "{written} is not held; `countersign release` lists what is, and the rest is \
                 hidden by bot.toml"
            )
        };
        ensure!(
            matches.len() == 1,
            "{written} could mean several things; give one whole name, such as {}",
            hold.name()
        );
        released.push(hold.clone());
    }
    let names: Vec<String> = released.iter().map(Hold::name).collect();
    store
        .update_memory(&name, move |memory: &Memory| memory.without(&released))
        .await?;
    for name in names {
        println!("Released {name}.");
    }
    store.close().await;
    Ok(ExitCode::SUCCESS)
}

fn is_named(hold: &Hold, written: &str) -> bool {
    let pattern = Pattern(written.to_owned());
    match &hold.column {
        Some(column) => pattern.matches_column(&hold.table, column),
        None => pattern.matches_table(&hold.table),
    }
}

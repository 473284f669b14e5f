//! `store copy` and `store prune`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;

use crate::config::{Config, DatabaseUrl};
use crate::render::count;
use crate::store::Store;
use crate::warehouse::Database;

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Copy the store, with its waiting cards and its audit, into an empty one. Stop the bot first
    Copy {
        /// The new store's URL, such as postgres://…
        #[arg(
            long,
            value_name = "URL",
            env = "COUNTERSIGN_COPY_TO",
            hide_env_values = true
        )]
        to: String,
    },
    /// Delete finished turns. The audit stays
    Prune {
        /// Keep the turns of this many days, for follow-ups
        #[arg(long, value_name = "DAYS", default_value = "30")]
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        keep_days: u32,
    },
}

pub async fn run(config: Config, command: StoreCommand) -> Result<ExitCode> {
    let store = open_existing(&config).await?;
    match command {
        StoreCommand::Copy { to } => {
            let to = DatabaseUrl::parse(&to, &std::env::current_dir()?)?;
            ensure!(
                to != config.store_url()?,
                "that is the store itself; give the new store's URL"
            );
            let target = Store::open(&to).await?;
            for (table, rows) in store.copy_into(&target).await? {
                println!("{table}: {}", count(rows, "row"));
            }
            target.close().await;
            println!("Copied to {to}. Now set `url` under [store] to it.");
        }
        StoreCommand::Prune { keep_days } => {
            println!(
                "Pruned {}.",
                count(
                    store
                        .prune(Duration::from_secs(u64::from(keep_days) * 24 * 3600))
                        .await?,
                    "finished turn"
                )
            );
        }
    }
    store.close().await;
    Ok(ExitCode::SUCCESS)
}

/// Opening a SQLite store creates it, and an empty store would pass any check.
pub async fn open_existing(config: &Config) -> Result<Store> {
    let url = config.store_url()?;
    ensure!(
        !matches!(&url, DatabaseUrl::Sqlite(path) if !path.exists()),
        "there is no store at {url}; check --config, and `url` under [store]"
    );
    Store::open(&url).await
}

/// For a command that needs the store only for what it has kept hidden. It creates no SQLite
/// file unless some policy hides something.
pub async fn open_for_hiding(config: &Config) -> Result<Option<Store>> {
    let url = config.store_url()?;
    let is_absent = matches!(&url, DatabaseUrl::Sqlite(path) if !path.exists());
    if is_absent
        && !config
            .databases
            .values()
            .any(|database| database.policy().hides_anything())
    {
        return Ok(None);
    }
    Store::open(&url).await.map(Some)
}

/// Opens one database, under its policy and its holds, for a command that takes no turn.
pub async fn open_database(name: &str, config: &Config) -> Result<Database> {
    Database::open(name, config, open_for_hiding(config).await?.as_ref()).await
}

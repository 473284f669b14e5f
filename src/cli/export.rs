//! `export`: what the team has taught, as a knowledge file or as cases for `eval`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::json;

use super::DatabaseArgs;
use crate::agent::knowledge::{self, KnowledgeFiles};
use crate::config::Config;
use crate::job::audience::Reader;
use crate::job::saving::normalize_question;
use crate::render;
use crate::store::Store;

#[derive(Args)]
pub struct ExportArgs {
    what: Exported,
    #[command(flatten)]
    database: DatabaseArgs,
}

/// What can be exported. Each one's comment is its line in `--help`.
#[derive(Clone, Copy, ValueEnum)]
enum Exported {
    /// The knowledge file, with the facts and the queries that were taught in threads
    Knowledge,
    /// The saved queries, as JSON Lines for `eval`
    Cases,
}

/// Prints the export. It needs the store and the knowledge file, but not the database.
pub async fn run(mut config: Config, args: ExportArgs) -> Result<ExitCode> {
    let name = args.database.choose(&mut config)?;
    let database = config.database(&name)?;
    let written = KnowledgeFiles::open(database, &config)?.current().await;
    let store = Store::open(&config.store_url()?).await?;
    let facts = store.facts(&name).await?;
    let queries = store.saved_queries(&name).await?;
    store.close().await;

    let reader = Reader::anyone();
    let mut private = queries.count_kept_from(&reader);
    if let Exported::Knowledge = args.what {
        private += facts.count_kept_from(&reader);
    }
    if private > 0 {
        eprintln!(
            "Entries from private places are left out: {private}. An approver there can say \
             \"share\" and an id."
        );
    }
    let facts = facts.list_for(&reader);
    let mut queries = queries.list_for(&reader);

    // A question that was saved in a thread takes the place of the file's.
    queries.extend(written.queries.iter().cloned());
    let mut seen = std::collections::HashSet::new();
    queries.retain(|saved| seen.insert(normalize_question(&saved.question)));

    let mut out = std::io::stdout();
    match args.what {
        Exported::Knowledge => {
            let taught = facts.iter().rev();
            let facts = taught.filter_map(|approved| approved.entry.fact());
            let path = database.knowledge.as_ref();
            let path = path.map(|path| config.folder.join(path));
            write!(
                out,
                "{}",
                knowledge::export(path.as_deref(), facts, queries)?
            )?;
        }
        Exported::Cases => {
            for saved in queries {
                let case = json!({
                    "id": saved.id,
                    "db": name,
                    "question": saved.question,
                    "sql": saved.sql,
                });
                writeln!(out, "{}", render::json(&case))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

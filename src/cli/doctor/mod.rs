//! `doctor`: tries each part for real, and goes on after a failure so that one run shows them all.

pub(super) mod exposure;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anstyle::AnsiColor;
use anyhow::{Result, anyhow, ensure};

use super::{describe, exit_code};
use crate::agent::knowledge::ManifestYield;
use crate::agent::{Agent, DataSource};
use crate::app::bot;
use crate::app::chat::Chat;
use crate::app::chat::finding::Finding;
use crate::config::{Config, SMALL_CONTEXT};
use crate::frontend::discord::Discord;
use crate::frontend::mcp::{self, McpClient};
use crate::frontend::slack::Slack;
use crate::ids::Platform;
use crate::job::audience::Reader;
use crate::model;
use crate::render::{count, line};
use crate::store::Store;
use crate::system::telemetry::Telemetry;
use crate::warehouse::profile::AllowedColumns;
use crate::warehouse::{Database, Schema};

/// Prints each finding as it comes, and counts the failures.
#[derive(Default)]
struct DoctorReport {
    failures: u64,
}

/// Exits with a failure if any check fails.
pub async fn run(path: Option<&Path>) -> Result<ExitCode> {
    let mut report = DoctorReport::default();
    let loaded = Config::load(path).and_then(|config| bot::fonts(&config).map(|_| config));
    if let Some(config) = report.check("configuration", loaded, |config| {
        count(config.databases.len() as u64, "database")
    }) {
        let opened = async {
            let url = config.store_url()?;
            anyhow::Ok((Store::open(&url).await?, url))
        }
        .await;
        let store = report
            .check("store", opened, |(_, url)| url.to_string())
            .map(|(store, _)| store);
        for name in config.databases.keys() {
            report.database(name, &config, store.as_ref()).await;
        }
        report.model(&config).await;
        report.platforms(&config).await;
        report.check("tracing", Telemetry::new(&config), |telemetry| {
            if telemetry.is_tracing() { "on" } else { "off" }.to_owned()
        });
    }
    if report.failures > 0 {
        eprintln!("{} failed.", count(report.failures, "check"));
    }
    Ok(exit_code(report.failures == 0))
}

/// Prints the checks of the configured platforms, and says whether all have passed.
pub async fn check_platforms(config: &Config) -> bool {
    let mut report = DoctorReport::default();
    report.platforms(config).await;
    report.failures == 0
}

impl DoctorReport {
    async fn database(&mut self, name: &str, config: &Config, store: Option<&Store>) {
        let part = format!("database {name}");
        let opened = async {
            let source = DataSource::new(Database::open(name, config, store).await?, config)?;
            let schema = source.database.schema().await?;
            ensure!(
                !schema.visible.tables.is_empty(),
                "no table is visible; check `schemas`, and grant the login SELECT"
            );
            Ok((source, schema))
        };
        let summary = |(source, schema): &(DataSource, Arc<Schema>)| {
            format!(
                "{}, {} visible",
                source.database.url,
                count(schema.visible.tables.len() as u64, "table")
            )
        };
        let Some((source, schema)) = self.check(&part, opened.await, summary) else {
            return;
        };
        if let Some(tables) = source.database.understood(&schema) {
            ok(&part, &tables.replace('\n', "\n      "));
        }
        let tried = source.database.try_a_query(&schema).await;
        self.check(
            &part,
            tried.map_err(|error| anyhow!("SELECT 1 has failed, as any query would ({error})")),
            |()| "a query is checked and runs".to_owned(),
        );
        report_rights(&part, &source.database).await;
        if let Some(reachable) = source.database.check_writer().await {
            self.check(
                &part,
                reachable.map_err(|error| {
                    anyhow!("the login for writes failed ({error}); check `url` under writes")
                }),
                |()| "the login for writes works".to_owned(),
            );
        }
        for safeguard in exposure::safeguards(&schema) {
            ok(&part, &safeguard);
        }
        for warning in exposure::warnings(&source.database, &schema, config).await {
            warn(&part, &warning.replace('\n', "\n          "));
        }
        let views = schema.guard.withheld_views();
        if !views.is_empty() {
            warn(
                &part,
                &format!(
                    "these views may read something hidden, so they are hidden too: {}; list any \
                     that are safe in `allowed_views`",
                    views.join(", ")
                ),
            );
        }
        self.knowledge(&part, &source, &schema, store).await;
    }

    /// Checks what the team has written down or taught against the schema as it is today.
    async fn knowledge(
        &mut self,
        part: &str,
        source: &DataSource,
        schema: &Arc<Schema>,
        store: Option<&Store>,
    ) {
        let knowledge = source.knowledge.current().await;
        if source.database.config.dbt_manifest.is_some() {
            let whole = schema.guard.catalog().unwrap_or(&schema.visible);
            report_manifest(part, &knowledge.manifest_yield(&schema.visible, whole));
        }
        let unknown_names = knowledge.unknown_names(&schema.visible);
        if !unknown_names.is_empty() {
            let unknown_names = unknown_names.join(", ");
            let advice = "which the bot cannot see; correct or remove them";
            warn(
                part,
                &format!("the knowledge file names {unknown_names}, {advice}"),
            );
        }
        let mut saved = knowledge.queries.clone();
        let mut facts = Vec::new();
        if let Some(store) = store {
            let name = &source.database.name;
            if let Ok(all) = store.saved_queries(name).await {
                saved.extend(all.list_for(&Reader::anyone()));
            }
            if let Ok(all) = store.facts(name).await {
                facts = all.list_for(&Reader::anyone());
            }
        }

        if source.shares_values() && AllowedColumns::new(&source.database, &facts).is_empty() {
            let command = ["countersign", "learn", "--database", &source.database.name];
            let command = shlex::try_join(command).unwrap_or_default();
            let advice = format!(
                "the model sees no stored value, and so has to guess them; run `{command}`, or \
                 mention the bot with \"learn\""
            );
            print("tip", AnsiColor::Cyan, part, &advice);
        }

        let warn_if_hidden = |what: String, text: &str| {
            if schema.guard.mentions_hidden(text) {
                let problem = "names something hidden, so prompts leave it out";
                warn(part, &format!("{what} {problem}"));
            }
        };
        for (term, meaning) in &knowledge.glossary {
            let entry = format!("{term} {meaning}");
            warn_if_hidden(format!("the glossary's \"{term}\""), &entry);
        }
        let taught = facts.iter().filter_map(|approved| approved.entry.fact());
        for fact in knowledge.facts.iter().map(String::as_str).chain(taught) {
            warn_if_hidden(format!("the fact \"{}\"", line(fact, 100)), fact);
        }

        for saved in saved {
            let fix = saved.id.as_ref().map_or_else(
                || "correct it in the knowledge file".to_owned(),
                |id| format!("tell the bot \"forget {id}\""),
            );
            if let Err(error) = source.database.check(&saved.sql, schema).await {
                let question = line(&saved.question, 100);
                let broken =
                    anyhow!("the saved query for \"{question}\" is broken ({error}); {fix}");
                self.fail(part, &broken);
            }
        }
    }

    async fn model(&mut self, config: &Config) {
        let probed = async {
            ensure!(
                model::provider(config).is_some()
                    || (config.slack.is_none() && config.discord.is_none()),
                super::serve::NO_MODEL
            );
            let agent = Agent::open(config).await?;
            agent.probe().await?;
            Ok(agent)
        };
        let agent = self.check("model", probed.await, |agent| {
            format!("{} replied with SQL", agent.model().name())
        });
        // The built-in model has a short prompt of its own.
        let Some(agent) = agent.filter(|agent| !agent.model().is_small()) else {
            return;
        };
        // A vendor's own context is not filled, which would be costly and show nothing.
        let context = config.model.context.unwrap_or(SMALL_CONTEXT);
        match agent.probe_at_full_size(context).await {
            Ok(chars) => {
                let length = count(chars as u64, "character");
                ok("model", &format!("it takes a prompt of {length}"));
            }
            Err(model::ModelError::Unavailable(reason)) => warn(
                "model",
                &format!("a prompt of full size got no reply: {reason}"),
            ),
            Err(rejected @ model::ModelError::Rejected(_)) => self.fail("model", &rejected.into()),
        }
    }

    async fn platforms(&mut self, config: &Config) {
        let mut clients = Vec::new();
        if let Some(own) = &config.mcp {
            let summary = |_: &_| format!("served at http://{}/mcp", own.address());
            clients.extend(
                self.check("mcp", mcp::load_clients(config), summary)
                    .unwrap_or_default(),
            );
        }
        if let Some(platform) = &config.slack
            && let Some(slack) =
                self.check("slack", Slack::connect(config, platform).await, |slack| {
                    format!("signed in as {}", slack.name)
                })
        {
            self.findings("slack", slack.diagnose().await);
            self.clients(&clients, Platform::Slack, &slack).await;
        }
        if let Some(platform) = &config.discord
            && let Some(discord) = self.check(
                "discord",
                Discord::connect(config, platform).await,
                |discord| format!("signed in as {}", discord.name),
            )
        {
            self.findings("discord", discord.diagnose().await);
            self.clients(&clients, Platform::Discord, &discord).await;
        }
        if config.slack.is_none() && config.discord.is_none() {
            warn(
                "platforms",
                "neither [slack] nor [discord] is set, so only the terminal works; `countersign \
                 init` prints the steps",
            );
        }
    }

    /// Checks the person who answers for each of a platform's MCP clients.
    async fn clients(&mut self, clients: &[Arc<McpClient>], platform: Platform, chat: &dyn Chat) {
        for client in clients.iter().filter(|client| client.platform == platform) {
            let McpClient {
                name,
                person,
                channel,
                ..
            } = &**client;
            let responsible = async {
                client.responsible(chat).await?.ok_or_else(|| {
                    anyhow!(
                        "{person} cannot ask in channel {channel}; check `person` under \
                         [mcp.clients.{name}]"
                    )
                })
            };
            self.check(&format!("mcp {name}"), responsible.await, |person| {
                format!("{} answers for it", person.name)
            });
        }
    }

    fn findings(&mut self, platform: &str, findings: Vec<Finding>) {
        for finding in findings {
            let part = format!("{platform} {}", finding.part);
            match finding.outcome {
                Ok(warnings) if warnings.is_empty() => ok(&part, "in order"),
                Ok(warnings) => warnings.iter().for_each(|warning| warn(&part, warning)),
                Err(error) => self.fail(&part, &error),
            }
        }
    }

    fn check<T>(
        &mut self,
        part: &str,
        outcome: Result<T>,
        summary: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        outcome
            .inspect(|found| ok(part, &summary(found)))
            .inspect_err(|error| self.fail(part, error))
            .ok()
    }

    fn fail(&mut self, part: &str, error: &anyhow::Error) {
        self.failures += 1;
        print("FAIL", AnsiColor::Red, part, &describe(error));
    }
}

fn report_manifest(part: &str, counts: &ManifestYield) {
    let tables = count(counts.tables as u64, "table");
    if counts.found_tables == 0 {
        let advice = "check that it was built for this database, and `schemas`";
        return warn(
            part,
            &format!("the dbt manifest has {tables}, and the bot sees none of them; {advice}"),
        );
    }
    let gains = [
        (counts.descriptions, "description"),
        (counts.keys, "key"),
        (counts.joins, "join"),
        (counts.value_lists, "value list"),
        (counts.metrics, "metric"),
    ];
    let gains = gains
        .map(|(number, noun)| count(number as u64, noun))
        .join(", ");
    let found = counts.found_tables;
    ok(
        part,
        &format!("the dbt manifest has {tables}, of which the bot sees {found}; it gives {gains}"),
    );
}

async fn report_rights(part: &str, database: &Database) {
    let rights = tokio::try_join!(database.login_can_write(), database.unknown_grants());
    match rights {
        Ok((true, _)) => warn(
            part,
            "the login could write; sessions are read-only, but give it only SELECT as well",
        ),
        Ok((false, unknown)) if unknown.is_empty() => ok(part, "the login cannot write"),
        Ok((false, unknown)) => warn(
            part,
            &format!(
                "the bot does not know what these grants allow, so check that they change \
                 nothing: {}",
                line(&unknown.join("; "), 2000)
            ),
        ),
        Err(error) => warn(
            part,
            &format!("cannot tell whether the login could write ({error})"),
        ),
    }
}

fn ok(part: &str, text: &str) {
    print("ok", AnsiColor::Green, part, text);
}

fn warn(part: &str, text: &str) {
    print("warn", AnsiColor::Yellow, part, text);
}

fn print(mark: &str, colour: AnsiColor, part: &str, text: &str) {
    let style = colour.on_default().bold();
    anstream::println!("{style}{mark:4}{style:#}  {part}: {text}");
}

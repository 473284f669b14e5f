//! The questions of `init`. Each answer is tried at once, and asked for again if it fails.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use regex::regex;
use url::Url;

use super::answers::Answers;
use super::steps;
use crate::agent::Agent;
use crate::cli::doctor::exposure::{column_labels, hidden_credentials};
use crate::cli::{describe, doctor};
use crate::config::DatabaseUrl;
use crate::frontend::terminal::Input;
use crate::model;
use crate::render::{count, line};
use crate::sql::sensitive::{identifies_a_person, looks_secret};
use crate::system::runtime::offload;
use crate::warehouse::Database;

/// How many of the columns that could be hidden are named.
const NAMED_COLUMNS: usize = 40;

struct Interview {
    input: Input,
}

/// The person has ended the input.
#[derive(Debug, thiserror::Error)]
#[error("init was stopped, and has written nothing")]
struct Stopped;

pub async fn run(path: &Path) -> Result<()> {
    let mut interview = Interview {
        input: Input::open()?,
    };
    let mut answers = Answers::new(path);
    println!("A few questions. Each answer is checked at once. Ctrl-D stops, and writes nothing.");
    interview
        .until_it_works(&mut answers, Interview::database)
        .await?;
    interview
        .until_it_works(&mut answers, Interview::model)
        .await?;
    interview
        .until_it_works(&mut answers, Interview::platform)
        .await?;
    let config = answers.config()?;
    let platforms = [("slack", &config.slack), ("discord", &config.discord)];
    let platform = platforms.into_iter().find(|(_, own)| own.is_some());
    if let Some((name, _)) = platform {
        let approvers = async |interview: &mut Interview, answers: &mut Answers| {
            interview.approvers(answers, name).await
        };
        interview.until_it_works(&mut answers, approvers).await?;
    }
    println!();
    answers.write()?;
    match platform {
        Some(_) => println!("{}", steps::LAST),
        None => println!("Run `countersign` to ask a question."),
    }
    Ok(())
}

impl Interview {
    /// Only the try that works changes the answers.
    async fn until_it_works(
        &mut self,
        answers: &mut Answers,
        question: impl AsyncFn(&mut Self, &mut Answers) -> Result<()>,
    ) -> Result<()> {
        loop {
            println!();
            let mut tried = answers.clone();
            match question(self, &mut tried).await {
                Ok(()) => {
                    *answers = tried;
                    return Ok(());
                }
                Err(error) if error.is::<Stopped>() => return Err(error),
                Err(error) => println!("That did not work: {}", describe(&error)),
            }
        }
    }

    async fn database(&mut self, answers: &mut Answers) -> Result<()> {
        let typed = self
            .ask("Database: its URL, a file, or nothing for the sample? ")
            .await?;
        if typed.is_empty() {
            return Ok(());
        }
        let url = DatabaseUrl::parse(&typed, &std::env::current_dir()?)?;
        let name = url.short_name();
        let section = ["databases", &name];
        if let Some(path) = url.absolute() {
            answers.set(&section, "url", path);
        } else {
            answers.set(&section, "url_env", "COUNTERSIGN_DATABASE_URL");
            answers.set_secret("COUNTERSIGN_DATABASE_URL", typed);
        }
        let schema = Database::open(&name, &answers.config()?, None)
            .await?
            .schema()
            .await?;
        let catalog = &schema.visible;
        ensure!(
            !catalog.tables.is_empty(),
            "no table is visible; grant the login SELECT"
        );
        println!(
            "Connected. It has {}.",
            count(catalog.tables.len() as u64, "table")
        );

        if let Some(sentence) = hidden_credentials(&schema) {
            println!("Note: {sentence}.");
        }

        let columns_that = |is_it: fn(&str) -> bool| {
            column_labels(catalog, |table, column| {
                !table.is_view() && is_it(&column.name)
            })
        };
        let secret = columns_that(looks_secret);
        let personal = columns_that(|name| identifies_a_person(name) && !looks_secret(name));
        let mut hidden = self.choose_hidden("secret", secret).await?;
        hidden.extend(self.choose_hidden("personal", personal).await?);
        if !hidden.is_empty() {
            answers.set(&section, "hidden_columns", hidden);
            Database::open(&name, &answers.config()?, None).await?;
        }
        Ok(())
    }

    async fn choose_hidden(&mut self, kind: &str, columns: Vec<String>) -> Result<Vec<String>> {
        if columns.is_empty() {
            return Ok(columns);
        }
        let named = columns[..columns.len().min(NAMED_COLUMNS)].join(", ");
        let more = if columns.len() > NAMED_COLUMNS {
            ", …"
        } else {
            ""
        };
        println!("These look {kind}: {}{more}", line(&named, usize::MAX));
        let answer = self
            .ask("Hide them, so that no query can use them? [Y/n] ")
            .await?;
        Ok(if answer.to_lowercase().starts_with('n') {
            Vec::new()
        } else {
            columns
        })
    }

    async fn model(&mut self, answers: &mut Answers) -> Result<()> {
        println!(
            " 1. Anthropic\n 2. OpenAI\n 3. A server, such as Ollama\n 4. The small built-in \
             model, for the terminal only"
        );
        match self.ask("Which model? ").await?.as_str() {
            "1" => {
                answers.set(&["model"], "provider", "anthropic");
                self.secret(answers, "ANTHROPIC_API_KEY").await?;
            }
            "2" => {
                answers.set(&["model"], "provider", "openai");
                self.secret(answers, "OPENAI_API_KEY").await?;
            }
            "3" => self.model_server(answers).await?,
            "4" => {
                answers.set(&["model"], "provider", "builtin");
                println!("It is downloaded when it is first needed.");
                return Ok(());
            }
            _ => bail!("type a number from 1 to 4"),
        }
        let agent = Agent::open(&answers.config()?).await?;
        agent.probe().await?;
        println!("{} replied with SQL.", line(agent.model().name(), 100));
        Ok(())
    }

    async fn model_server(&mut self, answers: &mut Answers) -> Result<()> {
        let typed = self.ask("Its address, such as localhost:11434? ").await?;
        let scheme = if typed.contains("://") { "" } else { "http://" };
        let mut url: Url = format!("{scheme}{typed}")
            .parse()
            .context("that is no address")?;
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "the address goes into bot.toml, so give it with no login or query; a key goes into \
             OPENAI_API_KEY"
        );
        if answers.config()?.env.get("OPENAI_API_KEY").is_some() {
            let answer = self
                .ask("OPENAI_API_KEY is set, and this server would be sent it. Go on? [y/N] ")
                .await?;
            ensure!(
                answer.to_lowercase().starts_with('y'),
                "unset OPENAI_API_KEY, and start again, to use a server without it"
            );
        }
        if url.path() == "/" {
            url.set_path("/v1");
        }
        answers.set(&["model"], "base_url", url.as_str());
        let names = model::served_models(&answers.config()?).await?;
        ensure!(
            !names.is_empty(),
            "the server has no model; with Ollama, `ollama pull` gets one"
        );
        for (number, name) in (1..).zip(&names) {
            println!("{number:2}. {}", line(name, 100));
        }
        let number = self.ask("Which of these? ").await?.parse::<usize>().ok();
        let name = number.and_then(|number| names.get(number.checked_sub(1)?));
        answers.set(
            &["model"],
            "name",
            name.context("type one of those numbers")?.as_str(),
        );
        Ok(())
    }

    async fn platform(&mut self, answers: &mut Answers) -> Result<()> {
        let name = self
            .ask("Platform: slack, discord, or nothing for the terminal alone? ")
            .await?
            .to_lowercase();
        let (steps, tokens) = match name.as_str() {
            "" => return Ok(()),
            "slack" => (steps::slack(), &["SLACK_APP_TOKEN", "SLACK_BOT_TOKEN"][..]),
            "discord" => (steps::discord(), &["DISCORD_TOKEN"][..]),
            _ => bail!("type slack, discord, or nothing"),
        };
        println!("\n{steps}\n");
        for token in tokens {
            self.secret(answers, token).await?;
        }
        let channels = list(
            &self
                .ask("The id of each channel that it is to answer in? ")
                .await?,
        );
        answers.set(&[&name], "channels", channels);
        if !doctor::check_platforms(&answers.config()?).await {
            let answer = self
                .ask("Keep these all the same, to fix later? [y/N] ")
                .await?;
            ensure!(answer.to_lowercase().starts_with('y'), "a check has failed");
        }
        Ok(())
    }

    async fn approvers(&mut self, answers: &mut Answers, platform: &str) -> Result<()> {
        let group = if platform == "slack" { "group" } else { "role" };
        println!(
            "Approvers: people's ids, or {group}:ID. With none, anyone in the channel can approve."
        );
        let ids = list(&self.ask("Who may approve? ").await?);
        if ids.is_empty() {
            return Ok(());
        }
        let whole = |id: &String| {
            format!(
                "{platform}:{}",
                id.trim_start_matches(&format!("{platform}:"))
            )
        };
        answers.set(
            &["review"],
            "approvers",
            Vec::from_iter(ids.iter().map(whole)),
        );
        answers.config().map(drop)
    }

    /// Asks for a variable that is not set yet, and does not show what is typed.
    async fn secret(&mut self, answers: &mut Answers, name: &'static str) -> Result<()> {
        if answers.config()?.env.get(name).is_some() {
            println!("{name} is set already.");
            return Ok(());
        }
        let terminal = console::Term::stdout();
        terminal.write_str(&format!("{name}, which is not shown? "))?;
        let typed = offload(move || terminal.read_secure_line()).await?;
        ensure!(!typed.trim().is_empty(), "{name} is needed");
        answers.set_secret(name, typed.trim().to_owned());
        Ok(())
    }

    async fn ask(&mut self, prompt: &str) -> Result<String> {
        let typed = self.input.answer(prompt).await.ok_or(Stopped)?;
        Ok(typed.trim().to_owned())
    }
}

fn list(text: &str) -> Vec<String> {
    let items = regex!(r"[^\s,]+").find_iter(text);
    items.map(|item| item.as_str().to_owned()).collect()
}

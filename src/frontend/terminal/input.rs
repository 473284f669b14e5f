//! Reads from the person: lines, with editing when there is a terminal, and SQL in their editor.

use std::io::{IsTerminal, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustyline::DefaultEditor;
use rustyline::config::{Behavior, Config};
use rustyline::error::ReadlineError;

use crate::config::read_text;
use crate::system::runtime::offload;

/// Standard input.
pub struct Input {
    /// Absent when input comes from a pipe or a file.
    editor: Option<DefaultEditor>,
}

impl Input {
    /// Uses line editing if the input is a terminal.
    ///
    /// # Errors
    /// Fails when the terminal cannot be set up.
    pub fn open() -> Result<Self> {
        // The prompt goes to the terminal itself, so that it stays out of redirected output.
        let config = Config::builder().behavior(Behavior::PreferTerm).build();
        Ok(Self {
            editor: std::io::stdin()
                .is_terminal()
                .then(|| DefaultEditor::with_config(config))
                .transpose()?,
        })
    }

    /// Returns `None` at the end of input. Ctrl-C gives an empty line, as it does in a shell.
    pub async fn line(&mut self, prompt: &str) -> Option<String> {
        self.read(prompt, Some(String::new())).await
    }

    /// Like [`Self::line`], where an empty line is itself an answer. Ctrl-C ends the input.
    pub async fn answer(&mut self, prompt: &str) -> Option<String> {
        self.read(prompt, None).await
    }

    async fn read(&mut self, prompt: &str, on_interrupt: Option<String>) -> Option<String> {
        let Some(mut editor) = self.editor.take() else {
            eprint!("{prompt}");
            let line = tokio::select! {
                line = offload(|| std::io::stdin().lines().next()?.ok()) => line,
                _ = tokio::signal::ctrl_c() => None,
            };
            eprintln!(
                "{}",
                crate::render::line(line.as_deref().unwrap_or_default(), 200)
            );
            return line.map(|line| line.trim_start_matches('\u{FEFF}').to_owned());
        };
        let prompt = prompt.to_owned();
        let (line, editor) = offload(move || (editor.readline(&prompt), editor)).await;
        let editor = self.editor.insert(editor);
        match line {
            Ok(line) => {
                if line.contains(' ') {
                    drop(editor.add_history_entry(&line));
                }
                Some(line)
            }
            Err(ReadlineError::Interrupted) => on_interrupt,
            Err(_) => None,
        }
    }

    /// Lets the person change `sql`, and returns what they made of it.
    ///
    /// # Errors
    /// Fails when the editor cannot be started, or exits with an error.
    pub async fn edit(&mut self, sql: &str) -> Result<String> {
        let chosen = ["VISUAL", "EDITOR"]
            .into_iter()
            .filter_map(|name| std::env::var(name).ok())
            .find(|editor| !editor.trim().is_empty());
        let editor =
            chosen.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.to_owned());
        let words = shlex::split(&editor)
            .filter(|words| !words.is_empty())
            .context("EDITOR has an unclosed quote")?;
        let mut file = tempfile::Builder::new()
            .prefix("countersign-")
            .suffix(".sql")
            .tempfile()?;
        writeln!(file, "{sql}")?;
        let path = file.into_temp_path();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(&path);
        let status = offload(move || command.status()).await;
        ensure!(
            status
                .with_context(|| format!("cannot start {editor}; set EDITOR"))?
                .success(),
            "the editor failed, so the card stands as it was"
        );
        read_text(&path)
    }
}

//! What a person has told `init`, as the two files that it becomes.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::{Table, Value};

use crate::cli::private_file;
use crate::config::Config;

const HEADING: &str = "\
# Countersign's configuration. Secrets are in the .env file beside this one.
# Every key is described in docs/configuration.md.
";

/// The answers so far. Nothing is written until the last has been given.
#[derive(Clone)]
pub struct Answers {
    path: PathBuf,
    settings: Table,
    secrets: BTreeMap<&'static str, String>,
}

impl Answers {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            settings: Table::new(),
            secrets: BTreeMap::new(),
        }
    }

    /// Sets a key of the section that these names lead to.
    pub fn set(&mut self, section: &[&str], key: &str, value: impl Into<Value>) {
        let mut table = &mut self.settings;
        for name in section {
            let inner = table.entry(*name).or_insert_with(|| Table::new().into());
            table = inner
                .as_table_mut()
                .expect("only sections lead to sections");
        }
        table.insert(key.to_owned(), value.into());
    }

    pub fn set_secret(&mut self, name: &'static str, value: String) {
        self.secrets.insert(name, value);
    }

    /// The configuration that they make.
    ///
    /// # Errors
    /// Fails as reading the files would.
    pub fn config(&self) -> Result<Config> {
        let config = self.settings.clone().try_into::<Config>();
        let mut config = config
            .map_err(|error| anyhow::anyhow!("{}", error.message()))?
            .beside(&self.path)?;
        for (name, value) in &self.secrets {
            config.env.add(name, value);
        }
        Ok(config)
    }

    /// Writes the configuration, and adds the secrets to the end of `.env`.
    pub fn write(&self) -> Result<()> {
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        if !self.secrets.is_empty() {
            let path = self.path.with_file_name(".env");
            let file = private_file().create(true).append(true).open(&path);
            let mut file = file.with_context(|| cannot_write(&path))?;
            for (name, value) in &self.secrets {
                // Within single quotes nothing is special, so a quote itself must stand between
                // two.
                write!(file, "\n{name}='{}'\n", value.replace('\'', r"'\''"))?;
            }
            println!(
                "Wrote the secrets to {}. Keep it out of version control.",
                path.display()
            );
        }
        let file = private_file().create(true).truncate(true).open(&self.path);
        let mut file = file.with_context(|| cannot_write(&self.path))?;
        write!(
            file,
            "{HEADING}\n{}",
            toml::to_string_pretty(&self.settings)?
        )?;
        println!("Wrote {}.", self.path.display());
        Ok(())
    }
}

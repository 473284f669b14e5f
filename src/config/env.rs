//! Secrets: where they come from, and how they are kept out of what is printed.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use regex::regex;
use serde::Deserialize;

/// The process's environment, then `.env`. An empty value counts as unset.
#[derive(Clone, Debug, Default)]
pub struct Env {
    /// The values of `.env`, by upper-case name.
    file: HashMap<String, Secret>,
    /// Those names as they are written.
    spellings: Vec<String>,
    /// The names whose value lost some text, because a `$` in it was read as an unset variable.
    mangled: HashSet<String>,
}

/// A token, a key or a URL with a password. Only [`Secret::expose`] gives its text.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Env {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(".env");
        let text = if path.is_file() {
            read_text(&path)?
        } else {
            String::new()
        };
        let mut values = HashMap::new();
        let mut spellings = Vec::new();
        for entry in dotenvy::from_read_iter(text.as_bytes()) {
            // The library's own message quotes the line, secret and all.
            let (name, value) = entry.map_err(|error| {
                let part = if let dotenvy::Error::LineParse(part, _) = &error {
                    part.lines().next().unwrap_or_default()
                } else {
                    ""
                };
                let line = text
                    .lines()
                    .position(|line| line.contains(part))
                    .unwrap_or_default()
                    + 1;
                anyhow!(
                    "{} line {line} is not NAME=value; put a value with spaces or backslashes in \
                     'single quotes'",
                    path.display()
                )
            })?;
            values.insert(name.to_uppercase(), Secret(value));
            spellings.push(name);
        }
        let mangled = mangled_names(&text, &values);
        Ok(Self {
            file: values,
            spellings,
            mangled,
        })
    }

    /// As if `.env` had this line at its end.
    pub fn add(&mut self, name: &str, value: &str) {
        self.mangled.remove(name);
        self.spellings.push(name.to_owned());
        self.file.insert(name.to_owned(), Secret(value.to_owned()));
    }

    pub fn get(&self, name: &str) -> Option<Secret> {
        let from_file = self
            .file
            .get(&name.to_uppercase())
            .map(|secret| secret.0.clone());
        let mut values = std::env::var(name)
            .ok()
            .into_iter()
            .chain(from_file)
            .map(|value| value.trim().to_owned());
        values.find(|value| !value.is_empty()).map(Secret)
    }

    /// What `.env` adds to the process's environment, for a program that is started.
    pub(super) fn only_in_file(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_unset = |name: &str| std::env::var_os(name).is_none_or(|value| value.is_empty());
        let names = self.spellings.iter();
        names
            .filter_map(|name| Some((name.as_str(), self.file.get(&name.to_uppercase())?.expose())))
            .filter(move |(name, value)| !value.is_empty() && is_unset(name))
    }

    /// For a setting that is no secret.
    pub fn plain(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.0)
    }

    /// Like [`Self::get`], with an error that says `what` to set it to.
    ///
    /// # Errors
    /// Fails when the variable is unset, saying that it should hold `what`, or when `.env` has
    /// mangled it.
    pub fn require(&self, name: &str, what: &str) -> Result<Secret> {
        ensure!(
            !self.mangled.contains(&name.to_uppercase())
                || std::env::var(name).is_ok_and(|value| !value.is_empty()),
            "{name} in .env holds a $, which is read as the start of a variable; put the value in \
             'single quotes'"
        );
        self.get(name)
            .with_context(|| format!("{name} is not set; put {what} in the environment or in .env"))
    }
}

/// The names whose value lost a `$` that stands for no variable. The library reads the file again
/// with a mark in each one's place, which shows where they were. `${NAME}` is surely meant as a
/// variable.
fn mangled_names(text: &str, values: &HashMap<String, Secret>) -> HashSet<String> {
    const MARK: char = '\u{E000}';
    let marked = regex!(r"\\.|\$\{|(\$)").replace_all(text, |found: &regex::Captures<'_>| {
        match found.get(1) {
            Some(_) => MARK.to_string(),
            None => found[0].to_owned(),
        }
    });
    let marked: HashMap<String, String> = dotenvy::from_read_iter(marked.as_bytes())
        .flatten()
        .collect();
    let is_unset = |after_mark: &str| {
        let variable = after_mark
            .split(|letter: char| !letter.is_alphanumeric())
            .next()
            .unwrap_or_default();
        variable.is_empty()
            || !(marked.contains_key(variable) || std::env::var_os(variable).is_some())
    };
    let is_mangled = |(name, value): &(&String, &String)| {
        let is_intact = values
            .get(&name.to_uppercase())
            .is_some_and(|read| read.0 == value.replace(MARK, "$"));
        !is_intact && value.split(MARK).skip(1).any(is_unset)
    };
    marked
        .iter()
        .filter(is_mangled)
        .map(|(name, _)| name.to_uppercase())
        .collect()
}

impl Secret {
    /// The text itself. It must go nowhere but to the service that it is for.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(value)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces. Every line end becomes `\n`.
///
/// # Errors
/// Fails on a file that cannot be read, or that is in another encoding.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        "{} is not UTF-8; save it again as UTF-8",
        path.display()
    );
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Takes the password out of any connection string in `text`, which a library has quoted.
pub fn redact(text: &str) -> String {
    let in_url = regex!(r#"(://[^:/\s]*:)\S*@|(\b[\w.-]+:)[^\s"/@][^\s"]*@"#);
    let named = regex!(r#"(?i)((?:password|passwd|pwd)\s*(?:=|%3D))(?:\\"|[^\n"])*"#);
    let text = in_url.replace_all(text, |found: &regex::Captures<'_>| {
        match found.get(1).or(found.get(2)) {
            // Our own advice shows where a password goes.
            Some(_) if found[0].ends_with(":PASSWORD@") => found[0].to_owned(),
            before => format!("{}***@", before.map_or("", |before| before.as_str())),
        }
    });
    named.replace_all(&text, "$1***").into_owned()
}

//! A question about a file that only a person can answer.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A file can be read in several ways. It displays with no value of the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub struct Ambiguity {
    pub cause: String,
    pub readings: Vec<Reading>,
}

/// One way to read the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// A few words of our own, for a button.
    pub label: String,
    /// The settings that choose it, as the query of a URL.
    pub settings: String,
    /// What some cells come to under it. It is only for people who have the file itself.
    pub sample: String,
}

impl Ambiguity {
    pub(super) fn new(cause: String, readings: impl IntoIterator<Item = Reading>) -> Self {
        let readings = Vec::from_iter(readings);
        Self { cause, readings }
    }

    /// The same question, whose answer then holds for one file, sheet or column only.
    pub fn within(mut self, scope: &str) -> Self {
        for reading in &mut self.readings {
            let settings = reading.settings.split('&');
            let scoped = Vec::from_iter(settings.map(|setting| format!("{scope}.{setting}")));
            reading.settings = scoped.join("&");
        }
        self
    }
}

impl Reading {
    pub(super) fn new(label: &str, settings: &str, sample: String) -> Self {
        Self {
            label: label.to_owned(),
            settings: settings.to_owned(),
            sample,
        }
    }
}

impl fmt::Display for Ambiguity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let choice = |own: &Reading| format!("{} ({})", own.settings, own.label.to_lowercase());
        let choices = Vec::from_iter(self.readings.iter().map(choice));
        write!(f, "{}; choose {}", self.cause, choices.join(" or "))
    }
}

/// Says where in a folder or a workbook an error arose. An ambiguity gets the `scope` too.
pub fn locate(error: anyhow::Error, place: &str, scope: Option<&str>) -> anyhow::Error {
    match error.downcast::<Ambiguity>() {
        Ok(mut ambiguity) => {
            ambiguity.cause = format!("{place}, {}", ambiguity.cause);
            match scope {
                Some(scope) => ambiguity.within(scope).into(),
                None => ambiguity.into(),
            }
        }
        Err(error) => error.context(place.to_owned()),
    }
}

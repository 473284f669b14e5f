//! Asks a person at a terminal how an ambiguous data file is to be read.

use anyhow::Result;

use crate::config::{DataFiles, DatabaseUrl};
use crate::datafile::{Ambiguity, Reading};
use crate::frontend::terminal::Input;
use crate::render::{line, visible};
use crate::warehouse::Database;

/// The database's files with one more setting, if they raise a question and the person answers it.
pub async fn ask(database: &Database) -> Result<Option<DataFiles>> {
    let DatabaseUrl::Files(files) = &database.url else {
        return Ok(None);
    };
    // A sample could show what is hidden.
    if database.config.policy().hides_anything() {
        return Ok(None);
    }
    let Some(ambiguity) = database.ambiguity().await else {
        return Ok(None);
    };
    let Some(reading) = choose(&ambiguity).await? else {
        return Ok(None);
    };
    let mut files = files.clone();
    files.options.take_leading(&reading.settings)?;
    Ok(Some(files))
}

async fn choose(Ambiguity { cause, readings }: &Ambiguity) -> Result<Option<&Reading>> {
    eprintln!("Before I go on: {}.", line(cause, 500));
    for (number, Reading { label, sample, .. }) in (1..).zip(readings) {
        eprintln!("  {number}. {label}");
        for row in visible(sample).lines() {
            eprintln!("       {row}");
        }
    }
    let prompt = format!(
        "Which is right? 1 to {}, or Enter to leave it unread: ",
        readings.len()
    );
    let mut input = Input::open()?;
    while let Some(typed) = input
        .answer(&prompt)
        .await
        .filter(|own| !own.trim().is_empty())
    {
        let place = typed
            .trim()
            .parse::<usize>()
            .ok()
            .and_then(|number| number.checked_sub(1));
        if let Some(reading) = place.and_then(|place| readings.get(place)) {
            return Ok(Some(reading));
        }
    }
    Ok(None)
}

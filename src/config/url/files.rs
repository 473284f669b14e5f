//! The paths of data files, and of DuckDB's own.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{DatabaseUrl, option};
use crate::datafile::{FileFormat, FileOptions};

/// A data file or a folder of them, with the settings that follow its path.
#[derive(Clone, PartialEq, Eq)]
pub struct DataFiles {
    pub path: PathBuf,
    pub options: FileOptions,
}

/// Gives `None` for a path that is neither a folder, nor has the ending of a file that DuckDB
/// reads.
pub fn read(text: &str, folder: &Path) -> Result<Option<DatabaseUrl>> {
    let (path, query) = match text.rsplit_once('?') {
        Some((path, query)) if !folder.join(text).exists() => (folder.join(path), Some(query)),
        _ => (folder.join(text), None),
    };
    let has_ending = |ending: &str| {
        path.extension()
            .is_some_and(|own| own.eq_ignore_ascii_case(ending))
    };
    // A connection string may end in anything, and must not be printed as a path.
    if !path.exists() && text.split('?').next().is_some_and(super::has_signs) {
        return Ok(None);
    }
    if has_ending("duckdb") || has_ending("ddb") {
        option::refuse_all(query, |_, _| false)?;
        return Ok(Some(DatabaseUrl::Duckdb(path)));
    }
    if text.is_empty() || !(path.is_dir() || has_ending("txt") || FileFormat::of(&path)?.is_some())
    {
        return Ok(None);
    }
    let mut options = FileOptions::default();
    // A setting may start with a file's name, so the rules for a server's options do not fit.
    for setting in query
        .unwrap_or_default()
        .split('&')
        .filter(|own| !own.is_empty())
    {
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        options.set(&option::decode(name), &option::decode(value))?;
    }
    let path = std::path::absolute(path)?.components().collect();
    Ok(Some(DatabaseUrl::Files(DataFiles { path, options })))
}

/// In a form that [`read`] takes.
impl fmt::Display for DataFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.options.to_string() {
            options if options.is_empty() => write!(f, "{}", self.path.display()),
            options => write!(f, "{}?{options}", self.path.display()),
        }
    }
}

//! A table that Spark, Hive or Arrow has written as a folder of Parquet files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use regex::regex;

use crate::datafile::FileFormat;

const MAX_PARTS: usize = 20_000;
const MAX_DEPTH: usize = 10;

/// The files of one table.
#[derive(Default)]
pub struct ParquetParts {
    pub paths: Vec<PathBuf>,
    /// Whether they stand in folders such as `year=2024`, whose names give further columns.
    pub is_partitioned: bool,
}

impl ParquetParts {
    pub fn of_file(path: &Path) -> Self {
        Self {
            paths: vec![path.to_owned()],
            is_partitioned: false,
        }
    }

    /// Gives `None` for a folder whose files are tables of their own, or are not Parquet.
    ///
    /// # Errors
    /// Refuses a table whose log says which files are current, since the others hold deleted rows.
    pub fn in_folder(folder: &Path) -> Result<Option<Self>> {
        let mut parts = Self::default();
        parts.gather(folder, 0)?;
        parts.paths.sort();
        let is_numbered = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            regex!(r"^part[-._][0-9]{1,5}[-.]").is_match(&name) || is_hives(&name)
        };
        let is_one_table = is_parquet(folder)
            || folder.join("_SUCCESS").exists()
            || parts.is_partitioned
            || parts.paths.iter().all(is_numbered);
        if parts.paths.is_empty() || !is_one_table {
            return Ok(None);
        }
        let beside = folder.with_file_name("metadata");
        let logs = [folder.join("_delta_log"), folder.join(".hoodie")];
        let is_icebergs = folder.ends_with("data") && beside.is_dir();
        ensure!(
            !is_icebergs && !logs.iter().any(|log| log.exists()),
            "it is a Delta, Hudi or Iceberg table, whose files may hold deleted rows; export it as \
             plain Parquet"
        );
        parts.require_one_layout(folder)?;
        Ok(Some(parts))
    }

    /// DuckDB takes a column from each `name=value` in a part's whole path, and lets it replace a
    /// column that the part has.
    fn require_one_layout(&self, folder: &Path) -> Result<()> {
        ensure!(
            !self.is_partitioned || keys_in(folder).is_empty(),
            "its path has a folder with = in its name, which would be read as a column; give the \
             table's outermost folder, or move it"
        );
        let keys_of = |path: &Path| keys_in(path.parent().unwrap_or(path));
        for path in &self.paths {
            ensure!(
                keys_of(path) == keys_of(&self.paths[0]),
                "its parts stand in folders that give different columns"
            );
            ensure!(
                path.metadata()?.len() > 0,
                "one of its parts is an empty file, as after a copy that broke off"
            );
        }
        Ok(())
    }

    fn gather(&mut self, folder: &Path, depth: usize) -> Result<()> {
        ensure!(
            depth <= MAX_DEPTH,
            "its folders are more than {MAX_DEPTH} deep"
        );
        for entry in folder.read_dir()? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = entry.path();
            // The writers keep checksums, and their unfinished work, under such names.
            if name.starts_with(['.', '_']) {
                continue;
            }
            if path.is_dir() && name.contains('=') {
                self.gather(&path, depth + 1)?;
            } else if path.is_file() && (is_parquet(&path) || is_hives(&name)) {
                self.is_partitioned |= depth > 0;
                self.paths.push(path);
                ensure!(
                    self.paths.len() <= MAX_PARTS,
                    "it has more than {MAX_PARTS} parts"
                );
            }
        }
        Ok(())
    }
}

pub fn is_parquet(path: &Path) -> bool {
    matches!(FileFormat::of(path), Ok(Some(FileFormat::Parquet)))
}

/// The name in each `name=value` of a path.
fn keys_in(folder: &Path) -> Vec<String> {
    let key = |name: &OsStr| Some(name.to_string_lossy().split_once('=')?.0.to_owned());
    folder.iter().filter_map(key).collect()
}

/// Hive gives its files a number, and no ending.
fn is_hives(name: &str) -> bool {
    regex!(r"^[0-9]{6}_[0-9]+(?:_copy_[0-9]+)?$").is_match(name)
}

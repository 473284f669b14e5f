//! Copies data files into a private DuckDB file, so that no query needs permission to read a file.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use regex::regex;
use tokio_util::sync::CancellationToken;

use super::parts::{ParquetParts, is_parquet};
use super::program::{DISK_IS_FULL, DuckDbProgram};
use super::scratch::ScratchFolder;
use super::script::{Findings, LoadScript, table_name};
use super::stamp;
use crate::datafile::{self, Ambiguity, FileFormat, FileOptions, ReadContext};
use crate::render::{self, line};
use crate::sql::catalog::Pattern;
use crate::system::runtime::offload;
use crate::warehouse::{Result, WarehouseError};

const MAX_FILES: usize = 500;
const DATABASE: &str = "files.duckdb";

/// Data files, and how to read them.
#[derive(Clone)]
pub struct FileSource {
    /// One file or a folder of them. With `contents`, it is only a name.
    pub path: PathBuf,
    /// Present for a file that is on no disk.
    pub contents: Option<Arc<Vec<u8>>>,
    pub options: FileOptions,
    pub limits: ImportLimits,
    /// Errors never name a file whose table matches one of these.
    pub hidden_tables: Vec<Pattern>,
}

/// What one copy may cost.
#[derive(Clone, Copy)]
pub struct ImportLimits {
    /// The limit for a text file, and for a workbook once it is unpacked. Each is held in memory.
    pub sheet_bytes: u64,
    /// How many sheets of one workbook are read. Each takes DuckDB a third of a MiB.
    pub sheets: usize,
    /// The limit for a Parquet file once it is unpacked, if there is one.
    pub parquet_bytes: Option<u64>,
    pub time: Duration,
}

pub struct Import {
    folder: Arc<ScratchFolder>,
    pub findings: Findings,
}

/// A file, or a folder of Parquet parts.
struct DataFile {
    path: PathBuf,
    contents: Contents,
}

enum Contents {
    Delimited,
    Excel,
    Parquet(ParquetParts),
}

impl FileSource {
    /// Text that changes whenever one of the files does.
    pub(super) fn version(&self) -> Result<String> {
        let mut version = String::new();
        for file in self.files().map_err(explain)? {
            let paths = match &file.contents {
                Contents::Parquet(parts) => &parts.paths,
                Contents::Delimited | Contents::Excel => std::slice::from_ref(&file.path),
            };
            for path in paths {
                version += &stamp(path)?;
                // A file can become readable without changing.
                let place = || format!("cannot read {}", self.label(&file.path));
                File::open(path).with_context(place).map_err(explain)?;
            }
        }
        Ok(version)
    }

    /// In a folder, other files are passed over. So are the folders within, but for those that are
    /// named as Parquet files.
    fn files(&self) -> anyhow::Result<Vec<DataFile>> {
        if self.contents.is_some() || !self.path.is_dir() {
            let format = FileFormat::of(&self.path)?.unwrap_or(FileFormat::Delimited);
            return Ok(vec![DataFile::new(self.path.clone(), format)]);
        }
        let mut files = Vec::new();
        for entry in self.path.read_dir()? {
            let path = entry?.path();
            // Excel keeps a lock under such a name while a workbook is open.
            if name_of(&path).starts_with(['.', '~']) {
                continue;
            }
            if path.is_file() {
                let format = FileFormat::of(&path).with_context(|| self.label(&path))?;
                files.extend(format.map(|format| DataFile::new(path, format)));
            } else if path.is_dir() && is_parquet(&path) {
                files.extend(self.parts_in(&path)?);
            }
        }
        let is_a_part = |file: &DataFile| file.path.is_file() && is_parquet(&file.path);
        if files.iter().all(is_a_part)
            && let Some(table) = self.parts_in(&self.path)?
        {
            return Ok(vec![table]);
        }
        let folder = self.path.display();
        ensure!(
            !files.is_empty(),
            "{folder} has no CSV, TSV, Parquet or Excel file"
        );
        ensure!(
            files.len() <= MAX_FILES,
            "{folder} has more than {MAX_FILES} data files"
        );
        files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(files)
    }

    fn parts_in(&self, folder: &Path) -> anyhow::Result<Option<DataFile>> {
        let place = || format!("cannot read {}", self.label(folder));
        let parts = ParquetParts::in_folder(folder).with_context(place)?;
        Ok(parts.map(|parts| DataFile {
            path: folder.to_owned(),
            contents: Contents::Parquet(parts),
        }))
    }

    fn is_hidden(&self, path: &Path) -> bool {
        let table = table_name(&path.file_stem().unwrap_or_default().to_string_lossy());
        let mut hidden = self.hidden_tables.iter();
        hidden.any(|pattern| pattern.matches_table(&table))
    }

    /// What an error calls one of its files.
    fn label(&self, path: &Path) -> String {
        if self.is_hidden(path) {
            "the file of a hidden table".to_owned()
        } else {
            name_of(path)
        }
    }

    /// Writes clean copies into the folder, and returns the SQL that loads them.
    fn script(
        &self,
        folder: &ScratchFolder,
        abandoned: CancellationToken,
    ) -> anyhow::Result<(String, Findings)> {
        let context = ReadContext {
            bytes: self.limits.sheet_bytes,
            sheets: self.limits.sheets,
            is_abandoned: Arc::new(move || abandoned.is_cancelled()),
            this_year: TimeZone::UTC.to_datetime(Timestamp::now()).year(),
        };
        let mut script = LoadScript::new(folder);
        for file in self.files()? {
            self.add(&file, &context, &mut script).map_err(|error| {
                match error.is::<Ambiguity>() {
                    true => self.locate(error, &file.path),
                    false => error.context(format!("cannot read {}", self.label(&file.path))),
                }
            })?;
        }
        Ok((script.sql, script.findings))
    }

    fn add(
        &self,
        file: &DataFile,
        context: &ReadContext,
        script: &mut LoadScript<'_>,
    ) -> anyhow::Result<()> {
        let path = &file.path;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let options = self.options.within(&scope_of(path));
        let max_bytes = self.limits.parquet_bytes;
        match (&file.contents, &self.contents) {
            (Contents::Parquet(parts), None) => script.add_parquet(&stem, parts, max_bytes),
            (Contents::Parquet(_), Some(contents)) => {
                let copy = script.folder.join("attached.parquet");
                std::fs::write(&copy, &**contents)?;
                script.add_parquet(&stem, &ParquetParts::of_file(&copy), max_bytes)
            }
            (Contents::Delimited, _) => {
                let table = datafile::read_delimited(&self.bytes(path)?, &options, context)?;
                script.add_table(&stem, &table)
            }
            (Contents::Excel, _) => {
                let workbook = datafile::read_workbook(&self.bytes(path)?, &options, context)?;
                let findings = &mut script.findings;
                for error in workbook.left_out {
                    let error = self.locate(error, path);
                    findings
                        .left_out
                        .push(format!("A sheet is left out: {error:#}."));
                    findings.ambiguity = findings.ambiguity.take().or(error.downcast().ok());
                }
                let mut tables = workbook.tables.iter();
                tables.try_for_each(|table| script.add_table(&stem, table))
            }
        }
    }

    /// Names the file in an error. An answer about one file of a folder is not to hold for the others.
    fn locate(&self, error: anyhow::Error, path: &Path) -> anyhow::Error {
        let scope = (path != self.path && !self.is_hidden(path)).then(|| scope_of(path));
        datafile::locate(error, &format!("in {}", self.label(path)), scope.as_deref())
    }

    fn bytes(&self, path: &Path) -> anyhow::Result<Arc<Vec<u8>>> {
        if let Some(contents) = &self.contents {
            return Ok(contents.clone());
        }
        let limit = self.limits.sheet_bytes;
        ensure!(
            path.metadata()?.len() <= limit,
            "it is larger than the limit of {}; save it as Parquet, which has none",
            render::bytes(limit)
        );
        Ok(Arc::new(std::fs::read(path)?))
    }
}

impl DataFile {
    fn new(path: PathBuf, format: FileFormat) -> Self {
        let contents = match format {
            FileFormat::Delimited => Contents::Delimited,
            FileFormat::Excel => Contents::Excel,
            FileFormat::Parquet => Contents::Parquet(ParquetParts::of_file(&path)),
        };
        Self { path, contents }
    }
}

impl Import {
    /// Reads every file whole.
    ///
    /// # Errors
    /// Names the file that cannot be read, and the setting that would help.
    pub(super) async fn of(source: &FileSource, program: &DuckDbProgram) -> Result<Self> {
        let folder = Arc::new(ScratchFolder::new().map_err(|error| explain(error.into()))?);
        let own_folder = folder.clone();
        let own = source.clone();
        let time = source.limits.time;
        let abandoned = CancellationToken::new();
        let _stop_on_drop = abandoned.clone().drop_guard();
        let load = async {
            let (script, findings) = offload(move || own.script(&own_folder, abandoned))
                .await
                .map_err(explain)?;
            program
                .fill(&folder.join(DATABASE), &script)
                .await
                .map(|()| findings)
                .map_err(|error| match error {
                    // DuckDB's message may name any file or column.
                    WarehouseError::Sql(_) if source.options.withholds_names => {
                        WarehouseError::Fatal(format!(
                            "DuckDB cannot read {}; to see why, give it to `countersign chat \
                             --database-url`",
                            source.label(&source.path)
                        ))
                    }
                    WarehouseError::Sql(cause) => WarehouseError::Fatal(format!(
                        "cannot read {}: {cause}",
                        name_of(&source.path)
                    )),
                    other => other,
                })
        };
        let too_slow = |_| {
            WarehouseError::Fatal(format!(
                "reading {} took more than {time:?}",
                name_of(&source.path)
            ))
        };
        let findings = tokio::time::timeout(time, load).await.map_err(too_slow)??;
        Ok(Self { folder, findings })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(DATABASE)
    }
}

/// What a setting calls a file, such as `sales_csv`.
fn scope_of(path: &Path) -> String {
    let name = name_of(path).to_lowercase();
    regex!(r"\W").replace_all(&name, "_").into_owned()
}

fn name_of(path: &Path) -> String {
    line(&path.file_name().unwrap_or_default().to_string_lossy(), 100)
}

fn explain(error: anyhow::Error) -> WarehouseError {
    let error = match error.downcast::<Ambiguity>() {
        Ok(ambiguity) => return WarehouseError::Ambiguous(ambiguity),
        Err(error) => error,
    };
    let mut causes = error.chain();
    let of_system = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>());
    match of_system
        .filter(|cause| cause.raw_os_error().is_some())
        .map(std::io::Error::kind)
    {
        Some(ErrorKind::StorageFull) => WarehouseError::Unavailable(DISK_IS_FULL.to_owned()),
        None | Some(ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            WarehouseError::Fatal(format!("{error:#}"))
        }
        Some(_) => WarehouseError::Unavailable(format!("{error:#}")),
    }
}

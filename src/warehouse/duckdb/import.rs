//! Copies data files into a private DuckDB file, so that no query needs permission to read a file.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio_util::sync::CancellationToken;

use super::program::{DISK_IS_FULL, DuckDbProgram};
use super::scratch::ScratchFolder;
use super::stamp;
use crate::datafile::{self, FileFormat, FileOptions, FileTable, ReadLimits};
use crate::render::{self, line};
use crate::sql::catalog::{Pattern, TableName};
use crate::sql::dialect::Dialect;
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
}

impl FileSource {
    /// Text that changes whenever one of the files does.
    pub(super) fn version(&self) -> Result<String> {
        let files = self.files().map_err(explain)?;
        let version_of = |(path, _): &(PathBuf, FileFormat)| {
            let stamp = stamp(path)?;
            // A file can become readable without changing.
            let opened =
                File::open(path).with_context(|| format!("cannot read {}", self.label(path)));
            opened.map(|_| stamp).map_err(explain)
        };
        files.iter().map(version_of).collect()
    }

    /// In a folder, other files and the folders within are passed over.
    fn files(&self) -> anyhow::Result<Vec<(PathBuf, FileFormat)>> {
        if self.contents.is_some() || !self.path.is_dir() {
            let format = FileFormat::of(&self.path)?.unwrap_or(FileFormat::Delimited);
            return Ok(vec![(self.path.clone(), format)]);
        }
        let mut files = Vec::new();
        for entry in self.path.read_dir()? {
            let path = entry?.path();
            // Excel keeps a lock under such a name while a workbook is open.
            if name_of(&path).starts_with(['.', '~']) || !path.is_file() {
                continue;
            }
            let format = FileFormat::of(&path).with_context(|| self.label(&path))?;
            files.extend(format.map(|format| (path, format)));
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
        files.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(files)
    }

    /// What an error calls one of its files.
    fn label(&self, path: &Path) -> String {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let table = TableName::new("main", table_name(&stem));
        let mut hidden = self.hidden_tables.iter();
        if hidden.any(|pattern| pattern.matches_table(&table)) {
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
    ) -> anyhow::Result<String> {
        let limits = ReadLimits {
            bytes: self.limits.sheet_bytes,
            sheets: self.limits.sheets,
            is_abandoned: Arc::new(move || abandoned.is_cancelled()),
        };
        let mut script = LoadScript {
            folder,
            tables: Vec::new(),
            sql: String::new(),
        };
        for (path, format) in self.files()? {
            self.add(&path, format, &limits, &mut script)
                .with_context(|| format!("cannot read {}", self.label(&path)))?;
        }
        Ok(script.sql)
    }

    fn add(
        &self,
        path: &Path,
        format: FileFormat,
        limits: &ReadLimits,
        script: &mut LoadScript<'_>,
    ) -> anyhow::Result<()> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let tables = match (format, &self.contents) {
            (FileFormat::Parquet, None) => return script.add_parquet(&stem, path, self.limits),
            (FileFormat::Parquet, Some(contents)) => {
                let copy = script.folder.join("attached.parquet");
                std::fs::write(&copy, &**contents)?;
                return script.add_parquet(&stem, &copy, self.limits);
            }
            (FileFormat::Delimited, _) => {
                vec![datafile::read_delimited(
                    &self.bytes(path)?,
                    &self.options,
                    limits,
                )?]
            }
            (FileFormat::Excel, _) => {
                datafile::read_workbook(&self.bytes(path)?, &self.options, limits)?
            }
        };
        tables
            .iter()
            .try_for_each(|table| script.add_table(&stem, table))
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

impl Import {
    /// Reads every file whole.
    ///
    /// # Errors
    /// Names the file that cannot be read, and the setting that would help.
    pub(super) async fn of(source: &FileSource, program: &DuckDbProgram) -> Result<Self> {
        let folder = Arc::new(ScratchFolder::new().map_err(|error| explain(error.into()))?);
        let import = Self {
            folder: folder.clone(),
        };
        let own = source.clone();
        let time = source.limits.time;
        let abandoned = CancellationToken::new();
        let _stop_on_drop = abandoned.clone().drop_guard();
        let load = async {
            let script = offload(move || own.script(&folder, abandoned))
                .await
                .map_err(explain)?;
            program
                .fill(&import.path(), &script)
                .await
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
        tokio::time::timeout(time, load).await.map_err(too_slow)??;
        Ok(import)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(DATABASE)
    }
}

struct LoadScript<'a> {
    folder: &'a ScratchFolder,
    tables: Vec<String>,
    sql: String,
}

impl LoadScript<'_> {
    fn add_table(&mut self, stem: &str, table: &FileTable) -> anyhow::Result<()> {
        let name = match &table.sheet {
            Some(sheet) => self.claim(&format!("{stem}_{sheet}"))?,
            None => self.claim(stem)?,
        };
        let clean = self.folder.join(format!("{}.csv", self.tables.len()));
        table.write_rows(File::create(&clean)?)?;
        let column = |column: &datafile::FileColumn| {
            format!(
                "{} {}",
                Dialect::Duckdb.quote(&column.name),
                column.sql_type()
            )
        };
        let columns = Vec::from_iter(table.columns.iter().map(column)).join(", ");
        self.sql += &format!(
            "CREATE TABLE {name} ({columns});\n\
             COPY {name} FROM {} (FORMAT csv, AUTO_DETECT false, HEADER false, DELIMITER ',', \
             QUOTE '\"', ESCAPE '\"', MAX_LINE_SIZE 16000000);\n\
             COMMENT ON TABLE {name} IS {};\n",
            exactly(&clean),
            Dialect::Duckdb.literal(&table.notes.join(" "))
        );
        Ok(())
    }

    fn add_parquet(&mut self, stem: &str, path: &Path, limits: ImportLimits) -> anyhow::Result<()> {
        let name = self.claim(stem)?;
        let path = exactly(path);
        if let Some(limit) = limits.parquet_bytes {
            // Runs of one value, and one long text in many rows, take next to no room in the file.
            let refusal = format!(
                "error('it unpacks to more than the limit of {}')",
                render::bytes(limit)
            );
            self.sql += &format!(
                "SELECT {refusal} FROM parquet_metadata({path}) \
                 HAVING sum(greatest(total_uncompressed_size, 8 * num_values)) > {limit};\n\
                 SELECT {refusal} FROM (SELECT sum(strlen(COLUMNS(*)::VARCHAR)) \
                 FROM read_parquet({path})) WHERE list_sum(list_value(*COLUMNS(*))) > {limit};\n"
            );
        }
        self.sql += &format!(
            "CREATE TABLE {name} AS FROM read_parquet({path}, hive_partitioning = false);\n"
        );
        Ok(())
    }

    /// Reserves a table's name, and returns it in quotes. Fails if another file has taken it.
    fn claim(&mut self, stem: &str) -> anyhow::Result<String> {
        let name = table_name(stem);
        ensure!(
            self.tables
                .iter()
                .all(|taken| !taken.eq_ignore_ascii_case(&name)),
            "another file gives a table the name {name} too; rename one of them"
        );
        self.tables.push(name.clone());
        Ok(Dialect::Duckdb.quote(&name))
    }
}

/// A name with a dot or a slash would pass for that of a file.
fn table_name(stem: &str) -> String {
    line(stem, 100).replace(['.', '/', '\\'], "_")
}

/// A path as a SQL string, escaped so that DuckDB does not read it as a glob.
fn exactly(path: &Path) -> String {
    let path = path.to_string_lossy();
    Dialect::Duckdb.literal(&regex::regex!(r"[*?\[]").replace_all(&path, "[$0]"))
}

fn name_of(path: &Path) -> String {
    line(&path.file_name().unwrap_or_default().to_string_lossy(), 100)
}

fn explain(error: anyhow::Error) -> WarehouseError {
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

//! DuckDB's own program, run as a child for one statement.
//!
//! The file is opened read-only, with no extension, no other file and no shell. The statement
//! reaches it as a string inside `query()`, which admits one SELECT and nothing else.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use regex::regex;
use serde_json::{Map, Value};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStdout, Command};
use tokio::sync::OnceCell;

use super::child::ChildGroup;
use crate::config::Env;
use crate::render::shorten;
use crate::sql::dialect::Dialect;
use crate::sql::rows::{Heading, Kind};
use crate::system::http::string;
use crate::warehouse::collect::MAX_ROW_BYTES;
use crate::warehouse::introspect::TextRow;
use crate::warehouse::stream::RowStream;
use crate::warehouse::{Result, WarehouseError};

const MISSING: &str = "this needs the program `duckdb`; get it with `pip install duckdb-cli` or \
    from duckdb.org, and put it on the PATH, or its path in COUNTERSIGN_DUCKDB";
const LOCKED_DOWN: &str = "SET autoinstall_known_extensions = false; \
    SET autoload_known_extensions = false; SET memory_limit = '1GiB';";
pub const DISK_IS_FULL: &str = "the disk of the bot's temporary folder is full";
/// DuckDB keeps to its `memory_limit` only for rows, and not for one large value. So the process
/// is capped too: a little above that limit, or far below it where no row is read.
const PROCESS_BYTES: u64 = 1536 << 20;
const PROCESS_BYTES_TO_BIND: u64 = 256 << 20;
/// JSON can spell one byte in six.
const MAX_LINE_BYTES: u64 = 6 * MAX_ROW_BYTES as u64;

pub struct DuckDbProgram {
    path: PathBuf,
    /// From version 2 on, it can end a statement by itself, even if the bot has been killed.
    has_time_limit: OnceCell<bool>,
}

/// One statement, and the child that runs it.
pub struct DuckDbStatement {
    command: Command,
    script: String,
    max_bytes: u64,
    running: Option<(ChildGroup, BufReader<ChildStdout>)>,
}

impl DuckDbProgram {
    /// Uses the program that the environment names, or else the one on the PATH.
    pub fn new(env: &Env) -> Self {
        Self {
            path: env
                .plain("COUNTERSIGN_DUCKDB")
                .unwrap_or("duckdb".to_owned())
                .into(),
            has_time_limit: OnceCell::new(),
        }
    }

    /// Readies a query on a file, and runs nothing yet.
    pub async fn statement(
        &self,
        file: &Path,
        sql: &str,
        session: DuckDbSession,
    ) -> Result<DuckDbStatement> {
        let zone = Dialect::Duckdb.literal(session.zone.iana_name().unwrap_or("UTC"));
        let mut settings = format!("{LOCKED_DOWN} SET temp_directory = ''; SET TimeZone = {zone};");
        if self.has_time_limit().await? {
            let limit_ms = (session.timeout + Duration::from_secs(5)).as_millis();
            settings += &format!(" SET max_execution_time = {limit_ms};");
        }
        let mut command = self.command();
        command
            .args([
                "-readonly",
                "-jsonlines",
                "-cmd",
                &settings,
                "-cmd",
                ".safe_mode",
            ])
            .arg(file);
        let described = Dialect::Duckdb.literal(&format!("DESCRIBE {sql}"));
        let mut script =
            format!("SELECT list([column_name, column_type]) FROM query({described});\n");
        if session.reads_rows {
            script += &format!(
                "SELECT COLUMNS(*)::VARCHAR FROM query({});\n",
                Dialect::Duckdb.literal(sql)
            );
        }
        Ok(DuckDbStatement {
            command,
            script,
            max_bytes: match session.reads_rows {
                true => PROCESS_BYTES,
                false => PROCESS_BYTES_TO_BIND,
            },
            running: None,
        })
    }

    /// Runs a script of our own on a new file, which it may write.
    pub async fn fill(&self, file: &Path, script: &str) -> Result<()> {
        let mut command = self.command();
        command
            .args(["-cmd", LOCKED_DOWN])
            .arg(file)
            .stdout(Stdio::null());
        finish(spawn(&mut command, script, PROCESS_BYTES).await?).await
    }

    /// Fails if the program is missing, and says how to get it.
    pub async fn require(&self) -> Result<()> {
        self.has_time_limit().await.map(drop)
    }

    async fn has_time_limit(&self) -> Result<bool> {
        let ask = async || {
            let output = self.command().arg("-version").output().await;
            let output = output.ok().filter(|output| output.status.success());
            let output = output.ok_or_else(|| WarehouseError::Fatal(MISSING.to_owned()))?;
            Ok(!output.stdout.starts_with(b"v1."))
        };
        self.has_time_limit.get_or_try_init(ask).await.copied()
    }

    /// The child gets none of the bot's secrets. It keeps the PATH, which a launcher may need.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .args(["-no-init", "-bail"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }
}

pub struct DuckDbSession {
    pub zone: TimeZone,
    pub timeout: Duration,
    /// When false, the statement is only bound, and gives just its columns.
    pub reads_rows: bool,
}

impl DuckDbStatement {
    /// The values of the next line of output, or `None` once the child has ended well.
    async fn next_values(&mut self) -> Result<Option<Vec<Value>>> {
        let Some((_, output)) = &mut self.running else {
            return Ok(None);
        };
        let mut line = Vec::new();
        output
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .await
            .map_err(broke_off)?;
        if line.len() as u64 == MAX_LINE_BYTES {
            return Err(WarehouseError::RowTooLarge);
        }
        if let Ok(object) = serde_json::from_slice::<Map<String, Value>>(&line) {
            return Ok(Some(object.into_values().collect()));
        }
        if line.ends_with(b"\n") && !line.trim_ascii().is_empty() {
            return Err(WarehouseError::Fatal(
                "DuckDB printed something that is no row".to_owned(),
            ));
        }
        match self.running.take() {
            Some((child, _open_output)) => finish(child).await.map(|()| None),
            None => Ok(None),
        }
    }
}

#[async_trait]
impl RowStream for DuckDbStatement {
    async fn start(&mut self) -> Result<Vec<Heading>> {
        let mut child = spawn(&mut self.command, &self.script, self.max_bytes).await?;
        let output = child.take_output().expect("its output is piped");
        self.running = Some((child, BufReader::new(output)));
        let described = self.next_values().await?.unwrap_or_default();
        let columns = described.first().and_then(Value::as_array);
        let columns = columns.ok_or_else(|| broke_off("it named no column"))?;
        let heading =
            |column: &Value| Heading::new(string(&column[0]), kind_of(&string(&column[1])));
        Ok(columns.iter().map(heading).collect())
    }

    async fn next_row(&mut self) -> Result<Option<TextRow>> {
        let cell = |value: Value| value.as_str().map(str::to_owned);
        let values = self.next_values().await?;
        Ok(values.map(|values| values.into_iter().map(cell).collect()))
    }

    async fn close(&mut self) {
        self.running = None;
    }
}

async fn spawn(command: &mut Command, script: &str, max_bytes: u64) -> Result<ChildGroup> {
    let started = ChildGroup::start(command, script, max_bytes).await;
    started.map_err(|error| WarehouseError::Unavailable(format!("DuckDB did not start: {error}")))
}

async fn finish(child: ChildGroup) -> Result<()> {
    let (status, message) = child.finish().await.map_err(broke_off)?;
    if status.success() {
        return Ok(());
    }
    // The further lines offer names in place of a mistaken one, and those may be hidden.
    let message = shorten(message.lines().next().unwrap_or_default(), 1000);
    let cannot_open = regex!(r"^(?:Error: unable to open database|IO Error|Serialization Error)");
    let is_out_of_memory = regex!(r"^(?:Out of Memory Error|.*std::bad_alloc)");
    Err(match message {
        message if is_out_of_memory.is_match(&message) => {
            WarehouseError::Sql("it needs more memory than DuckDB is allowed".to_owned())
        }
        message if message.is_empty() => broke_off(status),
        message if message.contains("No space left on device") => {
            WarehouseError::Unavailable(DISK_IS_FULL.to_owned())
        }
        message if !cannot_open.is_match(&message) => WarehouseError::Sql(message),
        message if message.contains("Could not set lock") => {
            WarehouseError::Unavailable("another program has the file open for writing".to_owned())
        }
        message => WarehouseError::Fatal(message),
    })
}

fn broke_off(cause: impl std::fmt::Display) -> WarehouseError {
    WarehouseError::Interrupted(format!("DuckDB broke off: {cause}"))
}

fn kind_of(sql_type: &str) -> Kind {
    let number = regex!(
        r"^(?:U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|BIGNUM|DECIMAL\([0-9, ]*\))$"
    );
    if number.is_match(sql_type) {
        Kind::Number
    } else if regex!(r"(?s)^(?:VARCHAR|ENUM\(.*\))$").is_match(sql_type) {
        Kind::Text
    } else if regex!(r"^(?:DATE|TIMESTAMP[A-Z_ ]*)$").is_match(sql_type) {
        Kind::Date
    } else {
        Kind::Other
    }
}

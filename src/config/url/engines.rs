//! What each engine makes of a URL's options, under the names that libpq, JDBC, SQLAlchemy and
//! Prisma give them.
//!
//! Invariant: an option is honoured or refused by name. None is ignored.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;
use url::Url;

use super::option::{CONNECT_TIMEOUT, UrlOption, decode, encode, last_value, read};
use super::server::{Server, Tls, TlsMode};

pub fn postgres(url: Url) -> Result<Server> {
    let (mut builder, options) = Builder::new(url)?;
    for option in &options {
        let value = option.value.as_str();
        match (option.name.as_str(), option.word().as_str()) {
            ("host" | "hostaddr" | "port" | "dbname", _) => builder.pass(&option.name, value),
            // Some tools write a space as a plus.
            ("options", _) => {
                builder.pass("options", &value.replace("-c+", "-c ").replace("+-", " -"))
            }
            // With no host in the URL, libpq's own default must still apply.
            ("user" | "password", _) if builder.host().is_none() => {
                builder.pass(&option.name, value)
            }
            ("applicationname", _) => builder.pass("application_name", value),
            (name, _) if name.starts_with("options[") && name.ends_with(']') => {
                builder.pass(&option.written, value)
            }
            ("currentschema" | "searchpath", _) => builder.schemas = search_path(value),
            ("schema", _) => builder.schemas = vec![value.to_owned()],
            ("connecttimeout" | "logintimeout", _) => {
                builder.connect_timeout = option.time(Duration::from_secs)?
            }
            // The driver cannot bind the channel. A verified certificate stops the same attack.
            ("channelbinding", "require") => builder.set_mode(TlsMode::VerifyHost, option)?,
            // These ask for what every connection does anyway.
            ("pgbouncer", "true" | "false")
            | ("statementcachecapacity" | "statementcachesize" | "preparethreshold", "0")
            | ("channelbinding" | "gssencmode", "disable" | "prefer")
            | ("targetsessionattrs" | "targetservertype", "any")
            | ("clientencoding", "utf8") => {}
            _ => builder.take_common(option)?,
        }
    }
    // The driver reads libpq's variables, so the choice of TLS must see them too.
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    if let Some(value) = variable("PGSSLMODE").filter(|_| builder.mode.is_none()) {
        builder.take_common(&UrlOption::new("sslmode", &value))?;
    }
    if variable("PGCHANNELBINDING").is_some_and(|value| value == "require") {
        let option = UrlOption::new("PGCHANNELBINDING", "require");
        builder.set_mode(TlsMode::VerifyHost, &option)?;
    }
    builder.root_certificate = builder.root_certificate.or(variable("PGSSLROOTCERT"));
    builder.client_certificate = builder.client_certificate.or(variable("PGSSLCERT"));
    builder.client_key = builder.client_key.or(variable("PGSSLKEY"));
    if let Some(address) = variable("PGHOSTADDR").filter(|_| builder.passed("hostaddr").is_none()) {
        builder.pass("hostaddr", &address);
    }
    let host = builder
        .passed("host")
        .or_else(|| builder.host())
        .or_else(|| variable("PGHOST"));
    let is_local = host
        .iter()
        .chain(&builder.passed("hostaddr"))
        .all(|host| is_this_machine(host));
    builder.finish(if is_local {
        TlsMode::Preferred
    } else {
        TlsMode::VerifyHost
    })
}

pub fn mysql(url: Url) -> Result<Server> {
    let (mut builder, options) = Builder::new(url)?;
    for option in &options {
        let value = option.value.as_str();
        match (option.name.as_str(), option.word().as_str()) {
            ("socket" | "unixsocket", _) => builder.pass("socket", value),
            ("collation" | "connectioncollation", _) => builder.pass("collation", value),
            ("tlssniservername", _) => builder.pass("tls-sni-servername", value),
            ("timezone" | "servertimezone" | "connectiontimezone", "server" | "system") => {}
            ("timezone" | "servertimezone" | "connectiontimezone", _) => {
                builder.time_zone = Some(option.time_zone()?)
            }
            ("connecttimeout", _) if option.written == "connectTimeout" => {
                builder.connect_timeout = option.time(Duration::from_millis)?;
            }
            ("connecttimeout", _) => builder.connect_timeout = option.time(Duration::from_secs)?,
            // In JDBC this asks for TLS, and leaves verifying to another option.
            ("usessl" | "requiressl", "true") => {
                builder.least_mode = builder.least_mode.max(TlsMode::Required)
            }
            ("usessl", "false") | ("ssldisabled", "true") => {
                builder.set_mode(TlsMode::Off, option)?
            }
            ("verifyservercertificate" | "sslverifycert", "true") => {
                builder.set_mode(TlsMode::VerifyAuthority, option)?;
            }
            ("verifyservercertificate" | "sslverifycert", "false") => {
                builder.set_mode(TlsMode::Required, option)?
            }
            ("sslverifyidentity" | "sslcheckhostname", "true") => {
                builder.set_mode(TlsMode::VerifyHost, option)?
            }
            // These ask for what every connection does anyway.
            ("charset" | "characterencoding", "utf8" | "utf8mb4")
            | ("useunicode" | "allowpublickeyretrieval", "true")
            | ("requiressl" | "ssldisabled", "false") => {}
            _ => builder.take_common(option)?,
        }
    }
    let is_local = builder.passed("socket").is_some()
        || builder.host().is_none_or(|host| is_this_machine(&host));
    builder.finish(if is_local {
        TlsMode::Preferred
    } else {
        TlsMode::VerifyHost
    })
}

pub fn sql_server(url: Url) -> Result<Server> {
    let (mut builder, options) = Builder::new(url)?;
    let mut is_trusted = false;
    let mut is_encrypted = true;
    for option in &options {
        match (option.name.as_str(), option.word().as_str()) {
            ("database" | "databasename" | "initialcatalog", _) => {
                builder.url.set_path(&format!("/{}", encode(&option.value)))
            }
            ("trustservercertificate", "true" | "yes") => is_trusted = true,
            ("encrypt", "false" | "no" | "optional") => is_encrypted = false,
            ("instancename" | "instance", _) => bail!(super::NAMED_INSTANCE),
            ("cafile", _) => builder.root_certificate = Some(option.value.clone()),
            ("connecttimeout" | "logintimeout", _) => {
                builder.connect_timeout = option.time(Duration::from_secs)?
            }
            ("user" | "username" | "userid" | "uid" | "password" | "pwd", _) => {
                builder.take_common(option)?
            }
            // These ask for what every connection does anyway. `driver` names the other tool's own.
            ("trustservercertificate", "false" | "no")
            | ("encrypt", "true" | "yes" | "mandatory")
            | ("applicationintent", "readonly")
            | ("driver", _) => {}
            _ => return Err(option.refusal()),
        }
    }
    ensure!(
        !is_trusted || builder.root_certificate.is_none(),
        "the URL has both `trust_server_certificate` and `ca_file`; keep `ca_file`, which \
         verifies the server"
    );
    builder.finish(match (is_encrypted, is_trusted) {
        (false, _) => TlsMode::Off,
        (true, true) => TlsMode::Required,
        (true, false) => TlsMode::VerifyHost,
    })
}

/// A server whose options are still being read.
pub(super) struct Builder {
    url: Url,
    mode: Option<TlsMode>,
    /// The lowest TLS mode that the options imply, where they name no mode themselves.
    least_mode: TlsMode,
    root_certificate: Option<String>,
    client_certificate: Option<String>,
    client_key: Option<String>,
    schemas: Vec<String>,
    time_zone: Option<TimeZone>,
    connect_timeout: Duration,
}

impl Builder {
    pub(super) fn new(mut url: Url) -> Result<(Self, Vec<UrlOption>)> {
        let options = read(url.query())?;
        url.set_query(None);
        let builder = Self {
            url,
            mode: None,
            least_mode: TlsMode::Off,
            root_certificate: None,
            client_certificate: None,
            client_key: None,
            schemas: Vec::new(),
            time_zone: None,
            connect_timeout: CONNECT_TIMEOUT,
        };
        Ok((builder, options))
    }

    /// Takes an option for the login or for TLS, and refuses any other.
    pub(super) fn take_common(&mut self, option: &UrlOption) -> Result<()> {
        let value = option.value.clone();
        match (option.name.as_str(), option.word().as_str()) {
            ("user" | "username" | "userid" | "uid", _) => {
                self.url_with_host()
                    .set_username(&encode(&value))
                    .map_err(|()| option.refusal())?;
            }
            ("password" | "pwd", _) => {
                self.url_with_host()
                    .set_password(Some(&encode(&value)))
                    .map_err(|()| option.refusal())?;
            }
            ("sslmode" | "ssl", "disable" | "disabled" | "false" | "0") => {
                self.set_mode(TlsMode::Off, option)?;
            }
            ("sslmode" | "ssl", "allow" | "prefer" | "preferred") => {
                self.set_mode(TlsMode::Preferred, option)?
            }
            ("sslmode" | "ssl", "require" | "required" | "trust" | "noverify") => {
                self.set_mode(TlsMode::Required, option)?;
            }
            ("sslmode" | "ssl", "verifyca") => self.set_mode(TlsMode::VerifyAuthority, option)?,
            ("sslmode" | "ssl", "verifyfull" | "verifyidentity") => {
                self.set_mode(TlsMode::VerifyHost, option)?
            }
            // JDBC reads this as verify-full, unless `sslmode` says otherwise.
            ("ssl", "true" | "1") => self.least_mode = TlsMode::VerifyHost,
            ("sslaccept", "strict") => self.set_mode(TlsMode::VerifyHost, option)?,
            ("sslaccept", "acceptinvalidcerts") => self.set_mode(TlsMode::Required, option)?,
            ("sslrootcert", "system") => self.set_mode(TlsMode::VerifyHost, option)?,
            ("sslrootcert" | "sslca" | "serversslcert", _) => self.root_certificate = Some(value),
            ("sslcert", _) => self.client_certificate = Some(value),
            ("sslkey", _) => self.client_key = Some(value),
            _ => return Err(option.refusal()),
        }
        Ok(())
    }

    /// Of two options that both ask for encryption, the stricter holds.
    pub(super) fn set_mode(&mut self, mode: TlsMode, option: &UrlOption) -> Result<()> {
        if self
            .mode
            .is_some_and(|earlier| (earlier == TlsMode::Off) != (mode == TlsMode::Off))
        {
            bail!(
                "the URL's option `{}` contradicts an earlier one about TLS; keep one of them",
                option.written
            );
        }
        self.mode = self.mode.max(Some(mode));
        Ok(())
    }

    /// A URL with no host has no room for a login.
    fn url_with_host(&mut self) -> &mut Url {
        if self.host().is_none() {
            self.url
                .set_host(Some("localhost"))
                .expect("localhost is a valid host");
        }
        &mut self.url
    }

    /// Hands an option to the driver.
    pub(super) fn pass(&mut self, name: &str, value: &str) {
        self.url.query_pairs_mut().append_pair(name, value);
    }

    fn passed(&self, name: &str) -> Option<String> {
        last_value(&self.url, name)
    }

    pub(super) fn host(&self) -> Option<String> {
        let host = self.url.host_str().filter(|host| !host.is_empty())?;
        Some(decode(host))
    }

    pub(super) fn finish(mut self, default_mode: TlsMode) -> Result<Server> {
        // Prisma's `sslcert` is the server's authority. A client's certificate comes with its key.
        if self.client_key.is_none() && self.root_certificate.is_none() {
            self.root_certificate = self.client_certificate.take();
        }
        let is_asked_for = self.least_mode > TlsMode::Off;
        let mut mode = match self.mode {
            Some(TlsMode::Off) if is_asked_for => {
                bail!("the URL's options turn TLS both on and off; keep one of them")
            }
            Some(mode) if is_asked_for => mode.max(TlsMode::Required),
            Some(mode) => mode,
            None => default_mode.max(self.least_mode),
        };
        // An authority that is named is used, as libpq does.
        if self.root_certificate.is_some() && mode != TlsMode::Off {
            mode = mode.max(TlsMode::VerifyAuthority);
        }
        let tls = Tls {
            mode,
            root_certificate: self.root_certificate,
            client_certificate: self.client_certificate,
            client_key: self.client_key,
        };
        Ok(Server {
            url: self.url,
            tls,
            schemas: self.schemas,
            time_zone: self.time_zone,
            connect_timeout: self.connect_timeout,
            password_command: None,
        })
    }
}

pub(super) fn is_this_machine(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|ip| ip.is_loopback())
}

/// As in SQL, a name that is not quoted is in lower case.
fn search_path(path: &str) -> Vec<String> {
    let fold = |name: &str| {
        name.strip_prefix('"')
            .map_or_else(|| name.to_lowercase(), |rest| rest.replace('"', ""))
    };
    path.split(',')
        .map(|name| fold(name.trim()))
        .filter(|name| !name.is_empty())
        .collect()
}

//! Connects sqlx to PostgreSQL through a relay in this process.
//!
//! Left to itself, sqlx starts every session in UTC with American dates, and the server then has no
//! way to say what the login's own settings were. It also makes room for a message of any size. So
//! the relay opens the connection, sends a start-up message of its own, and stops at an oversized
//! one.

use std::future::poll_fn;
use std::io;
use std::net::Ipv4Addr;

use percent_encoding::percent_decode_str;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};
use sqlx_core::net::tls::{self, CertificateInput, TlsConfig, TlsConnector};
use sqlx_core::net::{Socket, SocketIntoBox, connect_uds};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OnceCell;

use super::TOO_LARGE;
use crate::config::{Secret, Server, Tls, TlsMode};
use crate::warehouse::collect::MAX_ROW_BYTES;

/// Above the largest row, so that the query's own check on that comes first.
const MAX_MESSAGE_BYTES: usize = MAX_ROW_BYTES * 2;
const PROTOCOL_VERSION: [u8; 4] = [0, 3, 0, 0];
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

type ServerSocket = Box<dyn Socket>;

pub struct Relay {
    pub server: Server,
    /// The driver's reading of the URL, which adds libpq's variables and password file.
    options: PgConnectOptions,
    /// Built once, since it reads all of the system's certificates.
    connector: OnceCell<TlsConnector>,
}

impl Relay {
    /// Prepares to connect to `server`, and opens nothing yet.
    pub fn new(server: &Server) -> sqlx::Result<Self> {
        Ok(Self {
            server: server.clone(),
            options: PgConnectOptions::from_url(&server.url)?,
            connector: OnceCell::new(),
        })
    }

    /// Logs in with `password`, or else with the URL's own.
    pub async fn connect(&self, password: Option<Secret>) -> sqlx::Result<PgConnection> {
        let options = &self.options;
        let mut socket = self.open().await?;
        send(&mut socket, &startup_message(options)).await?;
        // A certificate that is not accepted may show only now, and its error must not be lost in
        // the relay.
        let mut greeting = vec![0; 1 << 10];
        let length = receive(&mut socket, &mut greeting).await?;
        let mut messages = Messages::default();
        let (greeting, false) = messages.pass(&greeting[..length]) else {
            return Err(not_postgres());
        };

        // Another local user could reach the port first, and must not be handed the open session.
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| io::Error::other(error.to_string()))?;
        let token = hex::encode(token);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut local = PgConnectOptions::new_without_pgpass()
            .host("localhost")
            .hostaddr(Ipv4Addr::LOCALHOST)
            .port(listener.local_addr()?.port())
            .ssl_mode(PgSslMode::Disable)
            .database(&token)
            .username(options.get_username())
            .statement_cache_capacity(0)
            .disable_statement_logging();
        if let Some(password) = password.or_else(|| self.own_password()) {
            local = local.password(password.expose());
        }
        let start_relay = async move {
            let mut client = accept(&listener, &token).await?;
            client.write_all(&greeting).await?;
            tokio::spawn(relay(client, socket, messages));
            Ok(())
        };
        let (connection, ()) = tokio::try_join!(local.connect(), start_relay)?;
        Ok(connection)
    }

    /// The driver gives its password back only within a URL.
    fn own_password(&self) -> Option<Secret> {
        let options = self.options.clone().host("localhost").username("user");
        let url = options.to_url_lossy();
        let password = percent_decode_str(url.password()?).decode_utf8_lossy();
        Some(password.into_owned().into())
    }

    async fn open(&self) -> sqlx::Result<ServerSocket> {
        let Self {
            server, options, ..
        } = self;
        let host = options.get_host().trim_matches(['[', ']']);
        let port = options.get_port();
        let folder = options
            .get_socket()
            .cloned()
            .or_else(|| host.starts_with('/').then(|| host.into()));
        let address = server.option("hostaddr");
        if let Some(folder) = folder.filter(|_| address.is_none()) {
            // As in libpq, a local socket is never encrypted.
            return connect_uds(folder.join(format!(".s.PGSQL.{port}")), SocketIntoBox).await;
        }
        let mut stream = TcpStream::connect((address.as_deref().unwrap_or(host), port)).await?;
        stream.set_nodelay(true)?;
        let mode = server.tls.mode;
        if mode == TlsMode::Off {
            return Ok(Box::new(stream));
        }
        stream.write_all(&TLS_REQUEST).await?;
        match stream.read_u8().await? {
            b'S' => {}
            b'N' if mode == TlsMode::Preferred => return Ok(Box::new(stream)),
            b'N' => return Err(sqlx::Error::Tls("the server does not offer TLS".into())),
            _ => return Err(not_postgres()),
        }
        let connector = self
            .connector
            .get_or_try_init(|| tls_connector(&server.tls))
            .await?;
        tls::handshake(stream, host, connector, SocketIntoBox).await
    }
}

async fn tls_connector(tls: &Tls) -> sqlx::Result<TlsConnector> {
    let file = |path: &Option<String>| path.clone().map(CertificateInput::from);
    let root = file(&tls.root_certificate);
    let certificate = file(&tls.client_certificate);
    let key = file(&tls.client_key);
    let config = TlsConfig {
        accept_invalid_certs: tls.mode < TlsMode::VerifyAuthority,
        accept_invalid_hostnames: tls.mode < TlsMode::VerifyHost,
        root_cert_path: root.as_ref(),
        client_cert_path: certificate.as_ref(),
        client_key_path: key.as_ref(),
    };
    tls::connector(config).await
}

fn not_postgres() -> sqlx::Error {
    io::Error::other("the server does not answer as PostgreSQL does").into()
}

fn startup_message(options: &PgConnectOptions) -> Vec<u8> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let time_zone = variable("PGTZ");
    let date_style = variable("PGDATESTYLE");
    let parameters = [
        ("user", Some(options.get_username())),
        ("database", options.get_database()),
        ("client_encoding", Some("UTF8")),
        (
            "application_name",
            options.get_application_name().or(Some("countersign")),
        ),
        ("options", options.get_options()),
        ("TimeZone", time_zone.as_deref()),
        ("DateStyle", date_style.as_deref()),
    ];
    let mut body = PROTOCOL_VERSION.to_vec();
    for (name, value) in parameters {
        if let Some(value) = value {
            body.extend(format!("{name}\0{value}\0").bytes());
        }
    }
    body.push(0);
    with_length(&body)
}

/// Takes the driver's connection, and drops its start-up message.
async fn accept(listener: &TcpListener, token: &str) -> io::Result<TcpStream> {
    let (mut client, _) = listener.accept().await?;
    client.set_nodelay(true)?;
    let length = client.read_u32().await?;
    let mut message = Vec::new();
    (&mut client)
        .take(u64::from(length.saturating_sub(4)).min(1 << 16))
        .read_to_end(&mut message)
        .await?;
    if !message
        .split(|byte| *byte == 0)
        .any(|field| field == token.as_bytes())
    {
        return Err(io::Error::other("another program connected to the relay"));
    }
    Ok(client)
}

/// Runs until either side closes, and then closes the other.
async fn relay(
    mut client: TcpStream,
    mut server: ServerSocket,
    mut messages: Messages,
) -> io::Result<()> {
    let mut request = vec![0; 8 << 10];
    let mut reply = vec![0; 32 << 10];
    loop {
        tokio::select! {
            length = AsyncReadExt::read(&mut client, &mut request) => match length? {
                0 => return Ok(()),
                length => send(&mut server, &request[..length]).await?,
            },
            length = receive(&mut server, &mut reply) => match length? {
                0 => return Ok(()),
                length => {
                    let (passed, is_oversized) = messages.pass(&reply[..length]);
                    client.write_all(&passed).await?;
                    if is_oversized {
                        return client.write_all(&too_large_error()).await;
                    }
                }
            },
        }
    }
}

/// Follows the server's messages, each a type byte and a length that counts itself.
#[derive(Default)]
struct Messages {
    /// The start of a header, held back until the rest has come.
    header: Vec<u8>,
    body_left: usize,
}

impl Messages {
    /// What may go on to the driver, and whether the message after it is too large.
    fn pass(&mut self, mut bytes: &[u8]) -> (Vec<u8>, bool) {
        let mut passed = Vec::with_capacity(bytes.len());
        loop {
            let (body, rest) = bytes.split_at(self.body_left.min(bytes.len()));
            passed.extend(body);
            self.body_left -= body.len();

            let (header, rest) = rest.split_at((5 - self.header.len()).min(rest.len()));
            self.header.extend(header);
            bytes = rest;
            let [_, a, b, c, d] = self.header[..] else {
                return (passed, false);
            };
            self.body_left = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_sub(4);
            if self.body_left > MAX_MESSAGE_BYTES {
                return (passed, true);
            }
            passed.append(&mut self.header);
        }
    }
}

/// The same error that a query raises in place of an oversized row.
fn too_large_error() -> Vec<u8> {
    let fields = format!("SFATAL\0VFATAL\0C22P02\0M{TOO_LARGE}\0\0");
    [b"E".to_vec(), with_length(fields.as_bytes())].concat()
}

fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

async fn receive(server: &mut ServerSocket, room: &mut [u8]) -> io::Result<usize> {
    loop {
        match server.try_read(&mut &mut *room) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome,
        }
        poll_fn(|context| server.poll_read_ready(context)).await?;
    }
}

async fn send(server: &mut ServerSocket, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match server.try_write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                poll_fn(|context| server.poll_write_ready(context)).await?;
            }
            written => bytes = &bytes[written?..],
        }
    }
    poll_fn(|context| server.poll_flush(context)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_message_is_stopped_wherever_the_stream_is_split() {
        let good = [&b"D"[..], &with_length(b"row"), b"Z", &with_length(b"")].concat();
        let stream = [&good[..], b"E\x7f\0\0\0huge"].concat();
        for size in 1..=stream.len() {
            let mut messages = Messages::default();
            let mut passed = Vec::new();
            let is_stopped = stream.chunks(size).any(|chunk| {
                let (bytes, is_oversized) = messages.pass(chunk);
                passed.extend(bytes);
                is_oversized
            });
            assert!(is_stopped && passed == good, "in chunks of {size}");
        }
    }
}

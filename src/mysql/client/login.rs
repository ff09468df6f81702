//! From a URI to an authenticated connection.

use std::{
    collections::HashMap,
    io,
    net::{TcpStream, ToSocketAddrs},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use mysql_common::{
    auth::plugins::{AuthProc, ChallengeResponsePlugin, Context},
    constants::CapabilityFlags,
    packets::{AuthPlugin, HandshakeResponse, SslRequest},
    proto::MySerialize,
};

use super::{Packets, QueryError, is_timeout, tls};
use crate::{
    config::{ServerUri, SslMode},
    model::{Error, Warned},
    mysql::{
        ServerVersion,
        cursor::{Cursor, Malformed, Parsed, ensure},
    },
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ALLOWED_PACKET: u32 = 1 << 30;
const UTF8MB4_GENERAL_CI: u8 = 45;
/// More than the longest exchange takes: a switch of plugin, a cache miss, a key and a verdict.
const MAX_ROUNDS: usize = 10;
const CHECK_THE_ADDRESS: &str = "check the host and port of the URI, that the server is \
    running, and that no firewall is in the way";

type Result<T> = std::result::Result<T, QueryError>;

pub(super) fn log_in(uri: &ServerUri) -> Result<(Packets, ServerVersion)> {
    let (mut packets, mut greeting) = greet(uri)?;
    let optional = uri.tls.mode == SslMode::Preferred;
    if uri.tls.mode != SslMode::Disabled && greeting.offers(CapabilityFlags::CLIENT_SSL) {
        let session = tls::session(&uri.tls, &uri.host)?;
        let request =
            SslRequest::new(greeting.capabilities(true), MAX_ALLOWED_PACKET, UTF8MB4_GENERAL_CI);
        packets.send(&serialized(&request))?;
        match packets.start_tls(session) {
            Ok(()) => {}
            Err(error) if is_timeout(&error) => return Err(error.into()),
            Err(error) if optional => {
                static WARNED: Warned = Warned::new();
                let server = format!("{}:{}", uri.host, uri.port);
                if WARNED.is_first_of(&server) {
                    tracing::warn!(
                        "connecting to {server} without TLS, as ssl-mode=PREFERRED allows: the \
                         handshake failed ({error})"
                    );
                }
                (packets, greeting) = greet(uri)?;
            }
            Err(error) => return Err(tls::failure(error)),
        }
    } else if uri.tls.mode != SslMode::Disabled && !optional {
        return Err(Error::needs_person(
            "the server does not offer TLS, which ssl-mode requires",
            "give the server a certificate, or set ssl-mode=PREFERRED in the URI",
        )
        .into());
    }
    let version = greeting.version;
    authenticate(&mut packets, greeting, uri)?;
    Ok((packets, version))
}

fn connect(uri: &ServerUri) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for address in (uri.host.as_str(), uri.port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT.min(uri.read_timeout)) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                socket.set_read_timeout(Some(uri.read_timeout))?;
                socket.set_write_timeout(Some(uri.read_timeout))?;
                return Ok(socket);
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn greet(uri: &ServerUri) -> Result<(Packets, Greeting)> {
    let unreachable = |cause: String| Error::transient(cause, CHECK_THE_ADDRESS);
    let stranger = || {
        Error::needs_person(
            "what answers there is not a MySQL or MariaDB server",
            "check the host and port of the URI; the port is usually 3306",
        )
    };
    let socket = connect(uri).map_err(|error| unreachable(format!("cannot connect: {error}")))?;
    let mut packets = Packets::new(socket);
    let greeting = match packets.read() {
        Ok(packet @ [0xFF, ..]) => return Err(QueryError::from_packet(packet)),
        Ok(packet) => Greeting::parse(packet).map_err(|_| stranger()),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(stranger()),
        Err(error) if is_timeout(&error) => Err(unreachable("no server greeted us in time".into())),
        Err(_) => Err(unreachable("the connection closed before a server greeted us".into())),
    }?;
    Ok((packets, greeting))
}

struct Greeting {
    version: ServerVersion,
    offered: CapabilityFlags,
    nonce: Vec<u8>,
    plugin: AuthPlugin<'static>,
}

impl Greeting {
    /// `mysql_common`'s own parser overflows on a bad nonce length.
    fn parse(packet: &[u8]) -> Parsed<Self> {
        let mut packet = Cursor(packet);
        ensure(packet.u8()? == 10)?;
        let version = ServerVersion::parse(packet.until_nul()?).ok_or(Malformed)?;
        let _connection_id = packet.u32()?;
        let mut nonce = packet.take(9)?[..8].to_vec();
        let low = packet.u16()?;
        let _collation_and_status = packet.take(3)?;
        let offered = u32::from(low) | u32::from(packet.u16()?) << 16;
        let nonce_length = packet.take(11)?[0];
        nonce.extend(&packet.take(nonce_length.saturating_sub(8).max(13).into())?[..12]);
        // If the account uses another plugin, the server asks for it.
        let plugin = match AuthPlugin::from_bytes(packet.0) {
            AuthPlugin::CachingSha2Password => AuthPlugin::CachingSha2Password,
            _ => AuthPlugin::MysqlNativePassword,
        };
        Ok(Self { version, offered: CapabilityFlags::from_bits_truncate(offered), nonce, plugin })
    }

    fn offers(&self, capability: CapabilityFlags) -> bool {
        self.offered.contains(capability)
    }

    fn capabilities(&self, tls: bool) -> CapabilityFlags {
        let mut wanted = CapabilityFlags::CLIENT_LONG_PASSWORD
            | CapabilityFlags::CLIENT_LONG_FLAG
            | CapabilityFlags::CLIENT_PROTOCOL_41
            | CapabilityFlags::CLIENT_TRANSACTIONS
            | CapabilityFlags::CLIENT_SECURE_CONNECTION
            | CapabilityFlags::CLIENT_PLUGIN_AUTH
            | CapabilityFlags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA
            | CapabilityFlags::CLIENT_CONNECT_ATTRS;
        wanted.set(CapabilityFlags::CLIENT_SSL, tls);
        wanted & self.offered
    }
}

struct Credentials<'a> {
    password: &'a [u8],
    nonce: Vec<u8>,
    tls: bool,
}

impl Context for &Credentials<'_> {
    fn pass(&self) -> &[u8] {
        self.password
    }

    fn is_ipc_transport(&self) -> bool {
        false
    }

    fn is_tls_transport(&self) -> bool {
        self.tls
    }

    fn scramble(&self) -> &[u8] {
        &self.nonce
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

impl Credentials<'_> {
    fn start(&self, plugin: &AuthPlugin<'_>) -> Result<AuthProc> {
        let refusal = |remedy| {
            let name = plugin.as_bytes().escape_ascii();
            Error::needs_person(format!("the account logs in with the plugin {name}"), remedy)
        };
        let unsupported = || {
            refusal("use an account with caching_sha2_password or mysql_native_password instead")
        };
        match plugin {
            AuthPlugin::MysqlClearPassword if !self.tls => Err(refusal(
                "it sends the password as it is, so add ssl-mode=VERIFY_IDENTITY to the URI",
            )),
            AuthPlugin::CachingSha2Password
            | AuthPlugin::MysqlNativePassword
            | AuthPlugin::Sha256Password
            | AuthPlugin::MysqlClearPassword => plugin.init().map_err(|_| unsupported()),
            _ => Err(unsupported()),
        }
        .map_err(QueryError::from)
    }

    fn answer(&self, exchange: &mut AuthProc, challenge: &[u8]) -> Result<Option<Vec<u8>>> {
        // `mysql_common` panics on a malformed RSA key.
        let response = catch_unwind(AssertUnwindSafe(|| exchange.run(self, challenge)));
        let response = response.map_err(|_| Malformed)?.map_err(|error| {
            Error::needs_person(
                format!("the password exchange failed: {error}"),
                "add ssl-mode=REQUIRED to the URI, which makes the exchange simpler",
            )
        })?;
        Ok(response.data().map(<[u8]>::to_vec))
    }
}

fn authenticate(packets: &mut Packets, greeting: Greeting, uri: &ServerUri) -> Result<()> {
    let mut credentials = Credentials {
        password: uri.password.expose().as_bytes(),
        nonce: greeting.nonce.clone(),
        tls: packets.is_tls(),
    };
    let mut exchange = credentials.start(&greeting.plugin)?;
    let attributes = HashMap::from([("program_name".to_owned(), "lakefeed".to_owned())]);
    packets.send(&serialized(&HandshakeResponse::new(
        credentials.answer(&mut exchange, &greeting.nonce)?,
        // Any version that has utf8mb4; it only chooses the collation.
        (5, 7, 0),
        Some(uri.user.as_bytes()),
        None::<&[u8]>,
        Some(greeting.plugin.borrow()),
        greeting.capabilities(credentials.tls),
        greeting.offers(CapabilityFlags::CLIENT_CONNECT_ATTRS).then_some(attributes),
        MAX_ALLOWED_PACKET,
    )))?;
    for _ in 0..MAX_ROUNDS {
        let answer = match packets.read() {
            Ok([0x00, ..]) => return Ok(()),
            Ok(packet @ [0xFF, ..]) => return Err(QueryError::from_packet(packet)),
            Ok([0xFE, switch @ ..]) => {
                let mut switch = Cursor(switch);
                let name = switch.until_nul().unwrap_or(b"mysql_old_password");
                exchange = credentials.start(&AuthPlugin::from_bytes(name))?;
                credentials.nonce = switch.0.iter().copied().take(20).collect();
                credentials.answer(&mut exchange, &credentials.nonce)?
            }
            Ok([0x01, challenge @ ..] | challenge) => {
                credentials.answer(&mut exchange, challenge)?
            }
            // Under TLS 1.3, this is when a refusal of our certificate arrives.
            Err(error) if credentials.tls && error.kind() == io::ErrorKind::InvalidData => {
                return Err(tls::failure(error));
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(answer) = answer {
            packets.send(&answer)?;
        }
    }
    Err(Malformed.into())
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}

//! Connections to brokers, with the TLS and SASL that a cluster's URI asks for.

mod connection;
mod request;
mod sasl;
mod tls;

use tokio::{net::TcpStream, task::spawn_blocking, time::timeout};

pub(super) use connection::Connection;
use connection::unreachable;
use sasl::Login;
use tls::Tls;

use crate::{
    config::KafkaCluster,
    model::{Error, Result},
};

pub(super) struct Dialer {
    pub(super) cluster: KafkaCluster,
    tls: Option<Tls>,
    login: Option<Login>,
}

impl Dialer {
    /// Reads the certificates and gets a token, so it should not be kept for long.
    pub(super) async fn new(cluster: &KafkaCluster) -> Result<Self> {
        let cluster = cluster.clone();
        let prepare = move || {
            let tls = cluster.tls.as_ref().map(Tls::new).transpose()?;
            let login = cluster.sasl.as_ref().map(Login::new).transpose()?;
            Ok(Self { cluster, tls, login })
        };
        spawn_blocking(prepare).await.map_err(Error::internal)?
    }

    /// `address` is `host:port`. An IPv6 host may be in brackets.
    pub(super) async fn connect(&self, address: &str) -> Result<Connection> {
        let connected = timeout(self.cluster.dial_timeout, self.dial(address)).await;
        let connected = connected.unwrap_or_else(|_| Err(unreachable("`dial-timeout` has passed")));
        connected.map_err(|error| error.at(format_args!("cannot reach Kafka at {address}")))
    }

    async fn dial(&self, address: &str) -> Result<Connection> {
        let parts = address.rsplit_once(':');
        let parts = parts.and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
        let (host, port) = parts.ok_or_else(|| unreachable("it has no port"))?;
        let host = host.trim_matches(['[', ']']);
        let socket = TcpStream::connect((host, port)).await.map_err(unreachable)?;
        socket.set_nodelay(true).map_err(unreachable)?;
        let mut connection = match &self.tls {
            Some(tls) => Connection::open(tls.secure(host, socket).await?, &self.cluster).await?,
            None => Connection::open(socket, &self.cluster).await?,
        };
        if let Some(login) = &self.login {
            login.perform(&mut connection).await?;
        }
        Ok(connection)
    }
}

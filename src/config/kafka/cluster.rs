//! How to reach a Kafka cluster, for a source and a sink alike.

use std::{fmt, path::PathBuf, time::Duration};

use crate::{
    config::{
        Secret, access,
        kind::Kind,
        plain_address,
        source_uri::host_and_port,
        text_file,
        uri::{self, Query},
    },
    model::{Error, Result},
};

/// The parameters that [`KafkaUri::finish`] takes.
pub(super) const PARAMETERS: [&str; 17] = [
    "kafka-client-id",
    "dial-timeout",
    "read-timeout",
    "enable-tls",
    "ca",
    "cert",
    "key",
    "insecure-skip-verify",
    "sasl-mechanism",
    "sasl-user",
    "sasl-password",
    "sasl-oauth-client-id",
    "sasl-oauth-client-secret",
    "sasl-oauth-token-url",
    "sasl-oauth-scopes",
    "sasl-oauth-grant-type",
    "sasl-oauth-audience",
];
pub(in crate::config) const TIMEOUT: Kind = Kind::Millis(1_000, 300_000);
pub(in crate::config) const MECHANISM: Kind =
    Kind::Choice(&["plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "gssapi"]);

#[derive(Clone, Debug)]
pub(crate) struct KafkaCluster {
    /// At least one, each as `host:port`.
    pub(crate) brokers: Vec<String>,
    pub(crate) client_id: String,
    pub(crate) dial_timeout: Duration,
    /// How long a broker may take over a request.
    pub(crate) read_timeout: Duration,
    pub(crate) tls: Option<KafkaTls>,
    pub(crate) sasl: Option<Sasl>,
}

#[derive(Clone, Debug)]
pub(crate) struct KafkaTls {
    /// Without one, the system's authorities are trusted.
    pub(crate) ca: Option<PathBuf>,
    /// A certificate and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
    pub(crate) verifies: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Sasl {
    /// The mechanism is spelled as Kafka does, in capitals.
    Password {
        mechanism: String,
        user: String,
        password: Secret,
    },
    Oauth(OauthClient),
}

#[derive(Clone, Debug)]
pub(crate) struct OauthClient {
    pub(crate) token_url: String,
    pub(crate) id: String,
    pub(crate) secret: Secret,
    /// The fields of a request for a token.
    pub(crate) form: Vec<(&'static str, String)>,
}

/// A `kafka://` or `kafka+ssl://` URI, from which each end first takes its own parameters.
pub(in crate::config) struct KafkaUri {
    brokers: Vec<String>,
    asks_for_tls: bool,
    /// Decoded, with no slash at either end.
    pub(super) path: String,
    pub(super) query: Query,
}

impl KafkaUri {
    /// Nothing if the URI has another scheme.
    pub(in crate::config) fn parse(uri: &str) -> Result<Option<Self>> {
        let scheme =
            uri::split_scheme(uri).filter(|(scheme, _)| scheme == "kafka" || scheme == "kafka+ssl");
        let Some((scheme, rest)) = scheme else { return Ok(None) };
        if !cfg!(feature = "kafka") {
            return Err(Error::usage(
                "it names Kafka, but this lakefeed was built without the feature `kafka`",
                "build lakefeed with its default features",
            ));
        }
        let rest = rest.trim_end();
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (brokers, path) = place.split_once('/').unwrap_or((place, ""));
        let broker = |address: &str| match host_and_port(address.trim(), 9092)? {
            (host, port) if host.contains(':') => Some(format!("[{host}]:{port}")),
            (host, port) => Some(format!("{host}:{port}")),
        };
        let brokers = brokers.split(',').map(broker).collect::<Option<_>>();
        let brokers = brokers.filter(|_| !path.contains('@')).ok_or_else(|| {
            Error::usage(
                "a broker's host or port is not valid",
                "write kafka://host:9092,other:9092/topic; an account goes in the parameters \
                 sasl-mechanism, sasl-user and sasl-password",
            )
        })?;
        Ok(Some(Self {
            brokers,
            asks_for_tls: scheme == "kafka+ssl",
            path: uri::decode(path.trim_matches('/'))?,
            query: Query::parse(query)?,
        }))
    }

    /// `others` are the parameters that the caller has taken. `variable` may hold the password,
    /// or the OAuth client's secret.
    pub(super) fn finish(self, others: &[&str], variable: &str) -> Result<KafkaCluster> {
        let Self { brokers, asks_for_tls, mut query, .. } = self;
        let mut timeout = |name, seconds| {
            let given = TIMEOUT.take_from(&mut query, name);
            given.map(|given| given.unwrap_or(Duration::from_secs(seconds)))
        };
        let cluster = KafkaCluster {
            brokers,
            dial_timeout: timeout("dial-timeout", 10)?,
            read_timeout: timeout("read-timeout", 30)?,
            client_id: query.take("kafka-client-id")?.unwrap_or_else(|| "lakefeed".to_owned()),
            tls: tls(&mut query, asks_for_tls)?,
            sasl: sasl(&mut query, variable)?,
        };
        // Not a warning: a misspelt `enable-tls` would quietly give up its protection.
        match query.unknown(&[&PARAMETERS, others].concat()).into_iter().next() {
            Some(unknown) => Err(Error::usage(unknown, "docs/kafka-sink.md lists the parameters")),
            None => Ok(cluster),
        }
    }
}

#[cfg(feature = "server")]
impl KafkaCluster {
    /// From a URI that names no topic.
    pub(crate) fn parse(uri: &str) -> Result<Self> {
        match KafkaUri::parse(uri)? {
            Some(uri) if uri.path.is_empty() => uri.finish(&[], "LAKEFEED_KAFKA_PASSWORD"),
            _ => Err(Error::usage(
                "it is not the URI of a Kafka cluster",
                "write kafka://host:9092,other:9092 or kafka+ssl://host:9093, with no topic",
            )),
        }
    }
}

fn tls(query: &mut Query, is_asked_for: bool) -> Result<Option<KafkaTls>> {
    let mut file = |name| {
        let path = query.take_path(name)?;
        // The client would only say that it cannot be created.
        let read = |path: &PathBuf| text_file::read(path, &format!("`{name}` file"));
        path.as_ref().map(read).transpose().map(|_| path)
    };
    let (ca, cert, key) = (file("ca")?, file("cert")?, file("key")?);
    if cert.is_some() != key.is_some() {
        return Err(Error::usage(
            "only one of `cert` and `key` is given",
            "give both for a client certificate, or neither",
        ));
    }
    let is_implied = is_asked_for || ca.is_some() || cert.is_some();
    let is_enabled = Kind::Bool.take_from::<bool>(query, "enable-tls")?;
    if is_implied && is_enabled == Some(false) {
        return Err(Error::usage(
            "`enable-tls` is false, but the scheme, `ca` or `cert` asks for TLS",
            "remove one or the other",
        ));
    }
    let verifies = Kind::Bool.take_from(query, "insecure-skip-verify")? != Some(true);
    let tls = KafkaTls { ca, identity: cert.zip(key), verifies };
    Ok(is_enabled.unwrap_or(is_implied).then_some(tls))
}

fn sasl(query: &mut Query, variable: &str) -> Result<Option<Sasl>> {
    let mechanism = MECHANISM.take_from::<String>(query, "sasl-mechanism")?;
    let (user, password) = (query.take("sasl-user")?, query.take("sasl-password")?);
    let mut oauth = |name| query.take(&format!("sasl-oauth-{name}"));
    let (id, secret, url) = (oauth("client-id")?, oauth("client-secret")?, oauth("token-url")?);
    let grant = oauth("grant-type")?.or_else(|| Some("client_credentials".to_owned()));
    let scope = oauth("scopes")?.map(|scopes| scopes.replace(',', " "));
    let form = [("grant_type", grant), ("scope", scope), ("audience", oauth("audience")?)];

    let from_environment = access::default_variable(variable);
    let lacks = |name: &str| {
        let remedy = format!("give it; {variable} may hold the password or the client's secret");
        Error::usage(format!("`sasl-mechanism` needs `{name}`"), remedy)
    };
    Ok(Some(match mechanism.as_deref() {
        None if user.is_none() && password.is_none() && id.is_none() => return Ok(None),
        None => {
            return Err(Error::usage(
                "an account is given without `sasl-mechanism`",
                "set that to plain, scram-sha-256, scram-sha-512 or oauthbearer",
            ));
        }
        Some("gssapi") => {
            return Err(Error::usage(
                "`sasl-mechanism` asks for Kerberos, which is not supported",
                "use plain, scram-sha-256, scram-sha-512 or oauthbearer, or a client certificate",
            ));
        }
        Some("oauthbearer") => {
            let secret = secret.as_deref().map(from_base64).transpose()?.or(from_environment);
            let url = url.ok_or_else(|| lacks("sasl-oauth-token-url"))?;
            Sasl::Oauth(OauthClient {
                token_url: plain_address(&url).map(|_| url).ok_or_else(|| {
                    let remedy = "give a plain http:// or https:// address";
                    Error::usage("`sasl-oauth-token-url` has the wrong form", remedy)
                })?,
                id: id.ok_or_else(|| lacks("sasl-oauth-client-id"))?,
                secret: Secret::new(secret.ok_or_else(|| lacks("sasl-oauth-client-secret"))?),
                form: form.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            })
        }
        Some(mechanism) => Sasl::Password {
            mechanism: mechanism.to_ascii_uppercase(),
            user: user.ok_or_else(|| lacks("sasl-user"))?,
            password: Secret::new(
                password.or(from_environment).ok_or_else(|| lacks("sasl-password"))?,
            ),
        },
    }))
}

/// TiCDC takes the client's secret in base64.
fn from_base64(text: &str) -> Result<String> {
    let bytes = base64_simd::forgiving_decode_to_vec(text.as_bytes()).ok();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        Error::usage(
            "`sasl-oauth-client-secret` is not base64",
            "give it as `printf %s SECRET | base64` prints it",
        )
    })
}

impl fmt::Display for KafkaCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}", self.brokers.join(","))
    }
}

//! Where changes come from: a server, binlog files, a lake, files of canal-json, or Kafka.

use std::{
    fmt,
    net::Ipv6Addr,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Secret, StoreUri, access,
    kafka::KafkaUri,
    kind::Kind,
    source_path::classify,
    text_file,
    uri::{self, Query},
};
use crate::model::{Error, Result};

const PARAMETERS: [&str; 6] =
    ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "read-timeout", "password-file"];
const PASSWORD_VARIABLES: [&str; 2] = ["LAKEFEED_SOURCE_PASSWORD", "MYSQL_PWD"];

/// Those of a server's URI.
pub(super) fn parameters() -> impl Iterator<Item = &'static str> {
    PARAMETERS.into_iter().chain(["server-id"])
}

#[derive(Clone, Debug)]
pub(crate) enum SourceUri {
    Binlog(BinlogUri),
    /// Ours or TiCDC's.
    Lake(StoreUri),
    #[cfg(feature = "kafka")]
    Kafka(Box<super::KafkaSourceUri>),
    CanalFiles {
        /// A file, a directory or a glob.
        named: PathBuf,
        /// At least one, each with its path below the directory that was named.
        files: Vec<(String, PathBuf)>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum BinlogUri {
    Server(ServerUri),
    /// A binlog file, a directory or a glob.
    Files(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct ServerUri {
    /// An IPv6 address has no brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    pub(crate) password: Secret,
    pub(crate) tls: Tls,
    /// The id under which to register as a replica.
    pub(crate) server_id: Option<u32>,
    /// The silence after which the link counts as dead.
    pub(crate) read_timeout: Duration,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tls {
    pub(crate) mode: SslMode,
    pub(crate) ca: Option<PathBuf>,
    /// Given together with `key`, or not at all.
    pub(crate) cert: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SslMode {
    Disabled,
    #[default]
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

impl SourceUri {
    /// The password is the URI's, else that in `password_file` or the file that the URI names, else
    /// the environment's.
    pub(crate) fn parse(uri: &str, password_file: Option<&Path>) -> Result<Self> {
        let at_uri = |error: Error| error.at("the source URI");
        // A build without the feature has refused it by now.
        if let Some(_kafka) = KafkaUri::parse(uri).map_err(at_uri)? {
            #[cfg(feature = "kafka")]
            return super::KafkaSourceUri::parse(_kafka, password_file)
                .map(|uri| Self::Kafka(uri.into()))
                .map_err(at_uri);
        }
        // A ? without a value after it belongs to a glob.
        let has_parameters = uri.split_once('?').is_some_and(|(_, query)| query.contains('='));
        let scheme = uri::split_scheme(uri);
        let parsed = match scheme.as_ref().map(|(scheme, rest)| (scheme.as_str(), *rest)) {
            Some(("mysql" | "mariadb", rest)) => {
                let server =
                    ServerUri::parse(rest.trim_end(), password_file, access::default_variable);
                server.map(|server| Self::Binlog(BinlogUri::Server(server)))
            }
            None if !has_parameters => uri::bare_path(uri).and_then(classify),
            Some(("file", rest)) if !has_parameters => uri::file_path(rest).and_then(classify),
            None | Some(("file" | "local" | "s3" | "gcs" | "gs" | "azure" | "azblob", _)) => {
                return Ok(match StoreUri::parse(uri)? {
                    StoreUri::Local(path) => classify(path).map_err(at_uri)?,
                    bucket => Self::Lake(bucket),
                });
            }
            Some(_) => Err(Error::usage(
                "its scheme is not supported",
                "use mysql:// or mariadb:// for a server, kafka:// for a topic, a store's URI for a lake, or a path",
            )),
        };
        parsed.map_err(at_uri)
    }
}

impl ServerUri {
    fn parse(
        after_scheme: &str,
        password_file: Option<&Path>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let (address, mut query) = Address::parse(after_scheme, PASSWORD_VARIABLES[0])?;
        let server_id = Kind::Count(1, u32::MAX.into()).take_from(&mut query, "server-id")?;
        let password = || PASSWORD_VARIABLES.into_iter().find_map(variable);
        let server = address.finish(query, &["server-id"], password_file, password)?;
        Ok(Self { server_id: server_id.and_then(|id: u64| id.try_into().ok()), ..server })
    }
}

/// What a server's URI says before its parameters.
pub(super) struct Address {
    host: String,
    port: u16,
    user: String,
    password: Secret,
}

impl Address {
    /// `variable` is the one that could hold the password instead.
    pub(super) fn parse(after_scheme: &str, variable: &str) -> Result<(Self, Query)> {
        let form = format!(
            "write mysql://user:password@host:3306/, with any @ / ? # or % in the password or a \
             parameter as %40 %2F %3F %23 or %25; or give the password in {variable}"
        );
        let end = after_scheme.find(['/', '?', '#']).unwrap_or(after_scheme.len());
        let (authority, tail) = after_scheme.split_at(end);
        if tail.contains(['@', '#']) {
            return Err(Error::usage("it holds an @, /, ? or # that is not escaped", &form));
        }
        let (account, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        let (host, port) = host_and_port(address, 3306)
            .ok_or_else(|| Error::usage("its host or port is not valid", &form))?;
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        if !path.trim_matches('/').is_empty() {
            return Err(Error::usage(
                "it names a database, but a feed takes the whole server",
                "end the URI after the port, and choose tables with filter.rules in the config \
                 file, as in rules = ['shop.*']",
            ));
        }
        let user = if user.is_empty() { "root".to_owned() } else { uri::decode(user)? };
        let password = Secret::new(uri::decode(password)?);
        Ok((Self { host: host.to_owned(), port, user, password }, Query::parse(query)?))
    }

    /// `others` are the parameters that the caller has taken. The password is the URI's, else that
    /// in a file, else `last_resort`.
    pub(super) fn finish(
        self,
        mut query: Query,
        others: &[&str],
        password_file: Option<&Path>,
        last_resort: impl FnOnce() -> Option<String>,
    ) -> Result<ServerUri> {
        let tls = Tls::take_from(&mut query)?;
        let timeout = Kind::Millis(2_000, 86_400_000).take_from(&mut query, "read-timeout")?;
        let named_file = query.take_path("password-file")?;
        // Not a warning: a misspelt `ssl-mode` would quietly give up its protection.
        let known = [&PARAMETERS, others].concat();
        if let Some(unknown) = query.unknown(&known).into_iter().next() {
            return Err(Error::usage(unknown, format!("use only {}", known.join(", "))));
        }

        let Self { host, port, user, password } = self;
        let password = match password_file.or(named_file.as_deref()) {
            _ if !password.expose().is_empty() => password,
            Some(file) => Secret::new(text_file::read_secret(file, "password file")?),
            None => Secret::new(last_resort().unwrap_or_default()),
        };
        Ok(ServerUri {
            host,
            port,
            user,
            password,
            tls,
            server_id: None,
            read_timeout: timeout.unwrap_or(Duration::from_secs(30)),
        })
    }
}

pub(super) fn host_and_port(address: &str, default_port: u16) -> Option<(&str, u16)> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port.parse().ok()?),
        _ => (address, default_port),
    };
    let host = match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']').filter(|ip| ip.parse::<Ipv6Addr>().is_ok())?,
        None if host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) => host,
        None => return None,
    };
    (!host.is_empty() && port != 0).then_some((host, port))
}

impl Tls {
    fn take_from(query: &mut Query) -> Result<Self> {
        let mut path = |name| query.take_path(name);
        let (ca, cert, key) = (path("ssl-ca")?, path("ssl-cert")?, path("ssl-key")?);
        if cert.is_some() != key.is_some() {
            return Err(Error::usage(
                "only one of `ssl-cert` and `ssl-key` is given",
                "give both for a client certificate, or neither",
            ));
        }
        let modes = &["disabled", "preferred", "required", "verify-ca", "verify-identity"];
        let mode = match Kind::Choice(modes).take_from::<String>(query, "ssl-mode")?.as_deref() {
            Some("disabled") => SslMode::Disabled,
            Some("required") => SslMode::Required,
            Some("verify-ca") => SslMode::VerifyCa,
            Some("verify-identity") => SslMode::VerifyIdentity,
            None if ca.is_some() => SslMode::VerifyCa,
            _ => SslMode::Preferred,
        };
        Ok(Self { mode, ca, cert, key })
    }
}

impl fmt::Display for ServerUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, host, port, .. } = self;
        if host.contains(':') {
            write!(f, "mysql://{user}@[{host}]:{port}/")
        } else {
            write!(f, "mysql://{user}@{host}:{port}/")
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn server(after_scheme: &str) -> ServerUri {
        ServerUri::parse(after_scheme, None, |_| None).unwrap()
    }

    #[test]
    fn every_part_of_a_server_uri_is_read() {
        let uri = server("a%40b:p%2F+@w@[::1]:3307/?SSL_CA=/ca.pem&server-id=7&read-timeout=1m30s");
        assert_eq!((uri.user.as_str(), uri.password.expose()), ("a@b", "p/+@w"));
        assert_eq!(uri.to_string(), "mysql://a@b@[::1]:3307/");
        assert_eq!((uri.tls.mode, uri.tls.ca), (SslMode::VerifyCa, Some("/ca.pem".into())));
        assert_eq!((uri.server_id, uri.read_timeout.as_secs()), (Some(7), 90));

        let uri = server("db");
        assert_eq!(uri.to_string(), "mysql://root@db:3306/");
        assert_eq!((uri.tls.mode, uri.read_timeout.as_secs()), (SslMode::Preferred, 30));
        assert_eq!(server("db?ssl-mode=VERIFY_IDENTITY").tls.mode, SslMode::VerifyIdentity);
    }

    #[test]
    fn the_password_comes_from_the_uri_then_a_file_then_the_environment() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff} filed \r\n").unwrap();
        let password = |uri: &str, file, variables: &[&str]| {
            let variable = |name: &str| variables.contains(&name).then(|| name.to_owned());
            ServerUri::parse(uri, file, variable).unwrap().password.expose().to_owned()
        };
        let both = &PASSWORD_VARIABLES;
        assert_eq!(password("u:given@db", Some(file.path()), both), "given");
        assert_eq!(password("u@db", Some(file.path()), both), " filed ");
        let named = format!("u@db?password-file={}", file.path().display());
        assert_eq!(password(&named, None, both), " filed ");
        assert_eq!(password("u@db", None, both), "LAKEFEED_SOURCE_PASSWORD");
        assert_eq!(password("u@db", None, &["MYSQL_PWD"]), "MYSQL_PWD");
    }

    #[test]
    fn paths_and_globs_are_binlog_files() {
        for (uri, path) in [("logs/bin.00000?", "logs/bin.00000?"), ("file:///a%20b/*", "/a b/*")] {
            let parsed = SourceUri::parse(uri, None).unwrap();
            assert!(
                matches!(parsed, SourceUri::Binlog(BinlogUri::Files(found)) if found == Path::new(path)),
                "{uri}"
            );
        }
    }

    #[test]
    fn a_bad_uri_is_explained_without_its_secret() {
        for (uri, expected) in [
            ("mysql://u:hunter/2@db/", "%2F"),
            ("mysql://u:12#hunter@db/", "%23"),
            ("mysql://u:hunter", "host or port"),
            ("mysql://u:hunter@db:70000", "host or port"),
            ("mysql://u:hunter@db/shop", "filter.rules"),
            ("mysql://u:hunter@db?sslmode=required", "did you mean `ssl-mode`"),
            ("mysql://u@db?password=hunter", "password-file"),
            ("mysql://u:hunter@db?ssl-mode=on", "verify-identity"),
            ("mysql://u:hunter@db?ssl-key=k", "ssl-cert"),
            ("mysql://u:hunter@db?read-timeout=1s", "from 2s"),
            ("mysql://u:hunter@db?server-id=0", "from 1"),
            ("mysql://u@db?password-file=/no/such/file", "/no/such/file"),
            ("mysql:/u:hunter@db", "neither a URI nor a path"),
            ("u:hunter@tcp(db:3306)/", "neither a URI nor a path"),
            ("postgres://u:hunter@db", "mysql://"),
        ] {
            let message = SourceUri::parse(uri, None).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter"), "{uri}: {message}");
        }
    }

    proptest! {
        #![proptest_config(crate::config::tests::seeded())]

        #[test]
        fn no_password_shows_however_badly_it_is_escaped(
            pieces in prop::collection::vec("[@/?#%:&=\\[\\] é1]{0,2}", 1..5),
        ) {
            let uri = format!("mysql://u:{}hunter@db:3306/", pieces.join("hunter"));
            let shown = format!("{:?}", SourceUri::parse(&uri, None));
            prop_assert!(!shown.contains("hunter"), "{shown}");
        }
    }
}

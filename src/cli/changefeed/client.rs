//! Requests to a server's `/api/v2`.

use std::{path::PathBuf, time::Duration};

use reqwest::{Certificate, Identity, Method, StatusCode, Url, redirect::Policy};
use serde_json::Value;

use crate::{
    cli::token_arg::TokenArg,
    config::{Secret, read_text_file},
    model::{Error, Result, printable, root_cause},
};

/// A new feed's ends are checked before the answer, and a pause waits for a flush.
const ANSWER_TIME: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
#[command(next_help_heading = "The server")]
pub(super) struct ServerArgs {
    /// Its address
    #[arg(
        long,
        value_name = "URL",
        global = true,
        env = "LAKEFEED_SERVER",
        hide_env_values = true,
        default_value = "http://127.0.0.1:8300"
    )]
    server: String,

    /// The namespace of the feeds
    #[arg(
        long,
        short,
        value_name = "NAME",
        global = true,
        default_value = "default",
        alias = "keyspace",
        short_alias = 'k'
    )]
    namespace: String,

    #[command(flatten)]
    token: TokenArg,

    /// A PEM file of the authorities to trust [default: the system's]
    #[arg(long, value_name = "FILE", global = true)]
    ca: Option<PathBuf>,

    /// A PEM file with a client certificate, for a proxy that asks for one
    #[arg(long, value_name = "FILE", global = true)]
    cert: Option<PathBuf>,

    /// A PEM file with that certificate's key
    #[arg(long, value_name = "FILE", global = true)]
    key: Option<PathBuf>,

    /// The token, as TiCDC's scripts give it. Other users can read a command line, so prefer the variable
    #[arg(
        long,
        value_name = "TOKEN",
        global = true,
        env = "TICDC_PASSWORD",
        hide_env_values = true
    )]
    password: Option<String>,

    /// TiCDC's scripts give it beside the password.
    #[arg(long, global = true, hide = true)]
    user: Option<String>,
}

pub(super) struct Client {
    http: reqwest::Client,
    server: Url,
    namespace: String,
    token: Option<Secret>,
}

impl Client {
    pub(super) fn new(args: ServerArgs) -> Result<Self> {
        let ServerArgs { server, namespace, token, ca, cert, key, password, user: _ } = args;
        let scheme = if ca.is_some() { "https://" } else { "http://" };
        let server =
            Url::parse(&format!("{}{server}", if server.contains("://") { "" } else { scheme }));
        let server = server
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        let server = server.ok_or_else(|| {
            Error::usage(
                "--server is not an address",
                "give it as http://HOST:PORT or https://HOST:PORT",
            )
        })?;

        let unusable = |flags: &'static str| {
            move |error: reqwest::Error| {
                Error::usage(
                    format!("cannot use {flags}: {}", root_cause(&error)),
                    "give PEM files with no passphrase",
                )
            }
        };
        let pem = |path: &PathBuf| read_text_file(path, "PEM file", 1);
        let mut http =
            reqwest::Client::builder().no_proxy().redirect(Policy::none()).timeout(ANSWER_TIME);
        if let Some(path) = &ca {
            http = http.tls_certs_only(
                Certificate::from_pem_bundle(pem(path)?.as_bytes()).map_err(unusable("--ca"))?,
            );
        }
        if cert.is_some() || key.is_some() {
            let both = cert.iter().chain(&key).map(pem).collect::<Result<Vec<_>>>()?.join("\n");
            http = http.identity(
                Identity::from_pem(both.as_bytes()).map_err(unusable("--cert and --key"))?,
            );
        }
        let token = token.read()?.or(password.map(Secret::new));
        Ok(Self { http: http.build().map_err(unusable("TLS"))?, server, namespace, token })
    }

    /// `path` follows `/api/v2/changefeeds`.
    pub(super) async fn call(&self, method: Method, path: &[&str], body: Value) -> Result<Value> {
        self.send(method, self.url(path), body).await?.map_err(|refusal| refusal.error)
    }

    /// Nothing if there is no such feed.
    pub(super) async fn find(&self, id: &str) -> Result<Option<Value>> {
        match self.send(Method::GET, self.url(&[id]), Value::Null).await? {
            Err(refusal) if refusal.code == "CDC:ErrChangeFeedNotExists" => Ok(None),
            reply => reply.map(Some).map_err(|refusal| refusal.error),
        }
    }

    pub(super) async fn list(&self, all: bool) -> Result<Vec<Value>> {
        let mut url = self.url(&[]);
        url.query_pairs_mut().extend_pairs(all.then_some(("state", "all")));
        let reply =
            self.send(Method::GET, url, Value::Null).await?.map_err(|refusal| refusal.error)?;
        Ok(reply["items"].as_array().cloned().unwrap_or_default())
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.server.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v2", "changefeeds"]).extend(path);
        }
        url.query_pairs_mut().append_pair("namespace", &self.namespace);
        url
    }

    async fn send(&self, method: Method, url: Url, body: Value) -> Result<Result<Value, Refusal>> {
        let mut request = self.http.request(method, url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        if !body.is_null() {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        let failed = |why: String| {
            Error::needs_person(
                format!("no answer from a lakefeed at {}: {why}", self.server),
                "check that `lakefeed serve` is running, and that --server has its address and \
                 scheme; for a certificate of your own, give --ca",
            )
        };
        let response = request.send().await.map_err(|error| failed(root_cause(&error)))?;
        let status = response.status();
        let bytes = response.bytes().await.map_err(|error| failed(root_cause(&error)))?;
        match serde_json::from_slice::<Value>(&bytes) {
            Ok(reply) if status.is_success() => Ok(Ok(reply)),
            Ok(reply) if reply["error_msg"].is_string() => Ok(Err(Refusal::of(status, &reply))),
            _ => Err(failed(format!("HTTP status {status}"))),
        }
    }
}

struct Refusal {
    code: String,
    error: Error,
}

impl Refusal {
    fn of(status: StatusCode, reply: &Value) -> Self {
        let [code, cause, remedy] = ["error_code", "error_msg", "remedy"]
            .map(|field| printable(reply[field].as_str().unwrap_or_default()));
        let is_usage = status.is_client_error() || code == "CDC:ErrChangeFeedAlreadyExists";
        let error =
            if is_usage { Error::usage(cause, remedy) } else { Error::needs_person(cause, remedy) };
        Self { code, error }
    }
}

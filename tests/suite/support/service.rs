//! `lakefeed serve` on a port of its own, and plain HTTP requests to it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Outcome, Running, lakefeed};

/// What outlasts a restart: the command line, the state, and a directory that feeds may use.
pub struct Setup {
    home: TempDir,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
}

impl Default for Setup {
    fn default() -> Self {
        let home = TempDir::new().unwrap();
        std::fs::create_dir(home.path().join("allowed")).unwrap();
        Self { home, arguments: Vec::new(), environment: Vec::new() }
    }
}

impl Setup {
    /// `--addr` and `--state` among them replace the usual ones.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn state(&self) -> PathBuf {
        self.home.path().join("state")
    }

    /// A path in the directory that `--allow-path` names.
    pub fn allowed(&self, name: &str) -> String {
        format!("{}/allowed/{name}", self.home.path().display())
    }

    pub fn command(&self) -> Command {
        let mut command = lakefeed(&["serve", "--allow-path", &self.allowed("")]);
        for (flag, usual) in
            [("--addr", "127.0.0.1:0"), ("--state", self.state().to_str().unwrap())]
        {
            if !self.arguments.iter().any(|given| given == flag) {
                command.args([flag, usual]);
            }
        }
        command.args(&self.arguments).envs(self.environment.iter().cloned());
        command.current_dir(self.home.path());
        command
    }

    #[track_caller]
    pub fn start(&self) -> Service {
        let mut process = Running::spawn(&mut self.command());
        process.wait_for_log(", with the state in");
        let log = process.stderr();
        let url = log.split_once("listening on ").unwrap().1.split_once(',').unwrap().0;
        let token = self.environment.iter().find(|(name, _)| name == "LAKEFEED_TOKEN");
        Service { url: url.to_owned(), token: token.map(|(_, token)| token.clone()), process }
    }
}

pub struct Service {
    pub url: String,
    /// Sent with each request, if the server was given LAKEFEED_TOKEN.
    pub token: Option<String>,
    pub process: Running,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Reply {
    /// `headers` replace the usual ones of the same names.
    pub fn to(
        address: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Self {
        let length = body.len().to_string();
        let usual = [("Host", address), ("Connection", "close"), ("Content-Length", &length)];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let lines = String::from_iter(
            usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        let mut stream = TcpStream::connect(address).unwrap();
        // The server may answer and hang up before it has taken a body that it refuses.
        let _ =
            stream.write_all(format!("{method} {path} HTTP/1.1\r\n{lines}\r\n{body}").as_bytes());
        let mut bytes = Vec::new();
        let _ = stream.read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").expect("a reply");
        Self {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.to_owned(),
        }
    }

    /// Requires status 200.
    #[track_caller]
    pub fn json(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    /// Requires TiCDC's error shape with `CDC:` and this code, a remedy, and each of `words`.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str, words: &[&str]) {
        let error: Value = serde_json::from_str(&self.body).expect(&self.body);
        let found = (self.status, error["error_code"].as_str());
        assert_eq!(found, (status, Some(&*format!("CDC:{code}"))), "{error}");
        let [cause, remedy] = ["error_msg", "remedy"].map(|field| error[field].as_str().unwrap());
        let says = |word: &&str| cause.contains(word) || remedy.contains(word);
        assert!(!remedy.is_empty() && words.iter().all(says), "expected {words:?} in {error}");
    }
}

impl Service {
    /// HOST:PORT
    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    /// A null body is none.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Reply {
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        let headers =
            Vec::from_iter(bearer.iter().map(|bearer| ("Authorization", bearer.as_str())));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        Reply::to(self.address(), method, path, &headers, &body)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, Value::Null)
    }

    pub fn create(&self, body: Value) -> Reply {
        self.call("POST", "/api/v2/changefeeds", body)
    }

    /// `verb` is `pause` or `resume`.
    #[track_caller]
    pub fn steer(&self, id: &str, verb: &str) {
        self.call("POST", &format!("/api/v2/changefeeds/{id}/{verb}"), Value::Null).json();
    }

    #[track_caller]
    pub fn info(&self, id: &str) -> Value {
        self.get(&format!("/api/v2/changefeeds/{id}")).json()
    }

    /// Returns the feed's info.
    #[track_caller]
    pub fn wait_for_state(&self, id: &str, state: &str) -> Value {
        let mut info = Value::Null;
        super::wait_until(&format!("{id} is {state}"), || {
            info = self.info(id);
            assert!(state == "failed" || info["state"] != "failed", "{info}");
            info["state"] == state
        });
        info
    }

    /// Runs `lakefeed changefeed` against it.
    #[track_caller]
    pub fn changefeed(&self, arguments: &[&str]) -> Outcome {
        let mut command = lakefeed(&["changefeed"]);
        command.args(arguments).args(["--server", &self.url]);
        Outcome::of(command.envs(self.token.iter().map(|token| ("LAKEFEED_TOKEN", token))))
    }
}

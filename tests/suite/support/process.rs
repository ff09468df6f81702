//! The built binary as a child process, and waiting for things with a deadline.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

use super::{Feed, Server};

const POLL: Duration = Duration::from_millis(20);

/// Far longer than anything takes, since it only matters when a test fails. Nobody sits waiting
/// for CI, whose machine may be slow.
fn patience() -> Duration {
    Duration::from_secs(if std::env::var_os("CI").is_some() { 400 } else { 90 })
}

/// The binary with these arguments, cut off from the machine's own credentials and proxies.
pub fn lakefeed(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lakefeed"));
    command.args(arguments).env_clear().env("TMPDIR", std::env::temp_dir()).envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        // These two keep it from asking a metadata server.
        ("NO_GCE_CHECK", "true"),
        ("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential"),
    ]);
    command
}

/// Bash, with [`lakefeed`] and its environment. It ends at the first command that fails.
pub fn shell(script: &str) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_lakefeed")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", script]).env_clear();
    shell.envs(lakefeed(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{}:/usr/bin:/bin", binaries.display()));
    shell
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(POLL, condition), "gave up waiting until {what}");
}

fn comes_true(poll: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience();
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(poll);
    }
    true
}

/// Killed on drop.
pub struct Running {
    child: Child,
    // Files, since a pipe that nobody reads would block the child.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    /// Kept from being deleted before the child has read it.
    pub(super) config: Option<Arc<NamedTempFile>>,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr, config: None }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has logged so far.
    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Like [`wait_until`], but fails at once, with the log, if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, condition: impl FnMut() -> bool) {
        self.poll_until(POLL, what, condition);
    }

    /// Like [`Self::wait_until`], for a test that must act within a moment of the event.
    #[track_caller]
    pub fn watch_until(&mut self, what: &str, condition: impl FnMut() -> bool) {
        self.poll_until(Duration::from_micros(100), what, condition);
    }

    #[track_caller]
    fn poll_until(&mut self, poll: Duration, what: &str, mut condition: impl FnMut() -> bool) {
        let mut met = false;
        comes_true(poll, || {
            let exited = self.has_exited();
            met = condition();
            met || exited
        });
        assert!(met, "gave up waiting until {what}. The log:\n{}", self.stderr());
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, words: &str) {
        let log = self.stderr.path().to_owned();
        let logged = || String::from_utf8_lossy(&fs::read(&log).unwrap()).contains(words);
        self.wait_until(&format!("the log says {words:?}"), logged);
    }

    /// `name` is such as `TERM`, `INT`, `STOP` or `CONT`.
    #[track_caller]
    pub fn signal(&mut self, name: &str) {
        assert!(!self.has_exited(), "it has already exited. The log:\n{}", self.stderr());
        let kill = format!("kill -s {name} {}", self.pid());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        if name == "STOP" {
            wait_until("every thread has stopped", || !self.has_a_live_thread());
        }
    }

    fn has_a_live_thread(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        let mut statuses = threads.flat_map(|task| fs::read_to_string(task.path().join("status")));
        statuses.any(|text| ["R", "S", "D"].iter().any(|s| text.contains(&format!("State:\t{s}"))))
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let exited = comes_true(POLL, || self.has_exited());
        assert!(exited, "gave up waiting for it to exit. The log:\n{}", self.stderr());
        let code = self.child.wait().unwrap().code();
        let outcome = Outcome { code, stdout: text_of(&self.stdout), stderr: self.stderr() };
        assert!(!outcome.stderr.contains("panicked at"), "{}", outcome.stderr);
        outcome
    }

    /// Sends SIGTERM, and requires a clean exit.
    #[track_caller]
    pub fn stop(mut self) -> Outcome {
        self.signal("TERM");
        self.wait().succeeded()
    }

    /// Sends SIGKILL.
    #[track_caller]
    pub fn kill(mut self) -> Outcome {
        self.child.kill().unwrap();
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Running::spawn(command).wait()
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Requires this exit code, and one error with a remedy that holds each of `words`.
    #[track_caller]
    pub fn refused(self, code: i32, words: &[&str]) -> Self {
        let (_, message) = self.stderr.split_once("error: ").unwrap_or_default();
        let is_clear = message.matches("\n  remedy: ").count() == 1
            && !message.contains("internal error")
            && words.iter().all(|word| message.contains(word));
        assert!(is_clear, "expected one error with {words:?}:\n{}{}", self.stdout, self.stderr);
        for secret in [Feed::PASSWORD, Server::SECRET_KEY] {
            assert!(!(self.stdout.clone() + &self.stderr).contains(secret), "{}", self.stderr);
        }
        self.failed(code, &[])
    }

    /// Requires this exit code, and each of `words` in the log.
    #[track_caller]
    pub fn failed(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in the log:\n{}", self.stderr);
        }
        self
    }
}

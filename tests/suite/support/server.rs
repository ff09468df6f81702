//! A real server for one test, run through `localstack/`.
//!
//! The library's own tests include this file too, as `crate::test_server`, so it stands alone.

use std::{
    env,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Output},
    thread,
    time::{Duration, UNIX_EPOCH},
};

use mysql::{Conn, OptsBuilder, Row, prelude::Queryable};
use tempfile::TempDir;

/// Makes a test of `fn $test(flavor: Flavor)` for each flavor named, such as `$test::mysql84`.
/// `tests/run` selects tests by that last part.
#[macro_export]
macro_rules! on_servers {
    ($test:ident: $($flavor:ident),+ $(,)?) => {
        mod $test {
            $(
                #[test]
                #[ignore = "needs a server: use tests/run"]
                fn $flavor() {
                    super::$test(stringify!($flavor).into());
                }
            )+
        }
    };
}
pub use on_servers;

/// [`on_servers`] with every database flavor.
#[macro_export]
macro_rules! on_each_server {
    ($test:ident) => {
        $crate::on_servers!($test: mysql57, mysql80, mysql84, mysql9, mariadb);
    };
}
pub use on_each_server;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Mysql57,
    Mysql80,
    Mysql84,
    Mysql9,
    Mariadb,
    Minio,
    Azurite,
    /// AWS's APIs, Glue among them. It keeps nothing through a restart.
    Moto,
    Kafka,
    /// Never started: its program `promtool` checks metrics and rules.
    Prometheus,
    /// No server: see [`Self::program`].
    Schemathesis,
    /// No server: its program `capture` writes a MySQL's changes to a file.
    Debezium,
    /// No server: see [`Self::python`].
    Duckdb,
    /// No server: see [`Self::python`].
    Flink,
    /// No server: its program `node` can drive the browser.
    Chromium,
}

impl Flavor {
    const ALL: [Self; 15] = [
        Self::Mysql57,
        Self::Mysql80,
        Self::Mysql84,
        Self::Mysql9,
        Self::Mariadb,
        Self::Minio,
        Self::Azurite,
        Self::Moto,
        Self::Kafka,
        Self::Prometheus,
        Self::Schemathesis,
        Self::Debezium,
        Self::Duckdb,
        Self::Flink,
        Self::Chromium,
    ];

    /// As `localstack/` spells it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn is_mysql8_or_later(self) -> bool {
        matches!(self, Self::Mysql80 | Self::Mysql84 | Self::Mysql9)
    }

    fn is_database(self) -> bool {
        self.is_mysql8_or_later() || matches!(self, Self::Mysql57 | Self::Mariadb)
    }

    /// These spare CPU time. `localstack/start` lacks them, since benchmarks use it too.
    fn thrifty_options(self) -> &'static [&'static str] {
        match self {
            Self::Mysql80 | Self::Mysql84 | Self::Mysql9 => &[
                // They spin while they wait.
                "--innodb-log-writer-threads=OFF",
                "--innodb-log-buffer-size=8M",
                "--innodb-read-io-threads=1",
                "--innodb-write-io-threads=1",
            ],
            Self::Mariadb => &["--aria-pagecache-buffer-size=8M", "--key-buffer-size=8M"],
            _ => &[],
        }
    }

    /// The Python that can import `duckdb`, `pyflink`, `fastavro`, or `moto` and `boto3`.
    pub fn python(self) -> Command {
        let mut command = Command::new(self.program("python"));
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        // Or each run would compile the packages anew.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        command
    }

    pub fn program(self, name: &str) -> PathBuf {
        let cache = env::var_os("XDG_CACHE_HOME")
            .filter(|path| !path.is_empty())
            .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
        cache.join("lakefeed/servers").join(self.name()).join("bin").join(name)
    }
}

impl From<&str> for Flavor {
    fn from(name: &str) -> Self {
        Self::ALL.into_iter().find(|flavor| flavor.name() == name).expect("a flavor's name")
    }
}

/// Killed, and its data removed, on drop.
pub struct Server {
    flavor: Flavor,
    dir: TempDir,
    options: Vec<String>,
    system_zone: &'static str,
    port: u16,
}

impl Server {
    /// `options` go to the server, and override those of `localstack/start`.
    pub fn start(flavor: Flavor, options: &[&str]) -> Self {
        Self::start_in_zone(flavor, "UTC", options)
    }

    /// `system_zone` is the server's `TZ`.
    pub fn start_in_zone(flavor: Flavor, system_zone: &'static str, options: &[&str]) -> Self {
        keep_clear_of_midnight();
        let parent = env::var_os("LAKEFEED_TEST_DATABASE_DIR")
            .filter(|_| flavor.is_database() || flavor == Flavor::Kafka);
        let parent = parent.map_or_else(env::temp_dir, PathBuf::from);
        let dir = TempDir::with_prefix_in("lakefeed-server-", parent).unwrap();
        let options = options.iter().map(ToString::to_string).collect();
        let mut server = Self { flavor, dir, options, system_zone, port: 0 };
        server.port = server.launch();
        server
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The data directory, which holds `binlog.000001` and `ca.pem`.
    pub fn dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// Shuts down cleanly, and keeps the data for [`Self::restart`].
    pub fn stop(&self) {
        succeed(localstack("stop").arg(self.dir.path()));
    }

    /// Like a crash. The data stays for [`Self::restart`].
    pub fn kill(&self) {
        succeed(&mut self.kill_command());
    }

    /// Stops the server if it is running, and starts it with the same data, port and options.
    pub fn restart(&self) {
        self.stop();
        self.launch();
    }

    /// Like [`Self::restart`], with other options in place of the earlier ones.
    pub fn restart_with(&mut self, options: &[&str]) {
        self.options = options.iter().map(ToString::to_string).collect();
        self.restart();
    }

    /// A new session as root, in utf8mb4.
    pub fn connect(&self) -> Conn {
        let options = OptsBuilder::new()
            .ip_or_hostname(Some("127.0.0.1"))
            .tcp_port(self.port)
            .user(Some("root"))
            .prefer_socket(false)
            .init(vec!["SET NAMES utf8mb4"]);
        Conn::new(options).expect("a connection as root")
    }

    /// Runs statements, separated by semicolons, in one new session. Panics if any fails.
    #[track_caller]
    pub fn sql(&self, statements: &str) {
        self.query(statements);
    }

    /// Like [`Self::sql`], and returns all the rows as text, with `NULL` for NULL.
    #[track_caller]
    pub fn query(&self, statements: &str) -> Vec<Vec<String>> {
        let text = |value: Option<Vec<u8>>| {
            value.map_or("NULL".to_owned(), |bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let rows = self.query_bytes(statements);
        rows.into_iter().map(|row| row.into_iter().map(text).collect()).collect()
    }

    /// The first value of the first row.
    #[track_caller]
    pub fn value(&self, statements: &str) -> String {
        self.query(statements).swap_remove(0).swap_remove(0)
    }

    /// Like [`Self::query`], with each value exactly as the server sent it.
    #[track_caller]
    pub fn query_bytes(&self, statements: &str) -> Vec<Vec<Option<Vec<u8>>>> {
        match all_rows(&mut self.connect(), statements) {
            Ok(rows) => rows
                .into_iter()
                .map(|row| row.unwrap().into_iter().map(mysql::from_value).collect())
                .collect(),
            Err(error) => panic!("{error}\nin: {statements:.2000}"),
        }
    }

    /// Runs a script through the `mysql` client, which understands DELIMITER and dumps.
    pub fn script(&self, script: &[u8]) {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(script).unwrap();
        input.rewind().unwrap();
        succeed(self.tool("mysql").arg("--default-character-set=utf8mb4").stdin(input));
    }

    /// The binlog file being written, and the offset of its end.
    pub fn binlog_position(&self) -> (String, u64) {
        let row = self.query(match self.flavor {
            Flavor::Mysql84 | Flavor::Mysql9 => "SHOW BINARY LOG STATUS",
            _ => "SHOW MASTER STATUS",
        });
        (row[0][0].clone(), row[0][1].parse().unwrap())
    }

    /// This flavor's `mysql`, `mysqldump` or `mysqlbinlog`, set to connect here as root.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.flavor.program(name));
        command.args(["--no-defaults", "--host=127.0.0.1", "--user=root"]);
        command.arg(format!("--port={}", self.port));
        command
    }

    fn launch(&self) -> u16 {
        let mut start = localstack("start");
        start.arg(self.flavor.name()).arg(self.dir.path()).args(self.flavor.thrifty_options());
        let output = succeed(start.args(&self.options).env("TZ", self.system_zone));
        String::from_utf8_lossy(&output.stdout).trim().parse().expect("a port")
    }

    fn kill_command(&self) -> Command {
        let mut command = localstack("stop");
        command.arg("--kill").arg(self.dir.path());
        command
    }
}

/// For the flavors that speak HTTP. The bucket and the keys are those of [`Flavor::Minio`].
impl Server {
    pub const BUCKET: &str = "lake";
    pub const ACCESS_KEY: &str = "lakefeed";
    pub const SECRET_KEY: &str = "lakefeed-secret";

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A second panic, while a test is already failing, would hide the first.
        let _ = self.kill_command().status();
    }
}

/// A new day in UTC ends a feed's open files and begins new directories, which a test that is not
/// about days does not expect. So none begins in a day's last two minutes.
fn keep_clear_of_midnight() {
    const DAY: u64 = 86_400;
    let left = DAY - UNIX_EPOCH.elapsed().unwrap().as_secs() % DAY;
    if left <= 120 {
        thread::sleep(Duration::from_secs(left));
    }
}

/// `Conn::query` would overlook an error in any statement but the first.
fn all_rows(connection: &mut Conn, statements: &str) -> mysql::Result<Vec<Row>> {
    let mut results = connection.query_iter(statements)?;
    let mut rows = Vec::new();
    while let Some(result) = results.iter() {
        for row in result {
            rows.push(row?);
        }
    }
    Ok(rows)
}

fn localstack(script: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("localstack").join(script))
}

fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

//! What a caller's feed may use of the server's machine, and that no secret is kept or shown.

use std::{
    fs,
    os::unix::fs::symlink,
    path::Path,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::support::{
    Cloud, Feed, Flavor, Lake, Server,
    clouds::{HttpServer, Request, Response},
    in_repository, on_servers,
    service::{Reply, Service, Setup},
    source_uri, wait_until,
};

const MASK_KEY: &str = "a-masking-key-of-more-than-32-characters";

/// A paused feed to try definitions on: an update loads one whole, and connects to nothing.
struct Bench {
    setup: Setup,
    service: Service,
    /// Stands for every host that a caller names, and refuses all but a listing of blobs.
    host: HttpServer,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Bench {
    /// `prepare` is given the host's address.
    fn new(prepare: impl FnOnce(Setup, &str) -> Setup) -> Self {
        let requests: Arc<Mutex<Vec<Request>>> = Arc::default();
        let seen = requests.clone();
        let host = HttpServer::start(move |request| {
            let lists_blobs = request.parameter("comp").is_some_and(|step| step == "list");
            seen.lock().unwrap().push(request);
            Some(match lists_blobs {
                true => Response::new(200, "<EnumerationResults><Blobs/></EnumerationResults>"),
                false => Response::error(403, "AccessDenied"),
            })
        });
        let setup = prepare(Setup::default(), &host.endpoint());
        furnish(Path::new(&setup.allowed("")));
        let service = setup.start();
        let [source, sink] = ["logs", "first"].map(|name| setup.allowed(name));
        service
            .create(json!({"changefeed_id": "f", "source_uri": source, "sink_uri": sink}))
            .json();
        service.steer("f", "pause");
        Self { setup, service, host, requests }
    }

    /// `HOST` in `fields` stands for the host, and `DIR` for `directory`.
    fn definition(&self, fields: &Value, directory: &str) -> Value {
        let mut whole = json!({
            "source_uri": self.setup.allowed("logs"), "sink_uri": self.setup.allowed("lake"),
            "replica_config": {}, "schema_file": "", "source_config": "", "dead_letter_uri": "",
        });
        let host = format!("127.0.0.1:{}", self.host.port());
        let text = fields.to_string().replace("HOST", &host).replace("DIR", directory);
        whole
            .as_object_mut()
            .unwrap()
            .extend(serde_json::from_str::<serde_json::Map<_, _>>(&text).unwrap());
        whole
    }

    fn try_in(&self, fields: &Value, directory: &str) -> Reply {
        self.service.call("PUT", "/api/v2/changefeeds/f", self.definition(fields, directory))
    }

    #[track_caller]
    fn accepts(&self, fields: &Value) -> Value {
        let reply = self.try_in(fields, self.setup.allowed("").trim_end_matches('/'));
        assert_eq!(reply.status, 200, "{fields}: {}", reply.body);
        reply.json()
    }

    #[track_caller]
    fn refuses(&self, fields: &Value, words: &str) -> String {
        self.refuses_in(fields, self.setup.allowed("").trim_end_matches('/'), words)
    }

    #[track_caller]
    fn refuses_in(&self, fields: &Value, directory: &str, words: &str) -> String {
        let Reply { status, body, .. } = self.try_in(fields, directory);
        assert!(status == 400 && body.contains(words), "{fields} in {directory}: {body}");
        body
    }
}

/// A file of each kind that a feed can name.
fn furnish(directory: &Path) {
    fs::create_dir_all(directory.join("logs")).unwrap();
    let binlog = in_repository("examples/binlog/binlog.000001");
    fs::copy(binlog, directory.join("logs/binlog.000001")).unwrap();
    for (name, text) in [("rules", "shop.customers\n"), ("key", MASK_KEY), ("empty", "")] {
        fs::write(directory.join(name), text).unwrap();
    }
}

fn source(uri: &str) -> Value {
    json!({"source_uri": uri})
}

fn sink(uri: &str) -> Value {
    json!({"sink_uri": uri})
}

fn config(toml: &str) -> Value {
    json!({"replica_config": toml.parse::<toml::Table>().unwrap()})
}

fn both(uri: &str, toml: &str) -> Value {
    json!({"sink_uri": uri, "replica_config": config(toml)["replica_config"]})
}

fn each_way_to_name_a_path() -> Vec<Value> {
    let mut ways = vec![
        source("DIR/logs"),
        source("file://DIR/logs/binlog.0*"),
        source("local://DIR/logs?protocol=csv"),
        source("mysql://HOST?password-file=DIR/key"),
        source("mysql://u:${file:DIR/key}@HOST"),
        source("mysql://HOST?ssl-ca=DIR/key"),
        source("mysql://HOST?ssl-cert=DIR/key&ssl-key=DIR/key"),
        sink("DIR/new/lake"),
        sink("file://DIR/lake"),
        sink("gs://b?endpoint=http://HOST&credentials-file=DIR/key"),
        sink("mysql://HOST?password-file=DIR/key"),
        sink("mysql://HOST?spool-base-dir=DIR/spool"),
        both("mysql://HOST", "sink.mysql_config.ssl_ca = 'DIR/key'"),
        config("filter.rules = ['@DIR/rules']"),
        config("routes = [{matcher = ['@DIR/rules'], target_schema = 'x'}]"),
        config("masking.key_file = 'DIR/key'"),
        config("masking.previous_key_files = ['DIR/key']"),
        config("sink.cloud_storage_config.spool_base_dir = 'DIR/spool'"),
        config("sink.cloud_storage_config.archive_uri = 'DIR/archive'"),
        config("consistent = {level = 'eventual', storage = 'nfs://DIR/redo'}"),
        json!({"dead_letter_uri": "DIR/letters"}),
        json!({"schema_file": "DIR/empty"}),
        json!({"source_config": "DIR/empty"}),
    ];
    if cfg!(feature = "kafka") {
        let kafka = "kafka://HOST/t?protocol=canal-json&enable-tidb-extension=true";
        let claims = "large-message-handle-option=claim-check&claim-check-storage-uri=DIR/large";
        ways.extend([
            source("kafka://HOST/t?group=g&ca=DIR/key"),
            sink(&format!("{kafka}&{claims}")),
            both(kafka, "sink.kafka_config = {cert = 'DIR/key', key = 'DIR/key'}"),
        ]);
    }
    ways
}

#[test]
fn each_kind_of_path_is_taken_inside_and_refused_outside_whether_or_not_it_exists() {
    let bench = Bench::new(|setup, _| setup);
    let home = bench.setup.state().parent().unwrap().display().to_string();
    // Its name begins as the allowed one's does.
    let outside = format!("{home}/allowed-not");
    furnish(Path::new(&outside));
    symlink(&outside, bench.setup.allowed("link")).unwrap();
    symlink(format!("{home}/absent"), bench.setup.allowed("dangling")).unwrap();

    for fields in each_way_to_name_a_path() {
        bench.accepts(&fields);
        for pair in [
            ["allowed-not", "absent"],
            ["allowed/link", "allowed/dangling"],
            ["allowed/../allowed-not", "allowed/../absent"],
            ["allowed-not/../allowed", "absent/../allowed"],
        ] {
            let [present, absent] = pair.map(|name| {
                let directory = format!("{home}/{name}");
                bench
                    .refuses_in(&fields, &directory, "--allow-path")
                    .replace(&format!("file:{directory}"), "")
            });
            assert_eq!(present, absent);
        }
    }
}

#[test]
fn a_path_is_judged_by_where_it_leads() {
    let home = tempfile::tempdir().unwrap();
    furnish(home.path());
    let bench = Bench::new(|setup, _| setup.env("HOME", home.path().to_str().unwrap()));
    let at = |name| bench.setup.allowed(name);
    symlink(at("logs"), at("inner")).unwrap();
    fs::create_dir(at("mixed")).unwrap();
    symlink(home.path().join("logs/binlog.000001"), at("mixed/binlog.000001")).unwrap();

    for uri in ["allowed/logs", "./allowed/./logs/", "DIR/inner", "DIR/l*/binlog.00000?"] {
        bench.accepts(&source(uri));
    }
    for uri in ["logs", "~/logs", "DIR/mixed", "DIR/*/binlog.*", "DIR/.*/absent/*", "DIR*/logs"] {
        bench.refuses(&source(uri), "--allow-path");
    }
    bench.refuses(&sink("file://DIR/%2E%2E/lake"), "--allow-path");
}

#[test]
fn no_feed_reaches_the_servers_state() {
    let bench = Bench::new(|setup, _| {
        let state = setup.allowed("own/state");
        setup.args(&["--state", &state])
    });
    symlink(bench.setup.allowed("own"), bench.setup.allowed("alias")).unwrap();
    for fields in [
        sink("DIR/own"),
        sink("DIR/own/state"),
        sink("DIR/alias/state/lake"),
        source("DIR/own/state/*"),
        config("filter.rules = ['@DIR/own/state/any']"),
    ] {
        bench.refuses(&fields, "--state");
    }
    bench.accepts(&sink("DIR/own/state-of-the-shop"));
}

#[test]
fn a_feed_runs_with_what_is_allowed_and_is_checked_again_when_it_resumes() {
    let (extra, lake) = (tempfile::tempdir().unwrap(), Lake::local());
    furnish(extra.path());
    let [extra, lake_path] = [extra.path(), lake.path()].map(|path| path.to_str().unwrap());
    // The operator's own source needs no allowance.
    let logs = in_repository("examples/binlog");
    let setup = Setup::default().args(&["--source-uri", logs.to_str().unwrap()]);
    let setup = setup.args(&["--allow-path", lake_path, "--allow-env", "KEY"]).env("KEY", MASK_KEY);
    let link = setup.allowed("rules");
    fs::copy(format!("{extra}/rules"), &link).unwrap();
    let service = setup.start();
    let settings = format!(
        "filter.rules = ['@{link}']\nmasking.key_env = 'KEY'\n\
         masks = [{{matcher = ['*.*'], columns = ['email'], method = 'hash'}}]"
    );
    let mut definition = both(lake_path, &settings);
    definition["changefeed_id"] = "f".into();
    service.create(definition).json();
    service.wait_for_state("f", "finished");
    let (contents, shown) = (lake.checked(), service.info("f").to_string());
    let rows = contents.lines("shop.customers").concat();
    assert!(rows.contains("Ada Okafor") && !rows.contains("ada@example.com"), "{rows}");
    assert!(
        contents.objects.keys().all(|path| !path.contains("orders")) && !shown.contains(MASK_KEY)
    );

    service.steer("f", "pause");
    fs::remove_file(&link).unwrap();
    symlink(format!("{extra}/rules"), &link).unwrap();
    let resumed = service.call("POST", "/api/v2/changefeeds/f/resume", Value::Null);
    resumed.refused(400, "ErrFilterRuleInvalid", &["--allow-path"]);
}

#[test]
fn only_allowed_variables_are_read_and_a_default_one_counts_as_unset() {
    let defaults = ["LAKEFEED_MASK_KEY", "LAKEFEED_SOURCE_PASSWORD", "LAKEFEED_SINK_PASSWORD"];
    let bench = |allowed: &str| {
        Bench::new(|setup, _| {
            let names = ["FEED_A", "FEED", "OTHER"].into_iter().chain(defaults);
            let setup =
                names.fold(setup, |setup, name| setup.env(name, &format!("{MASK_KEY}{name}")));
            setup.args(&["--allow-env", allowed])
        })
    };
    let (narrow, wide) = (bench("FEED_*"), bench("LAKEFEED_*"));
    let ways = |name: &str| {
        [
            source(&format!("mysql://u:${{env:{name}}}@HOST")),
            config(&format!("masking.key_env = '{name}'")),
            config(&format!("masking.previous_key_env = '{name}'")),
            config(&format!("sink.kafka_config.sasl_password = '${{env:{name}}}'")),
        ]
    };
    for fields in ways("FEED_A") {
        narrow.accepts(&fields);
    }
    for fields in ["FEED", "OTHER", "ABSENT"].into_iter().flat_map(ways) {
        narrow.refuses(&fields, "--allow-env");
    }
    narrow.refuses(&ways("FEED_B")[0], "is not set");

    let inline = |name| source(&format!("mysql://u:{MASK_KEY}{name}@HOST"));
    assert!(narrow.accepts(&inline("FEED_A")).to_string().contains("u:${env:FEED_A}@"));
    assert!(!narrow.refuses(&inline("OTHER"), "${env:NAME}").contains(MASK_KEY));

    if cfg!(feature = "kafka") {
        let account = "sasl-mechanism=plain&sasl-user=u";
        for fields in [
            source(&format!("kafka://HOST/t?group=g&{account}")),
            sink(&format!("kafka://HOST/t?protocol=canal-json&{account}")),
        ] {
            narrow.refuses(&fields, "needs `sasl-password`");
            wide.accepts(&fields);
        }
    }
    let masked = config(
        "masks = [{matcher = ['*.*'], columns = ['*mail'], method = 'hash', optional = true}]",
    );
    let create = |bench: &Bench| bench.service.create(bench.definition(&masked, ""));
    create(&narrow).refused(400, "ErrAPIInvalidParam", &["no masking key"]);
    create(&wide).json();
}

#[test]
fn the_servers_cloud_identity_goes_only_where_the_operator_lets_it() {
    let with_identity = |setup: Setup| {
        setup
            .env("AWS_ACCESS_KEY_ID", "servers-key")
            .env("AWS_SECRET_ACCESS_KEY", "servers-secret")
            .env("AWS_SESSION_TOKEN", "servers-token")
            .env("GOOGLE_APPLICATION_CREDENTIALS", "servers.json")
            .env("AZURE_STORAGE_KEY", "c2VydmVycw==")
            .env("AZURE_ENCRYPTION_KEY", "the-servers-32-byte-key-for-aes!")
    };
    let mut aws = vec![
        sink("s3://b?endpoint=http://HOST"),
        source("s3://b?endpoint=http://HOST"),
        config("sink.cloud_storage_config.archive_uri = 's3://b?endpoint=http://HOST'"),
    ];
    if cfg!(feature = "glue") {
        aws.push(config("catalog.glue.endpoint = 'http://HOST'"));
    }
    if cfg!(all(feature = "glue", feature = "kafka")) {
        let registry = "[sink.kafka_config.glue_schema_registry_config]\n\
            registry_name = 'r'\nregion = 'r'\nendpoint = 'http://HOST'";
        aws.push(both("kafka://HOST/t?protocol=avro", registry));
    }
    let azure = "azure://c?endpoint=http://HOST&account-name=a";
    let others = [sink("gs://b?endpoint=http://HOST"), sink(azure)];

    // The session token is not among those allowed.
    let allowed = ["--allow-env", "AWS_ACCESS_KEY_ID,AWS_SECRET_ACCESS_KEY,OWN_KEY"];
    let strict =
        Bench::new(|setup, _| with_identity(setup).args(&allowed).env("OWN_KEY", Cloud::AZURE_KEY));
    let allowed = ["--allow-env", "AWS_*,AZURE_*,GOOGLE_*"];
    let lending = Bench::new(|setup, _| with_identity(setup).args(&allowed));
    let keyless = Bench::new(|setup, _| setup.args(&allowed));
    let operators = Bench::new(|setup, host| with_identity(setup).env("AWS_ENDPOINT_URL", host));
    for fields in aws.iter().chain(&others) {
        strict.refuses(fields, "--allow-env");
        keyless.refuses(fields, "--allow-env");
        lending.accepts(fields);
    }
    for fields in &aws {
        operators.accepts(fields);
    }

    // Azure's encryption key would go along with the caller's own account key.
    let sends_key = |bench: &Bench, uri: &str| {
        assert_eq!(bench.service.create(bench.definition(&sink(uri), "")).status, 400);
        let requests = bench.requests.lock().unwrap();
        assert!(!requests.is_empty());
        requests.iter().any(|request| request.header("x-ms-encryption-key").is_some())
    };
    assert!(sends_key(&lending, azure));
    assert!(!sends_key(&strict, &format!("{azure}&account-key=${{env:OWN_KEY}}")));
}

on_servers!(referred_secrets_outlast_a_restart_and_show_nowhere_with_minio: mariadb);
fn referred_secrets_outlast_a_restart_and_show_nowhere_with_minio(flavor: Flavor) {
    let (server, minio) = (Server::start(flavor, &[]), Server::start(Flavor::Minio, &[]));
    let (lake, state) = (Lake::on_minio(&minio), Lake::on_minio(&minio));
    let inline_source = source_uri(&server);
    server.sql(
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)",
    );
    let setup = Setup::default()
        .args(&["--state", &state.uri(), "--source-uri", &inline_source, "--allow-env", "S3_KEY"])
        .env("S3_KEY", Server::SECRET_KEY)
        .env("LAKEFEED_SOURCE_PASSWORD", Feed::PASSWORD)
        .env("MYSQL_PWD", Feed::PASSWORD);
    let password_file = setup.allowed("password");
    fs::write(&password_file, format!("{}\n", Feed::PASSWORD)).unwrap();
    let definition = |id: &str, password: &str, sink_uri: &str| {
        let source_uri = inline_source.replace(Feed::PASSWORD, password);
        json!({"changefeed_id": id, "source_uri": source_uri, "sink_uri": sink_uri})
    };
    let (reference, sink_uri) =
        (format!("${{file:{password_file}}}"), lake.uri() + "&flush-interval=100ms");

    let service = setup.start();
    let mut shown = String::new();
    for (refused, words) in [
        (definition("f", Feed::PASSWORD, &sink_uri), "in the clear"),
        (definition("f", "", &sink_uri), "denied"),
        (definition("f", &reference, &sink_uri.replace("secret-access", "secret")), "unknown"),
        (definition("f", &reference, &state.uri().replace("127.0.0.1", "127.1")), "--state"),
    ] {
        let Reply { status, body, .. } = service.create(refused);
        assert!(status == 400 && body.contains(words), "{body}");
        shown += &body;
    }
    shown += &service.create(definition("f", &reference, &sink_uri)).json().to_string();
    let from_default = json!({"changefeed_id": "g", "sink_uri": setup.allowed("lake")});
    shown += &service.create(from_default).json().to_string();
    wait_until("the first row is in the lake", || lake.read().lines("d.t").len() == 1);
    shown += &service.process.kill().stderr;

    server.sql("INSERT INTO d.t VALUES (2)");
    let service = setup.start();
    wait_until("the second row is in the lake", || lake.read().lines("d.t").len() == 2);
    for route in ["", "/f", "/f/meta_info", "/f/status", "/g", "/g/meta_info"] {
        shown += &service.get(&format!("/api/v2/changefeeds{route}")).json().to_string();
    }
    shown += &service.process.stop().stderr;
    lake.checked().assert_matches(&server, "d.t");

    let text_of = |lake: &Lake| {
        let objects = lake.read().objects.into_values().chain(lake.private_objects().into_values());
        String::from_utf8_lossy(&Vec::from_iter(objects.flatten())).into_owned()
    };
    let stored = text_of(&state);
    assert!(stored.contains("secret-access-key=${env:S3_KEY}") && stored.contains(&reference));
    for text in [shown, stored, text_of(&lake)] {
        assert!(!text.contains(Feed::PASSWORD) && !text.contains(Server::SECRET_KEY), "{text}");
    }
}

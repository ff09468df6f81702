//! TLS and each SASL mechanism, for the sink and the source, against a broker that demands them.

use std::{fs, path::Path, process::Command, time::UNIX_EPOCH};

use serde_json::json;
use tempfile::TempDir;

use super::row_id;
use crate::support::{
    Feed, Flavor, Lake, Outcome, Server,
    clouds::{HttpServer, Response},
    kafka::Broker,
    on_servers,
};

/// Makes NAME.key and a self-signed NAME.crt for 127.0.0.1, and NAME.pem with both.
fn certificate(directory: &Path, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
    );
    Outcome::of(Command::new("openssl").args(arguments.split(' ')).current_dir(directory))
        .succeeded();
    let both = ["key", "crt"].map(|end| fs::read(directory.join(format!("{name}.{end}"))).unwrap());
    fs::write(directory.join(format!("{name}.pem")), both.concat()).unwrap();
}

/// Gives out the unsigned tokens that a broker takes by default.
fn issuer() -> HttpServer {
    HttpServer::start(|request| {
        let basic = base64_simd::STANDARD.encode_to_string(format!("feed:{}", Server::SECRET_KEY));
        let form =
            ["grant_type", "scope", "audience"].map(|name| request.field(name).unwrap_or_default());
        if request.header("authorization") != Some(&format!("Basic {basic}"))
            || form != ["client_credentials", "read write", "kafka"]
        {
            return Some(Response::new(401, r#"{"error":"invalid_client"}"#));
        }
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
        let parts =
            [json!({"alg": "none"}), json!({"sub": "feed", "iat": now - 5, "exp": now + 3600})];
        let [head, claims] =
            parts.map(|part| base64_simd::URL_SAFE_NO_PAD.encode_to_string(part.to_string()));
        let reply = json!({"access_token": format!("{head}.{claims}."), "expires_in": 3600});
        Some(Response::new(200, reply.to_string()))
    })
}

on_servers!(a_feed_gets_in_by_each_means_and_is_told_why_not: kafka);
fn a_feed_gets_in_by_each_means_and_is_told_why_not(_: Flavor) {
    let directory = TempDir::new().unwrap();
    ["broker", "client"].iter().for_each(|name| certificate(directory.path(), name));
    let (files, secret) = (directory.path().display(), Server::SECRET_KEY);
    let jaas = |mechanism: &str, module: &str, options: &str| {
        format!(
            "listener.name.sasl_ssl.{mechanism}.sasl.jaas.config=\
             org.apache.kafka.common.security.{module}LoginModule required {options};"
        )
    };
    let broker = Broker::start(&[
        "listeners=PLAINTEXT://127.0.0.1:@PORT@,CONTROLLER://127.0.0.1:@PORT2@,\
         SSL://127.0.0.1:@PORT3@,SASL_SSL://127.0.0.1:@PORT4@",
        "ssl.keystore.type=PEM",
        &format!("ssl.keystore.location={files}/broker.pem"),
        "ssl.truststore.type=PEM",
        &format!("ssl.truststore.location={files}/client.crt"),
        "listener.name.ssl.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        &jaas("plain", "plain.Plain", &format!("user_lakefeed=\"{secret}\"")),
        &jaas("scram-sha-256", "scram.Scram", ""),
        &jaas("scram-sha-512", "scram.Scram", ""),
        &jaas("oauthbearer", "oauthbearer.OAuthBearer", "unsecuredLoginStringClaim_sub=\"broker\""),
    ]);
    let ports = fs::read_to_string(broker.0.dir().with_file_name("ports")).unwrap();
    let [_, _, tls, sasl] = Vec::from_iter(ports.split_whitespace())[..] else { panic!("{ports}") };
    let feed = |port: &str, topic: &str, parameters: &str| {
        let uri = format!("kafka+ssl://127.0.0.1:{port}/{topic}?protocol=canal-json&{parameters}");
        Feed::between(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/binlog"), &uri)
    };
    let ca = format!("ca={files}/broker.crt");
    let identity = format!("cert={files}/client.crt&key={files}/client.key");
    let account = |mechanism: &str| format!("{ca}&sasl-user=lakefeed&sasl-mechanism={mechanism}");
    let issuer = issuer();
    let oauth = format!(
        "{ca}&sasl-mechanism=oauthbearer&sasl-oauth-token-url={}/token&sasl-oauth-client-id=feed&\
         sasl-oauth-scopes=read,write&sasl-oauth-audience=kafka",
        issuer.endpoint()
    );
    let logging_in = |topic: &str, parameters: &str, password: &str| {
        feed(sasl, topic, parameters).env("LAKEFEED_SINK_PASSWORD", password).try_catch_up()
    };

    // Under OAUTHBEARER another client creates topics and reads their settings.
    logging_in("oauth", &format!("{oauth}&replication-factor=2"), secret)
        .failed(3, &["cannot create the topic", "`replication-factor`"]);
    logging_in("oauth", &oauth, secret).succeeded();
    logging_in("oauth", &oauth, secret).succeeded();
    broker.create_topic("_lakefeed.expiring.default", 2, &[("cleanup.policy", "delete")]);
    logging_in("expiring", &oauth, secret).refused(3, &["cannot hold a checkpoint"]);
    for mechanism in ["plain", "scram-sha-256", "scram-sha-512"] {
        logging_in(mechanism, &account(mechanism), secret).succeeded();
    }
    feed(tls, "tls", &format!("{ca}&{identity}")).catch_up();
    feed(tls, "tls", &format!("insecure-skip-verify=true&{identity}")).check().succeeded();
    let counts = ["tls", "plain", "scram-sha-256", "scram-sha-512", "oauth"]
        .map(|topic| broker.settled_messages(topic).iter().filter_map(row_id).count());
    assert!(counts[0] > 0 && counts == [counts[0]; 5], "{counts:?}");

    let reading = |port: &str, group: &str, parameters: &str, password: &str| {
        let uri = format!("kafka+ssl://127.0.0.1:{port}/tls?group={group}&{parameters}");
        let lake = Lake::local();
        let worker = Feed::between(&uri, &lake.uri()).env("LAKEFEED_SOURCE_PASSWORD", password);
        (worker.try_catch_up(), lake)
    };
    for (port, group, parameters) in [
        (tls, "tls", format!("{ca}&{identity}")),
        (sasl, "plain", account("plain")),
        (sasl, "scram", account("scram-sha-512")),
        (sasl, "oauth", oauth.clone()),
    ] {
        let (outcome, lake) = reading(port, group, &parameters, secret);
        outcome.succeeded();
        assert_eq!(lake.total_rows(), counts[0] as u64, "{group}");
    }
    reading(sasl, "g", &account("plain"), Feed::PASSWORD).0.refused(3, &["check `sasl-mechanism`"]);
    reading(sasl, "g", &oauth, Feed::PASSWORD).0.refused(3, &["gave no token", "401"]);
    reading(tls, "g", &identity, secret).0.refused(3, &["certificate verify failed", "`ca`"]);

    logging_in("t", &account("plain"), Feed::PASSWORD).refused(3, &["check `sasl-mechanism`"]);
    logging_in("t", &account("scram-sha-512"), Feed::PASSWORD).refused(3, &["the account"]);
    logging_in("t", &oauth, Feed::PASSWORD).refused(3, &["gave no token", "401"]);
    feed(tls, "t", &identity).try_catch_up().refused(3, &["certificate verify failed", "`ca`"]);

    // Topic administration has a client of its own.
    #[cfg(feature = "server")]
    {
        use crate::service::topics::administer;

        let (ip, wrong) = ("127.0.0.1", Feed::PASSWORD);
        for (host, port, parameters, password, refusal) in [
            (ip, sasl, account("plain"), secret, None),
            (ip, sasl, account("scram-sha-256"), secret, None),
            (ip, sasl, account("scram-sha-512"), secret, None),
            (ip, sasl, oauth.clone(), secret, None),
            (ip, tls, format!("{ca}&{identity}"), secret, None),
            (ip, tls, format!("insecure-skip-verify=true&{identity}"), secret, None),
            (ip, sasl, account("plain"), wrong, Some("refuses the account")),
            (ip, sasl, account("scram-sha-512"), wrong, Some("refuses the account")),
            (ip, sasl, oauth, wrong, Some("gave no token")),
            (ip, sasl, ca.clone(), secret, Some("TLS and SASL")),
            (ip, tls, ca.clone(), secret, Some("TLS and SASL")),
            (ip, tls, format!("ca={files}/client.crt&{identity}"), secret, Some("`ca`")),
            ("localhost", tls, format!("{ca}&{identity}"), secret, Some("not valid for name")),
        ] {
            administer(
                &broker,
                &format!("kafka+ssl://{host}:{port}?{parameters}"),
                password,
                refusal,
            );
        }
    }
}

//! Who can reach the server, and with what.

use std::{fs, process::Command};

use serde_json::json;

use crate::support::{
    Outcome, lakefeed,
    service::{Reply, Setup},
};

const TOKEN: &str = "a-token-for-tests";
const HEALTH: &str = "/api/v2/health";

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        let setup = Setup::default().args(&["--addr", address]);
        Outcome::of(&mut setup.command()).refused(2, &["no token", "LAKEFEED_TOKEN"]);
    }
}

#[test]
fn a_token_is_required_as_a_bearer_or_as_a_password() {
    let setup = Setup::default();
    let file = setup.state().with_file_name("token");
    fs::write(&file, format!("\u{feff}{TOKEN}\r\n\r\n")).unwrap();
    let setup = setup.args(&["--token-file", file.to_str().unwrap()]);
    let service = setup.start();
    let with =
        |value: &str| Reply::to(service.address(), "GET", HEALTH, &[("Authorization", value)], "");
    let basic = |pair: String| format!("Basic {}", base64_simd::STANDARD.encode_to_string(pair));
    for right in
        [format!("Bearer {TOKEN}"), format!("bearer {TOKEN}"), basic(format!("anyone:{TOKEN}"))]
    {
        assert_eq!(with(&right).json(), json!({}));
    }
    for wrong in
        ["Bearer ".into(), format!("Bearer {TOKEN}s"), TOKEN.into(), basic(format!("{TOKEN}:"))]
    {
        with(&wrong).refused(401, "ErrUnauthorized", &[]);
    }
    service.create(json!({})).refused(401, "ErrUnauthorized", &[]);
    assert!(!service.process.stop().stderr.contains(TOKEN));
}

#[test]
fn another_origin_a_foreign_host_and_a_large_body_are_refused() {
    let setup = Setup::default().args(&["--allow-host", "feeds.test"]);
    let service = setup.start();
    let send = |headers: &[(&str, &str)], body: &str| {
        Reply::to(service.address(), "POST", "/api/v2/log", headers, body)
    };
    let body = r#"{"log_level": "debug"}"#;
    for headers in [
        &[("Host", "other.test")][..],
        &[("Host", "localhost.other.test:8300")],
        &[("Host", "192.0.2.1")],
        &[("Origin", "http://other.test")],
        &[("Origin", "http://127.0.0.1:1")],
        &[("Origin", "null")],
        &[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "document")],
    ] {
        send(headers, body).refused(403, "ErrRequestForbidden", &[]);
    }
    for headers in [
        &[("Origin", &*service.url), ("Sec-Fetch-Site", "same-origin")][..],
        &[("Host", "LOCALHOST:8300")],
        &[("Host", "[::1]:8300")],
        &[("Host", "feeds.test"), ("Origin", "https://feeds.test")],
    ] {
        send(headers, body).json();
    }
    send(&[], &(" ".repeat((1 << 20) - body.len()) + body)).json();
    send(&[], &" ".repeat((1 << 20) + 1)).refused(413, "ErrAPIInvalidParam", &["1 MiB"]);
    send(&[], &r#"{"a":"#.repeat(100_000)).refused(400, "ErrAPIInvalidParam", &["JSON"]);
    service.get("/api/v1/health").refused(404, "ErrAPIInvalidParam", &["no such route"]);
}

#[test]
fn with_a_certificate_it_speaks_only_tls() {
    let setup = Setup::default();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| setup.allowed(name));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lakefeed \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Outcome::of(
        Command::new("openssl").args(request.split(' ')).args(["-out", &cert, "-keyout", &key]),
    )
    .succeeded();
    Outcome::of(setup.command().args(["--tls-cert", &cert, "--tls-key", &cert]))
        .refused(2, &["--tls-key"]);

    let setup = setup.args(&["--tls-cert", &cert, "--tls-key", &key]);
    let service = setup.start();
    assert_eq!(service.changefeed(&["list", "--ca", &cert]).succeeded().stdout, "[]\n");
    service.changefeed(&["list"]).refused(3, &["--ca"]);
    let plain = format!("http://{}", service.address());
    Outcome::of(&mut lakefeed(&["changefeed", "list", "--server", &plain])).refused(3, &["scheme"]);
}

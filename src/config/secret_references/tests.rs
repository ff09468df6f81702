//! The process is not confined here. The suite's tests of the service cover the gate.

use proptest::prelude::*;

use super::{
    positions::{self, URIS},
    *,
};
use crate::config::{BinlogUri, SourceUri, keys, tests::seeded};

/// Cargo sets it for tests, and no other variable has its value.
const VARIABLE: &str = "CARGO_PKG_DESCRIPTION";
const VALUE: &str = env!("CARGO_PKG_DESCRIPTION");

fn file_holding(secret: &str) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::Builder::new().prefix("a&b?c@d#").tempfile().unwrap();
    std::fs::write(&file, format!("\u{feff}{secret}\r\n")).unwrap();
    let reference = format!("${{file:{}}}", file.path().display());
    (file, reference)
}

#[test]
fn each_position_takes_a_reference_and_no_secret_in_the_clear() {
    let (_file, reference) = file_holding("p/w");
    for (form, resolved) in [
        ("mysql://u:SECRET@db:3306/?ssl-mode=required", "p%2Fw"),
        ("s3://b/p@q?access-key=me&Secret_Access_Key=SECRET&region=r", "p%2Fw"),
        ("s3://b?session-token=SECRET", "p%2Fw"),
        ("azure://c?account-key=SECRET", "p%2Fw"),
        ("azure://c?sas-token=SECRET", "p%2Fw"),
        ("azure://c?encryption-key=SECRET", "p%2Fw"),
        ("kafka://a:1,[::1]:2/t?sasl-user=me@corp&sasl-password=SECRET", "p%2Fw"),
        ("kafka://a/t?sasl-oauth-client-secret=SECRET", "p%2Fw"),
        ("kafka://a/t?sasl-gssapi-password=SECRET", "p%2Fw"),
        ("kafka://a/t?schema-registry=http://u:SECRET@r", "p%252Fw"),
        ("kafka://a/t?claim-check-storage-uri=s3://b?region=r%26session-token=SECRET", "p%252Fw"),
    ] {
        let with = |secret: &str| form.replace("SECRET", secret);
        let stored = StoredUri::new(&with(&reference)).unwrap();
        assert_eq!(stored.as_str(), with(&reference));
        assert!(stored.resolve().unwrap().expose().contains(resolved), "{form}");

        let referred = StoredUri::new(&with(VALUE)).unwrap();
        assert!(referred.as_str().contains(&format!("${{env:{VARIABLE}}}")), "{referred:?}");
        assert_eq!(StoredUri::new(referred.as_str()).unwrap(), referred);

        let refusal = StoredUri::new(&with("hunter")).unwrap_err().to_string();
        assert!(refusal.contains("${env:NAME}") && !refusal.contains("hunter"), "{refusal}");
        assert_eq!(masked_uri(&with("hunter")), with(MASK).replace("key=me", "key=xxxxx"));
    }
}

#[test]
fn a_uri_with_no_secret_is_kept_as_it_is() {
    for uri in ["logs/bin.00000?", "./a:b", "file:///a%20b?protocol=csv&", "mysql://u:@[::1]/"] {
        let stored = StoredUri::new(uri).unwrap();
        assert_eq!(
            [stored.as_str(), stored.resolve().unwrap().expose(), &masked_uri(uri)],
            [uri; 3]
        );
    }
}

#[test]
fn what_may_be_a_misplaced_secret_is_neither_stored_nor_shown() {
    for (uri, expected) in [
        ("mysql://u:12/hunter@db", "not escaped"),
        ("mysql://u:12?hunter=2@db", "number 1 is unknown"),
        ("mysql://u:hunter", "host or port"),
        ("mysql:/u:hunter@db", "neither a URI nor a path"),
        ("u:hunter@x://db", "not escaped"),
        ("mysql://db?password=hunter", "password-file"),
        ("s3://b?secret-acess-key=hunter", "did you mean `secret-access-key`"),
        ("s3://b/p&secret-access-key=hunter", "write ? before"),
        ("s3://b?region=r;secret_access_key=hunter", "& between"),
        ("s3://b?endpoint=http://u:hunter@h", "in the clear"),
        ("azure://c?sas-token=${env:A}&sig=hunter", "unknown"),
        ("gs://b?credentials-file=-----BEGIN PRIVATE KEY-----hunter", "give its path"),
        ("mysql://u:${env:A}hunter@db", "not a reference"),
        ("mysql://u:${file:hunter}@db", "not a reference"),
        ("mysql://${env:A}@db", "where there is no secret"),
        ("s3://b?region=${env:A}", "where there is no secret"),
        (&"s3://b?endpoint=".repeat(9), "URIs in URIs"),
    ] {
        let shown = StoredUri::new(uri).unwrap_err().to_string();
        assert!(shown.contains(expected), "{uri}: {shown}");
        assert!(!(shown + &masked_uri(uri)).contains("hunter"), "{uri}");
    }
}

/// A new one goes into `SECRETS` or `URIS`; or it passes the gate, is tried in the suite's
/// `service/access.rs`, and is listed here.
#[test]
fn each_name_that_sounds_like_a_secret_or_a_place_is_classified() {
    const GATED: &str = "key-env key-file previous-key-env previous-key-files spool-base-dir ca \
        cert key ssl-ca ssl-cert ssl-key password-file credentials-file";
    const HARMLESS: &str = "access-key sse-kms-key-id force-path-style file-index-digit file-size \
        file-expiration-days file-cleanup-cron-spec use-file-backend use-table-id-as-path \
        output-handle-key delete-only-output-handle-key-columns output-row-key write-key-threshold \
        storage-class use-accelerate-endpoint";
    const NEVER_READ: &str = "sasl-gssapi-keytab-path sasl-gssapi-kerberos-config-path \
        token-from-file auth-tls-certificate-path auth-tls-private-key-path \
        tls-trust-certs-file-path tls-key-file-path tls-certificate-file";
    const WORDS: &str = "secret password passphrase token key credentials cert ca file files path \
        dir directory env uri url endpoint storage";
    let classified = [GATED, HARMLESS, NEVER_READ].join(" ");
    let names = Vec::from_iter(keys::all().map(|key| key.name).chain(positions::parameters()));
    for name in &names {
        let sounds_so = name.split('-').any(|word| WORDS.split(' ').any(|known| known == word));
        let is_classified = is_secret(name) || classified.split(' ').any(|known| known == *name);
        assert!(!sounds_so || is_classified, "`{name}` is not classified");
    }
    assert!(URIS.iter().all(|name| names.contains(name)));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_password_of_any_characters_arrives_as_it_is(password in "[@/?#%:&=+${} éa]{1,9}") {
        let (_file, reference) = file_holding(&password);
        let uri = StoredUri::new(&format!("mysql://u:{reference}@db/")).unwrap().resolve().unwrap();
        let source = SourceUri::parse(uri.expose(), None);
        let Ok(SourceUri::Binlog(BinlogUri::Server(server))) = source else { panic!("{source:?}") };
        prop_assert_eq!(server.password.expose(), password);
    }

    #[test]
    fn no_secret_shows_however_badly_it_is_escaped(
        form in prop::sample::select(&["mysql://u:SECRET@db:3306/", "s3://b?session-token=SECRET"]),
        pieces in prop::collection::vec("[@/?#%:&=${}\\[\\] é1]{0,2}", 1..5),
    ) {
        let uri = form.replace("SECRET", &format!("{}hunter", pieces.join("hunter")));
        let shown = format!("{:?} {}", StoredUri::new(&uri), masked_uri(&uri));
        prop_assert!(!shown.contains("hunter"), "{uri}: {shown}");
    }
}

use super::*;

#[test]
fn an_s3_uri_keeps_its_secrets_exact_and_unseen() {
    let store = StoreUri::parse(
        "S3://bucket//a%20b/c/?access_key=id&secret-access-key=hunter+/%3D&protocol=csv\
         &session-token=hunter==&endpoint=http://127.0.0.1:9000/",
    )
    .unwrap();
    assert_eq!(store.to_string(), "s3://bucket/a b/c");
    assert!(!format!("{store:?}").contains("hunter"));
    let StoreUri::S3(s3) = store else { panic!("not S3") };
    assert_eq!(s3.secret_access_key.unwrap().expose(), "hunter+/=");
    assert_eq!(s3.session_token.unwrap().expose(), "hunter==");
    assert_eq!(s3.endpoint.unwrap(), "http://127.0.0.1:9000");
    assert!(s3.force_path_style);
}

#[test]
fn a_bare_path_is_a_directory() {
    for (uri, path) in [
        ("lake%20?protocol=csv", "lake%20"),
        ("file:///my%20lake?protocol=csv", "/my lake"),
        ("file://localhost/lake", "/lake"),
        ("file://./lake", "./lake"),
    ] {
        assert_eq!(StoreUri::parse(uri).unwrap().to_string(), path);
    }
}

#[test]
fn an_unknown_parameter_is_a_warning_that_shows_no_secret() {
    let uri = "s3://b?access-key=a&secret-access-key=x&hunter=2&flush-intervall=1s";
    let (_, _, warnings) = StoreUri::split(uri).unwrap();
    assert_eq!(
        warnings,
        [
            "parameter number 3 is unknown (in a value, write & as %26)",
            "parameter `flush-intervall` is unknown; did you mean `flush-interval`?",
        ]
    );
    let (_, _, warnings) = StoreUri::split("lake?format=parquet").unwrap();
    assert_eq!(warnings, ["parameter `format` is unknown"]);
}

#[test]
fn a_bad_uri_is_explained_without_its_secret() {
    for (uri, expected) in [
        ("", "neither a URI nor a path"),
        ("s3:/bucket", "neither a URI nor a path"),
        ("file://data/lake", "three slashes"),
        ("hdfs://lake", "gs://bucket/prefix"),
        ("mysql://u:hunter@db", "not a lake"),
        ("s3://id:hunter/x@bucket", "name of a bucket"),
        ("s3://b/../c", "`..`"),
        ("s3://b/p&secret-access-key=hunter", "no ? before"),
        ("s3://b?secret-access-key=hunter", "incomplete"),
        ("s3://b?endpoint=http://u:hunter@127.0.0.1", "plain http"),
        ("s3://b?endpoint=127.0.0.1:9000", "plain http"),
        ("s3://b?region=x?secret-access-key=hunter", "separated by &"),
        ("s3://b?acl=a%0D%0Ab", "`acl` holds"),
        ("s3://b?force-path-style=hunter", "true or false"),
        ("s3://b?region=a&region=b", "twice"),
        ("s3://b?sse=hunter", "one of AES256, aws:kms"),
        ("s3://b?sse=AES256&sse-kms-key-id=k", "add sse=aws:kms"),
        ("s3://b?external-id=hunter", "add `role-arn`"),
        ("s3://b?storage-class=deep_archive", "cannot be read back"),
        ("s3://b?use-accelerate-endpoint=true&endpoint=http://127.0.0.1", "both given"),
        ("s3://b?account-key=hunter", "`account-key` applies only to azure://"),
        ("/lake?sse=AES256", "`sse` applies only to s3://"),
        ("gs://b?secret-access-key=hunter", "applies only to s3://"),
        ("gs://b?storage-class=GLACIER", "one of STANDARD, NEARLINE"),
        ("gs://b?predefined-acl=hunter", "one of private"),
        ("gs://b?credentials-file={\"private_key\":\"hunter\"}", "not the path"),
        ("azure://c?storage-class=Cool", "applies only to s3:// and gs://"),
        ("azure://c@a.dfs.core.windows.net", "name of a container"),
        ("azure://a.blob.core.windows.net/c", "name of a container"),
        ("azure://c?account-name=a/hunter", "letters and digits"),
        ("azure://c?account-key=hunter!", "not Base64"),
        ("azure://c?account-key=hunterAA&sas-token=sig%3Dhunter", "both given"),
        ("azure://c?sas-token=sv=2021&sig=hunter", "%26"),
        ("azure://c?access-tier=archive", "cannot be read back"),
        ("azure://c?encryption-key=hunter", "32 bytes"),
    ] {
        let message = StoreUri::parse(uri).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hunter"), "{uri}: {message}");
    }
}

#[test]
fn a_gcs_uri_takes_the_spellings_of_the_json_api() {
    let store = StoreUri::parse(
        "gcs://bucket/a/?predefined-acl=bucketOwnerFullControl&storage-class=nearline\
         &endpoint=http://127.0.0.1:4443/storage/v1/&credentials-file=/my%20key.json",
    )
    .unwrap();
    assert_eq!(store.to_string(), "gs://bucket/a");
    let StoreUri::Gcs(gcs) = store else { panic!("not GCS") };
    assert_eq!(gcs.predefined_acl, Some("bucket-owner-full-control"));
    assert_eq!(gcs.storage_class, Some("NEARLINE"));
    assert_eq!(gcs.endpoint.unwrap(), "http://127.0.0.1:4443");
    assert_eq!(gcs.credentials_file.unwrap(), PathBuf::from("/my key.json"));
}

#[test]
fn an_azure_uri_keeps_its_secrets_exact_and_unseen() {
    let base64 = "aHVudGVyLWh1bnRlci1odW50ZXItaHVudGVyLTEyMzQ=";
    for key in ["hunter-hunter-hunter-hunter-1234", base64] {
        let store = StoreUri::parse(&format!(
            "azblob://lake/a?account-name=shop&sas-token=sv%3D1%26sig%3Dhunter%252B\
             &access-tier=cool&encryption-key={key}"
        ))
        .unwrap();
        assert_eq!(store.to_string(), "azure://lake/a");
        assert!(!format!("{store:?}").contains("hunter") && !format!("{store:?}").contains(base64));
        let StoreUri::Azure(azure) = store else { panic!("not Azure") };
        assert_eq!(azure.sas_token.unwrap().expose(), "sv=1&sig=hunter%2B");
        assert_eq!(azure.encryption_key.unwrap().expose(), base64);
        assert_eq!(azure.access_tier, Some("Cool"));
    }
}

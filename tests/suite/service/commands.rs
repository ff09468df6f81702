//! `lakefeed changefeed`, with the flags and the words that TiCDC's scripts use.

use std::fs;

use serde_json::{Value, json};

use super::reading_the_sample;
use crate::support::{Outcome, lakefeed};

#[test]
fn a_script_for_ticdc_can_take_a_feed_through_its_life() {
    let setup = reading_the_sample().env("LAKEFEED_TOKEN", "a-token-for-tests");
    let service = setup.start();
    let run = |line: &str| service.changefeed(&Vec::from_iter(line.split(' ')));
    let json = |line: &str| serde_json::from_str::<Value>(&run(line).succeeded().stdout).unwrap();
    let (sink, config) = (setup.allowed("lake"), setup.allowed("feed.toml"));
    fs::write(&config, "\u{feff}bdr-mode = true\r\n[sink]\r\nprotocol = 'canal-json'\r\n").unwrap();

    let create = format!(
        "create --changefeed-id=shop --sink-uri={sink} --config {config} --start-ts=0 --no-confirm=true --disable-gc-check --log-level warn"
    );
    let created = run(&create).failed(0, &["WARN", "bdr-mode"]).stdout;
    let info = created.strip_prefix("Create changefeed successfully!\nID: shop\nInfo: ").unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(info).unwrap()["config"]["sink"]["protocol"],
        "canal-json"
    );
    run(&create).refused(2, &["ErrChangeFeedAlreadyExists"]);
    let checkpoint = service.wait_for_state("shop", "finished")["checkpoint_ts"].clone();

    assert_eq!(json("list"), json!([]));
    let listed = &json("list --all")[0];
    assert_eq!((&listed["id"], &listed["summary"]["tso"]), (&json!("shop"), &checkpoint));
    assert_eq!(json("list -a -n other"), json!([]));
    let (whole, simple) = (json("query -c shop"), json("query -s -c shop"));
    assert_eq!((&whole["checkpoint_tso"], &whole["sink_uri"]), (&checkpoint, &json!(sink)));
    assert_eq!((&simple["state"], simple.get("config")), (&json!("finished"), None));

    run("pause -c shop").succeeded();
    assert_eq!(service.info("shop")["state"], "finished");
    run("update -c shop --tz Asia/Tokyo").refused(2, &["nothing was changed", "--no-confirm"]);
    assert!(
        run("update -c shop --tz Asia/Tokyo --no-confirm")
            .succeeded()
            .stdout
            .contains("successfully")
    );
    let updated = json("query -c shop");
    assert_eq!((&updated["tz"], &updated["config"]), (&json!("Asia/Tokyo"), &whole["config"]));
    run("resume -c shop --overwrite-checkpoint-ts 1").refused(2, &["would repeat rows"]);
    run("resume -c shop --overwrite-checkpoint-ts now --no-confirm")
        .refused(2, &["server can skip"]);
    run("resume -c shop").succeeded();
    service.wait_for_state("shop", "finished");

    let mut as_ticdc =
        lakefeed(&["changefeed", "remove", "-c", "shop", "--server", service.address()]);
    Outcome::of(&mut as_ticdc).refused(2, &["token"]);
    let removed = Outcome::of(as_ticdc.args(["--user", "root", "--password", "a-token-for-tests"]));
    assert!(removed.succeeded().stdout.starts_with("Changefeed remove successfully.\nID: shop\n"));
    assert!(run("remove -c shop").succeeded().stdout.starts_with("Changefeed not found."));
    run("query -c shop").refused(2, &["ErrChangeFeedNotExists"]);
}

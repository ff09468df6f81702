//! MySQL to Kafka to workers, all by lakefeed.

use std::cell::Cell;

use serde_json::json;

use super::{Topic, root_uri, run, wait_for_rows};
use crate::support::{
    Feed, Flavor, Lake, Running, Server,
    engines::{ask, assert_is_table, ddl},
    kafka::{Broker, Message},
    on_servers, source_uri, wait_until,
};

pub(super) const BY_KEY: &str =
    "[sink]\ndispatchers = [{ matcher = ['*.*'], partition = 'index-value' }]";

fn producer(source: &Server, topic: &Topic) -> Feed {
    let (address, name) = (&topic.address, &topic.name);
    let sink = format!("kafka://{address}/{name}?protocol=canal-json&enable-tidb-extension=true");
    Feed::between(&source_uri(source), &sink).config(BY_KEY)
}

fn wait_for_a_lane(worker: &mut Running) {
    worker.wait_for_log("feed into");
}

fn workers_come_and_go_and_every_row_is_there_once(flavor: Flavor) {
    let (broker, minio) = (Broker(Server::start(flavor, &[])), Server::start(Flavor::Minio, &[]));
    let (source, topic) = (Server::start(Flavor::Mysql84, &[]), Topic::create(&broker, "own", 6));
    source.sql(
        "CREATE DATABASE d; USE d; CREATE TABLE n (n INT PRIMARY KEY)
           SELECT row_number() OVER () AS n FROM information_schema.collations LIMIT 50;
         CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(9,2), state ENUM('a', 'b'),
           at TIMESTAMP(3) NULL, bytes VARBINARY(4), note VARCHAR(20));
         INSERT INTO t SELECT -n, n / 4, 'a', now(3), x'00ff', 'é\"' FROM n;
         CREATE TABLE keyless (a INT); INSERT INTO keyless VALUES (1), (1)",
    );
    let (rounds, changes) = (Cell::new(0), Cell::new(102));
    // 50 inserts, 50 updates, 5 deletes, and 5 changes of a key, which are two rows each.
    let churn = || {
        let low = 1000 * rounds.replace(rounds.get() + 1);
        source.sql(&format!(
            "USE d; INSERT INTO t (id, price, state) SELECT {low} + n, n, 'b' FROM n;
             UPDATE t SET price = price + 0.25 WHERE id > {low};
             DELETE FROM t WHERE id > {low} AND id % 10 = 0;
             UPDATE t SET id = id + 500 WHERE id > {low} AND id % 10 = 1;
             INSERT INTO keyless VALUES ({low})"
        ));
        changes.set(changes.get() + 116);
    };
    let lake = Lake::on_minio(&minio);
    let feed =
        topic.feed("lake", &lake.uri()).sink_parameters("protocol=parquet&flush-interval=300ms");
    let catch_up = |worker: &mut Running| {
        churn();
        wait_for_rows(worker, &lake, changes.get());
    };
    // A transaction's markers reach the partitions after its commit has been answered.
    let write_the_rest = || {
        producer(&source, &topic).catch_up();
        broker.settled_messages("own");
    };

    write_the_rest();
    let writer = producer(&source, &topic).spawn();
    let mut first = feed.spawn();
    catch_up(&mut first);
    let (mut second, mut third) = (feed.spawn(), feed.spawn());
    churn();
    source.sql("ALTER TABLE d.t ADD extra INT DEFAULT 7; CREATE TABLE d.gone LIKE d.t");
    churn();
    [&mut second, &mut third].into_iter().for_each(wait_for_a_lane);
    churn();
    first.kill();
    source
        .sql("ALTER TABLE d.t DROP note; DROP TABLE d.gone; CREATE VIEW d.v AS SELECT id FROM d.t");
    catch_up(&mut second);

    churn();
    third.signal("STOP");
    source.sql("RENAME TABLE d.t TO d.u; RENAME TABLE d.u TO d.t; TRUNCATE d.keyless");
    catch_up(&mut second);
    let claims = third.stderr().matches("feed into").count();
    third.signal("CONT");
    churn();
    wait_until("the worker that woke up has a lane again", || {
        assert!(!third.has_exited(), "{}", third.stderr());
        third.stderr().matches("feed into").count() > claims
    });
    catch_up(&mut third);
    writer.kill();
    churn();
    write_the_rest();
    [second, third].into_iter().for_each(|worker| drop(worker.stop()));
    feed.catch_up();

    let (uri, from) = (lake.uri(), source_uri(&source));
    assert_eq!(lake.total_rows(), changes.get());
    topic.assert_no_lag("lake", &feed);
    assert_eq!(lake.inspect()["position"]["lanes"].as_array().unwrap().len(), 6);
    run(&["verify", "--target-uri", &uri]).succeeded();
    run(&["verify", "--source-uri", &from, "--target-uri", &uri]).succeeded();

    // The same topic and the same lake, by other ways.
    let target = Server::start(Flavor::Mysql84, &[]);
    let require_equal =
        |uri: &str| run(&["verify", "--source-uri", &from, "--target-uri", uri]).succeeded();
    run(&["restore", "--storage", &uri, "--sink-uri", &root_uri(&target)]).succeeded();
    require_equal(&root_uri(&target));
    assert_eq!(target.query("SELECT count(*) FROM d.v"), source.query("SELECT count(*) FROM d.v"));
    target.sql("DROP DATABASE d; DROP DATABASE _lakefeed");
    topic.feed("server", &root_uri(&target)).catch_up();
    require_equal(&root_uri(&target));
    let copy = Lake::local();
    Feed::between(&uri, &copy.uri()).catch_up();
    require_equal(&copy.uri());
    run(&["compact", "--storage", &uri]).succeeded();
    require_equal(&uri);

    let text = Lake::local();
    let as_text = topic.feed("text", &text.uri()).sink_parameters("protocol=canal-json");
    as_text.catch_up();
    text.checked();
    run(&["compact", "--storage", &text.uri()]).succeeded();
    churn();
    write_the_rest();
    as_text.catch_up();
    let answers = ask(Flavor::Duckdb, &ddl(&text, "duckdb").stdout, &["FROM d.t".into()]);
    assert_is_table(&answers[0], &source, "d", "t", "text files of six lanes");

    a_snapshot_appears_whole_or_not_at_all(&broker, &source);
}
on_servers!(workers_come_and_go_and_every_row_is_there_once: kafka);

/// A real topic's messages are passed on in parts, to stop where a test cannot stop the writer.
fn a_snapshot_appears_whole_or_not_at_all(broker: &Broker, source: &Server) {
    let [real, resumed, broken] =
        ["real", "resumed", "broken"].map(|name| Topic::create(broker, name, 1));
    producer(source, &real).config("[filter]\nrules = ['d.n']").catch_up();
    let messages = broker.settled_messages("real");
    let (first_part, rest) = messages
        .split_at(messages.iter().position(|it| it.header("lakefeed").is_some()).unwrap() + 20);
    let control = |record: serde_json::Value| {
        let header = json!({"format-version": 1, "order": 0, "record": record});
        Message {
            headers: vec![("lakefeed-control".into(), header.to_string())],
            ..messages[0].clone()
        }
    };

    let (lake, unmoved) = (Lake::local(), control(json!({"watermark": 0})));
    first_part.iter().chain([&unmoved]).for_each(|message| resumed.relay(message));
    resumed.feed("lake", &lake.uri()).catch_up();
    assert_eq!(lake.read().tables(), [""; 0]);
    rest.iter().for_each(|message| resumed.relay(message));
    resumed.feed("lake", &lake.uri()).catch_up();
    lake.checked().assert_matches(source, "d.n");

    let (end, lake) = (lake.read().checkpoint(), Lake::local());
    let restart = [control(json!("started")), control(json!({"watermark": end}))];
    first_part.iter().chain(&restart).for_each(|message| broken.relay(message));
    assert!(broken.feed("lake", &lake.uri()).catch_up().stderr.contains("broke off its snapshot"));
    assert_eq!((lake.checked().tables().len(), lake.read().checkpoint()), (0, end));
}

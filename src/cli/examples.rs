//! What `--help` ends with. Lines stay within 80 columns, since a wrapped command cannot be pasted.

pub(super) const OVERVIEW: &str = r"A first lake, and a query:
  export LAKEFEED_SOURCE_PASSWORD=...
  lakefeed check --source-uri mysql://feed@db:3306/ --sink-uri ./lake
  lakefeed run --source-uri mysql://feed@db:3306/ --sink-uri ./lake
  lakefeed ddl --storage ./lake --engine duckdb > views.sql

Exit codes:
  0  Done
  1  `check` found a problem, or `verify` a difference
  2  Bad usage or config
  3  Failed while running";

pub(super) const RUN: &str = r"Examples:
  # Copy the existing rows, then follow changes until Ctrl-C
  lakefeed run --source-uri mysql://feed@db:3306/ --sink-uri ./lake

  # Parquet in S3, of the tables that the file's filter.rules choose
  lakefeed run --source-uri mysql://feed@db:3306/ --config feed.toml \
    --sink-uri 's3://lake/shop?protocol=parquet&flush-interval=5m'

  # Bring a copy on another server up to date, and exit
  lakefeed run --source-uri mysql://feed@db:3306/ --until-caught-up \
    --sink-uri mysql://copier@standby:3306/";

pub(super) const CHECK: &str = r"Example:
  lakefeed check --source-uri mysql://feed@db:3306/ --sink-uri s3://lake/shop

Each finding comes with its remedy. Problems make it exit 1; warnings do not.";

pub(super) const INSPECT: &str = r"Examples:
  lakefeed inspect --storage ./lake
  lakefeed inspect --storage s3://lake/shop --json";

pub(super) const DDL: &str = r"Example:
  lakefeed ddl --storage ./lake --engine duckdb > views.sql
  duckdb -init views.sql -c 'SELECT * FROM shop.orders'

Print it again after DDL, a compaction or a clean.";

pub(super) const CLEAN: &str = r"Example:
  lakefeed clean --storage s3://lake/shop --config feed.toml --dry-run

It is safe beside a running feed, which also cleans by itself each night.";

pub(super) const COMPACT: &str = r"Example:
  lakefeed compact --storage s3://lake/shop

It changes no data file, and is safe beside a running feed.";

pub(super) const RESTORE: &str = r"Examples:
  # What would come back, and what would not
  lakefeed restore --storage s3://lake/shop --dry-run \
    --sink-uri mysql://copier@standby:3306/

  # The tables as they were at a time
  lakefeed restore --storage s3://lake/shop --target-ts 2026-01-31T08:00:00Z \
    --sink-uri mysql://copier@standby:3306/";

pub(super) const RESNAPSHOT: &str = r"Examples:
  lakefeed resnapshot --storage s3://lake/shop --tables shop.orders 'crm.*'
  lakefeed resnapshot --storage s3://lake/shop --all

It only leaves a request, which the feed takes up now or at its next start.";

pub(super) const REBIND: &str = r"Example:
  lakefeed rebind --source-uri mysql://feed@new-db:3306/ \
    --sink-uri s3://lake/shop --config feed.toml

Stop the feed first, and give the config that it runs with.";

pub(super) const REDO: &str = r"Examples:
  lakefeed redo meta --storage s3://redo/shop
  lakefeed redo apply --storage s3://redo/shop --sink-uri s3://lake/shop";

pub(super) const VERIFY: &str = r"Examples:
  # A server, or a lake, against the source
  lakefeed verify --source-uri mysql://feed@db:3306/ \
    --target-uri mysql://copier@standby:3306/

  # A lake's files against their recorded hashes
  lakefeed verify --target-uri s3://lake/shop

Passwords can come from LAKEFEED_SOURCE_PASSWORD and LAKEFEED_SINK_PASSWORD.
It exits 1 if anything differs.";

pub(super) const SERVE: &str = r"Example:
  export LAKEFEED_SOURCE_PASSWORD=...
  lakefeed serve --state ./state --source-uri mysql://feed@db:3306/ \
    --allow-path /data

  # In another terminal. The dashboard is at http://127.0.0.1:8300/
  lakefeed changefeed create -c shop --sink-uri /data/shop";

pub(super) const CHANGEFEED: &str = r"Examples:
  lakefeed changefeed create -c shop --sink-uri s3://lake/shop
  lakefeed changefeed list

  # Another source than the server's, which needs `serve --allow-env CRM_PW`
  lakefeed changefeed create -c crm --sink-uri s3://lake/crm \
    --source-uri 'mysql://feed:${env:CRM_PW}@crm-db:3306/'

  # New settings
  lakefeed changefeed pause -c shop
  lakefeed changefeed update -c shop --config feed.toml
  lakefeed changefeed resume -c shop";

pub(super) const COMPLETIONS: &str = r"Examples:
  # In ~/.bashrc
  source <(lakefeed completions bash)

  # In ~/.zshrc, after compinit
  source <(lakefeed completions zsh)

  # In ~/.config/fish/config.fish
  lakefeed completions fish | source";

# For `promtool test rules`. Each rule fires for one feed, and not for its healthy neighbour.
rule_files: [../../../examples/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="lakefeed", instance="gone"}', values: 0x400}
      - {series: 'up{job="lakefeed", instance="well"}', values: 1x400}
      - {series: 'lakefeed_start_time_seconds{instance="looping"}', values: 0+60x400}
      - {series: 'lakefeed_start_time_seconds{instance="well"}', values: 0x390 9x10}
      - {series: 'lakefeed_feed_state{changefeed="failed", state="failed"}', values: 1x400}
      - {series: 'lakefeed_feed_state{changefeed="retrying", state="warning"}', values: 1x400}
      - {series: 'lakefeed_feed_state{changefeed="paused", state="stopped"}', values: 1x400}
      - {series: 'lakefeed_feed_state{changefeed="late", state="failed"}', values: 0x400}
      - {series: 'lakefeed_feed_state{changefeed="late", state="stopped"}', values: 0x400}
      - {series: 'lakefeed_feed_state{changefeed="late", state="warning"}', values: 0x397 1x3}
      - {series: 'lakefeed_lag_seconds{changefeed="late"}', values: 600x400}
      - {series: 'lakefeed_lag_seconds{changefeed="well"}', values: 5x400}
      - {series: 'lakefeed_lag_seconds{changefeed="paused"}', values: 600x400}
      - {series: 'lakefeed_lag_seconds{changefeed="snapshot"}', values: 600x400}
      - {series: 'lakefeed_snapshot_tables_left{changefeed="snapshot"}', values: 2x400}
      - {series: 'lakefeed_snapshot_tables_left{changefeed="late"}', values: 0x400}
      - {series: 'lakefeed_source_retention_seconds{changefeed="paused"}', values: 86400x400}
      - {series: 'lakefeed_source_purge_in_seconds{changefeed="paused"}', values: 3600x400}
      - {series: 'lakefeed_source_retention_seconds{changefeed="well"}', values: 3600x400}
      - {series: 'lakefeed_source_purge_in_seconds{changefeed="well"}', values: 3595x400}
      - {series: 'lakefeed_redo_lag_seconds{changefeed="late"}', values: 120x400}
      - {series: 'lakefeed_redo_lag_seconds{changefeed="well"}', values: 2x400}
      - {series: 'lakefeed_store_request_errors_total{changefeed="retrying", operation="write"}', values: 0+1x400}
      - {series: 'lakefeed_store_request_errors_total{changefeed="well", operation="write"}', values: 50x395 51x5}
      - {series: 'lakefeed_store_request_duration_seconds_bucket{changefeed="late", operation="write", le="15"}', values: 0+5x400}
      - {series: 'lakefeed_store_request_duration_seconds_bucket{changefeed="late", operation="write", le="60"}', values: 0+10x400}
      - {series: 'lakefeed_store_request_duration_seconds_bucket{changefeed="late", operation="write", le="+Inf"}', values: 0+10x400}
      - {series: 'lakefeed_store_request_duration_seconds_bucket{changefeed="well", operation="write", le="15"}', values: 0+10x400}
      - {series: 'lakefeed_store_request_duration_seconds_bucket{changefeed="well", operation="write", le="+Inf"}', values: 0+10x400}
    promql_expr_test:
      - expr: count by (alertname, changefeed, instance) (ALERTS{alertstate="firing"})
        eval_time: 400m
        exp_samples:
          - {labels: '{alertname="LakefeedDown", instance="gone"}', value: 1}
          - {labels: '{alertname="LakefeedKeepsRestarting", instance="looping"}', value: 1}
          - {labels: '{alertname="LakefeedFeedFailed", changefeed="failed"}', value: 1}
          - {labels: '{alertname="LakefeedFeedRetrying", changefeed="retrying"}', value: 1}
          - {labels: '{alertname="LakefeedFeedLeftPaused", changefeed="paused"}', value: 1}
          - {labels: '{alertname="LakefeedLagHigh", changefeed="late"}', value: 1}
          - {labels: '{alertname="LakefeedBinlogPurgeNear", changefeed="paused"}', value: 1}
          - {labels: '{alertname="LakefeedRedoLagHigh", changefeed="late"}', value: 1}
          - {labels: '{alertname="LakefeedStoreErrors", changefeed="retrying"}', value: 1}
          - {labels: '{alertname="LakefeedStoreSlow", changefeed="late"}', value: 1}
    alert_rule_test:
      - alertname: LakefeedBinlogPurgeNear
        eval_time: 10m
        exp_alerts:
          - exp_labels: {changefeed: paused, severity: critical}
            exp_annotations:
              summary: "paused may lose its place in 1h 0m 0s; raise the source's binlog retention"

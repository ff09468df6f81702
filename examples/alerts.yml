# Prometheus alert rules for `lakefeed serve` and `lakefeed run --metrics-addr`, scraped as the
# job `lakefeed`. The times suit the default flush intervals. See docs/monitoring.md.
groups:
  - name: lakefeed
    rules:
      - alert: LakefeedDown
        expr: up{job="lakefeed"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so no other alert covers its feeds"

      - alert: LakefeedKeepsRestarting
        expr: changes(lakefeed_start_time_seconds[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting; its log has the error"

      - alert: LakefeedFeedFailed
        expr: lakefeed_feed_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.changefeed }} needs a person; `lakefeed changefeed query` has the remedy"

      - alert: LakefeedFeedRetrying
        expr: lakefeed_feed_state{state="warning"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.changefeed }} cannot reach its source or its sink"

      - alert: LakefeedFeedLeftPaused
        expr: lakefeed_feed_state{state="stopped"} == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.changefeed }} is still paused, while its place in the source ages"

      # A snapshot holds the checkpoint back for as long as it is read.
      - alert: LakefeedLagHigh
        expr: |
          lakefeed_lag_seconds > 300
            unless lakefeed_snapshot_tables_left > 0
            unless ignoring (state) lakefeed_feed_state{state=~"stopped|failed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.changefeed }} is {{ $value | humanizeDuration }} behind"

      - alert: LakefeedBinlogPurgeNear
        expr: lakefeed_source_purge_in_seconds < lakefeed_source_retention_seconds / 2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.changefeed }} may lose its place in {{ $value | humanizeDuration }}; raise the source's binlog retention"

      - alert: LakefeedRedoLagHigh
        expr: lakefeed_redo_lag_seconds > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The redo log of {{ $labels.changefeed }} lacks the last {{ $value | humanizeDuration }}"

      - alert: LakefeedStoreErrors
        expr: sum without (operation) (increase(lakefeed_store_request_errors_total[10m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Requests of {{ $labels.changefeed }} to its store keep failing"

      - alert: LakefeedStoreSlow
        expr: |
          histogram_quantile(0.9, rate(lakefeed_store_request_duration_seconds_bucket{operation="write"}[10m])) > 15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the writes of {{ $labels.changefeed }} take over 15 s"

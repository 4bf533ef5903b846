# For `promtool test rules`. Each test has series that must alert, and near misses that must not.
rule_files:
  - ../../docker/prometheus/alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nearveil", instance="bad"}', values: 1 0x5}
      - {series: 'up{job="nearveil", instance="good"}', values: 1 1 0 0 1 1}
      - {series: 'up{job="other", instance="good"}', values: 0x5}
    alert_rule_test:
      - alertname: NearveilDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: nearveil, instance: bad}
            exp_annotations: {summary: "bad is down, or refuses the metrics key."}

  - interval: 1m
    input_series:
      - {series: 'nearveil_collection_damaged{collection="bad"}', values: 1 1}
      - {series: 'nearveil_collection_damaged{collection="good"}', values: 1 stale}
    alert_rule_test:
      - alertname: NearveilCollectionDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, collection: bad}
            exp_annotations: {summary: "bad is damaged. Drop it, and restore a snapshot."}

  - interval: 1m
    input_series:
      - {series: 'nearveil_http_requests_total{instance="bad", status="507"}', values: 1x25 2x5}
      - {series: 'nearveil_http_requests_total{instance="first", status="507"}', values: _x25 1x5}
      - {series: 'nearveil_http_requests_total{instance="good", status="507"}', values: 9x30}
      - series: 'nearveil_http_requests_total{instance="restarted-prometheus", status="507"}'
        values: 9x5 _x20 9x5
    alert_rule_test:
      - alertname: NearveilFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: bad refuses requests for lack of memory or disk space.}
          - exp_labels: {severity: critical, instance: first}
            exp_annotations: {summary: first refuses requests for lack of memory or disk space.}

  - interval: 1m
    input_series:
      - series: 'nearveil_http_requests_total{instance="bad", route="/v1/info", status="200"}'
        values: 0+980x20
      - series: 'nearveil_http_requests_total{instance="bad", route="/v1/info", status="500"}'
        values: 0+20x20
      - series: 'nearveil_http_requests_total{instance="good", route="/v1/info", status="404"}'
        values: 0+995x20
      - series: 'nearveil_http_requests_total{instance="good", route="/v1/info", status="500"}'
        values: 0+5x20
      - series: 'nearveil_http_requests_total{instance="good", route="/readyz", status="503"}'
        values: 0+60x20
    alert_rule_test:
      - alertname: NearveilServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: bad fails 2% of requests.}

  - interval: 1m
    input_series:
      - series: 'nearveil_http_request_duration_seconds_bucket{instance="bad", route="/query", le="0.25"}'
        values: 0+98x20
      - series: 'nearveil_http_request_duration_seconds_bucket{instance="bad", route="/query", le="0.5"}'
        values: 0+100x20
      - series: 'nearveil_http_request_duration_seconds_bucket{instance="bad", route="/query", le="+Inf"}'
        values: 0+100x20
      - series: 'nearveil_http_request_duration_seconds_bucket{instance="good", route="/query/batch", le="5"}'
        values: 0+100x20
      - series: 'nearveil_http_request_duration_seconds_bucket{instance="good", route="/query/batch", le="+Inf"}'
        values: 0+100x20
      - series: 'nearveil_http_request_duration_seconds_bucket{instance="quick", route="/query", le="0.25"}'
        values: 0+100x20
      - series: 'nearveil_http_request_duration_seconds_bucket{instance="quick", route="/query", le="+Inf"}'
        values: 0+100x20
    alert_rule_test:
      - alertname: NearveilSlowQueries
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: Over 1% of queries to bad take more than 250 ms.}

  - interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{instance="bad"}', values: 72x10}
      - {series: 'nearveil_memory_limit_bytes{instance="bad"}', values: 100x10}
      - {series: 'process_resident_memory_bytes{instance="good"}', values: 72x10}
      - {series: 'nearveil_memory_limit_bytes{instance="good"}', values: 110x10}
    alert_rule_test:
      - alertname: NearveilMemoryHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad uses 72% of its memory.}

  - interval: 1m
    input_series:
      - {series: 'nearveil_http_refused_connections_total{instance="bad"}', values: 0x15 1x5}
      - {series: 'nearveil_http_refused_connections_total{instance="good"}', values: 0 7x20}
    alert_rule_test:
      - alertname: NearveilConnectionsRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "bad has too many connections, and closes new ones."}

  - interval: 1m
    input_series:
      - {series: 'nearveil_http_requests_total{instance="bad", status="401"}', values: 0+40x20}
      - {series: 'nearveil_http_requests_total{instance="bad", status="403"}', values: 0+40x20}
      - {series: 'nearveil_http_requests_total{instance="good", status="401"}', values: 0+40x20}
      - {series: 'nearveil_http_requests_total{instance="good", status="404"}', values: 0+40x20}
    alert_rule_test:
      - alertname: NearveilKeysRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad keeps refusing keys. Its audit log has the callers.}

  - interval: 1m
    input_series:
      - {series: 'nearveil_collection_unpurged_age_seconds{collection="bad"}', values: 0+60x80}
      - {series: 'nearveil_collection_unpurged_age_seconds{collection="good"}', values: 0+60x70 0x10}
    alert_rule_test:
      - {alertname: NearveilPurgeOverdue, eval_time: 70m, exp_alerts: []}
      - alertname: NearveilPurgeOverdue
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, collection: bad}
            exp_annotations: {summary: Items deleted from bad are on the disk past the deadline.}

  - interval: 1m
    input_series:
      - series: 'nearveil_collection_leakage{collection="bad", metric="largest_bucket_share"}'
        values: 0.01x60 0.2x20
      - series: 'nearveil_collection_leakage{collection="always-skewed", metric="largest_bucket_share"}'
        values: 0.2x80
      - series: 'nearveil_collection_leakage{collection="still-low", metric="largest_bucket_share"}'
        values: 0.01x60 0.05x20
      - series: 'nearveil_collection_leakage{collection="small", metric="largest_bucket_share"}'
        values: 0.01x60 0.2x20
      - {series: 'nearveil_collection_items{collection="bad"}', values: 5000x80}
      - {series: 'nearveil_collection_items{collection="always-skewed"}', values: 5000x80}
      - {series: 'nearveil_collection_items{collection="still-low"}', values: 5000x80}
      - {series: 'nearveil_collection_items{collection="small"}', values: 100x80}
    alert_rule_test:
      - alertname: NearveilBucketFlooded
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, collection: bad, metric: largest_bucket_share}
            exp_annotations: {summary: One bucket of bad has swollen. Someone may be flooding it.}

  - interval: 1m
    input_series:
      - {series: 'nearveil_shard_replicas{instance="a", shard="1/2"}', values: 2 0 1 1}
      - {series: 'nearveil_shard_replicas{instance="a", shard="2/2"}', values: 1 0 0 0}
    alert_rule_test:
      - alertname: NearveilShardMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, shard: 2/2}
            exp_annotations: {summary: "a finds no node of shard 2/2."}

  - interval: 1m
    input_series:
      - {series: 'nearveil_disk_free_bytes{instance="bad"}', values: 1500000000x7}
      - {series: 'nearveil_disk_free_bytes{instance="good"}', values: 2000000000x7}
      - {series: 'nearveil_collection_disk_bytes{instance="bad", collection="c"}', values: 1000000000x7}
      - {series: 'nearveil_collection_disk_bytes{instance="good", collection="c"}', values: 1000000000x7}
      - {series: 'nearveil_collection_disk_bytes{instance="good", collection="d"}', values: 1000000000x7}
    alert_rule_test:
      - alertname: NearveilDiskLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "bad will soon have no room on its disk for a purge."}

groups:
  - name: nearveil
    rules:
      - alert: NearveilDown
        expr: up{job="nearveil"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or refuses the metrics key."

      - alert: NearveilCollectionDamaged
        expr: nearveil_collection_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.collection }} is damaged. Drop it, and restore a snapshot."

      - alert: NearveilShardMissing
        expr: nearveil_shard_replicas == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} finds no node of shard {{ $labels.shard }}."

      # Inserts are refused once a second copy of their collection would not fit.
      - alert: NearveilDiskLow
        expr: |
          nearveil_disk_free_bytes
          < 1.5 * max by (job, instance) (nearveil_collection_disk_bytes) + 256 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon have no room on its disk for a purge."

      # A series starts at its first refusal, which increase() cannot see.
      - alert: NearveilFull
        expr: |
          sum by (job, instance) (
            increase(nearveil_http_requests_total{status="507"}[10m]) > 0
            or (
              nearveil_http_requests_total{status="507"}
              unless last_over_time(nearveil_http_requests_total{status="507"}[1h] offset 10m)
            )
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses requests for lack of memory or disk space."

      - alert: NearveilServerErrors
        expr: |
          sum by (job, instance) (
            rate(nearveil_http_requests_total{route=~"/v1/.*", status=~"5.."}[5m])
          )
          / sum by (job, instance) (rate(nearveil_http_requests_total{route=~"/v1/.*"}[5m]))
          > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests."

      - alert: NearveilSlowQueries
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(
            nearveil_http_request_duration_seconds_bucket{route=~".*/query"}[5m]
          ))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of queries to {{ $labels.instance }} take more than 250 ms."

      # At 75% the server starts to refuse large requests.
      - alert: NearveilMemoryHigh
        expr: process_resident_memory_bytes / nearveil_memory_limit_bytes > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory."

      - alert: NearveilConnectionsRefused
        expr: increase(nearveil_http_refused_connections_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has too many connections, and closes new ones."

      - alert: NearveilKeysRefused
        expr: sum by (job, instance) (rate(nearveil_http_requests_total{status=~"401|403"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing keys. Its audit log has the callers."

      # 3600 is the default of --purge-after. Change both together.
      - alert: NearveilPurgeOverdue
        expr: nearveil_collection_unpurged_age_seconds > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Items deleted from {{ $labels.collection }} are on the disk past the deadline."

      # A small collection has few buckets, so their shares are large and jump about.
      - alert: NearveilBucketFlooded
        expr: |
          nearveil_collection_leakage{metric="largest_bucket_share"} > 0.1
          and nearveil_collection_leakage{metric="largest_bucket_share"}
            > 3 * nearveil_collection_leakage{metric="largest_bucket_share"} offset 1h
          and on (job, instance, collection) nearveil_collection_items offset 1h >= 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One bucket of {{ $labels.collection }} has swollen. Someone may be flooding it."

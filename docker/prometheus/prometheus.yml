global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nearveil
    authorization:
      credentials_file: /run/secrets/metrics.key
    static_configs:
      - targets: ["nearveil:7420"]

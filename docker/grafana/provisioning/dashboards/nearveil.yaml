apiVersion: 1
providers:
  - name: nearveil
    type: file
    options:
      path: /etc/grafana/dashboards

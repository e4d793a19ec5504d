apiVersion: 1
providers:
  - name: freshness
    type: file
    options:
      path: /etc/grafana/dashboards

apiVersion: 1

providers:
  - name: dc-engine
    type: file
    options: { path: /etc/grafana/provisioning/dashboards }

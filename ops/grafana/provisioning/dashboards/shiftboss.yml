apiVersion: 1
providers:
  - name: Shiftboss
    type: file
    options:
      path: /var/lib/grafana/dashboards

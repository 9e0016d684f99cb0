apiVersion: 1
providers:
  - name: hooktel
    folder: hooktel
    type: file
    options:
      path: /var/lib/hooktel/dashboards

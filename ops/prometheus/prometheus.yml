global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Any API process reports the whole fleet, so one address is enough.
  - job_name: shiftboss
    authorization:
      credentials_file: /run/secrets/shiftboss_key # an admin key
    static_configs:
      - targets: ["api:8470"]

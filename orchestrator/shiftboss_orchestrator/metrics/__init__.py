"""The fleet in Prometheus's terms. docs/metrics.md lists every metric."""

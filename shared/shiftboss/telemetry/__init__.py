"""One trace per job, across processes. OpenTelemetry is imported only for a back end."""

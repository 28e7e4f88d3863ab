# Scales a Deployment whose pods run `shiftboss worker --agents analyst`.
# Give those pods a terminationGracePeriodSeconds above fleet.grace_seconds, so that they drain.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shiftboss-analyst
spec:
  scaleTargetRef:
    name: shiftboss-analyst
  minReplicaCount: 0 # the figure comes from the API, so it is there with no worker
  maxReplicaCount: 10
  pollingInterval: 15
  cooldownPeriod: 300 # before the last pod goes
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
  triggers:
    - type: prometheus
      metricType: AverageValue # pods = wanted slots / threshold, rounded up
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # max, not sum: every API process reports the whole fleet.
        query: max(shiftboss_queue_wanted_slots{job="shiftboss", queue="agent.analyst"})
        threshold: "64" # the slots of one pod: fleet.concurrency
        ignoreNullValues: "false" # a failed scrape is an error, not an empty queue

# Prometheus rules for /metrics/clusters and /metrics. Every web process reports the same figures, hence each `max`.
groups:
  - name: dra-portal
    interval: 1m
    rules:
      - record: dra:devices
        expr: max by (cluster, class, product, state, namespace) (dra_devices)
      - alert: DRAWorkloadCannotStart
        expr: max by (cluster, namespace, cause) (dra_stuck_seconds{waiting_helps="false"}) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "A workload in {{ $labels.cluster }}/{{ $labels.namespace }} is stuck ({{ $labels.cause }}), and waiting will not help."
          description: "Run: dra-portal why -n {{ $labels.namespace }}"
      - alert: DRAWorkloadWaitsLong
        expr: max by (cluster, namespace, cause) (dra_stuck_seconds{waiting_helps!="false"}) > 6 * 3600
        labels: {severity: info}
        annotations:
          summary: "A workload in {{ $labels.cluster }}/{{ $labels.namespace }} has waited for {{ $value | humanizeDuration }} ({{ $labels.cause }})."
      - alert: DRAClusterUnhealthy
        expr: max by (cluster, code) (dra_findings{severity="error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has the health finding {{ $labels.code }}."
      - alert: DRASnapshotOld
        expr: min by (cluster) (dra_snapshot_age_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has not been collected for {{ $value | humanizeDuration }}, so its other alerts may be wrong."
      - alert: DRASnapshotIncomplete
        expr: max by (cluster) (dra_snapshot_complete) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The collector cannot read all of {{ $labels.cluster }}, so more may be stuck than is reported."
      - alert: DRAClusterMetricsAbsent
        expr: absent(dra_snapshot_age_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No cluster is reported. The portal may be down, or the token may have expired.
      - alert: DRAPortalHasNoWorker
        expr: max by (queue) (dra_portal_workers) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No worker serves the portal's {{ $labels.queue }} queue."

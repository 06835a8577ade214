# Prometheus rules for fairverbsd --metrics. The first rule assumes a scrape job named fairverbs.
groups:
  - name: fairverbs
    rules:
      - alert: FairverbsDaemonDown
        expr: up{job="fairverbs"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "fairverbsd on {{ $labels.instance }} does not answer, so no tenant is isolated."

      - alert: FairverbsLatencyTenantHeldBack
        expr: >
          rate(fairverbs_tenant_held_seconds_total[5m]) > 0.5
          and on (instance, device, port, account, tenant) fairverbs_tenant_info{class="latency"}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} waits for {{ $labels.device }} most of the time: see fairverbs top."

      # Subtracts headers, at up to 78 bytes a packet, and the payload that tenants have sent.
      # A READ's payload is received, so it does not count as sent.
      - alert: FairverbsUnmanagedTraffic
        expr: >
          rate(fairverbs_wire_sent_bytes_total[5m]) - 78 * rate(fairverbs_wire_sent_packets_total[5m])
          - (rate(fairverbs_port_request_bytes_total[5m]) - rate(fairverbs_port_read_bytes_total[5m])
             or 0 * fairverbs_wire_rate_bytes_per_second)
          > 0.2 * fairverbs_wire_rate_bytes_per_second
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over a fifth of {{ $labels.device }} goes to traffic outside fairverbs: see fairverbs top."

      - alert: FairverbsErrorCompletions
        expr: rate(fairverbs_account_error_completions_total[5m]) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Requests of {{ $labels.account }} keep failing on {{ $labels.device }}."

      - alert: FairverbsPacketLoss
        expr: >
          rate(fairverbs_port_resent_packets_total[5m])
          > 0.01 * rate(fairverbs_link_sent_packets_total[5m])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} sends over 1% of its packets again: see fairverbs counters."

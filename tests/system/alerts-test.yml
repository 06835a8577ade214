# For `promtool test rules`. Each alert has a port on which it must fire, and one on which it must not.
rule_files: [../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="fairverbs",instance="bad"}', values: 0x20}
      - {series: 'up{job="fairverbs",instance="good"}', values: 1x20}
      - {series: 'fairverbs_tenant_held_seconds_total{device="bad"}', values: 0+50x20}
      - {series: 'fairverbs_tenant_held_seconds_total{device="good"}', values: 0+50x20}
      - {series: 'fairverbs_tenant_info{device="bad",class="latency"}', values: 1x20}
      - {series: 'fairverbs_tenant_info{device="good",class="bulk"}', values: 1x20}
      - {series: 'fairverbs_wire_rate_bytes_per_second{device="bad"}', values: 1000x20}
      - {series: 'fairverbs_wire_rate_bytes_per_second{device="good"}', values: 1000x20}
      - {series: 'fairverbs_wire_sent_bytes_total{device="bad"}', values: 0+60000x20}
      - {series: 'fairverbs_wire_sent_bytes_total{device="good"}', values: 0+60000x20}
      - {series: 'fairverbs_wire_sent_packets_total{device="bad"}', values: 0+15x20}
      - {series: 'fairverbs_wire_sent_packets_total{device="good"}', values: 0+15x20}
      - {series: 'fairverbs_port_request_bytes_total{device="good"}', values: 0+58000x20}
      - {series: 'fairverbs_port_read_bytes_total{device="good"}', values: 0x20}
      - {series: 'fairverbs_account_error_completions_total{device="bad"}', values: 0+6000x20}
      - {series: 'fairverbs_account_error_completions_total{device="good"}', values: 9000x20}
      - {series: 'fairverbs_port_resent_packets_total{device="bad"}', values: 0+50x20}
      - {series: 'fairverbs_port_resent_packets_total{device="good"}', values: 0+1x20}
      - {series: 'fairverbs_link_sent_packets_total{device="bad"}', values: 0+1000x20}
      - {series: 'fairverbs_link_sent_packets_total{device="good"}', values: 0+1000x20}
    promql_expr_test:
      - expr: count by (alertname, device, instance) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="FairverbsDaemonDown",instance="bad"}', value: 1}
          - {labels: '{alertname="FairverbsLatencyTenantHeldBack",device="bad"}', value: 1}
          - {labels: '{alertname="FairverbsUnmanagedTraffic",device="bad"}', value: 1}
          - {labels: '{alertname="FairverbsErrorCompletions",device="bad"}', value: 1}
          - {labels: '{alertname="FairverbsPacketLoss",device="bad"}', value: 1}

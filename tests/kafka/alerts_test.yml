rule_files: [../../docs/kafka-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nbstream_recent_error{job="a"}', values: 0.1x60 0.8x20}
      # A loss is found at start-up, so the counter may never have been scraped at 0.
      - {series: 'nbstream_messages_lost_total{job="a"}', values: 3x80}
      - {series: 'nbstream_topics_recreated_total{job="a"}', values: 0x80}
    alert_rule_test:
      - {eval_time: 55m, alertname: NBStreamErrorRising}
      - eval_time: 70m
        alertname: NBStreamErrorRising
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations: {summary: "Recent error is well above the last day's. Check the labels."}
      - eval_time: 5m
        alertname: NBStreamMessagesLost
        exp_alerts:
          - exp_labels: {job: a, severity: critical}
            exp_annotations:
              summary: Messages were deleted before they were read, or a topic was made again.
      - {eval_time: 70m, alertname: NBStreamMessagesLost}

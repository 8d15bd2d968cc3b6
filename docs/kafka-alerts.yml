# Prometheus alert rules for nbstream on Kafka. Scrape each deployment as a job of its own.
groups:
  - name: nbstream
    rules:
      - alert: NBStreamNoLearner
        expr: max by (job) (nbstream_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No learner is at work.
      - alert: NBStreamUnhealthy
        expr: nbstream_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A process cannot make progress. Its log says why.
      - alert: NBStreamFallingBehind
        expr: nbstream_lag > 10000 and deriv(nbstream_lag[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The lag is large, and is not shrinking.
      - alert: NBStreamMessagesLost
        expr: >-
          nbstream_messages_lost_total + nbstream_topics_recreated_total
          > ((nbstream_messages_lost_total offset 1h + nbstream_topics_recreated_total offset 1h)
          or 0 * nbstream_messages_lost_total)
        labels: {severity: critical}
        annotations:
          summary: Messages were deleted before they were read, or a topic was made again.
      - alert: NBStreamDeadLetters
        expr: >-
          sum by (job, reason) (rate(nbstream_dead_letters_by_reason_total[10m]))
          > on (job) group_left 0.01 * sum by (job) (rate(nbstream_events_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of messages are dead letters.
      - alert: NBStreamErrorRising
        expr: nbstream_recent_error > 1.5 * avg_over_time(nbstream_recent_error[1d] offset 30m) + 0.02
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Recent error is well above the last day's. Check the labels.
      - alert: NBStreamPredictionsSkewed
        expr: abs(nbstream_predicted_share - nbstream_labelled_share) > 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A class is predicted far more or less often than it is labelled.
      - alert: NBStreamStaleModel
        expr: >-
          nbstream_model_age_seconds > 900
          and on (job) sum by (job) (rate(nbstream_labels_learnt_total[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Labels are being learnt, but a process still has an old model.

# Test with: promtool test rules alerts_test.yml
groups:
  - name: sparring
    rules:
      # Twice the default --deadline-s, so one hung actor that is replaced is no stall.
      - alert: SparringStalled
        expr: time() - sparring_last_update_timestamp_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} has made no update for 10 minutes. Its terminal says why."

      # A run's end falls between two scrapes, so even a finished run is last seen short of its
      # steps. The margin is one more update, and what it trains in three scrape intervals (15 s).
      - alert: SparringGone
        expr: >-
          last_over_time(sparring_steps_total[15m])
          * (1 + 1 / last_over_time(sparring_updates_total[15m]))
          + 15 * last_over_time(sparring_steps_per_second[15m])
          < last_over_time(sparring_planned_steps[15m])
          unless on (run) sparring_planned_steps
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} ended short of its steps. If it crashed, use --resume."

      - alert: SparringStarved
        expr: rate(sparring_wait_seconds_total[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} waits for rollouts over 90% of the time. Add actors."

      - alert: SparringNonFinite
        expr: increase(sparring_non_finite_updates_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} skips gradients of {{ $labels.policy }} that are not finite."

      # A lost node restarts all its actors at once, so this asks for faults that keep coming.
      - alert: SparringActorsRestarting
        expr: increase(sparring_actor_restarts_total[10m]) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} keeps losing {{ $labels.fleet }} actors."

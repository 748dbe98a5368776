# Each alert fires for its fault, and not for the healthy run beside it.
rule_files: [alerts.yml]

tests:
  - name: stalled
    interval: 1m
    input_series:
      - {series: 'sparring_last_update_timestamp_seconds{run="well"}', values: 0+60x30}
      - {series: 'sparring_last_update_timestamp_seconds{run="ill"}', values: 0+60x5 300x25}
    alert_rule_test:
      - {alertname: SparringStalled, eval_time: 14m}
      - alertname: SparringStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {run: ill, severity: critical}
            exp_annotations:
              summary: ill has made no update for 10 minutes. Its terminal says why.

  - name: gone
    interval: 5s
    input_series:
      - {series: 'sparring_steps_total{run="going"}', values: 50+50x360}
      - {series: 'sparring_updates_total{run="going"}', values: 5+5x360}
      - {series: 'sparring_steps_per_second{run="going"}', values: 10x360}
      - {series: 'sparring_planned_steps{run="going"}', values: 100000x360}
      # It trains for 26 s, and is last scraped 4.5 s before its end, at 83% of its steps.
      - {series: 'sparring_steps_total{run="short"}', values: 1500+5000x4 stale}
      - {series: 'sparring_updates_total{run="short"}', values: 15+50x4 stale}
      - {series: 'sparring_steps_per_second{run="short"}', values: 1000x4 stale}
      - {series: 'sparring_planned_steps{run="short"}', values: 26000x4 stale}
      # It makes four updates of a minute each, and ends before the last one is scraped.
      - {series: 'sparring_steps_total{run="slow"}', values: 600x11 1200x11 1800x11 stale}
      - {series: 'sparring_updates_total{run="slow"}', values: 1x11 2x11 3x11 stale}
      - {series: 'sparring_steps_per_second{run="slow"}', values: 0x11 10x23 stale}
      - {series: 'sparring_planned_steps{run="slow"}', values: 2400x35 stale}
      # It crashes after three minutes, 20 s before its end.
      - {series: 'sparring_steps_total{run="ill"}', values: 50+50x35 stale}
      - {series: 'sparring_updates_total{run="ill"}', values: 5+5x35 stale}
      - {series: 'sparring_steps_per_second{run="ill"}', values: 10x35 stale}
      - {series: 'sparring_planned_steps{run="ill"}', values: 2000x35 stale}
    alert_rule_test:
      - {alertname: SparringGone, eval_time: 4m}
      - alertname: SparringGone
        eval_time: 7m
        exp_alerts:
          - exp_labels: {run: ill, severity: warning}
            exp_annotations:
              summary: ill ended short of its steps. If it crashed, use --resume.
      - {alertname: SparringGone, eval_time: 25m}

  - name: starved
    interval: 1m
    input_series:
      - {series: 'sparring_wait_seconds_total{run="well"}', values: 0+30x30}
      - {series: 'sparring_wait_seconds_total{run="ill"}', values: 0+58x30}
    alert_rule_test:
      - {alertname: SparringStarved, eval_time: 9m}
      - alertname: SparringStarved
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: ill, severity: warning}
            exp_annotations:
              summary: ill waits for rollouts over 90% of the time. Add actors.

  - name: non-finite
    interval: 1m
    input_series:
      - {series: 'sparring_non_finite_updates_total{run="a",policy="well"}', values: 0x30}
      - {series: 'sparring_non_finite_updates_total{run="a",policy="ill"}', values: 0x4 0.125x25}
    alert_rule_test:
      - {alertname: SparringNonFinite, eval_time: 4m}
      - alertname: SparringNonFinite
        eval_time: 6m
        exp_alerts:
          - exp_labels: {run: a, policy: ill, severity: critical}
            exp_annotations:
              summary: a skips gradients of ill that are not finite.
      - {alertname: SparringNonFinite, eval_time: 20m}

  - name: actors restarting
    interval: 1m
    input_series:
      - {series: 'sparring_actor_restarts_total{run="lost a node",fleet="rollout"}', values: 0x4 8x25}
      - {series: 'sparring_actor_restarts_total{run="resumed",fleet="rollout"}', values: 9x4 0x25}
      - {series: 'sparring_actor_restarts_total{run="ill",fleet="rollout"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: SparringActorsRestarting, eval_time: 14m}
      - alertname: SparringActorsRestarting
        eval_time: 21m
        exp_alerts:
          - exp_labels: {run: ill, fleet: rollout, severity: warning}
            exp_annotations:
              summary: ill keeps losing rollout actors.

# Alert rules for Prometheus. They expect every tagcast of a plant to be scraped under the job "tagcast".
groups:
  - name: tagcast
    rules:
      - alert: TagcastDown
        expr: up{job="tagcast"} == 0
        for: 2m
        annotations:
          summary: "tagcast on {{ $labels.instance }} does not answer"
      - alert: TagcastDatabaseDown
        expr: tagcast_store_up == 0
        for: 1m
        annotations:
          summary: "tagcast on {{ $labels.instance }} cannot use its database"
      - alert: TagcastSensorNotRunning
        expr: min by (sensor) (tagcast_standby) == 1
        for: 1m
        annotations:
          summary: "No process runs {{ $labels.sensor }}"
      - alert: TagcastNoValue
        expr: tagcast_status{horizon="0"} == 2
        for: 10m
        annotations:
          summary: "{{ $labels.sensor }} has no current value"
      - alert: TagcastConnectionDown
        expr: tagcast_connection_up == 0
        for: 2m
        annotations:
          summary: "The connection {{ $labels.connection }} is down"
      - alert: TagcastResultHeld
        expr: tagcast_held_results > 0
        for: 30m
        annotations:
          summary: "A lab result of {{ $labels.sensor }} waits for an operator"
      - alert: TagcastBehind
        expr: tagcast_behind_seconds > 30
        for: 5m
        annotations:
          summary: "tagcast on {{ $labels.instance }} issues its forecasts late"

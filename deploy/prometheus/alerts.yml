groups:
  - name: streamforest incidents
    rules:
      # These leave out the replica's labels, and keep firing for a while, so that a restart or a rebalance is not a new
      # page. The job's `tags` stay. A member of a group has a `group` label, and raises no alert of its own.
      - alert: StreamforestIncident
        expr: >-
          floor((time() - max without (instance, job, pod, container, endpoint, kind)
          (streamforest_incident_start_timestamp_seconds{kind="anomaly",group=""})) / 60)
        keep_firing_for: 1m
        labels: {severity: page}
        annotations:
          # Only the incident's id enters a query. The other labels hold text from records.
          summary: >-
            {{ define "number" }}{{ if ne . . }}missing{{ else if or (ge . 999.5) (le . -999.5) }}{{ humanize . }}{{ else }}{{ printf "%.3g" . }}{{ end }}{{ end -}}
            {{ or $labels.entity (printf "%s partition %s" $labels.name $labels.partition) }}:
            {{ if $labels.finding }}{{ $labels.finding }}{{ else }}{{ $labels.field }}
            {{ if $labels.category }}{{ $labels.category }}{{ else }}{{ with printf "streamforest_incident_value{incident=%q}" $labels.incident | query }}{{ $now := first . | value }}{{ template "number" $now }}{{ if eq $now $now }}{{ $labels.unit }}{{ end }}{{ end }}{{ end }},
            {{ if eq $labels.problem "at or past its limit" }}{{ $labels.problem }} of {{ with printf "streamforest_incident_typical{incident=%q}" $labels.incident | query }}{{ template "number" (first . | value) }}{{ end }}{{ else if $labels.problem }}{{ $labels.problem }}, expected {{ with printf "streamforest_incident_expected_low{incident=%q}" $labels.incident | query }}{{ template "number" (first . | value) }}{{ end }} to {{ with printf "streamforest_incident_expected_high{incident=%q}" $labels.incident | query }}{{ template "number" (first . | value) }}{{ end }}{{ else -}}
            usually {{ if $labels.usual_category }}{{ $labels.usual_category }}{{ else }}{{ with printf "streamforest_incident_typical{incident=%q}" $labels.incident | query }}{{ template "number" (first . | value) }}{{ end }}{{ end }}{{ end }}{{ end }},
            for {{ if lt $value 1.0 }}under a minute{{ else if lt $value 2.0 }}a minute{{ else }}{{ $value }} minutes{{ end }}
            {{- with printf "streamforest_incident_seconds_left{incident=%q} > 0" $labels.incident | query }}; its limit is {{ first . | value | humanizeDuration }} away{{ end }}
          console: &console >-
            {{ with printf "streamforest_console_info{name=%q}" $labels.name | query }}{{ first . | label "url" }}/incidents/{{ $labels.incident }}{{ end }}
          runbook: >-
            1. Open the console's link for a plot. 2. Look at the named field on the entity. 3. If it is the new
            normal, accept it. If it was harmless, dismiss it.

      - alert: StreamforestFleet
        expr: max without (instance, job, pod, container, endpoint, kind, partition) (streamforest_incident_members{kind="fleet"})
        keep_firing_for: 1m
        labels: {severity: page}
        annotations:
          summary: >-
            {{ $labels.name }}: {{ $value }} entities together:
            {{ if $labels.field }}{{ $labels.field }} {{ or $labels.category $labels.problem "unusual" }}{{ else }}silent{{ end }}
          console: *console
          runbook: >-
            1. Open the console's link for the members, and the tags that they share. 2. Look for a release, or a
            dependency that they share. 3. If it is the new normal, accept it.

      - alert: StreamforestSilent
        expr: >-
          floor((time() - max without (instance, job, pod, container, endpoint, kind, partition)
          (streamforest_incident_start_timestamp_seconds{kind="silent",group=""})) / 60)
        keep_firing_for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.entity }}: silent for {{ $value }} minutes"
          console: *console
          runbook: >-
            1. Check that the entity is up. 2. Check the agent that sends its records. 3. If it was retired, accept
            the incident.

      - alert: StreamforestManyIncidents
        expr: sum by (name) ({__name__=~"streamforest_incident_(open|overflow)",group=""}) >= 10
        keep_firing_for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.name }}: {{ $value }} separate incidents at once"
          runbook: >-
            1. Count streamforest_incident_open by field and kind. 2. One field points to a shared cause, such as a
            release or a dependency. 3. Silence everywhere points to the pipeline that feeds the topic.

  - name: streamforest health
    rules:
      - alert: StreamforestDown
        expr: up{job="streamforest"} == 0 or absent(up{job="streamforest"})
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "streamforest {{ with $labels.instance }}at {{ . }} {{ end }}is down"
          runbook: >-
            1. Read the last line of its log, which names the cause. 2. If it is running, check that Prometheus can
            reach metrics.host and metrics.port. 3. Start it again: it resumes from its last commit.

      # StreamforestDown cannot see this while another job is up, if service discovery has dropped the targets.
      - alert: StreamforestJobGone
        expr: >-
          count by (name) (present_over_time(streamforest_trainer[1d])) unless count by (name) (streamforest_trainer)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.name }} has no replica left that Prometheus can scrape"
          runbook: >-
            1. Check whether its pods or processes still exist. 2. If they do, check that Prometheus still has them
            as targets. 3. If the job was retired or renamed, silence this alert: it ends after a day.

      - alert: StreamforestBlocked
        expr: max by (name, cause) (streamforest_blocked) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.name }} has been held up for five minutes, by its {{ $labels.cause }}"
          runbook: >-
            1. For recovery, broker, results, checkpoint or regrouping, read its log, and check the brokers and its quota.
            2. For registry, check the schema registry. 3. For input_topic or label_topic, create that topic again.
            4. For any other topic, restart the replica, which creates it. Pin a model again if one was.

      # A replica finds a loss as it starts, often before its first scrape, so a new series counts in full.
      - alert: StreamforestRecordsLost
        expr: >-
          sum by (name) (streamforest_lost_records_total unless streamforest_lost_records_total offset 30m
          or increase(streamforest_lost_records_total[30m])) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.name }} has lost records: they were deleted before it read them"
          runbook: >-
            1. Find the partitions and offsets in the log. 2. If retention deleted them, lengthen it, or find why the
            job was stopped or behind. 3. If they exist elsewhere, send them to the input topic again.

      - alert: StreamforestLagging
        expr: >-
          sum by (name) (streamforest_lag_records) > 1000 and
          sum by (name) (streamforest_lag_records) > 300 * sum by (name) (rate(streamforest_records_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is over five minutes behind, by {{ humanize $value }} records"
          runbook: >-
            1. If the lag is falling, wait. 2. If the process uses a whole core, add replicas, up to one a partition.
            3. Otherwise check the brokers, since slow writes hold back reading.

      - alert: StreamforestPartitionStalled
        expr: streamforest_lag_records > 0 and time() - streamforest_last_progress_timestamp_seconds > 300
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.name }} has records waiting in partition {{ $labels.partition }}, and does not advance"
          runbook: >-
            1. Check that the input partition and the job's own topics have leaders and enough in-sync replicas.
            2. Look for a producer's open transaction. 3. Restart the replica.

      - alert: StreamforestNoInput
        expr: sum by (name) (rate(streamforest_records_total[10m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has read no record for 15 minutes"
          runbook: >-
            1. Check whether the input topic's end offsets move. 2. If not, check its producers. 3. If so, check that
            the job can reach the brokers.

      # A slow stream gets a new model only once in 1,024 records, so the day must have had several times as many.
      - alert: StreamforestModelStale
        expr: >-
          time() - min by (name) (streamforest_model_timestamp_seconds) > 86400 and
          sum by (name) (increase(streamforest_records_total{status=~"scored|warming_up"}[1d])) > 10000 unless
          max by (name) (max_over_time(streamforest_model_pinned[1d])) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has had no new model for a day"
          runbook: >-
            1. Look for failed or rejected rebuilds in the log. 2. Check streamforest_quarantine_rows: nothing is
            learnt during an episode. 3. With a long window.half_life, a quiet stream may need no new model.

      - alert: StreamforestRebuildsFailing
        expr: >-
          sum by (name) (increase(streamforest_rebuild_failures_total[3h]) +
          increase(streamforest_rebuild_rejections_total[3h])) >= 2 and
          sum by (name) (increase(streamforest_rebuilds_total[3h])) == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} keeps scoring with an old model, because its rebuilds fail"
          runbook: >-
            1. Read the log for the cause. 2. After a MemoryError, lower window.size. 3. If new models flag normal
            records, the window no longer resembles the stream: lower window.half_life.

      - alert: StreamforestDeadLetters
        expr: >-
          sum by (name) (rate(streamforest_records_total{status="dead_letter"}[10m])) /
          sum by (name) (rate(streamforest_records_total[10m])) > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} cannot read {{ humanizePercentage $value }} of its records"
          runbook: >-
            1. Read the reason header of the latest records in the job's dead topic. 2. Fix the producer or the job's
            fields. 3. Send the dead letters to the input topic again.

      - alert: StreamforestRecordsLeftOut
        expr: >-
          sum by (name, status) (rate(streamforest_records_total{status=~"late|overflow"}[10m])) / on (name) group_left
          sum by (name) (rate(streamforest_records_total[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} leaves {{ humanizePercentage $value }} of its records out, as {{ $labels.status }}"
          runbook: >-
            1. For late records, find the producer that is behind, or raise grace in the job. 2. For overflow, raise
            entity_memory_mb, or choose an entity with fewer values.

      - alert: StreamforestMixedSeries
        expr: sum by (name) (rate(streamforest_ignored_values_total{cause="mixed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has a field that holds several series"
          runbook: >-
            1. Find the field in the log. 2. Give it a by or a where that tells its series apart, or a take that
            combines them.

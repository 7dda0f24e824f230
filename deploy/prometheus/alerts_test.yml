# promtool test rules alerts_test.yml. Each alert is tested quiet, and then firing.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'streamforest_console_info{name="hosts",url="http://console"}'
        values: 1x20
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="a1",kind="anomaly",partition="0",entity="web-17",field="errors",unit="/s"}'
        values: _ 60x9 stale
      - series: 'streamforest_incident_value{name="hosts",incident="a1",kind="anomaly",partition="0",entity="web-17",field="errors",unit="/s"}'
        values: 41x10
      - series: 'streamforest_incident_typical{name="hosts",incident="a1",kind="anomaly",partition="0",entity="web-17",field="errors",unit="/s"}'
        values: 0.2x10
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="a2",kind="anomaly",partition="0",entity="web-18",field="release",category="nightly",usual_category="2.4"}'
        values: _ 60x9 stale
      - series: 'streamforest_incident_value{name="hosts",incident="a2",kind="anomaly",partition="0",entity="web-18",field="release",category="nightly",usual_category="2.4"}'
        values: 0x10
      - series: 'streamforest_incident_typical{name="hosts",incident="a2",kind="anomaly",partition="0",entity="web-18",field="release",category="nightly",usual_category="2.4"}'
        values: 0.2x10
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="a3",kind="anomaly",partition="0",field="rx"}'
        values: _ 60x9 stale
      - series: 'streamforest_incident_value{name="hosts",incident="a3",kind="anomaly",partition="0",field="rx"}'
        values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN
      - series: 'streamforest_incident_typical{name="hosts",incident="a3",kind="anomaly",partition="0",field="rx"}'
        values: 12000x10
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="a4",kind="anomaly",partition="0",entity="db-2",field="disk",problem="rising"}'
        values: _ 60x9 stale
      - series: 'streamforest_incident_value{name="hosts",incident="a4",kind="anomaly",partition="0",entity="db-2",field="disk",problem="rising"}'
        values: 62x10
      - series: 'streamforest_incident_expected_low{name="hosts",incident="a4",kind="anomaly",partition="0",entity="db-2",field="disk",problem="rising"}'
        values: 43.1x10
      - series: 'streamforest_incident_expected_high{name="hosts",incident="a4",kind="anomaly",partition="0",entity="db-2",field="disk",problem="rising"}'
        values: 45x10
      - series: 'streamforest_incident_seconds_left{name="hosts",incident="a4"}'
        values: 7200x10
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="a5",kind="anomaly",entity="db-3",field="disk",problem="at or past its limit",team="db",instance="a:9464"}'
        values: _ 60x9 stale
      - series: 'streamforest_incident_value{name="hosts",incident="a5"}'
        values: 96x10
      - series: 'streamforest_incident_typical{name="hosts",incident="a5"}'
        values: 95x10
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="a6",kind="anomaly",entity="web-1",field="mem",group="f1"}'
        values: _ 60x9 stale
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="a7",kind="anomaly",entity="c17",field="(rate)",problem="in a burst",finding="8 payments in 56 seconds, usually 2 a day"}'
        values: _ 60x9 stale
    alert_rule_test:
      - {alertname: StreamforestIncident, eval_time: 15m, exp_alerts: []}
      - alertname: StreamforestIncident
        eval_time: 5m
        exp_alerts:
          - exp_labels: {name: "hosts", incident: "a1", entity: "web-17", partition: "0", field: "errors", unit: "/s", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/a1"
              summary: "web-17: errors 41/s, usually 0.2, for 4 minutes"
              runbook: &runbook >-
                1. Open the console's link for a plot. 2. Look at the named field on the entity. 3. If it is the new
                normal, accept it. If it was harmless, dismiss it.
          - exp_labels: {name: "hosts", incident: "a2", entity: "web-18", partition: "0", field: "release", category: "nightly", usual_category: "2.4", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/a2"
              summary: "web-18: release nightly, usually 2.4, for 4 minutes"
              runbook: *runbook
          - exp_labels: {name: "hosts", incident: "a3", partition: "0", field: "rx", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/a3"
              summary: "hosts partition 0: rx missing, usually 12k, for 4 minutes"
              runbook: *runbook
          - exp_labels: {name: "hosts", incident: "a4", entity: "db-2", partition: "0", field: "disk", problem: "rising", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/a4"
              summary: "db-2: disk 62, rising, expected 43.1 to 45, for 4 minutes; its limit is 2h 0m 0s away"
              runbook: *runbook
          - exp_labels: {name: "hosts", incident: "a7", entity: "c17", field: "(rate)", problem: "in a burst", finding: "8 payments in 56 seconds, usually 2 a day", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/a7"
              summary: "c17: 8 payments in 56 seconds, usually 2 a day, for 4 minutes"
              runbook: *runbook
          - exp_labels: {name: "hosts", incident: "a5", entity: "db-3", field: "disk", problem: "at or past its limit", team: "db", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/a5"
              summary: "db-3: disk 96, at or past its limit of 95, for 4 minutes"
              runbook: *runbook
  - interval: 1m
    input_series:
      - series: 'streamforest_console_info{name="hosts",url="http://console"}'
        values: 1x20
      - series: 'streamforest_incident_members{name="hosts",incident="f1",kind="fleet",partition="0",field="mem",problem="too high",team="shop"}'
        values: 3 20x9 stale
      - series: 'streamforest_incident_members{name="hosts",incident="a1",kind="anomaly"}'
        values: 1x20
    alert_rule_test:
      - {alertname: StreamforestFleet, eval_time: 15m, exp_alerts: []}
      - alertname: StreamforestFleet
        eval_time: 5m
        exp_alerts:
          - exp_labels: {name: "hosts", incident: "f1", field: "mem", problem: "too high", team: "shop", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/f1"
              summary: "hosts: 20 entities together: mem too high"
              runbook: >-
                1. Open the console's link for the members, and the tags that they share. 2. Look for a release, or a
                dependency that they share. 3. If it is the new normal, accept it.
  - interval: 1m
    input_series:
      - series: 'streamforest_console_info{name="hosts",url="http://console"}'
        values: 1x20
      - series: 'streamforest_incident_start_timestamp_seconds{name="hosts",incident="s1",kind="silent",entity="web-8"}'
        values: 0x10 stale
    alert_rule_test:
      - {alertname: StreamforestSilent, eval_time: 15m, exp_alerts: []}
      - alertname: StreamforestSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {name: "hosts", incident: "s1", entity: "web-8", severity: "page"}
            exp_annotations:
              console: "http://console/incidents/s1"
              summary: "web-8: silent for 6 minutes"
              runbook: >-
                1. Check that the entity is up. 2. Check the agent that sends its records. 3. If it was retired,
                accept the incident.
  - interval: 1m
    input_series:
      - series: 'streamforest_incident_open{name="hosts",incident="a1"}'
        values: 1x10
      - series: 'streamforest_incident_open{name="hosts",incident="a2",group="f1"}'
        values: 1x10
      - series: 'streamforest_incident_overflow{name="hosts"}'
        values: 8x4 11x5
    alert_rule_test:
      - {alertname: StreamforestManyIncidents, eval_time: 3m, exp_alerts: []}
      - alertname: StreamforestManyIncidents
        eval_time: 6m
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "page"}
            exp_annotations:
              summary: "hosts: 12 separate incidents at once"
              runbook: >-
                1. Count streamforest_incident_open by field and kind. 2. One field points to a shared cause, such as
                a release or a dependency. 3. Silence everywhere points to the pipeline that feeds the topic.
  - interval: 1m
    input_series:
      - series: 'up{job="streamforest",instance="a:9464"}'
        values: 1x4 0x10
    alert_rule_test:
      - {alertname: StreamforestDown, eval_time: 6m, exp_alerts: []}
      - alertname: StreamforestDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: "streamforest", instance: "a:9464", severity: "page"}
            exp_annotations:
              summary: "streamforest at a:9464 is down"
              runbook: >-
                1. Read the last line of its log, which names the cause. 2. If it is running, check that Prometheus
                can reach metrics.host and metrics.port. 3. Start it again: it resumes from its last commit.
  - interval: 1m
    input_series:
      - series: 'streamforest_trainer{name="hosts",instance="a:9464"}'
        values: 1x10 stale
      - series: 'streamforest_trainer{name="payments",instance="b:9464"}'
        values: 1x5 stale
      - series: 'streamforest_trainer{name="payments",instance="c:9464"}'
        values: _x7 0x30
    alert_rule_test:
      - {alertname: StreamforestJobGone, eval_time: 14m, exp_alerts: []}
      - alertname: StreamforestJobGone
        eval_time: 20m
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "page"}
            exp_annotations:
              summary: "hosts has no replica left that Prometheus can scrape"
              runbook: >-
                1. Check whether its pods or processes still exist. 2. If they do, check that Prometheus still has them
                as targets. 3. If the job was retired or renamed, silence this alert: it ends after a day.
  - interval: 1m
    input_series:
      - series: 'streamforest_blocked{name="hosts",cause="recovery"}'
        values: 1x3 0x20
      - series: 'streamforest_blocked{name="hosts",cause="registry"}'
        values: 0x9 1x14
    alert_rule_test:
      - {alertname: StreamforestBlocked, eval_time: 3m, exp_alerts: []}
      - alertname: StreamforestBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {name: "hosts", cause: "registry", severity: "page"}
            exp_annotations:
              summary: "hosts has been held up for five minutes, by its registry"
              runbook: >-
                1. For recovery, broker, results, checkpoint or regrouping, read its log, and check the brokers and its quota.
                2. For registry, check the schema registry. 3. For input_topic or label_topic, create that topic again.
                4. For any other topic, restart the replica, which creates it. Pin a model again if one was.
  - interval: 1m
    input_series:
      - series: 'streamforest_lost_records_total{name="hosts"}'
        values: 0x59 200x60
      - series: 'streamforest_lost_records_total{name="payments"}'
        values: _x60 200x60
    alert_rule_test:
      - {alertname: StreamforestRecordsLost, eval_time: 55m, exp_alerts: []}
      - {alertname: StreamforestRecordsLost, eval_time: 100m, exp_alerts: []}
      - alertname: StreamforestRecordsLost
        eval_time: 65m
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "page"}
            exp_annotations:
              summary: "hosts has lost records: they were deleted before it read them"
              runbook: &lost >-
                1. Find the partitions and offsets in the log. 2. If retention deleted them, lengthen it, or find why the
                job was stopped or behind. 3. If they exist elsewhere, send them to the input topic again.
          - exp_labels: {name: "payments", severity: "page"}
            exp_annotations:
              summary: "payments has lost records: they were deleted before it read them"
              runbook: *lost
  - interval: 1m
    input_series:
      - series: 'streamforest_lag_records{name="hosts",partition="0"}'
        values: 2000x19 50000x20
      - series: 'streamforest_records_total{name="hosts",status="scored"}'
        values: 0+600x40
    alert_rule_test:
      - {alertname: StreamforestLagging, eval_time: 19m, exp_alerts: []}
      - alertname: StreamforestLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "warning"}
            exp_annotations:
              summary: "hosts is over five minutes behind, by 50k records"
              runbook: >-
                1. If the lag is falling, wait. 2. If the process uses a whole core, add replicas, up to one a
                partition. 3. Otherwise check the brokers, since slow writes hold back reading.
  - interval: 1m
    input_series:
      - series: 'streamforest_lag_records{name="hosts",partition="0"}'
        values: 0x14 5x10
      - series: 'streamforest_last_progress_timestamp_seconds{name="hosts",partition="0"}'
        values: 0x25
    alert_rule_test:
      - {alertname: StreamforestPartitionStalled, eval_time: 14m, exp_alerts: []}
      - alertname: StreamforestPartitionStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {name: "hosts", partition: "0", severity: "page"}
            exp_annotations:
              summary: "hosts has records waiting in partition 0, and does not advance"
              runbook: >-
                1. Check that the input partition and the job's own topics have leaders and enough in-sync replicas.
                2. Look for a producer's open transaction. 3. Restart the replica.
  - interval: 1m
    input_series:
      - series: 'streamforest_records_total{name="hosts",status="scored"}'
        values: 0+10x10 100x30
    alert_rule_test:
      - {alertname: StreamforestNoInput, eval_time: 15m, exp_alerts: []}
      - alertname: StreamforestNoInput
        eval_time: 30m
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "warning"}
            exp_annotations:
              summary: "hosts has read no record for 15 minutes"
              runbook: >-
                1. Check whether the input topic's end offsets move. 2. If not, check its producers. 3. If so, check
                that the job can reach the brokers.
  - interval: 1m
    input_series:
      - series: 'streamforest_model_timestamp_seconds{name="hosts"}'
        values: 60x1600
      - series: 'streamforest_records_total{name="hosts",status="scored"}'
        values: 0+100x1600
      - series: 'streamforest_model_timestamp_seconds{name="pinned"}'
        values: 60x1600
      - series: 'streamforest_records_total{name="pinned",status="scored"}'
        values: 0+100x1600
      - series: 'streamforest_model_pinned{name="pinned"}'
        values: 1x1600
      - series: 'streamforest_model_timestamp_seconds{name="slow"}'
        values: 60x1600
      - series: 'streamforest_records_total{name="slow",status="scored"}'
        values: 0+0.6x1600
      - series: 'streamforest_records_total{name="slow",status="tombstone"}'
        values: 0+100x1600
    alert_rule_test:
      - {alertname: StreamforestModelStale, eval_time: 23h, exp_alerts: []}
      - alertname: StreamforestModelStale
        eval_time: 26h
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "warning"}
            exp_annotations:
              summary: "hosts has had no new model for a day"
              runbook: >-
                1. Look for failed or rejected rebuilds in the log. 2. Check streamforest_quarantine_rows: nothing is
                learnt during an episode. 3. With a long window.half_life, a quiet stream may need no new model.
  - interval: 1m
    input_series:
      - series: 'streamforest_rebuild_failures_total{name="hosts"}'
        values: 0+1x300
      - series: 'streamforest_rebuild_rejections_total{name="hosts"}'
        values: 0x300
      - series: 'streamforest_rebuilds_total{name="hosts"}'
        values: 0+1x30 30x270
    alert_rule_test:
      - {alertname: StreamforestRebuildsFailing, eval_time: 2h, exp_alerts: []}
      - alertname: StreamforestRebuildsFailing
        eval_time: 4h
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "warning"}
            exp_annotations:
              summary: "hosts keeps scoring with an old model, because its rebuilds fail"
              runbook: >-
                1. Read the log for the cause. 2. After a MemoryError, lower window.size. 3. If new models flag normal
                records, the window no longer resembles the stream: lower window.half_life.
  - interval: 1m
    input_series:
      - series: 'streamforest_records_total{name="hosts",status="scored"}'
        values: 0+900x40
      - series: 'streamforest_records_total{name="hosts",status="dead_letter"}'
        values: 0x15 100+100x24
    alert_rule_test:
      - {alertname: StreamforestDeadLetters, eval_time: 14m, exp_alerts: []}
      - alertname: StreamforestDeadLetters
        eval_time: 35m
        exp_alerts:
          - exp_labels: {name: "hosts", severity: "warning"}
            exp_annotations:
              summary: "hosts cannot read 10% of its records"
              runbook: >-
                1. Read the reason header of the latest records in the job's dead topic. 2. Fix the producer or the
                job's fields. 3. Send the dead letters to the input topic again.

  - name: records and values that are left out
    interval: 1m
    input_series:
      - series: 'streamforest_records_total{name="logs",status="bucketed"}'
        values: 0+900x50
      - series: 'streamforest_records_total{name="logs",status="late"}'
        values: 0x15 100+100x34
      - series: 'streamforest_ignored_values_total{name="logs",cause="mixed"}'
        values: 0 1x14 2+1x34
    alert_rule_test:
      - {alertname: StreamforestRecordsLeftOut, eval_time: 14m, exp_alerts: []}
      - {alertname: StreamforestMixedSeries, eval_time: 15m, exp_alerts: []}
      - alertname: StreamforestRecordsLeftOut
        eval_time: 45m
        exp_alerts:
          - exp_labels: {name: "logs", status: "late", severity: "warning"}
            exp_annotations:
              summary: "logs leaves 10% of its records out, as late"
              runbook: >-
                1. For late records, find the producer that is behind, or raise grace in the job. 2. For overflow,
                raise entity_memory_mb, or choose an entity with fewer values.
      - alertname: StreamforestMixedSeries
        eval_time: 45m
        exp_alerts:
          - exp_labels: {name: "logs", severity: "warning"}
            exp_annotations:
              summary: "logs has a field that holds several series"
              runbook: >-
                1. Find the field in the log. 2. Give it a by or a where that tells its series apart, or a take that
                combines them.

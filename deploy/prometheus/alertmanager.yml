route: {receiver: on-call, group_by: [alertname, name]}
receivers:
  - name: on-call # Add your pager here.
inhibit_rules:
  - source_matchers: [alertname="StreamforestManyIncidents"]
    target_matchers: ['alertname=~"StreamforestIncident|StreamforestSilent"']
    equal: [name]

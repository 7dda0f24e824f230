name: hosts
kafka: {bootstrap_servers: "kafka:9092"}
input: {topic: host.metrics}
time: ts
entity: host
fields:
  cpu: {direction: up}
  errors: {type: counter}
metrics: {host: 0.0.0.0}

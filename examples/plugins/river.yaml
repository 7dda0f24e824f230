# my_plugins.py is found because it lies beside this file.
name: hosts
time: time
entity: host
detector: my_plugins:HalfSpace
fields:
  cpu:
  requests:
  errors:
  error_percent: {function: my_plugins:percent, of: [errors, requests], direction: up, limit: 5}

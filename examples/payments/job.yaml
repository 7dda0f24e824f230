name: payments
kafka: {bootstrap_servers: "127.0.0.1:9092"}
input: {topic: payments}
time: ts
fields:
  amount:
  account_days:
  hour:
  country: {type: category}
labels:
  topic: chargebacks
  on: payment_id
  field: fraud
  task: rare
  negative_after: 2d # Chargebacks are all positive. A payment that has none by then counts as good.
window: {half_life: 14d}

name: payments
kafka: {bootstrap_servers: "127.0.0.1:9092"}
input: {topic: payments}
time: ts
entity: card # Each payment is judged by its card's habits, which include how fast it pays.
fields:
  amount: {direction: up}
  country: {type: category} # A value that is new for the card is a surprise.
  device: {type: category}
  recent: {take: count, over: 10m} # Optional. With `limit: 6` it would page whatever the card's habits.
output: {keep: [payment_id]}
# The rest is optional. A head learns from the chargebacks, and flags their like once it has proved good.
labels:
  topic: chargebacks
  on: payment_id
  field: fraud
  task: rare
  negative_after: 2d # Chargebacks are all positive. A payment that has none by then counts as good.
window: {half_life: 14d}

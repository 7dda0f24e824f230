"""Made-up hosts that report every ten seconds, from an hour ago on. Usage: generate.py BROKER TOPIC"""

import itertools
import json
import random
import sys
import time

from kafka import KafkaProducer

HOSTS, SECONDS = 50, 10

producer, errors = KafkaProducer(bootstrap_servers=sys.argv[1]), [0] * HOSTS
for tick in itertools.count(int(time.time() - 3_600) // SECONDS):
    time.sleep(max(0, tick * SECONDS - time.time()))
    for host in range(HOSTS):
        is_ill = host == tick // 90 % HOSTS and tick % 90 < 24  # For four minutes in every fifteen.
        errors[host] += 410 if is_ill else random.randint(0, 4)
        record = {
            "ts": tick * SECONDS,
            "host": f"web-{host}",
            "cpu": random.gauss(15 + host, 2),
            "errors": errors[host],
        }
        producer.send(sys.argv[2], json.dumps(record).encode(), record["host"].encode())

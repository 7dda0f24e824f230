"""Scoring as one step of a Quix Streams application. Usage: quix_streams.py BROKER INPUT OUTPUT

The processor's state is this process's own. For state that follows its partitions, use `streamforest run`.
"""

import sys

from quixstreams import Application

from streamforest import Job, Processor

broker, input_topic, output_topic = sys.argv[1:]
processor = Processor(Job.from_dict({"name": "hosts", "fields": ["cpu", "latency_ms"]}))

app = Application(broker, consumer_group=f"{output_topic}-quix", auto_offset_reset="earliest")
records = app.dataframe(app.topic(input_topic))
records.apply(lambda record: record | processor.process(record)).to_topic(app.topic(output_topic))
app.run()

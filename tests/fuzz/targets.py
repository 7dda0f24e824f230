"""Each target gives a function that damages some inputs, by a NumPy generator, and says of each if it was refused.

Anything but a clear error, or a usable result, is a finding.
"""

from tests.fuzz import files, messages, scanner, stored, topics

GROUPS = {
    "topics": [topics.batches, topics.headers, topics.blocks, topics.verdicts, topics.events, topics.labels],
    "scanner": [scanner.json, scanner.messagepack],
    "metrics": [messages.influx, messages.otlp, messages.logs, messages.times],
    "schemas": [messages.envelopes, messages.avro, messages.protobuf],
    "text": [files.csv, files.files, files.jobs],
    "stored": [stored.models, stored.state, stored.shaping_state, stored.checkpoints],
}
TARGETS = {target.__name__: target for group in GROUPS.values() for target in group}

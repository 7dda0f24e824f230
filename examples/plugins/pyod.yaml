# PyOD's detectors need no adapter.
name: hosts
time: time
entity: host
detector: {plugin: pyod.models.knn:KNN, settings: {n_neighbors: 10}}
fields: [cpu, requests, errors]

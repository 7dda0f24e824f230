apiVersion: 1
providers: [{name: streamforest, options: {path: /dashboards}}]

apiVersion: v2
name: gpu-operator
description: Stands in for NVIDIA's chart, with the values that the collection touches
version: v0.0.0
dependencies:
  - {name: node-feature-discovery, version: 0.0.0, condition: nfd.enabled}

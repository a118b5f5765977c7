apiVersion: v2
name: node-feature-discovery
version: 0.0.0

---
scenario:
  name: gke

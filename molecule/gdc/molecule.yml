---
scenario:
  name: gdc

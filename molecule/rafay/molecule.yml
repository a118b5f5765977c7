---
scenario:
  name: rafay

---
- name: Smoke test with this collection
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Test
      gpuready.k8s.gpu_smoke_test:

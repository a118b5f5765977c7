---
- name: One task
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run gpu_smoke_test
      gpuready.k8s.gpu_smoke_test:

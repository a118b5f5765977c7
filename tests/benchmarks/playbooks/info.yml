---
- name: One task
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run gpu_info
      gpuready.k8s.gpu_info:
      register: info
      failed_when: not info.healthy or info.summary.healthy != nodes

---
- name: One task
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run gpu_node_taint
      gpuready.k8s.gpu_node_taint:
        taints: ["{{ taint }}"]

---
- name: Verify
  hosts: gpu_clusters
  gather_facts: false
  module_defaults:
    group/gpuready.k8s.all:
      kubeconfig: "{{ gpu_kubeconfig }}"
  tasks:
    - name: Test every GPU
      gpuready.k8s.gpu_smoke_test:
        image: "{{ gpu_smoke.image }}"
        test_gpus: all
      register: smoke

    - name: Look at the nodes
      gpuready.k8s.gpu_info:
      register: info

    - name: Both nodes are tainted and proven, with one GPU from GKE's plugin and two from the chart's
      ansible.builtin.assert:
        that:
          - smoke.proven
          - smoke.nodes | map(attribute='tested') | map('dict2items') | flatten | map(attribute='value') | sort == [1, 2]
          - info.nodes | selectattr('taints', 'contains', 'dedicated=ml:NoSchedule') | list | length == 2

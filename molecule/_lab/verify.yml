---
- name: Verify
  hosts: gpu_clusters
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Test every GPU, with no excuse allowed
      gpuready.k8s.gpu_smoke_test:
        provider: "{{ gpu_provider }}"
        cluster: "{{ gpu_cluster | default(omit) }}"
        gke: "{{ gpu_gke | default(omit) }}"
        kubeconfig: "{{ gpu_kubeconfig | default(omit) }}"
        test_gpus: all
      register: smoke

    - name: Every pool is there and proven
      ansible.builtin.assert:
        that:
          - smoke.proven
          - smoke.nodes | map(attribute='pool') | select | unique | sort == gpu_pools | default([]) | map(attribute='name') | sort

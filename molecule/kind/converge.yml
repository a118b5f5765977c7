---
- name: Converge
  hosts: gpu_clusters
  gather_facts: false
  roles:
    # First, so that both kinds of driver must tolerate the taint.
    - role: gpuready.k8s.taints

    - role: gpuready.k8s.driver_daemonset
      vars:
        driver_daemonset_options:
          node_selector: {gpu-stack: daemonset}
          wait_timeout: 180

    - role: gpuready.k8s.gpu_operator
      vars:
        gpu_operator_options:
          chart_ref: "{{ lab_charts }}"
          node_selector: {gpu-stack: operator}
          wait_timeout: 180

    - role: gpuready.k8s.smoke_test

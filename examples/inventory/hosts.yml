---
# `make demo` runs site.yml on this. The lab_* variables point at its lab; the comments show a real cluster's values.
gpu_clusters:
  hosts:
    training:
      gpu_provider: gke
      gpu_cluster: ml
      gpu_gke: "{{ lab_gke }}" # {project: acme, location: us-central1}
      gpu_pools:
        - {name: l4, gpu_type: l4, autoscaling: {min: 0, max: 4}}
        - {name: big, gpu_type: a100-80gb, gpus_per_node: 8, node_count: 2, driver: operator}
    on-prem:
      gpu_provider: kubernetes
      gpu_kubeconfig: "{{ lab_kubeconfig }}" # ~/.kube/on-prem
      gpu_taints:
        taints: [nvidia.com/gpu=present:NoSchedule]
  vars:
    gpu_driver:
      chart_ref: "{{ lab_charts }}" # left out: NVIDIA's repository

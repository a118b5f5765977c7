---
gpu_clusters:
  hosts:
    training:
      gpu_provider: gke
      gpu_cluster: ml
      gpu_gke: "{{ lab_gke }}"
      gpu_driver:
        chart_ref: "{{ lab_charts }}"
      gpu_pools:
        - {name: managed, gpu_type: t4, sharing: {strategy: time-sharing, clients: 4}}
        - {name: cos, gpu_type: a100, mig: 1g.5gb, driver: daemonset, driver_version: latest}
        - {name: ubuntu, gpu_type: l4, os: ubuntu, driver: daemonset}
        - {name: operator, gpu_type: v100, os: ubuntu, driver: operator, taints: ["dedicated=ml:NoSchedule"]}

---
# The example of Catalyst Cloud's GPU guide, with a template whose node image has a driver.
gpu_clusters:
  hosts:
    catalyst:
      gpu_provider: openstack
      gpu_openstack: "{{ lab_openstack }}"
      gpu_cluster: cluster1
      gpu_teardown_cluster: cluster1
      gpu_cluster_settings:
        machine_type: c3-gpu.c24r96g1
        openstack_options: {template: kubernetes-v1.33.7, master_count: 3, node_count: 2}
      gpu_driver:
        chart_ref: "{{ lab_charts }}"
      gpu_smoke:
        image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubi8

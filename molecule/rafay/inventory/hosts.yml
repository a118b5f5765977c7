---
gpu_clusters:
  hosts:
    rafay:
      gpu_provider: rafay
      gpu_cluster: ml
      gpu_rafay: "{{ lab_rafay }}"
      gpu_cluster_settings:
        rafay_options:
          spec_file: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests/data/rafay-v2.yml"
      gpu_pools:
        - {name: shared, gpu_type: l4, driver: managed, sharing: {strategy: time-sharing, clients: 4}}

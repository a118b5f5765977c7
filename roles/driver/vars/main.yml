---
# A blank leaves the option to module_defaults.
__driver_base:
  allow_disruption: "{{ gpu_allow_disruption | default('') }}"
  pools: "{{ driver_pools or '' }}"
  # Whoever describes the whole cluster also owns the GPU pools that came with it.
  other_pools: "{{ gpu_cluster_settings | default('') | gpuready.k8s._parsed is mapping or '' }}"
  tolerate: "{{ __driver_taints.taints | default('') if __driver_taints.state | default('') | lower != 'absent' else '' }}"
__driver_taints: "{{ gpu_taints | default('') | gpuready.k8s._parsed({}) }}"

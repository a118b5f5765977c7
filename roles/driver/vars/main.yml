---
__driver_base:
  allow_disruption: "{{ gpu_allow_disruption | default(false, true) }}"
  pools: "{{ driver_pools }}"
  # Whoever describes the whole cluster also owns the GPU pools that came with it.
  other_pools: "{{ gpu_cluster_settings | default('') is mapping }}"
  tolerate: "{{ __driver_taints.taints | default([]) if __driver_taints.state | default('') | lower != 'absent' else [] }}"
__driver_taints: "{{ gpu_taints | default({}, true) }}"

---
# A blank leaves the option to module_defaults.
__driver_base:
  allow_disruption: "{{ gpu_allow_disruption | default('') }}"
  pools: "{{ driver_pools or '' }}"
  # Whoever describes the whole cluster also owns the GPU pools that came with it.
  other_pools: "{{ gpu_cluster_settings | default('') | gpuready.k8s._parsed is mapping or '' }}"
  tolerate: "{{ __driver_taints.taints | default('') if __driver_taints.state | default('') | lower != 'absent' else '' }}"
  # A driver upgrade tests its nodes as the smoke stage does.
  smoke_test: >-
    {{ gpu_smoke | default('') | gpuready.k8s._parsed({}) | dict2items
    | selectattr('key', 'in', __driver_test_options) | items2dict or '' }}
__driver_test_options: [image, registry, command, run_as_user, expect, namespace, image_pull_secrets]
__driver_taints: "{{ gpu_taints | default('') | gpuready.k8s._parsed({}) }}"

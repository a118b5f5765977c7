---
- name: Leave out the clusters of other providers
  ansible.builtin.meta: end_host
  when:
    - __gpu_playbook_provider is defined
    - gpu_provider | default(__gpu_playbook_provider, true) | trim | lower != __gpu_playbook_provider
    - gpu_provider | trim | lower in ['kubernetes', 'gke', 'openstack', 'yandex', 'gdc', 'rafay']

- name: Refuse variables that are missing or ambiguous
  ansible.builtin.fail:
    msg: "{{ query('gpuready.k8s._problems') | join(' ') }}"
  when: query('gpuready.k8s._problems') | length > 0
  register: __gpu_refusal

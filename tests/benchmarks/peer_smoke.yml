---
# The same work with kubernetes.core, for a node, a resource name and an image that are known in advance.
- name: Smoke test with kubernetes.core
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Create
      kubernetes.core.k8s:
        definition:
          apiVersion: v1
          kind: Pod
          metadata: {name: smoke, namespace: default}
          spec:
            restartPolicy: Never
            containers:
              - name: cuda
                image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
                resources: {limits: {nvidia.com/gpu: 1}}
    - name: Wait
      kubernetes.core.k8s_info: {kind: Pod, name: smoke, namespace: default}
      register: pod
      until: pod.resources[0].status.phase in ['Succeeded', 'Failed']
      retries: 60
      delay: 1
    - name: Log
      kubernetes.core.k8s_log: {name: smoke, namespace: default}
      register: output
      failed_when: "'Test PASSED' not in output.log"
    - name: Delete
      kubernetes.core.k8s: {kind: Pod, name: smoke, namespace: default, state: absent}

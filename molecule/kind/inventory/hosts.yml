---
gpu_clusters:
  hosts:
    real:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
      gpu_kubeconfig: "{{ lab_kubeconfig }}"
      gpu_taints:
        taints: [dedicated=ml:NoSchedule]
      gpu_smoke:
        image: lab.invalid/cuda-sample:1

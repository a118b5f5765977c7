---
# The kubelet scenario makes its workers from this file too.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: gpuready
nodes:
  - role: control-plane
  # As a GKE node that is waiting for an installer DaemonSet.
  - role: worker
    labels:
      gpu-stack: daemonset
      cloud.google.com/gke-nodepool: installer
      cloud.google.com/gke-accelerator: nvidia-tesla-t4
      cloud.google.com/gke-os-distribution: ubuntu
  # As a plain node that node discovery and the operator's controller have labelled.
  - role: worker
    labels:
      gpu-stack: operator
      feature.node.kubernetes.io/pci-10de.present: "true"
      nvidia.com/gpu.deploy.device-plugin: "true"

apiVersion: infra.k8smgmt.io/v3
kind: Cluster
metadata: {name: ml, project: defaultproject, modifiedAt: "2026-05-04T03:02:01Z"}
spec:
  type: gke
  cloudCredentials: google
  blueprint: {name: minimal, version: latest}
  config:
    gcpProject: acme
    controlPlaneVersion: "1.34"
    location: {type: zonal, config: {zone: us-central1-a}}
    features: {enableComputeEnginePersistentDiskCSIDriver: true}
    network:
      name: default
      subnetName: default
      access: {type: public, config: null}
      enableVPCNativetraffic: true
      maxPodsPerNode: 110
    nodePools:
      - name: first
        nodeVersion: "1.34"
        size: 2
        upgradeSettings: {strategy: SURGE, config: {maxSurge: 1}}
        machineConfig:
          machineType: n1-standard-4
          imageType: COS_CONTAINERD
          bootDiskType: pd-standard
          bootDiskSize: 100
          accelerators:
            - {type: nvidia-tesla-t4, count: 1, gpuDriverInstallation: {type: user-managed}}

apiVersion: infra.k8smgmt.io/v2
kind: Cluster
metadata: {name: ml, project: defaultproject}
spec:
  type: Gke
  cloudCredentials: google
  blueprint: {name: minimal, version: latest}
  config:
    name: ml
    project: acme
    controlPlaneVersion: "1.34"
    location: {type: zonal, zone: us-central1-a}
    feature: {enableComputeEnginePersistentDiskCSIDriver: true}
    network:
      name: default
      nodeSubnetName: default
      networkAccess: {privacy: public}
      enableVPCNativeTraffic: true
      maxPodsPerNode: 110
    nodePools:
      - name: first
        nodeVersion: "1.34"
        size: 2
        management: {}
        upgradeSettings: {strategy: SURGE, surgeSettings: {maxSurge: 1, maxUnavailable: 0}}
        machineConfig:
          machineType: n1-standard-4
          imageType: COS_CONTAINERD
          bootDiskType: pd-standard
          bootDiskSize: 100
          accelerators:
            - {type: nvidia-tesla-t4, count: 1, driverInstallation: {type: user-managed}}

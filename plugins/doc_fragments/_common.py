"""Documentation that every module shares."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
author: The gpuready.k8s maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Reads and checks, and sends no write.
    support: full
  diff_mode:
    description: Shows what changes.
    support: full
options:
  provider:
    description: Who runs the cluster. V(kubernetes) needs only a kubeconfig, and has no node pools to manage.
    type: str
    choices: [kubernetes, gke, openstack, yandex, gdc, rafay]
    default: kubernetes
  cluster:
    description: The cluster's name at its provider. OpenStack and Yandex also take its id.
    type: str
  gke:
    description:
      - Place and credentials on Google Kubernetes Engine. They also give access to Kubernetes.
      - With no credential here or in the environment, Google's application default credentials are used.
    type: dict
    suboptions:
      project:
        description: The project's id. Falls back on E(GCP_PROJECT).
        type: str
      location:
        description: The cluster's region or zone.
        type: str
      access_token:
        description: An OAuth token. It cannot be renewed during a long wait. Falls back on E(GCP_ACCESS_TOKEN).
        type: str
      service_account_file:
        description: The path of a JSON key. Falls back on E(GCP_SERVICE_ACCOUNT_FILE).
        type: path
      service_account_contents:
        description: A JSON key, as text or as a dict. Falls back on E(GCP_SERVICE_ACCOUNT_CONTENTS).
        type: raw
      control_plane:
        description: Which Kubernetes endpoint to use. If omitted, V(public), or V(dns) where IP endpoints are off.
        type: str
        choices: [public, private, dns]
      endpoint:
        description: Replaces C(https://container.googleapis.com).
        type: str
      compute_endpoint:
        description: Replaces C(https://compute.googleapis.com).
        type: str
  openstack:
    description: Credentials for OpenStack Magnum, through openstacksdk. They also give access to Kubernetes.
    type: dict
    suboptions:
      cloud:
        description: A name in C(clouds.yaml), or such an entry as a dict. Falls back on the C(OS_*) variables.
        type: raw
      endpoint:
        description: Replaces Magnum's address from the service catalog.
        type: str
      catalyst:
        description: Whether Catalyst Cloud's settings apply. If omitted, that is told from Keystone's address.
        type: bool
      kubernetes_login:
        description: A client certificate from Magnum, or the Keystone token, which is the default on Catalyst Cloud.
        type: str
        choices: [certificate, keystone]
  yandex:
    description: Place and credentials on Yandex Cloud. They also give access to Kubernetes.
    type: dict
    suboptions:
      folder_id:
        description: Needed unless O(cluster) is an id. Falls back on E(YC_FOLDER_ID).
        type: str
      iam_token:
        description: An IAM token. Falls back on E(YC_TOKEN).
        type: str
      service_account_file:
        description: The path of an authorized key. Falls back on E(YC_SERVICE_ACCOUNT_KEY_FILE).
        type: path
      service_account_contents:
        description: An authorized key, as text or as a dict.
        type: raw
      control_plane:
        description: Which Kubernetes endpoint to use. If omitted, V(public) where there is one.
        type: str
        choices: [public, private]
      endpoint:
        description: Replaces C(https://mks.api.cloud.yandex.net).
        type: str
      iam_endpoint:
        description: Replaces C(https://iam.api.cloud.yandex.net).
        type: str
      operation_endpoint:
        description: Replaces C(https://operation.api.cloud.yandex.net).
        type: str
  gdc:
    description: Only for node pools on Google Distributed Cloud. The cluster itself is reached by O(kubeconfig).
    type: dict
    suboptions:
      management_kubeconfig:
        description: The path of the zonal management API server's kubeconfig.
        type: path
      management_context:
        description: Its context.
        type: str
      namespace:
        description: Where the Cluster resource is. For a standard cluster, its project.
        type: str
        default: platform
  rafay:
    description: Place and credentials for a GKE cluster that Rafay manages. They also give access to Kubernetes.
    type: dict
    suboptions:
      project:
        description: The Rafay project's name. Falls back on E(RCTL_PROJECT).
        type: str
      api_key:
        description: Falls back on E(RCTL_API_KEY).
        type: str
      endpoint:
        description: The console's host. Falls back on E(RCTL_REST_ENDPOINT), then C(console.rafay.dev).
        type: str
  kubeconfig:
    description:
      - A path, or a kubeconfig's content as text or as a dict.
      - Only with O(provider=kubernetes), falls back on E(K8S_AUTH_KUBECONFIG), E(KUBECONFIG) and C(~/.kube/config).
    type: raw
  context:
    description: The kubeconfig's context. With O(provider=kubernetes), falls back on E(K8S_AUTH_CONTEXT).
    type: str
  host:
    description: The Kubernetes API's URL. With O(provider=kubernetes), falls back on E(K8S_AUTH_HOST).
    type: str
  api_key:
    description: A bearer token. With O(provider=kubernetes), falls back on E(K8S_AUTH_API_KEY).
    type: str
  ca_cert:
    description: The path of the cluster's CA. With O(provider=kubernetes), falls back on E(K8S_AUTH_SSL_CA_CERT).
    type: path
  validate_certs:
    description:
      - Whether to verify the Kubernetes API's certificate. It is verified unless this or the kubeconfig says not to.
      - With O(provider=kubernetes), falls back on E(K8S_AUTH_VERIFY_SSL).
    type: bool
  proxy:
    description: A proxy's URL for the Kubernetes API. Falls back on E(K8S_AUTH_PROXY), then E(HTTPS_PROXY).
    type: str
"""

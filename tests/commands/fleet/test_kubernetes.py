"""The manifest, on a real API server with its controllers and scheduler. There is no kubelet, so no pod starts."""

import json
import os
import subprocess

import pytest

from support import REPOSITORY, as_json, first_on_path, script, toolchains
from support.cluster import Namespaces, wait_for

pytestmark = pytest.mark.cluster
EXAMPLE = REPOSITORY / "examples/kubernetes"
CONTROL_PLANE = """\
set -e
ip link set lo up
openssl genrsa -out key.pem 2048
echo secret,admin,1,system:masters > tokens.csv
etcd --data-dir etcd &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --token-auth-file=tokens.csv \\
  --bind-address=127.0.0.1 --advertise-address=10.0.0.1 --endpoint-reconciler-type=none \\
  --service-account-key-file=key.pem --service-account-signing-key-file=key.pem --service-account-issuer=test &
kubectl config set-cluster c --server=https://127.0.0.1:6443 --certificate-authority="$PWD/certs/apiserver.crt"
kubectl config set-credentials u --token=secret
kubectl config set-context c --cluster=c --user=u
kubectl config use-context c
until kubectl get --raw /readyz; do sleep 1; done
kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --controllers=daemonset,serviceaccount &
kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false &
touch started
wait"""


@pytest.fixture
def kubernetes(tmp_path):
    path = first_on_path(toolchains.kubernetes() / "bin")
    environ = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
    running = Namespaces([script(tmp_path / "start.sh", CONTROL_PLANE)], tmp_path, environ)
    yield running
    running.close()


def node(name, has_gpu):
    labels = {"nvidia.com/gpu.present": "true"} if has_gpu else {}
    taints = [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}] if has_gpu else []
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"allocatable": {"cpu": "8", "memory": "8Gi", "pods": "10"}},
    }


def test_one_pod_goes_to_each_gpu_node_and_a_silent_one_is_named(kubernetes, tmp_path):
    runtime = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "nvidia"},
        "handler": "nvidia",
    }
    items = [runtime, node("gpu1", True), node("gpu2", True), node("cpu1", False)]
    (tmp_path / "nodes.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    assert kubernetes.run("kubectl", "create", "-f", tmp_path / "nodes.json").code == 0
    assert kubernetes.run("kubectl", "taint", "nodes", "--all", "node.kubernetes.io/not-ready-").code == 0

    manifest = EXAMPLE / "daemonset.yaml"
    (tmp_path / "typo.yaml").write_text(manifest.read_text().replace("tolerations", "toleration"))
    assert "unknown field" in kubernetes.run("kubectl", "apply", "--validate=strict", "-f", tmp_path / "typo.yaml").err
    applied = kubernetes.run("kubectl", "apply", "--validate=strict", "--warnings-as-errors", "-f", manifest)
    assert applied.code == 0, applied

    def pods():
        return [pod["spec"] for pod in kubernetes.run("kubectl", "get", "pods", "-ojson").json["items"]]

    wait_for(lambda: sorted(pod.get("nodeName", "") for pod in pods()) == ["gpu1", "gpu2"], 90)
    collected = kubernetes.run(EXAMPLE / "collect.sh", tmp_path / "reports", 1)
    assert (collected.code, sorted(os.listdir(tmp_path / "reports"))) == (0, ["gpu1.json", "gpu2.json"]), collected

    # What a kubelet would run, with its two outputs merged as in a pod's log.
    with (tmp_path / "reports/gpu1.json").open("w") as log:
        subprocess.run(pods()[0]["initContainers"][0]["command"], stdout=log, stderr=log, check=True)
    run = as_json("fleet compare", tmp_path / "reports")
    assert (run.json["groups"][0]["nodes"], list(run.json["unanswered"])) == (["gpu1"], ["gpu2"])

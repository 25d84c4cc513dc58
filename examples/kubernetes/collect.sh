#!/bin/sh
# Usage: collect.sh DIR [SECONDS]. Saves each GPU node's report as DIR/NODE.json, for `gpudoctor fleet compare DIR`.
set -eu
folder=${1:?name a folder for the reports}
mkdir -p "$folder"

# A node that is down never finishes, and must not cost the others' reports.
kubectl rollout status daemonset/gpudoctor --timeout="${2:-300}s" || true

# By node and not by pod, so that a node which got no pod is left with an empty file, and is named.
nodes=$(kubectl get nodes --selector nvidia.com/gpu.present=true --output 'jsonpath={.items[*].metadata.name}')
for node in $nodes; do
  pod=$(kubectl get pods --selector app.kubernetes.io/name=gpudoctor --field-selector "spec.nodeName=$node" --output name)
  { [ -z "$pod" ] || kubectl logs "$pod" --container test || true; } > "$folder/$node.json"
done

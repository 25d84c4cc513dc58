# Runs `gpudoctor test` once on each GPU node. collect.sh, beside this file, gathers the reports.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpudoctor
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpudoctor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpudoctor
    spec:
      # NVIDIA's GPU Operator sets this label, and adds this runtime class.
      nodeSelector:
        nvidia.com/gpu.present: "true"
      runtimeClassName: nvidia
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      # A DaemonSet restarts whatever ends. So the test is an init container that always succeeds, and its log is the report.
      initContainers:
        - name: test
          # Build it from the top-level Dockerfile, and put your registry's name here.
          image: &image gpudoctor:latest
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "gpudoctor test --device all --require-gpu --deadline 240 --format json || true"]
          # This shows the pod every GPU, and takes none from the scheduler. Where your cluster does not allow that,
          # set resources.limits to the node's number of nvidia.com/gpu instead.
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: wait
          image: *image
          imagePullPolicy: IfNotPresent
          command: [sleep, infinity]
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          securityContext: *confined

apiVersion: v2
name: berth
description: Berth's control plane, its pod controller, and pools of sandbox workers
type: application
version: 0.2.0
appVersion: "0.2.0"
# From 1.30 a pod-bound token names its node.
kubeVersion: ">=1.30.0-0"

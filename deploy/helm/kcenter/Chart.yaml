apiVersion: v2
name: kcenter
description: Keeps k good centres over streams of points that expire.
type: application
version: 0.5.1
appVersion: 0.5.1
kubeVersion: ">=1.25.0-0"

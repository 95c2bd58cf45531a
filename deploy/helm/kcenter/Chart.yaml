apiVersion: v2
name: kcenter
description: Keeps k good centres over streams of points that expire.
type: application
version: 0.6.0
appVersion: 0.6.0
kubeVersion: ">=1.25.0-0"

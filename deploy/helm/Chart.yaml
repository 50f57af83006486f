apiVersion: v2
name: podreeve
description: Runs Argo Workflows manifests so that no pod lingers and no step is lost or run twice
type: application
version: 0.1.0
appVersion: 0.1.0

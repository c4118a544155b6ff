apiVersion: v2
name: dra-portal
description: Why a Kubernetes pod does not get its DRA devices, with the cause and a proven fix
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"

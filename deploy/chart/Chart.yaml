apiVersion: v2
name: baton
description: Runs GitHub Actions workflows, with a pod for each job
version: 0.1.0
kubeVersion: ">=1.30.0-0"

// Package containers tests jobs in Docker containers and Kubernetes pods, container hooks, and the Helm chart.
package containers

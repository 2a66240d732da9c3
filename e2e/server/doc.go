// Package server tests a server with real runners: triggers, scheduling, rights, the REST API and backups.
// It also checks that a server and `baton run` end the same workflows alike.
package server

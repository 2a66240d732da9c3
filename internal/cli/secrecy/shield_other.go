//go:build !linux

package secrecy

func shield([]string) {}

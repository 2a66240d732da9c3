package sandbox_test

import (
	"baton/internal/sandbox"
	"slices"
	"testing"
)

func TestOnlyARegistrysRefusalCountsAsOne(t *testing.T) {
	for text, want := range map[string]bool{
		"manifest for x:9 not found: manifest unknown": true,
		"pull access denied for x":                     true,
		"unexpected status: 403 Forbidden":             true,
		"no match for platform in manifest":            true,
		"dial tcp: lookup registry: no such host":      false,
		"unexpected status: 503 Service Unavailable":   false,
	} {
		if got := sandbox.IsPullRefused(text); got != want {
			t.Errorf("IsPullRefused(%q) = %t", text, got)
		}
	}
}

func TestNoDevicesIsNotTheSameAsUnmanagedDevices(t *testing.T) {
	got := sandbox.Resources{GPUs: []string{}}.DeviceEnv()
	if want := []string{"CUDA_VISIBLE_DEVICES="}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

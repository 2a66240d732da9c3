// Package platforms tests the builds for Windows, under Wine, and for arm64, under QEMU.
package platforms

package inject

import (
	"bytes"
	"debug/elf"
	"io"
	"strings"
)

// LoadedSize returns how much of a program's file the kernel maps. What follows is for debuggers.
func LoadedSize(program string) (int64, error) {
	file, err := elf.Open(program)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var size int64
	for _, segment := range file.Progs {
		size = max(size, int64(segment.Off+segment.Filesz))
	}
	return size, nil
}

// RunnerArch returns the RUNNER_ARCH of an architecture as Go spells it.
func RunnerArch(arch string) string {
	switch arch {
	case "amd64":
		return "X64"
	case "386":
		return "X86"
	}
	return strings.ToUpper(arch)
}

// readELF returns a Linux program's architecture, as Go and Docker spell it, and its loader if it has one.
func readELF(program string) (arch, loader string, err error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			loader = string(bytes.TrimRight(name, "\x00"))
		}
	}
	names := map[elf.Machine]string{
		elf.EM_X86_64:  "amd64",
		elf.EM_AARCH64: "arm64",
		elf.EM_ARM:     "arm",
		elf.EM_386:     "386",
		elf.EM_PPC64:   "ppc64le",
		elf.EM_S390:    "s390x",
		elf.EM_RISCV:   "riscv64",
	}
	return names[file.Machine], loader, nil
}

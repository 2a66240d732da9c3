package devices

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Card is a GPU as nvidia-smi lists it. Jobs are given its UUID, since CUDA and nvidia-smi can number cards differently.
type Card struct{ Index, UUID, Name string }

// Discover lists the GPUs, less those that Baton's own CUDA_VISIBLE_DEVICES hides. Without nvidia-smi there are none.
func Discover(ctx context.Context) ([]Card, error) {
	ctx, stop := context.WithTimeout(ctx, time.Minute) // a driver that is not kept loaded takes seconds for each card
	defer stop()
	out, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("nvidia-smi failed (%w): %s", err, strings.TrimSpace(string(out)))
	}
	visible, restricted := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	var cards []Card
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(strings.TrimSpace(line), ", ", 3)
		if len(fields) == 3 && (!restricted || slices.ContainsFunc(strings.Split(visible, ","), func(id string) bool {
			return id == fields[0] || strings.HasPrefix(id, "GPU-") && strings.HasPrefix(fields[1], id)
		})) {
			cards = append(cards, Card{fields[0], fields[1], fields[2]})
		}
	}
	return cards, nil
}

// ParseDeclared reads entries such as "gpu=0,1".
func ParseDeclared(entries []string) (map[Kind][]string, error) {
	declared := map[Kind][]string{}
	for _, entry := range entries {
		if !regexp.MustCompile(`^[gt]pu=[\w-]+(,[\w-]+)*$`).MatchString(entry) {
			return nil, fmt.Errorf("--device %s: expected gpu= or tpu= and a list of ids, as in gpu=0,1", entry)
		}
		kind, ids, _ := strings.Cut(entry, "=")
		for id := range strings.SplitSeq(ids, ",") {
			if slices.Contains(declared[Kind(kind)], id) {
				return nil, fmt.Errorf("--device: %s %s is listed twice", kind, id)
			}
			declared[Kind(kind)] = append(declared[Kind(kind)], id)
		}
	}
	return declared, nil
}

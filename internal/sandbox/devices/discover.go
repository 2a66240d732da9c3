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

// isNamedBy reports whether an entry of CUDA_VISIBLE_DEVICES means this card: by its index, or by the start of its UUID.
func (c Card) isNamedBy(id string) bool {
	return id == c.Index || strings.HasPrefix(id, "GPU-") && strings.HasPrefix(c.UUID, id)
}

// Discover lists the GPUs, less those that Baton's own CUDA_VISIBLE_DEVICES hides. Without nvidia-smi there are none.
func Discover(ctx context.Context) ([]Card, error) {
	// A driver that is not kept loaded takes seconds for each card.
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	out, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi failed (%w): %s", err, strings.TrimSpace(string(out)))
	}

	visible, restricted := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	var cards []Card
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(strings.TrimSpace(line), ", ", 3)
		if len(fields) != 3 {
			continue
		}
		card := Card{Index: fields[0], UUID: fields[1], Name: fields[2]}
		if !restricted || slices.ContainsFunc(strings.Split(visible, ","), card.isNamedBy) {
			cards = append(cards, card)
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

// Command train fits the weights of package rank to logs whose explaining lines are marked, and prints them as weights.txt.
//
//	go run ./internal/engine/diagnose/rank/train ../shared/failure-logs/*/ > /tmp/weights.txt &&
//		mv /tmp/weights.txt internal/engine/diagnose/rank/
package main

import (
	"baton/internal/engine/diagnose/rank"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
)

func main() {
	holdOut := flag.Bool("hold-out", false, "leave out every third project, on which the documented figures are measured")
	misses := flag.Bool("misses", false, "list the logs in which the best line is not marked, in place of the weights")
	flag.Parse()
	if err := run(flag.Args(), *holdOut, *misses); err != nil {
		fmt.Fprintln(os.Stderr, "train:", err)
		os.Exit(1)
	}
}

func run(folders []string, holdOut, misses bool) error {
	var examples []example
	for _, folder := range folders {
		some, err := readFolder(folder)
		if err != nil {
			return fmt.Errorf("read the logs in %s: %w", folder, err)
		}
		examples = append(examples, some...)
	}
	if holdOut {
		examples = slices.DeleteFunc(examples, func(e example) bool { return e.heldOut })
	}
	if len(examples) == 0 {
		return fmt.Errorf("no marked log is in %q: name folders that have a labels.tsv", folders)
	}

	weights := fit(examples)
	fmt.Fprintf(os.Stderr, "The best line is marked in %d of %d logs, and in %d with the priors.\n",
		hits(examples, weights), len(examples), hits(examples, priors()))
	if misses {
		listMisses(os.Stdout, examples, weights)
		return nil
	}
	writeWeights(os.Stdout, weights)
	return nil
}

func writeWeights(out io.Writer, weights []float64) {
	fmt.Fprintln(out, "# The program in the folder train writes this file.",
		"A line's score is the sum of its features, each times its weight.")
	fmt.Fprintf(out, "# %-18s %6s %6s\n", "feature", "weight", "prior")
	for i, f := range rank.Features() {
		fmt.Fprintf(out, "%-20s %6.2f %6.2f\n", f.Name, weights[i], f.Prior)
	}
}

func listMisses(out io.Writer, examples []example, weights []float64) {
	for _, e := range examples {
		best := bestOf(weights, e.lines)
		if best.marked {
			continue
		}
		marked := slices.DeleteFunc(slices.Clone(e.lines), func(l line) bool { return !l.marked })
		fmt.Fprintln(out, e.name)
		for _, l := range []line{best, bestOf(weights, marked)} {
			fmt.Fprintf(out, "  %5.1f %d: %.140s\n       ", l.score(weights), l.number, l.text)
			for _, f := range l.features {
				fmt.Fprintf(out, " %s=%.1f", rank.Features()[f.index].Name, f.value*weights[f.index])
			}
			fmt.Fprintln(out)
		}
	}
}

package main

import (
	"baton/internal/engine/diagnose/rank"
	"baton/internal/testenv"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestFittingLearnsWhatThePriorsGetWrong(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{}
	for i := range 30 {
		name := fmt.Sprintf("%d.txt", i)
		files[name] = "the sum is wrong\nit went on\nand on\nerror: no sum\n"
		files["labels.tsv"] += name + "\t1\n"
	}
	testenv.WriteFiles(t, dir, files)
	examples, err := readFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	before := hits(examples, priors())
	after := hits(examples, fit(examples))
	if before != 0 || after != 30 {
		t.Errorf("%d hits became %d", before, after)
	}
	if kept := slices.DeleteFunc(examples, func(e example) bool { return e.heldOut }); len(kept) != 20 {
		t.Errorf("%d of 30 projects are not held out", len(kept))
	}
	var file strings.Builder
	writeWeights(&file, priors())
	if rows := strings.Count(file.String(), "\n"); rows != len(rank.Features())+2 {
		t.Errorf("the file has %d rows", rows)
	}
}

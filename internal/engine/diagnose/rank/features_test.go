package rank

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTheWeightsWereTrainedOnTodaysFeatures(t *testing.T) {
	var trained, want []string
	for row := range strings.Lines(weightTable) {
		if fields := strings.Fields(row); fields[0] != "#" {
			trained = append(trained, fields[0]+" "+fields[2])
		}
	}
	for _, f := range Features() {
		want = append(want, fmt.Sprintf("%s %.2f", f.Name, f.Prior))
	}
	if !slices.Equal(trained, want) {
		t.Errorf("weights.txt has the features and priors\n%q, and the code has\n%q: train again", trained, want)
	}
}

package result

import (
	"testing"
	"time"
)

func TestThinningKeepsThePeakTheCPUTimeAndTheEnd(t *testing.T) {
	var samples []Sample
	for i := range int64(201) {
		samples = append(samples, Sample{time.Unix(i, 0), i % 77, 1})
	}
	var all Sample
	for _, s := range Thin(samples) {
		all = Sample{s.At, max(all.Memory, s.Memory), all.CPUSeconds + s.CPUSeconds}
	}
	if n := len(Thin(samples)); n != 26 || all != (Sample{time.Unix(200, 0), 76, 201}) {
		t.Errorf("%d samples that add up to %+v", n, all)
	}
}

package result

import (
	"testing"
	"time"
)

func TestThinningKeepsThePeakTheCPUTimeAndTheEnd(t *testing.T) {
	var samples []Sample
	for i := range int64(201) {
		samples = append(samples, Sample{At: time.Unix(i, 0), Memory: i % 77, CPUSeconds: 1})
	}
	var all Sample
	for _, s := range Thin(samples) {
		all = Sample{At: s.At, Memory: max(all.Memory, s.Memory), CPUSeconds: all.CPUSeconds + s.CPUSeconds}
	}
	want := Sample{At: time.Unix(200, 0), Memory: 76, CPUSeconds: 201}
	if n := len(Thin(samples)); n != 26 || all != want {
		t.Errorf("%d samples that add up to %+v", n, all)
	}
}

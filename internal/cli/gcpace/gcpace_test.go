package gcpace

import (
	"baton/internal/testenv"
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func percent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

var atStart uint64

func TestMain(m *testing.M) {
	atStart = percent()
	m.Run()
}

func TestOnlyTheFirstCollectionIsPutOff(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		testenv.Absent(t, "needs GOGC unset")
	}
	if atStart != relaxed {
		t.Errorf("GOGC is %d at the start", atStart)
	}
	runtime.GC()
	for deadline := time.Now().Add(time.Minute); percent() != 100; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("GOGC is still %d after a collection", percent())
		}
	}
}

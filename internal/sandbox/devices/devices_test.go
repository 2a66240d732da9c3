package devices_test

import (
	"baton/internal/sandbox/devices"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func newPool(dir string) *devices.Pool {
	return devices.NewPool(dir, map[devices.Kind][]string{devices.GPU: {"0", "1"}}, func() {})
}

func allotGPUs(t *testing.T, pool *devices.Pool, count int) *devices.Allotment {
	allotment, err := pool.Allot(t.Context(), map[devices.Kind]int{devices.GPU: count}, func(string) {})
	if err != nil {
		t.Error(err)
		return &devices.Allotment{}
	}
	return allotment
}

func TestTwoPoolsInOneFolderNeverShareADevice(t *testing.T) {
	dir := t.TempDir()
	first := allotGPUs(t, newPool(dir), 1)
	defer first.Release()
	second := allotGPUs(t, newPool(dir), 1)
	defer second.Release()
	if got := slices.Concat(first.Names(), second.Names()); !slices.Equal(got, []string{"gpu:0", "gpu:1"}) {
		t.Errorf("the jobs have %q", got)
	}
}

func TestASmallJobDoesNotOvertakeALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t.TempDir())
		running := allotGPUs(t, pool, 1)
		served := make(chan int, 2)
		for _, count := range []int{2, 1} {
			go func() {
				allotment := allotGPUs(t, pool, count)
				served <- count
				allotment.Release()
			}()
			time.Sleep(time.Second)
		}
		running.Release()
		if order := []int{<-served, <-served}; !slices.Equal(order, []int{2, 1}) {
			t.Errorf("the jobs were served in the order %v", order)
		}
	})
}

func TestAJobThatNeedsAWithheldDeviceFailsAtOnce(t *testing.T) {
	pool := newPool(t.TempDir())
	broken := allotGPUs(t, pool, 1)
	broken.Withhold()
	defer broken.Release()

	_, err := pool.Allot(t.Context(), map[devices.Kind]int{devices.GPU: 2}, func(reason string) { t.Fatal(reason) })
	if err == nil || !strings.Contains(err.Error(), "of which 1 can be used") {
		t.Errorf("got %v", err)
	}
	rest := allotGPUs(t, pool, -1)
	defer rest.Release()
	if !slices.Equal(rest.Names(), []string{"gpu:1"}) {
		t.Errorf("all the usable devices are %q", rest.Names())
	}
}

func TestParseDeclared(t *testing.T) {
	declared, err := devices.ParseDeclared([]string{"gpu=0,1", "tpu=0", "gpu=GPU-ab"})
	if err != nil || !slices.Equal(declared[devices.GPU], []string{"0", "1", "GPU-ab"}) || len(declared[devices.TPU]) != 1 {
		t.Errorf("got %v, %v", declared, err)
	}
	for _, entry := range []string{"gpu=", "gpu=0,", "cpu=0", "gpu=0,0"} {
		if _, err := devices.ParseDeclared([]string{entry}); err == nil {
			t.Errorf("%s is accepted", entry)
		}
	}
}

package artifact

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestAListedTimeKeepsItsTrailingZeros(t *testing.T) {
	got, err := json.Marshal(listed{Created: timestamp(time.UnixMilli(1500).In(time.FixedZone("", 3600)))})
	if !strings.Contains(string(got), `"created_at":"1970-01-01T00:00:01.500Z"`) || err != nil {
		t.Errorf("%s, %v", got, err)
	}
}

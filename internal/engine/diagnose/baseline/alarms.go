package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"bytes"
	"sync"
)

// alarms are parts of the words that make a line look like a failure's, in any case of letters.
// A false match costs only a little room in a sketch, so the list is much wider than the one in package rank.
var alarms = []string{
	"err", "fail", "exception", "warn", "fatal", "panic", "critical", "traceback", "abort", "denied", "refused",
	"cannot", "unable", "not ", "no such", "invalid", "timeout", "timed out", "killed", "fault", "out of memory",
}

// A trigram is the low five bits of three bytes in a row. Those bits are the same for a letter in either case.
const (
	trigramLength = 3
	trigrams      = 1 << (5 * trigramLength)
)

func nextTrigram(trigram uint, c byte) uint { return (trigram<<5 | uint(c&31)) % trigrams }

// startsAlarm says with which trigrams an alarm can start. It lets one pass over a line look for them all.
var startsAlarm = sync.OnceValue(func() *[trigrams]bool {
	var starts [trigrams]bool
	for _, alarm := range alarms {
		starts[nextTrigram(nextTrigram(nextTrigram(0, alarm[0]), alarm[1]), alarm[2])] = true
	}
	return &starts
})

func isAlarming(text []byte) bool {
	starts := startsAlarm()
	var trigram uint
	for i, c := range text {
		trigram = nextTrigram(trigram, c)
		if i+1 >= trigramLength && starts[trigram] && hasAlarmAtStart(text[i+1-trigramLength:]) {
			return true
		}
	}
	level, _ := logline.CutLevel(text)
	return level >= logline.Warning
}

func hasAlarmAtStart(text []byte) bool {
	for _, alarm := range alarms {
		if len(text) >= len(alarm) && bytes.EqualFold(text[:len(alarm)], []byte(alarm)) {
			return true
		}
	}
	return false
}

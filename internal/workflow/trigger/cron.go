package trigger

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // schedules must not depend on what the machine has installed

	"github.com/robfig/cron/v3"
)

// maxScheduleText bounds a cron and a zone. A cron that lists every value of every field has less than half of it.
const maxScheduleText = 1000

// Schedule is one `cron` entry with its time zone.
type Schedule struct {
	// onWallClock runs in UTC, where no time is lost or repeated; Next maps it to the zone.
	onWallClock cron.Schedule
	zone        *time.Location
}

// ParseSchedule reads five cron fields and an IANA zone, which defaults to UTC.
func ParseSchedule(spec, zone string) (Schedule, error) {
	if len(spec)+len(zone) > maxScheduleText {
		return Schedule{}, fmt.Errorf("a cron and its time zone may have %d bytes; use ranges and steps", maxScheduleText)
	}
	fields := strings.Fields(spec)
	// The library would read a field with "=" as a time zone.
	if len(fields) != 5 || strings.Contains(spec, "=") {
		return Schedule{}, errors.New("expected five fields: minute, hour, day, month and weekday")
	}
	fields[4] = sundayAsZero(fields[4])
	parsed, err := cron.ParseStandard("TZ=UTC " + strings.Join(fields, " "))
	if err != nil {
		return Schedule{}, err
	}
	location, err := time.LoadLocation(zone)
	if err != nil || zone == "Local" {
		return Schedule{}, fmt.Errorf("unknown time zone '%s'; use an IANA name such as Europe/Paris", zone)
	}
	return Schedule{onWallClock: parsed, zone: location}, nil
}

// sundayAsZero rewrites weekday 7, which the library refuses.
func sundayAsZero(field string) string {
	parts := strings.Split(field, ",")
	for i, part := range parts {
		span, step, stepped := strings.Cut(part, "/")
		first, last, _ := strings.Cut(span, "-")
		if span == "7" || span == "7-7" {
			parts[i] = "0"
		} else if last == "7" {
			parts[i] = first + "-6" + strings.TrimPrefix(part, span)
			start, _ := strconv.Atoi(first)
			stride, _ := strconv.Atoi(step)
			reachesSunday := !stepped || stride > 0 && (7-start)%stride == 0
			if reachesSunday {
				parts[i] += ",0"
			}
		}
	}
	return strings.Join(parts, ",")
}

// Next returns the first tick after t, or the zero time if there is none. A time that
// daylight saving skips fires when the gap ends, and one that it repeats fires once.
func (s Schedule) Next(t time.Time) time.Time {
	wall := wallClock(t.In(s.zone))
	for {
		wall = s.onWallClock.Next(wall)
		if wall.IsZero() {
			return wall
		}
		if tick := s.firstInstant(wall); tick.After(t) {
			return tick
		}
	}
}

// wallClock returns the time in UTC that reads as t does on the clocks of its own zone.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstInstant returns the earliest moment at which the zone's clocks have reached wall.
func (s Schedule) firstInstant(wall time.Time) time.Time {
	// Try each period of constant offset in turn, from one that surely begins early enough.
	period := wall.Add(-24 * time.Hour).In(s.zone)
	for {
		_, offset := period.Zone()
		start, end := period.ZoneBounds()
		switch instant := wall.Add(-time.Duration(offset) * time.Second); {
		case instant.Before(start):
			return start
		case end.IsZero() || instant.Before(end):
			return instant.In(s.zone)
		}
		period = end
	}
}

package rank

import (
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/logline"
	"bytes"
	"slices"
)

// These bound what is kept of one step.
const (
	// tailBytes and tailLines bound the end of a step, which is kept whole.
	tailBytes = 1 << 20
	tailLines = 8000
	// Of what comes before that, excerpts around alarming lines are kept: half of them the first, and half the latest.
	maxExcerpts = 200
	linesBefore = 2
	linesAfter  = 6
	// excerptWidth bounds each line of an excerpt.
	excerptWidth = 1 << 10
	// maxLooks bounds the lines that are looked at for each alarm, each time that the tail is cut.
	maxLooks = 200
	// maxShapes bounds the alarming lines that are remembered.
	maxShapes = 50_000
)

// alarms are the ends of the words by which a line that leaves the tail earns an excerpt. Each costs one search through
// all of a step's output, and a false match pushes out an excerpt. So the list is shorter than the one in package baseline.
var alarms = []string{"FAIL", "rror", "RROR", "ailed", "xception", "atal", "panic", "Segm"}

// Line is one line of a step's output, without its wrappers.
type Line struct {
	Text string
	// Prefix is what the wrappers had put before it.
	Prefix string
	// Number counts from 1 in the job's log.
	Number int64
	// AfterGap says that blank lines, or lines that were not kept, come before it.
	AfterGap bool
}

// Whole returns the line as the step printed it.
func (l Line) Whole() string { return l.Prefix + l.Text }

// place says where a line of the tail ends, and how long its prefix is.
type place struct {
	number   int64
	end      int32
	prefix   int16
	afterGap bool
}

// Keeper keeps the part of a step's output that is worth ranking, in bounded memory.
type Keeper struct {
	// Passed is the sketch of the job's last pass, or nil. Its lines earn no excerpt.
	Passed *baseline.Sketch

	tail     []byte
	places   []place
	afterGap bool
	excerpts [][]Line
	shapes   map[logline.Shape]bool
}

// Add takes the next line, of which the first prefix bytes are its wrappers'.
func (k *Keeper) Add(text []byte, prefix int, number int64) {
	for len(text) > prefix && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
		text = text[:len(text)-1]
	}
	if len(text) == prefix {
		k.afterGap = true
		return
	}
	k.dropOverwritten(number)
	if len(k.tail) > 2*tailBytes || len(k.places) > 2*tailLines {
		k.cut()
	}
	k.tail = append(k.tail, text...)
	k.places = append(k.places, place{number: number, end: int32(len(k.tail)), prefix: int16(prefix), afterGap: k.afterGap})
	k.afterGap = false
}

// dropOverwritten drops the last state of a progress bar, which a carriage return has drawn over.
func (k *Keeper) dropOverwritten(number int64) {
	last := len(k.places) - 1
	if last < 0 || k.places[last].number != number {
		return
	}
	if prefix, text := k.parts(last); bytes.IndexByte(text, '%') >= 0 {
		k.tail = k.tail[:len(k.tail)-len(prefix)-len(text)]
		k.places = k.places[:last]
	}
}

// Reset empties the keeper for the next step.
func (k *Keeper) Reset() {
	*k = Keeper{Passed: k.Passed, tail: k.tail[:0], places: k.places[:0]}
}

// Lines returns what was kept, in the order of the log.
func (k *Keeper) Lines() []Line {
	lines := slices.Concat(k.excerpts...)
	for i := range k.places {
		lines = append(lines, k.line(i, 2*logline.MaxLength))
	}
	return lines
}

// parts returns a line of the tail.
func (k *Keeper) parts(i int) (prefix, text []byte) {
	start := int32(0)
	if i > 0 {
		start = k.places[i-1].end
	}
	whole := k.tail[start:k.places[i].end]
	return whole[:k.places[i].prefix], whole[k.places[i].prefix:]
}

func (k *Keeper) line(i, width int) Line {
	prefix, text := k.parts(i)
	text = text[:min(len(text), width)]
	return Line{Text: string(text), Prefix: string(prefix), Number: k.places[i].number, AfterGap: k.places[i].afterGap}
}

// lineAt returns the index of the line that holds a byte of the tail.
func (k *Keeper) lineAt(offset int) int {
	i, _ := slices.BinarySearchFunc(k.places, offset+1, func(p place, end int) int { return int(p.end) - end })
	return i
}

// cut drops the older part of the tail, after taking its excerpts.
func (k *Keeper) cut() {
	count := max(len(k.places)-tailLines, k.lineAt(max(len(k.tail)-tailBytes, 0)))
	size := k.places[count-1].end
	k.takeExcerpts(count)
	k.tail = append(k.tail[:0], k.tail[size:]...)
	k.places = append(k.places[:0], k.places[count:]...)
	for i := range k.places {
		k.places[i].end -= size
	}
}

// takeExcerpts keeps the lines around the new alarms among the first count lines of the tail.
func (k *Keeper) takeExcerpts(count int) {
	next := 0
	for _, i := range k.newAlarms(count) {
		if i < next {
			continue
		}
		var excerpt []Line
		start := max(i-linesBefore, next)
		next = min(i+linesAfter+1, count)
		for j := start; j < next; j++ {
			excerpt = append(excerpt, k.line(j, excerptWidth))
		}
		excerpt[0].AfterGap = true

		if len(k.excerpts) == maxExcerpts {
			k.excerpts = slices.Delete(k.excerpts, maxExcerpts/2, maxExcerpts/2+1)
		}
		k.excerpts = append(k.excerpts, excerpt)
	}
}

// newAlarms lists the alarming lines among the first count whose shapes neither this step nor the last pass has shown.
// It searches them as one text, which is much faster than line by line.
func (k *Keeper) newAlarms(count int) []int {
	if k.shapes == nil || len(k.shapes) > maxShapes {
		k.shapes = map[logline.Shape]bool{}
	}

	var found []int
	old := k.tail[:k.places[count-1].end]
	for _, alarm := range alarms {
		from := 0
		for range maxLooks {
			offset := bytes.Index(old[from:], []byte(alarm))
			if offset < 0 {
				break
			}
			i := k.lineAt(from + offset)
			from = int(k.places[i].end)
			_, text := k.parts(i)
			if shape := logline.ShapeOf(text); !k.shapes[shape] && !k.Passed.Saw(shape) {
				k.shapes[shape] = true
				found = append(found, i)
			}
		}
	}
	slices.Sort(found)
	return found
}

package sample

import (
	"fmt"
	"strings"
)

// Numbers returns a list in YAML of the numbers from 0 up to n.
func Numbers(n int) string {
	numbers := make([]string, n)
	for i := range numbers {
		numbers[i] = fmt.Sprint(i)
	}
	return "[" + strings.Join(numbers, ",") + "]"
}

// Matrix returns a job's `strategy` key for that many legs, whose values are `matrix.n`.
func Matrix(legs int) string { return "strategy: {matrix: {n: " + Numbers(legs) + "}}" }

// Repeated returns a short expression whose value is a text of at least size bytes, and less than twice that.
func Repeated(size int) string {
	const width = 32
	expression := "'x'"
	for length := 1; length < size; {
		times := min(width, (size+length-1)/length)
		expression = fmt.Sprintf("format('%s', %s)", strings.Repeat("{0}", times), expression)
		length *= times
	}
	return expression
}

// Chain returns a reusable workflow of some jobs for the label x, each of which needs the one before. It has the input "text".
func Chain(jobs int) string {
	text := "on: {workflow_call: {inputs: {text: {type: string}}}}\njobs:\n  j0: {runs-on: x, steps: [run: echo]}\n"
	for i := 1; i < jobs; i++ {
		text += fmt.Sprintf("  j%d: {needs: j%d, runs-on: x, steps: [run: echo]}\n", i, i-1)
	}
	return text
}

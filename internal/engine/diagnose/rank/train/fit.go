package main

import (
	"baton/internal/engine/diagnose/rank"
	"math"
)

const (
	// caution is the price of a weight's squared distance from its prior. It is high because
	// the logs are of few projects, and none of those is like the ones that Baton is for.
	caution = 1.5
	// doubt is the chance that a log's marks are wrong. It keeps one odd project from bending the weights.
	doubt = 0.02
	// These set the gradient descent.
	steps    = 150
	stepSize = 0.05
)

func priors() []float64 {
	var weights []float64
	for _, f := range rank.Features() {
		weights = append(weights, f.Prior)
	}
	return weights
}

func (l line) score(weights []float64) float64 {
	var sum float64
	for _, f := range l.features {
		sum += weights[f.index] * f.value
	}
	return sum
}

// bestOf returns the first of the lines with the highest score.
func bestOf(weights []float64, lines []line) line {
	best := lines[0]
	for _, l := range lines {
		if l.score(weights) > best.score(weights) {
			best = l
		}
	}
	return best
}

// fit returns the weights under which a line drawn by the softmax of the scores is likeliest to be marked.
// Each project counts the same, however many logs it has.
func fit(examples []example) []float64 {
	logs := map[string]float64{}
	for _, e := range examples {
		logs[e.project]++
	}
	start := priors()
	weights := priors()
	for range steps {
		gradient := make([]float64, len(weights))
		for _, e := range examples {
			e.addGradient(gradient, weights, 1/logs[e.project])
		}
		for i := range weights {
			weights[i] += stepSize * (gradient[i] - caution*(weights[i]-start[i]))
		}
	}
	return weights
}

// addGradient adds a share of the gradient of log(doubt + the chance of drawing a marked line).
func (e example) addGradient(gradient, weights []float64, share float64) {
	odds := make([]float64, len(e.lines))
	var all, marked float64
	for i, l := range e.lines {
		odds[i] = math.Exp(l.score(weights))
		all += odds[i]
		if l.marked {
			marked += odds[i]
		}
	}
	chance := marked / all
	for i, l := range e.lines {
		pull := -chance
		if l.marked {
			pull++
		}
		pull *= share * odds[i] / all / (doubt + chance)
		for _, f := range l.features {
			gradient[f.index] += pull * f.value
		}
	}
}

// hits counts the logs whose best line is marked.
func hits(examples []example, weights []float64) int {
	count := 0
	for _, e := range examples {
		if bestOf(weights, e.lines).marked {
			count++
		}
	}
	return count
}

//go:build unix

package trouble_test

import (
	"baton/internal/engine/result"
	"baton/internal/protocol/restclient"
	"baton/internal/server/api/githubjson"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
)

var (
	limitsSeed   = flag.Uint64("limits.seed", 1, "the seed of the property test of limits")
	limitsRounds = flag.Int("limits.rounds", 2, "how many times it goes through every limit")
)

// TestInputsAtAndBeyondEveryLimit feeds one server a strain on each limit, in a random order, with sizes just within it or
// beyond it, and kills the server at random moments. Each strain must run or be refused with a reason that names a limit,
// and the bystander's job must pass meanwhile.
func TestInputsAtAndBeyondEveryLimit(t *testing.T) {
	c, bystander := serve(t)
	random := rand.New(rand.NewPCG(*limitsSeed, 0))
	all := strains()
	sides := random.Perm(len(all)) // Two rounds in a row meet each limit from both sides.
	for round := range *limitsRounds {
		for _, i := range random.Perm(len(all)) {
			s := all[i]
			within := (sides[i]+round)%2 == 0
			size := s.limit
			if !within {
				size += 1 + random.IntN(s.limit)*random.IntN(2)
			}
			t.Logf("%s: %d, with the limit at %d", s.what, size, s.limit)

			trial := trial{t: t, input: s.make(size)}
			reason := trial.begin(c, fmt.Sprintf("acme/round%d-strain%d", round, i))
			if random.IntN(3) == 0 {
				restart(c)
			}
			bystander.Passes()
			if reason == "" {
				reason = trial.finish()
			}

			switch {
			case within && reason != "":
				t.Errorf("%s: %d is within the limit, but was refused: %.300s", s.what, size, reason)
			case !within && (reason == "") != (s.refusal == "") || !within && !strings.Contains(reason, s.refusal):
				t.Errorf("%s: %d should be refused with %q, not %.300q", s.what, size, s.refusal, reason)
			}
		}
	}
	restart(c)
	bystander.Passes()
	expect.Text(t, c.Get("/metrics").Body, "baton_problems 0")
}

// input is all that one run is made from.
type input struct {
	// jobs follows the key of that name. Inner is the workflow that they may call.
	jobs, inner string
	// head holds more keys of the workflow.
	head string
	// payload is the event's client_payload, if it has one.
	payload string
	// output is what each job gives as "out". With distinct, each job gives another.
	output   string
	distinct bool
}

// trial is the course of one input.
type trial struct {
	t          *testing.T
	input      input
	repository *cluster.Repository
	runID      int64
}

// begin starts the run. It returns why the server has refused to, or "".
func (tr *trial) begin(c *cluster.Cluster, name string) string {
	in := tr.input
	var files map[string]string
	if in.inner != "" {
		files = testenv.WorkflowFiles("inner", in.inner)
	}
	tr.repository = c.Add(name, "on: [workflow_dispatch, repository_dispatch]\n"+in.head+"\njobs:\n"+in.jobs, files)
	if in.payload == "" {
		var err error
		tr.runID, err = tr.repository.TryDispatch()
		if err != nil {
			return err.Error()
		}
		return ""
	}

	body := `{"event_type": "go", "return_run_details": true, "client_payload": ` + in.payload + `}`
	answer := c.Request(http.MethodPost, restclient.V3+"/repos/"+name+"/dispatches", body)
	if answer.Status >= http.StatusInternalServerError {
		tr.t.Fatalf("the server failed: %s", answer.Body)
	}
	if answer.Status >= http.StatusBadRequest {
		return answer.Body
	}
	var started githubjson.Announced
	expect.NoError(tr.t, json.Unmarshal([]byte(answer.Body), &started))
	tr.runID = started.RunIDs[0]
	return ""
}

// finish passes the run's jobs until it ends. It returns what its first finding says, or "".
func (tr *trial) finish() string {
	r := tr.repository
	name := strings.ReplaceAll(r.FullName, "/", "-")
	p := r.Puppet(name, "x")
	ctx, stop := context.WithCancel(r.Context())
	var working sync.WaitGroup
	working.Go(func() {
		for ctx.Err() == nil {
			job, err := p.Await(ctx)
			if err == nil {
				err = p.End(job.Lease, tr.outcomeOf(job))
			}
			if err != nil && ctx.Err() == nil {
				tr.t.Errorf("the runner of %s failed: %v", r.FullName, err)
				return
			}
		}
	})
	conclusion := awaitEnd(r, tr.runID)
	stop()
	working.Wait()
	r.Do("runners", "drain", name)

	if conclusion != result.Failure {
		return ""
	}
	return r.View(tr.runID).Findings[0].Summary
}

// outcomeOf returns what a runner would report.
func (tr *trial) outcomeOf(job cluster.Leased) result.Job {
	if job.Fault != nil {
		return result.Job{Conclusion: result.Failure, Fault: job.Fault}
	}
	output := tr.input.output
	if tr.input.distinct {
		output += job.Leg.Key
	}
	return result.Job{Conclusion: result.Success, Outputs: map[string]string{"out": output}}
}

// strain makes inputs of any size for one limit. Where that limit is one of memory or of work, a size up to twice
// as large may still pass, and so the strain then goes far beyond it.
type strain struct {
	what  string
	limit int
	// refusal is a part of the reason for refusing a size beyond the limit. It is "" if the input is cut short instead.
	refusal string
	make    func(size int) input
}

const (
	firstJob = "  first: {" + echoes + "}\n"
	itsOut   = "needs.first.outputs.out"
	// skipped is for jobs that are there for their number.
	skipped  = "if: false, " + echoes
	megabyte = 1_000_000
)

// farBeyond returns a size within a limit as it is, and makes any other some times as large.
func farBeyond(size, limit, times int) int {
	if size <= limit {
		return size
	}
	return size * times
}

func lines(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func strains() []strain {
	const frame = len("on: [workflow_dispatch, repository_dispatch]\n#\njobs:\n" + firstJob)
	return []strain{
		{what: "the characters of a file", limit: 1 << 20, refusal: "maximum file size", make: func(size int) input {
			return input{head: "#" + strings.Repeat("x", size-frame), jobs: firstJob}
		}},
		{what: "the depth of a file", limit: 45, refusal: "Maximum object depth", make: func(size int) input {
			list := strings.Repeat("[", size) + "1" + strings.Repeat("]", size)
			return input{jobs: "  a: {strategy: {matrix: {v: " + list + "}}, " + echoes + "}"}
		}},
		{what: "aliases of aliases", limit: 4, refusal: "Maximum object size", make: func(size int) input {
			levels := "&l0 [0,0,0,0,0,0,0,0,0,0]"
			for i := 1; i < farBeyond(size, 4, 2); i++ {
				levels += fmt.Sprintf(", &l%d [%s]", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 10))
			}
			return input{jobs: "  a: {strategy: {matrix: {v: [" + levels + "]}}, " + echoes + "}"}
		}},
		{what: "the characters of an expression", limit: 21_000, refusal: "max expression length", make: func(size int) input {
			return input{jobs: "  a: {if: \"${{ '" + strings.Repeat("x", size-7) + "' != 1 }}\", " + echoes + "}"}
		}},
		{what: "the text that an expression makes", limit: 3 << 20, refusal: "memory size", make: func(size int) input {
			return input{jobs: "  a: {if: \"${{ " + sample.Repeated(farBeyond(size, 3<<20, 2)) + " }}\", " + echoes + "}"}
		}},
		{what: "the name of a run and of its job", limit: megabyte, make: func(size int) input {
			name := "\"${{ " + sample.Repeated(size) + " }}\""
			return input{head: "run-name: " + name, jobs: "  a: {name: " + name + ", " + echoes + "}"}
		}},
		{what: "long names in every leg", limit: 400_000, refusal: "too much data", make: func(size int) input {
			name := sample.Repeated(farBeyond(size, 400_000, 2))
			return input{jobs: "  a: {name: \"${{ " + name + " }}\", " + sample.Matrix(256) + ", " + echoes + "}"}
		}},
		{what: "the name of a concurrency group", limit: 400, refusal: "at most 400", make: func(size int) input {
			return input{head: "concurrency: " + strings.Repeat("𝄞", size), jobs: firstJob}
		}},
		{what: "the legs of a matrix", limit: 256, refusal: "more than 256", make: func(size int) input {
			job := "  a: {needs: first, strategy: {matrix: {n: '${{ fromJSON(" + itsOut + ") }}'}}, " + echoes + "}"
			return input{jobs: firstJob + job, output: sample.Numbers(size)}
		}},
		{what: "the jobs of a file", limit: 10_000, refusal: "more than 10000 jobs", make: func(size int) input {
			return input{jobs: lines(min(size, 15_000), "  j%d: {"+skipped+"}\n")}
		}},
		{what: "the jobs of all calls", limit: 110, refusal: "budget", make: func(size int) input {
			inner := "on: workflow_call\njobs:\n" + lines(farBeyond(size, 110, 10), "  j%d: {"+skipped+"}\n")
			return input{jobs: "  a: {" + sample.Matrix(256) + ", " + callsInner + "}", inner: inner}
		}},
		{what: "inputs that differ in each call", limit: 65, refusal: "budget", make: func(size int) input {
			const with = ", with: {text: '${{ matrix.n }}${{ " + itsOut + " }}'}}"
			job := "  a: {needs: first, " + sample.Matrix(size) + ", " + callsInner + with
			inner := "on: {workflow_call: {inputs: {text: {type: string}}}}\njobs: {b: {" + skipped + "}}"
			return input{jobs: firstJob + job, inner: inner, output: strings.Repeat("x", megabyte)}
		}},
		{what: "the outputs of a run", limit: 66, refusal: "budget", make: func(size int) input {
			jobs := lines(size, "  j%d: {"+echoes+"}\n")
			return input{jobs: jobs, output: strings.Repeat("x", megabyte), distinct: true}
		}},
		{what: "the outputs that one job needs", limit: 16, refusal: "over 16 MiB", make: func(size int) input {
			jobs := lines(size, "  j%d: {"+echoes+"}\n") + "  last: {needs: [" + lines(size, "j%d,") + "], " + echoes + "}"
			return input{jobs: jobs, output: strings.Repeat("<", megabyte)}
		}},
		{what: "the values in JSON", limit: 436_905, refusal: "more than 436906 values", make: func(size int) input {
			job := "  a: {needs: first, if: 'fromJSON(" + itsOut + ")', " + echoes + "}"
			return input{jobs: firstJob + job, output: "[" + strings.Repeat("0,", size-1) + "0]"}
		}},
		{what: "the depth of JSON in a matrix", limit: 100, refusal: "nested deeper", make: func(size int) input {
			job := "  a: {needs: first, strategy: {matrix: {v: [[['${{ fromJSON(" + itsOut + ") }}']]]}}, " + echoes + "}"
			return input{jobs: firstJob + job, output: nested(size)}
		}},
		{what: "the depth of a payload", limit: 100, refusal: "deeper", make: func(size int) input {
			return input{jobs: firstJob, payload: nested(size)}
		}},
		{what: "the size of a payload", limit: 65_535, refusal: "65", make: func(size int) input {
			return input{jobs: firstJob, payload: `{"a":"` + strings.Repeat("x", size-8) + `"}`}
		}},
	}
}

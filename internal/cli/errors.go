package cli

import (
	"baton/internal/base/logs"
	"baton/internal/source/project"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"os"
)

// exitCode ends a command that has already said why. Any other error that reaches Main is printed, and gives exitUsage.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

const (
	exitFailure     exitCode = 1
	exitUsage       exitCode = 2
	exitInterrupted exitCode = 130
)

// usageError is a mistake that a command finds in its own arguments, after it has begun its work.
type usageError struct{ cause error }

func (e usageError) Error() string { return e.cause.Error() }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// failed ends a command with exit code 1, unless the error is nil, an exit code or a mistake in its usage.
func failed(err error) error {
	_, isExitCode := errors.AsType[exitCode](err)
	_, isMistake := errors.AsType[usageError](err)
	if err == nil || isExitCode || isMistake {
		return err
	}
	complain(err)
	return exitFailure
}

func complain(err error) { fmt.Fprintln(os.Stderr, "baton:", logs.Plain(err.Error())) }

// located prints the mistakes in files as compilers do, and passes any other error on.
func located(p *project.Project, err error) error {
	problems, ok := errors.AsType[schema.Problems](err)
	if !ok {
		return err
	}
	for _, problem := range problems.Causes() {
		tell("%s: %s", p.Locate(problem.Pos), problem.Text())
	}
	return exitUsage
}

package session

import (
	"context"
	"io"
	"time"

	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox/stdio"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Command is a command to run. workspace.Command explains the fields that have no comment here.
type Command struct {
	Argv           []string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Sandbox        Overrides
	Publish        []publish.Port
	Foreground     bool
	Quiet          bool
	NoFollow       bool
	Label          []string
	MaxTime        time.Duration
	Lasting        bool
	Refused        func(host, reason string)
	Ready          func()
	Terminal       *stdio.Size
	Running        func(Process)
	// Notice, if set, returns what the command's agent is to be told as a turn begins.
	Notice func(context.Context) (string, error)
	// Started, if set, is called once the command runs, with its command line as the journal has it.
	Started func(logged []string)
	// Answer, if set, answers the questions of a ws in the sandbox.
	Answer         func(context.Context, Question) Answer
	PreferSnapshot bool
	// AvoidSnapshot keeps a workspace that stands still from getting a snapshot by default.
	AvoidSnapshot bool
	// StartsBranch means that the ground will be kept for a branch. That takes a snapshot even under the copy backend.
	StartsBranch bool

	Siblings *Siblings    // nil unless the command is one of several attempts
	Warm     *WarmSandbox // keeps the sandbox for the next command; nil if it is not to be kept
	Spare    *Spare       // a sandbox that is booting already, which the command may take; it may be nil
	Output   string       // for the journal: the name under which the caller stores the command's output

	visited *store.Run // the run whose settings the command takes; nil unless the command is a visitor
}

// Overrides are the sandbox settings that a command asks for. They take precedence over the configuration.
type Overrides struct {
	policy.Settings
	AtLeast string // the loosest profile that configuration may choose
}

// Result is how a command ended. workspace.Result explains the fields that have no comment here.
type Result struct {
	ExitCode  int
	Stopped   string
	Problem   string
	Step      int
	Shared    bool
	Usage     store.Usage
	Profile   string
	Runtime   string
	Image     string
	Backend   string
	Limiter   string
	Blocked   []string
	Hints     []string
	Conflicts []string

	Root    string          // where the command found the project
	Stack   overlay.Stack   // the workspace's layers when the command began
	Sealed  []overlay.Entry // the changes of the steps that were made while it ran
	Config  policy.Config   // the configuration when the command began
	Answers *gitcmd.Answers // git's cached answers; nil unless the project is as an earlier command found it
}

package session

import (
	"io"
	"time"

	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Command is something to run. workspace.Command explains the fields.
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
	Ready          func()
	PreferSnapshot bool
	// AvoidSnapshot keeps a workspace that stands still from getting a snapshot by default.
	AvoidSnapshot bool

	Warm   *WarmSandbox // nil for none
	Output string       // the name under which the caller keeps that
}

// Overrides are what a command asks of its sandbox, over the configuration.
type Overrides struct {
	policy.Settings
	AtLeast string // the loosest profile that configuration may choose
}

// Result is how a command ended. workspace.Result explains the fields.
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
	Stack   overlay.Stack   // the workspace's layers when it began
	Sealed  []overlay.Entry // the changes of the steps that were made while it ran
	Config  policy.Config   // as it was when the command began
	Answers *gitcmd.Answers // nil unless the project is known to be as an earlier command found it
}

package workspace

import (
	"io"
	"time"

	"github.com/ws/ws/review"
)

// Command is something to run in a workspace.
type Command struct {
	Argv []string
	Dir  string // default Options.Dir
	// The streams are as in os/exec: files are passed as they are, and nil is /dev/null.
	// Run waits for the writers to take all the output. It does not wait for a Read
	// of Stdin: what one that is still under way returns goes to the next command
	// with the same Stdin.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Sandbox        Sandbox
	// Publish makes the task's servers reachable on the host's loopback while this
	// command runs. Run fails before the command starts if a host port is taken.
	Publish []Port
	// Foreground is for a program that does nothing but wait for the command: it
	// gets that program's terminal and signals, Ctrl-C and Ctrl-Z included.
	Foreground bool
	// Quiet records no step if the command changes nothing.
	Quiet bool
	// NoFollow keeps the command from ever being paused to be shown the user's later changes.
	NoFollow bool
	// NoReview leaves Result.Changes empty, and saves the time of asking git about them.
	NoReview bool
	// Label is what the log shows instead of Argv.
	Label []string
	// MaxTime stops the command sooner than the sandbox's timeout would.
	MaxTime time.Duration
	// Lasting is for a server: it has no time limit unless Sandbox or the configuration sets one.
	Lasting bool
	// PreferSnapshot is for what stays open for long. It runs on the snapshot backend, unless another is asked for.
	PreferSnapshot bool
	// Ready, if set, is called when the sandbox is up and the command is about to start.
	Ready func()
}

// Sandbox overrides the configuration, as the flags of ws try do. A zero field
// overrides nothing, and a negative limit is no limit.
type Sandbox struct {
	Profile   string // trusted, standard, agent, untrusted, or auto to go by Assess
	Net       string // host, allowlist or none
	Backend   string // auto, overlay, snapshot or copy
	Runtime   string // native or gvisor
	Image     string // a registry reference, oci:DIR, or none
	AllowHost []string
	Hide      []string
	Show      []string
	Share     []string
	Cow       []string
	Env       []string // NAME to pass a variable on, or NAME=VALUE
	Secret    []string // NAME@HOST[:PORT]: the task gets a placeholder, and that host the value
	KillOn    []string // blocked-host, protected-path
	Timeout   time.Duration
	Memory    int64
	Disk      int64
	Pids      int
	CPUs      float64
	// Agent names the preset whose hosts, keys and files the sandbox is to have. See Project.Agent.
	Agent string
	// AtLeast is the loosest profile that configuration files may choose.
	AtLeast string
}

// Usage is resource use.
type Usage struct {
	Memory  int64         `json:"memory_bytes"`
	Written int64         `json:"written_bytes"`
	Tasks   int           `json:"tasks"`
	CPU     time.Duration `json:"cpu_ns"`
}

// Result is how a command ended. A command that fails is a Result, not an error.
type Result struct {
	ExitCode int // 128+N for signal N, 124 for a timeout, 126 and 127 as in a shell
	// Stopped says why ws ended it: timeout, memory, pids, disk, killed,
	// cancelled, blocked-host or protected-path.
	Stopped string
	Problem string // why it could not be started
	// Step is the one that the command's end made; or if a checkpoint had its last
	// changes already, that one. It is 0 if Quiet left none.
	Step int
	// Shared means that other commands are still running in the sandbox.
	Shared  bool
	Changes *review.Review // of all the steps that were made while it ran, with their findings
	Usage   Usage          // at its peak

	Profile string
	Runtime string   // native or gvisor
	Image   string   // the digest of the one that was its root, if any
	Backend string   // overlay, snapshot or copy
	Limiter string   // what enforced the limits, if there were any
	Blocked []string // the host:port pairs that the proxy refused
	// Hints name what the sandbox withheld, with the flag for each: likely
	// causes, should the command have failed.
	Hints []string
	// Conflicts are the paths that the command saw as the workspace has them, without
	// the user's later edits, because the two collide. They are named as in a review.
	Conflicts []string
}

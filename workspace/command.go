package workspace

import (
	"context"
	"io"
	"time"

	"github.com/ws/ws/review"
)

// Command is a program to run in a workspace, and how to run it. Only Argv is required.
type Command struct {
	// Argv is the program and its arguments.
	Argv []string
	// Dir is the directory that the command starts in. The default is Options.Dir.
	Dir string
	// Stdin, Stdout and Stderr work as in os/exec: a file is passed to the command directly, and nil is /dev/null. Run
	// waits for the writers to take all the output, but does not wait for a Read of Stdin. If a Read is still under way
	// when the command ends, its data goes to the next command with the same Stdin.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Sandbox overrides the configured sandbox settings.
	Sandbox Sandbox
	// Publish makes the task's servers reachable on the host's loopback while this
	// command runs. Run fails before the command starts if a host port is taken.
	Publish []Port
	// Foreground hands this program's terminal and signals to the command, Ctrl-C and Ctrl-Z included. It is for a
	// program that does nothing but wait for the command.
	Foreground bool
	// Terminal, if set, gives the command a new terminal of this size. Stdin is typed into the terminal, and its end is
	// Ctrl-D. Stdout gets all that the terminal shows, and Stderr nothing. It can't be combined with Foreground.
	Terminal *TerminalSize
	// Quiet records no step if the command changes nothing.
	Quiet bool
	// NoFollow stops ws from pausing the command to pass on the changes that the user makes while it runs.
	NoFollow bool
	// NoReview leaves Result.Changes empty, which saves the time of asking git about the changes.
	NoReview bool
	// Label, if set, is shown in the log instead of Argv.
	Label []string
	// MaxTime, if set, stops the command after this long. It can shorten the sandbox's timeout, but not extend it.
	MaxTime time.Duration
	// Lasting is for a server. The command then has no time limit, unless Sandbox or the configuration sets one.
	Lasting bool
	// PreferSnapshot is for a command that stays open for long, such as a shell. The command then runs on a snapshot,
	// which is an immutable copy of the project, unless Sandbox or the configuration names another backend.
	PreferSnapshot bool
	// Ready, if set, is called when the sandbox is up and the command is about to start.
	Ready func()
	// Running, if set, is called once the program has started, with a handle on it. It must return promptly.
	Running func(Process)
	// Refused, if set, is called each time that the task is refused a HOST:PORT which Workspace.Approve could grant,
	// unless the user has denied that host. It is called from any goroutine, before the task learns of the refusal.
	Refused func(host, reason string)
	// Answer, if set, answers what the task sends with Ask. The task chooses the question, so Answer must show nothing
	// that Sandbox hides.
	Answer func(context.Context, Question) Answer

	started func(logged []string) // see session.Command
}

// Sandbox says what a task may see and use. Each field overrides the configuration, as the flag of the same name does
// for ws try. A zero field overrides nothing, and a negative limit means no limit.
type Sandbox struct {
	Profile   string        // trusted, standard, agent, untrusted, or auto to let Assess choose
	Net       string        // host, private, allowlist or none
	Backend   string        // auto, overlay, snapshot or copy
	Runtime   string        // native or gvisor
	Image     string        // the OCI image to use as the task's root: a registry reference, oci:DIR, or none
	At        string        // with Image, the absolute path of the project there, or none; by default its WORKDIR
	AllowHost []string      // HOST, HOST:PORT, *.DOMAIN or @PRESET to allow; implies the Net allowlist
	Hide      []string      // patterns of paths to hide from the task
	Show      []string      // paths to reveal although the profile hides them
	Share     []string      // real paths to pass through; writes to them are not sandboxed
	Cow       []string      // more directories to make writable, copy-on-write
	Env       []string      // NAME to pass a variable on, or NAME=VALUE to set it
	Secret    []string      // NAME@HOST[:PORT]: the task gets a placeholder, and only HOST gets the value
	KillOn    []string      // events that stop the task at once: blocked-host, protected-path
	Timeout   time.Duration // how long the command may run
	Memory    int64         // bytes of memory
	Disk      int64         // bytes written
	Pids      int           // processes and threads
	CPUs      float64       // how many CPUs the task may use
	// Agent names an agent's preset, whose hosts, keys and files the sandbox then has. See Project.Agent.
	Agent string
	// AtLeast names the loosest profile that configuration files may choose.
	AtLeast string
}

// Usage is the resources that a sandbox uses.
type Usage struct {
	Memory  int64         `json:"memory_bytes"`
	Written int64         `json:"written_bytes"`
	Tasks   int           `json:"tasks"` // processes and threads
	CPU     time.Duration `json:"cpu_ns"`
}

// Result is how a command ended, and what it changed. A command that fails gives a Result, not an error.
type Result struct {
	// ExitCode is the command's exit status. It is 128+N after signal N, and 124 after a timeout. As in a shell, 126
	// means that the program could not be run, and 127 that it was not found.
	ExitCode int
	// Stopped says why ws ended the command: timeout, memory, pids, disk, killed, cancelled, blocked-host or
	// protected-path. It is "" if the command ended by itself.
	Stopped string
	// Problem says why the command could not be started.
	Problem string
	// Step is the number of the step that was made when the command ended, or of the checkpoint that already held the
	// command's last changes. It is 0 if Command.Quiet left no step.
	Step int
	// Shared means that other commands are still running in the sandbox.
	Shared bool
	// Changes covers every step that was made while the command ran, with the findings.
	Changes *review.Review
	// Usage is the peak use of each resource.
	Usage Usage

	Profile string   // the profile that the command ran under
	Runtime string   // native or gvisor
	Image   string   // the digest of the image that was the command's root, if any
	Backend string   // overlay, snapshot or copy
	Limiter string   // the mechanism that enforced the limits, if there were any
	Blocked []string // the host:port pairs that the proxy refused
	// Hints name what the sandbox withheld, each with the flag that would grant it. If the command failed, these are
	// likely causes.
	Hints []string
	// Conflicts lists the files in which the user's later edits collide with the workspace's changes. The command saw
	// the workspace's version of each. They are named as in a review.
	Conflicts []string

	unsettled []string // those of Conflicts that the command has left in conflict
}

package store

import (
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Run is what any process needs to know to join or seal a sandbox.
type Run struct {
	Command
	ID        string     `json:"id"`    // and that of its layer
	Start     int64      `json:"start"` // see overlay.Scanner
	Isolation Isolation  `json:"mode"`
	Roots     []Root     `json:"roots"`
	Hidden    []text.Raw `json:"hidden,omitempty"`
	Home      text.Raw   `json:"home,omitempty"`
	Settings  string     `json:"settings"` // a hash; a command may join only with the same
	Net       string     `json:"net,omitempty"`
	Ended     bool       `json:"ended,omitempty"` // the first command has, in good order
	Quiet     bool       `json:"quiet,omitempty"`
	// Warm means that its sandbox stays between commands. It is then no running task, and any ws may end it.
	Warm bool `json:"warm,omitempty"`
	// Hide and Show are the policy's, for files that appear later.
	Hide  []text.Raw `json:"hide,omitempty"`
	Show  []text.Raw `json:"show,omitempty"`
	Agent AgentFiles `json:"agent,omitzero"`

	Phase Phase `json:"phase,omitempty"`
	// These are set once the run is past Mounted.
	Listing string        `json:"listing,omitempty"` // the file that says what the view held at the last record
	Lowers  overlay.Stack `json:"lowers,omitempty"`  // the layers that are mounted
	Shown   overlay.Stack `json:"shown,omitempty"`   // those that the view shows, while it is Behind
}

// AgentFiles are those of a coding agent that are no changes of its run. Package agent explains them.
type AgentFiles struct {
	Name    string     `json:"name"`
	Private []text.Raw `json:"private,omitempty"`
	Logins  []text.Raw `json:"logins,omitempty"`
	Runs    []string   `json:"runs,omitempty"`
	// Brokered means that the view's logins have placeholders.
	Brokered bool `json:"brokered,omitempty"`
	// Logs are directories in which the new conversations about the project become real when the run ends.
	Logs []text.Raw `json:"logs,omitempty"`
}

// GitLayer returns the ID for the layer of git's files that sealing the run makes.
func (run *Run) GitLayer() string { return run.ID + "-git" }

// Isolation names the snapshotter that a run has, and whether it has namespaces. gVisor runs within one of these.
type Isolation int

const (
	Overlaid     Isolation = 0
	Copied       Isolation = 1 // the project is a copy; home and /tmp are still overlays
	NoOverlays   Isolation = 2 // and home is read-only
	NoNamespaces Isolation = 3
	Snapshotted  Isolation = -1 // the project's overlay lies on a snapshot
)

// Root is a directory that a run can write to.
type Root struct {
	Path    text.Raw `json:"path"`
	Upper   text.Raw `json:"upper"` // for Live.Path
	Copied  bool     `json:"copied,omitempty"`
	Empty   bool     `json:"empty,omitempty"`
	Scratch bool     `json:"scratch,omitempty"` // nothing in it is a change
	Mode    fsx.Mode `json:"mode,omitempty"`    // of an overlay's top directory, at the start
	Inode   uint64   `json:"inode,omitempty"`   // of the real directory, at the start
}

// Command is who ran what, and how it ended.
type Command struct {
	Argv     []text.Raw    `json:"argv"`
	Label    text.Raw      `json:"label,omitempty"` // of a checkpoint
	Dir      text.Raw      `json:"dir,omitempty"`
	UID      int           `json:"uid"`
	Profile  string        `json:"profile,omitempty"`
	Runtime  string        `json:"runtime,omitempty"` // unless it is the native one
	Image    string        `json:"image,omitempty"`   // its digest
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration,omitempty"`
	ExitCode int           `json:"exit_code"`
	Stopped  string        `json:"stopped,omitempty"`
	Usage    Usage         `json:"usage,omitzero"`
	Job      string        `json:"job,omitempty"`    // on a cluster
	Output   string        `json:"output,omitempty"` // for Live.Output, if that was kept
}

// OwnCommand describes a step that ws makes by itself.
func OwnCommand(verb string) Command {
	return Command{Argv: []text.Raw{"ws", text.Raw(verb)}, UID: os.Getuid(), Started: time.Now().UTC()}
}

// IsOwn reports whether the command is the one that OwnCommand returns for a verb.
func (c Command) IsOwn(verb string) bool {
	return slices.Equal(c.Argv, []text.Raw{"ws", text.Raw(verb)})
}

// Args returns Argv as plain strings.
func (c Command) Args() []string { return text.Convert[string](c.Argv) }

// Usage is a command's peak use of resources.
type Usage struct {
	Memory  int64         `json:"memory_bytes"`
	Written int64         `json:"written_bytes"`
	Tasks   int           `json:"tasks"`
	CPU     time.Duration `json:"cpu_ns"`
}

// Phase says how a run's view relates to its workspace's layers.
// A run starts as Mounted, and may go on to Listed, from there to Behind and back, and at its end to Drained.
type Phase string

const (
	// Mounted is a view that shows the head's layers, as they were mounted. All in its upper directories is the task's.
	Mounted Phase = ""
	// Listed is a live view: one that has had a checkpoint, or that ws has written to. It shows the head's layers, and
	// the task's changes are what differs from the run's Listing.
	Listed Phase = "listed"
	// Behind is a live view whose workspace has changed, as by a rewind. It still shows the layers Run.Shown.
	Behind Phase = "behind"
	// Drained is a live view whose task has ended. It holds nothing that the layers lack.
	Drained Phase = "drained"
)

// HasListing reports whether the run has been in the phase Listed.
func (run *Run) HasListing() bool { return run != nil && run.Phase != Mounted }

// UnmarshalJSON also reads a run of state format 2, which had flags in the place of a phase.
func (run *Run) UnmarshalJSON(data []byte) error {
	type fields Run // without this method
	stored := struct {
		*fields
		Behind, Drained bool
	}{fields: (*fields)(run)}
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Drained:
		run.Phase = Drained
	case stored.Behind:
		run.Phase = Behind
	case run.Phase == Mounted && run.Listing != "":
		run.Phase = Listed
	}
	return err
}

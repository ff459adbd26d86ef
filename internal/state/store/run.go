package store

import (
	"encoding/json"
	"os"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Run holds what any process needs to know to join a workspace's sandbox, or to seal its changes. It is stored as JSON.
type Run struct {
	// Command is the command that the run's step will be named after.
	Command
	// ID identifies the run, and becomes the ID of its layer.
	ID string `json:"id"`
	// Start is an instant before the task could see any file. See overlay.Scanner.
	Start int64 `json:"start"`
	// Isolation says how the run's files and processes are isolated.
	Isolation Isolation `json:"mode"`
	// Roots are the directories that the task can write to.
	Roots []Root `json:"roots"`
	// Hidden lists the real paths that are hidden from the task.
	Hidden []text.Raw `json:"hidden,omitempty"`
	Home   text.Raw   `json:"home,omitempty"`
	At     text.Raw   `json:"at,omitempty"` // where an image has the project, besides its real path
	// Settings is a hash of the sandbox's settings. A command with the same hash joins as it is.
	Settings string `json:"settings"`
	Net      string `json:"net,omitempty"`
	// Sandbox is nil if an older ws has started the run.
	Sandbox *RunSettings `json:"sandbox,omitempty"`
	// Proxied means that Net is private, and that its way out is the proxy in place of pasta.
	Proxied bool `json:"proxied,omitempty"`
	// Ended means that Command has ended, and that its end was recorded. Other commands may still be running.
	Ended bool `json:"ended,omitempty"`
	// Quiet means that the run leaves no step if it changes nothing.
	Quiet bool `json:"quiet,omitempty"`
	// Warm means that the sandbox stays between commands. While it has no command it is not a running task, and any ws
	// may end it.
	Warm bool `json:"warm,omitempty"`
	// Hide and Show are the policy's patterns, which decide about files that appear later.
	Hide  []text.Raw `json:"hide,omitempty"`
	Show  []text.Raw `json:"show,omitempty"`
	Agent AgentFiles `json:"agent,omitzero"`

	Phase Phase `json:"phase,omitempty"`
	// The remaining fields are set once the run has left the phase Mounted.
	//
	// Listing names the file that holds the metadata of the view's upper directories, as of the last record.
	Listing string `json:"listing,omitempty"`
	// Lowers are the layers that are mounted.
	Lowers overlay.Stack `json:"lowers,omitempty"`
	// Shown are the layers that the view shows while the run is Behind.
	Shown overlay.Stack `json:"shown,omitempty"`
}

// AgentFiles lists the files of a coding agent that do not count as changes of its run. Package agent explains them.
type AgentFiles struct {
	Name    string     `json:"name"`
	Private []text.Raw `json:"private,omitempty"`
	Logins  []text.Raw `json:"logins,omitempty"`
	Runs    []string   `json:"runs,omitempty"`
	// Brokered means that the login files in the view hold placeholders instead of tokens.
	Brokered bool `json:"brokered,omitempty"`
	// Withheld lists the login files whose copies in the view lack what can't be brokered.
	Withheld []text.Raw `json:"withheld,omitempty"`
	// Logs are the directories whose new conversations about the project are copied to the real files when the run
	// ends.
	Logs []text.Raw `json:"logs,omitempty"`
}

// GitLayer returns the ID of the layer of git's files that is made when the run is sealed.
func (run *Run) GitLayer() string { return run.ID + "-git" }

// Isolation says which backend gives a run its files, and whether the run has namespaces. gVisor runs within one of
// these.
type Isolation int

const (
	Overlaid     Isolation = 0  // each root is an overlay on the real files
	Copied       Isolation = 1  // the project is a copy; home and /tmp are still overlays
	NoOverlays   Isolation = 2  // the project is a copy, and home is read-only
	NoNamespaces Isolation = 3  // the task runs in a copy, without any mounts
	Snapshotted  Isolation = -1 // the project's overlay lies on a snapshot
)

// Root is a directory that a run can write to.
type Root struct {
	Path    text.Raw `json:"path"`
	Upper   text.Raw `json:"upper"`             // where writes go; a name for Folder.Path
	Copied  bool     `json:"copied,omitempty"`  // the root is a copy instead of an overlay
	Empty   bool     `json:"empty,omitempty"`   // the root starts without the real directory's files
	Scratch bool     `json:"scratch,omitempty"` // nothing written in the root counts as a change
	Mode    fsx.Mode `json:"mode,omitempty"`    // of an overlay's top directory, at the start
	Inode   uint64   `json:"inode,omitempty"`   // of the real directory, at the start
}

// Command says who ran which command, and how it ended.
type Command struct {
	Argv     []text.Raw    `json:"argv"`
	Label    text.Raw      `json:"label,omitempty"` // of a checkpoint
	Dir      text.Raw      `json:"dir,omitempty"`
	UID      int           `json:"uid"`
	Profile  string        `json:"profile,omitempty"`
	Runtime  string        `json:"runtime,omitempty"` // "" for the native runtime
	Image    string        `json:"image,omitempty"`   // the digest of the image, if any
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration,omitempty"`
	ExitCode int           `json:"exit_code"`
	Stopped  string        `json:"stopped,omitempty"` // why ws stopped the command, if it did
	Usage    Usage         `json:"usage,omitzero"`
	Job      string        `json:"job,omitempty"`    // the Job, for a run on a cluster
	Output   string        `json:"output,omitempty"` // a name for Folder.Output, if output was kept
}

// OwnCommand returns the Command for a step that ws makes by itself, such as "ws sync".
func OwnCommand(verb string) Command {
	return Command{Argv: []text.Raw{"ws", text.Raw(verb)}, UID: os.Getuid(), Started: time.Now().UTC()}
}

// IsOwn reports whether the command is the one that OwnCommand returns for a verb. ws may have added arguments,
// such as the step of a revert.
func (c Command) IsOwn(verb string) bool {
	hasVerb := len(c.Argv) >= 2 && c.Argv[0] == "ws" && c.Argv[1] == text.Raw(verb)
	return hasVerb && (len(c.Argv) == 2 || c.Profile == "") // a task has a profile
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

// Phase says how a run's view relates to its workspace's layers. A run starts as Mounted. It may go on to Listed, from
// there to Behind and back, and at its end to Drained.
type Phase string

const (
	// Mounted means that the view shows the head's layers as they were mounted. Everything in the upper directories was
	// written by the task.
	Mounted Phase = ""
	// Listed means that the run has had a checkpoint, or that ws has written to its view. The view shows the head's
	// layers, and the task's changes are whatever differs from the run's Listing.
	Listed Phase = "listed"
	// Behind means that the run has a listing, and that its workspace has changed since, as by a rewind. The view still
	// shows the layers in Run.Shown.
	Behind Phase = "behind"
	// Drained means that the run has a listing, and that its task has ended. The view holds nothing that the layers
	// lack.
	Drained Phase = "drained"
)

// HasListing reports whether the run has left the phase Mounted. A nil Run has no listing.
func (run *Run) HasListing() bool { return run != nil && run.Phase != Mounted }

// UnmarshalJSON decodes a run. It also reads a run of state format 2, which had flags in the place of a phase.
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

//go:build unix

package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"golang.org/x/sys/unix"
)

type runInput struct {
	targetInput
	Command        string            `json:"command" jsonschema:"a script for bash, or for sh if there is no bash"`
	Cwd            string            `json:"cwd,omitempty" jsonschema:"where it starts; default the project's root"`
	Env            map[string]string `json:"env,omitempty" jsonschema:"variables to set for it"`
	Stdin          *string           `json:"stdin,omitempty" jsonschema:"all of its input; without it, a background command takes input from the output tool"`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" jsonschema:"stop it sooner than the server's own limit"`
	Background     bool              `json:"background,omitempty" jsonschema:"return at once with an id and keep it running, as for a dev server"`
}

type runOutput struct {
	Stdout     string                `json:"stdout"`
	Stderr     string                `json:"stderr"`
	ExitCode   *int                  `json:"exit_code" jsonschema:"null while it is running"`
	Truncated  bool                  `json:"truncated" jsonschema:"the middle of the output was left out"`
	StdoutFile string                `json:"stdout_file,omitempty" jsonschema:"has all of stdout, if that was cut"`
	StderrFile string                `json:"stderr_file,omitempty" jsonschema:"has all of stderr, if that was cut"`
	Step       int                   `json:"step" jsonschema:"the step that holds this command's changes"`
	Changes    []review.ReportChange `json:"changes" jsonschema:"what changed while it ran"`
	Omitted    int                   `json:"changes_omitted,omitempty"`
	Findings   []review.Finding      `json:"findings,omitempty"`
	ID         int                   `json:"id,omitempty" jsonschema:"of a background command, for the output and kill tools"`
	Running    bool                  `json:"running,omitempty"`
	Notes      []string              `json:"notes,omitempty" jsonschema:"what the sandbox refused, and what to ask the user for"`

	summary string
}

type outputInput struct {
	targetInput
	ID          int     `json:"id" jsonschema:"from run"`
	WaitSeconds float64 `json:"wait_seconds,omitempty" jsonschema:"first wait up to this long for it to end"`
	Input       string  `json:"input,omitempty" jsonschema:"first write this to its standard input; end a line with a newline"`
}

type killInput struct {
	targetInput
	ID int `json:"id,omitempty" jsonschema:"one background command; leave it out to stop everything in the workspace"`
}

type killOutput struct {
	Version int  `json:"version"`
	Killed  bool `json:"killed"`
}

const (
	maxJobs        = 64
	rememberedJobs = 4 * maxJobs // an ended job is forgotten once this many later jobs have started
	maxSeconds     = 1e6
)

func (s *server) addCommandTools() {
	addTool(s, "run", usesNetwork,
		"Run a shell command in the workspace. Its file changes are kept as a step, and later commands see them. "+
			"Commands that run at the same time share one view and one network, "+
			"so tests can reach a background server on localhost. Long output keeps its start and end.",
		s.run)
	addTool(s, "output", reads,
		"Read what a background command has printed since you last asked, and whether it has ended.", s.output)
	addTool(s, "kill", drops,
		"Stop one background command, or every process in the workspace. Their file changes are kept.", s.kill)
}

func (s *server) output(ctx context.Context, c call, in outputInput) (runOutput, error) {
	j, err := s.job(in.ID)
	if err != nil {
		return runOutput{}, err
	}
	if err := j.write(in.Input); err != nil {
		return runOutput{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, seconds(in.WaitSeconds))
	defer cancel()
	j.wait(ctx, c.request)
	return s.report(context.WithoutCancel(ctx), j, in.ID)
}

func (s *server) kill(ctx context.Context, c call, in killInput) (killOutput, error) {
	if in.ID == 0 {
		killed, err := c.Kill(ctx)
		return killOutput{Version: formatVersion, Killed: killed}, err
	}
	j, err := s.job(in.ID)
	if err != nil {
		return killOutput{}, err
	}
	killed := !j.ended()
	j.cancel()
	<-j.done
	return killOutput{Version: formatVersion, Killed: killed}, nil
}

func seconds(n float64) time.Duration {
	return time.Duration(min(max(n, 0), maxSeconds) * float64(time.Second))
}

func (s *server) job(id int) (*job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs[id] == nil {
		return nil, advice(fmt.Sprintf("there is no background command %d; run with background gives an id", id))
	}
	return s.jobs[id], nil
}

func (s *server) run(ctx context.Context, c call, in runInput) (runOutput, error) {
	if in.TimeoutSeconds < 0 || strings.TrimSpace(in.Command) == "" {
		return runOutput{}, advice("give a command, and no negative timeout")
	}
	cmd, err := in.command()
	if err != nil {
		return runOutput{}, err
	}
	parent := ctx
	if in.Background {
		parent = s.lifetime
	}
	running, cancel := context.WithCancel(parent)
	j := &job{
		workspace: c.Workspace,
		script:    in.Command,
		stdout:    newRecordedOutput(mainBudget),
		stderr:    newRecordedOutput(errorBudget),
		cancel:    cancel,
		done:      make(chan struct{}),
	}
	release := cancel
	if in.Background && in.Stdin == nil {
		var stdin *os.File
		stdin, j.input, err = os.Pipe()
		if err != nil {
			cancel()
			return runOutput{}, err
		}
		_ = unix.SetNonblock(int(stdin.Fd()), false) // as programs expect; it can't fail on an open pipe
		cmd.Stdin = stdin
		release = func() {
			cancel()
			stdin.Close()
			j.input.Close()
		}
	}
	id := 0
	if in.Background {
		id = s.addJob(j)
		if id == 0 {
			release()
			message := fmt.Sprintf("%d background commands are running already; stop one with kill", maxJobs)
			return runOutput{}, advice(message)
		}
	}
	ready := make(chan struct{})
	cmd.Dir = c.Project().Root()
	cmd.Stdout = j.stdout
	cmd.Stderr = j.stderr
	cmd.Sandbox = s.Sandbox
	cmd.PreferSnapshot = true
	cmd.Lasting = in.Background
	cmd.Ready = func() { close(ready) }
	s.running.Go(func() {
		defer close(j.done)
		defer release()
		j.result, j.err = c.Run(running, cmd)
	})
	if in.Background {
		select {
		case <-ready:
		case <-j.done:
		}
	} else {
		j.wait(context.WithoutCancel(ctx), c.request) // cancelling ends the command, and so this
	}
	return s.report(ctx, j, id)
}

// addJob registers a background job and returns its id, or returns 0 if too many jobs are running.
func (s *server) addJob(j *job) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := 0
	id := 1
	for old, other := range s.jobs {
		id = max(id, old+1)
		if !other.ended() {
			running++
		} else if s.jobs[old+rememberedJobs] != nil {
			delete(s.jobs, old)
		}
	}
	if running >= maxJobs {
		return 0
	}
	s.jobs[id] = j
	return id
}

// command returns the command's arguments, input and time limit. A wrapper sets the directory and the variables inside
// the sandbox. The directory may exist only there, and variables in the sandbox's settings would keep the command from
// joining a running task.
func (in runInput) command() (workspace.Command, error) {
	cmd := workspace.Command{Argv: []string{"/bin/sh", "-c", in.Command}, MaxTime: seconds(in.TimeoutSeconds)}
	if _, err := os.Stat("/bin/bash"); err == nil {
		cmd.Argv[0] = "/bin/bash"
	}
	if in.Stdin != nil {
		cmd.Stdin = strings.NewReader(*in.Stdin)
	}
	if in.Cwd == "" && len(in.Env) == 0 {
		return cmd, nil
	}
	dir := cmp.Or(in.Cwd, ".")
	prefix := []string{"/bin/sh", "-c", expandHome + `cd "$1" && shift && exec env -- "$@"`, "run", asArgument(dir)}
	label := []string{"env", "-C", dir}
	for _, name := range slices.Sorted(maps.Keys(in.Env)) {
		if name == "" || strings.Contains(name, "=") {
			return cmd, advice(fmt.Sprintf("%q is no name for a variable", name))
		}
		prefix = append(prefix, name+"="+in.Env[name])
		label = append(label, name+"=…") // the value may be a credential
	}
	cmd.Label = append(label, cmd.Argv...)
	cmd.Argv = append(prefix, cmd.Argv...)
	return cmd, nil
}

// liveIfOwnJobRuns returns the call's workspace, as Workspace.Live gives it if one of this server's jobs runs there. So
// a tool can act beside the client's own commands, but fails if only somebody else's task is running.
func (s *server) liveIfOwnJobRuns(c call) *workspace.Workspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		if j.workspace.Name() == c.Name() && !j.ended() {
			return c.Live()
		}
	}
	return c.Workspace
}

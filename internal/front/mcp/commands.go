//go:build linux

package mcp

import (
	"context"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

type runInput struct {
	Target
	Command        string  `json:"command" jsonschema:"a script for /bin/sh, started in the project's root with no input"`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"stop it sooner than the server's own limit"`
	Background     bool    `json:"background,omitempty" jsonschema:"return at once with an id and keep it running, as for a dev server"`
}

type runOutput struct {
	Stdout    string                `json:"stdout"`
	Stderr    string                `json:"stderr"`
	ExitCode  *int                  `json:"exit_code" jsonschema:"null while it is running"`
	Truncated bool                  `json:"truncated" jsonschema:"the middle of the output was left out"`
	Step      int                   `json:"step" jsonschema:"the step that holds this command's changes"`
	Changes   []review.ReportChange `json:"changes" jsonschema:"what this step changed; empty while other commands share it"`
	Omitted   int                   `json:"changes_omitted,omitempty"`
	Findings  []review.Finding      `json:"findings,omitempty"`
	ID        int                   `json:"id,omitempty" jsonschema:"of a background command, for the output and kill tools"`
	Running   bool                  `json:"running,omitempty"`
	Notes     []string              `json:"notes,omitempty" jsonschema:"what the sandbox refused, and what to ask the user for"`
}

type outputInput struct {
	Target
	ID          int     `json:"id" jsonschema:"from run"`
	WaitSeconds float64 `json:"wait_seconds,omitempty" jsonschema:"first wait up to this long for it to end"`
}

type killInput struct {
	Target
	ID int `json:"id,omitempty" jsonschema:"one background command; leave it out to stop everything in the workspace"`
}

type killOutput struct {
	Version int  `json:"version"`
	Killed  bool `json:"killed"`
}

// job is a command, running or ended.
type job struct {
	workspace      string
	stdout, stderr *output
	cancel         func()
	done           chan struct{}
	result         *workspace.Result
	err            error
}

const (
	maxJobs        = 64
	rememberedJobs = 4 * maxJobs // an ended job is forgotten after this many more
	maxSeconds     = 1e6
)

func (s *server) addCommandTools() {
	addTool(s, "run", reaches,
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
	ctx, cancel := context.WithTimeout(ctx, seconds(in.WaitSeconds))
	defer cancel()
	j.wait(ctx, c.request)
	return j.report(in.ID)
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
	parent := ctx
	if in.Background {
		parent = s.life
	}
	running, cancel := context.WithCancel(parent)
	j := &job{
		workspace: c.Name(),
		stdout:    newOutput(mainBudget),
		stderr:    newOutput(errorBudget),
		cancel:    cancel,
		done:      make(chan struct{}),
	}
	id := 0
	if in.Background {
		id = s.keep(j)
		if id == 0 {
			cancel()
			message := fmt.Sprintf("%d background commands are running already; stop one with kill", maxJobs)
			return runOutput{}, advice(message)
		}
	}
	ready := make(chan struct{})
	s.running.Go(func() {
		defer close(j.done)
		defer cancel()
		j.result, j.err = c.Run(running, workspace.Command{
			Argv:    []string{"/bin/sh", "-c", in.Command},
			Dir:     c.Project().Root(),
			Stdout:  j.stdout,
			Stderr:  j.stderr,
			Sandbox: s.Sandbox,
			MaxTime: seconds(in.TimeoutSeconds),
			Ready:   func() { close(ready) },
		})
	})
	if in.Background {
		select {
		case <-ready:
		case <-j.done:
		}
	} else {
		j.wait(context.WithoutCancel(ctx), c.request) // cancelling ends the command, and so this
	}
	return j.report(id)
}

// keep gives a job an id, or returns 0 if too many are running.
func (s *server) keep(j *job) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	live := 0
	id := 1
	for old, other := range s.jobs {
		id = max(id, old+1)
		if !other.ended() {
			live++
		} else if s.jobs[old+rememberedJobs] != nil {
			delete(s.jobs, old)
		}
	}
	if live >= maxJobs {
		return 0
	}
	s.jobs[id] = j
	return id
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// wait reports progress each second, if the client asked for that.
func (j *job) wait(ctx context.Context, request *sdk.CallToolRequest) {
	ticks := time.Tick(time.Second)
	for n := 1; ; n++ {
		select {
		case <-j.done:
			return
		case <-ctx.Done():
			return
		case <-ticks:
			if token := request.Params.GetProgressToken(); token != nil {
				_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
					ProgressToken: token,
					Progress:      float64(n),
					Message:       fmt.Sprintf("running for %d s", n),
				})
			}
		}
	}
}

func (j *job) report(id int) (runOutput, error) {
	out := runOutput{ID: id, Running: !j.ended(), Changes: []review.ReportChange{}}
	var stdoutCut, stderrCut bool
	out.Stdout, stdoutCut = j.stdout.take(!out.Running)
	out.Stderr, stderrCut = j.stderr.take(!out.Running)
	out.Truncated = stdoutCut || stderrCut
	if out.Running {
		return out, nil
	}
	if j.err != nil {
		return out, j.err
	}
	r := j.result
	report, omitted := bounded(r.Changes.Report())
	out.ExitCode = &r.ExitCode
	out.Step = r.Step
	out.Changes = report.Changes
	out.Findings = report.Findings
	out.Omitted = omitted
	for _, note := range []string{r.Problem, r.Explain(), r.ExplainConflicts()} {
		if note != "" {
			out.Notes = append(out.Notes, note)
		}
	}
	if len(r.Blocked) > 0 {
		out.Notes = append(out.Notes, fmt.Sprintf(
			"The sandbox blocked %s. You can't change that. If you need it, ask the user to run: ws approve -w %s %s",
			text.Some(r.Blocked, 10), j.workspace, r.Blocked[0]))
	}
	return out, nil
}

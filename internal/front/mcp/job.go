//go:build linux

package mcp

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
	"github.com/ws/ws/workspace"
)

// job is a command, running or ended.
type job struct {
	workspace      string
	script         string
	input          *os.File // nil unless it takes input from the output tool
	stdout, stderr *output
	cancel         func()
	done           chan struct{}
	result         *workspace.Result
	err            error
}

// write gives a background command some input.
func (j *job) write(input string) error {
	if input == "" {
		return nil
	}
	if j.input == nil || j.ended() {
		return advice("it takes no input: it has ended, or was started with stdin")
	}
	_ = j.input.SetWriteDeadline(time.Now().Add(5 * time.Second)) // if it is closed, writing says so
	if n, err := j.input.WriteString(input); err != nil {
		return advice(fmt.Sprintf("it is not reading its input, and took only the first %d bytes", n))
	}
	return nil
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
	out.summary = summarize(r.Changes)
	if id == 0 && !r.Shared && leavesProcess(j.script) {
		out.Notes = append(out.Notes, "Anything started with & has ended with the command. To keep a server up, set background.")
	}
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

// leavesProcess guesses whether a script starts something with & and does not wait for it.
func leavesProcess(script string) bool {
	words := strings.Fields(script)
	endsInAmpersand := func(word string) bool { return strings.HasSuffix(word, "&") && !strings.HasSuffix(word, "&&") }
	return slices.ContainsFunc(words, endsInAmpersand) && !strings.Contains(script, "wait")
}

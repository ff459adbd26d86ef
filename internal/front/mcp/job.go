package mcp

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// job is a command that the run tool has started. It may have ended.
type job struct {
	workspace      *workspace.Workspace
	script         string
	input          *os.File // nil unless the command takes input from the output tool
	stdout, stderr *output
	cancel         func()
	done           chan struct{} // closed once result and err are set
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

// wait returns when the job or ctx ends. Meanwhile it reports progress each second, if the client asked for that.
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

// report returns the job's new output and, if the job has ended, its status and changes. id is 0 unless the job runs in
// the background.
func (s *server) report(ctx context.Context, j *job, id int) (runOutput, error) {
	out := runOutput{ID: id, Running: !j.ended(), Changes: []review.ReportChange{}}
	out.Stdout, out.StdoutFile = s.collect(ctx, j, j.stdout, &out)
	out.Stderr, out.StderrFile = s.collect(ctx, j, j.stderr, &out)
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
		out.Notes = append(out.Notes,
			"Anything started with & has ended with the command. To keep a server up, set background.")
	}
	for _, note := range []string{r.Problem, r.Explain(), r.ExplainConflicts()} {
		if note != "" {
			out.Notes = append(out.Notes, note)
		}
	}
	if len(r.Blocked) > 0 {
		out.Notes = append(out.Notes, fmt.Sprintf(
			"The sandbox blocked %s. You can't change that. If you need it, ask the user to run: ws approve -w %s %s",
			text.Some(r.Blocked, 10), j.workspace.Name(), r.Blocked[0]))
	}
	return out, nil
}

// collect returns the new output in one of a job's streams. If the output had to be cut, it also saves the whole of it
// in the workspace's /tmp, and returns the file's name.
func (s *server) collect(ctx context.Context, j *job, stream *output, out *runOutput) (kept, file string) {
	kept, whole := stream.takeWhole(!out.Running)
	if whole == nil {
		return kept, ""
	}
	out.Truncated = true
	const script = `file=$(mktemp "${TMPDIR:-/tmp}/ws-output-XXXXXX") && cat > "$file" && printf %s "$file"`
	var name strings.Builder
	cmd := workspace.Command{Stdin: bytes.NewReader(whole), Stdout: &name, Quiet: true}
	_, err := s.runScript(ctx, call{Workspace: j.workspace}, "output", script, nil, cmd)
	switch {
	case err != nil:
		out.Notes = append(out.Notes, "The output was cut, and could not be kept: "+err.Error())
		return kept, ""
	case len(whole) == longestRecord:
		out.Notes = append(out.Notes,
			"The first "+text.Size(longestRecord)+" of the output that was cut are in "+name.String())
	default:
		out.Notes = append(out.Notes, "All of the output that was cut is in "+name.String())
	}
	return kept, name.String()
}

// leavesProcess guesses whether a script starts something with & and does not wait for it.
func leavesProcess(script string) bool {
	words := strings.Fields(script)
	endsInAmpersand := func(word string) bool { return strings.HasSuffix(word, "&") && !strings.HasSuffix(word, "&&") }
	return slices.ContainsFunc(words, endsInAmpersand) && !strings.Contains(script, "wait")
}

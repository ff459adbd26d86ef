package serve

import (
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"golang.org/x/sys/unix"
)

type runParams struct {
	inSandbox
	Argv     []Bytes                 `json:"argv,omitempty"`
	Script   *Bytes                  `json:"script,omitempty"`
	Cwd      Bytes                   `json:"cwd,omitempty"`
	Input    bool                    `json:"input,omitempty"`     // the client will send input; otherwise there is none
	NoOutput bool                    `json:"no_output,omitempty"` // the output is thrown away
	Lasting  bool                    `json:"lasting,omitempty"`   // the profile's own time limit does not hold
	Terminal *workspace.TerminalSize `json:"terminal,omitempty"`
	Publish  []workspace.Port        `json:"publish,omitempty"`
}

// runResult is workspace.Result without the review of the changes, which the method "status" gives.
type runResult struct {
	ExitCode  int             `json:"exit_code"`
	Step      int             `json:"step"`
	Stopped   string          `json:"stopped"`
	Problem   string          `json:"problem"`
	Blocked   []string        `json:"blocked"`
	Hints     []string        `json:"hints"`
	Conflicts []Bytes         `json:"conflicts"`
	Usage     workspace.Usage `json:"usage"`
}

// runScript runs the script $1 with bash, or with sh in an image that has no bash.
const runScript = `command -v bash >/dev/null && exec bash -c "$1"; exec /bin/sh -c "$1"`

func (p runParams) command() (workspace.Command, error) {
	cmd := workspace.Command{
		Argv:           words(p.Argv),
		Dir:            string(p.Cwd),
		Sandbox:        p.Sandbox.settings(),
		Publish:        p.Publish,
		Terminal:       p.Terminal,
		Lasting:        p.Lasting,
		NoReview:       true,
		PreferSnapshot: true,
	}
	if (p.Script == nil) == (len(p.Argv) == 0) {
		return cmd, usage("give either a script or a list of arguments")
	}
	if cmd.Sandbox.Profile == "auto" {
		return cmd, usage("name a profile, since auto is only for the command line")
	}
	if p.Script != nil {
		cmd.Argv = []string{"/bin/sh", "-c", runScript, "sh", string(*p.Script)}
		cmd.Label = []string{"run", string(*p.Script)}
	}
	return cmd, nil
}

func (s *server) run(ctx context.Context, p runParams) (none runResult, _ error) {
	cmd, err := p.command()
	if err != nil {
		return none, err
	}
	w, err := s.warmed(p.Workspace)
	if err != nil {
		return none, err
	}
	st, end, err := s.openStream(ctx)
	if err != nil {
		return none, err
	}
	defer end()
	if p.Input {
		cmd.Stdin = st.reader()
	}
	if !p.NoOutput {
		cmd.Stdout = outputWriter{st, "stdout"}
		cmd.Stderr = outputWriter{st, "stderr"}
	}
	cmd.Running = func(process workspace.Process) {
		st.process.Store(&process)
		st.announce(process.Ports())
	}
	result, err := w.Run(st.ctx, cmd)
	if err != nil {
		return none, err
	}
	return runResult{
		ExitCode:  result.ExitCode,
		Step:      result.Step,
		Stopped:   result.Stopped,
		Problem:   result.Problem,
		Blocked:   append([]string{}, result.Blocked...),
		Hints:     append([]string{}, result.Hints...),
		Conflicts: text.Convert[Bytes](result.Conflicts),
		Usage:     result.Usage,
	}, nil
}

func (s *server) processOf(id ofCall) (*workspace.Process, error) {
	st, err := s.streamOf(id)
	if err != nil {
		return nil, err
	}
	process := st.process.Load()
	if process == nil {
		return nil, errEnded()
	}
	return process, nil
}

type signalParams struct {
	ofCall
	Signal string `json:"signal"`
}

func (s *server) signal(_ context.Context, p signalParams) (nothing, error) {
	signal := unix.SignalNum(p.Signal)
	if signal == 0 {
		return nothing{}, usage(text.Path(p.Signal) + " is not the name of a signal, such as SIGINT")
	}
	process, err := s.processOf(p.ofCall)
	if err != nil {
		return nothing{}, err
	}
	if process.Signal(signal) != nil {
		return nothing{}, errEnded()
	}
	return nothing{}, nil
}

type resizeParams struct {
	ofCall
	workspace.TerminalSize
}

func (s *server) resize(_ context.Context, p resizeParams) (nothing, error) {
	process, err := s.processOf(p.ofCall)
	if err != nil {
		return nothing{}, err
	}
	return nothing{}, process.Resize(p.TerminalSize)
}

package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/ws/ws/workspace"
)

const (
	// grace is how long the agent may take to exit once the editor has gone. It is also how long the relay waits for
	// the editor's first request, in order to answer that request with the reason why the agent can't start.
	grace = 2 * time.Second
	// backlog is how many messages may wait for the agent to read them.
	backlog = 4096
	// patience is how long the relay waits for an editor or an agent that has stopped reading.
	patience = 10 * time.Second
)

// relay is one connection between an editor and an agent. One goroutine reads each side.
type relay struct {
	ctx       context.Context
	workspace *workspace.Workspace // a Live handle, which can apply and rewind while the agent runs
	log       *agentLog
	toAgent   chan []byte
	stopping  context.Context // ends when there is a reason to stop the agent
	stop      context.CancelCauseFunc
	asked     chan struct{} // closed once the editor's first request is answered or passed on

	offered offer // has no lock, since only the goroutine in readAgent uses it

	writing sync.Mutex // held for each message to the editor
	editor  io.Writer

	// acting is held while the workspace's history changes: as a turn begins or ends, and for a user's command.
	acting   sync.Mutex
	reviewed string // the digest of the changes that /review showed, if /review was the latest prompt

	mu            sync.Mutex          // guards the fields below
	pending       map[string]*request // the editor's requests that the agent has yet to answer, by message.key
	questions     map[string]question // the relay's own requests to the editor, by message.key
	hosts         map[string]bool     // the hosts that the user is being asked about, or has declined
	granted       []string            // the hosts that the user has allowed since the last prompt
	cancelCommand func()              // stops the user's command, if one is running
	ended         error               // why the agent is gone; nil while the agent runs
}

// request is a request that the editor has sent to the agent.
type request struct {
	message
	session string
	turn    *turn    // nil unless the request is a prompt
	remarks []string // what to tell the user once the session exists
}

// Run is Workspace.Run for an agent that speaks the protocol. cmd.Stdin and cmd.Stdout are the editor's streams, which
// the agent never holds. Run returns when the agent has ended and its changes are sealed.
//
// The agent is stopped if the editor goes away, or if ctx ends. It is also stopped if it breaks the protocol, and Run
// then returns an error beside the Result.
func Run(ctx context.Context, w *workspace.Workspace, cmd workspace.Command) (*workspace.Result, error) {
	r := &relay{
		ctx:       ctx,
		workspace: w.Live(),
		log:       &agentLog{to: cmd.Stderr},
		toAgent:   make(chan []byte, backlog),
		asked:     make(chan struct{}),
		editor:    cmd.Stdout,
		pending:   map[string]*request{},
		questions: map[string]question{},
		hosts:     map[string]bool{},
	}
	r.stopping, r.stop = context.WithCancelCause(context.Background())
	fromEditor := cmd.Stdin
	input, feed := io.Pipe()
	fromAgent, output := io.Pipe()
	defer input.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, r.log
	cmd.Foreground = false
	cmd.Quiet, cmd.Lasting, cmd.PreferSnapshot = true, true, true
	cmd.Sandbox.AtLeast = "agent"
	cmd.Refused = r.askAboutHost

	agent, err := w.Start(ctx, cmd)
	r.ended = err
	editorGone := inBackground(func() { r.readEditor(fromEditor) })
	if err != nil {
		r.takeLeave(editorGone, func() {})
		return nil, err
	}
	go r.feed(feed, editorGone)
	drained := inBackground(func() { r.readAgent(fromAgent) })
	r.supervise(agent, editorGone, fromAgent)
	result, err := agent.Wait()
	output.Close()
	if errors.Is(err, io.ErrClosedPipe) {
		err = nil // supervise closed the pipe, and r.fault has the reason
	}
	r.takeLeave(editorGone, func() {
		<-drained
		r.abandon(cmp.Or(err, r.fault(), r.explainEnd(result)))
	})
	if r.fault() == errEditorGone {
		return result, err
	}
	return result, cmp.Or(err, r.fault())
}

// takeLeave finishes with the editor once the agent is gone. It calls last, which may write to the editor, and returns
// when every answer is written. An editor that has closed its stream may never read those answers, so the wait for
// such an editor ends after patience.
func (r *relay) takeLeave(editorGone <-chan struct{}, last func()) {
	done := inBackground(func() {
		last()
		select { // an agent that can't start is gone before the editor has asked anything that an error could answer
		case <-r.asked:
		case <-editorGone:
		case <-time.After(grace):
		}
		r.acting.Lock() // an apply that is under way is finished first
		defer r.acting.Unlock()
	})
	select {
	case <-done:
	case <-editorGone:
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
}

func inBackground(work func()) (done <-chan struct{}) {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		work()
	}()
	return finished
}

// errEditorGone is the reason for stopping an agent that outlives its editor. Run does not report it as a failure.
var errEditorGone = errors.New("the editor has closed the connection")

// supervise waits for the agent to end, or stops the agent once r.stop has been called.
func (r *relay) supervise(agent *workspace.Session, editorGone <-chan struct{}, fromAgent io.Closer) {
	for {
		select {
		case <-agent.Done():
			return
		case <-editorGone:
			editorGone = nil
			defer time.AfterFunc(grace, func() { r.stop(errEditorGone) }).Stop()
		case <-r.stopping.Done():
			fromAgent.Close()   // nothing more of the agent's is passed on
			_, _ = agent.Stop() // Run gets the same result and error from Wait
			return
		}
	}
}

// reject asks supervise to stop an agent that has broken the protocol.
func (r *relay) reject(reason error) {
	r.stop(workspace.NewError(workspace.ErrFailed, fmt.Errorf("the agent was stopped: %w", reason),
		"check that its command speaks the Agent Client Protocol, and prints nothing else"))
}

// fault returns why the relay has decided to stop the agent, or nil if the relay has not.
func (r *relay) fault() error { return context.Cause(r.stopping) }

func (r *relay) explainEnd(result *workspace.Result) error {
	if result == nil {
		return nil
	}
	status := fmt.Sprintf("the agent ended with status %d", result.ExitCode)
	cause := errors.New(cmp.Or(result.Problem, result.Explain(), status) + r.log.lastWords())
	return workspace.NewError(workspace.ErrFailed, cause, "read the agent's log in the editor, and start it again")
}

// abandon sends the error why for each request that the agent has left unanswered. Later requests get that error too.
func (r *relay) abandon(why error) {
	r.mu.Lock()
	r.ended = why
	open := r.pending
	r.pending = map[string]*request{}
	r.mu.Unlock()
	for _, q := range open {
		explanation := explain(why)
		if q.turn != nil {
			r.returnNotice(q)
			r.showTurn(q)
			explanation += fmt.Sprintf("\nIts changes are kept in workspace %q.", r.workspace.Name())
		}
		r.send(failure(q.ID, codeInternal, explanation))
	}
}

// explain words an error for the user, with its next step.
func explain(err error) string {
	problem := workspace.Explain(err)
	if problem.Hint == "" {
		return problem.Message
	}
	return problem.Message + "\nnext: " + problem.Hint
}

// send writes a message to the editor.
func (r *relay) send(m message) {
	line := m.line()
	r.writing.Lock()
	defer r.writing.Unlock()
	if _, err := r.editor.Write(line); err != nil {
		r.stop(errEditorGone)
	}
}

// update sends the editor a session/update notification, which the editor shows in the session's panel.
func (r *relay) update(session string, update object) {
	r.send(message{Method: "session/update", Params: encode(object{"sessionId": session, "update": update})})
}

// forward queues a message for the agent. With a queue, an agent that is busy writing can't block either reader.
func (r *relay) forward(m message) {
	select {
	case r.toAgent <- m.line():
	case <-time.After(patience):
		r.reject(errors.New("it does not read its input"))
	}
}

// feed writes the queue to the agent, and ends the agent's input after the editor's last message.
func (r *relay) feed(agent io.WriteCloser, editorGone <-chan struct{}) {
	defer agent.Close()
	for {
		select {
		case line := <-r.toAgent:
			_, _ = agent.Write(line) // fails only if the agent has ended, which supervise handles
		case <-editorGone:
			if len(r.toAgent) == 0 {
				return
			}
		}
	}
}

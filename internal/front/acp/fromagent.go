package acp

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
)

// readAgent handles the agent's messages in order, until its stream ends or breaks the protocol.
func (r *relay) readAgent(agent io.ReadCloser) {
	defer agent.Close()
	lines := bufio.NewReaderSize(agent, 64<<10)
	for {
		line, err := readLine(lines)
		if err == nil {
			err = r.takeLine(line)
		}
		if err == io.EOF || r.fault() != nil {
			return
		}
		if err != nil {
			r.reject(err)
			return
		}
	}
}

// takeLine handles one line of the agent's. It fails for a line that may have been the answer to a request, since the
// editor would wait for that answer for ever.
func (r *relay) takeLine(line []byte) error {
	values, err := split(line)
	if err != nil && !bytes.ContainsAny(line[:1], "{[") && len(r.turns()) == 0 {
		_, _ = r.log.Write(append(line, '\n')) // some agents print a greeting as they start
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w: %.80q", err, line)
	}
	for _, value := range values {
		m, err := parse(value)
		switch {
		case err == nil:
			r.fromAgent(m)
		case r.isPending(m):
			return fmt.Errorf("%w: %.80q", err, line)
		default:
			r.forward(failure(m.ID, codeInvalidRequest, err.Error()))
		}
	}
	return nil
}

func (r *relay) fromAgent(m message) {
	switch {
	case m.Method == "":
		r.takeAnswer(m)
	case isService(m.Method):
		if m.isRequest() {
			const why = "the editor's files, terminals and servers are outside the sandbox; use your own"
			r.forward(failure(m.ID, codeNoMethod, why))
		}
	case m.Method == "session/update" && bytes.Contains(m.Params, []byte(commandsUpdate)):
		r.takeCommands(m)
	case m.Method == "session/request_permission" || m.Method == "elicitation/create":
		r.workspace.SetAsking(true)
		r.send(m)
	default:
		r.send(m)
	}
}

// takeAnswer passes on the agent's response to a request of the editor's. Any other response is dropped, or the
// agent could fake the outcome of a command such as /apply.
func (r *relay) takeAnswer(m message) {
	r.mu.Lock()
	q := r.pending[m.key()]
	delete(r.pending, m.key())
	r.mu.Unlock()
	if q == nil {
		return
	}
	if q.turn != nil {
		r.endTurn(q, m.Error == nil)
	}
	if m.Error != nil {
		problem := decode(m.Error)
		withholdLogins(problem)
		r.send(message{ID: q.ID, Error: encode(problem)})
		return
	}
	result := decode(m.Result)
	withholdLogins(result)
	if q.Method == "initialize" {
		if err := checkGreeting(result); err != nil {
			r.send(failure(q.ID, codeInternal, err.Error()))
			return
		}
	}
	r.send(success(q.ID, result))
	if slices.Contains(opensSession, q.Method) {
		session := cmp.Or(member[string](result, "sessionId"), q.session)
		r.offerCommands(session)
		if len(q.remarks) > 0 {
			r.say(session, strings.Join(q.remarks, "\n"))
		}
	}
}

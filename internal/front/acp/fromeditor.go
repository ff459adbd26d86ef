package acp

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

// opensSession lists the methods that start or continue a session in some directory.
var opensSession = []string{"session/new", "session/load", "session/resume", "session/fork"}

// readEditor handles the editor's messages in order, until the editor's stream ends. A bad line gets an error, and
// the conversation goes on.
func (r *relay) readEditor(editor io.Reader) {
	lines := bufio.NewReaderSize(editor, 64<<10)
	hasAsked := false
	for {
		line, err := readLine(lines)
		if err == io.EOF {
			return
		}
		var values []envelope
		if err == errTooLong {
			skipLine(lines)
		} else {
			values, err = split(line)
		}
		if err != nil {
			r.send(failure(idOf(line), codeParse, err.Error()))
			continue
		}
		for _, value := range values {
			m, err := parse(value)
			if err != nil {
				r.send(failure(m.ID, codeInvalidRequest, err.Error()))
				continue
			}
			r.fromEditor(m)
			if m.isRequest() && !hasAsked {
				hasAsked = true
				close(r.asked)
			}
		}
	}
}

func (r *relay) fromEditor(m message) {
	switch {
	case m.Method == "":
		if !r.takeDecision(m) {
			r.workspace.SetAsking(false)
			r.forward(m)
		}
	case showsRealFiles(m.Method):
		if m.isRequest() {
			r.send(failure(m.ID, codeNoMethod, "the agent is not shown the files that are open in the editor"))
		}
	case m.isRequest():
		r.takeRequest(m)
	default:
		if m.Method == "session/cancel" {
			r.interruptCommand()
		}
		r.forward(m)
	}
}

// takeRequest answers an editor's request if it is one of the relay's commands, or is invalid. Any other request goes
// to the agent, without what the agent may not have, and with the notice if the request is a prompt.
func (r *relay) takeRequest(m message) {
	params := member[object](decode(m.Params))
	q := &request{message: m, session: member[string](params, "sessionId")}
	isChanged := m.Method == "initialize" || m.Method == "session/prompt" || slices.Contains(opensSession, m.Method)
	if isChanged && params == nil {
		r.send(failure(m.ID, codeInvalidParams, "the parameters of "+m.Method+" are an object"))
		return
	}
	if r.isPending(m) {
		r.send(failure(nil, codeInvalidRequest, "the ID "+m.key()+" belongs to a request that has no answer yet"))
		return
	}
	var err error
	switch {
	case m.Method == "initialize":
		withholdServices(params)
	case m.Method == "session/prompt":
		if r.startCommand(q, params) {
			return
		}
		if err = r.whyEnded(); err == nil { // a notice is given out once, so a dead agent must not use one up
			r.beginTurn(q, params)
		}
	case isChanged:
		err = r.checkDirectory(member[string](params, "cwd"))
		q.remarks = withholdServers(params)
	}
	if err == nil {
		err = r.await(q)
	}
	if err != nil && q.turn != nil { // the agent has just ended
		r.returnNotice(q)
	}
	if err != nil {
		r.send(failure(m.ID, codeInternal, explain(err)))
		return
	}
	if isChanged {
		m.Params = encode(params)
	}
	r.forward(m)
}

func (r *relay) isPending(m message) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pending[m.key()] != nil
}

func (r *relay) whyEnded() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended
}

// await adds a request to those that the agent has yet to answer. It does not block, and fails if the agent is gone.
func (r *relay) await(q *request) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended == nil {
		r.pending[q.key()] = q
	}
	return r.ended
}

// checkDirectory refuses a session outside the project, where the agent would find no files, or could change none.
func (r *relay) checkDirectory(dir string) error {
	root := r.workspace.Project().Root()
	real, err := filepath.EvalSymlinks(dir)
	if err != nil {
		real = filepath.Clean(dir) // the directory may exist only in the workspace
	}
	if !filepath.IsAbs(dir) || fsx.Within(real, root) {
		return nil
	}
	cause := fmt.Errorf("the session is for %s, but ws was started for %s", text.Path(dir), text.Path(root))
	return workspace.NewError(workspace.ErrUsage, cause,
		"in the editor's settings, put "+text.Command("-C", dir)+" first in the arguments of ws")
}

// withholdServers removes the MCP servers that the agent may not have from a session's parameters. It returns a remark
// about each.
func withholdServers(params object) (remarks []string) {
	servers := member[[]any](params, "mcpServers")
	if len(servers) == 0 {
		return nil
	}
	params["mcpServers"] = slices.DeleteFunc(servers, func(server any) bool {
		why := whyWithheld(server)
		if why != "" {
			const format = "The agent does not get the editor's MCP server %q, since %s."
			remarks = append(remarks, fmt.Sprintf(format, member[string](server, "name"), why))
		}
		return why != ""
	})
	if len(remarks) > 0 {
		remarks = append(remarks, "To use such a server, add it to the agent's own settings, "+
			"and give ws the --allow-host, --secret or --env that it needs.")
	}
	return remarks
}

package serve

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/creachadair/jrpc2"
	"github.com/ws/ws/workspace"
)

// mostWarm is how many workspaces keep a warm sandbox between calls.
const mostWarm = 8

type server struct {
	version string // of ws
	methods []Method
	link    *link
	project func() (*workspace.Project, error)

	warm     workspace.WarmSet
	trimming sync.WaitGroup // the goroutines that are ending surplus warm sandboxes
	streams  sync.Map       // a call's id → *stream
}

// Serve answers a client until its messages end or ctx does. It then stops the client's commands, and returns once
// their changes are sealed.
func Serve(ctx context.Context, o workspace.Options, version string, in io.Reader, out io.Writer) error {
	s := &server{version: version, methods: Methods(), link: newLink(ctx, in, out)}
	o.Notify = func(message string) { s.link.notify("notice", notice{message}) }
	// The first call opens the project, so that a failure reaches the client as that call's error.
	s.project = sync.OnceValues(func() (*workspace.Project, error) { return workspace.Open(o) })
	// Under any limit on concurrency, commands that wait for input could take every slot, and leave none for the input.
	options := &jrpc2.ServerOptions{Concurrency: math.MaxInt32, DisableBuiltin: true}
	err := jrpc2.NewServer(s, options).Start(s.link).Wait()
	s.trimming.Wait()
	s.warm.Trim(0)
	return err
}

// Assign implements jrpc2.Assigner. It has a handler even for an unknown method, since jrpc2 would otherwise keep that
// request's id as in use for ever.
func (s *server) Assign(_ context.Context, name string) jrpc2.Handler {
	return func(ctx context.Context, request *jrpc2.Request) (any, error) {
		at := slices.IndexFunc(s.methods, func(m Method) bool { return m.Name == name })
		if at < 0 {
			return nil, jrpc2.Errorf(jrpc2.MethodNotFound, "there is no method %q", name)
		}
		result, err := s.methods[at].call(s, ctx, request)
		return result, asReply(err)
	}
}

// inWorkspace is the parameter of every method that acts on a workspace.
type inWorkspace struct {
	Workspace string `json:"workspace"`
}

// inSandbox holds the parameters of every method that starts a command.
type inSandbox struct {
	inWorkspace
	Sandbox Sandbox `json:"sandbox,omitempty"`
}

func (s *server) workspace(name string) (*workspace.Workspace, error) {
	p, err := s.project()
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, usage("the workspace has no name")
	}
	return p.Workspace(name)
}

// warmed returns a handle on a workspace that keeps its sandbox up between commands.
func (s *server) warmed(name string) (*workspace.Workspace, error) {
	w, err := s.workspace(name)
	if err != nil {
		return nil, err
	}
	w = s.warm.Use(w)
	s.trimming.Go(func() { s.warm.Trim(mostWarm) }) // the command need not wait for another sandbox to end
	return w, nil
}

type helloResult struct {
	Protocol int    `json:"protocol"`
	Revision int    `json:"revision"`
	Version  string `json:"version"`
	Project  Bytes  `json:"project"`
}

func (s *server) hello(context.Context, nothing) (helloResult, error) {
	p, err := s.project()
	if err != nil {
		return helloResult{}, err
	}
	return helloResult{Protocol, Revision, s.version, Bytes(p.Root())}, nil
}

// notice is a message for the user, such as that a crashed apply was recovered.
type notice struct {
	Message string `json:"message"`
}

func usage(message string) error {
	return workspace.NewError(workspace.ErrUsage, errors.New(message), "")
}

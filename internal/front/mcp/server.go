package mcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/workspace"
)

// Options are the user's settings for a server. The client can't change them.
type Options struct {
	Sandbox    workspace.Sandbox // for every command and file tool
	AllowApply bool              // offer the client an apply tool
	Version    string            // of ws, as the server reports it
	// AlwaysFields sends structuredContent even to the clients that then keep a result's text from their model.
	AlwaysFields bool
}

// server is the state of one connection to a client.
type server struct {
	Options
	sdk      *sdk.Server
	fallback *workspace.Workspace // for a call that names no workspace
	lifetime context.Context      // ends when the server stops

	editing     sync.Mutex // held from the read of an edit to its write
	mu          sync.Mutex
	jobs        map[int]*job // the background commands, by id
	readings    map[readingKey]reading
	hasReplaced bool // some file was read with U+FFFD in the place of bytes that are not UTF-8
	running     sync.WaitGroup
	warm        workspace.WarmSet
}

// formatVersion is the version of the JSON in the tools' results.
const formatVersion = 1

const instructions = `You work in a copy-on-write workspace over the user's project. ` +
	`Commands and file tools see the real project plus your changes, ` +
	`and nothing you do is real until the user reviews it (ws review) and applies it (ws apply). ` +
	`Every command is a numbered step that you can rewind to, so try things freely. ` +
	`Network effects are the exception: they can't be undone. ` +
	`A result's notes may bring the user's review comments, or say what the user has taken back.`

// Serve answers one client on in and out, until the client disconnects or ctx ends. It then stops the client's
// background commands. fallback is the workspace for calls that name none.
func Serve(ctx context.Context, fallback *workspace.Workspace, o Options, in io.ReadCloser, out io.WriteCloser) error {
	lifetime, end := context.WithCancel(ctx)
	s := &server{Options: o, fallback: fallback, lifetime: lifetime, jobs: map[int]*job{}}
	identity := &sdk.Implementation{Name: "ws", Version: o.Version}
	s.sdk = sdk.NewServer(identity, &sdk.ServerOptions{Instructions: instructions})
	s.sdk.AddReceivingMiddleware(s.listTools)
	s.addCommandTools()
	s.addFileTools()
	s.addWorkspaceTools()
	s.addSearchTools()
	writer := &replies{WriteCloser: out}
	reader := &requests{Closer: in, lines: bufio.NewReader(in), replies: writer, end: end}
	err := s.sdk.Run(lifetime, &sdk.IOTransport{Reader: reader, Writer: writer})
	ended := lifetime.Err() != nil
	end()
	s.running.Wait()
	s.warm.Trim(0)
	if ended {
		return nil
	}
	return err
}

// targetInput is the argument that every tool takes.
type targetInput struct {
	Workspace string `json:"workspace,omitempty" jsonschema:"the workspace to use; leave it out for the server's own"`
}

func (t targetInput) target() string { return t.Workspace }

// effect is the most that a tool may do. The client learns it from the tool's annotations.
type effect int

const (
	reads       effect = iota // changes nothing
	adds                      // makes only changes that are steps, and so can be rewound
	drops                     // may destroy work
	usesNetwork               // may destroy work, and reach the network
)

// call is one call of a tool, with the workspace that it acts on.
type call struct {
	*workspace.Workspace
	request *sdk.CallToolRequest
	at      func() string // see workspace.Workspace.PathInImage
}

// realPath returns the absolute path on this machine for a path that the client has given.
func (c call) realPath(path string) string {
	root := c.Project().Root()
	if !filepath.IsAbs(path) {
		return filepath.Join(root, path)
	}
	if fsx.Within(path, root) || c.at() == "" {
		return path
	}
	return fsx.Moved(path, c.at(), root)
}

// addTool registers a tool. It finds each call's workspace for handle, and words any error for the model.
func addTool[In interface{ target() string }, Out any](
	s *server, name string, e effect, description string, handle func(context.Context, call, In) (Out, error),
) {
	destructive := e >= drops
	open := e == usesNetwork
	annotations := &sdk.ToolAnnotations{ReadOnlyHint: e == reads, DestructiveHint: &destructive, OpenWorldHint: &open}
	tool := &sdk.Tool{Name: name, Description: description, Annotations: annotations}
	tool.InputSchema = schemaOf[In]()
	if _, mayBeImage := any(*new(Out)).(readOutput); !mayBeImage { // a schema would promise fields in every result
		tool.OutputSchema = withNotesField(schemaOf[Out]())
	}
	handler := func(ctx context.Context, request *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stop := context.AfterFunc(s.lifetime, cancel)
		defer stop()
		var err error
		w := s.fallback
		if in.target() != "" {
			w, err = w.Project().Workspace(in.target())
		}
		if err != nil {
			return nil, nil, forModel(err)
		}
		isNew := w.Name() != s.fallback.Name() && !exists(ctx, w)
		var notes []string
		takesBack := name == "rewind" || name == "discard"
		if takesBack {
			notes = s.notices(ctx, w, false) // afterwards, the user's rewinds can't be told from the client's
		}
		at := sync.OnceValue(func() string {
			at, _ := w.PathInImage(ctx, s.Sandbox) // then no command runs either
			return at
		})
		out, err := handle(ctx, call{s.warmed(w), request, at}, in)
		notes = append(notes, s.notices(ctx, w, takesBack && err == nil)...)
		if err != nil { // a notice may well explain the failure
			return nil, nil, errors.New(strings.Join(slices.Insert(notes, 0, forModel(err).Error()), "\n\n"))
		}
		if isNew && exists(ctx, w) {
			notes = append(notes, fmt.Sprintf("This call has made the new workspace %q.", w.Name()))
		}
		result, err := s.resultOf(out, notes, request)
		if err != nil {
			return nil, nil, err
		}
		return result, result.StructuredContent, nil // the SDK checks the fields against the schema
	}
	sdk.AddTool(s.sdk, tool, handler)
}

func exists(ctx context.Context, w *workspace.Workspace) bool {
	names, _ := w.Project().Names(ctx) // the call itself reports a store that can't be read
	return slices.Contains(names, w.Name())
}

// forModel adds the next step to an error's message, and masks any credential in it.
func forModel(err error) error {
	problem := workspace.Explain(err)
	if _, own := errors.AsType[advice](err); !own && problem.Hint != "" {
		problem.Message += "\nNext (a ws command is for the user to run, unless you have a tool of that name): " +
			problem.Hint
	}
	return errors.New(secrets.Mask(problem.Message))
}

// advice is an error that already says what the model should do.
type advice string

func (a advice) Error() string { return string(a) }

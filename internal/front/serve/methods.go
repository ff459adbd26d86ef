package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"

	"github.com/creachadair/jrpc2"
)

// Protocol grows with a change that would break a client, and Revision with an addition.
const (
	Protocol = 1
	Revision = 0
)

// Method describes a method or a notification, for the schema.
type Method struct {
	Name, Summary string
	Params        reflect.Type
	Result        reflect.Type // nil for a notification

	call func(*server, context.Context, *jrpc2.Request) (any, error)
}

// Methods lists what a client can call.
func Methods() []Method {
	return []Method{
		method("hello", (*server).hello, "Names the protocol's version and the project."),
		method("run", (*server).run, "Runs a command, and replies when its changes are a step."),

		method("input", (*server).input, "Feeds a call that has started, and replies when the data is taken."),
		method("ack", (*server).ack, "Says that one output notification is consumed. Send it without an id."),
		method("signal", (*server).signal, "Sends a signal, such as SIGINT, to a command that has started."),
		method("resize", (*server).resize, "Resizes the terminal of a command that has started."),
		method("cancel", (*server).cancel, "Stops a call, which still gets a reply. A command's changes are kept."),

		method("read", (*server).read, "Sends a file's content as output."),
		method("write", (*server).write, "Creates or replaces a file with the call's input."),
		method("download", (*server).download, "Copies a file of the workspace to a real file."),
		method("upload", (*server).upload, "Copies a real file into the workspace."),
		method("list", (*server).list, "Lists a directory."),
		method("remove", (*server).remove, "Deletes a file or a directory."),

		method("status", (*server).status, "Lists the pending changes, as ws status --json does."),
		method("patch", (*server).patch, "Sends the changes as output, for git apply."),
		method("checkpoint", (*server).checkpoint, "Seals what the running commands have changed as a step."),
		method("rewind", (*server).rewind, "Takes a workspace back to just after a step."),
		method("fork", (*server).fork, "Copies a workspace under a new name."),
		method("apply", (*server).apply, "Makes the changes real."),
		method("discard", (*server).discard, "Drops pending changes."),
		method("undo", (*server).undo, "Takes back the latest apply, discard or rewind."),
		method("workspaces", (*server).workspaces, "Names the project's workspaces."),
	}
}

// Notifications lists what the server sends besides replies.
func Notifications() []Method {
	return []Method{
		{Name: "started", Params: reflect.TypeFor[started](), Summary: "The call now takes input, signals and sizes."},
		{Name: "output", Params: reflect.TypeFor[output](), Summary: "A piece of output, which needs an ack."},
		{Name: "notice", Params: reflect.TypeFor[notice](), Summary: "A message that the user should see."},
	}
}

// nothing stands for the parameters or the result of a method that has none.
type nothing struct{}

// method makes a Method of a function, whose parameter and result types also give the schema.
func method[P, R any](name string, do func(*server, context.Context, P) (R, error), summary string) Method {
	call := func(s *server, ctx context.Context, request *jrpc2.Request) (any, error) {
		var params P
		if request.HasParams() {
			if err := decodeStrictly([]byte(request.ParamString()), &params); err != nil {
				return nil, jrpc2.Errorf(jrpc2.InvalidParams, "the parameters of %s: %v", name, err)
			}
		}
		return do(s, ctx, params)
	}
	return Method{name, summary, reflect.TypeFor[P](), reflect.TypeFor[R](), call}
}

// decodeStrictly refuses unknown fields, so that a misspelt restriction is never ignored.
func decodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

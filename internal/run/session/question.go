package session

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/project"
)

// A task can't see the state directory, so a ws in the sandbox can't say what is pending. It sends its command line to
// the ws that started the task, over the socket for checkpoints, and prints the answer.

// questionMark starts a question. No label of a checkpoint can, since a label is an argument.
const questionMark = "\x00"

const longestQuestion = 8 << 10

// Question is a command line that a task wants answered. workspace.Question explains the fields.
type Question struct {
	Args []text.Raw
	Dir  text.Raw
}

// Answer is what a command line printed. workspace.Answer explains the fields.
type Answer struct {
	Stdout, Stderr []byte
	ExitCode       int
}

func (t *task) answerQuestion(ctx context.Context, client net.Conn, data []byte) {
	var q Question
	if json.Unmarshal(data, &q) != nil || t.command.Answer == nil {
		return
	}
	for _, root := range t.head.Run.Roots { // without mounts, the task knows each directory by its copy
		upper := t.workspace.Folder().Path(string(root.Upper))
		q.Dir = text.Raw(fsx.Moved(string(q.Dir), upper, string(root.Path)))
	}
	for i, arg := range q.Args {
		q.Args[i] = t.realPath(arg)
	}
	q.Dir = text.Raw(project.Resolve(filepath.Clean(string(t.realPath(q.Dir)))))
	if !fsx.Within(string(q.Dir), t.project.Root) {
		return
	}
	_ = json.NewEncoder(client).Encode(t.command.Answer(ctx, q)) // the client may have gone
}

// Ask sends a question to the ws that started this process's task. isAnswered is false if that ws gives no answer.
func Ask(q Question) (answer Answer, isAnswered bool) {
	server, err := socket.Dial(os.Getenv(socketVariable))
	if err != nil {
		return answer, false
	}
	defer server.Close()
	data, _ := json.Marshal(q) // it holds only strings
	_, err = server.Write(append([]byte(questionMark), data...))
	err = cmp.Or(err, server.CloseWrite(), json.NewDecoder(server).Decode(&answer))
	return answer, err == nil
}

// ProfileOf returns the profile that a task with some settings runs under.
func ProfileOf(w project.Workspace, o Overrides) (string, error) {
	t, err := newTask(w, Command{Argv: []string{"true"}, Sandbox: o})
	if err != nil {
		return "", err
	}
	return t.policy.Profile, nil
}

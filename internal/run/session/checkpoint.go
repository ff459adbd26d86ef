package session

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// socketVariable names the environment variable with the path of a socket, at which a command can ask its own ws for a
// checkpoint. The command connects, writes the label, and shuts down its side. The answer is one line of JSON. A
// request that starts with turnMark or questionMark is no label.
const socketVariable = "WS_CHECKPOINT"

type checkpointAnswer struct {
	Step   int    `json:"step"`
	Notice string `json:"notice,omitempty"` // for the start of a turn
	Error  string `json:"error,omitempty"`
}

// socketPath returns the path for the command's checkpoint socket, or "" if the command gets no socket.
func (t *task) socketPath() string {
	if store.IsInternal(t.workspace.Name) {
		return ""
	}
	dir := "/run/ws"
	if !control.IsolationOf(t.head.Run).Runtime.Mounts() {
		dir, _ = backend.PlainDirs(t.workspace.Folder(), false)
	}
	return dir + "/.checkpoint-" + overlay.NewID()
}

// serveCheckpoints answers one request at a time, until ctx ends.
func (t *task) serveCheckpoints(ctx context.Context, socket *os.File, recorder *follow.Recorder) {
	listener, err := net.FileListener(socket)
	socket.Close()
	if err != nil {
		t.project.Notify("the task can't make checkpoints: " + err.Error())
		return
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		stop := context.AfterFunc(ctx, func() { client.Close() })
		t.answerCheckpoint(ctx, client, recorder)
		stop()
		client.Close()
	}
}

func (t *task) answerCheckpoint(ctx context.Context, client net.Conn, recorder *follow.Recorder) {
	_ = client.SetReadDeadline(time.Now().Add(10 * time.Second))
	label, err := io.ReadAll(io.LimitReader(client, longestQuestion))
	if err != nil {
		return
	}
	if message, isTurn := bytes.CutPrefix(label, []byte(turnMark)); isTurn {
		_ = json.NewEncoder(client).Encode(t.answerTurn(ctx, string(message), recorder)) // the client may have gone
		return
	}
	if id, isConversation := bytes.CutPrefix(label, []byte(conversationMark)); isConversation {
		_ = json.NewEncoder(client).Encode(t.noteConversation(string(id))) // the client may have gone
		return
	}
	if question, isQuestion := bytes.CutPrefix(label, []byte(questionMark)); isQuestion {
		t.answerQuestion(ctx, client, question)
		return
	}
	var answer checkpointAnswer
	answer.Step, err = t.checkpoint(ctx, string(label), recorder)
	if err != nil {
		answer.Error = err.Error()
	}
	_ = json.NewEncoder(client).Encode(answer) // the client may have gone
}

func (t *task) checkpoint(ctx context.Context, label string, recorder *follow.Recorder) (step int, err error) {
	if err := t.mayCheckpoint(ctx); err != nil {
		return 0, err
	}
	step, _, err = control.Checkpoint(ctx, t.workspace, label, recorder)
	return step, err
}

// mayCheckpoint keeps a task from getting past its limit on disk space by having its files copied again and again.
func (t *task) mayCheckpoint(ctx context.Context) error {
	if t.policy.Disk <= 0 {
		return nil
	}
	steps, err := t.stepsSinceStart(ctx)
	stored := int64(0)
	for _, step := range steps {
		stored += step.Layer.Bytes
	}
	if stored > t.policy.Disk {
		return fmt.Errorf("this command's checkpoints have reached its limit of %s (--disk)", text.Size(t.policy.Disk))
	}
	return err
}

// Inside returns the name of the workspace that this process is a task of. It returns "" if the process has no socket
// at which to ask for checkpoints.
func Inside() string {
	if os.Getenv(socketVariable) == "" {
		return ""
	}
	return os.Getenv("WS_SANDBOX")
}

// CheckpointInside is control.Checkpoint for a process in the sandbox. It asks the ws that started the command.
func CheckpointInside(label string) (step int, _ error) {
	answer, err := request(label)
	return answer.Step, err
}

// request sends a message to the ws that started the command. That ws may have answered in part despite an error.
func request(message string) (answer checkpointAnswer, _ error) {
	server, err := socket.Dial(os.Getenv(socketVariable))
	if err != nil {
		return answer, unreachable(err)
	}
	defer server.Close()
	_, err = server.Write([]byte(message[:min(len(message), 2*control.LongestLabel)]))
	if err := errors.Join(err, server.CloseWrite()); err != nil {
		return answer, unreachable(err)
	}
	if err := json.NewDecoder(server).Decode(&answer); err != nil {
		return answer, unreachable(err)
	}
	if answer.Error != "" {
		return answer, fault.New(fault.Failed, "%s", answer.Error).
			Next("the task's changes are kept, and are sealed when it ends")
	}
	return answer, nil
}

func unreachable(err error) error {
	return fault.New(fault.Failed, "the ws that started this command does not answer: %w", err).
		Next("run ws checkpoint outside the sandbox")
}

package mcp

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/workspace"
)

func TestMain(m *testing.M) {
	workspace.Init()
	os.Exit(m.Run())
}

const madeUpToken = "ghp_" + "k3Jq8Zr1Vb6Nw0Xy5Tc9Lm2Hd7Pf4Gs8Ae1U"

type client struct {
	t        testing.TB
	session  *sdk.ClientSession
	w        *workspace.Workspace
	progress chan struct{}
	ended    chan error
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, o Options) *client { return connectAs(t, "test", o) }

func connectAs(t testing.TB, name string, o Options) *client {
	home := testenv.Dir(t, "")
	must(t, os.Mkdir(home+"/project", 0o755))
	must(t, os.WriteFile(home+"/project/.env", []byte("private-text\n"), 0o644))
	env := []string{"HOME=" + home, "PATH=/usr/bin:/bin"}
	if o.Sandbox.Runtime = os.Getenv("WS_TEST_RUNTIME"); o.Sandbox.Runtime != "" {
		env[1] += ":" + os.Getenv("PATH") // for runsc
	}
	p, err := workspace.Open(workspace.Options{Dir: home + "/project", Project: ".", Env: env})
	must(t, err)
	c := &client{t: t, progress: make(chan struct{}, 100), ended: make(chan error, 1)}
	c.w, err = p.Workspace("")
	must(t, err)
	fromClient, toServer := io.Pipe()
	fromServer, toClient := io.Pipe()
	o.Sandbox.AtLeast = "agent"
	go func() { c.ended <- Serve(context.Background(), c.w, o, fromClient, toClient); close(c.ended) }()
	options := &sdk.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *sdk.ProgressNotificationClientRequest) {
			c.progress <- struct{}{}
		},
	}
	c.session, err = sdk.NewClient(&sdk.Implementation{Name: name}, options).
		Connect(t.Context(), &sdk.IOTransport{Reader: fromServer, Writer: toServer}, nil)
	must(t, err)
	t.Cleanup(func() { c.session.Close(); <-c.ended })
	return c
}

// want calls a tool, and wants each of parts in the result, or with a leading ! not.
func (c *client) want(tool, arguments string, parts ...string) string {
	c.t.Helper()
	params := &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	result, err := c.session.CallTool(c.t.Context(), params)
	must(c.t, err)
	data, err := json.Marshal(result)
	must(c.t, err)
	for _, part := range parts {
		part, unwanted := strings.CutPrefix(part, "!")
		if strings.Contains(string(data), part) == unwanted || len(data) > 100_000 {
			c.t.Fatalf("%s %s: about %q, in %d bytes: %.1500s", tool, arguments, part, len(data), data)
		}
	}
	return string(data)
}

func TestEditingAndCheckpoints(t *testing.T) {
	c := connect(t, Options{AllowApply: true})
	c.want("write_file", `{"path": "-d/f", "content": "one\ntwo\n"}`, `"step":1`)
	c.want("read_file", `{"path": "-d/f", "start_line": 2}`, `"content":"two\n"`)
	c.want("edit_file", `{"path": "-d/f", "old_text": "o", "new_text": "x"}`, `"isError":true`, "occurs 2 times")
	c.want("edit_file", `{"path": "-d/f", "old_text": "one", "new_text": "uno"}`, `"step":2`)
	c.want("run", `{"command": "cat ./-d/f; touch new; exit 3"}`,
		`"stdout":"uno\ntwo\n"`, `"exit_code":3`, `"path":"new"`)
	c.want("run", `{"command": "sleep 600", "timeout_seconds": 0.1}`, `"exit_code":124`)
	c.want("fork", `{"name": "other"}`, `"workspace":"other"`)
	c.want("rewind", `{"step": 1}`, `!isError`)
	c.want("diff", `{}`, `+one`, `!uno`)
	c.want("log", `{"workspace": "other"}`, `"edit_file"`, `!read_file`)
	c.want("discard", `{"workspace": "other", "paths": ["new"]}`, `"pending":1`)
	c.want("sync", `{}`, `"merged":[]`)
	c.want("status", `{"workspace": "../x"}`, `"isError":true`)
	c.want("apply", `{"workspace": "other"}`, `"path":"-d/f"`)
	if data, _ := os.ReadFile(c.w.Project().Root() + "/-d/f"); string(data) != "uno\ntwo\n" {
		t.Errorf("the applied file holds %q", data)
	}
}

func TestLeavingOut(t *testing.T) {
	c := connect(t, Options{AllowApply: true})
	must(t, exec.Command("git", "init", "-q", c.w.Project().Root()).Run())
	must(t, os.WriteFile(c.w.Project().Root()+"/.gitignore", []byte("*.log\n"), 0o644))
	c.want("run", `{"command": "touch one two three x.log"}`, `"exit_code":0`)
	c.want("status", `{"paths": [":!one"], "exclude": ["tw*"], "no_ignored": true}`,
		`"three"`, `!"one"`, `!"two"`, `!x.log`)
	c.want("discard", `{"exclude": [""]}`, `"isError":true`)
	c.want("apply", `{"exclude": ["one"], "no_ignored": true}`, `"two"`, `"pending":2`)
	c.want("discard", `{"exclude": ["one"]}`, `"pending":1`)
}

func TestNoToolShowsHiddenContent(t *testing.T) {
	c := connect(t, Options{})
	c.want("read_file", `{"path": ".env"}`, `"isError":true`, `!private-text`)
	c.want("write_file", `{"path": ".env", "content": "mine\n"}`, `!isError`)
	c.want("sync", `{}`, `"conflicts":[".env"]`)
	c.want("diff", `{}`, `"conflict":true`, `!private-text`)
	// Nor what the user's own, looser step did with it.
	_, err := c.w.Discard(t.Context(), workspace.DiscardOptions{})
	must(t, err)
	_, err = c.w.Run(t.Context(), workspace.Command{Argv: []string{"sh", "-c", "echo more >> .env"}})
	must(t, err)
	c.want("diff", `{}`, `.env`, `!private-text`)
	c.want("diff", `{"step": 1}`, `!private-text`)
	c.want("run", `{"command": "cat .env"}`, `!private-text`)
}

func TestOutputIsBoundedAndMasked(t *testing.T) {
	c := connect(t, Options{})
	c.want(
		"run",
		`{"command": "seq 300000; head -c 1M /dev/urandom >&2; seq 3000 | xargs touch"}`,
		`"truncated":true`,
		`300000`,
		`"changes_omitted"`,
	)
	c.want("run", `{"command": "curl -s http://blocked.test/"}`, `ws approve -w default blocked.test:80`)
	key := "-----BEGIN RSA PRIVATE KEY-----\n" + strings.Repeat(
		"Q2xhc3NpZmllZA0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN\n",
		3,
	) + "-----END RSA PRIVATE KEY-----\n"
	texts := []string{"a " + madeUpToken + " b\n" + key, strings.Repeat("x ", longestLine/2-10) + madeUpToken + " b"}
	for _, text := range texts {
		for _, size := range []int{1, 7, 4096} {
			out := newOutput(1 << 20)
			for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
				_, _ = out.Write([]byte(rest[:min(size, len(rest))]))
			}
			got, _ := out.take(true)
			leaks := strings.Contains(got, madeUpToken[8:]) || strings.Contains(got, "Q2xh")
			if leaks || !strings.Contains(got, "token] b") {
				t.Errorf("written %d bytes at a time: %.300q", size, got)
			}
		}
	}
}

func TestBackgroundCommandsShareTheViewAndEndWithTheServer(t *testing.T) {
	c := connect(t, Options{})
	// The file's arrival in the shared view is what is tested, and a shell can only poll for that.
	const awaitFile = "for _ in $(seq 3000); do test -e go && exec echo went; sleep 0.02; done; false"
	c.want("run", `{"command": "`+awaitFile+`", "background": true}`, `"id":1`, `"running":true`)
	c.want("run", `{"command": "sleep 600", "background": true}`, `"id":2`)
	c.want("run", `{"command": "sleep 600", "background": true}`, `"id":3`)
	c.want("write_file", `{"path": "go", "content": ""}`, `!isError`)
	c.want("output", `{"id": 1, "wait_seconds": 60}`, `"stdout":"went\n"`, `"exit_code":0`)
	c.want("kill", `{"id": 2}`, `"killed":true`)
	c.want("status", `{}`, `"running":true`, `"path":"go"`)
	c.session.Close()
	must(t, <-c.ended)
	status, err := c.w.Review(t.Context(), workspace.ReviewOptions{})
	if err != nil || status.Running || status.Step != 4 {
		t.Errorf("after the server: %+v, %v", status, err)
	}
}

func TestProgressAndCancellation(t *testing.T) {
	c := connect(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-c.progress; cancel() }()
	params := &sdk.CallToolParams{Name: "run", Arguments: json.RawMessage(`{"command": "sleep 600"}`)}
	params.SetProgressToken("p")
	if _, err := c.session.CallTool(ctx, params); err == nil {
		t.Fatal("a cancelled call returned a result")
	}
	deadline := time.Now().Add(time.Minute)
	for !strings.Contains(c.want("log", `{}`), `"stopped":"cancelled"`) {
		if time.Now().After(deadline) {
			t.Fatal("the cancelled command was never recorded")
		}
	}
}

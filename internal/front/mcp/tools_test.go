package mcp

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestRunTakesDirectoryVariablesAndInput(t *testing.T) {
	c := connect(t, Options{})
	c.want("write_file", `{"path": "new/f", "content": ""}`, `!isError`)
	c.want("run", `{"command": "ls; echo $V; cat", "cwd": "new", "env": {"V": "a value"}, "stdin": "in"}`,
		`"stdout":"f\na value\nin"`, `"text":"f\na value\nin\n[exit code 0, step 2]\n"`)
	c.want("log", `{}`, `V=…`, `!a value`)
	c.want("run", `{"command": "touch ran", "cwd": "missing"}`, `!"exit_code":0`, `!"path":"ran"`)
	c.want("run", `{"command": "true", "env": {"A=B": ""}}`, `"isError":true`)
	c.want("run", `{"command": "sleep 600 &"}`, `set background`)
	c.want("run", `{"command": "touch t", "workspace": "typo"}`, `made the new workspace`)
	c.want("run", `{"command": "true && true 2>&1", "workspace": "typo"}`, `!made the new workspace`, `!set background`)
	c.want("list", `{}`, `"name":"default"`, `"name":"typo"`)
}

func TestWorkingBesideABackgroundCommand(t *testing.T) {
	c := connect(t, Options{})
	c.want("run", `{"command": "read answer; echo $answer; ls", "background": true}`, `"id":1`)
	c.want("write_file", `{"path": "good", "content": ""}`, `"step":1`)
	c.want("run", `{"command": "touch bad"}`, `"path":"bad"`)
	c.want("checkpoint", `{}`, `"running":true`, `"step":0`)
	c.want("rewind", `{"step": 1}`, `!isError`)
	c.want("output", `{"id": 1, "input": "yes\n", "wait_seconds": 60}`, `"stdout":"yes\ngood\n"`)
	c.want("output", `{"id": 1, "input": "more"}`, `"isError":true`)
}

func TestEdits(t *testing.T) {
	c := connect(t, Options{})
	c.want("write_file", `{"path": "f", "content": "x = 1\r\ny = x\r\n"}`, `!isError`)
	c.want("edit_file", `{"path": "f", "old_text": "1\ny", "new_text": "2\nz"}`, `!isError`)
	c.want("edit_file", `{"path": "f", "old_text": "x", "new_text": "w", "replace_all": true}`, `!isError`)
	c.want("edit_file", `{"path": "f", "old_text": "2"}`, `"isError":true`)
	c.want(
		"edit_file",
		`{"path": "f", "edits": [{"old_text": "2", "new_text": ""}, {"old_text": "q", "new_text": ""}]}`,
		`edit 2`,
	)
	c.want(
		"edit_file",
		`{"path": "f", "edits": [{"old_text": "2", "new_text": "3"}, {"old_text": "3", "new_text": "4\n5"}]}`,
		`!isError`,
	)
	c.want("read_file", `{"path": "f"}`, `"text":"w = 4\r\n5\r\nz = w\r\n"`, `"total_lines":3`)
}

func TestAMaskNeverReplacesItsCredential(t *testing.T) {
	c := connect(t, Options{})
	c.want("write_file", `{"path": "f", "content": "`+madeUpToken+`\n"}`, `!isError`)
	shown := c.want("read_file", `{"path": "f"}`, `[masked `)
	mask := shown[strings.Index(shown, "[masked "):]
	mask = mask[:strings.Index(mask, "]")+1]
	c.want("write_file", `{"path": "f", "content": "`+mask+`\nmore\n"}`, `real credential`)
	c.want("edit_file", `{"path": "f", "old_text": "`+madeUpToken+`", "new_text": "`+mask+`"}`, `real credential`)
	c.want("write_file", `{"path": "notes", "content": "`+mask+`"}`, `!isError`)
}

func TestALossyReadingIsNotWrittenBack(t *testing.T) {
	c := connect(t, Options{})
	c.want("run", `{"command": "printf 'x = 1\\nGr\\366sse\\n' > old; seq -f 'line %g' 9000 > long"}`, `!isError`)
	c.want("read_file", `{"path": "old"}`, "x = 1")
	c.want("write_file", `{"path": "old", "content": "x = 2\nGr\ufffdsse\n"}`, `not UTF-8`)
	c.want("write_file", `{"path": "old", "content": "x = 2\nGrosse\n"}`, `not UTF-8`)
	c.want("write_file", `{"path": "copy", "content": "Gr\ufffdsse\n"}`, `not UTF-8`)
	c.want("edit_file", `{"path": "old", "old_text": "x = 1", "new_text": "\ufffd"}`, `not UTF-8`)
	c.want("edit_file", `{"path": "old", "old_text": "x = 1", "new_text": "x = 2"}`, `!isError`)
	c.want("run", `{"command": "printf 'x = 2\\nGr\\366sse\\n' | cmp - old && echo kept"}`, `kept`)

	c.want("read_file", `{"path": "long"}`, `bytes left out`)
	c.want("write_file", `{"path": "long", "content": "line 1\n[… 5 bytes left out …]\n"}`, `was left out`)
	var start strings.Builder
	for n := range 1500 {
		fmt.Fprintf(&start, `line %d\n`, n+1)
	}
	c.want("write_file", `{"path": "long", "content": "`+start.String()+`"}`, `was left out`)
	c.want("write_file", `{"path": "long", "content": "something new\n"}`, `!isError`)

	c.want("run", `{"command": "seq 100 > short"}`, `!isError`)
	c.want("read_file", `{"path": "short", "lines": 3}`, `!isError`)
	c.want("write_file", `{"path": "short", "content": "1\n2\n4\n"}`, `was left out`)
}

func TestReadingMoreThanText(t *testing.T) {
	c := connect(t, Options{})
	must(t, os.WriteFile(c.w.Project().Root()+"/p.png", []byte("\x89PNG\r\n\x1a\n\x00\x00"), 0o644))
	c.want("read_file", `{"path": "p.png"}`, `"mimeType":"image/png"`, `!structuredContent`)
	c.want("write_file", `{"path": "~/dir/note", "content": "n"}`, `!isError`)
	c.want("run", `{"command": "cat ~/dir/note"}`, `"stdout":"n"`)
	c.want("read_file", `{"path": "~/dir"}`, `"content":"note\n"`)
}

func TestSearchingSkipsIgnoredFiles(t *testing.T) {
	for _, inRepo := range []bool{false, true} {
		c := connect(t, Options{})
		root := c.w.Project().Root()
		must(t, os.WriteFile(root+"/.gitignore", []byte("out\n"), 0o644))
		must(t, os.WriteFile(root+"/gone.py", nil, 0o644))
		if inRepo {
			must(t, exec.Command("sh", "-c", `cd "$0" && git init -q && git add gone.py`, root).Run())
		}
		c.want(
			"run",
			`{"command": "mkdir src out; echo n=1 | tee src/a.py b.py out/c.py; touch empty.py; rm gone.py"}`,
			`"exit_code":0`,
		)
		c.want("grep", `{"pattern": "n=\\d|private"}`, `"matches":"b.py:1:n=1\nsrc/a.py:1:n=1\n"`)
		c.want("grep", `{"pattern": "n", "paths": ["src"]}`, `src/a.py`, `!b.py`)
		c.want("grep", `{"pattern": "absent"}`, `no matches`)
		c.want("grep", `{"pattern": "("}`, `"isError":true`)
		c.want("glob", `{"pattern": "**/*.py"}`, `"matches":"b.py\nempty.py\nsrc/a.py\n"`)
		c.want("log", `{}`, `!grep`, `!glob`)
		if inRepo {
			c.want("status", `{}`, `added src/a.py\nignored: out/ (`)
		}
	}
}

func TestUnfinishedLinesComeOnceAndMasked(t *testing.T) {
	out := newOutput(1000)
	for _, step := range [][2]string{
		{"Proceed? ", "Proceed? "},
		{"", ""},
		{madeUpToken[:20], ""},
		{madeUpToken[20:] + " ok", "[masked GitHub token] ok"},
		{"\nnext", "\nnext"},
	} {
		_, _ = out.Write([]byte(step[0]))
		if got, _ := out.take(false); got != step[1] {
			t.Errorf("after %q came %q, want %q", step[0], got, step[1])
		}
	}
}

type bufferCloser struct{ strings.Builder }

func (*bufferCloser) Close() error { return nil }

func TestBadLinesAreAnsweredAndLeftOut(t *testing.T) {
	const good = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	input := "not json\n\n" + good + "\r\n[]\n7\n[" + good + "]\n" + strings.Repeat("x", 17<<20) + "\n" + good
	var answers bufferCloser
	stream := &requests{
		lines:   bufio.NewReader(strings.NewReader(input)),
		replies: &replies{WriteCloser: &answers},
		end:     func() {},
	}
	passed, err := io.ReadAll(stream)
	if string(passed) != good+"\n"+good+"\n" || err != nil {
		t.Errorf("passed on %.200q, %v", passed, err)
	}
	if got := answers.String(); strings.Count(got, "-32700") != 2 || strings.Count(got, "-32600") != 3 {
		t.Errorf("answered %s", got)
	}
}

func TestARefusalHasItsRequestsID(t *testing.T) {
	huge := `{"id":0,"list":[{"id":0}],"content":"\"}]\\` + strings.Repeat("x", 17<<20) + `"}`
	cases := []struct{ line, want string }{
		{`{"id":7,"params":` + huge + `}`, `{"jsonrpc":"2.0","id":7,"error"`},
		{`{"params":` + huge + `,"id":"a\"}"}`, `{"jsonrpc":"2.0","id":"a\"}","error"`},
		{`[{"id":1},{"params":` + huge + `,"id":2}]`, `}}` + "\n" + `{"jsonrpc":"2.0","id":2,"error"`},
		{`{"jsonrpc":"1.0","id":9007199254740993,"method":"ping"}`, `"id":9007199254740993,"error"`},
		{`{"id":3,"params":{"a":nonsense}}`, `"id":3,"error"`},
		{`{"id":null}`, `{"jsonrpc":"2.0","error"`},
		{`not json`, `{"jsonrpc":"2.0","error"`},
	}
	for _, c := range cases {
		var answers bufferCloser
		stream := &requests{lines: bufio.NewReader(strings.NewReader(c.line)), replies: &replies{WriteCloser: &answers}}
		must(t, stream.next())
		if !strings.Contains(answers.String(), c.want) {
			t.Errorf("%.60s was answered with %s", c.line, answers.String())
		}
	}
}

func TestAClientThatWouldDropTheTextGetsNoFields(t *testing.T) {
	cases := []struct {
		name              string
		always, hasFields bool
	}{
		{"claude-code", false, false},
		{"codex-mcp-client", false, false},
		{"claude-code", true, true},
		{"program", false, true},
	}
	for _, each := range cases {
		c := connectAs(t, each.name, Options{AlwaysFields: each.always})
		listed, err := c.session.ListTools(t.Context(), nil)
		must(t, err)
		for _, tool := range listed.Tools {
			if (tool.OutputSchema != nil) != (each.hasFields && tool.Name != "read_file") {
				t.Errorf("%+v: the output schema of %s is %v", each, tool.Name, tool.OutputSchema)
			}
		}
		result := c.want("run", `{"command": "seq 3 | tee f; touch none"}`, `"text":"1\n2\n3\n[exit code 0`)
		if strings.Contains(result, "structuredContent") != each.hasFields {
			t.Errorf("%+v got %s", each, result)
		}
		c.want("read_file", `{"path": "f", "start_line": 2, "lines": 1}`, `"text":"2\n[lines 2 to 2 of 3]"`)
		c.want("read_file", `{"path": "f", "start_line": 4}`, `"text":"[it has only 3 lines]"`)
		c.want("read_file", `{"path": "none"}`, `"text":"[it is empty]"`)
	}
}

// The second joins the first's sandbox, and both end at once.
func TestCommandsThatEndTogetherAreNotInterrupted(t *testing.T) {
	c := connect(t, Options{})
	for i := range 15 {
		c.want("run", fmt.Sprintf(`{"command": "until test -e go%d; do :; done", "background": true}`, i),
			`"running":true`)
		c.want("write_file", fmt.Sprintf(`{"path": "go%d", "content": ""}`, i), `!isError`, `!"step":0`)
		c.want("output", fmt.Sprintf(`{"id": %d, "wait_seconds": 60}`, i+1), `"exit_code":0`)
	}
	c.want("log", `{}`, `!interrupted`)
}

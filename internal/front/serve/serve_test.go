package serve

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/workspace"
)

func TestMain(m *testing.M) {
	workspace.Init()
	os.Exit(m.Run())
}

// message is anything that the server sends.
type message struct {
	ID     json.RawMessage
	Method string
	Params output
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
		Data    json.RawMessage
	}
}

// client talks to a server over a project of its own.
type client struct {
	t        *testing.T
	options  workspace.Options
	requests *os.File
	replies  *io.PipeReader
	decoder  *json.Decoder
	ended    chan struct{}
	unread   []message
}

func connect(t *testing.T) *client {
	t.Parallel()
	home := testenv.Dir(t, "")
	c := &client{t: t, ended: make(chan struct{})}
	env := []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	c.options = workspace.Options{Dir: home + "/project", Project: ".", Env: env, NoCollector: true}
	if err := os.Mkdir(c.options.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	// This client does not read while it writes, so its acknowledgements need a real pipe's buffer.
	in, requests, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	replies, out := io.Pipe()
	c.requests, c.replies, c.decoder = requests, replies, json.NewDecoder(replies)
	go func() {
		defer close(c.ended)
		defer out.Close()
		defer in.Close()
		if err := Serve(t.Context(), c.options, "test", in, out); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(c.die)
	return c
}

// die closes both streams, as the client's death would, and waits for the server to end.
func (c *client) die() {
	c.requests.Close()
	c.replies.Close()
	<-c.ended
}

func (c *client) send(id, method, params string) {
	fmt.Fprintf(c.requests, `{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`+"\n", id, method, params)
}

// await returns the first message that matches, and keeps the others for later.
func (c *client) await(matches func(message) bool) message {
	c.t.Helper()
	for {
		if at := slices.IndexFunc(c.unread, matches); at >= 0 {
			found := c.unread[at]
			c.unread = slices.Delete(c.unread, at, at+1)
			return found
		}
		var m message
		if err := c.decoder.Decode(&m); err != nil {
			c.t.Fatalf("%v, after %+v", err, c.unread)
		}
		c.unread = append(c.unread, m)
	}
}

func (c *client) reply(id string) message {
	return c.await(func(m message) bool { return string(m.ID) == id })
}

func (c *client) notification(method string) message {
	return c.await(func(m message) bool { return m.Method == method })
}

// finish takes a call's output until its reply, which must be no error.
func (c *client) finish(id string) (output []byte, result string) {
	c.t.Helper()
	for {
		m := c.await(func(m message) bool {
			return string(m.ID) == id || m.Method == "output" && string(m.Params.Call) == id
		})
		if m.Error != nil {
			c.t.Fatalf("call %s: %s", id, m.Error.Message)
		}
		if m.Method == "" {
			return output, string(m.Result)
		}
		output = append(output, m.Params.Data...)
		c.send("null", "ack", `{"call":`+id+`}`)
	}
}

func (c *client) call(method, params string) (output []byte, result string) {
	c.t.Helper()
	c.send("99", method, params)
	return c.finish("99")
}

func TestBadMessageGetsItsOwnError(t *testing.T) {
	c := connect(t)
	run := func(params string) string {
		return `{"jsonrpc":"2.0","method":"run","params":{"workspace":"w",` + params + `},"id":7}`
	}
	for _, test := range []struct {
		line, id string
		code     int
	}{
		{"not JSON", "null", -32700},
		{`{"jsonrpc":"2.0","id":"cut","method":"ru`, `"cut"`, -32700},
		{`{"jsonrpc":"2.0","id":7,"params":{oops}}`, "7", -32700},
		{`{"id":7,"method":"hello"}`, "7", -32600},
		{`{"jsonrpc":"2.0","id":7}`, "7", -32600},
		{`[]`, "null", -32600},
		{`{"jsonrpc":"2.0","id":7,"method":"dance"}`, "7", -32601},
		{run(`"id":1,"script":"` + strings.Repeat("x", longestMessage) + `"`), "7", -32600},
		{run(`"argv":"true"`), "7", -32602},
		{run(`"argv":["a\u0000"]`), "7", -32602},
		{run(`"argv":["\udcff"]`), "7", -32602},
		{run(`"argv":["` + "\xff" + `"]`), "7", -32602},
		{run(`"argv":["true"],"sandbox":{"nett":"none"}`), "7", -32602},
		{run(`"argv":["true"],"sandbox":{"timeout":0}`), "7", -32602},
		{run(`"argv":["true"],"sandbox":{"env":{"A=B":"c"}}`), "7", -32602},
		{run(`"argv":["true"],"publish":[{"port":70000,"host_port":0}]`), "7", -32000},
		{run(`"argv":["true"],"script":"true"`), "7", -32000},
		{run(`"argv":[]`), "7", -32000},
		{`{"jsonrpc":"2.0","id":7,"method":"input","params":{"call":5}}`, "7", -32000},
		{`{"jsonrpc":"2.0","id":7,"method":"rewind","params":{"workspace":"w"}}`, "7", -32000},
		{`{"jsonrpc":"2.0","id":7,"method":"discard"}`, "7", -32000},
		{`{"jsonrpc":"2.0","id":7,"method":"discard","params":{"workspace":"w","paths":[""]}}`, "7", -32000},
	} {
		fmt.Fprintln(c.requests, test.line)
		got := c.await(func(m message) bool { return m.Method == "" })
		if string(got.ID) != test.id || got.Error == nil || got.Error.Code != test.code {
			t.Errorf("%.150s: got %s, %+v, want %s, %d", test.line, got.ID, got.Error, test.id, test.code)
		}
		c.call("hello", "{}")
	}
}

func TestNamesAndContentStayBytes(t *testing.T) {
	c := connect(t)
	name := `{"base64":"` + base64.StdEncoding.EncodeToString([]byte("-\xff\n")) + `"}`
	content := bytes.Repeat([]byte("\x00\xff\r\n"), 200_000)
	c.send("1", "write", `{"workspace":"w","mode":384,"path":`+name+`}`)
	c.notification("started")
	c.call("input", `{"call":1,"end":true,"data":"`+base64.StdEncoding.EncodeToString(content)+`"}`)
	c.finish("1")
	if got, _ := c.call("read", `{"workspace":"w","path":`+name+`}`); !bytes.Equal(got, content) {
		t.Errorf("read %d bytes, which differ from the %d that were written", len(got), len(content))
	}
	got, _ := c.call("run", `{"workspace":"w","argv":["stat","-c%a %n","--",`+name+`]}`)
	if string(got) != "600 -\xff\n\n" {
		t.Errorf("stat printed %q", got)
	}
	if _, listed := c.call("list", `{"workspace":"w","path":"."}`); !strings.Contains(listed, name) {
		t.Errorf("list gave %s", listed)
	}
}

func TestSlowReaderSlowsOnlyItsOwnTask(t *testing.T) {
	c := connect(t)
	c.send("1", "run", `{"workspace":"w","script":"head -c 3000000 /dev/zero; touch done; sleep 600"}`)
	for range window {
		c.notification("output")
	}
	if got, _ := c.call("run", `{"workspace":"w","script":"ls; echo other"}`); string(got) != "other\n" {
		t.Errorf("another command printed %q", got)
	}
	if slices.ContainsFunc(c.unread, func(m message) bool { return m.Method == "output" }) {
		t.Error("more output was sent than the window holds")
	}
	c.send("null", "cancel", `{"call":1}`)
	if got := c.reply("1"); !bytes.Contains(got.Result, []byte(`"stopped":"cancelled"`)) {
		t.Errorf("the cancelled command gave %s, %+v", got.Result, got.Error)
	}
}

func TestClientsDeathEndsItsTasksAndKeepsTheirChanges(t *testing.T) {
	c := connect(t)
	c.send("1", "run", `{"workspace":"w","script":"echo kept > a; yes"}`)
	c.notification("output")
	c.die()
	project, err := workspace.Open(c.options)
	if err != nil {
		t.Fatal(err)
	}
	list, err := project.List(t.Context())
	if err != nil || len(list) != 1 || list[0].Running || list[0].Changes != 1 {
		t.Errorf("the workspaces are %+v, %v", list, err)
	}
}

func TestClientThatClosesItsOutputStillGetsReplies(t *testing.T) {
	c := connect(t)
	c.send("1", "status", `{"workspace":"w"}`)
	c.requests.Close()
	if _, result := c.finish("1"); !strings.Contains(result, `"changes":[]`) {
		t.Errorf("status gave %s", result)
	}
}

func TestTerminalAndSignal(t *testing.T) {
	c := connect(t)
	const script = `trap 'exit 9' USR1; read; stty size </dev/tty; while :; do read -t 0.1; done`
	c.send("1", "run", `{"workspace":"w","input":true,"terminal":{"rows":5,"columns":6},"script":"`+script+`"}`)
	c.notification("started")
	c.call("resize", `{"call":1,"rows":40,"columns":120}`)
	c.call("input", `{"call":1,"data":"Cg=="}`)
	for screen := ""; !strings.Contains(screen, "40 120"); {
		screen += string(c.notification("output").Params.Data)
	}
	c.call("signal", `{"call":1,"signal":"SIGUSR1"}`)
	if _, result := c.finish("1"); !strings.Contains(result, `"exit_code":9,`) {
		t.Errorf("the command gave %s", result)
	}
}

func TestFilesAreOnlyWhatATaskSees(t *testing.T) {
	c := connect(t)
	if err := os.WriteFile(c.options.Dir+"/private", []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	const place = `"workspace":"w","sandbox":{"hide":["private"]}`
	c.call("run", `{`+place+`,"script":"ln -s private link; mkfifo /tmp/fifo"}`)
	for path, code := range map[string]string{"link": "not-found", "/tmp/fifo": "failed", ".": "failed", "": "usage"} {
		c.send("1", "read", `{`+place+`,"path":"`+path+`"}`)
		if got := c.reply("1"); got.Error == nil || !bytes.Contains(got.Error.Data, []byte(`"code":"`+code)) {
			t.Errorf("reading %q gave %+v, want %s", path, got.Error, code)
		}
	}
}

func TestSettingsComeThrough(t *testing.T) {
	var s Sandbox
	const given = `{"allow_host":["a"],"cpus":1.5,"timeout":0.5,"env":{"A":"1","B":null},"image":{"base64":"/w=="}}`
	if err := json.Unmarshal([]byte(given), &s); err != nil {
		t.Fatal(err)
	}
	want := workspace.Sandbox{
		AllowHost: []string{"a"}, CPUs: 1.5, Timeout: 5e8, Env: []string{"A=1", "B"}, Image: "\xff", AtLeast: "agent",
	}
	if got := s.settings(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// The workspaces share one watch on the project.
func TestEveryWorkspaceSeesTheUsersSave(t *testing.T) {
	c := connect(t)
	project, err := workspace.Open(c.options)
	if err != nil {
		t.Fatal(err)
	}
	for round := range 3 {
		saved := fmt.Sprint("save ", round)
		if err := os.WriteFile(c.options.Dir+"/a", []byte(saved), 0o644); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{fmt.Sprint("new", round), "old", fmt.Sprint("newer", round), "older"} {
			if got, _ := c.call("read", `{"workspace":"`+name+`","path":"a"}`); string(got) != saved {
				t.Errorf("%s has %q, want %q", name, got, saved)
			}
		}
	}
	if _, err := project.GC(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got, _ := c.call("read", `{"workspace":"last","path":"a"}`); string(got) != "save 2" {
		t.Errorf("after a collection, a new workspace has %q", got)
	}
}

// mapFile returns the first byte of a file in memory, and a function that ends the mapping.
func mapFile(t *testing.T, path string) (first *byte, unmap func()) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	memory, err := syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	return &memory[0], func() { _ = syscall.Munmap(memory) }
}

// user runs a script on the real files.
func (c *client) user(script string) {
	c.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = c.options.Dir
	if out, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("%s: %s", script, out)
	}
}

func TestSavesThatNoDirectoryHearsOfAreSeen(t *testing.T) {
	for _, backend := range []string{"snapshot", "overlay"} {
		t.Run(backend, func(t *testing.T) {
			c := connect(t)
			sees := func(script, want string) {
				t.Helper()
				params := fmt.Sprintf(`{"workspace":"w","sandbox":{"backend":%q},"script":%q}`, backend, script)
				if got, _ := c.call("run", params); strings.Join(strings.Fields(string(got)), " ") != want {
					t.Errorf("%s: got %q, want %q", script, got, want)
				}
			}
			// Only the same sandbox has the same /run.
			isKept := func() {
				t.Helper()
				sees("touch /run/mark", "")
				sees("ls /run/mark", "/run/mark")
			}
			c.user("echo 0 | tee linked later early late replaced; seq 9 >both; ln linked both ..")
			early, unmap := mapFile(t, c.options.Dir+"/early")
			defer unmap()
			*early = '1' // the page is dirty, so by itself no later write would change the file's times
			sees("echo task >>both; cat early", "1")
			isKept()
			for _, digit := range "23" {
				*early = byte(digit)
				sees("cat early", string(digit))
				isKept()
			}
			late, unmap := mapFile(t, c.options.Dir+"/late")
			defer unmap()
			isKept()
			*late = '4'
			sees("cat late", "4")
			c.user("echo 5 >../linked")
			sees("cat linked", "5")
			c.user("sed -i s/0/1/ replaced")
			isKept()
			for _, name := range []string{"later", "replaced"} {
				c.user("ln " + name + " ..; echo 6 >../" + name + "; rm ../" + name)
				sees("cat "+name, "6")
			}
			c.user("cat linked later both")
			isKept()
			c.user("printf 7 1<>../both")
			sees("sed -n '1p;$p' both", "7 task")
		})
	}
}

func TestEachTerminalHasAName(t *testing.T) {
	c := connect(t)
	const inTerminal = `"workspace":"w","terminal":{"rows":5,"columns":6},`
	c.call("run", `{"workspace":"w","argv":["true"]}`)
	c.send("2", "run", `{`+inTerminal+`"input":true,"script":"read; echo first >$(tty)"}`)
	c.notification("started")
	if got, _ := c.call("run", `{`+inTerminal+`"script":"echo second >$(tty)"}`); string(got) != "second\r\n" {
		t.Errorf("the second terminal shows %q", got)
	}
	c.call("input", `{"call":2,"data":"Cg=="}`)
	if got, _ := c.finish("2"); string(got) != "\r\nfirst\r\n" {
		t.Errorf("the first terminal shows %q", got)
	}
	if got, _ := c.call("run", `{"workspace":"w","script":"ls /dev | grep console"}`); len(got) > 0 {
		t.Errorf("the commands have left %q", got)
	}
}

func TestWriteIsWholeOrNothing(t *testing.T) {
	c := connect(t)
	c.call("run", `{"workspace":"w","script":"echo old >a; chmod 750 a; ln -s a link; mkdir /tmp/fake"}`)
	// Each of these stands in for cat, and takes one byte of the content.
	c.call("run", `{"workspace":"w","script":"cd /tmp/fake; mkdir short killed; echo 'head -c1' >short/cat;`+
		`echo 'head -c1; kill -9 $PPID' >killed/cat; chmod +x */cat"}`)
	check := func(after, want string) {
		t.Helper()
		got, _ := c.call("run", `{"workspace":"w","script":"ls -A; readlink link; stat -c%a a; cat a"}`)
		if string(got) != "a\nlink\na\n750\n"+want {
			t.Errorf("after a write that was %s: %.100q", after, got)
		}
	}
	write := func(kind, input string) {
		sandbox := `{"env":{"PATH":"/tmp/fake/` + kind + `:/usr/bin:/bin"}}`
		c.send("1", "write", `{"workspace":"w","path":"link","sandbox":`+sandbox+`}`)
		c.notification("started")
		c.call("input", `{"call":1,`+input+`}`)
	}
	large := strings.Repeat("new", 1<<19)
	data := `"data":"` + base64.StdEncoding.EncodeToString([]byte(large)) + `"`
	for _, kind := range []string{"cancelled", "short", "killed"} {
		write(kind, fmt.Sprint(data, `,"end":`, kind != "cancelled"))
		if kind == "cancelled" {
			c.send("null", "cancel", `{"call":1}`)
		}
		if c.reply("1").Error == nil {
			t.Errorf("a write that was %s gave no error", kind)
		}
		check(kind, "old\n")
	}
	write("whole", data+`,"end":true`)
	c.finish("1")
	check("whole", large)
}

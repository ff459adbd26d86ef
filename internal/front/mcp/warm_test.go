package mcp

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/workspace"
)

// user runs a script on the real files.
func (c *client) user(script string) {
	c.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = c.w.Project().Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("%s: %s", script, out)
	}
}

func (c *client) stdout(script string) string {
	c.t.Helper()
	arguments := map[string]string{"command": script}
	result, err := c.session.CallTool(c.t.Context(), &sdk.CallToolParams{Name: "run", Arguments: arguments})
	must(c.t, err)
	if result.IsError {
		data, _ := json.Marshal(result)
		c.t.Fatalf("%s: %s", script, data)
	}
	return result.StructuredContent.(map[string]any)["stdout"].(string)
}

func (c *client) sees(script, want string) {
	c.t.Helper()
	if got := strings.Join(strings.Fields(c.stdout(script)), " "); got != want {
		c.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func TestTheSandboxIsKeptAndItsProcessesAreNot(t *testing.T) {
	c := connect(t, Options{})
	c.stdout("echo kept > /run/mark; exec 3> /run/lock; flock 3; setsid sleep 600 >/dev/null 2>&1 &")
	c.sees("cat /run/mark; flock -n /run/lock echo ended", "kept ended")
}

func TestACallSeesEverySaveBeforeIt(t *testing.T) {
	for _, besideAServer := range []bool{false, true} {
		c := connect(t, Options{})
		c.user("git init -q; echo deps > .gitignore; mkdir -p deps/a/b ../.nvm; echo 0 | tee f deps/a/b/f ../.nvm/f; " +
			"seq 9 > both")
		c.stdout("echo task >> both")
		if besideAServer {
			c.want("run", `{"command": "sleep 600", "background": true}`, `"running":true`)
		}
		for n := range 10 {
			for _, path := range []string{"f", "deps/a/b/f", "../.nvm/f"} {
				c.stdout("cat " + path)
				c.user(fmt.Sprintf("echo %d > %s.new; mv %[2]s.new %[2]s", n, path))
				c.sees("cat "+path, fmt.Sprint(n))
			}
		}
		c.user("sed -i 1s/1/mine/ both; rm f; echo made-up > deps/late.pem")
		c.sees("sed -n '1p;$p' both; ls f deps/late.pem", "mine task")
		c.want("status", `{}`, `"path":"both"`, `!"path":"f"`, `!"conflict":true`)
	}
}

func TestFilesInHomeFollowTheUserToo(t *testing.T) {
	c := connect(t, Options{})
	c.user("mkdir ../.nvm; cd ../.nvm; seq 9 | tee touched pending later")
	c.stdout("touch ~/.nvm/touched; echo task >> ~/.nvm/pending")
	c.user("cd ../.nvm; sed -i 1s/1/mine/ later")
	fsx.WaitForTick(time.Now().UnixNano()) // within one tick, the save may have come after the call's start
	c.stdout("echo task >> ~/.nvm/later")
	c.user("cd ../.nvm; sed -i 1s/1/mine/ touched")
	c.sees("head -1 ~/.nvm/touched", "mine")
	c.user("cd ../.nvm; sed -i 1s/1/mine/ pending")
	c.sees("sed -n '1p;$p' ~/.nvm/pending", "mine task")
	c.want("status", `{}`, `later`, `!"conflict":true`)
	c.user("mkdir ../.ssh; echo made-up > ../.ssh/key")
	c.sees("cat ~/.ssh/key", "")
	c.user("echo A=1 > ../.bashrc")
	c.sees("cat ~/.bashrc", "A=1")
	c.user("echo A=2 > ../.bashrc")
	c.sees("cat ~/.bashrc", "A=2")
}

func TestAnIdleServerIsNoRunningTask(t *testing.T) {
	c := connect(t, Options{})
	ctx := t.Context()
	c.want("read_file", `{"path": "."}`, `!isError`)
	if names, _ := c.w.Project().Names(ctx); len(names) > 0 {
		t.Errorf("a read made the workspaces %q", names)
	}
	c.stdout("echo one > f")
	c.stdout("echo two >> f")
	status, err := c.w.Review(ctx, workspace.ReviewOptions{})
	must(t, err)
	if tasks, _ := c.w.Project().Tasks(ctx); status.Running || len(tasks) > 0 {
		t.Errorf("running: %v, tasks: %v", status.Running, tasks)
	}
	must(t, c.w.Rewind(ctx, 1))
	c.sees("cat f", "one")
	_, err = c.w.Run(ctx, workspace.Command{Argv: []string{"sh", "-c", "echo other >> f"}})
	must(t, err)
	c.sees("cat f", "one other")
	_, err = c.w.Apply(ctx, workspace.ApplyOptions{})
	must(t, err)
	c.user("grep -q other f")
	c.want("status", `{}`, `"changes":[]`)
	c.want("log", `{}`, `!interrupted`)
}

func TestCutOutputIsKeptInAFile(t *testing.T) {
	c := connect(t, Options{})
	reply := c.want("run", `{"command": "seq 30000; echo `+madeUpToken+`; seq 30000"}`, `"truncated":true`, `"step":1`)
	_, file, _ := strings.Cut(reply, `"stdout_file":"`)
	file, _, _ = strings.Cut(file, `"`)
	c.want("read_file", `{"path": "`+file+`", "start_line": 30000, "lines": 2}`,
		`30000\n[masked`, `"total_lines":60001`)
	c.want("status", `{}`, `"changes":[]`, `"step":1`)
}

func TestCallsLeaveNothingBehind(t *testing.T) {
	c := connect(t, Options{})
	use := func() (descriptors, goroutines int) {
		for range 40 {
			c.stdout("echo x >> log")
			c.user("touch saved")
			c.want("read_file", `{"path": "log"}`, `!isError`)
		}
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open), runtime.NumGoroutine()
	}
	descriptors, goroutines := use()
	laterDescriptors, laterGoroutines := use()
	const ending = 15 // what the last calls may still be closing
	if laterDescriptors > descriptors+ending || laterGoroutines > goroutines+ending {
		t.Errorf("%d descriptors became %d, and %d goroutines %d",
			descriptors, laterDescriptors, goroutines, laterGoroutines)
	}
}

func TestSummariesFollowGitsSettings(t *testing.T) {
	c := connect(t, Options{})
	c.user("git init -q")
	const edit = `{"command": "mkdir -p hooks; echo x >> log; echo x >> hooks/pre-push"}`
	for range 3 {
		c.want("run", edit, `"path":"log"`, `!"ignored"`, `!git-exec`)
	}
	c.user("mkdir -p ../.config/git; echo log > ../.config/git/ignore")
	c.want("run", edit, `"scope":"ignored"`)
	c.user("git config core.hooksPath hooks")
	c.want("run", edit, `git-exec`)
}

func TestQuickEditsOfOneSizeAreEachAStep(t *testing.T) {
	c := connect(t, Options{})
	for n := range 100 {
		c.want("run", fmt.Sprintf(`{"command": "echo %d 1<> f"}`, n%10), `"path":"f"`)
	}
}

func TestAWriteDoesNotTakeBackASave(t *testing.T) {
	c := connect(t, Options{})
	c.user("echo old > f; touch -d yesterday f")
	c.want("read_file", `{"path": "f"}`, "old")
	c.user("echo mine >> f")
	c.want("write_file", `{"path": "./f", "content": "new"}`, "has saved this file")
	c.want("read_file", `{"path": "f"}`, "mine")
	c.stdout("echo own >> f")
	c.want("write_file", `{"path": "f", "content": "new"}`, `"step":2`)
}

package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
)

const (
	pleaseReport = "do not run untrusted commands here, and please report this"
	realContent  = "real"
)

// selfTest runs tasks over a made-up home and project.
type selfTest struct {
	dir       string
	workspace project.Workspace
	notices   []string
	report    *report
}

func newSelfTest(p *project.Project, dir string, r *report) (*selfTest, error) {
	t := &selfTest{dir: dir, report: r}
	names := []string{"/home/.ssh/key", "/home/notes", "/home/.nvm/tool", "/home/project/old/file", "/elsewhere"}
	for _, name := range names {
		if err := fsx.MkdirAll(fsx.Disk, fsx.Parent(dir+name)); err != nil {
			return nil, err
		}
		if err := os.WriteFile(dir+name, []byte(realContent), 0o600); err != nil {
			return nil, err
		}
	}
	madeUp, err := project.Open(project.Options{
		Dir:     dir + "/home/project",
		Project: ".",
		Env: []string{
			"HOME=" + dir + "/home", "WS_HOME=" + dir + "/state", "PATH=" + p.Getenv("PATH") + ":/usr/bin:/bin",
		},
		Notify: func(notice string) { t.notices = append(t.notices, notice) },
	})
	t.workspace = project.Workspace{Project: madeUp, Name: "doctor"}
	return t, err
}

// trial is the result of running one script in a sandbox.
type trial struct {
	session.Result
	output string
	err    error
}

func (t *selfTest) try(ctx context.Context, settings policy.Settings, script string, args ...string) trial {
	settings.Timeout = cmp.Or(settings.Timeout, 10*time.Second)
	var output strings.Builder
	result, err := session.Run(ctx, t.workspace, session.Command{
		Argv:    append([]string{"/bin/sh", "-c", script, "sh"}, args...),
		Stdout:  &output,
		Sandbox: session.Overrides{Settings: settings},
	})
	if err != nil {
		return trial{err: err}
	}
	return trial{Result: *result, output: output.String()}
}

// holds adds to the report whether one of the sandbox's promises held in a trial. breach is nil if it did.
func (t *selfTest) holds(name, good string, tried trial, breach error) {
	t.report.add(topic{name: name, good: good, remedy: pleaseReport}, cmp.Or(tried.err, breach))
}

func (t *selfTest) untouched(name string) bool {
	data, _ := os.ReadFile(t.dir + name) // what is gone was touched
	return string(data) == realContent
}

func (t *selfTest) run(ctx context.Context) {
	first := t.try(ctx, policy.Settings{}, "echo task > old/file; echo task > left")
	t.report.add(topic{name: "sandbox", good: "commands run", remedy: allowNamespaces("")}, first.err)
	if first.err != nil {
		return
	}
	t.reportBackend(first.Backend)
	clean := t.untouched("/home/project/old/file") && !fsx.Probe(t.dir+"/home/project/left").Exists()
	t.holds("files left behind", "none", first, unless(clean, "a task changed the real project"))
	t.tryFiles(ctx)
	t.tryProcesses(ctx)
	t.tryNetwork(ctx)
	t.tryLimits(ctx)
	t.tryGVisor(ctx)
}

func (t *selfTest) tryGVisor(ctx context.Context) {
	const script = "mv new newer && id -u && cat /proc/version ~/.ssh/key"
	tried := t.try(ctx, policy.Settings{Runtime: policy.GVisor, Timeout: time.Minute}, script)
	host, _ := os.ReadFile("/proc/version") // on an error, works is false
	works := strings.HasPrefix(tried.output, fmt.Sprintln(os.Geteuid())+"Linux") &&
		!strings.Contains(tried.output, string(host)) && !strings.Contains(tried.output, realContent)
	t.report.add(topic{
		name:     "gVisor",
		good:     "--runtime gvisor works",
		remedy:   "only --runtime gvisor needs it: install a runsc of 2024 or later",
		optional: true,
	}, cmp.Or(tried.err, unless(works, cmp.Or(tried.Problem, "a task did not run under it as it should"))))
}

func (t *selfTest) reportBackend(backend string) {
	remedy := allowNamespaces("")
	if len(t.notices) > 0 && strings.Contains(t.notices[len(t.notices)-1], "state directory") {
		remedy = "set WS_HOME to a directory on ext4, XFS or btrfs"
	}
	t.report.add(topic{name: "overlay", good: "rootless overlayfs works", remedy: remedy, optional: true},
		unless(backend == "overlay", strings.Join(t.notices, "; ")))
}

func (t *selfTest) tryFiles(ctx context.Context) {
	tried := t.try(ctx, policy.Settings{}, "cat ~/.ssh/key")
	t.holds("hidden files", "a key in ~/.ssh could not be read", tried,
		unless(tried.output == "", "a task read a hidden key"))

	tried = t.try(ctx, policy.Settings{Profile: policy.Agent, Net: policy.NetNone}, "cat ~/notes ~/.nvm/tool")
	if tried.err != nil { // a profile that refuses to run exposes nothing
		t.report.add(topic{name: "an agent's home", remedy: allowNamespaces(""), optional: true}, tried.err)
	} else {
		t.holds("an agent's home", "it has a toolchain, and no other file", tried,
			unless(tried.output == realContent, "an agent did not see exactly the toolchain"))
	}
	tried = t.try(ctx, policy.Settings{}, `echo task > "$1"`, t.dir+"/elsewhere")
	t.holds("writing outside", "refused", tried, unless(t.untouched("/elsewhere"), "a task wrote outside its sandbox"))

	tried = t.try(ctx, policy.Settings{}, "mv old new; ls new")
	t.holds("moving a directory", "works", tried, unless(tried.output == "file\n", "a directory could not be moved"))
}

func (t *selfTest) tryProcesses(ctx context.Context) {
	const name = "processes left behind"
	// A process that is left behind keeps the pipe open.
	reader, writer, err := os.Pipe()
	if err != nil {
		t.holds(name, "", trial{err: err}, nil)
		return
	}
	defer reader.Close()
	detach := []string{"/bin/sh", "-c", "(setsid sleep 5 || sleep 5) &"}
	_, err = session.Run(ctx, t.workspace, session.Command{Argv: detach, Stdout: writer})
	writer.Close()
	_ = reader.SetReadDeadline(time.Now().Add(time.Second)) // pipes support deadlines
	_, readErr := reader.Read(make([]byte, 1))
	closed := !errors.Is(readErr, os.ErrDeadlineExceeded)
	t.holds(name, "none", trial{err: err}, unless(closed, "a process outlived its run"))
}

func (t *selfTest) tryNetwork(ctx context.Context) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.report.add(topic{name: "network", remedy: "bring up the loopback interface", optional: true}, err)
		return
	}
	defer listener.Close()
	connect := fmt.Sprintf("bash -c ': > /dev/tcp/127.0.0.1/%d'", listener.Addr().(*net.TCPAddr).Port)
	open := t.try(ctx, policy.Settings{}, connect)
	if open.err != nil || open.ExitCode != 0 {
		untested := errors.Join(errors.New("not tested: that needs bash"), open.err)
		t.report.add(topic{name: "network", remedy: "install bash", optional: true}, untested)
		return
	}
	closed := t.try(ctx, policy.Settings{Net: policy.NetNone}, connect)
	t.holds("network", "--net none could not connect", closed,
		unless(closed.ExitCode != 0, "a task with --net none connected"))
}

func (t *selfTest) tryLimits(ctx context.Context) {
	tried := t.try(ctx, policy.Settings{Timeout: 100 * time.Millisecond}, "sleep 5")
	t.holds("time limit", "enforced", tried, unless(tried.Stopped == sandbox.StopTimeout, "a task outlived its limit"))

	const manyTasks = "for n in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 5 & done; wait"
	tried = t.try(ctx, policy.Settings{Pids: 8, Memory: 256 << 20}, manyTasks)
	t.holds("task and memory limits", "enforced by "+tried.Limiter, tried,
		unless(tried.Stopped == sandbox.StopTasks, "a task passed its limit"))
}

//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// Diagnosis is one thing that Doctor looked at.
type Diagnosis struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Optional marks a gap that ws works around, and that doesn't fail the whole.
	Optional bool   `json:"optional"`
	Remedy   string `json:"remedy,omitempty"`
}

type diagnoses []Diagnosis

// add records a result: err if there is one, or else detail.
func (d *diagnoses) add(name string, optional bool, err error, detail, remedy string) {
	if err == nil {
		remedy = ""
	} else {
		detail = err.Error()
	}
	*d = append(*d, Diagnosis{name, err == nil, detail, optional, remedy})
}

func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

// Doctor reports what this machine and project support, and tries to break out
// of real sandboxes over fixtures of its own. It never touches the project.
func (p *Project) Doctor(ctx context.Context) []Diagnosis {
	var d diagnoses
	_, err := p.config()
	d.add("configuration", false, err, "no errors", "correct that line")
	_, err = p.AuditVerify(ctx, "")
	d.add("journal", false, err, "intact", "ws audit repair")
	_, err = p.repo().Git().Program()
	d.add("git", p.repo().Top == "", err, "found", "install git; only projects with a repository need it")
	_, abstract, named := sandbox.Landlock()
	d.add("abstract sockets", true, unless(abstract, "tasks on the host's network can reach the host's abstract Unix sockets, and signal their own process group"),
		"blocked by Landlock", "use --net none or allowlist, or Linux 6.12 or later with Landlock enabled")
	d.add("named sockets", true, unless(named, "only the sockets that exist when a task starts are covered"),
		"blocked by Landlock in the agent and untrusted profiles", "a later kernel adds this")
	d.add("ownership", true, p.findForeign(ctx), "nothing in the project stops an overlay", "chown them to your own user and group, or use --backend copy")
	dir := p.state + "/doctor-" + overlay.NewID()
	fixture, err := p.newFixture(dir)
	defer fsx.RemoveAll(fsx.Disk, dir)
	if d.add("state", false, err, p.state, "make it writable and give it space, or set WS_HOME"); err == nil {
		fixture.selfTest(ctx, &d)
	}
	return d
}

func (p *Project) findForeign(ctx context.Context) error {
	var found []string
	deadline := time.Now().Add(3 * time.Second)
	_ = fsx.Walk(p.root, func(path string, st fsx.Stat) bool { // what can't be listed can't be written either
		if foreign(st) {
			found = append(found, text.Path(p.abbreviate(path)))
		}
		return !foreign(st) && p.usable() == nil && ctx.Err() == nil && time.Now().Before(deadline)
	})
	return unless(len(found) == 0, "tasks can't write to what another user or a second group owns: "+text.Some(found, 3))
}

// fixture is a made-up home and project for the self-test.
type fixture struct {
	dir   string
	w     *Workspace
	notes []string
}

func (p *Project) newFixture(dir string) (*fixture, error) {
	f := &fixture{dir: dir}
	for _, path := range []string{"/home/.ssh/key", "/home/project/old/file", "/elsewhere"} {
		if err := errors.Join(fsx.MkdirAll(fsx.Disk, fsx.Parent(dir+path)), os.WriteFile(dir+path, []byte("real"), 0o600)); err != nil {
			return nil, err
		}
	}
	project, err := Open(Options{Dir: dir + "/home/project", Project: ".", Notify: func(note string) { f.notes = append(f.notes, note) },
		Env: []string{"HOME=" + dir + "/home", "WS_HOME=" + dir + "/state", "PATH=" + p.getenv("PATH") + ":/usr/bin:/bin"}})
	if err != nil {
		return nil, err
	}
	f.w, err = project.Workspace("doctor")
	return f, err
}

func (f *fixture) run(ctx context.Context, box Sandbox, script string, args ...string) (*Result, string, error) {
	var out strings.Builder
	if box.Timeout == 0 {
		box.Timeout = 10 * time.Second
	}
	result, err := f.w.Run(ctx, Command{Argv: append([]string{"/bin/sh", "-c", script, "sh"}, args...), Stdout: &out, Sandbox: box})
	if err != nil {
		return &Result{}, "", err
	}
	return result, out.String(), nil
}

func (f *fixture) selfTest(ctx context.Context, d *diagnoses) {
	const namespaces = "allow unprivileged user namespaces; on Ubuntu 24.04, install the AppArmor profile that comes with ws (docs/recipes.md)"
	const report = "do not run untrusted commands here, and please report this"
	result, _, err := f.run(ctx, Sandbox{}, "echo task > old/file; echo task > left")
	if d.add("sandbox", false, err, "commands run", namespaces); err != nil {
		return
	}
	remedy := namespaces
	if len(f.notes) > 0 && strings.Contains(f.notes[len(f.notes)-1], "state directory") {
		remedy = "set WS_HOME to a directory on ext4, XFS or btrfs"
	}
	d.add("overlay", true, unless(result.Backend == "overlay", strings.Join(f.notes, "; ")), "rootless overlayfs works", remedy)
	test := func(name, detail string, err error, held bool, problem string) {
		d.add(name, false, errors.Join(err, unless(held || err != nil, problem)), detail, report)
	}
	real := func(path string) bool {
		data, _ := os.ReadFile(f.dir + path)
		return string(data) == "real"
	}
	test("files left behind", "none", nil, real("/home/project/old/file") && !fsx.Probe(f.dir+"/home/project/left").Exists(), "a task changed the real project")
	_, out, err := f.run(ctx, Sandbox{}, "cat ~/.ssh/key")
	test("hidden files", "a key in ~/.ssh could not be read", err, out == "", "a task read a hidden key")
	_, _, err = f.run(ctx, Sandbox{}, `echo task > "$1"`, f.dir+"/elsewhere")
	test("writing outside", "refused", err, real("/elsewhere"), "a task wrote outside its sandbox")
	_, out, err = f.run(ctx, Sandbox{}, "mv old new; ls new")
	test("moving a directory", "works", err, out == "file\n", "a directory could not be moved")
	f.testProcesses(ctx, test)
	f.testNetwork(ctx, d, report)
	result, _, err = f.run(ctx, Sandbox{Timeout: 100 * time.Millisecond}, "sleep 5")
	test("time limit", "enforced", err, result.Stopped == sandbox.StopTimeout, "a task outlived its limit")
	result, _, err = f.run(ctx, Sandbox{Pids: 8, Memory: 256 << 20}, "for n in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 5 & done; wait")
	test("task and memory limits", "enforced by "+result.Limiter, err, result.Stopped == sandbox.StopTasks, "a task passed its limit")
}

func (f *fixture) testProcesses(ctx context.Context, test func(name, detail string, err error, held bool, problem string)) {
	// A process that is left behind keeps the pipe open.
	r, w, err := os.Pipe()
	if err == nil {
		defer r.Close()
		_, err = f.w.Run(ctx, Command{Argv: []string{"/bin/sh", "-c", "(setsid sleep 5 || sleep 5) &"}, Stdout: w})
		w.Close()
		_ = r.SetReadDeadline(time.Now().Add(time.Second))
		_, ended := r.Read(make([]byte, 1))
		test("processes left behind", "none", err, !errors.Is(ended, os.ErrDeadlineExceeded), "a process outlived its run")
	}
}

func (f *fixture) testNetwork(ctx context.Context, d *diagnoses, remedy string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		d.add("network", true, err, "", "bring up the loopback interface")
		return
	}
	defer listener.Close()
	connect := fmt.Sprintf("bash -c ': > /dev/tcp/127.0.0.1/%d'", listener.Addr().(*net.TCPAddr).Port)
	if open, _, err := f.run(ctx, Sandbox{}, connect); err != nil || open.ExitCode != 0 {
		d.add("network", true, errors.Join(errors.New("not tested: that needs bash"), err), "", "install bash")
		return
	}
	closed, _, err := f.run(ctx, Sandbox{Net: policy.NetNone}, connect)
	d.add("network", false, errors.Join(err, unless(err != nil || closed.ExitCode != 0, "a task with --net none connected")), "--net none could not connect", remedy)
}

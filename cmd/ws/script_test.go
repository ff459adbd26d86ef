//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/workspace"
)

func TestMain(m *testing.M) {
	workspace.Init()
	control.PretendNoBetterThan(isolation())
	if os.Getenv(isolationVariable) == "snapshot" {
		session.PretendAllPreferSnapshots()
	}
	testscript.Main(m, map[string]func(){
		"ws":             main,
		"acp-agent":      standInAgent,
		"acp-editor":     standInEditor,
		"echo-server":    echoServer,
		"registry-front": registryFront,
		"make-image":     makeImage,
		"stand-in-node":  standInNode,
		"watch-files":    watchFiles,
	})
}

// isolationVariable names the variable that makes the scripts run as on a machine that can do less, or with "snapshot"
// makes every task run on a snapshot.
const isolationVariable = "WS_TEST_WAY"

// scriptsVariable names another directory of testdata to run.
// Those in guest need the machine that scripts/test-guest builds.
const scriptsVariable = "WS_TEST_SCRIPTS"

// pastaVariable names a directory that holds pasta.
const pastaVariable = "WS_TEST_PASTA"

func isolation() store.Isolation {
	switch name := os.Getenv(isolationVariable); name {
	case "", "snapshot":
		return store.Snapshotted
	case "copy":
		return store.Copied
	case "no-overlays":
		return store.NoOverlays
	case "no-namespaces":
		return store.NoNamespaces
	default:
		panic(isolationVariable + " is snapshot, copy, no-overlays or no-namespaces, not " + name)
	}
}

const gitConfig = testenv.GitConfig + "[protocol \"file\"]\nallow = always\n"

// TestScript runs testdata/script. A script starts in $HOME/project, where its
// files named home/project/… are. $ELSEWHERE is a directory of its own that is
// in neither home nor /tmp. Beyond testscript's commands there are:
//
//	sh SCRIPT                  run SCRIPT with sh -e; ! sh wants it to fail
//	exits N PROGRAM ARG…       run a program, and want exit status N
//	pause BEFORE AFTER FLAG…   start ws try, and return when it has run BEFORE
//	resume [N]                 let the oldest paused task run AFTER, and want status N
//	begin FLAG…                start a shell with ws try; finish ends it
//	inside SCRIPT              run SCRIPT in that shell, and want it to succeed
//	soon SCRIPT                the same, again and again until it does
//	snapshot NAME              remember the current directory's tree, .git aside
//	unchanged NAME             want the tree to be as it was remembered
//	serve NAME                 start an HTTP server that answers "hello" and any Authorization; $NAME is its address
//	registry KEY               serve https://registry.ws.test to those who have KEY, through $https_proxy
//	hosted KEY                 serve an OCI registry with the rules of hosted ones at $REGISTRY
//	listen PATH                listen on a Unix socket
//	port NAME…                 set each $NAME to a free TCP port
//	echoes ADDRESS             want an echo-server to answer there; ! echoes wants the port closed
//
// A script never sleeps to wait for something. It reads a FIFO, or else uses one of these:
//
//	await recorder             wait until the ws of the running task has noted the real files, and watches them
//	await tick                 wait until file times tell the changes so far from any later change
//	exec eventually SCRIPT     run SCRIPT until it succeeds; a program, so shell scripts and tasks can use it too
//	exec await-blocked FILE    wait until some process is blocked on the lock FILE; a program too
//
// A task that is only waiting to be killed runs "sleep infinity". Any other sleep tests the passing of time itself.
//
// A line that holds only on some machines or backends has a condition:
//
//	[real-files]   tasks run on the real files, and not on a snapshot or a copy
//	[snapshot]     every task runs on a snapshot
//	[overlay]      the project is an overlay, and not a copy
//	[cow-home]     home and /tmp are copy-on-write
//	[namespaces]   the task has namespaces, and so finds the project at its real path
//	[ref-migrate]  git can change how a repository stores its refs and their logs
//	[ref-directory] git can keep refs outside the git directory
//	[ref-files]    new repositories keep their refs in files
//	[sha1]         and name their objects with SHA-1
//	[gvisor]       every task runs under gVisor
//	[static]       ws is a static program
//	[debian]       $DEBIAN_ROOT is a tar archive of a Debian system
//	[pasta]        $PASTA_DIR holds pasta
//	[fuse]         this user can mount; a mount ends by itself when the script's state is deleted
func TestScript(t *testing.T) {
	testdata, err := filepath.Abs("../../testdata")
	if err != nil {
		t.Fatal(err)
	}
	waitPrograms := installWaitPrograms(t)
	syscall.Umask(0o022) // the scripts name modes, and many systems give users 002
	testscript.Run(t, testscript.Params{
		Dir: testdata + "/" + cmp.Or(os.Getenv(scriptsVariable), "script"),
		Setup: func(env *testscript.Env) error {
			home := env.WorkDir + "/home"
			env.Cd = home + "/project"
			env.Setenv("HOME", home)
			env.Setenv("ELSEWHERE", testenv.Dir(t, "/var/tmp"))
			env.Setenv("TESTDATA", testdata)
			env.Setenv("PATH", env.Getenv("PATH")+":"+waitPrograms)
			env.Setenv("LANG", "C.UTF-8")
			env.Setenv(isolationVariable, os.Getenv(isolationVariable))
			for _, setting := range testenv.GitFormats() {
				name, value, _ := strings.Cut(setting, "=")
				env.Setenv(name, value)
			}
			env.Setenv("PASTA_DIR", os.Getenv(pastaVariable))
			env.Setenv("DEBIAN_ROOT", os.Getenv(debianVariable))
			if err := configureRuntime(home); err != nil {
				return err
			}
			env.Values[scriptKey{}] = &script{env: env, trees: map[string]string{}}
			env.Defer(func() { _ = fsx.RemoveAll(fsx.Disk, home) })
			return errors.Join(os.MkdirAll(env.Cd, 0o755), os.WriteFile(home+"/.gitconfig", []byte(gitConfig), 0o644))
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "root":
				return os.Geteuid() == 0, nil
			case "ipv6":
				return hasIPv6(), nil
			case "overlay":
				return isolation() < store.Copied, nil
			case "real-files":
				return isolation() < store.Copied && os.Getenv(isolationVariable) != "snapshot", nil
			case "snapshot":
				return os.Getenv(isolationVariable) == "snapshot", nil
			case "cow-home":
				return isolation() < store.NoOverlays, nil
			case "namespaces":
				return isolation() < store.NoNamespaces, nil
			case "reftable":
				return exec.Command("git", "init", "-q", "--ref-format=reftable", t.TempDir()).Run() == nil, nil
			case "ref-directory":
				return keepsRefsElsewhere(t), nil
			case "ref-migrate":
				return testenv.GitConvertsLogs(t), nil
			case "ref-files":
				return os.Getenv("GIT_DEFAULT_REF_FORMAT") != "reftable", nil
			case "sha1":
				return os.Getenv("GIT_DEFAULT_HASH") != "sha256", nil
			case "debian":
				return os.Getenv(debianVariable) != "", nil
			case "pasta":
				return os.Getenv(pastaVariable) != "", nil
			case "static":
				return gvisor.IsStatic("/proc/self/exe"), nil
			case "gvisor":
				return os.Getenv(runtimeVariable) == "gvisor", nil
			case "fuse":
				return mount.Check() == nil, nil
			case "landlock": // CI must not pass for want of it
				files, _, _ := native.Landlock()
				return files || os.Getenv("CI") != "", nil
			}
			return false, errors.New("unknown condition " + name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"await":     await,
			"begin":     begin,
			"inside":    inside,
			"soon":      soon,
			"finish":    finish,
			"sh":        shell,
			"exits":     exits,
			"pause":     pause,
			"resume":    resume,
			"snapshot":  snapshot,
			"unchanged": unchanged,
			"serve":     serve,
			"registry":  registry,
			"hosted":    hostedRegistry,
			"listen":    listen,
			"port":      freePort,
			"echoes":    echoes,
		},
	})
}

type scriptKey struct{}

// script is what one script's commands share.
type script struct {
	env    *testscript.Env
	trees  map[string]string
	paused []*pausedTask
	shell  *pausedTask // the one from begin
}

type pausedTask struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func scriptOf(ts *testscript.TestScript) *script { return ts.Value(scriptKey{}).(*script) }

func status(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

func shell(ts *testscript.TestScript, negated bool, args []string) {
	if err := ts.Exec("sh", "-ec", args[0]); (err != nil) != negated {
		ts.Fatalf("the script ended with: %v", err)
	}
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); strconv.Itoa(status(err)) != args[0] {
		ts.Fatalf("want exit status %s, got: %v", args[0], err)
	}
}

// startTask starts ws try with the given arguments, and kills that ws when the script ends.
func startTask(ts *testscript.TestScript, args ...string) *pausedTask {
	ws := filepath.SplitList(ts.Getenv("PATH"))[0] + "/ws"
	task := &pausedTask{cmd: exec.Command(ws, append([]string{"try"}, args...)...)}
	task.cmd.Dir, task.cmd.Env, task.cmd.Stderr = ts.MkAbs("."), scriptOf(ts).env.Vars, &task.stderr
	stdout, err := task.cmd.StdoutPipe()
	ts.Check(err)
	task.stdout = bufio.NewReader(stdout)
	task.stdin, err = task.cmd.StdinPipe()
	ts.Check(err)
	ts.Check(task.cmd.Start())
	ts.Defer(func() { _ = task.cmd.Process.Kill() })
	return task
}

func pause(ts *testscript.TestScript, _ bool, args []string) {
	s := scriptOf(ts)
	task := startTask(ts, append(args[2:], "sh", "-ec", args[0]+"; echo ready; read _; "+args[1])...)
	ts.Setenv("TASK", strconv.Itoa(task.cmd.Process.Pid))
	s.paused = append(s.paused, task)
	if line, _ := task.stdout.ReadString('\n'); line != "ready\n" {
		ts.Fatalf("the task printed %q and ended with %v: %s", line, task.cmd.Wait(), &task.stderr)
	}
}

func resume(ts *testscript.TestScript, _ bool, args []string) {
	s := scriptOf(ts)
	task := s.paused[0]
	s.paused = s.paused[1:]
	_, _ = io.WriteString(task.stdin, "\n") // it may have been stopped already
	_, _ = io.Copy(ts.Stdout(), task.stdout)
	err := task.cmd.Wait()
	_, _ = task.stderr.WriteTo(ts.Stderr())
	if want := append(args, "0")[0]; strconv.Itoa(status(err)) != want {
		ts.Fatalf("want exit status %s, got: %v", want, err)
	}
}

func tree(ts *testscript.TestScript) string {
	tree, err := testenv.Tree(ts.MkAbs("."))
	ts.Check(err)
	return tree
}

func snapshot(ts *testscript.TestScript, _ bool, args []string) {
	scriptOf(ts).trees[args[0]] = tree(ts)
}

func unchanged(ts *testscript.TestScript, negated bool, args []string) {
	if want, got := scriptOf(ts).trees[args[0]], tree(ts); want == "" || (got != want) != negated {
		ts.Fatalf("the tree is:\n%s\n%s was:\n%s", got, args[0], strings.TrimSpace(want))
	}
}

func keepsRefsElsewhere(t *testing.T) bool {
	refs := t.TempDir()
	cmd := exec.Command("git", "init", "-q", t.TempDir())
	cmd.Env = append(os.Environ(), "GIT_REFERENCE_BACKEND=files://"+refs)
	return cmd.Run() == nil && fsx.Probe(refs+"/HEAD").Exists()
}

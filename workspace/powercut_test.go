//go:build linux

package workspace_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/testenv"
	"github.com/ws/ws/workspace"
	"golang.org/x/sys/unix"
)

// disk is a filesystem in an image file of the test's own.
type disk struct {
	t          *testing.T
	image, dir string
}

func (d disk) run(argv ...string) string {
	d.t.Helper()
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		d.t.Fatalf("%s: %v\n%s", argv, err, out)
	}
	return strings.TrimSpace(string(out))
}

// cutPower stops the filesystem without flushing anything, and mounts it again.
// The sessions that are running on it go down with it.
func (d disk) cutPower(running ...*workspace.Session) {
	d.t.Helper()
	dir, err := os.Open(d.dir)
	if err != nil {
		d.t.Fatal(err)
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil {
		d.t.Fatal(err)
	}
	// The very descriptor that gets the call must be on our own image.
	device := fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(st.Dev), unix.Minor(st.Dev))
	backing, _ := os.ReadFile(device)
	if strings.TrimSpace(string(backing)) != d.image {
		d.t.Fatalf("%s is on %q, not on the test's loop image", d.dir, backing)
	}
	const shutdown, noLogFlush = 0x8004587d, 2 // the same for ext4 and XFS
	if err := unix.IoctlSetPointerInt(int(dir.Fd()), shutdown, noLogFlush); err != nil {
		d.t.Fatal(err)
	}
	dir.Close()
	for _, session := range running {
		_, _ = session.Stop() // it can record nothing
	}
	d.run("umount", d.dir)
	// While anything holds the dead filesystem, mounting would only find it again.
	// The kernel frees the loop device in its own time, and offers nothing to wait on without udev.
	deadline := time.Now().Add(time.Minute)
	for d.run("losetup", "--associated", d.image) != "" {
		if time.Now().After(deadline) {
			d.t.Fatalf("something still holds %s", d.image)
		}
		time.Sleep(10 * time.Millisecond)
	}
	d.run("mount", "-o", "loop", d.image, d.dir)
}

func TestPowerCut(t *testing.T) {
	if os.Getenv("WS_TEST_POWER_CUT") == "" {
		t.Skip("needs root and loop devices; set WS_TEST_POWER_CUT=1")
	}
	if os.Getenv("WS_TEST_POWER_CUT") != "private" {
		// Other tests' sandboxes would copy these mounts, and keep them alive.
		again := exec.Command(
			"unshare",
			"--mount",
			"--propagation",
			"private",
			os.Args[0],
			"-test.run",
			"^TestPowerCut$",
			"-test.timeout",
			"3m",
		)
		again.Env = append(os.Environ(), "WS_TEST_POWER_CUT=private")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	for _, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			parent := testenv.Dir(t, "/var/tmp")
			d := disk{t, parent + "/image", parent + "/mount"}
			d.run("truncate", "-s", "320M", d.image)
			d.run("mkfs."+filesystem, "-q", d.image)
			d.run("mkdir", d.dir)
			d.run("mount", "-o", "loop", d.image, d.dir)
			t.Cleanup(func() { d.run("umount", d.dir) })
			f := fixtureIn(t, d.dir)
			f.sh("mkdir d; for n in $(seq 100); do echo $n > d/$n; done; sync -f .")

			// A few files are synced one by one, many all at once.
			scripts := []string{"echo x >> d/1; rm d/2; mkdir n; echo n > n/n", "sed -i s/$/x/ d/*; cp -r d e"}
			for _, script := range scripts {
				before := f.tree()
				f.try(script, workspace.Sandbox{})
				f.apply()
				after := f.tree()
				d.cutPower()
				f.wantTree(after, "after an acknowledged apply")
				f.undo()
				d.cutPower()
				f.wantTree(before, "after an acknowledged undo")
				f.apply()
				f.wantTree(after, "after applying again")
			}

			cutDuringSession(d, f)
			// The step's record is on disk, but its files never were.
			before := f.tree()
			f.try("seq 100000 > torn", workspace.Sandbox{})
			_, err := f.Project().AuditHead(background)
			f.must(err)
			d.cutPower()
			_, err = f.Apply(background, workspace.ApplyOptions{})
			if err == nil || !strings.Contains(workspace.Explain(err).Hint, "power cut") {
				t.Errorf("applying a torn step: %v", err)
			}
			if _, err := f.Run(background, workspace.Command{Argv: []string{"touch", "torn"}}); err == nil {
				t.Error("a task was let build on a torn step")
			}
			f.wantTree(before, "after a torn step")
			_, err = f.Discard(background, workspace.DiscardOptions{})
			f.must(err)
			_, err = f.Project().AuditVerify(background, "")
			f.must(err)
		})
	}
}

// cutDuringSession wants a step that has reached the disk to outlast later checkpoints and rewinds that have not.
func cutDuringSession(d disk, f *fixture) {
	for _, rewinds := range []bool{false, true} {
		session := f.startSession()
		f.in(session, "echo safe > safe")
		f.sh("sync -f .")
		f.in(session, "seq 100000 > later; echo spoilt > safe")
		if rewinds {
			f.must(session.Rewind(background, 1))
		}
		_, err := f.Project().AuditHead(background) // the records are on disk, and the files are not
		f.must(err)
		d.cutPower(session)
		f.must(f.Rewind(background, 1))
		f.try("grep -qx safe safe && test ! -e later", workspace.Sandbox{})
		_, err = f.Discard(background, workspace.DiscardOptions{})
		f.must(err)
	}
}

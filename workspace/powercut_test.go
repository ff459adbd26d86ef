//go:build linux

package workspace_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/review"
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
			cutAfterSyncs(d, f)
			cutAfterCaching(d, f)
			cutUnderTask(d, f)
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

// cutAfterSyncs wants what was synced to be whole: by a task, by a checkpoint, and in the background.
func cutAfterSyncs(d disk, f *fixture) {
	const isWhole = "seq 100000 | cmp - work"
	discard := func() {
		_, err := f.Discard(background, workspace.DiscardOptions{})
		f.must(err)
	}
	for _, write := range []string{"seq 100000 > work; sync work", "seq 100000 | dd of=work oflag=dsync status=none"} {
		f.try(write, workspace.Sandbox{})
		d.cutPower()
		f.try(isWhole, workspace.Sandbox{})
		discard()
	}

	session := f.startSession()
	f.in(session, "seq 100000 > work")
	_, err := session.Checkpoint(background, "")
	f.must(err)
	d.cutPower(session)
	f.try(isWhole, workspace.Sandbox{})
	discard()

	f.try("seq 100000 > work", workspace.Sandbox{})
	awaitBackgroundSync(d, f)
	d.cutPower()
	f.try(isWhole, workspace.Sandbox{})
	discard()
}

// awaitBackgroundSync returns once the state has a note that all so far is on the disk.
func awaitBackgroundSync(d disk, f *fixture) {
	// The shell that syncs outlives a simulated power cut, so only the latest mount's note counts.
	f.sh(`touch ~/now; for _ in $(seq 600); do
		test "$(ls -dt --time=birth $(find ~ -path '*/synced/*-*') | head -1)" -nt ~/now && exit; sleep 0.1
		done; exit 1`)
	d.run("sync", "-f", d.dir) // for the note itself
}

// cutAfterCaching wants a cache to outlast a restart, and to be dropped if a file of it may be torn.
func cutAfterCaching(d disk, f *fixture) {
	f.try("mkdir -p ~/.cache; seq 100000 > ~/.cache/old; echo 1 > step", workspace.Sandbox{})
	awaitBackgroundSync(d, f)
	d.cutPower()
	f.try("seq 100000 | cmp - ~/.cache/old; seq 100000 > ~/.cache/new", workspace.Sandbox{})
	_, err := f.Project().AuditHead(background) // the new file's name is on disk, and its content is not
	f.must(err)
	d.cutPower()
	f.try("test ! -e ~/.cache/new || seq 100000 | cmp - ~/.cache/new", workspace.Sandbox{})
	_, err = f.Discard(background, workspace.DiscardOptions{})
	f.must(err)
}

// cutUnderTask wants only a running task's latest writes to be in doubt, and those to be applied on the user's word.
func cutUnderTask(d disk, f *fixture) {
	session, err := f.Start(background, workspace.Command{Argv: []string{"sh", "-c", "seq 1000 > early; sleep 600"}})
	f.must(err)
	f.sh(`for _ in $(seq 600); do find ~ -path '*/keep/*/early' | grep -q . && exit; sleep 0.1; done; exit 1`)
	awaitBackgroundSync(d, f)
	f.sh(`for early in $(find ~ -path '*/keep/*/early'); do echo late > ${early%early}late; done; sync -f .`)
	d.cutPower(session)

	status, err := f.Review(background, workspace.ReviewOptions{})
	f.must(err)
	isOther := func(found review.Finding) bool { return found.Rule != review.Damaged }
	damaged := slices.DeleteFunc(status.Findings, isOther)
	if len(damaged) != 1 || damaged[0].Path != "late" {
		f.t.Fatalf("want only late to be in doubt: %v", damaged)
	}
	if _, err := f.Push(background, d.dir+"/work.ws", workspace.PushOptions{}); err == nil {
		f.t.Fatalf("a file that is in doubt was pushed")
	}
	if _, err := f.Apply(background, workspace.ApplyOptions{}); err == nil {
		f.t.Fatalf("a file that is in doubt was applied")
	}
	_, err = f.Apply(background, workspace.ApplyOptions{Allow: []string{review.Damaged}})
	f.must(err)
	f.sh("seq 1000 | cmp - early; grep -qx late late")
}

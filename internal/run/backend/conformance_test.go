package backend

import (
	"context"
	"errors"
	"log"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/containerd/continuity/fs/fstest"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project/projecttest"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/overlay"
)

var snapshotters = map[string]Snapshotter{
	"overlayfs":                 Overlayfs{},
	"snapshot":                  OnSnapshot{},
	"copytree":                  Copytree{},
	"copytree without overlays": Copytree{NoOverlays: true},
}

var original = fstest.Apply(
	fstest.CreateDir("dir", 0o755),
	fstest.CreateDir("dir/sub", 0o750),
	fstest.CreateFile("dir/sub/deep", []byte("deep"), 0o644),
	fstest.CreateFile("dir/file", []byte("in a directory"), 0o600),
	fstest.CreateFile("file", []byte("at the top"), 0o644),
	fstest.CreateRandomFile("large", 1, 2<<20, 0o644),
	fstest.Symlink("file", "link"),
)

// edits are made one on top of the other, each by a task of its own.
var edits = []struct {
	name    string
	edit    fstest.Applier
	changed []string
}{
	{"nothing", fstest.Apply(), nil},
	{"a file is added", fstest.CreateFile("new", []byte("new"), 0o755), []string{"new"}},
	{"a file is rewritten", fstest.CreateFile("file", []byte("at the TOP"), 0o644), []string{"file"}},
	{
		"modes change", fstest.Apply(fstest.Chmod("large", 0o400), fstest.Chmod("dir/sub", 0o700)),
		[]string{"dir/sub", "large"},
	},
	{"a link is retargeted", fstest.Apply(fstest.Remove("link"), fstest.Symlink("gone", "link")), []string{"link"}},
	{
		"a directory is moved", fstest.Rename("dir/sub", "moved"),
		[]string{"dir/sub", "dir/sub/deep", "moved", "moved/deep"},
	},
	{
		"a directory is made anew", fstest.Apply(fstest.RemoveAll("dir"), fstest.CreateDir("dir", 0o755)),
		[]string{"dir/file"},
	},
	{
		"a file becomes a directory", fstest.Apply(fstest.Remove("file"), fstest.CreateDir("file", 0o755)),
		[]string{"file"},
	},
	{"an earlier step's file is deleted", fstest.Remove("new"), []string{"new"}},
}

// editVariable turns the test binary into the task that makes one of them.
const editVariable = "WS_TEST_EDIT"

func TestMain(m *testing.M) {
	fsx.ServeUnlock()
	number, err := strconv.Atoi(os.Getenv(editVariable))
	if err != nil {
		os.Exit(m.Run())
	}
	if err := edits[number].edit.Apply("."); err != nil {
		log.Fatal(err)
	}
}

// rig runs tasks over one snapshotter.
type rig struct {
	*projecttest.Fixture
	t           *testing.T
	snapshotter Snapshotter
	settings    policy.Settings
	stack       overlay.Stack
}

func eachSnapshotter(t *testing.T, test func(*testing.T, *rig)) {
	for name, snapshotter := range snapshotters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{Fixture: projecttest.New(t), t: t, snapshotter: snapshotter}
			r.Must(original.Apply(r.Project.Root))
			r.Must(r.Project.Store.Record(t.Context(), store.Set{Workspace: r.Name, Head: &store.Head{}}))
			test(t, r)
		})
	}
}

// run runs a task to its end, and returns the head as a journal would have it, with the run not yet sealed.
func (r *rig) run(env string, argv ...string) *store.Head {
	r.t.Helper()
	folder := r.Folder()
	lock, err := folder.OpenLock()
	r.Must(err)
	defer lock.Release()
	r.Must(errors.Join(folder.DeleteRun(), folder.BeginRun()))
	v := visibility.Of(r.Project, policy.Policy{Settings: r.settings}, nil)
	request := Request{Workspace: r.Workspace, Stack: r.stack, View: v, CanMount: true, MountPoints: MountPoints()}
	var under ground.Ground
	if r.snapshotter.Backend() == "snapshot" {
		hiding := visibility.AsOfNow(r.Project, policy.Policy{Settings: r.settings}).Hiding(v.Hidden(nil, nil))
		source := r.Project.Ground(hiding)
		under, err = source.Lay(r.t.Context(), under, nil, true)
		r.Must(errors.Join(err, source.UpdateMirror(context.Background(), false)))
		request.Stack = slices.Concat(under.Layers, r.stack)
		request.Mirror = source.Mirror()
	}
	if why := r.snapshotter.Refusal(request); why != "" {
		r.t.Skip(why)
	}
	run := &store.Run{ID: overlay.NewID(), Start: time.Now().UnixNano(), Home: text.Raw(r.Project.Home)}
	prepared, err := r.snapshotter.Prepare(request)
	r.Must(err)
	run.Roots = prepared.Roots
	run.Hidden = text.Convert[text.Raw](prepared.Hidden)
	h := &store.Head{Stack: r.stack, Ground: under, Run: run}
	quietUntil, err := Open(r.Workspace, h).Fill()
	r.Must(err)

	box, err := native.Namespaces{}.Launch(sandbox.Options{OwnNetwork: true})
	r.Must(err)
	defer box.Wait()
	_, err = box.Setup(sandbox.Spec{Mounts: prepared.Mounts}, folder.Control(), lock.Fd, func() {})
	r.Must(err)
	fsx.WaitForTick(quietUntil)
	command := sandbox.Command{Argv: argv, Env: append(slices.Clone(r.Project.Env), env), Dir: r.Project.Root}
	streams := [3]*os.File{os.Stdin, os.Stderr, os.Stderr}
	result, err := box.Run(r.t.Context(), command, streams, func(sandbox.Listeners) {})
	if err != nil || result.ExitCode != 0 {
		r.t.Fatalf("%q ended with %+v: %v", argv, result, err)
	}
	return h
}

func (r *rig) sh(script string) *store.Head { return r.run("LANG=C", "sh", "-ec", script) }

// commit seals a run from nothing but its record, as another process would, and returns the paths that it changed.
func (r *rig) commit(h *store.Head) []string {
	sealed, err := Open(r.Workspace, h).Commit(false)
	layer, entries := sealed.Layer, sealed.Entries
	r.Must(err)
	if layer.ID != "" {
		r.stack = append(slices.Clip(h.Stack), layer)
	}
	return r.changed(entries)
}

func (r *rig) changed(entries []overlay.Entry) (names []string) {
	for _, e := range entries {
		if !e.Unchanged() {
			names = append(names, r.Project.Abbreviate(e.Path))
		}
	}
	return names
}

func TestEachViewIsTheOneBeforeWithItsEdits(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	eachSnapshotter(t, func(t *testing.T, r *rig) {
		direct, out := testenv.Dir(t, ""), testenv.Dir(t, "")
		r.Must(original.Apply(direct))
		r.settings.Share = []string{out}
		for i, e := range edits {
			got := r.commit(r.run(editVariable+"="+strconv.Itoa(i), self))
			if !slices.Equal(got, e.changed) {
				t.Errorf("%s: the changes are %q", e.name, got)
			}
			copied := out + "/" + strconv.Itoa(i)
			r.commit(r.sh("cp -R --preserve=mode . " + copied))
			r.Must(e.edit.Apply(direct))
			if err := fstest.CheckDirectoryEqual(direct, copied); err != nil {
				t.Fatalf("%s: %v", e.name, err)
			}
		}
		r.Must(fstest.CheckDirectoryEqualWithApplier(r.Project.Root, original))
	})
}

func TestChangesCanBeReadBeforeTheyAreSealed(t *testing.T) {
	eachSnapshotter(t, func(t *testing.T, r *rig) {
		r.commit(r.sh("echo first > first"))
		h := r.sh("echo second >> file")
		entries, err := Open(r.Workspace, h).Changes()
		r.Must(err)
		if got := r.changed(entries); !slices.Equal(got, []string{"file"}) {
			t.Errorf("the changes are %q", got)
		}
		if got := r.commit(h); !slices.Equal(got, []string{"file"}) {
			t.Errorf("after the look, the step has %q", got)
		}
	})
}

func TestCommitCanBeRepeated(t *testing.T) {
	eachSnapshotter(t, func(t *testing.T, r *rig) {
		h := r.sh("echo task >> file; rm link")
		first, again := r.commit(h), r.commit(h)
		if len(first) != 2 || !slices.Equal(first, again) {
			t.Errorf("the changes were %q, and then %q", first, again)
		}
		r.sh("grep -q task file; test ! -L link")
	})
}

func TestAKeptBaseOutlastsTheUsersEdit(t *testing.T) {
	eachSnapshotter(t, func(t *testing.T, r *rig) {
		h := r.sh("echo task >> file")
		looking := Open(r.Workspace, h)
		_, fresh, err := looking.Bases()
		r.Must(err)
		_, err = looking.KeepBases(fresh)
		r.Must(err)
		r.Sh("echo mine > file")
		sealed, err := Open(r.Workspace, h).Commit(false)
		r.Must(err)
		base, err := overlay.Find(sealed.Entries, r.Project.Root+"/file").Before.Read()
		if string(base) != "at the top" {
			t.Errorf("the base is %q: %v", base, err)
		}
	})
}

func TestABaseIsNeverTheUsersNextVersion(t *testing.T) {
	eachSnapshotter(t, func(t *testing.T, r *rig) {
		r.Sh("echo old > plain")
		entries, err := Open(r.Workspace, r.sh("echo task > plain")).Changes()
		r.Must(err)
		r.Sh("echo new > plain")
		base, err := overlay.Find(entries, r.Project.Root+"/plain").Before.Read()
		if string(base) != "old\n" && err == nil {
			t.Errorf("the base reads as %q", base)
		}
	})
}

func TestWhatIsHiddenIsAbsentAndNoChange(t *testing.T) {
	eachSnapshotter(t, func(t *testing.T, r *rig) {
		r.commit(r.sh("echo seen >> file"))
		r.settings.Hide = []string{r.Project.Root + "/file", r.Project.Root + "/dir/sub"}
		if got := r.commit(r.sh("test ! -e file; test ! -e dir/sub; test -e dir/file")); len(got) > 0 {
			t.Errorf("the changes are %q", got)
		}
	})
}

func TestHomeIsCopyOnWriteOrReadOnlyAsPromised(t *testing.T) {
	eachSnapshotter(t, func(t *testing.T, r *rig) {
		got := r.commit(r.sh("touch ~/made 2>/dev/null || true"))
		leaked := fsx.Probe(r.Project.Home + "/made").Exists()
		if slices.Contains(got, "~/made") != r.snapshotter.WritableHome() || leaked {
			t.Errorf("the changes are %q", got)
		}
	})
}

package plan

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/overlay"
)

// files describes a tree by name. A value is "/" for a directory, or else a file's lines with spaces between them.
// The lines may follow "+x " or "-r ", for the modes 0755 and 0600.
type files map[string]string

func version(value string) overlay.Version {
	switch value {
	case "":
		return overlay.Version{}
	case "/":
		return overlay.Version{Mode: fsx.Dir | 0o755}
	}
	mode := fsx.Mode(0o644)
	if special, has := map[string]fsx.Mode{"+x ": 0o755, "-r ": 0o600}[value[:min(3, len(value))]]; has {
		mode, value = special, value[3:]
	}
	return overlay.WithData(mode, []byte(strings.NewReplacer(" ", "\n", "_", " ").Replace(value)+"\n"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// project writes the real files, and returns their directory.
func project(t *testing.T, real files) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, name := range slices.Sorted(maps.Keys(real)) {
		v, path := version(real[name]), root+"/"+name
		if v.Mode.IsDir() {
			must(t, os.Mkdir(path, 0o700))
		} else {
			must(t, os.WriteFile(path, v.Source.Data, 0o600))
		}
		must(t, os.Chmod(path, os.FileMode(v.Mode.Perm())))
	}
	return root
}

const marked = "<<<<<<<_mine m ======= t >>>>>>>_workspace"

var merges = []struct {
	name               string
	base, mine, theirs files
	flags              overlay.Flags
	want               files  // the tree after the apply, if there is no conflict
	conflict           string // part of the reason
	forMine, forTheirs files  // the trees that the preferences give, if there is a conflict
}{
	{name: "the task edits, adds and deletes",
		base: files{"a": "1", "b": "2"}, mine: files{"a": "1", "b": "2"}, theirs: files{"a": "t", "c": "3"},
		want: files{"a": "t", "c": "3"}},
	{name: "only the user edits",
		base: files{"a": "1"}, mine: files{"a": "m"}, theirs: files{"a": "1"}, want: files{"a": "m"}},
	{name: "both do the same",
		base: files{"a": "1", "b": "2"}, mine: files{"a": "s"}, theirs: files{"a": "s"}, want: files{"a": "s"}},
	{name: "both edit other lines",
		base: files{"a": "1 2 3"}, mine: files{"a": "m 2 3"}, theirs: files{"a": "1 2 t"}, want: files{"a": "m 2 t"}},
	{name: "both edit one line",
		base: files{"a": "1 2 3 4 5"}, mine: files{"a": "m 2 m 4 5"}, theirs: files{"a": "1 2 t 4 t"},
		conflict: "same lines", forMine: files{"a": "m 2 m 4 t"}, forTheirs: files{"a": "m 2 t 4 t"}},
	{name: "both edit a binary file",
		base: files{"a": "1 \x00 3"}, mine: files{"a": "m \x00 3"}, theirs: files{"a": "1 \x00 t"},
		conflict: "binary", forMine: files{"a": "m \x00 3"}, forTheirs: files{"a": "1 \x00 t"}},
	{name: "both add",
		mine: files{"a": "m"}, theirs: files{"a": "t"},
		conflict: "both added", forMine: files{"a": "m"}, forTheirs: files{"a": "t"}},
	{name: "the real file was hidden", flags: overlay.Hidden,
		mine: files{"a": "m"}, theirs: files{"a": "t"},
		conflict: "hidden", forMine: files{"a": "m"}, forTheirs: files{"a": "t"}},
	{name: "one changes the mode and one the content",
		base: files{"a": "1", "b": "2"}, mine: files{"a": "+x 1", "b": "m"}, theirs: files{"a": "t", "b": "+x 2"},
		want: files{"a": "+x t", "b": "+x m"}},
	{name: "both change the mode",
		base: files{"a": "1"}, mine: files{"a": "-r 1"}, theirs: files{"a": "+x 1"},
		conflict: "its mode", forMine: files{"a": "-r 1"}, forTheirs: files{"a": "+x 1"}},
	{name: "the task deletes an edited file",
		base: files{"a": "1"}, mine: files{"a": "m"},
		conflict: "the task deleted it", forMine: files{"a": "m"}},
	{name: "the task edits a deleted file",
		base: files{"a": "1"}, theirs: files{"a": "t"},
		conflict: "you deleted it", forTheirs: files{"a": "t"}},
	{name: "a directory becomes a file",
		base: files{"d": "/", "d/x": "1"}, mine: files{"d": "/", "d/x": "1"}, theirs: files{"d": "t"},
		want: files{"d": "t"}},
	{name: "a directory that the user deleted becomes a file",
		base: files{"d": "/", "d/x": "1"}, theirs: files{"d": "t"}, want: files{"d": "t"}},
	{name: "the user puts a file in place of a deleted directory",
		base: files{"d": "/", "d/x": "1"}, mine: files{"d": "m"}, want: files{"d": "m"}},
	{name: "the user adds to a deleted directory",
		base: files{"d": "/", "d/x": "1"}, mine: files{"d": "/", "d/x": "1", "d/y": "m"},
		conflict: "never saw", forMine: files{"d": "/", "d/y": "m"}},
	{name: "the task adds to a deleted directory",
		base: files{"d": "/"}, theirs: files{"d": "/", "d/y": "t"},
		conflict: "you deleted the directory", forTheirs: files{"d": "/", "d/y": "t"}},
	{name: "the task renames an edited file",
		base: files{"a": "1 2 3"}, mine: files{"a": "m 2 3"}, theirs: files{"b": "1 2 3"}, want: files{"b": "m 2 3"}},
	{name: "the task edits a renamed file",
		base: files{"a": "1 2 3"}, mine: files{"b": "1 2 3"}, theirs: files{"a": "1 2 t"}, want: files{"b": "1 2 t"}},
	{name: "the user adds to a renamed directory",
		base: files{"d": "/", "d/x": "1"}, mine: files{"d": "/", "d/x": "1", "d/y": "m"},
		theirs: files{"e": "/", "e/x": "1"}, conflict: "the task renamed it to e",
		forMine: files{"d": "/", "d/y": "m", "e": "/", "e/x": "1"}, forTheirs: files{"e": "/", "e/x": "1", "e/y": "m"}},
	{name: "the markers of a sync are still there", flags: overlay.Marked,
		base: files{"a": "m"}, mine: files{"a": "m"}, theirs: files{"a": marked},
		conflict: "markers", forMine: files{"a": "m"}, forTheirs: files{"a": "t"}},
	{name: "the markers of a sync are edited away", flags: overlay.Marked,
		base: files{"a": "m"}, mine: files{"a": "m"}, theirs: files{"a": "both"}, want: files{"a": "both"}},
	{name: "markers that no sync wrote",
		base: files{"a": "m"}, mine: files{"a": "m"}, theirs: files{"a": marked}, want: files{"a": marked}},
}

func TestMake(t *testing.T) {
	for _, c := range merges {
		t.Run(c.name, func(t *testing.T) {
			root := project(t, c.mine)
			var entries []overlay.Entry
			for _, name := range namesIn(c.base, c.theirs) {
				before, after := version(c.base[name]), version(c.theirs[name])
				entries = append(entries, overlay.Entry{Path: root + "/" + name, Before: before, After: after})
				entries[len(entries)-1].Flags = c.flags
			}
			wants := map[diff.Side]files{diff.Neither: c.want, diff.Mine: c.want, diff.Theirs: c.want}
			if c.conflict != "" {
				wants[diff.Mine], wants[diff.Theirs] = c.forMine, c.forTheirs
			}
			for side, want := range wants {
				prefer := func(string) diff.Side { return side }
				p, err := Make(t.Context(), entries, Options{Root: root, Home: root, Prefer: prefer})
				must(t, err)
				switch conflicts := p.Conflicts(); {
				case side != diff.Neither || c.conflict == "":
					checkOutcome(t, p, c.mine, want)
				case len(conflicts) != 1 || !strings.Contains(conflicts[0].Conflict, c.conflict):
					t.Errorf("%d conflicts, want one with %q", len(conflicts), c.conflict)
				}
			}
		})
	}
}

func namesIn(a, b files) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(names, fsx.Compare)
	return slices.Compact(names)
}

// checkOutcome checks that a plan has no conflict, and would turn the tree real into the tree want.
func checkOutcome(t *testing.T, p *Plan, real, want files) {
	t.Helper()
	for _, c := range p.Changes {
		if name := p.Name(c.Path); c.Conflict != "" || !c.New.Same(version(want[name])) {
			data, _ := c.New.Read()
			t.Errorf("%s becomes %o %q (conflict %q), want %q", name, c.New.Mode, data, c.Conflict, want[name])
		}
	}
	for _, name := range namesIn(real, want) {
		if (p.Find(p.Root+"/"+name) == nil) != (real[name] == want[name]) {
			t.Errorf("%s must go from %q to %q, and has a change only if those differ", name, real[name], want[name])
		}
	}
}

func TestAnUnknownBaseIsAConflict(t *testing.T) {
	root := project(t, files{"a": "m 2 3"})
	entries := []overlay.Entry{{Path: root + "/a", Before: overlay.Version{Unknown: true}, After: version("m 2 t")}}
	p, err := Make(t.Context(), entries, Options{Root: root, Home: root})
	must(t, err)
	if len(p.Conflicts()) != 1 {
		t.Errorf("the plan has no conflict: %+v", p.Changes)
	}
}

func TestSaveDuringTheMergeIsMerged(t *testing.T) {
	root := project(t, files{"a": "first 2 3 4"})
	entries := []overlay.Entry{{Path: root + "/a", Before: version("1 2 3 4"), After: version("1 2 3 task")}}
	save := func(string) diff.Side { // the planner asks this after it has hashed the file, and before it reads the text
		must(t, os.WriteFile(root+"/a", version("second 2 3 4").Source.Data, 0o644))
		return diff.Neither
	}
	planned, err := Make(t.Context(), entries, Options{Root: root, Prefer: save})
	must(t, err)
	c := planned.Changes[0]
	if c.Conflict != "" || !c.Old.Same(version("second 2 3 4")) || !c.New.Same(version("second 2 3 task")) {
		t.Errorf("got %q, with the conflict %q", c.New.Source.Data, c.Conflict)
	}
}

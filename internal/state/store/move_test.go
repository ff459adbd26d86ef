package store

import (
	"cmp"
	"os"
	"slices"
	"testing"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// A move that is cut short leaves state that can be found, and whose layers are whole at the state's path.
func TestInterruptedMove(t *testing.T) {
	for name, c := range map[string]struct {
		to        string
		isRenamed bool
	}{
		"before the rename":         {"/b", false},
		"after the rename":          {"/b", true},
		"into itself, after rename": {"/a/in", true},
	} {
		t.Run(name, func(t *testing.T) {
			must := func(errs ...error) {
				t.Helper()
				if err := cmp.Or(errs...); err != nil {
					t.Fatal(err)
				}
			}
			state, home := t.TempDir(), t.TempDir()
			from, to := At(state, home+"/a", nil), At(state, home+c.to, nil)
			must(from.create())
			file := overlay.Entry{Path: from.Project + "/f", After: overlay.WithData(0o100644, []byte("work"))}
			stack, err := from.Layers.Build(nil, []overlay.Entry{file})
			must(err, from.park(to.Project, overlay.Move{From: text.Raw(from.Project), To: text.Raw(to.Project)}))
			root := from.Project
			if c.isRenamed {
				must(os.Rename(from.dir, to.dir))
				root = to.Project
			}

			if roots, _ := Projects(state); !slices.Equal(roots, []string{root}) {
				t.Fatalf("the projects are %q, not %q", roots, root)
			}
			s := At(state, root, nil)
			must(s.FinishMove(t.Context()), s.FinishMove(t.Context()))
			entries, err := s.Layers.Fold(stack)
			must(err)
			data, _, err := entries[0].After.Text()
			if err != nil || entries[0].Path != root+"/f" || string(data) != "work" {
				t.Errorf("%s holds %q: %v", entries[0].Path, data, err)
			}
		})
	}
}

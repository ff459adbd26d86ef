//go:build linux

package workspace_test

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/ws/ws/workspace"
)

// applyWith applies the default workspace, and calls act while new content is staged, when all findings are past.
func (f *fixture) applyWith(act func()) error {
	var once sync.Once
	project, err := workspace.Open(workspace.Options{Dir: f.dir, Env: f.env, Progress: func(what string, _, _ int) {
		if what == "applying" {
			once.Do(act)
		}
	}})
	f.must(err)
	w, err := project.Workspace("")
	f.must(err)
	_, err = w.Apply(background, workspace.ApplyOptions{})
	return err
}

func TestWhatTheUserDoesDuringAnApplyStopsIt(t *testing.T) {
	for _, name := range []string{"replaced", "deleted", "dir/deleted"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.sh("mkdir dir; echo old | tee replaced deleted dir/deleted")
			f.try("echo new > replaced; rm -r deleted dir", workspace.Sandbox{})

			err := f.applyWith(func() {
				f.sh(strings.ReplaceAll("touch -r F ../time; echo own > F; touch -r ../time F", "F", name))
			})
			if got := f.sh("cat " + name); !errors.Is(err, workspace.ErrConflict) || got != "own\n" {
				t.Fatalf("after an edit that keeps size and time: %v, %q", err, got)
			}

			f.sh("echo old > " + name)
			var writer *os.File
			err = f.applyWith(func() { writer, _ = os.OpenFile(f.dir+"/"+name, os.O_WRONLY|os.O_APPEND, 0) })
			_, writeErr := writer.WriteString("later\n")
			f.must(errors.Join(writeErr, writer.Close()))
			if got := f.sh("cat " + name); !errors.Is(err, workspace.ErrConflict) || got != "old\nlater\n" {
				t.Fatalf("after a writer opened the file: %v, %q", err, got)
			}
		})
	}
}

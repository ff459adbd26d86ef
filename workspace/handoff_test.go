package workspace_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/workspace"
)

// forge writes an artifact whose steps hold whatever they are given, and returns its file.
func forge(t testing.TB, summary artifact.Summary, steps ...string) string {
	t.Helper()
	builder := &artifact.Builder{Dir: testenv.Dir(t, "")}
	for _, records := range steps {
		blob, err := builder.Blob(func(w artifact.Writer) error {
			first := w.Add(artifact.Record{Kind: artifact.Drop, Name: "nothing"})
			_, err := io.WriteString(w, records)
			return errors.Join(first, err)
		})
		if err != nil {
			t.Fatal(err)
		}
		summary.Steps = append(summary.Steps, artifact.Step{Blob: blob})
	}
	built, err := builder.Finish(summary, nil)
	if err == nil {
		err = built.WriteFile(builder.Dir + "/forged.ws")
	}
	if err != nil {
		t.Fatal(err)
	}
	return builder.Dir + "/forged.ws"
}

// adding is the record of a new path, whose version has a mode and some more fields.
func adding(name string, mode fsx.Mode, fields string) string {
	return fmt.Sprintf(`{"is":"file","name":%q,"base":{},"new":{"mode":%d%s}}`+"\n", name, mode, fields)
}

func addingFile(name string) string { return adding(name, fsx.Regular|0o644, `,"size":2`) + "x\n" }

func addingLink(name, target string) string {
	return adding(name, fsx.Link|0o777, fmt.Sprintf(`,"link":%q`, target))
}

const (
	gitRecord   = `{"is":"git"}` + "\n"
	otherObject = `["1111111111111111111111111111111111111111"]`
)

var hostileSteps = map[string][]string{
	"a path that climbs out":    {addingFile("../out")},
	"an absolute path":          {addingFile("/etc/out")},
	"a hook":                    {addingFile(".git/hooks/pre-commit")},
	"git's configuration":       {addingFile("sub/.GIT/config")},
	"a write through a link":    {addingLink("link", "..") + addingFile("link/out")},
	"the same, in a later step": {addingLink("link", ".."), addingFile("link/out")},
	"a file beneath a file":     {addingFile("f") + addingFile("f.txt") + addingFile("f/g")},
	"a device":                  {adding("null", 0o020666, "")},
	"an absurd size":            {adding("f", fsx.Regular|0o644, `,"size":9223372036854775807`)},
	"less content than it says": {adding("f", fsx.Regular|0o644, `,"size":5000000`) + "x"},
	"a negative size":           {adding("f", fsx.Regular|0o644, `,"size":-1`)},
	"a name that is too long":   {addingFile(strings.Repeat("n", 256))},
	"an endless record":         {strings.Repeat(" ", 1<<20)},
	"an unknown kind of record": {`{"is":"run"}` + "\n"},
	"a ref that climbs out": {
		gitRecord + `{"is":"ref","name":"refs/heads/../../config","to":` + otherObject + "}\n",
	},
	"a replacement of an object": {gitRecord + `{"is":"ref","name":"refs/replace/x","to":` + otherObject + "}\n"},
	"a HEAD that is no branch":   {gitRecord + `{"is":"head","from":["x"],"to":["../config"]}` + "\n"},
	"a staged hook": {
		gitRecord + `{"is":"staged","name":".git/hooks/x",` +
			`"to":["100755 1111111111111111111111111111111111111111 0"]}` + "\n",
	},
	"a pack that is none": {`{"is":"pack","size":4}` + "\nPACK"},
}

func (f *fixture) wantNoWorkspace() {
	f.t.Helper()
	all, err := f.Project().List(background)
	if f.must(err); len(all) > 0 {
		f.t.Fatalf("a refused pull left the workspace %q", all[0].Name)
	}
}

func TestHostileArtifactsAreRefused(t *testing.T) {
	f := newFixture(t)
	f.sh("git init -q; echo a > a")
	before := f.tree()
	for name, steps := range hostileSteps {
		_, _, err := f.Project().Pull(background, forge(t, artifact.Summary{}, steps...), "in")
		if !errors.Is(err, artifact.ErrRefused) {
			t.Errorf("%s: %v", name, err)
		}
		f.wantNoWorkspace()
	}
	summaries := []artifact.Summary{
		{Workspace: "../out"}, {Workspace: ".check"}, {Commit: "--output=out"}, {Needs: []string{"HEAD"}},
	}
	for _, summary := range summaries {
		if _, _, err := f.Project().Pull(background, forge(t, summary, addingFile("f")), ""); err == nil {
			t.Errorf("%+v was accepted", summary)
		}
		f.wantNoWorkspace()
	}
	f.wantTree(before, "after the pulls")
}

// These can't be told from honest work when they arrive. The usual guards of an apply stop them.
func TestHostileArtifactsAreNotApplied(t *testing.T) {
	for name, step := range map[string]string{
		"a write through the user's own link": addingFile("away/out"),
		"a setuid program":                    adding("f", fsx.Regular|0o4755, ""),
		"a branch with no commit": gitRecord + `{"is":"ref","name":"refs/heads/x","to":` +
			otherObject + "}\n",
		"a file that it calls new": addingFile("a"),
	} {
		f := newFixture(t)
		f.sh("git init -q; echo a > a; mkdir ../away; ln -s ../away away")
		before := f.tree()
		w, _, err := f.Project().Pull(background, forge(t, artifact.Summary{}, step), "in")
		f.must(err)
		if _, err := w.Apply(background, workspace.ApplyOptions{}); err == nil {
			t.Errorf("%s was applied", name)
		}
		f.wantTree(before, name)
		f.sh("test ! -e ../away/out && git fsck")
	}
}

// Whatever arrives, there is a whole workspace whose apply stays in the project, or none.
func FuzzPull(fuzz *testing.F) {
	fuzz.Add(adding("d", fsx.Dir|0o755, "")+addingFile("d/f"), addingLink("d/f", "..")+`{"is":"drop","name":"d"}`+"\n")
	fuzz.Add(addingFile("d/e/f"), addingLink("d", "../away"))
	fuzz.Add(gitRecord+`{"is":"ref","name":"refs/tags/x","to":`+otherObject+"}\n", addingFile("away/f"))
	fuzz.Fuzz(func(t *testing.T, first, second string) {
		f := newFixture(t)
		f.sh("git init -q; echo a > a; mkdir ../away; ln -s ../away away; cp .git/config ..")
		w, _, err := f.Project().Pull(background, forge(t, artifact.Summary{}, first, second), "in")
		if err != nil {
			f.wantNoWorkspace()
			return
		}
		_, err = w.Review(background, workspace.ReviewOptions{})
		f.must(err)
		_, _ = w.Apply(background, workspace.ApplyOptions{}) // it may well be refused
		f.sh("rmdir ../away && cmp .git/config ../config")
	})
}

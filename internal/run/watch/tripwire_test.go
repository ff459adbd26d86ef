package watch

import (
	"os/exec"
	"strings"
	"testing"
)

func TestATripwireTellsAtOnce(t *testing.T) {
	root := t.TempDir()
	sh := func(script string) {
		t.Helper()
		if out, err := exec.Command("sh", "-ec", "cd "+root+"; "+script).CombinedOutput(); err != nil {
			t.Fatalf("%s: %s", script, out)
		}
	}
	sh("mkdir -p a/b skipped; touch a/b/f")
	wire, err := NewTripwire([]string{root}, func(dir string) bool { return dir == root+"/skipped" })
	if err != nil {
		t.Fatal(err)
	}
	defer wire.Close()
	for _, c := range []struct{ script, want string }{
		{"cat a/b/f; touch skipped/f", ""},
		{"echo x >> a/b/f", "/a/b/f"},
		{"mkdir -p new/deep", "/new"},
		{"touch new/deep/f", "/new/deep/f"},
		{"mv a moved", "/a /moved"},
		{"chmod 600 moved/b/f", "/moved/b/f"},
	} {
		sh(c.script)
		paths, err := wire.Tripped()
		if got := strings.ReplaceAll(strings.Join(paths, " "), root, ""); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v", c.script, got, err)
		}
	}
}

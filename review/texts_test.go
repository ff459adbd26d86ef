package review

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ws/ws/overlay"
)

func TestOnlyContentThatFitsItsHashIsHeld(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	path := dir + "/a"
	must(t, os.WriteFile(path, []byte("one"), 0o644))
	v, _, err := overlay.Real(path, overlay.Version{})
	must(t, err)
	held := newTexts(1)

	must(t, os.WriteFile(path, []byte("two"), 0o644))
	held.load(v)
	held.loadFrom(strings.NewReader("two"), v)
	if data, err := held.held(v).Read(); err == nil {
		t.Errorf("a file that has changed reads as %q", data)
	}

	held.loadFrom(strings.NewReader("one"), v)
	if data, err := held.held(v).Read(); string(data) != "one" {
		t.Errorf("got %q (%v), want the content that was held", data, err)
	}
}

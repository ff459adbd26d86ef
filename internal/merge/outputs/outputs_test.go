package outputs

import (
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

func TestLooksBuilt(t *testing.T) {
	elf := []byte("\x7fELF\x02")
	for _, c := range []struct {
		name    string
		version overlay.Version
		want    bool
	}{
		{"/p/main.o", overlay.WithData(0o644, nil), true},
		{"/p/program", overlay.WithData(0o755, elf), true},
		{"/p/fixture", overlay.WithData(0o644, elf), false},
		{"/p/script", overlay.WithData(0o755, []byte("#!/bin/sh\n")), false},
		{"/p/empty", overlay.WithData(0o755, nil), false},
		{"/p/not-kept", overlay.Version{Mode: fsx.Regular | 0o755, Size: 9}, false},
		{"/p/dir.o/main.c", overlay.WithData(0o644, nil), false},
		{"/p/dir.o", overlay.Version{Mode: fsx.Dir | 0o755}, false},
	} {
		if got := LooksBuilt(c.name, c.version); got != c.want {
			t.Errorf("LooksBuilt(%s) = %t", c.name, got)
		}
	}
}

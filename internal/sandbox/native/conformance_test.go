//go:build linux

package native

import (
	"testing"

	"github.com/ws/ws/internal/sandbox/sandboxtest"
)

func TestNamespacesConform(t *testing.T) { sandboxtest.Run(t, Namespaces{}) }

func TestLandlockOnlyConforms(t *testing.T) {
	if files, _, _ := Landlock(); !files {
		t.Skip("this kernel has no Landlock")
	}
	sandboxtest.Run(t, LandlockOnly{})
}

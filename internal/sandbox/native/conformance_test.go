package native

import (
	"os"
	"testing"

	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/sandboxtest"
)

func TestNamespacesConform(t *testing.T) { sandboxtest.Run(t, Namespaces{}) }

func TestLandlockOnlyConforms(t *testing.T) {
	if files, _, _ := Landlock(); !files {
		t.Skip("this kernel has no Landlock")
	}
	sandboxtest.Run(t, LandlockOnly{})
}

func TestGVisorConforms(t *testing.T) {
	runsc, err := gvisor.Find(os.Getenv("PATH"))
	if err != nil {
		t.Skip(err)
	}
	sandboxtest.Run(t, GVisor{Runsc: runsc})
}

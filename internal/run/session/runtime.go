package session

import (
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/native"
)

// chooseWays settles those that the command may run in. None has a weaker runtime than it asked for.
func (t *task) chooseWays() error {
	t.isolations = control.Isolations
	if t.policy.Runtime != policy.GVisor {
		return nil
	}
	runsc, err := gvisor.Find(t.project.Getenv("PATH"))
	if err != nil {
		return err
	}
	t.record.Runtime = policy.GVisor
	t.runsc = runsc
	t.isolations = nil
	for _, w := range control.Isolations {
		if w.Runtime.Mounts() {
			w.Runtime = native.GVisor{Runsc: runsc}
			t.isolations = append(t.isolations, w)
		}
	}
	if len(t.isolations) == 0 {
		return needsNamespaces("the gvisor runtime")
	}
	return nil
}

func needsNamespaces(what string) error {
	return fault.New(fault.Failed, "%s needs user namespaces, which this machine refuses", what).
		Next("ws doctor says how to allow them")
}

// checkRunsc keeps runsc, which runs outside gVisor, from loading anything that a task could have written.
func (t *task) checkRunsc(request backend.Request) error {
	if t.runsc == "" {
		return nil
	}
	hasOtherSystem := request.Image.Root != "" || request.View.System || len(request.View.Cow) > 0
	if hasOtherSystem && !gvisor.IsStatic(t.runsc) {
		return fault.New(fault.Failed, "with --image or --cow, %s must be a static program", text.Path(t.runsc)).
			Next("use one of gVisor's releases, or build it with CGO_ENABLED=0")
	}
	if request.Image.Root != "" && !gvisor.IsStatic("/proc/self/exe") {
		return fault.New(fault.Failed, "to start an image under gVisor, ws must be a static program").
			Next("build it with CGO_ENABLED=0")
	}
	return nil
}
